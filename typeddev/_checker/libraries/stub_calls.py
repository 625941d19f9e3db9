"""A call of a stub's signature: pick the overload, hold the arguments to it, and describe the result.

A stub is not the user's declaration. So its demands are judged as those of torch's own operations are.
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from typeddev._checker.contracts import promises
from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    MEMBERS,
    NONE,
    STUB,
    TEXT,
    Args,
    Const,
    Dict,
    Function,
    Instance,
    Method,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_objects
from typeddev._checker.libraries.stub_objects import Binding
from typeddev._checker.objects import containers, effects, module_tree, unseen, untyped
from typeddev._checker.pytorch import placement
from typeddev._rules.model import Role

_SAY_MORE = "Put the argument on that device, or annotate the parameter in a stub of your own"


class _Argument(NamedTuple):
    parameter: ast.arg
    value: Value


class _Match(NamedTuple):
    arguments: list[_Argument]
    is_certain: bool  # else it fits only for some values of what is not known


def call(run: Run, function: Function, args: Args, receiver: Instance | None, name: str) -> Value:
    """Follow a call of a stub's function. `name` stands for the callee in messages."""
    outcome = check(run, function, args, receiver, name)
    if outcome is None:
        return unseen.call(run, args, name, receiver or NONE)
    overload, binding = outcome
    returned = run.symbols.info(overload).annotations.get("return", ANY)
    if returned.form is Form.TENSOR and FAILED in binding.devices.values():
        return FAILED
    if getattr(getattr(overload.node, "returns", None), "id", "") == "str":
        return TEXT
    if returned is not ANY:
        return stub_objects.described(run, returned, binding, f"{name}()")
    result = untyped.fresh(run, args.node, f"{name}()", f'result of "{name}"')
    if home := next(iter(binding.devices.values()), None):
        untyped.follow(result, args, home.device, by_module=receiver is not None and receiver.is_module)
    return result


def check(
    run: Run, function: Function, args: Args, receiver: Instance | None, name: str
) -> tuple[Function, Binding] | None:
    """Record the obligations. None if no overload is sure to be the one."""
    overloads = run.symbols.stubs.overloads(function)
    for overload in overloads:
        match = _match(run, overload, args)
        if match and (match.is_certain or len(overloads) == 1):
            return overload, _bind(run, overload, match.arguments, args, receiver, name)
        if match:
            break
    return None


def by_parameter(run: Run, function: Function, args: Args) -> dict[str, Value]:
    """Map a stub's parameters to the arguments. The result is empty if they do not fit."""
    match = _match(run, function, args)
    return {parameter.arg: value for parameter, value in match.arguments} if match else {}


def _match(run: Run, function: Function, args: Args) -> _Match | None:
    info, declared = run.symbols.info(function), function.node.args
    outline, skipped = info.outline, int(function.owner is not None and info.binding != "static")
    positional = outline.positional[skipped:]
    if len(args.values) > len(positional) and not declared.vararg:
        return None
    arguments = [_Argument(*pair) for pair in zip(positional, args.values, strict=False)]
    left = {each.arg: each for each in outline.named[skipped + len(arguments) :]}
    if declared.vararg:
        surplus = [*args.values[len(positional) :], *(args.more or () if len(arguments) == len(positional) else ())]
        arguments += [_Argument(declared.vararg, value) for value in surplus]
    for keyword, value in args.keywords.items():
        is_named = keyword in left and left[keyword] not in declared.posonlyargs
        parameter = left.pop(keyword) if is_named else declared.kwarg
        if parameter is None:
            return None
        arguments.append(_Argument(parameter, value))
    is_certain = args.more is None or declared.vararg is not None
    options = {name: _options(annotation) for name, annotation in info.annotations.items()}
    take_tensors = {name for name, parts in options.items() if any(part.form is Form.TENSOR for part in parts)}
    has_tensor = any(parameter.arg in take_tensors for parameter, _ in arguments)  # then `**batch` may hold no other
    for parameter in left.values():
        is_named = parameter.arg in take_tensors and parameter not in declared.posonlyargs
        is_named = is_named and not (has_tensor and parameter.arg in outline.defaults)
        items = [item for each in args.mappings if is_named and (item := _item(run, each, parameter.arg, args))]
        arguments += [_Argument(parameter, item) for item in items]
        if not items and parameter.arg not in outline.defaults:
            if not _has_unknown_options(args) and (args.more is None or parameter in declared.kwonlyargs):
                return None
            is_certain = False
    for parameter, value in arguments:
        if (literals := run.symbols.stubs.literals(parameter, function.scope)) is not None:
            if isinstance(value, Const) and value.value not in literals:
                return None
            is_certain = is_certain and isinstance(value, Const)
    return _Match(arguments, is_certain)


def _is_batch(value: Value) -> bool:
    if isinstance(value, Dict):
        return all(isinstance(unwrap(member), Tensor) for member in value.entries.rest)
    return isinstance(value, Instance) and STUB in value.attrs and bool(value.attrs[STUB].find("__getitem__"))


def _has_unknown_options(args: Args) -> bool:
    return args.more_keywords and not (args.mappings and all(map(_is_batch, args.mappings)))


def _item(run: Run, mapping: Value, key: str, args: Args) -> Value | None:
    """Return what `**mapping` gives a parameter that takes a tensor."""
    if isinstance(mapping, Untyped):
        return untyped.item(mapping) if lattice.is_exact(mapping.device) else None
    if isinstance(mapping, Dict):  # with several sorts of member, it is not known which has this key
        return mapping.entries.rest[0] if len(mapping.entries.rest) == 1 else None
    if _is_batch(mapping):
        return run.interpreter.call(run, Method(mapping, "__getitem__"), Args(args.node, [Const(key)]))
    return None


def _options(annotation: Annotation) -> tuple[Annotation, ...]:
    if annotation.form in (Form.OPTIONAL, Form.UNION):
        return tuple(option for part in annotation.parts for option in _options(part))
    return (annotation,)


def _bind(
    run: Run, function: Function, arguments: list[_Argument], args: Args, receiver: Instance | None, name: str
) -> Binding:
    annotations = run.symbols.info(function).annotations
    own = stub_objects.carried(run, receiver, function.owner) if receiver else {}
    demands = _Demands(run, function, args, f'"{name}"', {key: [Operand(Role.SAME, own[key])] for key in own}, {}, [])
    if receiver and own and function.name == "forward" and STUB in receiver.attrs and MEMBERS not in receiver.attrs:
        assigned = module_tree.own_tensors(receiver)[1:]  # in place of its own layers, as a new head is
        demands.operands[next(iter(own))] += [Operand(Role.SAME, tensor) for tensor in assigned]
        shared = [each for each in receiver.attrs.values() if module_tree.whole_of(each) not in (None, receiver)]
        demands.untold.extend(filter(None, map(module_tree.whole_of, shared)))
    elif receiver and receiver.is_module and args.all():
        demands.untold.extend(module_tree.own_tensors(receiver)[1:])
    call = args.node
    written = [*call.args, *(keyword.value for keyword in call.keywords)] if isinstance(call, ast.Call) else []
    is_plain = len(written) == len(arguments) and args.more is None and not args.more_keywords
    is_plain = is_plain and not any(isinstance(each, ast.Starred) for each in written)
    for position, (parameter, value) in enumerate(arguments):
        if getattr(parameter.annotation, "id", "") != "object":
            demands.take(value, annotations.get(parameter.arg, ANY), written[position] if is_plain else None)
    demands.untold.extend((*args.mappings, *(() if function.node.args.vararg else args.more or ())))
    origin = run.origin(call, f'is the result of "{name}" at {{place}}')
    bound = {key: require.common_device(run, call, demands.what, each) for key, each in demands.operands.items()}
    for variable in annotations.get("return", ANY).variables:
        if variable not in bound and (default := run.symbols.stubs.default(variable, function.scope)):
            bound[variable] = Tensor(default if run.default_device is CPU else devices.unknown(), BATCH, origin)
    if FAILED not in bound.values():
        demands.presume_rest()
    return Binding(bound, demands.values, origin)


class _Demands(NamedTuple):
    """Those of one call."""

    run: Run
    function: Function
    args: Args
    what: str
    operands: dict[str, list[Operand]]  # by the device variable that they must share
    values: dict[str, Value]
    untold: list[Value]  # the arguments of which the signature says nothing

    def presume_rest(self) -> None:
        """Presume that those arguments are where the call runs, which is on the CPU if no device is in play."""
        run, node = self.run, self.args.node
        unseen.call_back(run, Args(node, self.untold))
        if rest := list(unseen.reached(self.untold)):
            homes = [operand.tensor for operands in self.operands.values() for operand in operands]
            message = self.what + " runs on {0}, and its stub does not say that it takes a tensor on {1}"
            require.presume_together(run, node, message, [*(homes or [Tensor(CPU)]), *rest], _SAY_MORE)

    def take(self, given: Value, annotation: Annotation, node: ast.expr | None = None) -> None:
        value, options = unwrap(given), _options(annotation)
        forms = {option.form: option for option in options}
        if Form.PLACE in forms and devices.is_type_variable(forms[Form.PLACE].device):
            self.values.setdefault(forms[Form.PLACE].variables[0], value)
        elif Form.DEVICE in forms:
            asked = placement.requested(self.run, self.args, value) or Tensor(self.run.default_device)
            self._share(forms[Form.DEVICE], Role.SAME, asked.shaped(BATCH))
        elif isinstance(value, Seq):
            self._take_members(value, forms)
        elif isinstance(value, Dict) and Form.MAPPING in forms:
            for member in (*value.entries.known.values(), *value.entries.rest):
                self.take(member, forms[Form.MAPPING].parts[0])
        elif isinstance(value, Instance):
            self._take_object(value, options)
        elif tensors := [option for option in options if option.form is Form.TENSOR and option.device]:
            takes_scalars = any(option.rank.is_scalar and option.device is None for option in options)
            self._take_tensor(value, tensors, len(options) == 1, node, takes_scalars)
        elif Form.SEQUENCE in forms and len(options) == 1 and isinstance(value, Untyped):
            for _ in range(2):  # one item stands for several, which must meet too
                self.take(untyped.item(value), options[0].parts[0])
        elif Form.TENSOR not in forms:
            self.untold.append(value)

    def _take_members(self, sequence: Seq, forms: dict[Form, Annotation]) -> None:
        members = sequence.items.members
        if Form.SEQUENCE in forms:
            for member in containers.pairwise(sequence.items):
                self.take(member, forms[Form.SEQUENCE].parts[0])
        elif Form.TUPLE in forms and sequence.items.exact:
            for member, part in zip(members, forms[Form.TUPLE].parts, strict=False):
                self.take(member, part)
        else:
            self.untold.append(sequence)

    def _take_object(self, instance: Instance, options: tuple[Annotation, ...]) -> None:
        ancestors = instance.attrs[STUB].mro if STUB in instance.attrs else ()
        wanted = next((option for option in options if option.cls in ancestors), None)
        if wanted is None:
            self.untold.extend(unseen.reached([instance]))
            effects.escape(self.run, instance)
            return
        carried = stub_objects.carried(self.run, instance, wanted.cls)
        for part, tensor in zip(wanted.parts, carried.values(), strict=False):
            if part.device:
                self._take_tensor(tensor, [part], False, None)

    def _take_tensor(
        self, value: Value, options: list[Annotation], is_sole: bool, node: ast.expr | None, takes_scalars: bool = False
    ) -> None:
        run, tensor = self.run, as_tensor(value) if value is not NONE else None
        if tensor is None:
            return
        is_known = isinstance(value, Tensor) or (isinstance(value, Untyped) and value.used_as_tensor)
        first, *others = sorted(options, key=lambda option: not option.variables)
        if first.variables:
            has_default = run.symbols.stubs.default(first.variables[0], self.function.scope)
            if has_default and not is_known and not lattice.may_be_gpu(tensor.device):
                self.untold.append(value)
                return
            if isinstance(value, Untyped) and is_sole:
                untyped.mark_as_array(value)
            on_cpu = [option.rank.is_scalar for option in others if option.device is CPU]
            if not all(on_cpu):
                self._share(first, Role.INDEX, tensor.shaped(BATCH))  # a 0-dim index would be read as a number
            else:
                self._share(
                    first, Role.ANY_SCALAR if takes_scalars else Role.CPU_SCALAR if on_cpu else Role.SAME, tensor
                )
        elif takes_scalars and not tensor.rank.least:
            self.untold.extend(() if tensor.rank.is_scalar else (tensor,))
        elif is_known and all(option.device is CPU for option in options):
            require.on_cpu(run, self.args.node, self.what, tensor, node)
        elif is_known and not others:
            operands = [Operand(Role.SAME, tensor), Operand(Role.SAME, Tensor(promises.resolved(first.device, {})))]
            require.record(run, Rule.FITS, self.args.node, self.what + " gets a tensor on {0}, but needs {1}", operands)
        else:
            needed = Tensor(promises.resolved(first.device, {}))
            require.presume_together(
                run, self.args.node, self.what + " gets a tensor on {0}, but needs {1}", (tensor, needed)
            )

    def _share(self, annotation: Annotation, role: Role, tensor: Tensor) -> None:
        for variable in annotation.variables[:1]:
            self.operands.setdefault(variable, []).append(Operand(role, tensor))
