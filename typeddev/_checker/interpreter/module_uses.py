"""Whether the code that uses a module may move it. Any use that is not known to leave it in place counts as a move."""

from __future__ import annotations

import ast

from typeddev._checker.domain.values import Function, Instance, Ref, Tensor, is_plain, unwrap
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree
from typeddev._checker.source import syntax

_GIVES_ITSELF = ("train", "eval", "requires_grad_")
_LEAVES_IN_PLACE = ("parameters", "named_parameters", "buffers", "zero_grad", "state_dict", "load_state_dict")
_ONLY_READS = ("copy.deepcopy", "torch.save", "print", "isinstance")
_TENSOR_PARTS = ("weight", "bias", "grad", "T", "shape", "device", "dtype", "training")


class Uses:
    def __init__(self, run: Run, module: Instance) -> None:
        self._symbols = run.symbols
        self._parts = module_tree.descendants(module)
        self._seen: set[tuple[ast.AST, str]] = set()

    def may_move(self, function: Function, name: str) -> bool:
        """Tell whether a function may move the module, which it knows as a variable or an attribute of that name."""
        if (function.node, name) in self._seen:
            return False
        self._seen.add((function.node, name))
        nodes = syntax.nodes([function.node])
        parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        named = (node for node in nodes if isinstance(node, (ast.Name, ast.Attribute)))
        return not all(self._is_harmless(function, use, parents) for use in named if syntax.last_name(use) == name)

    def _is_harmless(self, function: Function, use: ast.expr, parents: dict[ast.AST, ast.AST]) -> bool:
        path, parent = use, parents[use]
        while isinstance(parent, (ast.Attribute, ast.Subscript)) and parent.value is path:
            path, parent = parent, parents[parent]
        name = path.attr if isinstance(path, ast.Attribute) and path is not use else ""
        held = [unwrap(part.attrs[name]) for part in self._parts if name in part.attrs]
        if not isinstance(getattr(path, "ctx", ast.Load()), ast.Load):
            return False
        if isinstance(parent, ast.Call) and parent.func is path:
            if methods := [method for part in self._parts if part.cls and (method := part.cls.method(name))]:
                return all(self._keeps(method, 0) for method in methods)
            if name in _GIVES_ITSELF:
                return self._is_harmless(function, parent, parents)
            is_layer = bool(held) and all(getattr(each, "is_module", False) for each in held)
            return not name or is_layer or name in _LEAVES_IN_PLACE or _is_of_a_tensor(path)
        is_data = bool(held) and all(isinstance(each, Tensor) or is_plain(each) for each in held)
        if is_data or name in _TENSOR_PARTS or isinstance(parent, ast.Expr):
            return True
        if isinstance(parent, ast.keyword) and isinstance(call := parents[parent], ast.Call):
            callee = self._symbols.names.resolve(call.func, function.scope)
            names = (
                [each.arg for each in self._symbols.info(callee).outline.positional]
                if isinstance(callee, Function)
                else []
            )
            return isinstance(callee, Function) and parent.arg in names and self._keeps(callee, names.index(parent.arg))
        if not (isinstance(parent, ast.Call) and path in parent.args):
            return False
        position = parent.args.index(path)
        callee = self._symbols.names.resolve(parent.func, function.scope)
        if isinstance(callee, Function) and syntax.argument(parent, position):
            return self._keeps(callee, position)
        return isinstance(callee, Ref) and callee.name in _ONLY_READS

    def _keeps(self, function: Function, position: int) -> bool:
        """Tell whether a function leaves the module in place, if it is given it as an argument."""
        outline = self._symbols.info(function).outline
        if position >= len(outline.positional) or "super" in outline.called:
            return False
        return not self.may_move(function, outline.positional[position].arg)


def _is_of_a_tensor(method: ast.expr) -> bool:
    return isinstance(method, ast.Attribute) and syntax.last_name(method.value) in _TENSOR_PARTS
