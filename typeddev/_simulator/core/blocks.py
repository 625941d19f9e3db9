"""Context managers that also decorate functions, even those whose body runs after the call has returned."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, Generic, TypeVar, cast

from typeddev._simulator.core import events

__tracebackhide__ = True

_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Block(Generic[_Value]):
    """The base of the simulator's context managers.

    As a decorator, it acts like a `with` statement around the function's body.

    `contextlib`'s decorators cover only the call, which for a coroutine or a generator runs none of the body.
    """

    def __init__(self, make: Callable[[], AbstractContextManager[_Value]]) -> None:
        self._make = make
        self._open: list[AbstractContextManager[_Value]] = []

    def __enter__(self) -> _Value:
        manager = self._make()
        value = manager.__enter__()
        self._open.append(manager)
        return value

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._open.pop().__exit__(kind, error, traceback)

    def __call__(self, function: _Function) -> _Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self._make():
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self._make():
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with self._with_listeners() as listeners:
                body = function(*args, **kwargs)
                resume, sent = body.send, None
                while True:
                    try:
                        value = resume(sent)
                    except StopIteration as stop:
                        return stop.value
                    try:
                        with _paused(listeners):
                            resume, sent = body.send, (yield value)
                    except BaseException as error:  # GeneratorExit too
                        resume, sent = body.throw, error

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            with self._with_listeners() as listeners:
                body = function(*args, **kwargs)
                resume, sent = body.asend, None
                while True:
                    try:
                        value = await resume(sent)
                    except StopAsyncIteration:
                        return
                    try:
                        with _paused(listeners):
                            resume, sent = body.asend, (yield value)
                    except BaseException as error:
                        resume, sent = body.athrow, error

        wrapper: Callable[..., Any] = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast("_Function", functools.wraps(function)(wrapper))

    @contextlib.contextmanager
    def _with_listeners(self) -> Iterator[list[events.Listener]]:
        """Enter the block, and give the listeners that it added."""
        before = list(events.this_thread.listeners)
        with self._make():
            yield [listener for listener in events.this_thread.listeners if listener not in before]


@contextlib.contextmanager
def _paused(listeners: list[events.Listener]) -> Iterator[None]:
    """Detach some listeners for the length of a block.

    A guard on a generator has no say in what the consumer does between two values.
    """
    for listener in listeners:
        listener.is_open = False
    try:
        yield
    finally:
        for listener in listeners:
            listener.is_open = True
