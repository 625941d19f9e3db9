"""Packed sequences, whose lengths live on the CPU wherever their data is."""

from __future__ import annotations

from typeddev._checker.domain.devices import CPU, unknown
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import UNKNOWN, Args, Instance, Maybe, Seq, Tensor, Value, as_tensor, unwrap
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import iteration
from typeddev._checker.objects import containers
from typeddev._checker.pytorch import moves, operations
from typeddev._checker.source.syntax import Located

MODELS = Models()


def _packed(run: Run, node: Located, data: Tensor) -> Instance:
    packed = Instance(None, "PackedSequence")
    packed.attrs.update(
        data=data.ranked(1, is_presumed=True), batch_sizes=_lengths(run, node), sorted_indices=Maybe(data.ranked(1))
    )
    packed.attrs["unsorted_indices"] = packed.attrs["sorted_indices"]
    return packed


def _lengths(run: Run, node: Located) -> Tensor:
    return Tensor(
        CPU,
        NONSCALAR,
        run.origin(node, "holds the lengths of packed sequences, from {place}, which stay on the CPU"),
    )


@MODELS.functions("torch.nn.utils.rnn.pack_padded_sequence", "torch.nn.utils.rnn.pack_sequence")
def _pack(run: Run, name: str, args: Args) -> Value:
    first = args.get(0, "input") or args.get(None, "sequences") or UNKNOWN
    if name.endswith("pack_sequence"):
        first = containers.any_member(iteration.iterate(run, first, args.node).members)
    else:
        operations.apply(run, name, args)
    return _packed(run, args.node, as_tensor(first) or Tensor(unknown()))


@MODELS.functions("torch.nn.utils.rnn.pad_packed_sequence")
def _pad(run: Run, name: str, args: Args) -> Value:
    packed = unwrap(args.get(0, "sequence") or UNKNOWN)
    data = as_tensor(packed.attrs.get("data", UNKNOWN) if isinstance(packed, Instance) else packed) or Tensor(unknown())
    return Seq((data.ranked(2, is_presumed=True), _lengths(run, args.node)), True, "tuple")


@MODELS.methods("PackedSequence")
def _method(run: Run, packed: Instance, name: str, args: Args) -> Value | None:
    data = as_tensor(packed.attrs["data"]) or Tensor(unknown())
    if name not in ("to", "cuda", "cpu"):
        return packed if name in ("float", "double", "half", "long", "int") else None
    return _packed(run, args.node, moves.destination(run, data.device, name, args) or data)
