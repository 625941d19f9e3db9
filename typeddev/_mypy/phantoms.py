"""Erase device arguments from mypy's types, so that they are the checker's business alone.

Left in, they are type variables that mypy cannot solve ("Need type annotation"), and invariant arguments that make
`block = block.cuda()` an error. The strict tier is left as it is: there, they are meant for mypy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from mypy.nodes import COVARIANT, MypyFile, TypeAlias, TypeInfo
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, FunctionContext, Plugin
from mypy.typeanal import TypeAnalyser
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    Type,
    TypeAliasType,
    TypeOfAny,
    TypeVarType,
    UnboundType,
    UnionType,
    get_proper_type,
)

_STRICT = ("typeddev.strict.", "typeddev_stubs.strict.")
_TYPES = "typeddev._runtime.device_types.types"
_PHANTOMS = frozenset(f"{_TYPES}.{name}" for name in ("Tensor", "Scalar", "Device", "DeviceLike"))
_LAST_NAMED = "torch._C.device"  # by `DeviceLike`, which is defined last, and before mypy caches the others
_ON = f"{_TYPES}.On"
_MODULE = "torch.nn.modules.module.Module"
_DEV = f"{_TYPES}.Dev"
_INIT = "typeddev._runtime.creation.construction.init"
_MARK = TypeOfAny.implementation_artifact  # a kind of `Any` that no declared default has
_WITHOUT_DEVICES = ("builtins.", "typing.", "torch.", "numpy.", "_typeshed.")  # most names, and not worth a look-up


class ErasingPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._eraser = Eraser(self)

    def set_modules(self, modules: dict[str, MypyFile]) -> None:
        super().set_modules(modules)
        self._eraser.modules = modules

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        return self._eraser.type_hook(fullname)

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        return self._eraser.constructor_hook(fullname)


class Eraser:
    """A device parameter is that of a phantom such as `Tensor`, or one that a class or alias hands on to such."""

    def __init__(self, plugin: Plugin) -> None:
        self._lookup = plugin.lookup_fully_qualified
        self.modules: dict[str, MypyFile] = {}
        self._is_delegating = False

    def type_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if _TYPES not in self.modules:  # then nothing has a device parameter, and this runs for every name
            return None
        if self._is_delegating:
            self._is_delegating = False
            return None
        if fullname == _LAST_NAMED:
            _allow_isinstance(self.modules[_TYPES])
        devices = self._device_parameters(fullname)
        return partial(self._type_callback, devices) if any(devices) else None

    def constructor_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        if _TYPES not in self.modules:
            return None
        if fullname == _INIT:
            return self._init_callback
        devices = self._device_parameters(fullname)
        return (lambda ctx: _erased(ctx.default_return_type, devices)) if any(devices) else None

    def _init_callback(self, ctx: FunctionContext) -> Type:
        """`td.init(Block, device=...)` returns a constructor that has no name to hook."""
        constructor = get_proper_type(ctx.default_return_type)
        if not isinstance(constructor, CallableType):
            return constructor
        built = get_proper_type(constructor.ret_type)
        devices = self._device_parameters(built.type.fullname) if isinstance(built, Instance) else []
        return constructor.copy_modified(ret_type=_erased(built, devices)) if any(devices) else constructor

    def _type_callback(self, devices: Sequence[bool], ctx: AnalyzeTypeContext) -> Type:
        analyser = cast("TypeAnalyser", ctx.api)
        arguments = list(ctx.type.args)
        for index, (argument, is_device) in enumerate(zip(ctx.type.args, devices, strict=False)):
            if is_device and _is_own_device(argument, analyser):
                arguments[index] = AnyType(TypeOfAny.special_form)
            elif is_device and isinstance(argument, UnboundType):
                self._mark(argument, analyser)
        written = ctx.type.copy_modified(args=arguments)
        # mypy's own analysis, with its errors. It asks for this hook again first, and must then get none.
        self._is_delegating = True
        try:
            return _erased(analyser.visit_unbound_type_nonoptional(written, False), devices)
        finally:
            self._is_delegating = False

    def _mark(self, argument: UnboundType, analyser: TypeAnalyser) -> None:
        """Note that a parameter of the class or alias being defined is a device, by giving it the default `Any`.

        That survives the cache, and solves it in every call. In the declaration, it would forbid `Generic[Dev, T]`.
        """
        symbol = analyser.lookup_qualified(argument.name, argument, suppress_errors=True)
        variable = analyser.tvar_scope.get_binding(symbol) if symbol is not None and symbol.fullname else None
        # The parameters of functions have negative ids.
        if not isinstance(variable, TypeVarType) or variable.id.raw_id < 0 or variable.has_default():
            return
        if not self._is_strict(analyser.cur_mod_node.fullname):
            variable.default = AnyType(_MARK)
            variable.variance = COVARIANT  # what mypy demands of a protocol's parameter that it sees no use of

    def _device_parameters(self, fullname: str) -> list[bool]:
        """For each type parameter of a class or alias, whether it is a device."""
        if fullname in _PHANTOMS:
            return [True]
        if fullname == _ON:
            return [False, True]
        symbol = None if fullname.startswith(_WITHOUT_DEVICES) else self._lookup(fullname)
        node = symbol.node if symbol is not None else None
        if isinstance(node, TypeAlias):
            return [_is_marked(each) for each in node.alias_tvars]
        if not isinstance(node, TypeInfo):
            return []
        return [
            _is_marked(each) or (each.fullname == _DEV and not self._is_strict(node.module_name))
            for each in node.defn.type_vars
        ]

    def _is_strict(self, module: str) -> bool:
        symbols = self.modules[module].names.values() if module in self.modules else ()
        names = (module, *(symbol.fullname or "" for symbol in symbols))
        return any(f"{name}.".startswith(_STRICT) for name in names)


def _allow_isinstance(types: MypyFile) -> None:
    """Let `isinstance(x, Tensor)` pass and narrow, as it does at run time, by making the aliases plain class names."""
    for name in ("Tensor", "Device"):  # `Scalar` is narrower than its target, so its `else` branch would look dead
        alias = types.names[name].node if name in types.names else None
        if isinstance(alias, TypeAlias):
            alias.python_3_12_type_alias, alias.no_args = False, True


def _is_own_device(argument: Type, analyser: TypeAnalyser) -> bool:
    """Whether this names `Dev` inside a module's class, where it needs no `Generic[Dev]` or signature to bind it."""
    if isinstance(argument, UnionType):
        return any(_is_own_device(member, analyser) for member in argument.items)
    owner = analyser.api.type
    if not isinstance(argument, UnboundType) or owner is None or not (owner.has_base(_MODULE) or owner.fallback_to_any):
        return False
    symbol = analyser.lookup_qualified(argument.name, argument, suppress_errors=True)
    return symbol is not None and symbol.fullname == _DEV and analyser.tvar_scope.get_binding(symbol) is None


def _is_marked(variable: Type) -> bool:
    default = get_proper_type(variable.default) if isinstance(variable, TypeVarType) else None
    return isinstance(default, AnyType) and default.type_of_any == _MARK


def _erased(analysed: Type, devices: Sequence[bool]) -> Type:
    if isinstance(analysed, TypeAliasType) and analysed.alias is not None and analysed.alias.fullname in _PHANTOMS:
        return analysed.alias.target if len(analysed.args) <= 1 else analysed
    if isinstance(analysed, TypeAliasType) and analysed.alias is not None and analysed.alias.fullname == _ON:
        return analysed.args[0] if len(analysed.args) == 2 else analysed
    if not isinstance(analysed, Instance | TypeAliasType) or len(analysed.args) != len(devices):
        return analysed
    unknown = AnyType(TypeOfAny.special_form)  # the kind that the `--disallow-any` flags pass over
    arguments = [unknown if is_device else each for each, is_device in zip(analysed.args, devices, strict=True)]
    return analysed.copy_modified(args=arguments)
