"""Make up samples from a signature, and vary given ones. Most are not valid calls: the CPU sorts them out."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from tools.rules.sample import GENERATOR, Sample
from typeddev._rules.model import Overload, Param, Role, Takes

DTYPES = (torch.float32, torch.int64, torch.complex64, torch.bool)
INDICES = {"index", "indices", "sorter", "permutation"}
COUNTS = {"repeats", "lengths"}
MASKS = {"mask", "condition"}
WORDS = {"reduce": "amax", "rounding_mode": "floor", "equation": "...,...", "nonlinearity": "relu", "format_spec": ""}
DIMS = {"dim", "dim0", "dim1", "dim2", "axis", "axis0", "axis1", "dims", "dimension", "source", "destination"}


def invented(overload: Overload, dtype: torch.dtype, length: int = 3) -> Iterator[Sample]:
    """Calls whose tensors have `length` entries along each dimension."""
    has_tensors = any(param.takes is Takes.TENSOR and param.name != "out" for param in overload.params)
    for rank in (2, 1, 0, 3, 4) if has_tensors else (2, 1, 0):
        required = [param for param in overload.params if not param.optional or param.variadic]
        values = {param: _value(param, dtype, rank, length) for param in required}
        args = [v for p in required if not p.keyword_only for v in (values[p] if _is_spread(p) else [values[p]])]
        sample = Sample(tuple(args), {param.name: values[param] for param in required if param.keyword_only})
        yield sample
        for param in overload.params:
            if param not in required and param.name != "out" and _changes_the_call(param):
                yield sample.given(**{param.name: _value(param, dtype, rank, length)})
                if param.name == "dim" and any(other.name == "keepdim" for other in overload.params):
                    yield sample.given(dim=0, keepdim=True)


def variations(sample: Sample) -> Iterator[Sample]:
    """The same call with other ranks: each tensor 0-dim in turn, all 0-dim, and with a dimension more or fewer."""
    tensors = [leaf for leaf in sample.leaves() if isinstance(leaf, torch.Tensor) and leaf.numel()]
    for group in [*([tensor] for tensor in tensors[:8]), tensors][: None if len(tensors) > 1 else 1]:
        yield _changed(sample, group, lambda tensor: tensor.flatten()[0].clone())
    for group in (tensors[:1], tensors)[: len(tensors)]:
        yield _changed(sample, group, lambda tensor: tensor[None].clone())
        yield _changed(sample, group, lambda tensor: tensor[0].clone() if tensor.dim() else tensor)


def _changed(sample: Sample, group: list[torch.Tensor], change: Any) -> Sample:
    return sample.map(lambda leaf: change(leaf) if any(leaf is tensor for tensor in group) else leaf)


def _is_spread(param: Param) -> bool:
    return param.variadic and param.many


def _changes_the_call(param: Param) -> bool:
    if param.name in ("pin_memory", "requires_grad", "non_blocking"):
        return False
    if param.name == "reduction":
        return param.takes is Takes.INT
    return param.takes in (Takes.TENSOR, Takes.BOOL) or param.name in (*DIMS, "get_infos", "num_classes", "output_size")


def _value(param: Param, dtype: torch.dtype, rank: int, length: int) -> Any:
    if param.role is Role.GENERATOR:
        return GENERATOR
    if param.name == "out":
        return torch.empty(0, dtype=dtype)
    if param.takes is Takes.TENSOR:
        tensors = [_tensor(param.name, dtype, (length,) * rank) for _ in range(2)]
        return tensors if param.many else tensors[0]
    if param.name in DIMS and param.takes is not Takes.INTS:
        return -1 if param.name[-1] == "1" else 0
    if param.takes is Takes.INTS:
        if param.name in ("size", "shape", "sizes", "normalized_shape"):
            return [length] * rank
        return list(range(rank)) if param.name == "dims" else [0] if param.name in DIMS else [1]
    if param.takes is Takes.STR or param.name in WORDS:
        return WORDS.get(param.name, "")
    if param.role is Role.NUMBER:
        return {"low": 0, "start": 0, "from": 0, "num_classes": length, "output_size": length}.get(param.name, 1)
    others = {Takes.BOOL: True, Takes.DTYPE: torch.float32}
    return torch.Tensor if param.name == "cls" else others.get(param.takes, True if param.name == "get_infos" else None)


def _tensor(name: str, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    if name in INDICES:
        return torch.zeros(shape, dtype=torch.int64)
    if name in MASKS or name in COUNTS or not (dtype.is_floating_point or dtype.is_complex):
        return torch.ones(shape, dtype=torch.bool if name in MASKS else torch.int64 if name in COUNTS else dtype)
    # Within (0, 1), and positive definite when square.
    values = torch.linspace(0.1, 0.12, math.prod(shape)).reshape(shape)
    return (values + 0.5 * torch.eye(shape[0]) if len(shape) > 1 else values).to(dtype)
