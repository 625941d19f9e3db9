"""A module is called as its `forward` is."""

from __future__ import annotations

from mypy.nodes import ARG_NAMED, ARG_POS, Context, Var
from mypy.plugin import AttributeContext, CheckerPluginInterface, ClassDefContext, MethodContext
from mypy.server.trigger import make_trigger
from mypy.typeops import get_all_type_vars
from mypy.types import CallableType, FunctionLike, Instance, Type, TypeVarType, UnionType, get_proper_type

from typeddev._mypy import internals
from typeddev._mypy.modules import declarations
from typeddev._mypy.modules.members import GIVES, TAKES, UNKNOWN, Members
from typeddev._mypy.modules.names import IDENTITY, MODULE, SEQUENTIAL


def instance_of(receiver: Type) -> Instance | None:
    """Return the instance type behind a receiver, which may be `Self` or another type variable."""
    proper = get_proper_type(receiver)
    if isinstance(proper, TypeVarType):
        return instance_of(proper.upper_bound)
    return proper if isinstance(proper, Instance) else None


def is_identity(module: Type) -> bool:
    """Tell whether this is `nn.Identity`, which is annotated for tensors but hands back whatever it is given."""
    instance = instance_of(module)
    owner = instance.type.get_containing_type_info("forward") if instance is not None else None
    return owner is not None and owner.fullname == IDENTITY


def signature(module: Type, api: CheckerPluginInterface, context: Context) -> FunctionLike | None:
    """Return the bound `forward` of a module, or None if that says nothing about a call of the module."""
    instance = instance_of(module)
    if instance is None or is_identity(instance):
        return None
    caller, owner = (instance.type.get_containing_type_info(name) for name in ("__call__", "forward"))
    if caller is None or caller.fullname != MODULE or owner is None or owner.fullname == MODULE:
        return None
    if owner.fullname == SEQUENTIAL:
        return _chained(instance, api, context)
    forward = get_proper_type(internals.member_type(api, module, "forward", context))
    # mypy does not hold overrides to an unannotated method, so a subclass may well take other arguments.
    is_unannotated = isinstance(forward, CallableType) and forward.implicit
    return forward if isinstance(forward, FunctionLike) and not is_unannotated else None


def result(module: Type, api: CheckerPluginInterface, context: Context) -> Type | None:
    """Return the type of a module's result, if that is the same whatever it is given."""
    forward = signature(module, api, context)
    results = {each.ret_type for each in forward.items} if forward is not None else set()
    if len(results) != 1:
        return None
    only = results.pop()
    return None if get_all_type_vars(only) or isinstance(get_proper_type(only), UnionType) else only


def _chained(sequential: Instance, api: CheckerPluginInterface, context: Context) -> CallableType | None:
    """Return the signature of a `Sequential`, from its first member's parameter to its last member's result."""
    results = {result(each, api, context) for each in declarations.last_members(sequential.type)}
    if (members := Members.of(sequential)) is not None:
        takes, gives = members.get(TAKES), members.get(GIVES)
    elif len(results) == 1:
        takes, gives = None, results.pop()
    else:
        return None
    function = api.named_generic_type("builtins.function", [])
    return CallableType([takes or UNKNOWN], [ARG_POS], ["input"], gives or UNKNOWN, function, "forward of Sequential")


def call_callback(ctx: AttributeContext) -> Type:
    forward = None if ctx.is_lvalue else signature(ctx.type, ctx.api, ctx.context)
    instance = instance_of(ctx.type)
    if forward is None or instance is None:
        return ctx.default_attr_type
    if isinstance(variable := instance.type["__call__"].node, Var):
        variable.is_inferred = True  # or mypy would follow "Missing positional argument" with advice on `ClassVar`
    return forward


def identity_callback(ctx: MethodContext) -> Type:
    kinds = [kind for formal in ctx.arg_kinds for kind in formal]
    if kinds not in ([ARG_POS], [ARG_NAMED]):
        return ctx.default_return_type
    return next(each for formal in ctx.arg_types for each in formal)


def follow_forward(ctx: ClassDefContext) -> None:
    """Have the daemon revisit the code that calls a module, or puts it in a `Sequential`, when `forward` changes."""
    forward = make_trigger(f"{ctx.cls.fullname}.forward")
    for method in ("__call__", "__init__"):
        ctx.api.add_plugin_dependency(forward, make_trigger(f"{ctx.cls.fullname}.{method}"))
