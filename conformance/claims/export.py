"""Watch the check of a file, and keep all that the checker claims of each annotated function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from unittest import mock

from conformance.claims import translation
from conformance.claims.claim import ANYTHING, NONE, Claim, Container, either
from typeddev import _codes
from typeddev._checker import project as projects
from typeddev._checker.domain.values import Function, Scope
from typeddev._checker.driver.file_check import FileCheck
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Rule
from typeddev._checker.engine.run import Engine, Run
from typeddev._checker.project import Project
from typeddev._checker.report import Span
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile

Position: TypeAlias = tuple[int, int, int, int]  # line, column, end line and end column
# The operations and calls that have an obligation. A helper's summary serves many proofs, so they share this.
obliged: set[tuple[str, Position]] = set()
_evaluating: list[ast.AST] = []  # the nodes that the checker is inside


def position(node: Any) -> Position:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


@dataclass(eq=False)
class Proof:
    """What the checker made of one annotated function."""

    path: str
    node: ast.FunctionDef
    owner: ast.ClassDef | None
    parameters: dict[str, Claim]
    result: Claim
    expressions: dict[Position, Claim] = field(default_factory=dict)
    reached: set[Position] = field(default_factory=set)  # the statements that were followed
    gaps: set[ast.stmt | None] = field(default_factory=set)  # the statements with a finding; None for the whole

    @property
    def is_proved(self) -> bool:
        return not self.gaps


def export(project: Project, path: str, line: int | None = None) -> dict[int, Proof]:
    """Check a file, or only its definition around `line`, and return the proofs by their functions' lines."""
    spies: dict[str, Any] = {name: _spying(getattr(require, name)) for name in ("record", "presume")}
    with projects._room_to_nest(), mock.patch.multiple(require, **spies):
        check = _ClaimingCheck(project._current_engine(), project._store.parsed(path), line)
    if check.internal_errors:
        raise RuntimeError(f"{path}:{check.internal_errors[0].line}: {check.internal_errors[0].message}")
    for proof in check.proofs.values():
        if proof.owner in check.unsound_classes:
            proof.gaps.add(None)
    return {node.lineno: proof for node, proof in check.proofs.items()}


def _spying(demand: Callable[..., None]) -> Callable[..., None]:
    """Note each demand as it is made, since one whose operands are plainly together is met without a record."""

    def spy(run: Run, *args: Any, **details: Any) -> None:
        node = next(each for each in args if isinstance(each, ast.AST))
        # What a `return` or an assignment demands of a finished value is no obligation of the operation that made it.
        is_own = node in _evaluating or isinstance(getattr(node, "ctx", None), ast.Store)
        args = tuple(list(each) if isinstance(each, Iterator) else each for each in args)
        is_of_one = Rule.SUPPORTED in args or any(isinstance(each, list) and len(each) < 2 for each in args)
        if is_own and not is_of_one and not run.muted:
            obliged.add((run.frame.scope.file.path, position(node)))
        demand(run, *args, **details)

    return spy


class _ClaimingCheck(FileCheck):
    def __init__(self, engine: Engine, file: ParsedFile, line: int | None) -> None:
        self.proofs: dict[ast.FunctionDef, Proof] = {}
        self.unsound_classes: set[ast.ClassDef] = set()  # what their methods' proofs assume has a gap
        self._line = line
        handlers = {kind: self._watching(handler) for kind, handler in engine.handlers.items()}
        super().__init__(engine._replace(handlers=handlers), file, ["cuda"])

    def _check_definition(self, node: ast.stmt, scope: Scope, enclosing: Function | None) -> None:
        # A closure's type variables are bound by the call around it, which has returned by the time that it runs.
        if enclosing is None and (self._line is None or node.lineno <= self._line <= (node.end_lineno or 0)):
            super()._check_definition(node, scope, enclosing)

    def _watching(self, handler: Callable[[Run, Any], Any]) -> Callable[[Run, Any], Any]:
        def watched(run: Run, node: ast.expr | ast.stmt) -> Any:
            proof = self._proof(run)
            _evaluating.append(node)
            try:
                outcome = handler(run, node)
            finally:
                _evaluating.pop()
            if proof and isinstance(node, ast.stmt):
                proof.reached.add(position(node))
            elif proof and run.frame.scope.file is self.check.file:
                claim, where = translation.of_value(outcome), position(node)
                proof.expressions[where] = either((proof.expressions.get(where, claim), claim))
            return outcome

        return watched

    def _proof(self, run: Run) -> Proof | None:
        """Return the proof of the annotated function whose own body the run is in."""
        function = run.frame.function
        if run.check is not self.check or run.frame.depth or function is None:
            return None
        node, info = function.node, run.symbols.info(function)
        if not (info.has_contract and isinstance(node, ast.FunctionDef)):
            return None
        if node not in self.proofs:
            claims = {name: translation.of_annotation(annotation) for name, annotation in info.annotations.items()}
            result = claims.pop("return", ANYTHING)
            for name, default in info.outline.defaults.items():
                if name in claims and isinstance(default, ast.Constant) and default.value is None:
                    claims[name] = either((claims[name], NONE))
            for starred in filter(None, (node.args.vararg, node.args.kwarg)):
                claims[starred.arg] = Container((claims.get(starred.arg, ANYTHING),), False)
            if run.frame.receiver and info.outline.positional and node.name != "__init__":
                claims[info.outline.positional[0].arg] = translation.of_receiver(run.frame.receiver)
            owner = function.owner.node if function.owner else None
            self.proofs[node] = Proof(self.check.file.path, node, owner, claims, result)
        return self.proofs[node]

    def _follow(self, run: Run, entry: Function | None, enter: Callable[[bool], None]) -> None:
        found = self.candidates["cuda"]
        start = len(found)
        super()._follow(run, entry, enter)
        gaps = [each for each in found[start:] if each.finding.code == _codes.UNPROVED.name]
        if entry and isinstance(entry.node, ast.FunctionDef) and (proof := self.proofs.get(entry.node)):
            errors = [each for each in found[start:] if not each.finding.opt_in]
            proof.gaps.update(_statement_at(proof, each.path[0]) for each in (*gaps, *errors))
        elif entry and entry.owner and gaps:
            self.unsound_classes.add(entry.owner.node)


def _statement_at(proof: Proof, span: Span) -> ast.stmt | None:
    """Return the innermost statement of a function's own body that holds a span."""
    statements = syntax.statements(proof.node.body) if span.path == proof.path else ()
    around = (each for each in statements if position(each)[:2] <= span[1:3] and span[3:] <= position(each)[2:])
    return max(around, key=position, default=None)
