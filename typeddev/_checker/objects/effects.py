"""Changes to where objects keep their tensors: `Module.to`, and handing them to code that is not followed."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Callable

from typeddev._checker.domain import joins, lattice
from typeddev._checker.domain.annotations import ANY, Form
from typeddev._checker.domain.devices import CPU, SAVED, AbstractDevice, ConcreteDevice, DeviceVariable, unknown
from typeddev._checker.domain.dimensions import BATCH, NONSCALAR, PRESUMED
from typeddev._checker.domain.lattice import Alternative
from typeddev._checker.domain.values import (
    DEFERRED_INIT,
    ESCAPED,
    FALSE,
    MAY_ALIAS,
    MEMBERS,
    MODULE_DEVICE,
    UNKNOWN,
    Bound,
    DeviceValue,
    Dict,
    Either,
    Entries,
    Function,
    Instance,
    Items,
    Listed,
    Maybe,
    Method,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    not_none,
    parts_of,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, module_tree
from typeddev._checker.objects.module_tree import UNNAMED
from typeddev._checker.objects.untyped import HAS_UNKNOWN_KEYS, WHOLE_MODULE
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols.function_info import FunctionInfo

MAX_DEPTH = 40
_BORROWERS = "<borrowers>"  # of a library's model: the modules that have moved some of its layers
_HANDED_ON = "was handed to code that is not followed, which may move it"


def move_by_call(run: Run, module: Instance, target: Tensor) -> None:
    """Move a module as a call of `.to()` does.

    A module that stands for several may be any of them, and the others then stay where they are.
    """
    run.interpreter.finish_init(run, module, force=run.is_program)  # so that its plain attributes stay where it was
    joined = [part for part in module_tree.descendants(module) if aliases.peers(part)]
    unnamed = module if target.origin and _is_on_a_temporary(target.origin.node) else None
    doubtful = [part for part in joined if not aliases.has_one_name(run, part, unnamed)]
    outside = aliases.reached_apart_from(run, module) if doubtful and module not in doubtful else None
    if outside is not None:
        doubtful = [part for part in doubtful if not outside.isdisjoint(aliases.may_be(part))]
    shared = [each for part in doubtful for each in aliases.may_be(part)]
    unsure = tuple(each for each in shared if isinstance(each, Instance) and not _is_on(each, target))
    for each in aliases.may_be(module):
        if isinstance(each, Instance):
            move(run, each, target)
    for _, held in module_tree.kept_apart(module):  # torch knows nothing of their declarations
        if isinstance(held, Instance):
            move(run, held, target)
        else:
            run.heap.write(held.cell, 0, held.tensor.at(target.device, target.origin))
    for each in unsure:
        if isinstance(each, Instance):
            move(run, each, Tensor(unknown("belongs to a module that may or may not be the one that was moved")))


def _is_on_a_temporary(call: Located) -> bool:
    """Tell whether a chain of method calls starts at a value that is computed on the spot."""
    start = syntax.receiver(call)
    while start and (inner := syntax.receiver(start)):
        start = inner
    return isinstance(start, (ast.IfExp, ast.BoolOp, ast.Call))


def _is_on(module: Instance, target: Tensor) -> bool:
    return all(lattice.must_be_same(tensor.device, target.device) for tensor in module_tree.own_tensors(module))


def move(run: Run, module: Instance, target: Tensor) -> None:
    """Move a module's registered state.

    Parameters keep their identity, buffers are replaced, and nothing else moves.
    """
    write = run.heap.write
    parts = module_tree.descendants(module)
    for part in parts:  # each part brings along those that it stands for
        for peer in aliases.peers(part) if part is not module else ():
            if isinstance(peer, Instance) and peer not in parts:
                parts += module_tree.descendants(peer)
    _split_shared(run, parts, target)
    for part in parts:
        attrs = part.attrs
        if MODULE_DEVICE not in attrs and (part.cls or DEFERRED_INIT in attrs):
            write(attrs, MODULE_DEVICE, Parameter(Tensor(unknown(), BATCH)))
        for name, value in module_tree.registered(part):
            if module_tree.may_be_plain(part, name) and as_tensor(value):
                write(attrs, ("buffer", name), FALSE)
                write(attrs, name, Tensor(unknown('is registered in one branch only, so ".to()" may pass it by')))
            elif isinstance(value, Parameter):
                write(value.cell, 0, value.tensor.at(target.device, target.origin))
            elif module_tree.is_buffer(part, name) and isinstance(value, (Tensor, Untyped)):
                rank = (
                    value.rank._replace(is_presumed=not value.rank.is_scalar) if isinstance(value, Tensor) else PRESUMED
                )
                moved = Tensor(target.device, rank, target.origin)
                write(attrs, name, Maybe(moved) if isinstance(attrs[name], Maybe) else moved)
        if lattice.is_exact(target.device) or lattice.must_be_same(target.device, target.device):
            _move_unknown_members(run, part, target)
    seen: set[object] = set(parts)
    for part in parts:
        holders = [value for value in part.attrs.values() if type(value) is Untyped]
        for layer in [each for holder in holders for each in holder.parts.values() if isinstance(each, Instance)]:
            escape(run, layer)  # its holder may be a module, and then it moved
        if part.cls and part.cls.moves_by_itself:
            forget_plain_attributes(run, part)
            continue
        for name, value in list(part.attrs.items()):
            if isinstance(name, str) and name.isidentifier():
                if isinstance(held := not_none(value), Untyped) and held.is_module:
                    moved_part = _moved_module(held, target)
                    write(part.attrs, name, moved_part if held is value else Maybe(moved_part))
                elif isinstance(value, Untyped) and not value.used_as_tensor and lattice.is_placed(value.device):
                    write(part.attrs, name, Untyped(value.name))  # it may be a module, and then it moved
                elif not isinstance(value, (Tensor, Parameter)):
                    _rewrite(run, value, lambda tensor, name=name: _left_in(name, tensor), seen)  # type: ignore[misc]


def _moved_module(module: Untyped, target: Tensor) -> Untyped:
    moved = Untyped(module.name, target.device, module.origin and target.origin)
    moved.is_module, moved.cls, moved.owner = True, module.cls, module.owner
    if whole := module_tree.whole_of(module):
        moved.parts[WHOLE_MODULE] = whole
    return moved


def _move_unknown_members(run: Run, module: Instance, target: Tensor) -> None:
    """Move the modules of unknown class that a container module holds, or that a module stands for."""

    def moved(member: Value) -> Value:
        member = Untyped("layer") if member is UNKNOWN else member
        return _moved_module(member, target) if type(member) is Untyped else member

    members = None if module.kind.startswith("Parameter") else module.attrs.get(MEMBERS)
    if isinstance(members, Seq):
        run.heap.write(members.cell, 0, Items(tuple(map(moved, members.items.members)), members.items.exact))
    elif isinstance(members, Dict):
        known = {key: moved(member) for key, member in members.entries.known.items()}
        run.heap.write(members.cell, 0, Entries(known, tuple(map(moved, members.entries.rest))))
    if any(isinstance(peer, Untyped) for peer in aliases.peers(module)):
        run.heap.write(module.attrs, MAY_ALIAS, Items(tuple(map(moved, aliases.peers(module))), False))


def _split_shared(run: Run, moving: list[Instance], target: Tensor) -> None:
    """Give up the device of each module that stays behind, and shares a library's layers with one that moves."""
    for part in moving:
        inside = (parts_of(value) for value in part.attrs.values() if isinstance(value, (Seq, Dict, Maybe)))
        for whole in filter(None, map(module_tree.whole_of, [*part.attrs.values(), *itertools.chain(*inside)])):
            if whole not in moving and part not in (borrowers := _borrowers(whole)):
                run.heap.write(whole.attrs, _BORROWERS, Items((*borrowers, part), False))
            if whole not in moving and not _is_on(whole, target):
                escape(run, whole)
        for borrower in _borrowers(part):
            if borrower not in moving:
                run.heap.write(borrower.attrs, ESCAPED, UNKNOWN)


def _borrowers(model: Instance) -> list[Instance]:
    listed = model.attrs.get(_BORROWERS)
    return [each for each in listed.members if isinstance(each, Instance)] if isinstance(listed, Items) else []


def replace_layer(run: Run, holder: Value, key: object, value: Value) -> bool:
    """Register a module or a parameter with a library's model, if it is stored in a part of one."""
    whole, held = module_tree.whole_of(holder), not_none(value)
    if whole is None or not isinstance(holder, Untyped):
        return False
    if not (isinstance(held, Parameter) or (isinstance(held, Instance) and held.is_module)):
        if module_tree.whole_of(held) not in (None, whole):  # the two models now share a layer
            escape(run, whole)
            escape(run, module_tree.whole_of(held) or held)
        return False
    run.heap.write(whole.attrs, f"{holder.name}.{key}", held)
    return True


def _left_in(holder: str, tensor: Tensor) -> Tensor:
    if tensor.device is not CPU or tensor.origin is None or tensor.origin.plain_attribute:
        return tensor
    return tensor.at(CPU, tensor.origin._replace(plain_attribute=holder))


def _rewrite(run: Run, value: Value, change: Callable[[Tensor], Value], seen: set[object], depth: int = 0) -> Value:
    """Apply a change to each tensor that can be reached. Containers and objects are changed in place."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Either):
        members = tuple(_rewrite(run, member, change, seen, depth) for member in value.members)
        return value if members == value.members else joins.either(members)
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


def rename_variable(run: Run, instance: Instance, name: str, device: AbstractDevice) -> None:
    """Put all that an object holds on one type variable on another device."""

    def is_on_it(value: Tensor | DeviceValue | Untyped) -> bool:
        return any(isinstance(each, DeviceVariable) and each.name == name for each in lattice.members(value.device))

    def renamed(tensor: Tensor) -> Tensor:
        if not is_on_it(tensor):
            return tensor
        return tensor.at(device if isinstance(tensor.device, DeviceVariable) else unknown(), tensor.origin)

    seen: set[object] = set()
    _rewrite(run, instance, renamed, seen)
    for holder in (each for each in seen if isinstance(each, Instance)):
        for key, value in list(holder.attrs.items()):
            if isinstance(held := not_none(value), (DeviceValue, Untyped)) and is_on_it(held):
                other = copy.copy(held)
                other.device = renamed(Tensor(held.device)).device
                run.heap.write(holder.attrs, key, other if held is value else Maybe(other))


def _unsure(tensor: Tensor) -> Tensor:
    """Give what is known of a tensor that unseen code may have replaced.

    An inferred device already stands for wherever the tensor may be, and an annotation holds for all code.
    """
    is_fixed = any(isinstance(device, ConcreteDevice) or device is SAVED for device in lattice.members(tensor.device))
    return (
        tensor.at(unknown(_HANDED_ON), None) if is_fixed else perhaps_moved(tensor) if tensor.device.extent else tensor
    )


def perhaps_moved(tensor: Tensor, reason: str = _HANDED_ON) -> Tensor:
    """Keep a provable device as the likely one, so that a clash with it is still reported."""
    if not lattice.must_be_same(tensor.device, tensor.device):
        return tensor
    likely = lattice.alternatives(tensor.device, tensor.origin)
    return tensor.at(lattice.union((*likely, Alternative(unknown(reason)))), tensor.origin)


def escape(run: Run, value: Value) -> None:
    """Hand a value to code that is not followed, which may move whatever it holds, and add to it."""
    for member in value.members if isinstance(value, Either) else ():
        escape(run, member)
    if isinstance(value, Maybe):
        value = value.value
    if isinstance(value, (Bound, Method)):
        value = value.receiver
    if isinstance(value, Untyped):
        if value.is_module:
            run.heap.write(value.parts, ESCAPED, UNKNOWN)
        elif value.device is CPU and not value.used_as_tensor:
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
                elif isinstance(state := not_none(held), Parameter):  # a module moves in place, from any device
                    run.heap.write(state.cell, 0, perhaps_moved(state.tensor))
                elif isinstance(state, Tensor) and module_tree.is_buffer(reached, name):
                    run.heap.write(reached.attrs, name, perhaps_moved(state))
                elif isinstance(state, Untyped) and state.is_module:
                    escape(run, state)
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


def after_unseen_method(run: Run, receiver: Instance, method: Function, info: FunctionInfo) -> None:
    """Forget what a method of the checked code may have changed in an object, as it was not followed."""
    cls, outline = receiver.cls, info.outline
    if cls is None or (DEFERRED_INIT in receiver.attrs and not outline.changes_arguments):
        return
    # A method's own proof shows that it leaves its module where it was, unless it may return the module.
    result = info.annotations.get("return", ANY)
    is_kept = receiver.is_module and result.is_contract and not result.is_module and result.form is not Form.HOLDER
    if method.name == "__init__" or (outline.moves and not (is_kept and run.symbols.device_variable(cls))):
        escape(run, receiver)
    for name, value in list(receiver.attrs.items()):
        if isinstance(value, (Instance, Parameter, Untyped)) or not (isinstance(name, str) and name.isidentifier()):
            continue
        if cls.later_storers(name) and not module_tree.is_buffer(receiver, name):
            run.heap.write(receiver.attrs, name, Untyped(f"self.{name}"))
            if name in cls.fields and run.symbols.field(cls, name).is_contract:  # each store was held to that
                run.heap.write(receiver.attrs, name, run.interpreter.load(run, receiver, name, method.node))


def forget_tensor(run: Run, tensor: Tensor, expression: ast.expr, moved: Tensor) -> None:
    """Allow for `tensor.data = ...`, which moves a tensor under all of its names."""
    if isinstance(tensor, Listed):
        move(run, tensor.module, Tensor(unknown()))
    names = run.frame.scope.names
    for name in [name for name, value in names.items() if value is tensor]:
        run.heap.write(names, name, Tensor(unknown()))
    run.interpreter.rebind(run, expression, moved if isinstance(expression, ast.Name) else Tensor(unknown()))
