"""A module's constructor that takes a device promises to put all its state there."""

from __future__ import annotations

from typeddev._checker.contracts import signatures
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.contracts.fields import Stored
from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.devices import DeviceVariable
from typeddev._checker.domain.values import Function, Instance, Parameter, not_none
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree


def check(run: Run, module: Instance, init: Function) -> None:
    if not module.is_module or module.cls is None or run.frame.function is not init:
        return
    if declared := signatures.built_on(run, module.cls):
        _check_declared(run, module, declared)


def _check_declared(run: Run, module: Instance, declared: DeviceVariable) -> None:
    run.frame.condition = None
    for name, value in list(module.attrs.items()):
        stored = module.attrs.get(("stored", name))
        is_part = getattr(not_none(value), "is_module", False)
        is_registered = is_part or isinstance(not_none(value), Parameter) or module_tree.is_buffer(module, name)
        if (
            is_registered
            and (module_tree.APART, name) not in module.attrs
            and isinstance(stored, Stored)
            and stored.file is run.frame.scope.file
        ):
            annotation = Annotation(Form.MODULE if is_part else Form.TENSOR, device=declared, is_contract=True)
            Demand(run, stored.node, f'"self.{name}"', None).holds(value, annotation)
