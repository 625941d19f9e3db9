"""Get called whenever the daemon checks a module's top level.

The daemon drops all errors at each update, and gets them back by checking their functions and top levels again. No hook
runs then, unless the code holds a call. So a marker call goes first in each module, where nothing can make it
unreachable. It calls a method of a literal, so that no name in the module can shadow it.
"""

from __future__ import annotations

from mypy.checker import TypeChecker
from mypy.nodes import Block, CallExpr, ComplexExpr, Context, ExpressionStmt, FuncDef, MemberExpr, MypyFile
from mypy.types import CallableType, NoneType

METHOD = "builtins.complex.conjugate"
OPENING = -1j  # source code has no negative literals
CLOSING = -2j


def insert(file: MypyFile) -> None:
    first = file.defs[0] if file.defs else None
    if not (isinstance(first, ExpressionStmt) and kind(first.expr) == OPENING):
        file.defs.insert(0, _marker(OPENING))


def defer_closing(checker: TypeChecker) -> None:
    """Queue a second marker for the next pass, when mypy's own errors in the module are known."""
    signature = CallableType([], [], [], NoneType(), checker.named_type("builtins.function"))
    checker.defer_node(FuncDef("<typeddev>", [], Block([_marker(CLOSING)]), signature), None)


def kind(call: Context) -> complex | None:
    if isinstance(call, CallExpr) and isinstance(call.callee, MemberExpr) and isinstance(call.callee.expr, ComplexExpr):
        return call.callee.expr.value
    return None


def _marker(value: complex) -> ExpressionStmt:
    return ExpressionStmt(CallExpr(MemberExpr(ComplexExpr(value), "conjugate"), [], [], []))
