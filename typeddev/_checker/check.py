"""One check of one file: what its roots share, and the report that they add up to."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from typeddev import _codes
from typeddev._checker import contracts, devices, faults, hints, intent, library, roots, specs, units, variables
from typeddev._checker.devices import Declared, Fixed, Symbol
from typeddev._checker.facts import Facts
from typeddev._checker.faults import Fault
from typeddev._checker.imports import Imports
from typeddev._checker.names import Names
from typeddev._checker.report import Blind, FileReport, Finding, Hint, Problem, Span, Unchecked
from typeddev._checker.run import Run
from typeddev._checker.specs import Spec
from typeddev._checker.units import Unit
from typeddev._checker.values import UNKNOWN, Device, Function, Located, Namespace, Ref, Scope, Value


class Check:
    """Nothing but parsed files outlives it, so its findings depend on nothing but the file and its imports."""

    def __init__(self, unit: Unit, imports: Imports, default_device_known: bool, wants_hints: bool = False) -> None:
        self.unit = unit
        self.imports = imports
        self.default_device_known = default_device_known
        self.names = Names(self)
        self.hints: dict[Span, Hint] | None = {} if wants_hints else None
        self.faults: list[Fault] = []
        self._report = FileReport(unit.path)
        self._reveals: dict[Span, Hint] = {}
        self._operations: dict[Located, Symbol | bool] = {}  # True if judged, else the symbol in the way, if any
        self._facts: dict[ast.AST, Facts] = {}
        self._specs: dict[ast.expr, Spec] = {}
        self._variables: dict[str, Declared] = {}

    def follow(self) -> None:
        roots.check_file(self)

    def report(self, shown_elsewhere: Callable[[str], set[tuple[Span, ...]]]) -> FileReport:
        report = self._report
        findings = faults.distinct(self.faults, shown_elsewhere)
        report.findings = [finding._replace(scope=self._scope_at(finding.span.line)) for finding in findings]
        report.operations = len(self._operations)
        report.checked = sum(state is True for state in self._operations.values())
        spans = (self.unit.span(node) for node, state in self._operations.items() if state is not True)
        report.unchecked = sorted(map(Unchecked, spans))
        blamed = Counter(s.blame for s in self._operations.values() if isinstance(s, Symbol) and s.blame and s.solid)
        report.blind = [Blind(span, subject, count) for (span, subject), count in blamed.most_common()]
        report.reveals = list(self._reveals.values())
        report.hints = sorted((self.hints or {}).values())
        return report

    def _serves_any_device(self, span: Span) -> bool:
        return intent.serves_any_device(self.unit, self._around(span.line))

    def _scope_at(self, line: int) -> str:
        return ".".join(definition.name for definition in self._around(line))

    def _around(self, line: int) -> list[units.Definition]:
        """The functions and classes around a line, outermost first."""
        around: list[units.Definition] = []
        body = self.unit.tree.body
        while True:
            definitions = (s for s in units.statements(body) if isinstance(s, units.DEFINITIONS))
            inner = next((s for s in definitions if s.lineno <= line <= (s.end_lineno or 0)), None)
            if inner is None:
                return around
            around.append(inner)
            body = inner.body

    @contextmanager
    def running(
        self, scope: Scope, function: Function | None, deep: bool, place: ast.stmt | None = None
    ) -> Iterator[Run]:
        run = (Run if self.hints is None else hints.HintingRun)(self, scope, function, deep)
        start, node = run.heap.mark(), function.node if function else place
        with self.guarded(run, node, getattr(node, "name", "<module>")):
            yield run
        for fault in faults.settle(run.faults, self._serves_any_device):
            is_probe = (
                fault.culprit
                and not fault.finding.opt_in
                and intent.runs_before_the_move(self.unit, self._around(fault.path[0].line))
            )
            self.faults += [] if is_probe else [fault]
        for operation, wheres in run.operations:
            blocking = [w for w in wheres if w is None or (isinstance(w, Symbol) and not devices.may_be_gpu(w))]
            if not blocking or operation not in self._operations:
                self._operations[operation] = (blocking[0] or False) if blocking else True
        run.heap.undo(start)  # which also breaks the cycles between objects, so that they are freed at once

    @contextmanager
    def guarded(self, run: Run, node: ast.AST | None, name: str) -> Iterator[None]:
        """A fault of our own costs one function, not the check."""
        frame, found = run.frame, len(run.faults)
        try:
            yield
        except RecursionError:
            raise
        except Exception as error:
            del run.faults[found:]
            message = f'Skipped "{name}" after a fault in typeddev ({type(error).__name__}: {error}); please report it'
            self._report.faults.append(Problem(getattr(node, "lineno", 1), message))
        finally:
            run.frame, run.muted = frame, 0

    def resolve(self, node: ast.expr, scope: Scope) -> Value:
        """A dotted name, without running anything."""
        if isinstance(node, ast.Name):
            holder = variables.holder(scope, node.id)
            value: Value = holder.names[node.id] if holder else self.names.lookup(scope.unit, node.id)
            return value
        owner = self.resolve(node.value, scope) if isinstance(node, ast.Attribute) else None
        if isinstance(node, ast.Attribute) and isinstance(owner, Ref):
            return library.reference(f"{owner.name}.{node.attr}")
        return (
            self.names.member(owner, node.attr)
            if isinstance(node, ast.Attribute) and isinstance(owner, Namespace)
            else UNKNOWN
        )

    def _aside(self, scope: Scope) -> Run:
        run = Run(self, scope)
        run.muted = 1
        if scope.unit.sets_default_device:
            run.state["default"] = Device(None)
        return run

    def quietly(self, node: ast.expr, scope: Scope) -> Value:
        """The value of an expression outside the flow being followed."""
        return self._aside(scope).eval(node)

    def global_promise(self, unit: Unit, name: str, node: ast.AnnAssign) -> Value | None:
        scope = self.names.scope(unit)
        spec = self.spec(node.annotation, scope)
        return contracts.assume(self._aside(scope), spec, name, node, {}) if spec.is_contract else None

    def facts(self, function: Function) -> Facts:
        return self._facts.get(function.node) or self._facts.setdefault(function.node, Facts(function, self))

    def spec(self, node: ast.expr, scope: Scope) -> Spec:
        return self._specs.get(node) or self._specs.setdefault(node, specs.parse(self, node, scope))

    def variable(self, name: str, bound: Fixed | None = None) -> Declared:
        return self._variables.setdefault(name, Declared(name, bound))

    def refuse_annotation(self, unit: Unit, node: ast.expr, message: str) -> None:
        if unit is self.unit:
            span = unit.span(node)
            self.faults.append(Fault(Finding(span, _codes.ANNOTATION.name, message), (span,), None, None))

    def reveal(self, run: Run, node: Located, value: Value) -> None:
        text = hints.spell(value, even_unknown=True) if run.is_at_root else None
        if text:
            span = self.unit.span(node.args[0] if isinstance(node, ast.Call) and node.args else node)
            self._reveals.setdefault(span, Hint(span, text))

    def hint(self, run: Run, node: ast.expr, value: Value, is_binding: bool = False) -> None:
        text = hints.spell(value) if run.is_at_root else None
        if text and self.hints is not None:
            span = self.unit.span(node)
            self.hints.setdefault(span, Hint(span, text, is_binding))
