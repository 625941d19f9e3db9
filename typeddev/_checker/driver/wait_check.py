"""The search for waits in one file. It is a second pass, made only if they are wanted or the file has a guard."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from typeddev._checker.domain.values import Function, Instance, Scope
from typeddev._checker.driver import entry_points
from typeddev._checker.driver.file_check import FileCheck
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.engine.run import Engine, Run
from typeddev._checker.report import Finding, Problem
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.waits import findings
from typeddev._checker.waits.findings import Wait
from typeddev._checker.waits.steps import Steps
from typeddev._checker.waits.watching import WatchingRun


def check(engine: Engine, file: ParsedFile, backend: str, is_wanted: bool) -> tuple[list[Finding], list[Problem]]:
    """Return the waits under guards, and the others too if they are wanted, with the functions that were skipped."""
    if not (is_wanted or _has_guard(file, file.tree)):
        return [], []
    checked = _WaitCheck(engine, file, backend, is_wanted)
    return findings.of(checked.waits, file.path), checked.internal_errors


def _has_guard(file: ParsedFile, node: ast.AST) -> bool:
    if not (file.may_mention("device_guard") or (file.may_mention("guard") and file.imports_typeddev)):
        return False
    return any(syntax.last_name(each) in ("guard", "device_guard") for each in ast.walk(node))


class _WaitCheck(FileCheck):
    def __init__(self, engine: Engine, file: ParsedFile, backend: str, is_wanted: bool) -> None:
        self.waits: list[Wait] = []
        self._is_wanted = is_wanted
        self._heirs: set[Instance] = set()
        super().__init__(engine, file, [backend])

    @contextmanager
    def _running(self, scope: Scope) -> Iterator[Run]:
        run = WatchingRun(self.check, scope)
        start = run.heap.mark()
        yield run
        run.heap.undo(start)

    def _follow(self, run: Run, entry: Function | None, enter: Callable[[bool], None]) -> None:
        assert isinstance(run, WatchingRun)
        file, start, frame = self.check.file, run.heap.mark(), run.frame
        is_root = entry is not None and self._is_wanted and self._is_root(entry)
        with self._guarded(run, entry):
            run.sightings.clear()
            enter(is_root or _has_guard(file, entry.node if entry else file.tree))
            self._keep_waits(run, entry.name if entry else "", is_root)
        receiver = run.frame.receiver
        if self._is_wanted and entry and entry.name != "__init__" and isinstance(receiver, Instance):
            # An inherited `forward` may call this class's methods.
            forward = receiver.cls.method("forward") if receiver.cls else None
            if forward and forward.owner is not receiver.cls and receiver not in self._heirs:
                self._heirs.add(receiver)
                run.heap.undo(start)
                run.frame = frame
                self._follow(run, forward, partial(entry_points.enter, run, forward, receiver, None))

    def _judge(self, is_annotated: bool, recorded: list[Obligation], needs_gaps: bool) -> None:
        """Leave the obligations alone, since the first pass has judged them."""

    def _is_root(self, function: Function) -> bool:
        """Tell whether a function's waits are sought for its own sake. A constructor's are paid only once."""
        owner = function.owner
        if function.name == "forward" and owner and (owner.is_module or owner.derives_from("Function")):
            return True
        return function.name != "__init__" and self.check.engine.symbols.info(function).has_contract

    def _keep_waits(self, run: WatchingRun, entry: str, is_root: bool) -> None:
        file, release = self.check.file, run.symbols.names.imports.torch_release()
        for sighting in run.sightings:
            is_told_elsewhere = any(each.scope.file is not file and self._is_root(each) for each in sighting.callees)
            if sighting.guard or (is_root and not is_told_elsewhere):
                steps = Steps(sighting.condition, self.check.backend, release)
                sighting.step(steps)
                if steps.effects.cause:
                    self.waits.append(Wait(sighting, steps.effects.cause, entry))
