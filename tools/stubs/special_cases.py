"""Signatures for the calls whose results depend on their arguments in ways that torch does not declare."""

from __future__ import annotations

from tools.stubs.declared import parse
from tools.stubs.signature import Signature


def _unique(first: str) -> list[str]:
    off, on = "Literal[False] = False", "Literal[True]"
    return [
        f"({first}, return_inverse: {off}, return_counts: {off}, dim: int | None = None) -> Tensor",
        f"({first}, *, return_inverse: {on}, return_counts: {off}, dim: int | None = None) -> tuple[Tensor, Tensor]",
        f"({first}, *, return_inverse: {off}, return_counts: {on}, dim: int | None = None) -> tuple[Tensor, Tensor]",
        f"({first}, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None)"
        " -> tuple[Tensor, ...]",
    ]


_AT_LEAST = [
    "(tensors: Tensor, /) -> Tensor",
    "(tensors: Sequence[Tensor], /) -> tuple[Tensor, ...]",
    "(*tensors: Tensor) -> tuple[Tensor, ...]",
]
_TEXTS = {
    "Tensor.unique": _unique("self, sorted: bool = True"),
    "Tensor.unique_consecutive": _unique("self"),
    "Tensor.split": ["(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]"],
    "Tensor.set_": [
        "(self, source: Tensor | Storage = ..., storage_offset: int = 0, size: _size = ..., stride: _size = ...)"
        " -> Tensor"
    ],
    "torch.unique": _unique("input: Tensor, sorted: bool = True"),
    "torch.unique_consecutive": _unique("input: Tensor"),
    "torch.get_device": ["(input: Tensor) -> int"],
    "torch.lu": ["(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]"],
    "Tensor.lu": ["(self, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]"],
    "Tensor.module_load": ["(self, other: Tensor, assign: Literal[False] = False) -> Tensor"],
    "Tensor.apply_": ["(self, callable: Callable, /) -> Tensor"],
    "torch.einsum": [
        "(equation: str, /, *operands: Tensor) -> Tensor",
        "(equation: str, operands: Sequence[Tensor], /) -> Tensor",
    ],
    "torch.meshgrid": [
        "(*tensors: Tensor, indexing: str | None = None) -> tuple[Tensor, ...]",
        "(tensors: Sequence[Tensor], /, *, indexing: str | None = None) -> tuple[Tensor, ...]",
    ],
    # A number in the first place is `self` to the parser, and a tensor there is `input`.
    **{
        f"torch.special.{name}": [
            "(input: Tensor, other: Tensor | complex, *, out: Tensor | None = None) -> Tensor",
            "(input: complex, /, other: Tensor, *, out: Tensor | None = None) -> Tensor",
        ]
        for name in ("xlog1py", "xlogy", "zeta")
    },
    **{f"torch.atleast_{n}d": _AT_LEAST for n in (1, 2, 3)},
}

SIGNATURES: dict[str, list[Signature]] = {name: list(map(parse, texts)) for name, texts in _TEXTS.items()}
