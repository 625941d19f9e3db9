"""Find the statements that bind a name or an attribute, or change the container that it holds.

This reads syntax alone, so it gives the same answer before and after mypy has analysed a function's body.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncDef, IndexExpr, MemberExpr, NameExpr, Statement
from mypy.server.subexpr import get_subexpressions

ADDERS = ("append", "insert", "extend", "update", "add_module", "register_module", "register_parameter")
_CHANGERS = frozenset({*ADDERS, "pop", "popitem", "clear", "setdefault", "set_submodule", "__setitem__", "__setattr__"})
_READERS = frozenset({*ADDERS, "print", "assert_type", "reveal_type"})  # which leave their arguments as they are


class Kind(Enum):
    BIND = auto()  # `target = source`
    LOOP = auto()  # `for target in source`
    ADD = auto()  # `target.append(...)` or `target[key] = ...`, where a hook sees the new member
    CHANGE = auto()  # anything else that may change the members of `target`


class Write(NamedTuple):
    kind: Kind
    target: NameExpr | MemberExpr
    source: Expression | None = None  # for ADD, the call or the subscript


def statements(body: Iterable[Statement]) -> Iterator[Statement]:
    """Yield the statements of one scope at any depth. Functions and classes are yielded, and not entered."""
    for statement in body:
        blocks: list[nodes.Block | None] = []
        match statement:
            case nodes.IfStmt():
                blocks = [*statement.body, statement.else_body]
            case nodes.ForStmt() | nodes.WhileStmt():
                blocks = [statement.body, statement.else_body]
            case nodes.WithStmt():
                blocks = [statement.body]
            case nodes.TryStmt():
                blocks = [statement.body, *statement.handlers, statement.else_body, statement.finally_body]
            case nodes.MatchStmt():
                blocks = [*statement.bodies]
            case nodes.Decorator():
                yield statement.func
            case nodes.OverloadedFuncDef():
                yield from statements(statement.unanalyzed_items)
        yield statement
        for block in blocks:
            if block is not None:
                yield from statements(block.body)


def functions(body: Iterable[Statement]) -> list[FuncDef]:
    return [each for each in statements(body) if isinstance(each, FuncDef)]


def spelling(expression: Expression | None) -> str:
    """Return the text of a name, attribute or subscript, with `?` for each part that is more than that."""
    match expression:
        case NameExpr():
            return expression.name
        case MemberExpr():
            return f"{spelling(expression.expr)}.{expression.name}"
        case IndexExpr():
            return f"{spelling(expression.base)}[{spelling(expression.index)}]"
        case nodes.IntExpr() | nodes.StrExpr():
            return repr(expression.value)
        case nodes.UnaryExpr():
            return expression.op + spelling(expression.expr)
    return "?"


def own_attribute(target: Expression, method: FuncDef) -> str | None:
    """Return `name` if the target is `self.name`."""
    if isinstance(target, MemberExpr) and is_self(target.expr, method):
        return target.name
    return None


def is_self(expression: Expression, method: FuncDef) -> bool:
    return isinstance(expression, NameExpr) and [expression.name] == [a.variable.name for a in method.arguments[:1]]


def holder(expression: Expression | None) -> NameExpr | MemberExpr | None:
    """Return the name or attribute that a value is taken from: `self.blocks` for `self.blocks[0]`."""
    match expression:
        case NameExpr() | MemberExpr():
            return expression
        case IndexExpr():
            return holder(expression.base)
        case CallExpr(callee=MemberExpr(name="values" | "items" | "append" | "extend" | "insert", expr=receiver)):
            return holder(receiver)
    return None


def origins(value: Expression | None) -> list[NameExpr | MemberExpr]:
    """Return the names and attributes that a value, or the items of a list, may be taken from."""
    parts: Sequence[Expression]
    match value:
        case nodes.ListExpr(items=parts) | nodes.ListComprehension(generator=nodes.GeneratorExpr(sequences=parts)):
            pass
        case CallExpr(callee=NameExpr(name="list" | "sorted" | "iter" | "next" | "reversed"), args=parts):
            pass
        case nodes.ConditionalExpr():
            parts = value.if_expr, value.else_expr
        case _:
            return [root] if (root := holder(value)) is not None else []
    return [root for part in parts for root in origins(part)]


def writes(body: Iterable[Statement]) -> Iterator[Write]:
    """Yield the writes of one scope."""
    for statement in statements(body):
        match statement:
            case nodes.AssignmentStmt():
                for target in statement.lvalues:
                    yield from _bindings(Kind.BIND, target, statement.rvalue)
                if len(statement.lvalues) > 1:
                    yield from _changes(*statement.lvalues)
                if isinstance(statement.rvalue, CallExpr):
                    yield from _call_writes(statement.rvalue)
            case nodes.ForStmt():
                yield from _bindings(Kind.LOOP, statement.index, statement.expr)
            case nodes.OperatorAssignmentStmt():
                yield from _changes(statement.lvalue)
            case nodes.DelStmt():
                yield from _changes(statement.expr)
            case nodes.ExpressionStmt(expr=CallExpr() as call):
                yield from _call_writes(call)
                # A call whose result is dropped is made for its effects, which may be on its arguments.
                if spelling(call.callee).rpartition(".")[2] not in _READERS:
                    yield from _changes(*(each for each in call.args if isinstance(each, NameExpr | MemberExpr)))
            case nodes.ExpressionStmt(expr=nodes.ListComprehension()) | nodes.ReturnStmt(expr=CallExpr()):
                for each in get_subexpressions(statement):
                    if isinstance(each, CallExpr):
                        yield from _call_writes(each)


def unpackings(body: Iterable[Statement]) -> Iterator[tuple[Kind, Expression, int]]:
    """Yield what is unpacked into several names, with their number. In a loop, it is each item that is unpacked."""
    for statement in statements(body):
        if isinstance(statement, nodes.ForStmt):
            yield from _unpackings(Kind.LOOP, statement.index, statement.expr)
        elif isinstance(statement, nodes.AssignmentStmt) and len(statement.lvalues) == 1:
            yield from _unpackings(Kind.BIND, statement.lvalues[0], statement.rvalue)


def _unpackings(kind: Kind, target: Expression, source: Expression | None) -> Iterator[tuple[Kind, Expression, int]]:
    if not isinstance(target, nodes.TupleExpr) or any(isinstance(each, nodes.StarExpr) for each in target.items):
        return
    if isinstance(source, NameExpr | MemberExpr):
        yield kind, source, len(target.items)
    elif kind is Kind.LOOP and isinstance(source, CallExpr) and spelling(source.callee) in ("enumerate", "zip"):
        for item, part in zip(target.items, _parts(source, len(target.items)), strict=True):
            yield from _unpackings(kind, item, part)


def _changes(*targets: Expression) -> Iterator[Write]:
    for target in targets:
        if isinstance(target, nodes.TupleExpr):
            yield from _changes(*target.items)
        elif (root := holder(target)) is not None:
            yield Write(Kind.CHANGE, root)


def _addition(container: Expression, site: Expression) -> Iterator[Write]:
    if isinstance(container, NameExpr | MemberExpr):
        yield Write(Kind.ADD, container, site)
    else:
        yield from _changes(container)


def _call_writes(call: CallExpr) -> Iterator[Write]:
    match call.callee:
        case MemberExpr(name=name, expr=receiver) if name in _CHANGERS:
            yield from _addition(receiver, call) if name in ADDERS else _changes(receiver)
        case NameExpr(name="setattr") if len(call.args) > 1 and isinstance(call.args[1], nodes.StrExpr):
            yield Write(Kind.CHANGE, MemberExpr(call.args[0], call.args[1].value))


def _bindings(kind: Kind, target: Expression, source: Expression | None) -> Iterator[Write]:
    match target, source:
        case _, CallExpr(callee=NameExpr(name="reversed"), args=[inner]) if kind is Kind.LOOP:
            yield from _bindings(kind, target, inner)
        case NameExpr() | MemberExpr() as name, _:
            yield Write(kind, name, source)
            if isinstance(name, MemberExpr) and isinstance(name.expr, NameExpr | MemberExpr):
                yield from _changes(name.expr)
        case IndexExpr(base=container), _:
            yield from _addition(container, target)
        case nodes.StarExpr(expr=inner), _:
            yield from _bindings(kind, inner, source)
        case nodes.TupleExpr(items=items) | nodes.ListExpr(items=items), _:
            for item, part in zip(items, _parts(source, len(items)), strict=True):
                yield from _bindings(kind, item, part)


def _parts(source: Expression | None, count: int) -> list[Expression | None]:
    """Return where each of the unpacked values comes from."""
    match source:
        case CallExpr(callee=NameExpr(name="enumerate"), args=[inner, *_]) if count == 2:
            return [None, inner]
        case CallExpr(callee=MemberExpr(name="items")) if count == 2:
            return [None, source]
        case CallExpr(callee=NameExpr(name="zip"), args=parts) | nodes.TupleExpr(items=parts) if len(parts) >= count:
            return [*parts[:count]]
    return [holder(source)] * count
