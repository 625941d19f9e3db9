"""Spell a cure as the smallest change of text, so that comments and layout stay as they are."""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from typeddev._checker import source
from typeddev._checker.report import Fix
from typeddev._cli.fixing import hazards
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


def spell(cure: Fix, document: Document) -> list[Edit]:
    """Empty if the code there does not have a form that the cure is sure for."""
    try:
        code = _Code(document)
        kind = {"add-device": ast.Call, "keep-result": ast.Expr, "cpu-first": ast.expr}.get(cure.kind, ast.stmt)
        chain = code.chain(cure, kind)
        if not chain:
            return []
        if cure.kind == "add-device":
            return [] if hazards.of_adding_device(chain, cure.argument) else _add_device(code, chain[-1], cure.argument)
        if cure.kind == "keep-result":
            return [] if hazards.of_keeping_result(chain) else [_insert(code.start(chain[-1]), f"{cure.argument} = ")]
        if cure.kind == "cpu-first":
            return _cpu_first(code, chain[-1], chain[-2])
        return _register_buffer(code, chain, cure.argument)
    except (source.UnreadableError, tokenize.TokenError, SyntaxError, RecursionError):
        return []


def _insert(position: Position, text: str) -> Edit:
    return Edit(position[0], position[1], position[1], text)


class _Code:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._tree = source.parse(document.text)

    def start(self, node: ast.AST) -> Position:
        line, offset, _, _ = _extent(node)
        return line, self.document.characters(line, offset)

    def end(self, node: ast.AST) -> Position:
        _, _, line, offset = _extent(node)
        return line, self.document.characters(line, offset)

    def indentation(self, line: int) -> str:
        text = self.document.line(line)
        return text[: len(text) - len(text.lstrip())]

    def chain(self, cure: Fix, kind: type[ast.AST]) -> list[ast.AST]:
        """The node at the cure's span, last after all that enclose it."""
        pending: list[list[ast.AST]] = [[self._tree]]
        while pending:
            chain = pending.pop()
            if isinstance(chain[-1], kind) and _extent(chain[-1]) == cure.span[1:]:
                return chain
            for child in ast.iter_child_nodes(chain[-1]):
                if getattr(child, "end_lineno", cure.span.line) >= cure.span.line:
                    pending.append([*chain, child])
        return []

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


def _add_device(code: _Code, call: ast.AST, device: str) -> list[Edit]:
    assert isinstance(call, ast.Call)
    for keyword in call.keywords:
        if keyword.arg == "device":
            is_none = isinstance(keyword.value, ast.Constant) and keyword.value.value is None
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


def _cpu_first(code: _Code, tensor: ast.AST, parent: ast.AST) -> list[Edit]:
    if isinstance(parent, ast.Attribute):  # which may stand after brackets of the tensor's own, or on the next line
        line, end = code.end(parent)
        return [_insert((line, end - len(parent.attr)), "cpu().")]
    if isinstance(tensor, _PRIMARIES):
        return [_insert(code.end(tensor), ".cpu()")]
    return [_insert(code.start(tensor), "("), _insert(code.end(tensor), ").cpu()")]


def _register_buffer(code: _Code, chain: list[ast.AST], name: str) -> list[Edit]:
    statement = chain[-1]
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        target = statement.targets[0]
    elif isinstance(statement, ast.AnnAssign) and statement.value is not None:
        target = statement.target
    else:
        return []
    if not (isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name)):
        return []
    if hazards.of_registering(chain, target):
        return []
    text = code.document.text
    quote = "'" if text.count("'") > text.count('"') - 3 * text.count('"""') else '"'
    opening = f"{target.value.id}.register_buffer({quote}{name}{quote}, "
    line, start = code.start(statement)
    head = code.end(statement.annotation if isinstance(statement, ast.AnnAssign) else target)
    equals = next(end for token, begin, end in code.tokens(statement) if token == "=" and begin >= head)
    if equals[0] != line:
        return []
    end = len(code.document.line(line)) - len(code.document.line(line)[equals[1] :].lstrip())
    if isinstance(statement, ast.AnnAssign):  # the annotation stays, for type checkers
        indentation = code.indentation(line)
        opening = ("\n" + indentation if start == len(indentation) else "; ") + opening
        start = len(code.document.line(line)[: equals[1] - 1].rstrip())
    return [Edit(line, start, end, opening), _insert(code.end(statement), ", persistent=False)")]
