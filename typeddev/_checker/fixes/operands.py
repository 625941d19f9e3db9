"""Find the expressions that an obligation's operands are written as."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from typeddev._checker.engine.obligations import Obligation
from typeddev._checker.fixes.surroundings import Surroundings
from typeddev._checker.source import syntax
from typeddev._checker.source.ancestors import Chain
from typeddev._rules import table
from typeddev._rules.model import Kind, Overload, Param, ResultPlace, Role

MOVES = frozenset({"to", "cuda", "cpu", "xpu", "type", "type_as"})
VIEWS = frozenset({"T", "mT", "data", "real", "imag"})
_MEETING = frozenset({Role.SAME, Role.CPU_SCALAR, Role.ANY_SCALAR, Role.INDEX})


class Signature(NamedTuple):
    """An overload that a call's arguments fit, by their number and their keywords."""

    overload: Overload
    arguments: list[tuple[ast.expr, Param]]  # in the order written, with a method's receiver first

    @property
    def updates_statistics(self) -> bool:
        return any(param.name == "running_mean" for param in self.overload.params)


class Written(NamedTuple):
    expressions: Sequence[ast.expr] = ()  # one for each operand, or none where that cannot be told
    changes_first: bool = False  # the operation writes to its first operand


class Anchor(NamedTuple):
    """A part of an expression whose `.device` can stand for that of the whole, which is then not computed twice."""

    node: ast.expr
    is_exact: bool  # the whole is sure to be on its device, which a CPU scalar in a sum is not
    is_likely: bool  # it is presumably a tensor, since the whole is one


def signatures(around: Surroundings, call: ast.Call) -> list[Signature]:
    """Bind a call to a function of torch's, or else to the tensor method of that name, whatever the receiver is."""
    name, receiver = around.dotted(call.func), syntax.receiver(call)
    given = list(call.args)
    if not name and receiver and not (isinstance(call.func, ast.Attribute) and syntax.on_self(call.func)):
        name, given = f"Tensor.{syntax.last_name(call)}", [receiver, *given]
    operation = table.operation(name)
    if operation is None or any(keyword.arg is None for keyword in call.keywords):
        return []
    return [found for overload in operation.overloads if (found := _bind(overload, given, call.keywords))]


def _bind(overload: Overload, given: list[ast.expr], keywords: list[ast.keyword]) -> Signature | None:
    positional = [param for param in overload.params if not param.keyword_only]
    if positional and (positional[-1].variadic or positional[-1].role is Role.NUMBER):  # `view(2, 3)`, `ones(2, 3)`
        positional += positional[-1:] * (len(given) - len(positional))
    by_name = {param.name: param for param in overload.params}
    if len(given) > len(positional) or any(keyword.arg not in by_name for keyword in keywords):
        return None
    arguments = [*zip(given, positional, strict=False), *((each.value, by_name[str(each.arg)]) for each in keywords)]
    starred = [position for position, each in enumerate(given) if isinstance(each, ast.Starred)]
    if starred:  # which hides the positions from there on
        return Signature(overload, arguments[: starred[0]])
    bound = {param for _, param in arguments}
    is_whole = all(param.optional or param.variadic or param in bound for param in overload.params)
    return Signature(overload, arguments) if is_whole else None


def of(around: Surroundings, obligation: Obligation, chain: Chain) -> Written:
    """Return the expressions of an obligation's operands. `chain` leads to its node."""
    found = Written()
    match obligation.node, chain[-2]:
        case (ast.BinOp(left, _, right) | ast.Compare(left, _, [right]), _):
            found = Written([left, right])
        case (ast.AugAssign(target, _, value), _):
            found = Written([target, value], True)
        case (ast.Subscript(container, index, context), _) if obligation.operands[-1].role is Role.INDEX:
            found = Written([container, *_tensors([index])], not isinstance(context, ast.Load))
        case (ast.Subscript(container, _, ast.Store()), ast.Assign([_], value)):
            found = Written([container, value], True)
        case (ast.Call() as call, _):
            found = _of_call(signatures(around, call), call, len(obligation.operands))
    is_plain = not any(isinstance(each, ast.Starred) for each in found.expressions)
    return found if is_plain and len(found.expressions) == len(obligation.operands) else Written()


def _of_call(fitting: Sequence[Signature], call: ast.Call, count: int) -> Written:
    if any(keyword.arg == "out" for keyword in call.keywords) or any(each.updates_statistics for each in fitting):
        return Written()  # what it wrote to a copy would be lost
    if not fitting:  # a layer without tensors of its own, such as a loss
        return Written([] if call.keywords else _tensors(call.args))
    lists = {tuple(_tensors([node for node, param in each.arguments if param.role in _MEETING])) for each in fitting}
    matching = [each for each in lists if len(each) == count]
    return Written(matching[0], any(each.overload.in_place for each in fitting)) if len(matching) == 1 else Written()


def _tensors(nodes: Sequence[ast.expr]) -> list[ast.expr]:
    """Keep the expressions that may be tensors, with lists and tuples opened."""
    flat = (each for node in nodes for each in (node.elts if isinstance(node, (ast.Tuple, ast.List)) else [node]))
    return [each for each in flat if not isinstance(each, ast.Slice) and not syntax.is_literal(each)]


def anchors(around: Surroundings, node: ast.expr, is_exact: bool = True, is_likely: bool = True) -> Iterator[Anchor]:
    """Yield the variables, attributes and items in an expression that decide its device."""
    match node:
        case ast.Attribute(inner, name) if name in VIEWS and not syntax.on_self(node):
            yield from anchors(around, inner, is_exact, is_likely)
        case ast.Name() | ast.Attribute() if _is_path(node) and not around.dotted(node):
            yield Anchor(node, is_exact, is_likely)
        case ast.Subscript(inner, index) if _is_path(inner) and (syntax.is_literal(index) or _is_path(index)):
            yield Anchor(node, is_exact, is_likely)  # it may be an item of a dict or a list
            yield from anchors(around, inner, is_exact, False)
        case ast.Subscript(inner) | ast.UnaryOp(ast.USub() | ast.Invert(), inner) | ast.List([inner, *_]):
            yield from anchors(around, inner, is_exact, is_likely)
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            for one, other in ((left, right), (right, left)):
                is_alone = syntax.is_literal(other)
                yield from anchors(around, one, is_exact and is_alone, is_likely and is_alone)
        case ast.Call(function, given, keywords) if all(each.arg != "device" for each in keywords):
            fitting = signatures(around, node)
            if fitting and all(map(_follows_first, fitting)) and syntax.last_name(node) not in MOVES:
                first, param = fitting[0].arguments[0]
                may_be_layer = first is syntax.receiver(node) and isinstance(first, ast.Attribute) and _tensors(given)
                is_exact = is_exact and param.role is not Role.CPU_SCALAR
                yield from anchors(around, first, is_exact, is_likely and not may_be_layer)
            elif not fitting and given and isinstance(function, ast.Attribute) and syntax.on_self(function):
                yield from anchors(around, given[0], False, is_likely and not around.defines(function.attr))


def _follows_first(signature: Signature) -> bool:
    """Tell whether the results are tensors that the first argument places."""
    if not signature.arguments:
        return False
    param = signature.arguments[0][1]
    is_common = param.role in (Role.SAME, Role.CPU_SCALAR)
    return all(
        each.kind in (Kind.TENSOR, Kind.TENSORS)
        and (
            is_common
            if each.place is ResultPlace.COMMON
            else each.place is ResultPlace.ARGUMENT and each.follows == param.name
        )
        for each in signature.overload.results
    )


def _is_path(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_path(node.value))
