"""The tree of checks that one annotation stands for.

Dynamo traces these methods, so they keep to plain attributes, loops and dictionaries.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from typeddev._runtime.base.contents import MAPPINGS, SEQUENCES, Step
from typeddev._runtime.base.devices import exact
from typeddev._runtime.checking.violations import Bindings, Violation, Where, misplaced, not_a, not_scalar
from typeddev._runtime.device_types.specs import Spec, is_among


class Check:
    def handles(self, value: Any) -> bool:
        """Whether this is the member of a union that the value belongs to."""
        raise NotImplementedError

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        raise NotImplementedError

    def parts(self) -> list[Check]:
        return []

    def at(self, value: Any, step: Step) -> Check | None:
        """The check of one item of a container."""
        return None

    def settles(self, value: Any) -> bool:
        """Whether this names the value's device, which an `On` around it then leaves alone."""
        return False


@dataclass(eq=False)
class Placed(Check):
    """A leaf: something that has a device."""

    spec: Spec

    def settles(self, value: Any) -> bool:
        return self.handles(value) and (bool(self.spec.places) or any(not each.is_open for each in self.spec.variables))

    def place(self, device: torch.device, where: Where, bindings: Bindings) -> Violation | None:
        spec = self.spec
        if is_among(device, spec.places) if spec.places else not spec.variables:
            return None
        for variable in spec.variables:
            if variable.key in bindings:
                if bindings[variable.key][0] == device:
                    return None
            elif not variable.limits or is_among(device, variable.limits):
                if len(spec.variables) == 1:  # a value of `Tensor[A | B]` does not say which it is
                    bindings[variable.key] = (device, where)
                return None
        return misplaced(where, device, spec, bindings)


class TensorOn(Placed):
    def handles(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        if isinstance(value, torch.Tensor):
            return self.place(value.device, where, bindings)
        return None if _stands_in(value) else not_a(where, "a tensor", value)


class ScalarOn(TensorOn):
    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        if isinstance(value, torch.Tensor) and value.ndim != 0:
            return not_scalar(where, value)
        return super().run(value, where, bindings)


class DeviceOn(Placed):
    def handles(self, value: Any) -> bool:
        return isinstance(value, torch.device)

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        try:
            device = exact(value)
        except TypeError:
            return None if _stands_in(value) else not_a(where, "a device", value)
        except ValueError:
            return None  # torch names the fault where the string is used
        return self.place(device, where, bindings)


class DeviceLikeOn(DeviceOn):
    def handles(self, value: Any) -> bool:
        return isinstance(value, (torch.device, str, int))


@dataclass(eq=False)
class Inside(Check):
    """A check that applies another."""

    inner: Check

    def handles(self, value: Any) -> bool:
        return self.inner.handles(value)

    def parts(self) -> list[Check]:
        return [self.inner]

    def at(self, value: Any, step: Step) -> Check | None:
        return self.inner.at(value, step)

    def settles(self, value: Any) -> bool:
        return self.inner.settles(value)


class OrNone(Inside):
    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        return None if value is None else self.inner.run(value, where, bindings)


class Recursion(Inside):
    """A type that contains itself. Its values may form a cycle."""

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        if isinstance(value, torch.Tensor) or torch.compiler.is_dynamo_compiling():
            return self.inner.run(value, where, bindings)
        visit = (id(self.inner), id(value))
        if visit in bindings:
            return None
        bindings[visit] = (torch.device("meta"), where)
        violation = self.inner.run(value, where, bindings)
        del bindings[visit]
        return violation


class Items(Inside):
    def handles(self, value: Any) -> bool:
        return isinstance(value, SEQUENCES)

    def at(self, value: Any, step: Step) -> Check | None:
        return self.inner

    def settles(self, value: Any) -> bool:
        return False

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        if isinstance(value, SEQUENCES):
            for index, item in enumerate(value):
                if (violation := self.inner.run(item, (*where, (index,)), bindings)) is not None:
                    return violation
        return None


@dataclass(eq=False)
class Entries(Check):
    keys: Check | None
    values: Check | None

    def handles(self, value: Any) -> bool:
        return isinstance(value, MAPPINGS)

    def at(self, value: Any, step: Step) -> Check | None:
        return self.values

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        for key, item in value.items() if isinstance(value, MAPPINGS) else ():
            violation = None if self.keys is None else self.keys.run(key, (*where, ".keys()"), bindings)
            if violation is None and self.values is not None:
                violation = self.values.run(item, (*where, (key,)), bindings)
            if violation is not None:
                return violation
        return None

    def parts(self) -> list[Check]:
        return [part for part in (self.keys, self.values) if part is not None]


@dataclass(eq=False)
class Positions(Check):
    """A tuple of fixed length."""

    members: list[Check | None]

    def handles(self, value: Any) -> bool:
        return isinstance(value, (tuple, list)) and len(value) == len(self.members)

    def at(self, value: Any, step: Step) -> Check | None:
        return self.members[int(step[0])] if self.handles(value) else None

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        for index, member in enumerate(self.members if self.handles(value) else ()):
            violation = None if member is None else member.run(value[index], (*where, (index,)), bindings)
            if violation is not None:
                return violation
        return None

    def parts(self) -> list[Check]:
        return [member for member in self.members if member is not None]


@dataclass(eq=False)
class Fields(Check):
    """A dataclass, a named tuple, a generic class, or (when `cls` is `dict`) a `TypedDict`."""

    cls: type
    fields: list[tuple[str, Check]]
    private: list[str]  # keys of the variables that the annotation left open: each instance binds them afresh

    def handles(self, value: Any) -> bool:
        return isinstance(value, self.cls)

    def at(self, value: Any, step: Step) -> Check | None:
        for name, check in self.fields:
            if step in ((name,), f".{name}"):
                return check
        return None

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        if not isinstance(value, self.cls):
            return None
        outer = {key: bindings.pop(key) for key in self.private if key in bindings}
        violation = None
        for name, check in self.fields:
            item = value.get(name) if isinstance(value, dict) and self.cls is dict else getattr(value, name, None)
            if item is not None:  # a field may be unset, or None until it is filled in
                violation = check.run(item, (*where, (name,) if self.cls is dict else f".{name}"), bindings)
                if violation is not None:
                    break
        for key in self.private:
            bindings.pop(key, None)
        bindings.update(outer)
        return violation

    def parts(self) -> list[Check]:
        return [check for _, check in self.fields]


@dataclass(eq=False)
class OneOf(Check):
    options: list[Check]
    unchecked: tuple[type, ...]  # the members that say nothing about devices

    def handles(self, value: Any) -> bool:
        return isinstance(value, self.unchecked) or any(option.handles(value) for option in self.options)

    def run(self, value: Any, where: Where, bindings: Bindings) -> Violation | None:
        if isinstance(value, self.unchecked):
            return None
        first = None
        fitting: list[Bindings] = []
        for option in self.options:
            if option.handles(value):
                trial = dict(bindings)
                violation = option.run(value, where, trial)
                if violation is None:
                    fitting.append(trial)
                elif first is None:
                    first = violation
        if not fitting:
            return first
        # A CPU scalar fits both members of `Tensor[Dev] | Scalar[Cpu]`, so it says nothing about Dev.
        for key, bound in fitting[0].items():
            if all(key in other and other[key][0] == bound[0] for other in fitting[1:]):
                bindings[key] = bound
        return None

    def at(self, value: Any, step: Step) -> Check | None:
        inside = [option.at(value, step) for option in self.options if option.handles(value)]
        return OneOf([check for check in inside if check is not None], ())

    def settles(self, value: Any) -> bool:
        return any(option.settles(value) for option in self.options)

    def parts(self) -> list[Check]:
        return self.options


def leaves(check: Check | None) -> list[Placed]:
    seen: list[Check] = [] if check is None else [check]
    for current in seen:
        seen.extend(part for part in current.parts() if part not in seen)
    return [current for current in seen if isinstance(current, Placed)]


def _stands_in(value: object) -> bool:
    """An fx proxy or another imitation of a tensor, whose device is unknown."""
    return value is NotImplemented or hasattr(type(value), "__torch_function__")
