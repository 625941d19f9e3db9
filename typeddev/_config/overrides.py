"""An override that asks for the proof must match a file, or a slip in its path would leave the check green."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import chain

from typeddev._codes import PARENT, UNPROVED
from typeddev._config.settings import SKIPPED_FOLDERS, SUFFIXES, Settings, SettingsError


def require_matches(settings: Settings, known: Iterable[str] = ()) -> None:
    """Raise `SettingsError` if such a pattern matches nothing. The disk is searched only where `known` files do not."""
    asking = (each for each in settings.overrides if not {UNPROVED.name, PARENT}.isdisjoint(each.select))
    unmatched = [pattern for each in asking for pattern in each.paths or () if not pattern.startswith("!")]
    for path in chain(known, _sources(settings.root)) if unmatched else ():
        unmatched = [pattern for pattern in unmatched if not settings.matches((pattern,), path)]
        if not unmatched:
            return
    if unmatched:
        raise SettingsError(
            f'{settings.file}: An override selects {UNPROVED.name} for "{unmatched[0]}", which matches no Python file; '
            "correct the path, which counts from this file's folder, or remove it"
        )


def _sources(root: str) -> Iterator[str]:
    """Yield the shallowest first, so that a folder of data is seldom searched."""
    pending = [root]
    for top in pending:
        folder, inner, names = next(os.walk(top), (top, [], []))
        yield from (os.path.join(folder, name) for name in names if name.lower().endswith(SUFFIXES))
        kept = (os.path.join(folder, name) for name in inner if name[0] != "." and name not in SKIPPED_FOLDERS)
        pending += (each for each in kept if not os.path.islink(each))
