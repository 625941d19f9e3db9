"""What a function's decorators and annotations say, which may depend on other files."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable
from enum import IntEnum, auto
from functools import lru_cache

from typeddev._checker.domain.annotations import ANY, Annotation
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import Function, Ref, Scope, Value
from typeddev._checker.source import outlines, syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._checker.symbols import overloads
from typeddev._checker.symbols.names import Names

_BINDINGS = {
    "staticmethod": "static",
    "classmethod": "class",
    "property": "property",
    "functools.cached_property": "property",
}
_MEMOISERS = ("functools.cached_property", "functools.lru_cache", "functools.cache")
_CONTEXT_MANAGERS = ("contextlib.contextmanager", "contextlib.asynccontextmanager")
# Decorators that leave arguments and results where they are.
_TRANSPARENT = re.compile(
    r"torch\.(no_grad|enable_grad|inference_mode|autocast|compile|compiler\..*|jit\..*|amp\..*|cuda\.amp\..*|fx\.wrap)"
    r"|torch\.autograd\.once_differentiable"
    r"|functools\.(wraps|lru_cache|cache)|abc\.abstractmethod|typing\.(overload|override|final|no_type_check)"
    r"|typeddev\.(checked|guard)|jaxtyping\.jaxtyped|(beartype\.)+beartype|typeguard\.typechecked|pytest\.mark\..*"
)


class Wrapping(IntEnum):
    """What a function's decorators do to a call."""

    KEEPS = auto()  # the arguments reach the body as they are, and so does the result the caller
    OBSCURES = auto()  # the arguments presumably reach the body, but the result may be anything
    RENAMES = auto()  # the same, except that a keyword may reach it under another name
    HIDES = auto()


def _wrapping(decorator: Value) -> Wrapping:
    if not isinstance(decorator, Function) or isinstance(decorator.node, ast.Lambda):
        return Wrapping.HIDES if isinstance(decorator, Class) else Wrapping.OBSCURES
    return _wrapping_by(decorator.scope.file, decorator.node)


@lru_cache(maxsize=16)  # a library puts a few decorators on many functions
def _wrapping_by(file: ParsedFile, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Wrapping:
    outline = outlines.of_function(file, node)
    if _is_typed_to_keep(node):
        return Wrapping.KEEPS
    definitions = [node, *(s for s in syntax.statements(node.body, deep=True) if isinstance(s, FUNCTIONS))]
    taken = {each.arg for definition in definitions for each in definition.args.args[:1]}
    calls_of_it = [call for call in outline.calls if isinstance(call.func, ast.Name) and call.func.id in taken]
    passed = [getattr(each, "value", each) for call in calls_of_it for each in (*call.args, *call.keywords)]
    statements = syntax.statements(node.body, deep=True)
    stored = [target for s in statements if not _renames(s) for target in syntax.targets(s)]
    changed = {syntax.last_name(getattr(target, "value", target)) for target in stored}
    if outline.moves or outline.is_stub or any(not isinstance(each, ast.Name) or each.id in changed for each in passed):
        return Wrapping.HIDES
    if any(map(_renames, statements)):
        return Wrapping.RENAMES
    returned = {id(s.value) for s in syntax.statements(node.body, deep=True) if isinstance(s, ast.Return)}
    returned |= _kept_results(node)
    gives_back = any(
        getattr(s.value, "id", "") in taken
        for s in syntax.statements(node.body, deep=True)
        if isinstance(s, ast.Return)
    )
    is_direct = all(id(call) in returned for call in calls_of_it) and (calls_of_it or gives_back)
    return Wrapping.KEEPS if is_direct else Wrapping.OBSCURES


def _renames(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Subscript(ast.Name(target))], ast.Call(ast.Attribute(ast.Name(source), "pop"))):
            return source == target
    return False


def _kept_results(decorator: ast.FunctionDef | ast.AsyncFunctionDef) -> set[int]:
    """Return the expressions whose value goes into a variable that is used for nothing but to be returned."""
    inside = syntax.statements(decorator.body, deep=True)
    uses = Counter(node.id for node in syntax.nodes(decorator.body) if isinstance(node, ast.Name))
    returned = {s.value.id for s in inside if isinstance(s, ast.Return) and isinstance(s.value, ast.Name)}
    assigned = ((getattr(s.targets[0], "id", ""), s.value) for s in inside if isinstance(s, ast.Assign))
    return {id(value) for name, value in assigned if name in returned and uses[name] == 2}


def gives_back_its_argument(function: Function) -> bool:
    """Tell whether its signature says that it returns a callable like the one that it is given."""
    node = function.node
    given = node.args.args[0].annotation if len(node.args.args) == 1 else None
    result = getattr(node, "returns", None)
    is_same = given is not None and result is not None and ast.dump(given) == ast.dump(result)
    return is_same and not isinstance(node, ast.Lambda) and _is_typed_to_keep(node)


def _is_typed_to_keep(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Tell whether a decorator's type keeps a signature, as `(f: F) -> F` and a returned `Callable[[F], F]` do.

    A bare `Callable` keeps nothing.
    """
    given, result = node.args.args[0].annotation if node.args.args else None, node.returns
    parts: list[ast.expr] = getattr(getattr(result, "slice", None), "elts", [])
    if len(parts) == 2 and isinstance(parts[0], ast.List) and len(parts[0].elts) == 1:
        given, result = parts[0].elts[0], parts[1]
    if given is None or result is None or ast.dump(given) != ast.dump(result):
        return False
    is_open = any(isinstance(each, ast.Constant) and each.value is Ellipsis for each in syntax.nodes([given]))
    return not is_open and syntax.last_name(given) not in ("Callable", "Any")


class FunctionInfo:
    def __init__(self, function: Function, names: Names, read: Callable[[ast.expr, Scope], Annotation]) -> None:
        node, scope = function.node, function.scope
        self.outline = outline = outlines.of_function(scope.file, node)
        everything = [*outline.named, *filter(None, (node.args.vararg, node.args.kwarg))]
        written = {each.arg: each.annotation for each in everything} | {"return": getattr(node, "returns", None)}
        given = {name: read(annotation, scope) for name, annotation in written.items() if annotation}
        # Of the parameters, and of "return".
        self.annotations = {name: annotation for name, annotation in given.items() if annotation is not ANY}
        self.has_contract = any(annotation.is_contract for annotation in self.annotations.values())
        self.overloads = overloads.of(function, names)

        self.inherited: set[str] = set()  # the annotations that come from an overridden method
        self.is_memoised = False
        self.binding = ""
        self.wrapping = Wrapping.KEEPS
        for decorator in reversed(getattr(node, "decorator_list", ())):
            if isinstance(decorator, ast.Attribute) and decorator.attr == "setter":
                continue
            value = names.resolve(decorator.func if isinstance(decorator, ast.Call) else decorator, scope)
            name = value.name if isinstance(value, Ref) else ""
            self.binding = _BINDINGS.get(name, self.binding)
            self.is_memoised |= name in _MEMOISERS
            is_declared = self.has_contract and name in _CONTEXT_MANAGERS
            if name not in _BINDINGS and not _TRANSPARENT.fullmatch(name) and not is_declared:
                self.wrapping = max(self.wrapping, _wrapping(value))
