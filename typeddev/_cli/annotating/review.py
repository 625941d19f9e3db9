"""Keep mypy as content with the annotated code as it was with the plain code.

mypy skips a function without annotations, so the first one makes it report what was always there: that gets an ignore
comment. An error that contradicts a new annotation takes the annotation back.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from typeddev._checker.driver.inference.proposals import RETURN
from typeddev._cli.annotating.annotator import Annotator, Key
from typeddev._cli.annotating.ignores import Ignores
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.workspace.document import Document, read
from typeddev._mypy import ordinary
from typeddev._mypy.ordinary import Error

_ARGUMENT = re.compile(r'Argument "?(?P<slot>\w+)"? to "(?P<name>\w+)"(?: of "(?P<owner>\w+)")? has incompatible type')
_ANY_ATTRIBUTE = "Tensor | Module"  # torch's type for what a module registers, which says nothing of the value
_NEVER_IGNORED = ("unused-ignore", "import-not-found", "import-untyped", "")


class Review:
    """Of the Python files among `documents`. Raises `ordinary.StoppedError`."""

    def __init__(self, documents: Mapping[str, Document], cache_folder: str) -> None:
        self._cache_folder = cache_folder
        self._groups: dict[str, list[str]] = {}  # mypy refuses two modules of one name in one run
        for path, document in documents.items():
            if document.notebook is None:
                self._groups.setdefault(_import_root(path), []).append(path)
        self._before: dict[str, Counter[tuple[str, int, str]]] = {}
        self._new: list[Error] = []
        self.has_plugin = True

    def objections(self, annotator: Annotator) -> dict[Key, str]:
        """The annotations to take back, each with the reason."""
        self._new = list(dict.fromkeys(self._new_errors(annotator.drafts)))
        stuck = []
        for path, errors in self._by_file(annotator.drafts).items():
            ignores = Ignores(Document.of_text(path, annotator.drafts[path].text))
            stuck += [each for each in errors if not ignores.edits(each.line, [each.code])]
        elsewhere = [each for each in self._new if each.path not in annotator.drafts]  # so they get no comment either
        telling = [each for each in self._new if _ANY_ATTRIBUTE not in each.message]
        found = {key: error for error in (*elsewhere, *stuck, *telling) for key in _contradicted(annotator, error)}
        found |= {key: error for error in stuck for key in _first_annotations(annotator, error)}
        return {key: f"mypy would report: {error.message}" for key, error in found.items()}

    def silence(self, drafts: dict[str, Draft]) -> tuple[int, list[Error]]:
        """Edit the drafts of the last `objections`. Gives the number of comments, and the errors that got none."""
        silenced = set()
        for path, errors in self._by_file(drafts).items():
            ignores, edits = Ignores(Document.of_text(path, drafts[path].text)), []
            for line in {each.line for each in errors}:
                edits += (own := ignores.edits(line, {each.code for each in errors if each.line == line}))
                silenced |= {(path, line)} if own else set()
            drafts[path] = drafts[path].edited(edits)
        return len(silenced), [each for each in self._new if (each.path, each.line) not in silenced]

    def _by_file(self, drafts: Mapping[str, Draft]) -> dict[str, list[Error]]:
        found: dict[str, list[Error]] = {}
        for error in self._new:
            if error.path in drafts and error.code not in _NEVER_IGNORED:
                found.setdefault(error.path, []).append(error)
        return found

    def _new_errors(self, drafts: Mapping[str, Draft]) -> Iterator[Error]:
        """An error is known by its code and its line in the plain code, since its wording may name the new types."""
        changed = {path: each for path, each in drafts.items() if each.changes() and each.original.notebook is None}
        contents = {path: draft.encode(read(path)) for path, draft in changed.items()}
        for root, paths in self._groups.items() if contents else ():
            if root not in self._before:
                errors = ordinary.check(paths, {}, self._cache_folder).errors
                self._before[root] = Counter((each.path, each.line, each.code) for each in errors)
            known = self._before[root].copy()
            errors, self.has_plugin = ordinary.check(paths, contents, self._cache_folder)
            for error in errors:
                line = changed[error.path].origins[error.line - 1] if error.path in changed else error.line
                known[error.path, line, error.code] -= 1
                if known[error.path, line, error.code] < 0:
                    yield error


def _import_root(path: str) -> str:
    folder = os.path.dirname(path)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
    return folder


def _contradicted(annotator: Annotator, error: Error) -> Iterator[Key]:
    """The new types that an argument or a returned value does not have."""
    new = [(key, slot) for key, slot in annotator.written if slot.type]
    if argument := _ARGUMENT.match(error.message):
        name = ".".join(filter(None, argument.group("owner", "name")))
        for key, slot in new:
            if key.function in (name, f"{name}.__init__") and argument["slot"] in (slot.name, str(slot.position)):
                yield key
    elif error.code in ("return-value", "return"):
        yield from _around(annotator, error, (key for key, slot in new if slot.name == RETURN))


def _first_annotations(annotator: Annotator, error: Error) -> Iterator[Key]:
    """Those that make mypy read the function that has the error."""
    return _around(annotator, error, (key for key, slot in annotator.written if slot.type))


def _around(annotator: Annotator, error: Error, keys: Iterable[Key]) -> Iterator[Key]:
    spans = (each for each in annotator.functions if each.span.path == error.path)
    names = {each.name for each in spans if each.span.line <= error.line <= each.span.end_line}
    return (key for key in keys if key.path == error.path and key.function in names)
