"""einops keeps the device."""

from __future__ import annotations

from typeddev._checker.domain.values import UNKNOWN, Args, Seq, Untyped, Value, as_tensor, constant, unwrap
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers, untyped
from typeddev._rules.model import Role

MODELS = Models()


@MODELS.functions("einops.rearrange", "einops.repeat", "einops.reduce", "einops.einsum", "einops.pack")
def _einops(run: Run, name: str, args: Args) -> Value:
    verb = name.rpartition(".")[2]
    inputs = args.values[:-1] if verb == "einsum" else args.values[:1]
    members = [m for v in map(unwrap, inputs) for m in (containers.members(v).members if isinstance(v, Seq) else (v,))]
    role = Role.CPU_SCALAR if verb == "einsum" else Role.SAME
    for member in members:
        if isinstance(member, Untyped):
            untyped.mark_as_array(member)
    operands = [Operand(role, tensor) for member in members if (tensor := as_tensor(member))]
    if not operands or args.more is not None:
        return UNKNOWN
    pattern = constant(args.values[-1] if verb == "einsum" else args.get(1, "pattern"))
    rank = _rank(pattern.rpartition("->")[2]) if isinstance(pattern, str) else 0
    result = require.common_device(run, args.node, f'"{verb}"', operands).ranked(rank)
    return Seq((result.ranked(1), UNKNOWN), True, "tuple") if verb == "pack" else result


def _rank(axes: str) -> int:
    rank = depth = 0
    for token in axes.replace("(", " ( ").replace(")", " ) ").split():
        rank += depth == 0 and token != "..."
        depth += (token == "(") - (token == ")")
    return rank


@MODELS.functions("einops.unpack")
def _unpack(run: Run, name: str, args: Args) -> Value:
    tensor = as_tensor(args.get(0) or UNKNOWN)
    return Seq((tensor.ranked(0),), False) if tensor else UNKNOWN
