"""Find the dtypes that have a CUDA kernel and no CPU one: conformance/oracle/python -m tools.dtypes [--check]

Each operation of the rule table is called in each dtype. Where only the CPU refuses, the simulator must compute wider.
"""

import argparse
import difflib
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, redispatch_function

from tools.rules.catalogue import listed
from tools.rules.harvest import harvested
from tools.rules.sample import Sample, most_varied
from tools.rules.session import prepare
from tools.rules.surface import caller, lookup
from tools.rules.sweep import PLACING, valid_samples
from tools.rules.trial import CPU, GPU, Subject
from tools.rules.workers import map_in_children
from typeddev._rules import table
from typeddev._rules.model import Operation, Takes
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.handlers import widening

HEADER = "# Do not edit: tools/dtypes.py makes this. Each line has an operation and the dtypes that only CUDA takes.\n"
SAMPLES = 8
# The call has passed CUDA's test of its dtype, and then met a limit of the oracle or of the sample's size.
PAST_THE_DTYPE = re.compile(r"ORACLE|powers of two")


class Failing(TorchFunctionMode):
    """Notes the name of each call that an error leaves. The simulator may see a Python function whole, or its parts."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            if inspect.isfunction(func) and func.__module__ in ("torch.nn.functional", "torch.functional"):
                with self:
                    return redispatch_function(func, types, args, kwargs or {})  # type: ignore[no-untyped-call]
            return func(*args, **kwargs or {})
        except RuntimeError:
            self.names.add(widening.stem(func.__name__))
            raise


def samples_of(operation: Operation) -> Iterator[Sample]:
    given = harvested(operation.name) + harvested(operation.name, held_out=True)
    if not given:
        valid = valid_samples(Subject(operation, caller(operation.name)), [])
        given = [sample for found in valid.values() for sample, _ in found]
    switches = {p.name for o in operation.overloads for p in o.params if p.optional and p.takes is Takes.BOOL}
    if inspect.isfunction(function := inspect.unwrap(caller(operation.name))):
        switches |= {p.name for p in inspect.signature(function).parameters.values() if p.default is False}
    for sample in most_varied(given, SAMPLES * (1 + len(switches))):
        if list(tensors_in(sample.leaves())) and not {"dtype", *PLACING} & sample.kwargs.keys():
            yield sample
            yield from (sample.given(**{name: True}) for name in sorted(switches - {*PLACING}))


def attempt(function: Callable[..., Any], sample: Sample, dtype: torch.dtype, device: str) -> Any:
    """The result or the error, with `dtype` for that of the first tensor wherever it is used."""
    own = next(tensors_in(sample.leaves())).dtype

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if leaf.dtype is own:
            # A negative number would wrap round, and a polynomial of that degree takes hours.
            leaf = (leaf if dtype.is_signed or not leaf.is_signed() else leaf.abs()).to(dtype)
        return leaf.to(device, copy=True)

    try:
        args, kwargs = sample.map(convert)
        return function(*args, **kwargs)
    except Exception as error:
        return error


def widened(function: Callable[..., Any], name: str, dtype: torch.dtype, *args: Any, **kwargs: Any) -> Any:
    return widening.call(name, function, args, kwargs, dtype)


def gaps_of(name: str) -> list[tuple[str, str, str]]:
    """Each stem and dtype to compute wider, and how the result would then differ from CUDA's, if at all."""
    operation, gaps = table.operation(name), []
    if operation is None or operation.is_property or listed("unswept", name):
        return []
    function, samples = caller(name), list(samples_of(operation))
    for dtype in widening.WIDER:
        stems, faults = set(), set()
        for sample in samples:
            with Failing() as failing:
                on_cpu = attempt(function, sample, dtype, CPU)
            if not isinstance(on_cpu, RuntimeError) or not widening.is_about_dtype(on_cpu):
                continue
            on_gpu = attempt(function, sample, dtype, GPU)
            if isinstance(on_gpu, Exception) and widening.is_about_dtype(on_gpu):
                break  # any sample that passed never reached the kernel
            if not isinstance(on_gpu, Exception):
                ours = attempt(partial(widened, function, name.rpartition(".")[2], dtype), sample, dtype, CPU)
                expected, got = ([tensor.dtype for tensor in tensors_in(result)] for result in (on_gpu, ours))
                faults |= {f"{name}: {got or ours!r:.80} for {expected}"} if got != expected else set()
            if not isinstance(on_gpu, Exception) or PAST_THE_DTYPE.search(str(on_gpu)):
                stems |= failing.names
        else:
            gaps += [(stem, str(dtype).removeprefix("torch."), min(faults, default="")) for stem in stems]
    return gaps


def is_installed(name: str) -> bool:
    """The table also describes operations that only other releases of torch have."""
    try:
        lookup(name)
    except AttributeError:
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if anything would change")
    options = parser.parse_args()
    prepare()
    names = sorted(filter(is_installed, table.operation_names()))
    found = {gap for gaps in map_in_children(gaps_of, names) for gap in gaps}
    dtypes = defaultdict(set)
    for stem, dtype, fault in sorted(found):
        if fault:
            print(f"Left out, since it differs when computed wider from {dtype}: {fault}")
        else:
            dtypes[stem].add(dtype)
    old = widening.GAPS.read_text()
    new = HEADER + "".join(f"{stem} {' '.join(sorted(names))}\n" for stem, names in dtypes.items())
    if options.check:
        sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True), "old", "new", n=0))
    else:
        widening.GAPS.write_text(new)
    print(
        f"{sum(map(len, dtypes.values()))} gaps in {len(dtypes)} operations: {'no change' if old == new else 'changed'}"
    )
    return int(old != new and options.check)


if __name__ == "__main__":
    sys.exit(main())
