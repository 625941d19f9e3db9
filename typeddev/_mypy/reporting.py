"""Hand the checker's result to mypy, which applies its options and comments, caches it and prints it."""

from __future__ import annotations

from mypy.errorcodes import MISC, ErrorCode
from mypy.errors import ErrorInfo, Errors

from typeddev import _codes
from typeddev._checker.report import Finding, Note, Span
from typeddev._mypy import duplicates, error_codes
from typeddev._mypy.analysis import Entry, Result


def report(result: Result, errors: Errors) -> None:
    """Report in the file that `errors` is set to, once mypy has checked it."""
    path, module, scope = errors.file, errors.target_module, errors.scope
    # With no scope, the errors belong to the module's top level, which is where the daemon asks for them again.
    errors.set_file(path, module, errors.options)
    try:
        for entry in result.findings:
            if entry.is_shown or _is_enabled(entry.finding, errors):
                _report_once(entry, errors)
        for reveal in result.reveals:
            _say(errors, reveal.span, f'Revealed device type is "{reveal.text}"', MISC, "note")
        for line, message in result.warnings:
            # A note, because mypy counts every other kind of message as a failure.
            errors.report(line, None, f"typeddev warning: {message}", error_codes.PARENT, severity="note")
        for stub in result.broken_stubs:
            errors.report(1, None, stub.message, error_codes.PARENT)
    finally:
        errors.set_file(path, module, errors.options, scope)


def _is_enabled(finding: Finding, errors: Errors) -> bool:
    enabled = errors.options.enabled_error_codes
    return error_codes.BY_NAME[finding.code] in enabled or error_codes.PARENT in enabled


def _report_once(entry: Entry, errors: Errors) -> None:
    original = duplicates.original(entry, errors)
    if original is None and not duplicates.is_ignored(entry, errors):
        _report_finding(entry.finding, errors)
    elif original is not None and entry.finding.code == _codes.ANNOTATION.name:
        _explain(original, entry.finding, errors)


def _report_finding(finding: Finding, errors: Errors) -> None:
    code = error_codes.BY_NAME[finding.code]
    error = _say(errors, finding.span, finding.message, code, "error")
    for note in finding.notes:
        _say(errors, finding.span, _worded(note, errors), code, "note", error)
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
    errors: Errors, span: Span, message: str, code: ErrorCode, severity: str, parent: ErrorInfo | None = None
) -> ErrorInfo:
    return errors.report(
        span.line,
        span.column,
        message,
        code,
        severity=severity,
        origin_span=_lines(span),
        end_line=span.end_line,
        end_column=span.end_column,
        parent_error=parent,
    )
