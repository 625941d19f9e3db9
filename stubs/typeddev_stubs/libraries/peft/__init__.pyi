from typing import Any, TypeVar, overload

_Model = TypeVar("_Model")

# The adapters are put beside the layers that they adapt, and the wrapper shares the model's tensors.
def get_peft_model(model: _Model, peft_config: object, *args: Any, **kwargs: Any) -> _Model: ...
def prepare_model_for_kbit_training(model: _Model, *args: Any, **kwargs: Any) -> _Model: ...

class PeftModel:
    @overload
    @classmethod
    def from_pretrained(cls, *args: Any, device_map: Any, **kwargs: Any) -> Any: ...
    @overload
    @classmethod
    def from_pretrained(cls, model: _Model, *args: Any, **kwargs: Any) -> _Model: ...
