"""Generating the function that `@checked` returns.

It is a plain function with the original's parameters, globals and closure, since TorchScript and fx read those.
It starts with code that draws up the contract at the first call, when forward references and the function's
class exist. That code then replaces itself with a version made for the contract.
"""

from __future__ import annotations

import functools
import inspect
import textwrap
import threading
import types
import weakref
from collections.abc import Callable, Generator
from typing import Any

import torch

from typeddev._runtime.base.dynamo import untraced
from typeddev._runtime.base.errors import GENERATED, warn
from typeddev._runtime.checking.contract import ABSENT, Contract, kind_of
from typeddev._runtime.checking.shortcut import Shortcut, shortcut
from typeddev._runtime.checking.violations import Bindings
from typeddev._runtime.checking.whole import module_device
from typeddev._runtime.device_types.scope import signature_of

_OLD_DYNAMO = torch.__version__ < "2.13"
_PREPARING = threading.RLock()
_PUBLISHED = types.SimpleNamespace()  # Dynamo reaches our objects through this global: see Note [State as a class]

_PREPARE = "_td.prepare(_td.type({first}), _td.is_compiling())\n"
# fx passes `*args` and `**kwargs` as one proxy each, to a copy of the code that takes everything by position.
_FLAT = "if _td.isinstance({variadic}, _td.Proxy):\n    return _td.call_flat(_td.function, {flat})\n"
_FAST = """\
if {fast.arguments}:
    _td_result = {call}
    if {fast.result}:
        return _td_result
    return _td.contract().leave(_td_result, {fast.bindings})
"""
_ENTER = "_td_bindings = _td.contract().enter({values})\n"
_RETURN = "_td_result = {call}\nreturn _td.contract().leave(_td_result, _td_bindings)"
_BODIES = {
    "function": _RETURN,
    "coroutine": _RETURN,
    # Dynamo cannot resume after a graph break inside `try`.
    "method": """\
if _td.is_compiling():
    _td_result = {call}
else:
    try:
        _td_result = {call}
    except _td.RuntimeError as _td_error:
        _td.contract().explain(_td_error, {first}, _td_bindings)
        raise
_td.contract().finish({first}, _td_bindings)
return _td.contract().leave(_td_result, _td_bindings)
""",
    # Old Dynamo cannot follow `_relay`, so under it only a generator's arguments are checked.
    "generator": f"""\
if {_OLD_DYNAMO} and _td.is_compiling():
    return (yield from {{call}})
return (yield from _td.relay({{call}}, _td.contract(), _td_bindings))
""",
    # An async generator has no `yield from`, so this spells out what `_relay` does.
    "async generator": """\
_td_inner = {call}
_td_step = _td_inner.asend(None)
try:
    while True:
        try:
            _td_item = await _td_step
        except _td.StopAsyncIteration:
            return
        _td.contract().yielded(_td_item, _td_bindings)
        try:
            _td_sent = yield _td_item
        except _td.GeneratorExit:
            raise
        except _td.BaseException as _td_error:
            _td_step = _td_inner.athrow(_td_error)
        else:
            _td_step = _td_inner.asend(_td.contract().received(_td_sent, _td_bindings))
finally:
    await _td_inner.aclose()
""",
}


def wrap(function: Any, draw_up: Callable[[type], tuple[Contract, list[str]]]) -> Any:
    """`draw_up` takes the class of the first argument. It returns the contract, and warnings about its gaps."""
    signature, original = signature_of(function), inspect.unwrap(function)
    layout = tuple((name, parameter.kind.name) for name, parameter in signature.parameters.items())
    # Note [State as a class]. Generated code knows this as `_td`. Where Dynamo cannot tell how it reached a function,
    # as with a method of an object that it saw built, the closure may hold classes and functions but no other objects.
    # Before torch 2.13, those classes' attributes cannot be called. What it reaches through a global has neither limit.
    state: Any = type("State", (), {**_SHARED, "function": function, "layout": layout, "drawn": None})
    cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))
    if _OLD_DYNAMO and function.__qualname__.rpartition("<locals>.")[2] != function.__name__:
        cells["_td_find"] = types.CellType(_finder(state))
    else:
        cells["_td"] = types.CellType(state)
    template = _Template(function, signature, tuple(cells))
    code = template.compile()
    closure = tuple(cells[name] for name in code.co_freevars)
    wrapper = types.FunctionType(code, original.__globals__, function.__name__, None, closure)
    if template.exact:
        wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__

    @untraced
    def prepare(first: type, compiling: bool) -> bool:
        for gap in _prepare(wrapper, state, template, lambda: draw_up(first), compiling):
            warn(gap)
        return True

    @untraced
    def publish() -> str:
        return _publish(state)

    def contract() -> Any:
        return _published(publish()) if state.is_compiling() else state.drawn

    state.prepare, state.contract = prepare, contract
    return functools.update_wrapper(wrapper, function)


def _finder(state: Any) -> Callable[[], Any]:
    own_name = f"state{id(state)}"  # passed as an argument, so that Dynamo guards on it

    @untraced
    def publish(name: str) -> str:
        setattr(_PUBLISHED, name, state)
        return name

    return lambda: _published(publish(own_name)) if torch.compiler.is_dynamo_compiling() else state


def _publish(state: Any) -> str:
    name = f"contract{id(state)}"
    if not hasattr(_PUBLISHED, name):
        setattr(_PUBLISHED, name, state.drawn)
        weakref.finalize(state, delattr, _PUBLISHED, name)
    return name


def _published(name: str) -> Any:
    return getattr(_PUBLISHED, name)


def _prepare(wrapper: Any, state: Any, template: _Template, draw_up: Callable[[], Any], compiling: bool) -> list[str]:
    gaps: list[str] = []
    with _PREPARING:
        if state.drawn is None:
            state.drawn, gaps = draw_up()
        if not compiling:  # Dynamo guards on the code that it is tracing
            plain = template.exact and template.kind in ("function", "coroutine")
            fast = shortcut(state.drawn, [name for name, _ in state.layout]) if plain else None
            for name, value in fast.constants.items() if fast else ():
                setattr(state, name, value)
            wrapper.__code__ = template.compile(state.drawn, fast)
    return gaps


class _Template:
    def __init__(self, function: Any, signature: inspect.Signature, free: tuple[str, ...]) -> None:
        self.kind, self.free = kind_of(function), free
        self.name, self.qualname = function.__name__, function.__qualname__
        # Another decorator's wrapper may accept calls that the signature does not, so it gets them as they came.
        self.exact = not hasattr(function, "__wrapped__") and not hasattr(function, "__signature__")
        self.prologue = "" if "_td" in free else "_td = _td_find()\n"
        if self.exact:
            bare = [p.replace(annotation=p.empty, default=p.empty) for p in signature.parameters.values()]
            self.parameters = str(inspect.Signature(bare))
            passed = ", ".join(f"{p.name}={p.name}" if p.kind is p.KEYWORD_ONLY else str(p) for p in bare)
            self.values = f"({''.join(f'{p.name}, ' for p in bare)})"
            self.first = bare[0].name if bare else "None"
            variadic = [p.name for p in bare if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
            if variadic and self.kind == "function":
                flat = ", ".join(function.__code__.co_varnames[: len(bare)])
                self.prologue += _FLAT.format(variadic=variadic[0], flat=flat)
        else:
            self.parameters, passed = "(*_td_args, **_td_kwargs)", "*_td_args, **_td_kwargs"
            self.values = "_td.arrange(_td.layout, _td_args, _td_kwargs)"
            self.first = "(_td_args[0] if _td_args else None)"
        self.call = f"{'await ' if self.kind == 'coroutine' else ''}_td.function({passed})"

    def compile(self, contract: Contract | None = None, fast: Shortcut | None = None) -> types.CodeType:
        is_method = not self.kind.endswith("generator") if contract is None else contract.checks_its_object
        body = (_PREPARE if contract is None else _FAST if fast else "") + _ENTER
        body += _BODIES["method" if is_method else self.kind]
        body = self.prologue + body.format(first=self.first, values=self.values, call=self.call, fast=fast)
        free = ", ".join(self.free)
        source = (
            f"def outer({free}):\n"
            f"    {'async ' if self.kind in ('coroutine', 'async generator') else ''}def wrapper{self.parameters}:\n"
            f"        if 0: {free}\n"
            f"{textwrap.indent(body, ' ' * 8)}"
        )
        return _compiled(source, self.name, self.qualname)


@functools.lru_cache(maxsize=4096)  # a nested function is decorated anew on each call of its parent
def _compiled(source: str, name: str, qualname: str) -> types.CodeType:
    code = compile(source, f"{GENERATED} check of {qualname}>", "exec", dont_inherit=True)
    for _ in ("outer", "wrapper"):
        code = next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return code.replace(co_name=name, co_qualname=qualname)


def _relay(inner: Generator[Any, Any, Any], contract: Contract, bindings: Bindings) -> Generator[Any, Any, Any]:
    """`yield from inner`, checking what passes either way."""
    step: Callable[[Any], Any] = inner.send
    value: Any = None
    try:
        while True:
            try:
                item = step(value)
            except StopIteration as stop:
                return contract.leave(stop.value, bindings)
            contract.yielded(item, bindings)
            try:
                sent = yield item
            except GeneratorExit:
                raise
            except BaseException as error:
                step, value = inner.throw, error
            else:
                step, value = inner.send, contract.received(sent, bindings)
    finally:
        inner.close()


def _arrange(layout: tuple[tuple[str, str], ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """A call's arguments in the order of the signature. A call that does not fit is left to the function."""
    values: list[Any] = []
    rest = dict(kwargs)
    for position, (name, kind) in enumerate(layout):
        if kind.startswith("VAR"):
            values.append(args[position:] if kind == "VAR_POSITIONAL" else rest)
        elif kind != "KEYWORD_ONLY" and position < len(args):
            values.append(args[position])
        else:
            values.append(ABSENT if kind == "POSITIONAL_ONLY" else rest.pop(name, ABSENT))
    return tuple(values)


def _call_flat(function: Any, *values: Any) -> Any:
    flags = function.__code__.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    code = function.__code__.replace(co_argcount=len(values), co_kwonlyargcount=0, co_flags=flags)
    return types.FunctionType(code, function.__globals__, closure=function.__closure__)(*values)


# Builtins are here too, as the user's globals and parameters may hide them.
_SHARED = {
    **{used.__name__: used for used in (isinstance, type, tuple, len)},
    **{used.__name__: used for used in (StopAsyncIteration, GeneratorExit, BaseException, RuntimeError)},
    "Tensor": torch.Tensor,
    "Proxy": torch.fx.Proxy,
    "is_compiling": torch.compiler.is_dynamo_compiling,
    "module_device": module_device,
    "relay": _relay,
    "arrange": _arrange,
    "call_flat": _call_flat,
}
