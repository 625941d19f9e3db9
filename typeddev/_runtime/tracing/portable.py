"""Creating and moving tensors so that a recorded graph names no device.

`torch.jit.trace` and `torch.export` both record `device=x.device` as a constant. They record `x.new_*`, `type_as`
and `out=` without one, so while a graph is being recorded, everything here is made from those.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from typeddev._runtime.base.dynamo import keep_whole
from typeddev._runtime.base.versions import relying_on_torch

_T = TypeVar("_T")

_FILLED = ("zeros", "ones", "empty", "empty_strided")  # `Tensor.new_NAME` exists
_RANDOM = ("rand", "randn", "randint", "randperm", "normal")
_WITH_OUT = ("arange", "range", "linspace", "logspace", "eye", "fftfreq", "rfftfreq", *_RANDOM)
_FROM_DATA = ("tensor", "as_tensor", "asarray", "scalar_tensor", "from_numpy", "from_dlpack", "frombuffer", "from_file")
_INDICES = ("randint", "randperm", "tril_indices", "triu_indices")
# Python has no `out=` for these, but their operators do. For each: its overload and parameters.
_WINDOW = {"window_length": None, "periodic": True}
_TRIANGLE = {"row": None, "col": None, "offset": 0}
_OPERATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "bartlett_window": ("periodic_out", _WINDOW),
    "blackman_window": ("periodic_out", _WINDOW),
    "hann_window": ("periodic_out", _WINDOW),
    "hamming_window": ("periodic_alpha_beta_out", {**_WINDOW, "alpha": 0.54, "beta": 0.46}),
    "kaiser_window": ("beta_out", {**_WINDOW, "beta": 12.0}),
    "tril_indices": ("out", _TRIANGLE),
    "triu_indices": ("out", _TRIANGLE),
}
_is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)
# TorchScript is leaving torch, and these may follow `torch.jit.script` and `torch.jit.trace`.
_is_tracing = getattr(getattr(torch, "jit", None), "is_tracing", lambda: False)
_is_scripting = getattr(getattr(torch, "jit", None), "is_scripting", lambda: False)


def is_recording() -> bool:
    return bool(_is_exporting() or _is_tracing())


def move_like(x: Tensor, reference: Tensor) -> Tensor:
    """`x` on the device of `reference`, with its own dtype. In a traced or exported graph, it keeps following."""
    if not _is_scripting():
        for value in (x, reference):
            if not isinstance(value, (Tensor, torch.fx.Proxy)):
                raise TypeError(
                    f'td.move_like(x, reference) takes two tensors, not "{type(value).__name__}". '
                    "To move to a named device, or to move a module, use .to(device)"
                )
        if is_recording():
            return x.type_as(reference.new_empty(0, dtype=x.dtype))
    return x.to(reference.device)


def create(name: str, make: Callable[..., Tensor], reference: Tensor, args: Any, kwargs: dict[str, Any]) -> Tensor:
    """`make(*args, device=reference.device, **kwargs)`, on whatever device the reference has when the graph runs."""
    options = {key: value for key, value in kwargs.items() if value is not None}
    if "out" in options:
        return make(*args, **options)
    base = name.removesuffix("_like")
    known = base in (*_FILLED, *_WITH_OUT, *_FROM_DATA, *_OPERATORS, "full", "empty_permuted")
    if not known or options.pop("layout", torch.strided) != torch.strided or options.pop("pin_memory", False):
        return make(*args, device=reference.device, **kwargs)  # sparse, nested, quantized or pinned
    requires_grad, memory_format = options.pop("requires_grad", False), options.pop("memory_format", None)
    if base != name:
        args = _like(base, args, options)
    if base in _FROM_DATA:
        result = _from_data(base, make, reference, args, options)
    else:
        dtype = options.pop("dtype", None) or _default_dtype(base, args, options)
        if torch.compiler.is_dynamo_compiling():
            _keep_fresh_whole()  # Dynamo refuses an `out` that has yet to be resized
        result = _fresh(base, reference, args, options, dtype)
    if memory_format not in (None, torch.preserve_format):
        result = result.contiguous(memory_format=memory_format)
    return result.requires_grad_() if requires_grad else result


def _fresh(name: str, reference: Tensor, args: Any, options: dict[str, Any], dtype: torch.dtype) -> Any:
    if name == "full":
        size, value = [*args] + [options[key] for key in ("size", "fill_value") if key in options]
        return _full(reference, size, value, dtype)
    # For these two, `out=` would fix a size that export is to keep open.
    if name == "randn":
        return reference.new_empty(*args or [options["size"]], dtype=dtype).normal_(generator=options.get("generator"))
    if name == "randperm" and isinstance(count := args[0] if args else options["n"], torch.SymInt):
        keys = reference.new_empty(count, dtype=torch.int64).random_(generator=options.get("generator"))
        return keys.argsort().type_as(reference.new_empty(0, dtype=dtype))
    if name in _FILLED:
        return getattr(reference, f"new_{name}")(*args, **options, dtype=dtype)
    if name == "empty_permuted":
        size, order = [*args] + [options[key] for key in ("size", "physical_layout") if key in options]
        back = [list(order).index(dim) for dim in range(len(order))]
        return reference.new_empty([size[dim] for dim in order], dtype=dtype).permute(back)
    out = reference.new_empty(0, dtype=dtype)
    if name in _WITH_OUT:
        return getattr(torch.fft if name.endswith("fftfreq") else torch, name)(*args, **options, out=out)
    overload, parameters = _OPERATORS[name]
    values = list({**parameters, **dict(zip(parameters, args, strict=False)), **options}.values())
    operator = getattr(getattr(torch.ops.aten, name), overload)
    if not any(isinstance(value, Tensor) for value in values):
        return operator(*values, out=out)
    return _with_traced_sizes(operator, values, out)


@relying_on_torch("Tracing a factory")
def _with_traced_sizes(operator: Callable[..., Any], values: list[Any], out: Tensor) -> Any:
    """Under `jit.trace` a size is a tensor, which `torch.ops` freezes into a number. Wire it back in."""
    tracer: Any = torch._C
    sizes = {index: tracer._get_value_trace(value) for index, value in enumerate(values) if isinstance(value, Tensor)}
    result = operator(*_unrecorded(lambda: [int(v) if isinstance(v, Tensor) else v for v in values]), out=out)
    node = tracer._get_value_trace(result).node()
    for index, size in sizes.items():
        conversion = tracer._get_tracing_state().graph().create("aten::Int", [size], 1).insertBefore(node)
        node.replaceInput(index, conversion.output().setType(tracer.IntType.get()))
    return result


_keep_fresh_whole = keep_whole(_fresh)


def _like(name: str, args: Any, options: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments of `NAME` that do the work of `NAME_like`."""
    model, *rest = args or (options.pop("input"),)
    options.setdefault("dtype", model.dtype)
    if name == "randint":
        return (*rest, *(options.pop(key) for key in ("low", "high") if key in options), model.shape)
    return (model.shape, *rest)


def _full(reference: Tensor, size: Any, value: Any, dtype: torch.dtype) -> Tensor:
    # TorchScript cannot run a traced `new_full` whose value is a bool.
    return reference.new_full(size, int(value) if isinstance(value, bool) else value, dtype=dtype)


def _default_dtype(name: str, args: Any, options: dict[str, Any]) -> torch.dtype:
    if name == "full":
        return _dtype_of([args[1] if len(args) > 1 else options["fill_value"]])
    given = _dtype_of([*args, *options.values()]) if name in ("arange", "linspace", "logspace") else None
    if name in _INDICES or (name == "arange" and given in (torch.bool, torch.int64)):
        return torch.int64
    return given if given is not None and given.is_complex else torch.get_default_dtype()


def _dtype_of(numbers: list[Any]) -> torch.dtype:
    """The dtype that torch gives to these Python numbers, or to what a tracer has put in their place."""
    dtypes = [number.dtype for number in numbers if isinstance(number, Tensor)]
    if any(isinstance(number, complex) for number in numbers) or any(dtype.is_complex for dtype in dtypes):
        return torch.complex128 if torch.get_default_dtype() == torch.float64 else torch.complex64
    if any(isinstance(n, (float, torch.SymFloat)) for n in numbers) or any(d.is_floating_point for d in dtypes):
        return torch.get_default_dtype()
    return torch.bool if all(isinstance(number, bool) for number in numbers) else torch.int64


def _from_data(name: str, make: Any, reference: Tensor, args: Any, options: dict[str, Any]) -> Tensor:
    data = args[0] if args else next(options[key] for key in options if key not in ("dtype", "copy"))
    dtype = options.get("dtype")
    if name == "scalar_tensor":
        return _full(reference, (), data, dtype or torch.get_default_dtype())
    if isinstance(data, Tensor):
        moved = data.type_as(reference.new_empty(0, dtype=dtype or data.dtype))
        return moved.detach().clone() if name == "tensor" else moved.clone() if options.get("copy") else moved
    numbers = _flattened(data)
    if type(data) in (bool, int, float) or any(_may_vary(number) for number in numbers):
        return _stacked(data, reference, dtype or _dtype_of(numbers))
    # The data stays in the graph, on the host. The clone keeps in-place operations away from it.
    host = {} if name.startswith("from") else {"device": "cpu"}
    return move_like(_unrecorded(lambda: make(*args, **options, **host)), reference).clone()


def _may_vary(number: Any) -> bool:
    if torch.compiler.is_dynamo_compiling() and type(number) in (int, float):
        # Dynamo passes a symbolic size off as a plain number, and only newer versions will say which it is.
        is_static = getattr(torch.fx.experimental.symbolic_shapes, "has_static_value", None)
        return is_static is None or not is_static(number)
    return isinstance(number, (Tensor, torch.SymInt, torch.SymFloat))


def _flattened(data: Any) -> list[Any]:
    return [number for item in data for number in _flattened(item)] if isinstance(data, (list, tuple)) else [data]


def _stacked(data: Any, reference: Tensor, dtype: torch.dtype) -> Tensor:
    """Data that holds sizes, such as `[height, width]`, which must be read anew on each run."""
    if isinstance(data, (list, tuple)):
        return torch.stack([_stacked(item, reference, dtype) for item in data])
    if isinstance(data, Tensor):
        return data.detach().reshape(()).type_as(reference.new_empty(0, dtype=dtype))
    return _full(reference, (), data, dtype)


def _unrecorded(make: Callable[[], _T]) -> _T:
    """Hide a constant's making from `jit.trace`, which would record a move to "cpu"."""
    if not _is_tracing():
        return make()
    tracer: Any = torch._C
    with relying_on_torch("Tracing a factory"):
        state = tracer._get_tracing_state()
        tracer._set_tracing_state(None)
    try:
        return make()
    finally:
        tracer._set_tracing_state(state)
