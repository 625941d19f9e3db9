"""Read and parse Python source, refusing at once what is past the limits."""

from __future__ import annotations

import ast
import codecs
import hashlib
import io
import os
import stat
import sys
import tokenize
import warnings

from typeddev._checker.report import Problem

MAX_BYTES = 5_000_000


class UnreadableError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(line, message)


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def read(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # reading a pipe or a device may never end
            raise UnreadableError(1, "It is not a regular file; check a file that holds the source")
        with open(path, "rb") as file:
            return file.read() if status.st_size <= MAX_BYTES else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableError(1, f"Cannot read the file: {error.strerror}") from None


def decode(data: bytes) -> str:
    """Decode a file's bytes by its BOM or coding line, with "\\n" for every line end."""
    if len(data) > MAX_BYTES:
        raise UnreadableError(1, f"The file is larger than the limit of {MAX_BYTES:,} bytes; split or exclude it")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnreadableError(1, "The file is UTF-16, which Python cannot run; save it as UTF-8")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        encoding, _ = tokenize.detect_encoding(_in_ascii(data).readline)
        return data.decode(encoding)
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = data.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        cure = "save it as UTF-8, or name its encoding in a coding line"
        raise UnreadableError(line, f"Cannot decode the file ({error}); {cure}") from None


def _in_ascii(data: bytes) -> io.BytesIO:
    """Give the bytes in which to look for a coding line.

    Python allows any bytes beside the coding line; `tokenize` does not.
    """
    bom = codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8)
    head = b"\n".join(data[len(bom) :].split(b"\n", 2)[:2]) + b"\n"
    return io.BytesIO(bom + head.decode("ascii", "ignore").encode())


def parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        cure = f"if the syntax is newer than Python {python}, run typeddev on that newer Python"
        raise UnreadableError(error.lineno or 1, f"Syntax error: {error.msg}; {cure}") from None
    except ValueError as error:
        raise UnreadableError(1, f"Cannot parse the file: {error}") from None
    except (RecursionError, MemoryError):
        raise UnreadableError(1, "The code is nested too deeply to parse; split the longest expression") from None
