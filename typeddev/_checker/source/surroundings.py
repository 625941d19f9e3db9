"""What stands around a node: its ancestors, the variables that statements bind, and what an imported name is."""

from __future__ import annotations

import ast
import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Imported

Chain: TypeAlias = Sequence[ast.AST]  # a node, last after all that enclose it
SCOPES = (ast.Module, ast.Lambda, *syntax.DEFINITIONS)
_BLOCKS = (ast.stmt, ast.ExceptHandler)


class Store(NamedTuple):
    """One binding of a variable or an attribute."""

    value: ast.expr | None = None  # None where it is not a plain assignment
    annotation: ast.expr | None = None
    is_unpacked: bool = False  # it receives one item of `value`


class Surroundings:
    """Of one file. Each answer is worked out when it is first asked for."""

    def __init__(self, file: ParsedFile) -> None:
        self.file = file
        self._stores: dict[ast.AST, dict[str, list[Store]]] = {}

    def chain(self, node: ast.AST) -> Chain:
        """Empty if the node is not in this file's tree."""
        pending: list[Chain] = [[self.file.tree]]
        while pending:
            chain = pending.pop()
            if chain[-1] is node:
                return chain
            pending += ([*chain, child] for child in _towards(chain[-1], node))
        return []

    def stores(self, node: ast.AST) -> dict[str, list[Store]]:
        """All that is bound within a node, at any depth. An attribute, of whatever object, is under ".name"."""
        if node not in self._stores:
            found = self._stores[node] = {}
            assigned: dict[ast.AST, Store | None] = {}
            for each in syntax.nodes([node]):  # parents come first
                assigned |= _assigned_by(each)
                store = assigned.get(each, Store())
                if store is not None and (name := _bound_name(each)):
                    found.setdefault(name, []).append(store)
        return self._stores[node]

    def is_bound(self, name: str, chain: Chain) -> bool:
        """Whether a variable that may be bound where the chain ends is bound there on every path."""
        owner = scope(chain)
        if name not in self.stores(owner):  # a parameter, or a variable of an enclosing scope
            return True
        for parent, child in pairwise(chain[chain.index(owner) :]):
            for _, block in ast.iter_fields(parent):
                if not (isinstance(child, ast.stmt) and isinstance(block, list) and child in block):
                    continue
                heads = (each for each in ast.iter_child_nodes(parent) if not isinstance(each, _BLOCKS))
                if any(self._binds(each, name) for each in (*heads, *block[: block.index(child)])):
                    return True
        return False

    def _binds(self, node: ast.AST, name: str) -> bool:
        if isinstance(node, ast.If):
            return all(any(self._binds(each, name) for each in block) for block in (node.body, node.orelse))
        if isinstance(node, ast.With):
            return any(self._binds(each, name) for each in (*node.items, *node.body))
        if isinstance(node, ast.arguments):
            return any(isinstance(each, ast.arg) and each.arg == name for each in ast.iter_child_nodes(node))
        return isinstance(node, (ast.Assign, ast.AnnAssign, ast.expr, ast.withitem)) and name in self.stores(node)

    def dotted(self, node: ast.expr) -> str:
        """Such as "torch.nn.functional.relu" for `F.relu`; empty unless only an import binds its first name."""
        if isinstance(node, ast.Attribute):
            return (owner := self.dotted(node.value)) and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name) or node.id in self._everything:
            return ""
        found = self._imports.get(node.id, ())
        return next(iter(found)) if len(found) == 1 else ""

    def attribute_stores(self, name: str) -> Sequence[Store]:
        return self._everything.get(f".{name}", ())

    def is_shared(self, name: str) -> bool:
        """Whether a call may rebind a variable of this name, or an expression does so midway."""
        return name in self._shared

    def defines(self, name: str) -> bool:
        """Whether a function or a class has this name, as a property would."""
        return name in self._defined

    @cached_property
    def default_dtypes(self) -> set[str]:
        """The dotted names of the dtypes and tensor types that the file makes torch's default."""
        calls = (each.value for each in self._statements if isinstance(each, ast.Expr))
        setting = (call for call in calls if syntax.last_name(call) in ("set_default_dtype", "set_default_tensor_type"))
        return {self.dotted(given) for call in setting if (given := syntax.argument(call, 0))}

    @cached_property
    def _everything(self) -> dict[str, list[Store]]:
        """Without imports, and without methods, which hide no global name."""
        methods = {inner for s in self._statements if isinstance(s, ast.ClassDef) for inner in s.body}
        hiding = {s.name for s in self._statements if isinstance(s, syntax.DEFINITIONS) and s not in methods}
        stores = self.stores(self.file.tree)
        parameters = {each.arg for each in self._nodes if isinstance(each, ast.arg)}
        bound = {name: found for name, found in stores.items() if not all(each is _DEFINED for each in found)}
        return {name: [Store()] for name in hiding | parameters} | bound

    @cached_property
    def _shared(self) -> set[str]:
        declared = (each.names for each in self._statements if isinstance(each, (ast.Global, ast.Nonlocal)))
        named = {each.target.id for each in self._nodes if isinstance(each, ast.NamedExpr)}
        return named.union(*declared)

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return syntax.nodes([self.file.tree])

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        return list(syntax.statements(self.file.tree.body, deep=True))

    @cached_property
    def _defined(self) -> set[str]:
        return {each.name for each in self._statements if isinstance(each, syntax.DEFINITIONS)}

    @cached_property
    def _imports(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for name, bound in (pair for statement in self._statements for pair in syntax.bound_by(statement)):
            if isinstance(bound, Imported):
                found.setdefault(name, set()).add("." * bound.level + f"{bound.module}.{bound.member}".rstrip("."))
        return found


_DEFINED = Store()  # by an import or a definition; told from other stores by identity


@lru_cache(maxsize=2)
def of(file: ParsedFile) -> Surroundings:
    return Surroundings(file)


def scope(chain: Chain) -> ast.AST:
    return next(node for node in reversed(chain[:-1]) if isinstance(node, SCOPES))


def start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _towards(parent: ast.AST, node: ast.AST) -> Iterator[ast.AST]:
    """The children that may hold the node. Blocks are bisected, as a file may have thousands of statements."""
    line = start(node)[0]
    for _, field in ast.iter_fields(parent):
        children = field if isinstance(field, list) else [field]
        if children and isinstance(children[0], ast.stmt):
            position = bisect.bisect(children, start(node), key=start)
            children = children[max(position - 1, 0) : position + 1]  # a decorator stands before its statement
        yield from (
            each
            for each in children
            if isinstance(each, ast.AST)
            and getattr(each, "end_lineno", line) >= line
            and (start(each)[0] <= line or isinstance(each, syntax.DEFINITIONS))
        )


def _assigned_by(node: ast.AST) -> dict[ast.AST, Store | None]:
    """What its targets receive. None for `+=`, after which a tensor is still one."""
    if isinstance(node, ast.Assign):
        return {leaf: store for target in node.targets for leaf, store in _paired(target, node.value)}
    if isinstance(node, ast.AnnAssign):
        return {node.target: Store(node.value, node.annotation) if node.value else None}
    if isinstance(node, ast.AugAssign):
        return {node.target: None}
    return {node: _DEFINED} if isinstance(node, (ast.alias, *syntax.DEFINITIONS)) else {}


def _paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, Store]]:
    if not isinstance(target, (ast.Tuple, ast.List)):
        yield target, Store(value)
    elif not isinstance(value, (ast.Tuple, ast.List)):
        yield from ((each, Store(value, is_unpacked=True)) for each in target.elts)
    elif not any(isinstance(each, ast.Starred) for each in (*target.elts, *value.elts)):
        for each, item in zip(target.elts, value.elts, strict=False):
            yield from _paired(each, item)


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, (ast.Name, ast.Attribute)):
        return None if isinstance(node.ctx, ast.Load) else node.id if isinstance(node, ast.Name) else f".{node.attr}"
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, (ast.ExceptHandler, ast.MatchAs, ast.MatchStar, *syntax.DEFINITIONS)):
        return node.name
    return node.rest if isinstance(node, ast.MatchMapping) else None
