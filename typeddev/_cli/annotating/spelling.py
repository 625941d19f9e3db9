"""Turn proposals into edits of a file's text.

TorchScript reads `Tensor[Dev]` only in an annotation that stands on one line and has neither `|` nor `None`. So a union
that holds it is spelled with `Optional` and `Union`, and in any other such annotation it goes in quotes.
"""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from typeddev._checker.driver.inference import plain
from typeddev._checker.driver.inference.proposals import DEV, RETURN, Owner, Proposal, Slot, Type
from typeddev._checker.report import Span
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import FUNCTIONS, Located
from typeddev._cli.annotating.imports import Imports, edit
from typeddev._cli.fixing.edits import Edit
from typeddev._cli.workspace.document import Document

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Position = tuple[int, int]  # a line, and a column in characters


class Source:
    """One state of a file."""

    def __init__(self, document: Document, is_star_imported: bool) -> None:
        self.document = document
        self.tree = ast.parse(document.text)
        self.is_star_imported = is_star_imported
        self._statements = {_key(each): each for each in syntax.statements(self.tree.body, deep=True)}

    def function(self, span: Span) -> _Function:
        node = self._statements[span[1:]]
        assert isinstance(node, FUNCTIONS)
        return node

    def bases(self, span: Span) -> list[ast.expr]:
        node = self._statements[span[1:]]
        assert isinstance(node, ast.ClassDef)
        return node.bases

    def end(self, node: Located) -> _Position:
        line = node.end_lineno or 0
        return line, self.document.characters(line, node.end_col_offset or 0)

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

    def edits(self, slots: Sequence[tuple[Proposal, Slot]], generic: Collection[Span]) -> list[Edit]:
        """`generic` has the classes, in any file, that are to take `Dev`."""
        owners = {each.owner for each, _ in slots if each.owner and each.owner.span in generic}
        imports = Imports(self.document, self.tree, min(each.span.line for each, _ in slots), self.is_star_imported)
        speller = _Speller(self, imports)
        found = [each for proposal, slot in slots for each in speller.slot(self.function(proposal.span), slot)]
        found += [each for owner in owners for each in speller.owner(owner, generic)]
        return found + imports.edits()


def _key(node: Located) -> tuple[int | None, ...]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class _Speller:
    def __init__(self, source: Source, imports: Imports) -> None:
        self._source, self._imports = source, imports

    def type(self, given: Type) -> str:
        arguments = f"[{', '.join(map(self.type, given.arguments))}]" if given.arguments else ""
        return (given.name and self._imports.spell(given.name)) + arguments

    def owner(self, owner: Owner, generic: Collection[Span]) -> Iterator[Edit]:
        nodes = self._source.bases(owner.span)
        inherited = [n for n, base in zip(nodes, owner.bases, strict=True) if base in {*generic, *owner.generic_bases}]
        for node in inherited:
            yield _insertion(self._source.end(node), self.type(Type("", (DEV,))))
        if not inherited:
            yield _insertion(self._source.end(nodes[-1]), f", {self.type(Type('Generic', (DEV,)))}")

    def slot(self, function: _Function, slot: Slot) -> Iterator[Edit]:
        source = self._source
        parameters = {node.arg: node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
        if slot.type is None:
            annotation = function.returns if slot.name == RETURN else parameters[slot.name].annotation
            assert annotation
            types: dict[tuple[object, ...], Type] = {each.span[1:]: each.type for each in slot.replacements}
            yield from _Rewrite(self, source.document, annotation, types).edits()
        elif slot.name == RETURN:
            yield _insertion(source.after_parameters(function), f" -> {self.type(slot.type)}")
        else:
            line, column = source.end(parameters[slot.name])
            rest = source.document.line(line)[column:]
            if rest.lstrip().startswith("=") and (default := rest.lstrip()[1:].lstrip()):
                yield Edit(line, column, column + len(rest) - len(default), f": {self.type(slot.type)} = ")
            else:
                yield _insertion((line, column), f": {self.type(slot.type)}")


def _insertion(position: _Position, text: str) -> Edit:
    return Edit(position[0], position[1], position[1], text)


class _Rewrite:
    """Of one annotation."""

    def __init__(
        self, speller: _Speller, document: Document, top: ast.expr, types: Mapping[tuple[object, ...], Type]
    ) -> None:
        self._speller, self._document, self._top, self._types = speller, document, top, types

    def edits(self) -> Iterator[Edit]:
        return self._inside(self._top, self._needs_quotes)

    @cached_property
    def _needs_quotes(self) -> bool:
        def is_unreadable(node: ast.expr) -> bool:
            if isinstance(node, ast.BinOp):
                return not self._is_respelled(node) or any(is_unreadable(n) for n in _members(node) if not _is_none(n))
            return _is_none(node) or any(map(is_unreadable, _parts(node)))

        return self._top.lineno != self._top.end_lineno or is_unreadable(self._top)

    def _holds(self, node: ast.expr) -> bool:
        return _key(node) in self._types or any(map(self._holds, _parts(node)))

    def _is_respelled(self, node: ast.BinOp) -> bool:
        """Not around jaxtyping's annotations, which TorchScript cannot read anyway."""
        return node.lineno == node.end_lineno and self._holds(node) and not any(map(_has_shape, _members(node)))

    def _inside(self, node: ast.expr, quote: bool) -> Iterator[Edit]:
        if given := self._types.get(_key(node)):
            if node.lineno == node.end_lineno:
                text = ("" if given.name else self._text(node)) + self._speller.type(given)
                yield edit(self._document, node, node, f'"{text}"' if quote else text)
        elif isinstance(node, ast.BinOp) and self._is_respelled(node):
            members = [self._text(each, quote) for each in _members(node) if not _is_none(each)]
            text = members[0] if len(members) == 1 else f"{self._speller.type(Type('Union'))}[{', '.join(members)}]"
            if any(map(_is_none, _members(node))):
                text = f"{self._speller.type(Type('Optional'))}[{text}]"
            yield edit(self._document, node, node, text)
        else:
            quote = quote and not (isinstance(node, (ast.Constant, ast.BinOp)) or _has_shape(node))
            for part in _parts(node):
                yield from self._inside(part, quote)

    def _text(self, node: ast.expr, quote: bool | None = None) -> str:
        """Of a node on one line: as it is written, or if `quote` is given, as it will be."""
        line, start, end, _ = edit(self._document, node, node, "")
        text = self._document.line(line)[:end]
        for each in sorted(() if quote is None else self._inside(node, quote), reverse=True):
            text = text[: each.start] + each.text + text[each.end :]
        return text[start:]


def _parts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Subscript):
        return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    return [inner] if (inner := plain.opened(node)) is not node else []


def _members(node: ast.expr) -> list[ast.expr]:
    return [*_members(node.left), *_members(node.right)] if isinstance(node, ast.BinOp) else [node]


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _has_shape(node: ast.expr) -> bool:
    """As `Float[Tensor, "b n"]` has."""
    parts = _parts(node) if isinstance(node, ast.Subscript) else []
    is_container = isinstance(node, ast.Subscript) and syntax.last_name(node.value).lower() in (
        "tuple",
        "dict",
        "union",
    )
    return len(parts) == 2 and isinstance(getattr(parts[1], "value", None), str) and not is_container
