"""How a file can spell the names that annotations need, and the imports that it then lacks."""

from __future__ import annotations

import ast
import itertools
import re
import sys
from collections.abc import Iterator, Sequence

from typeddev._checker.driver.inference import plain
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._cli.fixing.edits import Edit
from typeddev._cli.workspace.document import Document

_TYPING = ("Generic", "Optional", "Union", "List", "Tuple")
_BUILTINS = {"list": "List", "tuple": "Tuple"}
_NUMBERS = ("int", "float")
_TYPE_COMMENT = re.compile(r"#\s*type:(?!\s*ignore\b)(.*)")
_Import = ast.Import | ast.ImportFrom


class Imports:
    """No name that the file uses changes its meaning, save a `Tensor` that stands in signatures alone."""

    def __init__(self, document: Document, tree: ast.Module, first_use: int, is_star_imported: bool) -> None:
        """`first_use` is a line. New names in a file that others import with `*` could hide names of theirs."""
        self._document, self._tree, self._is_star_imported = document, tree, is_star_imported
        self._before = [each for each in tree.body if (each.end_lineno or 0) < first_use]
        self._imports = [each for each in self._before if isinstance(each, _Import)]
        self._bindings = [name for node in ast.walk(tree) for name in _bound(node)]
        # A type comment may name what the file never imports, and mypy would then begin to hold callers to it.
        self._commented = set(re.findall(r"\w+", " ".join(_TYPE_COMMENT.findall(document.text))))
        used = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        self._taken = {*self._bindings, *self._commented, *used}
        self._members: dict[str, set[str]] = {"typing": set(), "typeddev": set()}
        self._modules: dict[str, str] = {}
        self._replaced: ast.ImportFrom | None = None

    def spell(self, name: str) -> str:
        if name in _NUMBERS:
            return name
        if name in _BUILTINS:
            is_free = name not in self._bindings and not self._imported("typing", _BUILTINS[name])
            return name if is_free else self.spell(_BUILTINS[name])
        module = "typing" if name in _TYPING else "typeddev"
        if alias := self._imported(module, name):
            return alias
        if alias := self._imported(module):
            return f"{alias}.{name}"
        is_shared = self._is_star_imported and name in ("Tensor", "Scalar", "Device")
        if not is_shared and (name not in self._taken or (name == "Tensor" and self._take_over_tensor())):
            self._members[module].add(name)
            return name
        wanted = itertools.chain(["td"] * (module == "typeddev"), (module + "_" * n for n in itertools.count()))
        return f"{self._modules.setdefault(module, next(each for each in wanted if each not in self._taken))}.{name}"

    def _imported(self, module: str, member: str = "") -> str | None:
        for statement in self._imports:
            for alias in statement.names:
                name = alias.asname or alias.name
                if isinstance(statement, ast.ImportFrom):
                    is_it = (statement.module, statement.level, alias.name) == (module, 0, member)
                else:
                    is_it = not member and alias.name == module
                if is_it and self._bindings.count(name) == 1:
                    return name
        return None

    def _take_over_tensor(self) -> bool:
        """Whether torch's `Tensor` can give way to typeddev's, which means the same in a signature."""
        if self._replaced:
            return True
        if "Tensor" in self._commented:
            return False
        functions = [node for node in ast.walk(self._tree) if isinstance(node, FUNCTIONS) and not node.decorator_list]
        parameters = [node for each in functions for node in ast.walk(each.args) if isinstance(node, ast.arg)]
        written = [*(each.annotation for each in parameters), *(each.returns for each in functions)]
        harmless = {node for annotation in written if annotation for node in ast.walk(annotation)}
        spelled = (node for node in ast.walk(self._tree) if isinstance(node, ast.expr) and node not in harmless)
        if self._imported("torch", "Tensor") != "Tensor" or any(
            isinstance(name := plain.opened(node), ast.Name) and name.id == "Tensor" for node in spelled
        ):
            return False
        statement = next(s for s in self._imports if isinstance(s, ast.ImportFrom) and "Tensor" in _names(s))
        self._replaced = statement if self._is_alone(statement) and statement.lineno == statement.end_lineno else None
        return self._replaced is not None

    def edits(self) -> list[Edit]:
        """For the names that have been spelled."""
        found: list[Edit] = []
        lines: dict[str, list[str]] = {}
        for module, members in self._members.items():
            alias = self._modules.get(module)
            lines[module] = [f"import {module}" + f" as {alias}" * (alias != module)] if alias else []
            if members and (statement := self._extensible(module)):
                found.append(self._relisted(statement, sorted({*_names(statement), *members}, key=_order)))
            elif members:
                lines[module].append(f"from {module} import {', '.join(sorted(members))}")
        if self._replaced and (kept := [name for name in _names(self._replaced) if name != "Tensor"]):
            found.append(self._relisted(self._replaced, kept))
        elif self._replaced:
            new, lines["typeddev"] = lines["typeddev"], []
            found.append(edit(self._document, self._replaced, self._replaced, "\n".join(new)))
        return [*found, *self._inserted(lines["typing"], lines["typeddev"])]

    def _extensible(self, module: str) -> ast.ImportFrom | None:
        own = (s for s in self._imports if isinstance(s, ast.ImportFrom) and (s.module, s.level) == (module, 0))
        return next((each for each in own if each.lineno == each.end_lineno and _names(each) != ["*"]), None)

    def _relisted(self, statement: ast.ImportFrom, names: list[str]) -> Edit:
        return edit(self._document, statement.names[0], statement.names[-1], ", ".join(names))

    def _inserted(self, standard: list[str], own: list[str]) -> Iterator[Edit]:
        """Each goes after the imports of its kind in the first run of imports, as isort would have it."""
        start = self._tree.body.index(self._imports[0]) if self._imports else 0
        run = list(itertools.takewhile(lambda each: isinstance(each, _Import), self._before[start:]))
        absolute = [each for each in run if not getattr(each, "level", 0) and self._is_alone(each)]
        leading = list(itertools.takewhile(_is_standard, absolute))
        after: dict[ast.stmt | None, list[str]] = {}
        after.setdefault(leading[-1] if leading else None, []).extend(standard)
        after.setdefault(absolute[-1] if absolute else None, []).extend(own)
        for statement, lines in after.items():
            if lines and statement:
                end = len(self._document.line(statement.end_lineno or 0))
                yield Edit(statement.end_lineno or 0, end, end, "".join(f"\n{line}" for line in lines))
            elif lines:
                line = self._first_line(run)
                yield Edit(line, 0, 0, "\n".join(lines) + ("\n\n" if run else "\n\n\n"))

    def _first_line(self, run: Sequence[ast.stmt]) -> int:
        body = self._tree.body
        first = run[0] if run else body[1 if ast.get_docstring(self._tree) is not None else 0]
        if getattr(first, "module", None) == "__future__" or first.col_offset:
            first = next(each for each in body if each.lineno > (first.end_lineno or 0) and not each.col_offset)
        return min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))

    def _is_alone(self, statement: ast.stmt) -> bool:
        """Whether no other statement shares its lines."""
        first, last = statement.lineno, statement.end_lineno or 0
        others = (each for each in self._tree.body if each is not statement)
        return not any(each.lineno <= last and first <= (each.end_lineno or 0) for each in others)


def edit(document: Document, first: syntax.Located | ast.alias, last: syntax.Located | ast.alias, text: str) -> Edit:
    """Replace the stretch of one line from one node to another."""
    line = first.lineno
    return Edit(
        line, document.characters(line, first.col_offset), document.characters(line, last.end_col_offset or 0), text
    )


def _names(statement: ast.ImportFrom) -> list[str]:
    return [ast.unparse(alias) for alias in statement.names]


def _order(name: str) -> tuple[bool, bool, str]:
    """As isort has it: constants, classes, and then functions."""
    return not (name.isupper() and len(name) > 1), name[0].islower(), name.lower()


def _is_standard(statement: ast.stmt) -> bool:
    assert isinstance(statement, _Import)
    module = statement.module or "" if isinstance(statement, ast.ImportFrom) else statement.names[0].name
    return module.partition(".")[0] in sys.stdlib_module_names


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that a node binds, in whatever scope."""
    if isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(name := getattr(node, "name", None), str):
        yield name
