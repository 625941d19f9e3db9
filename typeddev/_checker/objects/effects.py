"""Changes to where objects keep their tensors: `Module.to`, and handing them to code that is not followed."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import partial

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, SAVED, ConcreteDevice, unknown
from typeddev._checker.domain.dimensions import BATCH, NONSCALAR, PRESUMED
from typeddev._checker.domain.values import (
    DEFERRED_INIT,
    MEMBERS,
    MODULE_DEVICE,
    OTHER,
    UNKNOWN,
    Args,
    Bound,
    Choice,
    DeviceValue,
    Dict,
    Entries,
    Function,
    Instance,
    Items,
    Listed,
    Maybe,
    Method,
    Parameter,
    Partial,
    Seq,
    Tensor,
    Untyped,
    Value,
    module_device,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, containers, module_tree, untyped
from typeddev._checker.objects.module_tree import UNNAMED
from typeddev._checker.objects.untyped import HAS_UNKNOWN_KEYS
from typeddev._checker.source.outlines import FunctionOutline
from typeddev._rules.model import Role

MAX_DEPTH = 40
_GIVES_NO_TENSOR = re.compile(
    r"(time|os|re|json|datetime|pathlib|statistics)\..*|random\.(?!choice|sample|shuffle)[a-z]+|torch\.[fi]info|ord|chr|input"
)
# The standard library's functions that have no model, and apply an operator to what they are given.
_MAY_COMPUTE = re.compile(r"(operator|heapq|bisect)\..*|itertools\.accumulate")
# Library code that looks at its arguments and changes none.
_HARMLESS = re.compile(
    r"\w+|(logging|warnings|os|math|json|time|re|pprint|pickle|wandb|tqdm|numpy|itertools|functools|typing)\..*"
    r"|torch\.(save|is_.*|numel|(onnx|cuda|amp|autograd|optim|backends|testing|nn\.init|nn\.utils\.clip\w*)\..*)"
)


def move_by_call(run: Run, module: Instance, target: Tensor) -> None:
    """A module that stands for several may be any of them, and the others then stay where they are."""
    if not run.frame.needs_proof:
        move(run, module, target)
        unsure = aliases.peers(module)
    else:
        run.interpreter.finish_init(run, module, force=True)  # so that its plain attributes stay where it was
        joined = [part for part in module_tree.descendants(module) if aliases.peers(part)]
        shared = [each for part in joined if not aliases.has_one_name(run, part) for each in aliases.may_be(part)]
        unsure = tuple(each for each in shared if isinstance(each, Instance) and not _is_on(each, target))
        for each in aliases.may_be(module):
            if isinstance(each, Instance):
                move(run, each, target)
    for each in unsure:
        if isinstance(each, Instance):
            move(run, each, Tensor(unknown("belongs to a module that may or may not be the one that was moved")))


def _is_on(module: Instance, target: Tensor) -> bool:
    return all(lattice.must_be_same(tensor.device, target.device) for tensor in module_tree.own_tensors(module))


def move(run: Run, module: Instance, target: Tensor) -> None:
    """Parameters keep their identity, buffers are replaced, and nothing else moves."""
    write = run.heap.write
    parts = module_tree.descendants(module)
    for part in parts:  # each part brings along those that it stands for
        for peer in aliases.peers(part) if part is not module else ():
            if isinstance(peer, Instance) and peer not in parts:
                parts += module_tree.descendants(peer)
    for part in parts:
        attrs = part.attrs
        if MODULE_DEVICE not in attrs and (part.cls or DEFERRED_INIT in attrs):
            write(attrs, MODULE_DEVICE, Parameter(Tensor(unknown(), BATCH)))
        for name, value in module_tree.registered(part):
            if isinstance(value, Parameter):
                write(value.cell, 0, value.tensor.at(target.device, target.origin))
            elif module_tree.is_buffer(part, name) and isinstance(value, (Tensor, Untyped)):
                rank = (
                    value.rank._replace(is_presumed=not value.rank.is_scalar) if isinstance(value, Tensor) else PRESUMED
                )
                moved = Tensor(target.device, rank, target.origin)
                write(attrs, name, Maybe(moved) if isinstance(attrs[name], Maybe) else moved)
    seen: set[object] = set(parts)
    for part in parts:
        if part.cls and part.cls.moves_by_itself:
            forget_plain_attributes(run, part)
            continue
        for name, value in list(part.attrs.items()):
            if isinstance(name, str) and name.isidentifier():
                if isinstance(value, Untyped) and value.is_module and value.origin:
                    moved_part = Untyped(value.name, target.device)
                    moved_part.is_module = True
                    write(part.attrs, name, moved_part)
                elif isinstance(value, Untyped) and not value.used_as_tensor and lattice.is_placed(value.device):
                    write(part.attrs, name, Untyped(value.name))  # it may be a module, and then it moved
                elif not isinstance(value, (Tensor, Parameter)):
                    _rewrite(run, value, lambda tensor, name=name: _left_in(name, tensor), seen)  # type: ignore[misc]


def _left_in(holder: str, tensor: Tensor) -> Tensor:
    if tensor.device is not CPU or tensor.origin is None or tensor.origin.plain_attribute:
        return tensor
    return tensor.at(CPU, tensor.origin._replace(plain_attribute=holder))


def _rewrite(run: Run, value: Value, change: Callable[[Tensor], Value], seen: set[object], depth: int = 0) -> Value:
    """Apply a change to each tensor that can be reached. Containers and objects are changed in place."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Maybe):
        inner = _rewrite(run, value.value, change, seen, depth)
        return value if inner is value.value else Maybe(inner)
    if not isinstance(value, (Parameter, Seq, Dict, Instance)) or value in seen or depth > MAX_DEPTH:
        return value
    seen.add(value)
    write = run.heap.write
    if isinstance(value, Parameter):
        if (tensor := change(value.tensor)) is not value.tensor:
            write(value.cell, 0, tensor)
    elif isinstance(value, Seq):
        old = value.items.members
        new = tuple([_rewrite(run, member, change, seen, depth + 1) for member in old])
        if new != old:
            write(value.cell, 0, Items(new, value.items.exact))
    elif isinstance(value, Dict):
        entries = value.entries
        known = {key: _rewrite(run, member, change, seen, depth + 1) for key, member in entries.known.items()}
        rest = tuple(_rewrite(run, member, change, seen, depth + 1) for member in entries.rest)
        if known != entries.known or rest != entries.rest:
            write(value.cell, 0, Entries(known, rest))
    else:
        for name, member in list(value.attrs.items()):
            if (changed := _rewrite(run, member, change, seen, depth + 1)) is not member:
                write(value.attrs, name, changed)
    return value


def _unsure(tensor: Tensor) -> Tensor:
    """An inferred device already stands for wherever the tensor may be, and an annotation holds for all code."""
    is_fixed = any(isinstance(device, ConcreteDevice) or device is SAVED for device in lattice.members(tensor.device))
    return (
        tensor.at(unknown("was handed to code that is not followed, which may move it"), None) if is_fixed else tensor
    )


def escape(run: Run, value: Value) -> None:
    """Code that is not followed may have moved whatever this holds, and added to it."""
    if isinstance(value, Maybe):
        value = value.value
    if isinstance(value, (Bound, Method)):
        value = value.receiver
    if isinstance(value, Untyped):
        if value.device is CPU and not value.used_as_tensor:
            run.heap.write(value.parts, HAS_UNKNOWN_KEYS, UNKNOWN)
        return
    if not isinstance(value, (Instance, Seq, Dict)):
        return
    seen: set[object] = set()
    _rewrite(run, value, _unsure, seen)
    for reached in seen:
        if isinstance(reached, Instance):
            if DEFERRED_INIT in reached.attrs and MODULE_DEVICE not in reached.attrs:
                run.heap.write(reached.attrs, MODULE_DEVICE, Parameter(Tensor(unknown(), NONSCALAR)))
            for name, held in list(reached.attrs.items()):
                if isinstance(held, DeviceValue) and held.device is CPU:
                    run.heap.write(reached.attrs, name, DeviceValue(unknown()))
    if isinstance(value, Seq) and value.kind == "list" and not value.items.members:
        run.heap.write(value.cell, 0, Items((UNKNOWN,), False))
    elif isinstance(value, Dict) and not value.entries.rest:
        run.heap.write(value.cell, 0, Entries(value.entries.known, (UNKNOWN,)))


def forget_plain_attributes(run: Run, module: Instance) -> None:
    seen: set[object] = set(module_tree.descendants(module))
    for name, value in list(module.attrs.items()):
        is_plain = name not in (MODULE_DEVICE, MEMBERS, UNNAMED) and not isinstance(value, Parameter)
        if is_plain and not module_tree.is_buffer(module, name):
            changed = (
                DeviceValue(unknown())
                if isinstance(value, DeviceValue) and value.device is CPU
                else _rewrite(run, value, _unsure, seen)
            )
            if changed is not value:
                run.heap.write(module.attrs, name, changed)


def after_unseen_method(run: Run, receiver: Instance, method: Function, outline: FunctionOutline) -> None:
    """A method of the checked code ran on it, and was not followed."""
    cls = receiver.cls
    if cls is None or (DEFERRED_INIT in receiver.attrs and not outline.changes_arguments):
        return
    if method.name == "__init__" or outline.moves:
        escape(run, receiver)
    for name, value in list(receiver.attrs.items()):
        if isinstance(value, (Instance, Parameter, Untyped)) or not (isinstance(name, str) and name.isidentifier()):
            continue
        if cls.later_storers(name) and not module_tree.is_buffer(receiver, name):
            run.heap.write(receiver.attrs, name, Untyped(f"self.{name}"))


def forget_tensor(run: Run, tensor: Tensor, expression: ast.expr, moved: Tensor) -> None:
    """`tensor.data = ...` moves it under all of its names."""
    if isinstance(tensor, Listed):
        move(run, tensor.module, Tensor(unknown()))
    names = run.frame.scope.names
    for name in [name for name, value in names.items() if value is tensor]:
        run.heap.write(names, name, Tensor(unknown()))
    run.interpreter.rebind(run, expression, moved if isinstance(expression, ast.Name) else Tensor(unknown()))


def call_back(run: Run, args: Args) -> None:
    """Code that is not followed may call the closures that it is given, and a proof covers their bodies."""
    for value in args.all() if run.frame.needs_proof else ():
        function = unwrap(value)
        while isinstance(function, Partial):
            function = function.function
        if isinstance(function, Choice) or (isinstance(function, Function) and function.scope.parent):
            run.perhaps(partial(run.interpreter.call, run, value, Args(args.node, [], None, (UNKNOWN,))))


def unknown_call(run: Run, args: Args, name: str) -> Untyped:
    call_back(run, args)
    for value in args.all():
        escape(run, value)
    name = name.rpartition(".")[2]
    return untyped.fresh(run, args.node, f"{name}()", f'result of "{name}"')


def library_call(run: Run, name: str, args: Args) -> Value:
    """Of a function that has no model and no rule."""
    if run.frame.needs_proof and _GIVES_NO_TENSOR.fullmatch(name):
        return OTHER
    may_compute = _MAY_COMPUTE.fullmatch(name) or (name.startswith("torch.") and not _HARMLESS.fullmatch(name))
    if run.frame.needs_proof and may_compute:
        _require_one_device(run, name, args)
    if _HARMLESS.fullmatch(name):
        call_back(run, args)
        return Untyped(f"{name.rpartition('.')[2]}()")
    result = unknown_call(run, args, name)
    untyped.follow(result, args)
    return result


def _require_one_device(run: Run, name: str, args: Args) -> None:
    """With no rule to say which of its tensors must meet, a proof has to take it that all do."""
    given = [unwrap(value) for value in args.all()]
    if name.startswith("torch.") and sum(isinstance(value, Tensor) for value in given) > 1:
        require.followed(run, args.node, f'"{name}", which has no rule,')
    else:
        held = [containers.pairwise(value.items) if isinstance(value, Seq) else (value,) for value in given]
        containers.compare(run, args.node, f'"{name}"', [value for values in held for value in values])


def call_untyped(run: Run, callee: Untyped, args: Args) -> Value:
    """Call a module or a function that the code's users supply. A module takes its input on its own device."""
    result = unknown_call(run, args, callee.name)
    owner = callee.owner
    if owner and owner.cls and owner.cls.has_unknown_base:
        escape(run, owner)
    is_moved = callee.origin is not None and not callee.used_as_tensor
    is_placed = lattice.is_placed(callee.device) or (
        lattice.may_be_gpu(callee.device) and (callee.is_tensor or callee.is_module)
    )
    is_module = callee.is_module or is_placed or (owner is not None and owner.is_module)
    untyped.follow(result, args, callee.device if is_placed else None, by_module=is_module)
    if is_module:
        home = owner and module_device(owner)
        if home and getattr(callee.device, "stays_behind", None):
            message = "A module on {0} is called by one on {1}"
            require.same_device(
                run, args.node, message, Tensor(callee.device, BATCH), Tensor(home, BATCH), is_presumed=True
            )
        if is_placed or not home:
            home = callee.device
        for device in lattice.inferred(home):
            device.holds_tensor = True
        for position, value in enumerate(args.all()):
            if isinstance(tensor := unwrap(value), Tensor):
                operands = [Operand(Role.SAME, Tensor(home, BATCH)), Operand(Role.CPU_SCALAR, tensor)]
                message = f'"{callee.name}" is on {{0}}, and its input on {{1}}'
                require.record(
                    run,
                    Rule.MEET,
                    args.node,
                    message,
                    operands,
                    is_presumed=bool(position) or not (is_moved and is_placed),
                )
    return result
