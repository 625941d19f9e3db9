"""Put a step of the checked code to the rules on waits, in terms of the devices that its values may be on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from typeddev._checker.domain import conditions, lattice
from typeddev._checker.domain.conditions import Condition
from typeddev._checker.domain.values import (
    FALSE,
    NONE,
    Args,
    Array,
    Const,
    Number,
    Opaque,
    Seq,
    Shape,
    Slice,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    cases,
    constant,
    is_plain,
    unwrap,
)
from typeddev._checker.pytorch import overloads
from typeddev._checker.verdicts import worlds
from typeddev._checker.waits import indices
from typeddev._rules import waits
from typeddev._rules.model import Role
from typeddev._rules.waits import CPU, META, Assigned, Data, Effects, Index, Special

_GPU = "cuda:0"
_NOT_KNOWN = META  # nothing waits for it, or for a copy to or from it


class Steps:
    """The steps at one place in the code, which `path` leads to. Their waits gather in `effects`."""

    def __init__(self, path: Condition | None, backend: str, release: str | None) -> None:
        self.effects = Effects(release)
        self._backend = backend
        self._facts = [fact for each in reversed(conditions.about_devices(path)) for fact in each.facts]

    def _device(self, value: Value) -> str:
        """Say where a value is, if it is a tensor: on a GPU if it may be, and on the CPU if it must be."""
        held = unwrap(value)
        if not (isinstance(held, Tensor) or type(held) is Untyped):
            return _NOT_KNOWN
        found: set[str] = set()
        for each in lattice.narrowed(held.device, None, self._facts):
            facts = [*self._facts, *(fact for condition in each.conditions for fact in condition.facts)]
            possible = worlds.possible(each.device, facts, self._backend)
            if any(map(waits.is_accelerator, possible)) and (lattice.evidence(each.device) or CPU not in possible):
                return _GPU
            found |= possible
        return CPU if found == {CPU} else _NOT_KNOWN

    def _tensors(self, values: Iterable[Value]) -> list[Data]:
        return [Data(self._device(each)) for each in _flattened(values) if is_tensor(each)]

    def read(self, values: Iterable[Value]) -> None:
        """Read each tensor among some values as a number."""
        self.effects.read(self._tensors(values))

    def download(self, values: Iterable[Value]) -> None:
        """Copy each tensor among some values to the CPU."""
        for data in self._tensors(values):
            self.effects.copy(data, CPU)

    def test(self, value: Value) -> None:
        """Take the truth of a value."""
        self.read([value] if is_tensor(value) else [])

    def select(self, container: Value, index: Value) -> None:
        """Follow `container[index]`."""
        if is_tensor(container):
            self.effects.select(self._device(container), self._index(index))
        elif not isinstance(unwrap(container), Untyped) or isinstance(index, Slice):
            self.effects.read(self._index(index).numbers)
        else:
            self.effects.select(self._device(container), self._index(index)._replace(sequences=()))

    def store(self, container: Value, index: Value, value: Value) -> None:
        """Follow `container[index] = value`."""
        tensor, described = as_tensor(container), self._index(index)
        if tensor is None or not (is_tensor(container) or described.tensors):
            return
        device, parts = self._device(container), _parts(index)
        if described.tensors or described.sequences:
            stored = self._stored(value)
            is_fill = stored.is_lone and stored.data.device == CPU and len(described.tensors) == 1
            if is_fill and not any(map(indices.is_positions, parts)):  # it may be a mask, and then nothing waits
                described = described._replace(tensors=[Data(device, is_mask=True)])
            self.effects.put(device, described, stored)
        else:
            is_element = all(isinstance(part, Number) or type(constant(part)) is int for part in parts)
            is_element = is_element and len(parts) >= tensor.rank.least and (len(parts) > 1 or tensor.rank.is_flat)
            self.effects.assign(device, described, self._stored(value), not is_element)

    def _index(self, index: Value) -> Index:
        tensors, sequences, numbers = list[Data](), list[Data](), list[Data]()
        for part in _parts(index):
            if isinstance(part, Slice):
                numbers += self._tensors(part.bounds)
            elif isinstance(part, Tensor) and part.rank.is_scalar:
                numbers.append(Data(self._device(part)))
            elif is_tensor(part) or (isinstance(part, Untyped) and indices.is_mask(part)):
                tensors.append(Data(self._device(part), is_mask=indices.is_mask(part)))
            elif isinstance(part, Array) or (isinstance(part, Seq) and part.kind == "list" and _is_data(part)):
                sequences.append(Data(CPU))
        return Index(tensors, sequences, numbers)

    def _stored(self, value: Value) -> Assigned:
        held = unwrap(value)
        if isinstance(held, (Const, Number)):
            return Assigned(Data(CPU), True, True, True)
        tensor = as_tensor(held) if is_tensor(held) else None
        if tensor is None:  # it may be a number, so it is taken for the kind that waits least
            return Assigned(Data(CPU, nbytes=0), False, True, True)
        device, rank = self._device(held), tensor.rank
        return Assigned(Data(device), False, not rank.presumed, rank.is_scalar or rank.is_lone)

    def call(self, name: str, args: Args, result: Value) -> None:
        """Follow a call of an operation or a layer of the rule table. A method's receiver is its first argument."""
        verb = name.rpartition(".")[2]
        special, first = waits.SPECIAL.get(verb), args.get(0) or NONE
        if special is Special.MOVES:
            target = CPU if verb == "cpu" else self._device(result)
            self.effects.copy(Data(self._device(first)), target, _blocks(args))
        elif special is Special.COPIES_INTO:
            self.effects.copy(Data(self._device(args.get(1, "other") or NONE)), self._device(first), _blocks(args))
        elif special is Special.CONVERTS:
            self._convert(verb, args.get(int(name.startswith("Tensor.")), "data") or NONE, result)
        elif special is Special.READS_NUMBER:
            self.effects.read([Data(self._device(first))])
        elif special is Special.READS_ALL:
            if verb != "numpy" or "force" in args.keywords:  # otherwise it raises
                self.effects.copy(Data(self._device(first)), CPU)
        elif special is Special.PUTS:
            index, value = args.get(1, "indices") or NONE, args.get(2, "values") or NONE
            index = Seq(tuple(_flattened([index])), True, "tuple")
            accumulates = (args.get(3, "accumulate") or FALSE) is not FALSE
            self.effects.put(self._device(first), self._index(index), self._stored(value), accumulates)
        elif special is not Special.NOTHING:
            self._by_rule(name, args)

    def _convert(self, verb: str, data: Value, result: Value) -> None:
        held = unwrap(data)
        if is_tensor(held):
            self.effects.copy(Data(self._device(held)), self._device(result))
            return
        self.read([held])
        if isinstance(held, (Seq, Array)):
            is_data = isinstance(held, Array) or bool(held.items.members)
        else:  # `new` takes sizes too, and `as_tensor` is often given a tensor
            is_data = verb in ("tensor", "new_tensor") or (verb != "new" and isinstance(held, (Const, Number, Shape)))
        self.effects.copy(Data(CPU, int(is_data)), self._device(result))

    def _by_rule(self, name: str, args: Args) -> None:
        plan = overloads.plan(name, args, args.values, at_worst=True)
        if plan is None:
            return
        given = [(param, args.values[at] if isinstance(at, int) else args.keywords[at]) for at, param in plan.slots]
        sure = [(param, value) for param, value in given if param.role is not Role.NUMBER or not may_be_number(value)]
        slots = [(param, data) for param, value in sure for data in self._tensors([value])]
        bound = [self._device(value) for param, value in given if param.role in (Role.SAME, Role.CPU_SCALAR)]
        bound += [data.device for param, data in slots if param.role in (Role.SAME, Role.ANY_SCALAR)]
        common = _GPU if _GPU in bound else CPU if set(bound) == {CPU} else _NOT_KNOWN
        arguments = {param.name: constant(value) for param, value in given}
        is_open = args.more is not None or args.more_keywords
        # Where an argument of unknown type leaves a choice of overloads, all of them must wait.
        is_waiting = all(
            waits.kernel_waits(each, arguments) and not (is_open and each.waits_without) for each in plan.fitting
        )
        self.effects.run(name.rpartition(".")[2], slots, common, is_waiting)


def is_tensor(value: Value) -> bool:
    """Tell whether a value is known to be a tensor, where it is not None."""
    held = unwrap(value)
    if isinstance(held, Tensor):
        return True
    if type(held) is not Untyped or held.names_device:
        return False
    return held.used_as_tensor or (held.is_tensor and bool(lattice.inferred(held.device)))


def may_be_number(value: Value) -> bool:
    """Tell whether a value is a number on some path, or nothing but its place shows it to be a tensor."""
    held = unwrap(value)
    if isinstance(held, Untyped):
        return not held.used_as_tensor
    is_total = isinstance(held, Tensor) and held.rank.may_be_number
    return is_total or any(is_plain(each) and each is not NONE for each in cases(value))


def _flattened(values: Iterable[Value], depth: int = 0) -> Iterator[Value]:
    for held in map(unwrap, values):
        if not isinstance(held, Seq):
            yield held
        elif depth < 3:
            yield from _flattened(held.items.members, depth + 1)


def _parts(index: Value) -> Sequence[Value]:
    held = unwrap(index)
    if isinstance(held, Seq) and (held.kind == "tuple" or any(isinstance(each, Slice) for each in held.items.members)):
        return list(map(unwrap, held.items.members))
    return [held]


def _is_data(sequence: Seq) -> bool:
    """Tell whether a list is one of positions. One that holds tensors or slices is read as a tuple."""
    members = list(_flattened([sequence]))
    return bool(members) and all(isinstance(each, (Number, Opaque)) or type(constant(each)) is int for each in members)


def _blocks(args: Args) -> bool:
    flags = [each for each in args.values[1:] if type(constant(each)) is bool]
    return not args.more_keywords and args.keywords.get("non_blocking", flags[0] if flags else FALSE) is FALSE
