"""What every `nn.Module` does: registering, being called, and its methods."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from typeddev._checker import attributes, calls, containers, functions, instances, layers, opaques, placement, tensors
from typeddev._checker.devices import Fixed, Symbol, Where
from typeddev._checker.values import (
    HOME,
    LOST,
    MEMBERS,
    NUMBER,
    TRUE,
    UNBUILT,
    UNKNOWN,
    Args,
    Const,
    Device,
    Dict,
    Function,
    Instance,
    Items,
    Maybe,
    Method,
    Opaque,
    Parameter,
    Seq,
    Tensor,
    Value,
    as_tensor,
    constant,
    plain,
    present,
)
from typeddev._rules import table

if TYPE_CHECKING:
    from typeddev._checker.run import Run

HOOKED = "<hooked>"  # the one forward hook that only observes, or TRUE if hooks may move inputs and results
UNNAMED = "<unnamed>"  # a Seq of the modules and parameters that were registered under unknown names
_KEEPING = "float double half bfloat16 eval train requires_grad_ share_memory"
_REGISTERING = "register_buffer register_parameter add_module register_module"
_LISTING = "parameters named_parameters buffers named_buffers children named_children modules named_modules"
_OTHERS = """to cuda cpu xpu type to_empty forward __call__ __init__ apply zero_grad state_dict load_state_dict compile
register_forward_hook register_forward_pre_hook get_submodule set_submodule _apply flatten_parameters"""
METHODS = frozenset(f"{_KEEPING} {_REGISTERING} {_LISTING} {_OTHERS}".split())
_OF_CONTAINERS = ("append", "extend", "insert", "pop", "update", "items", "keys", "values", "get")


def is_buffer(module: Instance, name: object) -> bool:
    return ("buffer", name) in module.attrs


def store(run: Run, module: Instance, name: str, value: Value, statement: ast.stmt | None) -> None:
    attrs, write = module.attrs, run.heap.write
    held = present(value)
    members = attrs.get(MEMBERS)
    if isinstance(held, Parameter) and held.is_buffer:
        write(attrs, ("buffer", name), TRUE)
        value = held.tensor
    elif isinstance(held, Tensor) and held.origin and not is_buffer(module, name):
        is_own = statement is not None and run.frame.function is not None and run.frame.function.name == "__init__"
        site = (run.frame.scope.unit, statement) if is_own and statement else None
        tagged = held.at(held.where, held.origin._replace(holder=name, store=site))
        value = Maybe(tagged) if isinstance(value, Maybe) else tagged
    elif isinstance(members, Dict) and isinstance(held, Instance) and held.is_module:
        containers.put(run, members, Const(name), held)
    elif isinstance(members, Seq) and module.kind == "Sequential" and isinstance(held, (Instance, Opaque)):
        items = members.items
        position = int(name) if name.isdigit() and items.exact else len(items.members)
        if name.isdigit() or name not in attrs:
            replaced = (*items.members[:position], held, *items.members[position + 1 :])
            write(members.cell, 0, Items(replaced, items.exact))
    write(attrs, name, value)


def store_unnamed(run: Run, module: Instance, value: Value) -> None:
    """An attribute is set, or something is registered, under a name that is not known."""
    held = plain(value) if not isinstance(value, Parameter) else value
    if isinstance(held, (Parameter, Instance)):
        members = module.attrs.get(MEMBERS) if module.kind == "Sequential" else module.attrs.get(UNNAMED)
        if not isinstance(members, Seq):
            members = Seq((), False)
            run.heap.write(module.attrs, UNNAMED, members)
        containers.extend(run, members, Items((held,), False))
    elif not isinstance(held, Const):
        placement.forget_plain_attributes(run, module)


def attribute(run: Run, module: Instance, name: str) -> Value | None:
    """One that was not seen being assigned."""
    attrs = module.attrs
    home, members = attrs.get(HOME), attrs.get(MEMBERS)
    if name == "training":
        return NUMBER
    if name == "_orig_mod":
        return module
    if members is not None and name in _OF_CONTAINERS:
        return Method(module, name)
    if isinstance(members, Dict) and (name in members.entries.known or members.entries.rest):
        return containers.lookup(members, Const(name))
    if name in ("_modules", "_buffers", "_parameters"):
        if not (isinstance(home, Parameter) and isinstance(home.tensor.where, Symbol)):
            placement.escape(run, module)
        return UNKNOWN
    if not isinstance(home, Parameter):
        return None
    rule = table.layer(module.kind)
    if rule and name in rule.tensors and layers.USES_OWN in attrs:
        return Maybe(home) if name != "weight" else home
    if name == "device" and module.cls and not module.cls.has_unknown_base and UNBUILT not in attrs:
        return Device(home.tensor.where)  # Lightning's and transformers' own property
    if module.kind == "Pretrained" and not isinstance(home.tensor.where, Symbol):
        return UNKNOWN
    return None


def registered(module: Instance) -> Iterator[tuple[object, Value]]:
    """Its parameters, buffers and submodules, and what may be one."""
    for name, value in list(module.attrs.items()):
        held = present(value)
        if name in (MEMBERS, UNNAMED):
            if isinstance(held, Dict):
                yield from ((key, present(member)) for key, member in held.entries.known.items())
                yield from ((None, present(member)) for member in held.entries.rest)
            elif isinstance(held, Seq):
                is_exact = held.items.exact
                yield from ((str(i) if is_exact else None, present(m)) for i, m in enumerate(held.items.members))
        elif isinstance(held, Parameter) or (isinstance(held, Instance) and held.is_module) or is_buffer(module, name):
            yield name, held


def descendants(module: Instance) -> list[Instance]:
    found = {module: None}
    pending = [module]
    while pending:
        for _, child in registered(pending.pop()):
            if isinstance(child, Instance) and child.is_module and child not in found:
                found[child] = None
                pending.append(child)
    return list(found)


def own_parameters(module: Instance) -> list[Parameter]:
    """With those of its submodules. A module's home counts only if it stands for real tensors, or nothing else does."""
    found = [
        value
        for part in descendants(module)
        for name, value in registered(part)
        if isinstance(value, Parameter) and (name != HOME or layers.USES_OWN in part.attrs or part.kind == "Pretrained")
    ]
    home = module.attrs.get(HOME)
    is_sure = isinstance(home, Parameter) and not (home.tensor.origin and home.tensor.origin.is_default)
    return found or ([home] if is_sure and home else [])


def own_tensors(module: Instance) -> list[Tensor]:
    return [parameter.tensor for parameter in own_parameters(module)]


def call(run: Run, module: Instance, args: Args) -> Value:
    hook = module.attrs.get(HOOKED)
    if LOST in module.attrs or (hook and not isinstance(hook, Function)):
        return placement.unknown_call(run, args, "module")
    result = _forward(run, module, args)
    if hook:
        calls.call(run, hook, Args(args.node, [module, Seq(tuple(args.values), args.more is None, "tuple"), result]))
    return result


def _forward(run: Run, module: Instance, args: Args) -> Value:
    attrs, cls = module.attrs, module.cls
    if "forward" in attrs:
        return calls.call(run, attrs["forward"], args)
    method = cls and (cls.method("__call__") or cls.method("forward"))
    if not method:
        return layers.forward(run, module, args)
    is_placed = any(isinstance(t, Tensor) and isinstance(t.where, Fixed) for t in map(plain, args.all()))
    is_built = instances.build_if_needed(run, module, force=is_placed)
    return functions.call(
        run,
        method,
        args,
        module,
        follow=is_built and (run.deep or is_placed or UNBUILT in attrs or _is_own(run, module)),
    )


def _is_own(run: Run, module: Instance) -> bool:
    home = module.attrs.get(HOME)
    return module is run.frame.receiver or not (isinstance(home, Parameter) and isinstance(home.tensor.where, Symbol))


def presumed_result(run: Run, args: Args, home: Where) -> Value:
    result = opaques.fresh(run, args.node, "module()", "result of this module")
    opaques.follow(result, args, home)
    return result


def call_method(run: Run, module: Instance, name: str, args: Args) -> Value:
    """One that the checked code does not define."""
    if name in tensors.MOVES or name == "to_empty":
        target = tensors.destination(run, None, "to" if name == "to_empty" else name, args)
        if target:
            placement.move_by_call(run, module, target)
        return module
    if name == "__init__":
        if module.cls and module.cls.has_unknown_base:
            return placement.unknown_call(run, args, name)
        layers.initialise(run, module, args)
    elif name == "forward":
        return layers.forward(run, module, args)
    elif name == "__call__":
        forward = module.cls.method("forward") if module.cls else None
        return functions.call(run, forward, args, module) if forward else layers.forward(run, module, args)
    elif name in _REGISTERING.split():
        _register(run, module, name, args)
    elif name in _LISTING.split():
        return _listing(run, module, name)
    elif name in _OF_CONTAINERS and MEMBERS in module.attrs:
        result = calls.call(run, attributes.load(run, module.attrs[MEMBERS], name, args.node), args)
        return module if name in ("append", "extend") else result
    elif name.startswith("register_forward"):
        hook = args.get(0, "hook")
        is_first = name == "register_forward_hook" and HOOKED not in module.attrs and len(args.all()) == 1
        is_observer = is_first and isinstance(hook, Function) and not run.check.facts(hook).outline.returns
        run.heap.write(module.attrs, HOOKED, hook if is_observer else TRUE)
    elif name == "state_dict":
        homes = {tensor.where: tensor for tensor in own_tensors(module)}
        return Dict({}, (homes.popitem()[1].ranked(0) if len(homes) == 1 else UNKNOWN,))
    elif name == "load_state_dict":
        if args.get(2, "assign") is not None or args.more_keywords:
            placement.move(run, module, Tensor(None))
    elif name == "apply":
        function = getattr(args.get(0), "function", args.get(0))
        if (
            not isinstance(function, Function)
            or ".to(" in (text := run.check.facts(function).outline.text)
            or "cuda" in text
        ):
            placement.escape(run, module)
        return module
    elif name in _KEEPING.split():
        return module
    elif name not in ("zero_grad", "compile", "flatten_parameters"):
        placement.escape(run, module)
        return placement.unknown_call(run, args, name)
    return UNKNOWN


def _register(run: Run, module: Instance, method: str, args: Args) -> None:
    name = constant(args.get(0, "name"))
    value = args.get(1, {"register_buffer": "tensor", "register_parameter": "param"}.get(method, "module")) or UNKNOWN
    if not isinstance(name, str):
        if method != "register_buffer":
            store_unnamed(run, module, value)
        return
    if method == "register_buffer":
        run.heap.write(module.attrs, ("buffer", name), TRUE)
        if isinstance(value, (Parameter, Opaque)):
            value = as_tensor(value) or UNKNOWN
    store(run, module, name, value, None)


def _listing(run: Run, module: Instance, method: str) -> Value:
    is_named, what = method.startswith("named_"), method.removeprefix("named_")
    is_built = instances.build_if_needed(run, module)
    pairs: list[tuple[object, Value]]
    is_exact = False
    if what == "children" and is_built:
        pairs = [(n, v) for n, v in registered(module) if isinstance(v, (Instance, Opaque))]
        pairs = list({id(value): (name, value) for name, value in pairs}.values())
        is_exact = all(isinstance(name, str) for name, _ in pairs) and not (module.cls and module.cls.has_unknown_base)
    elif what in ("parameters", "buffers"):
        # One for each device. Assigning its `.data` would move only that one, so the module is given up then.
        homes = {tensor.where: tensor for tensor in own_tensors(module)} or {None: Tensor(None)}
        pairs = [(None, placement.Listed(tensor, module)) for tensor in homes.values()]
    else:
        part = Opaque("module")
        part.is_module, part.owner = True, module
        pairs = [(None, part)]
    members = (Seq((Const(name) if name else Opaque("name"), v), True, "tuple") if is_named else v for name, v in pairs)
    return Seq(tuple(members), is_exact, "")
