"""Put the engine together: the interpreter, and the model of each library."""

from __future__ import annotations

from typeddev._checker.domain import qualnames
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Engine
from typeddev._checker.interpreter import walker
from typeddev._checker.libraries import (
    einops_patterns,
    hugging_face,
    lightning_fabric,
    lightning_modules,
    numpy_arrays,
    python_builtins,
    python_copy,
    python_standard,
    reflection,
    stubbed,
    tensor_dicts,
    torch_autograd,
    torch_data,
    torch_devices,
    torch_distributed,
    torch_distributions,
    torch_factories,
    torch_nn,
    torch_optim,
    torch_rnn,
    torch_runtime,
    torchmetrics_objects,
    torchvision_transforms,
    typeddev_functions,
)
from typeddev._checker.source.store import Store
from typeddev._checker.symbols.imports import SearchPath
from typeddev._checker.symbols.resolver import Resolver
from typeddev._rules import table

_LIBRARIES = (
    python_builtins,
    python_copy,
    python_standard,
    reflection,
    numpy_arrays,
    einops_patterns,
    hugging_face,
    lightning_fabric,
    lightning_modules,
    tensor_dicts,
    torch_autograd,
    torch_data,
    torch_devices,
    torch_distributed,
    torch_distributions,
    torch_factories,
    torch_nn,
    torch_optim,
    torch_rnn,
    torch_runtime,
    torchmetrics_objects,
    torchvision_transforms,
    typeddev_functions,
)


def engine(store: Store, path: SearchPath, default_device_known: bool) -> Engine:
    models = Models(*(library.MODELS for library in _LIBRARIES), stubbed.MODELS)  # last: it takes any name

    def is_modelled(name: str) -> bool:
        return name in models.of_functions or bool(qualnames.layer_name(name)) or table.operation(name) is not None

    symbols = Resolver(store, path, is_modelled)
    return Engine(symbols, walker, walker.handlers(), models, default_device_known)
