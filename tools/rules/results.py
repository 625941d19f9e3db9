"""Choose the kinds and ranks that explain what calls on the CPU returned."""

from collections.abc import Sequence
from typing import Any

import torch

from tools.rules.catalogue import listed
from tools.rules.trial import Trial, devices_in
from typeddev._rules.model import Kind, Overload, RankRule, Result, Takes

# The most telling first. FIRST comes before BROADCAST because it never claims more dimensions.
RANKS = (
    RankRule.LOSS,
    RankRule.SIZE,
    RankRule.REDUCED,
    RankRule.SCALAR,
    RankRule.FIRST,
    RankRule.BROADCAST,
    RankRule.GROWN,
    RankRule.POSITIVE,
)


def observed_results(trials: Sequence[Trial]) -> tuple[Result, ...]:
    """For a function that does not declare what it returns."""
    shapes = {
        tuple(map(_kind, trial.result)) if type(trial.result) is tuple else (_kind(trial.result),) for trial in trials
    }
    return tuple(map(Result, shapes.pop())) if len(shapes) == 1 else (Result(Kind.UNKNOWN),)


def fit_ranks(overload: Overload, trials: Sequence[Trial]) -> Overload:
    results = []
    for position, result in enumerate(overload.results):
        if result.kind in (Kind.TENSOR, Kind.TENSORS):
            seen = [(trial, rank) for trial in trials for rank in _ranks(trial.parts[position])]
            rank = next((rule for rule in RANKS if seen and _explains(rule, overload, seen)), RankRule.UNKNOWN)
            never_scalar = rank in (RankRule.FIRST, RankRule.BROADCAST) and all(actual for _, actual in seen)
            result = result._replace(rank=rank, never_scalar=never_scalar)
        results.append(result)
    return overload._replace(results=tuple(results))


def is_usual(name: str, trial: Trial) -> bool:
    """Whether the call's tensors have the dimensions that the exceptions file presumes."""
    least = {key: rank for entry in listed("presumed", name) for key, rank in entry["least-ranks"].items()}
    return all(slot.operand.rank >= least.get(slot.param.name, 0) for slot in trial.call.slots)


def ranks_hold(trial: Trial) -> bool:
    return all(
        rank_holds(result.rank, trial, actual) and (actual > 0 or not result.never_scalar)
        for result, part in zip(trial.call.overload.results, trial.parts, strict=True)
        for actual in _ranks(part)
    )


def rank_holds(rule: RankRule, trial: Trial, actual: int) -> bool:
    arguments = trial.call.arguments
    inputs = [s for s in trial.call.slots if s.param.takes is Takes.TENSOR and isinstance(s.value, torch.Tensor)]
    ranks = [slot.operand.rank for slot in inputs if slot.param.name != "out"]
    match rule:
        case RankRule.SCALAR:
            return actual == 0
        case RankRule.POSITIVE:
            return actual > 0
        case RankRule.SIZE:
            size = arguments.get("size", arguments.get("shape"))
            return actual == (len(size) if isinstance(size, list | tuple) else 1)
        case RankRule.LOSS:
            reduction = arguments.get("reduction", getattr(arguments.get("self"), "reduction", "mean"))
            return actual == 0 or reduction == "none" or arguments.get("reduce") is False
        case RankRule.REDUCED if ranks:
            if arguments.get("keepdim"):
                return actual == ranks[0]
            return actual == 0 or (arguments.get("dim") is not None and actual < ranks[0])
        case RankRule.FIRST | RankRule.BROADCAST | RankRule.GROWN if ranks:
            return (
                actual == {RankRule.FIRST: ranks[0], RankRule.BROADCAST: max(ranks), RankRule.GROWN: ranks[0] + 1}[rule]
            )
    return rule is RankRule.UNKNOWN


def _explains(rule: RankRule, overload: Overload, seen: list[tuple[Trial, int]]) -> bool:
    names = {param.name for param in overload.params}
    receiver = seen[0][0].call.arguments.get("self")
    applies = {
        RankRule.LOSS: "reduction" in names or hasattr(receiver, "reduction"),
        RankRule.SIZE: any(param.name in ("size", "shape") and param.takes is Takes.INTS for param in overload.params),
        RankRule.REDUCED: {"dim", "keepdim"} <= names,
    }
    return applies.get(rule, True) and all(rank_holds(rule, trial, actual) for trial, actual in seen)


def _ranks(value: Any) -> list[int]:
    if isinstance(value, torch.Tensor):
        return [value.dim()]
    return [rank for member in value for rank in _ranks(member)] if isinstance(value, list | tuple) else []


def _kind(value: Any) -> Kind:
    if isinstance(value, torch.Tensor):
        return Kind.TENSOR
    if devices_in(value):
        return Kind.TENSORS if all(isinstance(member, torch.Tensor) for member in value) else Kind.UNKNOWN
    return Kind.NUMBER if isinstance(value, int | float) else Kind.UNKNOWN
