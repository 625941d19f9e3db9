"""`torch.distributions`. A distribution keeps the tensors that it was given, and no `.to()` ever moves it."""

from __future__ import annotations

from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.dimensions import SCALAR, Rank
from typeddev._checker.domain.values import (
    UNKNOWN,
    Args,
    Instance,
    Method,
    Parameter,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers
from typeddev._checker.pytorch import ranks
from typeddev._rules.model import Role

MODELS = Models()
_HELD = "<parameters>"
_ELEMENTWISE = """Normal LogNormal Uniform Laplace Cauchy Gumbel Exponential Gamma Beta Bernoulli Poisson StudentT
HalfNormal HalfCauchy Weibull Pareto Chi2 Geometric"""
_OVER_EVENTS = "Categorical OneHotCategorical Dirichlet MultivariateNormal"


@MODELS.functions(*(f"torch.distributions.{name}" for name in f"{_ELEMENTWISE} {_OVER_EVENTS}".split()))
def _distribution(run: Run, name: str, args: Args) -> Value:
    kind = name.rpartition(".")[2]
    values = [value for key, value in (*enumerate(args.values), *args.keywords.items()) if key != "validate_args"]
    tensors = [tensor for value in values if (tensor := as_tensor(value))]
    if any(isinstance(value, Parameter) for value in values) or args.more or args.more_keywords:
        held = Tensor(unknown())  # it may hold the parameter itself, which does move
    elif tensors:
        held = require.common_device(
            run, args.node, f'"{kind}"', [Operand(Role.CPU_SCALAR, tensor) for tensor in tensors]
        )
        held = held.ranked(max(tensor.rank.least for tensor in tensors))
        if not held.rank.least and any(isinstance(value, Untyped) and not value.is_tensor for value in values):
            held = Tensor(unknown())  # they may be numbers
    elif all(containers.is_numeric(value) for value in values):
        held = Tensor(
            run.default_device,
            SCALAR,
            run.origin(args.node, "is a distribution made at {place} from numbers"),
        )
    else:
        held = Tensor(unknown())
    distribution = Instance(None, "Distribution")
    distribution.attrs[_HELD] = held.ranked(max(held.rank.least - 1, 0)) if kind == "Categorical" else held
    return distribution


@MODELS.functions("torch.distributions.Independent")
def _independent(run: Run, name: str, args: Args) -> Value:
    held = _held(args.get(0, "base_distribution") or UNKNOWN)
    distribution = Instance(None, "Distribution")
    distribution.attrs[_HELD] = held
    return distribution


@MODELS.functions("torch.distributions.kl_divergence", "torch.distributions.kl.kl_divergence")
def _divergence(run: Run, name: str, args: Args) -> Value:
    operands = [Operand(Role.CPU_SCALAR, _held(value)) for value in args.values] or [
        Operand(Role.SAME, Tensor(unknown()))
    ]
    return require.common_device(run, args.node, '"kl_divergence"', operands).ranked(0)


def _held(value: Value) -> Tensor:
    distribution = unwrap(value)
    held = distribution.attrs.get(_HELD) if isinstance(distribution, Instance) else None
    return held if isinstance(held, Tensor) else Tensor(unknown())


@MODELS.methods("Distribution")
def _method(run: Run, distribution: Instance, name: str, args: Args) -> Value:
    held = _held(distribution)
    if name in ("sample", "rsample"):
        shape = args.get(0, "sample_shape")
        return held.shaped(Rank(held.rank.least + (ranks.of_sizes([shape]).least if shape else 0)))
    given = as_tensor(args.get(0, "value") or UNKNOWN)
    if name in ("log_prob", "cdf", "icdf") and given:
        return require.common_device(
            run, args.node, f'"{name}"', [Operand(Role.CPU_SCALAR, held), Operand(Role.CPU_SCALAR, given)]
        ).ranked(0)
    return held.ranked(0) if name == "entropy" else UNKNOWN


@MODELS.attributes("Distribution")
def _attribute(run: Run, distribution: Instance, name: str) -> Value:
    if name in ("mean", "stddev", "variance", "loc", "scale", "probs", "logits", "mode"):
        return _held(distribution)
    return UNKNOWN if name.endswith(("shape", "dist")) else Method(distribution, name)
