"""Turn proposals into edits of a file's text, in the file's own spellings.

TorchScript cannot read a device type in an annotation that spans lines, or beside a `None` in square brackets. So in a
project that uses it, the device type goes in quotes there.
"""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Collection, Iterator, Mapping, Sequence

from typeddev._checker.driver.inference import plain
from typeddev._checker.driver.inference.facts import RETURN, WRITTEN, Proposal, Proposed, Type
from typeddev._checker.report import Span
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import FUNCTIONS, Located
from typeddev._cli.annotating.imports import ImportWriter, edit
from typeddev._cli.fixing.edits import Edit
from typeddev._cli.workspace.document import Document

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Position = tuple[int, int]  # a line, and a column in characters
_Key = tuple[int | None, ...]


class Source:
    """A file as it was found."""

    def __init__(self, document: Document, reserved: Collection[str], is_scripted: bool) -> None:
        self.document, self.is_scripted, self._reserved = document, is_scripted, reserved
        self.tree = ast.parse(document.text)
        self._functions = {_key(s): s for s in syntax.statements(self.tree.body, deep=True) if isinstance(s, FUNCTIONS)}
        self.left: dict[Span, str] = {}  # the functions that the last `edits` could not annotate, and why

    def edits(self, proposals: Sequence[Proposal]) -> list[Edit]:
        module_line = min((each.span.line for each in proposals if each.is_of_module), default=0)
        imports = ImportWriter(self.document, self.tree, self._reserved, module_line)
        found: list[Edit] = []
        for proposal in proposals:
            function = self._functions[proposal.span[1:]]
            is_bound = function.lineno > imports.bound_from
            if self.has_type_comment(function):
                self.left[proposal.span] = "the function has a type comment"
            elif self.is_scripted and proposal.may_be_scripted and imports.is_absent:
                self.left[proposal.span] = "TorchScript would need typeddev, and the file does not import torch"
            else:
                speller = _Speller(self, imports, function, is_bound)
                found += (each for slot in proposal.slots for each in speller.slot(slot))
        return found + imports.edits()

    def position(self, line: int | None, offset: int | None) -> _Position:
        return line or 0, self.document.characters(line or 0, offset or 0)

    def _heading(self, function: _Function) -> Iterator[tokenize.TokenInfo]:
        """The tokens from `def` to the body, with lines counted from the function's."""
        lines = self.document.lines[function.lineno - 1 : function.body[0].lineno]
        tokens = tokenize.generate_tokens(io.StringIO("\n".join(lines) + "\n").readline)
        line = function.body[0].lineno
        body = line - function.lineno + 1, self.document.characters(line, function.body[0].col_offset)
        try:
            yield from (token for token in tokens if token.start < body)
        except tokenize.TokenError:  # the body's first statement goes on
            return

    def has_type_comment(self, function: _Function) -> bool:
        comments = (token.string[1:].split() for token in self._heading(function) if token.type == tokenize.COMMENT)
        return any(words[:1] == ["type:"] and not "".join(words[1:]).startswith("ignore") for words in comments)

    def after_parameters(self, function: _Function) -> _Position:
        depth = 0
        for token in self._heading(function):
            if token.type == tokenize.OP:
                depth += (token.string in "([{") - (token.string in ")]}")
                if token.string == ")" and not depth:
                    return function.lineno + token.end[0] - 1, token.end[1]
        raise AssertionError(function.name)


def _key(node: Located) -> _Key:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class _Speller:
    """It spells the annotations of one function."""

    def __init__(self, source: Source, imports: ImportWriter, function: _Function, is_bound: bool) -> None:
        self._source, self._imports, self._function = source, imports, function
        self._is_lazy = imports.imported("__future__", "annotations") is not None
        self._is_bound = is_bound
        self._has_bars = not imports.imported("typing", "Optional")
        self._types: Mapping[_Key, Type] = {}

    def slot(self, slot: Proposed) -> Iterator[Edit]:
        source, function = self._source, self._function
        parameters = {node.arg: node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
        if slot.type is None:
            annotation = function.returns if slot.name == RETURN else parameters[slot.name].annotation
            assert annotation
            self._types = {span[1:]: each for span, each in slot.replacements}
            yield from self._rewritten(annotation)
            return
        text = self._type(slot.type)
        text = f'"{text}"' if self._must_wait(slot.type) else text
        if slot.name == RETURN:
            yield _insertion(source.after_parameters(function), f" -> {text}")
            return
        line, column = source.position(parameters[slot.name].end_lineno, parameters[slot.name].end_col_offset)
        rest = source.document.line(line)[column:]
        if rest.lstrip().startswith("=") and (default := rest.lstrip()[1:].lstrip()):
            yield Edit(line, column, column + len(rest) - len(default), f": {text} = ")
        else:
            yield _insertion((line, column), f": {text}")

    def _must_wait(self, given: Type) -> bool:
        """Tell whether a type must be a string: its names are not bound yet, or `torch.fx` could not print it."""
        is_traced = given.name == "On" and self._function.name == "forward"
        return not self._is_lazy and (is_traced or not self._is_bound)

    def _type(self, given: Type) -> str:
        arguments = [self._type(each) for each in given.arguments]
        if given.name in ("Optional", "Union") and self._has_bars:
            return " | ".join(arguments + ["None"] * (given.name == "Optional"))
        return self._imports.spell(given.name) + (f"[{', '.join(arguments)}]" if arguments else "")

    def _rewritten(self, top: ast.expr) -> Iterator[Edit]:
        source, whole = self._source, self._types.get(_key(top))
        start, end = source.position(top.lineno, top.col_offset), source.position(top.end_lineno, top.end_col_offset)
        before = after = ""
        if whole and WRITTEN in whole.arguments:
            before, after = f"{self._imports.spell(whole.name)}[", f", {self._type(whole.arguments[1])}]"
            edits = []
        else:
            has_none = any(
                syntax.is_none(part) for node in ast.walk(top) if type(node) is ast.Subscript for part in _parts(node)
            )
            is_unreadable = source.is_scripted and (has_none or top.lineno != top.end_lineno)
            edits = list(self._inside(top, is_unreadable and self._is_bound))
        if before and plain.opened(top) is not top:  # it goes inside the quotes that are there
            start, end = (start[0], start[1] + 1), (end[0], end[1] - 1)
        elif self._must_wait(whole or WRITTEN) and (before or not isinstance(top, ast.Constant)):
            written = ast.get_source_segment(source.document.text, top) or ""
            quotes = (each for each in ('"', "'", '"""', "'''") if each not in written and each[0] != written[-1])
            quote = next(each for each in quotes if len(each) > 1 or start[0] == end[0])
            before, after = quote + before, after + quote
        yield from (*edits, *[_insertion(start, before), _insertion(end, after)] * bool(before))

    def _inside(self, node: ast.expr, quote: bool) -> Iterator[Edit]:
        document = self._source.document
        if given := self._types.get(_key(node)):
            yield edit(document, node, node, f'"{self._type(given)}"' if quote else self._type(given))
        else:
            quote = quote and not (isinstance(node, (ast.Constant, ast.BinOp)) or _has_shape(node))
            for part in _parts(node):
                yield from self._inside(part, quote)


def _insertion(position: _Position, text: str) -> Edit:
    return Edit(position[0], position[1], position[1], text)


def _parts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Subscript):
        return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    return [inner] if (inner := plain.opened(node)) is not node else []


def _has_shape(node: ast.expr) -> bool:
    """As `Float[Tensor, "b n"]` has."""
    parts = _parts(node) if isinstance(node, ast.Subscript) else []
    is_container = isinstance(node, ast.Subscript) and syntax.last_name(node.value).lower() in (
        "tuple",
        "dict",
        "union",
    )
    return len(parts) == 2 and isinstance(getattr(parts[1], "value", None), str) and not is_container
