"""Which functions call or override which, and the kinds of parameters that follow from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from typeddev._checker.driver.inference.facts import Argument, FunctionFacts, ParameterFacts, ValueKind
from typeddev._checker.report import Span

_Key = tuple[Span, str]  # a function, and one of its parameters


class CallGraph:
    def __init__(self, summaries: Iterable[FunctionFacts]) -> None:
        self.functions = {each.span: each for each in summaries}
        self.heirs: dict[Span, list[FunctionFacts]] = defaultdict(list)  # the methods that override each one directly
        self.arguments: dict[_Key, list[tuple[Span, Argument]]] = defaultdict(list)  # each with its caller
        self.kinds = {(span, p.name): p.kind for span, each in self.functions.items() for p in each.parameters}
        for summary in self.functions.values():
            if summary.overrides in self.functions:
                self.heirs[summary.overrides].append(summary)
            for call in summary.calls:
                for argument in call.arguments:
                    self.arguments[call.callee, argument.parameter].append((summary.span, argument))
        self.order = list(self._callees_first())
        for summary in self.order:
            self._learn_from_callees(summary)
        for summary in reversed(self.order):
            self._learn_from_callers(summary)

    def _callees_first(self) -> Iterator[FunctionFacts]:
        """Yield each function after those that it calls and those that override it, as far as cycles allow."""
        seen: set[Span] = set()
        pending = [(span, False) for span in reversed(self.functions)]
        while pending:
            span, is_ready = pending.pop()
            if is_ready:
                yield self.functions[span]
            elif span in self.functions and span not in seen:
                seen.add(span)
                later = (*(call.callee for call in self.functions[span].calls), *(h.span for h in self.heirs[span]))
                pending += [(span, True), *((each, False) for each in later)]

    def counterparts(self, summary: FunctionFacts, parameter: ParameterFacts) -> Iterator[_Key]:
        """Yield the parameters that stand for one in the methods that override its function."""
        position, names = summary.parameters.index(parameter), {each.name for each in summary.parameters}
        for heir in self.heirs[summary.span]:
            renamed = [each for each in heir.parameters[position : position + 1] if each.name not in names]
            same = [each for each in heir.parameters if each.name == parameter.name]
            yield from ((heir.span, each.name) for each in same or renamed if each.is_starred == parameter.is_starred)

    def _learn_from_callees(self, summary: FunctionFacts) -> None:
        """Give a parameter the kind of those that it is passed on to, and of those that override it."""
        onward = defaultdict(set)
        for call in summary.calls:
            for argument in call.arguments:
                onward[argument.source].add(self.kinds.get((call.callee, argument.parameter)))
        for parameter in summary.parameters:
            key = summary.span, parameter.name
            inherited = {self.kinds[each] for each in self.counterparts(summary, parameter)}
            if (
                self.kinds[key] is ValueKind.OTHER
                and summary.is_stub
                and parameter.devices
                and ValueKind.HOLDER in inherited
            ):
                self.kinds[key] = ValueKind.HOLDER
            elif self.kinds[key] is ValueKind.UNKNOWN:
                self.kinds[key] = _common(onward[parameter.name] | inherited, parameter)
            elif (
                self.kinds[key] is ValueKind.TENSOR
                and not parameter.written
                and inherited & {ValueKind.HOLDER, ValueKind.OTHER}
            ):
                self.kinds[key] = ValueKind.HOLDER

    def _learn_from_callers(self, summary: FunctionFacts) -> None:
        for parameter in summary.parameters:
            key = summary.span, parameter.name
            passed = self.passed(key) - {ValueKind.NONE}
            if self.kinds[key] in (ValueKind.UNKNOWN, ValueKind.OTHER, ValueKind.NUMBER) and passed & {
                ValueKind.TENSOR,
                ValueKind.HOLDER,
            }:
                is_tensor = (
                    passed == {ValueKind.TENSOR} and self.kinds[key] is ValueKind.UNKNOWN and not parameter.written
                )
                is_both = passed <= {ValueKind.TENSOR, ValueKind.NUMBER} and self.kinds[key] is ValueKind.NUMBER
                if parameter.devices or not parameter.written:
                    self.kinds[key] = ValueKind.TENSOR if is_tensor or is_both else ValueKind.HOLDER
            elif (
                self.kinds[key] is ValueKind.TENSOR
                and not parameter.written
                and passed & {ValueKind.HOLDER, ValueKind.OTHER}
            ):
                self.kinds[key] = ValueKind.HOLDER
            for heir in self.counterparts(summary, parameter):
                if self.kinds[heir] is ValueKind.UNKNOWN and self.kinds[key] in (ValueKind.TENSOR, ValueKind.HOLDER):
                    self.kinds[heir] = self.kinds[key]

    def passed(self, key: _Key) -> set[ValueKind]:
        """Return the kinds of value that callers pass for a parameter."""
        given = self.arguments.get(key, ())
        return {self.kinds.get((caller, argument.source), argument.kind) for caller, argument in given}


def _common(kinds: set[ValueKind | None], parameter: ParameterFacts) -> ValueKind:
    if ValueKind.HOLDER in kinds or (ValueKind.TENSOR in kinds and (ValueKind.OTHER in kinds or parameter.written)):
        return ValueKind.HOLDER
    return next(
        (kind for kind in (ValueKind.TENSOR, ValueKind.DEVICE) if kind in kinds and not parameter.written),
        ValueKind.UNKNOWN,
    )
