"""Apply a rule of the table to a call."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import cache

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, UnknownDevice, unknown
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    NUMBER,
    OTHER,
    UNKNOWN,
    Args,
    Bound,
    Function,
    Instance,
    Items,
    Partial,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers, unseen, untyped
from typeddev._checker.pytorch import dtypes, overloads, placement, ranks
from typeddev._checker.pytorch.overloads import Fitting
from typeddev._checker.source import syntax
from typeddev._rules.model import Kind, Param, Result, ResultPlace, Role, Takes

_MEETING = frozenset({Role.SAME, Role.CPU_SCALAR, Role.ANY_SCALAR, Role.INDEX})
_TENSORS = _MEETING | {Role.CPU, Role.FREE}
# A flag picks between one tensor and several, all beside the input, which the table has no way to say.
_FLAGGED = frozenset({"nonzero", "unique", "unique_consecutive"})


class _Bound:
    """A call's arguments, sorted by what the rule makes of them."""

    def __init__(self, own: Sequence[Tensor]) -> None:
        self.given: dict[str, list[Value]] = {}
        self.tensors: list[Tensor] = []
        self.operands = [Operand(Role.SAME, tensor) for tensor in own]
        self.followed: dict[str, Tensor] = {}
        self.device: Value | None = None
        self.generator: Value | None = None


def apply(run: Run, name: str, args: Args, what: str = "", own: tuple[Tensor, ...] = ()) -> Value:
    """Apply an operation's rule to a call.

    `own` are a layer's tensors. An operation or a signature that the table lacks gives an unknown result.
    """
    values = args.values
    if args.more is not None and any(p.variadic for overload in overloads.overloads(name) for p in overload.params):
        values = [*values, *(args.more or (UNKNOWN,))]
    what = what or _spelled(name)
    plan = overloads.plan(name, args, values)
    if plan is None:
        unseen.call(run, args, what.strip('"'), Seq(own, True, "tuple"))
        return UNKNOWN
    message = what + " mixes {0} and {1}"
    if _hides_tensors(args, values, plan):
        require.presume_together(run, args.node, message, unseen.reached([*own, *args.all(), *args.mappings]))
    require.presume(run, args.node, message, "", _at_worst(name, args, values, plan, own))
    bound = _bind(run, name, args, values, plan, what, own)
    tensors_given = bound.tensors
    if bound.operands:
        common = require.common_device(run, args.node, what, bound.operands)
        dtypes.check_kernel(run, args, name, what, common)
        if run.is_thorough and _may_follow_a_scalar(common, bound, args):
            common = common.at(unknown("is where the 0-dim operand is, if the others are numbers"), None)
    else:
        common = tensors_given[0] if tensors_given else Tensor(unknown())

    if plan.in_place and values:
        result = FAILED if common is FAILED else values[0]
    elif name.rpartition(".")[2] in _FLAGGED and tensors_given and args.more is None and not args.more_keywords:
        return _by_flags(tensors_given[0], args)
    elif plan.results is None:
        return UNKNOWN if isinstance(common.device, UnknownDevice) else Untyped("result", common.device, common.origin)
    else:
        built = [_result(run, name, args, rule, common, bound) for rule in plan.results]
        if isinstance(built[0], Tensor):
            built[0] = dtypes.of_result(run, name, args, tensors_given, built[0], what)
        result = built[0] if len(built) == 1 else Seq(tuple(built), True, "tuple", tuple(r.name for r in plan.results))
    if bound.generator and (made := as_tensor(result)):
        placement.check_generator(run, args.node, what, bound.generator, made)
    return result


@cache
def _spelled(name: str) -> str:
    return f'"{name.removeprefix("Tensor.").replace("torch.nn.functional.", "F.")}"'


def _may_follow_a_scalar(common: Tensor, bound: _Bound, args: Args) -> bool:
    """Tell whether all the operands on a call's device may be numbers, beside a 0-dim tensor that is elsewhere."""
    if not all(tensor.rank.may_be_number for _, tensor in bound.operands if tensor.device is common.device):
        return False
    tensors = (each for each in map(unwrap, args.all()) if isinstance(each, Tensor) and not each.rank.least)
    return common is not FAILED and any(each.device is not common.device for each in tensors)


def _hides_tensors(args: Args, values: Sequence[Value], plan: Fitting) -> bool:
    """Tell whether starred arguments may hold operands that the plan lacks."""
    is_open = args.more is not None and values is args.values and not all(map(containers.is_numeric, args.more))
    return (is_open or args.more_keywords) and any(param.role in _MEETING for _, param in plan.slots)


def _bind(
    run: Run, name: str, args: Args, values: Sequence[Value], plan: Fitting, what: str, own: Sequence[Tensor]
) -> _Bound:
    bound = _Bound(own)
    operands = bound.operands
    for source, param in plan.slots:
        value = values[source] if isinstance(source, int) else args.keywords[source]
        bound.given.setdefault(param.name, []).append(value)
        role = param.role
        if role in _TENSORS:
            for tensor in [value] if type(value) is Tensor else _tensors(value, param, plan.is_sure):
                bound.followed.setdefault(param.name, tensor)
                if param.name != "out":
                    bound.tensors.append(tensor)
                if role in _MEETING:
                    operands.append(Operand(_role(param, tensor, operands, plan), tensor))
                elif role is Role.CPU:
                    expression = None if name.startswith("Tensor.") else _expression(args, source)
                    require.on_cpu(run, args.node, f'"{param.name}" of {what}', tensor, expression)
        elif role is Role.DEVICE:
            bound.device = value
        elif role is Role.GENERATOR:
            bound.generator = unwrap(value)
        elif role is Role.OTHER and isinstance(value, (Function, Bound, Partial)):
            unseen.call_back(run, Args(args.node, [value]))
        elif (
            role is Role.OTHER and isinstance(value, Tensor) and not value.rank.is_scalar
        ):  # the rule has not measured it
            require.presume_together(run, args.node, what + " mixes {0} and {1}", unseen.reached([*own, *args.all()]))
    if plan.all_scalars and any(each.tensor.rank.least for each in operands):
        operands[:] = _without_scalars(operands)
    return bound


def _without_scalars(operands: Sequence[Operand]) -> list[Operand]:
    return [Operand(Role.SAME if role is Role.CPU_SCALAR else role, tensor) for role, tensor in operands]


def _at_worst(name: str, args: Args, values: list[Value], hoped: Fitting, own: Sequence[Tensor]) -> Iterator[Operand]:
    """Yield the operands in their strictest roles, where an unknown shape let `_bind` give them milder ones."""
    plan = overloads.plan(name, args, values, at_worst=True)
    if plan is None or (plan == hoped and not plan.all_scalars and not any(param.pulls for _, param in plan.slots)):
        return
    operands = [Operand(Role.SAME, tensor) for tensor in own]
    for source, param in (slot for slot in plan.slots if slot[1].role in _MEETING):
        for tensor in _tensors(values[source] if isinstance(source, int) else args.keywords[source], param, False):
            is_pulled = param.pulls and not any(lattice.must_differ(each.tensor.device, CPU) for each in operands)
            operands.append(Operand(Role.CPU_SCALAR if is_pulled else _role(param, tensor, operands, plan), tensor))
    has_dimensions = plan.all_scalars and not all(each.tensor.rank.is_scalar for each in operands)
    yield from _without_scalars(operands) if has_dimensions else operands


def _role(param: Param, tensor: Tensor, earlier: Sequence[Operand], plan: Fitting) -> Role:
    """Give an operand its role in a call.

    Each pair of operands is judged by itself, so the role says what the earlier ones make of this one.
    """
    if param.pulls and lattice.is_placed(tensor.device) and all(each.tensor.device is CPU for each in earlier):
        return Role.CPU_SCALAR
    is_spent = plan.one_scalar and any(each.tensor.device is CPU and each.tensor.rank.is_scalar for each in earlier)
    return Role.SAME if is_spent and param.role is Role.CPU_SCALAR else param.role


def _expression(args: Args, source: int | str) -> ast.expr | None:
    if isinstance(source, int):
        return syntax.argument(args.node, source)
    return next((each.value for each in getattr(args.node, "keywords", ()) if each.arg == source), None)


def _tensors(value: Value, param: Param, is_sure: bool, depth: int = 0) -> list[Tensor]:
    value = unwrap(value)
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Seq) and depth < 2 and (param.many or param.role is Role.SAME):
        found = [t for member in value.items.members for t in _tensors(member, param, is_sure, depth + 1)]
        return found if value.items.exact else found * 2  # each member stands for several, which must meet too
    if isinstance(value, Untyped):
        if param.many and not depth and not (param.variadic and value.is_tensor):
            value = untyped.item(value)
            return [tensor, tensor] if (tensor := _proved(value, param, is_sure)) else []
    elif isinstance(value, Instance) and value.kind == "PackedSequence":
        value = value.attrs["data"]
    elif isinstance(value, Instance) and param.many:
        return [tensor for member in containers.members(value).members if (tensor := as_tensor(member))]
    tensor = _proved(value, param, is_sure)
    return [tensor] * (1 + (param.many and not depth)) if tensor else []


def _proved(value: Value, param: Param, is_sure: bool) -> Tensor | None:
    """Give the tensor that an argument must be. An untyped value is a tensor if only a tensor is accepted there."""
    takes_only_tensors = param.role is Role.SAME or (param.takes is Takes.TENSOR and param.name == "input")
    if isinstance(value, Untyped) and is_sure and takes_only_tensors and not param.optional:
        untyped.mark_as_tensor(value)
    return as_tensor(value)


def _result(run: Run, name: str, args: Args, rule: Result, common: Tensor, bound: _Bound) -> Value:
    if rule.kind is not Kind.TENSOR and rule.kind is not Kind.TENSORS:
        return NUMBER if rule.kind is Kind.NUMBER else OTHER if rule.kind is Kind.OTHER else UNKNOWN
    is_asked = bound.device is not None or (args.more_keywords and rule.place is not ResultPlace.COMMON)
    home = placement.requested(run, args, bound.device) if is_asked else None
    if home is None:
        if rule.place is ResultPlace.DEFAULT:
            home = bound.followed.get("out") or placement.by_default(run, args, name)
        elif rule.place is ResultPlace.CPU:
            home = Tensor(CPU, origin=run.origin(args.node, "is a result at {place} that is always on the CPU"))
        elif rule.place is ResultPlace.ARGUMENT and common is not FAILED:
            is_memberwise = rule.kind is Kind.TENSORS and len({each.device for each in _all(args)}) > 1
            home = (not is_memberwise and bound.followed.get(rule.follows)) or Tensor(unknown())
        else:
            home = common
    rank = ranks.of_result(name, rule, [tensor.rank for tensor in bound.tensors], bound.given)
    if rank.is_flat and (args.more is not None or args.more_keywords or "out" in bound.given):
        rank = rank._replace(is_flat=rank.is_scalar)
    made = Tensor(home.device, rank, home.origin)
    return made if rule.kind is Kind.TENSOR else _several(made)


def _several(tensor: Tensor) -> Seq:
    """Give a sequence of any number of tensors that are all on one device."""
    sequence = Seq((), False, "tuple")
    sequence.cell[0] = items = Items((tensor,), True)
    items.exact = False
    return sequence


def _by_flags(source: Tensor, args: Args) -> Value:
    flags = [constant(value) for key, value in args.keywords.items() if key.startswith(("return_", "as_tuple"))]
    if len(args.values) > 1 or NotImplemented in flags:
        return UNKNOWN
    part = Tensor(source.device, NONSCALAR, source.origin)
    return _several(part) if any(flags) else part


def _all(args: Args) -> list[Tensor]:
    values = [unwrap(value) for value in args.all()]
    flat = [member for value in values for member in (value.items.members if isinstance(value, Seq) else (value,))]
    return [tensor for value in flat if (tensor := as_tensor(value))]
