"""What the rule table cannot say of tensors: their attributes, and their conversions."""

from __future__ import annotations

import ast

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    DTYPE,
    NONE,
    NUMBER,
    OTHER,
    UNKNOWN,
    Args,
    Array,
    Const,
    DeviceValue,
    Listed,
    Maybe,
    Method,
    Seq,
    Shape,
    Tensor,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import unseen, untyped
from typeddev._checker.pytorch import autograd, meta, moves, operations, placement, ranks
from typeddev._checker.pytorch.moves import MOVES
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located
from typeddev._rules import table

_RESHAPING = frozenset({"unsqueeze_", "resize_", "resize_as_", "as_strided_", "set_"})


def device_of(run: Run, device: AbstractDevice) -> DeviceValue:
    untyped.note_device_read(run, device)
    return DeviceValue(device)


def attribute(run: Run, tensor: Tensor, name: str, node: Located) -> Value:
    if name == "shape":
        return Shape(tensor.rank.presumed)
    if name == "device":
        return device_of(run, tensor.device)
    if name == "dtype":
        return tensor.dtype if tensor.device is CPU else DTYPE  # elsewhere, a wide one was reported where it arose
    if name in placement.KIND_TESTS:
        untyped.note_device_read(run, tensor.device)
        return placement.is_of_kind(run, tensor.device, {placement.KIND_TESTS[name]})
    if name == "grad":
        return Maybe(tensor)
    if name == "data":
        return tensor.shaped(tensor.rank) if isinstance(tensor, Listed) else tensor
    operation = table.operation(f"Tensor.{name}")
    if operation is None:
        return UNKNOWN
    return (
        operations.apply(run, operation.name, Args(node, [tensor])) if operation.is_property else Method(tensor, name)
    )


def call_method(run: Run, tensor: Tensor, name: str, args: Args) -> Value:
    if name in MOVES:
        return moves.of_tensor(run, tensor, name, args)
    if name in ("register_hook", "register_post_accumulate_grad_hook"):
        return autograd.hook_tensor(run, tensor, args)
    if name == "size":
        return NUMBER if args.all() else Shape(tensor.rank.presumed)
    if name in _RESHAPING:
        note_new_shape(run, tensor, f'"{name}"', args.node)
        tensor = tensor.ranked(tensor.rank.least, tensor.rank.is_presumed)
    if name in ("item", "tolist", "numpy"):
        meta.check_read(run, args.node, f'".{name}()"', [tensor])
    if name == "numpy":
        if constant(args.keywords.get("force", NONE)) in (None, False):
            require.on_cpu(run, args.node, '".numpy()"', tensor, syntax.receiver(args.node))
        return Array(tensor.dtype) if tensor.rank.presumed else UNKNOWN
    if name == "pin_memory":
        is_reached = require.on_cpu(run, args.node, '".pin_memory()"', tensor, syntax.receiver(args.node))
        return tensor if is_reached else FAILED
    if name == "tolist":
        return Seq((NUMBER if tensor.rank.is_flat else OTHER,), False) if tensor.rank.least else UNKNOWN
    if name == "get_device":
        return Const(-1) if tensor.device is CPU else device_of(run, tensor.device)
    if name in ("new", "new_tensor"):
        return _new(run, tensor, name, args)
    if name in ("index_put_", "index_put") and _may_fill_by_mask(tensor, args):
        require.presume_together(
            run, args.node, f'"{name}" mixes {{0}} and {{1}}', unseen.reached([tensor, *args.all()])
        )
        return tensor
    return operations.apply(run, f"Tensor.{name}", args.having([tensor, *args.values]))


def note_new_shape(run: Run, tensor: Tensor, what: str, node: Located) -> None:
    """Presume that no other name of a tensor, nor an item of it, still passes for a scalar on the CPU."""
    is_new = isinstance(syntax.receiver(node), ast.Call)
    if (tensor.rank.is_scalar or (tensor.rank.is_flat and not is_new)) and CPU in lattice.members(tensor.device):
        require.presume(
            run,
            node,
            f"{what} may give a CPU tensor more dimensions in place",
            "Make a new tensor instead",
            is_lasting=True,
        )


def _new(run: Run, tensor: Tensor, name: str, args: Args) -> Value:
    home = placement.requested(run, args, args.keywords.get("device")) or tensor
    data = unwrap(args.get(0, "data") or NONE)
    if name == "new" and isinstance(data, Tensor) and data.rank.least:  # an alias, which must be of the same type
        if devices.kind(data.device) is None or devices.kind(data.device) != devices.kind(tensor.device):
            require.same_device(run, args.node, '"new" mixes {0} and {1}', tensor, data)
            return data.beside(tensor)
        return data
    return Tensor(home.device, ranks.of_data(data) if name == "new_tensor" else NONSCALAR, home.origin)


def _may_fill_by_mask(tensor: Tensor, args: Args) -> bool:
    """Tell whether an `index_put` may fill through a mask.

    With one mask that is beside the tensor, a CPU value of one element is read as a number.
    """
    indices, value = (unwrap(args.get(position) or NONE) for position in (0, 1))
    is_number = isinstance(value, Tensor) and value.device is CPU and value.rank.is_lone and len(args.all()) == 2
    given = [getattr(each, "device", None) for each in indices.items.members] if isinstance(indices, Seq) else []
    return is_number and given == [tensor.device]
