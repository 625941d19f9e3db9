"""Work out the fix that does what a finding's note says, and whether it is safe.

A safe fix leaves every run on the CPU as it was. There, `device=`, `.to()` and `.cpu()` change nothing, so it remains
to show that what is moved is a tensor, and that the device can be read.
"""

from __future__ import annotations

import ast

from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.origins import Origin
from typeddev._checker.engine.obligations import Obligation, Remark, Rule
from typeddev._checker.fixes import operands, precision, surroundings
from typeddev._checker.fixes.is_tensor import IsTensor
from typeddev._checker.fixes.surroundings import Surroundings
from typeddev._checker.report import Fix
from typeddev._checker.source import ancestors, syntax
from typeddev._checker.source.ancestors import Chain
from typeddev._checker.verdicts import advice, device_names
from typeddev._checker.verdicts.device_names import DeviceName
from typeddev._checker.verdicts.findings import Fault
from typeddev._checker.verdicts.judge import Side
from typeddev._rules.model import Role

_CASTS = frozenset({"float", "double", "half", "bfloat16", "long", "int", "bool"})
_CONVERSIONS = operands.MOVES | _CASTS | {"pin_memory", "contiguous"}
_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.Try, ast.TryStar)
_EXITS = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom)


def propose(fault: Fault) -> Fix | None:
    """Return the fix that carries out a finding's advice, if there is one."""
    obligation = fault.obligation
    around = surroundings.of(obligation.file)
    chain = _editable(around, obligation.node)
    if obligation.remark:
        return _accepted(obligation.remark, around, chain) if chain else None
    if obligation.rule is Rule.ON_CPU:
        return _cpu_first(obligation, around, chain) if chain else None
    misplaced, other = fault.sides
    remedy = advice.remedy(obligation, misplaced, other)
    if remedy.device and (origin := misplaced.alternative.origin):
        is_wide = precision.cannot_move(misplaced.tensor, other.device)
        return None if is_wide else _add_device(obligation, origin, remedy.device, other)
    return _move(obligation, chain, *_mover_first(obligation, misplaced, other)) if remedy.moves and chain else None


def _editable(around: Surroundings, node: ast.AST) -> Chain:
    """Return the chain to a node, or nothing inside an f-string, which may print its own source."""
    chain = around.chain(node)
    return () if any(isinstance(each, ast.JoinedStr) for each in chain) else chain


def _add_device(obligation: Obligation, origin: Origin, name: DeviceName, other: Side) -> Fix | None:
    """Give the factory the device that the note names."""
    around = surroundings.of(origin.file)
    made = _editable(around, origin.node)
    if not made or precision.makes_float64(around, origin.node):
        return None
    used = device_names.use(origin, made, obligation)
    is_operand = made[-2] is obligation.node
    if not is_operand and precision.casts_to_float64(around, ancestors.scope(made)):
        return None
    # Where the operation is in another function or under a further test, a run on a GPU may never reach it.
    is_reached = bool(used) and all(each in made for each in used[:-1] if isinstance(each, _BRANCHES))
    is_safe = is_reached and name.device is other.tensor.device and not precision.is_of_unknown_data(origin)
    return Fix("add-device", origin.span, name.text, is_safe and _is_readable(name, around, made, used))


def _is_readable(name: DeviceName, around: Surroundings, made: Chain, used: Chain) -> bool:
    """Tell whether the name is sure to give a device at the factory."""
    holder = ast.parse(name.holder, mode="eval").body
    if not name.is_tensor:  # `self.device` may have been outdated by a move
        return isinstance(holder, ast.Name) and not around.is_shared(holder.id)
    if IsTensor(around, made).has_device(holder):
        return True
    again = (
        each for each in syntax.nodes(used[-1:]) if isinstance(each, ast.expr) and ast.unparse(each) == name.holder
    )
    return _runs_straight(around, made, used, name.holder) and any(map(IsTensor(around, used).has_device, again))


def _runs_straight(around: Surroundings, made: Chain, used: Chain, variable: str) -> bool:
    """Tell whether each run of the factory goes on to the operation, with the variable as it was."""
    if used[-1] in made:
        return True
    first = next(each for each in reversed(made) if isinstance(each, ast.stmt))
    depth = max(index for index, each in enumerate(used) if isinstance(each, ast.stmt))
    before = list(ancestors.earlier(used[depth], used[depth - 1]))
    if first not in before:
        return False
    between = before[before.index(first) :]
    is_left = any(isinstance(each, _EXITS) for each in syntax.nodes(between))
    return not is_left and all(variable.removeprefix("self") not in around.stores(each) for each in between)


def _mover_first(obligation: Obligation, misplaced: Side, other: Side) -> tuple[Side, Side]:
    """Choose the side to move: what a module left behind, or else what is on the CPU, or else the later operand."""

    def claim(side: Side) -> tuple[bool, bool, int]:
        origin = side.alternative.origin
        is_left_behind = bool(origin and origin.plain_attribute) or bool(getattr(side.device, "stays_behind", None))
        return is_left_behind, side.device is CPU, _position(obligation, side)

    return (other, misplaced) if claim(other) > claim(misplaced) else (misplaced, other)


def _position(obligation: Obligation, side: Side) -> int:
    return next((index for index, each in enumerate(obligation.operands) if each.tensor is side.tensor), -1)


def _move(obligation: Obligation, chain: Chain, moved: Side, other: Side) -> Fix | None:
    """Move one operand to the other's device, at the operation."""
    around = surroundings.of(obligation.file)
    written = operands.of(around, obligation, chain)
    source, target = _position(obligation, moved), _position(obligation, other)
    if not written.expressions or min(source, target) < 0 or source == target or (written.changes_first and not source):
        return None
    expression, origin = written.expressions[source], moved.alternative.origin
    is_placed_here = origin is not None and origin.node is expression and not origin.is_default
    if is_placed_here or precision.cannot_move(moved.tensor, other.device):  # `t.cpu().to(x.device)` is no repair
        return None
    is_tensor, anchors = IsTensor(around, chain), list(operands.anchors(around, written.expressions[target]))
    proved = sorted((each for each in anchors if is_tensor.has_device(each.node)), key=lambda each: not each.is_exact)
    anchor = next(iter(proved or (each for each in anchors if each.is_likely)), None)
    if anchor is None:
        return None
    # Otherwise a run may have worked with this one on a GPU and the other on the CPU, as an index or a scalar.
    is_harmless = other.role is Role.SAME or (other.role is not Role.INDEX and moved.device is CPU)
    may_be_wide = not moved.tensor.dtype.names and precision.is_of_unknown_data(origin)
    is_safe = bool(proved) and anchor.is_exact and is_harmless and not may_be_wide and is_tensor(expression)
    return Fix("move", obligation.file.span(expression), f"{ast.unparse(anchor.node)}.device", is_safe)


def _cpu_first(obligation: Obligation, around: Surroundings, chain: Chain) -> Fix | None:
    """Take a tensor to the CPU before its data is read there."""
    tensor = obligation.expression
    if tensor is None or (isinstance(chain[-2], ast.Subscript) and not isinstance(chain[-2].ctx, ast.Load)):
        return None  # what is written to the array would no longer reach the tensor
    # Code that hands a "Tensor" to NumPy is often given an array, which has no `.cpu()`.
    is_tensor = IsTensor(around, chain, trusts_annotations=False)
    return Fix("cpu-first", obligation.file.span(tensor), is_safe=is_tensor(tensor))


def _accepted(remark: Remark, around: Surroundings, chain: Chain) -> Fix | None:
    """Return the fix that a remark spells, unless it is plainly wrong. It is never safe: later code sees the move."""
    fix, call = remark.fix, chain[-1]
    if not (fix and isinstance(call, ast.Call)) or precision.casts_to_float64(around, ancestors.scope(chain)):
        return None
    if fix.kind == "add-device":
        return fix if advice.takes_device(call) and not precision.makes_float64(around, call) else None
    is_wide = remark.move is not None and precision.cannot_move(*remark.move)
    return fix if not is_wide and _can_keep(around, call, chain) else None


def _can_keep(around: Surroundings, call: ast.Call, chain: Chain) -> bool:
    """Tell whether the result is the same tensor, moved, and an assignment would hand it to code that reads it."""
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
