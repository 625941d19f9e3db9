"""The declarations in device stubs. A stub is read only when the checked code uses its library."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import AbstractDevice
from typeddev._checker.domain.values import UNKNOWN, Function, GlobalVariable, Namespace, Ref, Scope, Value
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._checker.symbols.imports import SHIPPED_STUBS
from typeddev._checker.symbols.memo import Memo
from typeddev._checker.symbols.names import Names

_UNSTUBBED = ("torch.nn.", "typing.", "abc.")  # the commonest bases


class Variable(NamedTuple):
    annotation: Annotation
    file: ParsedFile
    statement: ast.stmt


class Declaration(NamedTuple):
    value: Function | Class | Variable
    attributes: tuple[str, ...] = ()  # what is left of the dotted name


@cache
def _exports() -> dict[str, str]:
    names: dict[str, str] = json.loads(Path(SHIPPED_STUBS, "exports.json").read_bytes())
    return names


def usual_name(dotted: str) -> str:
    """Give the shipped stubs' name for something that a library exports under several names, or for its member."""
    holder, _, member = dotted.rpartition(".")
    return _exports().get(dotted) or (f"{_exports()[holder]}.{member}" if holder in _exports() else dotted)


class Stubs:
    def __init__(self, names: Names, memo: Memo, read: Callable[[ast.expr, Scope], Annotation]) -> None:
        self._names = names
        self._memo = memo
        self._read = read

    def find(self, user: ParsedFile, dotted: str) -> Declaration | None:
        """Return what the stubs say of a library's name. They say nothing to the library's own source."""
        declaration = self._memo.get(("stub", dotted), lambda: self._find(dotted), None) if "." in dotted[1:] else None
        if declaration and isinstance(self._names.imports.module(user, dotted.partition(".")[0], 0), Ref):
            return declaration
        return None

    def variable(self, user: ParsedFile, dotted: str) -> Variable | None:
        """Return a module's variable that holds tensors or a device. Only users' stubs declare those."""
        declaration = self.find(user, dotted) if self._names.imports.path.stubs else None
        if declaration is None or declaration.attributes or not isinstance(declaration.value, Variable):
            return None
        annotation = declaration.value.annotation
        return declaration.value if annotation.is_contract and annotation.cls is None else None

    def base(self, cls: Class | None) -> Class | None:
        """Return what the stubs say of the nearest library class that a class in the checked code derives from."""
        if cls is None:
            return None
        found = (self.find(cls.scope.file, name) for name in cls.library_bases if not name.startswith(_UNSTUBBED))
        classes = (each.value for each in found if each and not each.attributes and isinstance(each.value, Class))
        return next(classes, None)

    def inherits(self, cls: Class | None, name: str) -> bool:
        """Tell whether that base declares a member."""
        base = self.base(cls)
        return base is not None and (name in base.fields or base.find(name) is not None)

    def full_name(self, method: Function) -> str:
        """Return a method's public name, such as "accelerate.Accelerator.prepare", whichever file of the library's
        stubs declares it.
        """
        owner = method.owner.name if method.owner else ""
        return f"{self._names.imports.stub_library(method.scope.file)}.{owner}.{method.name}"

    def _find(self, dotted: str) -> Declaration | None:
        top, *rest = dotted.split(".")
        found = (self._inside(package, rest) for package in (self._names.imports.stub_packages(top) if top else ()))
        usual = usual_name(dotted)
        return next(filter(None, found), None) or (self._find(usual) if usual != dotted else None)

    def _inside(self, namespace: Namespace, path: list[str]) -> Declaration | None:
        if not path or (namespace.path or "").endswith(".py"):
            return None
        names, (name, *rest) = self._names, path
        value: Value | Variable = names.member(namespace, name)
        if isinstance(value, Namespace):
            return self._inside(value, rest)
        if isinstance(value, GlobalVariable):
            statement = names.bindings(value.file, value.name)[0]
            if isinstance(statement, ast.AnnAssign):
                value = Variable(self._read(statement.annotation, names.scope(value.file)), value.file, statement)
        elif isinstance(value, Ref) and (file := names.imports.file(namespace)):
            fallback = UNKNOWN if names.bindings(file, name) else names.lookup(file, "__getattr__")
            if isinstance(fallback, Function) and isinstance(node := fallback.node, FUNCTIONS) and node.returns:
                value = Variable(self._read(node.returns, fallback.scope), file, node)
        return Declaration(value, tuple(rest)) if isinstance(value, (Function, Class, Variable)) else None

    def overloads(self, function: Function) -> list[Function]:
        scope, owner = function.scope, function.owner
        beside = owner.node.body if owner else self._names.bindings(scope.file, function.name)
        found = [each for each in beside if isinstance(each, FUNCTIONS) and each.name == function.name]
        return [Function(node, scope, owner) for node in found] or [function]

    def literals(self, parameter: ast.arg, scope: Scope) -> list[object] | None:
        """Return the values that a parameter annotated `Literal[...]` takes."""
        node = parameter.annotation
        if not isinstance(node, ast.Subscript):
            return None
        head = self._names.resolve(node.value, scope)
        if not (isinstance(head, Ref) and head.name == "typing.Literal"):
            return None
        return [each.value for each in getattr(node.slice, "elts", [node.slice]) if isinstance(each, ast.Constant)]

    def default(self, variable: str, scope: Scope) -> AbstractDevice | None:
        """Return the device that a `TypeVar` has by default."""
        found = self._names.lookup(scope.file, variable)
        if not isinstance(found, GlobalVariable):
            return None
        call = getattr(self._names.bindings(found.file, found.name)[0], "value", None)
        given = next((each.value for each in getattr(call, "keywords", ()) if each.arg == "default"), None)
        annotation = self._read(given, self._names.scope(found.file)) if given else None
        return annotation.device if annotation and annotation.form is Form.PLACE else None
