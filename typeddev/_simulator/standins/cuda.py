"""`torch.cuda`. Its Python layer stays, over stand-ins for the C++ functions beneath."""

from __future__ import annotations

import functools
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from typeddev._simulator.core import events, limits, memory
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.patching import Patches
from typeddev._simulator.standins import streams
from typeddev._simulator.standins.accelerator import constant, current, free_and_total, ledger, select, waiting
from typeddev._simulator.watching.guarding import Guard, Policy

__tracebackhide__ = True

_NEEDS_THE_DRIVER = re.compile(r"_cuda_(getCurrent\w+Handle|\w+WorkspaceSize|cudaCachingAllocator_raw_\w+)")


@dataclass(frozen=True)
class DeviceProperties:
    """The sizes are an A100's, so that programs choose bfloat16 and TF32 as they would on a recent GPU."""

    uuid: uuid.UUID
    pci_bus_id: int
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
    clock_rate: int = 1_410_000  # kHz
    memory_clock_rate: int = 1_593_000
    memory_bus_width: int = 5120
    pci_device_id: int = 0
    pci_domain_id: int = 0
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    gcnArchName: str = "typeddev simulated GPU"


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
        "_cuda_getDeviceCount": lambda: machines[-1].gpus if machines else 0,
        "_cuda_getDevice": current,
        "_cuda_setDevice": select,
        "_cuda_synchronize": waiting("torch.cuda.synchronize"),
        "_cuda_canDeviceAccessPeer": lambda one, other: one != other,
        "_cuda_getArchFlags": constant("sm_80"),
        "_cuda_hasPrimaryContext": lambda index: machines[-1].used,
        "_cuda_memoryStats": lambda index: ledger(index).statistics(),
        "_cuda_resetPeakMemoryStats": lambda index: ledger(index).reset_peak(),
        "_cuda_resetAccumulatedMemoryStats": lambda index: ledger(index).reset_accumulated(),
        "_cuda_hostMemoryStats": dict,
        "_cuda_memorySnapshot": lambda *args: {"segments": [], "device_traces": []},
        "_cuda_getAllocatorBackend": constant("native"),
        "_cuda_getMemoryFraction": constant(1.0),
        "_cuda_get_cudnn_benchmark_limit": constant(10),
        "_cuda_tunableop_is_enabled": constant(False),
        "_cuda_getCurrentRawStream": constant(0),
        "_cuda_set_sync_debug_mode": sync_debug.set,
        "_cuda_get_sync_debug_mode": lambda: sync_debug.POLICIES.index(sync_debug.syncs),
    }
    without_effect = """
        _cuda_emptyCache
        _cuda_ipc_collect _cuda_sleep _cuda_setMemoryFraction _cuda_clearCublasWorkspaces _host_emptyCache
        _cuda_resetPeakHostMemoryStats _cuda_resetAccumulatedHostMemoryStats _cuda_record_memory_history
        _cuda_record_memory_history_legacy _cuda_cudaCachingAllocator_set_allocator_settings
        _cuda_cudaCachingAllocator_enable _cuda_set_cudnn_benchmark_limit
        _cuda_tunableop_enable _cuda_tunableop_tuning_enable
    """
    for name, standin in {**native, **{name: constant(None) for name in without_effect.split()}}.items():
        patches.set(torch._C, name, standin)

    patches.set(torch._C, "__getattr__", _refuse_missing)
    for name in filter(_NEEDS_THE_DRIVER.fullmatch, list(vars(torch._C))):  # only a CUDA build has them
        patches.set(torch._C, name, limits.refusing(f'"torch._C.{name}"'))
    for name in ("clear_plan_cache", "get_plan_cache_size", "get_plan_cache_max_size", "set_plan_cache_max_size"):
        patches.set(torch, f"_cufft_{name}", constant(0))
    for name in ("size", "max_size"):  # these took the functions above when torch was imported
        patches.replace("torch.backends.cuda.cuFFTPlanCache", name, 0)
    for setting in ("blas", "linalg"):
        _keep_preference(patches, f"_{setting}_preferred_backend")
    patches.set(torch.cuda, "MemPool", limits.refusing_class("MemPool", "A CUDA memory pool"))
    patches.wrap("torch.autograd.profiler.profile", "__init__", _profile_the_cpu)

    runtime = SimpleNamespace(
        cudaMemGetInfo=free_and_total,
        cudaProfilerStart=constant(0),
        cudaProfilerStop=constant(0),
        cudaHostRegister=constant(0),
        cudaHostUnregister=constant(0),
        cudaGetErrorString=constant("no error"),
        cudaError=SimpleNamespace(success=0),
    )
    for name, value in {
        "_initialized": True,
        "default_generators": (),
        "_cached_device_count": None,
        "_cudart": runtime,
        "_exchange_device": select,
        "_maybe_exchange_device": select,
        "_nvml_based_avail": constant(False),
        "_get_device_properties": lambda index: DeviceProperties(uuid.UUID(int=index), pci_bus_id=index),
        "device_memory_used": lambda device=None: torch.cuda.memory_allocated(device),
    }.items():
        patches.set(torch.cuda, name, value)
    for name in ("memory_usage", "utilization", "temperature", "power_draw", "clock_rate"):
        patches.set(torch.cuda, name, functools.partial(_refuse_sensor, name))
    marks = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")
    patches.set("torch.cuda.nvtx", "_nvtx", SimpleNamespace(**{name: constant(0) for name in marks}))

    patches.set(torch.version, "cuda", torch.version.cuda or "12.8")
    patches.set(torch.backends.cuda, "is_built", constant(True))
    cudnn = getattr(torch.backends.cudnn, "m", torch.backends.cudnn)  # the module behind the one with properties
    patches.set(cudnn, "is_available", constant(True))
    patches.set(cudnn, "version", constant(91000))
    patches.set(cudnn, "is_acceptable", constant(False))  # or recurrent layers would repack their weights for it
    streams.install_cuda(patches)


def hide(patches: Patches) -> None:
    """Make any build of torch answer as one without CUDA does."""
    patches.remove(torch._C, "_cuda_getDeviceCount")
    for name in ("_has_cuda", "_has_cudnn"):
        patches.set(torch._C, name, False)
    patches.set(torch.cuda, "_initialized", False)
    patches.set(torch.version, "cuda", None)
    if torch.distributed.is_available():
        patches.set(torch.distributed.distributed_c10d, "_NCCL_AVAILABLE", False)


def _keep_preference(patches: Patches, setting: str) -> None:
    """Let the program prefer one of CUDA's libraries.

    A CPU build refuses to prefer a library that it was not built with.
    """
    chosen: dict[str, Any] = {}
    patches.wrap(torch._C, f"_set{setting}", lambda _, library: chosen.update(library=library))
    patches.wrap(torch._C, f"_get{setting}", lambda original: chosen.get("library", original()))


def _refuse_missing(name: str) -> None:
    if name.startswith("_cuda_"):
        limits.refuse(f'"torch._C.{name}"', limits.SKIP_IT, limits.MissingError)
    raise AttributeError(f"module 'torch._C' has no attribute {name!r}")


def _profile_the_cpu(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """Profile the CPU, where the work is done.

    Asked for CUDA's times, the profiler would print an error for each operation.
    """
    if kwargs.pop("use_cuda", False) or kwargs.get("use_device") == "cuda":
        kwargs.update(use_device=None, use_cpu=True)
    original(*args, **kwargs)


def _refuse_sensor(name: str, device: object = None) -> None:
    limits.refuse(f'"torch.cuda.{name}", which reads a hardware sensor,', "Leave it out of simulated runs")
