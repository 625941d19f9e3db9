"""Run mypy for its own errors alone, with the types that the plugin gives, on files as they are or would be."""

from __future__ import annotations

import io
import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mypy import build, main
from mypy.errors import CompileError
from mypy.fscache import FileSystemCache
from mypy.plugin import Plugin
from mypy.version import __version__

from typeddev._config.settings import SettingsError
from typeddev._mypy import compatibility, configuration
from typeddev._mypy.modules.hooks import ModuleTypes
from typeddev._mypy.phantoms import ErasingPlugin

_PLUGIN = "typeddev.mypy"
_RECURSION_LIMIT = 2**14  # as mypy's command sets it


class StoppedError(Exception):
    """mypy checked nothing. The message is its own."""


class Error(NamedTuple):
    path: str
    line: int
    code: str
    message: str


class OwnErrors(NamedTuple):
    errors: list[Error]
    has_plugin: bool  # the project's settings for mypy name it


def check(paths: Sequence[str], contents: Mapping[str, bytes], cache_folder: str) -> OwnErrors:
    """Under the settings that mypy finds from the working directory. `contents` stand in for files on disk."""
    if compatibility.release() < compatibility.OLDEST:
        raise StoppedError(compatibility.too_old(__version__))
    output, files, limit = io.StringIO(), FileSystemCache(), sys.getrecursionlimit()
    with tempfile.TemporaryDirectory() as scratch:
        words = [f"--cache-dir={cache_folder}", "--output=json", "--no-pretty"]
        for number, (path, content) in enumerate(contents.items()):
            words += ["--shadow-file", path, os.path.join(scratch, f"{number}.py")]
            with open(words[-1], "wb") as file:
                file.write(content)
        try:
            sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
            sources, options = main.process_options([*words, *paths], output, output, fscache=files)
            named = [each for each in options.plugins if each.partition(":")[0] == _PLUGIN]
            options.plugins = [each for each in options.plugins if each not in named]
            options.report_dirs, options.num_workers = {}, 0
            plugins: list[Plugin] = [ErasingPlugin(options)]
            if named and configuration.read(options).settings.module_types:
                plugins.append(ModuleTypes(options))
                options.cache_dir = os.path.join(cache_folder, "module-types")
            result = build.build(sources, options, fscache=files, stdout=output, stderr=output, extra_plugins=plugins)
        except CompileError as error:
            raise StoppedError(_first(error.messages)) from None
        except SettingsError as error:
            raise StoppedError(str(error)) from None
        except SystemExit:
            raise StoppedError(_first(output.getvalue().splitlines()[-1:])) from None
        finally:
            sys.setrecursionlimit(limit)
    return OwnErrors(_parsed(result.errors), bool(named))


def _parsed(lines: Sequence[str]) -> list[Error]:
    found = (json.loads(line) for line in lines if line.startswith("{"))
    errors = (each for each in found if each["severity"] == "error")
    return [Error(os.path.abspath(each["file"]), each["line"], each["code"] or "", each["message"]) for each in errors]


def _first(lines: Sequence[str]) -> str:
    errors = _parsed(lines)
    return f"{os.path.basename(errors[0].path)}: {errors[0].message}" if errors else "".join(lines[:1])
