"""Route mypy's hooks for modules to their callbacks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mypy.nodes import CallExpr, TypeInfo, Var
from mypy.options import Options
from mypy.plugin import (
    AttributeContext,
    ClassDefContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    Plugin,
)
from mypy.types import FunctionLike, Instance, NoneType, Type, UnionType, get_proper_type

from typeddev._mypy import internals
from typeddev._mypy.modules import calls, declarations, names, reading
from typeddev._mypy.modules.filling import Filler
from typeddev._mypy.modules.members import Members, plain
from typeddev._mypy.modules.survey import Surveys
from typeddev._mypy.modules.writes import ADDERS, Kind

_NOT_MODELS = ("builtins.", "typing.", "torch.", "numpy.", "_typeshed.")  # torch declares what its layers register
_ITERATORS = ("builtins.enumerate", "builtins.reversed", "builtins.zip")


class ModuleTypes(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._surveys = Surveys()
        self._method_hooks: dict[str, Callable[[MethodContext], Type]] = {
            f"{names.IDENTITY}.__call__": calls.identity_callback
        }
        for container in names.CONTAINERS:
            self._method_hooks[f"{container}.__getitem__"] = reading.item_callback
            for method in ("values", "items") if container in names.DICTS else ("__iter__",):
                self._method_hooks[f"{container}.{method}"] = partial(reading.values_callback, self._surveys)
            for method in (*ADDERS, "__setitem__"):
                self._method_hooks[f"{container}.{method}"] = partial(self._addition_callback, method)

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        info = self._class(fullname)
        return _class_callback if info is not None and info.has_base(names.MODULE) else None

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        return self._constructor_callback if fullname in names.CONTAINERS else None

    def get_function_signature_hook(self, fullname: str) -> Callable[[FunctionSigContext], FunctionLike] | None:
        return partial(reading.iterator_callback, self._surveys) if fullname in _ITERATORS else None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        return self._method_hooks.get(fullname)

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        owner, _, name = fullname.rpartition(".")
        if owner == names.MODULE:  # which mypy also names as the owner of all that `__getattr__` answers
            return calls.call_callback if name == "__call__" else partial(self._member_callback, name)
        info = None if fullname.startswith(_NOT_MODELS) else self._class(owner)
        symbol = info.names.get(name) if info is not None else None
        if info is None or symbol is None or not isinstance(symbol.node, Var):
            return None
        if declarations.is_declared(info, name):
            return _registered_callback
        return partial(self._container_callback, info, name) if Members.of(symbol.node.type) else None

    def _class(self, fullname: str) -> TypeInfo | None:
        symbol = self.lookup_fully_qualified(fullname) if "." in fullname else None
        return symbol.node if symbol is not None and isinstance(symbol.node, TypeInfo) else None

    def _constructor_callback(self, ctx: FunctionContext) -> Type:
        """See Note [Settled containers]."""
        container = get_proper_type(ctx.default_return_type)
        # Where mypy reports no errors it drops the bodies of most functions, and with them the changes that they make.
        if internals.drops_errors(ctx.api) or not isinstance(container, Instance):
            return container
        found = self._surveys.of(ctx.api).settled.get(ctx.context)
        if found is None or not isinstance(ctx.context, CallExpr):
            return container
        variable = found[0].target.node
        earlier = Members.of(variable.type) if isinstance(variable, Var) else None  # from the other branch of an `if`
        members = Members.empty(container) if found[0].source is ctx.context else earlier
        if members is None:
            return container
        Filler(members, ctx.api, ctx.context).construct(ctx.context, is_complete=len(found) == 1)
        return members.container.copy_modified()

    def _addition_callback(self, method: str, ctx: MethodContext) -> Type:
        members = Members.of(ctx.type)
        if members is not None and ctx.context in self._surveys.of(ctx.api).additions:
            arguments = [each for formal in ctx.args for each in formal]
            Filler(members, ctx.api, ctx.context).add(method, arguments)
        return ctx.default_return_type

    def _container_callback(self, owner: TypeInfo, name: str, ctx: AttributeContext) -> Type:
        members, receiver = Members.of(ctx.default_attr_type), calls.instance_of(ctx.type)
        if members is None:
            return ctx.default_attr_type
        survey = self._surveys.of(ctx.api)
        others = [each for each in receiver.type.mro if each is not owner] if receiver is not None else []
        is_changed = name in survey.changed_from_outside or any(declarations.is_written(each, name) for each in others)
        if is_changed or ctx.context in survey.plain:
            return plain(members.container)
        if (count := survey.unpacked.get((Kind.BIND, ctx.context))) and (row := members.unpacked(count, ctx.api)):
            return row
        # A copy, because mypy strips the extra attributes in place from the types that it joins in a union.
        return members.container.copy_modified()

    def _member_callback(self, name: str, ctx: AttributeContext) -> Type:
        members = Members.of(ctx.type)
        if members is None or not members.has(name) or ctx.context in self._surveys.of(ctx.api).plain:
            return ctx.default_attr_type
        return members.at(name) or ctx.default_attr_type


def _class_callback(ctx: ClassDefContext) -> None:
    if not ctx.cls.fullname.startswith(_NOT_MODELS):
        calls.follow_forward(ctx)
        declarations.Declarer(ctx).declare()


def _registered_callback(ctx: AttributeContext) -> Type:
    """Let a registered name be given all that torch lets it have, whatever it was registered with."""
    receiver = calls.instance_of(ctx.type)
    setter = receiver.type.mro if ctx.is_lvalue and receiver is not None else []
    for base in setter:
        method = base.get_method("__setattr__") if base.fullname == names.MODULE else None
        if method is not None and isinstance(method.type, FunctionLike):
            return UnionType.make_union([method.type.items[0].arg_types[-1], NoneType()])
    return ctx.default_attr_type
