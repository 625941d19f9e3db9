"""Reports, each of which is given again only while its file, and what it used of other files, is the same."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from typeddev._checker import source
from typeddev._checker.cache import codec
from typeddev._checker.cache.log import Log
from typeddev._checker.report import PRESENT, WHOLE, FileReport
from typeddev._checker.source.store import Store
from typeddev._config.digests import Digests

_Input = tuple[str, str]  # a path, and its digest at the time
_HINTED = "\0hints"  # after a path, for its report with hints


class Cache:
    """The reports of earlier checks, each valid while what it used stays the same.

    It looks at each file once, so call `forget` when one changes. Without a `log`, it lasts for this process.

    Fingerprints, uses and reports stay JSON text until they are needed, which most never are.
    """

    def __init__(
        self,
        log: Log | None = None,
        *,
        store: Store | None = None,
        read: Callable[[str], bytes] = source.read,
        is_shared: bool = False,
    ) -> None:
        """Open a cache. One that `is_shared` writes each change at once, and sees those of other processes."""
        self._log = log
        self._journal = log if is_shared else None
        self._store = store or Store()
        self._digests = Digests(read)
        self._numbers: dict[_Input, int] = {}  # each once, since most files share their imports
        self._inputs: list[_Input] = []
        self._fingerprints: dict[str, str] = {}  # by the digest of the file
        # path -> (the numbers of its inputs, its own first; the names that it used of each; its report)
        self._entries: dict[str, tuple[list[int], str, str]] = {}
        self._now: dict[str, str] = {}
        self._unchanged: set[int] = set()  # the inputs that are known to be as they were
        self._changes: dict[tuple[str, str], set[str]] = {}  # by the digests then and now
        self._is_changed = False
        self._catch_up()

    def __contains__(self, path: str) -> bool:
        """Tell whether the file has a report, up to date or not."""
        return path in self._entries

    def get(self, path: str, hints: bool = False) -> FileReport | None:
        key = path + _HINTED * hints
        if not self._holds(key) and not (self._journal and self._catch_up() and self._holds(key)):
            return None
        numbers, _, text = self._entries[key]
        report = codec.loads(path, text)
        for each, digest in map(self._inputs.__getitem__, numbers):
            if digest == PRESENT:
                report.found.append(each)
            else:
                report.dependencies[each] = digest
        report.digest = report.dependencies.pop(path)
        return report

    def put(self, report: FileReport, hints: bool = False) -> None:
        # A failure to read may pass without the content changing, as when a permission is granted.
        if report.unreadable is not None:
            return
        inputs = [(report.path, report.digest), *report.dependencies.items()]
        text = codec.dumps(report)
        # Any edit may move a place that the report names.
        uses = {path: names for path, names in report.uses.items() if json.dumps(path)[1:-1] not in text}
        entry = [*inputs, *((each, PRESENT) for each in report.found)], [uses.get(path) for path, _ in inputs], text
        self._record({"key": report.path + _HINTED * hints, "entry": entry, "fingerprint": report.fingerprint})

    def drop(self, path: str) -> None:
        if path in self._entries:
            self._record({"key": path})

    def forget(self, path: str) -> None:
        """Look again at a file that changed, appeared or went away."""
        if (old := self._store.kept(path)) and old.digest not in self._fingerprints:
            self._fingerprints[old.digest] = _compact(old.fingerprint())
        self._store.forget(path)
        self._unchanged.clear()
        while path != (folder := os.path.dirname(path)):
            self._now.pop(path, None)
            path = folder

    def tidy(self) -> None:
        """Get the log ready for others to add to, and keep it quick to read."""
        if self._log and self._log.is_untidy:
            self._is_changed = True
            self.save()

    def save(self) -> None:
        if self._log is None or not (self._is_changed or self._digests.learned):
            return
        if self._journal:
            self._catch_up()
        kept: dict[int, int] = {}  # old number -> new number
        entries = {
            path: ([kept.setdefault(each, len(kept)) for each in numbers], *rest)
            for path, (numbers, *rest) in self._entries.items()
            if self._store.exists(path)
        }
        inputs = [self._inputs[number] for number in kept]
        known = {path: self._digests.known[path] for path, _ in inputs if path in self._digests.known}
        fingerprints = {each: self._fingerprints[each] for _, each in inputs if each in self._fingerprints}
        self._log.replace([known, inputs, fingerprints, entries])
        self._is_changed = self._digests.learned = False

    def _record(self, change: dict[str, Any]) -> None:
        self._apply(change)
        if self._journal:
            self._journal.append(change)

    def _apply(self, change: dict[str, Any]) -> None:
        self._is_changed = True
        if "entry" not in change:
            self._entries.pop(change["key"], None)
            return
        inputs, uses, text = change["entry"]
        self._entries[change["key"]] = ([self._number((path, each)) for path, each in inputs], _compact(uses), text)
        if change["fingerprint"]:
            self._fingerprints[inputs[0][1]] = _compact(change["fingerprint"])

    def _catch_up(self) -> bool:
        """Take in what is new in the log, and tell whether anything was."""
        record = None
        for record in self._log.read() if self._log else ():
            if isinstance(record, dict):
                self._apply(record)
            else:
                self._digests.known, inputs, self._fingerprints, self._entries = record
                self._inputs = [(path, each) for path, each in inputs]
                self._numbers = {each: number for number, each in enumerate(self._inputs)}
                self._unchanged.clear()
        return record is not None

    def _number(self, key: _Input) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self._inputs)
            self._inputs.append(key)
        return self._numbers[key]

    def _holds(self, key: str) -> bool:
        """Tell whether an entry is still right. If so, its inputs become the files as they are now."""
        if key not in self._entries:
            return False
        numbers, uses, text = self._entries[key]
        if edited := [number for number in set(numbers) - self._unchanged if not self._is_unchanged(number)]:
            used, numbers = dict(zip(numbers, json.loads(uses), strict=False)), list(numbers)
            if any(used.get(number) is None for number in edited):
                return False
            for number in edited:
                path, then = self._inputs[number]
                if not self._changed(path, then).isdisjoint([WHOLE, *used[number]]):
                    return False
                numbers[numbers.index(number)] = self._number((path, self._digest(path)))
            self._entries[key], self._is_changed = (numbers, uses, text), True
        return True

    def _is_unchanged(self, number: int) -> bool:
        path, then = self._inputs[number]
        if is_unchanged := self._store.exists(path) if then == PRESENT else self._digest(path) == then:
            self._unchanged.add(number)
        return is_unchanged

    def _digest(self, path: str) -> str:
        if path not in self._now:
            if path in self._store.overlays:
                self._now[path] = source.digest(self._store.data(path))
            else:
                self._now[path] = self._digests.of(path) if self._store.exists(path) else ""
        return self._now[path]

    def _changed(self, path: str, then: str) -> set[str]:
        """Find the global names that are bound otherwise than they were."""
        now = self._digest(path)
        if (then, now) not in self._changes:
            old = json.loads(self._fingerprints.get(then, "{}"))
            new = old and self._fingerprint(path)
            self._changes[then, now] = {name for name, _ in old.items() ^ new.items()} if new else {WHOLE}
        return self._changes[then, now]

    def _fingerprint(self, path: str) -> Any:
        if self._digest(path) not in self._fingerprints:
            try:
                file = self._store.parsed(path)
                self._fingerprints[file.digest] = _compact(file.fingerprint())
            except (source.UnreadableError, RecursionError):
                return {}
        return json.loads(self._fingerprints.get(self._digest(path), "{}"))


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
