"""Changes to where objects keep their tensors: `Module.to`, copying, and handing them to code that is not followed."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from typeddev._checker import library, modules, opaques, variables
from typeddev._checker.devices import CPU, Symbol
from typeddev._checker.values import (
    HOME,
    MEMBERS,
    PEERS,
    UNBUILT,
    UNKNOWN,
    Args,
    Bound,
    Device,
    Dict,
    Entries,
    Function,
    Instance,
    Items,
    Maybe,
    Method,
    Opaque,
    Parameter,
    Partial,
    Seq,
    Tensor,
    Value,
)

if TYPE_CHECKING:
    from typeddev._checker.outlines import FunctionOutline
    from typeddev._checker.run import Run

MAX_DEPTH = 40
# Library code that looks at its arguments and changes none.
_HARMLESS = re.compile(
    r"\w+|(logging|warnings|os|math|json|time|re|pprint|pickle|wandb|tqdm|numpy|itertools|functools|typing)\..*"
    r"|torch\.(save|is_.*|numel|(onnx|cuda|amp|autograd|optim|backends|testing|nn\.init|nn\.utils\.clip\w*)\..*)"
)


class Listed(Tensor):
    """One of the tensors that `Module.parameters()` gives."""

    __slots__ = ("module",)

    def __init__(self, tensor: Tensor, module: Instance) -> None:
        super().__init__(tensor.where, 1, tensor.origin, loose=True)
        self.module = module


def move_by_call(run: Run, module: Instance, target: Tensor) -> None:
    peers = module.attrs.get(PEERS)
    move(run, module, target)
    for peer in peers.members if isinstance(peers, Items) else ():
        if isinstance(peer, Instance):
            move(run, peer, Tensor(None))


def move(run: Run, module: Instance, target: Tensor) -> None:
    """Parameters keep their identity, buffers are replaced, and nothing else moves."""
    write = run.heap.write
    parts = modules.descendants(module)
    for part in parts:
        attrs = part.attrs
        if HOME not in attrs and (part.cls or UNBUILT in attrs):
            write(attrs, HOME, Parameter(Tensor(None, 1, loose=True)))
        for name, value in modules.registered(part):
            if isinstance(value, Parameter):
                write(value.cell, 0, value.tensor.at(target.where, target.origin))
            elif modules.is_buffer(part, name) and isinstance(value, (Tensor, Opaque)):
                moved = Tensor(target.where, value.rank if isinstance(value, Tensor) else 0, target.origin, True)
                write(attrs, name, Maybe(moved) if isinstance(attrs[name], Maybe) else moved)
    seen: set[object] = set(parts)
    for part in parts:
        if part.cls and part.cls.moves_by_itself:
            forget_plain_attributes(run, part)
            continue
        for name, value in list(part.attrs.items()):
            if isinstance(name, str) and name.isidentifier():
                if isinstance(value, Opaque) and not value.is_proven and not isinstance(value.where, Symbol):
                    write(part.attrs, name, Opaque(value.name))  # it may be a module, and then it moved
                elif not isinstance(value, (Tensor, Parameter)):
                    _rewrite(run, value, lambda tensor, name=name: _left_in(name, tensor), seen)  # type: ignore[misc]


def _left_in(holder: str, tensor: Tensor) -> Tensor:
    if tensor.where is not CPU or tensor.origin is None or tensor.origin.holder:
        return tensor
    return tensor.at(CPU, tensor.origin._replace(holder=holder))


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
    """A symbol already stands for wherever the tensor may be."""
    return tensor if tensor.where is None or isinstance(tensor.where, Symbol) else tensor.at(None, None)


def escape(run: Run, value: Value) -> None:
    """Code that is not followed may have moved whatever this holds, and added to it."""
    if isinstance(value, Maybe):
        value = value.value
    if isinstance(value, (Bound, Method)):
        value = value.receiver
    if isinstance(value, Opaque):
        if value.where is CPU and not value.is_proven:
            run.heap.write(value.parts, opaques.SHUFFLED, UNKNOWN)
        return
    if not isinstance(value, (Instance, Seq, Dict)):
        return
    seen: set[object] = set()
    _rewrite(run, value, _unsure, seen)
    for reached in seen:
        if isinstance(reached, Instance):
            if UNBUILT in reached.attrs and HOME not in reached.attrs:
                run.heap.write(reached.attrs, HOME, Parameter(Tensor(None, 1)))
            for name, held in list(reached.attrs.items()):
                if isinstance(held, Device) and held.where is CPU:
                    run.heap.write(reached.attrs, name, Device(None))
    if isinstance(value, Seq) and value.kind == "list" and not value.items.members:
        run.heap.write(value.cell, 0, Items((UNKNOWN,), False))
    elif isinstance(value, Dict) and not value.entries.rest:
        run.heap.write(value.cell, 0, Entries(value.entries.known, (UNKNOWN,)))


def forget_plain_attributes(run: Run, module: Instance) -> None:
    seen: set[object] = set(modules.descendants(module))
    for name, value in list(module.attrs.items()):
        is_plain = name not in (HOME, MEMBERS, modules.UNNAMED) and not isinstance(value, Parameter)
        if is_plain and not modules.is_buffer(module, name):
            changed = (
                Device(None)
                if isinstance(value, Device) and value.where is CPU
                else _rewrite(run, value, _unsure, seen)
            )
            if changed is not value:
                run.heap.write(module.attrs, name, changed)


def after_unseen_method(run: Run, receiver: Instance, method: Function, outline: FunctionOutline) -> None:
    """A method of the checked code ran on it, and was not followed."""
    cls = receiver.cls
    if cls is None or (UNBUILT in receiver.attrs and not outline.changes_arguments):
        return
    if method.name == "__init__" or outline.moves:
        escape(run, receiver)
    for name, value in list(receiver.attrs.items()):
        if isinstance(value, (Instance, Parameter, Opaque)) or not (isinstance(name, str) and name.isidentifier()):
            continue
        if cls.later_storers(name) and not modules.is_buffer(receiver, name):
            run.heap.write(receiver.attrs, name, Opaque(f"self.{name}"))


def forget_tensor(run: Run, tensor: Tensor, expression: ast.expr, moved: Tensor) -> None:
    """`tensor.data = ...` moves it under all of its names."""
    if isinstance(tensor, Listed):
        move(run, tensor.module, Tensor(None))
    names = run.frame.scope.names
    for name in [name for name, value in names.items() if value is tensor]:
        run.heap.write(names, name, Tensor(None))
    variables.replace(run, expression, moved if isinstance(expression, ast.Name) else Tensor(None))


def unknown_call(run: Run, args: Args, name: str) -> Opaque:
    for value in args.all():
        escape(run, value)
    name = name.rpartition(".")[2]
    return opaques.fresh(run, args.node, f"{name}()", f'result of "{name}"')


def library_call(run: Run, name: str, args: Args) -> Value:
    """Of a function that has no model and no rule."""
    if _HARMLESS.fullmatch(name):
        return Opaque(f"{name.rpartition('.')[2]}()")
    result = unknown_call(run, args, name)
    return UNKNOWN if name.startswith("torch.") else result


@library.models("copy.deepcopy", "copy.copy")
def _copy(run: Run, name: str, args: Args) -> Value:
    value = args.get(0, "x") or UNKNOWN
    if name == "copy.copy" and isinstance(value, Instance):
        escape(run, value)
        return UNKNOWN
    return _duplicate(run, value, {}, 0)


def _duplicate(run: Run, value: Value, copies: dict[Value, Value], depth: int) -> Value:
    """A function is not copied, so a closure still holds the original's objects. A bound method is rebound."""
    if value in copies:
        return copies[value]
    if depth > MAX_DEPTH or (isinstance(value, Instance) and value.cls and value.cls.find("__deepcopy__")):
        return UNKNOWN
    run.fuel -= isinstance(value, Instance)

    def again(inner: Value) -> Value:
        return _duplicate(run, inner, copies, depth + 1)

    copy: Value = value
    if isinstance(value, Instance):
        copy = copies[value] = Instance(value.cls, value.kind, value.is_module)
        copy.attrs.update((name, again(held)) for name, held in list(value.attrs.items()) if name != PEERS)
    elif isinstance(value, Parameter):
        copy = Parameter(value.tensor)
    elif isinstance(value, Maybe):
        copy = Maybe(again(value.value))
    elif isinstance(value, Seq):
        copy = Seq(tuple(map(again, value.items.members)), value.items.exact, value.kind, value.fields)
    elif isinstance(value, Dict):
        copy = Dict(
            {key: again(held) for key, held in value.entries.known.items()}, tuple(map(again, value.entries.rest))
        )
    elif isinstance(value, Bound):
        copy = Bound(value.function, again(value.receiver))
    elif isinstance(value, Method):
        copy = Method(again(value.receiver), value.name)
    elif isinstance(value, Partial):
        args = value.args
        keywords = {name: again(held) for name, held in args.keywords.items()}
        copy = Partial(
            again(value.function), Args(args.node, [*map(again, args.values)], keywords, args.more, args.more_keywords)
        )
    elif isinstance(value, Opaque):
        copy = Opaque(value.name, value.where, value.origin)
        copy.is_module, copy.is_proven = value.is_module, value.is_proven
    copies[value] = copy
    return copy
