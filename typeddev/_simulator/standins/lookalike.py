"""Classes that take the place of torch's immutable C++ ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def lookalike(original: type, build: Callable[..., Any], is_instance: Callable[[Any], bool] | None = None) -> type:
    """Return a class whose call is `build`, and which is like `original` in name, attributes and `isinstance`."""

    class Meta(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return build(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return is_instance(value) if is_instance else isinstance(value, original)

        def __subclasscheck__(cls, other: type) -> bool:
            return other is cls or issubclass(other, original)

        def __getattr__(cls, name: str) -> Any:
            return getattr(original, name)

        def __eq__(cls, other: object) -> bool:
            return other is original or getattr(other, "_typeddev_original", None) is original

        def __hash__(cls) -> int:
            return hash(original)

        def __new__(mcs, name: str, bases: tuple[type, ...], names: dict[str, Any]) -> Any:
            if not bases:
                return super().__new__(mcs, name, bases, names)
            # A subclass of the user's gets the real base.
            return type(original)(name, tuple(original if isinstance(base, Meta) else base for base in bases), names)

    standin: type = Meta(original.__name__, (), {"__module__": original.__module__, "_typeddev_original": original})
    return standin
