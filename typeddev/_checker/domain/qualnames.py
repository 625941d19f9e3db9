"""The dotted names of library things, with each thing under one name."""

from __future__ import annotations

import re
from functools import cache

from typeddev._checker.domain.values import NUMBER, DType, Ref, Value
from typeddev._rules import table

_OWN_NAMES = """Tensor Scalar Device DeviceLike Cpu Cuda Mps Xpu Meta Dev On cpu cuda mps xpu meta init load move_like
assert_device assert_same_device checked audit baked_devices devicecheck
install_import_hook simulate record guard DeviceError"""
OWN_NAMES = frozenset(_OWN_NAMES.split())
_DTYPES = re.compile(
    r"torch\.(b?float\d*|double|half|u?int\d*|long|short|bool|c(float|double|half)|complex\d+|float8_\w+)"
)
_DTYPE_ALIASES = {"double": "float64", "float": "float32", "half": "float16", "cdouble": "complex128"}
_NUMBERS = re.compile(r"(math|torch|numpy)\.(pi|e|inf|nan|tau)")
TRAINING_OBJECTS = {
    "Optimizer": r"torch\.optim\.[A-Z]\w*",
    "LRScheduler": r"torch\.optim\.(lr_scheduler\._?[A-Z]\w+|swa_utils\.SWALR)",
    "GradScaler": r"torch\.((cuda\.)?amp\.(grad_scaler\.)?)?GradScaler",
    "SummaryWriter": r"torch\.utils\.tensorboard\.(writer\.)?SummaryWriter",
}
_ALIASES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^typing_extensions\b", "typing"),
        (r"^collections\.abc\b", "typing"),
        (r"^builtins\.", ""),
        (r"^typeddev\.strict\.(nn|linalg|fft|special)\b", r"torch.\1"),
        (r"^typeddev\.strict\.(Module|Parameter)\b", r"torch.nn.\1"),
        (r"^typeddev\.strict\.(F|functional)\b", "torch.nn.functional"),
        (r"^typeddev\.strict\.", "typeddev."),
        (r"^torch\.nn\.(?:modules|parameter|parallel)(?:\.[a-z_]+)?\.(_?[A-Z]\w+)$", r"torch.nn.\1"),
        (r"^torch\.functional\.F\b", "torch.nn.functional"),
        (r"^torch\.(?:functional|_tensor)\.", "torch."),
        (r"^torch\.utils\.data\.[a-z_]+\.([A-Z]\w+)$", r"torch.utils.data.\1"),
        (r"^torch\.(distributions|optim)\.(?!lr_scheduler|swa_utils|transforms)[a-z_]+\.([A-Z]\w+)$", r"torch.\1.\2"),
        (r"^torch\.autograd\.(variable|function)\.", "torch.autograd."),
    )
]


@cache
def reference(name: str) -> Value:
    """Return what a dotted name stands for, with each thing under one name."""
    for pattern, replacement in _ALIASES:
        name = pattern.sub(replacement, name)
    if match := _DTYPES.fullmatch(name.replace("typeddev.", "torch.")):
        return dtype(_DTYPE_ALIASES.get(match[1], match[1]))
    return NUMBER if _NUMBERS.fullmatch(name) else Ref(name)


def object_kind(dotted: str) -> str:
    """Give the kind of a torch class that drives training and needs no device of its own, or nothing."""
    return next((kind for kind, pattern in TRAINING_OBJECTS.items() if re.fullmatch(pattern, dotted)), "")


@cache
def layer_name(dotted: str) -> str:
    prefix, _, name = dotted.rpartition(".")
    return name if prefix == "torch.nn" and (name == "Module" or table.layer(name) is not None) else ""


@cache
def dtype(name: str) -> DType:
    return DType({name: frozenset()})
