"""`torch.distributions`. A distribution keeps the tensors that it was given, and no `.to()` ever moves it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typeddev._checker import containers, library, meeting, ranks
from typeddev._checker.values import (
    UNKNOWN,
    Args,
    Instance,
    Method,
    Opaque,
    Parameter,
    Tensor,
    Value,
    as_tensor,
    plain,
)
from typeddev._rules.model import Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_HELD = "<parameters>"
_ELEMENTWISE = """Normal LogNormal Uniform Laplace Cauchy Gumbel Exponential Gamma Beta Bernoulli Poisson StudentT
HalfNormal HalfCauchy Weibull Pareto Chi2 Geometric"""
_OVER_EVENTS = "Categorical OneHotCategorical Dirichlet MultivariateNormal"


@library.models(*(f"torch.distributions.{name}" for name in f"{_ELEMENTWISE} {_OVER_EVENTS}".split()))
def _distribution(run: Run, name: str, args: Args) -> Value:
    kind = name.rpartition(".")[2]
    values = [value for key, value in (*enumerate(args.values), *args.keywords.items()) if key != "validate_args"]
    tensors = [tensor for value in values if (tensor := as_tensor(value))]
    if any(isinstance(value, Parameter) for value in values) or args.more or args.more_keywords:
        held = Tensor(None)  # it may hold the parameter itself, which does move
    elif tensors:
        held = meeting.meet(run, args.node, f'"{kind}"', [(Role.CPU_SCALAR, tensor) for tensor in tensors])
        held = held.ranked(max(tensor.rank for tensor in tensors))
        if not held.rank and any(isinstance(value, Opaque) and not value.is_tensor for value in values):
            held = Tensor(None)  # they may be numbers
    elif all(containers.is_numeric(value) for value in values):
        held = Tensor(run.default_device, 0, run.origin(args.node, "is a distribution made at {place} from numbers"))
    else:
        held = Tensor(None)
    distribution = Instance(None, "Distribution")
    distribution.attrs[_HELD] = held.ranked(max(held.rank - 1, 0)) if kind == "Categorical" else held
    return distribution


@library.models("torch.distributions.Independent")
def _independent(run: Run, name: str, args: Args) -> Value:
    held = _held(args.get(0, "base_distribution") or UNKNOWN)
    distribution = Instance(None, "Distribution")
    distribution.attrs[_HELD] = held
    return distribution


@library.models("torch.distributions.kl_divergence", "torch.distributions.kl.kl_divergence")
def _divergence(run: Run, name: str, args: Args) -> Value:
    operands = [(Role.CPU_SCALAR, _held(value)) for value in args.values] or [(Role.SAME, Tensor(None))]
    return meeting.meet(run, args.node, '"kl_divergence"', operands).ranked(0)


def _held(value: Value) -> Tensor:
    distribution = plain(value)
    held = distribution.attrs.get(_HELD) if isinstance(distribution, Instance) else None
    return held if isinstance(held, Tensor) else Tensor(None)


@library.models_methods("Distribution")
def _method(run: Run, distribution: Instance, name: str, args: Args) -> Value:
    held = _held(distribution)
    if name in ("sample", "rsample"):
        shape = args.get(0, "sample_shape")
        rank = held.rank + (ranks.of_sizes([shape]).rank if shape else 0)
        return Tensor(held.where, rank, held.origin)
    given = as_tensor(args.get(0, "value") or UNKNOWN)
    if name in ("log_prob", "cdf", "icdf") and given:
        return meeting.meet(run, args.node, f'"{name}"', [(Role.CPU_SCALAR, held), (Role.CPU_SCALAR, given)]).ranked(0)
    return held.ranked(0) if name == "entropy" else UNKNOWN


def _attribute(run: Run, distribution: Instance, name: str) -> Value:
    if name in ("mean", "stddev", "variance", "loc", "scale", "probs", "logits", "mode"):
        return _held(distribution)
    return UNKNOWN if name.endswith(("shape", "dist")) else Method(distribution, name)


library.ATTRIBUTES["Distribution"] = _attribute
