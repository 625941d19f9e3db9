"""What the rest of a project does that limits the annotations of its files."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import FUNCTIONS

_SCRIPTS = re.compile(r"\bjit\.(script|Script|export|ignore|unused|is_scripting|Final)|jit import|\bto_torchscript\b")
_READS = re.compile(r"\.(return_)?annotation\b|\b(__annotations__|get_type_hints|get_annotations)\b")
_STAR = re.compile(r"^\s*from\s+([\w.]+)\s+import\s+\*", re.MULTILINE)
# Other libraries' functions that read the annotations of a function which they are given.
_READERS = frozenset(
    {"register", "dispatch", "custom_op", "triton_op", "infer_schema", "get_type_hints", "get_annotations"}
    | {"beartype", "typechecked", "jaxtyped", "checked", "validate_call", "CLI", "auto_cli", "cli", "command"}
)


def uses_torchscript(texts: Iterable[str]) -> bool:
    return any(map(_SCRIPTS.search, texts))


class RestOfProject:
    """The functions whose annotations a project reads, and the names that its star imports take.

    Names are matched by their last part alone, which errs on the side of leaving code as it is.
    """

    def __init__(self, texts: Collection[str]) -> None:
        readers = _READERS.union(*(_readers(text) for text in texts if _READS.search(text)))
        mentioned = re.compile(rf"(@|\b(?=\w+\())({'|'.join(readers)})\b|\.__annotations__")
        self.read = {name for text in texts if mentioned.search(text) for name in _read(text, readers)}
        self._importers: dict[str, set[str]] = {}  # for each module that is imported with `*`, its importers' names
        for text in texts:
            modules = _STAR.findall(text)
            names = set(_global_names(text)) if modules else set()
            for module in modules:
                self._importers.setdefault(module.rpartition(".")[2], set()).update(names)

    def reserved(self, module: str) -> set[str]:
        """Return the names that a module must not bind, since `import *` could put them in place of others."""
        return set().union(*self._importers.values()) if module in self._importers else set()


def _global_names(text: str) -> Iterator[str]:
    """Yield the names that a file binds, apart from those that mean what a new import of that name would."""
    for statement in syntax.statements(ast.parse(text).body):
        for name, binding in syntax.bound_by(statement):
            if not (isinstance(binding, syntax.Imported) and binding.module in ("typing", "typeddev")):
                yield name


def _readers(text: str) -> Iterator[str]:
    """Yield the names of a file's functions that read annotations. A constructor goes by its class's name."""
    lines = text.split("\n")
    for top in syntax.statements(ast.parse(text).body):
        for node in syntax.statements(top.body) if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(node, FUNCTIONS) and any(map(_READS.search, lines[node.lineno : node.end_lineno])):
                yield getattr(top, "name", "") if node.name.startswith("__") else node.name


def _read(text: str, readers: Collection[str]) -> Iterator[str]:
    """Yield the names of what a file hands to these functions."""
    for node in syntax.nodes([ast.parse(text)]):
        if isinstance(node, ast.Call) and syntax.last_name(node.func) in readers:
            given = (*node.args, *(keyword.value for keyword in node.keywords))
            yield from (syntax.last_name(each) for each in given if not isinstance(each, ast.Call))
        elif isinstance(node, ast.Attribute) and node.attr == "__annotations__":
            yield syntax.last_name(node.value)
        elif isinstance(node, FUNCTIONS) and any(syntax.last_name(each) in readers for each in node.decorator_list):
            yield node.name
