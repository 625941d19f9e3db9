"""How each kind of GPU departs from the rule table, which describes CUDA.

`tools/backends` generates the files in `mps/`, one for each release of torch, and names the source of each fact.
An *operation* is named as in the table ("torch.linalg.eig", or "RReLU" for a layer), and an *operator* as in torch's
dispatcher ("aten::take.out").
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

__all__ = ["NAMES", "Backend", "Message", "get"]

NAMES = ("cuda", "mps")


class Message(NamedTuple):
    """An error or a warning in torch's own words."""

    type: str  # the name of a built-in exception or warning
    text: str  # with fields for `str.format`


class Backend(NamedTuple):
    """What a backend lacks. Which arguments must share a device is the same on all: the table says it."""

    name: str
    release: str = ""  # of the torch that this describes, such as "2.14"
    has_one_device: bool = False  # then every tensor reports the index 0
    pools_only_evenly: bool = False  # adaptive average pooling needs sizes of which one divides the other
    missing_dtypes: frozenset[str] = frozenset()
    # Each operator with no kernel, and the one that torch's error names: for most it is the `out=` form.
    missing_operators: Mapping[str, str] = {}
    fallback_operators: frozenset[str] = frozenset()  # run on the CPU with a warning, without being asked to
    kernels_lacked: Mapping[str, str] = {}  # by operation
    dtypes_lacked: Mapping[str, str] = {}  # by operation
    # Each operator that autocast handles, and its policy: "lower_precision_fp", "fp32", "fp32_set_opt_dtype" or
    # "promote". Empty for CUDA.
    autocast: Mapping[str, str] = {}
    # "dtype", "kernel" {operator, commit}, "fallback" {operator}, "mixed" {first, second}, "unplaced", "numpy", "cuda".
    messages: Mapping[str, Message] = {}

    def missing_kernel(self, operation: str) -> str | None:
        """Name the missing kernel that every call of an operation reaches, or return None if some call may run."""
        return self.kernels_lacked.get(operation)

    def missing_dtype(self, operation: str) -> str | None:
        """Name the missing dtype that an operation computes in whatever its arguments are, as `float_power` does."""
        return self.dtypes_lacked.get(operation)


@cache
def get(name: str, torch_version: str | None = None) -> Backend:
    """Return a backend as in the described release of torch nearest to a version, by default the newest."""
    if name not in NAMES:
        raise ValueError(f'Unknown backend "{name}". Choose from {", ".join(NAMES)}')
    if name == "cuda":
        return Backend(name)
    import json

    folder = os.path.join(os.path.dirname(__file__), name)
    releases = sorted((file.removesuffix(".json") for file in os.listdir(folder) if file.endswith(".json")), key=_order)
    release = next((r for r in releases if torch_version and _order(r) >= _order(torch_version)), releases[-1])
    with open(os.path.join(folder, f"{release}.json"), encoding="utf-8") as file:
        facts = json.load(file)
    del facts["note"]
    facts["messages"] = {key: Message(*message) for key, message in facts["messages"].items()}
    facts |= {key: frozenset(value) for key, value in facts.items() if isinstance(value, list)}
    return Backend(name, release, **facts)


def _order(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
