from collections.abc import Sequence
from typing import Any, Literal, overload

from transformers._batches import BatchEncoding, BatchFeature, TextFeature
from typing_extensions import TypeVar

from typeddev import Cpu, Dev, Device, Tensor

# Pictures that are given as tensors stay where they are. Any other picture becomes a CPU tensor.
_Pictures = TypeVar("_Pictures", default=Cpu)

class Tokenizer:
    bos_token_id: int | None
    eos_token_id: int | None
    mask_token_id: int | None
    pad_token_id: int | None
    model_max_length: int
    vocab_size: int
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Tokenizer: ...
    @overload
    def __call__(self, *args: Any, return_tensors: Literal["pt"], **kwargs: Any) -> BatchEncoding[Cpu]: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def encode(self, *args: Any, return_tensors: Literal["pt"], **kwargs: Any) -> Tensor[Cpu]: ...
    @overload
    def encode(self, *args: Any, **kwargs: Any) -> Any: ...
    def decode(self, token_ids: object, *args: Any, **kwargs: Any) -> str: ...
    def batch_decode(self, sequences: object, *args: Any, **kwargs: Any) -> list[str]: ...
    @overload
    def apply_chat_template(self, *args: Any, tokenize: Literal[False], **kwargs: Any) -> Any: ...
    @overload
    def apply_chat_template(
        self, *args: Any, return_tensors: Literal["pt"], return_dict: Literal[False], **kwargs: Any
    ) -> Tensor[Cpu]: ...
    @overload
    def apply_chat_template(
        self, *args: Any, return_tensors: Literal["pt"], return_dict: Literal[True], **kwargs: Any
    ) -> BatchEncoding[Cpu]: ...
    # The default of `return_dict` differs between transformers 4 and 5.
    @overload
    def apply_chat_template(self, *args: Any, **kwargs: Any) -> Any: ...

class ImageProcessor:
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> ImageProcessor: ...
    @overload
    def __call__(
        self, *args: Any, return_tensors: Literal["pt"], device: Device[Dev], **kwargs: Any
    ) -> BatchFeature[Dev]: ...
    @overload
    def __call__(
        self, images: Tensor[_Pictures] | Sequence[Tensor[_Pictures]], *, return_tensors: Literal["pt"], **kwargs: Any
    ) -> BatchFeature[_Pictures]: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class FeatureExtractor:
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> FeatureExtractor: ...
    @overload
    def __call__(self, *args: Any, return_tensors: Literal["pt"], **kwargs: Any) -> BatchFeature[Cpu]: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class Processor:
    tokenizer: Tokenizer
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Processor: ...
    # With a device, or with videos, the text's tensors and the rest may be on different devices.
    @overload
    def __call__(self, *args: Any, device: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: Any, videos: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: Any, text: Any, return_tensors: Literal["pt"], **kwargs: Any) -> TextFeature[Cpu]: ...
    @overload
    def __call__(
        self,
        images: Tensor[_Pictures] | Sequence[Tensor[_Pictures]] | None = ...,
        *,
        return_tensors: Literal["pt"],
        **kwargs: Any,
    ) -> BatchFeature[_Pictures]: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
