"""Summarise what the watched check saw of each function."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from typeddev import _codes
from typeddev._checker.domain.annotations import ANY, Form
from typeddev._checker.domain.lattice import OneOf
from typeddev._checker.domain.values import NONE, Function, Instance, Seq, Tensor, Untyped, Value, cases, unwrap
from typeddev._checker.driver.inference import facts, kinds, plain
from typeddev._checker.driver.inference.facts import (
    Argument,
    CallFacts,
    Devices,
    FunctionFacts,
    Leaf,
    ParameterFacts,
    ResultType,
    ValueKind,
)
from typeddev._checker.driver.inference.usage import Usage, WatchedCheck
from typeddev._checker.engine.obligations import Rule
from typeddev._checker.report import FileReport, Span
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import FUNCTIONS
from typeddev._checker.symbols import overloads, overrides
from typeddev._checker.symbols.function_info import Wrapping
from typeddev._checker.symbols.resolver import Resolver
from typeddev._rules.model import Role

_MOVES = ("to", "cuda", "xpu", "cpu", "type_as")
_WITH_CONTEXT = ("forward", "backward", "setup_context", "jvp")  # the methods of an autograd function
_ENFORCERS = ("beartype", "typechecked", "jaxtyped", "checked")
_FAILURES = (_codes.MISMATCH.name, _codes.NEEDS_CPU.name, _codes.ASSUMES_CPU.name)


def of_file(watched: WatchedCheck, report: FileReport) -> Iterator[FunctionFacts]:
    """Yield a summary of each function. Those of closures and of the top level have only their calls."""
    failing = {each.scope for each in report.findings if each.code in _FAILURES}
    for usage in watched.usages.values():
        function = usage.function
        if function is None or function.scope.parent or not isinstance(function.node, FUNCTIONS):
            yield FunctionFacts(_span(function) if function else Span(report.path, 0, 0, 0, 0), "", calls=_calls(usage))
        else:
            summary = _Summariser(watched.check.engine.symbols, usage, function, function.node).summary()
            yield summary._replace(has_finding=summary.name in failing, first_line=function.node.body[0].lineno)


def _span(function: Function) -> Span:
    return function.scope.file.span(function.node)


def _calls(usage: Usage) -> tuple[CallFacts, ...]:
    own = {id(unwrap(value)): name for name, value in usage.parameters.items()}
    found: dict[CallFacts, None] = {}
    for callee, given in usage.calls:
        arguments = []
        for name, value in given.items():
            held = unwrap(value)
            is_scalar = isinstance(held, Tensor) and held.rank.is_scalar
            source = own.get(id(held), "")
            arguments.append(Argument(name, kinds.of_value(value), usage.devices(value), source, is_scalar))
            if value is not NONE and NONE in cases(value):
                arguments.append(Argument(name, ValueKind.NONE, frozenset(), "", False))
        receiver = next(iter(given.values()), None) if callee.owner else None
        home = usage.devices(receiver) if isinstance(receiver, Instance) else frozenset()
        found[CallFacts(_span(callee), tuple(arguments), home)] = None
    return tuple(found)


class _Summariser:
    def __init__(
        self, symbols: Resolver, usage: Usage, function: Function, node: ast.FunctionDef | ast.AsyncFunctionDef
    ) -> None:
        self._symbols, self._usage, self._function, self._node = symbols, usage, function, node
        self._info, owner = symbols.info(function), function.owner
        self._has_context = bool(owner and owner.derives_from("Function")) and node.name in _WITH_CONTEXT
        self._kinds = kinds.Kinds(usage, node, node.name == "forward" and bool(usage.home))
        self._given = tuple(self._parameters())

    def summary(self) -> FunctionFacts:
        usage, node, info, owner = self._usage, self._node, self._info, self._function.owner
        calls = [each for each in usage.values if type(each) is ast.Call]
        moves = [each for each in calls if syntax.last_name(each) in _MOVES]
        needs = (each for each in usage.obligations if each.rule is Rule.ON_CPU and each.condition is None)
        returned = self._returned()
        base = overrides.overridden(self._function)
        return FunctionFacts(
            _span(self._function),
            f"{owner.name}.{node.name}" if owner else node.name,
            self._given,
            tuple(self._results(returned)),
            usage.home,
            tuple({each for each in self._meetings(calls) if len(each) > 1}),
            usage.devices(*returned or ()),
            frozenset().union(*(usage.devices_of(syntax.receiver(each)) - usage.devices_of(each) for each in moves)),
            usage.devices(*(each.operands[0].tensor for each in needs)),
            self._indices(),
            _calls(usage),
            _span(base) if base else None,
            self._obstacle(),
            info.outline.is_stub or info.outline.is_abstract,
            self._may_be_scripted(),
            any(each.is_contract for name, each in info.annotations.items() if name not in info.inherited),
        )

    def _obstacle(self) -> str:
        if self._info.wrapping is not Wrapping.KEEPS:
            return "a decorator may change the signature, or read its annotations"
        owner = self._function.owner
        decorators = (*self._node.decorator_list, *(owner.node.decorator_list if owner else ()))
        if any(syntax.last_name(each) in _ENFORCERS for each in decorators):
            return "a decorator holds its calls to its annotations"
        if self._info.overloads or overloads.is_signature(self._node):
            return "the function has overloads"
        is_early = owner and owner.is_module and owner.is_part_of_construction(self._node.name)
        return "a module may be moved after it is built" if is_early else ""

    def _may_be_scripted(self) -> bool:
        """Tell whether TorchScript, which takes a parameter without an annotation for a tensor, may compile it."""
        arguments, outline = self._node.args, self._info.outline
        if arguments.vararg or arguments.kwarg or outline.is_generator:
            return False
        for node in (each for each in outline.named if each.arg in self._usage.parameters):
            value, default = self._usage.parameters[node.arg], outline.defaults.get(node.arg)
            if getattr(unwrap(value), "is_module", False):
                return False
            if not node.annotation and ((default and not syntax.is_none(default)) or kinds.is_no_tensor(value)):
                return False
        return True

    def _meetings(self, calls: Sequence[ast.Call]) -> Iterator[Devices]:
        """Yield devices that must be one, or that go together into code that is not followed."""
        usage = self._usage
        for obligation in usage.obligations:
            if obligation.rule is Rule.MEET and len(obligation.operands) > 1:
                bound = ((role, tensor) for role, tensor in obligation.operands if role not in (Role.FREE, Role.CPU))
                placed = (
                    (usage.devices(tensor), role is Role.INDEX or tensor.rank.is_scalar) for role, tensor in bound
                )
                yield frozenset().union(*(found - {facts.CPU} if is_free else found for found, is_free in placed))
        for call in calls:
            if kinds.is_unseen(usage, call) and syntax.last_name(call) not in _MOVES:
                given = (getattr(each, "value", each) if type(each) is ast.Starred else each for each in call.args)
                found = usage.devices_of(syntax.receiver(call) or call.func, *given, *(k.value for k in call.keywords))
                yield found - ({facts.DEFAULT} if type(call.func) is ast.Name else facts.ON_CPU)

    def _indices(self) -> Devices:
        meetings = (each.operands for each in self._usage.obligations if each.rule is Rule.MEET)
        operands = [operand for each in meetings if len(each) > 1 for operand in each]
        indices = self._usage.devices(*(tensor for role, tensor in operands if role is Role.INDEX))
        return indices and indices - self._usage.devices(
            *(tensor for role, tensor in operands if role is not Role.INDEX)
        )

    def _parameters(self) -> Iterator[ParameterFacts]:
        usage, arguments, outline = self._usage, self._node.args, self._info.outline
        starred = [each for each in (arguments.vararg, arguments.kwarg) if each]
        for node in [*outline.named, *starred][self._has_context :]:
            name, default = node.arg, outline.defaults.get(node.arg)
            if name not in usage.parameters:
                continue
            found = ParameterFacts(
                name,
                ValueKind.OTHER,
                usage.initial[name],
                is_starred=node in starred,
                is_stepped=self._kinds.is_stepped(name),
            )
            if node.annotation:
                yield self._annotated(found, node.annotation)
            elif found.is_starred:
                yield found._replace(kind=kinds.of_value(usage.parameters[name]))
            else:
                yield found._replace(
                    kind=self._kinds.of(name, default),
                    number=self._kinds.number(name, default),
                    is_array=kinds.is_array(usage.parameters[name]),
                    is_optional=syntax.is_none(default),
                    is_tested_for_none=self._kinds.is_tested_for_none(name),
                )

    def _annotated(self, found: ParameterFacts, node: ast.expr) -> ParameterFacts:
        scope = self._function.scope
        annotation = self._symbols.annotation(node, scope)
        found = found._replace(written=scope.file.span(node))
        present = annotation.parts[0] if annotation.form is Form.OPTIONAL else annotation
        if annotation.is_contract:
            kind = ValueKind.TENSOR if present.form is Form.TENSOR else ValueKind.HOLDER
            return found._replace(kind=kind, place=next(iter(annotation.places), "fixed"))
        leaves = tuple(Leaf(scope.file.span(part), name) for part, name, _ in plain.leaves(self._symbols, scope, node))
        if leaves:
            is_device = all(leaf.name.startswith("Device") for leaf in leaves)
            kind = (
                ValueKind.DEVICE if is_device else ValueKind.TENSOR if present.form is Form.TENSOR else ValueKind.HOLDER
            )
            return found._replace(kind=kind, leaves=leaves)
        if annotation.is_plain or present.example or present.form in (Form.CALLABLE, Form.DEVICE):
            return found._replace(devices=frozenset())
        shown = self._kinds.of(found.name, None)
        is_holder = shown in (ValueKind.TENSOR, ValueKind.HOLDER) or present.form is Form.MODULE
        return found._replace(
            kind=ValueKind.HOLDER if is_holder else ValueKind.UNKNOWN if present is ANY else ValueKind.OTHER
        )

    def _returned(self) -> list[Value] | None:
        """List what the `return` statements give, or return None if one of them was not followed."""
        found: list[Value] = []
        pending = [each.value for each in syntax.statements(self._node.body) if isinstance(each, ast.Return)]
        for node in pending:
            if node is None or node in self._usage.values:
                found += self._usage.values[node] if node else [NONE]
            elif isinstance(node, ast.IfExp):  # it may be followed as two statements
                pending += (node.body, node.orelse)
            else:
                return None
        return found

    def _results(self, values: list[Value] | None) -> Iterator[ResultType]:
        written, scope = self._node.returns, self._function.scope
        if self._info.outline.is_generator:
            return
        if written is None:
            whole = self._whole(values) if values and not self._usage.falls_off else None
            yield from filter(None, [whole])
        else:
            for node, name, held in plain.leaves(self._symbols, scope, written, values or ()):
                yield ResultType(name, self._result_devices(held), span=scope.file.span(node))

    def _result_devices(self, values: Sequence[Value]) -> Devices:
        """Number the devices of a result. A default tensor with no dimensions may go anywhere, so it is no omission."""
        found: set[int] = set()
        for value in (unwrap(each) for each in values if each is not NONE):
            own = self._usage.devices(value)
            is_shaped = isinstance(value, Tensor) and value.rank.least and type(value.device) is not OneOf
            is_lost = not own and kinds.of_value(value) is ValueKind.UNKNOWN
            found |= {id(value)} if is_lost else own if is_shaped or facts.DEFAULT not in own else {*own, id(value)}
        return frozenset(found)

    def _whole(self, values: Sequence[Value]) -> ResultType | None:
        """Give the type of values that are made up of tensors alone."""
        options = [unwrap(case) for value in values for case in cases(value)]
        held = [each for each in options if each is not NONE]
        sequences = [value for value in held if isinstance(value, Seq) and not value.fields]
        found = None
        if held and len(sequences) == len(held):
            found = self._of_sequences(sequences)
        elif held and all(map(self._is_tensor, held)):
            is_scalar = all(isinstance(each, Tensor) and each.rank.is_scalar for each in held)
            found = ResultType("Scalar" if is_scalar else "Tensor", self._result_devices(held))
        return ResultType("Optional", parts=(found,)) if found and NONE in options else found

    def _is_tensor(self, value: Value) -> bool:
        """Tell whether a result is a tensor. One that only follows a module's input may be whatever that is."""
        kind = kinds.of_value(value)
        follows = kind is ValueKind.UNKNOWN and isinstance(value, Untyped) and value.is_tensor
        return kind is ValueKind.TENSOR or (follows and all(each.kind is not ValueKind.HOLDER for each in self._given))

    def _of_sequences(self, sequences: list[Seq]) -> ResultType | None:
        names = {sequence.kind for sequence in sequences}
        rows = [sequence.items.members for sequence in sequences]
        if names == {"list"}:
            columns = [[member for row in rows for member in row]]
        elif names == {"tuple"} and all(each.items.exact for each in sequences) and len(set(map(len, rows))) == 1:
            columns = [list(column) for column in zip(*rows, strict=True)]
        else:
            return None
        parts = [part for column in columns if (part := self._whole(column))]
        return ResultType(names.pop(), parts=tuple(parts)) if parts and len(parts) == len(columns) else None
