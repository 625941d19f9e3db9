"""What the rule table cannot say of tensors: moves, attributes, and conversions."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from typeddev import _codes
from typeddev._checker import devices, faults, meeting, opaques, operations, places, ranks, variables
from typeddev._checker.devices import CPU, CUDA, Fixed, Where
from typeddev._checker.report import Cure, Note
from typeddev._checker.values import (
    ARRAY,
    DEVICE_TEST,
    DTYPE,
    NONE,
    NUMBER,
    OTHER,
    UNKNOWN,
    Args,
    Const,
    Device,
    Located,
    Method,
    Number,
    Opaque,
    Ref,
    Seq,
    Shape,
    Tensor,
    Value,
    as_tensor,
    constant,
    plain,
)
from typeddev._rules import table

if TYPE_CHECKING:
    from typeddev._checker.run import Run

MOVES = frozenset({"to", "cuda", "cpu", "xpu", "type", "type_as"})
LEGACY_TYPE = re.compile(
    r"torch\.(cuda\.)?(?:sparse\.)?(Float|Double|Half|BFloat16|Byte|Char|Short|Int|Long|Bool)Tensor"
)
_OTHER_GPUS = re.compile(r"cuda:[1-9{]|\.(?:cuda|to)\([1-9]")
_PICKS_GPU = re.compile(r"set_device|cuda\.device\(|distributed|rank", re.IGNORECASE)
_NAMES_DTYPE = re.compile(r"type|precision|format|layout", re.IGNORECASE)
_NAMES_DEVICE = re.compile(r"dev(ice)?s?(\b|_|\d)|gpu|cuda|rank\b|location", re.IGNORECASE)


def device_of(run: Run, where: Where) -> Device:
    opaques.note_device_read(run, where)
    return Device(where)


def attribute(run: Run, tensor: Tensor, name: str, node: Located) -> Value:
    if name == "shape":
        return Shape(max(tensor.rank, tensor.loose))
    if name == "device":
        return Device(None) if tensor.origin and tensor.origin.doubt else device_of(run, tensor.where)
    if name == "dtype":
        return DTYPE
    if name in ("is_cuda", "is_cpu"):
        kind = tensor.where.kind if isinstance(tensor.where, Fixed) else None
        return Const(kind == name[3:]) if kind else DEVICE_TEST
    if name in ("data", "grad"):
        return tensor
    operation = table.operation(f"Tensor.{name}")
    if operation is None:
        return UNKNOWN
    return (
        operations.apply(run, operation.name, Args(node, [tensor])) if operation.is_property else Method(tensor, name)
    )


def call_method(run: Run, tensor: Tensor, name: str, args: Args) -> Value:
    if name in MOVES:
        if name == "type" and not args.all():
            return _type_name(tensor.where)
        target = destination(run, tensor.where, name, args)
        if target is None:
            return tensor
        _note_dropped_move(run, tensor, name, args)
        if run.faults and tensor.where is CPU and target.where is not CPU and tensor.origin:
            faults.withdraw(run, tensor.origin)
        return tensor.at(target.where, target.origin)
    if name == "size":
        return NUMBER if args.all() else Shape(max(tensor.rank, tensor.loose))
    if name == "numpy":
        if constant(args.keywords.get("force", NONE)) in (None, False):
            meeting.need_cpu(run, args.node, '".numpy()"', tensor, _receiver(args))
        return ARRAY if tensor.rank or tensor.loose else UNKNOWN
    if name == "pin_memory":
        return UNKNOWN if meeting.need_cpu(run, args.node, '".pin_memory()"', tensor, _receiver(args)) else tensor
    if name == "tolist":
        return Seq((OTHER,), False) if tensor.rank else UNKNOWN
    if name == "get_device":
        return Const(-1) if tensor.where is CPU else device_of(run, tensor.where)
    if name in ("new", "new_tensor"):
        home = places.requested(run, args, args.keywords.get("device")) or tensor
        data = plain(args.get(0, "data") or NONE)
        if name == "new" and isinstance(data, Tensor) and data.rank:
            meeting.clash(run, args.node, '"new"', tensor, data)
        return (ranks.of_data(data) if name == "new_tensor" else Tensor(None, 1)).at(home.where, home.origin)
    return operations.apply(run, f"Tensor.{name}", args.having([tensor, *args.values]))


def destination(run: Run, where: Where, name: str, args: Args) -> Tensor | None:
    """A tensor on the device that a call of `.to`, `.cuda` or the like asks for; None if it only changes the dtype."""
    first = args.get(0, "device")
    target: Where
    if name == "cpu":
        target = CPU
    elif name in ("cuda", "xpu"):
        is_current = first is None and name == "cuda" and where is CPU and _OTHER_GPUS.search(run.check.unit.text)
        target = _current_gpu(run) if is_current else places.gpu(first, name)
    elif name == "type_as":
        other = as_tensor(args.get(0, "other") or UNKNOWN)
        target = other.where if other and not (other.origin and other.origin.doubt) else None
        opaques.note_device_read(run, target)
    elif name == "type":
        first = plain(args.get(0, "dtype") or NONE)
        text = first.name if isinstance(first, Ref) else constant(first)
        if first is DTYPE or (isinstance(first, Opaque) and first.name.endswith("dtype") and "." in first.name):
            return None
        match = LEGACY_TYPE.fullmatch(text) if isinstance(text, str) else None
        target = None if not match else _legacy_gpu(run, where) if match[1] else CPU
    elif first is None:
        if not args.more and not args.more_keywords:
            return None
        target = None
    else:
        first = plain(first)
        is_positional = bool(args.values)
        if first is DTYPE or first is NONE or (isinstance(first, Ref) and first.name in ("int", "float", "bool")):
            return None
        if is_positional and not isinstance(first, (Device, Tensor, Const)) and _is_spelled_as_dtype(args):
            return None
        if isinstance(first, Opaque) and is_positional and not first.is_tensor:
            last_name = first.name.rpartition(".")[2]
            if _NAMES_DTYPE.search(last_name) and not _NAMES_DEVICE.search(last_name):
                return None
            if not _NAMES_DEVICE.search(last_name) and not devices.may_be_gpu(first.where):
                return Tensor(None)
        target = places.named(first) if isinstance(first, (Tensor, Opaque, Device, Const, Number)) else None
        if isinstance(first, Tensor):
            opaques.note_device_read(run, target)
    places.note_hard_coding(run, args.node, target)
    return Tensor(target, 0, run.origin(args.node, "is moved there at {place}"))


def _is_spelled_as_dtype(args: Args) -> bool:
    first = args.node.args[0] if isinstance(args.node, ast.Call) and args.node.args else None
    first = first.func if isinstance(first, ast.Call) else first
    name = first.id if isinstance(first, ast.Name) else first.attr if isinstance(first, ast.Attribute) else ""
    return "dtype" in name.lower() and not _NAMES_DEVICE.search(name)


def _legacy_gpu(run: Run, where: Where) -> Where:
    """A CUDA type names no index: a CUDA tensor keeps its own, and any other goes to the current GPU."""
    if isinstance(where, Fixed) and where.kind == "cuda":
        return where
    return _current_gpu(run) if where is CPU else CUDA


def _current_gpu(run: Run) -> Where:
    """The first, in a program that never picks another."""
    is_first = run.deep and run.frame.scope.unit is run.check.unit and not _PICKS_GPU.search(run.check.unit.text)
    return devices.fixed("cuda:0") if is_first else CUDA


def _type_name(where: Where) -> Value:
    kind = where.kind if isinstance(where, Fixed) else None
    return Ref("torch.FloatTensor") if kind == "cpu" else Ref("torch.cuda.FloatTensor") if kind == "cuda" else UNKNOWN


def move_opaque(run: Run, value: Opaque, name: str, args: Args) -> Value:
    """It may be a tensor, which is copied, or a module or a batch object, which moves in place."""
    if name not in MOVES:
        return value if name not in ("backward", "register_hook") else OTHER
    if name == "type" and not args.all():
        return UNKNOWN
    target = destination(run, value.where, name, args)
    if target is None:
        return value
    moved: Value = UNKNOWN
    if target.where:
        moved = Opaque(value.name, target.where, target.origin)
        moved.is_module = value.is_module
    receiver = _receiver(args)
    if receiver and (args.node is run.dropped or value.is_module):
        variables.replace(run, receiver, moved)
    return moved


def _note_dropped_move(run: Run, tensor: Tensor, name: str, args: Args) -> None:
    receiver = _receiver(args)
    if args.node is not run.dropped or receiver is None or name == "type":
        return
    while isinstance(receiver, ast.Call) and isinstance(receiver.func, ast.Attribute):
        receiver = receiver.func.value
    if not isinstance(receiver, (ast.Name, ast.Attribute, ast.Subscript)) or isinstance(run.eval(receiver), Ref):
        return
    text = ast.unparse(receiver)
    is_tensor = isinstance(run.eval(receiver), (Tensor, Opaque))
    cure = Cure("keep-result", run.frame.scope.unit.span(args.node), text) if is_tensor else None
    notes = [Note("A tensor never moves in place"), Note(f'Write "{text} = {ast.unparse(args.node)}"')]
    message = f'The result of ".{name}()" is dropped, so "{text}" stays where it is'
    faults.report(run, args.node, _codes.UNUSED_MOVE, message, notes if is_tensor else notes[:1], cure=cure)
    variables.replace(run, receiver, tensor.at(None, None))


def _receiver(args: Args) -> ast.expr | None:
    call = args.node
    return call.func.value if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None
