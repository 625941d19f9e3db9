"""The classes of `torch.nn`."""

from __future__ import annotations

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, DeviceVariable, concrete, unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    FALSE,
    MEMBERS,
    MODULE_DEVICE,
    NONE,
    OTHER,
    STUB,
    TEXT,
    TRUE,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Instance,
    Maybe,
    Opaque,
    Parameter,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import LIBRARY_FUEL, Run
from typeddev._checker.objects import containers, effects, module_tree, unseen, untyped
from typeddev._checker.objects.module_tree import USES_OWN
from typeddev._checker.pytorch import dtypes, operations, placement, trees
from typeddev._checker.source.syntax import Located
from typeddev._rules import table
from typeddev._rules.model import Layer, Role

SEQUENCES = ("Sequential", "ModuleList", "ParameterList")
MAPPINGS = ("ModuleDict", "ParameterDict")
WRAPPERS = ("DataParallel", "DistributedDataParallel")
AVERAGED = "AveragedModel"
HAS_DEFAULT_SIGNATURE = "<default signature>"  # it is declared to give its results on its own device
_STACKS = {"TransformerEncoder": "encoder_layer", "TransformerDecoder": "decoder_layer"}
_CALLBACKS = {"activation": 1, "distance_function": 2}  # with the number of inputs that each is given
_MAY_USE_OWN = "<may have tensors>"  # an option that is not known decides it
_KEEPS_INPUTS = "<moves no input>"


def construct(run: Run, name: str, args: Args) -> Value:
    layer = Instance(None, name.rpartition(".")[2], is_module=True)
    initialise(run, layer, args)
    return layer


def give_home(run: Run, module: Instance, node: Located, device: AbstractDevice) -> None:
    why = "is a module made at {place}" + (", and not moved since" if device is CPU else "")
    remedy = 'Move the module with ".to()", or register it before its owner moves' if device is CPU else ""
    origin = run.origin(node, why, is_default=True)._replace(remedy=remedy)
    run.heap.write(module.attrs, MODULE_DEVICE, Parameter(Tensor(device, BATCH, origin)))


def initialise(run: Run, module: Instance, args: Args) -> None:
    kind, write = module.kind, run.heap.write
    first = unwrap(args.values[0] if args.values else next(iter(args.keywords.values()), NONE))
    if kind in MAPPINGS or (kind == "Sequential" and isinstance(first, Dict)):
        entries = containers.as_dict(run, Args(args.node, [first] * (first is not NONE))).entries
        known = {key: as_member(value) for key, value in entries.known.items()}
        write(module.attrs, MEMBERS, Dict(known, tuple(map(as_member, entries.rest))))
    elif kind == "Sequential":
        write(module.attrs, MEMBERS, Seq((*args.values, *(args.more or ())), args.more is None))
    elif kind in SEQUENCES:
        items = run.interpreter.iterate(run, first if first is not NONE else Seq(()), args.node)
        write(module.attrs, MEMBERS, Seq(tuple(map(as_member, items.members)), items.exact))
    elif kind in WRAPPERS:
        _wrap(run, module, first, args)
    elif kind in _STACKS:
        layers = Instance(None, "ModuleList", is_module=True)
        layers.attrs[MEMBERS] = Seq((copy_of(run, args.get(0, _STACKS[kind]) or UNKNOWN, args.node),), False)
        write(module.attrs, "layers", layers)
        write(module.attrs, "norm", args.get(2, "norm") or (UNKNOWN if args.more_keywords else NONE))
    elif rule := table.layer(kind):
        _initialise_by_rule(run, module, rule, args)


def may_have_tensors(layer: Instance) -> bool:
    """Tell whether one of torch's layers may have parameters or buffers of its own."""
    return USES_OWN in layer.attrs or _MAY_USE_OWN in layer.attrs


def copy_of(run: Run, module: Value, node: Located) -> Value:
    return run.interpreter.call(run, Ref("copy.deepcopy"), Args(node, [module]))


def as_member(value: Value) -> Value:
    """Give a value as a container of parameters holds it. A container of parameters makes one of any tensor."""
    return Parameter(value) if isinstance(value, Tensor) else value


def _initialise_by_rule(run: Run, module: Instance, rule: Layer, args: Args) -> None:
    given = {**dict(zip(rule.init, args.values, strict=False)), **args.keywords}
    switched = [given.get(switch) for switch in rule.switches]
    is_open = args.more_keywords or args.more is not None
    if rule.has_tensors:
        has_tensors = not switched or any(value is TRUE or (value is None and not is_open) for value in switched)
    else:
        has_tensors = TRUE in switched
    for name, value in given.items():
        if name in _CALLBACKS or isinstance(unwrap(value), Instance):
            run.heap.write(module.attrs, name, value)
        elif name in rule.holds and (tensor := as_tensor(value)):
            run.heap.write(module.attrs, name.removeprefix("_"), Parameter(tensor))
    is_decided = all(isinstance(value, Const) or (value is None and not is_open) for value in switched)
    if has_tensors or not is_decided:
        asked = placement.requested(run, args, given.get("device"))
        give_home(run, module, args.node, asked.device if asked else run.default_device)
        run.heap.write(module.attrs, USES_OWN if has_tensors else _MAY_USE_OWN, TRUE)
        if dtype := dtypes.of_argument(given.get("dtype")):
            dtypes.cast_parameters(run, module, args.node, f'"{module.kind}"', dtype)
    if has_tensors and run.is_thorough and "bias" in rule.tensors:  # so that it can stay behind its weight
        bias, wanted = Parameter(module.attrs[MODULE_DEVICE].tensor), given.get("bias", UNKNOWN if is_open else TRUE)
        is_there = wanted is TRUE and not switched
        run.heap.write(module.attrs, "bias", NONE if wanted is FALSE else bias if is_there else Maybe(bias))


def forward(run: Run, module: Instance, args: Args) -> Value:
    kind, attrs = module.kind, module.attrs
    first = args.get(0, "input") or UNKNOWN
    if STUB in attrs or run.symbols.stubs.inherits(module.cls, "forward"):
        return run.models.of_methods[STUB](run, module, "forward", args) or unseen.call(run, args, kind, module)
    if kind == "Identity":
        return first
    if kind == "Sequential":
        held = attrs.get(MEMBERS, UNKNOWN)
        steps = containers.mapping_method(run, held, "values", args) if isinstance(held, Dict) else held
        return _in_turn(run, module, containers.members(steps).members, first, args.node)
    if kind in WRAPPERS:
        if module in run.containers_called:  # it stands for the module that it wraps too
            return FAILED
        run.containers_called.add(module)
        try:
            return _scattered(run, module, args)
        finally:
            run.containers_called.discard(module)
    if kind == AVERAGED:
        return run.interpreter.call(run, attrs.get("module", UNKNOWN), args)
    if kind in _STACKS and "layers" in attrs:
        return _stacked(run, module, args)
    rule = table.layer(kind)
    if rule is None or rule.forward is None:
        home = attrs.get(MODULE_DEVICE)
        if kind == "Pretrained" and isinstance(home, Parameter):
            tensor = as_tensor(first if args.values else NONE) or next(unseen.reached(args.all()), home.tensor)
            common = require.common_device(
                run, args.node, "The model", [Operand(Role.SAME, home.tensor), Operand(Role.SAME, tensor)]
            )
            given = unseen.reached([home, *args.all(), *args.mappings])
            require.presume_together(run, args.node, "The model mixes {0} and {1}", given)
            unseen.call_back(run, args)
            is_declared = isinstance(common.device, DeviceVariable) or HAS_DEFAULT_SIGNATURE in attrs
            if (
                is_declared
                and common.device is home.tensor.device
                and lattice.must_be_same(common.device, common.device)
            ):
                return untyped.all_on("module()", common)
            return FAILED if common is FAILED else presumed_result(run, args, common.device)
        require.unfollowed(run, args.node, f'"{kind}"')
        return presumed_result(run, args, None)
    names = ["weight" if "weight" in attrs else MODULE_DEVICE] if USES_OWN in attrs else []
    own = [unwrap(attrs.get(name.removeprefix("_"), NONE)) for name in dict.fromkeys((*names, *rule.holds))]
    tensors = tuple(tensor for tensor in own if isinstance(tensor, Tensor) and tensor.rank.least)
    result = operations.apply(run, kind, args, f'"{kind}"', tensors)
    if result is not FAILED and run.is_thorough:
        _meet_parts(run, module, rule, args)
    packed = unwrap(first)
    if isinstance(packed, Instance) and isinstance(result, Seq) and result.items.exact:
        return Seq((packed, *result.items.members[1:]), True, "tuple")
    if kind == "MultiheadAttention" and isinstance(result, Seq):  # `need_weights=False` leaves the second part out
        return Seq((result.items.members[0], Maybe(result.items.members[-1])), True, "tuple")
    return result


def _meet_parts(run: Run, layer: Instance, rule: Layer, args: Args) -> None:
    """Presume that the input meets what the rule leaves out: replaced tensors, inner layers and callbacks."""
    attrs, what = layer.attrs, f'"{layer.kind}"'
    given = unwrap(next(iter(args.all()), UNKNOWN))
    given = given.attrs.get("data", given) if isinstance(given, Instance) else given  # a packed sequence
    parts = [attrs[name] for name in rule.tensors if name in attrs and name not in rule.holds]
    is_replaced = bool(rule.tensors) and all(name in attrs for name in rule.tensors)
    if _MAY_USE_OWN in attrs or (USES_OWN in attrs and not is_replaced):
        parts.append(attrs[MODULE_DEVICE])
    for option, count in _CALLBACKS.items():
        callback = attrs.get(option, NONE)
        if not isinstance(callback, (Const, Opaque)) and callback not in (TEXT, OTHER):
            parts.append(run.interpreter.call(run, callback, Args(args.node, [as_tensor(given) or UNKNOWN] * count)))
    for name, part in module_tree.registered(layer):
        if name == "parametrizations" and isinstance(part, Instance):
            weight = unwrap(attrs.get("weight") or attrs.get(MODULE_DEVICE, UNKNOWN))
            parts += [
                run.interpreter.call(run, each, Args(args.node, [weight])) for _, each in module_tree.registered(part)
            ]
        elif isinstance(part, Instance) and name not in _CALLBACKS and not layer.cls:
            parts.append(part)
            if any(each.cls for each in module_tree.descendants(part)):
                require.unfollowed(run, args.node, f'"{name}" of {what}', "Call the parts yourself")
    own = list(unseen.reached(parts))
    if own:
        require.presume_together(run, args.node, what + " mixes {0} and {1}", [*own, *unseen.reached([given])])


def _stacked(run: Run, stack: Instance, args: Args) -> Value:
    """Call the layers of a transformer's encoder or decoder, and then its norm."""
    rule = table.layer(stack.kind)
    assert rule and rule.forward
    names = [param.name for param in rule.forward.params]
    given = {**dict(zip(names, args.values, strict=False)), **args.keywords}
    value, *memory = (given.pop(name, UNKNOWN) for name in names[: 1 + (stack.kind == "TransformerDecoder")])
    keywords = {"src_mask" if name == "mask" else name: each for name, each in given.items()}
    for layer in containers.pairwise(run.interpreter.iterate(run, stack.attrs["layers"], args.node)):
        value = run.interpreter.call(
            run, layer, Args(args.node, [value, *memory], keywords, args.more, args.more_keywords)
        )
    norm = stack.attrs.get("norm", NONE)
    return value if norm is NONE else run.interpreter.call(run, norm, Args(args.node, [value]))


def _in_turn(run: Run, sequential: Instance, steps: tuple[Value, ...], value: Value, node: Located) -> Value:
    if sequential in run.containers_called or run.fuel < -LIBRARY_FUEL:
        require.unfollowed(run, node, '"Sequential"')
        return UNKNOWN
    run.containers_called.add(sequential)
    run.fuel -= 1
    try:
        for step in steps:
            if isinstance(step, Untyped):
                step.is_module = True
            value = run.interpreter.call(run, step, Args(node, [value]))
    finally:
        run.containers_called.discard(sequential)
    return value


def _scattered(run: Run, wrapper: Instance, args: Args) -> Value:
    """Call a module through a data-parallel wrapper.

    A data-parallel wrapper sends the inputs to the first of its GPUs, where the module must be already.
    """
    module = wrapper.attrs.get("module", UNKNOWN)
    homes = module_tree.own_tensors(module) if isinstance(module, Instance) else []
    first, output = wrapper.attrs.get("<first gpu>"), wrapper.attrs.get("<output gpu>")
    home = first if isinstance(first, Tensor) else homes[0] if homes else Tensor(unknown())

    if _KEEPS_INPUTS in wrapper.attrs:
        require.presume_together(
            run, args.node, '"DistributedDataParallel" mixes {0} and {1}', unseen.reached([home, *args.all()])
        )
    elif wrapper.kind == "DataParallel" and first is None and home.device is not run.current_gpu:
        message = '"DataParallel" needs its module on {1}, and it is on {0}'
        require.presume_together(run, args.node, message, (home, Tensor(concrete("cuda:0"))))

    def send(leaf: Value) -> Value:
        held = unwrap(leaf)
        return (
            held.beside(home) if isinstance(held, Tensor) else UNKNOWN if next(unseen.reached([held]), None) else held
        )

    def moved(value: Value) -> Value:
        return trees.map_leaves(value, send)

    keywords = {name: moved(value) for name, value in args.keywords.items()}
    more = None if args.more is None else (UNKNOWN,)
    result = run.interpreter.call(
        run, module, Args(args.node, [*map(moved, args.values)], keywords, more, args.more_keywords)
    )
    if isinstance(output, Tensor) and isinstance(result, Tensor) and result is not FAILED:
        return result.beside(output)
    return UNKNOWN if output and wrapper.kind == "DataParallel" else result


def _wrap(run: Run, wrapper: Instance, module: Value, args: Args) -> None:
    write = run.heap.write
    write(wrapper.attrs, "module", module)
    listed, output = unwrap(args.get(1, "device_ids") or NONE), args.get(2, "output_device") or NONE
    indices = listed.items.members if isinstance(listed, Seq) and listed.items.exact else ()
    if indices and isinstance(indices[0], Const):
        origin = run.origin(args.node, 'is sent to the first of the "device_ids" at {place}')
        write(wrapper.attrs, "<first gpu>", Tensor(placement.gpu(run, indices[0]), origin=origin))
    if wrapper.kind != "DataParallel":
        if listed is NONE:
            write(wrapper.attrs, _KEEPS_INPUTS, TRUE)
        return
    if output is not NONE and len(indices) != 1:
        write(wrapper.attrs, "<output gpu>", Tensor(placement.gpu(run, output)))
    if (
        isinstance(module, Instance)
        and len(indices) < 2
        and any(t.device is CPU for t in module_tree.own_tensors(module))
    ):
        effects.escape(run, module)  # with one GPU, DataParallel moves it there


def presumed_result(run: Run, args: Args, home: AbstractDevice | None) -> Value:
    result = untyped.fresh(run, args.node, "module()", "result of this module")
    untyped.follow(result, args, home, by_module=True)
    return result
