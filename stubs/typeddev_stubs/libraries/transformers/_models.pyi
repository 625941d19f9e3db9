from typing import Any, Generic, Literal, TypeVar, overload

from torch import nn

from typeddev import Cpu, Cuda, Dev, Device, Scalar, Tensor

_Prompt = TypeVar("_Prompt")

class Output(Generic[Dev]):
    loss: Scalar[Dev]
    logits: Tensor[Dev]
    last_hidden_state: Tensor[Dev]
    pooler_output: Tensor[Dev]
    hidden_states: tuple[Tensor[Dev], ...]
    start_logits: Tensor[Dev]
    end_logits: Tensor[Dev]
    logits_per_image: Tensor[Dev]
    image_embeds: Tensor[Dev]
    text_embeds: Tensor[Dev]
    def __getitem__(self, key: Any, /) -> Tensor[Dev] | Any: ...
    @overload
    def get(self, key: Literal["logits"], /) -> Tensor[Dev]: ...
    @overload
    def get(self, *args: Any) -> Any: ...

class Model(nn.Module, Generic[Dev]):
    device: Device[Dev]
    # These options leave the placement to accelerate, whose hooks also move the inputs.
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, quantization_config: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, load_in_8bit: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, load_in_4bit: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, tp_plan: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, distributed_config: Any, **kwargs: Any) -> Any: ...
    # A map that names one device adds no hooks. Any other may, on a machine with several GPUs.
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, device_map: Literal["cuda", "cuda:0"], **kwargs: Any) -> Model[Cuda]: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, device_map: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Model[Cpu]: ...
    # Many models move their masks and labels themselves, so only a proof holds those to the model's device.
    # `model(**batch)` fills these parameters by name.
    def forward(
        self,
        main_input: Tensor[Dev] | None = ...,
        /,
        *args: Any,
        input_ids: Tensor[Dev] | None = ...,
        inputs_embeds: Tensor[Dev] | None = ...,
        pixel_values: Tensor[Dev] | None = ...,
        input_features: Tensor[Dev] | None = ...,
        input_values: Tensor[Dev] | None = ...,
        position_ids: Tensor[Dev] | None = ...,
        decoder_input_ids: Tensor[Dev] | None = ...,
        **kwargs: Any,
    ) -> Output[Dev]: ...
    # In transformers 5, `generate` moves each step's inputs to the model, and keeps the tokens beside the prompt.
    # The checker has a rule of its own for the mask.
    @overload
    def generate(self, *args: Any, return_dict_in_generate: Any, **kwargs: Any) -> Any: ...
    @overload
    def generate(self, *, input_ids: Tensor[_Prompt], **kwargs: Any) -> Tensor[_Prompt]: ...
    @overload
    def generate(self, inputs: Tensor[_Prompt], *args: Any, **kwargs: Any) -> Tensor[_Prompt]: ...
    @overload
    def generate(self, *args: Any, **kwargs: Any) -> Any: ...
