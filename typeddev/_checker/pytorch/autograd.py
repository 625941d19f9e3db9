"""The backward pass: a gradient is on the device of its tensor, whoever computes it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import Evidence, InferredDevice
from typeddev._checker.domain.values import (
    NONE,
    Args,
    Function,
    Instance,
    Items,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    module_device,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects, module_tree, unseen
from typeddev._checker.pytorch import trees
from typeddev._checker.source.syntax import Located
from typeddev._rules.model import Role

CONTEXT, HANDLE = "FunctionCtx", "RemovableHandle"  # the kinds of their instances


@contextmanager
def outside_signatures(run: Run) -> Iterator[None]:
    """Follow code that the proof of the function around it knew nothing of, such as a hook."""
    frame = run.frame
    was_apart, frame.is_proved_apart = frame.is_proved_apart, False
    try:
        yield
    finally:
        frame.is_proved_apart = was_apart


def check_gradients(run: Run, node: Located, what: str, tensors: Value, gradients: Value) -> None:
    """Hold each gradient to the device of its tensor. Autograd moves one that is 0-dim."""
    message = what + " mixes {0} and {1}"
    own, given = trees.as_tuple(tensors).items, trees.as_tuple(gradients).items
    if isinstance(unwrap(gradients), Tensor) and not isinstance(unwrap(tensors), Seq):  # then there is one of each
        own = Items((tensors,), True)
    if not (own.exact and given.exact):
        if gradients is not NONE:
            require.presume_together(run, node, message, unseen.reached([tensors, gradients]))
        return
    for tensor, gradient in zip(map(as_tensor, own.members), map(as_tensor, given.members), strict=False):
        if tensor and gradient and gradient.rank.least:
            require.same_device(run, node, message, tensor, gradient)
        elif tensor and gradient:
            require.presume(run, node, message, "", (Operand(Role.SAME, tensor), Operand(Role.ANY_SCALAR, gradient)))


def hook_tensor(run: Run, tensor: Tensor, args: Args) -> Value:
    """Follow a gradient hook. One that a module's constructor registers runs after the module has moved."""
    module, function = run.frame.receiver, run.frame.function
    is_building = function is not None and function.name == "__init__"
    if is_building and isinstance(module, Instance) and module.cls and module_device(module) is tensor.device:
        mark = run.heap.mark()
        later = run.symbols.device_variable(module.cls) if module.is_module else None
        moved = tensor.at(later or InferredDevice("the module's device", Evidence.SHOWN, holds_tensor=True), None)
        effects.move(run, module, moved)
        _follow_hook(run, moved, args)
        run.heap.undo(mark)
    else:
        follow_hooks(run, [(tensor, args)], tensor)
        run.gradient_hooks.append((tensor, args))
    return Instance(None, HANDLE)


def hooks_on(run: Run, module: Instance) -> list[tuple[Tensor, Args]]:
    """List the gradient hooks of a module's parameters."""
    own = module_tree.own_tensors(module) if run.gradient_hooks else []
    return [
        (tensor, args)
        for tensor, args in run.gradient_hooks
        if any(each in own for each in (tensor, *(held.tensor for held in getattr(tensor, "parameters", ()))))
    ]


def follow_hooks(run: Run, hooks: list[tuple[Tensor, Args]], home: Tensor) -> None:
    for tensor, args in hooks:
        run.perhaps(partial(_follow_hook, run, tensor.beside(home), args))


def _follow_hook(run: Run, tensor: Tensor, args: Args) -> None:
    replaced = run.interpreter.call(run, args.get(0, "hook") or NONE, Args(args.node, [tensor]))
    message = "A hook replaces a gradient on {0} with one on {1}"
    require.presume_together(run, args.node, message, unseen.reached([tensor, replaced]))


def forward(run: Run, cls: Class, method: Function, args: Args) -> tuple[Value, Value]:
    """Follow the forward pass of an `autograd.Function`, and give its context and its result."""
    context: Value = Instance(None, CONTEXT) if run.is_thorough else Untyped("ctx")
    setup = cls.method("setup_context")
    result = run.interpreter.call(run, method, args if setup else args.having([context, *args.values]))
    if setup and run.is_thorough:
        run.interpreter.call(run, setup, Args(args.node, [context, _inputs(args), result]))
    return context, result


def apply(run: Run, cls: Class, method: Function, args: Args) -> Value:
    """Follow `Function.apply`, and the backward pass that it records."""
    context, result = forward(run, cls, method, args)
    backward = cls.method("backward") or cls.method("vjp")
    if backward and not run.is_thorough:
        require.unfollowed(run, args.node, f'"{cls.name}.backward"')
    elif backward and unwrap(result) is not require.FAILED:
        outputs = trees.as_tuple(result).items
        seeds = Args(args.node, [context, *outputs.members] if outputs.exact else [context])
        seeds.more = None if outputs.exact else outputs.members
        gradients = run.perhaps(lambda: run.interpreter.call(run, backward, seeds))
        check_gradients(run, args.node, f'"{cls.name}.backward"', _inputs(args), gradients)
    return result


def _inputs(args: Args) -> Seq:
    return Seq((*args.values, *(args.more or ())), args.more is None, "tuple")
