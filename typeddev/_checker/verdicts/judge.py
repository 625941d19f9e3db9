"""The one place that decides whether an obligation holds. Findings, proofs and coverage all come from its verdicts."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from typeddev._checker.domain import conditions, devices, lattice
from typeddev._checker.domain.conditions import Condition
from typeddev._checker.domain.devices import (
    CPU,
    CUDA,
    META,
    UNREACHED,
    AbstractDevice,
    ConcreteDevice,
    DeviceVariable,
    Evidence,
    InferredDevice,
    concrete,
)
from typeddev._checker.domain.lattice import Alternative, OneOf
from typeddev._checker.domain.values import Tensor
from typeddev._checker.engine.obligations import Named, Obligation, Operand, Rule
from typeddev._checker.source import syntax
from typeddev._checker.verdicts import worlds
from typeddev._rules import backends
from typeddev._rules.model import Role

MAX_OPERANDS = 48
MAX_DOUBTS = 12  # pairs that are weighed to word a gap, where any one of them would make it


class Status(IntEnum):
    PROVED = auto()
    UNKNOWN = auto()  # some device is not known well enough
    SUSPECT = auto()  # it fails for some placement, but the program may never reach it so
    VIOLATED = auto()


class Side(NamedTuple):
    """One of the devices that an operand may be on."""

    role: Role
    tensor: Tensor
    alternative: Alternative
    named: Named = Named()

    @property
    def device(self) -> AbstractDevice:
        return self.alternative.device


class Verdict(NamedTuple):
    status: Status
    sides: tuple[Side, ...] = ()  # those that decide it, in the order of the operands
    inferred: InferredDevice | None = None  # the device whose evidence it rests on


_PROVED = Verdict(Status.PROVED)
_WIDE = frozenset({"float64", "double", "complex128", "cdouble"})
_ON_CPU = frozenset({"cpu"})


class Entry(NamedTuple):
    """What the judge knows of the entry point that recorded some obligations."""

    is_annotated: bool  # it has a device signature
    meets_contracts: bool  # it holds some value to a device annotation
    on_host: frozenset[AbstractDevice]  # the devices that it needs to be the CPU

    @classmethod
    def of(cls, recorded: Sequence[Obligation], is_annotated: bool) -> Entry:
        needs = (operand.tensor.device for each in recorded if _needs_cpu(each) for operand in each.operands)
        on_host = frozenset(device for each in needs for device in lattice.members(each))
        return cls(is_annotated, any(each.is_declared for each in recorded), on_host)

    def answers_for(self, obligation: Obligation) -> bool:
        """Tell whether the entry point's own signature promises that an obligation holds."""
        return self.is_annotated and not obligation.is_proved_apart


def _needs_cpu(obligation: Obligation) -> bool:
    """Tell whether an operation runs only on the CPU, or has an operand that the code sends there in so many words."""
    if obligation.is_met or obligation.rule is not Rule.MEET:
        return obligation.rule is Rule.ON_CPU
    sent = (each.tensor for each in obligation.operands if each.tensor.device is CPU and each.role is Role.SAME)
    return any(tensor.origin and tensor.origin.names_cpu for tensor in sent)


def is_gap(obligation: Obligation, verdict: Verdict, entry: Entry) -> bool:
    """Decide whether a proof needs an obligation that was not proved.

    An annotated function needs all of its own. Any other code needs those that annotations demand of it, and the
    presumptions that their values may rest on. An annotated callee has a proof of its own, which does not cover a
    clash with the state that this caller's object is in.
    """
    if obligation.is_proved_apart:
        return verdict.status is Status.SUSPECT and all(lattice.is_exact(side.device) for side in verdict.sides)
    return entry.is_annotated or obligation.is_declared or (obligation.is_lasting and entry.meets_contracts)


def may_be_reported(obligation: Obligation, entry: Entry) -> bool:
    """Tell whether any verdict on an obligation could be a finding or a gap. Most need no judging."""
    if obligation.is_met:
        return False
    if obligation.rule is not Rule.MEET:
        return True
    if not obligation.is_proved_apart and (entry.is_annotated or obligation.is_declared or obligation.is_lasting):
        return True
    if obligation.condition and obligation.condition.informative:
        return True  # a test may place an operand
    given = {device for _, tensor in obligation.operands for device in lattice.members(tensor.device)}
    return any(lattice.is_exact(one) or any(is_left_behind(one, other) for other in given) for one in given)


def judge(obligation: Obligation, backend: str, entry: Entry) -> Verdict:
    """Decide whether an obligation holds on a machine with the CPU and one kind of GPU."""
    rule, operands = obligation.rule, obligation.operands
    if obligation.is_met:
        return _PROVED
    if rule is Rule.STATED or rule is Rule.PRESUMED:
        return Verdict(Status.VIOLATED if rule is Rule.STATED else Status.UNKNOWN)
    case = _Case(obligation, backend, entry.answers_for(obligation))
    sides = list(map(case.sides, operands, obligation.names or itertools.repeat(Named())))
    if rule is Rule.SUPPORTED:
        return _worst(map(case.supported, sides[0]))
    if rule is Rule.ON_CPU:
        return _worst(case.pair(side._replace(role=Role.SAME), _HOST) for side in sides[0])
    if rule is Rule.FITS:
        return _worst(min((case.fits(side, each) for each in sides[1]), key=_status) for side in sides[0])
    distinct: dict[object, list[list[Side]]] = {}  # two of a sort tell all that more would
    for (role, tensor), each in zip(operands, sides, strict=True):
        alike = distinct.setdefault((role, tensor.device, tensor.rank), [])
        alike += [each] if len(alike) < 2 else []
    pairs = itertools.combinations([each for alike in distinct.values() for each in alike][:MAX_OPERANDS], 2)
    verdicts = (case.pair(a, b) for first, second in pairs for a in first for b in second)
    is_gap_anyway = obligation.is_presumption and not obligation.is_proved_apart
    doubts = (each for each in verdicts if each.status is not Status.PROVED)
    verdict = _worst(itertools.islice(doubts, MAX_DOUBTS if is_gap_anyway else None))
    return verdict if len(distinct) * 2 <= MAX_OPERANDS else _worst([verdict, Verdict(Status.UNKNOWN)])


_HOST = Side(Role.SAME, Tensor(CPU), Alternative(CPU))


def _status(verdict: Verdict) -> tuple[Status, Evidence]:
    return verdict.status, lattice.evidence(verdict.inferred) if verdict.inferred else Evidence.PICKED


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_status, default=_PROVED)


class _Case:
    def __init__(self, obligation: Obligation, backend: str, is_promised: bool) -> None:
        self.obligation = obligation
        self.is_promised = is_promised  # by a signature, so that it must hold on every path
        self.backend = backend
        self.tested = conditions.about_devices(obligation.condition)
        self.facts = [fact for condition in reversed(self.tested) for fact in condition.facts]

    def sides(self, operand: Operand, named: Named) -> list[Side]:
        role, tensor = operand
        return [Side(role, tensor, each, named) for each in lattice.narrowed(tensor.device, tensor.origin, self.facts)]

    def _possible(self, side: Side, met: Iterable[Condition]) -> frozenset[str]:
        facts = [*self.facts, *(fact for condition in met for fact in condition.facts)]
        return worlds.possible(side.device, facts, self.backend)

    def fits(self, side: Side, declared: Side) -> Verdict:
        among = declared.device
        if not isinstance(among, DeviceVariable) or among.name:
            return self.pair(side, declared)
        if side.device is UNREACHED:
            return _PROVED
        outside = [
            name
            for name in self._possible(side, side.alternative.conditions)
            if not lattice.is_subset(concrete(name), among)
        ]
        is_known = lattice.is_exact(side.device)
        if not outside and (is_known or self.facts or side.alternative.conditions):
            return _PROVED
        kinds = set(map(devices.kind_of, devices.options(among) or ()))
        is_wrong = lattice.must_differ(side.device, among) or any(devices.kind_of(n) not in kinds for n in outside)
        status = self._if_reached(side, declared) if is_known and is_wrong else Status.UNKNOWN
        return Verdict(status, (side, declared))

    def pair(self, a: Side, b: Side) -> Verdict:
        x, y = a.device, b.device
        if UNREACHED in (x, y) or lattice.must_be_same(x, y) or self._are_exclusive(a, b):
            return _PROVED
        met = a.alternative.conditions | b.alternative.conditions
        first, second = self._possible(a, met), self._possible(b, met)
        at_worst = [int(not side.tensor.rank.is_scalar) for side in (a, b)]
        if not worlds.refused((a.role, first, at_worst[0]), (b.role, second, at_worst[1])):
            return _PROVED
        refused = worlds.refused(_at_best(a, first), _at_best(b, second))
        if not refused or x is y or a.tensor.device is b.tensor.device:
            return Verdict(Status.UNKNOWN, (a, b))
        if x is devices.SAVED and devices.is_type_variable(y) and self.obligation.is_declared:
            return Verdict(self._if_reached(a, b), (a, b))
        if lattice.is_exact(x) and lattice.is_exact(y):
            is_meta = META in (x, y) and not (self.obligation.is_declared or self.is_promised)
            differ = not is_meta and self._differ(x, y, refused)
            return Verdict(self._if_reached(a, b) if differ else Status.UNKNOWN, (a, b))
        if is_left_behind(x, y) or is_left_behind(y, x):
            behind, moved = (a, b) if is_left_behind(x, y) else (b, a)
            behind = behind._replace(tensor=behind.tensor.ranked(behind.tensor.rank.presumed))
            is_refused = worlds.refused(_at_best(behind, _ON_CPU), _at_best(moved, frozenset((self.backend,))))
            return Verdict(self._if_reached(a, b) if is_refused else Status.UNKNOWN, (a, b))
        inferred, other = (x, y) if isinstance(x, InferredDevice) else (y, x)
        if not isinstance(inferred, InferredDevice):
            return Verdict(Status.UNKNOWN, (a, b))
        if other is CPU:
            return self._against_cpu(a, b, inferred)
        is_one_gpu = isinstance(other, ConcreteDevice) and other.name != other.kind
        return Verdict(Status.VIOLATED if is_one_gpu and self.obligation.varies else Status.UNKNOWN, (a, b))

    def _are_exclusive(self, a: Side, b: Side) -> bool:
        """Tell whether two alternatives cannot occur together."""
        if a.tensor.device is b.tensor.device and a.tensor.device.extent:
            return a.tensor.device.extent.is_open
        if a.tensor.device.is_plural or b.tensor.device.is_plural:
            return False
        is_one_value = a.tensor.device is b.tensor.device and lattice.is_exact(a.tensor.device)
        return is_one_value or conditions.contradict(a.alternative.conditions, b.alternative.conditions)

    def _differ(self, x: AbstractDevice, y: AbstractDevice, refused: list[tuple[str, str]]) -> bool:
        """Tell whether two fixed or declared devices surely clash.

        Two GPUs of one kind differ only if the code says so.
        """
        if any(devices.kind_of(first) != devices.kind_of(second) for first, second in refused):
            return True
        if lattice.must_differ(x, y) or (devices.is_type_variable(x) and devices.is_type_variable(y)):
            return True
        other = y if x is CUDA else x if y is CUDA else None
        files = [self.obligation.file, *(call.file for call in self.obligation.calls)]
        is_first = not any(file.sets_current_gpu for file in files) and not self.is_promised
        return is_first and isinstance(other, ConcreteDevice) and other.name != "cuda:0"

    def _against_cpu(self, a: Side, b: Side, inferred: InferredDevice) -> Verdict:
        is_tensor = inferred.holds_tensor or (inferred.holds_array and self.obligation.rule is not Rule.ON_CPU)
        if not is_tensor:
            return Verdict(Status.UNKNOWN, (a, b))
        return Verdict(self._if_reached(a, b), (a, b), inferred)

    def _if_reached(self, a: Side, b: Side) -> Status:
        """Judge two alternatives that clash: VIOLATED, unless the tests around them may keep them apart."""
        obligation, path = self.obligation, conditions.since(self.obligation.condition)
        first, second = (_deciding(side) for side in (a, b))
        is_exact = lattice.is_exact(a.device) and lattice.is_exact(b.device)
        ways = first | second | (a.alternative.witness | b.alternative.witness if is_exact else first)
        ways |= _implied([*ways, *path]) if is_exact else first
        if conditions.may_contradict(ways, [*ways, *path]):
            return Status.SUSPECT
        if not self.is_promised and any(self._is_for_other_inputs(each) for each in (*path, *first, *second)):
            return Status.SUSPECT
        is_inferred = not is_exact
        is_fixed = not (first or second) and all(isinstance(side.device, ConcreteDevice) for side in (a, b))
        if not is_fixed and any(
            self._may_mean_cpu(each, is_inferred) for each in (*path, *self.tested, *first, *second)
        ):
            return Status.SUSPECT
        for side, other in ((a, b), (b, a)):
            is_told = any(fact.device is other.device for each in side.alternative.conditions for fact in each.facts)
            is_declared = obligation.is_declared or self.is_promised or devices.is_type_variable(other.device)
            if _is_tentative(side) and not is_told and (is_inferred or not is_declared):
                return Status.SUSPECT
        return Status.VIOLATED

    def _is_for_other_inputs(self, condition: Condition) -> bool:
        """Tell whether a condition selects inputs other than this caller's.

        A callee's branch for one dtype, or for what is no tensor, is presumably not the one that its caller takes.

        A test of an attribute's type narrows nothing, so its branch cannot be trusted either.
        """
        node = condition.test.node
        if condition.excludes_tensors:
            return bool(self.obligation.calls) or isinstance(syntax.argument(node, 0), ast.Attribute)
        is_sole = condition.outcome and not isinstance(getattr(node, "op", None), ast.Or)
        return bool(self.obligation.calls) and is_sole and "dtype" in condition.test.subjects

    def _may_mean_cpu(self, condition: Condition, is_inferred: bool) -> bool:
        """Tell whether a condition may tell that there is no GPU in play. Inferred devices are presumably alike."""
        test = condition.test
        if test.is_about_devices and not condition.facts:
            return True
        return is_inferred and (
            _rules_out(condition, self.backend) if condition.facts else test.gpu_outcome == (not condition.outcome)
        )

    def supported(self, side: Side) -> Verdict:
        """Judge whether the backend supports an operation.

        Only MPS lacks anything, and the obligation was recorded because it does.
        """
        obligation, device = self.obligation, side.device
        if obligation.lacks == "device":
            return Verdict(Status.VIOLATED, (side,)) if self.backend == "mps" else _PROVED
        wide = [met for name, met in side.tensor.dtype.names.items() if name in backends.get("mps").missing_dtypes]
        for met in wide if obligation.lacks == "dtype" else [frozenset[Condition]()]:
            met |= side.alternative.conditions
            if "mps" not in self._possible(side, met) or not lattice.evidence(device):
                continue
            if obligation.lacks == "kernel" and not getattr(device, "holds_tensor", True):
                continue
            if any(
                not _WIDE.isdisjoint(each.test.subjects) for each in (*conditions.since(obligation.condition), *met)
            ):
                continue  # the code keeps a dtype that some tensor has already
            tests = (*self.tested, *met)
            if not any(_rules_out(each, "mps") or (each.test.is_about_devices and not each.facts) for each in tests):
                return Verdict(Status.VIOLATED, (side,), device if isinstance(device, InferredDevice) else None)
        return _PROVED


def _at_best(side: Side, among: frozenset[str]) -> tuple[Role, frozenset[str], int]:
    """Describe an operand with as few dimensions as it may have. An index without any may be read as a number."""
    rank = side.tensor.rank
    if side.role is Role.INDEX:
        return (Role.INDEX if rank.presumed else Role.FREE), among, 1
    return side.role, among, min(rank.least, 1)


def is_left_behind(device: AbstractDevice, other: AbstractDevice) -> bool:
    """Tell whether the code moves things to the other device, and leaves out what is on the first."""
    if not isinstance(device, InferredDevice) or not device.holds_tensor:
        return False
    if device.stays_behind:  # unless the code asks where it is
        return device.evidence < Evidence.SHOWN and lattice.may_be_gpu(other) and getattr(other, "holds_tensor", True)
    return device.is_unpacked and getattr(device.parent, "parts_moved_to", None) is other


def _deciding(side: Side) -> frozenset[Condition]:
    """Return the conditions of an alternative, unless the others would do no better."""
    if isinstance(side.device, InferredDevice) and not lattice.is_placed(side.tensor.device):
        return frozenset()
    return side.alternative.conditions


def _is_tentative(side: Side) -> bool:
    """Tell whether the code may have chosen this alternative on purpose.

    A choice among inferred devices, as in `device or x.device`, is no reason to hope for the CPU.
    """
    is_among_inferred = all(isinstance(each, InferredDevice) for each in lattice.members(side.tensor.device))
    return side.alternative.is_tentative and not is_among_inferred


def _implied(met: Iterable[Condition]) -> frozenset[Condition]:
    """List the conditions that some device tests imply.

    A test of a device that was chosen by earlier tests tells how those came out.
    """
    facts = (fact for condition in met for fact in condition.facts if isinstance(fact.device, OneOf))
    return frozenset(
        c for fact in facts for each in lattice.narrowed(fact.device, None, [fact]) for c in each.conditions
    )


def _rules_out(condition: Condition, kind: str) -> bool:
    return any(isinstance(f.target, frozenset) and (kind in f.target) != f.holds for f in condition.facts)
