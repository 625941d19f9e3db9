"""Spell the device that a factory should have been given, from the variables that are in scope at the factory."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, InferredDevice, unknown
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import DeviceValue, Tensor, Untyped
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.source import ancestors, syntax
from typeddev._checker.source.ancestors import Chain


class DeviceName(NamedTuple):
    """An expression for a device: a variable that holds one, or the `.device` of a tensor."""

    holder: str  # such as "device", "x" or "self.weight"
    is_tensor: bool
    device: AbstractDevice

    @property
    def text(self) -> str:
        return f"{self.holder}.device" if self.is_tensor else self.holder


def at(origin: Origin, target: AbstractDevice, obligation: Obligation) -> DeviceName | None:
    """Return the best name for the target at a factory.

    A device variable comes first, and then a tensor that the factory or the failing operation names.
    """
    made = ancestors.chain(origin.file.tree, origin.node)
    if not made:
        return None
    nearby = syntax.nodes([origin.node, *use(origin, made, obligation)[-1:]])
    written = {ast.unparse(each) for each in nearby if isinstance(each, ast.Name) or _is_on_self(each)}
    names = [*_variables(origin, target, made), *_attributes(_class_of_self(made))]
    names.sort(key=lambda name: (name.device is not target, name.is_tensor, name.holder not in written))
    fitting = (name for name in names if _fits(name.device, target, not name.is_tensor or name.holder in written))
    return next((name for name in fitting if ancestors.is_bound(name.holder.partition(".")[0], made)), None)


def use(origin: Origin, made: Chain, obligation: Obligation) -> Chain:
    """Return the chain to the failing operation, or to the call that leads to it, in the factory's own function."""
    sites = [*((call.file, call.node) for call in obligation.calls), (obligation.file, obligation.node)]
    chains = (ancestors.chain(file.tree, node) for file, node in sites if file is origin.file)
    return next((chain for chain in chains if chain and ancestors.scope(chain) is ancestors.scope(made)), ())


def _is_on_self(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and bool(syntax.on_self(node))


def _variables(origin: Origin, target: AbstractDevice, made: Chain) -> Iterator[DeviceName]:
    sizes = {
        getattr(each, "id", "") for node in getattr(made[-1], "args", ()) for each in getattr(node, "elts", [node])
    }
    for name, value in (origin.in_scope or {}).items():
        if (isinstance(value, DeviceValue) and not value.is_kind) or (
            isinstance(value, Untyped) and value.names_device
        ):
            yield DeviceName(name, False, value.device)
        elif isinstance(value, Tensor):
            yield DeviceName(name, True, value.device)
        elif isinstance(value, Untyped) and not value.is_module and (value.is_tensor or value.device is target):
            # An input of `forward` is given the module's device whatever it is, so only its use shows a tensor.
            is_used = value.used_as_tensor or (name not in sizes and name in _operands(ancestors.scope(made)))
            yield from [DeviceName(name, True, value.device)] if is_used else ()


def _class_of_self(made: Chain) -> ast.ClassDef | None:
    """Return the class of the method around a node. In a constructor, attributes may not be set yet."""
    for owner, method in pairwise(made):
        if isinstance(owner, ast.ClassDef) and isinstance(method, syntax.FUNCTIONS) and method.name != "__init__":
            return owner if any(each.arg == "self" for each in method.args.args) else None
    return None


@lru_cache(maxsize=1)
def _attributes(owner: ast.ClassDef | None) -> list[DeviceName]:
    """Return `self.device` if the class uses it, and the class's parameters and buffers."""
    found = []
    for node in syntax.nodes([owner] if owner else []):
        match node:
            case ast.Attribute(ast.Name("self"), "device"):
                found.append(DeviceName("self.device", False, unknown()))
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], call) if syntax.last_name(call) == "Parameter":
                found.append(DeviceName(f"self.{name}", True, unknown()))
            case ast.Call(ast.Attribute(ast.Name("self"), "register_buffer"), [ast.Constant(str(name)), *_]):
                found.append(DeviceName(f"self.{name}", True, unknown()))
    return found


@lru_cache(maxsize=1)
def _operands(function: ast.AST) -> set[str]:
    """Return the variables that a function uses as it would a tensor, rather than as a flag or a size."""
    used: list[ast.expr] = []
    for node in syntax.nodes([function]):
        match node:
            case ast.Attribute(operand) | ast.Subscript(operand, ast.Tuple()) | ast.AugAssign(value=operand):
                used.append(operand)
            case ast.BinOp(left, _, right) if not (syntax.is_literal(left) or syntax.is_literal(right)):
                used += [left, right]
            case ast.Call(ast.Attribute(), given):
                used += [each for one in given for each in (one.elts if isinstance(one, ast.List) else [one])]
    return {each.id for each in used if isinstance(each, ast.Name)}


def _fits(device: AbstractDevice, target: AbstractDevice, is_at_hand: bool) -> bool:
    """Tell whether a device may stand for the target. For a name that is at hand, nothing need show that it does."""
    if device is target:
        return True
    if any(each is CPU or lattice.must_differ(each, target) for each in lattice.members(device)):
        return False
    if is_at_hand or (devices.options(device) and devices.options(target)):
        return True
    is_inferred = isinstance(device, InferredDevice) and device.holds_tensor and isinstance(target, InferredDevice)
    return is_inferred and lattice.may_be_gpu(device)
