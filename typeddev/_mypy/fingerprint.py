"""A hash of all that findings depend on, apart from the checked code: typeddev itself and its settings."""

from __future__ import annotations

import hashlib
import sys

from typeddev._checker.cache import log

_latest = ""


def of(*values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def take(settings: object) -> str:
    """Take the fingerprint of a run."""
    global _latest
    _latest = of(log.version("_mypy", "_config"), settings, sys.version_info[:2])
    return _latest


def latest() -> str:
    return _latest or take(None)
