"""Global names, worked out on demand from the statements that bind them."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Sequence

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.qualnames import OWN_NAMES
from typeddev._checker.domain.values import UNKNOWN, Function, GlobalVariable, Namespace, Ref, Scope, Value
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import DEFINITIONS, Binding, Imported
from typeddev._checker.symbols.imports import Imports
from typeddev._checker.symbols.memo import Memo, Read

MAX_STAR_IMPORTS = 64  # a catalogue of more modules than this is not worth reading for one name
_BUILTINS = frozenset([*dir(builtins), "reveal_type"])


class Names:
    """A name stands for a function, a class, a module, a library's name, or else a `GlobalVariable`."""

    def __init__(
        self,
        imports: Imports,
        memo: Memo,
        is_modelled: Callable[[ParsedFile, str], bool],
        define_class: Callable[[ast.ClassDef, Scope], Class],
    ) -> None:
        self.imports = imports
        self._memo = memo
        self._is_modelled = is_modelled
        self._define_class = define_class
        self._scopes: dict[ParsedFile, Scope] = {}

    def scope(self, file: ParsedFile) -> Scope:
        """A module's scope as seen from outside its top-level flow: empty, so that every name comes here."""
        return self._scopes.get(file) or self._scopes.setdefault(file, Scope(file))

    def bindings(self, file: ParsedFile, name: str) -> Sequence[Binding]:
        self._memo.note(Read(file.path, file.digest, name))
        return file.bound(name)

    def lookup(self, file: ParsedFile, name: str) -> Value:
        def compute() -> Value:
            return self._defined(file, name, set()) or (qualnames.reference(name) if name in _BUILTINS else UNKNOWN)

        return self._memo.get((file, name), compute, UNKNOWN)

    def resolve(self, node: ast.expr, scope: Scope) -> Value:
        """A dotted name, without running anything."""
        if isinstance(node, ast.Name):
            holder = scope.holder(node.id)
            value: Value = holder.names[node.id] if holder else self.lookup(scope.file, node.id)
            return value
        if not isinstance(node, ast.Attribute):
            return UNKNOWN
        owner = self.resolve(node.value, scope)
        if isinstance(owner, Ref):
            return qualnames.reference(f"{owner.name}.{node.attr}")
        return self.member(owner, node.attr) if isinstance(owner, Namespace) else UNKNOWN

    def imported(self, file: ParsedFile, binding: Imported) -> Value:
        module = self.imports.module(file, binding.module, binding.level)
        if isinstance(module, Ref):
            return qualnames.reference(f"{module.name}.{binding.member}" if binding.member else module.name)
        return self.member(module, binding.member, file) if binding.member else module

    def member(self, namespace: Namespace, name: str, asker: ParsedFile | None = None) -> Value:
        file = self.imports.file(namespace)
        value: Value = UNKNOWN
        if file and file is not asker and (self.bindings(file, name) or self.bindings(file, "*")):
            value = self.lookup(file, name)
        if value is UNKNOWN:
            value = self.imports.submodule(namespace, name) or UNKNOWN
        is_foreign = value is UNKNOWN or (isinstance(value, Ref) and value.name.startswith("."))
        return Ref(f"{namespace.dotted}.{name}") if is_foreign else value

    def _defined(self, file: ParsedFile, name: str, seen: set[ParsedFile]) -> Value | None:
        if bindings := self.bindings(file, name):
            return self._bound(file, name, bindings)
        seen.add(file)
        stars = self.bindings(file, "*")
        for star in reversed(stars if len(stars) <= MAX_STAR_IMPORTS else ()):
            assert isinstance(star, Imported)
            module = self.imports.module(file, star.module, star.level)
            if isinstance(module, Ref):
                if name not in _BUILTINS and self._is_exported(file, module.name, name):
                    return qualnames.reference(f"{module.name}.{name}")
            elif (home := self.imports.file(module)) and home not in seen:
                value = self.lookup(home, name) if self.bindings(home, name) else self._defined(home, name, seen)
                if value is not None:
                    return value
        return None

    def _is_exported(self, file: ParsedFile, library: str, name: str) -> bool:
        if library.partition(".")[0] == "typeddev":
            return name in OWN_NAMES
        if library == "typing":
            return name in vars(sys.modules["typing"])
        return self._is_modelled(file, f"{library}.{name}")

    def _bound(self, file: ParsedFile, name: str, bindings: Sequence[Binding]) -> Value:
        first = bindings[0]
        definition = next((each for each in reversed(bindings) if isinstance(each, DEFINITIONS)), None)
        if isinstance(first, Imported) and bindings[-1] is not definition:
            return self.imported(file, first)  # later bindings are fallbacks for a failed import
        if file.is_installed and not file.imports_typeddev:
            return UNKNOWN
        # A type checker holds whatever is assigned to a function's name to its signature, as `torch.compile` keeps it.
        if definition and (bindings[-1] is definition or file.imports_typeddev or isinstance(bindings[-1], ast.Global)):
            scope = self.scope(file)
            if isinstance(definition, ast.ClassDef):
                return self._define_class(definition, scope)
            return Function(definition, scope)
        alias = assigned_once(name, bindings)
        if isinstance(alias, (ast.Name, ast.Attribute)) and isinstance(first, ast.Assign):
            value = self.resolve(alias, self.scope(file))
            if isinstance(value, (Function, Class, Namespace, Ref)):
                return value
        if isinstance(alias, ast.Call) and file.imports_typeddev:
            maker = self.resolve(alias.func, self.scope(file))
            if getattr(maker, "name", "") in ("typing.TypedDict", "typing.NamedTuple"):
                return self._define_class(_as_class(name, alias), self.scope(file))
        return GlobalVariable(file, name)


def _as_class(name: str, call: ast.Call) -> ast.ClassDef:
    """The class statement that a call of `TypedDict` or `NamedTuple` stands for."""
    listed = call.args[-1] if call.args else None
    rows: list[list[ast.expr]] = [getattr(row, "elts", []) for row in getattr(listed, "elts", [])]
    pairs = (
        zip(listed.keys, listed.values, strict=True)
        if isinstance(listed, ast.Dict)
        else (r for r in rows if len(r) == 2)
    )
    body: list[ast.stmt] = [
        ast.copy_location(ast.AnnAssign(ast.Name(key.value, ast.Store()), annotation, None, 1), annotation)
        for key, annotation in pairs
        if isinstance(key, ast.Constant) and isinstance(key.value, str)
    ]
    return ast.copy_location(
        ast.ClassDef(name=name, bases=[call.func], keywords=[], body=body, decorator_list=[]), call
    )


def assigned_once(name: str, bindings: Sequence[Binding]) -> ast.expr | None:
    """The expression that a global name gets, if only one statement binds it."""
    only = bindings[0] if len(bindings) == 1 else None
    if isinstance(only, ast.Assign):
        return _assigned(name, only.targets[0], only.value)
    return getattr(only, "value", None) if not isinstance(only, ast.AugAssign) else None


def _assigned(name: str, target: ast.expr, value: ast.expr) -> ast.expr | None:
    """The part of an assignment's right side that a name gets, where that is plain to see."""
    if isinstance(target, ast.Name):
        return value if target.id == name else None
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return next(filter(None, (_assigned(name, *pair) for pair in zip(target.elts, value.elts, strict=True))), None)
    return None
