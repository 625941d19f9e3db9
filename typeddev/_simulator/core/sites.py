"""Places in the user's code: the nearest frame that is not torch's, typeddev's or the standard library's."""

from __future__ import annotations

import os
import sys
import sysconfig
from types import CodeType, FrameType
from typing import TypeAlias

import torch

# What ran, and the code object and bytecode offset that called it. Nearly every operation makes one and almost none
# is ever shown, so it is a bare tuple, and its line is worked out only on demand.
Site: TypeAlias = tuple[str, CodeType | None, int]

HANDLER = 3  # frames above `here` lie a handler, then the mode, then whatever called torch
_MACHINERY, _LIBRARY, _OWN = range(3)
_SIMULATOR = os.path.dirname(os.path.dirname(__file__))
_DEVICECHECK = os.path.join(os.path.dirname(_SIMULATOR), "_devicecheck")
_MACHINERY_FOLDERS = tuple(folder + os.sep for folder in (os.path.dirname(torch.__file__), _SIMULATOR, _DEVICECHECK))
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


class _Kinds(dict[str, int]):
    def __missing__(self, path: str) -> int:
        if path.startswith((*_MACHINERY_FOLDERS, "<frozen ")):
            kind = _MACHINERY
        elif "site-packages" in path or "dist-packages" in path:
            kind = _LIBRARY
        else:
            kind = _MACHINERY if path.startswith(_STANDARD_LIBRARY) else _OWN
        self[path] = kind
        return kind


_kinds = _Kinds()


def here(action: str, depth: int = 1) -> Site:
    """Find the present place in the user's code.

    A handler can start at `HANDLER`. Python must build an object for each frame that is visited, which is slow.
    """
    frame: FrameType | None = sys._getframe(depth)
    while frame is not None:
        code = frame.f_code
        if _kinds[code.co_filename]:
            return action, code, frame.f_lasti
        frame = frame.f_back
    return action, None, 0


def is_users(frame: FrameType) -> bool:
    """Tell whether a frame is of the user's code or of a library, and not torch's, typeddev's or the standard
    library's.
    """
    return is_users_file(frame.f_code.co_filename)


def is_users_file(path: str) -> bool:
    return bool(_kinds[path])


def caller_of(site: Site) -> Site | None:
    """Find the user's own line that called into an installed library, if `site`, which is running now, is in one."""
    action, code, _ = site
    if code is None or _kinds[code.co_filename] == _OWN:
        return None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if _kinds[frame.f_code.co_filename] == _OWN:
            return action, frame.f_code, frame.f_lasti
        frame = frame.f_back
    return None


def position(site: Site) -> tuple[str, int]:
    """Return a site's file and line."""
    _, code, offset = site
    if code is None:
        return "<torch>", 0
    return code.co_filename, next((line or 0 for start, end, line in code.co_lines() if start <= offset < end), 0)


def shorten(path: str) -> str:
    """Make a path relative to the working directory, or to the folder of installed packages."""
    for marker in ("site-packages", "dist-packages"):
        if marker in path:
            return path.rpartition(marker + os.sep)[2]
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except FileNotFoundError:
        return path


def where(site: Site, caller: Site | None = None) -> str:
    path, line = position(site)
    text = f"{shorten(path)}:{line}" if line else "a thread of torch's own"
    return f"{text} (called from {where(caller)})" if caller else text


def stack_level() -> int:
    """Return the `stacklevel` that makes the caller's warning point at the user's line."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and not _kinds[frame.f_code.co_filename]:
        frame, level = frame.f_back, level + 1
    return level
