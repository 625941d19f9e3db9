"""What a function's body shows of its parameters and result, and the signature that follows, as plain data."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from typeddev._checker.report import FileReport, Span

RETURN = "return"
# Devices go by numbers that mean something within one function. These three are the same in all.
Devices: TypeAlias = frozenset[int]
CPU, DEFAULT, GPU = FIXED = (-1, -2, -3)  # the default is the CPU, where the code names no device
ON_CPU = frozenset({CPU, DEFAULT})


class ValueKind(Enum):
    TENSOR = auto()
    DEVICE = auto()
    HOLDER = auto()  # it is or holds tensors, as a batch, a module or an optimizer does
    NUMBER = auto()
    NONE = auto()
    OTHER = auto()  # it is no tensor, and is not known to hold any
    UNKNOWN = auto()


class Leaf(NamedTuple):
    """A part of a plain annotation that one of typeddev's types can replace."""

    span: Span
    name: str


class ParameterFacts(NamedTuple):
    name: str
    kind: ValueKind
    devices: Devices
    written: Span | None = None  # its annotation
    leaves: tuple[Leaf, ...] = ()
    place: str = ""  # the device that its annotation declares already
    number: str = ""  # the ordinary type that a proof needs, if its default is a number
    is_optional: bool = False  # its default is None
    is_tested_for_none: bool = False
    is_starred: bool = False
    is_array: bool = False  # it has no annotation, and is used as a tensor or a NumPy array is
    is_stepped: bool = False  # it is an optimizer or the like, which works on tensors that it was given earlier


class Argument(NamedTuple):
    parameter: str  # the callee's
    kind: ValueKind
    devices: Devices
    source: str  # the caller's parameter, if that is passed on whole
    is_scalar: bool


class CallFacts(NamedTuple):
    callee: Span
    arguments: tuple[Argument, ...]
    home: Devices  # those of the module whose method is called


class ResultType(NamedTuple):
    """A type whose tensors have `devices`. With a `span`, it is one leaf of the result's plain annotation."""

    name: str
    devices: Devices = frozenset()
    parts: tuple[ResultType, ...] = ()
    span: Span | None = None


class FunctionFacts(NamedTuple):
    """What one function does with its parameters, with nothing known of its callers."""

    span: Span
    name: str  # with its class, if it is a method
    parameters: tuple[ParameterFacts, ...] = ()
    results: tuple[ResultType, ...] = ()
    home: Devices = frozenset()  # of the module whose method it is
    meetings: tuple[Devices, ...] = ()  # each has devices that must be one
    returned: Devices = frozenset()
    moved: Devices = frozenset()  # tensors are taken from these to another device
    on_cpu: Devices = frozenset()  # these must be the CPU on every path
    indices: Devices = frozenset()  # these meet others only as indices, which may stay on the CPU
    calls: tuple[CallFacts, ...] = ()
    overrides: Span | None = None
    obstacle: str = ""  # why its annotations must stay as they are
    is_stub: bool = False
    may_be_scripted: bool = False  # nothing in its signature keeps TorchScript from compiling it
    has_contract: bool = False
    has_finding: bool = False
    first_line: int = 0  # of its body


class Inference(NamedTuple):
    report: FileReport
    summaries: list[FunctionFacts]  # the top level has one too


class Type(NamedTuple):
    """A name from typeddev, typing or the builtins, and what stands in its square brackets."""

    name: str
    arguments: tuple[Type, ...] = ()


WRITTEN = Type("")  # among the arguments of a replacement, the text that is replaced


class Proposed(NamedTuple):
    """A parameter or the result. It gets a whole `type` if it has no annotation, and `replacements` if it has one."""

    name: str
    type: Type | None = None
    replacements: tuple[tuple[Span, Type], ...] = ()


class Proposal(NamedTuple):
    span: Span  # of the function
    name: str
    slots: tuple[Proposed, ...]
    left: dict[str, str]  # for each parameter or result that stays without a device, a clause that says why
    is_of_module: bool
    may_be_scripted: bool
