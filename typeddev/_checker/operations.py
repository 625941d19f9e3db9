"""Apply a rule of the table to a call."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import containers, meeting, opaques, places, ranks, signatures
from typeddev._checker.devices import CPU, Fixed, Symbol
from typeddev._checker.values import (
    NUMBER,
    OTHER,
    UNKNOWN,
    Args,
    Instance,
    Opaque,
    Seq,
    Tensor,
    Value,
    as_tensor,
    constant,
    plain,
)
from typeddev._rules.model import Kind, Param, Place, Result, Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_MEETING = frozenset({Role.SAME, Role.CPU_SCALAR, Role.ANY_SCALAR, Role.INDEX})
_TENSORS = _MEETING | {Role.CPU, Role.FREE}

# A flag picks between one tensor and several, all beside the input, which the table has no way to say.
_FLAGGED = frozenset({"nonzero", "unique", "unique_consecutive"})


def apply(run: Run, name: str, args: Args, what: str = "", own: tuple[Tensor, ...] = ()) -> Value:
    """`own` are a layer's tensors. An operation or a signature that the table lacks gives an unknown result."""
    values = args.values
    if args.more is not None and any(p.variadic for overload in signatures.overloads(name) for p in overload.params):
        values = [*values, *(args.more or (UNKNOWN,))]
    plan = signatures.plan(name, args, values)
    if plan is None:
        return UNKNOWN
    what = what or f'"{name.removeprefix("Tensor.").replace("torch.nn.functional.", "F.")}"'
    given: dict[str, list[Value]] = {}
    tensors: list[Tensor] = []
    operands: list[tuple[Role, Tensor]] = [(Role.SAME, tensor) for tensor in own]
    followed: dict[str, Tensor] = {}
    device = generator = None
    for source, param in plan.slots:
        value = values[source] if isinstance(source, int) else args.keywords[source]
        given.setdefault(param.name, []).append(value)
        role = param.role
        if role in _TENSORS:
            for tensor in _tensors(value, param, plan.is_sure):
                followed.setdefault(param.name, tensor)
                if param.name != "out":
                    tensors.append(tensor)
                if role in _MEETING:
                    is_pulling = param.pulls and isinstance(tensor.where, Fixed) and tensor.where.is_gpu
                    operands.append((Role.CPU_SCALAR if is_pulling and not _has_gpu(operands) else role, tensor))
                elif role is Role.CPU and not (isinstance(tensor.where, Symbol) and tensor.where.is_side_input):
                    subject = f'"{param.name}" of {what}'
                    meeting.need_cpu(run, args.node, subject, tensor, _operand(args, source, name))
        elif role is Role.DEVICE:
            device = value
        elif role is Role.GENERATOR:
            generator = plain(value)

    common = meeting.meet(run, args.node, what, operands) if operands else tensors[0] if tensors else Tensor(None)
    if plan.in_place and values:
        result = UNKNOWN if common is meeting.FAILED else values[0]
    elif name.rpartition(".")[2] in _FLAGGED and tensors and args.more is None and not args.more_keywords:
        return _by_flags(tensors[0], args)
    elif plan.results is None:
        return Opaque("result", common.where, common.origin) if common.where else UNKNOWN
    else:
        built = [
            _result(run, name, args, rule, common, followed, device, ranks.of_result(name, rule, tensors, given))
            for rule in plan.results
        ]
        result = built[0] if len(built) == 1 else Seq(tuple(built), True, "tuple", tuple(r.name for r in plan.results))
    if isinstance(generator, Instance) and (made := as_tensor(result)):
        places.check_generator(run, args.node, what, generator, made)
    return result


def _by_flags(source: Tensor, args: Args) -> Value:
    flags = [constant(value) for key, value in args.keywords.items() if key.startswith(("return_", "as_tuple"))]
    if len(args.values) > 1 or NotImplemented in flags:
        return UNKNOWN
    part = Tensor(source.where, 1, source.origin)
    return Seq((part,), False, "tuple") if any(flags) else part


def _has_gpu(operands: list[tuple[Role, Tensor]]) -> bool:
    return any(tensor.where is not CPU for _, tensor in operands)


def _tensors(value: Value, param: Param, is_sure: bool, depth: int = 0) -> list[Tensor]:
    value = plain(value)
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Seq) and depth < 2 and (param.many or param.role is Role.SAME):
        return [t for member in value.items.members for t in _tensors(member, param, is_sure, depth + 1)]
    if isinstance(value, Opaque):
        if param.many and not depth and not (param.variadic and value.is_tensor):
            value = opaques.item(value)
        if is_sure and param.role is Role.SAME and not param.optional and isinstance(value, Opaque):
            opaques.prove(value)
    elif isinstance(value, Instance) and value.kind == "PackedSequence":
        value = value.attrs["data"]
    elif isinstance(value, Instance) and param.many:
        return [tensor for member in containers.members(value).members if (tensor := as_tensor(member))]
    tensor = as_tensor(value)
    return [tensor] if tensor else []


def _result(
    run: Run,
    name: str,
    args: Args,
    rule: Result,
    common: Tensor,
    followed: dict[str, Tensor],
    device: Value | None,
    shape: Tensor,
) -> Value:
    if rule.kind is not Kind.TENSOR and rule.kind is not Kind.TENSORS:
        return NUMBER if rule.kind is Kind.NUMBER else OTHER if rule.kind is Kind.OTHER else UNKNOWN
    home = places.requested(run, args, device) if device is not None or args.more_keywords else None
    if home is None:
        if rule.place is Place.DEFAULT:
            home = followed.get("out") or places.by_default(run, args, name)
        elif rule.place is Place.CPU:
            home = Tensor(CPU, 0, run.origin(args.node, "is a result at {place} that is always on the CPU"))
        elif rule.place is Place.ARGUMENT and common is not meeting.FAILED:
            is_memberwise = rule.kind is Kind.TENSORS and len({t.where for t in _all(args)}) > 1
            home = Tensor(None) if is_memberwise else followed.get(rule.follows, Tensor(None))
        else:
            home = common
    shape.where, shape.origin = home.where, home.origin
    return shape if rule.kind is Kind.TENSOR else Seq((shape,), False, "tuple")


def _all(args: Args) -> list[Tensor]:
    values = [plain(value) for value in args.all()]
    flat = [member for value in values for member in (value.items.members if isinstance(value, Seq) else (value,))]
    return [tensor for value in flat if (tensor := as_tensor(value))]


def _operand(args: Args, source: int | str, name: str) -> ast.expr | None:
    """The expression of an argument, where that is plain to see."""
    call = args.node
    if not isinstance(call, ast.Call) or name.startswith("Tensor.") or len(call.args) != len(args.values):
        return None
    if isinstance(source, int):
        return call.args[source]
    return next((keyword.value for keyword in call.keywords if keyword.arg == source), None)
