"""The classes of `torch.nn`."""

from __future__ import annotations

from typeddev._checker.domain.devices import CPU, AbstractDevice, unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    MEMBERS,
    MODULE_DEVICE,
    NONE,
    STUB,
    TRUE,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Instance,
    Parameter,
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
from typeddev._checker.pytorch import dtypes, operations, placement
from typeddev._checker.source.syntax import Located
from typeddev._rules import table
from typeddev._rules.model import Layer, Role

SEQUENCES = ("Sequential", "ModuleList", "ParameterList")
MAPPINGS = ("ModuleDict", "ParameterDict")
WRAPPERS = ("DataParallel", "DistributedDataParallel")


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
    elif rule := table.layer(kind):
        _initialise_by_rule(run, module, rule, args)


def as_member(value: Value) -> Value:
    """A container of parameters makes one of any tensor."""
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
        if isinstance(unwrap(value), Instance):  # such as the layer that a TransformerEncoder copies
            effects.escape(run, value)
            has_tensors = False
        elif name in rule.holds and (tensor := as_tensor(value)):
            run.heap.write(module.attrs, name.removeprefix("_"), Parameter(tensor))
    if has_tensors:
        asked = placement.requested(run, args, given.get("device"))
        give_home(run, module, args.node, asked.device if asked else run.default_device)
        run.heap.write(module.attrs, USES_OWN, TRUE)
        if dtype := dtypes.of_argument(given.get("dtype")):
            dtypes.cast_parameters(run, module, args.node, f'"{module.kind}"', dtype)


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
    rule = table.layer(kind)
    if rule is None or rule.forward is None:
        home = attrs.get(MODULE_DEVICE)
        if kind == "Pretrained" and isinstance(home, Parameter) and (tensor := as_tensor(first)):
            common = require.common_device(
                run, args.node, "The model", [Operand(Role.SAME, home.tensor), Operand(Role.SAME, tensor)]
            )
            return FAILED if common is FAILED else presumed_result(run, args, common.device)
        require.unfollowed(run, args.node, f'"{kind}"')
        return presumed_result(run, args, None)
    names = ["weight" if "weight" in attrs else MODULE_DEVICE] if USES_OWN in attrs else []
    own = [unwrap(attrs.get(name.removeprefix("_"), NONE)) for name in dict.fromkeys((*names, *rule.holds))]
    tensors = tuple(tensor for tensor in own if isinstance(tensor, Tensor) and tensor.rank.least)
    result = operations.apply(run, kind, args, f'"{kind}"', tensors)
    packed = unwrap(first)
    if isinstance(packed, Instance) and isinstance(result, Seq) and result.items.exact:
        return Seq((packed, *result.items.members[1:]), True, "tuple")
    return result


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
    """A data-parallel wrapper sends the inputs to the first of its GPUs, where the module must be already."""
    module = wrapper.attrs.get("module", UNKNOWN)
    homes = module_tree.own_tensors(module) if isinstance(module, Instance) else []
    first, output = wrapper.attrs.get("<first gpu>"), wrapper.attrs.get("<output gpu>")
    home = first if isinstance(first, Tensor) else homes[0] if homes else Tensor(unknown())

    def moved(value: Value) -> Value:
        held = unwrap(value)
        return held.beside(home) if isinstance(held, Tensor) else held if isinstance(held, Const) else UNKNOWN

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
