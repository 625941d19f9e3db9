"""Rules for the classes of `torch.nn`: what they hold, found by building them, and what `forward` demands."""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from tools.rules.annotated import annotated_overload, annotation_text
from tools.rules.harvest import harvested
from tools.rules.sample import Sample
from tools.rules.sweep import measure
from tools.rules.trial import Subject
from typeddev._rules.model import Kind, Layer, Operation, Overload, Param, Result, Role, Takes

CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict, nn.DataParallel)
RECEIVER = Param("self", Role.SAME, takes=Takes.TENSOR)
# These return a tuple whose members depend on the call, so their annotations are unions or absent.
STATE = (Result(Kind.TENSOR), Result(Kind.TENSOR))
RESULTS = {nn.RNN: STATE, nn.GRU: STATE, nn.MultiheadAttention: STATE, nn.LSTM: (STATE[0], Result(Kind.TENSORS))}


def measure_layer(name: str) -> Layer:
    cls = getattr(nn, name)
    positional = [p.name for p in _constructor(cls).values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    default = _build(cls)
    if not _has_forward(cls):
        return Layer(name, tuple(positional), None, has_tensors=False)
    rule = measure(layer_subject(name), layer_samples(name)).overloads[0]
    forward = rule._replace(params=rule.params[1:])
    if default is None:
        raise LookupError(f"No arguments were found that build nn.{name}: add some to `_required`")
    variants = dict(_variants(cls))
    switches = [
        flag
        for flag in _flags(cls)
        if any(_has_tensors(m) != _has_tensors(variants.get(flipped ^ {flag}, m)) for flipped, m in variants.items())
    ]
    holders = dict(_holders(cls))
    tensors = [key for module in (*variants.values(), *holders.values()) for key in _own_tensors(module)]
    has_tensors = _has_tensors(default)
    return Layer(name, tuple(positional), forward, has_tensors, (*switches,), (*holders,), (*dict.fromkeys(tensors),))


def layer_subject(name: str, forward: Overload | None = None) -> Subject:
    """A layer as an operation whose receiver is the module."""
    cls = getattr(nn, name)
    if forward is None:
        derived = annotated_overload(cls.forward)
        params = [param._replace(many=param.name == "hx" and "LSTM" in name) for param in derived.params[1:]]
        params[0] = params[0]._replace(role=Role.SAME)
        forward = derived._replace(params=tuple(params), results=RESULTS.get(cls, derived.results))
        if cls is nn.AdaptiveLogSoftmaxWithLoss:  # it reads its targets' values, so no trial gets to its end
            forward = forward._replace(params=tuple(param._replace(role=Role.SAME) for param in params), waits=True)
    return Subject(Operation(name, (forward._replace(params=(RECEIVER, *forward.params)),)), nn.Module.__call__)


def layer_samples(name: str, held_out: bool = False) -> list[Sample]:
    """ModuleInfo's samples, and guesses with the default arguments, leaving out what changes the kind of result."""
    samples = [s for s in harvested(name, held_out) if not getattr(s.args[0], "return_indices", False)]
    cls = getattr(nn, name)
    inputs = [param for param in annotated_overload(cls.forward).params[1:] if not param.optional]
    for module in (_build(cls), *dict(_holders(cls)).values()):
        for rank, last in itertools.product(range(1, 6), (torch.float32, torch.int64)):
            shape = (3,) * (rank > 1) * held_out + (2,) * (rank - (rank > 1) * held_out)
            tensors = [torch.full(shape, 0.5) for _ in inputs[1:]] + [torch.ones(shape, dtype=last)]
            if module is not None and not isinstance(module, nn.modules.lazy.LazyModuleMixin):
                samples.append(Sample((module, *tensors), {}))
            elif (ready := _build(cls)) is not None:
                with contextlib.suppress(Exception):  # the first call gives a lazy layer its sizes
                    ready(*tensors)
                    samples.append(Sample((ready, *tensors), {}))
    return samples


def _has_forward(cls: type[nn.Module]) -> bool:
    return cls.forward is not nn.Module.forward and not issubclass(cls, CONTAINERS)


def _constructor(cls: type[nn.Module]) -> dict[str, inspect.Parameter]:
    parameters = dict(list(inspect.signature(cls.__init__).parameters.items())[1:])
    if issubclass(cls, nn.RNNBase) and "args" in parameters:  # they pass *args on, after the mode
        parameters = dict(list(inspect.signature(nn.RNNBase).parameters.items())[1:])
        if cls is nn.RNN:
            extra = inspect.Parameter("nonlinearity", inspect.Parameter.POSITIONAL_OR_KEYWORD, default="tanh")
            parameters = dict([*list(parameters.items())[:3], (extra.name, extra), *list(parameters.items())[3:]])
    return {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _required(cls: type[nn.Module]) -> dict[str, Any]:
    special: dict[str, Callable[[], Any]] = {
        "encoder_layer": lambda: nn.TransformerEncoderLayer(2, 2, 2),
        "decoder_layer": lambda: nn.TransformerDecoderLayer(2, 2, 2),
        "cutoffs": lambda: [1],
        "unflattened_size": lambda: (2, 1),
        "dim": lambda: -1,
        "padding": lambda: 1,
    }
    required = [name for name, parameter in _constructor(cls).items() if parameter.default is parameter.empty]
    arguments = {name: special.get(name, lambda: 2)() for name in required}
    small = {"d_model": 2, "nhead": 2, "dim_feedforward": 2, "num_encoder_layers": 1, "num_decoder_layers": 1}
    small |= {"div_value": 1, "scale_factor": 2} | ({"output_size": 1} if "Fractional" in cls.__name__ else {})
    return {name: value for name, value in small.items() if name in _constructor(cls)} | arguments


def _build(cls: type[nn.Module], **arguments: Any) -> nn.Module | None:
    torch.manual_seed(0)
    try:
        return cls(**_required(cls) | arguments)
    except (TypeError, ValueError, AssertionError, RuntimeError, AttributeError):
        return None


def _flags(cls: type[nn.Module]) -> dict[str, bool]:
    return {name: p.default for name, p in _constructor(cls).items() if isinstance(p.default, bool)}


def _variants(cls: type[nn.Module]) -> Iterator[tuple[frozenset[str], nn.Module]]:
    """The layer with each combination of its flags flipped."""
    flags = _flags(cls)
    for count in range(len(flags) + 1):
        for flipped in itertools.combinations(flags, count):
            if (module := _build(cls, **{flag: not flags[flag] for flag in flipped})) is not None:
                yield frozenset(flipped), module


def _holders(cls: type[nn.Module]) -> Iterator[tuple[str, nn.Module]]:
    """The layer built with each tensor argument that it registers."""
    for name, parameter in _constructor(cls).items():
        text = annotation_text(parameter.annotation)
        if ("Tensor" in text and "Callable" not in text) or name == "_random_samples":
            for given in (torch.full((2,), 0.5), torch.full((2, 2), 0.5)):
                module = _build(cls, **{name: given})
                if module is not None and any(t.data_ptr() == given.data_ptr() for t in _state(module).values()):
                    yield name, module
                    break


def _state(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def _own_tensors(module: nn.Module) -> list[str]:
    return [name for name in _state(module) if "." not in name]


def _has_tensors(module: nn.Module) -> bool:
    return bool(_state(module))
