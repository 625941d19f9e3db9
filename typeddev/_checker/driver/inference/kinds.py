"""What kind of value a parameter without an annotation is, as far as its own function shows."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cached_property

from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    Array,
    DeviceValue,
    Dict,
    Instance,
    Number,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.driver.inference.facts import ValueKind
from typeddev._checker.driver.inference.usage import MAX_DEPTH, Usage, members
from typeddev._checker.source import syntax
from typeddev._rules import table

_OF_TENSORS = ("device", "requires_grad", "is_nested", "layout", "data", "grad", "T")
_ITERATE = ("list", "tuple", "zip", "enumerate", "iter", "map", "reversed", "cat", "stack")


def of_value(value: Value, depth: int = 0) -> ValueKind:
    value = unwrap(value)
    if isinstance(value, Tensor):
        return ValueKind.TENSOR
    if isinstance(value, DeviceValue):
        return ValueKind.OTHER if value.is_kind else ValueKind.DEVICE
    if isinstance(value, Number) or isinstance(constant(value), (int, float)):
        return ValueKind.NUMBER
    if isinstance(value, Instance):
        return ValueKind.HOLDER if value.is_module else ValueKind.OTHER
    if type(value) is Untyped:
        if value.used_as_tensor or value.is_module:
            return ValueKind.HOLDER if value.is_module else ValueKind.TENSOR
        return ValueKind.HOLDER if _holds_tensors(value.parts.values(), depth) else ValueKind.UNKNOWN
    if isinstance(value, (Seq, Dict)):
        return ValueKind.HOLDER if _holds_tensors(members(value), depth) else ValueKind.OTHER
    return ValueKind.NONE if value is NONE else ValueKind.UNKNOWN if value is UNKNOWN else ValueKind.OTHER


def _holds_tensors(parts: Iterable[Value], depth: int) -> bool:
    return depth < MAX_DEPTH and any(
        of_value(each, depth + 1) in (ValueKind.TENSOR, ValueKind.HOLDER) for each in parts
    )


class Kinds:
    """The uses of one function's parameters."""

    def __init__(self, usage: Usage, node: ast.AST, is_forward: bool) -> None:
        self._usage, self._node, self._is_forward = usage, node, is_forward

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in syntax.nodes([self._node]) for child in ast.iter_child_nodes(node)}

    @cached_property
    def _reads(self) -> dict[str, list[tuple[ast.Name, ast.AST]]]:
        found: dict[str, list[tuple[ast.Name, ast.AST]]] = {name: [] for name in self._usage.parameters}
        for node, values in self._usage.values.items():
            if type(node) is ast.Name and self._usage.parameters.get(node.id) in values and node in self._parents:
                found[node.id].append((node, self._parents[node]))
        return found

    @cached_property
    def _is_torch_code(self) -> bool:
        """Whether its file imports torch, and it does not use NumPy. Elsewhere, only a caller can show a tensor."""
        assert self._usage.function
        values = (unwrap(value) for found in self._usage.values.values() for value in found)
        return self._usage.function.scope.file.imports("torch") and not any(map(_is_of_numpy, values))

    def _uses(self, name: str) -> list[tuple[ast.Name, ast.AST]]:
        """List each place where a parameter is read, with the node around it."""
        return self._reads[name]

    def of(self, name: str, default: ast.expr | None) -> ValueKind:
        value = self._usage.parameters[name]
        if type(value) is not Untyped or value.is_module:
            return of_value(value)
        uses = self._uses(name)
        is_tested = any(_tests_type(use) and not self._is_asserted(use) for _, use in uses)
        if value.is_dtype:
            return ValueKind.OTHER
        if value.names_device and not value.used_as_tensor:
            return ValueKind.OTHER if is_tested else ValueKind.DEVICE
        is_whole = not (is_tested or self._is_taken_apart(value, uses) or (default and not syntax.is_none(default)))
        is_input = self._is_forward and name == next(iter(self._usage.parameters))
        if is_whole and (value.used_as_tensor or any(self._is_operand(node, use) for node, use in uses)):
            return ValueKind.TENSOR
        if is_whole and is_input and uses and not any(isinstance(use, ast.Subscript) for _, use in uses):
            return ValueKind.TENSOR
        if (
            is_input
            or value.used_as_tensor
            or of_value(value) is ValueKind.HOLDER
            or (is_array(value) and self._is_torch_code)
        ):
            return ValueKind.HOLDER
        if self.is_stepped(name) or any(self._is_given_tensors(node, use) for node, use in uses):
            return ValueKind.HOLDER
        return ValueKind.UNKNOWN if is_whole else ValueKind.OTHER

    def _is_taken_apart(self, value: Untyped, uses: list[tuple[ast.Name, ast.AST]]) -> bool:
        """Tell whether it is used as a tensor cannot be, or as a container usually is."""
        if is_no_tensor(value):
            return True
        return not value.used_as_tensor and any(
            isinstance(use, (ast.For, ast.comprehension, ast.Starred))
            or (isinstance(use, ast.Assign) and isinstance(use.targets[0], (ast.Tuple, ast.List)))
            or (isinstance(use, ast.Call) and (use.func is node or syntax.last_name(use) in _ITERATE))
            for node, use in uses
        )

    def _is_operand(self, node: ast.Name, use: ast.AST) -> bool:
        """Tell whether it is the input of one of torch's layers, or an array that meets a tensor."""
        values = self._usage.values
        if isinstance(use, ast.Call) and use.args[:1] == [node]:
            receiver = syntax.receiver(use)
            owners = [unwrap(each) for each in values.get(receiver or use.func, ())]
            if isinstance(use.func, ast.Attribute):
                owners = [each.attrs.get(use.func.attr, UNKNOWN) for each in owners if isinstance(each, Instance)]
            return any(isinstance(each, Instance) and each.is_module and not each.cls for each in owners)
        return is_array(self._usage.parameters[node.id]) and self._meets_tensor(use)

    def _meets_tensor(self, use: ast.AST) -> bool:
        is_arithmetic = isinstance(use, (ast.BinOp, ast.AugAssign, ast.Compare))
        operands = (each for each in ast.iter_child_nodes(use) if isinstance(each, ast.expr)) if is_arithmetic else ()
        return self._has_tensor(operands)

    def _has_tensor(self, nodes: Iterable[ast.expr]) -> bool:
        return any(of_value(value) is ValueKind.TENSOR for node in nodes for value in self._usage.values.get(node, ()))

    def _is_given_tensors(self, node: ast.Name, use: ast.AST) -> bool:
        """Tell whether it is called with a tensor, as a loss is, or is moved."""
        if isinstance(use, ast.Attribute):
            return use.attr in ("to", "cuda")
        return isinstance(use, ast.Call) and use.func is node and self._has_tensor(use.args)

    def is_stepped(self, name: str) -> bool:
        """Tell whether it is used as an optimizer is."""
        return any(
            isinstance(use, ast.Attribute) and use.attr in ("step", "zero_grad") for _, use in self._uses(name)
        ) and any(isinstance(node, ast.Call) and syntax.last_name(node) == "backward" for node in self._usage.values)

    def _is_asserted(self, test: ast.AST) -> bool:
        kinds = self._usage.values.get(test.args[-1], ()) if isinstance(test, ast.Call) and test.args else ()
        is_tensor = any(isinstance(kind, Ref) and kind.name == "torch.Tensor" for kind in kinds)
        return is_tensor and isinstance(self._parents[test], ast.Assert)

    def is_tested_for_none(self, name: str) -> bool:
        return any(isinstance(use, ast.Compare) and syntax.is_none(use.comparators[0]) for _, use in self._uses(name))

    def number(self, name: str, default: ast.expr | None) -> str:
        """Give the type of a parameter whose default is a number, if a proof would allow that it is a tensor.

        It is `int` only where the body takes nothing else.
        """
        literal = getattr(default.operand if isinstance(default, ast.UnaryOp) else default, "value", None)
        uses = [use for _, use in self._uses(name)] if isinstance(literal, (int, float)) else []
        if any(isinstance(use, (ast.Attribute, ast.Starred)) or _tests_type(use) for use in uses):
            return ""
        needing = [use for use in uses if isinstance(use, (ast.BinOp, ast.AugAssign)) or self._is_unseen(use)]
        if not needing or self.is_tested_for_none(name):
            return ""
        if isinstance(literal, (bool, float)):
            return type(literal).__name__
        if any(isinstance(use, ast.Call) and syntax.last_name(use) == "range" for use in uses):
            return "int"
        is_counted = any(isinstance(use, (ast.Subscript, ast.Slice, ast.Call, ast.keyword, ast.Tuple)) for use in uses)
        return "float" if not is_counted and all(map(self._meets_tensor, needing)) else ""

    def _is_unseen(self, use: ast.AST) -> bool:
        call = self._parents[use] if isinstance(use, ast.keyword) else use
        return isinstance(call, ast.Call) and is_unseen(self._usage, call)


def is_unseen(usage: Usage, call: ast.Call) -> bool:
    """Tell whether nothing is known of the result of a call."""
    return any(value is UNKNOWN or type(value) is Untyped for value in usage.values.get(call, ()))


def is_array(value: Value) -> bool:
    return isinstance(value, Untyped) and getattr(value.device, "holds_array", False) and not is_no_tensor(value)


def is_no_tensor(value: Value) -> bool:
    """Tell whether the code takes a part of a value that no tensor has: an item by name, or some other attribute."""
    keys = value.parts if isinstance(value, Untyped) else ()
    return any(isinstance(key, tuple) or (isinstance(key, str) and not _is_of_tensors(key)) for key in keys)


def _is_of_numpy(value: Value) -> bool:
    return isinstance(value, Array) or (isinstance(value, Ref) and value.name.partition(".")[0] == "numpy")


def _is_of_tensors(attribute: str) -> bool:
    return attribute.startswith("<") or attribute in _OF_TENSORS or table.operation(f"Tensor.{attribute}") is not None


def _tests_type(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and syntax.last_name(node) in ("isinstance", "is_tensor", "type")
