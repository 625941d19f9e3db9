"""Optimizers, and what drives them. An optimizer's state stays where its parameters were when the state was made."""

from __future__ import annotations

from typeddev._checker.domain.devices import UNREACHED
from typeddev._checker.domain.qualnames import TRAINING_OBJECTS
from typeddev._checker.domain.values import (
    FALSE,
    NONE,
    NUMBER,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Instance,
    Listed,
    Method,
    Opaque,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import iteration
from typeddev._checker.objects import aliases, containers, module_tree, unseen
from typeddev._checker.pytorch import moves
from typeddev._checker.source.syntax import Located

MODELS = Models()
_PARAMETERS, _STATE = "<parameters>", "<state>"
_NO_STATE = Tensor(UNREACHED)
_MISMATCH = '"step" mixes parameters on {0} and optimizer state on {1}'


class _Parameters(Value):
    """Held apart from ordinary containers, since handing an optimizer on does not move its parameters."""

    __slots__ = ("are_flattened", "has_state", "members", "others")

    def __init__(self, has_state: bool | None, are_flattened: bool = False) -> None:
        self.members: list[Parameter] = []
        self.others: list[Value] = []  # those whose moves are not followed
        self.has_state = has_state  # None if an option that is not known decides it
        self.are_flattened = are_flattened  # into one vector

    def add(self, run: Run, given: Value, args: Args, in_group: bool = False) -> None:
        listed = [given] if isinstance(given, Parameter) else iteration.iterate(run, given, args.node).members
        for value in listed:
            if isinstance(value, Listed):
                self.members += module_tree.own_parameters(value.module)
            elif isinstance(value, Parameter):
                self.members.append(value)
            elif isinstance(value, Dict) and not in_group:
                self.add(run, containers.lookup(value, Const("params")), args, True)
                self.has_state = self.has_state or (None if "momentum" in value.entries.known else self.has_state)
            else:
                self.others.append(value)

    def tensors(self) -> list[Value]:
        return [*(parameter.tensor for parameter in self.members), *self.others]


@MODELS.family(r"torch\.optim\.(?!Optimizer)[A-Z]\w*")
def _optimizer(run: Run, name: str, args: Args) -> Value:
    momentum = constant(args.get(2, "momentum") or (UNKNOWN if args.more_keywords else Const(0)))
    has_momentum = None if momentum is NotImplemented else bool(momentum)
    parameters = _Parameters(not name.endswith(".SGD") or has_momentum, name.endswith(".LBFGS"))
    parameters.add(run, args.get(0, "params") or UNKNOWN, args)
    optimizer = _holding(parameters)
    run.release_reserve()
    if name.endswith("Adagrad"):  # the others wait for their first step
        _make_state(run, optimizer, parameters, args)
    return optimizer


def _holding(parameters: _Parameters) -> Instance:
    optimizer = Instance(None, "Optimizer")
    optimizer.attrs[_PARAMETERS] = parameters
    optimizer.attrs[_STATE] = Seq((_NO_STATE,) * len(parameters.members), True, "tuple")
    return optimizer


@MODELS.examples(TRAINING_OBJECTS["Optimizer"])
def _optimizer_on(run: Run, name: str, home: Tensor) -> Value:
    parameters = _Parameters(None)
    parameters.others.append(home)
    return _holding(parameters)


@MODELS.contents("Optimizer")
def _contents(run: Run, optimizer: Instance, node: Located) -> list[Value]:
    parameters = optimizer.attrs.get(_PARAMETERS)
    return [*parameters.tensors(), optimizer.attrs[_STATE]] if isinstance(parameters, _Parameters) else [UNKNOWN]


def _make_state(run: Run, optimizer: Instance, parameters: _Parameters, args: Args) -> None:
    origin = run.origin(args.node, "is optimizer state, made at {place} before the parameters moved")
    origin = origin._replace(remedy="Move the parameters before the optimizer makes or loads its state")
    state = tuple(parameter.tensor.at(parameter.tensor.device, origin) for parameter in parameters.members)
    run.heap.write(optimizer.attrs, _STATE, Seq(state, True, "tuple"))


@MODELS.methods("Optimizer")
def _method(run: Run, optimizer: Instance, name: str, args: Args) -> Value | None:
    if name == "add_param_group" and isinstance(held := optimizer.attrs.get(_PARAMETERS), _Parameters):
        more = _Parameters(held.has_state, held.are_flattened)
        more.members, more.others = [*held.members], [*held.others]
        more.add(run, Seq((args.get(0, "param_group") or UNKNOWN,)), args)
        run.heap.write(optimizer.attrs, _PARAMETERS, more)
        if isinstance(state := optimizer.attrs[_STATE], Seq):
            added = (_NO_STATE,) * (len(more.members) - len(held.members))
            run.heap.write(optimizer.attrs, _STATE, Seq((*state.items.members, *added), True, "tuple"))
        return NONE
    if name not in ("step", "load_state_dict"):
        return NONE if name == "zero_grad" else UNKNOWN if name == "state_dict" else None
    closure = args.get(0, "closure") or NONE
    loss = run.interpreter.call(run, closure, Args(args.node, [])) if name == "step" and closure is not NONE else NONE
    _watch_moves(run, optimizer, name, args)
    if optimizer.attrs.get(_PARAMETERS) is UNKNOWN and not aliases.peers(optimizer):
        require.unfollowed(run, args.node, "An optimizer whose parameters differ by branch", "Make it in one place")
    for each in aliases.may_be(optimizer):
        if isinstance(each, Instance) and isinstance(parameters := each.attrs.get(_PARAMETERS), _Parameters):
            if name == "step":
                _step(run, each, parameters, args)
            else:  # which copies the state to each parameter's device
                _make_state(run, each, parameters, args)
    return loss


def _watch_moves(run: Run, optimizer: Instance, name: str, args: Args) -> None:
    """Watch for modules that move after an optimizer has made its state.

    Where its parameters are not all known, any module that moves once it has state may hold them.
    """
    parameters = optimizer.attrs.get(_PARAMETERS)
    if isinstance(parameters, _Parameters) and (parameters.has_state is False or not parameters.others):
        return
    if optimizer.attrs.get(moves.MAY_BE_STALE, FALSE) is not FALSE:
        if name == "step":
            cure = "Move the parameters before the optimizer makes or loads its state"
            require.presume(run, args.node, '"step" uses state from before a module was moved', cure)
        run.heap.write(optimizer.attrs, moves.MAY_BE_STALE, FALSE)
    run.optimizers.add(optimizer)


def _step(run: Run, optimizer: Instance, parameters: _Parameters, args: Args) -> None:
    if parameters.are_flattened:
        require.presume_together(run, args.node, '"step" mixes {0} and {1}', unseen.reached(parameters.tensors()))
    if parameters.has_state is False:
        return
    state = optimizer.attrs[_STATE]
    if not isinstance(state, Seq):
        cure = 'Restore it with "load_state_dict", which puts it beside the parameters'
        require.presume(run, args.node, '"step" uses optimizer state that the code may have changed', cure)
        return
    for parameter, held in zip(parameters.members, state.items.members, strict=False):
        if not isinstance(held, Tensor) or held.device is UNREACHED:
            continue
        if parameters.has_state is None:
            require.presume_together(run, args.node, _MISMATCH, (parameter.tensor, held))
        elif not require.same_device(run, args.node, _MISMATCH, parameter.tensor, held):
            break
    homes = [parameter.tensor.device for parameter in parameters.members]
    if [getattr(held, "device", None) for held in state.items.members] != homes:
        _make_state(run, optimizer, parameters, args)


@MODELS.attributes("Optimizer")
def _attribute(run: Run, optimizer: Instance, name: str) -> Value:
    if name == "param_groups":
        parameters = optimizer.attrs.get(_PARAMETERS)
        tensors = parameters.tensors() if isinstance(parameters, _Parameters) else []
        return Seq(
            (Dict({"params": Seq(tuple(tensors) or (Untyped("parameter"),), False)}, (Opaque("option"),)),), False
        )
    if name == "state":  # code that reaches for it may move it
        for each in aliases.may_be(optimizer):
            if isinstance(each, Instance):
                run.heap.write(each.attrs, _STATE, UNKNOWN)
        return UNKNOWN
    return Opaque(name) if name == "defaults" else Method(optimizer, name)


@MODELS.family(TRAINING_OBJECTS["LRScheduler"])
def _scheduler(run: Run, name: str, args: Args) -> Value:
    schedule = args.get(1, "lr_lambda") if name.endswith((".LambdaLR", ".MultiplicativeLR")) else None
    for function in schedule.items.members if isinstance(schedule, Seq) else [schedule] if schedule else []:
        run.interpreter.call(run, function, Args(args.node, [NUMBER]))
    return Instance(None, "LRScheduler")


@MODELS.family(TRAINING_OBJECTS["GradScaler"])
def _scaler(run: Run, name: str, args: Args) -> Value:
    return Instance(None, "GradScaler")


@MODELS.methods("LRScheduler", "GradScaler")
def _drive(run: Run, driver: Instance, name: str, args: Args) -> Value:
    """Model a method of a gradient scaler or a scheduler.

    A scaler copies its scale to wherever it is needed, and a scheduler reads a metric as a number.
    """
    if name == "scale":
        return unwrap(args.get(0, "outputs") or UNKNOWN)
    if name == "step" and driver.kind == "GradScaler":
        optimizer = args.get(0, "optimizer") or UNKNOWN
        step = run.interpreter.load(run, optimizer, "step", args.node)
        return run.interpreter.call(run, step, Args(args.node, args.values[1:]))
    return Seq((NUMBER,), False) if name in ("get_last_lr", "get_lr") else Opaque(f"{name}()")


@MODELS.attributes("LRScheduler")
def _scheduler_attribute(run: Run, scheduler: Instance, name: str) -> Value:
    if name in ("step", "get_last_lr", "get_lr", "state_dict", "load_state_dict"):
        return Method(scheduler, name)
    return UNKNOWN if name == "optimizer" else Opaque(name)
