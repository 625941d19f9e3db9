"""Find the dtypes that only one of CUDA and the CPU takes: conformance/oracle/python -m tools.dtypes [--check]

Each operation of the rule table is called in each dtype. Where only the CPU refuses, the simulator must compute wider.
Where only CUDA does, the simulator must refuse too.
"""

import argparse
import difflib
import inspect
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tools.releases import installed_release
from tools.rules.catalogue import listed
from tools.rules.harvest import call_through, harvested
from tools.rules.sample import Sample, most_varied
from tools.rules.session import is_installed, prepare
from tools.rules.surface import caller
from tools.rules.sweep import PLACING, valid_samples
from tools.rules.trial import CPU, GPU, Subject
from tools.rules.workers import map_in_children
from typeddev._rules import table
from typeddev._rules.model import Operation, Takes
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.handlers import lacking, widening
from typeddev._simulator.handlers.dtypes import FOLDER

HEADER = """\
# Do not edit: tools/dtypes.py makes this.
# widen OPERATION DTYPE...: only CUDA takes these. refuse OPERATION KERNEL DTYPE...: only the CPU does.
"""
NO_KERNEL = re.compile(r'"(\S+)" not implemented for ')
SAMPLES = 8
ALL = (*widening.WIDER, torch.float32, torch.float64, torch.complex64, torch.complex128)
# The kernels that `torch.distributions` calls directly, which the table lacks, and how many tensors each takes.
PRIVATE = {
    "torch._sample_dirichlet": 1,
    "torch._dirichlet_grad": 3,
    "torch._standard_gamma": 1,
    "torch._standard_gamma_grad": 2,
}
# The call has passed CUDA's test of its dtype, and then met a limit of the oracle or of the sample's size.
PAST_THE_DTYPE = re.compile(r"ORACLE|powers of two")


class Failing(TorchFunctionMode):
    """Notes the name of each call that an error leaves. The simulator may see a Python function whole, or its parts."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return call_through(self, func, types, args, kwargs or {})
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


def subject(name: str) -> tuple[Callable[..., Any], list[Sample]]:
    """What to call for an operation, and the samples that the CPU accepts as they are."""
    if name in PRIVATE:
        return caller(name), [Sample(tuple(torch.full((3,), 0.5) for _ in range(PRIVATE[name])), {})]
    operation = table.operation(name)
    if operation is None or operation.is_property or listed("unswept", name):
        return id, []
    return caller(name), list(samples_of(operation))


def gradients(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the function, and give the gradient of its first tensor."""
    first = next(tensors_in((args, [*kwargs.values()]))).requires_grad_()
    results = [result for result in tensors_in(function(*args, **kwargs)) if result.requires_grad]
    return torch.autograd.grad(results, first, [torch.ones_like(result) for result in results])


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
    (function, samples), gaps = subject(name), []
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


class Reaching(TorchFunctionMode):
    """Notes each call's stem and dtype, with the kernel that it lacked, or "" if it ran."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.seen: set[tuple[str, torch.dtype | None, str]] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        stem, tensors = widening.stem(func.__name__), list(tensors_in((args, [*(kwargs or {}).values()])))
        try:
            result = call_through(self, func, types, args, kwargs or {})
        except RuntimeError as error:
            if (found := NO_KERNEL.match(str(error))) and f"'{lacking.DTYPES.get(self.dtype)}'" in str(error):
                self.seen.add((stem, self.dtype, found[1]))
            raise
        with torch._C.DisableTorchFunction():
            if any(tensor.is_cuda for tensor in tensors) and lacking.reaches_kernel(stem, tensors, result):
                self.seen.add((stem, lacking.dtype_of(result), ""))
        return result


def kernels_reached(name: str) -> set[tuple[str, torch.dtype | None, str]]:
    """Try on CUDA each call that the CPU accepts."""
    if listed("blind", name):
        return set()  # the oracle's cuSOLVER may never return
    function, samples = subject(name)
    seen = set()
    for dtype, sample in itertools.product(ALL, samples):
        if not isinstance(on_cpu := attempt(function, sample, dtype, CPU), Exception):
            with Reaching(dtype) as reaching:
                attempt(function, sample, dtype, GPU)
            seen |= {entry for entry in reaching.seen if not entry[2] or lacking.dtype_of(on_cpu) is dtype}
    return seen


def lacking_lines(names: list[str]) -> Iterator[str]:
    """Give the dtypes that CUDA refused for an operation, and accepted in no call of it."""
    kernels: dict[tuple[str, str], set[str]] = defaultdict(set)
    for stem, dtype, kernel in set().union(*map_in_children(kernels_reached, names)):
        kernels[stem, str(dtype).removeprefix("torch.")].add(kernel)
    dtypes = defaultdict(list)
    for (stem, dtype_name), found in sorted(kernels.items()):
        if "" not in found:
            dtypes[f"{stem} {min(found)}"].append(dtype_name)
    yield from (f"refuse {start} {' '.join(found)}\n" for start, found in dtypes.items())


def widening_lines(names: list[str]) -> Iterator[str]:
    dtypes = defaultdict(set)
    for stem, dtype, fault in sorted({gap for gaps in map_in_children(gaps_of, names) for gap in gaps}):
        if fault:
            print(f"Left out, since it differs when computed wider from {dtype}: {fault}")
        else:
            dtypes[stem].add(dtype)
    yield from (f"widen {stem} {' '.join(sorted(found))}\n" for stem, found in dtypes.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if anything would change")
    options = parser.parse_args()
    prepare()
    names = sorted(filter(is_installed, [*table.operation_names(), *PRIVATE]))
    path = FOLDER / f"{installed_release()}.txt"
    old = path.read_text().splitlines(True) if path.exists() else []
    new = [*HEADER.splitlines(True), *widening_lines(names), *lacking_lines(names)]
    if options.check:
        sys.stdout.writelines(difflib.unified_diff(old, new, "old", "new", n=0))
    else:
        path.write_text("".join(new))
    print(f"{len(new)} lines in {path.name}: {'no change' if old == new else 'changed'}")
    return int(old != new and options.check)


if __name__ == "__main__":
    sys.exit(main())
