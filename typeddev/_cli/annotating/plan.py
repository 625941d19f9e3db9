"""All that `typeddev annotate` would do to the files of one scope."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator, Mapping

from typeddev._checker.report import Span
from typeddev._checker.source import UnreadableError
from typeddev._cli.annotating.annotator import Annotator, Key
from typeddev._cli.fixing.files import Change
from typeddev._cli.workspace import document
from typeddev._cli.workspace.display import relative
from typeddev._cli.workspace.document import Document
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.scope import Scope


class Plan:
    def __init__(self, scope: Scope, documents: Mapping[str, Document], mypy_cache: str | None) -> None:
        """Without a folder for its cache, mypy is not asked."""
        self._scope, self._documents = scope, documents
        self.annotator = self._annotate({})
        self.ignores = 0
        self.warnings: list[str] = []
        self._unsilenced: list[tuple[Span, str]] = []
        self._drafts = dict(self.annotator.drafts)  # with the ignore comments, which may add lines
        if mypy_cache and self.annotator.written and importlib.util.find_spec("mypy"):
            list(self.changes())  # a file that cannot be encoded stops the run before mypy has to read it
            self._review(mypy_cache)

    def _annotate(self, barred: Mapping[Key, str]) -> Annotator:
        annotator = Annotator(self._scope.project(), self._documents, barred)
        annotator.run()
        return annotator

    def _review(self, cache_folder: str) -> None:
        from typeddev._cli.annotating.review import Review
        from typeddev._mypy.ordinary import StoppedError

        review, barred = Review(self._documents, cache_folder), dict[Key, str]()
        try:
            while objections := review.objections(self.annotator):
                barred |= objections
                self.annotator = self._annotate(barred)
                self._drafts = dict(self.annotator.drafts)
        except StoppedError as error:
            self.warnings.append(f"mypy stopped, so it may have new errors in the annotated code ({error})")
            return
        self.ignores, errors = review.silence(self._drafts)
        self._unsilenced = [(Span(e.path, e.line, 0, e.line, 0), f"New under mypy: {e.message}") for e in errors]
        if not review.has_plugin:
            self.warnings.append('Add "typeddev.mypy" to "plugins" in mypy\'s settings, or it checks no devices')

    def changes(self) -> Iterator[Change]:
        for draft in self._drafts.values():
            path = draft.original.path
            if draft.text == draft.original.text:
                continue
            try:
                old = document.read(path)
                if Document.of_bytes(path, old).text != draft.original.text:
                    raise ValueError("it changed meanwhile")
                yield Change(path, old, draft.encode(old))
            except (ValueError, UnreadableError) as error:
                raise refusal(path, str(error)) from None

    def notes(self, written: Mapping[str, Document]) -> Iterator[str]:
        """Each has its place in the file as it is now. `written` has the files that were changed."""
        left = ((each.function, each.text) for each in self.annotator.left())
        for span, text in sorted([*left, *self._unsilenced], key=lambda each: each[0][:2]):
            yield f"{self._place(span, written)}: note: {text}"

    def _place(self, span: Span, written: Mapping[str, Document]) -> str:
        if span.path not in self._drafts:
            return f"{relative(span.path)}:{span.line}"
        draft = self._drafts[span.path]
        line = self.annotator.drafts[span.path].origins[span.line - 1]
        shown = written.get(draft.original.path, draft.original)
        if shown is not draft.original:  # of the lines that stand in its place, the function's or the error's own
            kept = self.annotator.drafts[span.path].lines[span.line - 1].partition("#")[0].rstrip()
            among = [number for number, origin in enumerate(draft.origins, 1) if origin == line]
            line = next((number for number in among if draft.lines[number - 1].startswith(kept)), among[-1])
        return shown.place(span._replace(line=line, end_line=line)).file_and_line


def refusal(path: str, reason: str) -> CommandError:
    remedy = "nothing was changed; leave that file out with --exclude"
    return CommandError(f"Cannot annotate {relative(path)} ({reason}); {remedy}")
