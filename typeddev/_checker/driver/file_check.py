"""The check of one file: follow each entry point, and judge what it recorded."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from typeddev import _codes
from typeddev._checker.contracts import overloading
from typeddev._checker.domain import lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.values import (
    UNKNOWN,
    Const,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Scope,
    Seq,
    Tensor,
    Untyped,
    Value,
    unwrap,
)
from typeddev._checker.driver import class_check, entry_points, inherited
from typeddev._checker.driver.tally import Tally
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.engine.run import Check, Engine, Run
from typeddev._checker.objects.hints import HintingRun
from typeddev._checker.report import Finding, Problem
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import DEFINITIONS
from typeddev._checker.symbols import overloads
from typeddev._checker.symbols.overloads import DeclaredOverload
from typeddev._checker.verdicts import findings, judge
from typeddev._checker.verdicts.findings import Candidate
from typeddev._checker.verdicts.judge import Entry, Status


class FileCheck:
    """The check of one file.

    It follows the code as it runs on the first of the backends, and judges that for each of them.
    """

    def __init__(self, engine: Engine, file: ParsedFile, backends: Sequence[str], wants_hints: bool = False) -> None:
        self.check = Check(engine, file, backends[0])
        self.check.hints = {} if wants_hints else None
        self.internal_errors: list[Problem] = []
        self.obligations: list[Obligation] = []
        self.tally = Tally()
        self._proved_by_overloads: set[ast.AST] = set()  # implementations without a signature of their own
        self.candidates: dict[str, list[Candidate]] = {backend: [] for backend in backends}
        with self._running(Scope(file)) as run:
            self._follow(run, None, partial(entry_points.enter_top_level, run))
        for statement in syntax.statements(file.tree.body):
            self._check_definition(statement, engine.symbols.names.scope(file), None)
        for node, message in engine.symbols.invalid.get(file, {}).items():
            for found in self.candidates.values():
                found.append(Candidate(Finding(file.span(node), _codes.ANNOTATION.name, message), (file.span(node),)))

    def _follow(self, run: Run, entry: Function | None, enter: Callable[[bool], None]) -> None:
        """Follow an entry point. One that turns out to meet device annotations is followed again, thoroughly."""
        with self._guarded(run, entry):
            start, frame, definitions = run.heap.mark(), run.frame, len(run.definitions)
            enter(entry is not None and _underlies_a_proof(run, entry))
            if run.meets_contracts and not run.is_thorough:
                run.heap.undo(start)
                run.frame = frame
                del run.obligations[:], run.definitions[definitions:]
                enter(True)

    def _follow_overload(
        self,
        run: Run,
        function: Function,
        overload: DeclaredOverload,
        receiver: Value | None,
        enclosing: Function | None,
    ) -> None:
        """Hold an implementation to one overload. A fault is only a gap, since its path may be another overload's."""
        start, frame = run.heap.mark(), run.frame
        with self._guarded(run, function.like(overload.joined or function.node)):
            run.is_annotated = run.symbols.info(function.like(overload.signature)).has_contract
            if overload.joined:
                entry_points.enter(run, function.like(overload.joined), receiver, enclosing, True, overload)
            else:
                message = f'"{function.name}" is not held to this overload, whose parameters it does not name'
                require.presume(run, overload.signature, message, "Name each of them in the implementation")
            run.obligations[:] = [each._replace(is_presumption=True) for each in run.obligations if not each.remark]
        run.heap.undo(start)
        run.frame = frame
        run.definitions.clear()

    def _enter_inherited(self, run: Run, method: Function, instance: Instance) -> None:
        starts = [len(found) for found in self.candidates.values()]
        self._follow(run, method, partial(inherited.enter, run, method, instance))
        for found, start in zip(self.candidates.values(), starts, strict=True):
            found[start:] = [each._replace(is_inherited=True) for each in found[start:]]

    def _judge(self, is_annotated: bool, recorded: list[Obligation], needs_gaps: bool) -> None:
        """Judge what one entry point recorded, before the next can add to the evidence."""
        self.obligations += recorded
        entry = Entry.of(recorded, is_annotated)
        doubtful = [each for each in recorded if judge.may_be_reported(each, entry)]
        for backend, found in self.candidates.items():
            for obligation in doubtful:
                verdict = judge.judge(obligation, backend, entry)
                if verdict.status is Status.PROVED:
                    continue
                candidate = findings.of(obligation, verdict, entry)
                found += filter(None, [candidate])
                is_open = candidate is None or candidate.finding.code == _codes.ASSUMES_CPU.name
                if needs_gaps and is_open and not obligation.remark and judge.is_gap(obligation, verdict, entry):
                    found.append(findings.unproved(obligation, verdict))

    def _check_definition(self, node: ast.stmt, scope: Scope, enclosing: Function | None) -> None:
        if not isinstance(node, DEFINITIONS):
            return
        nested: list[tuple[ast.stmt, Scope, Function | None]] = []
        with self._running(scope) as run:

            def enter(function: Function, receiver: Value | None) -> None:
                declared = [] if overloads.is_signature(function.node) else overloading.declared(run, function)
                if declared and all(each.joined for each in declared) and not run.symbols.info(function).has_contract:
                    self._proved_by_overloads.add(function.node)
                for overload in declared:
                    self._follow_overload(run, function, overload, receiver, enclosing)
                self._follow(run, function, partial(entry_points.enter, run, function, receiver, enclosing))
                nested.extend((definition, inner, function) for definition, inner in dict(run.definitions).items())
                run.definitions.clear()

            if isinstance(node, ast.ClassDef):
                known = run.symbols.names.lookup(scope.file, node.name) if scope.parent is None else None
                is_known = isinstance(known, Class) and known.node is node
                with self._guarded(run, None, node):
                    cls = known if is_known and isinstance(known, Class) else run.symbols.define_class(node, scope)
                    class_check.check_class(run, cls, enter, partial(self._enter_inherited, run))
                nested += [(s, scope, enclosing) for s in syntax.statements(node.body) if isinstance(s, ast.ClassDef)]
            else:
                enter(Function(node, scope), None)
        for definition, inner, function in nested:
            if inner is not scope:
                _unsettle(inner, definition, function)
            self._check_definition(definition, inner, function)

    @contextmanager
    def _running(self, scope: Scope) -> Iterator[Run]:
        run = (Run if self.check.hints is None else HintingRun)(self.check, scope)
        start = run.heap.mark()
        yield run
        run.heap.undo(start)  # which also breaks the cycles between objects, so that they are freed at once

    @contextmanager
    def _guarded(self, run: Run, entry: Function | None, definition: ast.ClassDef | None = None) -> Iterator[None]:
        """Keep what one entry point records. An error of our own costs that one, not the check."""
        outer, run.obligations = run.obligations, []
        frame = run.frame
        try:
            yield
            earlier = {backend: len(found) for backend, found in self.candidates.items()}
            needs_gaps = entry is None or entry.node not in self._proved_by_overloads
            self._judge(entry is not None and run.is_annotated, run.obligations, needs_gaps)
            if entry and entry.scope.file is self.check.file:
                new = (each for backend, found in self.candidates.items() for each in found[earlier[backend] :])
                self.tally.add(entry, run.is_annotated, run.obligations, (each.finding for each in new))
        except RecursionError:
            raise
        except Exception as error:
            node = entry.node if entry else definition
            name = getattr(node, "name", "<module>")
            message = f'Skipped "{name}" after a fault in typeddev ({type(error).__name__}: {error}); please report it'
            self.internal_errors.append(Problem(getattr(node, "lineno", 1), message))
            if entry:
                self.tally.add_skipped(entry, run.is_annotated)
            run.frame, run.muted, run.open_branches, run.caught = frame, 0, 0, frozenset()
        finally:
            run.obligations = outer
            self.check.shared.restore()


def _unsettle(scope: Scope, inner: ast.stmt, outer: Function | None) -> None:
    """Forget what an inner function cannot rely on.

    An inner function runs at some later time, when the variables around it may have changed.
    """
    body = outer.node.body if outer and isinstance(outer.node.body, list) else []
    later = (s for s in syntax.statements(body, deep=True) if s.lineno > inner.lineno)
    rebound = {syntax.last_name(target) for statement in later for target in syntax.targets(statement)}
    for name, value in scope.names.items():
        held = unwrap(value)
        if isinstance(value, Tensor) and name not in rebound:
            continue
        if isinstance(held, (Tensor, DeviceValue)) and CPU in lattice.members(held.device):
            scope.names[name] = UNKNOWN
        elif isinstance(held, (Const, Seq, Dict, Instance)):
            scope.names[name] = Untyped(name)


def _underlies_a_proof(run: Run, function: Function) -> bool:
    """Tell whether a function has a device signature, or builds the objects of a class that has one."""
    if function.name == "__init__" and function.owner and run.symbols.has_contracts(function.owner):
        return True
    return run.symbols.info(function).has_contract
