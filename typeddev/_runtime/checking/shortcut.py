"""The fast path of a checked function: one condition that, when true, shows the whole contract to hold.

When it is false, or the signature is too rich for one, the tree of checks decides.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from typeddev._runtime.checking import checks
from typeddev._runtime.checking.checks import Check
from typeddev._runtime.checking.contract import MODULE, Contract
from typeddev._runtime.checking.violations import Where
from typeddev._runtime.checking.whole import ModuleOn


@dataclass
class Shortcut:
    """Fragments of source, in which `_td` is the wrapper's state and `_td_result` the function's result."""

    arguments: str = "True"
    result: str = "False"
    bindings: str = "{}"
    constants: dict[str, Any] = field(default_factory=dict)  # to be set on `_td`


def shortcut(contract: Contract, names: list[str]) -> Shortcut | None:
    writer = _Writer()
    # Optional arguments go last, when the required ones have bound their variables.
    ordered = sorted(contract.arguments, key=lambda argument: isinstance(argument.check, checks.OrNone))
    terms = [writer.term(argument.check, names[argument.position], argument.where) for argument in ordered]
    if None in terms or contract.checks_its_object:
        return None
    bindings = ", ".join(f"{key!r}: ({local}, {where!r})" for key, (local, where) in writer.bound.items())
    if contract.own_key is not None:
        bindings += f", {MODULE!r}: ({names[0]}, ())"
    result = "True" if contract.result is None else writer.term(contract.result, "_td_result", None)
    return Shortcut(" and ".join(map(str, terms)) or "True", result or "False", f"{{{bindings}}}", writer.constants)


class _Writer:
    def __init__(self) -> None:
        self.bound: dict[str, tuple[str, Where]] = {}
        self.constants: dict[str, Any] = {}

    def term(self, check: Check, value: str, where: Where | None) -> str | None:
        """A condition on the expression `value`. Given a `where`, it may bind a variable."""
        if isinstance(check, checks.OrNone):
            inner = self.term(check.inner, value, None)
            return inner and f"({value} is None or {inner})"
        if isinstance(check, checks.Positions):
            terms = [f"_td.type({value}) is _td.tuple and _td.len({value}) == {len(check.members)}"]
            for index, member in enumerate(check.members):
                term = member and self.term(member, f"{value}[{index}]", where and (*where, (index,)))
                if member and not term:
                    return None
                terms += [term] if term else []
            return " and ".join(terms)
        if isinstance(check, ModuleOn) and not check.spans:
            kind, device = self._constant(check.cls), f"_td.module_device({value})"
        elif type(check) is checks.TensorOn:
            kind, device = "_td.Tensor", f"{value}.device"
        else:
            return None
        placed = self._placed(check, device, where)
        return placed and f"_td.isinstance({value}, {kind}) and {placed}"

    def _placed(self, check: checks.Placed, device: str, where: Where | None) -> str | None:
        places, variables = check.spec.places, check.spec.variables
        if len(places) + len(variables) != 1:
            return None
        if places:
            kind, index = places[0]
            if index is not None or kind == "cpu":
                return f"{device} == {self._constant(torch.device(kind, index))}"  # type: ignore[arg-type]
            return f"{device}.type == {kind!r}" if isinstance(check, checks.TensorOn) else None
        if variables[0].key in self.bound:
            return f"{device} == {self.bound[variables[0].key][0]}"
        if where is None or variables[0].limits:
            return None
        local = f"_td_device{len(self.bound)}"
        self.bound[variables[0].key] = (local, where)
        return f"({local} := {device}) is not None"

    def _constant(self, value: object) -> str:
        name = f"constant{len(self.constants)}"
        self.constants[name] = value
        return f"_td.{name}"
