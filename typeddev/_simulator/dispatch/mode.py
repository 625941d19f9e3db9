"""The one `TorchFunctionMode` behind simulating, recording and guarding."""

from __future__ import annotations

import contextlib
import threading
import types
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import Any

import torch
from torch._C import _get_function_stack_at, _is_torch_function_enabled, _len_torch_function_stack
from torch._C import _pop_torch_function_stack as _pop_mode
from torch._C import _push_on_torch_function_stack as _push_mode
from torch.overrides import TorchFunctionMode

from typeddev._simulator.core import events
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.op import Args, Kwargs, Op
from typeddev._simulator.core.patching import Patches, Shared
from typeddev._simulator.core.tags import PLAIN
from typeddev._simulator.dispatch import catalog, custom_ops, higher_order
from typeddev._simulator.dispatch.observe import observe
from typeddev._simulator.handlers import autocast, general

__tracebackhide__ = True

_ops = catalog.ops


class Interceptor(TorchFunctionMode):
    """Torch turns a mode off while the mode handles a call, so handlers see every tensor on its real device."""

    def __init__(self, listeners: list[events.Listener]) -> None:
        self.listeners = listeners
        self.users = 1  # the open blocks of its thread, which asynchronous tasks may end in any order

    def __torch_function__(self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        op = _ops.get(func) or catalog.learn(func)
        func = op.func
        if op.is_inert:
            return func(*args, **kwargs) if kwargs else func(*args)
        if kwargs is None:
            kwargs = {}
        if types and not PLAIN.issuperset(types) and _is_torch_function_enabled():
            return self._through_overrides(func, types, args, kwargs)
        # Autocast and default devices act on the calls inside a function.
        if op.is_python and (op.is_opened or _len_torch_function_stack() or autocast.is_on()):
            return self._open(op, types, args, kwargs)
        if op.is_extension and machines and (overload := custom_ops.in_python(op, args, kwargs)):
            with self:
                return custom_ops.call(overload, args, kwargs)
        if op.is_higher_order and machines and (form := higher_order.python_form(func)):
            with self:
                return form(*args, **kwargs)
        if not self.listeners or op.is_silent:
            return op.handler(op, args, kwargs) if machines else func(*args, **kwargs)
        start = perf_counter_ns()
        result = op.handler(op, args, kwargs) if machines else func(*args, **kwargs)
        events.publish(self.listeners, observe(op, args, kwargs, result, start))
        return result

    def _open(self, op: Op, types: Any, args: Args, kwargs: Kwargs) -> Any:
        """Run a Python function with the mode on, so that the calls inside it are seen."""
        is_printing = op.name == "Tensor.__repr__"  # one read to the user, though torch makes hundreds
        start = perf_counter_ns()
        if machines and not op.is_opened:
            general.check_ahead(op, args, kwargs)
        _push_mode(Interceptor([]) if is_printing else self)
        try:
            result = _redispatch(op.func, types, args, kwargs)
        finally:
            _pop_mode()
        if self.listeners and (is_printing or op.name.startswith("torch.autograd.")):
            events.publish(self.listeners, observe(op, args, kwargs, result, start))
        return result

    def _through_overrides(self, func: Any, types: Any, args: Args, kwargs: Kwargs) -> Any:
        """Give tensor subclasses and look-alikes their turn first, with the mode on: they are user code."""
        with self:
            for kind in types:
                if kind is not torch.Tensor and kind.__torch_function__ is not torch._C._disabled_torch_function_impl:
                    result = kind.__torch_function__(func, types, args, kwargs)
                    if result is not NotImplemented:
                        return result
        return self.__torch_function__(func, (), args, kwargs)


_CHECKS = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
_unchecked: dict[Any, Any] = {}


def _redispatch_by_copy(func: Any, _: Any, args: Args, kwargs: Kwargs) -> Any:
    """Run a copy of the function that believes no mode is on, for a torch without `redispatch_function`."""
    if func not in _unchecked:
        _unchecked[func] = None
        if set(_CHECKS) & set(func.__code__.co_names) & func.__globals__.keys():
            names = {**func.__globals__, **dict.fromkeys(_CHECKS, lambda *_: False)}
            copy = types.FunctionType(func.__code__, names, func.__name__, func.__defaults__, func.__closure__)
            copy.__kwdefaults__ = func.__kwdefaults__
            _unchecked[func] = copy
    if _unchecked[func] is not None:
        return _unchecked[func](*args, **kwargs)
    mode = _pop_mode()  # its check is out of reach, so judge it whole
    try:
        op = _ops[func]
        return op.handler(op, args, kwargs) if machines else func(*args, **kwargs)
    finally:
        _push_mode(mode)


_redispatch: Callable[..., Any] = getattr(torch.overrides, "redispatch_function", _redispatch_by_copy)


def _installed() -> Interceptor | None:
    modes = map(_get_function_stack_at, range(_len_torch_function_stack()))
    return next((mode for mode in modes if isinstance(mode, Interceptor)), None)


def is_on() -> bool:
    return _installed() is not None


def is_watching() -> bool:
    """Tell whether the mode is on.

    Inside a handler, or wherever else modes are off, everything shows its real device.
    """
    return torch._C._is_torch_function_mode_enabled() and is_on()


@contextlib.contextmanager
def intercepting() -> Iterator[None]:
    """Have the mode on in this thread, and in the threads that it starts."""
    with _in_new_threads, _turned_on():
        yield


@contextlib.contextmanager
def _turned_on() -> Iterator[None]:
    if mode := _installed():
        mode.users += 1
    else:
        _push_mode(mode := Interceptor(events.this_thread.listeners))
    try:
        yield
    finally:
        mode.users -= 1
        if not mode.users:
            # Not always the top one: `set_default_device` reorders the stack.
            stack = [_pop_mode() for _ in range(_len_torch_function_stack())]
            for other in reversed(stack):
                if other is not mode:
                    _push_mode(other)


def _follow_threads(patches: Patches) -> None:
    start = threading.Thread.start

    def start_with_mode(thread: threading.Thread) -> None:
        run, inherited = thread.run, list(events.this_thread.listeners)

        def run_with_mode() -> None:
            vars(thread).pop("run", None)
            events.this_thread.listeners += inherited
            with _turned_on():
                run()

        vars(thread)["run"] = run_with_mode
        start(thread)

    patches.set(threading.Thread, "start", start_with_mode)


_in_new_threads = Shared(_follow_threads)
