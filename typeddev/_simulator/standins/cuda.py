"""`torch.cuda` and `torch.accelerator`. Their Python layers stay, over stand-ins for the C++ functions beneath."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from typeddev._simulator.core import events, limits, memory
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.watching.guarding import Guard, Policy

__tracebackhide__ = True


@dataclass(frozen=True)
class DeviceProperties:
    """The sizes are an A100's, so that programs choose bfloat16 and TF32 as they would on a recent GPU."""

    uuid: uuid.UUID
    name: str = "typeddev simulated GPU"
    major: int = 8
    minor: int = 0
    total_memory: int = memory.CAPACITY
    multi_processor_count: int = 108
    max_threads_per_multi_processor: int = 2048
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 49152
    shared_memory_per_block_optin: int = 166912
    shared_memory_per_multiprocessor: int = 167936
    L2_cache_size: int = 40 * 2**20
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    gcnArchName: str = "typeddev simulated GPU"


def _current() -> int:
    return int(machines[-1].gpu()[5:])


def _select(index: int) -> int:
    """Make `index` current, unless it is negative, and return the one that was."""
    if index < 0:
        return -1
    machine = machines[-1]
    machine.gpu(index)
    previous, machine.selection.index = machine.selection.index, index
    return previous


def _ledger(index: int) -> memory.Ledger:
    return memory.ledgers[machines[-1].gpu(index)]


def _free_and_total(index: int) -> tuple[int, int]:
    return memory.CAPACITY - _ledger(index).current, memory.CAPACITY


def _constant(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _waiting(action: str) -> Callable[..., None]:
    return lambda *args: events.publish_wait(action)


class _SyncDebugMode(Guard):
    POLICIES: tuple[Policy, ...] = ("allow", "warn", "error")

    def set(self, level: int) -> None:
        self.syncs = self.POLICIES[level]
        listeners = events.this_thread.listeners
        listeners[:] = [listener for listener in listeners if listener is not self] + ([self] if level else [])

    def notice(self, event: events.Event) -> None:
        if event.inputs or event.outputs:  # torch does not count an explicit `synchronize`
            super().notice(event)

    def _object(self, policy: str, message: str) -> None:
        super()._object(policy, f"called a synchronizing CUDA operation\n{message}")


def install(patches: Patches) -> None:
    sync_debug = _SyncDebugMode("allow", "allow")
    patches.callback(sync_debug.set, 0)
    native: dict[str, Callable[..., Any]] = {
        "_get_accelerator": _constant(torch.device("cuda")),
        "_accelerator_getAccelerator": _constant(torch.device("cuda")),
        "_accelerator_deviceCount": lambda: machines[-1].gpus,
        "_accelerator_getDeviceIndex": _current,
        "_accelerator_setDeviceIndex": _select,
        "_accelerator_exchangeDevice": _select,
        "_accelerator_maybeExchangeDevice": _select,
        "_accelerator_synchronizeDevice": _waiting("torch.accelerator.synchronize"),
        "_accelerator_isAllocatorInitialized": _constant(True),
        "_accelerator_getDeviceStats": lambda index: _ledger(index).statistics(),
        "_accelerator_resetPeakStats": lambda index: _ledger(index).reset_peak(),
        "_accelerator_resetAccumulatedStats": lambda index: _ledger(index).reset_accumulated(),
        "_accelerator_getMemoryInfo": _free_and_total,
        "_cuda_getDeviceCount": lambda: machines[-1].gpus if machines else 0,
        "_cuda_getDevice": _current,
        "_cuda_setDevice": _select,
        "_cuda_synchronize": _waiting("torch.cuda.synchronize"),
        "_cuda_canDeviceAccessPeer": lambda one, other: one != other,
        "_cuda_getArchFlags": _constant("sm_80"),
        "_cuda_hasPrimaryContext": lambda index: machines[-1].used,
        "_cuda_memoryStats": lambda index: _ledger(index).statistics(),
        "_cuda_resetPeakMemoryStats": lambda index: _ledger(index).reset_peak(),
        "_cuda_resetAccumulatedMemoryStats": lambda index: _ledger(index).reset_accumulated(),
        "_cuda_hostMemoryStats": dict,
        "_cuda_memorySnapshot": lambda *args: {"segments": [], "device_traces": []},
        "_cuda_getAllocatorBackend": _constant("native"),
        "_cuda_getMemoryFraction": _constant(1.0),
        "_cuda_get_cudnn_benchmark_limit": _constant(10),
        "_cuda_getCurrentRawStream": _constant(0),
        "_cuda_set_sync_debug_mode": sync_debug.set,
        "_cuda_get_sync_debug_mode": lambda: sync_debug.POLICIES.index(sync_debug.syncs),
    }
    without_effect = """
        _accelerator_emptyCache _accelerator_emptyHostCache _accelerator_setAllocatorSettings _cuda_emptyCache
        _cuda_ipc_collect _cuda_sleep _cuda_setMemoryFraction _cuda_clearCublasWorkspaces _host_emptyCache
        _cuda_resetPeakHostMemoryStats _cuda_resetAccumulatedHostMemoryStats _cuda_record_memory_history
        _cuda_record_memory_history_legacy _cuda_cudaCachingAllocator_set_allocator_settings
        _cuda_cudaCachingAllocator_enable _cuda_set_cudnn_benchmark_limit
    """
    for name, standin in {**native, **{name: _constant(None) for name in without_effect.split()}}.items():
        patches.set(torch._C, name, standin)

    patches.set(torch._C, "__getattr__", _refuse_missing)
    for name in ("clear_plan_cache", "get_plan_cache_size", "get_plan_cache_max_size", "set_plan_cache_max_size"):
        patches.set(torch, f"_cufft_{name}", _constant(0))
    patches.set(torch.cuda, "MemPool", limits.refusing_class("MemPool", "A CUDA memory pool"))
    patches.wrap(torch.autograd.profiler.profile, "__init__", _profile_the_cpu)

    runtime = SimpleNamespace(
        cudaMemGetInfo=_free_and_total,
        cudaProfilerStart=_constant(0),
        cudaProfilerStop=_constant(0),
        cudaError=SimpleNamespace(success=0),
    )
    for name, value in {
        "_initialized": True,
        "_cudart": runtime,
        "_exchange_device": _select,
        "_maybe_exchange_device": _select,
        "_nvml_based_avail": _constant(False),
        "_get_device_properties": lambda index: DeviceProperties(uuid.UUID(int=index)),
        "device_memory_used": lambda device=None: torch.cuda.memory_allocated(device),
    }.items():
        patches.set(torch.cuda, name, value)
    for name in ("memory_usage", "utilization", "temperature", "power_draw", "clock_rate"):
        patches.set(torch.cuda, name, functools.partial(_refuse_sensor, name))
    marks = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")
    patches.set(torch.cuda.nvtx, "_nvtx", SimpleNamespace(**{name: _constant(0) for name in marks}))

    patches.set(torch.version, "cuda", torch.version.cuda or "12.8")
    patches.set(torch.backends.cuda, "is_built", _constant(True))
    cudnn = getattr(torch.backends.cudnn, "m", torch.backends.cudnn)  # the module behind the one with properties
    patches.set(cudnn, "is_available", _constant(True))
    patches.set(cudnn, "version", _constant(91000))
    patches.set(cudnn, "is_acceptable", _constant(False))  # or recurrent layers would repack their weights for it
    # A simulated machine has one kind of accelerator.
    patches.set(torch.backends.mps, "is_available", _constant(False))

    if hasattr(torch.get_device_module, "cache_clear"):
        torch.get_device_module.cache_clear()
        patches.callback(torch.get_device_module.cache_clear)


def _refuse_missing(name: str) -> None:
    if name.startswith("_cuda_"):
        limits.refuse(f'"torch._C.{name}"', limits.SKIP_IT, limits.MissingError)
    raise AttributeError(f"module 'torch._C' has no attribute {name!r}")


def _profile_the_cpu(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """That is where the work is done. Asked for CUDA's times, the profiler would print an error for each operation."""
    if kwargs.pop("use_cuda", False) or kwargs.get("use_device") == "cuda":
        kwargs.update(use_device=None, use_cpu=True)
    original(*args, **kwargs)


def _refuse_sensor(name: str, device: object = None) -> None:
    limits.refuse(f'"torch.cuda.{name}", which reads a hardware sensor,', "Leave it out of simulated runs")
