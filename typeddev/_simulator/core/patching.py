"""Replace attributes, and put them back.

Note [Names that torch may drop]: any release of torch may drop any name, so nothing here asks for torch's version. A
patch of something that is not there is skipped. An owner that may itself go is given by its dotted name, as in
`patches.set("torch.cuda.nvtx", "_nvtx", ...)`. What still fails costs one feature: see `standins/features.py`.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from typeddev._simulator.core import versions
from typeddev._simulator.core.limits import UncheckedWarning
from typeddev._simulator.startup.typeddev_imports import AfterImport

_ABSENT = object()


def find(owner: Any) -> Any:
    """Return what a dotted name stands for among the imported modules, or None. Anything else stands for itself."""
    if not isinstance(owner, str):
        return owner
    parent, _, name = owner.rpartition(".")
    return sys.modules.get(owner) or (getattr(find(parent), name, None) if parent else None)


class Patches(contextlib.ExitStack):
    """A set of changes that `close` takes back. See Note [Names that torch may drop]."""

    def set(self, owner: Any, name: str, value: Any) -> None:
        """Set an attribute even if it is new, as most of CUDA's are to a CPU build."""
        if (owner := find(owner)) is None:
            return
        original = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)
        if original is _ABSENT:
            self.callback(delattr, owner, name)
        else:
            self.callback(setattr, owner, name, original)

    def replace(self, owner: Any, name: str, value: Any) -> None:
        """Set an attribute only if it exists, so that no program sees a name that its torch has dropped."""
        if hasattr(find(owner), name):
            self.set(owner, name, value)

    def remove(self, owner: Any, name: str) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
            delattr(owner, name)

    def forget(self, owner: Any, *names: str) -> None:
        """Empty the caches of these functions, now and at the end, so that no answer outlives its machine."""
        for name in names:
            if clear := getattr(getattr(find(owner), name, None), "cache_clear", None):
                clear()
                self.callback(clear)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Route the calls of a function, if it exists, through `wrapper(original, ...)`."""
        if (owner := find(owner)) is None or not hasattr(owner, name):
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

        def attempt(module: ModuleType) -> None:
            try:
                patch(module)
            except versions.MISFITS as error:  # which must not fail the program's import
                message = f'The simulator cannot adapt "{name}" ({versions.lack(error)}), so what uses it is unchecked'
                warnings.warn(message, UncheckedWarning, stacklevel=1)

        if sys.modules.get(name) is not None:
            attempt(sys.modules[name])
        else:
            self.callback(AfterImport(name, attempt).cancel)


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
