"""Examples for `torch.distributions`: each class with each of its members, each transform, and each divergence."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import torch.distributions as real

_ONE = """Bernoulli Chi2 ContinuousBernoulli Exponential Geometric HalfCauchy HalfNormal Poisson"""
_TWO = """Beta Cauchy FisherSnedecor Gamma Gumbel InverseGamma Kumaraswamy Laplace LogNormal NegativeBinomial Normal
Pareto RelaxedBernoulli Uniform VonMises Weibull"""
_COUNTING = """Bernoulli Binomial Categorical Geometric NegativeBinomial Poisson"""
# The parameters of a batch, of a single distribution, of one from numbers, and the mixtures of those.
_FIRST, _SECOND = ("vector", "number", "0.25"), ("vector2 + 0.1", "number2", "0.75")
_OVER_EVENTS = {
    "Categorical(scores)": ("classes", "count * 0"),
    "Categorical(logits=vector)": ("classes", "count"),
    "OneHotCategorical(scores)": ("multilabels",),
    "OneHotCategoricalStraightThrough(scores)": ("multilabels",),
    "Multinomial(1, scores)": ("multilabels",),
    "RelaxedOneHotCategorical(number, scores)": ("scores2",),
    "RelaxedOneHotCategorical(0.5, scores)": ("scores2",),
    "Dirichlet(scores)": ("scores2",),
    "LogisticNormal(pair, pair2)": ("scores2",),
    "LogisticNormal(0.0, 1.0)": ("pair / pair.sum()",),
    "MultivariateNormal(scores, matrix)": ("scores2",),
    "MultivariateNormal(scores, precision_matrix=matrix)": ("scores2",),
    "LowRankMultivariateNormal(scores, matrix, vector[:3])": ("scores2",),
    "Wishart(4.0, matrix)": ("matrix2",),
    "Wishart(number + 4, matrix)": ("matrix2",),
    "LKJCholesky(3)": ("(matrix2 > 1).float()",),
    "LKJCholesky(3, number)": ("(matrix2 > 1).float()",),
    "RelaxedOneHotCategorical(pair[:1], scores)": ("scores2",),
    "Independent(D.Normal(vector, 1.0), 1)": ("vector3", "number3"),
    "MixtureSameFamily(D.Categorical(pair), D.Normal(pair2, 1.0))": ("vector3", "number3"),
    "Normal(0.0, 1.0).expand([6])": ("vector3", "number3"),
    "Normal(vector, 1.0).expand((2, 6))": ("vector3", "number3"),
    "TransformedDistribution(D.Normal(vector, 1.0), [D.TanhTransform(), D.AffineTransform(vector2, 2.0)])": (
        "vector3",
    ),
    "TransformedDistribution(D.Normal(vector, 1.0), D.AffineTransform(number, number2))": ("vector3", "number3"),
    "TransformedDistribution(D.Normal(0.0, 1.0), D.AffineTransform(vector, 2.0))": ("vector3", "number3"),
    "TransformedDistribution(D.Normal(0.0, 1.0), D.ExpTransform())": ("vector3", "number3"),
}
_TRANSFORMS = """AbsTransform() ExpTransform() SigmoidTransform() SoftplusTransform() TanhTransform() SoftmaxTransform()
StickBreakingTransform() CorrCholeskyTransform() LowerCholeskyTransform() PositiveDefiniteTransform()
ReshapeTransform((3,),(3,1)) AffineTransform(0.5,2.0) AffineTransform(vector[:3],vector2[:3])
AffineTransform(number,2.0) AffineTransform(0.5,number) AffineTransform(vector[:3],2.0).inv
PowerTransform(number) PowerTransform(vector[:3]) IndependentTransform(D.PowerTransform(vector[:3]),1)
ComposeTransform([D.ExpTransform(),D.AffineTransform(vector[:3],2.0)])
CumulativeDistributionTransform(D.Normal(vector[:3],1.0)) CumulativeDistributionTransform(D.Normal(0.0,1.0))
StackTransform([D.AffineTransform(vector[:3],2.0)]*3) CatTransform([D.AffineTransform(vector[:3],2.0)],0,[3])"""
_PLAIN = ("sample()", "sample((2,))", "rsample()", "entropy()", "perplexity()", "enumerate_support()")
_PROPERTIES = ("mean", "mode", "variance", "stddev")


def _elementwise() -> Iterator[tuple[str, tuple[str, ...]]]:
    pairs = [f"{first}, {second}" for first, second in itertools.product(_FIRST, _SECOND)]
    calls = [*itertools.product(_ONE.split(), _FIRST), *itertools.product(_TWO.split(), pairs)]
    calls += [
        ("Bernoulli", "logits=vector"),
        ("Binomial", "flags2 + 1, vector"),
        ("Binomial", "count2, vector"),
        ("Binomial", "count2, 0.5"),
    ]
    calls += [(name, f"3, {each}") for name in ("Binomial", "StudentT") for each in _FIRST]
    calls += [("StudentT", f"3.0, {each}") for each in pairs] + [
        ("GeneralizedPareto", f"{each}, 0.1") for each in pairs
    ]
    for name, arguments in calls:
        values = ("flags.float()", "count * 0.0") if name in _COUNTING.split() else ("vector3", "number3")
        if name in ("Pareto", "GeneralizedPareto"):
            values = ("vector3 + 1", "number3 + 1")
        elif name == "Uniform":
            arguments = "{} - 1, {} + 1".format(*arguments.split(", "))
        yield f"{name}({arguments})", values


def examples() -> Iterator[list[str]]:
    """Give the examples of each object together. Not every class has every member."""
    made = dict(_elementwise()) | _OVER_EVENTS
    for distribution, values in made.items():
        own = getattr(real, distribution.partition("(")[0]).arg_constraints
        members = [*_PLAIN, *_PROPERTIES, *(own if isinstance(own, dict) else ())]
        members += [f"{method}({value})" for method in ("log_prob", "cdf", "icdf") for value in values]
        yield _spelled([f"D.{distribution}.{member}" for member in members])
    for transform in _TRANSFORMS.split():
        uses = ["(matrix)", ".inv(matrix / 2)", ".log_abs_det_jacobian(matrix, matrix2)"]
        yield _spelled([f"D.{transform}{use}" for use in uses])
    yield from ([each] for each in _spelled(list(_divergences())))


def _divergences() -> Iterator[str]:
    sizes = dict.fromkeys(_ONE.split(), 1) | dict.fromkeys(_TWO.split(), 2)
    registered = [(p.__name__, q.__name__) for p, q in real.kl._KL_REGISTRY]
    for names in dict.fromkeys([*registered, *zip(sizes, sizes, strict=True)]):
        for given in itertools.product(("vector", "number", "0.25"), ("vector2", "number2", "0.75")):
            if all(name in sizes for name in names):
                p, q = (
                    f"D.{name}({each}{', 2.0' * (sizes[name] - 1)})" for name, each in zip(names, given, strict=True)
                )
                yield f"D.kl_divergence({p}, {q})"
    for name in ("Categorical", "OneHotCategorical", "Dirichlet"):
        yield f"D.kl_divergence(D.{name}(scores), D.{name}(scores2))"
    yield "D.kl_divergence(D.MultivariateNormal(scores, matrix), D.MultivariateNormal(scores2, matrix2))"
    yield "D.kl_divergence(D.Independent(D.Normal(vector, 1.0), 1), D.Independent(D.Normal(vector2, 1.0), 1))"
    yield "D.kl_divergence(D.Binomial(3, vector), D.Binomial(3, vector2))"
    yield "D.kl_divergence(D.Binomial(3, vector), D.Binomial(3, 0.5))"


def _spelled(texts: list[str]) -> list[str]:
    return [text.replace("D.", "torch.distributions.") for text in texts]
