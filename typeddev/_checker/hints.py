"""Values spelled as types, for `reveal_type` and for editors."""

from __future__ import annotations

import ast

from typeddev._checker import devices, modules
from typeddev._checker.run import Run
from typeddev._checker.values import Device, Instance, Opaque, Tensor, Value, plain


def spell(value: Value, even_unknown: bool = False) -> str | None:
    value = plain(value)
    if isinstance(value, Instance) and value.is_module:
        homes = {tensor.where for tensor in modules.own_tensors(value)}
        kind, where = value.cls.name if value.cls else value.kind, homes.pop() if len(homes) == 1 else None
    elif isinstance(value, Tensor) or (isinstance(value, Opaque) and value.is_tensor):
        kind, where = "Tensor", value.where
    elif isinstance(value, Device):
        kind, where = "Device", value.where
    else:
        return None
    return f"{kind}[{devices.spell(where)}]" if where or even_unknown else None


class HintingRun(Run):
    def eval(self, node: ast.expr) -> Value:
        value = super().eval(node)
        if isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript)):
            self.check.hint(self, node, value)
        return value
