"""What every `nn.Module` does: registering, being called, and its methods."""

from __future__ import annotations

import ast
import re

from typeddev._checker.domain import joins, lattice
from typeddev._checker.domain.devices import SAVED, UNREACHED, ConcreteDevice, DeviceVariable, InferredDevice, unknown
from typeddev._checker.domain.values import (
    DEFERRED_INIT,
    ESCAPED,
    FALSE,
    MEMBERS,
    MODULE_DEVICE,
    NONE,
    NUMBER,
    OTHER,
    TEXT,
    TRUE,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Items,
    Listed,
    Maybe,
    Method,
    Opaque,
    Parameter,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    not_none,
    parts_of,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, computed_names, containers, effects, module_tree, unseen, untyped
from typeddev._checker.objects.module_tree import UNNAMED, USES_OWN
from typeddev._checker.pytorch import autograd, dtypes, hooks, meta, moves, nn_layers
from typeddev._checker.pytorch.moves import MOVES
from typeddev._checker.source import syntax
from typeddev._checker.source.syntax import Located
from typeddev._rules import table

RECOMPUTED = "<recomputed weight>"  # a hook makes it anew for each call, and a move leaves the last one behind
_UNSAVED = "unsaved"  # with its name, it marks a buffer that may not be persistent
_INNER_LAYERS = re.compile(r"(self|multihead)_attn|out_proj|linear[12]|norm[123]|encoder|decoder")
_MORE_TENSORS = re.compile(r"weight_(g|v|u|orig|mask)|(weight|bias)_(ih|hh|hr)_l\d+(_reverse)?|[qkv]_proj_weight")
_KEEPING = "float double half bfloat16 eval train requires_grad_ share_memory"
REGISTERING = ("register_buffer", "register_parameter", "add_module", "register_module")
_LISTING = "parameters named_parameters buffers named_buffers children named_children modules named_modules"
_OTHERS = """to cuda cpu xpu type to_empty forward __call__ __init__ apply zero_grad state_dict load_state_dict compile
get_parameter get_buffer get_submodule set_submodule _apply flatten_parameters
_load_from_state_dict _save_to_state_dict"""
METHODS = frozenset([*REGISTERING, *hooks.REGISTERING, *f"{_KEEPING} {_LISTING} {_OTHERS}".split()])
_OF_CHECKPOINTS = ("_load_from_state_dict", "_save_to_state_dict")  # "load_state_dict" answers for what they assign
_OF_CONTAINERS = ("append", "extend", "insert", "pop", "update", "items", "keys", "values", "get")


def store(run: Run, module: Instance, name: str, value: Value, statement: ast.stmt | None) -> None:
    attrs, write = module.attrs, run.heap.write
    held = not_none(value)
    members = attrs.get(MEMBERS)
    if isinstance(held, Parameter) and held.is_buffer:
        write(attrs, ("buffer", name), TRUE)
        write(attrs, (_UNSAVED, name), UNKNOWN)
        value = held.tensor
    elif isinstance(held, Tensor) and held.origin and not module_tree.is_buffer(module, name):
        is_own = statement is not None and run.frame.function is not None and run.frame.function.name == "__init__"
        site = (run.frame.scope.file, statement) if is_own and statement else None
        tagged = held.at(held.device, held.origin._replace(plain_attribute=name, store=site))
        value = Maybe(tagged) if isinstance(value, Maybe) else tagged
    elif isinstance(members, Dict) and isinstance(held, Instance) and held.is_module:
        containers.put(run, members, Const(name), held)
    elif isinstance(members, Seq) and module.kind == "Sequential" and isinstance(held, (Instance, Untyped)):
        items = members.items
        position = int(name) if name.isdigit() and items.exact else len(items.members)
        if name.isdigit() or name not in attrs:
            replaced = (*items.members[:position], held, *items.members[position + 1 :])
            write(members.cell, 0, Items(replaced, items.exact))
    is_plain = held.may_be_plain if isinstance(held, Parameter) else type(held) is Untyped or isinstance(held, Tensor)
    is_plain = is_plain and not module_tree.is_buffer(module, name) and not getattr(held, "is_module", False)
    if is_plain != module_tree.may_be_plain(module, name):
        write(attrs, ("plain", name), TRUE if is_plain else FALSE)
    write(attrs, name, value)


def store_unnamed(run: Run, module: Instance, value: Value, name: ast.expr | None, node: Located) -> None:
    """Set an attribute, or register something, under a name that is not known."""
    if run.is_thorough or (module.cls and module.cls.is_annotated):
        computed_names.store(run, module, computed_names.pattern(name), value, node)
    held = unwrap(value) if not isinstance(value, Parameter) else value
    if isinstance(held, (Parameter, Instance)):
        members = module.attrs.get(MEMBERS) if module.kind == "Sequential" else module.attrs.get(UNNAMED)
        if not isinstance(members, Seq):
            members = Seq((), False)
            run.heap.write(module.attrs, UNNAMED, members)
        containers.extend(run, members, Items((held,), False))
    elif not isinstance(held, Const):
        effects.forget_plain_attributes(run, module)


def attribute(run: Run, module: Instance, name: str) -> Value | None:
    """Give a module's attribute that was not seen being assigned."""
    attrs = module.attrs
    home, members = attrs.get(MODULE_DEVICE), attrs.get(MEMBERS)
    if name == "training":
        return NUMBER
    if name == "_orig_mod":
        return module
    if name == "update_parameters" and module.kind == nn_layers.AVERAGED:
        return Method(module, name)
    if members is not None and name in _OF_CONTAINERS:
        return Method(module, name)
    if isinstance(members, Dict) and (name in members.entries.known or members.entries.rest):
        return containers.lookup(members, Const(name))
    if name in ("_modules", "_buffers", "_parameters"):
        if not (isinstance(home, Parameter) and isinstance(home.tensor.device, InferredDevice)):
            effects.escape(run, module)
        return UNKNOWN
    if not isinstance(home, Parameter):
        return None
    rule = table.layer(module.kind)
    if name == "weight" and RECOMPUTED in attrs:
        return home.tensor.at(unknown("is a weight that stays behind until its layer is called again"), None)
    if rule and USES_OWN in attrs and not module.cls:
        if name == "reset_parameters":
            return Method(module, name)
        if name in rule.init and name not in (*rule.tensors, "device", "dtype", "activation"):
            return Opaque(name)
        if _MORE_TENSORS.fullmatch(name):
            return Listed(home.tensor, module, [home])
        if _INNER_LAYERS.fullmatch(name):
            part = Untyped(name, home.tensor.device, home.tensor.origin)
            part.is_module, part.parts[untyped.WHOLE_MODULE] = True, module
            return part
    if rule and name in rule.tensors and USES_OWN in attrs:
        return home if name == "weight" and not rule.switches else Maybe(home)
    if rule and name in rule.tensors and isinstance(home.tensor.device, DeviceVariable):
        return Maybe(home)  # an argument such as `affine` decides whether it is there
    if name == "device" and module.cls and not module.cls.has_unknown_base and DEFERRED_INIT not in attrs:
        return DeviceValue(home.tensor.device)  # Lightning's and transformers' own property
    if name in ("weight", "bias") and nn_layers.HAS_DEFAULT_SIGNATURE in attrs and module.kind == "Pretrained":
        return Maybe(home)
    if module.kind == "Pretrained" and not isinstance(home.tensor.device, InferredDevice):
        return UNKNOWN
    return None


def call(run: Run, module: Instance, args: Args) -> Value:
    if ESCAPED in module.attrs:
        require.unfollowed(run, args.node, "A module that unknown code may have changed")
        result: Value = unseen.call(run, args, "module")
        return result
    possible = aliases.may_be(module)
    if possible[1:] and not run.is_thorough:
        require.unfollowed(run, args.node, "Each of the modules that this may be")
        return _with_hooks(run, module, args)
    results = [  # whichever of them it is
        _with_hooks(run, each, args) if isinstance(each, Instance) else run.interpreter.call(run, each, args)
        for each in [each for each in possible if not _refuses(each, args)] or possible
    ]
    # A wrapper that stands for the module in it gives no result of its own.
    return joins.join_all([each for each in results if each is not require.FAILED] or results)


def _refuses(layer: Value, args: Args) -> bool:
    """Tell whether one of torch's layers is given an argument that it lacks, which raises on any device."""
    is_plain = isinstance(layer, Instance) and not (layer.cls or layer.attrs.keys() & {"forward", hooks.HOOKS})
    rule = table.layer(layer.kind) if is_plain and isinstance(layer, Instance) else None
    if rule is None or rule.forward is None or any(each.variadic for each in rule.forward.params):
        return False
    names = {each.name for each in rule.forward.params}
    return len(args.values) > len(names) or not args.keywords.keys() <= names


def _with_hooks(run: Run, module: Instance, args: Args) -> Value:
    if run.is_thorough and module.cls:
        run.interpreter.finish_init(run, module, force=True)  # its constructor may register some
    if hooks.HOOKS not in module.attrs:
        return _forward(run, module, args)
    return hooks.around(run, module, args, lambda given: _forward(run, module, given))


def _forward(run: Run, module: Instance, args: Args) -> Value:
    attrs, cls = module.attrs, module.cls
    if "forward" in attrs:
        return run.interpreter.call(run, attrs["forward"], args)
    method = cls and (cls.method("__call__") or cls.method("forward"))
    if not method:
        return nn_layers.forward(run, module, args)
    given = [tensor.device for tensor in containers.tensors_in(args.all())]
    is_placed = any(isinstance(each, ConcreteDevice) for device in given for each in lattice.members(device))
    is_built = run.interpreter.finish_init(run, module, force=is_placed or run.is_thorough)
    is_telling = run.is_program or is_placed or DEFERRED_INIT in attrs or _is_own(run, module)
    return run.interpreter.call_function(run, method, args, module, is_built and is_telling)


def _is_own(run: Run, module: Instance) -> bool:
    home = module.attrs.get(MODULE_DEVICE)
    return module is run.frame.receiver or not (
        isinstance(home, Parameter) and isinstance(home.tensor.device, InferredDevice)
    )


def call_method(run: Run, module: Instance, name: str, args: Args) -> Value:
    """Call a module's method that the checked code does not define."""
    if name in MOVES or name == "to_empty":
        target = moves.destination(run, None, "to" if name == "to_empty" else name, args)
        if target:
            if run.optimizers and any(_may_leave(run, each, target) for each in module_tree.own_tensors(module)):
                moves.note_module_move(run)
            if name != "to_empty" and any(map(nn_layers.may_have_tensors, module_tree.descendants(module))):
                meta.check_move(run, args.node, name, module_tree.own_tensors(module), target.device)
            hooked = autograd.hooks_on(run, module)
            effects.move_by_call(run, module, target)
            autograd.follow_hooks(run, hooked, target)
        dtypes.cast_module(run, module, name, args)
        return module
    if name == "__init__":
        if module.cls and module.cls.has_unknown_base:
            return unseen.call(run, args, name)
        nn_layers.initialise(run, module, args)
    elif name == "forward":
        return nn_layers.forward(run, module, args)
    elif name == "__call__":
        forward = module.cls.method("forward") if module.cls else None
        return (
            run.interpreter.call_function(run, forward, args, module, True)
            if forward
            else nn_layers.forward(run, module, args)
        )
    elif name in REGISTERING:
        _register(run, module, name, args)
    elif name in _LISTING.split():
        return _listing(run, module, name)
    elif name in _OF_CONTAINERS and MEMBERS in module.attrs:
        given = args.having(list(map(nn_layers.as_member, args.values))) if name in ("append", "insert") else args
        result = run.interpreter.call(run, run.interpreter.load(run, module.attrs[MEMBERS], name, args.node), given)
        return module if name in ("append", "extend") else result
    elif name in hooks.REGISTERING:
        return hooks.register(run, module, name, args)
    elif name == "state_dict":
        homes = {tensor.device: tensor for tensor in (*_state(module), *module_tree.homes_apart(module).values())}
        return Dict({}, (homes.popitem()[1].ranked(0) if len(homes) == 1 else UNKNOWN,))
    elif name == "load_state_dict":
        _follow_overrides(
            run, module, ("_load_from_state_dict", "set_extra_state"), Args(args.node, [], None, (UNKNOWN,))
        )
        if (args.get(2, "assign") or FALSE) is not FALSE or args.more_keywords:
            _adopt(run, module, args)
    elif name == "apply":
        _apply(run, module, args)
        return module
    elif name in ("get_submodule", "get_parameter", "get_buffer", "set_submodule") and (
        found := _by_path(run, module, name, args)
    ):
        return found
    elif name == "update_parameters":  # which copies each parameter to the device of its average
        return NONE
    elif name == "eval":
        _follow_overrides(run, module, ("train",), Args(args.node, [FALSE]))
        return module
    elif name in _KEEPING.split():
        dtypes.cast_module(run, module, name, args)
        return module
    elif name not in ("zero_grad", "compile", "flatten_parameters", "reset_parameters", *_OF_CHECKPOINTS):
        result = unseen.call(run, args, name, module)
        effects.escape(run, module)
        return result
    return OTHER


def _may_leave(run: Run, parameter: Tensor, target: Tensor) -> bool:
    """Tell whether a move may concern an optimizer. One from elsewhere cannot know a module that was just made."""
    is_new = parameter.origin and parameter.origin.is_default and not any(each.cls for each in run.optimizers)
    return parameter.device is not target.device and not is_new


def _follow_overrides(run: Run, module: Instance, names: tuple[str, ...], args: Args) -> None:
    """Follow the checked code's own versions of methods that torch calls on a module and on all of its parts."""
    for part in module_tree.descendants(module) if run.is_thorough else ():
        for method in filter(None, map(part.cls.method, names)) if part.cls else ():
            run.interpreter.call_function(run, method, args, part, True)


def _apply(run: Run, module: Instance, args: Args) -> None:
    callback = args.get(0, "fn") or UNKNOWN
    if run.is_thorough and run.interpreter.finish_init(run, module, force=True):
        for part in reversed(_parts(run, module)):
            run.interpreter.call(run, callback, Args(args.node, [part]))
        return
    require.unfollowed(run, args.node, 'The function that "apply" is given')
    function = getattr(callback, "function", callback)
    if not isinstance(function, Function) or run.symbols.info(function).outline.moves:
        effects.escape(run, module)


def _parts(run: Run, module: Instance) -> list[Value]:
    """List a module and all that it holds, with the submodules whose class is not known."""
    found: list[Value] = [held for _, held in module_tree.kept_apart(module) if isinstance(held, Instance)]
    for part, members in module_tree.walk(module):
        held = map(not_none, (*part.attrs.values(), *(value for _, value in members)))
        found += [part, *dict.fromkeys(each for each in held if isinstance(each, Untyped) and each.is_module)]
    return found


def _by_path(run: Run, module: Instance, method: str, args: Args) -> Value | None:
    """Get or set what a dotted name leads to."""
    path = constant(args.get(0, "target"))
    if not isinstance(path, str):
        return None
    steps, found = path.split(".") if path else [], module
    last = steps.pop() if method == "set_submodule" and steps else None
    held: Value = found
    for step in steps:
        members = dict(module_tree.registered(held)) if isinstance(held, Instance) else {}
        held = members.get(step) or run.interpreter.load(run, held, step, args.node)
    if last is None:
        return held
    if not isinstance(held, Instance) or (last.isdigit() and held.kind != "Sequential"):
        return None
    store(run, held, last, args.get(1, "module") or UNKNOWN, None)
    return NONE


def _state(module: Instance) -> list[Tensor]:
    """List its parameters and buffers, with those of its submodules."""
    parts = module_tree.descendants(module)
    buffers = (
        value for part in parts for name, value in module_tree.registered(part) if module_tree.is_buffer(part, name)
    )
    return [*module_tree.own_tensors(module), *filter(None, map(as_tensor, buffers))]


def _adopt(run: Run, module: Instance, args: Args) -> None:
    """Let a module take over the tensors of a checkpoint. What the checkpoint lacks stays where it was."""
    run.interpreter.finish_init(run, module, force=run.is_program)
    given, parts = unwrap(args.get(0, "state_dict") or UNKNOWN), module_tree.descendants(module)
    state = as_tensor(joins.join_all(parts_of(given)) if isinstance(given, Dict) else given)
    origin = run.origin(args.node, "takes over the tensors of a checkpoint at {place}")
    if state is None or args.get(2, "assign") is not TRUE:
        effects.move_by_call(run, module, Tensor(unknown()))
        return
    is_saved = any(getattr(each, "is_saved", False) for each in (state.device, getattr(state.device, "parent", None)))
    is_seen = all(part.kind != "Pretrained" and not module_tree.unknown_parts(part) for part in parts)
    is_whole = is_seen and (args.get(1, "strict") or TRUE) is TRUE and not args.more_keywords
    device = state.device if is_whole else lattice.join(state.device, unknown("may not be in the checkpoint"))
    unsaved = [
        (part.attrs, name, value)
        for part in parts
        for name, value in part.attrs.items()
        if module_tree.is_buffer(part, name) and (_UNSAVED, name) in part.attrs
    ]
    effects.move_by_call(run, module, Tensor(SAVED if is_saved else device, origin=origin))
    for attrs, name, value in unsaved:
        is_sure = attrs[_UNSAVED, name] is FALSE
        run.heap.write(attrs, name, value if is_sure else Tensor(unknown("is a buffer that a checkpoint may lack")))


def _register(run: Run, module: Instance, method: str, args: Args) -> None:
    name = constant(args.get(0, "name"))
    value = args.get(1, {"register_buffer": "tensor", "register_parameter": "param"}.get(method, "module")) or UNKNOWN
    if not isinstance(name, str):
        buffer = as_tensor(value) if method == "register_buffer" else None
        store_unnamed(run, module, Parameter(buffer) if buffer else value, syntax.argument(args.node, 0), args.node)
        return
    if method == "register_buffer":
        run.heap.write(module.attrs, ("buffer", name), TRUE)
        if (persistent := args.get(2, "persistent") or TRUE) is not TRUE:
            run.heap.write(module.attrs, (_UNSAVED, name), persistent)
        if isinstance(value, (Parameter, Untyped)):
            value = as_tensor(value) or UNKNOWN
    store(run, module, name, value, None)


def _listing(run: Run, module: Instance, method: str) -> Value:
    is_named, what = method.startswith("named_"), method.removeprefix("named_")
    is_built = run.interpreter.finish_init(run, module, force=run.is_thorough)
    pairs: list[tuple[object, Value]]
    is_exact = False
    if what == "children" and is_built:
        pairs = [(n, v) for n, v in module_tree.registered(module) if isinstance(v, (Instance, Untyped))]
        pairs += (pair for pair in module_tree.kept_apart(module) if isinstance(pair[1], Instance))
        pairs = list({id(value): (name, value) for name, value in pairs}.values())
        is_exact = all(isinstance(name, str) for name, _ in pairs) and not (module.cls and module.cls.has_unknown_base)
    elif what in ("parameters", "buffers"):
        # One for each device. Assigning its `.data` would move only that one, so the module is given up then.
        tensors = _state(module) if what == "buffers" else module_tree.own_tensors(module)
        tensors += module_tree.homes_apart(module).values()
        homes = {tensor.device: tensor for tensor in tensors} or {UNREACHED: Tensor(unknown())}
        parameters = module_tree.own_parameters(module) if what == "parameters" else []
        pairs = [
            (None, Listed(tensor, module, (each for each in parameters if each.tensor.device is device)))
            for device, tensor in homes.items()
        ]
    elif what == "modules" and is_built and run.is_thorough:
        pairs = [(None, part) for part in _parts(run, module)]
        is_exact = len(pairs) <= containers.MAX_EXACT
    else:
        part = Untyped("module")
        part.parts[untyped.WHOLE_MODULE] = module
        part.is_module, part.owner = True, module
        pairs = [(None, part)]
    members = (Seq((Const(name) if name else TEXT, v), True, "tuple") if is_named else v for name, v in pairs)
    return Seq(tuple(members), is_exact, "")
