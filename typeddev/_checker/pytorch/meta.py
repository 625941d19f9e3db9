"""A tensor on `meta` has no data, so it can be neither read nor moved."""

from __future__ import annotations

from collections.abc import Sequence

from typeddev import _codes
from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import META, AbstractDevice
from typeddev._checker.domain.values import Tensor
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Remark
from typeddev._checker.engine.run import Run
from typeddev._checker.report import Note
from typeddev._checker.source.syntax import Located

_CURE = 'Give a module memory with ".to_empty(device=...)", or load it with "assign=True"'


def check_read(run: Run, node: Located, what: str, tensors: Sequence[Tensor]) -> None:
    """Require that tensors have data. That surely fails only if all of them are on `meta`."""
    if not any(META in lattice.members(tensor.device) for tensor in tensors):
        return
    message = f'{what} needs data, and a tensor on "meta" has none'
    is_tested = run.frame.condition is not None and run.frame.condition.informative
    if all(tensor.device is META for tensor in tensors) and not (run.caught or is_tested or run.frame.depth):
        require.remark(run, node, message, Remark(_codes.MISMATCH, (Note(_CURE),)))
    else:
        require.presume(run, node, message, _CURE)


def check_move(run: Run, node: Located, name: str, tensors: Sequence[Tensor], target: AbstractDevice) -> None:
    if META not in lattice.members(target) and (lattice.is_exact(target) or lattice.may_be_gpu(target)):
        check_read(run, node, f'".{name}()"', tensors)
