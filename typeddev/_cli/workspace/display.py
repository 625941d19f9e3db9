"""Spell paths, counts and untrusted text for a person to read."""

from __future__ import annotations

import os


def relative(path: str) -> str:
    """Relative to the working directory if it lies below it, else absolute."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def printable(text: str) -> str:
    """Escape line ends and terminal controls, so that a file's name or text cannot pass for our own output."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
