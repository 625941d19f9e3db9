"""Which versions of mypy the plugin works with, and how it refuses the rest. Must import under any mypy."""

from __future__ import annotations

import re

from mypy.errors import CompileError
from mypy.nodes import MypyFile
from mypy.plugin import Plugin, ReportConfigContext
from mypy.version import __version__ as installed

OLDEST = (1, 19)
NEWEST_TRIED = (2, 5)
AFTER_CHECK_HOOK = (2, 4)  # the first to call `get_additional_indirect_deps`


def release(version: str = installed) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def too_old(version: str) -> str:
    oldest = ".".join(map(str, OLDEST))
    cure = 'upgrade mypy, or run "typeddev check", which needs no mypy'
    return f"typeddev's plugin needs mypy {oldest} or later, and this is mypy {version}; {cure}"


def uncooperative(symptom: str) -> str:
    newest = ".".join(map(str, NEWEST_TRIED))
    cure = f'upgrade typeddev, use mypy {newest}, or run "typeddev check"'
    return f"typeddev's plugin cannot check devices under mypy {installed}, because {symptom}; {cure}"


def refusal(message: str) -> CompileError:
    """Ends the run with one line and status 2."""
    return CompileError([f"mypy: error: {message}"])


def refusing(message: str) -> type[Plugin]:
    """A plugin that refuses at the first module. Raised any sooner, the error would come with a traceback."""

    class RefusingPlugin(Plugin):
        def report_config_data(self, ctx: ReportConfigContext) -> None:
            raise refusal(message)

        def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
            raise refusal(message)

    return RefusingPlugin
