"""Give the members' types to what is read from a container: by index, by key, in a loop or by a call."""

from __future__ import annotations

from mypy.expandtype import expand_type
from mypy.nodes import Context, Expression, IndexExpr, IntExpr, MemberExpr, NameExpr, SliceExpr, StrExpr, UnaryExpr
from mypy.plugin import CheckerPluginInterface, FunctionSigContext, MethodContext
from mypy.typeops import get_all_type_vars
from mypy.types import FunctionLike, Instance, TupleType, Type, get_proper_type

from typeddev._mypy.modules import names
from typeddev._mypy.modules.members import EVERY, Members
from typeddev._mypy.modules.survey import Surveys
from typeddev._mypy.modules.writes import Kind


def item_callback(ctx: MethodContext) -> Type:
    members = Members.of(ctx.type)
    if members is None or not (ctx.args and ctx.args[0]):
        return ctx.default_return_type
    index, index_type = ctx.args[0][0], get_proper_type(ctx.arg_types[0][0])
    if isinstance(index, SliceExpr):
        part = Members.empty(members.container)
        part.learn(EVERY, members.get(EVERY))
        return part.container
    if not isinstance(index_type, Instance) or index_type.type.fullname not in ("builtins.int", "builtins.str"):
        return ctx.default_return_type
    return members.at(_literal(index)) or ctx.default_return_type


def values_callback(surveys: Surveys, ctx: MethodContext) -> Type:
    """Type `__iter__`, `values` and `items`, whose results have the member as their last type argument."""
    members = Members.of(ctx.type)
    member = _item(members, ctx.context, surveys, ctx.api) if members is not None else None
    result = get_proper_type(ctx.default_return_type)
    if member is None or not isinstance(result, Instance) or not result.args:
        return result
    last = get_proper_type(result.args[-1])
    if isinstance(last, TupleType):
        member = last.copy_modified(items=[*last.items[:-1], member])
    return result.copy_modified(args=[*result.args[:-1], member])


def iterator_callback(surveys: Surveys, ctx: FunctionSigContext) -> FunctionLike:
    """Type `enumerate`, `reversed` and `zip`, which see a container through a protocol, where mypy calls no hook."""
    signature = ctx.default_signature
    for position, given in enumerate(ctx.args):
        if len(given) != 1 or not isinstance(given[0], NameExpr | MemberExpr | IndexExpr):
            continue
        parameter = get_proper_type(signature.arg_types[position])
        is_sequence = isinstance(parameter, Instance) and parameter.type.name in ("Iterable", "SupportsLenAndGetItem")
        variables = get_all_type_vars(parameter) if is_sequence else []
        members = Members.of(ctx.api.get_expression_type(given[0])) if len(variables) == 1 else None
        if members is None or members.container.type.fullname in names.DICTS:
            continue
        if (member := _item(members, given[0], surveys, ctx.api)) is None:
            continue
        parameters = [*signature.arg_types[:position], members.container, *signature.arg_types[position + 1 :]]
        solved = signature.copy_modified(
            arg_types=parameters, variables=[each for each in signature.variables if each.id != variables[0].id]
        )
        signature = expand_type(solved, {variables[0].id: member})
    return signature


def _item(members: Members, container: Context, surveys: Surveys, api: CheckerPluginInterface) -> Type | None:
    """Return what a loop gets from a container. In `for attention, mlp in self.layers` that is a tuple."""
    member = members.get(EVERY)
    if (nested := Members.of(member)) is None:
        return member
    count = surveys.of(api).unpacked.get((Kind.LOOP, container))
    return (nested.unpacked(count, api) if count else None) or member


def _literal(index: Expression) -> str | int | None:
    match index:
        case IntExpr() | StrExpr():
            return index.value
        case UnaryExpr(op="-", expr=IntExpr(value=value)):
            return -value
    return None
