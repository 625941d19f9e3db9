"""Keep mypy's cache true to the checker.

mypy rechecks a module when its text or the interface of an import changes, but findings also depend on the bodies of
imported functions. So each checked module stores the digest of its findings in mypy's cache, and is rechecked when that
digest changes. To give the digest without running the checker, the ledger records which files it came from.
An entry that is lost or out of date costs time, never a finding.
"""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path

from typeddev._mypy import fingerprint
from typeddev._mypy.analysis import Analysis


class Ledger:
    """`run` is the run's fingerprint. It covers this module's code, so it is the version of the entries' format too."""

    def __init__(self, folder: Path, run: str, analysis: Analysis) -> None:
        self._folder = folder
        self._key = fingerprint.of(run, analysis.search_path)
        self._analysis = analysis

    def record(self, path: str) -> str:
        """The digest of the file's findings, for mypy to store."""
        result = self._analysis.result(path)
        entry = self._entry(path)
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = entry.with_suffix(f".{os.urandom(6).hex()}")
            with draft.open("x") as file:  # which follows no link
                file.write(json.dumps({"key": self._key, "inputs": result.inputs, "digest": result.digest}))
            draft.replace(entry)
        return result.digest

    def erase(self, path: str) -> None:
        with contextlib.suppress(OSError):
            self._entry(path).unlink()

    def recall(self, path: str) -> str | None:
        """What `record` would give now, or None for a file that has no entry."""
        try:
            entry = json.loads(self._entry(path).read_bytes())
            if entry["key"] == self._key and self._analysis.is_current(entry["inputs"]):
                return str(entry["digest"])
        except OSError:
            return None
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        return self.record(path)

    def _entry(self, path: str) -> Path:
        return self._folder / f"{fingerprint.of(path)}.json"
