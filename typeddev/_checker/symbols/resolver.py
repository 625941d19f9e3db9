"""All that can be known of a project without following any code. It is worked out once, and shared by all checks."""

from __future__ import annotations

import ast
from collections.abc import Callable

from typeddev._checker.domain.annotations import ANY, Annotation
from typeddev._checker.domain.classes import Base, Class
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable
from typeddev._checker.domain.values import Function, Ref, Scope
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.store import Store
from typeddev._checker.symbols import annotation_reader, overrides, spans
from typeddev._checker.symbols.annotation_reader import Context
from typeddev._checker.symbols.function_info import FunctionInfo
from typeddev._checker.symbols.imports import Imports, SearchPath
from typeddev._checker.symbols.memo import Memo
from typeddev._checker.symbols.names import Names
from typeddev._checker.symbols.stubs import Stubs


class Resolver:
    def __init__(self, store: Store, path: SearchPath, is_modelled: Callable[[str], bool]) -> None:
        self.memo = Memo()

        def is_known(user: ParsedFile, dotted: str) -> bool:
            return is_modelled(dotted) or self.stubs.find(user, dotted) is not None

        self.names = Names(Imports(store, self.memo, path), self.memo, is_known, self.define_class)
        self.stubs: Stubs = Stubs(self.names, self.memo, self.annotation)
        self.invalid: dict[ParsedFile, dict[ast.expr, str]] = {}  # the annotations that were refused, and why
        self.unread: dict[ParsedFile, dict[ast.expr, str]] = {}  # those that may hide a device type, and why
        self._variables: dict[tuple[str, frozenset[str] | None], DeviceVariable] = {}

    def info(self, function: Function) -> FunctionInfo:
        info = self.memo.get(function.node, lambda: self._info(function), None)
        return info or FunctionInfo(function, self.names, lambda node, scope: ANY)

    def _info(self, function: Function) -> FunctionInfo:
        info = FunctionInfo(function, self.names, self._read)
        if function.owner and function.owner.is_annotated and (base := overrides.overridden(function)):
            overrides.inherit(function, info, base, self.info(base))
        return info

    def annotation(self, node: ast.expr, scope: Scope) -> Annotation:
        return self.memo.get(("annotation", node), lambda: self._read(node, scope), ANY)

    def _read(self, node: ast.expr, scope: Scope) -> Annotation:
        def refuse(file: ParsedFile, place: ast.expr, message: str) -> None:
            self.invalid.setdefault(file, {}).setdefault(place, message)

        def skip(file: ParsedFile, place: ast.expr, message: str) -> None:
            self.unread.setdefault(file, {}).setdefault(place, message)

        scope = scope if scope.parent else self.names.scope(scope.file)  # not that of one run through the top level
        return annotation_reader.read(node, scope, Context(self.names, self.variable, self.places, refuse, skip))

    def variable(self, name: str, options: frozenset[str] | None = None) -> DeviceVariable:
        return self._variables.setdefault((name, options), DeviceVariable(name, options))

    def define_class(self, node: ast.ClassDef, scope: Scope) -> Class:
        bases = []
        for base in node.bases:
            given: list[ast.expr] = []
            if isinstance(base, ast.Subscript):
                given, base = base.slice.elts if isinstance(base.slice, ast.Tuple) else [base.slice], base.value
            arguments = tuple(self._read(argument, scope).device for argument in given)
            parent = self.names.resolve(base, scope)
            if not given and isinstance(parent, Class) and parent.is_module and self.device_variable(parent):
                arguments = tuple(self.class_variable(parent, name) for name in parent.variables)  # it moves alike
            bases.append(Base(parent, arguments))
        called = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
        decorators = [value.name for each in called if isinstance(value := self.names.resolve(each, scope), Ref)]
        return Class(node, scope, bases, decorators)

    def field(self, cls: Class, name: str) -> Annotation:
        owner, statement = cls.fields[name]
        return self.annotation(statement.annotation, owner.scope)

    def device_variable(self, cls: Class) -> DeviceVariable | None:
        """Find the type variable that stands for a module's own device: `Dev`, or else its first device parameter."""
        if not (cls.variables or cls.is_annotated):
            return None
        return self.memo.get(("device", cls.node), lambda: self._device_variable(cls), None)

    def _device_variable(self, cls: Class) -> DeviceVariable | None:
        for base in cls.bases:
            inherited = self.device_variable(base.value) if isinstance(base.value, Class) else None
            if inherited and isinstance(base.value, Class):
                given = dict(zip(base.value.variables, base.arguments, strict=False)).get(inherited.name, inherited)
                if (name := getattr(given, "name", "")) in cls.variables or name == "Dev":
                    return self.class_variable(cls, name)
        if "Dev" in cls.variables or self._mentions_dev(cls):
            return self.class_variable(cls, "Dev")
        name = next((name for name in cls.variables if name in self.places(cls)), None)
        return self.class_variable(cls, name) if name else None

    def _mentions_dev(self, cls: Class) -> bool:
        infos = (self.info(method) for name in cls.outline.members if (method := cls.method(name)))
        written = [
            each for info in infos if info.binding not in ("static", "class") for each in info.annotations.values()
        ]
        return any("Dev" in each.variables for each in (*written, *(self.field(cls, name) for name in cls.fields)))

    def parts_apart(self, cls: Class) -> dict[str, AbstractDevice]:
        """Map the parts of a module that are declared to be elsewhere than on its own device to where they are."""
        nothing: dict[str, AbstractDevice] = {}
        return (
            self.memo.get(("apart", cls.node), lambda: spans.parts_apart(self, cls), nothing)
            if cls.is_annotated
            else nothing
        )

    def has_contracts(self, cls: Class) -> bool:
        """Tell whether any of a class's methods or fields has a device annotation."""
        methods = (cls.method(name) for each in cls.mro for name in each.outline.members)
        return cls.is_annotated and (
            any(self.info(method).has_contract for method in methods if method)
            or any(self.field(cls, name).is_contract for name in cls.fields)
        )

    def places(self, cls: Class) -> frozenset[str]:
        """Find the type parameters of a class that stand for devices."""
        return self.memo.get(("places", cls.node), lambda: self._places(cls), frozenset({"Dev"}))

    def _places(self, cls: Class) -> frozenset[str]:
        found = {"Dev"}
        for node in syntax.nodes(cls.node.body) if cls.is_annotated else ():
            if written := getattr(node, "annotation", None) or getattr(node, "returns", None):
                found.update(self._read(written, cls.scope).places)
        for base in cls.bases:
            if isinstance(base.value, Class):
                given = zip(base.value.variables, base.arguments, strict=False)
                found.update(getattr(each, "name", "") for name, each in given if name in self.places(base.value))
        return frozenset(found)

    def class_variable(self, cls: Class, name: str) -> DeviceVariable:
        given = (argument for base in cls.bases for argument in base.arguments if isinstance(argument, DeviceVariable))
        return next((argument for argument in given if argument.name == name), None) or self.variable(name)
