"""Which operators have a kernel on MPS, by `torchgen/packaged/ATen/native/native_functions.yaml` in torch's wheel."""

import re
from functools import cache
from pathlib import Path

import torch

from tools.backends.transcribed import FALLBACK_OPERATORS, NOT_CHOSEN, REGISTERED_BY_HAND
from tools.releases import installed_release
from tools.rules.native import native_yaml

COMPOSITE = {"CompositeImplicitAutograd", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"}


@cache
def dispatch_keys() -> dict[str, set[str]]:
    """The keys that each operator has a kernel for."""
    keys: dict[str, set[str]] = {f"aten::{function.func.name}": set() for function in native_yaml().native_functions}
    for key, backend in native_yaml().backend_indices.items():
        for name in backend.index:
            keys[f"aten::{name}"].add(str(key))
    # Every build of torch makes these registrations, from Python. Whatever else was imported may have added its own.
    from_python = keys.keys() & torch._C._dispatch_get_registrations_for_dispatch_key("MPS")
    for name in (*from_python, *FALLBACK_OPERATORS[installed_release()], *REGISTERED_BY_HAND):
        keys[name].add("MPS")
    for name, delegate in _delegates().items():
        keys[name] |= keys[delegate]
    return keys


@cache
def missing_operators() -> dict[str, str]:
    """Each operator that takes dense tensors elsewhere but not on MPS, and the operator at which its call ends."""
    return {
        name: _delegates().get(name, name)
        for name, keys in sorted(dispatch_keys().items())
        if keys & {"CPU", "CUDA"} and not keys & {"MPS", *COMPOSITE} and not re.fullmatch(NOT_CHOSEN, name)
    }


@cache
def expected_failures() -> set[str]:
    """What torch's own tests list as not implemented on MPS in any dtype, by the names of its OpInfos."""
    source = (Path(torch.__file__).parent / "testing/_internal/common_mps.py").read_text()
    entries = source.partition("UNIMPLEMENTED_XFAILLIST:")[2].partition("}")[0]
    return set(re.findall(r'^ +"([\w.]+)": None,', entries, re.MULTILINE))


@cache
def _delegates() -> dict[str, str]:
    """The operators that run the kernel of their `out=` form."""
    delegating = (function for function in native_yaml().native_functions if function.structured_delegate)
    return {f"aten::{function.func.name}": f"aten::{function.structured_delegate}" for function in delegating}
