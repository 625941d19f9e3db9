"""Devices as values: what names one, what `device=` asks for, and the default."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from typeddev import _codes
from typeddev._checker import devices, faults, library, meeting
from typeddev._checker.devices import CPU, CUDA, Fixed, Symbol, Where
from typeddev._checker.report import Note
from typeddev._checker.values import (
    NONE,
    NUMBER,
    OTHER,
    TRUE,
    Args,
    Const,
    Device,
    Instance,
    Located,
    Number,
    Opaque,
    Ref,
    Tensor,
    Value,
    constant,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

_MEANT_FOR_CPU = re.compile(r"cpu|host|offload|stor", re.IGNORECASE)


def named(value: Value) -> Where:
    """The device that a value names, when it is used as one."""
    value = plain(value)
    if isinstance(value, Device):
        where = value.where
        return devices.fixed(where.kind) if value.is_kind and isinstance(where, Fixed) and where.kind else where
    if isinstance(value, Tensor):
        return value.where
    if isinstance(value, Const):
        return devices.parse(value.value) if isinstance(value.value, str) else gpu(value)
    if isinstance(value, Number):
        return gpu(value)
    if isinstance(value, Opaque):
        if isinstance(value.where, Symbol) and not value.where.solid and not _MEANT_FOR_CPU.search(value.name):
            value.where.name = f'"{value.name}"'
            meeting.heat(value.where)
        return value.where
    return None


def gpu(index: Value | None, kind: str = "cuda") -> Where:
    """The GPU with this index. None means the current one."""
    index = plain(index) if index else NONE
    if isinstance(index, Const) and type(index.value) is int:
        return devices.fixed(f"{kind}:{index.value}") if index.value >= 0 else None
    if isinstance(index, Number) and index.gpu:
        return index.gpu
    where = named(index) if isinstance(index, Device) or isinstance(constant(index), str) else None
    return where if isinstance(where, Fixed) and where.is_gpu else devices.fixed(kind)


def requested(run: Run, args: Args, device: Value | None) -> Tensor | None:
    """A tensor on the device that a call asks for; None if it asks for none."""
    if device is None:
        return Tensor(None) if args.more_keywords else None
    if device is NONE:
        return None
    where = named(device)
    note_hard_coding(run, args.node, where)
    return Tensor(where, 0, run.origin(args.node, "is made at {place}"))


def by_default(run: Run, args: Args, name: str, curable: bool = True) -> Tensor:
    if curable and run.is_at_root and not run.device_contexts:
        note = Note('Pass "device=", or use the factory of the same name in typeddev')
        faults.report(run, args.node, _codes.REQUIRED, f'"{name}" is called without a device', [note])
    where = run.default_device
    why = "is made at {place} without a device" if where is CPU else "is made at {place} on the default device"
    return Tensor(where, 0, run.origin(args.node, why, True, curable and "device" not in args.keywords))


def note_hard_coding(run: Run, call: Located, where: Where) -> None:
    if not (isinstance(where, Fixed) and where.is_gpu and run.is_at_root and isinstance(call, ast.Call)):
        return
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    is_literal = any(isinstance(a, ast.Constant) and devices.parse(str(a.value)) is where for a in arguments)
    if is_literal or (isinstance(call.func, ast.Attribute) and call.func.attr == where.kind):
        unit, function = run.frame.scope.unit, run.frame.function
        if not re.search(r"is_available|is_cuda|device_count", unit.source(function.node) if function else unit.text):
            note = Note('Take the device as an argument, or follow a tensor\'s ".device"')
            faults.report(run, call, _codes.HARD_CODED, f"{devices.describe(where)} is hard-coded", [note])


def check_generator(run: Run, node: Located, what: str, generator: Instance, made: Tensor) -> None:
    """A generator must be of the result's device type, whatever its index."""
    home = generator.attrs.get("<on>")
    if isinstance(home, Tensor):
        where = devices.fixed(home.where.kind) if isinstance(home.where, Fixed) and home.where.kind else home.where
        meeting.clash(run, node, what, made, home.at(where, home.origin), what + " runs on {0} with a generator on {1}")


@library.models("torch.device")
def _device(run: Run, name: str, args: Args) -> Value:
    first, index = args.get(0, "type") or args.get(None, "device") or NONE, args.get(1, "index")
    where = named(first)
    if index and isinstance(where, Fixed) and where.kind in ("cuda", "xpu"):
        where = gpu(index, where.kind)
    note_hard_coding(run, args.node, where)
    return Device(where)


@library.models("typeddev.cpu", "typeddev.mps", "typeddev.meta", "typeddev.cuda", "typeddev.xpu")
def _own_device(run: Run, name: str, args: Args) -> Value:
    kind = name.rpartition(".")[2]
    where = gpu(args.get(0, "index"), kind) if kind in ("cuda", "xpu") else devices.fixed(kind)
    note_hard_coding(run, args.node, where)
    return Device(where)


@library.models("torch.cuda.is_available", "torch.accelerator.is_available")
def _is_available(run: Run, name: str, args: Args) -> Value:
    """The question is always what happens on a machine that has a GPU."""
    return TRUE


@library.models("torch.cuda.current_device")
def _current(run: Run, name: str, args: Args) -> Value:
    return Device(CUDA)


@library.models("torch.accelerator.current_accelerator", "torch.accelerator.current_device_index")
def _accelerator(run: Run, name: str, args: Args) -> Value:
    return Device(Symbol("the accelerator", hot=True, solid=True))


@library.models("torch.cuda.device_count", "torch.accelerator.device_count", "torch.distributed.get_rank")
def _count(run: Run, name: str, args: Args) -> Value:
    return NUMBER


@library.models("torch.get_default_device")
def _get_default(run: Run, name: str, args: Args) -> Value:
    return Device(run.default_device if run.deep else None)


@library.models("torch.set_default_device", "torch.set_default_tensor_type")
def _set_default(run: Run, name: str, args: Args) -> Value:
    value = args.get(0, "device") or NONE
    if name.endswith("type"):
        is_cpu = (isinstance(value, Ref) and "cuda" not in value.name) or "cuda" not in str(
            getattr(value, "value", "cuda")
        )
        where: Where = CPU if is_cpu else None  # it moves legacy constructors too, so nothing is sure
    else:
        where = CPU if value is NONE else named(value)
    run.heap.write(run.state, "default", Device(where))
    return OTHER


@library.models("torch.Generator", "torch.manual_seed", "torch.random.manual_seed")
def _generator(run: Run, name: str, args: Args) -> Value:
    generator = Instance(None, "Generator")
    home = requested(run, args, args.get(0, "device")) if name == "torch.Generator" else None
    home = home or Tensor(CPU, 0, run.origin(args.node, "is a generator made at {place} without a device"))
    generator.attrs.update({"<on>": home, "device": Device(home.where)})
    return generator


@library.models_methods("Generator")
def _generator_method(run: Run, generator: Instance, name: str, args: Args) -> Value:
    if name == "get_state":
        return Tensor(CPU, 1, run.origin(args.node, "is a generator's state, taken at {place}"))
    state = plain(args.get(0, "new_state") or NONE)
    if name == "set_state" and isinstance(state, Tensor):
        meeting.need_cpu(run, args.node, '"set_state"', state)
    return generator if name in ("manual_seed", "set_state") else NUMBER
