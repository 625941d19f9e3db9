"""Packed sequences, whose lengths live on the CPU wherever their data is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typeddev._checker import containers, library, operations, tensors
from typeddev._checker.devices import CPU
from typeddev._checker.values import UNKNOWN, Args, Instance, Located, Seq, Tensor, Value, as_tensor, plain

if TYPE_CHECKING:
    from typeddev._checker.run import Run


def _packed(run: Run, node: Located, data: Tensor) -> Instance:
    packed = Instance(None, "PackedSequence")
    packed.attrs.update(data=data.ranked(1, loose=True), batch_sizes=_lengths(run, node), sorted_indices=data.ranked(1))
    packed.attrs["unsorted_indices"] = packed.attrs["sorted_indices"]
    return packed


def _lengths(run: Run, node: Located) -> Tensor:
    return Tensor(
        CPU, 1, run.origin(node, "holds the lengths of packed sequences, from {place}, which stay on the CPU")
    )


@library.models("torch.nn.utils.rnn.pack_padded_sequence", "torch.nn.utils.rnn.pack_sequence")
def _pack(run: Run, name: str, args: Args) -> Value:
    first = args.get(0, "input") or args.get(None, "sequences") or UNKNOWN
    if name.endswith("pack_sequence"):
        first = containers.any_member(containers.iterate(run, first, args.node).members)
    else:
        operations.apply(run, name, args)
    return _packed(run, args.node, as_tensor(first) or Tensor(None))


@library.models("torch.nn.utils.rnn.pad_packed_sequence")
def _pad(run: Run, name: str, args: Args) -> Value:
    packed = plain(args.get(0, "sequence") or UNKNOWN)
    data = as_tensor(packed.attrs.get("data", UNKNOWN) if isinstance(packed, Instance) else packed) or Tensor(None)
    return Seq((data.ranked(2, loose=True), _lengths(run, args.node)), True, "tuple")


@library.models_methods("PackedSequence")
def _method(run: Run, packed: Instance, name: str, args: Args) -> Value:
    data = as_tensor(packed.attrs["data"]) or Tensor(None)
    if name not in ("to", "cuda", "cpu"):
        return UNKNOWN
    return _packed(run, args.node, tensors.destination(run, data.where, name, args) or data)
