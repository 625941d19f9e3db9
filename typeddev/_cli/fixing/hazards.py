"""Signs that a cure could break a program on a path that the checker did not follow, or only hide its finding.

Each function takes the node to be changed, last in a chain of all that enclose it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

Chain = Sequence[ast.AST]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LITERALS = (ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.JoinedStr, ast.Lambda)
_CONVERSIONS = re.compile(r"to|cuda|cpu|xpu|pin_memory|contiguous|type|float|double|half|bfloat16|long|int|bool")
_TYPE_TESTS = re.compile(r"isinstance|hasattr|(\w+\.)?is_tensor")
# Also as jaxtyping spells it, with the shape in a string.
_TENSOR = re.compile(r"""['"]?[\w.]*(Tensor|Scalar|\[[\w.]*Tensor(\[.*\])?, ['"].*\])(\[.*\])?['"]?""")


def of_adding_device(chain: Chain, device: str) -> bool:
    call = chain[-1]
    assert isinstance(call, ast.Call)
    # These must be on the result's device or the CPU, and "**" may bring any of them, or a second device.
    if any(keyword.arg in ("generator", "pin_memory", "out", None) for keyword in call.keywords):
        return True
    name, _, attribute = device.partition(".")
    return attribute == "device" and name != "self" and _may_lack_device(name, chain)


def _may_lack_device(name: str, chain: Chain) -> bool:
    """Whether a variable that held a tensor on the path followed may hold None or a number on another."""
    scope = _scope(chain)
    parameter = _parameters(scope).get(name)
    is_union = parameter and parameter.annotation and re.search(r"Optional|Union|\|", ast.unparse(parameter.annotation))
    if is_union or any(_tests_type(node, name) for node in ast.walk(scope)) or any(_constant_defaults(scope, name)):
        return not _is_used_as_tensor_before(name, chain)
    if parameter is None or _is_annotated_tensor(parameter) or any(_reads(node, name) for node in ast.walk(scope)):
        return False
    # In `scale * x + ...`, either one may be a number.
    sums = (_operands(node) for node in ast.walk(scope) if isinstance(node, ast.BinOp))
    others = _parameters(scope).keys() - {name, "self"}
    is_input = getattr(scope, "name", "") == "forward" and list(_parameters(scope)).index(name) == 1
    return not is_input and any(name in operands and operands & others for operands in sums)


def _operands(node: ast.expr) -> set[str]:
    if isinstance(node, ast.BinOp):
        return _operands(node.left) | _operands(node.right)
    return {node.id} if isinstance(node, ast.Name) else set()


def _tests_type(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Compare):
        return _is_name(node.left, name) and isinstance(node.ops[0], ast.Is | ast.IsNot)
    if isinstance(node, ast.Call) and node.args and _is_name(node.args[0], name):
        return bool(_TYPE_TESTS.fullmatch(ast.unparse(node.func)))
    return False


def _constant_defaults(scope: ast.AST, name: str) -> Iterator[bool]:
    if isinstance(scope, _FUNCTIONS):
        arguments = scope.args
        positional = zip([*arguments.posonlyargs, *arguments.args][::-1], arguments.defaults[::-1], strict=False)
        for parameter, default in [*positional, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]:
            yield parameter.arg == name and isinstance(default, ast.Constant)


def _is_used_as_tensor_before(name: str, chain: Chain) -> bool:
    """Whether the factory's own arguments, or a plain statement on the way to it, read an attribute of the name."""
    plain = (each for each in _earlier(chain) if isinstance(each, ast.Assign | ast.AnnAssign | ast.Expr))
    certain = (each for each in plain if not any(isinstance(n, ast.IfExp | ast.BoolOp) for n in ast.walk(each)))
    return any(_reads(node, name) for each in (chain[-1], *certain) for node in ast.walk(each))


def of_keeping_result(chain: Chain) -> bool:
    statement = chain[-1]
    assert isinstance(statement, ast.Expr)
    target = statement.value
    while isinstance(target, ast.Call) and isinstance(target.func, ast.Attribute):
        if not _CONVERSIONS.fullmatch(target.func.attr):  # the result is another value, not the same one moved
            return True
        target = target.func.value
    if isinstance(target, ast.Name):
        return _cannot_rebind(target.id, chain)
    if isinstance(target, ast.Subscript):  # a tuple's item cannot be assigned, and a tensor's stays where it is
        keys = (ast.unparse(target.value) + ending for ending in ("", ".keys()"))
        loops = {ast.unparse(n.iter) for n in chain if isinstance(n, ast.For) and _same(n.target, target.slice)}
        return not isinstance(getattr(target.slice, "value", None), str) and loops.isdisjoint(keys)
    # Anything but an attribute that the class assigns itself may be a property, or a field of a frozen record.
    owner = _owner(chain)
    if not (isinstance(target, ast.Attribute) and _is_name(target.value, "self") and owner):
        return True
    values = [value for _, value in _stores(owner, target)]
    return not values or any(map(_is_trained, values))


def _cannot_rebind(name: str, chain: Chain) -> bool:
    scope, statement = _scope(chain), chain[-1]
    assert isinstance(statement, ast.stmt)
    if any(_is_trained(value) for _, value in _stores(scope, ast.Name(name))):
        return True
    own = list(_own_nodes(scope))
    is_shared = any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in own)
    is_stored = any(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in own)
    if isinstance(scope, _FUNCTIONS) and not (is_shared or is_stored or name in _parameters(scope)):
        return True  # the assignment would make it a local, which is then unbound
    # If nothing reads the new value, the move was meant for the caller's tensor, or for the list that is looped over.
    loop = next((n for n in reversed(chain) if isinstance(n, ast.For) and _names(n.target, name)), None)
    reach = loop or (scope if name in _parameters(scope) else None)
    end = (statement.end_lineno or 0, statement.end_col_offset or 0)
    return reach is not None and not any(
        isinstance(node, ast.Name) and node.id == name and (node.lineno, node.col_offset) >= end
        for node in ast.walk(reach)
    )


def of_registering(chain: Chain, target: ast.Attribute) -> bool:
    """`register_buffer` raises before `Module.__init__`, and when a plain attribute has the name already."""
    statement, function, owner, name = chain[-1], _scope(chain), _owner(chain), target.attr
    if not isinstance(function, ast.FunctionDef) or owner is None:
        return True
    if name.startswith("__"):  # a private name is mangled; a string is not
        return True
    constructors = (n for n in ast.walk(function) if isinstance(n, ast.Attribute) and n.attr == "__init__")
    if any(call.lineno > target.lineno for call in constructors):
        return True
    if any(_names(each, name) for each in owner.body if getattr(each, "value", None)):
        return True
    earlier = [*_earlier(chain), *(owner.body if function.name != "__init__" else ())]
    if any(store is not statement for each in earlier for store, _ in _stores(each, target)):
        return True
    # A buffer takes only tensors and None, then and ever after.
    return any(
        _is_trained(value) or _may_be_no_tensor(value, method, chain[0], set())
        for method in owner.body
        for _, value in _stores(method, target)
    )


def _may_be_no_tensor(value: ast.expr | None, scope: ast.AST, module: ast.AST, seen: set[ast.AST]) -> bool:
    """Whether the code shows a way for it to be neither a tensor nor None. Other files are given the benefit."""
    if value is None or value in seen:
        return False
    seen.add(value)

    def each(values: Sequence[ast.expr | None], within: ast.AST = scope) -> Iterator[bool]:
        return (_may_be_no_tensor(one, within, module, seen) for one in values)

    match value:
        case ast.Constant(constant):
            return constant is not None
        case ast.IfExp(_, body, otherwise):
            return any(each([body, otherwise]))
        case ast.BoolOp(_, values):
            return any(each(values))
        case ast.BinOp(left, _, right):
            return all(each([left, right]))
        case ast.UnaryOp(_, inner) | ast.Attribute(inner) | ast.Subscript(inner):
            return not _is_name(inner, "self") and any(each([inner]))
        case ast.Name(name):
            parameter = _parameters(scope).get(name)
            assigned = [stored for _, stored in _stores(scope, value)]
            return (parameter is not None and not _is_annotated_tensor(parameter)) or any(each(assigned))
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            if name[0].isupper() or name in ("item", "tolist", "numpy"):
                return not name.endswith(("Tensor", "Variable"))
            callees = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef) and node.name == name)
            return any(
                any(each([node.value for node in _own_nodes(callee) if isinstance(node, ast.Return)], callee))
                for callee in callees
            )
    return isinstance(value, _LITERALS)


def _is_trained(value: ast.expr | None) -> bool:
    """Moved, it would be no leaf, and an optimizer would refuse it."""
    return value is not None and bool(re.search(r"requires_grad(=True|_\((True)?\))|Parameter\(", ast.unparse(value)))


def _stores(within: ast.AST, target: ast.expr) -> Iterator[tuple[ast.stmt, ast.expr | None]]:
    """Each statement that assigns the target, with the value unless that is unpacked or combined."""
    for node in ast.walk(within):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value is not None:
            for stored in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if _same(stored, target):
                    yield node, None if isinstance(node, ast.AugAssign) else node.value
                elif isinstance(stored, ast.Tuple | ast.List) and any(_same(each, target) for each in stored.elts):
                    yield node, None


def _earlier(chain: Chain) -> Iterator[ast.AST]:
    """The statements before this one, in each block of the function around it."""
    for parent, child in pairwise(chain[chain.index(_scope(chain)) :]):
        for _, block in ast.iter_fields(parent):
            if isinstance(child, ast.stmt) and isinstance(block, list) and child in block:
                yield from block[: block.index(child)]


def _scope(chain: Chain) -> ast.AST:
    return next((node for node in reversed(chain) if isinstance(node, _FUNCTIONS)), chain[0])


def _owner(chain: Chain) -> ast.ClassDef | None:
    return next((node for node in reversed(chain) if isinstance(node, ast.ClassDef)), None)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            pending += ast.iter_child_nodes(node)


def _parameters(scope: ast.AST) -> dict[str, ast.arg]:
    if not isinstance(scope, _FUNCTIONS):
        return {}
    return {each.arg: each for each in (*scope.args.posonlyargs, *scope.args.args, *scope.args.kwonlyargs)}


def _is_annotated_tensor(parameter: ast.arg) -> bool:
    return parameter.annotation is not None and bool(_TENSOR.fullmatch(ast.unparse(parameter.annotation)))


def _reads(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and _is_name(node.value, name)


def _names(node: ast.AST, name: str) -> bool:
    return any(_is_name(each, name) for each in ast.walk(node))


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _same(first: ast.expr, second: ast.expr) -> bool:
    return type(first) is type(second) and ast.unparse(first) == ast.unparse(second)
