"""Hand the checker's result to mypy, which applies its options and comments, caches it and prints it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mypy.errorcodes import MISC, ErrorCode
from mypy.errors import ErrorInfo, Errors

from typeddev import _codes
from typeddev._checker.report import Finding, Note, Span
from typeddev._mypy import duplicates, error_codes
from typeddev._mypy.analysis import Entry, FileAnalysis

_NO_LINE = 0


def report(result: FileAnalysis, errors: Errors) -> None:
    """Report in the file that `errors` is set to, once mypy has checked it."""
    path, module, scope = errors.file, errors.target_module, errors.scope
    # With no scope, the errors belong to the module's top level, which is where the daemon asks for them again.
    errors.set_file(path, module, errors.options)
    try:
        proof = error_codes.BY_NAME[_codes.UNPROVED.name]
        is_proving = (result.wants_proof or _is_enabled(proof, errors)) and errors.is_error_code_enabled(proof)
        for entry in result.findings:
            if entry.is_shown or _is_enabled(error_codes.BY_NAME[entry.finding.code], errors):
                _report_once(entry, errors, is_proving)
        for reveal in result.reveals:
            _say(errors, reveal.span, f'Revealed device type is "{reveal.text}"', MISC, "note")
        for line, message in (*result.failures, *((1, stub.message) for stub in result.broken_stubs)):
            errors.report(line, None, message, error_codes.PARENT, origin_span=_without_bare_ignores([line], errors))
    finally:
        errors.set_file(path, module, errors.options, scope)


def _is_enabled(code: ErrorCode, errors: Errors) -> bool:
    enabled = errors.options.enabled_error_codes
    return code in enabled or error_codes.PARENT in enabled


def _without_bare_ignores(lines: Iterable[int], errors: Errors) -> list[int]:
    """Return the lines whose comments may silence an error. mypy needs one, or it would not heed a disabled code."""
    comments = errors.ignored_lines.get(errors.file, {})
    return [line for line in lines if comments.get(line)] or [_NO_LINE]


def _report_once(entry: Entry, errors: Errors, is_proving: bool) -> None:
    lines = _lines(entry.finding.span)
    is_ignored = entry.is_ignored_by_code if is_proving else entry.is_ignored
    if is_ignored and errors.ignored_lines.get(errors.file, {}).keys().isdisjoint(lines):
        return  # mypy forgets the comments in code that it takes to be unreachable
    original = duplicates.original(entry, errors)
    if original is None and not duplicates.is_ignored(entry, errors):
        _report_finding(entry.finding, errors, _without_bare_ignores(lines, errors) if is_proving else lines)
    elif original is not None and entry.finding.code == _codes.ANNOTATION.name:
        _explain(original, entry.finding, errors)


def _report_finding(finding: Finding, errors: Errors, origin: Sequence[int]) -> None:
    code = error_codes.BY_NAME[finding.code]
    error = _say(errors, finding.span, finding.message, code, "error", origin=origin)
    for note in finding.notes:
        _say(errors, finding.span, _worded(note, errors), code, "note", error, origin)
    # Left alone, mypy would call a comment with the parent code unused, while `typeddev check` accepts it.
    used = errors.used_ignored_lines[errors.file]
    for line in _lines(finding.span):
        listed = errors.ignored_lines.get(errors.file, {}).get(line, ())
        if error_codes.PARENT.code in listed and code.code in used.get(line, ()):
            used[line].append(error_codes.PARENT.code)


def _explain(error: ErrorInfo, finding: Finding, errors: Errors) -> None:
    """Of `Tensor["cuda"]`, mypy says only that a name is not defined."""
    span = Span(finding.span.path, error.line, error.column, error.end_line, error.end_column)
    _say(errors, span, finding.message, error.code or MISC, "note", error)


def _worded(note: Note, errors: Errors) -> str:
    if note.place is None:
        return note.text
    return note.text.replace("{place}", f"{errors.simplify_path(note.place.path)}:{note.place.line}")


def _lines(span: Span) -> range:
    return range(span.line, span.end_line + 1)


def _say(
    errors: Errors,
    span: Span,
    message: str,
    code: ErrorCode,
    severity: str,
    parent: ErrorInfo | None = None,
    origin: Sequence[int] = (),
) -> ErrorInfo:
    return errors.report(
        span.line,
        span.column,
        message,
        code,
        severity=severity,
        origin_span=origin or _lines(span),
        end_line=span.end_line,
        end_column=span.end_column,
        parent_error=parent,
    )
