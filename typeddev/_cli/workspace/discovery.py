"""Decide which files to check, and under which settings."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from typeddev._cli.workspace import gitignore
from typeddev._cli.workspace.errors import CommandError
from typeddev._config import settings as _settings
from typeddev._config.settings import SKIPPED_FOLDERS, SUFFIXES, Settings


@dataclass
class Selection:
    files: dict[str, Settings] = field(default_factory=dict)  # absolute paths, with neighbours together
    unlisted: dict[str, str] = field(default_factory=dict)  # folders that could not be read, and why
    excluded: int = 0  # files and folders that the settings or .gitignore left out


def settings_for(folder: str) -> Settings:
    """With no mark of a project above it, a folder below the working directory belongs to the working directory."""
    settings = _settings.load(folder)
    here = os.getcwd()
    if settings == Settings(folder) and not _settings.is_root(folder):
        if folder.startswith(os.path.join(here, "")):
            folder = here
        # A package's own folder is no import root: its "types.py" would hide the standard library's.
        while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
            folder = os.path.dirname(folder)
        return replace(settings, root=folder)
    return settings


def projects_of(folder: str) -> tuple[str, ...]:
    """The roots above a folder, nearest first. A working directory that is in no project stands for one."""
    found, here = _settings.projects(folder), os.getcwd()
    if found and folder.startswith(os.path.join(here, "")) and not _settings.projects(here):
        return (*found, settings_for(here).root)
    return found


def home(paths: Sequence[str]) -> Settings:
    """The settings of the run as a whole: the working directory's project if it holds all of `paths`, else theirs."""
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in map(os.path.abspath, paths)]
    try:
        common = os.path.commonpath(folders)
    except ValueError:  # on several drives
        common = folders[0]
    if common.startswith(os.path.join(os.getcwd(), "")) and _settings.is_root((here := settings_for(os.getcwd())).root):
        return here
    return settings_for(common)


def select(paths: Sequence[str], adjust: Callable[[Settings], Settings], fixed: Settings | None = None) -> Selection:
    """Each file takes the nearest settings above it, or else `fixed`, as changed by `adjust`."""
    selection = Selection()
    known: dict[str, Settings] = {}
    for spelled in paths:
        path = os.path.abspath(spelled)
        if not os.path.exists(path):
            raise CommandError(f'Cannot find "{spelled}": there is no such file or folder')
        is_folder = os.path.isdir(path)
        if not is_folder and not os.path.isfile(path):
            raise CommandError(f'"{spelled}" is not a regular file or folder; save the code to a file')
        folder = path if is_folder else os.path.dirname(path)
        if folder not in known:
            known[folder] = adjust(fixed or settings_for(folder))
        settings = known[folder]
        if settings.excludes(path, folder=is_folder):
            selection.excluded += 1
        elif is_folder:
            selection.files.update(_walk(path, settings, adjust if fixed is None else None, selection))
        else:
            selection.files[path] = settings
    selection.files = dict(sorted(selection.files.items(), key=lambda item: item[0].split(os.sep)))
    return selection


def _walk(
    top: str, settings: Settings, adjust: Callable[[Settings], Settings] | None, selection: Selection
) -> Iterator[tuple[str, Settings]]:
    """Links to folders are not followed, so no cycle is either. Without `adjust`, nested settings are not read."""
    pending = [(top, settings, gitignore.below(top))]
    while pending:
        folder, settings, ignores = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            selection.unlisted[folder] = f"Cannot read the folder: {error.strerror}"
            continue
        if folder != top:
            if "pyvenv.cfg" in entries or "conda-meta" in entries:
                continue
            if adjust and not entries.keys().isdisjoint(_settings.FILE_NAMES):
                nested = _settings.in_folder(folder)
                settings = adjust(nested) if nested else settings
            ignores = ignores.inside(folder, entries)
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            if name.startswith(".") or (name in SKIPPED_FOLDERS if is_folder else not name.lower().endswith(SUFFIXES)):
                continue
            if settings.excludes(entry.path, folder=is_folder) or (
                settings.respect_gitignore and ignores.covers(entry.path, folder=is_folder)
            ):
                selection.excluded += 1
            elif is_folder:
                pending.append((entry.path, settings, ignores))
            elif os.path.isfile(entry.path):
                yield entry.path, settings
