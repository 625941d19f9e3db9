"""`.to()` and its kin."""

from __future__ import annotations

import ast
import re

from typeddev import _codes
from typeddev._checker.domain import conditions, devices, lattice, qualnames
from typeddev._checker.domain.devices import (
    CPU,
    META,
    UNREACHED,
    AbstractDevice,
    DeviceVariable,
    InferredDevice,
    UnknownDevice,
    unknown,
)
from typeddev._checker.domain.lattice import Alternative
from typeddev._checker.domain.values import (
    DTYPE,
    NONE,
    OTHER,
    TRUE,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    DType,
    Maybe,
    Number,
    Opaque,
    Ref,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Remark
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects, unseen, untyped
from typeddev._checker.pytorch import dtypes, meta, placement
from typeddev._checker.report import Fix, Note
from typeddev._checker.source import syntax

MOVES = frozenset({"to", "cuda", "cpu", "xpu", "type", "type_as"})
MAY_BE_STALE = "<may be stale>"
LEGACY_TYPE = re.compile(
    r"torch\.(cuda\.)?(?:sparse\.)?(Float|Double|Half|BFloat16|Byte|Char|Short|Int|Long|Bool)Tensor"
)


def note_module_move(run: Run) -> None:
    """Tell each optimizer whose parameters are not all known that they may have left its state behind."""
    for optimizer in run.optimizers:
        run.heap.write(optimizer.attrs, MAY_BE_STALE, TRUE)


def of_tensor(run: Run, tensor: Tensor, name: str, args: Args) -> Value:
    if name == "type" and not args.all():
        kind = devices.kind(tensor.device)
        return (
            Ref("torch.FloatTensor" if kind == "cpu" else "torch.cuda.FloatTensor")
            if kind in ("cpu", "cuda")
            else UNKNOWN
        )
    target = destination(run, tensor.device, name, args)
    moved = tensor.typed(dtypes.after_move(tensor.dtype, name, args))
    if target:
        meta.check_move(run, args.node, name, [tensor], target.device)
        if args.node is run.dropped and name != "type" and target.origin and tensor.device is not META:
            _note_dropped_move(run, tensor, name, args, (moved, target.device))
        moved = moved.beside(target)
    if moved.device is not tensor.device or moved.dtype is not tensor.dtype:
        dtypes.check(run, args.node, f'".{name}()"', moved)
    return moved


def destination(run: Run, source: AbstractDevice | None, name: str, args: Args) -> Tensor | None:
    """Return a tensor on the device that a call asks for; None if it only changes the dtype.

    A module has no `source`.
    """
    first = args.get(0, "device")
    target: AbstractDevice
    if name == "cpu":
        target = CPU
    elif name in ("cuda", "xpu"):
        target = placement.gpu(run, first, name)
    elif name == "type_as":
        other = as_tensor(args.get(0, "other") or UNKNOWN)
        target = other.device if other else unknown()
        untyped.note_device_read(run, target)
    elif name == "type":
        first = unwrap(args.get(0, "dtype") or NONE)
        if isinstance(first, DType) or (isinstance(first, Untyped) and first.is_dtype):
            return None
        match = LEGACY_TYPE.fullmatch(first.name if isinstance(first, Ref) else str(constant(first)))
        if not match:
            return _perhaps(source, unknown("is cast to a type that may name a device"))
        # A CUDA type names no index: a CUDA tensor keeps its own, and any other goes to the current GPU.
        is_kept = source is not None and devices.kind(source) == "cuda"
        target = (
            CPU
            if not match[1]
            else source
            if source and is_kept
            else run.current_gpu
            if source is CPU
            else devices.some("cuda")
        )
    elif first is None:
        return (
            _perhaps(source, unknown("is moved by arguments that are not known"))
            if args.more or args.more_keywords
            else None
        )
    else:
        held = unwrap(first)
        if (
            isinstance(held, DType)
            or held is NONE
            or (isinstance(held, Ref) and held.name in ("int", "float", "bool", "complex"))
        ):
            return None
        if args.values and len(args.values) == 1 and "dtype" not in args.keywords:
            if isinstance(held, Untyped) and held.is_dtype:
                return None
            if not _is_device(held):
                return _perhaps(source, held.device if isinstance(held, Untyped) else unknown())
        target = placement.named(run, first)
        if isinstance(held, Tensor) and target is not source:  # otherwise it only changes the dtype
            untyped.note_device_read(run, target)
        if isinstance(first, Maybe) and source and source is not target:  # `.to(None)` moves nothing
            stays = Alternative(source, None, frozenset([conditions.hypothetical(run.serial)]))
            unmoved = (stays._replace(device=each) for each in lattice.members(source))
            return Tensor(lattice.union((*lattice.alternatives(target), *unmoved)))
    placement.note_choice(run, args.node, target)
    return Tensor(target, origin=run.origin(args.node, "is moved there at {place}"))


def _is_device(value: Value) -> bool:
    """Tell whether the only argument of `.to()` is known to be no dtype."""
    if isinstance(value, Untyped):
        return type(value) is Opaque or value.names_device or value.is_tensor or lattice.may_be_gpu(value.device)
    return isinstance(value, (Tensor, DeviceValue, Const, Number))


def _perhaps(source: AbstractDevice | None, target: AbstractDevice) -> Tensor:
    """Give the result of a `.to()` whose argument may be a dtype, in which case nothing moves."""
    if source is None or source is CPU or isinstance(source, UnknownDevice):
        return Tensor(
            target if lattice.may_be_gpu(target) else unknown('is given to a ".to()" whose argument is not known')
        )
    name = lattice.describe(source) + ' or wherever ".to()" moves it' * lattice.is_exact(source)
    follower = InferredDevice(name, holds_tensor=True)
    follower.parent, follower.annotation_site = source, getattr(target, "annotation_site", None)
    return Tensor(follower)


def of_untyped(run: Run, value: Untyped, name: str, args: Args) -> Value:
    """Follow a move of an untyped value.

    It may be a tensor, which is copied, or a module or a batch object, which moves in place.
    """
    if name not in MOVES:
        if name == "double":
            dtypes.check(run, args.node, '".double()"', Tensor(value.device, dtype=qualnames.dtype("float64")))
        if name in ("float", "double", "half", "bfloat16") and not value.is_module:
            untyped.mark_as_array(value)
        if name in ("backward", "register_hook"):
            unseen.call(run, args, name, value)
            return OTHER
        return value
    if name == "type" and not args.all():
        return UNKNOWN
    is_in_place = args.node is run.dropped or value.is_module
    target = destination(run, None if is_in_place else value.device, name, args)
    device = target.device if target else value.device
    dtypes.check(run, args.node, f'".{name}()"', Tensor(device, dtype=dtypes.after_move(DTYPE, name, args)))
    if target is None:
        return value
    untyped.note_move(value.device, device)
    if is_in_place and device is not value.device:
        note_module_move(run)
    effects.escape(run, value.parts.get(untyped.WHOLE_MODULE, NONE))
    moved: Value = UNKNOWN
    if not isinstance(device, UnknownDevice):
        moved = Untyped(value.name, device, target.origin)
        moved.is_module = value.is_module
    if is_in_place and not value.is_module:
        message = f'".{name}()" moves "{value.name}" in place only if that is a module, and its type is not known'
        require.presume(run, args.node, message, "Keep the result, or annotate it as a module", is_lasting=True)
    if is_in_place and (receiver := syntax.receiver(args.node)):
        run.interpreter.rebind(run, receiver, moved)
    return moved


def _note_dropped_move(run: Run, tensor: Tensor, name: str, args: Args, move: tuple[Tensor, AbstractDevice]) -> None:
    receiver = syntax.receiver(args.node)
    while inner := receiver and syntax.receiver(receiver):
        receiver = inner
    if not isinstance(receiver, (ast.Name, ast.Attribute, ast.Subscript)) or isinstance(
        held := run.eval(receiver), Ref
    ):
        return
    if isinstance(held, Untyped) and (held.owner or held.origin or getattr(held.device, "parent", None)):
        return  # only its methods say that it is a tensor, and another object that has them may move in place
    text, is_tensor = ast.unparse(receiver), isinstance(held, (Tensor, Untyped))
    fix = Fix("keep-result", run.frame.scope.file.span(args.node), text) if is_tensor else None
    notes = (Note("A tensor never moves in place"), Note(f'Write "{text} = {ast.unparse(args.node)}"'))
    message = f'The result of ".{name}()" is dropped, so "{text}" stays where it is'
    is_picked = move[1] is not CPU and (lattice.is_placed(tensor.device) or lattice.is_placed(move[1]))
    is_on_gpu = lattice.is_placed(tensor.device) and lattice.may_be_gpu(tensor.device)
    is_idle = tensor.device is move[1] or (is_on_gpu and not lattice.must_differ(tensor.device, move[1]))
    is_shown = isinstance(tensor.device, DeviceVariable) or (run.is_program and is_picked and not is_idle)
    code = _codes.UNUSED_MOVE if is_shown else _codes.ASSUMES_CPU
    require.remark(run, args.node, message, Remark(code, notes if is_tensor else notes[:1], fix, move=move))
    if is_shown:
        run.interpreter.rebind(run, receiver, tensor.at(UNREACHED, None))
