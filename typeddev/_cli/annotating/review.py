"""Find the errors that mypy reports in the annotated code, and did not in the plain code.

mypy skips a function without annotations, so the first one makes it report what was always there.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping

from typeddev._cli.fixing.draft import Draft
from typeddev._cli.workspace.document import read
from typeddev._mypy import without_plugin


def new_errors(drafts: Mapping[str, Draft], cache_folder: str) -> without_plugin.OwnErrors:
    """Each error has its line in the plain code. Raises `without_plugin.StoppedError`."""
    groups: dict[str, list[str]] = {}  # mypy refuses two modules of one name in one run
    for path in (path for path, draft in drafts.items() if draft.original.notebook is None):
        groups.setdefault(_import_root(path), []).append(path)
    changed = {path: drafts[path] for paths in groups.values() for path in paths if drafts[path].changes()}
    contents = {path: draft.encode(read(path)) for path, draft in changed.items()}
    found: dict[without_plugin.Error, None] = {}
    has_plugin = True
    for paths in (each for each in groups.values() if changed.keys() & each):
        # An error is known by its code and its line, since its wording may name the new types.
        known = Counter(
            (each.path, each.line, each.code) for each in without_plugin.check(paths, {}, cache_folder).errors
        )
        errors, has_plugin = without_plugin.check(paths, contents, cache_folder)
        for error in errors:
            line = changed[error.path].origins[error.line - 1] if error.path in changed else error.line
            known[error.path, line, error.code] -= 1
            if known[error.path, line, error.code] < 0:
                found[error._replace(line=line)] = None
    return without_plugin.OwnErrors(list(found), has_plugin)


def _import_root(path: str) -> str:
    folder = os.path.dirname(path)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
    return folder
