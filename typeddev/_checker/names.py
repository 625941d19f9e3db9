"""Global names, worked out on demand from the statements that bind them."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from typeddev._checker import devices, library
from typeddev._checker.classes import Class
from typeddev._checker.devices import CPU, Symbol
from typeddev._checker.units import Binding, Imported, Unit
from typeddev._checker.values import (
    NUMBER,
    UNKNOWN,
    Const,
    Device,
    Dict,
    Function,
    Instance,
    Namespace,
    Opaque,
    Ref,
    Scope,
    Seq,
    Value,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.check import Check

MAX_STAR_IMPORTS = 64  # a catalogue of more modules than this is not worth reading for one name
_BUILTINS = frozenset([*dir(builtins), "reveal_type"])
_COLLECTIONS = (ast.Dict, ast.List, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)


class Names:
    """For one check."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._values: dict[tuple[Unit, str], Value] = {}
        self._scopes: dict[Unit, Scope] = {}

    def scope(self, unit: Unit) -> Scope:
        """A module's scope as seen from outside its top-level flow: empty, so that every name comes here."""
        return self._scopes.get(unit) or self._scopes.setdefault(unit, Scope(unit))

    def lookup(self, unit: Unit, name: str) -> Value:
        value = self._values.get((unit, name))
        if value is None:
            self._values[unit, name] = UNKNOWN  # for a definition that leads back to itself
            value = self._defined(unit, name, set())
            if value is None:
                value = Ref(name) if name in _BUILTINS else UNKNOWN
            self._values[unit, name] = value
        return value

    def imported(self, unit: Unit, binding: Imported) -> Value:
        module = self._check.imports.module(unit, binding.module, binding.level)
        if isinstance(module, Ref):
            return library.reference(f"{module.name}.{binding.member}" if binding.member else module.name)
        return self.member(module, binding.member, unit) if binding.member else module

    def member(self, namespace: Namespace, name: str, asker: Unit | None = None) -> Value:
        unit = self._check.imports.unit(namespace)
        value: Value = UNKNOWN
        if unit and unit is not asker and (unit.bound(name) or unit.bound("*")):
            value = self.lookup(unit, name)
        if value is UNKNOWN:
            value = self._check.imports.submodule(namespace, name) or UNKNOWN
        is_foreign = value is UNKNOWN or (isinstance(value, Ref) and value.name.startswith("."))
        return Ref(f"{namespace.dotted}.{name}") if is_foreign else value

    def definition(self, unit: Unit, name: str, depth: int = 0) -> tuple[Unit, ast.stmt] | None:
        """The statement that assigns a name, followed through imports. Type aliases are read from it."""
        bindings = unit.bound(name)
        if not bindings or depth > 20:
            return None
        binding = bindings[0]
        if not isinstance(binding, Imported):
            return unit, binding
        module = self._check.imports.module(unit, binding.module, binding.level)
        home = self._check.imports.unit(module) if isinstance(module, Namespace) and binding.member else None
        return self.definition(home, binding.member, depth + 1) if home else None

    def _defined(self, unit: Unit, name: str, seen: set[Unit]) -> Value | None:
        if bindings := unit.bound(name):
            return self._bound(unit, name, bindings)
        seen.add(unit)
        stars = unit.bound("*")
        for star in reversed(stars if len(stars) <= MAX_STAR_IMPORTS else ()):
            assert isinstance(star, Imported)
            module = self._check.imports.module(unit, star.module, star.level)
            if isinstance(module, Ref):
                if name not in _BUILTINS and library.has(module.name, name):
                    return library.reference(f"{module.name}.{name}")
            elif (home := self._check.imports.unit(module)) and home not in seen:
                value = self.lookup(home, name) if home.bound(name) else self._defined(home, name, seen)
                if value is not None:
                    return value
        return None

    def _bound(self, unit: Unit, name: str, bindings: Sequence[Binding]) -> Value:
        first, last = bindings[0], bindings[-1]
        if isinstance(first, Imported) and not isinstance(last, (ast.FunctionDef, ast.ClassDef)):
            return self.imported(unit, first)  # later bindings are fallbacks for a failed import
        if unit.is_installed and not unit.mentions_typeddev:
            return UNKNOWN
        if isinstance(last, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return Function(last, self.scope(unit))
        if isinstance(last, ast.ClassDef):
            return Class(last, self.scope(unit), self._check)
        if isinstance(first, ast.AnnAssign) and (promised := self._check.global_promise(unit, name, first)):
            return promised if len(bindings) == 1 else Opaque(name)
        if len(bindings) > 1 or not isinstance(last, (ast.Assign, ast.AnnAssign)) or last.value is None:
            return Opaque(name)
        value = _assigned(name, last.targets[0], last.value) if isinstance(last, ast.Assign) else last.value
        if value is None or isinstance(value, _COLLECTIONS):
            return Opaque(name)
        return settled(name, self._check.quietly(value, self.scope(unit)))


def _assigned(name: str, target: ast.expr, value: ast.expr) -> ast.expr | None:
    """The part of an assignment's right side that a name gets, where that is plain to see."""
    if isinstance(target, ast.Name):
        return value if target.id == name else None
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return next(filter(None, (_assigned(name, *pair) for pair in zip(target.elts, value.elts, strict=True))), None)
    return None


def settled(name: str, value: Value) -> Value:
    """What can be relied on, at any later time, of a global or a class attribute that is assigned once."""
    held = plain(value)
    if isinstance(held, (Instance, Dict)) or (isinstance(held, Seq) and held.kind != "tuple"):
        return Opaque(name)
    where = held.where if isinstance(held, Device) else None
    if isinstance(held, Const):
        if isinstance(held.value, bool):
            return NUMBER  # a switch: both of its branches deserve checking
        if not isinstance(held.value, (str, int, float)):
            return Opaque(name)
        where = devices.parse(str(held.value))
    if where is CPU and not re.search("cpu|host", name, re.IGNORECASE):
        return Device(Symbol(f'"{name}"'))  # a setting: the whole program runs where it says
    return value
