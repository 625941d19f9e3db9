"""Loops that replace each entry of a container, as `for key in batch: batch[key] = batch[key].to(device)` does.

The body is followed with a variable in place of `batch[key]`. Each entry gets one turn, so afterwards the container
holds only what that variable held at the end of a turn.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from typing import NamedTuple

from typeddev._checker.contracts import stores
from typeddev._checker.domain import joins
from typeddev._checker.domain.values import NUMBER, OTHER, UNKNOWN, Dict, Entries, Items, Opaque, Seq, Untyped, Value
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import assignment
from typeddev._checker.interpreter.narrowing import ENTRY
from typeddev._checker.objects import containers, untyped
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located

_NOT_PLAIN = (ast.Break, ast.Continue, ast.Return, ast.Yield, ast.Lambda, ast.For, ast.While, *syntax.DEFINITIONS)


class _Shape(NamedTuple):
    container: str
    key: ast.Name
    value: ast.expr | None  # the target that is given the entry
    is_counted: bool  # the key is a position
    body: list[ast.stmt]
    store: ast.Subscript


def follow(run: Run, node: ast.For, repeat: Callable[[Run, Located, Items, Callable[[Value], object]], None]) -> bool:
    """Follow a loop of this kind over a container of unknown size. Give False for any other loop."""
    shape = run.symbols.memo.get(("entry loop", node), lambda: _shape(node), None)
    names = run.frame.scope.names
    container = names.get(shape.container) if shape else None
    if shape is None or sum(each is container for each in names.values()) != 1:
        return False
    if isinstance(container, Seq) and shape.is_counted and not container.items.exact:
        members = container.items.members
    elif isinstance(container, Dict) and not shape.is_counted and container.entries.rest:
        members = (*container.entries.known.values(), *container.entries.rest)
    elif type(container) is Untyped and not shape.is_counted and not container.used_as_tensor:
        members = (untyped.entry(container),)
    else:
        return False
    has_plain_keys = not isinstance(container, Dict) or container.entries.has_plain_keys
    contents, results = getattr(container, "cell", {}).get(0), list[Value]()

    def turn(member: Value) -> None:
        run.bind(shape.key.id, NUMBER if shape.is_counted else (Opaque if has_plain_keys else Untyped)("key"))
        run.bind(ENTRY, member)
        if shape.value:
            assignment.assign(run, shape.value, member)
        if run.block(shape.body):
            results.append(names[ENTRY])

    outer = run.frame.condition
    repeat(run, node.iter, Items(members, False), turn)
    run.frame.condition, entry = outer, joins.join_all(results)
    if isinstance(container, Untyped):
        run.heap.write(container.parts, untyped.HAS_UNKNOWN_KEYS, UNKNOWN)
        run.bind(shape.container, Dict({}, (entry,), has_plain_keys))
        return True
    entry = stores.check_item(run, container, OTHER, entry, shape.store)
    after = Items((entry,), False) if isinstance(container, Seq) else Entries({}, (entry,), has_plain_keys)
    is_sole_change = container.cell[0] is contents
    containers.write(run, container, after)
    if not is_sole_change:
        run.heap.write(container.cell, 0, Items((UNKNOWN,), False) if shape.is_counted else Entries({}, (UNKNOWN,)))
    return True


def _shape(node: ast.For) -> _Shape | None:
    inside = syntax.nodes(node.body)
    stored = (each for each in inside if isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Store))
    store = next(stored, None)
    if node.orelse or store is None or not isinstance(store.value, ast.Name):
        return None
    name, spelled = store.value.id, ast.unparse(node.iter)
    keys = (name, f"{name}.keys()", f"list({name})", f"list({name}.keys())", f"range(len({name}))")
    pairs = (f"{name}.items()", f"list({name}.items())", f"enumerate({name})")
    targets = [node.target, None] if spelled in keys else getattr(node.target, "elts", []) if spelled in pairs else []
    if len(targets) != 2 or not isinstance(key := targets[0], ast.Name):
        return None
    body = [_Naming(f"{name}[{key.id}]").visit(copy.deepcopy(statement)) for statement in node.body]
    for each in syntax.nodes(body):
        is_name = isinstance(each, ast.Name)
        is_other_use = is_name and getattr(each, "id", "") == name
        is_rekeyed = isinstance(each, ast.Name) and each.id == key.id and not isinstance(each.ctx, ast.Load)
        if is_other_use or is_rekeyed or isinstance(each, _NOT_PLAIN):
            return None
    return _Shape(name, key, targets[1], spelled.startswith(("range(", "enumerate(")), body, store)


class _Naming(ast.NodeTransformer):
    def __init__(self, entry: str) -> None:
        self._entry = entry

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if ast.unparse(node) == self._entry and not isinstance(node.ctx, ast.Del):
            return ast.copy_location(ast.Name(ENTRY, node.ctx), node)
        return self.generic_visit(node)
