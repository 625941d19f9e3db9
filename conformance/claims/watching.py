"""Compare each running call of an annotated function with its proof."""

from __future__ import annotations

import ast
import contextlib
import itertools
import linecache
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

import torch

from conformance.claims.claim import ANYTHING, Bindings, Fit, NoTensor, describe
from conformance.claims.export import Key, Position, Proof, export, obliged, position
from typeddev._checker.project import Project
from typeddev._rules import judge
from typeddev._rules.model import Role
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, tensors_in
from typeddev._simulator.core.tags import is_gpu
from typeddev._simulator.gpu_user.calls import receiver
from typeddev._simulator.gpu_user.ownership import Ownership, stack
from typeddev._simulator.handlers import general

_Value = TypeVar("_Value")
_BOUND = (Role.SAME, Role.CPU_SCALAR, Role.ANY_SCALAR, Role.INDEX)
# An operation that a line reaches through these alone is the line's own. Any other is inside a library that it calls.
_RULED = ("conformance.", "typeddev.", "torch.nn.", "torch.functional", "torch.overrides", "torch._tensor")


class Kind(StrEnum):
    CONTRADICTED = "contradicted claim"
    UNREACHED = "statement that the proof took for dead"
    UNOBLIGED = "operation without an obligation"
    REFUSED = "device error"
    RESULT = "misplaced result"


class Hole(NamedTuple):
    """Something that a function did before it met any gap, and that its proof had ruled out."""

    kind: Kind
    path: str
    position: Position
    detail: str

    def __str__(self) -> str:
        source = linecache.getline(self.path, self.position[0]).strip()
        return f"{self.path}:{self.position[0]}:{self.position[1] + 1}: {self.kind}: {self.detail}\n    {source}"


@dataclass(eq=False)
class Call:
    proof: Proof
    frame: FrameType
    bindings: Bindings = field(default_factory=dict)
    is_kept: bool = True  # its caller kept to the signature
    is_void: bool = False  # something has gone wrong, so the proof says nothing of the rest of it
    has_met_gap: bool = False  # the proof holds only up to there

    @property
    def is_on_gpu(self) -> bool:
        return any(map(is_gpu, self.bindings.values()))

    @property
    def is_binding(self) -> bool:
        """Whether the checker's claims must hold at this point."""
        return self.is_kept and not (self.is_void or self.has_met_gap)


class Watcher:
    """The rewritten functions call its public methods, and the simulator calls `decorate` and `refused`."""

    def __init__(self, project: Project, ownership: Ownership) -> None:
        self.proofs: dict[str, dict[Key, Proof]] = {}
        self.holes: dict[tuple[Kind, str, Position], Hole] = {}
        self.compared: set[tuple[str, Position]] = (
            set()
        )  # the expressions that were claimed to be on a device, or no tensor
        self.placed: set[tuple[str, Position]] = set()  # the former alone
        self.operations: set[tuple[str, Position]] = set()  # those on two tensors, whose obligation was sought
        self.ran: set[ast.FunctionDef] = set()
        self.around: Callable[[Call], contextlib.AbstractContextManager[None]] = contextlib.nullcontext  # type: ignore[assignment]
        self.on_failure: Callable[[Call], None] = lambda call: None
        self._calls: dict[FrameType, Call] = {}
        self._project, self._ownership = project, ownership
        self._sought: set[tuple[tuple[CodeType, int], ...]] = set()
        self._probe = torch.empty(0)

    def prove(self, path: str) -> dict[Key, Proof]:
        if path not in self.proofs:
            self.proofs[path] = export(self._project, path)
        return self.proofs[path]

    def call(self, line: int) -> contextlib.AbstractContextManager[None]:
        """Start a call of the function at a line, under the proof for its receiver's class if there is one."""
        frame = sys._getframe(1)
        key = Key(frame.f_code.co_filename, line)
        proof = self.prove(key.path)[key]
        heirs = type(receiver(frame)).__mro__ if proof.owner else ()
        own = (heir for heir in heirs if heir.__module__.partition(".")[0] not in ("torch", *sys.stdlib_module_names))
        paths = ((getattr(sys.modules.get(heir.__module__), "__file__", None), heir.__name__) for heir in own)
        again = (self.prove(path).get(key._replace(heir=name)) for path, name in paths if path)
        proof = next(filter(None, again), proof)
        return self._calling(Call(proof, frame, has_met_gap=None in proof.gaps))

    @contextlib.contextmanager
    def _calling(self, call: Call) -> Iterator[None]:
        _ = self._probe.device  # at the first operation of a call from the tests, its arguments go to the GPU
        given = call.frame.f_locals
        fits = [claim.fit(given[name], call.bindings) for name, claim in call.proof.parameters.items() if name in given]
        call.is_kept = max(fits, default=Fit.SILENT) <= Fit.HOLDS
        if Fit.OTHER_TYPE in fits or Fit.UNFORESEEN in fits:  # ordinary types are trusted
            self._void(call.frame)
        self._calls[call.frame] = call
        try:
            with self.around(call):
                yield
        finally:
            del self._calls[call.frame]

    def value(self, where: Position, value: _Value) -> _Value:
        call = self._own()
        if call and call.is_binding:
            claim = call.proof.expressions.get(where, ANYTHING)
            fit = claim.fit(value, call.bindings)
            if fit <= Fit.HOLDS and call.is_on_gpu:
                if fit is Fit.HOLDS:
                    self.placed.add((call.proof.path, where))
                if fit is Fit.HOLDS or isinstance(claim, NoTensor):
                    self.compared.add((call.proof.path, where))
                self.ran.add(call.proof.node)
            elif fit >= Fit.MISPLACED:
                self._report(call, Kind.CONTRADICTED, where, f"{claim} is {describe(value)}, with {call.bindings}")
                self._void(call.frame)
        return value

    def result(self, value: _Value) -> _Value:
        if call := self._own():
            self.check_result(call, value)
        return value

    def check_result(self, call: Call, value: object) -> None:
        fit = call.proof.result.fit(value, call.bindings)
        if fit is Fit.MISPLACED and call.is_kept:
            detail = f"{call.proof.result} is {describe(value)}, with {call.bindings}"
            self._fail(call, Kind.RESULT, position(call.proof.node), detail)
        elif fit in (Fit.OTHER_TYPE, Fit.UNFORESEEN):
            self._void(call.frame)

    def statement(self, where: Position) -> None:
        if call := self._own():
            call.has_met_gap |= where in call.proof.gaps
            if where not in call.proof.reached:
                self._report(call, Kind.UNREACHED, where, "it ran")
                call.is_void = True

    def refused(self, headline: str) -> None:
        """Charge a device error to the innermost call that kept to its signature."""
        call = next((call for call in self._running(sys._getframe(1)) if call.is_kept), None)
        if call:
            self._fail(call, Kind.REFUSED, _running_at(call.frame), headline)

    def decorate(self, op: Op) -> Handler:
        handler = op.handler

        def seeking_obligation(op: Op, args: Args, kwargs: Kwargs) -> Any:
            if self._calls and len({id(each) for each in tensors_in((args, [*kwargs.values()]))}) > 1:
                call = next(self._running(sys._getframe(1)), None)
                if call and call.is_binding:
                    self._seek_obligation(call, op, args, kwargs)
            return handler(op, args, kwargs)

        return seeking_obligation

    def _seek_obligation(self, call: Call, op: Op, args: Args, kwargs: Kwargs) -> None:
        """The obligation may be the operation's own, or that of any call which leads to it from the function."""
        inner = list(itertools.takewhile(lambda frame: frame is not call.frame.f_back, stack(sys._getframe())))
        frames = [frame for frame in inner if self._ownership.of(frame)]
        path = tuple((frame.f_code, frame.f_lasti) for frame in frames)
        if path in self._sought or not _may_clash(op, args, kwargs):
            return
        self._sought.add(path)
        places = [(frame.f_code.co_filename, _running_at(frame)) for frame in frames]
        self.operations.add(places[0])
        is_own = all(
            str(frame.f_globals.get("__name__")).startswith(_RULED) for frame in inner[: inner.index(frames[0])]
        )
        if not _obligation(*places[0]) and all(_obligation(*place) is None for place in places[is_own:]):
            inside = f" at {places[0][0]}:{places[0][1][0]}" * (len(places) > 1)
            self._report(call, Kind.UNOBLIGED, places[-1][1], op.name + inside)

    def _running(self, frame: FrameType) -> Iterator[Call]:
        return (self._calls[outer] for outer in stack(frame) if outer in self._calls)

    def _own(self) -> Call | None:
        """Return the call that asks, or whose comprehension does. A generator may be running for another function."""
        frame = sys._getframe(2)
        while frame not in self._calls and frame.f_code.co_name.startswith("<") and frame.f_back:
            inner, frame = frame, frame.f_back
            if inner.f_code not in frame.f_code.co_consts:
                return None
        return self._calls.get(frame)

    def _report(self, call: Call, kind: Kind, where: Position, detail: str) -> None:
        if call.is_binding:
            self.holes.setdefault((kind, call.proof.path, where), Hole(kind, call.proof.path, where, detail))

    def _fail(self, call: Call, kind: Kind, where: Position, detail: str) -> None:
        self._report(call, kind, where, detail)
        if not call.is_void:
            self.on_failure(call)
        self._void(call.frame)

    def _void(self, frame: FrameType) -> None:
        """The proofs of the calls around a frame rest on its keeping its promise."""
        for call in self._running(frame):
            call.is_void = True


def _may_clash(op: Op, args: Args, kwargs: Kwargs) -> bool:
    """Whether some placement of the call's tensors would be refused."""
    if op.base in ("__getitem__", "__setitem__"):
        is_number = len(args) > 2 and not (isinstance(args[2], torch.Tensor) and args[2].dim())  # it goes anywhere
        return not is_number and any(index.dim() for index in tensors_in(args[1]))
    with torch._C.DisableTorchFunction():
        bound = op.rule and judge.bind(op.rule, args, kwargs, general.describe)
    return bool(bound) and len({id(slot.value) for slot in bound.slots if slot.param.role in _BOUND}) > 1  # type: ignore[union-attr]


def _running_at(frame: FrameType) -> Position:
    line, end_line, column, end_column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return line or 0, column or 0, end_line or 0, end_column or 0


def _obligation(path: str, running: Position) -> bool | None:
    """Look a place up in `obliged`. Python starts a method's call at its name, if that is on a later line."""
    longer = (each for each in obliged if each[0] == path and each[1][2:] == running[2:] and each[1][0] < running[0])
    return obliged.get((path, running) if (path, running) in obliged else next(longer, (path, running)))
