"""NCCL, carried by gloo. The group still calls itself NCCL, and takes and refuses what NCCL does."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU
from typeddev._simulator.handlers import nccl
from typeddev._simulator.standins import collectives

__tracebackhide__ = True

_UNSET = -(2**31)  # in NCCL's configuration


def _new_group(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    c10d: Any = dist.distributed_c10d
    call = inspect.signature(original).bind(*args, **kwargs)
    backend = call.arguments["backend"]
    config = str(c10d.BackendConfig(backend))
    if "nccl" in config:
        call.arguments.update(backend=c10d.Backend("gloo"), backend_options=None)
    device, call.arguments["device_id"] = call.arguments.get("device_id"), None
    if device is None and dist.is_initialized():
        device = nccl.bound_devices.get(dist.group.WORLD)
    group, store = original(*call.args, **call.kwargs)
    if "nccl" in config and group in c10d._world.pg_map:
        c10d._world.pg_map[group] = backend, c10d._world.pg_map[group][1]
        c10d._world.pg_backend_config[group] = config
        if device is not None:
            nccl.bound_devices[group] = str(device)
    return group, store


def _barrier(original: Callable[..., Any], group: Any, *args: Any, **kwargs: Any) -> Any:
    for options in (*args, *kwargs.values()):
        if isinstance(options, dist.distributed_c10d.BarrierOptions):
            options.device, options.device_ids = torch.device(CPU), []
    return original(group, *args, **kwargs)


def _on_parameters(original: Callable[..., Any], group: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        if nccl.takes(group, tensors):
            # Each bucket of tensors is a collective of its own, so a model may span several GPUs.
            for tensor in tensors:
                nccl.check_devices(group, [tensor], "DistributedDataParallel")
    return original(group, tensors, *args, **kwargs)


def _draw_shards_plainly(patches: Patches, module: ModuleType) -> None:
    """Let a DTensor draw its shards without offsets.

    A DTensor gives each shard its own offset into CUDA's random stream. The CPU's stream has no offsets.
    """
    tracker = module.OffsetBasedRNGTracker
    patches.set(module, "_rng_tracker", None)
    patches.set(tracker, "__init__", lambda *args, **kwargs: None)
    patches.set(tracker, "distribute_region_enabled", False)
    patches.set(tracker, "_distribute_region", lambda *args, **kwargs: contextlib.nullcontext())


class _NcclOptions:
    """Programs tune NCCL through these, which gloo has no use for."""

    def __init__(self, is_high_priority_stream: bool = False) -> None:
        self.is_high_priority_stream = is_high_priority_stream
        settings = ("blocking", "cga_cluster_size", "min_ctas", "max_ctas", "split_share")
        self.config = SimpleNamespace(net_name=None, **dict.fromkeys(settings, _UNSET))


class _NcclGroup:
    Options = _NcclOptions


def install(patches: Patches) -> None:
    if not dist.is_available():
        return
    c10d, group = dist.distributed_c10d, dist.ProcessGroup
    patches.set(c10d, "_NCCL_AVAILABLE", True)
    patches.set(
        c10d, "default_pg_nccl_timeout", getattr(c10d, "default_pg_nccl_timeout", None) or dist.default_pg_timeout
    )
    patches.wrap(c10d, "_new_process_group_helper", _new_group)
    if not hasattr(dist, "ProcessGroupNCCL"):
        patches.set(dist, "ProcessGroupNCCL", _NcclGroup)
        patches.set(c10d, "ProcessGroupNCCL", _NcclGroup)
    collectives.install(patches)
    patches.wrap(group, "barrier", _barrier)
    real_types = vars(group)["_device_types"].__get__
    patches.set(
        group, "_device_types", property(lambda it: [torch.device("cuda")] if nccl.is_gpu_only(it) else real_types(it))
    )
    patches.wrap(dist, "_verify_params_across_processes", _on_parameters)
    patches.wrap(dist, "_broadcast_coalesced", _on_parameters)
    patches.after_import("torch.distributed.tensor._random", functools.partial(_draw_shards_plainly, patches))
    patches.set("torch.cuda.nccl", "version", lambda: (2, 27, 0))
