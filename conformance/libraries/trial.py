"""One run of an example, in which each call and attribute is held to what the stubs say of it."""

from __future__ import annotations

import ast
import importlib
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

import numpy as np
import torch
from torch import nn

from conformance.libraries.stubs import Array, Stubs, first_fit
from typeddev import Cpu, Dev
from typeddev._runtime.checking.planner import Context, Planner
from typeddev._runtime.checking.violations import Bindings
from typeddev._runtime.checking.whole import module_device
from typeddev._runtime.device_types import specs
from typeddev._runtime.device_types.scope import AnnotationScope

_CPU = torch.device("cpu")


@dataclass
class Instance:
    """An object of a stub's class. `device` is what its `Dev` stands for, where that is known."""

    cls: type
    device: torch.device | None


class Method(NamedTuple):
    function: Callable[..., Any]
    receiver: Instance | type


class Value(NamedTuple):
    real: Any
    stub: Any = None


class Trial:
    def __init__(self, stubs: Stubs, names: Callable[[str], Any]) -> None:
        self._stubs, self._names = stubs, names
        self.untruths: list[str] = []  # results and parameter names that are not as the stubs say
        self.used: set[object] = set()

    def run(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Attribute):
            return self._attribute(self.run(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            key, owner = self._evaluate(node.slice), self.run(node.value)
            if isinstance(owner.stub, list):  # of a tuple's parts
                return Value(*owner.stub[key])
            return self._call(self._attribute(owner, "__getitem__"), [key], {})
        if isinstance(node, ast.Call):
            callee, args = self.run(node.func), [self.run(arg).real for arg in node.args]
            kwargs: dict[str, Any] = {}
            for keyword in node.keywords:
                value = self.run(keyword.value).real
                kwargs.update({keyword.arg: value} if keyword.arg else value)
            return self._call(callee, args, kwargs)
        if isinstance(node, ast.Name):
            return Value(self._names(node.id), self._stubs.module(node.id))
        return Value(self._evaluate(node))

    def _evaluate(self, node: ast.expr) -> Any:
        names = {name.id: self._names(name.id) for name in ast.walk(node) if isinstance(name, ast.Name)}
        return eval(compile(ast.Expression(node), "<example>", "eval"), names)

    def _attribute(self, owner: Value, name: str) -> Value:
        stub = owner.stub
        if isinstance(stub, types.ModuleType) and (inner := self._stubs.module(f"{stub.__name__}.{name}")):
            return Value(importlib.import_module(inner.__name__), inner)
        real = getattr(owner.real, name)
        holder = stub.cls if isinstance(stub, Instance) else stub
        if not isinstance(holder, type | types.ModuleType):
            return Value(real)
        layers = (
            [base for base in holder.__mro__ if self._stubs.defines(base)] if isinstance(holder, type) else [holder]
        )
        for layer in layers:
            module = layer.__module__ if isinstance(layer, type) else layer.__name__
            if name in inspect.get_annotations(layer):
                annotation = self._stubs.evaluate(inspect.get_annotations(layer)[name], module)
                return self._result(real, annotation, _own_bindings(stub), name)
            if name in vars(layer):
                member = getattr(vars(layer)[name], "__func__", vars(layer)[name])
                self.used.add(holder)
                return Value(real, Method(member, stub) if isinstance(layer, type) else member)
        return Value(real, stub if name == "to" and isinstance(owner.real, nn.Module) else None)

    def _call(self, callee: Value, args: list[Any], kwargs: dict[str, Any]) -> Value:
        stub = callee.stub
        if isinstance(stub, Instance):
            if getattr(callee.real, "__name__", None) == "to":  # a module's own
                return Value(callee.real(*args), Instance(stub.cls, args[0]))
            is_module = issubclass(stub.cls, nn.Module)
            stub = self._attribute(callee, "forward" if is_module else "__call__").stub
        if isinstance(stub, type):
            self.used.add(stub)
            built = Instance(stub, _CPU if issubclass(stub, nn.Module) else None)
            if self._stubs.defines(init := inspect.getattr_static(stub, "__init__")):
                self._enter(Method(init, built), callee.real, args, kwargs)
            return Value(callee.real(*args, **kwargs), built)
        named = callee.real.forward if isinstance(callee.real, nn.Module) else callee.real
        annotation, bindings = self._enter(stub, named, args, kwargs)
        return self._result(callee.real(*args, **kwargs), annotation, bindings, "the result")

    def _enter(self, stub: Any, real: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, Bindings]:
        """Bind the arguments to the signature. Returns the result's annotation, and what its variables stand for."""
        function, receiver = stub if isinstance(stub, Method) else (stub, None)
        fit = first_fit(function, [receiver, *args] if receiver else args, kwargs) if function else None
        if fit is None:
            return Any, {}
        self.used |= {fit[0], receiver.cls if isinstance(receiver, Instance) else receiver}
        signature, bindings = inspect.signature(fit[0], eval_str=True), _own_bindings(receiver)
        parameters = list(signature.parameters.values())[1 if receiver else 0 :]
        if isinstance(receiver, Instance) and Cpu in get_args(signature.parameters["self"].annotation):
            receiver.device = _CPU
        self._compare_names(parameters, real)
        for parameter in parameters:
            value = fit[1].get(parameter.name)
            if isinstance(parameter.annotation, TypeVar) and isinstance(value, torch.Tensor):
                bindings[parameter.annotation] = (value.device, ())
            many = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            for item in [value] if not many else value.values() if isinstance(value, dict) else value or ():
                _misplaced(item, parameter.annotation, bindings, parameter.name)  # which binds the variables
        for variable in get_args(signature.return_annotation):
            if getattr(variable, "__default__", None) is Cpu:
                bindings.setdefault(specs.variable(variable).key, (_CPU, ()))
        if isinstance(receiver, Instance) and get_origin(signature.return_annotation) is receiver.cls:
            receiver.device = _device(get_args(signature.return_annotation)[0], bindings)
        return signature.return_annotation, bindings

    def _compare_names(self, parameters: list[inspect.Parameter], real: Any) -> None:
        try:
            actual = list(inspect.signature(real).parameters.values())
        except ValueError:
            return
        positional = [p.name for p in actual if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        declared = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        for parameter, name in zip(declared, positional, strict=False):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name != name:
                self.untruths.append(f'the library calls the parameter "{parameter.name}" "{name}"')

    def _result(self, real: Any, annotation: Any, bindings: Bindings, what: str) -> Value:
        cls = get_origin(annotation) or annotation
        if self._stubs.defines(cls):
            self.used.add(cls)
            device = _device(get_args(annotation)[0], bindings) if get_args(annotation) else None
            if device and isinstance(real, nn.Module) and module_device(real) not in (None, device):
                self.untruths.append(f"{what} is not on {device}")
            return Value(real, Instance(cls, device))
        if cls is tuple and isinstance(real, tuple) and any(map(self._stubs.defines, get_args(annotation))):
            parts = zip(real, get_args(annotation), strict=True)
            return Value(real, [self._result(each, part, bindings, what) for each, part in parts])
        if cls is Array and not isinstance(real, np.ndarray):
            self.untruths.append(f"{what} is a {type(real).__name__}, and not an array")
        elif isinstance(annotation, TypeVar) and annotation in bindings:
            if getattr(real, "device", None) != bindings[annotation][0]:
                self.untruths.append(f"{what} is not where the argument is")
        elif problem := _misplaced(real, annotation, bindings, what):
            self.untruths.append(problem)
        elif getattr(annotation, "_form", None) == "Tensor" and not getattr(real, "ndim", 0):
            self.untruths.append(f"{what} is not a tensor with dimensions")
        return Value(real)


def _own_bindings(receiver: object) -> Bindings:
    if not isinstance(receiver, Instance) or receiver.device is None or not getattr(receiver.cls, "__parameters__", ()):
        return {}
    return {specs.variable(Dev).key: (receiver.device, ("the object itself", ""))}


def _device(argument: Any, bindings: Bindings) -> torch.device | None:
    key = specs.variable(argument).key if isinstance(argument, TypeVar) else None
    return _CPU if argument is Cpu else bindings[key][0] if key in bindings else None


def _misplaced(value: object, annotation: Any, bindings: Bindings, name: str) -> str | None:
    check = Planner().plan(annotation, Context(AnnotationScope({})))
    violation = check and check.run(value, ("", name), bindings)
    return violation.text.partition("\n")[0] if violation and not violation.wrong_type else None
