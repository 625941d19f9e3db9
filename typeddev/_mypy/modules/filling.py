"""Learn the members of a container from its constructor and from the calls that add to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mypy import nodes
from mypy.maptype import map_instance_to_supertype
from mypy.nodes import CallExpr, Expression, StrExpr
from mypy.plugin import CheckerPluginInterface
from mypy.types import Instance, Type, get_proper_type

from typeddev._mypy.modules import calls, names
from typeddev._mypy.modules.members import EVERY, GIVES, TAKES, Members, slot
from typeddev._mypy.modules.writes import spelling


class Entry(NamedTuple):
    key: str | None
    member: Type | None
    is_single: bool = True  # as against any number of members, as from a comprehension


class Filler:
    def __init__(self, members: Members, api: CheckerPluginInterface, context: nodes.Context) -> None:
        self._members = members
        self._api = api
        self._context = context
        self._kind = members.container.type.fullname

    def construct(self, call: CallExpr, *, is_complete: bool) -> None:
        """Learn from a constructor call. Positions count only if no member is added later."""
        entries = list(self._arguments(call))
        if not is_complete:
            self._add(entries)
            return
        self._learn(entries)
        if self._kind not in names.DICTS:
            for run, first, step in ((entries, 0, 1), (entries[::-1], -1, -1)):
                for offset, entry in enumerate(run):
                    if not entry.is_single:
                        break
                    self._members.learn(slot(first + step * offset), entry.member)
        if self._kind == names.SEQUENTIAL:
            working = [each for each in entries if each.member is None or not calls.is_identity(each.member)]
            if working and working[0].is_single:
                self._members.learn(TAKES, self._takes(working[0].member))
            for entry in reversed(working):
                self._members.learn(GIVES, self._gives(entry.member))
                if entry.is_single:
                    break

    def add(self, method: str, arguments: Sequence[Expression]) -> None:
        """Learn from `append`, `update`, `__setitem__` or the like."""
        if method in ("extend", "update") and len(arguments) == 1:
            self._add(list(self._collection(arguments[0])))
        elif arguments:
            self._add([Entry(_key(arguments[0]), self._member(arguments[-1]))])

    def _add(self, entries: list[Entry]) -> None:
        self._learn(entries)
        if self._kind == names.SEQUENTIAL:
            for entry in entries:  # any of them may come last
                if entry.member is None or not calls.is_identity(entry.member):
                    self._members.learn(GIVES, self._gives(entry.member))

    def _learn(self, entries: list[Entry]) -> None:
        for entry in entries:
            self._members.learn(EVERY, entry.member)
            if entry.key is not None or self._kind in names.DICTS:
                self._members.learn(slot(entry.key), entry.member)

    def _arguments(self, call: CallExpr) -> Iterator[Entry]:
        for argument, kind in zip(call.args, call.arg_kinds, strict=True):
            if self._kind != names.SEQUENTIAL:
                yield from [Entry(None, None, False)] if kind.is_star() else self._collection(argument)
            elif kind.is_star() or _is_dict_call(argument):
                yield from self._collection(argument)
            elif isinstance(argument, nodes.ConditionalExpr) and argument is call.args[-1]:
                yield from (Entry(None, self._member(each), False) for each in (argument.if_expr, argument.else_expr))
            else:
                yield Entry(None, self._member(argument))

    def _collection(self, collection: Expression) -> Iterator[Entry]:
        match collection:
            case nodes.ListExpr() | nodes.TupleExpr():
                for item in collection.items:
                    if isinstance(item, nodes.StarExpr):
                        yield from self._collection(item.expr)
                    elif isinstance(item, nodes.TupleExpr | nodes.ListExpr) and len(item.items) == 2:
                        yield Entry(_key(item.items[0]), self._member(item.items[1]))
                    else:
                        yield Entry(None, self._member(item))
            case nodes.DictExpr():
                for key, value in collection.items:
                    yield from self._collection(value) if key is None else [Entry(_key(key), self._member(value))]
            case CallExpr() if _is_dict_call(collection):
                for name, value in zip(collection.arg_names, collection.args, strict=True):
                    yield from self._collection(value) if name is None else [Entry(name, self._member(value))]
            case nodes.OpExpr(op="+"):
                yield from self._collection(collection.left)
                yield from self._collection(collection.right)
            case nodes.ListComprehension(generator=nodes.GeneratorExpr(left_expr=CallExpr() as item)) if (
                _makes_container(item)
            ):
                self._type(collection)  # which infers the loop's variables
                yield Entry(None, self._member(item), False)
            case _:
                yield Entry(None, self._checked(_element(self._type(collection))), False)

    def _member(self, expression: Expression) -> Type | None:
        found = self._type(expression)
        proper = get_proper_type(found)
        if isinstance(expression, CallExpr) and _makes_container(expression) and isinstance(proper, Instance):
            nested = Members.empty(proper)
            Filler(nested, self._api, self._context).construct(expression, is_complete=True)
            return nested.container
        return self._checked(found)

    def _checked(self, member: Type | None) -> Type | None:
        """Return the type under which the container hands a member back, or None if it is not a known one."""
        base = names.PARAMETER if self._kind in names.OF_PARAMETERS else names.MODULE
        proper = get_proper_type(member)
        # Which member of a union stands at which position is often clear to the author, and never to mypy.
        return proper if isinstance(proper, Instance) and proper.type.has_base(base) else None

    def _type(self, expression: Expression) -> Type:
        """Infer again, since the constructor's signature has widened each member to `Module`."""
        with self._api.msg.filter_errors():
            return self._api.get_expression_type(expression)

    def _takes(self, member: Type | None) -> Type | None:
        forward = calls.signature(member, self._api, self._context) if member is not None else None
        if forward is None or len(forward.items) != 1 or forward.items[0].variables:
            return None
        argument = forward.items[0].argument_by_position(0)
        return argument.typ if argument is not None else None

    def _gives(self, member: Type | None) -> Type | None:
        return calls.result(member, self._api, self._context) if member is not None else None


def _key(expression: Expression) -> str | None:
    return expression.value if isinstance(expression, StrExpr) else None


def _is_dict_call(call: Expression) -> bool:
    return isinstance(call, CallExpr) and spelling(call.callee).rpartition(".")[2] in ("dict", "OrderedDict")


def _makes_container(call: CallExpr) -> bool:
    node = call.callee.node if isinstance(call.callee, nodes.RefExpr) else None
    if isinstance(node, nodes.TypeAlias) and isinstance(target := get_proper_type(node.target), Instance):
        node = target.type
    return node is not None and node.fullname in names.CONTAINERS


def _element(collection: Type) -> Type | None:
    """Return the type of a mapping's values or of an iterable's items."""
    if (members := Members.of(collection)) is not None:
        return members.get(EVERY)
    proper = get_proper_type(collection)
    if isinstance(proper, Instance):
        for name in ("typing.Mapping", "typing.Iterable"):
            for base in proper.type.mro:
                if base.fullname == name:
                    return map_instance_to_supertype(proper, base).args[-1]
    return None
