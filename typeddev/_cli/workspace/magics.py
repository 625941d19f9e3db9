"""Turn a notebook's cell from IPython's syntax into plain Python that has the same effect on devices."""

from __future__ import annotations

import ast
import contextlib
import keyword
import re
import textwrap
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from typeddev._checker import source
from typeddev._checker.report import Problem
from typeddev._checker.source import UnreadableError

_UNKNOWN = "get_ipython()"
# The body of these cell magics is Python.
_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "typeddev"})
_CELL_MAGIC = re.compile(r"\s*%%(\w*)(?![\w?])")
_TIMEIT = re.compile(r"\s*%%timeit(\s+(-[nrpv]\s*\w+|-[tcqo]+\b))*\s*")
_TIME = re.compile(r"%?time\s+(--no-raise-error\s+)?(?=[^\s-])")
# These bind variables out of our sight.
_REBINDING = re.compile(r"%?((run|rerun|c?paste)\b|store\s+-r)")
_PROMPTS = (
    (re.compile(r"\s*>>>"), re.compile(r"\s*(>>>|\.\.\.)[ \t]?")),
    (re.compile(r"(\[\w+\] )?In \[\d+\]: "), re.compile(r"(\[\w+\] )?In \[\d+\]: |\s*\.{3,}: ?")),
)
_ESCAPES = ("%", "!", "?", ",", ";", "/")
_COMMAND = re.compile(r"(\w+)\s+[^\s=(]")
# IPython takes any magic without its "%" in a cell of one line. These are common among other lines too.
_USUAL_COMMANDS = re.compile(r"pip|conda|mamba|uv|cd|ls|pwd|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib")
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_EXITS = frozenset({"exit", "quit", "sys.exit", "os._exit"})


@dataclass
class Line:
    number: int  # in the cell, from 1. A line that was added has the number of its neighbour.
    text: str
    shift: int = 0  # how many characters were cut from its start

    def cut(self, characters: int, indent: str = "") -> None:
        self.text, self.shift = indent + self.text[len(indent) + characters :], self.shift + characters


class MagicsReader:
    """For the cells of one notebook, in order."""

    def __init__(self) -> None:
        self._variables: dict[str, None] = {}  # that earlier cells have assigned
        self._switches: set[str] = set()  # those that were given a constant, as in `STOP = True`

    def cell(self, written: list[str]) -> tuple[list[Line], Problem | None]:
        """A cell that does not parse comes back blank, with the reason."""
        lines = [Line(number, text) for number, text in enumerate(written, 1)]
        blank = [Line(line.number, "") for line in lines]
        if _tree(lines) is None:
            _strip_prompts(lines)
        headers = _cell_magics(lines)
        if not headers.keys() <= _PYTHON_CELL_MAGICS:
            return blank, None
        _dedent(lines)
        if "timeit" in headers and (options := _TIMEIT.match(written[headers["timeit"].number - 1])):
            setup = Line(headers["timeit"].number, options.string[options.end() :], options.end())
            lines[setup.number - 1] = setup
        if _tree(lines) is None:
            self._replace_magics(lines)
        try:
            tree = source.parse(_text(lines))
        except UnreadableError as error:
            return blank, error.problem._replace(line=min(error.problem.line, len(lines)))
        self._end_quietly(tree.body, lines)
        assigned = dict.fromkeys(_assigned(tree))
        if "timeit" in headers:  # its body is a function's, so what it assigns is gone afterwards
            saves = [Line(1, f"_timeit_{name} = {name}") for name in assigned]
            return [*saves, *lines, *(Line(len(lines), f"{name} = _timeit_{name}") for name in assigned)], None
        self._variables |= assigned
        return lines, None

    def _end_quietly(self, body: list[ast.stmt], lines: list[Line]) -> None:
        """A cell that is sure to raise or never to end does not end the notebook: its user goes on with the next."""
        for statement in body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
                    self._switches.add(name)
                case ast.While(test=ast.Constant()) if not any(isinstance(n, ast.Break) for n in ast.walk(statement)):
                    _erase(statement.test, statement.test, lines)
                case ast.If(test=ast.UnaryOp(operand=test)) | ast.If(test=test):
                    if isinstance(test, ast.Constant) or (isinstance(test, ast.Name) and test.id in self._switches):
                        self._end_quietly(statement.body, lines)
                        self._end_quietly(statement.orelse, lines)
                case ast.With() | ast.For() | ast.Try(handlers=[]):
                    self._end_quietly(statement.body, lines)
                case _ if _stops(statement):
                    _erase(statement, body[-1], lines)
                    return

    def _replace_magics(self, lines: list[Line]) -> None:
        """Only the start of a statement counts, so "%" and "!=" in strings and brackets stay as they are."""
        is_alone = sum(bool(line.text.strip()) for line in lines) == 1
        index = 0
        while index < len(lines):
            line = lines[index]
            code = line.text.lstrip()
            indent = line.text.removesuffix(code) if code else ""
            if code.startswith(_ESCAPES) or _is_command(code, is_alone):
                if (timed := _TIME.match(code)) and not _is_magic_alone(code[timed.end() :]):
                    line.cut(timed.end(), indent)
                    continue
                names = self._variables if _REBINDING.match(code) else ()
                last, kept = index, indent + "".join(f"{name} = " for name in names)
            else:
                last, start = _statement(lines, index)
                if start is None:
                    index = last + 1
                    continue
                kept = lines[last].text[:start]
            _replace(lines, last, kept + _UNKNOWN)
            index = last + 1


def _text(lines: Iterable[Line]) -> str:
    return "".join(f"{line.text}\n" for line in lines)


def _tree(lines: Iterable[Line]) -> ast.Module | None:
    try:
        return source.parse(_text(lines))
    except UnreadableError:
        return None


def _strip_prompts(lines: list[Line]) -> None:
    """Of code that was pasted from a session."""
    start = next((line.text for line in lines if line.text.strip() and not line.text.startswith("#")), "")
    for first, prompt in _PROMPTS:
        if first.match(start) or (_tree([Line(1, start)]) and any(first.match(line.text) for line in lines[1:2])):
            for line in lines:
                if match := prompt.match(line.text):
                    line.cut(match.end())


def _cell_magics(lines: list[Line]) -> dict[str, Line]:
    """The lines that name them are left blank."""
    found = {}
    for line in lines:
        if match := _CELL_MAGIC.match(line.text):
            found[match[1]], line.text = line, ""
        elif line.text.strip() and not line.text.lstrip().startswith("#"):
            break
    return found


def _dedent(lines: list[Line]) -> None:
    """IPython runs a cell that is indented as a whole."""
    for line, dedented in zip(lines, textwrap.dedent(_text(lines)).split("\n"), strict=False):
        line.cut(len(line.text) - len(dedented) if dedented else 0)


def _is_command(code: str, is_alone: bool) -> bool:
    """Whether this is a magic without its "%"."""
    match = _COMMAND.match(code)
    if match is None or keyword.iskeyword(match[1]) or not (is_alone or _USUAL_COMMANDS.fullmatch(match[1])):
        return False
    line = Line(1, code)
    is_python = _tree([line]) is not None or code.endswith(("(", "[", "{", ",", "\\", ":"))
    return not is_python and _statement([line], 0)[1] is None


def _is_magic_alone(code: str) -> bool:
    """Whether what follows `%time` is anything but Python."""
    return _tree([Line(1, code)]) is None and not code.endswith(("(", "[", "{", ",", "\\"))


def _statement(lines: list[Line], first: int) -> tuple[int, int | None]:
    """The last line of the statement that starts here; or the line and column at which a magic takes over from it."""
    indent = len(lines[first].text) - len(lines[first].text.lstrip())
    texts = (f"{lines[index].text}\n" for index in range(first, len(lines)))
    depth, previous = 0, ""
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.generate_tokens(texts.__next__):
            index = first + token.start[0] - 1
            if token.type == tokenize.NEWLINE or (token.type == tokenize.NL and depth <= 0):
                return index, indent if previous == "?" and index == first else None
            if depth == 0 and previous == "=" and token.string in ("!", "%"):
                return index, token.start[1]
            depth += _NESTING.get(token.string, 0) if token.type == tokenize.OP else 0
            previous = token.string.strip() or previous
    return first, None


def _replace(lines: list[Line], index: int, text: str) -> None:
    """With the lines that continue it."""
    while index < len(lines):
        is_continued = lines[index].text.endswith("\\")
        lines[index].text, text, index = text, "", index + 1
        if not is_continued:
            return


def _assigned(tree: ast.Module) -> Iterator[str]:
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.comprehension):
            pending += ast.iter_child_nodes(node)


def _stops(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Expr(value=ast.Call(func=ast.Name(id=name))):
            return name in _EXITS
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=module), attr=name))):
            return f"{module}.{name}" in _EXITS
    return isinstance(statement, ast.Raise | ast.Return)


def _erase(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr, lines: list[Line]) -> None:
    """Put an unknown name in place of the code from `first` to `last`. What follows keeps its columns."""
    for number in range(first.lineno, (last.end_lineno or last.lineno) + 1):
        data = lines[number - 1].text.encode(errors="replace")
        start = first.col_offset if number == first.lineno else 0
        stop = last.end_col_offset or len(data) if number == last.end_lineno else len(data)
        filler = (b"_" if number == first.lineno else b"").ljust(stop - start)
        lines[number - 1].text = (data[:start] + filler + data[stop:].lstrip(b";")).decode()
