"""Recognise the guards that mind waits."""

from __future__ import annotations

import ast

from typeddev._checker.domain.values import Ref, Scope
from typeddev._checker.symbols.resolver import Resolver

_GUARDS = ("typeddev.guard", "pytest.mark.device_guard")
_MINDS = ("warn", "error")


def minds_waits(symbols: Resolver, node: ast.expr, scope: Scope) -> bool:
    """Tell whether a context manager or a decorator is a guard, with settings that are seen to object to a wait."""
    callee = symbols.names.resolve(node.func if isinstance(node, ast.Call) else node, scope)
    if not (isinstance(callee, Ref) and callee.name in _GUARDS):
        return False
    settings = {each.arg: getattr(each.value, "value", ...) for each in getattr(node, "keywords", ())}
    if None in settings:
        return False
    if settings.get("syncs") is not None:
        return settings["syncs"] in _MINDS
    return settings.get("transfers") in (None, "allow")
