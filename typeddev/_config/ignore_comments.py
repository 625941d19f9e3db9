"""`# type: ignore[code]` and `# typeddev: ignore[code]`."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize

from typeddev._checker.report import Finding, Problem
from typeddev._codes import PARENT

_COMMENT = re.compile(r"#\s*(type|typeddev):\s*ignore(?:\s*\[([^\]#]*)\]|(?![\w-]|\s*\[))")
_WHOLE_FILE = 0


class IgnoreComments:
    """A comment on any line of the reported expression counts, as in mypy. One above all code covers the file.

    Under the proof a bare `# type: ignore` counts for nothing, since it was written for some other error.
    """

    def __init__(self, text: str, tools: tuple[str, ...] = ("type", "typeddev"), *, for_proof: bool = False) -> None:
        self._codes: dict[int, set[str]] = {}
        if not _COMMENT.search(text):
            return
        seen_code = False
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(text).readline):
                if token.type != tokenize.COMMENT:
                    seen_code = seen_code or token.type != tokenize.NL
                    continue
                for tool, listed in _COMMENT.findall(token.string):
                    codes = set(listed.replace(",", " ").split())
                    # A bare "type: ignore" on top says that a file has no types, not that its devices are right.
                    if tool in tools and (codes or tool == "typeddev" or (seen_code and not for_proof)):
                        line = token.start[0] if seen_code else _WHOLE_FILE
                        self._codes.setdefault(line, set()).update(codes or {PARENT})

    def silence(self, finding: Finding) -> bool:
        lines = (_WHOLE_FILE, *range(finding.span.line, finding.span.end_line + 1))
        return any(not self._codes.get(line, set()).isdisjoint((finding.code, PARENT)) for line in lines)

    def excuse(self, problem: Problem) -> bool:
        """Tell whether a comment for all codes accepts that a function was not checked."""
        return any(PARENT in self._codes.get(line, ()) for line in (_WHOLE_FILE, problem.line))
