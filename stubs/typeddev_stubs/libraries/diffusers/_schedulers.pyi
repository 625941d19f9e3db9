from typing import Any, Generic

from typeddev import Dev, Tensor

class Step(Generic[Dev]):
    prev_sample: Tensor[Dev]

# A scheduler is no module, and needs no move.
class Scheduler:
    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Scheduler: ...
    def add_noise(self, original_samples: Tensor[Dev], noise: Tensor[Dev], timesteps: Tensor[Any]) -> Tensor[Dev]: ...
    def step(
        self, model_output: Tensor[Dev], timestep: Any, sample: Tensor[Dev], *args: Any, **kwargs: Any
    ) -> Step[Dev]: ...
