"""Propose a signature for each function of a file. A proposal is a guess until the checker has accepted it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from typeddev import _codes
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import AbstractDevice
from typeddev._checker.domain.values import Ref
from typeddev._checker.driver.inference import plain, results
from typeddev._checker.driver.inference.kinds import Kinds
from typeddev._checker.driver.inference.proposals import (
    CPU,
    DEV,
    RETURN,
    Owner,
    Proposal,
    Proposals,
    Replacement,
    Slot,
    Type,
)
from typeddev._checker.driver.inference.usage import Usage, WatchedCheck
from typeddev._checker.engine.run import Engine
from typeddev._checker.report import Span
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._checker.symbols.function_info import Wrapping
from typeddev._checker.symbols.resolver import Resolver

_FAILURES = (_codes.MISMATCH.name, _codes.NEEDS_CPU.name, _codes.ASSUMES_CPU.name)


def propose(engine: Engine, file: ParsedFile, backend: str) -> Proposals:
    watched = WatchedCheck(engine, file, backend)
    errors = {each.finding.span.line for each in watched.candidates[backend] if each.finding.code in _FAILURES}
    functions = [_Signature(watched, usage, errors).proposal() for usage in watched.usages.values()]
    return Proposals(sorted(functions, key=lambda each: each.span), frozenset(_after_generic(engine.symbols, file)))


def _after_generic(symbols: Resolver, file: ParsedFile) -> Iterator[Span]:
    """In `class C(Generic[T], A)`, Python could not order the bases if A were generic too."""
    for node in syntax.statements(file.tree.body, deep=True):
        bases = symbols.define_class(node, symbols.names.scope(file)).bases if isinstance(node, ast.ClassDef) else ()
        is_after = False
        for base, _ in bases:
            if is_after and isinstance(base, Class):
                yield from map(_span, base.mro)
            is_after |= isinstance(base, Ref) and base.name == "typing.Generic"


def _span(cls: Class) -> Span:
    return cls.scope.file.span(cls.node)


class _Signature:
    def __init__(self, watched: WatchedCheck, usage: Usage, lines_with_errors: set[int]) -> None:
        self._usage, self._function = usage, usage.function
        self._symbols = watched.check.engine.symbols
        self._info = self._symbols.info(usage.function)
        self._kinds = Kinds(watched, usage)
        assert isinstance(usage.function.node, FUNCTIONS)
        node = self._node = usage.function.node
        self._has_error = any(node.lineno <= line <= (node.end_lineno or 0) for line in lines_with_errors)
        self._dev = self._symbols.variable(DEV.name)
        self._left: dict[str, str] = {}
        self._plain: dict[str, list[tuple[ast.expr | None, str]]] = {}  # the parts of each that could name a device
        starred = [each for each in (node.args.vararg, node.args.kwarg) if each and each.annotation]
        for parameter in (*self._info.outline.named, *starred):
            if parameter.arg in usage.parameters and not self._is_declared(parameter.arg):
                self._look_at(parameter)

    def _is_declared(self, name: str) -> bool:
        return name in self._info.annotations and self._info.annotations[name].is_contract

    def _look_at(self, parameter: ast.arg) -> None:
        name = parameter.arg
        if parameter.annotation:
            found = plain.leaves(self._symbols, self._function.scope, parameter.annotation)
            if parts := [(node, kind) for node, kind, _ in found]:
                self._plain[name] = [*parts]
        elif kind := self._kinds.of(name):
            self._plain[name] = [(None, kind)]
        elif self._kinds.is_input(name) or self._kinds.is_array(name):
            self._left[name] = "the body does not show that it is always a tensor"

    def _is_tensor(self, name: str) -> bool:
        return any(kind in ("Tensor", "Scalar") for _, kind in self._plain[name])

    def proposal(self) -> Proposal:
        info, slots = self._info, []
        has_contract = any(self._is_declared(name) for name in self._usage.parameters)
        takes_tensor = has_contract or bool(self._left) or any(map(self._is_tensor, self._plain))
        if obstacle := self._obstacle():
            self._left.update(dict.fromkeys(filter(self._is_tensor, self._plain), obstacle))
        else:
            slots = [self._slot(name, place) for name, place in self._places().items()]
            slots += self._numbers() if has_contract else ()
            is_generic = self._usage.home is self._dev
            if not self._is_declared(RETURN) and not info.outline.is_generator and (has_contract or is_generic):
                slots += filter(None, [self._result()])
        span = self._function.scope.file.span(self._node)
        name = f"{self._function.owner.name}.{self._node.name}" if self._function.owner else self._node.name
        return Proposal(span, name, tuple(slots), self._left, self._owner(), takes_tensor, has_contract)

    def _numbers(self) -> Iterator[Slot]:
        """Without an annotation, a proof would have to allow that each is a tensor."""
        operands = {device for meeting in self._usage.operands() for device in meeting}
        for parameter in self._info.outline.named:
            name = parameter.arg
            is_operand = not parameter.annotation and self._usage.devices.get(name, frozenset()) & operands
            if is_operand and name not in self._plain and (kind := self._kinds.number(name)):
                yield Slot(name, Type(kind), position=self._position(name))

    def _position(self, name: str) -> int:
        return list(self._usage.parameters).index(name) + 1

    def _obstacle(self) -> str | None:
        if self._info.wrapping is not Wrapping.KEEPS:
            return "a decorator may change the signature, or read its annotations"
        if self._usage.home and self._node.name == "__init__":
            return "a module may be moved after it is built"
        if any(set(each.places) - {DEV.name} for each in self._info.annotations.values()):
            return "the signature has device variables of its own"
        return None

    def _places(self) -> dict[str, Type]:
        """`Dev` goes to one parameter or to the module, and to whatever the body needs to be with that."""
        usage, places = self._usage, {}
        on_cpu = usage.needing_cpu()
        for name in filter(self._is_tensor, self._plain):
            if usage.devices[name] & on_cpu and self._has_error:  # `Cpu` would silence that, and it may be a bug
                self._left[name] = 'the body needs it on the CPU, which "typeddev check" reports'
            elif usage.devices[name] & on_cpu:
                places[name] = CPU
        free = [name for name in self._plain if name not in places and name not in self._left]
        declared = [name for name, each in self._info.annotations.items() if DEV.name in each.places and name != RETURN]
        together = self._with({self._dev, *filter(None, [usage.home])})
        anchor = "the module's device" if usage.home else f'"{declared[0]}"' if declared else ""
        is_tied = any(usage.devices[name] & together for name in free)
        if not declared and not is_tied and (lead := self._lead(free)):
            together, anchor = self._with({*together, *usage.devices[lead]}), f'"{lead}"'
            places[lead] = DEV
        moved = usage.moved()
        for name in free:
            if usage.devices[name] & together or name in places:
                places[name] = DEV
            elif self._is_tensor(name):
                is_moved = usage.devices[name] & moved
                reason = f"nothing in the body ties it to {anchor}"
                self._left[name] = "the body moves it, so it may be on any device" if is_moved else reason
        return {name: places[name] for name in self._plain if name in places}

    def _with(self, devices: set[AbstractDevice]) -> set[AbstractDevice]:
        """These devices, and all that meet them, directly or not."""
        meetings = [*self._usage.meetings(), results.alternatives(self._usage)]
        while more := {device for meeting in meetings if meeting & devices for device in meeting} - devices:
            devices |= more
        return devices

    def _lead(self, names: list[str]) -> str | None:
        """The parameter that the result follows, or else the first tensor that stays where it is."""
        usage = self._usage
        followed = {device for value in results.returned(usage) or () for device in usage.sources(value)}
        moved = usage.moved()
        leading = [name for name in names if usage.devices[name] & followed]
        tensors = [name for name in names if self._is_tensor(name)]
        staying = [name for name in tensors if not usage.devices[name] & moved]
        if usage.home:  # there `Dev` is the module's device too
            return next(iter([name for name in staying if name in leading or self._node.name == "forward"]), None)
        return next(iter([*(name for name in leading if name in tensors), *leading, *staying, *tensors]), None)

    def _slot(self, name: str, place: Type) -> Slot:
        span = self._function.scope.file.span
        parts = self._plain[name]
        if replacements := [Replacement(span(node), Type(kind, (place,))) for node, kind in parts if node]:
            return Slot(name, replacements=tuple(replacements))
        whole = Type(parts[0][1], (place,))
        whole = Type("Optional", (whole,)) if self._kinds.is_optional(name) else whole
        return Slot(name, whole, position=self._position(name))

    def _result(self) -> Slot | None:
        values, written = results.returned(self._usage), self._node.returns
        if written is None:
            whole = results.whole(values) if values and not self._usage.falls_off else None
            return Slot(RETURN, whole) if whole else None
        replacements = []
        for node, kind, held in plain.leaves(self._symbols, self._function.scope, written, values or ()):
            found = results.placed(held) if held and kind else None
            if found and (found.name == "Device") == kind.startswith("Device"):
                replacements.append(Replacement(self._function.scope.file.span(node), found._replace(name=kind)))
            elif kind == "Tensor" and not self._info.outline.is_stub:
                self._left[RETURN] = "the checker cannot tell which device it is on"
        return Slot(RETURN, replacements=tuple(replacements)) if replacements else None

    def _owner(self) -> Owner | None:
        cls = self._function.owner
        if cls is None or not cls.is_module or self._usage.home is None or cls.variables:
            return None
        nodes = cls.node.bases
        if cls.find("__class_getitem__") or any(isinstance(node, (ast.Starred, ast.Subscript)) for node in nodes):
            return None
        classes = [base if isinstance(base, Class) and base.is_module else None for base, _ in cls.bases]
        generic = frozenset(_span(base) for base in classes if base and base.variables == [DEV.name])
        return Owner(_span(cls), tuple(_span(base) if base else None for base in classes), generic)
