"""Find the calls by which a method registers a buffer, a parameter or a submodule, itself or through a helper."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mypy.nodes import ARG_POS, CallExpr, Expression, ExpressionStmt, FuncDef, MemberExpr, NameExpr, StrExpr

from typeddev._mypy.modules.names import MODULE, PARAMETER, TENSOR
from typeddev._mypy.modules.writes import Kind, is_self, spelling, statements, writes


class Registrar(NamedTuple):
    """A function that registers something on one of its arguments. All but `kind` are names of its parameters."""

    kind: str  # the full name of the class that it registers
    module: str
    name: str
    value: str  # empty if the function computes the value
    parameters: Sequence[str]


class Registration(NamedTuple):
    kind: str
    value: Expression | None
    method: FuncDef


Lookup = Callable[[Expression], Sequence[Registrar]]  # from a callee

TORCH: Mapping[str, Sequence[Registrar]] = {
    method: [Registrar(kind, "self", "name", value, ["self", "name", value])]
    for method, kind, value in (
        ("register_buffer", TENSOR, "tensor"),
        ("register_parameter", PARAMETER, "param"),
        ("add_module", MODULE, "module"),
        ("register_module", MODULE, "module"),
    )
}


def in_method(method: FuncDef, lookup: Lookup) -> Iterator[tuple[str, Registration]]:
    for kind, module, name, value in _calls(method, lookup):
        if is_self(module, method) and isinstance(name, StrExpr) and name.value.isidentifier():
            yield name.value, Registration(kind, value, method)


def as_helper(function: FuncDef) -> list[Registrar]:
    """Return the ways in which a function hands a module and a name of its caller's on to torch."""
    found = list(_calls(function, lambda callee: TORCH.get(callee.name, ()) if isinstance(callee, MemberExpr) else ()))
    if not found:
        return []
    parameters = [each.variable.name for each in function.arguments]
    intact = {*parameters} - {spelling(each.target) for each in writes(function.body.body) if each.kind is Kind.BIND}
    spelled = [(kind, spelling(module), spelling(name), spelling(value)) for kind, module, name, value in found]
    return [
        Registrar(kind, module, name, value if value in intact else "", parameters)
        for kind, module, name, value in spelled
        if {module, name} <= intact
    ]


def _calls(function: FuncDef, lookup: Lookup) -> Iterator[tuple[str, Expression, Expression, Expression | None]]:
    """Yield the kind, module, name and value of each registration."""
    for statement in statements(function.body.body):
        call = statement.expr if isinstance(statement, ExpressionStmt) else None
        if not (isinstance(call, CallExpr) and isinstance(call.callee, NameExpr | MemberExpr)):
            continue
        for registrar in lookup(call.callee):
            receiver = [call.callee.expr] if isinstance(call.callee, MemberExpr) else []
            positional = [each for each, kind in zip(call.args, call.arg_kinds, strict=True) if kind == ARG_POS]
            given = dict(zip(call.arg_names, call.args, strict=True))
            given.update(zip(registrar.parameters, [*receiver, *positional], strict=False))
            if registrar.module in given and registrar.name in given:
                yield registrar.kind, given[registrar.module], given[registrar.name], given.get(registrar.value)
