"""Find the operations that cannot run on MPS, by following their sample calls down to the operators with kernels.

A composite may choose its operators by the device. So a call counts as refused only if it reaches the same thing on
the CPU and on the oracle's GPU, and an operation only if all its calls are refused.
"""

import contextlib
import itertools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tools.backends.kernels import dispatch_keys, expected_failures, missing_operators
from tools.backends.transcribed import MISSING_DTYPES
from tools.rules.catalogue import listed, pinned_rules
from tools.rules.harvest import harvested
from tools.rules.layers import layer_samples, layer_subject
from tools.rules.sample import Sample
from tools.rules.surface import caller
from tools.rules.sweep import valid_samples
from tools.rules.trial import CPU, GPU, Subject, placed
from typeddev._rules import table


class Tracer(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Lists the operators and the dtypes that a call needs and MPS lacks."""

    def __init__(self, needs: list[str], within: tuple[str, ...] = ()) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.needs = needs
        self.within = within  # the composites that are being taken apart: a few call themselves

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else each child would import it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.name(), kwargs or {}
        keys = dispatch_keys().get(name, set())
        composite = keys & {"CompositeExplicitAutograd", "CompositeImplicitAutograd"}
        if name in missing_operators():
            self.needs.append(missing_operators()[name])
        elif name == "aten::_to_copy":
            self.needs += {_name_of(kwargs.get("dtype"))} & {*MISSING_DTYPES}
        elif composite and "MPS" not in keys and name not in self.within:
            with Tracer(self.needs, (*self.within, name)):
                return op._op_dk(getattr(torch._C.DispatchKey, composite.pop()), *args, **kwargs)
        return op(*args, **kwargs)


def lacked_by(name: str) -> str | None:
    """The operator or the dtype that every call of an operation needs and MPS lacks."""
    if (layer := table.layer(name)) and layer.forward:
        subject, given = layer_subject(name, layer.forward), layer_samples(name)
    elif (operation := table.operation(name)) and name not in pinned_rules() and not listed("unswept", name):
        subject, given = Subject(operation, caller(name)), harvested(name)
    else:
        return None
    given = [*_shortcuts(name), *given]
    # One call that runs settles the matter, and for most operations the first does.
    if any(_runs(subject, sample) for sample in given[:3]):
        return None
    torch.manual_seed(0)
    valid = valid_samples(subject, given)
    needs = []
    for sample, _ in itertools.chain(*valid.values()):
        if not any(_name_of(getattr(leaf, "dtype", None)) in MISSING_DTYPES for leaf in sample.leaves()):
            _, need = _trace(subject, sample, CPU)
            if need is None or need != _trace(subject, sample, GPU)[1]:
                return None
            needs.append(need)
    need = max(needs, key=needs.count, default=None)
    # A composite may widen to float64 everywhere but on MPS, as `quantile` does, so torch's tests must agree.
    return None if need in MISSING_DTYPES and name.partition(".")[2] not in expected_failures() else need


def _shortcuts(name: str) -> list[Sample]:
    """Calls that a composite sends down another path, and that torch's samples lack."""
    calls = {
        "torch.nn.functional.adaptive_avg_pool3d": (torch.rand(1, 2, 3, 3, 3), 1),  # a mean
        "AdaptiveAvgPool3d": (torch.nn.AdaptiveAvgPool3d(1), torch.rand(1, 2, 3, 3, 3)),
        "torch.linalg.cond": (torch.eye(3), "fro"),  # an inverse
    }
    return [Sample(calls[name], {})] if name in calls else []


def _runs(subject: Subject, sample: Sample) -> bool:
    ended, need = _trace(subject, sample, CPU)
    return ended and need is None


def _trace(subject: Subject, sample: Sample, device: str) -> tuple[bool, str | None]:
    """Whether the call got to its end, and the first thing that MPS would have lacked."""
    args, kwargs = sample.map(lambda leaf: placed(leaf, device))
    ended = False
    needs: list[str] = []
    # Without autograd, the tracer sees each composite before it is taken apart: some have an MPS kernel or fallback.
    with contextlib.suppress(Exception), torch.inference_mode(), Tracer(needs):
        subject.function(*args, **kwargs)
        ended = True
    return ended, next(iter(needs), None)


def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")
