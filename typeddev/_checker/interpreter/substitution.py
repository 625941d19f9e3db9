"""Placeholders for a function's arguments, and putting a call's own values in their place."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from typeddev._checker.domain import lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.conditions import Condition, Fact
from typeddev._checker.domain.devices import AbstractDevice, Evidence, InferredDevice, unknown
from typeddev._checker.domain.lattice import Alternative, OneOf
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import (
    ARRAY,
    DTYPE,
    NUMBER,
    OTHER,
    Array,
    Cell,
    Const,
    DeviceTest,
    DeviceValue,
    Dict,
    DType,
    Function,
    Marker,
    Maybe,
    Namespace,
    Number,
    Parameter,
    Ref,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
)
from typeddev._checker.engine.obligations import CallSite, Obligation, Operand
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import untyped
from typeddev._checker.pytorch import untyped_values

FLAGS = ("used_as_tensor", "is_module", "is_dtype", "names_device", "is_type_tested")


class NotGenericError(Exception):
    """A value cannot stand in a summary."""


class Placeholders:
    def __init__(self) -> None:
        self.made: list[Value] = []
        self._devices: dict[AbstractDevice, InferredDevice] = {}
        self._containers: list[Seq | Dict] = []

    def like(self, value: Value, name: str) -> Value:
        """Return a value of the same shape, of whose devices nothing is known."""
        value = value.tensor if isinstance(value, Parameter) else value
        if isinstance(value, (Tensor, DeviceValue, Untyped)):
            self.made.append(self._blank(value, name))
            return self.made[-1]
        if isinstance(value, Maybe):
            return Maybe(self.like(value.value, name))
        if isinstance(value, (Seq, Dict)):
            self._containers.append(_mapped(value, lambda member: self.like(member, name)))
            return self._containers[-1]
        return {Number: NUMBER, DType: DTYPE, Array: ARRAY}.get(type(value), value)

    def _blank(self, value: Tensor | DeviceValue | Untyped, name: str) -> Value:
        device = self._devices.setdefault(value.device, InferredDevice(f'the device of "{name}"'))
        if not isinstance(value, Untyped):
            device.holds_tensor = True
            return Tensor(device, value.rank) if isinstance(value, Tensor) else DeviceValue(device, value.is_kind)
        device.holds_tensor |= value.is_tensor
        device.evidence = Evidence.SHOWN if lattice.may_be_gpu(value.device) else Evidence.NONE
        blank = Untyped(name, device)
        for flag in FLAGS:
            setattr(blank, flag, getattr(value, flag))
        return blank

    def cells(self) -> list[Cell]:
        """List the cells whose change the caller would see."""
        found = [container.cell for container in self._containers]
        pending = [value for value in self.made if isinstance(value, Untyped)]
        for value in pending:
            found.append(value.parts)
            pending += [part for part in value.parts.values() if isinstance(part, Untyped) and part not in pending]
        return found


def _mapped(container: Seq | Dict, change: Callable[[Value], Value]) -> Seq | Dict:
    if isinstance(container, Seq):
        items = container.items
        return Seq(tuple([change(member) for member in items.members]), items.exact, container.kind, container.fields)
    entries = container.entries
    return Dict({key: change(member) for key, member in entries.known.items()}, tuple(map(change, entries.rest)))


class Substitution:
    """The mapping from a summary's placeholders to one call's arguments.

    What the body made itself is copied, so that no two calls share evidence.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._devices: dict[AbstractDevice, AbstractDevice] = {}
        self._values: dict[Value, Value] = {}
        self._conditions: dict[Condition, Condition] = {}
        run.serial += 1

    def equate(self, placeholder: Value, actual: Value) -> None:
        """Hand to an actual value what the body learned of its placeholder."""
        if not isinstance(placeholder, (Tensor, DeviceValue, Untyped)) or not isinstance(
            actual, (Tensor, DeviceValue, Untyped)
        ):
            return
        self._values[placeholder], self._devices[placeholder.device] = actual, actual.device
        if not (isinstance(placeholder, Untyped) and isinstance(actual, Untyped)):
            return
        for flag in FLAGS:
            setattr(actual, flag, getattr(actual, flag) or getattr(placeholder, flag))
        learned = placeholder.device
        for device in lattice.inferred(actual.device) if isinstance(learned, InferredDevice) else ():
            assert isinstance(learned, InferredDevice)
            device.holds_tensor |= learned.holds_tensor
            device.holds_array |= learned.holds_array
        if placeholder.names_device:
            untyped.note_device_named(self._run, actual.device, by_callee=True)
        for key, part in placeholder.parts.items():
            if isinstance(part, DeviceValue):
                self._run.frame.depth += 1  # it is the callee that reads it
                self.equate(part, untyped_values.attribute(self._run, actual, "device"))
                self._run.frame.depth -= 1
            else:
                name = actual.name + getattr(part, "name", "").removeprefix(placeholder.name)
                self.equate(part, untyped.part(actual, key, name, is_attribute=isinstance(key, str)))

    def value(self, value: Value, depth: int = 0) -> Value:
        if value not in self._values:
            self._values[value] = self._copy(value, depth)
        return self._values[value]

    def _copy(self, value: Value, depth: int) -> Value:
        if isinstance(value, Tensor):
            return self.tensor(value)
        if isinstance(value, DeviceValue):
            return DeviceValue(self.device(value.device), value.is_kind)
        if isinstance(value, Untyped):
            copy = Untyped(value.name, self.device(value.device), self._origin(value.origin))
            for flag in FLAGS:
                setattr(copy, flag, getattr(value, flag))
            return copy
        if isinstance(value, Maybe):
            return Maybe(self.value(value.value, depth))
        if isinstance(value, (Seq, Dict)) and depth < 6:
            return _mapped(value, lambda member: self.value(member, depth + 1))
        if isinstance(value, DeviceTest):
            return DeviceTest(self._facts(value.if_true), self._facts(value.if_false))
        is_global = isinstance(value, (Function, Class)) and not value.scope.parent
        if isinstance(value, Number) and value.gpu:
            return NUMBER  # each call may pick another
        if is_global or isinstance(value, (Const, Number, Marker, Shape, DType, Array, Ref, Namespace)):
            return value
        raise NotGenericError

    def tensor(self, tensor: Tensor) -> Tensor:
        dtype = tensor.dtype
        if any(dtype.names.values()):
            dtype = DType({name: frozenset(map(self._condition, met)) for name, met in dtype.names.items()})
        return Tensor(self.device(tensor.device), tensor.rank, self._origin(tensor.origin), dtype)

    def device(self, device: AbstractDevice) -> AbstractDevice:
        if device not in self._devices:
            self._devices[device] = self._copy_device(device)
        return self._devices[device]

    def _copy_device(self, device: AbstractDevice) -> AbstractDevice:
        if isinstance(device, OneOf):
            return lattice.widened(
                lattice.union(
                    Alternative(
                        inner.device,
                        inner.origin,
                        inner.conditions.union(map(self._condition, each.conditions)),
                        each.is_tentative or inner.is_tentative,
                    )
                    for each in device.alternatives
                    for inner in lattice.alternatives(self.device(each.device), self._origin(each.origin))
                )
            )
        if not isinstance(device, InferredDevice):
            return device
        copy = InferredDevice(device.name, device.evidence, device.holds_tensor)
        copy.holds_array, copy.is_loosely_tied = device.holds_array, device.is_loosely_tied
        copy.parent = device.parent and self.device(device.parent)
        return copy

    def _origin(self, origin: Origin | None) -> Origin | None:
        if origin is None:
            return None
        in_scope = origin.in_scope
        if in_scope:
            held = (Tensor, DeviceValue, Untyped)
            in_scope = {name: self._bare(value) for name, value in in_scope.items() if isinstance(value, held)}
        return origin._replace(serial=self._run.serial, in_scope=in_scope)

    def _bare(self, value: Tensor | DeviceValue | Untyped) -> Value:
        """Keep enough of a variable to tell whether it names the device that a fix needs."""
        if value in self._values:
            return self._values[value]
        device = self._devices.get(value.device, value.device if not isinstance(value.device, OneOf) else unknown())
        return (
            DeviceValue(device, value.is_kind)
            if isinstance(value, DeviceValue)
            else Tensor(device)
            if isinstance(value, Tensor) or value.is_tensor
            else OTHER
        )

    def _facts(self, facts: Iterable[Fact]) -> tuple[Fact, ...]:
        return tuple(
            Fact(self.device(device), target if isinstance(target, frozenset) else self.device(target), holds)
            for device, target, holds in facts
        )

    def _condition(self, condition: Condition) -> Condition:
        """Translate a callee's condition, so that its path goes on from the caller's."""
        missing: list[Condition] = []
        path: Condition | None = condition
        while path and path not in self._conditions:
            missing.append(path)
            path = path.outer
        outer = self._conditions[path] if path else self._run.frame.condition
        for each in reversed(missing):
            outer = self._conditions[each] = Condition(each.test, each.outcome, (), outer)
        for each in missing:
            self._conditions[each].facts = self._facts(each.facts)
        return self._conditions[condition]

    def obligation(self, obligation: Obligation, calls_here: tuple[CallSite, ...]) -> Obligation:
        return obligation._replace(
            operands=tuple(Operand(role, self.tensor(tensor)) for role, tensor in obligation.operands),
            condition=self._condition(obligation.condition) if obligation.condition else self._run.frame.condition,
            calls=(*calls_here, *obligation.calls[1:]),
        )
