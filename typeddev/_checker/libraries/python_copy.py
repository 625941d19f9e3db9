"""The `copy` module."""

from __future__ import annotations

from typeddev._checker.domain import joins
from typeddev._checker.domain.values import (
    MAY_ALIAS,
    UNKNOWN,
    Args,
    Bound,
    Dict,
    Either,
    Instance,
    Maybe,
    Method,
    Parameter,
    Partial,
    Seq,
    Untyped,
    Value,
)
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects

MODELS = Models()
MAX_DEPTH = 40


@MODELS.functions("copy.deepcopy", "copy.copy")
def _copy(run: Run, name: str, args: Args) -> Value:
    value = args.get(0, "x") or UNKNOWN
    if name == "copy.copy" and isinstance(value, Instance):
        effects.escape(run, value)
        return UNKNOWN
    if name == "copy.copy" and isinstance(value, Seq):
        return Seq(value.items.members, value.items.exact, value.kind, value.fields)
    if name == "copy.copy" and isinstance(value, Dict):
        return Dict(value.entries.known, value.entries.rest, value.entries.has_plain_keys)
    return _duplicate(run, value, {}, 0)


def _duplicate(run: Run, value: Value, copies: dict[Value, Value], depth: int) -> Value:
    """Make a deep copy of a value.

    A function is not copied, so a closure still holds the original's objects. A bound method is rebound.
    """
    if value in copies:
        return copies[value]
    if depth > MAX_DEPTH or (isinstance(value, Instance) and value.cls and value.cls.find("__deepcopy__")):
        return UNKNOWN
    run.fuel -= isinstance(value, Instance)

    def again(inner: Value) -> Value:
        return _duplicate(run, inner, copies, depth + 1)

    copy: Value = value
    if isinstance(value, Instance):
        copy = copies[value] = Instance(value.cls, value.kind, value.is_module)
        copy.is_declared = value.is_declared
        copy.attrs.update((name, again(held)) for name, held in list(value.attrs.items()) if name != MAY_ALIAS)
    elif isinstance(value, Parameter):
        copy = Parameter(value.tensor)
    elif isinstance(value, Either):
        copy = joins.either([again(member) for member in value.members])
    elif isinstance(value, Maybe):
        copy = Maybe(again(value.value))
    elif isinstance(value, Seq):
        copy = Seq(tuple(map(again, value.items.members)), value.items.exact, value.kind, value.fields)
    elif isinstance(value, Dict):
        copy = Dict(
            {key: again(held) for key, held in value.entries.known.items()}, tuple(map(again, value.entries.rest))
        )
    elif isinstance(value, Bound):
        copy = Bound(value.function, again(value.receiver))
    elif isinstance(value, Method):
        copy = Method(again(value.receiver), value.name)
    elif isinstance(value, Partial):
        args = value.args
        keywords = {name: again(held) for name, held in args.keywords.items()}
        copy = Partial(
            again(value.function), Args(args.node, [*map(again, args.values)], keywords, args.more, args.more_keywords)
        )
    elif type(value) is Untyped:
        copy = Untyped(value.name, value.device, value.origin)
        copy.is_module, copy.used_as_tensor = value.is_module, value.used_as_tensor
    copies[value] = copy
    return copy
