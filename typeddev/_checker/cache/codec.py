"""A `FileReport` as JSON text and back, for the cache. Unlike a pickle, loading it can run no code."""

from __future__ import annotations

import json
from typing import Any

from typeddev._checker import report
from typeddev._checker.report import FileReport, Span, Unchecked

_KEPT_APART = ("path", "digest", "dependencies", "found", "uses", "fingerprint", "unchecked")
_RECORDS: dict[str, Any] = {name: each for name, each in vars(report).items() if hasattr(each, "_fields")}


def dumps(whole: FileReport) -> str:
    """Write a report as JSON, without what the cache keeps apart."""

    def plain(value: object) -> object:
        if isinstance(value, Span):
            return {"Span": ["" if value.path == whole.path else value.path, *value[1:]]}
        if isinstance(value, tuple):
            return {type(value).__name__: [plain(item) for item in value]}
        return [plain(item) for item in value] if isinstance(value, list) else value

    fields = [[name, plain(value)] for name, value in vars(whole).items() if value and name not in _KEPT_APART]
    # These far outnumber the other records, so they are stored as bare rows.
    unchecked = [[*span[1:], reason] for span, reason in whole.unchecked]
    own = whole.unchecked[0].span.path if unchecked else ""  # a notebook's is not its file's
    return json.dumps([fields, own, unchecked], separators=(",", ":"))


def loads(path: str, text: str) -> FileReport:
    def record(tagged: dict[str, list[Any]]) -> object:
        ((name, items),) = tagged.items()
        if name == "Span":
            items[0] = items[0] or path
        return tuple(items) if name == "tuple" else _RECORDS[name](*items)

    fields, own, rows = json.loads(text, object_hook=record)
    unchecked = [Unchecked(Span(own, *row[:4]), row[4]) for row in rows]
    return FileReport(path, **dict(fields), unchecked=unchecked)
