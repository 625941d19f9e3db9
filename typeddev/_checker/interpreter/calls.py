"""A call, sent on to whatever knows its callee."""

from __future__ import annotations

import ast
from collections import deque
from functools import cache, partial

from typeddev._checker.contracts import fields, promises, records, signatures, spanning, stores
from typeddev._checker.contracts.promises import Promise
from typeddev._checker.domain import devices, joins, qualnames
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.conditions import Condition, Test
from typeddev._checker.domain.devices import UnknownDevice, unknown
from typeddev._checker.domain.values import (
    ARRAY,
    DEVICE_TEST,
    DTYPE,
    NONE,
    NUMBER,
    OTHER,
    STUB,
    TEXT,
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
    Maybe,
    Method,
    Opaque,
    Parameter,
    Partial,
    Ref,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    is_flat,
    parts_of,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import FunctionModel, Handlers
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes, branches, functions, instances, iteration, unions
from typeddev._checker.objects import containers, effects, unseen
from typeddev._checker.pytorch import (
    autograd,
    dtypes,
    moves,
    nn_layers,
    nn_module,
    operations,
    optimizer_state,
    placement,
    tensors,
    untyped_values,
)
from typeddev._checker.source import syntax
from typeddev._rules import table

HANDLERS = Handlers()
MAX_UNIONS = 3
_TESTS_TYPES = frozenset(
    {"isinstance", "torch.is_tensor", "hasattr", "typing.cast", "reveal_type", "typing.reveal_type"}
)
_OF_CHILDREN = {"items": "named_children", "values": "children"}  # what a view of `_modules` lists
_CONVERTERS = frozenset({"torch.as_tensor", "torch.asarray", "torch.tensor"})
_MAY_RETURN_SELF = frozenset({"to", "cpu", "cuda", "float", "type", "type_as", "contiguous"})
_ARRAY_REDUCTIONS = ("sum", "mean", "std", "var", "prod", "min", "max", "argmin", "argmax", "all", "any")
_ARRAY_TO_ARRAY = frozenset({"reshape", "round", "copy", "transpose", "flatten", "ravel", "clip", "repeat", "cumsum"})


@HANDLERS.of(ast.Call)
def _call(run: Run, node: ast.Call) -> Value:
    func = node.func
    if not isinstance(func, ast.Attribute):
        return call(run, run.eval(func), _arguments(run, node))
    if run.is_thorough and func.attr in _OF_CHILDREN and getattr(func.value, "attr", "") == "_modules":
        assert isinstance(func.value, ast.Attribute)
        func = ast.copy_location(ast.Attribute(func.value.value, _OF_CHILDREN[func.attr], ast.Load()), func)
    owner = run.eval(func.value)
    if unions.is_mixed(owner) and not any(hasattr(kind, func.attr) for kind in (list, dict, set, deque)):
        owner = unions.as_tensor_argument(owner)
    if unions.is_mixed(owner):
        return unions.for_each(run, owner, partial(_call_attribute, run, node, func))
    return _call_attribute(run, node, func, owner)


def _call_attribute(run: Run, node: ast.Call, func: ast.Attribute, owner: Value) -> Value:
    held = unwrap(owner)
    if isinstance(held, Tensor):
        result = tensors.call_method(run, held, func.attr, _arguments(run, node))
        if isinstance(owner, Parameter) and isinstance(result, Tensor) and result.device is held.device:
            return owner if func.attr in _MAY_RETURN_SELF or func.attr.endswith("_") else result
        return result
    if isinstance(held, Untyped) and func.attr not in held.parts:
        args = _arguments(run, node)
        stores.check_added(run, held, func.attr, args)
        return untyped_values.call_method(run, held, func.attr, args)
    if held is UNKNOWN and func.attr in ("to", "cuda", "cpu", "type_as"):
        moved = moves.destination(run, unknown(), func.attr, _arguments(run, node))
        is_known = moved is not None and not isinstance(moved.device, UnknownDevice)
        return Untyped("moved", moved.device, moved.origin) if moved and is_known else UNKNOWN
    if held is UNKNOWN:
        unseen.call(run, _arguments(run, node), func.attr, held)
        if func.attr in ("numpy", "pin_memory"):
            require.presume_on_cpu(run, node, f'".{func.attr}()"', Tensor(unknown()))
        return ARRAY if func.attr == "numpy" else NUMBER if func.attr in ("item", "size", "dim") else UNKNOWN
    callee = attributes.load(run, owner, func.attr, func)
    is_forgotten = isinstance(callee, Untyped) and not callee.is_module
    if is_forgotten and isinstance(held, Instance) and held.cls and held.cls.later_storers(func.attr):
        require.unfollowed(run, node, f'"{func.attr}", which methods assign,', "Annotate the attribute")
    return call(run, callee, _arguments(run, node))


def _arguments(run: Run, node: ast.Call) -> Args:
    args = Args(node, [])
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            items = iteration.iterate(run, run.eval(argument.value), argument)
            if items.exact and args.more is None:
                args.values += items.members
            else:
                args.more = (*(args.more or ()), *items.members)
        elif args.more is None:
            args.values.append(run.eval(argument))
        else:
            args.more = (*args.more, run.eval(argument))
    for keyword in node.keywords:
        value = run.eval(keyword.value)
        if keyword.arg:
            args.keywords[keyword.arg] = value
        elif isinstance(mapping := unwrap(value), Dict):
            args.keywords.update((str(key), member) for key, member in mapping.entries.known.items())
            if mapping.entries.rest:
                args.more_keywords, args.mappings = True, (*args.mappings, mapping)
        elif unions.is_mixed(value):
            present = (each for each in value.members if each is not NONE)
            mappings = (Dict({}, tuple(parts_of(each))) if isinstance(each, Dict) else each for each in present)
            args.more_keywords, args.mappings = True, (*args.mappings, *mappings)
        else:
            args.more_keywords, args.mappings = True, (*args.mappings, mapping)
    return args


def call(run: Run, callee: Value, args: Args) -> Value:
    if unions.is_mixed(callee):
        return unions.for_each(run, callee, lambda member: call(run, member, args))
    if isinstance(callee, Maybe):
        callee = callee.value
    if isinstance(callee, Ref):
        if run.is_thorough and any(_is_told_apart(callee, value) for value in args.values):
            return _call_with_each(run, callee, args)
        model = run.models.of_functions.get(callee.name) or _torch_model(callee.name) or run.models.find(callee.name)
        return (model and model(run, callee.name, args)) or unseen.library_call(run, callee.name, args)
    if isinstance(callee, Instance):
        if callee.is_module:
            return nn_module.call(run, callee, args)
        if STUB in callee.attrs or (callee.cls is None and callee.kind in run.models.of_methods):
            return _method(run, callee, "__call__", args)
        if callee.cls and callee.cls.find("__call__"):
            return call(run, attributes.load(run, callee, "__call__", args.node), args)
    elif isinstance(callee, Function):
        return functions.call(run, callee, args)
    elif isinstance(callee, Bound):
        return functions.call(run, callee.function, args, callee.receiver)
    elif isinstance(callee, Untyped):
        return unseen.call_untyped(run, callee, args)
    elif isinstance(callee, Class):
        return instances.construct(run, callee, args)
    elif isinstance(callee, Method):
        return _method(run, callee.receiver, callee.name, args)
    elif isinstance(callee, Promise):
        _check_undeclared(run, callee, args)
        return signatures.call_promise(run, callee, args)
    elif isinstance(callee, Choice):
        return _call_each(run, callee, args)
    elif isinstance(callee, Partial):
        given = callee.args
        keywords, is_open = {**given.keywords, **args.keywords}, given.more_keywords or args.more_keywords
        if given.more is None:
            whole = Args(args.node, [*given.values, *args.values], keywords, args.more, is_open)
            whole.mappings = () if given.more_keywords else args.mappings
            return call(run, callee.function, whole)
    if callee is OTHER:
        return unseen.call_opaque(run, Opaque("function"), args, "function")
    return unseen.call(run, args, syntax.last_name(args.node) or "function", callee)


def _is_told_apart(callee: Ref, value: Value) -> bool:
    """Tell whether a library's function must be followed for each member of a union."""
    if callee.name in _CONVERTERS:  # they leave a tensor where it is, and put a number on the default device
        return isinstance(value, Either)
    return callee.name not in _TESTS_TYPES and unions.is_mixed(value)


def _call_with_each(run: Run, callee: Ref, args: Args) -> Value:
    """Call a library with each member of the first union among the arguments."""
    values = args.values
    at, union = next((at, value) for at, value in enumerate(values) if _is_told_apart(callee, value))
    assert isinstance(union, Either)
    if sum(map(unions.is_mixed, values)) > MAX_UNIONS:
        return unseen.call(run, args, callee.name)
    if table.operation(callee.name) and callee.name not in _CONVERTERS:
        left = unions.as_tensor_argument(union, takes_lists=True)
        if not unions.is_mixed(left):
            return call(run, callee, args.having([*values[:at], left, *values[at + 1 :]]))
    return unions.for_each(
        run, union, lambda member: call(run, callee, args.having([*values[:at], member, *values[at + 1 :]]))
    )


def _check_undeclared(run: Run, callee: Promise, args: Args) -> None:
    """Fail closed if a `Callable` is given tensors for which its type names no device."""
    parameters = callee.annotation.parts[:-1]
    undeclared = [v for at, v in enumerate(args.values) if at >= len(parameters) or not parameters[at].is_contract]
    given = list(unseen.reached([*undeclared, *(args.more or ()), *args.keywords.values(), *args.mappings]))
    name = syntax.last_name(args.node) or "function"
    if given and (device := callee.annotation.argument_device):
        home = Tensor(promises.resolved(device, callee.bindings))
        message = f'"{name}" gives its result on {{0}}, and is given an argument on {{1}}'
        require.presume_together(run, args.node, message, (home, *given), "List the types of its parameters")
    if given:
        unseen.call(run, args, name)


def _call_each(run: Run, choice: Choice, args: Args) -> Value:
    results: list[tuple[Value, tuple[Condition, ...]]] = []
    # Code that picks between torch's function and NumPy's presumably picks the one that suits its data.
    is_dual = {"torch", "numpy"} <= {_library(option) for option, _ in choice.options}
    if is_dual:
        require.unfollowed(
            run, args.node, "A choice between torch's function and NumPy's", "Call each in a branch of its own"
        )

    def follow(option: Value, met: tuple[Condition, ...]) -> bool:
        for each in met:
            run.frame.condition = Condition(each.test, each.outcome, each.facts, run.frame.condition)
        chosen = Condition(Test(ast.Constant(None), run.serial), True, (), None)
        with run.muting(is_dual and _library(option) == "numpy"):
            results.append((call(run, option, args), (*met, chosen)))
        return True

    branches.alternatives(run, run.heap.mark(), [partial(follow, *option) for option in choice.options], [])
    return joins.join_paths(results)


def _library(callee: Value) -> str:
    return callee.name.partition(".")[0] if isinstance(callee, Ref) else ""


def _method(run: Run, receiver: Value, name: str, args: Args) -> Value:
    if isinstance(receiver, Seq):
        return containers.sequence_method(run, receiver, name, stores.check_method(run, receiver, name, args))
    if isinstance(receiver, Dict):
        optimizer_state.check_entries(run, receiver, [*args.all(), *args.mappings], args.node)
        return containers.mapping_method(run, receiver, name, stores.check_method(run, receiver, name, args))
    if isinstance(receiver, Tensor):
        return tensors.call_method(run, receiver, name, args)
    if isinstance(receiver, Instance):
        if STUB in receiver.attrs or (name != "__init__" and run.symbols.stubs.inherits(receiver.cls, name)):
            return run.models.of_methods[STUB](run, receiver, name, args) or unseen.call(run, args, name, receiver)
        if receiver.is_module:
            key, value = (
                constant(args.get(0, "name")),
                args.get(1, "tensor") or args.get(None, "module") or args.get(None, "param"),
            )
            if name in nn_module.REGISTERING and isinstance(key, str) and value:
                fields.check(run, receiver, key, value, args.node, is_registered=True)
            elif name in (*nn_module.REGISTERING, "append", "insert") and args.values:
                fields.check_members(run, receiver, args.values[name != "append" :][:1], args.node, "The new part")
            elif name == "extend" and args.values and isinstance(added := args.values[0], Seq):
                fields.check_members(run, receiver, added.items.members, args.node, "The new part")
            return spanning.call_method(run, receiver, name, args)
        if name == "_replace" and receiver.cls and receiver.cls.is_record:
            return records.replaced(run, receiver, args)
        if receiver.cls is None and receiver.kind in run.models.of_methods:
            model = run.models.of_methods[receiver.kind]
            return model(run, receiver, name, args) or unseen.call(run, args, name, receiver)
        if receiver.cls and receiver.cls.has_unknown_base and name != "__init__":
            result = unseen.call(run, args, name, receiver)
            effects.escape(run, receiver)
            return result
    elif isinstance(receiver, Class):
        forward = receiver.method("forward")
        if forward and receiver.derives_from("Function"):
            return autograd.apply(run, receiver, forward, args)
    elif isinstance(receiver, Const):
        named = placement.gpu_name(run, receiver, args.values[0]) if name == "format" and args.values else None
        return named or (Seq((TEXT,), False) if "split" in name else NUMBER if name.endswith("with") else TEXT)
    elif isinstance(receiver, DeviceValue):
        kind = constant(args.get(0))
        if name == "startswith" and isinstance(kind, str) and devices.parse(kind) and ":" not in kind:
            return placement.is_of_kind(run, receiver.device, [kind])
        return DEVICE_TEST if name in ("startswith", "endswith") else UNKNOWN
    elif isinstance(receiver, Shape) or (
        isinstance(receiver, Array) and name in (*_ARRAY_REDUCTIONS, "item") and not args.all()
    ):
        return NUMBER
    elif isinstance(receiver, Array):
        for tensor in containers.tensors_in(args.all()):
            require.presume_on_cpu(run, args.node, f'"{name}" of a NumPy array', tensor)
        if name == "astype":
            return Array(dtypes.of_argument(args.get(0, "dtype")) or DTYPE, receiver.is_flat)
        if name in ("reshape", "clip") and receiver.is_flat and not (name == "clip" and all(map(is_flat, args.all()))):
            return Array(receiver.dtype)
        if name in _ARRAY_REDUCTIONS:
            return containers.array_or_number(run)
        return receiver if name in _ARRAY_TO_ARRAY else Seq((OTHER,), False) if name == "tolist" else UNKNOWN
    return unseen.call(run, args, name)


@cache
def _torch_model(name: str) -> FunctionModel | None:
    if qualnames.layer_name(name):
        return nn_layers.construct
    if name.startswith("torch.Tensor."):
        return _unbound_tensor_method
    if name.startswith("torch.nn.") and qualnames.layer_name(name.rpartition(".")[0]):
        return _unbound_module_method
    if name.startswith("torch.") and table.operation(name):
        return operations.apply
    return None


def _unbound_tensor_method(run: Run, name: str, args: Args) -> Value:
    tensor = as_tensor(args.get(0) or UNKNOWN) or Tensor(unknown())
    return tensors.call_method(run, tensor, name.rpartition(".")[2], args.having(args.values[1:]))


def _unbound_module_method(run: Run, name: str, args: Args) -> Value:
    receiver = unwrap(args.get(0) or UNKNOWN)
    if isinstance(receiver, Instance) and receiver.is_module:
        return nn_module.call_method(run, receiver, name.rpartition(".")[2], args.having(args.values[1:]))
    return unseen.call(run, args, name)
