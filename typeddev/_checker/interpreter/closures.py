"""Inner functions and generators, which run later than they are made."""

from __future__ import annotations

import ast
from collections import Counter

from typeddev._checker.contracts import promises
from typeddev._checker.domain.annotations import ANY, Form
from typeddev._checker.domain.values import NUMBER, Function, Seq, Tensor, Untyped, Value
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.source import outlines, syntax
from typeddev._checker.source.syntax import FunctionNode, Located

_LAZY = ("map", "filter", "starmap")
_MAY_NOT_CONSUME = ("any", "all", "next", "zip", "enumerate", "iter", "islice")


def define(run: Run, node: FunctionNode) -> Function:
    function = Function(node, run.frame.scope)
    if run.frame.function or any(_is_variable(run, default) for default in node.args.defaults):
        outline = outlines.of_function(function.scope.file, node)
        function.defaults = {name: run.eval(default) for name, default in outline.defaults.items()}
        if outline.is_generator:
            _check_delay(run, node)
    return function


def _is_variable(run: Run, default: ast.expr) -> bool:
    """Tell whether a default is a variable that may be assigned again before the function is called."""
    return isinstance(default, ast.Name) and run.frame.scope.holder(default.id) is not None


def lasting_variables(run: Run, inner: Function, outer: Function) -> dict[str, Value]:
    """Give what an inner function may rely on whenever it runs: the declared variables around it, and the counters."""
    info, nodes = run.symbols.info(outer), syntax.nodes([outer.node])
    stores = _stores(nodes)
    declared = {each.arg: info.annotations.get(each.arg, ANY) for each in info.outline.named if not stores[each.arg]}
    for node in nodes:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and stores[node.target.id] == 1:
            declared[node.target.id] = run.symbols.annotation(node.annotation, inner.scope)
    found: dict[str, Value] = {name: NUMBER for name in counters(nodes) if name not in info.outline.names}
    for name, annotation in declared.items():
        is_movable = annotation.form is Form.MODULE or (annotation.cls and annotation.cls.is_module)
        is_lost = annotation.is_contract and type(inner.scope.names.get(name)) is Untyped
        if is_lost and not (is_movable and info.outline.moves):
            found[name] = promises.assume(run, annotation, name, inner.node, None)
    return found


def _stores(nodes: list[ast.AST]) -> Counter[str]:
    return Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))


def counters(nodes: list[ast.AST]) -> list[str]:
    """List the variables that some code assigns nothing but numbers."""
    assignments = (node for node in nodes if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)))
    targets = (
        each.targets[0] if isinstance(each, ast.Assign) else each.target
        for each in assignments
        if _is_number(each.value)
    )
    counted, stores = Counter(target.id for target in targets if isinstance(target, ast.Name)), _stores(nodes)
    return [name for name, count in counted.items() if count == stores[name]]


def _is_number(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Call):
        return syntax.last_name(node) in ("len", "int", "float", "item", "numel")
    return isinstance(node, ast.Constant) and isinstance(node.value, (int, float))


def evaluate_whole(run: Run, node: ast.expr) -> Value:
    """Evaluate a statement's value. An iterator is followed at once, so it must not move what it may never reach."""
    if not (run.is_thorough and isinstance(node, (ast.Call, ast.GeneratorExp))):
        return run.eval(node)
    mark = run.heap.mark()
    value = run.eval(node)
    is_iterator = isinstance(value, Seq) and not value.kind and promises.ITEM_CONTRACT not in value.cell
    if not (_is_lazy(run, node) or (is_iterator and not isinstance(syntax.receiver(node), ast.Call))):
        return value
    if run.device_contexts and is_iterator and _is_lazy(run, node):
        message = "This iterator may be consumed after the block that sets the default device has ended"
        require.presume(run, node, message, "Make a list", is_lasting=True)
    writes = ((old, cell[key]) for cell, key, old in run.heap.first_writes(mark))
    if any(isinstance(old, Tensor) and getattr(new, "device", None) is not old.device for old, new in writes):
        message = "This iterator moves something, which happens only as far as it is consumed"
        require.presume(run, node, message, 'Use a "for" loop or a list', is_lasting=True)
    return value


def _is_lazy(run: Run, node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.GeneratorExp)
    if syntax.last_name(node) in _MAY_NOT_CONSUME:
        return any(_is_lazy(run, argument) for argument in node.args)
    callee = run.symbols.names.resolve(node.func, run.frame.scope)
    if isinstance(callee, Function):
        return run.symbols.info(callee).outline.is_generator or isinstance(callee.node, ast.AsyncFunctionDef)
    return syntax.last_name(node) in _LAZY


def note_kept(run: Run, node: ast.expr) -> None:
    """Note that the value of an expression is not used up at once."""
    if isinstance(node, ast.GeneratorExp):
        _check_delay(run, node)


def _check_delay(run: Run, generator: Located) -> None:
    """Check a generator that is consumed later.

    A generator is followed all at once, which is right only if the variables that it reads stay as they are.
    """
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
