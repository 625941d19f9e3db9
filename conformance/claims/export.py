"""Watch the check of a file, and keep all that the checker claims of each annotated function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from unittest import mock

from conformance.claims import translation
from conformance.claims.claim import Claim, either
from typeddev import _codes
from typeddev._checker import deep_recursion
from typeddev._checker.domain.values import Function, Instance, Scope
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
# Each says whether it is about several values. That of a call which is not followed may be about one object.
obliged: dict[tuple[str, Position], bool] = {}
_evaluating: list[ast.AST] = []  # the nodes that the checker is inside


def position(node: Any) -> Position:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class Key(NamedTuple):
    """Names a proof among those that the check of one file gives."""

    path: str
    line: int  # of the function
    heir: str = ""  # the class for which an inherited method is proved again


@dataclass(eq=False)
class Proof:
    """What the checker made of one annotated function."""

    key: Key
    node: ast.FunctionDef
    owner: ast.ClassDef | None
    checked_at: tuple[str, int]  # the file and the line of the function, or of its heir
    parameters: dict[str, Claim]
    result: Claim
    expressions: dict[Position, Claim] = field(default_factory=dict)
    reached: set[Position] = field(default_factory=set)  # the statements that were followed
    gaps: set[Position | None] = field(default_factory=set)  # the statements with a finding; None for the whole

    @property
    def path(self) -> str:
        return self.key.path

    @property
    def is_proved(self) -> bool:
        return not self.gaps


def export(project: Project, path: str, line: int | None = None) -> dict[Key, Proof]:
    """Check a file, or only its definition around `line`, and return the proofs."""
    spies: dict[str, Any] = {name: _spying(getattr(require, name)) for name in ("record", "presume")}
    with mock.patch.multiple(require, **spies):
        check = deep_recursion.run(lambda: _ClaimingCheck(project._current_engine(), project._store.parsed(path), line))
    if check.internal_errors:
        raise RuntimeError(f"{path}:{check.internal_errors[0].line}: {check.internal_errors[0].message}")
    for proof in check.proofs.values():
        if (proof.key.heir or getattr(proof.owner, "name", "")) in check.unsound_classes:
            proof.gaps.add(None)
    return check.proofs


def _spying(demand: Callable[..., None]) -> Callable[..., None]:
    """Note each demand as it is made, since one whose operands are plainly together is met without a record."""

    def spy(run: Run, *args: Any, **details: Any) -> None:
        node = next(each for each in args if isinstance(each, ast.AST))
        # What a `return` or an assignment demands of a finished value is no obligation of the operation that made it.
        is_own = node in _evaluating or isinstance(getattr(node, "ctx", None), ast.Store)
        args = tuple(list(each) if isinstance(each, Iterator) else each for each in args)
        if is_own and Rule.SUPPORTED not in args and not run.muted:
            place = run.frame.scope.file.path, position(node)
            obliged[place] = obliged.get(place) or all(len(each) > 1 for each in args if isinstance(each, list))
        demand(run, *args, **details)

    return spy


class _ClaimingCheck(FileCheck):
    def __init__(self, engine: Engine, file: ParsedFile, line: int | None) -> None:
        self.proofs: dict[Key, Proof] = {}
        self.unsound_classes: set[str] = set()  # what their methods' proofs assume has a gap
        self._line = line
        self._entry: Function | None = None
        self._heir: ast.ClassDef | None = None
        handlers = {kind: self._watching(handler) for kind, handler in engine.handlers.items()}
        super().__init__(engine._replace(handlers=handlers), file, ["cuda"])

    def _check_definition(self, node: ast.stmt, scope: Scope, enclosing: Function | None) -> None:
        # A closure's type variables are bound by the call around it, which has returned by the time that it runs.
        if enclosing is None and (self._line is None or node.lineno <= self._line <= (node.end_lineno or 0)):
            super()._check_definition(node, scope, enclosing)

    def _enter_inherited(self, run: Run, method: Function, instance: Instance) -> None:
        self._heir = instance.cls.node if instance.cls else None
        super()._enter_inherited(run, method, instance)
        self._heir = None

    def _follow(self, run: Run, entry: Function | None, enter: Callable[[bool], None]) -> None:
        found = self.candidates["cuda"]
        start, self._entry = len(found), entry
        super()._follow(run, entry, enter)
        self._entry = None
        gaps = [each for each in found[start:] if each.finding.code == _codes.UNPROVED.name]
        if entry and (proof := self.proofs.get(self._key(entry))):
            errors = [each for each in found[start:] if not each.finding.opt_in]
            proof.gaps.update(_statement_at(proof, each.path[bool(self._heir) :]) for each in (*gaps, *errors))
        elif entry and entry.owner and gaps:
            self.unsound_classes.add(entry.owner.name)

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
            elif proof and run.frame.scope.file.path == proof.path:
                claim, where = translation.of_value(outcome), position(node)
                proof.expressions[where] = either((proof.expressions.get(where, claim), claim))
            return outcome

        return watched

    def _key(self, function: Function) -> Key:
        return Key(function.scope.file.path, function.node.lineno, self._heir.name if self._heir else "")

    def _proof(self, run: Run) -> Proof | None:
        """Return the proof of the annotated function whose own body the run is in. An heir's check calls that."""
        function = run.frame.function
        if run.check is not self.check or not function or function is not self._entry:
            return None
        node, info, key = function.node, run.symbols.info(function), self._key(function)
        if run.frame.depth != bool(self._heir) or not (info.has_contract and isinstance(node, ast.FunctionDef)):
            return None
        if key not in self.proofs:
            owner = function.owner.node if function.owner else None
            checked_at = self.check.file.path, (self._heir or node).lineno
            signature = translation.of_signature(node, info, run.frame.receiver)
            self.proofs[key] = Proof(key, node, owner, checked_at, *signature)
        return self.proofs[key]


def _statement_at(proof: Proof, path: Sequence[Span]) -> Position | None:
    """Return the innermost statement of a function's own body that holds the start of a path of calls."""
    statements = map(position, syntax.statements(proof.node.body)) if path and path[0].path == proof.path else ()
    return max((each for each in statements if each[:2] <= path[0][1:3] and path[0][3:] <= each[2:]), default=None)
