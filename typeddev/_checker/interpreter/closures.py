"""Inner functions and generators, which run later than they are made."""

from __future__ import annotations

import ast

from typeddev._checker.domain.values import Function
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.source import outlines, syntax
from typeddev._checker.source.syntax import FunctionNode, Located


def define(run: Run, node: FunctionNode) -> Function:
    function = Function(node, run.frame.scope)
    if run.frame.function or any(_is_variable(run, default) for default in node.args.defaults):
        outline = outlines.of_function(function.scope.file, node)
        function.defaults = {name: run.eval(default) for name, default in outline.defaults.items()}
        if outline.is_generator:
            _check_delay(run, node)
    return function


def _is_variable(run: Run, default: ast.expr) -> bool:
    """It may be assigned again before the function is called."""
    return isinstance(default, ast.Name) and run.frame.scope.holder(default.id) is not None


def note_kept(run: Run, node: ast.expr) -> None:
    """The value of an expression is not used up at once."""
    if isinstance(node, ast.GeneratorExp):
        _check_delay(run, node)


def _check_delay(run: Run, generator: Located) -> None:
    """A generator is followed all at once, which is right only if the variables that it reads stay as they are."""
    if run.frame.function is None:
        return
    inside = syntax.nodes([generator])
    names = [node for node in inside if isinstance(node, ast.Name)]
    own = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    read = {node.id for node in names} - own - {node.arg for node in inside if isinstance(node, ast.arg)}
    for node in syntax.nodes([run.frame.function.node]):
        is_store = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        if is_store and isinstance(node, ast.Name) and node.id in read and node.lineno > (generator.end_lineno or 0):
            message = f'A generator reads "{node.id}", which may be assigned before it has finished'
            require.presume(
                run, generator, message, "Make a list, or give the later value another name", is_lasting=True
            )
            return
