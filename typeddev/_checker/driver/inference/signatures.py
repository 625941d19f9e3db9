"""Decide each function's signature from its summary and from the signatures of those that it calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from typeddev._checker.driver.inference import facts
from typeddev._checker.driver.inference.call_graph import CallGraph
from typeddev._checker.driver.inference.facts import (
    RETURN,
    WRITTEN,
    Devices,
    FunctionFacts,
    ParameterFacts,
    Proposal,
    Proposed,
    ResultType,
    Type,
    ValueKind,
)
from typeddev._checker.report import Span

MEETS_FIXED = "it meets a tensor on a fixed device"
_DEV, _CPU = Type("Dev"), Type("Cpu")
_PLACED = (ValueKind.TENSOR, ValueKind.HOLDER, ValueKind.DEVICE)


def propose(summaries: Iterable[FunctionFacts], barred: Mapping[Span, str], is_scripted: bool) -> list[Proposal]:
    """Propose all signatures in one pass. `barred` has functions that must stay as they are, each with the reason.

    If the code `is_scripted`, a function that TorchScript may compile gets only types that it can read.
    """
    graph = CallGraph(summaries)
    done: dict[Span, _Signature] = {}
    for summary in graph.order:
        if summary.name:
            done[summary.span] = _Signature(graph, summary, done, barred.get(summary.span, ""), is_scripted)
    return sorted((each.proposal for each in done.values()), key=lambda each: each.span)


class _Groups:
    """Devices that must be one, as disjoint sets."""

    def __init__(self) -> None:
        self._sets: dict[int, set[int]] = {}
        self._fixed: list[tuple[int, int]] = []

    def tie(self, devices: Devices) -> None:
        """Tie devices together. A fixed one is noted, and ties nothing to what else meets it."""
        free = [self._sets.setdefault(each, {each}) for each in devices if each not in facts.FIXED]
        if free:
            largest = max(free, key=len)
            for other in (each for each in free if each is not largest):
                largest |= other
                self._sets.update(dict.fromkeys(other, largest))
            self._fixed += [(next(iter(largest)), each) for each in facts.FIXED if each in devices]

    def of(self, devices: Iterable[int]) -> set[int]:
        """Return these devices and all that they meet, directly or not."""
        found = {each for device in devices if device not in facts.FIXED for each in self._sets.get(device, (device,))}
        return found | {fixed for device, fixed in self._fixed if device in found}


class _Signature:
    def __init__(
        self, graph: CallGraph, summary: FunctionFacts, done: Mapping[Span, _Signature], barred: str, is_scripted: bool
    ) -> None:
        self._graph, self._summary, self._done, self._is_scripted = graph, summary, done, is_scripted
        self._kinds = {each.name: graph.kinds[summary.span, each.name] for each in summary.parameters}
        self._groups, self._moved = _Groups(), set(summary.moved)
        self._left: dict[str, str] = {}
        self.places: dict[str, Type] = {}
        self.moves: set[str] = set()  # the parameters that may be anywhere
        self.result: list[Type | None] = []
        self._tie()
        self._on_dev = self._place()
        slots = [slot for each in summary.parameters if each.name in self.places and (slot := self._slot(each))]
        slots += filter(None, [self._result_slot()] if slots or summary.home else ())
        slots += self._numbers() if slots else ()
        if summary.has_contract:
            slots, self._left = [], {}
            self.places = {each.name: _DEV for each in summary.parameters if each.place == _DEV.name}
        elif obstacle := barred or summary.obstacle:
            tensors = [name for name, kind in self._kinds.items() if kind is ValueKind.TENSOR]
            slots, self._left, self.result = [], dict.fromkeys(tensors, obstacle), []
        self.proposal = Proposal(
            summary.span, summary.name, tuple(slots), self._left, bool(summary.home), summary.may_be_scripted
        )

    def _tie(self) -> None:
        summary = self._summary
        for devices in (*summary.meetings, *(each.devices for each in summary.parameters)):
            self._groups.tie(devices)
        for call in summary.calls:
            if callee := self._done.get(call.callee):
                together = [each.devices for each in call.arguments if callee.places.get(each.parameter) == _DEV]
                self._groups.tie(call.home.union(*together) - facts.ON_CPU if together else frozenset())
                self._moved.update(*(each.devices for each in call.arguments if each.parameter in callee.moves))

    def _place(self) -> set[int]:
        """Give `Dev` to whatever may have to be beside the module or the result, and return those devices."""
        summary, groups = self._summary, self._groups
        shown = [each for each in summary.parameters if self._kinds[each.name] in _PLACED]
        shown = [each for each in shown if not self._is_settled(each)]
        staying = [each for each in shown if not groups.of(each.devices) & self._moved]
        on_dev = groups.of(summary.home)
        if not on_dev:
            leading = [each for each in shown if groups.of(each.devices) & groups.of(summary.returned)]
            tensors = [each for each in (*staying, *shown) if self._kinds[each.name] is not ValueKind.DEVICE]
            on_dev = groups.of(next((each.devices for each in (*leading, *tensors)), ()))
        passed = {argument.source for call in summary.calls for argument in call.arguments}
        has_own = any(each.devices & on_dev for each in shown)
        for each in staying:
            group = groups.of(each.devices)
            is_used = len(group) > len(each.devices) or group & summary.returned or each.name in passed
            if (
                is_used
                or each.kind is ValueKind.NUMBER
                or each.is_stepped
                or summary.is_stub
                or not (has_own or self._kinds[each.name] is ValueKind.DEVICE)
            ):
                on_dev |= group
                self.places[each.name] = _DEV
        for each in summary.parameters:
            if each.name in self._left or each.name in self.places:
                continue
            if each.devices & on_dev and self._kinds[each.name] is not ValueKind.NUMBER:
                self.places[each.name] = _DEV
            elif groups.of(each.devices) & self._moved:
                self.moves.add(each.name)
        return on_dev - set(facts.FIXED)

    def _is_settled(self, parameter: ParameterFacts) -> bool:
        """Place a parameter that the body or an override keeps from being on `Dev`, or say why it is left."""
        summary, name = self._summary, parameter.name
        group = self._groups.of(parameter.devices)
        fixed = group & {facts.CPU, facts.GPU}
        heirs = ((self._done.get(span), own) for span, own in self._graph.counterparts(summary, parameter))
        if parameter.devices & summary.on_cpu and not summary.has_finding:
            self.places[name] = _CPU
        elif parameter.devices & summary.on_cpu:  # `Cpu` would silence the finding, and it may be a bug
            self._left[name] = 'the body needs it on the CPU, which "typeddev check" may report'
        elif fixed:
            self._left[name] = MEETS_FIXED
        elif any(heir and heir.places.get(own, _DEV) != _DEV for heir, own in heirs):
            self._left[name] = "an override needs it on a fixed device"
        return name in self.places or name in self._left

    def _slot(self, parameter: ParameterFacts) -> Proposed | None:
        name, place, kind = parameter.name, self.places[parameter.name], self._kinds[parameter.name]
        given = [argument for _, argument in self._graph.arguments.get((self._summary.span, name), ())]
        passed = self._graph.passed((self._summary.span, name))
        # A CPU tensor with no dimensions goes with any other, and so do CPU indices.
        host = [
            each for each in given if each.kind is ValueKind.TENSOR and each.devices and each.devices <= facts.ON_CPU
        ]
        is_index = bool(host and parameter.devices) and parameter.devices <= self._summary.indices
        is_mixed = place == _DEV and (is_index or any(each.is_scalar for each in host))
        others = [Type("Tensor" if is_index else "Scalar", (_CPU,))] if is_mixed else []
        if self._is_scripted and self._summary.may_be_scripted:
            if parameter.is_array and not passed & {ValueKind.HOLDER, ValueKind.OTHER}:
                kind = ValueKind.TENSOR  # as TorchScript has it
            if others or not (parameter.written or kind in (ValueKind.TENSOR, ValueKind.DEVICE)):
                self._left.update({name: "TorchScript could not read its annotation"} if kind in _PLACED else {})
                return None
        if parameter.leaves:
            types = ((leaf.span, _union(Type(leaf.name, (place,)), *others)) for leaf in parameter.leaves)
            return Proposed(name, replacements=tuple(types))
        if parameter.written:
            return Proposed(name, replacements=((parameter.written, Type("On", (WRITTEN, place))),))
        if kind is ValueKind.DEVICE:
            whole = Type("DeviceLike", (place,))
        elif kind is ValueKind.TENSOR:
            is_number = parameter.kind is ValueKind.NUMBER or (ValueKind.NUMBER in passed and not self._is_scripted)
            whole = _union(Type("Tensor", (place,)), *others, *[Type("float")] * is_number)
        else:
            return Proposed(name, Type("On", (Type("Any"), place)))
        may_be_none = not self._is_scripted and (parameter.is_tested_for_none or ValueKind.NONE in passed)
        return Proposed(name, Type("Optional", (whole,)) if parameter.is_optional or may_be_none else whole)

    def _numbers(self) -> Iterator[Proposed]:
        for each in self._summary.parameters:
            passed = self._graph.passed((self._summary.span, each.name)) - {ValueKind.UNKNOWN}
            is_number = self._kinds[each.name] is ValueKind.NUMBER and passed <= {ValueKind.NUMBER}
            if each.number and is_number:
                yield Proposed(each.name, Type(each.number))

    def _result_slot(self) -> Proposed | None:
        summary = self._summary
        heirs = [self._done.get(each.span) for each in self._graph.heirs[summary.span]]
        types = [self._result_type(each) for each in summary.results]
        if summary.is_stub and not heirs:
            return None
        if any(heir is None or heir.result != types for heir in heirs):
            return None  # an override would inherit a result that it may not give
        self.result = types
        replaced = [(each.span, found) for each, found in zip(summary.results, types, strict=True) if each.span]
        if not replaced:
            return Proposed(RETURN, types[0]) if any(types) else None
        if not all(types):
            self._left[RETURN] = "the checker cannot tell which device it is on"
        return (
            Proposed(RETURN, replacements=tuple((span, each) for span, each in replaced if each))
            if any(types)
            else None
        )

    def _result_type(self, result: ResultType) -> Type | None:
        if result.parts:
            parts = [found for each in result.parts if (found := self._result_type(each))]
            return Type(result.name, tuple(parts)) if len(parts) == len(result.parts) else None
        # Beside a result on `Dev`, one that is made without a device is an omission, and the annotation shows it.
        chosen = result.devices - {facts.DEFAULT}
        if (chosen and chosen <= self._on_dev) or (self._summary.is_stub and self._on_dev):
            return Type(result.name, (_DEV,))
        return Type(result.name, (_CPU,)) if result.devices == {facts.CPU} else None


def _union(*members: Type) -> Type:
    return members[0] if len(members) == 1 else Type("Union", members)
