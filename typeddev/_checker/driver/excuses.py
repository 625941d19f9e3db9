"""Where a file shows that an entry point is not run as it was checked, so that its verdicts are no findings."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.values import Function
from typeddev._checker.driver.audience import Audience
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.engine.run import Check
from typeddev._checker.verdicts.judge import Verdict


def apply(check: Check, audience: Audience, entry: Function, obligation: Obligation, verdict: Verdict) -> bool:
    if obligation.needs_proof:
        return False
    is_called = entry.node in check.callers  # what a caller's own tensors cause is shown at its call
    if obligation.lacks == "device":  # a caller may have asked for CUDA
        return entry.name == "cuda" or is_called
    if entry.name == "numpy" and obligation.rule is Rule.ON_CPU:
        return True  # it mirrors the tensor's method, and so its demand
    inferred = verdict.inferred
    if inferred is None:
        return False
    is_shown = lattice.may_be_gpu(inferred)
    if audience.is_test(entry) or audience.is_cpu_program or (entry.scope.parent and not is_shown):
        return True  # a test or a program chooses its devices, and so does the function around a closure
    if obligation.rule is Rule.SUPPORTED:
        return is_called and entry.owner is None and entry.name.startswith("_")
    if isinstance(obligation.node, ast.Return) and entry.owner and not is_shown:
        return is_called  # a method's callers may move its result
    if entry.name == "__init__" and any(call.callee == "forward" for call in obligation.calls):
        return all(parameter.arg != "device" for parameter in entry.node.args.args)  # it measures a dummy input
    return not (is_shown and inferred.annotation_site) and audience.runs_before_the_move(entry)
