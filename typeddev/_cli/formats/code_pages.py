"""The page of an error code, as Markdown or plain text."""

from __future__ import annotations

import textwrap

from typeddev._codes import CODES, PARENT, Code


def _status(code: Code) -> str:
    return "On by default." if code.default else f"Off by default: switch it on with `--select {code.name}`."


def markdown(code: Code) -> str:
    example, fixed = (f"```python\n{program}```" for program in (code.example, code.fixed))
    parts = (f"## {code.name}", f"{code.summary}. {_status(code)}", code.what, code.why, example, code.fix, fixed)
    return "\n\n".join(part if part.startswith("```") else _filled(part, 120) for part in parts)


def plain(code: Code) -> str:
    what, why, fix = (_filled(part, 100) for part in (code.what, code.why, code.fix))
    example, fixed = (textwrap.indent(program.rstrip(), "    ") for program in (code.example, code.fixed))
    return "\n\n".join((f"{code.name}: {code.summary}\n{_status(code)}", what, why, example, fix, fixed))


def manual() -> str:
    """Return a table of all codes and then each one's page, as Markdown."""
    head = [
        "# Error codes",
        "",
        f"`typeddev explain CODE` prints the same pages. The parent code `{PARENT}` stands for all of them.",
        "",
        "| Code | Default | Reports |",
        "|---|---|---|",
    ]
    rows = [f"| [{c.name}](#{c.name}) | {'on' if c.default else 'off'} | {c.summary} |" for c in CODES.values()]
    return "\n\n".join(["\n".join(head + rows), *map(markdown, CODES.values())])


def _filled(paragraph: str, width: int) -> str:
    return textwrap.fill(paragraph, width, break_on_hyphens=False, break_long_words=False)
