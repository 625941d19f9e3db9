"""Which calls copy between devices, and which make the host wait for a GPU. The checker and the simulator ask here.

The rule table says so for most operations. This file has those whose waits depend on more than the overload.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from typeddev._rules.model import Overload, Param, Role

CPU, META = "cpu", "meta"


class Special(Enum):
    """What an operation does, where its rule does not tell."""

    MOVES = auto()  # copies its receiver to where its result is
    COPIES_INTO = auto()  # copies its argument to where its receiver is
    CONVERTS = auto()  # makes a tensor from Python data
    READS_NUMBER = auto()
    READS_ALL = auto()
    PUTS = auto()
    COMPARES = auto()  # waits, unless the shapes settle it
    NOTHING = auto()  # uses only the shape of its second tensor, or hands it on as it is


SPECIAL = {
    name: special
    for special, names in {
        Special.MOVES: "to cuda cpu xpu type type_as _to_copy",
        Special.COPIES_INTO: "copy_",
        Special.CONVERTS: "tensor as_tensor asarray new_tensor new",
        Special.READS_NUMBER: "item __bool__ __int__ __float__ __complex__ __index__ __repr__",
        Special.READS_ALL: "tolist numpy",
        Special.PUTS: "index_put index_put_",
        Special.COMPARES: "equal",
        Special.NOTHING: "expand_as view_as reshape_as resize_as_ is_set_to broadcast_tensors "
        "atleast_1d atleast_2d atleast_3d backward grad",
    }.items()
    for name in names.split()
}
CROSSING = frozenset({Role.NUMBER, Role.ANY_SCALAR, Role.FREE, Role.INDEX})  # such arguments may be read or copied
_READ_THEIR_VALUE = frozenset({"masked_fill", "index_fill"})
# Before it, the number in `x[0, 0] = 1` became a tensor on the host, and was copied over.
_FILLS_WITH_NUMBERS = (2, 15)


class Cause(Enum):
    """Why the host waits."""

    READ = auto()  # of a value
    MASK = auto()  # for the count of its true elements
    UPLOAD = auto()
    DOWNLOAD = auto()
    KERNEL = auto()  # the operation needs its input's values, as for the size of its result
    REQUEST = auto()  # the code calls `synchronize`


class Data(NamedTuple):
    """A tensor, or Python data on the CPU."""

    device: str
    nbytes: int = 1  # of a copy; for a mask, of the positions of its true elements
    is_mask: bool = False


class Index(NamedTuple):
    """What stands between square brackets."""

    tensors: Sequence[Data] = ()  # index tensors and masks
    sequences: Sequence[Data] = ()  # lists and arrays, which torch turns into tensors
    numbers: Sequence[Data] = ()  # tensors that are read as numbers


class Assigned(NamedTuple):
    """The value of an assignment through an index."""

    data: Data
    is_number: bool  # one of Python's
    is_scalar: bool  # it is no tensor with dimensions
    is_lone: bool  # it is no tensor of several elements


def is_accelerator(device: str) -> bool:
    """Tell whether the host can wait for a device."""
    return device not in (CPU, META)


def is_masked_fill(device: str, masks: list[bool], index_devices: list[str], value_is_on_cpu: bool) -> bool:
    """Tell whether torch turns the write of one element into `masked_fill_`."""
    return value_is_on_cpu and masks == [True] and index_devices == [device]


def kernel_waits(overload: Overload, arguments: Mapping[str, Any]) -> bool:
    """Tell whether the host waits when an overload runs on a GPU."""
    if not overload.waits_without:
        return overload.waits
    value = arguments.get(overload.waits_without)
    return value is None or (isinstance(value, int) and value < 0)


class Effects:
    """The copies and the wait of one call. `release` is torch's version, and None stands for the newest."""

    def __init__(self, release: str | None) -> None:
        self._release = release
        self.transfers: list[tuple[str, str, int]] = []  # source, target and bytes
        self.cause: Cause | None = None  # of the first wait

    def wait(self, cause: Cause) -> None:
        self.cause = self.cause or cause

    def copy(self, data: Data, target: str, blocking: bool = True) -> None:
        source = data.device
        if source != target and data.nbytes and META not in (source, target):
            self.transfers.append((source, target, data.nbytes))
            if blocking and CPU in (source, target):
                self.wait(Cause.UPLOAD if source == CPU else Cause.DOWNLOAD)

    def read(self, numbers: Iterable[Data]) -> None:
        """Read numbers. That is a wait and no transfer, so that a guard can tell `.item()` from `.cpu()`."""
        if any(is_accelerator(each.device) for each in numbers):
            self.wait(Cause.READ)

    def run(self, verb: str, slots: Iterable[tuple[Param, Data]], common: str, waits: bool) -> None:
        """Run an operation of the table on the `common` device. `waits` is what `kernel_waits` says of it."""
        for param, data in slots:
            if param.role is Role.NUMBER:
                self.read([data])
            elif verb.removesuffix("_") in _READ_THEIR_VALUE and param.name == "value":
                self.read([data])
                waits = False
            elif param.role is Role.ANY_SCALAR and verb != "where" and data.device != common:
                self.read([data])  # and passed to the kernel as a number
            elif param.role in CROSSING:
                self.copy(data, common)
        if waits and is_accelerator(common):
            self.wait(Cause.KERNEL)

    def select(self, device: str, index: Index) -> None:
        """Follow `x[index]`."""
        self.read(index.numbers)
        for part in index.tensors:
            if not part.is_mask:
                self.copy(part, device)
            elif is_accelerator(part.device):
                self.wait(Cause.MASK)
            else:
                self.copy(part, device, blocking=False)
        for sequence in index.sequences:
            self.copy(sequence, device)

    def put(self, device: str, index: Index, value: Assigned, accumulate: bool = False) -> None:
        """Follow `x[index] = value`, where the index holds a tensor or a sequence."""
        masks, devices = [part.is_mask for part in index.tensors], [part.device for part in index.tensors]
        is_one = value.is_lone and not accumulate and not index.sequences
        if is_one and is_masked_fill(device, masks, devices, value.data.device == CPU):
            self.read(index.numbers)
            return
        self.select(device, index)
        if not self._fills_with(value):
            self.copy(value.data, device)

    def assign(self, device: str, index: Index, value: Assigned, has_dimensions: bool) -> None:
        """Follow `x[index] = value` for any other index. `has_dimensions` is of the part that is written."""
        self.read(index.numbers)
        is_fill = value.is_scalar and value.data.device == CPU and has_dimensions
        if not (is_fill or self._fills_with(value)):
            self.copy(value.data, device)

    def _fills_with(self, value: Assigned) -> bool:
        if not value.is_number:
            return False
        return self._release is None or tuple(map(int, self._release.split(".")[:2])) >= _FILLS_WITH_NUMBERS
