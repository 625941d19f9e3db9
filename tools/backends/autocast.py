"""MPS's autocast lists. aten/src/ATen/autocast_mode.cpp registers them in every build of torch, Linux's too."""

import mmap
import re
from pathlib import Path

import torch

# `CastPolicy` in ATen/autocast_mode.h.
POLICIES = ("lower_precision_fp", "fp32", "fp32_set_opt_dtype", "fp32_append_dtype", "promote")
# The dispatcher knows the operators, but only the wrapper's symbol gives the policy. MPS is device type 13.
WRAPPER = re.compile(rb"WrapFunction_ILNS0_10CastPolicyE(\d)ELN3c1010DeviceTypeE13E\w*?4_ops\d+(\w+?)4callE")


def autocast_policies() -> dict[str, str]:
    with (Path(torch.__file__).parent / "lib/libtorch_cpu.so").open("rb") as file:
        wrappers = WRAPPER.findall(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    policies = {name.decode(): POLICIES[int(policy)] for policy, name in wrappers}
    operators = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastMPS")
    return {name: policies[name.removeprefix("aten::").replace(".", "_")] for name in sorted(operators)}
