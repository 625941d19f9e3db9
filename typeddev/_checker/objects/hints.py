"""Values spelled as types, for `reveal_type` and for editors."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import UnknownDevice, unknown
from typeddev._checker.domain.values import (
    ALL_ON,
    STUB,
    DeviceValue,
    Dict,
    Instance,
    Seq,
    Tensor,
    Untyped,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import unseen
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
    value, is_generic = unwrap(value), True
    if isinstance(value, Instance):
        homes = {tensor.device for tensor in unseen.reached([value])}
        described = value.cls or value.attrs.get(STUB)
        kind = described.name if described else "Module" if value.kind == "Pretrained" else value.kind
        if not value.is_module and (len(homes) != 1 or (value.cls and ALL_ON not in value.attrs)):
            return None
        device = homes.pop() if len(homes) == 1 else unknown()
        is_generic = bool(value.cls and value.cls.variables)
    elif isinstance(value, (Seq, Dict)) or (
        isinstance(value, Untyped) and ALL_ON in value.parts and not value.is_tensor
    ):
        homes = {tensor.device for tensor in unseen.reached([value])}
        if len(homes) != 1 or not lattice.is_exact(device := homes.pop()):
            return None
        kind = "dict" if isinstance(value, Dict) else (value.kind or "Iterable") if isinstance(value, Seq) else "Any"
        is_generic = False
    elif isinstance(value, Tensor) or (isinstance(value, Untyped) and value.is_tensor):
        kind, device = "Tensor", value.device
    elif isinstance(value, DeviceValue):
        kind, device = "Device", value.device
    else:
        return None
    spelled = f"{kind}[{lattice.spell(device)}]" if is_generic else f"On[{kind}, {lattice.spell(device)}]"
    return spelled if even_unknown or not isinstance(device, UnknownDevice) else None


class HintingRun(Run):
    def eval(self, node: ast.expr) -> Value:
        value = super().eval(node)
        if isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript)):
            note(self, node, value)
        return value
