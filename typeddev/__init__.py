"""Device types for PyTorch.

Names load on first use, so the checker, the command and the mypy plugin never import torch.
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

TYPE_CHECKING = False  # not imported: under `python -m typeddev`, a typing.py in the checked project would be run

__version__ = "0.2.0"

# `range` is public too. It is left out so that `import *` does not hide the builtin.
__all__ = [
    "Cpu",
    "Cuda",
    "Dev",
    "Device",
    "DeviceError",
    "DeviceLike",
    "DeviceWarning",
    "GuardError",
    "GuardWarning",
    "Meta",
    "Mps",
    "On",
    "Scalar",
    "SimulationError",
    "Tensor",
    "Trace",
    "UncheckedWarning",
    "Xpu",
    "arange",
    "as_tensor",
    "asarray",
    "assert_device",
    "assert_same_device",
    "audit",
    "baked_devices",
    "bartlett_window",
    "blackman_window",
    "checked",
    "cpu",
    "cuda",
    "devicecheck",
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_quantized",
    "empty_strided",
    "eye",
    "fftfreq",
    "from_dlpack",
    "from_file",
    "from_numpy",
    "frombuffer",
    "full",
    "full_like",
    "guard",
    "hamming_window",
    "hann_window",
    "init",
    "install_import_hook",
    "kaiser_window",
    "linspace",
    "load",
    "load_ipython_extension",
    "logspace",
    "meta",
    "move_like",
    "mps",
    "nested_tensor",
    "normal",
    "ones",
    "ones_like",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "record",
    "rfftfreq",
    "scalar_tensor",
    "simulate",
    "sparse_bsc_tensor",
    "sparse_bsr_tensor",
    "sparse_compressed_tensor",
    "sparse_coo_tensor",
    "sparse_csc_tensor",
    "sparse_csr_tensor",
    "tensor",
    "tril_indices",
    "triu_indices",
    "xpu",
    "zeros",
    "zeros_like",
]


def load_ipython_extension(ipython: object) -> None:
    """Switch on runtime checks for later cells, and add the `%typeddev` magic. `%load_ext typeddev` calls this."""
    # Imported by name, so that a user's type checker does not read our whole checker.
    _importlib.import_module("typeddev._ipython").load_ipython_extension(ipython)


def _import_needing_torch(module: str, asked_for: str) -> _ModuleType:
    try:
        with _importlib.import_module("typeddev._runtime.base.versions").relying_on_torch(asked_for):
            return _importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        fix = 'Install the "torch" extra, typeddev[torch]: in a clone, pip install ".[torch]"'
        raise ModuleNotFoundError(f"{asked_for} needs PyTorch. {fix}", name="torch") from None


if TYPE_CHECKING:
    from typeddev._devicecheck.check import devicecheck
    from typeddev._runtime.auditing.audit import audit
    from typeddev._runtime.base.devices import cpu, cuda, meta, mps, xpu
    from typeddev._runtime.base.errors import DeviceError, DeviceWarning
    from typeddev._runtime.checking.assertions import assert_device, assert_same_device
    from typeddev._runtime.checking.decorator import checked
    from typeddev._runtime.checking.import_hook import install_import_hook
    from typeddev._runtime.creation.construction import init
    from typeddev._runtime.creation.factories import (
        arange,
        as_tensor,
        asarray,
        bartlett_window,
        blackman_window,
        empty,
        empty_like,
        empty_permuted,
        empty_quantized,
        empty_strided,
        eye,
        fftfreq,
        from_dlpack,
        from_file,
        from_numpy,
        frombuffer,
        full,
        full_like,
        hamming_window,
        hann_window,
        kaiser_window,
        linspace,
        logspace,
        nested_tensor,
        normal,
        ones,
        ones_like,
        rand,
        rand_like,
        randint,
        randint_like,
        randn,
        randn_like,
        randperm,
        rfftfreq,
        scalar_tensor,
        sparse_bsc_tensor,
        sparse_bsr_tensor,
        sparse_compressed_tensor,
        sparse_coo_tensor,
        sparse_csc_tensor,
        sparse_csr_tensor,
        tensor,
        tril_indices,
        triu_indices,
        zeros,
        zeros_like,
    )
    from typeddev._runtime.creation.factories import range as range
    from typeddev._runtime.device_types.types import (
        Cpu,
        Cuda,
        Dev,
        Device,
        DeviceLike,
        Meta,
        Mps,
        On,
        Scalar,
        Tensor,
        Xpu,
    )
    from typeddev._runtime.serialization.loading import load
    from typeddev._runtime.tracing.baked import baked_devices
    from typeddev._runtime.tracing.portable import move_like
    from typeddev._simulator import (
        GuardError,
        GuardWarning,
        SimulationError,
        Trace,
        UncheckedWarning,
        guard,
        record,
        simulate,
    )
else:
    # Every other public name is a factory.
    _HOMES = {
        "_devicecheck.check": ("devicecheck",),
        "_runtime.checking.assertions": ("assert_device", "assert_same_device"),
        "_runtime.auditing.audit": ("audit",),
        "_runtime.tracing.baked": ("baked_devices",),
        "_runtime.checking.decorator": ("checked",),
        "_runtime.creation.construction": ("init",),
        "_runtime.base.devices": ("cpu", "cuda", "meta", "mps", "xpu"),
        "_runtime.base.errors": ("DeviceError", "DeviceWarning"),
        "_runtime.checking.import_hook": ("install_import_hook",),
        "_runtime.serialization.loading": ("load",),
        "_runtime.tracing.portable": ("move_like",),
        "_runtime.device_types.types": (
            "Cpu",
            "Cuda",
            "Dev",
            "Device",
            "DeviceLike",
            "Meta",
            "Mps",
            "On",
            "Scalar",
            "Tensor",
            "Xpu",
        ),
        "_simulator": (
            "GuardError",
            "GuardWarning",
            "SimulationError",
            "Trace",
            "UncheckedWarning",
            "guard",
            "record",
            "simulate",
        ),
    }

    def __getattr__(name):
        if name.startswith("_annotation_"):  # from an fx graph that another process pickled
            return __getattr__(name.split("_")[2])
        if name not in __all__ and name != "range":
            raise AttributeError(f"module 'typeddev' has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names), "_runtime.creation.factories")
        value = getattr(_import_needing_torch(f"typeddev.{home}", f"typeddev.{name}"), name)
        value.__module__ = "typeddev"  # so that pickles hold the public name, which outlives any private module
        globals()[name] = value
        return value

    def __dir__():
        return sorted({*__all__, "range", "__version__"})
