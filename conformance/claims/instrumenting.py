"""Import a package with its annotated functions rewritten, so that they show each value to a watcher.

    def f(x: Tensor[Dev]):                def f(x: Tensor[Dev]):
        return x + 1             becomes      with _claims_.call(1):
                                                  _claims_.statement((2, 4, 2, 16))
                                                  return _claims_.result(_claims_.value((2, 11, 2, 16), x + 1))

The nodes keep their positions, so that `co_positions()` still leads to the source.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from conformance.claims.claim import ANYTHING
from conformance.claims.export import Key, Proof, position

WATCHER = "_claims_"
_SHOWN = (
    ast.Name,
    ast.Attribute,
    ast.Subscript,
    ast.Call,
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
    ast.IfExp,
    ast.ListComp,
    ast.DictComp,
)
_APART = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.pattern)
Prover = Callable[[str], dict[Key, Proof]]


class Finder(MetaPathFinder):
    def __init__(self, package: str, prove: Prover, watcher: object) -> None:
        self._package, self._prove, self._watcher = package, prove, watcher

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] == self._package else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        if b"typeddev" in spec.loader.get_data(spec.loader.path):
            spec.loader = _Loader(name, spec.loader.path, self._prove(spec.loader.path), self._watcher)
        return spec

    def install(self) -> None:
        sys.meta_path.insert(0, self)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, proofs: dict[Key, Proof], watcher: object) -> None:
        super().__init__(name, path)
        self._proofs, self._watcher = proofs, watcher

    def get_code(self, fullname: str) -> CodeType:
        """Compile the rewritten source, and leave the cache of bytecode alone."""
        tree = ast.parse(self.get_data(self.path))
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.FunctionDef) and (proof := self._proofs.get(Key(self.path, node.lineno))):
                _Rewriter(proof).rewrite(node)
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, WATCHER, self._watcher)
        super().exec_module(module)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, proof: Proof) -> None:
        self._proof = proof

    def rewrite(self, function: ast.FunctionDef) -> None:
        start = int(ast.get_docstring(function) is not None)
        body = self.generic_visit(ast.Module(function.body[start:], []))
        assert isinstance(body, ast.Module)
        call = _ask("call", function, ast.Constant(function.lineno))
        function.body[start:] = [ast.copy_location(ast.With([ast.withitem(call)], body.body or [ast.Pass()]), function)]

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _APART):
            return node
        self.generic_visit(node)
        if isinstance(node, ast.Return) and node.value:
            node.value = _ask("result", node, node.value)
        if not isinstance(node, ast.stmt | ast.expr):
            return node
        where = ast.Constant(position(node))  # type: ignore[arg-type]
        if isinstance(node, ast.stmt):
            return [ast.copy_location(ast.Expr(_ask("statement", node, where)), node), node]
        is_read = isinstance(node, _SHOWN) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if is_read and self._proof.expressions.get(position(node), ANYTHING) != ANYTHING:
            return _ask("value", node, where, node)
        return node


def _ask(method: str, place: ast.AST, *arguments: Any) -> ast.expr:
    call = ast.Call(ast.Attribute(ast.Name(WATCHER, ast.Load()), method, ast.Load()), list(arguments), [])
    return ast.copy_location(call, place)
