"""A module's constructor that takes a device promises to put all its state there."""

from __future__ import annotations

import ast

from typeddev import _codes
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.contracts.fields import Stored
from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU, DeviceVariable
from typeddev._checker.domain.values import MODULE_DEVICE, Function, Instance, Parameter, Tensor, not_none, unwrap
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Remark
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree
from typeddev._checker.report import Fix, Note
from typeddev._checker.source import syntax
from typeddev._checker.source.outlines import FunctionOutline


def declared_device(run: Run, cls: Class, init: Function | None) -> DeviceVariable | None:
    """The module's device, where the constructor's signature binds it."""
    variable = run.symbols.device_variable(cls)
    written = run.symbols.info(init).annotations.values() if init and variable else ()
    return variable if variable and any(variable.name in annotation.variables for annotation in written) else None


def check(run: Run, module: Instance, init: Function) -> None:
    if not module.is_module or module.cls is None or run.frame.function is not init:
        return
    if declared := declared_device(run, module.cls, init):
        _check_declared(run, module, declared)
    elif _takes_device_as_layers_do(run.symbols.info(init).outline, module):
        _check_undeclared(run, module, init)


def _takes_device_as_layers_do(init: FunctionOutline, module: Instance) -> bool:
    """A module that keeps its `device` for later is presumably moved there as well."""
    is_optional = getattr(init.defaults.get("device"), "value", False) is None
    return "device" in init.defaults and ("dtype" in init.defaults or (is_optional and "device" not in module.attrs))


def _check_declared(run: Run, module: Instance, declared: DeviceVariable) -> None:
    run.frame.condition = None
    for name, value in list(module.attrs.items()):
        stored = module.attrs.get(("stored", name))
        is_part = getattr(not_none(value), "is_module", False)
        is_registered = is_part or isinstance(not_none(value), Parameter) or module_tree.is_buffer(module, name)
        if is_registered and isinstance(stored, Stored) and stored.file is run.frame.scope.file:
            annotation = Annotation(Form.MODULE if is_part else Form.TENSOR, device=declared, is_contract=True)
            Demand(run, stored.node, f'"self.{name}"', None).holds(value, annotation)


def _check_undeclared(run: Run, module: Instance, init: Function) -> None:
    moves_made = (call for call in run.symbols.info(init).outline.calls if syntax.last_name(call) == "to")
    if any(isinstance(call.func, ast.Attribute) and syntax.on_self(call.func) for call in moves_made):
        return
    for name, value in module_tree.registered(module):
        tensor = unwrap(value)
        origin = tensor.origin if isinstance(tensor, Tensor) and tensor.device is CPU and tensor.rank.least else None
        if name == MODULE_DEVICE or not origin or not origin.is_omission or origin.file is not init.scope.file:
            continue
        if init.node.lineno <= origin.node.lineno <= (init.node.end_lineno or 0):
            message = f'"self.{name}" is made on "cpu", whatever "device" the module is built on'
            notes = (Note(f"The CPU side {origin.why}", origin.span), Note('Pass "device=device" there'))
            require.remark(
                run,
                origin.node,
                message,
                Remark(_codes.MISMATCH, notes, Fix("add-device", origin.span, "device"), origin.span),
            )
