"""Our results in the protocol's terms: lines from 0, and columns in the units agreed with the client."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lsprotocol import types
from pygls.workspace import PositionCodec

from typeddev._checker.report import Span
from typeddev._cli.editor.session import CheckedDocument
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.workspace.document import Document, Place
from typeddev._cli.workspace.outcome import Diagnostic, Notice

SOURCE = "typeddev"


@dataclass(frozen=True)
class Translator:
    codec: PositionCodec
    uri: Callable[[str], str]
    shows_related: bool  # the editor shows a diagnostic's related information

    def position(self, document: Document, line: int, column: int, moved: int = 0) -> types.Position:
        return types.Position(max(line - 1 + moved, 0), self.codec.client_num_units(document.line(line)[: column - 1]))

    def range(self, document: Document, place: Place, moved: int = 0) -> types.Range:
        end = (place.end_line, place.end_column) if place.end_line else (place.line, len(document.line(place.line)) + 1)
        return types.Range(
            self.position(document, place.line, place.column, moved), self.position(document, *end, moved)
        )

    def span(self, document: Document, span: Span) -> types.Range:
        return self.range(document, document.place(span))

    def diagnostic(self, diagnostic: Diagnostic, result: CheckedDocument, moved: int = 0) -> types.Diagnostic:
        place, notes, finding = diagnostic
        related, location = [], types.Location(self.uri(place.path), self.range(result.document, place, moved))
        for note, at in notes:
            if at is not None:  # advice has no place of its own, and speaks of the one before it
                location = types.Location(self.uri(at.path), self.range(result.outcome.library[at.path], at))
            related.append(types.DiagnosticRelatedInformation(location, note))
        message = "\n".join([finding.message, *(note.message for note in notes if not self.shows_related)])
        return types.Diagnostic(
            self.range(result.document, place, moved),
            message,
            severity=types.DiagnosticSeverity.Error,
            code=finding.code,
            source=SOURCE,
            related_information=related or None,
        )

    def notices(self, result: CheckedDocument) -> Iterator[types.Diagnostic]:
        """A syntax error is the type checker's to shout about. We say only that devices went unchecked."""
        outcome, severity = result.outcome, types.DiagnosticSeverity
        top, stubs = Place(result.document.path, 1), result.report.broken_stubs
        own = [notice for notice in outcome.unreadable if all(notice.place.path != stub.path for stub in stubs)]
        for level, start, notices in (
            (severity.Error, "", [Notice(top, stub.message) for stub in stubs]),
            (severity.Hint, "Devices are not checked. ", own),
            (severity.Warning, "", outcome.internal_errors),
            (severity.Information, "", outcome.reveals),
        ):
            for place, message in notices:
                yield types.Diagnostic(self.range(result.document, place), start + message, level, source=SOURCE)

    def hover(self, result: CheckedDocument, position: types.Position) -> types.Hover | None:
        """The device of the smallest expression under the cursor."""
        near = [hint for hint in result.report.hints if hint.span.line <= position.line + 1 <= hint.span.end_line]
        near.sort(key=lambda hint: (hint.span.end_line - hint.span.line, hint.span.end_column - hint.span.column))
        for hint in near:
            where = self.span(result.document, hint.span)
            if where.start <= position < where.end:
                return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, _code(hint.text)), where)
        return None

    def inlay_hints(self, result: CheckedDocument, within: types.Range) -> list[types.InlayHint]:
        return [
            types.InlayHint(self.span(result.document, hint.span).end, f": {hint.text}", types.InlayHintKind.Type)
            for hint in result.report.hints
            if hint.is_binding and within.start.line < hint.span.end_line <= within.end.line + 1
        ]

    def edit(self, drafts: dict[str, Draft], ending: Callable[[str], str]) -> types.WorkspaceEdit:
        changes = {}
        for path, draft in drafts.items():
            changes[self.uri(path)] = [
                types.TextEdit(self.range(draft.original, Place(path, line)), ending(path).join(replacement))
                for line, replacement in draft.changes().items()
            ]
        return types.WorkspaceEdit(changes=changes)


def _code(text: str) -> str:
    return f"```python\n{text.replace('```', '')}\n```"
