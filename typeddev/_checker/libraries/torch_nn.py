"""Functions that make modules, or that take a module or a function and give it back."""

from __future__ import annotations

from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.values import (
    MODULE_DEVICE,
    NONE,
    TRUE,
    UNKNOWN,
    Args,
    Instance,
    Parameter,
    Tensor,
    Value,
    as_tensor,
    constant,
)
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects
from typeddev._checker.objects.module_tree import USES_OWN
from typeddev._checker.pytorch import nn_layers, operations

MODELS = Models()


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
    keywords = {key: value for key, value in args.keywords.items() if key != "use_reentrant"}
    return run.interpreter.call(
        run, args.get(0) or UNKNOWN, Args(args.node, args.values[1:], keywords, args.more, args.more_keywords)
    )
