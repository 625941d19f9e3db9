"""Values spelled as types, for `reveal_type` and for editors."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import UnknownDevice, unknown
from typeddev._checker.domain.values import DeviceValue, Instance, Tensor, Untyped, Value, unwrap
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree
from typeddev._checker.report import Hint
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located


def note(run: Run, node: ast.expr, value: Value, is_binding: bool = False) -> None:
    if run.check.hints is not None and run.is_at_root and (text := _spell(value)):
        span = run.check.file.span(node)
        run.check.hints.setdefault(span, Hint(span, text, is_binding))


def reveal(run: Run, call: Located, value: Value) -> None:
    if run.is_at_root and (text := _spell(value, even_unknown=True)):
        span = run.check.file.span(syntax.argument(call, 0) or call)
        run.check.reveals.setdefault(span, Hint(span, text))


def _spell(value: Value, even_unknown: bool = False) -> str | None:
    value = unwrap(value)
    if isinstance(value, Instance) and value.is_module:
        homes = {tensor.device for tensor in module_tree.own_tensors(value)}
        kind, device = value.cls.name if value.cls else value.kind, homes.pop() if len(homes) == 1 else unknown()
    elif isinstance(value, Tensor) or (isinstance(value, Untyped) and value.is_tensor):
        kind, device = "Tensor", value.device
    elif isinstance(value, DeviceValue):
        kind, device = "Device", value.device
    else:
        return None
    return f"{kind}[{lattice.spell(device)}]" if even_unknown or not isinstance(device, UnknownDevice) else None


class HintingRun(Run):
    def eval(self, node: ast.expr) -> Value:
        value = super().eval(node)
        if isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript)):
            note(self, node, value)
        return value
