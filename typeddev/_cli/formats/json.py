"""One JSON document. Within a version, keys are only ever added."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator

from typeddev._checker.report import FileReport
from typeddev._cli.workspace.display import relative
from typeddev._cli.workspace.document import Place
from typeddev._cli.workspace.outcome import Notice, Outcome

_VERSION = 1


def render(outcome: Outcome, *, coverage: bool = False) -> Iterator[str]:
    document = {
        "version": _VERSION,
        "findings": [
            {
                **_place(place),
                "code": finding.code,
                "message": finding.message,
                "scope": finding.scope,
                "notes": [{"message": note.message, "place": note.place and _place(note.place)} for note in notes],
                "fixable": outcome.is_fixable(finding),
                "fix_applicability": finding.fix and ("safe" if finding.fix.is_safe else "unsafe"),
            }
            for place, notes, finding in outcome.diagnostics
        ],
        "unreadable": list(map(_notice, outcome.unreadable)),
        "warnings": list(map(_notice, outcome.internal_errors)),
        "reveals": list(map(_notice, outcome.reveals)),
        "shortfalls": [
            {"checked": each.checked, "operations": each.operations, "minimum": each.minimum, "message": each.message}
            for each in outcome.shortfalls
        ],
        "summary": {
            "files": len(outcome.reports),
            "operations": outcome.operations,
            "checked": outcome.checked,
            "baselined": outcome.baselined,
            "fixed": outcome.fixed or 0,
        },
    }
    if outcome.proof.is_wanted:
        document["proof"] = {key: getattr(outcome.proof, key) for key in ("annotated", "proved", "outside", "silenced")}
    if coverage:
        document["coverage"] = [_coverage(outcome, report) for report in outcome.reports.values()]
    yield json.dumps(document, indent=2)


def _path(path: str) -> str:
    return relative(path).replace(os.sep, "/")


def _place(place: Place) -> dict[str, object]:
    return {**place._asdict(), "path": _path(place.path)}


def _notice(notice: Notice) -> dict[str, object]:
    place, message = notice
    return {"path": _path(place.path), "cell": place.cell, "line": place.line, "message": message}


def _coverage(outcome: Outcome, report: FileReport) -> dict[str, object]:
    unknown = [
        {**_place(outcome.library.place(source.span)), "subject": source.subject, "operations": source.operations}
        for source in report.unknown_sources
    ]
    unchecked = [{**_place(outcome.library.place(span)), "reason": reason} for span, reason in report.unchecked]
    counts = {"operations": report.operations, "checked": report.checked}
    return {"path": _path(report.path), **counts, "unknown": unknown, "unchecked": unchecked}
