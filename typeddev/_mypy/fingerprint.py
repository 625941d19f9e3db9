"""A hash of all that findings depend on, apart from the checked code: typeddev itself and its settings."""

from __future__ import annotations

import hashlib
import sys
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_PARTS = ("_checker", "_rules", "_mypy", "_config", "_codes.py")

_latest = ""


def of(*values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def take(settings: object) -> str:
    """The fingerprint of a run. It hashes files rather than a version, which an install from git does not change."""
    global _latest
    code = hashlib.blake2b()
    for part in map(_PACKAGE.joinpath, _PARTS):
        for path in (part, *sorted(part.rglob("*"))):
            if path.suffix != ".pyc" and path.is_file():
                code.update(path.read_bytes())
    _latest = of(code.hexdigest(), settings, sys.version_info[:2])
    return _latest


def latest() -> str:
    return _latest or take(None)
