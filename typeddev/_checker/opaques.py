"""Values of unknown type, such as unannotated parameters, and the evidence that their use gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typeddev._checker import devices, meeting, placement, tensors
from typeddev._checker.devices import CPU, Symbol
from typeddev._checker.values import (
    DEVICE_TEST,
    DTYPE,
    NUMBER,
    UNKNOWN,
    Args,
    Device,
    Located,
    Opaque,
    Seq,
    Shape,
    Tensor,
    Value,
    as_tensor,
    plain,
)
from typeddev._rules import table

if TYPE_CHECKING:
    from typeddev._checker.run import Run

ANY_ITEM = "<item>"
SHUFFLED = "<shuffled>"  # its items were assigned under unknown keys
MAX_NAME = 60
# Tensor methods that other common objects have too, so that calling one proves nothing.
_PYTHON = "add split values indices copy get index count pop sort format update select apply resize map filter"
_NUMPY = """all any argmax argmin argsort clip conj cumprod cumsum diagonal dot flatten item max mean min nonzero prod
ravel repeat reshape round squeeze std sum swapaxes take tolist trace transpose var view abs median sub mul div pow
log exp sqrt norm rename unique diff eq ne lt gt le ge quantile mode normalize T real imag"""
_MODULE = "to cuda cpu xpu float double half bfloat16 type requires_grad_ share_memory_ register_hook backward"
_SHARED_WITH_PYTHON = frozenset(_PYTHON.split())
_SHARED_WITH_NUMPY = frozenset(_NUMPY.split())
_SHARED_WITH_MODULES = frozenset(_MODULE.split())


def fresh(run: Run, node: Located, name: str, subject: str) -> Opaque:
    """`subject` names it in the coverage report, as something that an annotation would clear up."""
    symbol = Symbol(f'the device of "{name}"')
    if run.is_at_root:
        symbol.blame = (run.frame.scope.unit.span(node), subject)
    return Opaque(name, symbol)


def rename(value: Opaque, name: str) -> None:
    """Call a function's result after the variable that it is assigned to."""
    if isinstance(value.where, Symbol) and value.where.name == f'the device of "{value.name}"':
        value.where.name = f'the device of "{name}"'
    value.name = name


def prove(value: Opaque) -> None:
    if value.is_mixed:
        return
    value.is_proven = not value.is_module
    if isinstance(value.where, Symbol):
        value.where.solid = True


def part(value: Opaque, key: object, name: str, is_attribute: bool = False) -> Value:
    known: Value | None = value.parts.get(key)
    if known is not None and SHUFFLED not in value.parts:
        return known
    if SHUFFLED in value.parts:
        return UNKNOWN
    where = value.where
    if where is CPU and not is_attribute:
        child = Opaque(name[:MAX_NAME], where, value.origin)
    else:
        symbol = Symbol(f'the device of "{name[:MAX_NAME]}"')
        symbol.is_side_input = True
        if isinstance(where, Symbol):
            symbol.blame = where.blame
            symbol.parent = None if value.is_module else where
        else:
            symbol.hot = devices.may_be_gpu(where) and not value.is_module
        child = Opaque(name[:MAX_NAME], symbol)
    value.parts[key] = child
    return child


def item(value: Opaque) -> Value:
    """Any one of its items."""
    if value.is_proven:
        return Tensor(value.where, 0, value.origin, loose=True)
    return part(value, ANY_ITEM, f"{value.name}[...]")


def attribute(run: Run, value: Opaque, name: str) -> Value:
    if name in value.parts:
        return part(value, name, name)
    where = value.where
    if name == "device":
        # A configuration has a `.device` too, and is no tensor.
        if value.is_tensor or value.is_module or where is CPU:
            return tensors.device_of(run, where)
        child = Symbol(f'"{value.name}.device"', solid=True)
        if isinstance(where, Symbol):
            child.parent, child.blame = where, where.blame
            where.hot = where.hot or not run.frame.depth
        child.hot = not run.frame.depth or "." in value.name
        value.parts[name] = device = Device(child)
        return device
    if name == "shape":
        if devices.may_be_gpu(where):
            prove(value)
        return Shape(1)
    if name in ("is_cuda", "is_cpu"):
        prove(value)
        return DEVICE_TEST
    if name in ("data", "T", "mT", "real", "imag", "grad") and value.is_tensor:
        return value
    return DTYPE if name == "dtype" else NUMBER if name == "ndim" else part(value, name, f"{value.name}.{name}", True)


def call_method(run: Run, value: Opaque, name: str, args: Args) -> Value:
    if name in _SHARED_WITH_MODULES and not value.is_proven:
        return tensors.move_opaque(run, value, name, args)
    if name in ("parameters", "buffers", "eval", "train", "state_dict", "zero_grad", "load_state_dict"):
        value.is_module = True
        if name in ("parameters", "buffers"):
            return Seq((Tensor(value.where, 1, value.origin),), False, "")
        return value if name in ("eval", "train") else UNKNOWN
    if name not in _SHARED_WITH_PYTHON or value.is_proven:
        if table.operation(f"Tensor.{name}") and not value.is_module:
            is_shared = name in _SHARED_WITH_NUMPY and not value.is_tensor and not devices.may_be_gpu(value.where)
            if not is_shared:
                prove(value)
            tensor = as_tensor(value)
            assert tensor
            if not is_shared:
                return tensors.call_method(run, tensor, name, args)
            with run.muting():
                result = tensors.call_method(run, tensor, name, args)
            return Opaque(value.name, result.where, result.origin) if isinstance(result, Tensor) else result
    elif name == "values" and not args.values:
        return Seq((item(value),), False, "")
    if name == "items" and not args.values:
        return Seq((Seq((Opaque("key"), item(value)), True, "tuple"),), False, "")
    if name == "get" and args.values:
        return item(value)
    if name in ("update", "append", "extend", "insert", "setdefault"):
        run.heap.write(value.parts, SHUFFLED, UNKNOWN)
    callee = attribute(run, value, name)
    if isinstance(callee, Opaque):
        callee.is_module = callee.is_module or (value.is_module and name in ("forward", "generate"))
        return call(run, callee, args)
    return placement.unknown_call(run, args, name)


def call(run: Run, callee: Opaque, args: Args) -> Value:
    """A module's result is presumably beside its input, or beside the module."""
    result = placement.unknown_call(run, args, callee.name)
    owner = callee.owner
    if owner and owner.cls and owner.cls.has_unknown_base:
        placement.escape(run, owner)
    if owner and owner.is_module:
        follow(result, args, None)
    is_placed = not isinstance(callee.where, Symbol) or (callee.where.hot and callee.where.solid)
    if callee.is_module or is_placed:
        follow(result, args, callee.where if is_placed else None)
    return result


def follow(result: Opaque, args: Args, home: devices.Where) -> None:
    symbol = result.where
    assert isinstance(symbol, Symbol)
    first = plain(args.values[0]) if args.values else next((plain(v) for v in args.keywords.values()), None)
    where = first.where if isinstance(first, (Tensor, Opaque)) and not devices.may_be_gpu(home) else home
    if isinstance(where, Symbol):
        symbol.parent, symbol.cause = where, where.cause
    elif where is not CPU:
        symbol.hot = devices.may_be_gpu(where)


def note_device_read(run: Run, where: devices.Where) -> None:
    """A function that reads a tensor's device expects more than the CPU. That says nothing of its callers' tensors."""
    if not run.frame.depth:
        meeting.heat(where)
