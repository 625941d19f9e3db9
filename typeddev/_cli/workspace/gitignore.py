"""Apply .gitignore files as git does: each to its own folder, and the deepest that has an opinion wins."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Ignores(NamedTuple):
    prefix: str  # the folder, with a separator after it
    patterns: GitIgnoreSpec


def read(folder: str) -> tuple[Ignores, ...]:
    lines: list[str] = []
    for name in (".git/info/exclude", ".gitignore"):
        with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as file:
            lines += [
                line
                for line in file.read().decode("utf-8-sig", "replace").replace("\r", "").split("\n")
                if line.strip() and not line.startswith("#")
            ]
    if not lines:
        return ()
    from pathspec import GitIgnoreSpec

    try:
        patterns = GitIgnoreSpec.from_lines(lines)
    except Exception:  # git passes over a pattern that it cannot read, and keeps the rest
        valid = []
        for line in lines:
            with contextlib.suppress(Exception):
                GitIgnoreSpec.from_lines([line])
                valid.append(line)
        patterns = GitIgnoreSpec.from_lines(valid)
    return (Ignores(os.path.join(folder, ""), patterns),)


def above(folder: str) -> tuple[Ignores, ...]:
    """What the folders above say, up to the repository's top. Asking for an ignored folder by name overrules them."""
    parents: list[str] = []
    current = folder
    while not os.path.exists(os.path.join(current, ".git")):
        parent = os.path.dirname(current)
        if parent == current:
            return ()
        parents.insert(0, current := parent)
    found = tuple(each for parent in parents for each in read(parent))
    return () if ignored(found, folder, folder=True) else found


def ignored(ignores: tuple[Ignores, ...], path: str, *, folder: bool) -> bool:
    for prefix, patterns in reversed(ignores):
        verdict = patterns.check_file(path[len(prefix) :] + ("/" if folder else "")).include
        if verdict is not None:
            return verdict
    return False
