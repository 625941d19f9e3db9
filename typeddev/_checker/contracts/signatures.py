"""Hold calls, results and overrides to a function's annotations."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import conformance, promises
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.contracts.promises import UNBOUND, Promise
from typeddev._checker.domain import joins
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable, is_type_variable
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    MODULE_DEVICE,
    NONE,
    UNKNOWN,
    Args,
    Bound,
    Choice,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Maybe,
    Parameter,
    Partial,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    not_none,
    parts_of,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree, unseen, untyped
from typeddev._checker.pytorch import placement
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols import overrides
from typeddev._checker.symbols.function_info import FunctionInfo

_CALLABLES = (Function, Bound, Choice, Partial, Promise, Ref)


def check_call(
    run: Run, function: Function, info: FunctionInfo, given: dict[str, Value], args: Args, receiver: Value | None
) -> dict[str, Tensor] | None:
    """Hold a call to a signature, and return the type variables as it binds them, or None if it cannot go on."""
    run.meets_contracts = True
    owner, instance = function.owner, receiver if isinstance(receiver, Instance) else None
    is_init = function.name == "__init__"
    bindings = promises.class_bindings(run, instance, owner) if instance and owner and not is_init else {}
    callee = owner.name if owner and is_init else function.name
    arguments = function.node.args
    starred = {
        each.arg: form for each, form in ((arguments.vararg, Form.SEQUENCE), (arguments.kwarg, Form.MAPPING)) if each
    }
    omitted = [name for name in info.annotations if name not in given and name != "return"]
    for name in sorted(
        [*given, *omitted], key=lambda name: _waits_for_bindings(given.get(name), info.annotations.get(name))
    ):
        annotation = info.annotations.get(name)
        if (
            annotation is None
            or not annotation.is_contract
            or (given.get(name, NONE) is receiver and not places_self(annotation, function))
        ):
            continue
        if name in starred and not is_unpacked(annotation, starred[name]):
            annotation = Annotation(starred[name], (annotation,), is_contract=True)
        value = given.get(name) or _left_out(run, function, info, name, args)
        if value is NONE and annotation.parts and annotation.parts[0].form is Form.DEVICE:
            continue
        if isinstance(value, Maybe) and _is_optional_device(annotation):
            is_sole = annotation.parts[0].device in optional_devices(info, None if is_init else receiver)
            value = DeviceValue(placement.named(run, value)) if is_sole else value
        demand = Demand(run, args.node, f'Argument "{name}" of "{callee}"', bindings)
        if name in info.inherited:  # an override may well take more than it must
            _presume_inherited(demand, value, annotation)
        elif not demand.holds(value, annotation):
            return None
    for annotation in (each for name, each in info.annotations.items() if name != "return"):
        if _is_optional_device(annotation):  # None means the default device
            origin = run.origin(args.node, "is made at {place} without a device", is_default=True)
            bindings = dict.fromkeys(annotation.variables, Tensor(run.default_device, NONSCALAR, origin)) | bindings
    if variable_passed_on := passed_on(function, info):
        home = Tensor(promises.resolved(variable_passed_on, bindings), NONSCALAR)
        surplus = [value for name, value in args.keywords.items() if name not in info.outline.names]
        surplus += [given[arguments.vararg.arg]] if arguments.vararg else []
        message = f'"{callee}" passes arguments on beside {{0}}, and is given one on {{1}}'
        tensors = (home, *unseen.reached([*surplus, *args.mappings]))
        require.presume_together(run, args.node, message, tensors, "Declare that parameter", is_declared=True)
    if instance and not is_init:
        for name, tensor in bindings.items():
            promises.bind_by_use(run, instance, name, tensor)
    if instance and owner and is_init:
        remember(run, instance, bindings)
    elif instance and owner and instance.is_module:
        variable = run.symbols.device_variable(owner)
        if variable and variable.name in bindings and not promises.is_stateless(run, instance, variable):
            conformance.check_whole(run, args.node, "the module", instance, bindings[variable.name])
    return bindings


def _waits_for_bindings(value: Value | None, annotation: Annotation | None) -> bool:
    """Tell whether an argument takes its devices from the others, as a lambda, a protocol or an empty object does."""
    declared = (annotation, *annotation.parts) if annotation else ()
    if any(each.cls and each.cls.derives_from("Protocol") and each.cls.variables for each in declared):
        return True
    if isinstance(value, (Seq, Dict)):
        return any(isinstance(part, _CALLABLES) for part in parts_of(value))
    return isinstance(value, _CALLABLES) or (isinstance(value, Instance) and UNBOUND in value.attrs)


def passed_on(function: Function, info: FunctionInfo) -> AbstractDevice | None:
    """Give the one type variable of a function that only passes its starred arguments on, which must be there."""
    arguments = function.node.args
    starred = [each.arg for each in (arguments.vararg, arguments.kwarg) if each]
    if not arguments.kwarg or any(info.annotations.get(name, ANY).form is not Form.ANY for name in starred):
        return None
    given = (each for name, each in info.annotations.items() if name != "return" and each.form is Form.TENSOR)
    named = {each.device for each in given if each.is_contract}
    if len(named) != 1 or not is_type_variable(device := named.pop()):
        return None
    inside = syntax.nodes([function.node])
    uses = {node for node in inside if isinstance(node, ast.Name) and node.id in starred}
    calls = [node for node in inside if isinstance(node, ast.Call) and any(each.arg is None for each in node.keywords)]
    spread = {each.value for call in calls for each in call.keywords if each.arg is None}
    spread |= {each.value for call in calls for each in call.args if isinstance(each, ast.Starred)}
    return device if uses and uses <= spread else None


def places_self(annotation: Annotation, method: Function) -> bool:
    """Tell whether the annotation of `self` is an `On` that places an object which has no device of its own."""
    return (
        annotation.device is not None
        and method.owner is not None
        and not method.owner.is_module
        and method.name != "__init__"
    )


def optional_devices(info: FunctionInfo, receiver: Value | None) -> set[AbstractDevice]:
    """Return the type variables that nothing binds but one optional device, so that None binds them to the default."""
    given = [annotation for name, annotation in info.annotations.items() if name != "return"]
    uses = [name for annotation in given for name in annotation.variables]
    if isinstance(receiver, Instance) and receiver.cls:
        uses += [*receiver.cls.variables, *["Dev"] * receiver.is_module]
    found = (each.parts[0].device for each in given if _is_optional_device(each))
    return {device for device in found if isinstance(device, DeviceVariable) and uses.count(device.name) == 1}


def is_unpacked(annotation: Annotation, form: Form) -> bool:
    """Tell whether that of `**kwargs` describes them all together, as `Unpack` of a typed dict does."""
    return form is Form.MAPPING and annotation.cls is not None and annotation.cls.derives_from("TypedDict")


def _is_optional_device(annotation: Annotation) -> bool:
    return annotation.form is Form.OPTIONAL and annotation.parts[0].form is Form.DEVICE


def _left_out(run: Run, function: Function, info: FunctionInfo, name: str, args: Args) -> Value:
    """Give what a parameter may be if the call does not name it: a starred argument, or its default."""
    if args.more is None and not args.more_keywords:
        return _default(run, function, info, name)
    if _is_optional_device(info.annotations[name]):
        return UNKNOWN  # it may also be left to the default device
    spread = [*(args.more or ()), *untyped.spread_keywords(args)]
    default = _default(run, function, info, name) if run.is_thorough else NONE
    return joins.join_all([*spread, *[default] * (default is not NONE)])


def _default(run: Run, function: Function, info: FunctionInfo, name: str) -> Value:
    default = info.outline.defaults.get(name)
    return run.interpreter.evaluate(run, default, function.scope) if default else NONE


def remember(run: Run, instance: Instance, bindings: dict[str, Tensor]) -> None:
    for name, tensor in bindings.items():
        run.heap.write(instance.attrs, ("variable", name), tensor)
    variable = built_on(run, instance.cls) if instance.cls and instance.is_module else None
    if variable and variable.name in bindings:
        run.heap.write(instance.attrs, MODULE_DEVICE, Parameter(bindings[variable.name]))


def built_on(run: Run, cls: Class) -> DeviceVariable | None:
    """Give a module's own variable if its constructor takes that device, and so promises to build it there."""
    variable, init = run.symbols.device_variable(cls), cls.method("__init__")
    if variable is None or init is None or init.owner is None:
        return variable if cls.is_record else None
    written = (overrides.seen_from(cls, init.owner, each) for each in run.symbols.info(init).annotations.values())
    return variable if any(variable.name in each.variables_of(Form.DEVICE) for each in written) else None


def result(
    run: Run, function: Function, info: FunctionInfo, bindings: dict[str, Tensor], node: Located
) -> Value | None:
    annotation = info.annotations.get("return")
    if annotation is None or not annotation.is_contract:
        return None
    origin = run.origin(node, f'is the result of "{function.name}" at {{place}}')
    return promises.assume(run, annotation, f"{function.name}()", node, bindings, origin)


def call_promise(run: Run, promise: Promise, args: Args) -> Value:
    *parameters, returned = promise.annotation.parts
    for position, (value, annotation) in enumerate(zip(args.values, parameters, strict=False), 1):
        if not Demand(run, args.node, f"Argument {position}", promise.bindings).holds(value, annotation):
            return FAILED
    return promises.assume(run, returned, "result()", args.node, promise.bindings)


def refine(value: Value, annotation: Annotation) -> Value:
    """Add what a plain annotation says to a value of unknown type."""
    if isinstance(value, Untyped):
        if annotation.form is Form.TENSOR:
            untyped.mark_as_tensor(value)
        value.names_device |= annotation.form is Form.DEVICE
    if value is UNKNOWN or (isinstance(value, Untyped) and not value.is_tensor):
        return annotation.example or value
    return value


def check_result(run: Run, node: Located, value: Value, is_yield: bool = False) -> None:
    function = run.frame.function
    annotation = _own_result(run)
    if function and annotation:
        if run.symbols.info(function).outline.is_generator and not is_yield:
            annotation = annotation.parts[2] if len(annotation.parts) == 3 else ANY
        demand = Demand(run, node, f'The result of "{function.name}"', None)
        if "return" in run.symbols.info(function).inherited and is_by_choice(value):
            _presume_inherited(demand, value, annotation)
        else:
            demand.holds(value, annotation)


def sent(run: Run, node: Located) -> Value:
    """Return the value of a `yield` expression."""
    annotation = _own_result(run)
    parts = annotation.parts if annotation and annotation.form is Form.SEQUENCE else ()
    return promises.assume(run, parts[1], "yield", node, None) if len(parts) > 1 and parts[1].is_contract else UNKNOWN


def _own_result(run: Run) -> Annotation | None:
    """Return the contract that the entry point's result is held to, unless the flow is in a callee."""
    function = run.frame.function
    annotation = run.symbols.info(function).annotations.get("return") if function and not run.frame.depth else None
    return annotation if annotation and annotation.is_contract else None


def check_exit(run: Run, node: Located, result: Value) -> None:
    """Hold a module to being on one device as one of its methods ends.

    The proofs of a module's other methods rest on its being on one device when this one ends.
    """
    frame = run.frame
    module, function = frame.receiver, frame.function
    if frame.depth or not (function and isinstance(module, Instance) and module.cls):
        return
    variable = run.symbols.device_variable(module.cls) if module.is_module else None
    if variable and function.name != "__init__" and result is not module and not _is_still_whole(run, module, variable):
        conformance.check_whole(run, node, f'the module, when "{function.name}" ends,', module, Tensor(variable))


def note_if_whole(run: Run, module: Instance) -> None:
    """Note that a module is on its own device before its methods are entered, so that few of them need check it."""
    variable = run.symbols.device_variable(module.cls) if module.cls and module.is_module else None
    if variable and all(each.device is variable for each in conformance.state_of(run, module)):
        held = (not_none(value) for part in module_tree.descendants(module) for value in part.attrs.values())
        run.whole = module, run.heap.mark(), [each for each in held if isinstance(each, Untyped) and not each.is_module]


def _is_still_whole(run: Run, module: Instance, home: AbstractDevice) -> bool:
    """Tell whether nothing has been stored since but tensors on the module's device, and no new part was found."""
    if run.whole is None or run.whole[0] is not module or any(each.is_module for each in run.whole[2]):
        return False
    for cell, key, value in run.heap.changes(run.whole[1], but=run.frame.scope.names).values():
        is_record = isinstance(key, tuple) and key[0] in ("stored", "plain")
        is_at_home = cell is module.attrs and isinstance(value, Tensor) and value.device is home
        if isinstance(value, Value) and not (is_record or is_at_home or (isinstance(key, str) and value is NONE)):
            return False
    return True


def check_defaults(run: Run, function: Function, info: FunctionInfo) -> None:
    for name, default in info.outline.defaults.items():
        if (annotation := info.annotations.get(name)) and annotation.is_contract:
            Demand(run, default, f'The default of "{name}"', {}).holds(_default(run, function, info, name), annotation)
            if annotation.variables and info.outline.keeps_filling(name):
                message = f'The default of "{name}" keeps what earlier calls put in it, on whichever device'
                require.presume(run, default, message, "Make the default None, and the container in the body")


def check_override(run: Run, method: Function, instance: Instance) -> None:
    replaced = overrides.overridden(method)
    if replaced is None or replaced.owner is None:
        return
    inherited = promises.class_bindings(run, instance, replaced.owner)
    given = {name: Annotation(Form.PLACE, device=tensor.device) for name, tensor in inherited.items()}
    Demand(run, heading(method.node), "", None).replaces(method, replaced, instance, given)


def heading(definition: ast.stmt | ast.Lambda) -> Located:
    """Give the place of a definition's keyword and name."""
    words = f"{'class' if isinstance(definition, ast.ClassDef) else 'def'} {getattr(definition, 'name', '')}"
    start, line = definition.col_offset, definition.lineno
    return ast.Pass(lineno=line, col_offset=start, end_lineno=line, end_col_offset=start + len(words.encode()))


def is_by_choice(result: Value) -> bool:
    """Tell whether an override that departs from its inherited result does so by more than an omitted device."""
    return not isinstance(result, Tensor) or result.origin is None or not result.origin.is_default


def _presume_inherited(demand: Demand, value: Value, annotation: Annotation) -> None:
    """Hold a value to an annotation that the override does not write, so that only a proof needs it."""
    run, node, subject, bindings = demand
    with require.only_for_proofs(run):
        demand.holds(value, annotation)
    if annotation.form is Form.TENSOR and isinstance(value, (Seq, Dict, Instance)):
        tensors = (*unseen.reached([value]), Tensor(promises.resolved(annotation.device, bindings)))
        cure = "Annotate the override"
        require.presume_together(run, node, subject + " has parts on {0} and {1}", tensors, cure, is_declared=True)
