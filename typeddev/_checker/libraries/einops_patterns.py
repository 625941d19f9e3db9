"""How many dimensions the result of an einops function has. Its stub says the rest."""

from __future__ import annotations

from typeddev._checker.domain.values import Args, Tensor, Untyped, Value, constant
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stubbed
from typeddev._checker.objects import untyped

MODELS = Models()


@MODELS.functions("einops.rearrange", "einops.repeat", "einops.reduce", "einops.einsum")
def _by_pattern(run: Run, name: str, args: Args) -> Value:
    is_einsum = name.endswith("einsum")
    for value in args.values[: -1 if is_einsum else 1]:
        if isinstance(value, Untyped):
            untyped.mark_as_array(value)
    result = stubbed.call(run, name, args)
    pattern = constant(args.values[-1] if is_einsum and args.values else args.get(1, "pattern"))
    if not isinstance(result, Tensor) or result is FAILED:
        return result
    return result.ranked(_rank(pattern.rpartition("->")[2]) if isinstance(pattern, str) else 0)


def _rank(axes: str) -> int:
    rank = depth = 0
    for token in axes.replace("(", " ( ").replace(")", " ) ").split():
        rank += depth == 0 and token != "..."
        depth += (token == "(") - (token == ")")
    return rank
