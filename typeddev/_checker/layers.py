"""The classes of `torch.nn`, and the wrappers that take a module."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typeddev._checker import calls, containers, library, meeting, modules, operations, placement, places
from typeddev._checker.devices import CPU, Where
from typeddev._checker.run import SHALLOW_FUEL
from typeddev._checker.values import (
    HOME,
    MEMBERS,
    NONE,
    TRUE,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Instance,
    Located,
    Opaque,
    Parameter,
    Seq,
    Tensor,
    Value,
    as_tensor,
    constant,
    plain,
)
from typeddev._rules import table
from typeddev._rules.model import Layer, Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run

SEQUENCES = ("Sequential", "ModuleList", "ParameterList")
MAPPINGS = ("ModuleDict", "ParameterDict")
WRAPPERS = ("DataParallel", "DistributedDataParallel")
USES_OWN = "<uses its own tensors>"


def construct(run: Run, name: str, args: Args) -> Value:
    layer = Instance(None, name.rpartition(".")[2], is_module=True)
    initialise(run, layer, args)
    return layer


def give_home(run: Run, module: Instance, node: Located, where: Where) -> None:
    why = "is a module made at {place}" + (", and not moved since" if where is CPU else "")
    run.heap.write(module.attrs, HOME, Parameter(Tensor(where, 1, run.origin(node, why, is_default=True), True)))


def initialise(run: Run, module: Instance, args: Args) -> None:
    kind, write = module.kind, run.heap.write
    first = plain(args.values[0] if args.values else next(iter(args.keywords.values()), NONE))
    if kind in MAPPINGS or (kind == "Sequential" and isinstance(first, Dict)):
        write(module.attrs, MEMBERS, containers.as_dict(run, Args(args.node, [first] * (first is not NONE))))
    elif kind == "Sequential":
        write(module.attrs, MEMBERS, Seq((*args.values, *(args.more or ())), args.more is None))
    elif kind in SEQUENCES:
        items = containers.iterate(run, first if first is not NONE else Seq(()), args.node)
        members = [Parameter(m) if isinstance(m, Tensor) else m for m in items.members]
        write(module.attrs, MEMBERS, Seq(tuple(members), items.exact))
    elif kind in WRAPPERS:
        write(module.attrs, "module", first)
        if (
            kind == "DataParallel"
            and isinstance(first, Instance)
            and any(t.where is CPU for t in modules.own_tensors(first))
        ):
            placement.escape(run, first)  # with one GPU, DataParallel moves it there
    elif rule := table.layer(kind):
        _initialise_by_rule(run, module, rule, args)


def _initialise_by_rule(run: Run, module: Instance, rule: Layer, args: Args) -> None:
    given = {**dict(zip(rule.init, args.values, strict=False)), **args.keywords}
    switched = [given.get(switch) for switch in rule.switches]
    is_open = args.more_keywords or args.more is not None
    if rule.has_tensors:
        has_tensors = not switched or any(value is TRUE or (value is None and not is_open) for value in switched)
    else:
        has_tensors = TRUE in switched
    for name, value in given.items():
        if isinstance(plain(value), Instance):  # such as the layer that a TransformerEncoder copies
            placement.escape(run, value)
            has_tensors = False
        elif name in rule.holds and (tensor := as_tensor(value)):
            run.heap.write(module.attrs, name.removeprefix("_"), Parameter(tensor))
    if has_tensors:
        asked = places.requested(run, args, given.get("device"))
        give_home(run, module, args.node, asked.where if asked else run.default_device)
        run.heap.write(module.attrs, USES_OWN, TRUE)


def forward(run: Run, module: Instance, args: Args) -> Value:
    kind, attrs = module.kind, module.attrs
    first = args.get(0, "input") or UNKNOWN
    if kind == "Identity":
        return first
    if kind == "Sequential":
        held = attrs.get(MEMBERS, UNKNOWN)
        steps = containers.mapping_method(run, held, "values", args) if isinstance(held, Dict) else held
        return _in_turn(run, module, containers.members(steps).members, first, args.node)
    if kind in WRAPPERS:
        return _scattered(run, attrs.get("module", UNKNOWN), args)
    rule = table.layer(kind)
    if rule is None or rule.forward is None:
        home = attrs.get(HOME)
        if kind == "Pretrained" and isinstance(home, Parameter) and (tensor := as_tensor(first)):
            common = meeting.meet(run, args.node, "The model", [(Role.SAME, home.tensor), (Role.SAME, tensor)])
            return modules.presumed_result(run, args, common.where) if common.where else UNKNOWN
        return modules.presumed_result(run, args, None)
    names = ["weight" if "weight" in attrs else HOME] if USES_OWN in attrs else []
    own = [plain(attrs.get(name.removeprefix("_"), NONE)) for name in dict.fromkeys((*names, *rule.holds))]
    tensors = tuple(tensor for tensor in own if isinstance(tensor, Tensor) and tensor.rank)
    result = operations.apply(run, kind, args, f'"{kind}"', tensors)
    packed = plain(first)
    if isinstance(packed, Instance) and isinstance(result, Seq) and result.items.exact:
        return Seq((packed, *result.items.members[1:]), True, "tuple")
    return result


def _in_turn(run: Run, sequential: Instance, steps: tuple[Value, ...], value: Value, node: Located) -> Value:
    if sequential in run.sequentials or run.fuel < -SHALLOW_FUEL:
        return UNKNOWN
    run.sequentials.add(sequential)
    run.fuel -= 1
    try:
        for step in steps:
            if isinstance(step, Opaque):
                step.is_module = True
            value = calls.call(run, step, Args(node, [value]))
    finally:
        run.sequentials.discard(sequential)
    return value


def _scattered(run: Run, module: Value, args: Args) -> Value:
    """A data-parallel wrapper moves the inputs to its replicas."""
    homes = modules.own_tensors(module) if isinstance(module, Instance) else []
    home = homes[0] if homes else Tensor(None)

    def moved(value: Value) -> Value:
        held = plain(value)
        return (
            held.at(home.where, home.origin)
            if isinstance(held, Tensor)
            else held
            if isinstance(held, Const)
            else UNKNOWN
        )

    keywords = {name: moved(value) for name, value in args.keywords.items()}
    more = None if args.more is None else (UNKNOWN,)
    return calls.call(run, module, Args(args.node, [*map(moved, args.values)], keywords, more, args.more_keywords))


@library.models("torch.nn.DataParallel", "torch.nn.DistributedDataParallel")
def _wrapper(run: Run, name: str, args: Args) -> Value:
    return construct(run, name, args)


@library.models("timm.create_model")
@library.models_family(r"torchvision\.models\.(?!get_|list_)[a-z][a-z_0-9]*")
def _pretrained(run: Run, name: str, args: Args) -> Value:
    model = Instance(None, "Pretrained", is_module=True)
    asked = places.requested(run, args, args.keywords.get("device"))
    give_home(run, model, args.node, asked.where if asked else run.default_device)
    return model


@library.models("torch.nn.Embedding.from_pretrained")
def _embedding(run: Run, name: str, args: Args) -> Value:
    layer = Instance(None, "Embedding", is_module=True)
    weight = as_tensor(args.get(0, "embeddings") or UNKNOWN) or Tensor(None)
    layer.attrs.update({HOME: Parameter(weight.ranked(2)), USES_OWN: TRUE})
    return layer


@library.models(
    "torch.compile",
    "torch.jit.script",
    "torch.nn.utils.weight_norm",
    "torch.nn.utils.spectral_norm",
    "torch.nn.utils.parametrizations.weight_norm",
    "torch.nn.utils.parametrizations.spectral_norm",
    "torch.nn.SyncBatchNorm.convert_sync_batchnorm",
    "typeddev.checked",
)
def _same_callable(run: Run, name: str, args: Args) -> Value:
    wrapped = args.get(0, "model") or args.get(None, "module") or UNKNOWN
    if name == "torch.jit.script" and isinstance(wrapped, Instance):
        placement.escape(run, wrapped)  # a scripted copy shares parameters, but not buffers
        return UNKNOWN
    return wrapped


@library.models("torch.nn.functional.multi_head_attention_forward")
def _attention(run: Run, name: str, args: Args) -> Value:
    """With separate projections the joint one is never read, and callers pass a placeholder."""
    if constant(args.get(17, "use_separate_proj_weight") or NONE) not in (None, False) and len(args.values) > 5:
        args = args.having([*args.values[:5], UNKNOWN, *args.values[6:]])
    return operations.apply(run, name, args)


@library.models("torch.utils.checkpoint.checkpoint")
def _checkpoint(run: Run, name: str, args: Args) -> Value:
    keywords = {key: value for key, value in args.keywords.items() if key != "use_reentrant"}
    return calls.call(
        run, args.get(0) or UNKNOWN, Args(args.node, args.values[1:], keywords, args.more, args.more_keywords)
    )
