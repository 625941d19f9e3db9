"""One parsed file, and the facts about it that need no interpreter."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property

from typeddev._checker.report import WHOLE, Span
from typeddev._checker.source import bindings, reading, syntax
from typeddev._checker.source.syntax import DEFINITIONS, Binding, Imported, Located

_DEVICE_MAKERS = frozenset({"device", "get_default_device", "current_accelerator", "cpu", "cuda", "mps", "xpu"})
_TORCH = ("torch", "typeddev")


class ParsedFile:
    """Other files may rely on its global names and on its public cached properties, which `fingerprint` covers."""

    def __init__(self, path: str, text: str, tree: ast.Module, digest: str, is_installed: bool = False) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.tree = tree
        self.digest = digest
        self.size = len(text)
        self.is_installed = is_installed
        self.outlines: dict[ast.AST, object] = {}
        self._text = text
        self._mentions: dict[str, bool] = {}

    def span(self, node: Located) -> Span:
        return Span(self.path, node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0)

    def bound(self, name: str) -> Sequence[Binding]:
        """Return what binds a global name. Star imports are under "*"."""
        return self._bindings.get(name, ())

    def may_mention(self, word: str, node: ast.stmt | ast.expr | None = None) -> bool:
        """Tell whether the text may hold a word.

        False spares a walk of the tree. True proves nothing, since the word may stand in a comment.
        """
        if word not in self._mentions:
            self._mentions[word] = word in self._text
        if node is None or not self._mentions[word]:
            return self._mentions[word]
        return word in "\n".join(self._lines[node.lineno - 1 : node.end_lineno])

    def words(self, node: ast.stmt) -> list[str]:
        """List the words in a statement's text, those of its strings and comments included."""
        return re.findall(r"\w+", "\n".join(self._lines[node.lineno - 1 : node.end_lineno]))

    def fingerprint(self) -> dict[str, str]:
        """Return a digest for each global name, of what binds it, and under WHOLE one of the facts about the whole
        file.
        """

        def spelled(binding: Binding) -> object:
            if isinstance(binding, Imported):
                return binding
            first = min(node.lineno for node in (binding, *getattr(binding, "decorator_list", ())))
            return binding.col_offset, self._lines[first - 1 : binding.end_lineno]

        members = vars(ParsedFile).items()
        public = (name for name, each in members if isinstance(each, cached_property) and name[0] != "_")
        facts = [sorted(fact) if isinstance(fact := getattr(self, name), frozenset) else fact for name in public]
        parts = {WHOLE: [facts, self._uses_of_shared_variables()]} | {
            name: list(map(spelled, each)) for name, each in self._bindings.items()
        }
        return {name: reading.digest(ascii(part).encode())[:16] for name, part in parts.items()}

    def _uses_of_shared_variables(self) -> list[list[str]]:
        """Return the text of the statements that name a counter or a cache, since all its uses decide what it holds."""
        shared: set[str] = set()
        for statement in self._statements if self.may_mention("global ") else ():
            shared.update(statement.names if isinstance(statement, ast.Global) else ())
        classes = (each.body for each in self._statements if isinstance(each, ast.ClassDef))
        for body in (self.tree.body, *classes) if self.imports_typeddev else ():
            for statement in syntax.statements(body):
                if isinstance(value := getattr(statement, "value", None), ast.Dict) and not value.keys:
                    shared.update(map(syntax.last_name, syntax.targets(statement)))
        users = (each for each in self.tree.body if any(self.may_mention(name, each) for name in shared))
        return [self._lines[each.lineno - 1 : each.end_lineno] for each in users]

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        return syntax.statements(self.tree.body, deep=True)

    @cached_property
    def _bindings(self) -> dict[str, list[Binding]]:
        found = bindings.of(self.tree.body)
        for statement in syntax.statements(self.tree.body) if self.path.endswith(".pyi") else ():
            if isinstance(statement, ast.AnnAssign) and not statement.value:
                found.setdefault(syntax.last_name(statement.target), []).append(statement)  # a stub gives no values
        for statement in self._statements if self.may_mention("global ") else ():
            for name in statement.names if isinstance(statement, ast.Global) else ():
                found.setdefault(name, []).append(statement)
        return found

    def _calls(self, *names: str) -> bool:
        """Tell whether any of its statements is a call of a function with one of these names."""
        if not any(map(self.may_mention, names)):
            return False
        called = (statement.value for statement in self._statements if isinstance(statement, ast.Expr))
        return any(isinstance(call, ast.Call) and syntax.last_name(call) in names for call in called)

    @cached_property
    def imports_typeddev(self) -> bool:
        return self.imports("typeddev")

    def imports(self, package: str) -> bool:
        """Tell whether the top level imports a package, or something from it."""
        if not self.may_mention(package):
            return False
        bound = (binding for each in self._bindings.values() for binding in each)
        return any(isinstance(b, Imported) and b.module.partition(".")[0] == package for b in bound)

    @cached_property
    def torch_names(self) -> frozenset[str]:
        """The global names that are imported from torch or typeddev."""
        imports = ((name, each) for name, bound in self._bindings.items() for each in bound)
        modules = ((name, each.module) for name, each in imports if isinstance(each, Imported) and each.member != "*")
        return frozenset(["torch", *(name for name, module in modules if module.partition(".")[0] in _TORCH)])

    @cached_property
    def outside_stores(self) -> dict[str, list[str]]:
        """Map each class to the attributes that the definitions or the top level which name it assign or move."""
        classes = {statement.name for statement in self._statements if isinstance(statement, ast.ClassDef)}
        top_level: list[ast.stmt] = [each for each in self.tree.body if not isinstance(each, DEFINITIONS)]
        found: dict[str, set[str]] = {}
        definitions: list[list[ast.stmt]] = [[each] for each in self.tree.body if isinstance(each, DEFINITIONS)]
        for unit in [top_level, *definitions]:
            changed = (part for statement in syntax.statements(unit, deep=True) for part in _changed(statement))
            if attributes := {
                each.attr for each in changed if isinstance(each, ast.Attribute) and not syntax.on_self(each)
            }:
                named = (getattr(node, "id", None) or getattr(node, "name", "") for node in syntax.nodes(unit))
                for name in classes.intersection(named):
                    found.setdefault(name, set()).update(attributes)
        return {name: sorted(found[name]) for name in sorted(found)}

    @cached_property
    def type_parameters(self) -> frozenset[str]:
        """The names declared in square brackets, as Python 3.12 allows."""
        everything = self._statements if sys.version_info >= (3, 12) else ()
        return frozenset(parameter.name for s in everything for parameter in getattr(s, "type_params", ()))

    @cached_property
    def extends_all(self) -> bool:
        return self.may_mention("__all__.")

    @cached_property
    def sets_default_device(self) -> bool:
        return self._calls("set_default_device", "set_default_tensor_type")

    @cached_property
    def sets_current_gpu(self) -> bool:
        return self._calls("set_device", "set_device_index", "init_process_group")

    @cached_property
    def called_under_device(self) -> frozenset[str]:
        """The names that are called, directly or not, inside a `with` block that may set the default device."""
        everything = self._statements if self.may_mention("device") else []
        blocks = [s for s in everything if isinstance(s, ast.With)]
        others = _other_contexts(everything) if blocks else set()
        pending: list[ast.stmt] = [block for block in blocks if _may_set_device(block, others)]
        definitions = [s for s in everything if isinstance(s, DEFINITIONS)] if pending else []
        called: set[str] = set()
        while pending:
            calls = (node for node in syntax.nodes(pending) if isinstance(node, ast.Call))
            new = set(map(syntax.last_name, calls)) - called - {"__init__"}
            called |= new
            pending = [definition for definition in definitions if definition.name in new]
        return frozenset(called)


def _changed(statement: ast.stmt) -> list[ast.expr | None]:
    """List what a statement assigns to, or moves in place."""
    is_move = isinstance(statement, ast.Expr) and syntax.last_name(statement.value) in ("to", "cuda")
    return (
        [syntax.receiver(statement.value)]
        if is_move and isinstance(statement, ast.Expr)
        else [*syntax.targets(statement)]
    )


def _other_contexts(statements: list[ast.stmt]) -> set[str]:
    """Return the variables that are only ever assigned the results of library calls that make no device."""
    imported = {
        name for s in statements if isinstance(s, (ast.Import, ast.ImportFrom)) for name, _ in syntax.bound_by(s)
    }
    verdicts: dict[str, bool] = {}
    for statement in statements:
        call = getattr(statement, "value", None)
        choices = [call.body, call.orelse] if isinstance(call, ast.IfExp) else [call]
        is_other = all(_is_library_context(each, imported) for each in choices)
        for target in syntax.targets(statement):
            if isinstance(target, ast.Name):
                verdicts[target.id] = is_other and verdicts.get(target.id, True)
    return {name for name, is_other in verdicts.items() if is_other}


def _is_library_context(node: ast.AST | None, imported: set[str]) -> bool:
    root = node.func if isinstance(node, ast.Call) else None
    while isinstance(root, ast.Attribute):
        root = root.value
    return getattr(root, "id", "") in imported and node is not None and syntax.last_name(node) not in _DEVICE_MAKERS


def _may_set_device(statement: ast.With, others: set[str]) -> bool:
    """Tell whether a statement is `with device:` or `with torch.device(...):`, other than meta.

    `torch.cuda.device` sets no default.
    """
    for context in (item.context_expr for item in statement.items):
        is_meta = getattr(syntax.argument(context, 0), "value", None) == "meta"
        is_gpu_switch = syntax.last_name(syntax.receiver(context) or context) == "cuda"
        if (isinstance(context, ast.Name) and context.id not in others) or (
            syntax.last_name(context) == "device" and not is_meta and not is_gpu_switch
        ):
            return True
    return False
