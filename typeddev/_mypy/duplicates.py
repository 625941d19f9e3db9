"""One fault gives one error: recognise the findings that mypy has already reported in its own words."""

from __future__ import annotations

import re

from mypy.errors import ErrorInfo, Errors

from typeddev import _codes
from typeddev._checker.report import Finding, Span

_INVALID_ANNOTATION = frozenset({"valid-type", "name-defined", "type-arg", "type-var"})
_INCOMPATIBLE_TYPES = frozenset(
    {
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
    }
)
# The plugin erases device arguments, so one that is left in a message belongs to the strict tier.
_NAMES_A_DEVICE = re.compile(r'\b(Tensor|Scalar|Device)\[|[\["][^"]*\b(Cpu|Cuda|Mps|Xpu|Meta|Dev)\b')
_UNSOLVABLE = "Cannot infer "  # two arguments disagree about a type variable, of whatever name


def is_duplicate(finding: Finding, errors: Errors, *, strict: bool) -> bool:
    """`errors` is set to the finding's file. `strict` says that the build holds `typeddev.strict`."""
    reported = errors.error_info_map.get(errors.file, [])
    nearby = [info for info in reported if info.severity == "error" and _overlaps(info, finding.span)]
    if finding.code == _codes.ANNOTATION.name:
        return any(info.code and info.code.code in _INVALID_ANNOTATION for info in nearby)
    if finding.code not in (_codes.MISMATCH.name, _codes.NEEDS_CPU.name):
        return False
    for info in nearby:
        about_devices = _NAMES_A_DEVICE.search(info.message) or (strict and info.message.startswith(_UNSOLVABLE))
        if about_devices and info.code and info.code.code in _INCOMPATIBLE_TYPES:
            return True
    return strict and _was_ignored(finding, errors)


def _was_ignored(finding: Finding, errors: Errors) -> bool:
    """Whether a comment silences mypy's own error. mypy keeps no text of those, so only the code can tell."""
    comments = errors.ignored_lines.get(errors.file, {})
    listed = {code for line in range(finding.span.line, finding.span.end_line + 1) for code in comments.get(line, ())}
    return not listed.isdisjoint(_INCOMPATIBLE_TYPES) and listed.isdisjoint((finding.code, _codes.PARENT))


def _overlaps(info: ErrorInfo, span: Span) -> bool:
    if info.column < 0:
        return span.line <= info.line <= span.end_line
    start, end = (info.line, info.column), (info.end_line, info.end_column)
    return start < (span.end_line, span.end_column) and (span.line, span.column) < end
