"""Programs ask which fused attention kernels the GPU would accept, before they choose a path."""

from __future__ import annotations

import torch

from typeddev._simulator.core.patching import Patches
from typeddev._simulator.handlers import attention


def install(patches: Patches) -> None:
    patches.set(torch._C, "_is_flash_attention_available", lambda: True)
    patches.set(torch._C, "_can_use_flash_attention", attention.can_use_flash)
    patches.set(torch._C, "_can_use_mem_efficient_attention", attention.can_use_efficient)
    patches.set(torch._C, "_can_use_cudnn_attention", lambda params, debug=False: False)
