"""Global names, worked out on demand from the statements that bind them."""

from __future__ import annotations

import ast
import builtins
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.qualnames import OWN_NAMES
from typeddev._checker.domain.values import UNKNOWN, Function, GlobalVariable, Namespace, Ref, Scope, Value
from typeddev._checker.source import syntax
from typeddev._checker.source.bindings import MAX_STAR_IMPORTS
from typeddev._checker.source.nesting import Nesting
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import DEFINITIONS, Binding, Imported
from typeddev._checker.symbols.imports import Imports
from typeddev._checker.symbols.memo import Memo, Read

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
        self._assigned: set[Scope] = set()  # those that a `global` statement lets a run write to
        self.nesting = Nesting()

    def scope(self, file: ParsedFile) -> Scope:
        """Return a module's scope as seen from outside its top-level flow: empty, so that every name comes here."""
        return self._scopes.get(file) or self._scopes.setdefault(file, Scope(file))

    def note_global(self, scope: Scope) -> None:
        """Note that a run may assign variables in a file's outermost scope."""
        if scope is self.scope(scope.file):
            self._assigned.add(scope)

    @property
    def has_assigned_globals(self) -> bool:
        return any(scope.names for scope in self._assigned)

    @contextmanager
    def globals_set_aside(self) -> Iterator[None]:
        """Let a run whose result is kept neither see the globals that the present run assigned, nor leave its own."""
        held = {scope: dict(scope.names) for scope in self._assigned if scope.names}
        for scope in held:
            scope.names.clear()
        try:
            yield
        finally:
            for scope in self._assigned:
                scope.names.clear()
                scope.names.update(held.get(scope, ()))

    def bindings(self, file: ParsedFile, name: str) -> Sequence[Binding]:
        self._memo.note(Read(file.path, file.digest, name))
        return file.bound(name)

    def lookup(self, file: ParsedFile, name: str) -> Value:
        def compute() -> Value:
            return self._defined(file, name, set()) or (qualnames.reference(name) if name in _BUILTINS else UNKNOWN)

        return self._memo.get((file, name), compute, UNKNOWN)

    def resolve(self, node: ast.expr, scope: Scope) -> Value:
        """Resolve a dotted name without running anything."""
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
        seen.add(file)
        bindings = self.bindings(file, name)
        if not bindings:
            return self._starred(file, name, self.bindings(file, "*"), seen)
        own = [each for each in bindings if getattr(each, "member", "") != "*"]
        later = list(itertools.takewhile(lambda each: each is not own[-1], reversed(bindings)))
        # An installed package's many modules are not read on the chance that one has the name again.
        replaced = None if file.is_installed else self._starred(file, name, later[::-1], seen)
        return self._bound(file, name, own) if replaced is None or replaced is UNKNOWN else replaced

    def _starred(self, file: ParsedFile, name: str, stars: Sequence[Binding], seen: set[ParsedFile]) -> Value | None:
        for star in reversed(stars if len(stars) <= MAX_STAR_IMPORTS else ()):
            assert isinstance(star, Imported)
            module = self.imports.module(file, star.module, star.level)
            if isinstance(module, Ref):
                if name not in _BUILTINS and self._is_exported(file, module.name, name):
                    return qualnames.reference(f"{module.name}.{name}")
            elif (home := self.imports.file(module)) and home not in seen and self._may_list(home, name):
                value = self.lookup(home, name) if self.bindings(home, name) else self._defined(home, name, seen)
                if value is not None:
                    return value
        return None

    def _may_list(self, file: ParsedFile, name: str) -> bool:
        """Tell whether a module's `__all__` lets a star import take the name."""
        listed = assigned_once("__all__", self.bindings(file, "__all__"))
        if not isinstance(listed, (ast.List, ast.Tuple)) or file.extends_all:
            return True
        return any(not isinstance(each, ast.Constant) or each.value == name for each in listed.elts)

    def _is_exported(self, file: ParsedFile, library: str, name: str) -> bool:
        if library.partition(".")[0] == "typeddev":
            return name in OWN_NAMES
        if library == "typing":
            return name in vars(sys.modules["typing"])
        return self._is_modelled(file, f"{library}.{name}")

    def _bound(self, file: ParsedFile, name: str, bindings: Sequence[Binding]) -> Value:
        if file.imports_typeddev and _renames(name, bindings):
            bindings = bindings[-1:]
        first = bindings[0]
        definition = next((each for each in reversed(bindings) if isinstance(each, DEFINITIONS)), None)
        imports = [each for each in bindings if isinstance(each, Imported)]
        if imports and (bindings[-1] is not definition if first is imports[0] else _ends_in_import(bindings)):
            return self.imported(file, imports[-1])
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


def _ends_in_import(bindings: Sequence[Binding]) -> bool:
    """Tell whether an import replaces a placeholder, such as None. A definition keeps its signature."""
    return isinstance(bindings[-1], Imported) and not any(isinstance(each, DEFINITIONS) for each in bindings)


def _renames(name: str, bindings: Sequence[Binding]) -> bool:
    """Tell whether an imported name is then given to another type, as by `Tensor = td.Tensor`."""
    value = assigned_once(name, bindings[-1:]) if isinstance(bindings[0], Imported) else None
    head = value.value if isinstance(value, ast.Subscript) else value
    return head is not None and syntax.first_name(head) not in ("", name)


def _as_class(name: str, call: ast.Call) -> ast.ClassDef:
    """Return the class statement that a call of `TypedDict` or `NamedTuple` stands for."""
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
    """Return the expression that a global name gets, if only one statement binds it."""
    only = bindings[0] if len(bindings) == 1 else None
    if isinstance(only, ast.Assign):
        return _assigned(name, only.targets[0], only.value)
    return getattr(only, "value", None) if not isinstance(only, ast.AugAssign) else None


def _assigned(name: str, target: ast.expr, value: ast.expr) -> ast.expr | None:
    """Return the part of an assignment's right side that a name gets, where that is plain to see."""
    if isinstance(target, ast.Name):
        return value if target.id == name else None
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return next(filter(None, (_assigned(name, *pair) for pair in zip(target.elts, value.elts, strict=True))), None)
    return None
