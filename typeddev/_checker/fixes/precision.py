"""Tell whether a tensor may be float64. MPS has no such dtype, so no fix sends one to a GPU."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import Tensor
from typeddev._checker.fixes import surroundings
from typeddev._checker.fixes.surroundings import Surroundings
from typeddev._checker.source import syntax
from typeddev._rules import backends

_FROM_DATA = frozenset({"tensor", "as_tensor", "asarray"})
_WIDE = frozenset({"torch.float64", "torch.double", "torch.complex128", "torch.cdouble", "torch.DoubleTensor"})


def cannot_move(tensor: Tensor, target: AbstractDevice) -> bool:
    """Tell whether the target may lack the tensor's dtype. Any GPU counts, as it may be MPS on another machine."""
    if target is CPU:
        return False
    if tensor.dtype.names:
        return not backends.get("mps").missing_dtypes.isdisjoint(tensor.dtype.names)
    origins = (each.origin for each in lattice.alternatives(tensor.device, tensor.origin))
    return any(origin and makes_float64(surroundings.of(origin.file), origin.node) for origin in origins)


def makes_float64(around: Surroundings, factory: ast.AST) -> bool:
    """Tell whether a call asks for float64, or takes it from NumPy or from the file's default dtype."""
    if not isinstance(factory, ast.Call) or syntax.last_name(factory) == "from_numpy":
        return isinstance(factory, ast.Call)
    if dtype := next((each.value for each in factory.keywords if each.arg == "dtype"), None):
        return around.dotted(dtype) in _WIDE or getattr(dtype, "id", "") == "float"
    if not _WIDE.isdisjoint(around.default_dtypes):
        return True
    inside = (around.dotted(each) for each in syntax.nodes(factory.args) if isinstance(each, ast.Attribute))
    from_data = syntax.last_name(factory) in _FROM_DATA
    return any(name in _WIDE or (from_data and name.startswith(("numpy.", "scipy."))) for name in inside)


def casts_to_float64(around: Surroundings, function: ast.AST) -> bool:
    """Tell whether a function names float64. A fix that moves a variable moves all that is made from it."""
    inside = (each for each in syntax.nodes([function]) if isinstance(each, ast.Attribute))
    return any(each.attr in ("double", "cdouble") or around.dotted(each) in _WIDE for each in inside)


def is_of_unknown_data(origin: Origin | None) -> bool:
    """Tell whether a tensor takes its dtype from data that may be a NumPy array."""
    factory = origin and origin.node
    if not isinstance(factory, ast.Call) or syntax.last_name(factory) not in _FROM_DATA:
        return False
    is_plain = isinstance(syntax.argument(factory, 0), (ast.List, ast.Tuple, ast.Constant, ast.UnaryOp))
    return not is_plain and all(each.arg != "dtype" for each in factory.keywords)
