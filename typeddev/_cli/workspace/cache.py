"""The folder in which the commands keep their caches."""

from __future__ import annotations

import os

from typeddev._cli.workspace import atomic

FOLDER = ".typeddev_cache"
_MARKERS = {".gitignore": b"*\n", "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n"}


def make_folder(folder: str) -> None:
    """Only a new folder is marked as a cache: one that the user named may hold their own files."""
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        for name, content in _MARKERS.items():
            atomic.overwrite(os.path.join(folder, name), content)
