"""Declare the buffers, parameters and submodules that a module's methods register, as its author could have."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncDef, MemberExpr, NameExpr, TypeInfo
from mypy.plugin import ClassDefContext
from mypy.plugins.common import add_attribute_to_class
from mypy.server.subexpr import get_subexpressions
from mypy.server.trigger import make_trigger
from mypy.types import Instance, NoneType, Type, UnboundType, UnionType, get_proper_type
from mypy.typevars import fill_typevars_with_any

from typeddev._mypy.modules import registrations
from typeddev._mypy.modules.names import IDENTITY, MODULE, PARAMETER, SEQUENTIAL, TENSOR
from typeddev._mypy.modules.registrations import Registrar, Registration
from typeddev._mypy.modules.writes import (
    ADDERS,
    Kind,
    Write,
    functions,
    is_self,
    own_attribute,
    spelling,
    statements,
    writes,
)

_METADATA = "typeddev"
_LAST = "<last>"  # a hidden attribute of a subclass of `Sequential`, with the types that its last member may have
_APPENDERS = ("append", "add_module", "register_module")


def is_declared(info: TypeInfo, name: str) -> bool:
    return name in _recorded(info, "registered") and info.names[name].plugin_generated


def is_written(info: TypeInfo, name: str) -> bool:
    """Tell whether a method of this very class binds the attribute, or changes the container that it holds."""
    return name in _recorded(info, "written") or name in _recorded(info, "registered")


def last_members(info: TypeInfo) -> Sequence[Type]:
    """Return the types of the members that a subclass of `Sequential` may end in."""
    last = get_proper_type(info.names[_LAST].type) if _LAST in info.names else None
    return last.items if isinstance(last, UnionType) else ()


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
        is_optional = len(present) < len(values) or any(self._is_optional(*each) for each in present)
        return UnionType([declared, NoneType()]) if is_optional else declared

    def _is_optional(self, value: Expression | None, method: FuncDef) -> bool:
        """Tell whether the value is a parameter that admits None, which the method mentions nowhere else."""
        name = spelling(value)
        if not any(each.variable.name == name and _admits_none(each.type_annotation) for each in method.arguments):
            return False
        return [spelling(each) for each in get_subexpressions(method.body)].count(name) == 1

    def _declare_last(self) -> None:
        """Note which members may come last in a subclass of `Sequential` that only its constructor fills."""
        added = {method: list(self._additions(method)) for method in self._writes}
        filling = [method for method, found in added.items() if found]
        if [each.name for each in filling] != ["__init__"] or self._class.info.mro[1].fullname != SEQUENTIAL:
            return
        last: list[Instance] = []
        for value, statement in reversed(added[filling[0]]):
            member = self._module(value, filling[0])
            if member is None or member.type.has_base(SEQUENTIAL):
                return
            if member.type.fullname != IDENTITY:
                last.append(member)
                if statement in filling[0].body.body:  # and so under no condition
                    break
        if last:
            add_attribute_to_class(self._api, self._class, _LAST, UnionType([*last]), overwrite_existing=True)
            for cause in (f"{self._class.fullname}.{_LAST}", *(f"{each.type.fullname}.forward" for each in last)):
                self._api.add_plugin_dependency(make_trigger(cause), make_trigger(f"{self._class.fullname}.forward"))

    def _additions(self, method: FuncDef) -> Iterator[tuple[Expression | None, nodes.Statement]]:
        """Yield in order each value that may become a member of `self`, or None where that is not one value."""
        for statement in statements(method.body.body):
            match statement:
                case nodes.ExpressionStmt(expr=CallExpr(callee=nodes.SuperExpr(name="__init__")) as call):
                    for value, kind in zip(call.args, call.arg_kinds, strict=True):
                        yield None if kind.is_star() else value, statement
                case nodes.ExpressionStmt(expr=CallExpr(callee=MemberExpr(expr=receiver, name=name)) as call) if (
                    is_self(receiver, method) and name in (*ADDERS, "__setattr__", "pop")
                ):
                    yield call.args[-1] if call.args and name in _APPENDERS else None, statement
                case nodes.ExpressionStmt(expr=CallExpr(callee=NameExpr(name="setattr"))):
                    yield None, statement
                case nodes.AssignmentStmt(lvalues=[target], rvalue=value) if own_attribute(target, method):
                    if isinstance(value, CallExpr | nodes.ConditionalExpr) or self._module(value, method):
                        yield value, statement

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


def _admits_none(annotation: Type | None) -> bool:
    spelled = get_proper_type(annotation)
    if isinstance(spelled, UnionType):
        return any(map(_admits_none, spelled.items))
    name = spelled.name.rpartition(".")[2] if isinstance(spelled, UnboundType) else None
    if name == "Union" and isinstance(spelled, UnboundType):
        return any(map(_admits_none, spelled.args))
    return name in ("None", "Optional")


def _is_annotated(target: Expression, method: FuncDef) -> bool:
    return any(
        isinstance(each, nodes.AssignmentStmt) and each.unanalyzed_type is not None and target in each.lvalues
        for each in statements(method.body.body)
    )
