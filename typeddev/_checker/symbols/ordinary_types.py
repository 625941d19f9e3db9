"""Types that hold no tensor, in the standard library and in installed packages, and those packages' modules."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable
from typing import TypeAlias

from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.values import Namespace, Ref, Value
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FUNCTIONS, Imported
from typeddev._checker.symbols.imports import Imports

MAX_DEPTH = 12
_PLAIN = re.compile(
    r"str|bytes|bytearray|complex|range|typing\.(TextIO|BinaryIO|LiteralString)|random\.Random|numbers\.\w+"
    r"|(argparse|pathlib|os|datetime|logging|re|decimal|fractions|uuid|io|enum)\.[A-Za-z]\w*"
)
_SCALARS = frozenset({"int", "float", "bool", "str", "bytes"})
_GENERICS = frozenset({"list", "tuple", "set", "dict", "List", "Tuple", "Set", "Dict", "Optional", "Union", "Sequence"})
# What can hand out objects that it was not given in the same call: it loads, shares or looks them up.
_HANDS_OUT = re.compile(
    r"(_?pickle|shelve|marshal|copy|copyreg|queue|multiprocessing|concurrent|asyncio|threading|contextvars|weakref|gc"
    r"|importlib|runpy|pkgutil|pydoc|inspect|ctypes|unittest|types|typing|functools|operator|dataclasses|contextlib"
    r"|collections|code|xmlrpc)\..*|sys\.(modules|_getframe).*"
)
_MAY_HOLD_ARRAYS = re.compile(r"torch|numpy|pickle")
_Definition: TypeAlias = tuple[ParsedFile, ast.stmt]


def is_plain(declared: Value) -> bool:
    """Tell whether a type is an enum, or one of the standard library's that hold no tensor."""
    if isinstance(declared, Class):
        return any(base.startswith("enum.") for base in declared.library_bases)
    return isinstance(declared, Ref) and _PLAIN.fullmatch(declared.name) is not None


def gives_only_what_it_gets(name: str) -> bool:
    """Tell whether a name is the standard library's, and yields no tensor unless it is given one."""
    is_standard = "." in name and name.partition(".")[0] in sys.stdlib_module_names
    return (is_standard and not _HANDS_OUT.fullmatch(name)) or name in ("open", "bytes", "complex", "bin", "hex")


def is_installed_plain(imports: Imports, user: ParsedFile, dotted: str) -> bool:
    """Tell whether an installed class holds no tensor, or an installed function declares a result that holds none."""
    library = _Library(imports, imports.module)
    return library.is_plain(library.installed(user, dotted), 0)


def is_installed_module(imports: Imports, user: ParsedFile, dotted: str) -> bool:
    """Tell whether an installed class derives from `nn.Module` and from nothing else."""
    library = _Library(imports, imports.source_of)
    return library.is_module(library.installed(user, dotted), 0)


class _Library:
    """A reader of the types that installed packages declare.

    It reads only the files on the way from a name to its definition.
    """

    def __init__(self, imports: Imports, module: Callable[[ParsedFile, str, int], Value]) -> None:
        self._imports = imports
        self._module = module

    def installed(self, user: ParsedFile, dotted: str) -> _Definition | None:
        top, *path = dotted.split(".")
        package = self._module(user, top, 0) if top and path else None
        return self.find(package, path, 0) if isinstance(package, Namespace) and package.is_installed else None

    def find(self, module: Value, path: list[str], depth: int) -> _Definition | None:
        if not (isinstance(module, Namespace) and path) or depth > MAX_DEPTH:
            return None
        if path[1:] and (inner := self._imports.submodule(module, path[0])):
            return self.find(inner, path[1:], depth + 1)
        file = self._imports.declarations(module)
        return self._in_file(file, path, depth) if file else None

    def _in_file(self, file: ParsedFile, path: list[str], depth: int) -> _Definition | None:
        bindings = file.bound(path[0])
        if len(bindings) != 1:  # such as overloads
            return None
        if isinstance(binding := bindings[0], Imported):
            module = self._module(file, binding.module, binding.level)
            return self.find(module, [*filter(None, [binding.member]), *path[1:]], depth + 1)
        return (file, binding) if isinstance(binding, ast.stmt) and not path[1:] else None

    def is_plain(self, definition: _Definition | None, depth: int) -> bool:
        if definition is None or depth > MAX_DEPTH:
            return False
        file, node = definition
        if isinstance(node, FUNCTIONS):
            return self._is_plain_type(file, node.returns, depth + 1)
        if not isinstance(node, ast.ClassDef) or _MAY_HOLD_ARRAYS.search(self._imported_by(file)):
            return False
        public = (each for each in node.body if isinstance(each, FUNCTIONS) and not re.match(r"_[^_]", each.name))
        results = [each.returns for each in public if each.name != "__init__"]
        is_typed = all(each and not re.search(r"\b(Any|object)\b", ast.unparse(each)) for each in results)
        return is_typed and all(self._is_plain_type(file, base, depth + 1) for base in node.bases)

    def is_module(self, definition: _Definition | None, depth: int) -> bool:
        file, node = definition or (None, None)
        if file is None or not isinstance(node, ast.ClassDef) or len(node.bases) != 1 or depth > MAX_DEPTH:
            return False
        head, *path = ast.unparse(node.bases[0]).split(".")
        imported = (each for each in file.bound(head) if isinstance(each, Imported))
        if any(".".join(filter(None, (each.module, each.member, *path))) == "torch.nn.Module" for each in imported):
            return True
        return self.is_module(self._in_file(file, [head, *path], depth), depth + 1)

    def _imported_by(self, file: ParsedFile) -> str:
        found = syntax.statements(file.tree.body)
        return " ".join(ast.unparse(each) for each in found if isinstance(each, (ast.Import, ast.ImportFrom)))

    def _is_plain_type(self, file: ParsedFile, node: ast.expr | None, depth: int) -> bool:
        parts: list[ast.expr]
        if isinstance(node, ast.BinOp):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Subscript) and syntax.last_name(node.value) in _GENERICS:
            parts = getattr(node.slice, "elts", [node.slice])
        elif isinstance(node, ast.Constant) and not isinstance(node.value, str):
            return True
        elif isinstance(node, (ast.Name, ast.Attribute, ast.Constant)):
            name = ast.unparse(node).strip("'")
            return name in _SCALARS or self.is_plain(self._in_file(file, name.split("."), depth), depth)
        else:
            return False
        return all(self._is_plain_type(file, part, depth) for part in parts)
