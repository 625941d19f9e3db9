"""NCCL, carried by gloo. The group still calls itself NCCL, and refuses CPU tensors as NCCL does."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from typeddev._simulator.core.mismatches import report
from typeddev._simulator.core.op import tensors_in
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.core.tags import CPU, device_of

__tracebackhide__ = True

_COLLECTIVES = """
    allreduce allreduce_coalesced broadcast reduce allgather _allgather_base allgather_coalesced all_gather_single
    allgather_into_tensor_coalesced gather scatter reduce_scatter _reduce_scatter_base reduce_scatter_single
    reduce_scatter_tensor_coalesced alltoall alltoall_base all_to_all_single send recv recv_anysource
"""


def _is_gpu_only(group: Any) -> bool:
    config = dist.distributed_c10d._world.pg_backend_config.get(group, "")
    return "nccl" in config and "cpu:" not in config


def _check(group: Any, values: Any, action: str) -> None:
    if _is_gpu_only(group):
        for tensor in tensors_in(values):
            if device_of(tensor) == CPU:
                report("No backend type associated with device type cpu", action, [("tensor", tensor)])


def _new_group(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    c10d: Any = dist.distributed_c10d
    call = inspect.signature(original).bind(*args, **kwargs)
    backend = call.arguments["backend"]
    config = str(c10d.BackendConfig(backend))
    if "nccl" in config:
        call.arguments.update(backend=c10d.Backend("gloo"), backend_options=None)
    call.arguments["device_id"] = None
    group, store = original(*call.args, **call.kwargs)
    if "nccl" in config and group in c10d._world.pg_map:
        c10d._world.pg_map[group] = backend, c10d._world.pg_map[group][1]
        c10d._world.pg_backend_config[group] = config
    return group, store


def _collective(name: str) -> Callable[..., Any]:
    def run(original: Callable[..., Any], group: Any, *args: Any, **kwargs: Any) -> Any:
        _check(group, (args, [*kwargs.values()]), f"The collective {name}")
        options = args[-1] if args else None
        if hasattr(options, "reduceOp") and _is_gpu_only(group) and args[-1].reduceOp == dist.ReduceOp.AVG:
            return _average(original, group, *args, **kwargs)
        return original(group, *args, **kwargs)

    return run


def _average(original: Callable[..., Any], group: Any, *args: Any, **kwargs: Any) -> Any:
    """Older versions of gloo can only sum. Every reduction takes its outputs first and its options last."""
    outputs, options = args[0], args[-1]
    options.reduceOp = dist.ReduceOp.SUM
    try:
        work = original(group, *args, **kwargs)
    finally:
        options.reduceOp = dist.ReduceOp.AVG
    if work is not None:
        work.wait()
    with torch._C.DisableTorchFunction():
        for output in tensors_in(outputs):
            output.data.div_(group.size(), rounding_mode=None if output.is_floating_point() else "trunc")
    # Not gloo's own work, which may copy the sums into the outputs again each time that it is waited for.
    finished: torch.futures.Future[Any] = torch.futures.Future()
    finished.set_result(list(tensors_in(outputs)))
    return torch._C._distributed_c10d._create_work_from_future(finished)  # type: ignore[attr-defined]


def _barrier(original: Callable[..., Any], group: Any, *args: Any, **kwargs: Any) -> Any:
    for options in (*args, *kwargs.values()):
        if isinstance(options, dist.distributed_c10d.BarrierOptions):
            options.device, options.device_ids = torch.device(CPU), []
    return original(group, *args, **kwargs)


def _on_parameters(original: Callable[..., Any], group: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
    _check(group, tensors, "DistributedDataParallel")
    return original(group, tensors, *args, **kwargs)


def _draw_shards_plainly(patches: Patches, module: ModuleType) -> None:
    """A DTensor gives each shard its own offset into CUDA's random stream. The CPU's stream has no offsets."""
    tracker = module.OffsetBasedRNGTracker
    patches.set(module, "_rng_tracker", None)
    patches.set(tracker, "__init__", lambda *args, **kwargs: None)
    patches.set(tracker, "distribute_region_enabled", False)
    patches.set(tracker, "_distribute_region", lambda *args, **kwargs: contextlib.nullcontext())


class _NcclGroup:
    """Programs name it to pass options, which gloo has no use for."""

    Options = SimpleNamespace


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
    for name in _COLLECTIVES.split():
        patches.wrap(group, name, _collective(name))
    patches.wrap(group, "barrier", _barrier)
    real_types = vars(group)["_device_types"].__get__
    patches.set(
        group, "_device_types", property(lambda it: [torch.device("cuda")] if _is_gpu_only(it) else real_types(it))
    )
    patches.wrap(dist, "_verify_params_across_processes", _on_parameters)
    patches.wrap(dist, "_broadcast_coalesced", _on_parameters)
    patches.after_import("torch.distributed.tensor._random", functools.partial(_draw_shards_plainly, patches))
    patches.set("torch.cuda.nccl", "version", lambda: (2, 27, 0))
