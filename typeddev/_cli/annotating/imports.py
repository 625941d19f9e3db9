"""How a file can spell the names that annotations need, and the imports that it then lacks."""

from __future__ import annotations

import ast
import itertools
import re
import sys
from collections.abc import Collection, Sequence

from typeddev._checker.source import syntax
from typeddev._cli.fixing.edits import Edit
from typeddev._cli.workspace.document import Document

_TYPING = ("Any", "Optional", "Union", "List", "Tuple", "TYPE_CHECKING")
_BUILTINS = {"list": "List", "tuple": "Tuple"}
_NUMBERS = ("int", "float", "bool")
_Import = ast.Import | ast.ImportFrom


class ImportWriter:
    """The imports that the new annotations of one file need.

    It binds only names that are new to the file, and loads torch no sooner than the file does.
    """

    def __init__(self, document: Document, tree: ast.Module, reserved: Collection[str], module_line: int) -> None:
        """`reserved` names must not be bound. By `module_line`, if it is not 0, the file is known to need torch."""
        self._document, self._tree = document, tree
        self._block, self._anchor = self._place(module_line)
        # The line from which the new names are bound when the file runs, if they ever are for certain.
        self.bound_from = self._anchor.lineno if self._anchor and self._block is tree.body else sys.maxsize
        self.is_absent = self._anchor is None  # only type checkers will import them
        opening = itertools.dropwhile(lambda each: isinstance(each, (ast.Expr, ast.Assign)), tree.body)
        self._run = list(itertools.takewhile(_is_import, opening))  # the first imports, ahead of any definition
        self._bindings = [name for each in syntax.statements(tree.body, deep=True) for name, _ in syntax.bound_by(each)]
        self._reserved = reserved
        self._has_star = "*" in self._bindings
        self._spelled: dict[str, str] = {}
        self._members: dict[str, set[str]] = {"typing": set(), "typeddev": set()}
        self._modules: dict[str, str] = {}

    def _place(self, module_line: int) -> tuple[list[ast.stmt], ast.stmt | None]:
        """Find the block and the statement after which torch is loaded. An import under no guard is preferred."""
        body = self._tree.body
        guards = (each for each in syntax.statements(body) if not isinstance(each, syntax.DEFINITIONS))
        for block in (body, *(getattr(each, part, []) for each in guards for part in ("body", "orelse"))):
            first = next((n for n, each in enumerate(block) if _module(each).partition(".")[0] == "torch"), None)
            run = [] if first is None else itertools.takewhile(_module, block[first:])
            if alone := [each for each in run if self._is_alone(each)]:
                return block, alone[-1]
        before = (each for each in reversed(body) if each.lineno < module_line and _is_import(each))
        return body, next(filter(self._is_alone, before), None)

    def _is_alone(self, statement: ast.stmt) -> bool:
        """Tell whether nothing else stands on a statement's lines but a comment."""
        first, last = self._document.line(statement.lineno), statement.end_lineno or 0
        rest = self._document.line(last)[self._document.characters(last, statement.end_col_offset or 0) :]
        return not first[: statement.col_offset].strip() and rest.strip()[:1] in ("", "#")

    def spell(self, name: str) -> str:
        if name not in self._spelled:
            self._spelled[name] = self._spell(name)
        return self._spelled[name]

    def _spell(self, name: str) -> str:
        if name in _NUMBERS:
            return name
        if name in _BUILTINS:
            is_free = name not in self._bindings and not self.imported("typing", _BUILTINS[name])
            return name if is_free else self.spell(_BUILTINS[name])
        module = "typing" if name in _TYPING else "typeddev"
        if alias := self.imported(module, name):
            return alias
        if alias := self.imported(module):
            return f"{alias}.{name}"
        # Another file may take torch's `Tensor` from this one, which got it from `import *`.
        if self._is_free(name) and not (self._has_star and name == "Tensor"):
            self._members[module].add(name)
            return name
        wanted = itertools.chain(["td"] * (module == "typeddev"), (module + "_" * n for n in itertools.count()))
        return f"{self._modules.setdefault(module, next(filter(self._is_free, wanted)))}.{name}"

    def _is_free(self, name: str) -> bool:
        """Tell whether a name is new. One in a string or a type comment may be used, though nothing binds it."""
        if name in self._reserved or name in self._bindings:
            return False
        word = re.compile(rf"(?<![\w.]){name}\b")
        if not word.search(self._document.text):
            return True
        prose = {id(each.value) for each in syntax.statements(self._tree.body, deep=True) if type(each) is ast.Expr}
        for node in syntax.nodes([self._tree]):
            is_text = isinstance(node, ast.Constant) and id(node) not in prose and isinstance(node.value, str)
            spelled = getattr(node, "value", "") if is_text else getattr(node, "id", getattr(node, "arg", ""))
            if spelled and word.search(spelled) and not _is_sentence(spelled):
                return False
        return not any(map(word.search, re.findall(r"#\s*type:.*", self._document.text)))

    def imported(self, module: str, member: str = "") -> str | None:
        """Return the name under which the file's first imports give a module, or one of its members."""
        for statement in self._run:
            for alias in getattr(statement, "names", ()):
                name: str = alias.asname or alias.name
                if isinstance(statement, ast.ImportFrom):
                    is_it = (statement.module, statement.level, alias.name) == (module, 0, member)
                else:
                    is_it = not member and alias.name == module
                if is_it and self._bindings.count(name) == 1:
                    return name
        return None

    def edits(self) -> list[Edit]:
        """Return the imports of the names that have been spelled."""
        own = self._lines("typeddev")
        if own and self._anchor is None:
            own = ["", f"if {self.spell('TYPE_CHECKING')}:", *(f"    {line}" for line in own)]
        found, members = [], self._members["typing"]
        extensible = (each for each in self._run if isinstance(each, ast.ImportFrom) and _module(each) == "typing")
        statement = next((s for s in extensible if s.lineno == s.end_lineno and s.names[0].name != "*"), None)
        if members and statement:
            names = sorted({*map(ast.unparse, statement.names), *members}, key=_order)
            found.append(edit(self._document, statement.names[0], statement.names[-1], ", ".join(names)))
            members.clear()
        alone = list(filter(self._is_alone, self._run))
        standard = list(itertools.takewhile(_is_standard, alone))
        after: dict[ast.stmt | None, list[str]] = {}
        place = self._anchor or (alone[-1] if alone else None)
        # What comes before the imports, such as a notebook's `!pip install`, stays first.
        opens_with_import = _is_import(self._tree.body[ast.get_docstring(self._tree) is not None])
        first = standard[-1] if standard else None if opens_with_import else place
        after.setdefault(first, []).extend(self._lines("typing"))
        after.setdefault(place, []).extend(own)
        return found + [self._insertion(each, lines) for each, lines in after.items() if lines]

    def _lines(self, module: str) -> list[str]:
        alias, members = self._modules.get(module), self._members[module]
        lines = [f"import {module}" + f" as {alias}" * (alias != module)] if alias else []
        return lines + [f"from {module} import {', '.join(sorted(members, key=_order))}"] * bool(members)

    def _insertion(self, after: ast.stmt | None, lines: Sequence[str]) -> Edit:
        if after:
            indentation, last = self._document.line(after.lineno)[: after.col_offset], after.end_lineno or 0
            end = len(self._document.line(last))
            return Edit(last, end, end, "".join(f"\n{indentation}{line}" for line in lines))
        body = self._tree.body[ast.get_docstring(self._tree) is not None :]
        first = next(each for each in body if _module(each) != "__future__" and not each.col_offset)
        line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
        return Edit(line, 0, 0, "\n".join(lines).lstrip("\n") + ("\n\n" if _is_import(first) else "\n\n\n"))


def edit(document: Document, first: syntax.Located | ast.alias, last: syntax.Located | ast.alias, text: str) -> Edit:
    """Replace the stretch of one line from one node to another."""
    line = first.lineno
    return Edit(
        line, document.characters(line, first.col_offset), document.characters(line, last.end_col_offset or 0), text
    )


def _is_sentence(text: str) -> bool:
    return re.search(r"\w \w", text) is not None


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, _Import)


def _module(statement: ast.stmt) -> str:
    """Return the module that an absolute import names, or "" for any other statement."""
    if isinstance(statement, ast.ImportFrom):
        return "" if statement.level else statement.module or ""
    names = [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else [""]
    return next((name for name in names if name.partition(".")[0] == "torch"), names[0])


def _order(name: str) -> tuple[bool, bool, str]:
    """Sort as isort does: constants, classes, and then functions."""
    return not (name.isupper() and len(name) > 1), name[0].islower(), name.lower()


def _is_standard(statement: ast.stmt) -> bool:
    return _module(statement).partition(".")[0] in sys.stdlib_module_names
