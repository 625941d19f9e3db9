"""Bytes to trees, and what one file shows without any other."""

from typeddev._checker.source.reading import MAX_BYTES, UnreadableError, decode, digest, parse, read

__all__ = ["MAX_BYTES", "UnreadableError", "decode", "digest", "parse", "read"]
