"""Hold values to device annotations, and make the values that annotations promise."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, TypeAlias

from typeddev._checker import containers, joins, meeting, modules, opaques, places, specs, variables
from typeddev._checker.classes import Class
from typeddev._checker.devices import Declared, Symbol, Where
from typeddev._checker.specs import Spec
from typeddev._checker.values import (
    HOME,
    NONE,
    UNBUILT,
    UNKNOWN,
    Args,
    Const,
    Device,
    Dict,
    Function,
    Instance,
    Located,
    Number,
    Opaque,
    Origin,
    Parameter,
    Partial,
    Seq,
    Tensor,
    Value,
    as_tensor,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.facts import Facts
    from typeddev._checker.run import Run

# What each type variable stands for in one call. None: inside the annotated function, where each stands for itself.
Variables: TypeAlias = dict[str, Tensor] | None
_ITEM_SPEC = "<item annotation>"


class Promise(Value):
    """A callable, or the items of a container, known by an annotation."""

    __slots__ = ("spec", "variables")

    def __init__(self, spec: Spec, variables: Variables) -> None:
        self.spec = spec
        self.variables = variables


def _resolved(where: Where, bound: Variables) -> Where:
    if bound is None or not isinstance(where, Declared):
        return where
    return bound[where.name].where if where.name in bound else None


def assume(run: Run, spec: Spec, name: str, node: Located, bound: Variables, origin: Origin | None = None) -> Value:
    """A value of which only the annotation is known."""
    if spec.example:
        return spec.example
    kind, where = spec.kind, _resolved(spec.where, bound)
    if kind in ("tensor", "device") and spec.is_contract:
        origin = origin or run.origin(node, "is annotated at {place}")
        return Device(where) if kind == "device" else Tensor(where, spec.rank, origin, loose=spec.rank > 0)
    if kind in ("optional", "seq", "tuple", "dict"):
        label = name if kind == "optional" else f"{name}[...]"
        parts = tuple(assume(run, part, label, node, bound, origin) for part in spec.parts)
        if kind == "optional":
            return joins.join(parts[0], NONE)
        return Dict({}, parts) if kind == "dict" else Seq(parts, kind == "tuple", "tuple" if kind == "tuple" else "")
    if kind == "callable" and spec.is_contract:
        return Promise(spec, bound)
    if kind == "instance" and spec.cls and (spec.is_contract or _has_contract(run, spec.cls)):
        return _assume_instance(run, spec, spec.cls, node, bound)
    value = opaques.fresh(run, node, name, f'parameter "{name}"')
    if kind == "module" and where:
        module = Instance(None, "Pretrained", is_module=True)  # it takes its input on its own device
        module.attrs[HOME] = Parameter(Tensor(where, 1, run.origin(node, "is annotated at {place}")))
        return module
    if kind == "tensor":
        opaques.prove(value)
        return Tensor(value.where, spec.rank, None, loose=spec.rank > 0)
    value.is_module = kind == "module" or (spec.cls is not None and spec.cls.is_module)
    return value


def _has_contract(run: Run, cls: Class) -> bool:
    return any(ancestor.scope.unit.mentions_typeddev for ancestor in cls.mro)


def _assume_instance(run: Run, spec: Spec, cls: Class, node: Located, bound: Variables) -> Value:
    if cls.derives_from("TypedDict"):
        known: dict[object, Value] = {}
        given = dict(zip(cls.variables, (Tensor(_resolved(p.where, bound)) for p in spec.parts), strict=False))
        for name in cls.fields:
            known[name] = assume(run, _field_spec(run, cls, name), name, node, given)
        return Dict(known)
    instance = Instance(cls, cls.layer, cls.is_module)
    origin = run.origin(node, "is annotated at {place}")
    for variable, part in zip(cls.variables, spec.parts, strict=False):
        instance.attrs["variable", variable] = Tensor(_resolved(part.where, bound), 1, origin)
    if cls.is_module:
        home = instance.attrs.get(("variable", device_variable(cls)))
        instance.attrs[HOME] = Parameter(home or Tensor(Symbol("the module's device", solid=True), 1))
        instance.attrs[UNBUILT] = Partial(Device(None), Args(node, [], None, (UNKNOWN,), True))
    return instance


def device_variable(cls: Class) -> str | None:
    """The type variable of a generic module that stands for its own device."""
    text = cls.scope.unit.source(cls.node) if cls.variables else ""
    is_device = r"(Tensor|Scalar|Device(Like)?)\[\W?{}\b"
    return next((name for name in cls.variables if name == "Dev" or re.search(is_device.format(name), text)), None)


def _class_variables(instance: Instance, cls: Class) -> dict[str, Tensor]:
    bound = {name: held for name in cls.variables if isinstance(held := instance.attrs.get(("variable", name)), Tensor)}
    variable = device_variable(cls) if instance.is_module else None
    if variable:
        homes = modules.own_tensors(instance)
        bound.pop(variable, None)
        if len({tensor.where for tensor in homes}) == 1:
            bound[variable] = homes[0]
    return bound


def conforms(run: Run, value: Value, spec: Spec, bound: Variables, node: Located, subject: str, depth: int = 0) -> bool:
    """Report a value that breaks an annotation, and bind its type variables. `subject` starts the message."""
    value = plain(value)
    if not spec.is_contract or value is NONE or value is UNKNOWN or depth > 8:
        return True
    kind = spec.kind
    pairs: list[tuple[Value, Spec]] = []
    if kind == "tensor":
        tensor = as_tensor(value)
        if isinstance(value, Opaque):
            opaques.prove(value)
        return tensor is None or _is_on(run, tensor, spec.where, bound, node, subject)
    if kind == "device":
        origin = value.origin if isinstance(value, Tensor) else None
        is_named = isinstance(value, (Device, Const, Number, Opaque, Tensor))
        return not is_named or _is_on(run, Tensor(places.named(value), 1, origin), spec.where, bound, node, subject)
    if kind == "optional":
        pairs = [(value, spec.parts[0])]
    elif kind in ("seq", "tuple") and isinstance(value, Seq):
        if kind == "seq":
            pairs = [(member, spec.parts[0]) for member in value.items.members]
        elif value.items.exact:
            pairs = list(zip(value.items.members, spec.parts, strict=False))
    elif kind == "dict" and isinstance(value, Dict):
        pairs = [(member, spec.parts[0]) for member in (*value.entries.known.values(), *value.entries.rest)]
    elif kind in ("instance", "module") and isinstance(value, Instance):
        return _instance_conforms(run, value, spec, bound, node, subject)
    elif kind == "callable" and isinstance(value, Function):
        return _callable_conforms(run, value, spec, bound, node, subject)
    return all(conforms(run, member, part, bound, node, subject, depth + 1) for member, part in pairs)


def _instance_conforms(run: Run, value: Instance, spec: Spec, bound: Variables, node: Located, subject: str) -> bool:
    if spec.cls is None:
        return all(_is_on(run, home, spec.where, bound, node, subject) for home in modules.own_tensors(value))
    actual = _class_variables(value, spec.cls)
    pairs = zip(spec.cls.variables, spec.parts, strict=False)
    return all(_is_on(run, actual[name], part.where, bound, node, subject) for name, part in pairs if name in actual)


def _callable_conforms(run: Run, function: Function, spec: Spec, bound: Variables, node: Located, subject: str) -> bool:
    facts = run.check.facts(function)
    own: dict[str, Tensor] = {}
    expected = dict(bound) if bound is not None else None
    for parameter, part in zip(facts.outline.positional, spec.parts[:-1], strict=False):
        given = assume(run, part, parameter.arg, node, expected)
        wanted = facts.specs.get(parameter.arg, specs.ANY)
        if not conforms(run, given, wanted, own, node, f"What {subject[:1].lower()}{subject[1:]} is called with"):
            return False
    returned = assume(run, facts.specs.get("return", specs.ANY), "result", node, own)
    return conforms(run, returned, spec.parts[-1], bound, node, f"The result of {subject[:1].lower()}{subject[1:]}")


def _is_on(run: Run, tensor: Tensor, where: Where, bound: Variables, node: Located, subject: str) -> bool:
    if isinstance(where, Declared) and bound is not None:
        earlier = bound.get(where.name)
        if where.bound and meeting.clash(run, node, "", tensor, Tensor(where.bound), subject + _MUST):
            return False
        message = f'{subject} is on {{0}}, but "{where.name}" is already {{1}}'
        if earlier and earlier.where is where:  # the caller's own variable has the same name
            message = subject + _MUST
        if earlier and meeting.clash(run, node, "", tensor, earlier, message):
            return False
        if tensor.where and (earlier is None or earlier.where is None or isinstance(earlier.where, Symbol)):
            bound[where.name] = tensor
        return True
    if not run.frame.depth:
        run.operations.append((node, [tensor.where]))
    return not meeting.clash(run, node, "", tensor, Tensor(where), subject + _MUST)


_MUST = " is on {0}, but must be on {1}"


def check_call(
    run: Run, function: Function, facts: Facts, given: dict[str, Value], node: Located, receiver: Value | None
) -> dict[str, Tensor] | None:
    """The type variables as this call binds them, or None if it was reported."""
    owner = function.owner
    instance = receiver if isinstance(receiver, Instance) else None
    is_init = function.name == "__init__"
    bound = _class_variables(instance, owner) if instance and owner and not is_init else {}
    arguments = function.node.args
    for name, value in given.items():
        spec = facts.specs.get(name)
        if spec is None or value is receiver:
            continue
        if (arguments.vararg and name == arguments.vararg.arg) or (arguments.kwarg and name == arguments.kwarg.arg):
            spec = Spec("seq" if isinstance(value, Seq) else "dict", (spec,), is_contract=spec.is_contract)
        callee = owner.name if owner and is_init else function.name
        if not conforms(run, value, spec, bound, node, f'Argument "{name}" of "{callee}"'):
            return None
    if instance and owner and is_init:
        _remember(run, instance, bound)
    return bound


def _remember(run: Run, instance: Instance, bound: dict[str, Tensor]) -> None:
    for name, tensor in bound.items():
        run.heap.write(instance.attrs, ("variable", name), tensor)


def result(run: Run, function: Function, facts: Facts, bound: dict[str, Tensor], node: Located) -> Value | None:
    spec = facts.specs.get("return")
    if spec is None or not spec.is_contract:
        return None
    origin = run.origin(node, f'is the result of "{function.name}" at {{place}}')
    return assume(run, spec, f"{function.name}()", node, bound, origin)


def call_promise(run: Run, promise: Promise, args: Args) -> Value:
    *parameters, returned = promise.spec.parts
    for position, (value, spec) in enumerate(zip(args.values, parameters, strict=False), 1):
        if not conforms(run, value, spec, promise.variables, args.node, f"Argument {position}"):
            return UNKNOWN
    return assume(run, returned, "result()", args.node, promise.variables)


def refine(run: Run, value: Value, spec: Spec, node: Located) -> Value:
    """What a parameter's annotation adds to an argument of unknown type."""
    if spec.kind == "optional":
        return value
    if isinstance(value, Opaque) and spec.kind == "tensor":
        opaques.prove(value)
    elif value is UNKNOWN and spec.example:
        return spec.example
    return value


def check_result(run: Run, node: Located, value: Value) -> None:
    function = run.frame.function
    facts = run.check.facts(function) if function else None
    spec = facts.specs.get("return") if facts else None
    if function and facts and spec and spec.is_contract and facts.outline.is_generator == isinstance(node, ast.Yield):
        conforms(run, value, spec, None, node, f'The result of "{function.name}"')


def declare(run: Run, node: ast.AnnAssign, value: Value | None) -> Value | None:
    """An annotation describes a variable as it is first assigned."""
    spec = run.check.spec(node.annotation, run.frame.scope)
    if value is None or not spec.is_contract:
        return value
    is_generic = bool(specs.variables_of(spec))
    is_own_device = (
        is_generic and isinstance(node.target, ast.Attribute) and getattr(run.frame.receiver, "is_module", False)
    )
    if (run.frame.depth and is_generic) or is_own_device:
        return value
    name = ast.unparse(node.target)
    value = promised(run, spec, name, node, value, conforms(run, value, spec, None, node, f'The value of "{name}"'))
    if isinstance(value, (Seq, Dict)) and spec.kind in ("seq", "dict"):
        run.heap.write(value.cell, _ITEM_SPEC, Promise(spec.parts[0], None))
    return value


def check_item(run: Run, container: Seq | Dict, value: Value, node: Located) -> Value:
    """Hold what is put into an annotated container to its annotation."""
    promise = container.cell.get(_ITEM_SPEC)
    if isinstance(promise, Promise) and not conforms(run, value, promise.spec, None, node, "The new item"):
        return assume(run, promise.spec, "item", node, None)
    return value


def promised(run: Run, spec: Spec, name: str, node: Located, value: Value, is_kept: bool) -> Value:
    """The value if it is known at least as well as its annotation tells, else what the annotation promises."""
    held = plain(value)
    is_vague = held is UNKNOWN or isinstance(held, Opaque)
    is_vague = is_vague or (
        isinstance(held, (Tensor, Device)) and (held.where is None or isinstance(held.where, Symbol))
    )
    is_empty = isinstance(held, Seq) and not held.items.members
    if is_kept and not is_vague and not is_empty:
        return value
    assumed = assume(run, spec, name, node, None)
    if isinstance(assumed, Tensor) and isinstance(value, Parameter):
        return Parameter(assumed)
    return Seq(assumed.items.members, False) if isinstance(assumed, Seq) and is_empty else assumed


def narrow_argument(run: Run, call: Located, value: Value) -> None:
    if isinstance(call, ast.Call) and call.args and isinstance(call.args[0], ast.Name):
        variables.bind(run, call.args[0].id, value)


def _field_spec(run: Run, cls: Class, name: str) -> Spec:
    owner, statement = cls.fields[name]
    return run.check.spec(statement.annotation, owner.scope)


def field(run: Run, instance: Instance, name: str, plain_too: bool = False) -> Value | None:
    """What a class's annotation says of an attribute."""
    cls = instance.cls
    if cls is None or name not in cls.fields:
        return None
    spec = _field_spec(run, cls, name)
    if not spec.is_contract and not (plain_too and spec is not specs.ANY):
        return None
    owner, statement = cls.fields[name]
    run.serial += 1
    origin = Origin(owner.scope.unit, statement, "is annotated at {place}", run.serial)
    with run.muting(owner.scope.unit is not run.frame.scope.unit):
        return assume(run, spec, f"self.{name}", statement, _class_variables(instance, owner), origin)


def check_field(run: Run, instance: Instance, name: str, value: Value, node: Located) -> None:
    cls = instance.cls
    if cls and name in cls.fields and not instance.is_module:
        bound = _class_variables(instance, cls.fields[name][0])
        conforms(run, value, _field_spec(run, cls, name), bound, node, f'The value of "{name}"')


def fill_record(run: Run, instance: Instance, args: Args) -> None:
    cls = instance.cls
    assert cls
    bound: dict[str, Tensor] = {}
    given = {**dict(zip(cls.fields, args.values, strict=False)), **args.keywords}
    for name, (owner, statement) in cls.fields.items():
        if name in given:
            subject = f'Argument "{name}" of "{cls.name}"'
            if not conforms(run, given[name], _field_spec(run, cls, name), bound, args.node, subject):
                return
            run.heap.write(instance.attrs, name, given[name])
        elif run.deep and statement.value and args.more is None and not args.more_keywords:
            default = run.check.quietly(statement.value, owner.scope)
            if isinstance(default, (Const, Device)):
                run.heap.write(instance.attrs, name, default)
    _remember(run, instance, bound)


def typed_dict(run: Run, cls: Class, args: Args) -> Value:
    bound: dict[str, Tensor] = {}
    for name, value in args.keywords.items():
        if name in cls.fields:
            conforms(run, value, _field_spec(run, cls, name), bound, args.node, f'Argument "{name}" of "{cls.name}"')
    return containers.as_dict(run, args)
