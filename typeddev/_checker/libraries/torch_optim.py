"""An optimizer's state stays where its parameters were when the state was made."""

from __future__ import annotations

from typeddev._checker.domain.devices import Evidence, InferredDevice
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    UNKNOWN,
    Args,
    Dict,
    Instance,
    Listed,
    Method,
    Parameter,
    Seq,
    Tensor,
    Value,
    constant,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import iteration
from typeddev._checker.objects import module_tree

MODELS = Models()
_STATE = "<state>"


class _Parameters(Value):
    """Held apart from ordinary containers, since handing an optimizer on does not move its parameters."""

    __slots__ = ("has_state", "members")

    def __init__(self, members: list[Parameter], has_state: bool) -> None:
        self.members = members
        self.has_state = has_state


@MODELS.family(r"torch\.optim\.(?!Optimizer|LBFGS)[A-Z]\w*")
def _optimizer(run: Run, name: str, args: Args) -> Value:
    members: list[Parameter] = []
    for value in iteration.iterate(run, args.get(0, "params") or UNKNOWN, args.node).members:
        if isinstance(value, Listed):
            members += module_tree.own_parameters(value.module)
        elif isinstance(value, Parameter):
            members.append(value)
    momentum = constant(args.get(2, "momentum"))
    has_state = not name.endswith(".SGD") or (isinstance(momentum, float) and momentum > 0)
    optimizer = Instance(None, "Optimizer")
    optimizer.attrs["<parameters>"] = _Parameters(members, has_state)
    if name.endswith("Adagrad"):  # the others wait for their first step
        _make_state(run, optimizer, args)
    return optimizer


def parameter_groups() -> Value:
    """What a subclass of `Optimizer` finds in `self.param_groups`."""
    device = InferredDevice("the parameter's device", Evidence.SHOWN, holds_tensor=True)
    device.is_plural = True
    return Seq((Dict({"params": Seq((Tensor(device, BATCH),), False)}, (UNKNOWN,)),), False)


def _make_state(run: Run, optimizer: Instance, args: Args) -> None:
    parameters = optimizer.attrs["<parameters>"]
    origin = run.origin(args.node, "is optimizer state, made at {place} before the parameters moved")
    origin = origin._replace(remedy="Move the parameters before the optimizer makes or loads its state")
    state = tuple(parameter.tensor.at(parameter.tensor.device, origin) for parameter in parameters.members)
    run.heap.write(optimizer.attrs, _STATE, Seq(state, True, "tuple"))


@MODELS.methods("Optimizer")
def _method(run: Run, optimizer: Instance, name: str, args: Args) -> Value:
    parameters, state = optimizer.attrs["<parameters>"], optimizer.attrs.get(_STATE)
    if not parameters.has_state or state is UNKNOWN:
        return UNKNOWN
    if name == "load_state_dict" or (name == "step" and state is None):
        _make_state(run, optimizer, args)
    elif name == "step" and isinstance(state, Seq):
        message = '"step" mixes parameters on {0} and optimizer state on {1}'
        for parameter, held in zip(parameters.members, state.items.members, strict=False):
            if isinstance(held, Tensor) and not require.same_device(run, args.node, message, parameter.tensor, held):
                run.heap.write(optimizer.attrs, _STATE, UNKNOWN)
                break
    return UNKNOWN


@MODELS.attributes("Optimizer")
def _attribute(run: Run, optimizer: Instance, name: str) -> Value:
    if name == "state":  # code that reaches for it may move it
        run.heap.write(optimizer.attrs, _STATE, UNKNOWN)
    return UNKNOWN if name in ("state", "param_groups", "defaults") else Method(optimizer, name)
