"""The words with which torch opens each device error, so that `pytest.raises(match=...)` works on both."""

from __future__ import annotations

from collections import Counter
from typing import Any

import torch

from typeddev._rules.backends import Backend
from typeddev._rules.judge import Call, Clash
from typeddev._rules.model import Role
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.op import Op
from typeddev._simulator.core.tags import is_gpu

_SAME_DEVICE = "Expected all tensors to be on the same device"
_NO_KERNEL = "Could not run 'aten::{base}' with arguments from the 'CUDA' backend"
_RECURRENT = (
    "Input and {kind} tensors are not at the same device, found input tensor at {first} and {kind} tensor at {odd}"
)

# By ATen's name, or by that and the parameter at fault.
_PARTICULAR = {
    "masked_fill": "expected self and mask to be on the same device, but got mask on {mask} and self on {first}",
    "searchsorted sorter": "torch.searchsorted(): sorter and boundary tensors should have same device type",
    "quantile": "quantile() q tensor must be on the same device as the input tensor",
    "nanquantile": "nanquantile() q tensor must be on the same device as the input tensor",
    "inner": "Expected tensor to have {first_type} DeviceType, but got tensor with {odd_type} DeviceType",
    "take_along_dim": "Expected tensor to have {first} Device, but got tensor with {odd} Device",
    "scaled_dot_product_attention": "Expected query, key, and value to have the same device type",
    "scaled_dot_product_attention attn_mask": f"{_SAME_DEVICE}, but got attn_bias is on {{actual}}",
    **dict.fromkeys(("meshgrid", "cartesian_prod"), "meshgrid expects all tensors to have the same device"),
    "cholesky_solve": "Expected b and A to be on the same device, but found b on {first} and A on {odd} instead.",
    "stft": "stft input and window must be on the same device but got self on {first} and window on {odd}",
    "istft": "istft input and window must be on the same device but got self on {first} and window on {odd}",
    "gradient": "gradient expected each tensor to be on the same device, but got devices {first} and {odd}!",
    "linalg_multi_dot": "multi_dot(): all tensors must be on the same device",
    "block_diag": "torch.block_diag: input tensors must all be on the same device",
    "tensor_split": "tensor_split expected tensor_indices_or_sections to be on cpu, but it's on {actual}",
    "_pack_padded_sequence": "'lengths' argument should be a 1D CPU int64 tensor, but got 1D {actual} Long tensor",
    "apply": "apply_ is only implemented on CPU tensors",
    "map": "map_ is only implemented on CPU tensors",
    "map2": "map2_ is only implemented on CPU tensors",
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _RECURRENT),
}


def two_devices(common: str, other: str) -> str:
    return f"{_SAME_DEVICE}, but found at least two devices, {common} and {other}!"


def misplaced(name: str, device: str, others: str) -> str:
    return f"{_SAME_DEVICE}, but got {name} is on {device}, different from other tensors on {others}"


def wrong_generator(device: str, found: str) -> str:
    return f"Expected a '{device.partition(':')[0]}' device type for generator but found '{found.partition(':')[0]}'"


def wrong_index(device: str) -> str:
    return f"indices should be either on cpu or on the same device as the indexed tensor ({device})"


def no_numpy(device: str) -> str:
    return (
        f"can't convert {device} device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory first."
    )


def headline(op: Op, call: Call, clash: Clash) -> str:
    param, actual = clash.slot.param, clash.slot.operand.device
    if param.role is Role.GENERATOR:
        return wrong_generator(clash.expected, actual)
    if param.role is Role.INDEX:
        return wrong_index(clash.expected)
    backend = machines[-1].backend
    if clash.error == "NotImplementedError":
        return _NO_KERNEL.format(base=op.base)
    bound = [slot for slot in call.slots if slot.param.role not in (Role.NUMBER, Role.FREE, Role.GENERATOR)]
    first = bound[0].operand.device
    odd = next((slot for slot in bound if slot.operand.device != first), clash.slot)
    base = op.base.removesuffix("_")
    if base == "masked_fill" and len(bound) == 3 and first == "cpu":
        return "masked_fill_: Expected inputs to be on same device"
    if base == "addcmul" and param is bound[0].param and actual == "cpu" and not clash.slot.operand.rank:
        return "CPU Scalar support for self argument is not supported when calling addcmul on CUDA tensors."
    if template := _PARTICULAR.get(f"{base} {param.name}") or _PARTICULAR.get(base):
        return template.format(
            **{slot.param.name: slot.operand.device for slot in bound},
            actual=actual,
            first=first,
            first_type=first.partition(":")[0],
            odd=odd.operand.device,
            odd_type=odd.operand.device.partition(":")[0],
            kind="hidden" if odd.param.name == "hx" else "parameter",
        )
    if param.role is Role.CPU:
        return f'Expected "{param.name}" to be on the CPU, but it is on {actual}'
    if any(p.role in (Role.CPU_SCALAR, Role.ANY_SCALAR) for p in call.overload.params) or clash.other is None:
        return two_devices(clash.expected, actual)
    if base == "embedding":  # it is `index_select` on the weight
        weight, index = sorted(bound[:2], key=lambda slot: slot.param.name != "weight")
        text = misplaced("index", index.operand.device, weight.operand.device)
    else:
        text = misplaced(odd.param.name, odd.operand.device, first)
    if "unplaced" in backend.messages:
        text = f"{backend.messages['unplaced'].text}\n{text}"
    if base.startswith("conv") and first.partition(":")[0] != odd.operand.device.partition(":")[0]:
        # Torch says one or the other, depending on the backend that it picks.
        types = f"Input type ({_type(bound[0].value, first)}) and {odd.param.name} type "
        types += f"({_type(odd.value, odd.operand.device)}) should be the same"
        return f"{types}\n{text}" if first == "cpu" else f"{text}\n{types}"
    return text


def no_kernel(backend: Backend, operator: str) -> str:
    return backend.messages["kernel"].text.format(operator=operator, commit=torch.version.git_version)


def _type(tensor: Any, device: str) -> str:
    return legacy_name(tensor.type(), device)


def legacy_name(cpu_name: str, device: str) -> str:
    """Turn "torch.FloatTensor" into "torch.cuda.FloatTensor" if `device` is a GPU."""
    return cpu_name.replace("torch.", f"torch.{device.partition(':')[0]}.", 1) if is_gpu(device) else cpu_name


def operands(call: Call) -> list[tuple[str, Any]]:
    seen: Counter[str] = Counter()
    named = []
    for param, _, value in call.slots:
        if param.role is not Role.NUMBER:
            named.append((f"{param.name}[{seen[param.name]}]" if param.many else param.name, value))
            seen[param.name] += 1
    return named
