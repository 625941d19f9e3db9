"""Spell a fix as the smallest change of text, so that comments and layout stay as they are."""

from __future__ import annotations

import ast
import contextlib
import io
import tokenize
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from typeddev._checker import source
from typeddev._checker.report import Fix
from typeddev._checker.source import syntax
from typeddev._cli.workspace.document import Document

Position = tuple[int, int]  # a line from 1, and characters from 0
_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.ENDMARKER)
_PRIMARIES = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


class Edit(NamedTuple):
    """Never across a line end, though `text` may add lines."""

    line: int
    start: int
    end: int
    text: str


def spell(fixes: Iterable[Fix], document: Document) -> dict[Fix, list[Edit]]:
    """The edits of each fix whose place is found. Of fixes whose spans overlap, only the first is spelled."""
    try:
        code = _Code(document)
    except source.UnreadableError:
        return {}
    spelled, reached = {}, (0, 0)
    for fix in sorted(fixes, key=lambda fix: (fix.span, fix)):
        if fix.span[1:3] >= reached and (found := code.nodes.get(fix.span[1:])):
            with contextlib.suppress(tokenize.TokenError, SyntaxError):
                if edits := _spell(code, fix, *found):
                    spelled[fix], reached = edits, fix.span[3:]
    return spelled


def _spell(code: _Code, fix: Fix, node: ast.expr, parent: ast.AST) -> list[Edit]:
    if fix.kind == "add-device":
        return _add_device(code, node, fix.argument) if isinstance(node, ast.Call) else []
    if fix.kind == "keep-result":
        return [_insert(code.start(parent), f"{fix.argument} = ")] if isinstance(parent, ast.Expr) else []
    return _call_method(code, node, parent, f"to({fix.argument})" if fix.kind == "move" else "cpu()")


def _insert(position: Position, text: str) -> Edit:
    return Edit(position[0], position[1], position[1], text)


class _Code:
    def __init__(self, document: Document) -> None:
        self.document = document
        # Each expression with its parent, by its extent.
        self.nodes: dict[tuple[int, ...], tuple[ast.expr, ast.AST]] = {
            _extent(child): (child, parent)
            for parent in ast.walk(source.parse(document.text))
            for child in ast.iter_child_nodes(parent)
            if isinstance(child, ast.expr)
        }

    def start(self, node: ast.AST) -> Position:
        line, offset, _, _ = _extent(node)
        return line, self.document.characters(line, offset)

    def end(self, node: ast.AST) -> Position:
        _, _, line, offset = _extent(node)
        return line, self.document.characters(line, offset)

    def indentation(self, line: int) -> str:
        text = self.document.line(line)
        return text[: len(text) - len(text.lstrip())]

    def tokens(self, node: ast.AST) -> Iterator[tuple[str, Position, Position]]:
        """The text, start and end of each token of the node, without comments and line ends."""
        (first, start), (last, end) = self.start(node), self.end(node)
        lines = self.document.lines[first - 1 : last]
        lines[-1] = lines[-1][:end]
        lines[0] = " " * start + lines[0][start:]
        # Inside brackets, indentation means nothing to the tokenizer.
        for token in tokenize.generate_tokens(io.StringIO("\n".join(["(", *lines, ")"])).readline):
            (line, column), (end_line, end_column) = token.start, token.end
            if token.type not in _LAYOUT and 1 < line <= len(lines) + 1:
                yield token.string, (line + first - 2, column), (end_line + first - 2, end_column)


def _extent(node: ast.AST) -> tuple[int, int, int, int]:
    assert isinstance(node, ast.expr | ast.stmt | ast.keyword)
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def _add_device(code: _Code, call: ast.Call, device: str) -> list[Edit]:
    for keyword in call.keywords:
        if keyword.arg == "device":
            is_none = syntax.is_none(keyword.value)
            return [Edit(*code.start(keyword.value), code.end(keyword.value)[1], device)] if is_none else []
    is_spaced = any(code.start(each.value)[1] - code.start(each)[1] == len(f"{each.arg} = ") for each in call.keywords)
    added = f"device = {device}" if is_spaced else f"device={device}"
    *_, (before, _, after), (_, closing, _) = code.tokens(call)
    if before == "(":
        return [_insert(after, added)]
    if before != ",":
        return [_insert(after, f", {added}")]
    arguments: list[ast.AST] = [*call.args, *call.keywords]
    line, column = max(map(code.start, arguments))
    if closing[0] > after[0] and column == len(code.indentation(line)):  # one argument to a line
        return [_insert((after[0], len(code.document.line(after[0]))), f"\n{code.indentation(line)}{added},")]
    return [_insert(after, f" {added},")]


def _call_method(code: _Code, tensor: ast.expr, parent: ast.AST, call: str) -> list[Edit]:
    if isinstance(parent, ast.Attribute):  # which may stand after brackets of the tensor's own, or on the next line
        line, end = code.end(parent)
        return [_insert((line, end - len(parent.attr)), f"{call}.")]
    (first, start), (last, end) = code.start(tensor), code.end(tensor)
    if isinstance(tensor, _PRIMARIES):
        return [_insert((last, end), f".{call}")]
    is_enclosed = code.document.line(first)[:start].endswith("(") and code.document.line(last)[end:].startswith(")")
    if is_enclosed and not isinstance(parent, ast.Call):  # the brackets are its own
        return [_insert((last, end + 1), f".{call}")]
    return [_insert((first, start), "("), _insert((last, end), f").{call}")]
