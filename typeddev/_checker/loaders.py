"""Datasets and the batches that a DataLoader makes of them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from typeddev._checker import attributes, calls, containers, library, meeting
from typeddev._checker.devices import CPU, Fixed
from typeddev._checker.values import (
    ARRAY,
    MEMBERS,
    NONE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Args,
    Bound,
    Const,
    Dict,
    Function,
    Instance,
    Located,
    Opaque,
    Origin,
    Partial,
    Seq,
    Tensor,
    Value,
    constant,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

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
_MAY_PLACE = re.compile(r"cuda|device|gpu|\.to\(|torch\.load|pickle", re.IGNORECASE)


@library.models("torch.utils.data.DataLoader")
def _loader(run: Run, name: str, args: Args) -> Value:
    loader = Instance(None, "DataLoader")
    loader.attrs.update({**dict(zip(_PARAMETERS, args.values, strict=False)), **args.keywords})
    loader.attrs["<made>"] = Tensor(CPU, 1, run.origin(args.node, "is a batch from the DataLoader at {place}"))
    return loader


@library.models("torch.utils.data.TensorDataset")
def _tensor_dataset(run: Run, name: str, args: Args) -> Value:
    dataset = Instance(None, "Dataset")
    columns = [plain(value) for value in args.all()]
    rows = (c.ranked(max(c.rank - 1, 0)) if isinstance(c, Tensor) else UNKNOWN for c in columns)
    dataset.attrs[MEMBERS] = Seq((Seq(tuple(rows), args.more is None, "tuple"),), False)
    return dataset


@library.models_family(r"(torchvision|torchaudio)\.datasets\.[A-Z]\w*")
def _file_dataset(run: Run, name: str, args: Args) -> Value:
    dataset = Instance(None, "Dataset")
    dataset.attrs[FROM_FILES] = TRUE
    return dataset


@library.models("torch.utils.data.Subset", "torch.utils.data.random_split")
def _part_of_dataset(run: Run, name: str, args: Args) -> Value:
    dataset = args.get(0, "dataset") or UNKNOWN
    return dataset if name.endswith("Subset") else Seq((dataset,), False)


def batch(run: Run, loader: Instance, node: Located) -> Value:
    made, collate = loader.attrs["<made>"], loader.attrs.get("collate_fn", NONE)
    origin = made.origin if isinstance(made, Tensor) else None
    dataset = plain(loader.attrs.get("dataset", UNKNOWN))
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
    if is_pinned and origin:
        held = plain(result)
        for tensor in map(plain, held.items.members if isinstance(held, Seq) else (held,)):
            if isinstance(tensor, Tensor) and meeting.need_cpu(run, node, "A DataLoader with pin_memory=True", tensor):
                return UNKNOWN
    return result


def _reads_from_host(dataset: Value) -> bool:
    """Whether a dataset neither places anything itself nor was given anything that may be placed."""
    if not isinstance(dataset, Instance) or dataset.cls is None:
        return isinstance(dataset, Instance) and FROM_FILES in dataset.attrs
    cls = dataset.cls
    if cls.has_unknown_base or any(_MAY_PLACE.search(part.scope.unit.source(part.node)) for part in cls.mro):
        return False
    return not any(_may_hold_gpu_data(value) for value in dataset.attrs.values())


def _may_hold_gpu_data(value: Value) -> bool:
    value = plain(value)
    if isinstance(value, Seq):
        return any(isinstance(m, Seq) or _may_hold_gpu_data(m) for m in value.items.members)
    if isinstance(value, (Tensor, Opaque)):
        return value.where is not CPU
    return value is UNKNOWN or isinstance(value, (Dict, Instance, Function, Bound, Partial))


def _sample(run: Run, dataset: Value, node: Located) -> Value:
    if isinstance(dataset, Instance) and dataset.cls and dataset.cls.find("__getitem__"):
        return calls.call(run, attributes.load(run, dataset, "__getitem__", node), Args(node, [NUMBER]))
    if isinstance(dataset, Instance) and FROM_FILES in dataset.attrs:
        return UNKNOWN
    is_plain = isinstance(dataset, (Seq, Tensor)) or (isinstance(dataset, Instance) and dataset.kind != "DataLoader")
    return containers.any_member(containers.iterate(run, dataset, node).members) if is_plain else UNKNOWN


def _collated(sample: Value, origin: Origin | None, is_host: bool, depth: int) -> Value:
    sample = plain(sample)
    if isinstance(sample, Tensor) and (sample.where is CPU or not is_host or isinstance(sample.where, Fixed)):
        return Tensor(sample.where, sample.rank + 1, origin if sample.where is CPU else sample.origin, loose=True)
    if sample is ARRAY or containers.is_numeric(sample) or isinstance(sample, Tensor):
        return Tensor(CPU, 1, origin, loose=True)
    if isinstance(sample, Seq) and depth < 4:
        members = sample.items.members
        return Seq(tuple(_collated(member, origin, is_host, depth + 1) for member in members), sample.items.exact)
    if isinstance(sample, Dict) and depth < 4:
        known = {key: _collated(member, origin, is_host, depth + 1) for key, member in sample.entries.known.items()}
        return Dict(known, (UNKNOWN,) * bool(sample.entries.rest))
    return Opaque("batch", CPU, origin) if is_host and not isinstance(sample, (Const, Instance)) else UNKNOWN
