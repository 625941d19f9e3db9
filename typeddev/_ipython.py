"""`%load_ext typeddev`: runtime checks and simulated GPUs in IPython and Jupyter."""

from __future__ import annotations

import ast
import contextlib
from typing import Any

import typeddev

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_USAGE = 'Write "%typeddev simulate [GPUS|off]" or "%typeddev checks on|off"; for one cell, "%%typeddev simulate"'


def load_ipython_extension(shell: Any) -> None:
    # `%reload_ext` loads again without unloading, and must still be able to end a running simulation.
    loaded = getattr(shell.find_line_magic("typeddev"), "__self__", None)
    if not isinstance(loaded, _Extension):
        extension = _Extension(shell)
        extension.set_checks(True)
        shell.register_magic_function(extension.magic, "line_cell", "typeddev")


class _Checks:
    """IPython passes each cell's tree to `visit`."""

    def visit(self, cell: ast.Module) -> ast.Module:
        from typeddev._runtime.checking.import_hook import decorated

        return decorated(cell) if any(isinstance(node, _DEFINITIONS) for node in ast.walk(cell)) else cell


class _Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._checks = _Checks()
        self._simulation = contextlib.ExitStack()
        self._gpus = 0

    def set_checks(self, on: bool) -> None:
        if on:
            _ = typeddev.checked  # without torch, this says what to install
        others = [each for each in self._shell.ast_transformers if each is not self._checks]
        self._shell.ast_transformers[:] = [*others, self._checks] if on else others

    def magic(self, line: str, cell: str | None = None) -> None:
        """Control typeddev. With no arguments, say what is on.

        %typeddev simulate [GPUS]    Pretend to have CUDA GPUs from now on
        %typeddev simulate off       Stop pretending
        %%typeddev simulate [GPUS]   Pretend for this cell only
        %typeddev checks on|off      Check the device annotations of functions that are defined from now on
        """
        match line.partition("#")[0].split():
            case [] if cell is None:
                checks = "on" if self._checks in self._shell.ast_transformers else "off"
                print(f"Runtime checks: {checks}. Simulated GPUs: {self._gpus or 'none'}.")
            case ["checks", "on" | "off" as state] if cell is None:
                self.set_checks(state == "on")
            case ["simulate", "off"] if cell is None:
                self._stop()
            case ["simulate"]:
                self._simulate(1, cell)
            case ["simulate", gpus] if gpus.isdecimal():
                self._simulate(int(gpus), cell)
            case _:
                raise _usage_error(_USAGE)

    def _simulate(self, gpus: int, cell: str | None) -> None:
        try:
            simulation = typeddev.simulate(gpus=gpus)
        except ValueError as error:
            raise _usage_error(str(error)) from None
        if cell is not None:
            with simulation:
                self._run(cell)
        elif gpus != self._gpus:  # running a notebook's first cell again changes nothing
            self._stop()
            self._simulation.enter_context(simulation)
            self._gpus = gpus

    def _run(self, cell: str) -> None:
        """Unlike `run_cell`, this lets an error through, so that it stops "Run All" and is shown once."""
        code = self._shell.transform_cell(cell)
        name = self._shell.compile.cache(code)  # so that tracebacks and notes can show the lines
        tree = self._shell.transform_ast(self._shell.compile.ast_parse(code, name))
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(self._shell.compile(tree, name, "exec"), self._shell.user_global_ns, self._shell.user_ns)
        if last is not None:  # compiled as "single", an expression shows its value
            shown = self._shell.compile(ast.Interactive([last]), name, "single")
            exec(shown, self._shell.user_global_ns, self._shell.user_ns)

    def _stop(self) -> None:
        self._gpus = 0
        self._simulation.close()


def _usage_error(message: str) -> Exception:
    from IPython.core.error import UsageError

    return UsageError(message)
