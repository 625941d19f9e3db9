from typing import Any, Generic, overload

from torch import nn

from typeddev import Cpu, Dev, Device, Scalar, Tensor

class Output(Generic[Dev]):
    sample: Tensor[Dev]
    def __getitem__(self, key: Any, /) -> Tensor[Dev]: ...

class Latents(Generic[Dev]):
    mean: Tensor[Dev]
    logvar: Tensor[Dev]
    def sample(self, *args: Any, **kwargs: Any) -> Tensor[Dev]: ...
    def mode(self) -> Tensor[Dev]: ...

class Encoding(Generic[Dev]):
    latent_dist: Latents[Dev]

# A denoiser moves a timestep that has no dimensions.
class Denoiser(nn.Module, Generic[Dev]):
    device: Device[Dev]
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, quantization_config: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, device_map: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Denoiser[Cpu]: ...
    def forward(
        self, sample: Tensor[Dev], timestep: Tensor[Dev] | Scalar[Any], *args: Any, **kwargs: Any
    ) -> Output[Dev]: ...

class ConditionedDenoiser(nn.Module, Generic[Dev]):
    device: Device[Dev]
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, quantization_config: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, device_map: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> ConditionedDenoiser[Cpu]: ...
    def forward(
        self,
        sample: Tensor[Dev],
        timestep: Tensor[Dev] | Scalar[Any],
        encoder_hidden_states: Tensor[Dev],
        *args: Any,
        **kwargs: Any,
    ) -> Output[Dev]: ...

class Autoencoder(nn.Module, Generic[Dev]):
    device: Device[Dev]
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, quantization_config: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, device_map: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Autoencoder[Cpu]: ...
    def forward(self, sample: Tensor[Dev], *args: Any, **kwargs: Any) -> Output[Dev]: ...
    def encode(self, x: Tensor[Dev], *args: Any, **kwargs: Any) -> Encoding[Dev]: ...
    def decode(self, z: Tensor[Dev], *args: Any, **kwargs: Any) -> Output[Dev]: ...
