"""One finding for one fault, where several entry points lead to the same operation or the same omission."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from typeddev import _codes
from typeddev._checker.report import Span
from typeddev._checker.verdicts.findings import Candidate

Told: TypeAlias = set[tuple[object, str]]
_ERROR = ""  # stands for all the default codes


def _kind(candidate: Candidate) -> str:
    return candidate.finding.code if candidate.finding.opt_in else _ERROR


def told_by(candidates: Sequence[Candidate]) -> Told:
    """Return the paths and causes that some candidates tell of, each with its kind."""
    return {(key, _kind(each)) for each in candidates for key in (each.path, each.cause)}


def distinct(candidates: Sequence[Candidate], told_in_other: Callable[[str], Told]) -> list[Candidate]:
    """Keep, of the candidates that tell of one fault, the nearest to the operation.

    An opt-in candidate gives way to an error, and never the reverse. `told_in_other` asks another file,
    which the path of a call may lead into.
    """

    @cache
    def told_in(file: str) -> Told:
        return told_by(candidates) if file == candidates[0].path[0].path else told_in_other(file)

    def is_told_elsewhere(candidate: Candidate) -> bool:
        """Tell whether a callee reports it by itself, or the file in which the tensor is made does."""
        path, cause = candidate.path, candidate.cause
        places: list[tuple[str, object]] = [(path[start].path, path[start:]) for start in range(1, len(path))]
        if isinstance(cause, tuple) and isinstance(made := cause[0], Span) and made.path != path[0].path:
            places.append((made.path, cause))
        return any((key, kind) in told_in(file) for file, key in places for kind in (_ERROR, _kind(candidate)))

    kept: dict[tuple[int, str], Candidate] = {}
    causes = set()
    failing = {each.path[-1] for each in candidates if not each.finding.opt_in}
    for candidate in sorted(candidates, key=lambda each: (each.finding.opt_in, len(each.path))):
        line, kind = candidate.finding.span.line, _kind(candidate)
        if kind in (_codes.UNPROVED.name, _codes.ASSUMES_CPU.name) and (line, _ERROR) in kept:
            continue
        if kind == _codes.ASSUMES_CPU.name and candidate.path[-1] in failing:
            continue
        if (kind != _codes.UNPROVED.name or candidate.is_inherited) and is_told_elsewhere(candidate):
            continue
        if candidate.cause:
            if (candidate.cause, kind) in causes:
                continue
            causes.add((candidate.cause, kind))
        kept.setdefault((line, kind), candidate)
    return sorted(kept.values(), key=lambda each: (each.finding.span, each.finding.code))
