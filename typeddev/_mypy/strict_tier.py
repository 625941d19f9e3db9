"""Where mypy may find a mix of devices by itself, through the types of `typeddev.strict`."""

from __future__ import annotations

import ast
import re

from typeddev._checker.report import Span

_IMPORT = re.compile(rb"(from|import) +typeddev\.strict\b|from +typeddev +import *(\([^)]*|[^\n#]*)\bstrict\b")


def is_imported(data: bytes) -> bool:
    return b"typeddev" in data and _IMPORT.search(data) is not None


def extent(span: Span, tree: ast.Module) -> Span:
    """Where mypy would report the fault found at `span`. In an assignment, it blames the value for the target."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and (value := node.value) is not None:
            starts_inside = (node.lineno, node.col_offset) <= (span.line, span.column)
            if starts_inside and (span.end_line, span.end_column) <= (value.lineno, value.col_offset):
                return span._replace(end_line=value.end_lineno or value.lineno, end_column=value.end_col_offset or 0)
    return span
