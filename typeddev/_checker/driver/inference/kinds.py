"""Whether a parameter without an annotation is a tensor or a device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable, InferredDevice
from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    DeviceValue,
    Function,
    Instance,
    Maybe,
    Number,
    Ref,
    Tensor,
    Untyped,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.driver.inference.usage import Usage, WatchedCheck
from typeddev._checker.engine.obligations import Rule
from typeddev._checker.source import syntax
from typeddev._rules import table


class Kinds:
    """Of one function's parameters."""

    def __init__(self, watched: WatchedCheck, usage: Usage) -> None:
        self._usage = usage
        function = usage.function
        self._defaults = watched.check.engine.symbols.info(function).outline.defaults
        self._calls = [given for by, given in watched.callers.get(function.node, ()) if not _is(by, function)]
        self._parents = {child: node for node in ast.walk(function.node) for child in ast.iter_child_nodes(node)}

    def of(self, name: str) -> str | None:
        """ "Tensor", "DeviceLike", or None if it may be something else."""
        value = self._usage.parameters[name]
        if not isinstance(value, Untyped) or value.is_module or value.is_dtype:
            return None
        if value.names_device and not value.used_as_tensor:
            is_passed_on = all(
                isinstance(use, (ast.keyword, ast.Call)) or _tests_none(use) for use in self._uses(value)
            )
            return "DeviceLike" if is_passed_on and not self._is_type_tested(value) else None
        passed = [unwrap(given[name]) for given in self._calls if name in given and given[name] is not NONE]
        if name in self._defaults and not _is_none(self._defaults[name]):
            return None
        if self._is_type_tested(value) or not all(_may_be_tensor(each) for each in passed):
            return None
        if value.used_as_tensor or self._enters_layer(value):
            return "Tensor"
        if any(isinstance(key, str) and key != "device" and not _is_of_tensors(key) for key in value.parts):
            return None
        if passed and all(isinstance(each, Tensor) or getattr(each, "used_as_tensor", False) for each in passed):
            return "Tensor"
        if self.is_array(name) and self._meets_tensor(value):
            return "Tensor"
        return "Tensor" if self.is_input(name) and self._gives_tensor(value) else None

    def number(self, name: str) -> str | None:
        """ "int" or "float", for an operand of arithmetic whose default and arguments are all numbers."""
        value, default = self._usage.parameters[name], self._defaults.get(name)
        literal = getattr(default.operand if isinstance(default, ast.UnaryOp) else default, "value", None)
        passed = [given[name] for given in self._calls if name in given]
        if type(literal) not in (int, float) or not all(
            isinstance(each, Number) or _is_number(each) for each in passed
        ):
            return None
        uses = list(self._uses(value))
        if any(isinstance(use, (ast.Attribute, ast.Subscript)) or _tests_type(use) or _tests_none(use) for use in uses):
            return None
        if not any(isinstance(use, (ast.BinOp, ast.AugAssign, ast.Compare, ast.Call, ast.keyword)) for use in uses):
            return None
        return "float" if any(isinstance(each, float) for each in (literal, *map(constant, passed))) else "int"

    def is_optional(self, name: str) -> bool:
        passed = (given.get(name) for given in self._calls)
        return (
            _is_none(self._defaults.get(name))
            or any(each is NONE or isinstance(each, Maybe) for each in passed)
            or any(map(_tests_none, self._uses(self._usage.parameters[name])))
        )

    def is_input(self, name: str) -> bool:
        """The first parameter of a module's `forward`."""
        usage = self._usage
        return usage.function.name == "forward" and usage.home is not None and name == next(iter(usage.parameters))

    def is_array(self, name: str) -> bool:
        """Whether it is used as a tensor or a NumPy array is, whatever else it may be."""
        value = self._usage.parameters[name]
        return isinstance(value, Untyped) and (value.used_as_tensor or getattr(value.device, "holds_array", False))

    def _uses(self, value: Value) -> Iterator[ast.AST]:
        """The nodes around the places where it is read."""
        for node, values in self._usage.values.items():
            if isinstance(node, ast.Name) and node in self._parents and any(unwrap(each) is value for each in values):
                yield self._parents[node]

    def _is_type_tested(self, value: Untyped) -> bool:
        tests = filter(_tests_type, self._uses(value))
        return any(isinstance(test, ast.Call) and not self._is_asserted(test) for test in tests)

    def _is_asserted(self, test: ast.Call) -> bool:
        kinds = self._usage.values.get(test.args[-1], ()) if test.args else ()
        is_tensor = any(isinstance(kind, Ref) and kind.name == "torch.Tensor" for kind in kinds)
        return is_tensor and isinstance(self._parents[test], ast.Assert)

    def _enters_layer(self, value: Untyped) -> bool:
        """Whether a layer's own tensors meet it."""
        values = self._usage.values
        for obligation in self._usage.obligations:
            call = obligation.node
            if obligation.rule is Rule.MEET and isinstance(call, ast.Call) and call.args and not value.parts:
                owners = values.get(syntax.receiver(call) or call.func, ())
                is_layer = any(isinstance(owner, Instance) and owner.is_module for owner in owners)
                if is_layer and value in values.get(call.args[0], ()):
                    return True
        return False

    def _meets_tensor(self, value: Untyped) -> bool:
        meetings = (each.operands for each in self._usage.obligations if each.rule is Rule.MEET)
        placed = ({tensor.device for _, tensor in operands} for operands in meetings)
        return any(value.device in each and any(map(_holds_tensor, each - {value.device})) for each in placed)

    def _gives_tensor(self, value: Untyped) -> bool:
        """Whether it goes whole into a layer or an operation, and is never taken apart as a container would be."""
        if any(key != "device" and not (isinstance(key, str) and _is_of_tensors(key)) for key in value.parts):
            return False
        uses = (use for use in self._uses(value) if isinstance(use, (ast.Call, ast.BinOp, ast.UnaryOp, ast.Attribute)))
        results = (unwrap(result) for use in uses for result in self._usage.values.get(use, ()))
        return any(isinstance(result, Tensor) or getattr(result, "is_tensor", False) for result in results) or any(
            isinstance(use, ast.BinOp) for use in self._uses(value)
        )


def _is(caller: Function | None, function: Function) -> bool:
    return caller is not None and caller.node is function.node


def _is_of_tensors(attribute: str) -> bool:
    return table.operation(f"Tensor.{attribute}") is not None or attribute in ("requires_grad", "is_nested", "layout")


def _may_be_tensor(value: Value) -> bool:
    return value is UNKNOWN or (isinstance(value, (Tensor, Untyped)) and not isinstance(value, DeviceValue))


def _holds_tensor(device: AbstractDevice) -> bool:
    return isinstance(device, DeviceVariable) or (isinstance(device, InferredDevice) and device.holds_tensor)


def _is_number(value: Value) -> bool:
    return isinstance(constant(value), (int, float))


def _tests_type(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and syntax.last_name(node) in ("isinstance", "is_tensor", "type")


def _is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _tests_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) and _is_none(node.comparators[0])
