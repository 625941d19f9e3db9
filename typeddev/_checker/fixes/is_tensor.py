"""Prove that an expression is a tensor in every run, whoever calls its function and whatever subclass there is.

An obligation tells of one path, on which an argument is presumed to be a tensor. A fix that calls `.to()` or reads
`.device` must hold on the others too, where it may be a number or a NumPy array.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from typeddev._checker.fixes import operands
from typeddev._checker.fixes.surroundings import Assignment, Surroundings
from typeddev._checker.source import ancestors, syntax
from typeddev._checker.source.ancestors import Chain
from typeddev._rules.model import Kind, Param, Role

MAX_STEPS = 400
_PARAMETERS = frozenset({"torch.nn.Parameter", "torch.nn.parameter.Parameter", "torch.nn.Buffer"})
_TYPES = _PARAMETERS | {f"torch.{kind}Tensor" for kind in ("", "Float", "Half", "Long", "Int", "Bool", "Byte")}
# Numbers, NumPy arrays, Python's containers and modules have none of these.
_ONLY_TENSORS = """unsqueeze permute expand expand_as view_as type_as contiguous detach size dim clamp long masked_fill
numel masked_fill_ scatter_ scatter_add scatter_add_ index_add_ index_copy_
new_zeros new_ones new_full new_empty new_tensor"""
_METHODS = frozenset(_ONLY_TENSORS.split())
_RESHAPING = frozenset({"view", "reshape", "squeeze", "transpose", "flatten"})
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class IsTensor:
    """Tells whether expressions are tensors in every run, at the operation to which `chain` leads."""

    def __init__(self, around: Surroundings, chain: Chain, *, trusts_annotations: bool = True) -> None:
        self._around = around
        self._chain = chain
        self._trusts_annotations = trusts_annotations
        self._steps = MAX_STEPS
        self._assumed: set[ast.expr] = set()  # being proved; in a loop, a variable may be made from itself
        # A run in which one of these is no tensor fails here anyway, unless the code catches that.
        is_caught = any(isinstance(node, (ast.Try, ast.TryStar)) and node.handlers for node in chain)
        self._demanded: set[ast.expr] = set()
        if not is_caught:
            demanded = set(self._demands(chain[-1]))
            names = {each.id for each in demanded if isinstance(each, ast.Name) and not around.is_shared(each.id)}
            again = (each for each in _always_evaluated(chain[-1]) if isinstance(each, ast.Name) and each.id in names)
            self._demanded = demanded.union(again)

    def __call__(self, node: ast.expr) -> bool:
        self._steps -= 1
        if node in self._demanded or node in self._assumed:
            return True
        self._assumed.add(node)
        try:
            return self._steps > 0 and self._is_tensor(node)
        finally:
            self._assumed.remove(node)

    def has_device(self, node: ast.expr) -> bool:
        """Tell whether a fix may read the expression's `.device`."""
        return self._is_repeatable(node) and self(node)

    def _is_repeatable(self, node: ast.expr) -> bool:
        """Tell whether evaluating it once more, a little earlier or later, changes nothing."""
        if isinstance(node, ast.Name):
            return not self._around.is_shared(node.id)
        if not (isinstance(node, ast.Attribute) and syntax.on_self(node)) or self._around.defines(node.attr):
            return False
        return bool(self._around.attribute_stores(node.attr)) or self._is_buffer(node)

    def _is_tensor(self, node: ast.expr) -> bool:
        match node:
            case ast.Name():
                return self._variable(node)
            case ast.Attribute(owner, name) if name in operands.VIEWS and not syntax.on_self(node):
                return self(owner)
            case ast.Attribute():
                return syntax.on_self(node) and self._attribute(node)
            case ast.Subscript(inner) | ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), inner):
                return self(inner)
            case ast.BinOp(left, _, right) | ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                return self(left) or self(right)
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):  # `tensor == None` is False
                return self(left) and (type(getattr(right, "value", None)) in (int, float) or self(right))
            case ast.IfExp(_, body, otherwise):
                return self(body) and self(otherwise)
            case ast.Call():
                return self._around.dotted(node.func) in _TYPES or self._results(node) == {(Kind.TENSOR,)}
        return False

    def _signatures(self, call: ast.Call) -> list[operands.Signature]:
        """Bind a call to its overloads, but only if it is certain to be torch's."""
        found, receiver = operands.signatures(self._around, call), syntax.receiver(call)
        if not found or receiver is None or self._around.dotted(call.func):
            return found
        return found if syntax.last_name(call) in _METHODS or self(receiver) else []

    def _results(self, call: ast.Call) -> set[tuple[Kind, ...]]:
        return {tuple(result.kind for result in each.overload.results) for each in self._signatures(call)}

    def _demands(self, root: ast.AST) -> Iterator[ast.expr]:
        """Yield the expressions that must be tensors if the evaluation of `root` is to succeed."""
        for call in _always_evaluated(root):
            if isinstance(call, ast.Call) and (fitting := self._signatures(call)):
                for node in set.intersection(*(set(_tensors_only(each)) for each in fitting)):
                    yield from self._with_sources(node)

    def _with_sources(self, node: ast.expr) -> Iterator[ast.expr]:
        """Yield an expression and those that it shows to be tensors too.

        Only a tensor gives a tensor when it is reshaped, or sliced along several dimensions.
        """
        yield node
        match node:
            case ast.Subscript(inner, ast.Tuple(parts)) if any(isinstance(each, ast.Slice) for each in parts):
                yield from self._with_sources(inner)
            case ast.Call(ast.Attribute(inner, name), given) if name in _RESHAPING:
                if all(map(syntax.is_literal, given)) and not self._around.dotted(inner):
                    yield from self._with_sources(inner)

    def _attribute(self, node: ast.Attribute) -> bool:
        """Tell whether an attribute surely holds a tensor.

        A subclass or a user may put anything in a plain attribute. A module refuses that for what is registered.
        """
        stores = self._around.attribute_stores(node.attr)
        if self._is_buffer(node):
            return all(each.value and self._holds_tensor(each) for each in stores)
        owner = self._class_of(node)
        own = self._around.stores(owner).get(f".{node.attr}") if owner else None
        if not (owner and own) or self._around.defines(node.attr):
            return False
        fields = (each for each in owner.body if isinstance(each, ast.AnnAssign) and not each.value)
        annotations = [each.annotation for each in own]
        annotations += [each.annotation for each in fields if _is_name(each.target, node.attr)]
        is_declared = any(each and self._declares_tensor(each) for each in annotations)
        is_registered = all(self._around.dotted(getattr(each.value, "func", node)) in _PARAMETERS for each in stores)
        return is_registered or (is_declared and all(map(self._holds_tensor, stores)))

    def _chain_to(self, node: ast.expr) -> Chain:
        """Find a node in the file. One that a fix has yet to write stands inside the operation."""
        return self._around.chain(node) or (*self._chain, node)

    def _class_of(self, node: ast.expr) -> ast.ClassDef | None:
        return next((each for each in reversed(self._chain_to(node)) if isinstance(each, ast.ClassDef)), None)

    def _is_buffer(self, node: ast.Attribute) -> bool:
        owner = self._class_of(node)
        statements = syntax.statements(owner.body, deep=True) if owner else ()
        calls = (each.value for each in statements if isinstance(each, ast.Expr))
        registering = (call for call in calls if syntax.last_name(call) == "register_buffer")
        given = [syntax.argument(c, 1) for c in registering if getattr(syntax.argument(c, 0), "value", "") == node.attr]
        return bool(given) and all(each is not None and self(each) for each in given)

    def _variable(self, node: ast.Name) -> bool:
        """Walk back through the statements that lead here, until each path has bound it or used it as a tensor."""
        chain, name = self._chain_to(node), node.id
        if self._around.is_shared(name):
            return False
        for child, parent in pairwise(reversed(chain)):
            if isinstance(parent, (ast.Lambda, ast.ClassDef)):
                return False
            if (found := self._after(ancestors.earlier(child, parent), name)) is not None:
                return found
            if isinstance(parent, syntax.FUNCTIONS):
                return isinstance(child, ast.stmt) and self._parameter(parent.args, name)
            if isinstance(parent, ast.If) and child in parent.body and self._is_tested(parent.test, name):
                return True
            if not self._keeps(_rebinding(parent), name):
                return False
        return False

    def _after(self, block: Sequence[ast.stmt], name: str) -> bool | None:
        """Tell whether a block leaves a tensor in the variable. None means that this depends on what came before."""
        for statement in reversed(block):
            self._steps -= 1
            if self._steps <= 0:
                return False
            if isinstance(statement, ast.If):
                found = {self._after(statement.body, name), self._after(statement.orelse, name)}
                if False in found or found == {True}:
                    return False not in found
                if self._is_used_as_tensor(statement.test, name):
                    return True
            elif not self._keeps([statement], name):
                return False
            elif isinstance(statement, _SIMPLE) and (
                name in self._around.stores(statement) or self._is_used_as_tensor(statement, name)
            ):
                return True
        return None

    def _is_used_as_tensor(self, statement: ast.AST, name: str) -> bool:
        if not any(_is_name(each, name) for each in syntax.nodes([statement])):
            return False
        return any(_is_name(each, name) for each in self._demands(statement))

    def _keeps(self, nodes: Iterable[ast.AST], name: str) -> bool:
        return all(self._holds_tensor(each) for node in nodes for each in self._around.stores(node).get(name, ()))

    def _holds_tensor(self, store: Assignment) -> bool:
        if store.value is None or (syntax.is_literal(store.value)):
            return False
        if store.is_unpacked and isinstance(store.value, ast.Call) and (results := self._results(store.value)):
            return all(kind in (Kind.TENSOR, Kind.TENSORS) for each in results for kind in each)
        return bool(store.annotation and self._declares_tensor(store.annotation)) or self(store.value)

    def _is_tested(self, test: ast.expr, name: str) -> bool:
        match test:
            case ast.BoolOp(ast.And(), tests):
                return any(self._is_tested(each, name) for each in tests)
            case ast.Call(ast.Name("isinstance"), [tested, kind]):
                return _is_name(tested, name) and self._around.dotted(kind) in _TYPES
            case ast.Call(function, [tested]):
                return _is_name(tested, name) and self._around.dotted(function) == "torch.is_tensor"
        return False

    def _parameter(self, arguments: ast.arguments, name: str) -> bool:
        positional = [*arguments.posonlyargs, *arguments.args]
        defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
        for parameter, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True):
            if parameter.arg == name and parameter.annotation and default is None:
                return self._declares_tensor(parameter.annotation)
        return False

    def _declares_tensor(self, annotation: ast.expr) -> bool:
        if not self._trusts_annotations:
            return False
        if not isinstance(annotation, ast.Subscript):
            return self._around.dotted(annotation) in (*_TYPES, "typeddev.Tensor")
        if self._around.dotted(annotation.value).startswith("jaxtyping.") and isinstance(annotation.slice, ast.Tuple):
            return any(map(self._declares_tensor, annotation.slice.elts[:1]))
        return self._declares_tensor(annotation.value)


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _rebinding(parent: ast.AST) -> Sequence[ast.AST]:
    """Return the parts of a node that may have run before a child of it does, other than the child's own block."""
    if isinstance(parent, (ast.With, ast.AsyncWith)):
        return parent.items
    is_passive = isinstance(parent, (ast.If, ast.Module, ast.expr, ast.keyword, *_SIMPLE))
    return () if is_passive and not isinstance(parent, _COMPREHENSIONS) else [parent]


def _always_evaluated(root: ast.AST) -> Iterator[ast.AST]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        is_chained = isinstance(node, ast.Compare) and len(node.ops) > 1
        if not (is_chained or isinstance(node, (ast.IfExp, ast.BoolOp, *ancestors.SCOPES, *_COMPREHENSIONS))):
            pending += ast.iter_child_nodes(node)


def _tensors_only(signature: operands.Signature) -> Iterator[ast.expr]:
    for node, param in () if signature.updates_statistics else signature.arguments:
        if _refuses_the_rest(param, signature.overload.params):
            is_display = isinstance(node, (ast.List, ast.Tuple))
            yield from getattr(node, "elts", ()) if param.many else () if is_display else (node,)


def _refuses_the_rest(param: Param, params: Sequence[Param]) -> bool:
    """Tell whether a parameter takes only tensors.

    Other roles take numbers too, and a later parameter may take None without having a default.
    """
    is_leading = param in params[:2] or param.name in ("index", "src", "source")
    return param.name == "self" or (param.role is Role.SAME and is_leading and not param.optional)
