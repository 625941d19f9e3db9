"""Decide for one file which containers have members that can be known.

Note [Settled containers]
A container is settled if one function makes it and gives it all its members. mypy checks that function as a whole, so
the members are the same in whatever order it checks the rest. Any other container keeps torch's own types.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from mypy.nodes import CallExpr, ClassDef, Context, Expression, FuncDef, MemberExpr, NameExpr, Statement
from mypy.plugin import CheckerPluginInterface

from typeddev._mypy import internals
from typeddev._mypy.modules.writes import Kind, Write, origins, own_attribute, spelling, statements, unpackings, writes

_Place = tuple[Context | None, str]  # a class and its attribute, a function and its variable, or a global


class Surveys:
    """Keeps the survey of the file that mypy is checking."""

    def __init__(self) -> None:
        self._latest = Survey([])

    def of(self, api: CheckerPluginInterface) -> Survey:
        body = internals.module_body(api)
        if self._latest.body is not body:
            self._latest = Survey(body)
        return self._latest


class Survey:
    def __init__(self, body: list[Statement]) -> None:
        self.body = body
        self.settled: dict[Context, list[Write]] = {}  # for each constructor call, all writes to its variable
        self.additions: set[Context] = set()  # the calls and subscripts that add to a settled container
        self.plain: set[Context] = set()  # the reads of an attribute that must not tell its members
        self.changed_from_outside: set[str] = set()  # the names of attributes, as in `model.layers[0] = ...`
        self.unpacked: dict[tuple[Kind, Context], int] = {}  # into how many names
        self._writes: defaultdict[_Place, list[tuple[FuncDef | None, Write]]] = defaultdict(list)
        self._sources: defaultdict[_Place, list[tuple[Expression, _Place | None]]] = defaultdict(list)
        self._unsettled: set[_Place] = set()
        self._parameters: set[_Place] = set()
        self._locals: dict[FuncDef, set[str]] = {}
        self._read(body, None, ())
        for place in list(self._writes):
            self._follow_aliases(place)
        for place, found in self._writes.items():
            if place not in self._unsettled and len({function for function, _ in found}) == 1:
                self._settle([write for _, write in found])

    def _read(self, body: Sequence[Statement], owner: ClassDef | None, scopes: tuple[FuncDef, ...]) -> None:
        function = scopes[-1] if scopes else None
        found = list(writes(body))
        if function is not None:
            parameters = {argument.variable.name for argument in function.arguments}
            bound = {spelling(each.target) for each in found if each.kind in (Kind.BIND, Kind.LOOP)}
            self._locals[function] = parameters | bound
            self._parameters.update((function, name) for name in parameters)
        self.unpacked.update({(kind, source): count for kind, source, count in unpackings(body)})
        for write in found:
            place = self._place(write.target, owner, scopes)
            if place is None:
                self.changed_from_outside.add(write.target.name)
                continue
            self._writes[place].append((function, write))
            if write.kind in (Kind.BIND, Kind.LOOP):
                self._sources[place] += [(each, self._place(each, owner, scopes)) for each in origins(write.source)]
        for statement in statements(body):
            if isinstance(statement, FuncDef):
                self._read(statement.body.body, owner, (*scopes, statement))
            elif isinstance(statement, ClassDef):
                self._read(statement.defs.body, statement, ())

    def _place(self, name: NameExpr | MemberExpr, owner: ClassDef | None, scopes: Sequence[FuncDef]) -> _Place | None:
        if isinstance(name, NameExpr):
            return next((each for each in reversed(scopes) if name.name in self._locals[each]), None), name.name
        return (owner, name.name) if owner is not None and scopes and own_attribute(name, scopes[0]) else None

    def _follow_aliases(self, place: _Place) -> None:
        """Keep members out of a variable that is bound to several things, and count a change to it against its source.

        mypy gives a variable the type of its first value, so it would reject the second of these loops:

            for layer in self.encoders: ...
            for layer in self.decoders: ...
        """
        found = [write for _, write in self._writes[place]]
        bindings = {
            (each.kind, *map(spelling, (each.source, *origins(each.source))))
            for each in found
            if each.kind in (Kind.BIND, Kind.LOOP)
        }
        is_changed = any(each.kind is Kind.ADD for each in found)
        if is_changed or len(bindings) > 1 or place in self._parameters:
            self._hide_sources(place, is_changed)

    def _hide_sources(self, place: _Place, is_changed: bool) -> None:
        for origin, source in self._sources.pop(place, ()):
            self.plain.add(origin)
            if source is not None and (is_changed or isinstance(origin, NameExpr)):
                self._unsettled.add(source)
                self._hide_sources(source, is_changed)
            elif is_changed and isinstance(origin, MemberExpr):
                self.changed_from_outside.add(origin.name)

    def _settle(self, found: list[Write]) -> None:
        bindings = [each for each in found if each.kind is not Kind.ADD]
        calls = [each.source for each in bindings if each.kind is Kind.BIND and isinstance(each.source, CallExpr)]
        if len(calls) == len(bindings) and len({spelling(call.callee) for call in calls}) == 1:
            self.settled.update(dict.fromkeys(calls, found))
            self.additions.update(each.source for each in found if each.kind is Kind.ADD and each.source is not None)
