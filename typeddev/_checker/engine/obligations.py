"""What the interpreter records: each thing that must hold of devices if the program is not to fail."""

from __future__ import annotations

import ast
from enum import Enum, auto
from typing import NamedTuple

from typeddev import _codes
from typeddev._checker.domain.conditions import Condition
from typeddev._checker.domain.devices import AbstractDevice
from typeddev._checker.domain.values import Tensor
from typeddev._checker.report import Fix, Note, Span
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Located
from typeddev._rules.model import Role


class Rule(Enum):
    MEET = auto()  # the operands share a device, as far as their roles demand
    ON_CPU = auto()
    FITS = auto()  # the first operand's device is among those of the second, which an annotation gives
    PRESUMED = auto()  # the interpreter went on without knowing something, so nothing can discharge this
    SUPPORTED = auto()  # the operand's backend has a dtype or a kernel, or is there at all
    STATED = auto()  # the code is at fault whatever the devices are


class Operand(NamedTuple):
    role: Role
    tensor: Tensor


class CallSite(NamedTuple):
    file: ParsedFile
    node: Located
    callee: str


class Named(NamedTuple):
    """How the code spells an operand."""

    value: str = ""  # the variable that holds it
    device: str = ""  # an expression for its device, where that is known
    lost_at: Span | None = None  # the statement since which its device is not known


class Remark(NamedTuple):
    """A finding that needs no judging."""

    code: _codes.Code
    notes: tuple[Note, ...] = ()
    fix: Fix | None = None  # what the notes say to write; the fixes pass may turn it down
    is_type_error: bool = False  # any type checker reports it too, and it is shown even if its code is opt-in
    move: tuple[Tensor, AbstractDevice] | None = None  # the tensor that the fix would move, and where to


class Obligation(NamedTuple):
    rule: Rule
    file: ParsedFile
    node: Located
    message: str  # it may name the devices of the first two operands as {0} and {1}
    operands: tuple[Operand, ...]
    condition: Condition | None  # the path to it
    calls: tuple[CallSite, ...]  # from the entry point to the function that holds `node`
    is_proved_apart: bool  # it arises in an annotated callee, which is followed only for its effects
    is_declared: bool = False  # an annotation demands it
    is_unseen: bool = False  # what demands it is not seen, as the layers of a module from elsewhere are not
    is_presumption: bool = False  # the program need not fail if it does not hold, so it is at most a gap
    is_lasting: bool = False  # a presumption on which what is known of later values rests
    is_met: bool = False  # its operands were on one device when it was recorded
    cure: str = ""  # what would let a proof go on, if the usual advice would not
    varies: bool = False  # an operand's device changes with each turn of a loop around it
    expression: ast.expr | None = None  # of the first operand, where a fix could move it
    lacks: str = ""  # for SUPPORTED: "dtype", "kernel" or "device"
    remark: Remark | None = None
    names: tuple[Named, ...] = ()  # of the operands, where a gap may have to speak of them

    @property
    def path(self) -> tuple[Span, ...]:
        return (*(call.file.span(call.node) for call in self.calls), self.file.span(self.node))
