from collections.abc import Iterable
from typing import Any, Generic, Literal, TypeVar, overload

from typeddev import Dev, Device, Tensor

_Target = TypeVar("_Target")

class BatchEncoding(Generic[Dev]):
    input_ids: Tensor[Dev]
    attention_mask: Tensor[Dev]
    token_type_ids: Tensor[Dev]
    def to(self, device: Device[_Target], *, non_blocking: bool = ...) -> BatchEncoding[_Target]: ...
    def __getitem__(self, item: str) -> Tensor[Dev]: ...
    def pop(self, key: str, /) -> Tensor[Dev]: ...
    def items(self) -> Iterable[tuple[str, Tensor[Dev]]]: ...
    def keys(self) -> Iterable[str]: ...

class BatchFeature(Generic[Dev]):
    input_ids: Tensor[Dev]
    attention_mask: Tensor[Dev]
    pixel_values: Tensor[Dev]
    input_features: Tensor[Dev]
    input_values: Tensor[Dev]
    def to(self, device: Device[_Target] = ..., *args: Any, **kwargs: Any) -> BatchFeature[_Target]: ...
    def __getitem__(self, item: str) -> Tensor[Dev]: ...

# Text with pictures. The text's tensors are on Dev, and the pictures may be elsewhere until the batch is moved.
class TextFeature(Generic[Dev]):
    input_ids: Tensor[Dev]
    attention_mask: Tensor[Dev]
    def to(self, device: Device[_Target] = ..., *args: Any, **kwargs: Any) -> TextFeature[_Target]: ...
    @overload
    def __getitem__(self, item: Literal["pixel_values"]) -> Any: ...
    @overload
    def __getitem__(self, item: str) -> Tensor[Dev]: ...
