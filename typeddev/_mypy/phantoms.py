"""Keep the device parameters, which belong to the checker, out of the way of mypy's own inference."""

from __future__ import annotations

from mypy.nodes import TypeAlias, TypeInfo
from mypy.plugin import AnalyzeTypeContext, FunctionContext, MethodContext
from mypy.typeanal import TypeAnalyser
from mypy.types import AnyType, Instance, Type, TypeOfAny, TypeVarType, UnboundType, UninhabitedType, get_proper_type

_TYPES = "typeddev._runtime.types"
ALIASES = frozenset(f"{_TYPES}.{name}" for name in ("Tensor", "Scalar", "Device", "DeviceLike"))
MOVES = (".to", ".cuda", ".cpu", ".xpu", ".to_empty")
_DEV = f"{_TYPES}.Dev"
_MODULE = "torch.nn.modules.module.Module"


def alias_callback(ctx: AnalyzeTypeContext) -> Type:
    """`Tensor[X]` is plain `torch.Tensor`, and a type variable in X is `Any` wherever mypy cannot solve it."""
    analyser = ctx.api
    assert isinstance(analyser, TypeAnalyser)
    for argument in ctx.type.args:
        if isinstance(argument, UnboundType) and not argument.args:
            symbol = analyser.lookup_qualified(argument.name, argument, suppress_errors=True)
            variable = analyser.tvar_scope.get_binding(symbol) if symbol and symbol.fullname else None
            # On this binding only. A default in the declaration would forbid `Generic[Dev, T]`.
            if isinstance(variable, TypeVarType) and not variable.has_default():
                variable.default = _any_device()
    analyser.anal_array(ctx.type.args)  # for its errors, such as a name that is not defined
    symbol = analyser.lookup_qualified(ctx.type.name, ctx.type)
    if symbol is None or not isinstance(symbol.node, TypeAlias):
        return _any_device()
    return symbol.node.target


def has_device_parameter(info: TypeInfo) -> bool:
    return any(map(_is_device_variable, info.defn.type_vars))


def is_placed_module(info: TypeInfo) -> bool:
    return info.has_base(_MODULE) and has_device_parameter(info)


def constructor_callback(ctx: FunctionContext) -> Type:
    """`Block()` needs no annotation, even if no `Tensor[Dev]` in the class says what `Dev` is."""
    return _unplaced(ctx.default_return_type, solved_too=False)


def move_callback(ctx: MethodContext) -> Type:
    """`Block[Cpu]` is no longer that after `.cuda()`, although torch's methods return `Self`."""
    return _unplaced(ctx.default_return_type, solved_too=True)


def _unplaced(result: Type, *, solved_too: bool) -> Type:
    instance = get_proper_type(result)
    if not isinstance(instance, Instance) or len(instance.args) != len(instance.type.defn.type_vars):
        return result
    arguments = [
        _any_device()
        if _is_device_variable(variable) and (solved_too or isinstance(get_proper_type(argument), UninhabitedType))
        else argument
        for variable, argument in zip(instance.type.defn.type_vars, instance.args, strict=True)
    ]
    return instance.copy_modified(args=arguments)


def _is_device_variable(variable: Type) -> bool:
    if not isinstance(variable, TypeVarType):
        return False
    default = get_proper_type(variable.default)
    return variable.fullname == _DEV or (isinstance(default, AnyType) and default.type_of_any == TypeOfAny.special_form)


def _any_device() -> AnyType:
    # The kind of `Any` that the `--disallow-any` flags pass over.
    return AnyType(TypeOfAny.special_form)
