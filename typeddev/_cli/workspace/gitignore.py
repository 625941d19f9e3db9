"""What git ignores. git is asked; where it gives no answer, as outside a repository, .gitignore files are read."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from typeddev._config.settings import repository, upwards

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# A repository's configuration could name a program to run as its monitor.
_GIT = ("git", "-c", "core.fsmonitor=false")
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
# git sets these for its hooks, and they would hold for every repository that is asked.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class GitListing(NamedTuple):
    """git's own answer, in which no tracked file is ignored."""

    paths: frozenset[str]

    def inside(self, folder: str, names: Collection[str]) -> Ignored:
        return below(folder) if ".git" in names else self

    def covers(self, path: str, *, folder: bool) -> bool:
        return path in self.paths


class Patterns(NamedTuple):
    """Each file's patterns hold for its own folder, and the deepest that has an opinion wins."""

    files: tuple[tuple[str, GitIgnoreSpec], ...] = ()  # the folder has a separator after it

    def inside(self, folder: str, names: Collection[str]) -> Ignored:
        if ".git" in names:
            return below(folder)
        return self.with_files_of(folder) if ".gitignore" in names else self

    def with_files_of(self, folder: str) -> Patterns:
        lines: list[str] = []
        for path in filter(os.path.isfile, (os.path.join(folder, n) for n in (".git/info/exclude", ".gitignore"))):
            with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                lines += file.read().split("\n")
        return Patterns((*self.files, (os.path.join(folder, ""), _compiled(lines)))) if lines else self

    def covers(self, path: str, *, folder: bool) -> bool:
        for prefix, patterns in reversed(self.files):
            verdict = patterns.check_file(path[len(prefix) :] + ("/" if folder else "")).include
            if verdict is not None:
                return verdict
        return False


Ignored = GitListing | Patterns


def below(folder: str) -> Ignored:
    """Asking for an ignored folder by name overrules the folders above it."""
    patterns = Patterns()
    if repository(folder) is not None:
        if (names := _ask_git(folder)) is not None and "./" not in names:
            return GitListing(frozenset(os.path.normpath(os.path.join(folder, name)) for name in names))
        for parent in list(upwards(folder))[:0:-1]:
            patterns = patterns.with_files_of(parent)
    return (Patterns() if patterns.covers(folder, folder=True) else patterns).with_files_of(folder)


def _ask_git(folder: str) -> list[str] | None:
    import subprocess

    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    # Without the ceiling, git would pass a damaged repository and answer for one around it.
    environment["GIT_CEILING_DIRECTORIES"] = os.path.dirname(repository(folder) or folder)
    command = [*_GIT, "-C", folder, *_LIST_IGNORED]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).split("\0")[:-1]


def _compiled(lines: list[str]) -> GitIgnoreSpec:
    """git passes over a pattern that it cannot read, and keeps the rest."""
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except Exception:  # pathspec's own errors and those of `re`, which differ between its versions
        valid = []
        for line in lines:
            with contextlib.suppress(Exception):
                GitIgnoreSpec.from_lines([line])
                valid.append(line)
        return GitIgnoreSpec.from_lines(valid)
