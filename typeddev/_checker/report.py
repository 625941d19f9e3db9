"""What the checker says about one file, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

WHOLE = ""  # among global names, the file as a whole
PRESENT = "present"  # in place of a digest, where all that counts is that a file or folder exists


class Span(NamedTuple):
    """A stretch of source, counted as `ast` counts: lines from 1, columns in UTF-8 bytes from 0."""

    path: str  # absolute
    line: int
    column: int
    end_line: int
    end_column: int


class Note(NamedTuple):
    """Detail for a finding. Where `place` is set, `text` has "{place}" where `file.py:LINE` belongs."""

    text: str
    place: Span | None = None


class Fix(NamedTuple):
    """The repair of a finding.

    move          `span` is an expression that needs `.to(<argument>)` after it
    cpu-first     `span` is an expression that needs `.cpu()` after it
    add-device    `span` is a factory call that needs `device=<argument>`
    keep-result   `span` is an expression statement to be assigned to `argument`
    """

    kind: Literal["move", "cpu-first", "add-device", "keep-result"]
    span: Span
    argument: str = ""
    is_safe: bool = False  # it cannot change a run on the CPU


class Finding(NamedTuple):
    span: Span  # always in the checked file
    code: str
    message: str
    notes: tuple[Note, ...] = ()
    fix: Fix | None = None  # only when asked for
    scope: str = ""  # the qualified name of the enclosing function or class
    opt_in: bool = False  # shown only when its code was switched on
    is_type_error: bool = False  # any type checker reports this fault too, so the plugin keeps quiet
    needs_gpu: bool = False  # a type variable meets a GPU that the code names, so a signature promises too much


class Hint(NamedTuple):
    """The device of an expression, spelled as a type such as `Tensor[Cuda]`."""

    span: Span
    text: str
    is_binding: bool = False  # a name being assigned


class UnknownSource(NamedTuple):
    """A source of unknown devices, which an annotation there would clear up."""

    span: Span
    subject: str  # such as 'parameter "mask" of "attend"'
    operations: int  # how many operations went unchecked because of it


class Unchecked(NamedTuple):
    """An operation with an operand whose device is not known."""

    span: Span  # always in the checked file
    reason: str = ""  # a clause, such as 'the device of parameter "mask" of "attend" is unknown'


class Problem(NamedTuple):
    line: int
    message: str


class BrokenStub(NamedTuple):
    """One of the user's device stubs that a file needs, and that cannot be read."""

    path: str
    problem: Problem

    @property
    def message(self) -> str:
        return f"The device stub {self.path} is not used. Line {self.problem.line}: {self.problem.message}"


@dataclass
class FileReport:
    path: str
    findings: list[Finding] = field(default_factory=list)  # of every code, in source order; callers filter
    unreadable: Problem | None = None  # why the file could not be checked at all
    unparsed: list[Problem] = field(default_factory=list)  # a notebook's skipped cells; the command fills it
    broken_stubs: list[BrokenStub] = field(default_factory=list)
    internal_errors: list[Problem] = field(default_factory=list)  # functions skipped through a bug in typeddev
    annotated: int = 0  # functions that have device annotations, and so a proof to make
    proved: int = 0  # those of them in which nothing was found, whether or not it would be shown
    unannotated: int = 0  # other functions that use tensors
    checked: int = 0  # tensor operations whose operands' devices were all known
    operations: int = 0
    unchecked: list[Unchecked] = field(default_factory=list)  # `operations - checked` of them, in source order
    unknown_sources: list[UnknownSource] = field(default_factory=list)  # most operations first
    reveals: list[Hint] = field(default_factory=list)  # one for each `reveal_type(x)` of a tensor, device or module
    hints: list[Hint] = field(default_factory=list)  # only when asked for
    digest: str = ""  # the `source.digest` of the bytes that were checked
    found: list[str] = field(
        default_factory=list
    )  # the files and folders that were sought and exist, but were not read
    # Each other file that was read, with the `source.digest` of its bytes; "" for one that was sought and is absent.
    dependencies: dict[str, str] = field(default_factory=dict)
    # Of those that were read only in part: the global names that were looked up. See `ParsedFile.fingerprint`.
    uses: dict[str, list[str]] = field(default_factory=dict)
    fingerprint: dict[str, str] = field(default_factory=dict)  # only when asked for
