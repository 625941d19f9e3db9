# One signature each, not overloads: a missing device then reads as a missing argument, in every type checker.

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypedDict, Unpack

import torch
from torch import Tensor

from typeddev._runtime.base.devices import Placement

# A 0-dim tensor serves as a number, as it does in torch.
_Int: TypeAlias = int | torch.SymInt | Tensor
_Real: TypeAlias = float | torch.SymFloat | _Int
_Number: TypeAlias = complex | _Real
_Size: TypeAlias = Sequence[_Int]
_Data: TypeAlias = Tensor | Sequence[object] | _Array

# NumPy need not be installed.
class _Array(Protocol):
    @property
    def __array_interface__(self) -> Any: ...

class _Common(TypedDict, total=False):
    dtype: torch.dtype | None
    requires_grad: bool
    pin_memory: bool

class _Options(_Common, total=False):
    layout: torch.layout | None

class _Out(_Options, total=False):
    out: Tensor | None

class _Random(_Out, total=False):
    generator: torch.Generator | None

class _Like(_Options, total=False):
    memory_format: torch.memory_format | None

class _Empty(_Like, _Out, total=False): ...

class _RandomLike(_Like, total=False):
    generator: torch.Generator | None

class _Sparse(_Common, total=False):
    check_invariants: bool | None

def zeros(
    first: _Int | _Size = ..., /, *rest: _Int, size: _Size = ..., device: Placement, **options: Unpack[_Out]
) -> Tensor: ...
def ones(
    first: _Int | _Size = ..., /, *rest: _Int, size: _Size = ..., device: Placement, **options: Unpack[_Out]
) -> Tensor: ...
def empty(
    first: _Int | _Size = ..., /, *rest: _Int, size: _Size = ..., device: Placement, **options: Unpack[_Empty]
) -> Tensor: ...
def full(size: _Size, fill_value: _Number, *, device: Placement, **options: Unpack[_Out]) -> Tensor: ...
def empty_strided(size: _Size, stride: _Size, *, device: Placement, **options: Unpack[_Options]) -> Tensor: ...
def empty_permuted(
    size: _Size, physical_layout: Sequence[int], *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def empty_quantized(size: _Size, qtensor: Tensor, *, device: Placement, **options: Unpack[_Like]) -> Tensor: ...
def eye(n: _Int, m: _Int = ..., *, device: Placement, **options: Unpack[_Out]) -> Tensor: ...
def scalar_tensor(s: _Number, *, device: Placement, **options: Unpack[_Options]) -> Tensor: ...
def arange(
    start: _Real = ..., end: _Real = ..., step: _Real = 1, *, device: Placement, **options: Unpack[_Out]
) -> Tensor: ...
def range(start: _Real, end: _Real, step: _Real = 1, *, device: Placement, **options: Unpack[_Out]) -> Tensor: ...
def linspace(start: _Number, end: _Number, steps: _Int, *, device: Placement, **options: Unpack[_Out]) -> Tensor: ...
def logspace(
    start: _Number, end: _Number, steps: _Int, base: float = 10.0, *, device: Placement, **options: Unpack[_Out]
) -> Tensor: ...
def tril_indices(
    row: _Int, col: _Int, offset: int = 0, *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def triu_indices(
    row: _Int, col: _Int, offset: int = 0, *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def fftfreq(n: _Int, d: float = 1.0, *, device: Placement, **options: Unpack[_Out]) -> Tensor: ...
def rfftfreq(n: _Int, d: float = 1.0, *, device: Placement, **options: Unpack[_Out]) -> Tensor: ...
def rand(
    first: _Int | _Size = ..., /, *rest: _Int, size: _Size = ..., device: Placement, **options: Unpack[_Random]
) -> Tensor: ...
def randn(
    first: _Int | _Size = ..., /, *rest: _Int, size: _Size = ..., device: Placement, **options: Unpack[_Random]
) -> Tensor: ...
def randint(
    low: _Int = ..., high: _Int | _Size = ..., size: _Size = ..., *, device: Placement, **options: Unpack[_Random]
) -> Tensor: ...
def randperm(n: _Int, *, device: Placement, **options: Unpack[_Random]) -> Tensor: ...
def normal(mean: float, std: float, size: _Size, *, device: Placement, **options: Unpack[_Random]) -> Tensor: ...
def zeros_like(input: Tensor, *, device: Placement, **options: Unpack[_Like]) -> Tensor: ...
def ones_like(input: Tensor, *, device: Placement, **options: Unpack[_Like]) -> Tensor: ...
def empty_like(input: Tensor, *, device: Placement, **options: Unpack[_Like]) -> Tensor: ...
def full_like(input: Tensor, fill_value: _Number, *, device: Placement, **options: Unpack[_Like]) -> Tensor: ...
def rand_like(input: Tensor, *, device: Placement, **options: Unpack[_RandomLike]) -> Tensor: ...
def randn_like(input: Tensor, *, device: Placement, **options: Unpack[_RandomLike]) -> Tensor: ...
def randint_like(
    input: Tensor, low: _Int = ..., high: _Int = ..., *, device: Placement, **options: Unpack[_RandomLike]
) -> Tensor: ...
def bartlett_window(
    window_length: _Int, periodic: bool = True, *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def blackman_window(
    window_length: _Int, periodic: bool = True, *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def hann_window(
    window_length: _Int, periodic: bool = True, *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def hamming_window(
    window_length: _Int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    device: Placement,
    **options: Unpack[_Options],
) -> Tensor: ...
def kaiser_window(
    window_length: _Int, periodic: bool = True, beta: float = 12.0, *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def tensor(
    data: object,
    *,
    device: Placement,
    dtype: torch.dtype | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor: ...
def as_tensor(data: object, *, device: Placement, dtype: torch.dtype | None = None) -> Tensor: ...
def asarray(
    obj: object,
    *,
    device: Placement,
    dtype: torch.dtype | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = ...,
) -> Tensor: ...
def nested_tensor(tensor_list: Sequence[object], *, device: Placement, **options: Unpack[_Options]) -> Tensor: ...
def from_numpy(ndarray: _Array, /, *, device: Placement) -> Tensor: ...
def from_dlpack(ext_tensor: object, *, device: Placement, copy: bool | None = None) -> Tensor: ...
def frombuffer(
    buffer: object,
    *,
    dtype: torch.dtype,
    device: Placement,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor: ...
def from_file(
    filename: str, shared: bool | None = None, size: int | None = 0, *, device: Placement, **options: Unpack[_Options]
) -> Tensor: ...
def sparse_coo_tensor(
    indices: _Data = ...,
    values: _Data = ...,
    size: _Size | None = None,
    *,
    device: Placement,
    is_coalesced: bool | None = None,
    **options: Unpack[_Sparse],
) -> Tensor: ...
def sparse_compressed_tensor(
    compressed_indices: _Data,
    plain_indices: _Data,
    values: _Data,
    size: _Size | None = None,
    *,
    device: Placement,
    layout: torch.layout | None = None,
    **options: Unpack[_Sparse],
) -> Tensor: ...
def sparse_csr_tensor(
    crow_indices: _Data,
    col_indices: _Data,
    values: _Data,
    size: _Size | None = None,
    *,
    device: Placement,
    **options: Unpack[_Sparse],
) -> Tensor: ...
def sparse_csc_tensor(
    ccol_indices: _Data,
    row_indices: _Data,
    values: _Data,
    size: _Size | None = None,
    *,
    device: Placement,
    **options: Unpack[_Sparse],
) -> Tensor: ...
def sparse_bsr_tensor(
    crow_indices: _Data,
    col_indices: _Data,
    values: _Data,
    size: _Size | None = None,
    *,
    device: Placement,
    **options: Unpack[_Sparse],
) -> Tensor: ...
def sparse_bsc_tensor(
    ccol_indices: _Data,
    row_indices: _Data,
    values: _Data,
    size: _Size | None = None,
    *,
    device: Placement,
    **options: Unpack[_Sparse],
) -> Tensor: ...
