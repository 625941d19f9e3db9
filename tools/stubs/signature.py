"""A function's signature as text that can be changed and printed again."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from tools.stubs.spelling import union

_DEVICE_TYPE = re.compile(r"(?:Tensor|Scalar|Device)\[\w+\]")


class Passing(IntEnum):
    POSITIONAL = 0
    EITHER = 1
    VARIADIC = 2
    KEYWORD = 3
    KEYWORDS = 4


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str  # empty where torch gives none
    default: str = ""
    passing: Passing = Passing.EITHER

    def __str__(self) -> str:
        stars = {Passing.VARIADIC: "*", Passing.KEYWORDS: "**"}.get(self.passing, "")
        annotation = f": {self.annotation}" if self.annotation else ""
        return f"{stars}{self.name}{annotation}{f' = {self.default}' if self.default else ''}"


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]
    returns: str  # empty where torch gives none

    def __str__(self) -> str:
        entries: list[str] = []
        previous = None
        for parameter in self.parameters:
            if previous is Passing.POSITIONAL and parameter.passing is not Passing.POSITIONAL:
                entries.append("/")
            if parameter.passing is Passing.KEYWORD and previous not in (Passing.VARIADIC, Passing.KEYWORD):
                entries.append("*")
            entries.append(str(parameter))
            previous = parameter.passing
        entries += ["/"] if previous is Passing.POSITIONAL else []
        return f"({', '.join(entries)}) -> {self.returns}"

    def get(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if parameter.name == name), None)

    def returning(self, returns: str) -> Signature:
        return replace(self, returns=returns)

    def annotating(self, name: str, annotation: str) -> Signature:
        changed = (replace(p, annotation=annotation) if p.name == name else p for p in self.parameters)
        return replace(self, parameters=tuple(changed))

    def requiring(self, name: str, annotation: str, *, by_keyword: bool = False) -> Signature:
        """Take the default from a parameter. After an optional one, Python allows that only for a keyword."""
        parameters: list[Parameter] = []
        shift = False
        for parameter in self.parameters:
            if parameter.name == name:
                shift = by_keyword or any(earlier.default for earlier in parameters)
                parameter = replace(parameter, annotation=annotation, default="")
            if shift and parameter.passing is Passing.EITHER:
                parameter = replace(parameter, passing=Passing.KEYWORD)
            parameters.append(parameter)
        return replace(self, parameters=tuple(parameters))


def define(name: str, signatures: Iterable[Signature]) -> list[str]:
    """The lines that declare a function, with overloads if it needs them."""
    distinct: list[Signature] = []
    for signature in signatures:
        if distinct and (joined := _joined(distinct[-1], signature)):
            distinct[-1] = joined
        elif signature not in distinct:
            distinct.append(signature)
    decorators = ["@overload"] if len(distinct) > 1 else []
    return [line for signature in distinct for line in (*decorators, f"def {name}{signature}: ...")]


def _joined(first: Signature, second: Signature) -> Signature | None:
    """One signature for two that differ in the type of one parameter: fewer overloads give clearer errors."""
    if first.returns != second.returns or len(first.parameters) != len(second.parameters):
        return None
    differing = [(a, b) for a, b in zip(first.parameters, second.parameters, strict=True) if a != b]
    if len(differing) != 1:
        return None
    ((a, b),) = differing
    if replace(a, annotation=b.annotation) != b or a.name == "self":
        return None
    # See Note [Excused operands] in placing.py.
    tensors = [_DEVICE_TYPE.findall(parameter.annotation) for parameter in (a, b)]
    if all(tensors) and tensors[0] != tensors[1]:
        return None
    return first.annotating(a.name, union(a.annotation, b.annotation))


def unshadow(lines: Iterable[str], shadowed: Collection[str]) -> list[str]:
    """Write `builtins.int` in a scope that has an `int` of its own, as `Tensor` does."""
    builtin = re.compile(
        rf"(?<![\w.\"])(?<!def )(?<!import )(?<!as )({'|'.join(shadowed)})(?=[\],)\[]| [|=]|: \.\.\.|$)"
    )
    return [line if line.lstrip().startswith("#") else builtin.sub(r"builtins.\1", line) for line in lines]
