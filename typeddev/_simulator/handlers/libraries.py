"""The limits of cuFFT and cuDNN, which the CPU's kernels do not have."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import Args, Handler, Kwargs, Op, argument, named_tensors, tensors_in
from typeddev._simulator.core.tags import tag_of
from typeddev._simulator.handlers import general

__tracebackhide__ = True


def _is_on_cuda(tensor: Tensor) -> bool:
    return tag_of(tensor).device.startswith("cuda")


def _transform(op: Op, args: Args, kwargs: Kwargs) -> Any:
    result, input = general.run(op, args, kwargs), argument(args, kwargs, 0, "input")
    if input.dtype in (torch.float16, torch.complex32) and _is_on_cuda(input) and result.numel():
        sizes = _signal_sizes(op.base, args, kwargs, result)
        if any(size & (size - 1) for size in sizes):
            headline = (
                "cuFFT only supports dimensions whose sizes are powers of two when computing in half precision, "
                f"but got a signal size of{sizes}"
            )
            report(headline, op.name, named_tensors(args, kwargs))
    return result


def _signal_sizes(base: str, args: Args, kwargs: Kwargs, result: Tensor) -> list[int]:
    """List the sizes of an FFT's signal.

    A one-sided result is shorter than its signal, whose sizes are then those asked for, or else the input's.
    """
    asked, dims = argument(args, kwargs, 1, "s", kwargs.get("n")), argument(args, kwargs, 2, "dim")
    asked = [asked] if isinstance(asked, int) else asked
    if dims is None:
        dims = range(-{"t": 1, "2": 2, "n": len(asked) if asked else result.dim()}[base[-1]], 0)
    dims = [dims] if isinstance(dims, int) else dims
    if not base.startswith(("fft_rfft", "fft_ihfft")):
        return [result.size(dim) for dim in dims]
    input = argument(args, kwargs, 0, "input")
    return [size if size != -1 else input.size(dim) for dim, size in zip(dims, asked or [-1] * len(dims), strict=True)]


def _recur(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle a recurrent layer. Outside training, cuDNN keeps nothing for the backward pass of a recurrent layer."""
    results = general.run(op, args, kwargs)
    is_packed = len(args) > 3 and not isinstance(args[3], bool)
    is_training = argument(args, kwargs, 6 + is_packed, "train")
    if not is_training and torch.backends.cudnn.enabled and _is_on_cuda(results[0]) and results[0].is_floating_point():

        def refuse(_: Tensor) -> None:
            report("cudnn RNN backward can only be called in training mode", f"The backward pass of {op.name}", [])

        for result in tensors_in(results):
            if result.requires_grad:
                result.register_hook(refuse)  # type: ignore[no-untyped-call]
    return results


_TRANSFORMS = (f"fft_{kind}fft{axes}" for kind in ("", "i", "r", "ir", "h", "ih") for axes in ("", "2", "n"))
HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_TRANSFORMS, _transform),
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _recur),
}
