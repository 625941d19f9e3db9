"""Compare the simulator with the GPU on each operation in each dtype, forward and backward."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import typeddev as td
from conformance.hardware.pool import AGREES, Check
from conformance.hardware.verdicts import why_blind
from tools import dtypes
from tools.rules.trial import GPU, has_faulted, is_oracle
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.handlers import lacking, widening

DTYPES = (*lacking.DTYPES, torch.float32, torch.float64)


def _outcome(result: Any) -> str:
    if isinstance(result, Exception):
        return f"refuses: {result}".splitlines()[0][:100]
    return "gives " + ", ".join(str(tensor.dtype).removeprefix("torch.") for tensor in tensors_in(result))


def _differ(real: str, simulated: str) -> bool:
    """A GPU divides an integer by zero in silence, and the oracle trips over what its empty kernels leave."""
    if real.startswith("refuses"):
        return simulated.startswith("gives") and (not is_oracle() or widening.is_about_dtype(RuntimeError(real)))
    return real != simulated and "ZeroDivisionError" not in simulated


def compare(name: str) -> list[Check]:
    """Give one check for each dtype, which agrees if each sample does, forward and backward."""
    if skipped := why_blind(name):
        return [skipped]
    function, samples = dtypes.subject(name)

    def outcomes(dtype: torch.dtype) -> list[tuple[str, str]]:
        ways: dict[str, Callable[..., Any]] = {name: function}
        if dtype.is_floating_point or dtype.is_complex:
            ways[f"{name} backward"] = partial(dtypes.gradients, function)
        return [(way, _outcome(dtypes.attempt(ways[way], sample, dtype, GPU))) for way in ways for sample in samples]

    with td.simulate():
        simulated = {dtype: outcomes(dtype) for dtype in DTYPES if samples}
    checks: list[Check] = []
    for dtype, ours in simulated.items():
        pairs = zip(outcomes(dtype), ours, strict=True)
        if has_faulted():
            return [*checks, Check("unfinished", f"{name}: a sample in {dtype} faulted on the GPU")]
        differences = (
            Check("differs", f"{way} in {dtype}: the GPU {real}, the simulator {mine}")
            for (way, real), (_, mine) in pairs
            if _differ(real, mine)
        )
        checks.append(next(differences, AGREES))
    return checks
