"""All that one signature promises about devices."""

from __future__ import annotations

import collections.abc as abc
import inspect
import types
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, Unpack, get_args, get_origin

import torch
from torch import nn

from typeddev._runtime.base.errors import fail
from typeddev._runtime.checking import checks
from typeddev._runtime.checking.attributes import names_in
from typeddev._runtime.checking.checks import Check
from typeddev._runtime.checking.planner import Context, Planner, is_record
from typeddev._runtime.checking.variables import own_variable
from typeddev._runtime.checking.violations import Bindings, Violation, Where
from typeddev._runtime.checking.whole import ModuleOn, devices_of, module_device
from typeddev._runtime.device_types import specs
from typeddev._runtime.device_types.on import On, placement_of
from typeddev._runtime.device_types.scope import AnnotationScope, signature_of

ABSENT = inspect.Parameter.empty
MODULE = "the module"  # in a call's bindings, the key of the module that bound its own variable
_STREAMS = (abc.Generator, abc.Iterator, abc.Iterable, abc.AsyncGenerator, abc.AsyncIterator, abc.AsyncIterable)
_CONSTRUCTORS = {"__init__", "__post_init__"}
# While these run, the object's own device is not settled, or reading it would call them again.
_UNSETTLED = {*_CONSTRUCTORS, "__new__", "__del__", "__setstate__", "__getattr__", "__getattribute__", "__setattr__"}
_ITSELF: Where = ("the module itself", "")


class Argument(NamedTuple):
    position: int
    check: Check
    where: Where
    default: Any


@dataclass(eq=False)
class Attributes:
    """The declared attributes of a module that one of its methods uses.

    They are checked when the method ends, and not at each store: `load_state_dict(assign=True)` and `DataParallel` move
    them one at a time, and a method may refresh a stale cache before it uses it.
    """

    check: checks.Fields
    own_key: str  # of the variable that stands for the module's device
    constructing: bool

    def run(self, module: Any, of_call: Bindings) -> Violation | None:
        bindings = dict(of_call)
        is_given = self.own_key in bindings and MODULE not in bindings
        # Read only now, since the method may have moved the module.
        if self.own_key not in bindings and (device := module_device(module)) is not None:
            bindings[self.own_key] = (device, _ITSELF)
        violation = self.check.run(module, ("attribute", "self"), bindings)
        if violation is None or is_given:
            return violation
        if self._awaits_weights(module):
            return None
        if len(devices_of(module, tuple([name for name, _ in self.check.fields]))) > 1:
            bindings.pop(self.own_key, None)
            return self.check.run(module, ("attribute", "self"), bindings)
        return violation

    def _awaits_weights(self, module: Any) -> bool:
        """Whether the module is being built on meta, or has real tensors beside those that are yet to be loaded."""
        devices = devices_of(module)
        if self.constructing and torch.empty(0).is_meta:
            return True
        return torch.device("meta") in devices and (self.constructing or len(devices) > 1)


@dataclass(eq=False)
class Contract:
    name: str
    arguments: list[Argument] = field(default_factory=list)
    result: Check | None = None
    yields: Check | None = None
    receives: Check | None = None
    built: Check | None = None  # for a dataclass's `__init__`: the finished object
    attributes: Attributes | None = None
    own_key: str | None = None  # of the variable that the first argument binds, if that is the module itself

    @property
    def checks_its_object(self) -> bool:
        return self.built is not None or self.attributes is not None

    def parts(self) -> list[Check]:
        parts = [*(argument.check for argument in self.arguments), self.result, self.yields, self.receives, self.built]
        parts.append(None if self.attributes is None else self.attributes.check)
        return [part for part in parts if part is not None]

    def enter(self, values: tuple[Any, ...], start: int = 0) -> Bindings:
        """Check the arguments, given in the order of the signature."""
        __tracebackhide__ = True
        bindings: Bindings = {MODULE: (values[0], ())} if self.own_key is not None and not start else {}
        for position, check, where, default in self.arguments[start:]:
            value = values[position]
            violation = None if value is ABSENT else check.run(value, where, bindings)
            # A default of another type, such as None, marks an argument that was left out.
            if violation is not None and not (violation.wrong_type and value is default):
                if _is_split(bindings):
                    return self.enter(values, start=1)
                fail(f"{self.name}(): {violation.text}")
        return bindings

    def leave(self, result: Any, bindings: Bindings) -> Any:
        __tracebackhide__ = True
        return self._enforce(self.result, result, ("the result", ""), bindings)

    def yielded(self, value: Any, bindings: Bindings) -> Any:
        __tracebackhide__ = True
        return self._enforce(self.yields, value, ("a yielded value", ""), bindings)

    def received(self, value: Any, bindings: Bindings) -> Any:
        __tracebackhide__ = True
        return value if value is None else self._enforce(self.receives, value, ("a sent value", ""), bindings)

    def finish(self, instance: Any, bindings: Bindings) -> None:
        """Check the state in which a method leaves its object."""
        __tracebackhide__ = True
        self._enforce(self.built, instance, ("field", "self"), {})
        violation = None if self.attributes is None else self.attributes.run(instance, bindings)
        if violation is not None:
            fail(f"{self.name}(): {violation.text}")

    def explain(self, error: RuntimeError, instance: Any, bindings: Bindings) -> None:
        """A misplaced attribute makes torch raise before the method ends, and torch does not name it."""
        __tracebackhide__ = True
        if type(error) is RuntimeError and self.attributes is not None:
            self.finish(instance, bindings)

    def _enforce(self, check: Check | None, value: Any, where: Where, bindings: Bindings) -> Any:
        __tracebackhide__ = True
        violation = None if check is None else check.run(value, where, bindings)
        if violation is not None:
            if _is_split(bindings):
                rest = {key: bound for key, bound in bindings.items() if key not in (MODULE, self.own_key)}
                return self._enforce(check, value, where, rest)
            fail(f"{self.name}(): {violation.text}")
        return value


def _is_split(bindings: Bindings) -> bool:
    """Whether the call's module lies on several devices, and so has none of its own to hold a value to.

    Finding out reads every tensor, so it waits until a check has failed.
    """
    return MODULE in bindings and len(devices_of(bindings[MODULE][0])) > 1


def kind_of(function: Any) -> str:
    if inspect.isasyncgenfunction(function):
        return "async generator"
    if inspect.isgeneratorfunction(function):
        return "generator"
    return "coroutine" if function.__code__.co_flags & inspect.CO_COROUTINE else "function"


def draw_up(function: Any, scope: AnnotationScope, owner: type | None, quiet: bool, planner: Planner) -> Contract:
    """Read a function's annotations. `owner` is the class that defines it, if that is known."""
    signature, context = signature_of(function), Context(scope, quiet=quiet)
    written = {name: (parameter.annotation, context) for name, parameter in signature.parameters.items()}
    contract = Contract(function.__qualname__.rpartition("<locals>.")[2])
    if owner is not None and is_record(owner) and function.__name__ in ("__init__", "__new__"):
        contract.name = owner.__name__
        if function.__name__ == "__init__":
            contract.built = planner.plan(owner, context)
        if inspect.unwrap(function).__code__.co_filename.startswith(("<string>", "<attrs")):
            # Generated from the fields, which may have been written in other modules, or for other variables.
            written |= planner.fields(owner, Context(scope.of(owner), quiet=quiet))

    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if check := _parameter_check(parameter, *written[name], planner):
            contract.arguments.append(Argument(position, check, ("argument", name), parameter.default))

    kind = kind_of(function)
    if kind != kind_of(inspect.unwrap(function)):
        pass  # a decorator has changed what the call returns
    elif kind.endswith("generator"):
        stream, inside = planner.resolve(signature.return_annotation, context)
        placement = placement_of(stream)
        if placement is not None:  # all that passes through is on that device
            stream, inside = planner.resolve(stream.__origin__, inside)
        passing = get_args(stream) if get_origin(stream) in _STREAMS else ()
        parts = [planner.plan(On[part, placement.argument] if placement else part, inside) for part in passing]
        contract.yields, contract.receives, contract.result = (*parts, None, None, None)[:3]
    else:
        contract.result = planner.plan(signature.return_annotation, context)

    if owner is None or not signature.parameters or _is_static(function, owner):
        return contract
    if function.__name__ not in _UNSETTLED and not any(argument.position == 0 for argument in contract.arguments):
        _bind_class_variables(contract, owner, context, planner)
    if issubclass(owner, nn.Module) and not kind.endswith("generator"):
        contract.attributes = _attributes(function, owner, scope, planner)
    return contract


def _is_static(function: Any, owner: type) -> bool:
    original = inspect.unwrap(function)
    return any(type(member) is staticmethod and inspect.unwrap(member) is original for member in vars(owner).values())


def _attributes(method: Any, owner: type, scope: AnnotationScope, planner: Planner) -> Attributes | None:
    constructing = method.__name__ in _CONSTRUCTORS
    if method.__name__ in _UNSETTLED and not constructing:
        return None
    used = set(names_in(inspect.unwrap(method).__code__))
    check = checks.Fields(owner, planner.stored(owner, Context(scope.of(owner), quiet=True), used), [])
    if not checks.leaves(check):
        return None
    return Attributes(check, specs.variable(own_variable(owner)).key, constructing)


def _parameter_check(parameter: inspect.Parameter, annotation: Any, context: Context, planner: Planner) -> Check | None:
    if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return planner.plan(annotation, context)
    annotation, context = planner.resolve(annotation, context)
    if get_origin(annotation) is Unpack:
        return planner.plan(get_args(annotation)[0], context)
    check = planner.plan(annotation, context)
    return check and (
        checks.Items(check) if parameter.kind is parameter.VAR_POSITIONAL else checks.Entries(None, check)
    )


def _bind_class_variables(contract: Contract, owner: Any, context: Context, planner: Planner) -> None:
    """Have `self` bind a module's own variable, or those of a generic class, if the signature uses one."""
    used = {
        variable.key for part in contract.parts() for leaf in checks.leaves(part) for variable in leaf.spec.variables
    }
    if issubclass(owner, nn.Module):
        own = specs.variable(own_variable(owner))
        if own.key in used:
            contract.own_key = own.key
            contract.arguments.insert(0, Argument(0, ModuleOn(specs.Spec(variables=(own,)), owner), _ITSELF, ABSENT))
        return
    parameters: tuple[Any, ...] = getattr(owner, "__parameters__", ())
    if any(isinstance(each, TypeVar) and specs.variable(each).key in used for each in parameters):
        check = planner.plan(types.GenericAlias(owner, parameters), context)
        if check is not None:
            contract.arguments.insert(0, Argument(0, check, ("", "self"), ABSENT))
