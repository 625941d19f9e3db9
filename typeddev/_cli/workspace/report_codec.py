"""A `FileReport` as JSON text and back, for the cache. Unlike a pickle, loading it can run no code."""

from __future__ import annotations

import json
from typing import Any

from typeddev._checker import report
from typeddev._checker.report import FileReport, Span

_KEPT_APART = ("path", "dependencies", "uses", "fingerprint")
_RECORDS: dict[str, Any] = {name: each for name, each in vars(report).items() if hasattr(each, "_fields")}


def dumps(whole: FileReport) -> str:
    """Without what the cache keeps apart."""

    def plain(value: object) -> object:
        if isinstance(value, Span):
            return {"Span": ["" if value.path == whole.path else value.path, *value[1:]]}
        if isinstance(value, tuple):
            return {type(value).__name__: [plain(item) for item in value]}
        return [plain(item) for item in value] if isinstance(value, list) else value

    fields = [[name, plain(value)] for name, value in vars(whole).items() if name not in _KEPT_APART]
    return json.dumps(fields, separators=(",", ":"))


def loads(path: str, text: str) -> FileReport:
    def record(tagged: dict[str, list[Any]]) -> object:
        ((name, items),) = tagged.items()
        if name == "Span":
            items[0] = items[0] or path
        return tuple(items) if name == "tuple" else _RECORDS[name](*items)

    return FileReport(path, **dict(json.loads(text, object_hook=record)))
