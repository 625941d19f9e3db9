"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from typeddev import __version__
from typeddev._checker.source import digest
from typeddev._cli.formats.code_pages import markdown, plain
from typeddev._cli.workspace.document import Place
from typeddev._cli.workspace.outcome import Diagnostic, Outcome
from typeddev._codes import CODES, Code
from typeddev._config import baseline, settings

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_BASE = "%SRCROOT%"


def render(outcome: Outcome) -> Iterator[str]:
    # Code scanning counts paths from the top of the repository, whatever the working directory.
    top = os.path.join(settings.repository(os.getcwd()) or os.getcwd(), "")
    notifications = [
        {"level": "error", "message": _message(message), "locations": [_location(place, top)]}
        for place, message in outcome.failures
    ]
    notifications += ({"level": "error", "message": _message(each.message)} for each in outcome.shortfalls)
    driver = {"name": "typeddev", "version": __version__, "rules": list(map(_rule, CODES.values()))}
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": not outcome.failures, "toolExecutionNotifications": notifications}],
        "originalUriBaseIds": {_BASE: {"uri": Path(top).as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [
            {**_result(diagnostic, top), "partialFingerprints": {"typeddev/v1": fingerprint}}
            for diagnostic, fingerprint in zip(outcome.diagnostics, _fingerprints(outcome, top), strict=True)
        ],
        "properties": {"operations": outcome.operations, "checked": outcome.checked},
    }
    yield json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(code: Code) -> dict[str, object]:
    return {
        "id": code.name,
        "shortDescription": {"text": code.summary},
        "fullDescription": {"text": code.what},
        "help": {"text": plain(code), "markdown": markdown(code)},
        "defaultConfiguration": {"enabled": code.default, "level": "error"},
    }


def _fingerprints(outcome: Outcome, top: str) -> Iterator[str]:
    """A finding is known as a baseline knows it, so it stays the same alert when its line moves."""
    seen = Counter[baseline.Entry]()
    for place, _, finding in outcome.diagnostics:
        entry = baseline.entry(finding, place.path, outcome.library[place.path].lines, top)
        seen[entry] += 1
        yield f"{digest(json.dumps(entry).encode())}:{seen[entry]}"


def _result(diagnostic: Diagnostic, top: str) -> dict[str, object]:
    place, notes, finding = diagnostic
    start = "" if place.cell is None else f"Cell {place.cell}, line {place.line}: "
    return {
        "ruleId": finding.code,
        "ruleIndex": list(CODES).index(finding.code),
        "level": "error",
        "message": _message("\n".join([start + finding.message, *(note.message for note in notes)])),
        "locations": [_location(place, top)],
        "relatedLocations": [
            {"id": number, **_location(note.place, top), "message": _message(note.message)}
            for number, note in enumerate(notes)
            if note.place
        ],
    }


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, braces make a placeholder and "[text](target)" makes a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


def _location(place: Place, top: str) -> dict[str, object]:
    path = place.path.removeprefix(top)
    if os.path.isabs(path):
        artifact = {"uri": Path(path).as_uri()}
    else:
        artifact = {"uri": quote(os.fsencode(path.replace(os.sep, "/"))), "uriBaseId": _BASE}
    # A cell's lines are not the lines of the notebook's file.
    region = {"startLine": max(place.line, 1) if place.cell is None else 1}
    if place.cell is None and place.end_line:
        region |= {"startColumn": place.column, "endLine": place.end_line, "endColumn": place.end_column}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}
