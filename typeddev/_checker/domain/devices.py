"""What the checker can know of one device. `lattice` combines these into sets of alternatives."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cache

from typeddev._checker.domain.origins import Origin
from typeddev._checker.report import Span

_DEVICE_STRING = re.compile(r"(cpu|cuda|mps|xpu|meta)(?::(\d+))?")


class Extent:
    """One run of a stretch of code: an entry point, or one turn of a loop."""

    __slots__ = ("is_open",)

    def __init__(self) -> None:
        self.is_open = True


class AbstractDevice:
    """What is known of a device.

    Two tensors that hold the same object are on the same device where `lattice.must_be_same` says so.
    """

    __slots__ = ("extent", "is_plural")

    def __init__(self) -> None:
        self.is_plural = False  # it stands for all the items of a container, and each may be another device
        # While this is open, it stands for one device, whichever that is, because one variable holds it.
        self.extent: Extent | None = None


class ConcreteDevice(AbstractDevice):
    """A fixed device, such as "cpu" or "cuda:1".

    A GPU without an index is the current one. Made by `concrete`, so `is` compares.
    """

    __slots__ = ("is_gpu", "kind", "name")

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.kind = kind_of(name)
        self.is_gpu = self.kind not in ("cpu", "meta")


class DeviceVariable(AbstractDevice):
    """A device that the caller picks, so that the code must be right for each choice.

    It is a type variable, or has no name and is some device among `options`, as that of a `Tensor[Cuda]` is.
    """

    __slots__ = ("name", "options")

    def __init__(self, name: str, options: frozenset[str] | None = None) -> None:
        super().__init__()
        self.name = name
        self.options = options  # such as "cpu", "cuda" (any index) and "cuda:1"; None for any device


class Evidence(IntEnum):
    """Why an inferred device may be a GPU. From SHOWN on, the code itself shows that."""

    NONE = 0
    OUTSIDE = 1  # the function's callers supply what lives there
    SHOWN = 2  # it is a module's own device or its input's, or the function reads it or puts things there
    PICKED = 3  # a program picks it, or a library does so for the program


class InferredDevice(AbstractDevice):
    """The device of a value that no annotation places. Evidence gathers on it until its entry point is judged."""

    __slots__ = (
        "annotation_site",
        "evidence",
        "holds_array",
        "holds_tensor",
        "is_loosely_tied",
        "is_saved",
        "is_unpacked",
        "name",
        "parent",
        "parts_moved_to",
        "stays_behind",
        "varies_by_iteration",
    )

    def __init__(self, name: str, evidence: Evidence = Evidence.NONE, holds_tensor: bool = False) -> None:
        self.is_plural, self.extent = False, None
        self.name = name  # a noun phrase: "the module's device"
        self.evidence = evidence
        self.holds_tensor = holds_tensor  # what lives there is known to be a tensor
        self.holds_array = False  # it is used as only a tensor or a NumPy array can be
        self.varies_by_iteration = False  # a loop's counter names it, so it changes with each turn
        self.stays_behind: Origin | None = None  # where a module kept it, if the module may have moved since
        self.parent: AbstractDevice | None = None  # that of the container or the call that the value came from
        self.is_loosely_tied = False  # unknown code stands between it and its parent
        self.is_saved = False  # it was loaded from a file, onto the device that it was saved from
        self.is_unpacked = False  # it is one of the parts of a tuple, as those of a batch are
        self.parts_moved_to: AbstractDevice | None = None  # where the code moves some of this batch's parts
        self.annotation_site: tuple[Span, str] | None = None  # where an annotation would pin it down, and of what


class UnknownDevice(AbstractDevice):
    """A device from which nothing may be concluded."""

    __slots__ = ("reason",)

    def __init__(self, reason: str, is_plural: bool = False) -> None:
        self.is_plural, self.extent = is_plural, None
        self.reason = reason  # a predicate: "comes from code that is not followed"


def unknown(reason: str = "comes from a value that the checker does not follow") -> UnknownDevice:
    return UnknownDevice(reason)


def kind_of(name: str) -> str:
    return name.partition(":")[0]


@cache
def concrete(name: str) -> ConcreteDevice:
    return ConcreteDevice(name)


CPU = concrete("cpu")
CUDA = concrete("cuda")
META = concrete("meta")
# Of the result of an operation that raises. It fits everywhere, so that one fault gives one finding.
UNREACHED = UnknownDevice("is the result of an operation that fails", is_plural=True)
# Of a module that took over a checkpoint's tensors. No caller chooses it, so it is not that of a type variable.
SAVED = UnknownDevice("is wherever its checkpoint was saved from", is_plural=True)


def parse(text: str) -> ConcreteDevice | None:
    match = _DEVICE_STRING.fullmatch(text)
    return concrete(text if match[1] in ("cuda", "xpu") else match[1]) if match else None


def some(*options: str) -> AbstractDevice:
    """Return a device among these, of which nothing else is known."""
    if len(options) == 1 and options[0] not in ("cuda", "xpu"):
        return concrete(options[0])
    return DeviceVariable("", frozenset(options))


def options(device: AbstractDevice) -> frozenset[str] | None:
    """Return the devices that it is declared or fixed to be among."""
    if isinstance(device, ConcreteDevice):
        return frozenset((device.name,))
    return device.options if isinstance(device, DeviceVariable) else None


def kind(device: AbstractDevice) -> str | None:
    """Return a device's kind, such as "cuda", if it can be of no other."""
    kinds = set(map(kind_of, options(device) or ()))
    return kinds.pop() if len(kinds) == 1 else None


def is_type_variable(device: AbstractDevice | None) -> bool:
    return isinstance(device, DeviceVariable) and bool(device.name)
