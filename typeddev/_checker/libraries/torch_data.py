"""Datasets and the batches that a DataLoader makes of them."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.dimensions import BATCH, NONSCALAR, Rank
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import (
    FALSE,
    MEMBERS,
    NONE,
    NUMBER,
    OTHER,
    STUB,
    TRUE,
    UNKNOWN,
    Args,
    Array,
    Bound,
    Const,
    Dict,
    Function,
    Instance,
    Items,
    Number,
    Partial,
    Seq,
    Tensor,
    Untyped,
    Value,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import attributes, calls, iteration
from typeddev._checker.objects import containers
from typeddev._checker.pytorch import placement
from typeddev._checker.source import outlines, syntax
from typeddev._checker.source.syntax import FUNCTIONS, Located

MODELS = Models()
_PARAMETERS = (
    "dataset",
    "batch_size",
    "shuffle",
    "sampler",
    "batch_sampler",
    "num_workers",
    "collate_fn",
    "pin_memory",
)
FROM_FILES = "<from files>"
_TARGET = "<target>"
_MAY_PLACE = frozenset({"to", "cuda", "load", "loads"})


@MODELS.functions("torch.utils.data.DataLoader")
def _loader(run: Run, name: str, args: Args) -> Value:
    loader = Instance(None, "DataLoader")
    loader.attrs.update({**dict(zip(_PARAMETERS, args.values, strict=False)), **args.keywords})
    _check_generator(run, name, args, None)
    loader.attrs["<made>"] = Tensor(CPU, NONSCALAR, run.origin(args.node, "is a batch from the DataLoader at {place}"))
    return loader


@MODELS.functions("torch.utils.data.TensorDataset")
def _tensor_dataset(run: Run, name: str, args: Args) -> Value:
    dataset = Instance(None, "Dataset")
    columns = [unwrap(value) for value in args.all()]
    rows = (c.ranked(max(c.rank.least - 1, 0)) if isinstance(c, Tensor) else UNKNOWN for c in columns)
    dataset.attrs[MEMBERS] = Seq((Seq(tuple(rows), args.more is None, "tuple"),), False)
    return dataset


@MODELS.family(r"(torchvision|torchaudio)\.datasets\.[A-Z]\w*")
def _file_dataset(run: Run, name: str, args: Args) -> Value:
    dataset = Instance(None, "Dataset")
    dataset.attrs[FROM_FILES] = TRUE
    return dataset


@MODELS.functions("torch.utils.data.Subset", "torch.utils.data.random_split")
def _part_of_dataset(run: Run, name: str, args: Args) -> Value:
    dataset = args.get(0, "dataset") or UNKNOWN
    _check_generator(run, name, args, 2)
    return dataset if name.endswith("Subset") else Seq((dataset,), False)


@MODELS.functions("torch.utils.data.RandomSampler", "torch.utils.data.SubsetRandomSampler")
def _sampler(run: Run, name: str, args: Args) -> Value:
    _check_generator(run, name, args, 1 if "Subset" in name else 3)
    return OTHER


def _check_generator(run: Run, name: str, args: Args, position: int | None) -> None:
    """Hold a loader's or a sampler's generator to the default device.

    Indices and seeds are drawn on the default device, wherever the data is.
    """
    if (generator := unwrap(args.get(position, "generator") or NONE)) is not NONE:
        drawn = Tensor(
            run.default_device, NONSCALAR, run.origin(args.node, "is drawn at {place} on the default device")
        )
        placement.check_generator(run, args.node, f'"{name.rpartition(".")[2]}"', generator, drawn)


def sending_to(loader: Instance, target: Tensor) -> Instance:
    """Return a loader like this one, which moves each batch."""
    sender = Instance(None, loader.kind)
    sender.attrs.update({**loader.attrs, _TARGET: target})
    return sender


@MODELS.iteration("DataLoader")
def _batches(run: Run, loader: Instance, node: Located) -> Items:
    batch, target = _batch(run, loader, node), loader.attrs.get(_TARGET)
    return Items((sent(batch, target) if isinstance(target, Tensor) else batch,), False)


@MODELS.contents("DataLoader", "Dataset")
def _contents(run: Run, data: Instance, node: Located) -> tuple[Value, ...]:
    return iteration.iterate(run, data, node).members


def sent(batch: Value, target: Tensor, depth: int = 0) -> Value:
    """Give a batch with each of its tensors moved."""
    batch = unwrap(batch)
    if isinstance(batch, (Const, Number)):
        return batch
    if isinstance(batch, Tensor):
        return batch.beside(target)
    if isinstance(batch, Seq) and depth < 4:
        members = tuple(sent(member, target, depth + 1) for member in batch.items.members)
        return Seq(members, batch.items.exact, batch.kind, batch.fields)
    if isinstance(batch, Dict) and depth < 4:
        known = {key: sent(member, target, depth + 1) for key, member in batch.entries.known.items()}
        return Dict(known, tuple(sent(member, target, depth + 1) for member in batch.entries.rest))
    if isinstance(batch, Instance) and STUB not in batch.attrs:
        return UNKNOWN  # it moves only if it has a `to`
    return Untyped("batch", target.device, target.origin)


def _batch(run: Run, loader: Instance, node: Located) -> Value:
    made, collate = loader.attrs["<made>"], loader.attrs.get("collate_fn", NONE)
    origin = made.origin if isinstance(made, Tensor) else None
    dataset = unwrap(loader.attrs.get("dataset", UNKNOWN))
    sample = _sample(run, dataset, node)
    is_pinned = loader.attrs.get("pin_memory") is TRUE
    if collate is not NONE:
        result = calls.call(run, collate, Args(node, [Seq((sample,), False)]))
    elif loader.attrs.get("batch_size") is NONE:
        result = UNKNOWN
    else:
        # Worker processes and pinning both need the CPU, so they vouch for a dataset that cannot be seen.
        workers = constant(loader.attrs.get("num_workers", NONE))
        is_host = is_pinned or workers not in (None, 0) or _reads_from_host(dataset)
        result = _collated(sample, origin, is_host, 0)
        for tensor in containers.tensors_in([sample]) if is_host and not is_pinned else ():
            require.presume_on_cpu(run, node, "This DataLoader", tensor)
    what = "A DataLoader with pin_memory=True"
    if is_pinned and not all(require.on_cpu(run, node, what, tensor) for tensor in containers.tensors_in([result])):
        return UNKNOWN
    if loader.attrs.get("pin_memory", FALSE) is not FALSE:
        for tensor in containers.tensors_in([sample if collate is NONE else result]):
            require.presume_on_cpu(run, node, what, tensor)
    return result


def _reads_from_host(dataset: Value) -> bool:
    """Tell whether a dataset neither places anything itself nor was given anything that may be placed."""
    if not isinstance(dataset, Instance) or dataset.cls is None:
        return isinstance(dataset, Instance) and FROM_FILES in dataset.attrs
    cls = dataset.cls
    members = ((part.scope.file, member) for part in cls.mro for member in part.outline.members.values())
    methods = [outlines.of_function(file, member) for file, member in members if isinstance(member, FUNCTIONS)]
    if cls.has_unknown_base or any(_may_place(call) for method in methods for call in method.calls):
        return False
    return not any(_may_hold_gpu_data(value) for value in dataset.attrs.values())


def _may_place(call: ast.Call) -> bool:
    is_numpy = syntax.last_name(syntax.receiver(call) or call) in ("np", "numpy", "json")
    return (syntax.last_name(call) in _MAY_PLACE and not is_numpy) or any(
        each.arg == "device" for each in call.keywords
    )


def _may_hold_gpu_data(value: Value) -> bool:
    value = unwrap(value)
    if isinstance(value, Seq):
        return any(isinstance(m, Seq) or _may_hold_gpu_data(m) for m in value.items.members)
    if isinstance(value, (Tensor, Untyped)):
        return value.device is not CPU
    return value is UNKNOWN or isinstance(value, (Dict, Instance, Function, Bound, Partial))


def _sample(run: Run, dataset: Value, node: Located) -> Value:
    cls = dataset.cls or dataset.attrs.get(STUB) if isinstance(dataset, Instance) else None
    if cls and cls.find("__getitem__"):
        return calls.call(run, attributes.load(run, dataset, "__getitem__", node), Args(node, [NUMBER]))
    if isinstance(dataset, Instance) and FROM_FILES in dataset.attrs:
        return UNKNOWN
    is_plain = isinstance(dataset, (Seq, Tensor)) or (isinstance(dataset, Instance) and dataset.kind != "DataLoader")
    return containers.any_member(iteration.iterate(run, dataset, node).members) if is_plain else UNKNOWN


def _collated(sample: Value, origin: Origin | None, is_host: bool, depth: int) -> Value:
    sample = unwrap(sample)
    if isinstance(sample, Tensor) and (sample.device is CPU or not is_host or lattice.is_exact(sample.device)):
        return Tensor(
            sample.device, Rank(sample.rank.least + 1, True), origin if sample.device is CPU else sample.origin
        )
    if isinstance(sample, Array) or containers.is_numeric(sample) or isinstance(sample, Tensor):
        return Tensor(CPU, BATCH, origin)
    if isinstance(sample, Seq) and depth < 4:
        members = sample.items.members
        return Seq(tuple(_collated(member, origin, is_host, depth + 1) for member in members), sample.items.exact)
    if isinstance(sample, Dict) and depth < 4:
        known = {key: _collated(member, origin, is_host, depth + 1) for key, member in sample.entries.known.items()}
        return Dict(known, (UNKNOWN,) * bool(sample.entries.rest))
    return Untyped("batch", CPU, origin) if is_host and not isinstance(sample, (Const, Instance)) else UNKNOWN
