"""One parsed file, and the facts about it that need no interpreter."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from typeddev._checker.report import WHOLE, Span
from typeddev._checker.source import digest
from typeddev._checker.values import Located

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SETS_DEFAULT = re.compile(r"set_default_(?:device|tensor_type)\(")
_DEVICE_CONTEXT = re.compile(r"with [^:\n]*device")
_HAS_TYPE_PARAMETERS = re.compile(r"(?:def|class|type) \w+\[")
_FACTORY = re.compile(
    r"\.(?:zeros|ones|empty|full|eye|arange|(?:lin|log)space|rand(?:n|int|perm)?|normal|(?:as_)?tensor|from_numpy"
    r"|\w+_(?:window|indices|mask)|(?<=torch\.)\w*Tensor|(?<=nn\.)[A-Z]\w+|r?sample)\("
)
_ARGUMENTS = re.compile(r"(?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+")
_PASSES_DEVICE = re.compile(r"device *=|\*\*[a-z_]")
_CALLED = re.compile(r"(\w+)(?:\(|, device)")


class Imported(NamedTuple):
    module: str
    level: int
    member: str  # empty for `import module`


Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Binding: TypeAlias = Imported | ast.stmt


class Unit:
    """It notes what is read of it, so that a cache can tell which edits leave an importer's report as it was.

    Reading `text` or `tree` depends on the whole file. So keep facts about the whole file here, as cached properties.
    """

    def __init__(self, path: str, text: str, tree: ast.Module, digest: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self._text = text
        self._tree = tree
        self.digest = digest
        self.size = len(text)
        self.is_installed = False
        self.asked: set[str] = set()  # global names, or WHOLE
        self.outlines: dict[ast.AST, object] = {}

    @property
    def text(self) -> str:
        self.asked.add(WHOLE)
        return self._text

    @property
    def tree(self) -> ast.Module:
        self.asked.add(WHOLE)
        return self._tree

    def bound(self, name: str) -> Sequence[Binding]:
        """What binds a global name. Star imports are under "*"."""
        self.asked.add(name)
        return self._bindings.get(name, ())

    def fingerprint(self) -> dict[str, str]:
        """A digest for each global name, of what binds it, and under WHOLE one of the facts about the whole file."""

        def spelled(binding: Binding) -> object:
            if isinstance(binding, Imported):
                return binding
            first = min(node.lineno for node in (binding, *getattr(binding, "decorator_list", ())))
            return binding.col_offset, self._lines[first - 1 : binding.end_lineno]

        public = (name for name, each in vars(Unit).items() if isinstance(each, cached_property) and name[0] != "_")
        facts = [sorted(fact) if isinstance(fact := getattr(self, name), frozenset) else fact for name in public]
        parts = {WHOLE: facts} | {name: list(map(spelled, bindings)) for name, bindings in self._bindings.items()}
        return {name: digest(ascii(part).encode())[:16] for name, part in parts.items()}

    @cached_property
    def mentions_typeddev(self) -> bool:
        return "typeddev" in self._text

    def span(self, node: Located) -> Span:
        return Span(self.path, node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0)

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    def source(self, node: ast.expr | ast.stmt, last: ast.stmt | None = None) -> str:
        """The whole lines that a node stands on, or that lead from it to `last`."""
        return "\n".join(self._lines[node.lineno - 1 : (last or node).end_lineno])

    @cached_property
    def _bindings(self) -> dict[str, list[Binding]]:
        found: dict[str, list[Binding]] = {}
        for statement in statements(self._tree.body):
            for name, binding in bound_by(statement):
                found.setdefault(name, []).append(binding)
        if "global " in self._text:
            for statement in statements(self._tree.body, deep=True):
                for name in statement.names if isinstance(statement, ast.Global) else ():
                    found.setdefault(name, []).append(statement)
        return found

    @cached_property
    def foreign_stores(self) -> frozenset[str]:
        """Attributes that this file assigns on anything but `self`."""
        stored = (target for statement in statements(self._tree.body, deep=True) for target in targets(statement))
        return frozenset(target.attr for target in stored if isinstance(target, ast.Attribute) and not on_self(target))

    @cached_property
    def type_parameters(self) -> frozenset[str]:
        """The names declared in square brackets, as Python 3.12 allows."""
        if sys.version_info < (3, 12) or not _HAS_TYPE_PARAMETERS.search(self._text):
            return frozenset()
        everything = statements(self._tree.body, deep=True)
        return frozenset(parameter.name for s in everything for parameter in getattr(s, "type_params", ()))

    @cached_property
    def omits_device(self) -> bool:
        return omits_device(self._text)

    @cached_property
    def sets_default_device(self) -> bool:
        return bool(_SETS_DEFAULT.search(self._text))

    @cached_property
    def called_under_device(self) -> frozenset[str]:
        """The names that are called, directly or not, inside a `with` block that may set the default device."""
        if not _DEVICE_CONTEXT.search(self._text):
            return frozenset()
        everything = list(statements(self._tree.body, deep=True))
        pending = [self.source(s) for s in everything if isinstance(s, ast.With) and _may_set_device(s)]
        called: set[str] = set()
        while pending:
            new = set(_CALLED.findall(pending.pop())) - called - {"__init__"}
            called |= new
            for definition in everything:
                if isinstance(definition, DEFINITIONS) and definition.name in new:
                    parts = definition.body if isinstance(definition, ast.ClassDef) else [definition]
                    pending += [self.source(part) for part in parts]
        return frozenset(called)


def omits_device(text: str) -> bool:
    """Whether some code seems to make a tensor or a layer without naming a device. Doctests do not count."""
    for match in _FACTORY.finditer(text):
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.start()].lstrip()
        arguments = _ARGUMENTS.match(text, match.end())
        if not line.startswith((">>>", "...", "#")) and not (arguments and _PASSES_DEVICE.search(arguments[0])):
            return True
    return False


def _may_set_device(statement: ast.With) -> bool:
    texts = (ast.unparse(item.context_expr) for item in statement.items)
    return any(re.fullmatch(r"(?!torch\.cuda)[\w.]*device(\(.*\))?", text) and "meta" not in text for text in texts)


def statements(body: Sequence[ast.stmt], deep: bool = False) -> Iterator[ast.stmt]:
    """In source order, through compound statements; if `deep`, through definitions too."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, ast.Match):
            pending += reversed([inner for case in statement.cases for inner in case.body])
        elif hasattr(statement, "body") and (deep or not isinstance(statement, DEFINITIONS)):
            handled = [inner for handler in getattr(statement, "handlers", ()) for inner in handler.body]
            after = [*getattr(statement, "orelse", ()), *getattr(statement, "finalbody", ())]
            pending += reversed([*statement.body, *handled, *after])


def targets(statement: ast.stmt) -> list[ast.expr]:
    """What a statement assigns to, with tuples flattened."""
    if isinstance(statement, ast.Assign):
        pending = list(statement.targets)
    elif isinstance(statement, (ast.AugAssign, ast.For)) or (isinstance(statement, ast.AnnAssign) and statement.value):
        pending = [statement.target]
    elif isinstance(statement, ast.With):
        pending = [item.optional_vars for item in statement.items if item.optional_vars]
    else:
        return []
    found = []
    while pending:
        target = pending.pop()
        if isinstance(target, (ast.Tuple, ast.List)):
            pending += target.elts
        else:
            found.append(target.value if isinstance(target, ast.Starred) else target)
    return found


def bound_by(statement: ast.stmt) -> list[tuple[str, Binding]]:
    if isinstance(statement, DEFINITIONS):
        return [(statement.name, statement)]
    if isinstance(statement, ast.Import):
        modules = [
            (alias.asname, alias.name if alias.asname else alias.name.split(".")[0]) for alias in statement.names
        ]
        return [(name or module, Imported(module, 0, "")) for name, module in modules]
    if isinstance(statement, ast.ImportFrom):
        module, level = statement.module or "", statement.level
        return [(alias.asname or alias.name, Imported(module, level, alias.name)) for alias in statement.names]
    if type(statement).__name__ == "TypeAlias":  # the `type` statement of Python 3.12
        return [(vars(statement)["name"].id, statement)]
    return [(target.id, statement) for target in targets(statement) if isinstance(target, ast.Name)]


def on_self(target: ast.Attribute) -> bool:
    return isinstance(target.value, ast.Name) and target.value.id == "self"
