"""Put `# type: ignore` on a line, in a form that both mypy and TorchScript read.

mypy wants it first on its line, and TorchScript wants it last, with at most one code.
"""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Collection

from typeddev._cli.fixing.edits import Edit
from typeddev._cli.workspace.document import Document

_IGNORE = re.compile(r"#\s*type:\s*ignore(\[[^\]]*\])?\s*")
_DIRECTIVE = re.compile(r"#\s*(noqa|nosec|(type|typeddev|pragma|pylint|pyright|pyrefly|ty|fmt|isort|ruff)\s*:)")


class Ignores:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._comments: dict[int, tokenize.TokenInfo] = {}
        self._open_ended: set[int] = {0}  # the lines that end neither in a string nor with a backslash
        for token in tokenize.generate_tokens(io.StringIO(document.text).readline):
            if token.type == tokenize.COMMENT:
                self._comments[token.start[0]] = token
            elif token.type in (tokenize.NL, tokenize.NEWLINE):
                self._open_ended.add(token.start[0])

    def edits(self, line: int, codes: Collection[str]) -> list[Edit]:
        """Empty if the line has no room for it. A comment in its way goes on a line of its own, above."""
        text, comment = self._document.line(line), self._comments.get(line)
        code = text[: comment.start[1] if comment else None].rstrip()
        is_widened = comment is not None and _IGNORE.fullmatch(comment.string) is not None
        named = f"[{next(iter(codes))}]" if len(codes) == 1 and not is_widened else ""
        found = [Edit(line, len(code), len(text), f"  # type: ignore{named}")]
        if line not in self._open_ended or not code:
            return []
        if comment is None or is_widened:
            return found
        if _DIRECTIVE.search(comment.string) or line - 1 not in self._open_ended:
            return []
        indentation = text[: len(text) - len(text.lstrip())]
        return [Edit(line, 0, 0, f"{indentation}{comment.string.rstrip()}\n"), *found]
