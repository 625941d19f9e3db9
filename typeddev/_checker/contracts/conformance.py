"""Hold a value to an annotation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from typeddev._checker.contracts import holdings, promises
from typeddev._checker.contracts.promises import Bindings, Promise
from typeddev._checker.domain import devices, joins, lattice
from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU, AbstractDevice, DeviceVariable, UnknownDevice, unknown
from typeddev._checker.domain.dimensions import BATCH, NONSCALAR
from typeddev._checker.domain.lattice import OneOf
from typeddev._checker.domain.values import (
    NONE,
    STUB,
    UNKNOWN,
    Args,
    Array,
    Bound,
    Choice,
    Const,
    DeviceValue,
    Dict,
    Either,
    Function,
    Instance,
    Method,
    Number,
    Partial,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    cases,
    is_plain,
    parts_of,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers, module_tree, unseen, untyped
from typeddev._checker.pytorch import placement
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols import annotation_reader
from typeddev._rules import table
from typeddev._rules.model import Role

MAX_DEPTH = 8
MAX_NESTED_CALLABLES = 2  # a record may hold a function that takes that record
_MUST = " is on {0}, but must be on {1}"


class Demand(NamedTuple):
    """One place where an annotation binds."""

    run: Run
    node: Located
    subject: str  # it starts the message
    bindings: Bindings  # those that are missing are filled in

    def holds(self, value: Value, annotation: Annotation, depth: int = 0) -> bool:
        """Record the obligations. False if one cannot hold, so that the flow does not go on."""
        if isinstance(value, Either) and value.value is UNKNOWN:
            return all(self.holds(member, annotation, depth) for member in value.members)
        value, form = unwrap(value), annotation.form
        if not annotation.is_contract or value is NONE or depth > MAX_DEPTH:
            return True
        self.run.meets_contracts = True
        if form is Form.TENSOR:
            if isinstance(value, Untyped):
                untyped.mark_as_tensor(value)
            tensor = as_tensor(value)
            if isinstance(value, Array):
                self._presume("is a NumPy array, and must be a tensor", 'Convert it with "torch.as_tensor"')
            if tensor and annotation.rank.is_scalar and not tensor.rank.is_scalar:
                self._check_scalar(tensor, annotation)
            return tensor is None or self.is_on(tensor, annotation.device)
        if form is Form.DEVICE:
            is_named = value is UNKNOWN or isinstance(value, (DeviceValue, Const, Number, Untyped, Tensor))
            named = Tensor(placement.named(self.run, value), NONSCALAR, getattr(value, "origin", None))
            return not is_named or self.is_on(named, annotation.device)
        if form is Form.UNION:
            return self._holds_one_of(value, annotation.parts, depth)
        if form in (Form.HOLDER, Form.INSTANCE, Form.MODULE) and annotation.device:
            if not self._is_all_on(value, annotation):
                return False
            for callee in _callables_in(value) if annotation.is_anything else ():
                self._presume_callable_on(callee, annotation.device, annotation)
            if not annotation.parts:
                return True
        if form is Form.INSTANCE and not isinstance(value, Dict):
            return self._instance_holds(value, annotation)
        if form is Form.CALLABLE:
            return self._callable_holds(value, annotation)
        if form is Form.INSTANCE and isinstance(value, Dict):
            return self._record_holds(value, annotation, depth)
        return all(self.holds(member, part, depth + 1) for member, part in self._members(value, annotation))

    def _is_all_on(self, value: Value, annotation: Annotation) -> bool:
        """Hold all the tensors, parameters and buffers in a value to the device of an `On`."""
        for held in holdings.of(self.run, value, self.node, annotation):
            about = self if held is value else self._replace(subject=f"A part of {_inside(self.subject)}")
            if isinstance(held, Untyped) and not (held.is_tensor or held.is_module or lattice.is_placed(held.device)):
                about._presume("may hold tensors, on an unknown device")
                continue
            tensors = holdings.of_module(self.run, held) if isinstance(held, Instance) else [as_tensor(held)]
            if not all(about.is_on(tensor.shaped(NONSCALAR), annotation.device) for tensor in tensors if tensor):
                return False
            if isinstance(held, Instance) and tensors and tensors[0]:
                check_whole(self.run, self.node, _inside(self.subject), held, tensors[0])
        return True

    def _presume(self, doubt: str, cure: str = "Annotate where it comes from") -> None:
        require.presume(self.run, self.node, f"{self.subject} {doubt}", cure, is_declared=True)

    def _check_scalar(self, tensor: Tensor, annotation: Annotation) -> None:
        """Hold a tensor that is declared a scalar to having no dimensions.

        A CPU scalar may meet any device, so there a proof needs to know the shape.
        """
        is_on_cpu = annotation.device is not None and CPU in lattice.members(annotation.device)
        if is_on_cpu or (tensor.rank.least and not tensor.rank.is_presumed):
            message = f"{self.subject} must be a scalar, and may have dimensions"
            require.presume(self.run, self.node, message, 'Make it one with ".reshape(())"', is_declared=True)

    def _members(self, value: Value, annotation: Annotation) -> list[tuple[Value, Annotation]]:
        form, parts = annotation.form, annotation.parts
        if form is Form.OPTIONAL:
            return [(value, parts[0])]
        if isinstance(value, Dict) and form is Form.MAPPING:
            return [(member, parts[0]) for member in (*value.entries.known.values(), *value.entries.rest * 2)]
        if not (isinstance(value, (Seq, Untyped, Instance, Tensor)) or value is UNKNOWN):
            return []
        items = self.run.interpreter.iterate(self.run, value, self.node)
        if form is Form.TUPLE:
            members = items.members if items.exact else [joins.join_all(items.members)] * len(parts)
            return list(zip(members, parts, strict=False))
        return [(member, parts[0]) for member in items.members * (1 if items.exact else 2)]

    def _holds_one_of(self, value: Value, parts: Sequence[Annotation], depth: int) -> bool:
        tensors_allowed = [part for part in parts if part.form is Form.TENSOR and part.device]
        tensor = as_tensor(value)
        if holders := [part for part in parts if part.form is Form.HOLDER]:
            if len({device for part in parts for device in part.devices}) == 1:
                return self.holds(value, holders[0], depth + 1)
            self._holds_some(value, parts)
            return True
        if tensor and not tensors_allowed and not isinstance(value, Tensor):  # it may be any of them
            return all(self.holds(value, part, depth + 1) for part in parts)
        if tensor is None or not tensors_allowed:
            wanted = {Seq: (Form.SEQUENCE, Form.TUPLE), Dict: (Form.MAPPING,), Instance: (Form.INSTANCE, Form.MODULE)}
            fitting = [part for part in parts if part.form in wanted.get(type(value), (Form.DEVICE, Form.CALLABLE))]
            fitting = [part for part in fitting if _may_be_a(value, part)] or fitting
            if len(fitting) == 1:
                return self.holds(value, fitting[0], depth + 1)
            if any(part.is_contract for part in fitting) and not is_plain(value):
                self._holds_some(value, fitting)
            return True
        first, *others = sorted(tensors_allowed, key=lambda part: not part.variables)
        if isinstance(value, Untyped) and not value.is_tensor and not lattice.is_exact(value.device):
            self._presume("may be a tensor, on an unknown device")
            return True
        if len(others) == 1 and others[0].device is CPU and first.variables:
            role = Role.CPU_SCALAR if others[0].rank.is_scalar else Role.INDEX
            is_excused = tensor.device is CPU and (role is Role.INDEX or not tensor.rank.least)
            if is_excused and role is Role.CPU_SCALAR and not tensor.rank.is_scalar:
                self._check_scalar(tensor, others[0])
            return is_excused or self.is_on(tensor, first.device, role)
        if not others:
            return self.is_on(tensor, first.device)
        self._fits(tensor, reduce(lattice.join, (part.device for part in tensors_allowed if part.device)))
        return True

    def _holds_some(self, value: Value, parts: Sequence[Annotation]) -> None:
        """Hold a value that may have the type of several members of a union to the device that they all name."""
        named = {device for part in parts for device in part.devices}
        if len(named) == 1 and all(part.is_contract for part in parts):
            for tensor in unseen.reached([value]):
                self.is_on(tensor, next(iter(named)))
        else:
            self._presume("fits several members of its union, which name different devices", "Declare one of them")

    def _instance_holds(self, value: Value, annotation: Annotation) -> bool:
        run, cls = self.run, annotation.cls
        assert cls
        wanted = [part.device for part in annotation.parts]
        if isinstance(value, Function) and (called := cls.method("__call__")):
            return self.replaces(value, called, None, dict(zip(cls.variables, annotation.parts, strict=False)))
        if not isinstance(value, Instance):
            tensor = as_tensor(value) if not isinstance(value, Tensor) else None
            return tensor is None or all(self.is_on(tensor.shaped(NONSCALAR), device) for device in wanted if device)
        if value.cls and cls.derives_from("Protocol") and all(own.node is not cls.node for own in value.cls.mro):
            return self._implements(value, annotation, cls)
        variable = run.symbols.device_variable(cls) if value.is_module else None
        actual = promises.class_bindings(run, value, cls)
        for name, device in zip(cls.variables, wanted, strict=False):
            found = [actual[name]] if name in actual else []
            if variable and name == variable.name:
                found = holdings.of_module(run, value) or found
            elif not found and device:
                home = Tensor(promises.resolved(device, self.bindings), NONSCALAR)
                if lattice.is_exact(home.device) and promises.bind_by_use(run, value, name, home):
                    continue
                found = [Tensor(unknown(f'is an object whose "{name}" is not known'), NONSCALAR)]
            if device and not all(self.is_on(tensor.shaped(NONSCALAR), device) for tensor in found):
                return False
            if found and variable and name == variable.name:
                check_whole(run, self.node, _inside(self.subject), value, found[0])
        return True

    def _record_holds(self, record: Dict, annotation: Annotation, depth: int) -> bool:
        """Hold a dict to the TypedDict in whose place it stands."""
        cls = annotation.cls
        if cls is None or not cls.derives_from("TypedDict"):
            return True
        given = dict(zip(cls.variables, annotation.parts, strict=False))
        fields_ = (
            (name, annotation_reader.substitute(promises.own_field(self.run, cls, name), given)) for name in cls.fields
        )
        return all(
            self._replace(subject=f'"{name}" in {_inside(self.subject)}').holds(
                containers.lookup(record, Const(name), NONE), part, depth + 1
            )
            for name, part in fields_
        )

    def _callable_holds(self, value: Value, annotation: Annotation) -> bool:
        run, bindings = self.run, None if self.bindings is None else dict(self.bindings)
        *parameters, returned = annotation.parts
        if not isinstance(value, (Function, Bound, Promise, Instance, Partial, Ref, Choice, Method, Class)):
            if not returned.is_contract:
                self._presume("is a function whose signature is not known")
            return self._about_result().holds(UNKNOWN, returned)
        if annotation.argument_device:
            self._presume_callable_on(value, annotation.argument_device, returned)
            return True
        is_promise = isinstance(value, Promise)
        if is_promise and run.promises_compared >= MAX_NESTED_CALLABLES:
            self._presume("is a function whose signature is nested too deeply to follow", "Simplify its type")
            return True
        given = [promises.assume(run, part, "argument", self.node, bindings) for part in parameters]
        run.promises_compared += is_promise
        try:
            return self._about_result().holds(run.interpreter.call(run, value, Args(self.node, given)), returned)
        finally:
            run.promises_compared -= is_promise

    def _presume_callable_on(self, callee: Value, device: AbstractDevice, returned: Annotation) -> None:
        """Call something with any arguments on a device, for the proofs that rest on its taking them."""
        run = self.run
        if run.muted or run.frame.is_proved_apart or not run.is_thorough:
            return  # another proof answers for it, or the entry point is followed again
        if self.bindings is not None and isinstance(device, DeviceVariable) and device.name not in self.bindings:
            own = next(unseen.reached([callee]), None)
            self.bindings[device.name] = own or Tensor(unknown("is on a device that only a function decides"))
        anything = untyped.all_on("argument", Tensor(promises.resolved(device, self.bindings), BATCH))
        args = Args(self.node, [], None, (anything,), True)
        args.mappings = (anything,)
        if isinstance(callee, Ref) and table.operation(callee.name):  # its rule needs to know the arguments
            args = Args(self.node, [as_tensor(anything) or UNKNOWN])
        with require.for_other_proofs(run):
            result = run.interpreter.call(run, callee, args)
            if returned.is_anything:  # what it returns is not called in turn, which might not end
                self._about_result()._is_all_on(result, returned)
            else:
                self._about_result().holds(result, returned)

    def _about_result(self) -> Demand:
        return self._replace(subject=f"The result of {_inside(self.subject)}")

    def _implements(self, value: Instance, annotation: Annotation, protocol: Class) -> bool:
        assert value.cls
        run, given = self.run, dict(zip(protocol.variables, annotation.parts, strict=False))
        for name in protocol.outline.members:
            wanted, own = protocol.method(name), value.cls.method(name)
            if wanted and own and not self.replaces(own, wanted, value, given):
                return False
        for name in protocol.fields:
            held = run.interpreter.load(run, value, name, self.node)
            if not self.holds(held, annotation_reader.substitute(run.symbols.field(protocol, name), given)):
                return False
        return True

    def replaces(self, own: Function, other: Function, receiver: Instance | None, given: dict[str, Annotation]) -> bool:
        """Hold a method to the signature of one that it replaces.

        A method must take whatever another one takes, and give only what that one may give.
        """
        run = self.run
        own_info, other_info = run.symbols.info(own), run.symbols.info(other)
        if not (own_info.has_contract and other_info.has_contract):
            return True
        given = {name: self._as_bound(each) for name, each in given.items()}
        promised = {name: annotation_reader.substitute(each, given) for name, each in other_info.annotations.items()}
        bindings = promises.class_bindings(run, receiver, own.owner) if own.owner and receiver else {}
        positions = zip(other_info.outline.positional[receiver is None :], own_info.outline.positional, strict=False)
        renamed = {theirs.arg: ours.arg for theirs, ours in positions}
        for name, annotation in promised.items():
            wanted = own_info.annotations.get(renamed.get(name, name))
            if name != "return" and wanted and annotation.is_contract:
                subject = f'What "{own.name}" may be given as "{name}"'
                argument = promises.assume(run, annotation, name, self.node, None)
                if not Demand(run, self.node, subject, bindings).holds(argument, wanted):
                    return False
        if "return" not in promised or "return" not in own_info.annotations:
            return True
        result = promises.assume(run, own_info.annotations["return"], "result", self.node, bindings)
        return Demand(run, self.node, f'The result of "{own.name}"', None).holds(result, promised["return"])

    def _as_bound(self, argument: Annotation) -> Annotation:
        """Put the device that an earlier argument bound in the place of a type argument's variable."""
        earlier = (
            (self.bindings or {}).get(argument.device.name) if isinstance(argument.device, DeviceVariable) else None
        )
        return replace(argument, device=earlier.device) if earlier else argument

    def is_on(self, tensor: Tensor, device: AbstractDevice | None, role: Role = Role.SAME) -> bool:
        bindings, message = self.bindings, self.subject + _MUST
        if device is None:
            return True
        if isinstance(device, OneOf) or (isinstance(device, DeviceVariable) and not device.name):
            return self._fits(tensor, device)
        if not isinstance(device, DeviceVariable) or bindings is None:
            return require.same_device(
                self.run, self.node, message, tensor, Tensor(device, NONSCALAR), is_declared=True, role=role
            )
        earlier = bindings.get(device.name)
        if earlier is None and device.options and not self._fits(tensor, devices.some(*device.options)):
            return False
        if earlier and isinstance(earlier.device, UnknownDevice):
            message = f"{self.subject} is on {{0}}, and must be beside an argument on {{1}}"
        elif earlier and not device.name.isidentifier():
            message = f"{self.subject} is on {{0}}, but {device.name} is {{1}}"
        elif earlier and earlier.device is not device:  # else the caller's own variable has the same name
            message = f'{self.subject} is on {{0}}, but "{device.name}" is already {{1}}'
        if earlier and not require.same_device(
            self.run, self.node, message, tensor, earlier, is_declared=True, role=role
        ):
            return False
        if earlier is None or (not lattice.is_placed(earlier.device) and not isinstance(tensor.device, UnknownDevice)):
            bindings[device.name] = tensor.shaped(NONSCALAR)
        return True

    def _fits(self, tensor: Tensor, among: AbstractDevice) -> bool:
        choices = (each.device for each in lattice.alternatives(among))
        among = reduce(lattice.join, (promises.resolved(each, self.bindings) for each in choices))
        require.fits(self.run, self.node, self.subject + _MUST, tensor, among)
        return not lattice.must_differ(tensor.device, among)


def check_whole(run: Run, node: Located, subject: str, module: Instance, home: Tensor) -> None:
    """Hold all of a module's state to one device.

    A module's own proofs take all its state to be on its device, but for what they see being kept on the CPU.
    """
    for tensor in state_of(run, module):
        pair = (tensor.shaped(NONSCALAR), home.shaped(NONSCALAR))
        require.presume_together(run, node, f"A part of {subject}{_MUST}", pair, is_declared=True)


def state_of(run: Run, module: Instance) -> list[Tensor]:
    """List one tensor for each device on which a module has state."""
    found = module_tree.own_tensors(module)
    for part in module_tree.descendants(module):
        found += [Tensor(each.device, NONSCALAR, each.origin) for each in module_tree.unknown_parts(part)]
        held = ((name, unwrap(value)) for name, value in part.attrs.items() if isinstance(name, str))
        for name, tensor in held:
            if isinstance(tensor, Tensor) and name.isidentifier():
                found += [tensor] * (module_tree.is_buffer(part, name) or _is_state(run, part, name, tensor))
    return list({tensor.device: tensor for tensor in found}.values())


def _is_state(run: Run, module: Instance, name: str, tensor: Tensor) -> bool:
    """Tell whether a module's proofs take a plain attribute to be on the module's device."""
    cls = module.cls
    own = run.symbols.device_variable(cls) if cls else None
    if cls and name in cls.fields:
        return own is not None and own.name in promises.own_field(run, cls, name).variables
    if cls and own and isinstance(given := module.attrs.get(("variable", own.name)), Tensor):
        init = cls.method("__init__")
        written = run.symbols.info(init).annotations.values() if init else ()
        if tensor.device is given.device and any(own.name in each.variables_of(Form.TENSOR) for each in written):
            return True
    return devices.is_type_variable(tensor.device)


def _callables_in(value: Value, depth: int = 0) -> Iterator[Value]:
    """Yield a value or its items where they can be called. Modules are held to their signature as they are passed."""
    for held in cases(value):
        if isinstance(held, (Seq, Dict)) and depth < MAX_DEPTH:
            for part in parts_of(held):
                yield from _callables_in(part, depth + 1)
        elif isinstance(held, Instance) and not held.is_module:
            cls = held.cls or held.attrs.get(STUB)
            yield from [held] * bool(cls and cls.find("__call__"))
        elif isinstance(held, (Function, Bound, Partial, Choice, Promise, Method)) or (
            isinstance(held, (Ref, Class)) and not depth
        ):
            yield held


def _may_be_a(value: Value, annotation: Annotation) -> bool:
    """Tell whether a container's or an object's type leaves a member of a union possible."""
    if isinstance(value, Seq) and annotation.form is Form.TUPLE:
        items = value.items
        return value.kind != "list" and (not items.exact or len(items.members) == len(annotation.parts))
    if isinstance(value, Seq):
        return not (value.kind and annotation.kind) or value.kind == annotation.kind
    if isinstance(value, Instance) and value.cls and annotation.cls:
        return any(cls.node is annotation.cls.node for cls in value.cls.mro)
    return True


def _inside(subject: str) -> str:
    return subject[:1].lower() + subject[1:]
