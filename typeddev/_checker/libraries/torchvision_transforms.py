"""A pipeline of transforms calls each in turn, which a signature cannot say."""

from __future__ import annotations

from typeddev._checker.domain.values import MEMBERS, UNKNOWN, Args, Instance, Seq, Value, unwrap
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import unseen
from typeddev._checker.pytorch import nn_layers

MODELS = Models()


@MODELS.functions("torchvision.transforms.Compose")
def _compose(run: Run, name: str, args: Args) -> Value:
    steps = unwrap(args.get(0, "transforms") or UNKNOWN)
    if not (isinstance(steps, Seq) and steps.items.exact):
        return unseen.call(run, args, name)
    pipeline = nn_layers.construct(run, "torch.nn.Sequential", Args(args.node, [*steps.items.members]))
    assert isinstance(pipeline, Instance)
    pipeline.attrs["transforms"] = pipeline.attrs[MEMBERS]
    return pipeline
