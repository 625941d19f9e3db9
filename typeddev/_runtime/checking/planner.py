"""Reading an annotation into a tree of checks."""

from __future__ import annotations

import collections
import collections.abc as abc
import dataclasses
import functools
import re
import typing
from dataclasses import dataclass, field
from typing import Annotated, Any, ForwardRef, Generic, Literal, TypeVar, get_args, get_origin

import typing_extensions
from torch import nn

from typeddev._runtime.checking import checks
from typeddev._runtime.checking.attributes import declared_by
from typeddev._runtime.checking.checks import Check
from typeddev._runtime.checking.variables import device_variables, own_variable
from typeddev._runtime.checking.whole import AllOn, ModuleOn
from typeddev._runtime.device_types import specs
from typeddev._runtime.device_types.aliases import InAlias
from typeddev._runtime.device_types.on import placement_of
from typeddev._runtime.device_types.phantom import Phantom
from typeddev._runtime.device_types.scope import AnnotationScope, Unresolved
from typeddev._runtime.device_types.types import Dev

_LEAVES = {
    "Tensor": checks.TensorOn,
    "Scalar": checks.ScalarOn,
    "Device": checks.DeviceOn,
    "DeviceLike": checks.DeviceLikeOn,
}
_ABSTRACT = (abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable, abc.Reversible, abc.Set, abc.MutableSet)
_SEQUENCES = (list, set, frozenset, collections.deque, abc.ValuesView, abc.KeysView, *_ABSTRACT)
_MAPPINGS = (
    dict,
    collections.OrderedDict,
    collections.defaultdict,
    collections.ChainMap,
    abc.Mapping,
    abc.MutableMapping,
)
_QUALIFIERS = (Annotated, typing.Final, typing.Required, typing.NotRequired, typing_extensions.ReadOnly)
_ABOUT_DEVICES = re.compile(r"\b(Tensor|Scalar|Device|DeviceLike|On)\[|\b(Cpu|Cuda|Mps|Xpu|Dev)\b")


@dataclass(frozen=True)
class Context:
    """Where an annotation was written, and what its type variables stand for."""

    scope: AnnotationScope
    arguments: dict[Any, tuple[Any, Context]] = field(default_factory=dict)
    private: list[str] | None = None  # inside a class: collects the keys of the variables left open
    quiet: bool = False  # mention an unresolved annotation only if it seems to be about devices

    def within(self, generic: Any, arguments: tuple[Any, ...], private: list[str] | None, quiet: bool) -> Context:
        parameters = getattr(generic, "__type_params__", ()) or getattr(generic, "__parameters__", ())
        given = {name: self.follow(value) for name, value in zip(parameters, arguments, strict=False)}
        return Context(self.scope.of(generic), given, private, quiet)

    def follow(self, annotation: Any) -> tuple[Any, Context]:
        return (
            self.arguments.get(annotation, (annotation, self))
            if isinstance(annotation, TypeVar)
            else (annotation, self)
        )


class Planner:
    def __init__(self) -> None:
        self.incomplete = False  # some name was not defined, and may be later
        self.problems: dict[str, str] = {}  # for each cause, the first annotation that it spoils
        self._open: list[tuple[Any, checks.Recursion]] = []

    def plan(self, annotation: Any, context: Context) -> Check | None:
        """None if the annotation says nothing about devices."""
        check = self._plan(annotation, context)
        return check if checks.leaves(check) else None

    def resolve(self, annotation: Any, context: Context) -> tuple[Any, Context]:
        """Strip strings, substituted variables and wrappers that add nothing."""
        for _ in range(32):  # an alias such as `A = "A"` never ends
            if isinstance(annotation, str | ForwardRef):
                annotation = self._evaluate(annotation, context)
            elif isinstance(annotation, TypeVar) and annotation in context.arguments:
                annotation, context = context.arguments[annotation]
            elif get_origin(annotation) in _QUALIFIERS and placement_of(annotation) is None:
                annotation = get_args(annotation)[0]
            elif isinstance(annotation, InAlias):
                annotation = annotation.__origin__
            elif isinstance(annotation, dataclasses.InitVar):
                annotation = annotation.type
            elif isinstance(annotation, typing.NewType):
                annotation = annotation.__supertype__
            elif isinstance(annotation, type) and annotation.__module__ == "jaxtyping":
                annotation = getattr(annotation, "array_type", Any)
            else:
                return annotation, context
        return Unresolved, context

    def fields(self, cls: type, context: Context) -> dict[str, tuple[Any, Context]]:
        """The annotated attributes of a class and its bases. `context` is the class's own."""
        found: dict[str, tuple[Any, Context]] = {}
        for base in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
            origin = get_origin(base) or base
            if isinstance(origin, type) and origin not in (object, Generic, nn.Module):
                found |= self.fields(origin, context.within(origin, get_args(base), context.private, context.quiet))
        return found | {name: (annotation, context) for name, annotation in declared_by(cls).items()}

    def stored(self, cls: type, context: Context, among: abc.Container[str] | None = None) -> list[tuple[str, Check]]:
        """The checks of a class's fields, or of those with these names."""
        found = []
        for name, (annotation, written_in) in self.fields(cls, context).items():
            # A checked property would check its own object, and so call itself.
            computed = isinstance(getattr(cls, name, None), property | functools.cached_property)
            if not computed and (among is None or name in among) and (check := self._plan(annotation, written_in)):
                found.append((name, check))
        return found

    def declared_apart(self, cls: type) -> tuple[str, ...]:
        """The fields that are declared on a fixed device, or on a variable other than the object's own."""
        own = {specs.variable(own_variable(base)).key for base in cls.__mro__}
        return tuple(
            name
            for name, check in self.stored(cls, Context(AnnotationScope({}).of(cls), quiet=True))
            if any(
                leaf.spec.places or any(not each.is_open and each.key not in own for each in leaf.spec.variables)
                for leaf in checks.leaves(check)
            )
        )

    def _plan(self, annotation: Any, context: Context) -> Check | None:
        if isinstance(annotation, str | ForwardRef):  # an old-style alias names itself in a string
            text, inner = _text(annotation), functools.partial(self.resolve, annotation, context)
            return self._once((text, id(context)), lambda: self._plan(*inner()))
        annotation, context = self.resolve(annotation, context)
        if isinstance(annotation, Phantom):
            spec = self._spec(annotation._argument, context)
            bare = spec == specs.ANYWHERE and annotation._form != "Scalar"
            return None if bare else _LEAVES[annotation._form](spec)
        if placement := placement_of(annotation):
            spec, inner_check = self._spec(placement.argument, context), self._plan(annotation.__origin__, context)
            classes = tuple(self._classes(annotation, context))
            return inner_check if spec == specs.ANYWHERE else AllOn(spec, classes, inner_check)
        if isinstance(annotation, TypeVar):
            return self._plan(annotation.__bound__, context)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin in specs.UNIONS:
            return self._union(arguments, context)
        if isinstance(origin, specs.ALIAS_TYPES):
            aliased = context.within(origin, arguments, context.private, context.quiet)
            return self._once(_identity(origin, aliased), lambda: self._plan(_value_of(origin), aliased))
        if not isinstance(origin, type):
            return None
        if origin is tuple:
            return self._tuple(arguments, context)
        if origin in _SEQUENCES and arguments:
            item = self._plan(arguments[0], context)
            return item and checks.Items(item)
        if origin in _MAPPINGS and len(arguments) == 2:
            keys, values = (self._plan(argument, context) for argument in arguments)
            return checks.Entries(keys, values) if keys or values else None
        if issubclass(origin, nn.Module):
            return self._module(origin, arguments, context)
        if is_record(origin) or (arguments and issubclass(origin, Generic)):
            return self._record(origin, arguments, context)
        return None

    def _once(self, identity: Any, build: abc.Callable[[], Check | None]) -> Check | None:
        """Build a check, or refer back to it if it is being built already."""
        for known, recursion in self._open:
            if known == identity:
                return recursion
        recursion = checks.Recursion(checks.OneOf([], ()))
        self._open.append((identity, recursion))
        check = build()
        self._open.pop()
        if check is not None and check is not recursion:
            recursion.inner = check
        return check

    def _union(self, members: tuple[Any, ...], context: Context) -> Check | None:
        options: list[Check] = []
        unchecked: list[type] = []
        for member in members:
            check = self._plan(member, context)
            twin = next((option for option in options if type(option) is type(check)), None)
            if check is None:
                unchecked.extend(self._classes(member, context))
            elif isinstance(twin, checks.TensorOn | checks.DeviceOn) and isinstance(check, checks.Placed):
                twin.spec = specs.union([twin.spec, check.spec])
            else:
                options.append(check)
        if not options or object in unchecked:
            return None
        if len(options) == 1 and unchecked in ([], [type(None)]):
            return checks.OrNone(options[0]) if unchecked else options[0]
        return checks.OneOf(options, tuple(unchecked))

    def _classes(self, annotation: Any, context: Context) -> list[type]:
        """Classes that cover every value of an annotation."""
        annotation, context = self.resolve(annotation, context)
        origin = get_origin(annotation) or annotation
        if origin is Annotated:
            return self._classes(annotation.__origin__, context)
        if origin is Literal:
            return [type(value) for value in get_args(annotation)]
        if origin in specs.UNIONS:
            return [cls for member in get_args(annotation) for cls in self._classes(member, context)]
        if origin is None or typing_extensions.is_typeddict(origin):
            return [type(None) if origin is None else dict]
        opaque = not isinstance(origin, type) or origin in (Any, Unresolved) or typing_extensions.is_protocol(origin)
        return [object if opaque else origin]

    def _tuple(self, arguments: tuple[Any, ...], context: Context) -> Check | None:
        if any(getattr(a, "__unpacked__", False) or get_origin(a) is typing.Unpack for a in arguments):
            return None
        members = [self._plan(argument, context) for argument in arguments]
        if Ellipsis in arguments:
            return members[0] and checks.Items(members[0])
        return checks.Positions(members) if any(members) else None

    def _module(self, cls: type, arguments: tuple[Any, ...], context: Context) -> Check | None:
        given = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
        devices = device_variables(cls) if given else []
        own = own_variable(cls) if given else None
        if own not in given:  # it spans devices, and only its declared parts say which is where
            return self._record(cls, arguments, context) if given and devices else None
        try:
            spec = specs.parse(given[own], lambda name: self._lookup(name, context))
        except TypeError:
            return None  # generic in something other than a device
        if spec.places or (spec.variables and (devices or given[own] is Dev)):
            return ModuleOn(spec, spans=len(devices) > 1)
        return None

    def _record(self, cls: type, arguments: tuple[Any, ...], context: Context) -> Check | None:
        private: list[str] = []
        inside = context.within(cls, arguments, private, quiet=True)

        def build() -> Check | None:
            found = self.stored(cls, inside)
            holder = dict if typing_extensions.is_typeddict(cls) else cls
            return checks.Fields(holder, found, private) if found else None

        return None if typing_extensions.is_protocol(cls) else self._once(_identity(cls, inside), build)

    def _spec(self, argument: Any, context: Context) -> specs.Spec:
        try:
            return specs.parse(argument, lambda name: self._lookup(name, context))
        except TypeError as error:
            self.problems.setdefault(str(error), repr(argument))
            return specs.ANYWHERE

    def _lookup(self, name: Any, context: Context) -> specs.Spec:
        if not isinstance(name, TypeVar) or name in context.arguments:
            return self._spec(*self.resolve(name, context))
        variable = specs.variable(name)
        if context.private is not None:
            variable = dataclasses.replace(variable, key=f"{variable.key}/{id(context.private)}", is_open=True)
            context.private.append(variable.key)
        return specs.Spec(variables=(variable,))

    def _evaluate(self, reference: str | ForwardRef, context: Context) -> Any:
        text = _text(reference)
        value, problem = context.scope.evaluate(text)
        if problem is not None:
            self.incomplete = True
            if not context.quiet or _ABOUT_DEVICES.search(text):
                self.problems.setdefault(problem, text)
        return value


def is_record(cls: type) -> bool:
    """Whether the class's annotations describe all of its instances' data."""
    named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    declared = dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")
    return named_tuple or declared or typing_extensions.is_typeddict(cls)


def _text(reference: str | ForwardRef) -> str:
    return reference if isinstance(reference, str) else reference.__forward_arg__


def _identity(generic: Any, context: Context) -> tuple[Any, ...]:
    return (generic, *(argument for argument, _ in context.arguments.values()))


def _value_of(alias: Any) -> Any:
    try:
        return alias.__value__
    except NameError as error:  # a `type` statement is evaluated late; as a string, the name gets its warning
        return error.name
