"""Replace a file in one step, so that a crash or a full disk leaves the old one whole."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Mapping


def write(path: str, data: bytes) -> None:
    """For a user's file: a link stays a link, and the file keeps its permissions. Raises `OSError`."""
    target = os.path.realpath(path)
    _replace(target, data, check_writable(target) if os.path.exists(target) else None, durable=True)


def check_writable(path: str) -> os.stat_result:
    """Of a file that exists. Raises the `OSError` that `write` would start with."""
    old = os.stat(path)
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    # A rename needs only the folder's permission, and would override the file's.
    if not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise OSError(errno.EACCES, "The file is read-only")
    if not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return old


def overwrite(path: str, data: bytes) -> None:
    """For a file of our own: whatever has its name goes, and no link is followed. Raises `OSError`."""
    _replace(path, data, None, durable=False)


def write_all(contents: Mapping[str, bytes]) -> None:
    """Replace users' files that exist. None is replaced until all are on disk. An `OSError` names the file."""
    with contextlib.ExitStack() as stack:
        ready = {}
        for path, data in contents.items():
            target = os.path.realpath(path)
            try:
                ready[target] = stack.enter_context(_staged(target, data, check_writable(target), durable=True))
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from None
        for target, scratch in ready.items():
            os.replace(scratch, target)


def _replace(target: str, data: bytes, old: os.stat_result | None, *, durable: bool) -> None:
    with _staged(target, data, old, durable=durable) as scratch:
        os.replace(scratch, target)


@contextlib.contextmanager
def _staged(target: str, data: bytes, old: os.stat_result | None, *, durable: bool) -> Iterator[str]:
    scratch = os.path.join(os.path.dirname(target), f".typeddev-{os.urandom(6).hex()}.tmp")
    try:
        with open(scratch, "xb") as file:
            if old is not None:
                with contextlib.suppress(OSError, AttributeError):
                    os.chown(scratch, old.st_uid, old.st_gid)
                os.chmod(scratch, stat.S_IMODE(old.st_mode))
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield scratch
    finally:
        with contextlib.suppress(OSError):
            os.unlink(scratch)
