"""Try each proved function's mutants on its first call on the GPU, in forked children, and check those that fail."""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import os
import random
import signal
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any, NoReturn

from conformance.claims import mutating
from conformance.claims.export import Proof, export
from conformance.claims.mutating import Mutant
from conformance.claims.watching import Call, Watcher
from typeddev._checker.project import Project
from typeddev._simulator.gpu_user.calls import arguments

FAILED = 3  # a child's status
MOST_SECONDS = 5


class Trials:
    def __init__(self, watcher: Watcher, project: Project, each: int) -> None:
        self.tried = 0
        self.failed = Counter[str]()  # by kind
        self.survivors: list[tuple[Proof, Mutant]] = []  # they fail when run, and are proved
        self._watcher, self._project, self._each = watcher, project, each
        self._done: set[tuple[str, int]] = set()
        self._is_child = False

    @contextlib.contextmanager
    def around(self, call: Call) -> Iterator[None]:
        """A mutant's failure counts only if the function as it is written gets through the same call."""
        proof, failing = call.proof, []
        is_plain = not call.frame.f_code.co_flags & inspect.CO_GENERATOR
        is_due = proof.is_proved and proof.key[:2] not in self._done and not self._is_child
        if is_due and is_plain and call.is_binding and call.is_on_gpu:
            self._done.add(proof.key[:2])
            failing = [mutant for mutant in self._chosen(proof) if self._fails(call, mutant)]
        yield
        for mutant in failing if call.is_binding else ():
            self.failed[mutant.kind] += 1
            if self._is_proved(proof, mutant):
                self.survivors.append((proof, mutant))

    def _chosen(self, proof: Proof) -> list[Mutant]:
        """Take the kinds in turn, since an added move fits nearly anywhere and would crowd out the others."""
        found = mutating.mutants(proof)
        random.Random(f"{proof.node.name}:{proof.node.lineno}").shuffle(found)
        kinds = sorted({mutant.kind for mutant in found}, key=lambda kind: (kind.startswith("add"), kind))
        turns = itertools.zip_longest(*([mutant for mutant in found if mutant.kind == kind] for kind in kinds))
        return [mutant for turn in turns for mutant in turn if mutant][: self._each]

    def _fails(self, call: Call, mutant: Mutant) -> bool:
        self.tried += 1
        child = os.fork()
        if not child:
            self._run_in_child(call, mutant)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == FAILED

    def _run_in_child(self, call: Call, mutant: Mutant) -> NoReturn:
        """The child is still inside the call, so the watcher charges the mutant's errors to that."""
        try:
            self._is_child = True
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(MOST_SECONDS)
            self._watcher.on_failure = lambda failed: os._exit(FAILED if failed is call else 0)
            given = arguments(call.frame)
            if mutant.attribute:  # as the module's move would have left it
                left = getattr(given["self"], mutant.attribute).detach().cpu()
                delattr(given["self"], mutant.attribute)
                setattr(given["self"], mutant.attribute, left)
            self._watcher.check_result(call, _call(_compiled(call, mutant), given))
        finally:
            os._exit(0)

    def _is_proved(self, proof: Proof, mutant: Mutant) -> bool:
        self._project.overlay(proof.path, mutant.applied(Path(proof.path).read_bytes()))
        try:
            return export(self._project, *proof.checked_at)[proof.key].is_proved
        finally:
            self._project.overlay(proof.path, None)


def _compiled(call: Call, mutant: Mutant) -> FunctionType:
    """Return the mutated function, with the globals and the closure of the running one."""
    path, frame = call.proof.path, call.frame
    tree = ast.parse(mutant.applied(Path(path).read_bytes()))
    tree.body = [node for node in tree.body if node.lineno <= call.proof.node.lineno <= (node.end_lineno or 0)]
    wanted = frame.f_code.co_qualname, frame.f_code.co_firstlineno
    code = next(
        each for each in _codes(compile(tree, path, "exec")) if (each.co_qualname, each.co_firstlineno) == wanted
    )
    return FunctionType(
        code, frame.f_globals, closure=tuple(CellType(frame.f_locals[name]) for name in code.co_freevars)
    )


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _call(function: FunctionType, given: dict[str, Any]) -> Any:
    bound = inspect.BoundArguments(inspect.signature(function), given)
    return function(*bound.args, **bound.kwargs)
