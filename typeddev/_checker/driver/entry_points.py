"""Follow a function with nothing known of its callers."""

from __future__ import annotations

import ast
import itertools

from typeddev._checker.contracts import injection, overloading, promises, signatures
from typeddev._checker.domain import joins, lattice
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.devices import Evidence, InferredDevice
from typeddev._checker.domain.values import (
    NONE,
    TRUE,
    UNKNOWN,
    Dict,
    DType,
    Function,
    Instance,
    Number,
    Ref,
    Scope,
    Seq,
    Tensor,
    Untyped,
    Value,
    parts_of,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import LIBRARY_FUEL, PROGRAM_FUEL, Frame, Run
from typeddev._checker.interpreter import closures, functions
from typeddev._checker.libraries import stub_parameters, torch_autograd
from typeddev._checker.objects import untyped
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols.overloads import DeclaredOverload
from typeddev._rules import table

_STEPS = frozenset({"training_step", "validation_step", "test_step", "predict_step"})


def enter_top_level(run: Run, is_thorough: bool) -> None:
    scope = run.frame.scope
    run.frame = Frame(scope, None, run.heap.mark())
    begin(run, False, is_thorough)
    run.become_program()
    run.block(scope.file.tree.body)


def begin(run: Run, is_annotated: bool, is_thorough: bool) -> None:
    """Give a new entry point its budget."""
    run.is_annotated, run.is_thorough, run.meets_contracts = is_annotated, is_thorough, False
    run.is_program, run.fuel = is_thorough, PROGRAM_FUEL if is_thorough else LIBRARY_FUEL
    run.spare_fuel, run.reserve = PROGRAM_FUEL, run.fuel - LIBRARY_FUEL


def enter(
    run: Run,
    function: Function,
    receiver: Value | None,
    enclosing: Function | None,
    is_thorough: bool,
    overload: DeclaredOverload | None = None,
) -> None:
    file, info = function.scope.file, run.symbols.info(function)
    scope = Scope(file, function.scope)
    run.frame = frame = Frame(scope, function, run.heap.mark())
    frame.receiver = receiver
    begin(run, info.has_contract, is_thorough)
    owner = function.owner
    called_as = owner.name if owner and function.name == "__init__" else function.name
    if file.sets_default_device or called_as in file.called_under_device:
        run.forget_default_device()
    run.optional_devices = signatures.optional_devices(info, receiver if function.name != "__init__" else None)
    if enclosing and enclosing.owner and enclosing.owner.is_annotated and not run.symbols.info(enclosing).binding:
        for parameter in enclosing.node.args.args[:1]:  # a closure in a method, whose `self` keeps its declarations
            scope.names[parameter.arg] = promises.as_self(run, enclosing.owner, parameter)
    if enclosing and info.has_contract:
        function.scope.names.update(closures.lasting_variables(run, function, enclosing))
    signatures.check_defaults(run, function, info)
    given = parameters(run, function, info.annotations, receiver)
    given.update(stub_parameters.of(run, function, receiver))
    given.update(torch_autograd.context_parameter(run, function, given))
    given.update(overloading.fixed_values(run, function, overload) if overload else {})
    if function.name in _STEPS and owner and owner.find("transfer_batch_to_device") and not info.has_contract:
        given.update(dict.fromkeys(list(given)[1:2], UNKNOWN))  # the batch is wherever that hook puts it
    scope.names.update(given)
    for value in given.values() if is_thorough else ():
        _build(run, value)
    own = {name: _devices_in(value) for name, value in given.items() if value is not receiver}
    for device in itertools.chain(*own.values(), *_record_fields(run, receiver).values()):
        device.evidence = max(device.evidence, Evidence.OUTSIDE)
    if _takes_batches(function):
        _mark_inputs(function, own)
    body = function.node.body
    assert isinstance(body, list)
    falls_off = run.block(body)
    if falls_off:
        signatures.check_exit(run, body[-1], NONE)
    if function.name == "__init__":
        functions.leave(run, falls_off)


def parameters(
    run: Run, function: Function, annotations: dict[str, Annotation], receiver: Value | None, at: Located | None = None
) -> dict[str, Value]:
    """Make whatever arguments the annotations allow. They arise `at` one place, or else each at its parameter."""
    info = run.symbols.info(function)
    outline, arguments = info.outline, function.node.args
    given: dict[str, Value] = {}
    for position, parameter in enumerate(outline.named):
        name, default = parameter.arg, outline.defaults.get(parameter.arg)
        if receiver and not position and outline.positional:
            given[name], written = receiver, annotations.get(name, ANY)
            if isinstance(receiver, Instance) and signatures.places_self(written, function):
                own = (
                    written
                    if written.cls
                    else Annotation(Form.INSTANCE, (), written.device, cls=receiver.cls, is_contract=True)
                )
                given[name] = promises.assume(run, own, name, at or parameter, None)
        elif maker := injection.module_class(run, function, parameter):
            given[name] = maker
        elif by_default := default and not info.has_contract and _like_default(run, default, name in annotations):
            if isinstance(by_default, Number) and name in outline.tested_for_tensors:
                tensor = promises.assume(run, Annotation(Form.TENSOR), name, at or parameter, None)
                by_default = joins.either((by_default, tensor))
            given[name] = by_default
            message = f'"{name}" has no annotation, and is taken to be like its default'
            require.presume(run, parameter, message, "Annotate it", is_lasting=isinstance(by_default, Ref))
        else:
            value = promises.assume(run, annotations.get(name, ANY), name, at or parameter, None)
            value = untyped.singled_out(run, value, name)
            untyped.mark_as_single(run, value)
            promises.bind_to_unknown(run, value)
            has_none = syntax.is_none(default) and not isinstance(value, Untyped)
            given[name] = joins.join(value, NONE) if has_none else value
            if isinstance(held := unwrap(value), Untyped):
                untyped.note_keyword(held, name)
                if parameter.annotation and syntax.last_name(parameter.annotation) == "Any":
                    held.parts[untyped.DECLARED_ANY] = TRUE
                held.device.extent = run.extent if held.names_device else held.device.extent
                held.is_dtype |= default is not None and isinstance(
                    run.symbols.names.resolve(default, function.scope), DType
                )
    for starred, form in ((arguments.vararg, Form.SEQUENCE), (arguments.kwarg, Form.MAPPING)):
        if starred:
            member = promises.assume(run, annotations.get(starred.arg, ANY), f"{starred.arg}[...]", at or starred, None)
            if home := signatures.passed_on(function, info):
                member = Untyped(f"{starred.arg}[...]", home)
            whole = Seq((member,), False, "tuple") if form is Form.SEQUENCE else Dict({}, (member,))
            given[starred.arg] = member if signatures.is_unpacked(annotations.get(starred.arg, ANY), form) else whole
    return given


def _record_fields(run: Run, receiver: Value | None) -> dict[str, list[InferredDevice]]:
    """List the inferred devices in a record's fields.

    A dataclass's fields are its constructor's parameters, and so come from outside too.
    """
    if not (isinstance(receiver, Instance) and receiver.cls and receiver.cls.is_record) or receiver.is_module:
        return {}
    fields = {}
    for name in receiver.cls.fields:
        value = None if name in receiver.attrs else promises.field(run, receiver, name, plain_too=True)
        if value and isinstance(unwrap(value), Tensor):
            run.heap.write(receiver.attrs, name, value)
            fields[f"self.{name}"] = _devices_in(value)
    return fields


def _like_default(run: Run, default: ast.expr, is_annotated: bool) -> Value | None:
    """Give the value that a parameter's default stands for.

    A number stands for any number, and one of torch's functions for itself, as most callers leave it.
    """
    if isinstance(default, ast.Constant):
        return Number() if isinstance(default.value, (int, float)) and not is_annotated else None
    value = run.symbols.names.resolve(default, run.frame.scope)
    return value if isinstance(value, Ref) and value.name.startswith("torch.") and table.operation(value.name) else None


def _takes_batches(function: Function) -> bool:
    owner = function.owner
    if owner is None or not (owner.is_module or owner.derives_from("Function")):
        return False
    if function.name == "update" and owner.derives_from("Metric"):
        return True
    return function.name in ("forward", "backward") or (
        function.name in _STEPS and not owner.find("transfer_batch_to_device")
    )


def _mark_inputs(function: Function, parameters: dict[str, list[InferredDevice]]) -> None:
    """Take a module's inputs to be where it is. Only the first is surely a tensor."""
    owner = function.owner
    assert owner
    has_context = not owner.is_module and (function.name == "backward" or not owner.find("setup_context"))
    for position, own in enumerate(list(parameters.values())[has_context:]):
        for device in own:
            device.evidence = max(device.evidence, Evidence.SHOWN)
            device.holds_tensor |= not position and function.name in ("forward", "update") and not device.is_plural


def _build(run: Run, value: Value) -> None:
    """Build the modules in an argument, since one that only one branch built would lose its attributes at the join."""
    if isinstance(held := unwrap(value), Instance):
        run.interpreter.finish_init(run, held, force=True)
    elif isinstance(held, (Seq, Dict)):
        for part in parts_of(held):
            _build(run, part)


def _devices_in(value: Value) -> list[InferredDevice]:
    held = unwrap(value)
    if isinstance(held, (Seq, Dict)):
        members = held.items.members if isinstance(held, Seq) else held.entries.rest
        found = [device for member in members for device in _devices_in(member)]
        for device in found:
            device.is_plural = True
        return found
    return list(lattice.inferred(held.device)) if isinstance(held, (Tensor, Untyped)) else []
