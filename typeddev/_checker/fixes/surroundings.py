"""Index what a file binds: its variables, its attributes and its imports."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from typeddev._checker.source import ancestors, syntax
from typeddev._checker.source.ancestors import Chain
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Imported


class Assignment(NamedTuple):
    """One binding of a variable or an attribute."""

    value: ast.expr | None = None  # None where it is not a plain assignment
    annotation: ast.expr | None = None
    is_unpacked: bool = False  # it receives one item of `value`


class Surroundings:
    """The bindings of one file. Each answer is worked out when it is first asked for."""

    def __init__(self, file: ParsedFile) -> None:
        self.file = file
        self._stores: dict[ast.AST, dict[str, list[Assignment]]] = {}

    def chain(self, node: ast.AST) -> Chain:
        return ancestors.chain(self.file.tree, node)

    def stores(self, node: ast.AST) -> dict[str, list[Assignment]]:
        """Return all that is bound within a node, at any depth. An attribute, of whatever object, is under ".name"."""
        if node not in self._stores:
            found = self._stores[node] = {}
            assigned: dict[ast.AST, Assignment | None] = {}
            for each in syntax.nodes([node]):  # parents come first
                assigned |= _assigned_by(each)
                store = assigned.get(each, Assignment())
                if store is not None and (name := _bound_name(each)):
                    found.setdefault(name, []).append(store)
        return self._stores[node]

    def dotted(self, node: ast.expr) -> str:
        """Return "torch.nn.functional.relu" for `F.relu`, and "" unless only an import binds the first name."""
        if isinstance(node, ast.Attribute):
            return (owner := self.dotted(node.value)) and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name) or node.id in self._everything:
            return ""
        found = self._imports.get(node.id, ())
        return next(iter(found)) if len(found) == 1 else ""

    def attribute_stores(self, name: str) -> Sequence[Assignment]:
        return self._everything.get(f".{name}", ())

    def is_shared(self, name: str) -> bool:
        """Tell whether a call may rebind a variable of this name, or an expression does so midway."""
        return name in self._shared

    def defines(self, name: str) -> bool:
        """Tell whether a function or a class has this name, as a property would."""
        return name in self._defined

    @cached_property
    def default_dtypes(self) -> set[str]:
        """The dotted names of the dtypes and tensor types that the file makes torch's default."""
        calls = (each.value for each in self._statements if isinstance(each, ast.Expr))
        setting = (call for call in calls if syntax.last_name(call) in ("set_default_dtype", "set_default_tensor_type"))
        return {self.dotted(given) for call in setting if (given := syntax.argument(call, 0))}

    @cached_property
    def _everything(self) -> dict[str, list[Assignment]]:
        """Return all the file's bindings but its imports, and its methods, which hide no global name."""
        methods = {inner for s in self._statements if isinstance(s, ast.ClassDef) for inner in s.body}
        hiding = {s.name for s in self._statements if isinstance(s, syntax.DEFINITIONS) and s not in methods}
        stores = self.stores(self.file.tree)
        parameters = {each.arg for each in self._nodes if isinstance(each, ast.arg)}
        bound = {name: found for name, found in stores.items() if not all(each is _DEFINED for each in found)}
        return {name: [Assignment()] for name in hiding | parameters} | bound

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


_DEFINED = Assignment()  # by an import or a definition; told from other stores by identity


@lru_cache(maxsize=2)
def of(file: ParsedFile) -> Surroundings:
    return Surroundings(file)


def _assigned_by(node: ast.AST) -> dict[ast.AST, Assignment | None]:
    """Return what a statement's targets receive. It is None for `+=`, after which a tensor is still one."""
    if isinstance(node, ast.Assign):
        return {leaf: store for target in node.targets for leaf, store in _paired(target, node.value)}
    if isinstance(node, ast.AnnAssign):
        return {node.target: Assignment(node.value, node.annotation) if node.value else None}
    if isinstance(node, ast.AugAssign):
        return {node.target: None}
    return {node: _DEFINED} if isinstance(node, (ast.alias, *syntax.DEFINITIONS)) else {}


def _paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, Assignment]]:
    if not isinstance(target, (ast.Tuple, ast.List)):
        yield target, Assignment(value)
    elif not isinstance(value, (ast.Tuple, ast.List)):
        yield from ((each, Assignment(value, is_unpacked=True)) for each in target.elts)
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
