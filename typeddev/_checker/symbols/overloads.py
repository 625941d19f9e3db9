"""The `@overload` signatures of a function in the checked code, each joined to the body that implements it."""

from __future__ import annotations

import ast
import copy
from typing import NamedTuple

from typeddev._checker.domain.values import Function
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._checker.symbols.names import Names

_Node = ast.FunctionDef | ast.AsyncFunctionDef


class DeclaredOverload(NamedTuple):
    signature: _Node
    joined: _Node | None  # the implementation with this signature's annotations, if their parameters correspond
    omitted: tuple[str, ...] = ()  # the implementation's parameters that this signature leaves at their defaults


def is_signature(node: ast.AST) -> bool:
    return any(syntax.last_name(each) == "overload" for each in getattr(node, "decorator_list", ()))


def of(function: Function, names: Names) -> list[DeclaredOverload]:
    """Return a function's overloads in order. Without an implementation, the last of them stands for the function."""
    node, file = function.node, function.scope.file
    if isinstance(node, ast.Lambda) or not file.may_mention("overload"):
        return []
    around = names.nesting.around(file, node.lineno)[:-1]
    beside = names.nesting.members(around[-1], node.name) if around else names.bindings(file, node.name)
    signatures = [each for each in beside if isinstance(each, FUNCTIONS) and is_signature(each)]
    if not any(each is node for each in beside):
        return []
    if is_signature(node):
        return [DeclaredOverload(each, each) for each in signatures] if node is beside[-1] else []
    return [_join(each, node) for each in signatures]


def variants(function: Function, names: Names) -> list[_Node]:
    """Return the earlier definitions of a function's name that may stand, since its own is in a branch."""
    node, file, owner = function.node, function.scope.file, function.owner
    if isinstance(node, ast.Lambda) or node in (owner.node if owner else file.tree).body:
        return []
    if function.scope.parent and not owner:
        return []  # the flow around it is followed
    beside = names.nesting.members(owner.node, node.name) if owner else names.bindings(file, node.name)
    found = [each for each in beside if isinstance(each, FUNCTIONS) and not is_signature(each)]
    return found[:-1] if node in found[-1:] else []


def _parameters(node: _Node) -> list[ast.arg]:
    arguments = node.args
    starred = filter(None, (arguments.vararg, arguments.kwarg))
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def literals(annotation: ast.expr | None) -> list[object] | None:
    """Return the values that `Literal[...]` or `None` allows, and None for any other annotation."""
    if syntax.is_none(annotation):
        return [None]
    if not (isinstance(annotation, ast.Subscript) and syntax.last_name(annotation.value) == "Literal"):
        return None
    listed = getattr(annotation.slice, "elts", [annotation.slice])
    return [each.value for each in listed] if all(isinstance(each, ast.Constant) for each in listed) else None


def _join(signature: _Node, implementation: _Node) -> DeclaredOverload:
    joined = copy.copy(implementation)
    joined.args, joined.returns = copy.deepcopy(implementation.args), signature.returns
    own, given = joined.args, signature.args
    left = {each.arg: each for each in (*own.posonlyargs, *own.args, *own.kwonlyargs)}
    by_position = dict(zip((*given.posonlyargs, *given.args), (*own.posonlyargs, *own.args), strict=False))
    starred = {given.vararg: own.vararg, given.kwarg: own.kwarg}
    for parameter in _parameters(signature):
        target = starred[parameter] if parameter in starred else by_position.get(parameter) or left.get(parameter.arg)
        if target is None:
            return DeclaredOverload(signature, None)
        target.annotation = parameter.annotation
        left.pop(target.arg, None)
    return DeclaredOverload(signature, joined, () if given.vararg or given.kwarg else tuple(left))
