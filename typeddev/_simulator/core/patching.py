"""Replace attributes, and put them back."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from typeddev._simulator.core import versions
from typeddev._simulator.startup.typeddev_imports import AfterImport

_ABSENT = object()


class Patches(contextlib.ExitStack):
    def set(self, owner: Any, name: str, value: Any) -> None:
        original = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)
        if original is _ABSENT:
            self.callback(delattr, owner, name)
        else:
            self.callback(setattr, owner, name, original)

    def remove(self, owner: Any, name: str) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
            delattr(owner, name)

    def forget(self, owner: Any, *names: str) -> None:
        """Empty the caches of these functions, now and at the end, so that no answer outlives its machine."""
        for name in names:
            if clear := getattr(getattr(owner, name, None), "cache_clear", None):
                clear()
                self.callback(clear)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any], optional: bool = False) -> None:
        """Route calls through `wrapper(original, ...)`.

        An older torch may not have the name yet. A newer one that lacks it has moved the work out of our sight.
        """
        if not hasattr(owner, name) and (optional or not versions.is_newer_than_known()):
            return
        original = getattr(owner, name)
        is_active = True

        def deactivate() -> None:
            nonlocal is_active
            is_active = False

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if is_active:
                return wrapper(original, *args, **kwargs)
            # `from torch import from_numpy` keeps this function for ever.
            current = getattr(owner, name)
            return (original if current is wrapped else current)(*args, **kwargs)

        self.callback(deactivate)
        is_static = isinstance(inspect.getattr_static(owner, name, None), staticmethod)
        self.set(owner, name, staticmethod(wrapped) if is_static else wrapped)

    def after_import(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        """Patch a module that is too slow to import, or may not be installed, once the program imports it."""
        patch = versions.relying_on_torch()(patch)
        if sys.modules.get(name) is not None:
            patch(sys.modules[name])
        else:
            self.callback(AfterImport(name, patch).cancel)


class Shared:
    """Patches that stay in place while at least one `with` block, in any thread, needs them."""

    def __init__(self, install: Callable[[Patches], None]) -> None:
        self._install = install
        self._lock = threading.RLock()
        self._users = 0
        self._patches = Patches()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                try:
                    self._install(self._patches)
                except BaseException:
                    self._patches.close()
                    raise
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._patches.close()
