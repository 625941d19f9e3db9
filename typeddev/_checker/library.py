"""The names of library things, and the register of those that have a model of their own."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from typeddev._checker.values import DTYPE, NUMBER, Args, Instance, Ref, Value
from typeddev._rules import table

if TYPE_CHECKING:
    from typeddev._checker.run import Run

FunctionModel: TypeAlias = Callable[["Run", str, Args], Value]
MethodModel: TypeAlias = Callable[["Run", Instance, str, Args], Value]
_F = TypeVar("_F", bound=FunctionModel)
_M = TypeVar("_M", bound=MethodModel)

FUNCTIONS: dict[str, FunctionModel] = {}
FAMILIES: list[tuple[re.Pattern[str], FunctionModel]] = []
METHODS: dict[str, MethodModel] = {}
ATTRIBUTES: dict[str, Callable[[Run, Instance, str], Value]] = {}

_OWN_NAMES = """Tensor Scalar Device DeviceLike Cpu Cuda Mps Xpu Meta Dev cpu cuda mps xpu meta init load move_like
assert_device assert_same_device checked audit baked_devices install_import_hook simulate record guard DeviceError"""
OWN_NAMES = frozenset(_OWN_NAMES.split())
_DTYPES = re.compile(
    r"torch\.(b?float\d*|double|half|u?int\d*|long|short|bool|c(float|double|half)|complex\d+|float8_\w+)"
)
_NUMBERS = re.compile(r"(math|torch|numpy)\.(pi|e|inf|nan|tau)")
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


def models(*names: str) -> Callable[[_F], _F]:
    """Register the model of library functions, by their dotted names."""

    def register(model: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(names, model))
        return model

    return register


def models_family(pattern: str) -> Callable[[_F], _F]:
    def register(model: _F) -> _F:
        FAMILIES.append((re.compile(pattern), model))
        return model

    return register


def models_methods(*kinds: str) -> Callable[[_M], _M]:
    def register(model: _M) -> _M:
        METHODS.update(dict.fromkeys(kinds, model))
        return model

    return register


@cache
def reference(name: str) -> Value:
    """What a dotted name stands for, with each thing under one name."""
    for pattern, replacement in _ALIASES:
        name = pattern.sub(replacement, name)
    if _DTYPES.fullmatch(name.replace("typeddev.", "torch.")):
        return DTYPE
    return NUMBER if _NUMBERS.fullmatch(name) else Ref(name)


@cache
def layer_name(dotted: str) -> str:
    prefix, _, name = dotted.rpartition(".")
    return name if prefix == "torch.nn" and (name == "Module" or table.layer(name) is not None) else ""


def has(module: str, name: str) -> bool:
    """Whether a star import of a library brings this name."""
    dotted = f"{module}.{name}"
    if module.startswith("typeddev"):
        return name in OWN_NAMES
    if module == "typing":
        return name[:1].isupper()
    return dotted in FUNCTIONS or bool(layer_name(dotted)) or table.operation(dotted) is not None
