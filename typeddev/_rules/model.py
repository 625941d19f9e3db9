"""The shape of a rule: what one operation demands of its arguments' devices, and where its results live."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class Role(StrEnum):
    """What an operation demands of one argument. The "common device" is the one that it runs on."""

    SAME = "same"  # on the common device, even when 0-dim
    CPU_SCALAR = "cpu-scalar"  # on the common device, unless it is a 0-dim CPU tensor
    ANY_SCALAR = "any-scalar"  # on the common device, unless it is 0-dim: then it may be anywhere
    INDEX = "index"  # on the common device or on the CPU
    CPU = "cpu"  # on the CPU
    FREE = "free"  # a tensor that may be anywhere
    NUMBER = "number"  # a number or sizes; a 0-dim tensor from any device is read as one
    DEVICE = "device"  # names the results' device
    GENERATOR = "generator"  # its device type must be the common device's
    OTHER = "other"  # no bearing on devices


class Takes(StrEnum):
    """Which values fit a parameter. It decides between overloads."""

    TENSOR = "tensor"
    INT = "int"  # or a 0-dim integer tensor
    INTS = "ints"  # one such integer, or a sequence of them
    FLOAT = "float"  # any number, or a 0-dim tensor
    FLOATS = "floats"  # a sequence of numbers
    BOOL = "bool"
    STR = "str"
    DTYPE = "dtype"
    ANY = "any"


class Param(NamedTuple):
    name: str
    role: Role
    many: bool = False  # a sequence of tensors, each of which has the role
    optional: bool = False  # has a default
    keyword_only: bool = False
    variadic: bool = False  # takes all remaining positional arguments
    takes: Takes = Takes.ANY
    pulls: bool = False  # ANY_SCALAR only: even when 0-dim, it sets the common device if it is the first on a GPU


class Kind(StrEnum):
    TENSOR = "tensor"
    TENSORS = "tensors"  # a sequence whose length depends on the call
    NUMBER = "number"  # a Python int, float or bool
    OTHER = "other"  # known to hold no tensor
    UNKNOWN = "unknown"


class ResultPlace(StrEnum):
    """Where a result lives when no DEVICE argument is given."""

    COMMON = "common"
    ARGUMENT = "argument"  # beside the argument that `Result.follows` names; member by member if that is `many`
    CPU = "cpu"
    DEFAULT = "default"  # torch's default device


class RankRule(StrEnum):
    """How many dimensions a result has."""

    SCALAR = "scalar"  # none
    FIRST = "first"  # as many as the first tensor argument
    BROADCAST = "broadcast"  # as many as the tensor argument that has most
    REDUCED = "reduced"  # none without `dim`; with it, fewer than the first argument unless `keepdim`
    LOSS = "loss"  # none, unless `reduction="none"`
    SIZE = "size"  # one for each entry of the `size` or `shape` argument
    GROWN = "grown"  # one more than the first tensor argument
    POSITIVE = "positive"  # at least one
    UNKNOWN = "unknown"


class Result(NamedTuple):
    kind: Kind
    place: ResultPlace = ResultPlace.COMMON
    follows: str = ""
    rank: RankRule = RankRule.UNKNOWN
    name: str = ""  # the field of a named tuple, such as "values"
    never_scalar: bool = False  # has at least one dimension, even where `rank` cannot tell


class Overload(NamedTuple):
    """One signature. For a method, the first parameter is the receiver, named "self"."""

    params: tuple[Param, ...]
    results: tuple[Result, ...]  # two or more make a tuple
    in_place: bool = False  # writes to its first argument and returns it
    waits: bool = False  # on a GPU, the host waits for the device
    measured: bool = False  # seen on the CUDA build, as opposed to derived from schemas
    error: str = "RuntimeError"  # what torch raises when the devices do not fit
    one_scalar: bool = False  # excuses at most one CPU scalar in a call
    waits_without: str = ""  # the host waits unless this argument is given, such as "num_classes"
    leader: str = ""  # the parameter that is asked first for the common device, if that is not the first one
    all_scalars: bool = False  # excuses a CPU scalar only if every tensor that may be one is 0-dim


class Operation(NamedTuple):
    name: str  # "torch.add", "Tensor.add", "Tensor.__add__", "Tensor.T", "torch.nn.functional.linear"
    overloads: tuple[Overload, ...]  # in the order that torch tries them
    is_property: bool = False


class Layer(NamedTuple):
    """A class of `torch.nn`."""

    name: str  # "Linear"
    init: tuple[str, ...]  # the constructor's positional parameters, in order
    forward: Overload | None  # None for containers and the like; the layer's own tensors are on the common device
    has_tensors: bool  # whether it holds parameters or buffers that `forward` uses, when built with the defaults
    switches: tuple[str, ...] = ()  # constructor arguments that change `has_tensors`, such as "elementwise_affine"
    holds: tuple[str, ...] = ()  # constructor arguments kept as buffers or parameters, such as a loss's "weight"
    tensors: tuple[str, ...] = ()  # the names of its parameters and buffers
