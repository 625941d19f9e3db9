"""`torch.distributions`. A distribution or a transform keeps the tensors that it was given, and no `.to()` moves it.

Everything runs where an object's tensors and the argument share a device. The tables say what happens to a 0-dim CPU
tensor among tensors on a GPU, and `conformance/libraries` checks them.
"""

from __future__ import annotations

from collections.abc import Sequence

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.dimensions import SCALAR, Rank
from typeddev._checker.domain.values import (
    NONE,
    NUMBER,
    UNKNOWN,
    Args,
    Const,
    Instance,
    Method,
    Parameter,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    not_none,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers
from typeddev._checker.pytorch import ranks
from typeddev._rules.model import Role

MODELS = Models()
_FAMILY = "<family>"  # the name of its class, or None if it is composed of other objects
_HOME = "<parameters>"  # a tensor that stands for its parameters; a transform may have none
_PARTS = "<parts>"  # all the tensors and parameters that it holds

_ELEMENTWISE = str.split(
    """Bernoulli Beta Binomial Cauchy Chi2 ContinuousBernoulli Exponential FisherSnedecor Gamma GeneralizedPareto
    Geometric Gumbel HalfCauchy HalfNormal InverseGamma Kumaraswamy Laplace LogNormal NegativeBinomial Normal
    Pareto Poisson RelaxedBernoulli StudentT Uniform VonMises Weibull"""
)
_OVER_EVENTS = str.split(
    """Categorical Dirichlet LKJCholesky LogisticNormal LowRankMultivariateNormal Multinomial MultivariateNormal
    OneHotCategorical OneHotCategoricalStraightThrough RelaxedOneHotCategorical Wishart"""
)
_TRANSFORMS = str.split(
    """Abs Affine Cat Compose CorrCholesky CumulativeDistribution Exp Independent LowerCholesky PositiveDefinite
    Power Reshape Sigmoid Softmax Softplus Stack StickBreaking Tanh"""
)


def _log_probs(families: str) -> set[str]:
    return {f"{family}.log_prob" for family in families.split()}


# These broadcast a 0-dim operand to the other's shape before they compute, so it is no longer excused as a scalar.
_BROADCASTS_VALUE = _log_probs("Bernoulli Beta ContinuousBernoulli Geometric Poisson RelaxedBernoulli")
_BROADCASTS_PARAMETERS = _BROADCASTS_VALUE | _log_probs("InverseGamma Kumaraswamy Pareto Weibull")
_BROADCASTS_PARAMETERS |= {"Chi2.cdf", "Gamma.cdf", "InverseGamma.cdf"}
_MOVES_VALUE = _log_probs("Chi2 Gamma HalfCauchy")
_PROPERTIES = str.split(
    """mean mode stddev variance loc scale probs logits rate low high df df1 df2 alpha concentration concentration0
    concentration1 covariance_matrix precision_matrix scale_tril cov_factor cov_diag"""
)
_LEADING = (0, "temperature", "total_count")
_OF_A_VALUE = ("log_prob", "cdf", "icdf")
_OF_NOTHING = ("entropy", "perplexity", "enumerate_support")


def _names(classes: Sequence[str]) -> list[str]:
    return [f"torch.distributions.{name}" for name in classes]


@MODELS.functions(*_names(_ELEMENTWISE + _OVER_EVENTS))
def _distribution(run: Run, name: str, args: Args) -> Value:
    family = name.rpartition(".")[2]
    pairs: list[tuple[object, Value]] = [*enumerate(args.values), *args.keywords.items()]
    given = {key: not_none(value) for key, value in pairs if key != "validate_args" and value is not NONE}
    what, leading = f'"{family}"', [given[key] for key in _LEADING if key in given]
    rest = [value for key, value in given.items() if key not in _LEADING]
    apart = [tensor for value in leading if (tensor := as_tensor(value))]
    if family.startswith("Relaxed"):  # the temperature is not broadcast with the rest
        home = _of_parameters(run, args, what, rest)
        common = _meeting(run, args, what, [home, *apart])
        home = home if common and _agree([home, common]) else FAILED if common is FAILED else Tensor(unknown())
        return _make("Distribution", Const(family), _over(family, home), [home, *given.values()])
    if family.endswith("Binomial") and apart and any(isinstance(unwrap(value), Tensor) for value in rest):
        home = _of_parameters(run, args, what, rest)  # the count is moved to the probabilities
        home = home if apart[0].rank.is_scalar else home.ranked(max(home.rank.least, apart[0].rank.least))
        return _make("Distribution", Const(family), home, [home, *rest])
    home = _of_parameters(run, args, what, list(given.values()))
    return _make("Distribution", Const(family), _over(family, home), [home, *given.values()])


def _over(family: str, home: Tensor) -> Tensor:
    """Give the parameters of a distribution their rank.

    The parameters of a distribution over vectors have dimensions, even if it is made from numbers.
    """
    return home.ranked(max(home.rank.least, 1)) if family in _OVER_EVENTS and home is not FAILED else home


def _of_parameters(run: Run, args: Args, what: str, values: Sequence[Value]) -> Tensor:
    """Require that parameters share a device. Numbers are put there too, and all are broadcast to one shape."""
    tensors = [tensor for value in values if (tensor := as_tensor(value))]
    if args.more or args.more_keywords or not (tensors or all(map(containers.is_numeric, values))):
        return Tensor(unknown())
    if not tensors:
        return Tensor(
            run.default_device, SCALAR, run.origin(args.node, "is a distribution made at {place} from numbers")
        )
    least = max(tensor.rank.least for tensor in tensors)
    role = Role.SAME if least else Role.CPU_SCALAR
    home = require.common_device(run, args.node, what, [Operand(role, tensor) for tensor in tensors])
    if role is not Role.SAME:
        _vouch(run, args, what, tensors)
    if home is FAILED or all(tensor.rank.is_scalar for tensor in tensors):
        return home if home is FAILED or _agree(tensors) else Tensor(unknown())
    may_be_numbers = not least and any(isinstance(value, Untyped) and not value.is_tensor for value in values)
    return Tensor(unknown()) if may_be_numbers else home.ranked(least)


@MODELS.functions("torch.distributions.Independent")
def _independent(run: Run, name: str, args: Args) -> Value:
    base = args.get(0, "base_distribution") or UNKNOWN
    made = _make("Distribution", _family(base), _home(base), _parts(base))
    made.attrs["base_dist"] = base
    return made


@MODELS.functions(*_names(["MixtureSameFamily", "TransformedDistribution"]))
def _composed(run: Run, name: str, args: Args) -> Value:
    """Model a distribution that is made of others.

    Its parts are broadcast to one another, so that one made from numbers may not stay a scalar.
    """
    given = [value for key, value in (*enumerate(args.values), *args.keywords.items()) if key != "validate_args"]
    parts = [part for value in given for part in _parts(value)] or [UNKNOWN]
    home = _meeting(run, args, f'"{name.rpartition(".")[2]}"', _homes(given))
    return _make("Distribution", NONE, home and home.ranked(home.rank.least * name.endswith("Distribution")), parts)


@MODELS.functions(
    *_names([f"{module}{name}Transform" for name in _TRANSFORMS for module in ("", "transforms.")]),
)
def _transform(run: Run, name: str, args: Args) -> Value:
    given = [*args.all(), *[UNKNOWN] * args.more_keywords]
    home = _meeting(run, args, f'"{name.rpartition(".")[2]}"', _homes(given))
    return _make("Transform", NONE, home, [part for value in given for part in _parts(value)])


def _make(kind: str, family: Value, home: Tensor | None, parts: Sequence[Value]) -> Instance:
    made = Instance(None, kind)
    held = [part for part in parts if as_tensor(part)]
    held += [part.tensor for part in held if isinstance(part, Parameter)]  # what was computed from it stays behind
    made.attrs.update({_FAMILY: family, _HOME: home or NONE, _PARTS: Seq(tuple(held), True, "tuple")})
    return made


@MODELS.examples(r"torch\.distributions\.(?!\w*Transform$)[A-Z]\w*")
def _distribution_on(run: Run, name: str, home: Tensor) -> Value:
    family = name.rpartition(".")[2]
    return _make("Distribution", Const(family) if family in _ELEMENTWISE + _OVER_EVENTS else NONE, home, [home])


def _family(value: Value) -> Value:
    held = unwrap(value)
    return held.attrs.get(_FAMILY, NONE) if isinstance(held, Instance) else NONE


def _parts(value: Value) -> list[Value]:
    """List the tensors and parameters that an argument is or holds."""
    held = not_none(value)
    if isinstance(held, Instance):
        return [*_parts(held.attrs.get(_PARTS, UNKNOWN)), *_assigned(held)]
    if isinstance(held, Seq):
        return [part for member in held.items.members for part in _parts(member)]
    return [held] if as_tensor(held) else []


def _assigned(holder: Instance) -> list[Value]:
    """List what the checked code has stored in an object's attributes, which may replace its parameters."""
    stored = (value for name, value in holder.attrs.items() if str(name).isidentifier())
    return [value for value in map(not_none, stored) if as_tensor(value)]


def _home(value: Value) -> Tensor | None:
    """Return where an object's parameters are. That is unknown once a module has moved one that it holds."""
    held = unwrap(value)
    if not isinstance(held, Instance):
        return as_tensor(held) and Tensor(unknown())
    home = held.attrs.get(_HOME, UNKNOWN)
    if not isinstance(home, Tensor):
        return None if home is NONE else Tensor(unknown())
    parameters = [part.tensor for part in _parts(held) if isinstance(part, Parameter)]
    parameters += filter(None, map(as_tensor, _assigned(held)))
    return home if _agree([home, *parameters]) else Tensor(unknown("holds a parameter that has moved or been replaced"))


def _homes(values: Sequence[Value]) -> list[Tensor]:
    held = [unwrap(value) for value in values]
    flat = [each for value in held for each in (value.items.members if isinstance(value, Seq) else (value,))]
    return [home for value in flat if (home := _home(value) if isinstance(value, Instance) else as_tensor(value))]


def _agree(tensors: Sequence[Tensor]) -> bool:
    return all(lattice.must_be_same(tensors[0].device, each.device) for each in tensors[1:])


def _meeting(run: Run, args: Args, what: str, tensors: Sequence[Tensor]) -> Tensor | None:
    """Require what any operation on them would: that all share a device, but for 0-dim ones on the CPU."""
    operands = [Operand(Role.CPU_SCALAR, tensor) for tensor in tensors]
    return require.common_device(run, args.node, what, operands) if operands else None


def _vouch(run: Run, args: Args, what: str, values: Sequence[Value]) -> None:
    """Leave a gap unless all that the values hold is on one device."""
    tensors = [tensor for value in values for part in _parts(value) if (tensor := as_tensor(part))]
    require.presume_together(run, args.node, what + " mixes {0} and {1}", tensors)


@MODELS.functions("torch.distributions.kl_divergence", "torch.distributions.kl.kl_divergence")
def _divergence(run: Run, name: str, args: Args) -> Value:
    p, q, what = args.get(0, "p") or UNKNOWN, args.get(1, "q") or UNKNOWN, '"kl_divergence"'
    homes = [_home(each) or Tensor(unknown()) for each in (p, q)]
    first, second = constant(_family(p)), constant(_family(q))
    is_closed_form = first in _ELEMENTWISE and (first == second or second in ("Normal", "Laplace", "Gumbel"))
    for together in ([p], [q]) if is_closed_form else ([p, q],):
        _vouch(run, args, what, together)
    if not (is_closed_form or first == second or _agree(homes)):
        return Tensor(unknown())  # it may be infinite, and then nothing is computed
    return _result(_meeting(run, args, what, homes))


def _result(home: Tensor | None) -> Value:
    return home if home is FAILED else home.ranked(0) if home else UNKNOWN


@MODELS.methods("Distribution")
def _method(run: Run, distribution: Instance, name: str, args: Args) -> Value | None:
    family, what = constant(_family(distribution)), f'"{name}"'
    home = _home(distribution) or Tensor(unknown())
    if name in _OF_A_VALUE:
        return _of_value(run, distribution, name, args, home)
    if name not in ("sample", "rsample", "sample_n", "expand", *_OF_NOTHING):
        return None
    _vouch(run, args, what, [distribution])
    shape = args.get(0, "batch_shape" if name == "expand" else "sample_shape")
    added = 1 if name == "sample_n" else ranks.of_sizes([shape]).least if shape else 0
    if name == "expand":
        expanded = home.ranked(max(home.rank.least, added))
        return _make("Distribution", _family(distribution), expanded, _parts(distribution))
    if name in _OF_NOTHING:
        return _result(home)
    if home.rank.is_scalar and not args.all():
        return home
    return home.shaped(Rank(max(home.rank.least - (family == "Categorical"), 0) + added))


def _of_value(run: Run, distribution: Instance, name: str, args: Args, home: Tensor) -> Value:
    family, what = constant(_family(distribution)), f'"{name}"'
    member, value = f"{family}.{name}", as_tensor(args.get(0, "value") or UNKNOWN)
    is_excusing = family in _ELEMENTWISE and member not in _BROADCASTS_PARAMETERS
    _vouch(run, args, what, [distribution] if is_excusing or value is None else [distribution, value])
    if value is None or member in _MOVES_VALUE:
        return _result(home)
    is_broadcast = (
        family in _OVER_EVENTS or (member in _BROADCASTS_PARAMETERS and value.rank.least),
        family in _OVER_EVENTS or (member in _BROADCASTS_VALUE and home.rank.least and family != "RelaxedBernoulli"),
    )
    roles = [Role.SAME if each else Role.CPU_SCALAR for each in is_broadcast]
    common = require.common_device(run, args.node, what, [Operand(roles[0], home), Operand(roles[1], value)])
    return _result(home if member == "Uniform.log_prob" and common is not FAILED else common)


@MODELS.attributes("Distribution")
def _attribute(run: Run, distribution: Instance, name: str) -> Value:
    if name in _PROPERTIES:
        home, tensors = _home(distribution), [each for part in _parts(distribution) if (each := as_tensor(part))]
        is_elementwise = constant(_family(distribution)) in _ELEMENTWISE
        is_sure = home is FAILED or is_elementwise or _agree(tensors)
        return (home if is_elementwise else _result(home)) if home and is_sure else Tensor(unknown())
    if name in ("batch_shape", "event_shape"):
        return Shape(0)
    if name in ("has_rsample", "has_enumerate_support"):
        return NUMBER
    is_method = name in ("sample", "rsample", "sample_n", "expand", *_OF_A_VALUE, *_OF_NOTHING)
    return Method(distribution, name) if is_method else UNKNOWN


@MODELS.methods("Transform")
def _apply(run: Run, transform: Instance, name: str, args: Args) -> Value | None:
    given = [tensor for value in args.all() if (tensor := as_tensor(value))]
    if name not in ("__call__", "log_abs_det_jacobian") or not given:
        return None
    _vouch(run, args, "The transform", [transform, *given])
    tensors = [*_homes([transform]), *given]
    if name == "log_abs_det_jacobian":  # each transform reads only some of them
        return _result(tensors[0] if _agree(tensors) else Tensor(unknown()))
    return _result(_meeting(run, args, "The transform", tensors))


@MODELS.attributes("Transform")
def _transform_attribute(run: Run, transform: Instance, name: str) -> Value:
    return transform if name == "inv" else Method(transform, name) if name == "log_abs_det_jacobian" else UNKNOWN
