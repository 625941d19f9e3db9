"""The fix of a finding, and whether it is safe: whether every run that worked on the CPU stays as it was.

The safe fixes move a tensor where it is used. Where the operands shared a device, `.to()` and `.cpu()` return the
tensor itself. So it remains to show that what is moved is a tensor, and that the device can be read. A move is not safe
either if a run on a GPU may have worked with the operands apart, as with an index that is on the CPU.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import Tensor
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.fixes import operands, surroundings
from typeddev._checker.fixes.is_tensor import IsTensor
from typeddev._checker.fixes.operands import Anchor, Tie
from typeddev._checker.fixes.surroundings import Surroundings
from typeddev._checker.report import Fix
from typeddev._checker.source import ancestors, syntax
from typeddev._checker.source.ancestors import Chain
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.verdicts import advice
from typeddev._checker.verdicts.findings import Fault
from typeddev._checker.verdicts.judge import Side
from typeddev._rules import backends
from typeddev._rules.model import Role

_CASTS = frozenset({"float", "double", "half", "bfloat16", "long", "int", "bool"})
_CONVERSIONS = operands.MOVES | _CASTS | {"pin_memory", "contiguous"}
_FROM_DATA = frozenset({"tensor", "as_tensor", "asarray"})
_WIDE = frozenset({"torch.float64", "torch.double", "torch.complex128", "torch.cdouble", "torch.DoubleTensor"})


def _editable(file: ParsedFile, node: ast.AST) -> Chain:
    """Empty inside an f-string, which may print its own source."""
    chain = surroundings.of(file).chain(node)
    return [] if any(isinstance(each, ast.JoinedStr) for each in chain) else chain


def propose(fault: Fault) -> Fix | None:
    """Return the fix that carries out a finding's advice, if there is one."""
    obligation = fault.obligation
    if remark := obligation.remark:
        return None if remark.move and lacks_dtype(*remark.move) else for_remark(obligation, remark.fix)
    return for_host_use(obligation) if obligation.rule is Rule.ON_CPU else for_mismatch(obligation, *fault.sides)


def for_mismatch(obligation: Obligation, misplaced: Side, other: Side) -> Fix | None:
    if misplaced.device is not CPU and other.device is not CPU and not getattr(misplaced.device, "stays_behind", False):
        other, misplaced = sorted((misplaced, other), key=lambda side: _position(obligation, side))
    if _is_left_behind(other) and not _is_left_behind(misplaced):  # such as a cache that was filled on a GPU
        other, misplaced = misplaced, other
    if lacks_dtype(misplaced.tensor, other.device):
        return None
    # A tensor that is written to has to be made in the right place. Failing that, the other one comes to it.
    return (
        _move(obligation, misplaced, other)
        or _at_origin(obligation, misplaced, other)
        or _move(obligation, other, misplaced, is_last_resort=True)
    )


def _is_left_behind(side: Side) -> bool:
    origin = side.alternative.origin
    return origin is not None and bool(origin.plain_attribute)


def for_host_use(obligation: Obligation) -> Fix | None:
    file, tensor = obligation.file, obligation.expression
    chain = _editable(file, obligation.node)
    if tensor is None or not chain:
        return None
    if isinstance(chain[-2], ast.Subscript) and not isinstance(chain[-2].ctx, ast.Load):
        return None  # what is written to the array would no longer reach the tensor
    # Code that hands a "Tensor" to NumPy is often given an array, which has no `.cpu()`.
    prover = IsTensor(surroundings.of(file), chain, trusts_annotations=False)
    return Fix("cpu-first", file.span(tensor), is_safe=prover.is_tensor(tensor))


def for_remark(obligation: Obligation, fix: Fix | None) -> Fix | None:
    """The fix that the interpreter proposed, unless it is plainly wrong. It is never safe: later code sees the move."""
    node, chain = obligation.node, _editable(obligation.file, obligation.node) if fix else []
    if not (fix and chain and isinstance(node, ast.Call)):
        return None
    if _widens_nearby(surroundings.of(obligation.file), chain):
        return None
    if fix.kind == "add-device":
        return fix if _takes_device(obligation.file, node) else None
    return fix if _can_keep(surroundings.of(obligation.file), node, chain) else None


def lacks_dtype(tensor: Tensor, target: AbstractDevice) -> bool:
    """Whether the tensor may be float64, as NumPy's arrays are by default, and the target may be MPS.

    What is CUDA in this check may be MPS on another machine, so any GPU counts.
    """
    if target is CPU:
        return False
    if tensor.dtype.names:
        return not backends.get("mps").missing_dtypes.isdisjoint(tensor.dtype.names)
    origins = (each.origin for each in lattice.alternatives(tensor.device, tensor.origin))
    return any(origin and _may_make_wide(origin.file, origin.node) for origin in origins)


def _widens_nearby(around: Surroundings, chain: Chain) -> bool:
    """Whether the function casts something to float64. A fix that moves a variable moves all that is made from it."""
    inside = (each for each in syntax.nodes([ancestors.scope(chain)]) if isinstance(each, ast.Attribute))
    return any(each.attr in ("double", "cdouble") or around.dotted(each) in _WIDE for each in inside)


def _may_make_wide(file: ParsedFile, factory: ast.AST) -> bool:
    around = surroundings.of(file)
    if not isinstance(factory, ast.Call) or syntax.last_name(factory) == "from_numpy":
        return isinstance(factory, ast.Call)
    dtype = next((each.value for each in factory.keywords if each.arg == "dtype"), None)
    if dtype:
        return around.dotted(dtype) in _WIDE or getattr(dtype, "id", "") == "float"
    if not _WIDE.isdisjoint(around.default_dtypes):
        return True
    inside = (around.dotted(each) for each in syntax.nodes(factory.args) if isinstance(each, ast.Attribute))
    from_data = syntax.last_name(factory) in _FROM_DATA
    return any(name in _WIDE or (from_data and name.startswith(("numpy.", "scipy."))) for name in inside)


def _is_of_unknown_data(factory: ast.AST) -> bool:
    """Whether it takes its dtype from data that may be a NumPy array."""
    if not isinstance(factory, ast.Call) or syntax.last_name(factory) not in _FROM_DATA:
        return False
    is_plain = isinstance(syntax.argument(factory, 0), (ast.List, ast.Tuple, ast.Constant, ast.UnaryOp))
    return not is_plain and all(each.arg != "dtype" for each in factory.keywords)


def _takes_device(file: ParsedFile, factory: ast.Call) -> bool:
    """These keywords tie a factory to the CPU, and "**" may bring any of them."""
    is_tied = any(each.arg in ("generator", "pin_memory", "out", None) for each in factory.keywords)
    return not (is_tied or _may_make_wide(file, factory) or _is_of_unknown_data(factory))


def _position(obligation: Obligation, side: Side) -> int:
    return next((index for index, each in enumerate(obligation.operands) if each.tensor is side.tensor), -1)


def _move(obligation: Obligation, moved: Side, other: Side, is_last_resort: bool = False) -> Fix | None:
    file, around = obligation.file, surroundings.of(obligation.file)
    chain = _editable(file, obligation.node)
    written = operands.of(around, obligation, chain) if chain else operands.Written()
    source, target = _position(obligation, moved), _position(obligation, other)
    if not written.expressions or min(source, target) < 0 or source == target:
        return None
    if (written.changes_first and source == 0) or (is_last_resort and not (written.changes_first and target == 0)):
        return None
    expression, origin = written.expressions[source], moved.alternative.origin
    prover, stays_on_cpu = IsTensor(around, chain), _is_always_on_cpu(obligation, moved, chain)
    # Otherwise a run may have worked with this one on a GPU and the other on the CPU, as an index or a scalar.
    has_dimensions = other.tensor.rank.least and not obligation.calls
    is_harmless = (
        stays_on_cpu
        or other.role is Role.SAME
        or (other.role is not Role.INDEX and (_is_left_behind(moved) or has_dimensions))
    )
    may_be_wide = origin and not moved.tensor.dtype.names and _is_of_unknown_data(origin.node)
    is_safe = bool(is_harmless) and not is_last_resort and not may_be_wide
    is_safe = is_safe and prover.is_tensor(expression)
    anchors = list(operands.anchors(around, written.expressions[target]))
    weakest = Tie.PULLS if stays_on_cpu else Tie.SAME
    device = _safe_device(around, prover, [each for each in anchors if each.tie >= weakest]) if is_safe else ""
    if not device:
        likely = [each for each in anchors if prover.has_device(each.node)] or [a for a in anchors if a.is_likely]
        if not likely:
            return None
        device, is_safe = f"{ast.unparse(likely[0].node)}.device", False
    if syntax.last_name(expression) == "to" and ast.unparse(syntax.argument(expression, 0) or expression) == device:
        return None
    is_factory = origin and origin.node is expression and origin.is_omission
    can_place = is_factory and isinstance(expression, ast.Call) and _takes_device(file, expression)
    return Fix("add-device" if can_place else "move", file.span(expression), device, is_safe)


def _safe_device(around: Surroundings, prover: IsTensor, anchors: Sequence[Anchor]) -> str:
    """An expression for the anchors' device that cannot raise. TorchScript refuses `getattr` and `is_tensor`."""
    for each in anchors:
        if prover.has_device(each.node):
            return f"{ast.unparse(each.node)}.device"
    for each in anchors if around.dotted(ast.Name("torch")) == "torch" else ():
        if each.is_likely and prover.is_repeatable(each.node):
            return "{0}.device if isinstance({0}, torch.Tensor) else None".format(ast.unparse(each.node))
    return ""


def _is_always_on_cpu(obligation: Obligation, side: Side, chain: Chain) -> bool:
    """Whether this very function makes it there, so that no caller can have moved it."""
    origin = side.alternative.origin
    if side.tensor.device is not CPU or origin is None or origin.file is not obligation.file or origin.plain_attribute:
        return False
    made_at = surroundings.of(origin.file).chain(origin.node)
    is_local = bool(made_at) and ancestors.scope(made_at) is ancestors.scope(chain)
    return is_local and (origin.is_default or not obligation.calls)


def _at_origin(obligation: Obligation, side: Side, other: Side) -> Fix | None:
    origin = side.alternative.origin
    if side.device is not CPU or origin is None or not _is_movable(origin):
        return None
    argument = advice.device_in_scope(origin, other.device) or _attribute_device(obligation, origin, other)
    return Fix("add-device", origin.span, argument) if argument else None


def _attribute_device(obligation: Obligation, origin: Origin, other: Side) -> str:
    """The device of the attribute that the other operand follows, if it can be read at the factory already."""
    around = surroundings.of(obligation.file)
    chain, made_at = around.chain(obligation.node), around.chain(origin.node)
    if not (chain and made_at) or (scope := ancestors.scope(chain)) is not ancestors.scope(made_at):
        return ""
    written, position = operands.of(around, obligation, chain).expressions, _position(obligation, other)
    for node, _, is_likely in operands.anchors(around, written[position]) if written and position >= 0 else ():
        name = node.attr if isinstance(node, ast.Attribute) and syntax.on_self(node) else ""
        if name and is_likely and f".{name}" not in around.stores(scope):
            return f"{ast.unparse(node)}.device"
    return ""


def _is_movable(origin: Origin) -> bool:
    factory = origin.node
    if origin.plain_attribute or origin.remedy or not origin.is_omission or not isinstance(factory, ast.Call):
        return False
    chain = _editable(origin.file, factory)
    return (
        bool(chain) and _takes_device(origin.file, factory) and not _widens_nearby(surroundings.of(origin.file), chain)
    )


def _can_keep(around: Surroundings, call: ast.Call, chain: Chain) -> bool:
    """Whether the result is the same tensor, moved, and an assignment would hand it to code that reads it."""
    target: ast.expr = call
    while receiver := syntax.receiver(target):
        if syntax.last_name(target) not in _CONVERSIONS:
            return False
        target = receiver
    if not isinstance(target, ast.Name):  # an item of a tuple or a tensor cannot be replaced, nor can a property
        is_stored = isinstance(target, ast.Attribute) and around.attribute_stores(target.attr)
        return bool(is_stored) or (
            isinstance(target, ast.Subscript) and isinstance(getattr(target.slice, "value", 0), str)
        )
    scope = ancestors.scope(chain)
    loops = (each for each in reversed(chain) if isinstance(each, ast.For))
    reach = next((each for each in loops if target.id in around.stores(each.target)), scope)
    if isinstance(reach, ast.Module):
        return True
    inside = syntax.nodes([reach])
    is_parameter = any(isinstance(each, ast.arg) and each.arg == target.id for each in inside)
    is_local = is_parameter or target.id in around.stores(scope) or around.is_shared(target.id)
    end = (call.end_lineno or 0, call.end_col_offset or 0)
    is_read = any(getattr(each, "id", "") == target.id and ancestors.start(each) >= end for each in inside)
    return is_local and (is_read or around.is_shared(target.id))
