"""Declare the buffers, parameters and submodules that a module's methods register, as its author could have."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncDef, MemberExpr, NameExpr, TypeInfo
from mypy.plugin import ClassDefContext
from mypy.plugins.common import add_attribute_to_class
from mypy.server.trigger import make_trigger
from mypy.types import Instance, NoneType, Type, UnboundType, UnionType, get_proper_type
from mypy.typevars import fill_typevars_with_any

from typeddev._mypy.modules import registrations
from typeddev._mypy.modules.names import MODULE, PARAMETER, SEQUENTIAL, TENSOR
from typeddev._mypy.modules.registrations import Registrar, Registration
from typeddev._mypy.modules.writes import Kind, Write, functions, is_self, own_attribute, spelling, statements, writes

_METADATA = "typeddev"
_LAST = "<last>"  # a hidden attribute of a subclass of `Sequential`, with the type of its last member


def is_declared(info: TypeInfo, name: str) -> bool:
    return name in _recorded(info, "registered") and info.names[name].plugin_generated


def is_written(info: TypeInfo, name: str) -> bool:
    """Tell whether a method of this very class binds the attribute, or changes the container that it holds."""
    return name in _recorded(info, "written") or name in _recorded(info, "registered")


def last_member(info: TypeInfo) -> Type | None:
    """Return the type of the member that a subclass of `Sequential` ends in."""
    symbol = info.names.get(_LAST)
    return symbol.type if symbol is not None else None


def _recorded(info: TypeInfo, key: str) -> Sequence[str]:
    names: Sequence[str] = info.metadata.get(_METADATA, {}).get(key, ())
    return names


class Declarer:
    """Reads one subclass of `Module`. mypy has analysed the class's body by then, but not the bodies of its methods."""

    def __init__(self, ctx: ClassDefContext) -> None:
        self._api = ctx.api
        self._class = ctx.cls
        self._writes = {method: list(writes(method.body.body)) for method in functions(ctx.cls.defs.body)}
        self._assigned: defaultdict[str | None, list[tuple[Write, FuncDef]]] = defaultdict(list)
        for method, found in self._writes.items():
            for write in found:
                self._assigned[own_attribute(write.target, method)].append((write, method))

    def declare(self) -> None:
        helpers = {method.name: [list(each) for each in registrations.as_helper(method)] for method in self._writes}
        recorded = self._class.info.metadata[_METADATA] = {}
        recorded["helpers"] = {name: found for name, found in helpers.items() if found}
        registered: defaultdict[str, list[Registration]] = defaultdict(list)
        for method in self._writes:
            for name, registration in registrations.in_method(method, self._registrars):
                registered[name].append(registration)
        recorded.update(written=sorted(filter(None, self._assigned)), registered=sorted(registered))
        for name, found in registered.items():
            self._declare(name, found)
        if self._class.info.has_base(SEQUENTIAL):
            self._declare_last()

    def _registrars(self, callee: Expression) -> Sequence[Registrar]:
        if isinstance(callee, NameExpr):
            # Only this file's functions: one that comes from the cache has no body.
            body = self._api.modules[self._api.cur_mod_id].defs
            named = (each for each in body if isinstance(each, FuncDef) and each.name == callee.name)
            return [registrar for each in named for registrar in registrations.as_helper(each)]
        if not isinstance(callee, MemberExpr):
            return ()
        if callee.name in registrations.TORCH:
            return registrations.TORCH[callee.name]
        owner = self._class.info.get_containing_type_info(callee.name)
        helpers = owner.metadata.get(_METADATA, {}).get("helpers", {}) if owner is not None else {}
        return [Registrar(*each) for each in helpers.get(callee.name, ())]

    def _declare(self, name: str, found: list[Registration]) -> None:
        symbol = self._class.info.get(name)
        if symbol is not None and not symbol.plugin_generated:
            return
        bindings = [(write, method) for write, method in self._assigned.get(name, ()) if write.kind is Kind.BIND]
        for write, method in bindings:
            # `if bias: self.bias = Parameter(...)` beside `else: self.register_parameter("bias", None)` is mypy's own.
            is_set_up = method.name == "__init__" or any(each.method is method for each in found)
            if is_set_up or _is_annotated(write.target, method):
                return
        later = [Registration(found[0].kind, write.source, method) for write, method in bindings]
        if (declared := self._type([*found, *later])) is not None:
            add_attribute_to_class(self._api, self._class, name, declared, overwrite_existing=True)

    def _type(self, found: list[Registration]) -> Type | None:
        kinds = {each.kind for each in found}
        kind = TENSOR if kinds == {TENSOR, PARAMETER} else found[0].kind
        declared = self._api.named_type_or_none(kind)
        if declared is None or (MODULE in kinds and len(kinds) > 1):
            return None
        values = [(value, each.method) for each in found for value in _alternatives(each.value)]
        present = [(value, method) for value, method in values if spelling(value) != "None"]
        if kind == MODULE and len(classes := {self._module(value, method) for value, method in present}) == 1:
            declared = classes.pop() or declared
        return declared if len(present) == len(values) else UnionType([declared, NoneType()])

    def _declare_last(self) -> None:
        """Note the last argument of `super().__init__(...)`, if the class adds no member in any other way."""
        calls = [
            (statement.expr, method)
            for method in self._writes
            for statement in statements(method.body.body)
            if isinstance(statement, nodes.ExpressionStmt) and isinstance(statement.expr, CallExpr)
            if isinstance(statement.expr.callee, nodes.SuperExpr) and statement.expr.callee.name == "__init__"
        ]
        may_add = any(
            (write.kind is Kind.ADD and is_self(write.target, method))
            or (own_attribute(write.target, method) and isinstance(write.source, CallExpr))
            for method, found in self._writes.items()
            for write in found
        )
        if may_add or len(calls) != 1 or [base.type.fullname for base in self._class.info.bases] != [SEQUENTIAL]:
            return
        ((call, method),) = calls
        last = self._module(call.args[-1], method) if call.arg_kinds[-1:] == [nodes.ARG_POS] else None
        if last is not None and not last.type.has_base(SEQUENTIAL):
            add_attribute_to_class(self._api, self._class, _LAST, last, overwrite_existing=True)
            for cause in (f"{self._class.fullname}.{_LAST}", f"{last.type.fullname}.forward"):
                self._api.add_plugin_dependency(make_trigger(cause), make_trigger(f"{self._class.fullname}.forward"))

    def _module(self, value: Expression | None, method: FuncDef) -> Instance | None:
        """Return the type of a constructor call, of a variable bound once to one, or of an annotated parameter."""
        parameters = {each.variable.name: each.type_annotation for each in method.arguments}
        bindings = [each for each in self._writes[method] if each.kind in (Kind.BIND, Kind.LOOP)]
        if isinstance(value, NameExpr):
            own = [each for each in bindings if spelling(each.target) == value.name]
            annotation = parameters.get(value.name)
            if not own and isinstance(annotation, UnboundType):
                return self._named_module(annotation.name)
            if len(own) == 1 and own[0].kind is Kind.BIND and value.name not in parameters:
                value = own[0].source
        name = spelling(value.callee) if isinstance(value, CallExpr) else "?"
        is_local = name.partition(".")[0] in {*parameters, *(spelling(each.target) for each in bindings)}
        return None if is_local or not name.replace(".", "").isidentifier() else self._named_module(name)

    def _named_module(self, name: str) -> Instance | None:
        symbol = self._api.lookup_qualified(name, self._class, suppress_errors=True)
        node = symbol.node if symbol is not None else None
        if (node is None or isinstance(node, nodes.PlaceholderNode)) and not self._api.final_iteration:
            self._api.defer()  # the class may be defined further down
        if isinstance(node, nodes.TypeAlias) and isinstance(target := get_proper_type(node.target), Instance):
            node = target.type
        module = fill_typevars_with_any(node) if isinstance(node, TypeInfo) and node.has_base(MODULE) else None
        return module if isinstance(module, Instance) else None


def _alternatives(value: Expression | None) -> list[Expression | None]:
    if isinstance(value, nodes.ConditionalExpr):
        return [*_alternatives(value.if_expr), *_alternatives(value.else_expr)]
    return [value]


def _is_annotated(target: Expression, method: FuncDef) -> bool:
    return any(
        isinstance(each, nodes.AssignmentStmt) and each.unanalyzed_type is not None and target in each.lvalues
        for each in statements(method.body.body)
    )
