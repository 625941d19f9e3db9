"""Edit a proved function so that it may lose track of a device."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from typing import NamedTuple

from conformance.claims.claim import TensorOn
from conformance.claims.export import Position, Proof, position

_MOVES = ("to", "type_as")
_ADDED = (".cpu()", ".cuda()")
_FACTORIES = ("zeros", "ones", "empty", "rand", "randn")
_QUESTIONS = ("shape", "size", "dim", "ndim", "dtype", "numel")  # their answer is the same on any device


class Mutant(NamedTuple):
    kind: str
    position: Position
    text: str  # what stands there instead
    attribute: str = ""  # of the module, if the edit is in its constructor and makes this a plain one

    def applied(self, source: bytes) -> str:
        """Return the edited file, whose later lines keep their numbers."""
        line, column, end_line, end_column = self.position
        lines = source.splitlines(keepends=True)
        before = b"".join(lines[: line - 1]) + lines[line - 1][:column]
        after = lines[end_line - 1][end_column:] + b"".join(lines[end_line:])
        target, padding = f"self.{self.attribute} = " * bool(self.attribute), "\n" * (end_line - line)
        return f"{before.decode()}{target}({self.text}{padding}){after.decode()}"


def mutants(proof: Proof) -> list[Mutant]:
    nodes = [node for statement in proof.node.body for node in ast.walk(statement)]
    asked = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in _QUESTIONS}
    found = [mutant for node in nodes if isinstance(node, ast.Call) for mutant in _omissions(node)]
    for node in nodes:
        is_read = isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if is_read and node not in asked and isinstance(proof.expressions.get(position(node)), TensorOn):
            found += (Mutant(f"add {move}", position(node), f"({ast.unparse(node)}){move}") for move in _ADDED)
    if proof.owner and proof.node.name != "__init__":
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        found += (mutant for mutant in _unregistered(proof.owner) if mutant.attribute in used)
    return found


def _omissions(call: ast.Call) -> Iterator[Mutant]:
    where, name = position(call), call.func.attr if isinstance(call.func, ast.Attribute) else ""
    if isinstance(call.func, ast.Attribute) and name in _MOVES:
        yield Mutant("drop a move", where, ast.unparse(call.func.value))
    elif any(keyword.arg == "device" for keyword in call.keywords):
        edited = copy.copy(call)
        edited.keywords = [keyword for keyword in call.keywords if keyword.arg != "device"]
        yield Mutant("drop device=", where, ast.unparse(edited))
    elif name.removeprefix("new_") in _FACTORIES and name not in _FACTORIES:
        edited = ast.Call(ast.Name(f"torch.{name.removeprefix('new_')}"), call.args, call.keywords)
        yield Mutant("use a plain factory", where, ast.unparse(edited))
    elif name.removesuffix("_like") in _FACTORIES and name not in _FACTORIES and call.args:
        model = ast.unparse(call.args[0])
        yield Mutant(
            "use a plain factory", where, f"torch.{name.removesuffix('_like')}(({model}).shape, dtype=({model}).dtype)"
        )


def _unregistered(owner: ast.ClassDef) -> Iterator[Mutant]:
    """Make plain attributes of the buffers and parameters that a constructor always registers."""
    constructors = (node for node in owner.body if isinstance(node, ast.FunctionDef) and node.name == "__init__")
    for statement in (statement for constructor in constructors for statement in constructor.body):
        match statement:
            case ast.Expr(
                ast.Call(ast.Attribute(ast.Name("self"), "register_buffer"), [ast.Constant(str(name)), value, *_])
            ):
                yield Mutant("unregister", position(statement), ast.unparse(value), name)
            case ast.Assign(
                [ast.Attribute(ast.Name("self"), name)], ast.Call(ast.Attribute(_, "Parameter"), [value, *_])
            ):
                yield Mutant("unregister", position(statement), ast.unparse(value), name)
