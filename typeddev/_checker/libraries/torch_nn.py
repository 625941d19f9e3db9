"""Functions that make modules, or that take a module or a function and give it back."""

from __future__ import annotations

from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.values import (
    MEMBERS,
    MODULE_DEVICE,
    NONE,
    TRUE,
    UNKNOWN,
    Args,
    Instance,
    Items,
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
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects, unseen
from typeddev._checker.objects.module_tree import USES_OWN
from typeddev._checker.pytorch import nn_layers, operations

MODELS = Models()
_SEED_MISMATCH = '"torch.autograd.grad" mixes {0} and {1}'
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
    "torch.nn.utils.weight_norm",
    "torch.nn.utils.spectral_norm",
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
    """With separate projections the joint one is never read, and callers pass a placeholder."""
    if constant(args.get(17, "use_separate_proj_weight") or NONE) not in (None, False) and len(args.values) > 5:
        args = args.having([*args.values[:5], UNKNOWN, *args.values[6:]])
    return operations.apply(run, name, args)


@MODELS.functions("torch.utils.checkpoint.checkpoint")
def _checkpoint(run: Run, name: str, args: Args) -> Value:
    keywords = {key: value for key, value in args.keywords.items() if key not in _CHECKPOINT_OPTIONS}
    return run.interpreter.call(
        run, args.get(0) or UNKNOWN, Args(args.node, args.values[1:], keywords, args.more, args.more_keywords)
    )


@MODELS.functions("torch.utils.checkpoint.checkpoint_sequential")
def _checkpoint_sequential(run: Run, name: str, args: Args) -> Value:
    steps = run.interpreter.iterate(run, args.get(0, "functions") or UNKNOWN, args.node)
    sequential = Instance(None, "Sequential", is_module=True)
    sequential.attrs[MEMBERS] = Seq(steps.members, steps.exact)
    return nn_layers.forward(run, sequential, Args(args.node, [args.get(2, "input") or UNKNOWN]))


@MODELS.functions("torch.autograd.grad")
def _gradients(run: Run, name: str, args: Args) -> Value:
    """Each is beside its input, and each seed must be beside its output."""
    outputs, inputs, seeds = (
        unwrap(args.get(*each) or NONE) for each in enumerate(("outputs", "inputs", "grad_outputs"))
    )
    _check_seeds(run, args, outputs, seeds)
    if not isinstance(inputs, (Tensor, Seq)):
        return unseen.library_call(run, name, args)
    if seeds is not NONE:
        require.presume_together(run, args.node, _SEED_MISMATCH, unseen.reached([outputs, seeds]))
    items = inputs.items if isinstance(inputs, Seq) else Items((inputs,), True)
    return Seq(tuple(map(unwrap, items.members)), items.exact, "tuple")


def _check_seeds(run: Run, args: Args, outputs: Value, seeds: Value) -> None:
    listed = (each.items.members if isinstance(each, Seq) and each.items.exact else [each] for each in (outputs, seeds))
    for output, seed in zip(*(map(as_tensor, each) for each in listed), strict=False):
        if output and seed and seed.rank.least:  # autograd moves one that is 0-dim
            require.same_device(run, args.node, _SEED_MISMATCH, output, seed)
