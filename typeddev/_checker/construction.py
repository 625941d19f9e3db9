"""A module that takes `device` and `dtype`, as torch's own layers do, promises to be built wholly on that device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typeddev import _codes
from typeddev._checker import advice, faults, modules
from typeddev._checker.devices import CPU
from typeddev._checker.report import Cure, Note
from typeddev._checker.values import HOME, Function, Instance, Tensor, plain

if TYPE_CHECKING:
    from typeddev._checker.run import Run


def check(run: Run, module: Instance, init: Function) -> None:
    """Report the parameters and buffers that the constructor itself leaves on the CPU."""
    outline = run.check.facts(init).outline
    if not module.is_module or not {"device", "dtype"} <= outline.defaults.keys() or "self.to(" in outline.text:
        return
    for name, value in modules.registered(module):
        tensor = plain(value)
        origin = tensor.origin if isinstance(tensor, Tensor) and tensor.where is CPU and tensor.rank else None
        if name == HOME or not origin or not origin.is_omission or origin.unit is not init.scope.unit:
            continue
        assert isinstance(tensor, Tensor)
        if init.node.lineno <= origin.node.lineno <= (init.node.end_lineno or 0):
            message = f'"self.{name}" is made on "cpu", whatever "device" the module is built on'
            cure = Cure("add-device", origin.unit.span(origin.node), "device")
            notes = [*advice.provenance(tensor), Note('Pass "device=device" there')]
            faults.report(
                run, origin.node, _codes.MISMATCH, message, notes, cure=cure, culprit=origin, is_inferred=True
            )
