"""What to say when a release of torch lacks something that we use. This module does not import torch."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def relying_on_torch(feature: str) -> Iterator[None]:
    """Turn the failure to find a part of torch into one sentence. Other errors pass through."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        version = getattr(sys.modules.get("torch"), "__version__", None)
        if version is None or _searched(error).partition(".")[0] != "torch":
            raise
        lack = str(error).partition(" (")[0]
        raise ImportError(
            f"{feature} does not work with torch {version} ({lack}), so install an earlier torch or a newer typeddev"
        ) from None


def _searched(error: AttributeError | ImportError) -> str:
    """The module in which a name was not found, or which defines the object that lacks it."""
    if isinstance(error, ImportError):
        return error.name or ""
    return error.obj.__name__ if isinstance(error.obj, ModuleType) else type(error.obj).__module__
