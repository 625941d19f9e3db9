"""Match a call whose arguments are only partly known to the overloads of a rule."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from typeddev._checker.domain.values import (
    OTHER,
    TEXT,
    UNKNOWN,
    Args,
    Const,
    DType,
    Number,
    Opaque,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
    unwrap,
)
from typeddev._rules import table
from typeddev._rules.binding import name_arguments
from typeddev._rules.model import Overload, Param, Result, Role, Takes

# The sorts of argument: "T" a tensor with dimensions, "t" one that may have none, "n" a number, "b" a truth value,
# "s" a string, "d" a dtype, "0" None, "L" a sequence of tensors, "l" of numbers, "q" of anything, "o" other,
# "x" anything but a tensor, "?" unknown.
_FITS = {  # what surely fits, and what may
    Takes.TENSOR: ("Tt", "?"),
    Takes.INT: ("n", "btx?"),
    Takes.INTS: ("nl", "bqLtx?"),
    Takes.FLOAT: ("nb", "tx?"),
    Takes.FLOATS: ("l", "qLx?"),
    Takes.BOOL: ("b", "nx?"),
    Takes.STR: ("s", "x?"),
    Takes.DTYPE: ("d", "ox?"),
}
_MARKERS: dict[Value, str] = {UNKNOWN: "?", TEXT: "s", OTHER: "x"}
_STRICTNESS = {Role.SAME: 4, Role.CPU: 4, Role.CPU_SCALAR: 3, Role.INDEX: 2, Role.ANY_SCALAR: 2, Role.FREE: 1}


class Fitting(NamedTuple):
    """What holds whichever of the fitting overloads is taken."""

    slots: tuple[tuple[int | str, Param], ...]  # each argument, by position or keyword, with its mildest parameter
    results: tuple[Result, ...] | None  # None if the overloads disagree
    in_place: bool
    is_sure: bool  # only one overload fits
    one_scalar: bool
    all_scalars: bool
    fitting: tuple[Overload, ...]


def plan(name: str, args: Args, values: list[Value], at_worst: bool = False) -> Fitting | None:
    """Match the positional `values` and the keywords to an operation or a layer.

    A tensor that may be 0-dim may serve as a number, but not `at_worst`.
    """
    sorts = "".join([sort(value) for value in values])
    keywords = tuple([(keyword, sort(value)) for keyword, value in args.keywords.items()]) if args.keywords else ()
    return _plan(name, sorts, keywords, args.more is not None or args.more_keywords, at_worst)


def sort(value: Value) -> str:
    value = unwrap(value)
    if isinstance(value, Tensor):
        return "T" if value.rank.least else "t"
    if isinstance(value, Const):
        held = value.value
        return "0" if held is None else "b" if isinstance(held, bool) else "s" if isinstance(held, str) else "n"
    if type(value) is Opaque:
        return "x"
    if isinstance(value, Untyped):
        return "t" if value.used_as_tensor else "?"
    if isinstance(value, Number):
        return "n"
    if isinstance(value, Seq):
        members = [unwrap(member) for member in value.items.members]
        if any(isinstance(member, Tensor) for member in members):
            return "L"
        return "l" if members and all(isinstance(member, (Const, Number)) for member in members) else "q"
    if isinstance(value, Shape):
        return "l"
    return "d" if isinstance(value, DType) else _MARKERS.get(value, "o")


def overloads(name: str) -> tuple[Overload, ...]:
    if operation := table.operation(name):
        return operation.overloads
    layer = table.layer(name)
    return (layer.forward,) if layer and layer.forward else ()


@lru_cache(maxsize=20_000)
def _plan(
    name: str, sorts: str, keywords: tuple[tuple[str, str], ...], is_open: bool, at_worst: bool
) -> Fitting | None:
    sort_of: dict[int | str, str] = {**dict(enumerate(sorts)), **dict(keywords)}
    candidates = overloads(name)
    fitting: list[tuple[Overload, dict[int | str, Param]]] = []
    for overload in candidates:
        params = _parameters(overload, len(sorts), [keyword for keyword, _ in keywords], is_open)
        if params is None:
            continue
        fit = min((_fit(param, sort_of[source]) for source, param in params.items()), default=2)
        if fit or len(candidates) == 1:
            fitting.append((overload, params))
            if fit == 2 and not is_open:
                break
    if not fitting:
        return None
    first = fitting[0][0]
    slots = []
    for source, kind in sort_of.items():
        choices = [params[source] for _, params in fitting]
        # If it proves to be a tensor, an overload that takes one is meant.
        if kind == "?" or (at_worst and kind == "t"):
            choices = [param for param in choices if param.role in _STRICTNESS] or choices
        slots.append((source, min(choices, key=lambda param: _STRICTNESS.get(param.role, 0))))
    shapes = {tuple(result.kind for result in overload.results) for overload, _ in fitting}
    return Fitting(
        tuple(slots),
        _likeliest(fitting) if len(shapes) == 1 else None,
        first.in_place,
        len(fitting) == 1,
        first.one_scalar,
        first.all_scalars,
        tuple(overload for overload, _ in fitting),
    )


def _likeliest(fitting: list[tuple[Overload, dict[int | str, Param]]]) -> tuple[Result, ...]:
    """Choose the results of the likeliest overload.

    Where an unknown argument may be a tensor or a number, as a factory's bounds may, it is taken for a number.
    """
    results = [overload.results for overload, _ in fitting]
    return next((result for result in results if result[0].place == "default"), results[0])


def _parameters(overload: Overload, count: int, keywords: list[str], is_open: bool) -> dict[int | str, Param] | None:
    if is_open:
        overload = overload._replace(params=tuple(param._replace(optional=True) for param in overload.params))
    named = name_arguments(overload, range(count), {keyword: keyword for keyword in keywords})
    if named is None:
        return None
    params: dict[int | str, Param] = {}
    for param in overload.params:
        sources = named.get(param.name, ())
        params.update(dict.fromkeys(sources if isinstance(sources, tuple) else (sources,), param))
    return params


def _fit(param: Param, kind: str) -> int:
    """Score an argument against a parameter: 2 if its sort fits, 1 if it may, 0 if it does not."""
    if param.takes is Takes.ANY or (kind == "0" and param.optional):
        return 2
    sure, possible = _FITS[param.takes]
    if param.many and param.takes is Takes.TENSOR:
        sure, possible = ("LTt" if param.variadic else "L"), "q?"
    return 2 if kind in sure else 1 if kind in possible else 0
