"""One fault gives one error: recognise the findings that mypy has already reported in its own words."""

from __future__ import annotations

import re
from collections.abc import Mapping

from mypy.errors import ErrorInfo, Errors

from typeddev import _codes
from typeddev._checker.report import Span
from typeddev._mypy.analysis import Entry

# For each kind of fault, the codes that mypy gives it, with a pattern that its message then holds.
_BAD_CALL = dict.fromkeys(("call-arg", "call-overload", "arg-type"), "")
_INVALID_ANNOTATION = dict.fromkeys(("valid-type", "name-defined", "type-arg", "type-var"), "")
_MIXED = dict.fromkeys(
    (
        "arg-type",
        "assignment",
        "call-overload",
        "dict-item",
        "index",
        "list-item",
        "misc",
        "operator",
        "return-value",
        "type-var",
        "typeddict-item",
    ),
    # The plugin erases device arguments, so one that is left in a message belongs to the strict tier.
    # "Cannot infer" means that two arguments disagree about a type variable, of whatever name.
    r'\b(Tensor|Scalar|Device)\[|[\["][^"]*\b(Cpu|Cuda|Mps|Xpu|Meta|Dev)\b|^Cannot infer ',
)
_NOT_ON_CPU = {**_MIXED, "call-arg": '"force"'}  # off the CPU, only `numpy(force=True)` fits
_STRICT = {_codes.MISMATCH.name: _MIXED, _codes.NEEDS_CPU.name: _NOT_ON_CPU}


def original(entry: Entry, errors: Errors) -> ErrorInfo | None:
    """mypy's error for the same fault. `errors` is set to the finding's file."""
    patterns = _patterns(entry)
    for info in errors.error_info_map.get(errors.file, []):
        pattern = patterns.get(info.code.code) if info.code and info.severity == "error" else None
        if pattern is not None and _overlaps(info, _span(entry)) and re.search(pattern, info.message):
            return info
    return None


def is_ignored(entry: Entry, errors: Errors) -> bool:
    """Whether a comment silences mypy's error for the fault. mypy keeps no text of those, so only the code can tell."""
    comments, span = errors.ignored_lines.get(errors.file, {}), _span(entry)
    listed = {code for line in range(span.line, span.end_line + 1) for code in comments.get(line, ())}
    return not listed.isdisjoint(_patterns(entry)) and listed.isdisjoint((entry.finding.code, _codes.PARENT))


def _patterns(entry: Entry) -> Mapping[str, str]:
    """mypy may still have said nothing: it skips unannotated functions, and passes what it takes for `Any`."""
    if entry.finding.is_type_error:
        return _BAD_CALL
    if entry.finding.code == _codes.ANNOTATION.name:
        return _INVALID_ANNOTATION
    return _STRICT.get(entry.finding.code, {}) if entry.strict_extent else {}


def _span(entry: Entry) -> Span:
    return entry.strict_extent or entry.finding.span


def _overlaps(info: ErrorInfo, span: Span) -> bool:
    if info.column < 0:
        return span.line <= info.line <= span.end_line
    start, end = (info.line, info.column), (info.end_line, info.end_column)
    return start < (span.end_line, span.end_column) and (span.line, span.column) < end
