"""The statements that bind the names of a module, a class or a function."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Binding, Imported

MAX_STAR_IMPORTS = 64  # a catalogue of more modules than this is not worth reading for one name


def of(body: Sequence[ast.stmt]) -> dict[str, list[Binding]]:
    """Return each name's bindings in source order, without fallbacks. Star imports are under "*".

    A star import also follows the bindings of each name that was imported before it, which it may replace.
    """
    found: dict[str, list[Binding]] = {}
    imported: dict[str, None] = {}
    fallbacks: set[tuple[str, ast.stmt]] = set()
    for statement in syntax.statements(body):
        fallbacks.update(_fallbacks(statement))
        for name, binding in syntax.bound_by(statement):
            is_ours = isinstance(binding, Imported) and binding.module.partition(".")[0] == "typeddev"
            if (name, statement) in fallbacks and not is_ours:
                continue
            found.setdefault(name, []).append(binding)
            if name == "*":
                for earlier in imported if len(found[name]) <= MAX_STAR_IMPORTS else ():
                    found[earlier].append(binding)
            elif isinstance(binding, Imported) and binding.member:
                imported[name] = None
            else:
                imported.pop(name, None)
    return found


def _fallbacks(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    """Yield the bindings that stand in for an import that fails, or for what only type checkers see."""
    is_for_types = False
    if isinstance(statement, ast.Try):
        preferred, others = statement.body, [each for handler in statement.handlers for each in handler.body]
    elif isinstance(statement, ast.If):
        test, preferred, others = statement.test, statement.body, statement.orelse
        if isinstance(test, ast.UnaryOp) and syntax.last_name(test.operand) == "TYPE_CHECKING":
            test, preferred, others = test.operand, others, preferred
        is_for_types = syntax.last_name(test) == "TYPE_CHECKING"
    else:
        return
    bound = (pair for each in syntax.statements(preferred if others else ()) for pair in syntax.bound_by(each))
    names = {name for name, binding in bound if name != "*" and (is_for_types or isinstance(binding, Imported))}
    for each in syntax.statements(others if names else ()):
        yield from ((name, each) for name, _ in syntax.bound_by(each) if name in names)
