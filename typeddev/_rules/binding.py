"""Match a concrete call to an overload, as torch's argument parser would, without importing torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Number
from typing import Any, NamedTuple

from typeddev._rules.model import Operation, Overload, Param, Role, Takes

# NumPy's spellings, which torch's parser accepts too.
KEYWORD_ALIASES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}


class TensorFacts(NamedTuple):
    """What the rules need to know of a tensor or a generator."""

    device: str  # "cpu", "cuda:1"
    rank: int = 1
    integral: bool = False  # of an integer dtype, so that it can stand for an int when 0-dim
    generator: bool = False


Describe = Callable[[Any], TensorFacts | None]


class Slot(NamedTuple):
    """One tensor or generator in a call."""

    param: Param
    operand: TensorFacts
    value: Any  # the caller's own object


class Call(NamedTuple):
    overload: Overload
    arguments: dict[str, Any]  # by parameter name, as given; a variadic parameter has a tuple
    slots: tuple[Slot, ...]  # in the order of the parameters, with sequences flattened

    @property
    def device(self) -> Any:
        """The argument that names the results' device, as given, or None."""
        return next((self.arguments.get(p.name) for p in self.overload.params if p.role is Role.DEVICE), None)


def bind(operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any], describe: Describe) -> Call | None:
    """Bind a call to the first overload that fits, if any. A method's receiver comes first in `args`.

    `describe` gives an `TensorFacts` for a tensor or a generator, and None for anything else.
    """
    for overload in operation.overloads:
        arguments = name_arguments(overload, args, kwargs)
        if arguments is None:
            continue
        # With nothing to choose between, torch itself is the better judge of types.
        if len(operation.overloads) == 1 or all(
            _fits(param, arguments[param.name], describe) for param in overload.params if param.name in arguments
        ):
            slots: list[Slot] = []
            for param in overload.params:
                if param.name in arguments and param.role is not Role.OTHER:
                    _collect(param, arguments[param.name], describe, slots)
            return Call(overload, arguments, tuple(slots))
    return None


def name_arguments(overload: Overload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
    """Give each argument its parameter's name, or None if their number or their keywords do not fit."""
    arguments: dict[str, Any] = {}
    position = 0
    for param in overload.params:
        if param.keyword_only or position == len(args):
            break
        if param.variadic:
            rest = args[position:]
            arguments[param.name] = tuple(rest[0] if len(rest) == 1 and _is_sequence(rest[0]) else rest)
            position = len(args)
        else:
            arguments[param.name] = args[position]
            position += 1
    if position < len(args):
        return None
    if kwargs:
        names = {param.name for param in overload.params}
        for keyword, value in kwargs.items():
            name = keyword if keyword in names else KEYWORD_ALIASES.get(keyword, "")
            if name in names and name not in arguments:
                arguments[name] = value
            elif value is not None:  # `out=None` is as good as no `out`
                return None
    return arguments if all(param.optional or param.name in arguments for param in overload.params) else None


def _fits(param: Param, value: Any, describe: Describe) -> bool:
    takes = param.takes
    if value is None or takes is Takes.ANY:
        return True
    is_sequence = _is_sequence(value)
    if takes is Takes.TENSOR:
        if param.many:
            return is_sequence and all(member is None or describe(member) for member in value)
        return describe(value) is not None
    if takes is Takes.INTS and is_sequence:
        return all(_is_number(member, describe, integral=True) for member in value)
    if takes is Takes.FLOATS:
        return is_sequence and all(_is_number(member, describe, integral=False) for member in value)
    if takes is Takes.BOOL:
        return isinstance(value, bool)
    if takes is Takes.STR:
        return isinstance(value, str)
    if takes is Takes.DTYPE:
        return type(value).__name__ == "dtype" or isinstance(value, type)
    return _is_number(value, describe, integral=takes is not Takes.FLOAT)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and not isinstance(value, TensorFacts)


def _is_number(value: Any, describe: Describe, integral: bool) -> bool:
    if isinstance(value, Number):
        return not integral or (isinstance(value, Integral) and not isinstance(value, bool))
    operand = describe(value)
    return operand is not None and operand.rank == 0 and (operand.integral or not integral)


def _collect(param: Param, value: Any, describe: Describe, slots: list[Slot]) -> None:
    if _is_sequence(value):
        for member in value:
            _collect(param, member, describe, slots)
    elif (operand := describe(value)) is not None:
        slots.append(Slot(param, operand, value))
