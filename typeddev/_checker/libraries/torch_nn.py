"""Functions that make modules, or that take a module or a function and give it back."""

from __future__ import annotations

from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.values import (
    MEMBERS,
    MODULE_DEVICE,
    NONE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Args,
    Function,
    Instance,
    Listed,
    Parameter,
    Ref,
    Seq,
    Tensor,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers, effects, module_tree, unseen
from typeddev._checker.objects.module_tree import USES_OWN
from typeddev._checker.pytorch import nn_layers, nn_module, operations, placement, trees
from typeddev._rules.model import Role

MODELS = Models()
_CHECKPOINT_OPTIONS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")


@MODELS.functions("torch.nn.DataParallel", "torch.nn.DistributedDataParallel")
def _wrapper(run: Run, name: str, args: Args) -> Value:
    return nn_layers.construct(run, name, args)


@MODELS.functions("torch.nn.Embedding.from_pretrained")
def _embedding(run: Run, name: str, args: Args) -> Value:
    layer = Instance(None, "Embedding", is_module=True)
    weight = as_tensor(args.get(0, "embeddings") or UNKNOWN) or Tensor(unknown())
    layer.attrs.update({MODULE_DEVICE: Parameter(weight.ranked(2)), USES_OWN: TRUE})
    return layer


@MODELS.functions(
    "torch.compile",
    "torch.jit.script",
    "torch.nn.utils.remove_weight_norm",
    "torch.nn.utils.remove_spectral_norm",
    "torch.nn.utils.parametrizations.orthogonal",
    "torch.nn.utils.parametrizations.weight_norm",
    "torch.nn.utils.parametrizations.spectral_norm",
    "torch.nn.SyncBatchNorm.convert_sync_batchnorm",
    "typeddev.checked",
)
def _same_callable(run: Run, name: str, args: Args) -> Value:
    wrapped = args.get(0, "model") or args.get(None, "module") or UNKNOWN
    if name == "torch.compile" and wrapped is UNKNOWN and not args.values and args.more is None:
        return Ref(name)  # only options were given
    if name == "torch.jit.script" and isinstance(wrapped, Instance):
        effects.escape(run, wrapped)  # a scripted copy shares parameters, but not buffers
        return UNKNOWN
    return wrapped


@MODELS.functions("torch.nn.functional.multi_head_attention_forward")
def _attention(run: Run, name: str, args: Args) -> Value:
    """Model the functional form of multi-head attention.

    With separate projections the joint one is never read, and callers pass a placeholder.
    """
    if constant(args.get(17, "use_separate_proj_weight") or NONE) not in (None, False) and len(args.values) > 5:
        args = args.having([*args.values[:5], UNKNOWN, *args.values[6:]])
    return operations.apply(run, name, args)


@MODELS.functions("torch.utils.checkpoint.checkpoint")
def _checkpoint(run: Run, name: str, args: Args) -> Value:
    keywords = {key: value for key, value in args.keywords.items() if key not in _CHECKPOINT_OPTIONS}
    if run.is_thorough and isinstance(function := args.get(0), Function) and function.scope is run.frame.scope:
        run.recomputed.update((function.scope, each) for each in run.symbols.info(function).outline.variables)
    return run.interpreter.call(
        run, args.get(0) or UNKNOWN, Args(args.node, args.values[1:], keywords, args.more, args.more_keywords)
    )


@MODELS.functions("torch.utils.checkpoint.checkpoint_sequential")
def _checkpoint_sequential(run: Run, name: str, args: Args) -> Value:
    steps = run.interpreter.iterate(run, args.get(0, "functions") or UNKNOWN, args.node)
    sequential = Instance(None, "Sequential", is_module=True)
    sequential.attrs[MEMBERS] = Seq(steps.members, steps.exact)
    return nn_layers.forward(run, sequential, Args(args.node, [args.get(2, "input") or UNKNOWN]))


@MODELS.functions("torch.nn.utils.weight_norm", "torch.nn.utils.spectral_norm")
@MODELS.family(r"torch\.nn\.utils\.prune\.((l1|random)_unstructured|(ln|random)_structured|identity)")
def _recomputed(run: Run, name: str, args: Args) -> Value | None:
    """Model a reparametrisation of a layer's weight. A hook computes the weight anew before each call."""
    module = args.get(0, "module") or UNKNOWN
    if "importance_scores" in args.keywords:
        return None
    if isinstance(module, Instance):
        run.heap.write(module.attrs, nn_module.RECOMPUTED, TRUE)
    return module


@MODELS.functions("torch.nn.utils.parametrize.register_parametrization")
def _parametrize(run: Run, name: str, args: Args) -> Value | None:
    layer, function = args.get(0, "module"), args.get(2, "parametrization")
    if (
        not isinstance(layer, Instance)
        or layer.cls
        or USES_OWN not in layer.attrs
        or not isinstance(function, Instance)
    ):
        return None
    run.interpreter.call(
        run, function, Args(args.node, [unwrap(layer.attrs.get("weight") or layer.attrs[MODULE_DEVICE])])
    )
    earlier = containers.members(layer.attrs.get("parametrizations", Seq(())))
    holder = Instance(None, "ModuleList", is_module=True)
    holder.attrs[MEMBERS] = Seq((*earlier.members, function), earlier.exact)
    run.heap.write(layer.attrs, "parametrizations", holder)
    return layer


@MODELS.functions("torch.nn.utils.vector_to_parameters")
def _from_vector(run: Run, name: str, args: Args) -> Value:
    """Model `vector_to_parameters`. Each parameter's data becomes a slice of the vector, on the vector's device."""
    operations.apply(run, name, args)
    vector = as_tensor(args.get(0, "vec") or UNKNOWN) or Tensor(unknown())
    origin = run.origin(args.node, "takes its data from a vector at {place}")
    for value in run.interpreter.iterate(run, args.get(1, "parameters") or UNKNOWN, args.node).members:
        moved = module_tree.own_parameters(value.module) if isinstance(value, Listed) else [value]
        for each in moved:
            if isinstance(each, Parameter):
                run.heap.write(each.cell, 0, each.tensor.at(vector.device, origin))
            else:
                message = '"vector_to_parameters" may move a parameter from {0} to {1}'
                operands = (Operand(Role.SAME, tensor) for tensor in unseen.reached([each, vector]))
                require.presume(run, args.node, message, "", operands, is_lasting=True)
    return NONE


@MODELS.functions("torch.optim.swa_utils.AveragedModel")
def _averaged(run: Run, name: str, args: Args) -> Value:
    averaged = Instance(None, nn_layers.AVERAGED, is_module=True)
    averaged.attrs["module"] = nn_layers.copy_of(run, args.get(0, "model") or UNKNOWN, args.node)
    if target := placement.requested(run, args, args.get(1, "device")):
        effects.move(run, averaged, target)
    weight = next(unseen.reached([averaged]), UNKNOWN)
    for position, keyword in enumerate(("avg_fn", "multi_avg_fn"), 2):
        if (average := args.get(position, keyword) or NONE) is not NONE:
            given = weight if keyword == "avg_fn" else Seq((weight,), False)
            run.interpreter.call(run, average, Args(args.node, [given, given, NUMBER]))
    return averaged


@MODELS.family(r"torch\.optim\.swa_utils\.get_(ema|swa)_(multi_)?avg_fn")
def _average(run: Run, name: str, args: Args) -> Value:
    return NONE  # as the default does, it computes with nothing but what it is given


@MODELS.functions("torch.optim.swa_utils.update_bn")
def _update_statistics(run: Run, name: str, args: Args) -> Value:
    target = placement.requested(run, args, args.get(2, "device"))
    for batch in run.interpreter.iterate(run, args.get(0, "loader") or UNKNOWN, args.node).members:
        given = as_tensor(next(iter(trees.as_tuple(batch).items.members), UNKNOWN)) or Tensor(unknown())
        run.interpreter.call(run, args.get(1, "model") or UNKNOWN, Args(args.node, [given.beside(target or given)]))
    return NONE
