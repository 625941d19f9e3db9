"""typeddev's own functions."""

from __future__ import annotations

import ast

from typeddev import _codes
from typeddev._checker.contracts import promises
from typeddev._checker.domain import devices, lattice, qualnames
from typeddev._checker.domain.conditions import Fact
from typeddev._checker.domain.devices import DeviceVariable, UnknownDevice, unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.lattice import OneOf
from typeddev._checker.domain.qualnames import OWN_NAMES
from typeddev._checker.domain.values import (
    NONE,
    OTHER,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    Instance,
    Partial,
    Ref,
    Seq,
    Tensor,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Remark
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import assignment, calls
from typeddev._checker.libraries import torch_factories
from typeddev._checker.objects import effects, module_tree, untyped
from typeddev._checker.pytorch import placement
from typeddev._checker.report import Note
from typeddev._checker.source import syntax
from typeddev._rules import table
from typeddev._rules.model import Role

MODELS = Models()


@MODELS.functions("typeddev.load")
def _own_load(run: Run, name: str, args: Args) -> Value:
    if not _has_device(run, name, args):
        return UNKNOWN
    return torch_factories.load(
        run, "torch.load", Args(args.node, [OTHER, DeviceValue(placement.named(run, args.keywords["device"]))])
    )


@MODELS.functions("typeddev.init")
def _init(run: Run, name: str, args: Args) -> Value:
    where = placement.named(run, args.keywords["device"]) if _has_device(run, name, args) else unknown()
    return Partial(Ref("<build on>"), Args(args.node, [args.get(0, "cls") or UNKNOWN, DeviceValue(where)]))


@MODELS.functions("<build on>")
def _build_on(run: Run, name: str, args: Args) -> Value:
    cls, device, *rest = args.values
    assert isinstance(device, DeviceValue)
    run.device_contexts.append(device)
    try:
        return calls.call(run, cls, args.having(rest))
    finally:
        run.device_contexts.pop()


@MODELS.functions("typeddev.move_like")
def _move_like(run: Run, name: str, args: Args) -> Value:
    tensor, reference = as_tensor(args.get(0, "x") or UNKNOWN), as_tensor(args.get(1, "reference") or UNKNOWN)
    if not tensor or not reference:
        return UNKNOWN
    untyped.note_device_read(run, reference.device)
    return tensor.at(reference.device, run.origin(args.node, "is moved there at {place}"))


@MODELS.functions("typeddev.assert_device")
def _assert_device(run: Run, name: str, args: Args) -> Value:
    value, wanted = args.get(0, "x") or UNKNOWN, args.get(1, "device") or UNKNOWN
    tensor, call = as_tensor(value), args.node
    module = held if isinstance(held := unwrap(value), Instance) and held.is_module else None
    if not (tensor or module) or not isinstance(call, ast.Call):
        return value
    written = syntax.argument(call, 1) or next((each.value for each in call.keywords if each.arg == "device"), None)
    declared = run.symbols.annotation(written, run.frame.scope).device if written else None
    device = promises.resolved(declared, {} if run.frame.depth else None) if declared else placement.named(run, wanted)
    if device is run.current_gpu and isinstance(wanted, Const):
        device = devices.some("cuda")  # the assertion takes any index
    origin = run.origin(call, "is asserted at {place}")
    if tensor is None:
        if module and lattice.must_be_same(device, device) and getattr(device, "name", True):
            _assert_module(run, call, module, Tensor(device, BATCH, origin))
        return value
    asserted = tensor.at(device, origin)
    if lattice.must_differ(tensor.device, device):
        require.same_device(run, call, "A tensor on {0} is asserted to be on {1}", tensor, asserted)
    elif isinstance(device, UnknownDevice) or (
        lattice.is_exact(tensor.device) and lattice.is_subset(tensor.device, device)
    ):
        asserted = tensor
    elif devices.is_type_variable(tensor.device) and lattice.is_one_device(device):
        is_kind = isinstance(device, DeviceVariable) and device is not getattr(unwrap(wanted), "device", None)
        kinds = frozenset(map(devices.kind_of, devices.options(device) or ()))
        if is_kind and kinds and not devices.is_type_variable(device):  # it is still beside the others on that variable
            run.assume(call, Fact(tensor.device, kinds))
            asserted = tensor
    if subject := syntax.argument(call, 0):
        assignment.rebind(run, subject, asserted)
    return asserted


def _assert_module(run: Run, call: ast.Call, module: Instance, home: Tensor) -> None:
    """Take all of a module's parameters and buffers to be on one device from here on."""
    run.interpreter.finish_init(run, module, force=True)
    for tensor in module_tree.own_tensors(module):
        if lattice.must_differ(tensor.device, home.device):
            require.same_device(run, call, "A module on {0} is asserted to be on {1}", tensor, home)
            return
    if not any(module_tree.kept_apart(module)):  # the assertion exempts those parts, and a move does not
        effects.move_by_call(run, module, home)


@MODELS.functions("typeddev.assert_same_device")
def _assert_same(run: Run, name: str, args: Args) -> Value:
    given = [unwrap(value) for value in args.all()]
    flat = [member for value in given for member in (value.items.members if isinstance(value, Seq) else (value,))]
    found = [tensor for value in flat if (tensor := as_tensor(value))]
    if not found or not isinstance(args.node, ast.Call):
        return UNKNOWN
    anchor = max(found, key=lambda tensor: (lattice.is_exact(tensor.device), not isinstance(tensor.device, OneOf)))
    for tensor in found:
        if lattice.must_differ(anchor.device, tensor.device):
            require.same_device(run, args.node, '"assert_same_device" mixes {0} and {1}', anchor, tensor)
            return UNKNOWN
    for position, value in enumerate(given[: len(args.values)]):
        subject, tensor_given = syntax.argument(args.node, position), as_tensor(value)
        if subject and tensor_given and not lattice.is_exact(tensor_given.device):
            assignment.rebind(run, subject, tensor_given.beside(anchor))
    others = dict.fromkeys(tensor.device for tensor in found if tensor.device is not anchor.device)
    facts = [Fact(device, anchor.device) for device in others if lattice.is_one_device(device)]
    if facts and lattice.is_one_device(anchor.device):
        run.assume(args.node, *facts)
    return UNKNOWN


@MODELS.family(r"typeddev\.[a-z_0-9]+")
def _own_factory(run: Run, name: str, args: Args) -> Value:
    """Model one of typeddev's factories.

    Each is torch's of the same name, with a required device. The strict tier also offers torch's other functions.
    """
    verb = name.partition(".")[2]
    if verb in OWN_NAMES:
        return OTHER
    operation = table.operation(f"torch.{verb}")
    takes_device = operation and any(p.role is Role.DEVICE for o in operation.overloads for p in o.params)
    if (takes_device or verb == "from_numpy") and not _has_device(run, name, args):
        return FAILED
    return calls.call(run, qualnames.reference(f"torch.{verb}"), args)


def _has_device(run: Run, name: str, args: Args) -> bool:
    device = args.keywords.get("device")
    if device is NONE or (device is None and not args.more_keywords):
        if not run.frame.depth:
            message = f'"device" is required by "{name.rpartition(".")[2]}"'
            note = Note('Pass a device, such as device="cpu", or a tensor to follow')
            require.remark(run, args.node, message, Remark(_codes.REQUIRED, (note,), is_type_error=True))
        return False
    return device is not None
