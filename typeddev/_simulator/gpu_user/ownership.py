"""Tell the tests' frames from the library's. See Note [Who owns an operation]."""

from __future__ import annotations

import enum
import fnmatch
import os
import sys
from collections.abc import Sequence
from types import FrameType

from typeddev._runtime.base.contents import attributes

_TEST_FILES = ("conftest.py", "test_*.py", "*_test.py")
_TEST_PACKAGES = frozenset({"test", "tests", "testing"})


class Owner(enum.Enum):
    TESTS = enum.auto()
    LIBRARY = enum.auto()


_LIBRARY = Owner.LIBRARY  # an enum's members are slow to look up


class Ownership:
    """Code is known by its module's name, so the library need not be importable before the tests are collected."""

    def __init__(self, packages: Sequence[str], test_files: Sequence[str] = ()) -> None:
        self._prefixes = tuple(f"{package}." for package in packages)
        # A project that collects every file still has a library.
        self._test_files = (*_TEST_FILES, *(each for each in test_files if not fnmatch.fnmatch("module.py", each)))
        self._collected: set[str] = set()
        self._owners: dict[str, Owner | None] = {}

    def collected(self, path: str) -> None:
        """Note a file that tests are taken from, whatever its name."""
        self._collected.add(path)
        self._owners.pop(path, None)

    def of(self, frame: FrameType) -> Owner | None:
        path = frame.f_code.co_filename
        try:
            return self._owners[path]
        except KeyError:
            owner = self._owners[path] = self._classify(path, str(frame.f_globals.get("__name__")))
            return owner

    def is_library(self, path: str) -> bool:
        """Tell whether a file that has been imported is the library's."""
        if path not in self._owners:
            names = (name for name, module in list(sys.modules.items()) if attributes(module).get("__file__") == path)
            return self._classify(path, next(names, "")) is Owner.LIBRARY
        return self._owners[path] is Owner.LIBRARY

    def _classify(self, path: str, module: str) -> Owner | None:
        if path.startswith("<"):  # generated code has no source to show, and acts for its caller
            return Owner.TESTS if path.startswith(("<doctest ", "<skipif ", "<xfail ")) else None
        name = os.path.basename(path)
        is_test_file = any(fnmatch.fnmatch(name, pattern) for pattern in self._test_files)
        for prefix in self._prefixes:
            if f"{module}.".startswith(prefix):
                is_test = is_test_file or not _TEST_PACKAGES.isdisjoint(module[len(prefix) :].split("."))
                return Owner.TESTS if is_test else Owner.LIBRARY
        is_test = path in self._collected or name == "conftest.py" or module.partition(".")[0] in _TEST_PACKAGES
        return Owner.TESTS if is_test else None

    def nearest(self, frame: FrameType | None) -> tuple[Owner, FrameType] | tuple[None, None]:
        """Find the nearest frame that has an owner. What another package makes as it is imported belongs to nobody."""
        owners = self._owners
        while frame is not None:
            code = frame.f_code
            owner = owners[code.co_filename] if code.co_filename in owners else self.of(frame)
            if owner is not None:
                return owner, frame
            if code.co_name == "<module>" and not code.co_filename.startswith("<"):
                break
            frame = frame.f_back
        return None, None

    def library_frames(self, frame: FrameType | None) -> list[FrameType]:
        """List the frames of the innermost call from the tests into the library, or of the innermost import.

        Innermost first.
        """
        frames: list[FrameType] = []
        owners = self._owners
        while frame is not None:
            code = frame.f_code
            owner = owners[code.co_filename] if code.co_filename in owners else self.of(frame)
            if owner is _LIBRARY:
                frames.append(frame)
                if code.co_name == "<module>":
                    break
            elif owner is not None and frames:
                break
            frame = frame.f_back
        return frames


def stack(frame: FrameType | None) -> list[FrameType]:
    """List a frame and its callers, innermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames
