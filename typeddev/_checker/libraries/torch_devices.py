"""torch's functions that name devices, ask for them, and set the default and the current one."""

from __future__ import annotations

from typeddev._checker.domain import devices
from typeddev._checker.domain.devices import CPU, CUDA, Evidence, InferredDevice, concrete, unknown
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    DEVICE_TEST,
    FALSE,
    NONE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    Instance,
    Ref,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import untyped
from typeddev._checker.pytorch import placement
from typeddev._checker.pytorch.moves import LEGACY_TYPE

MODELS = Models()


@MODELS.functions("torch.device")
def _device(run: Run, name: str, args: Args) -> Value:
    first, index = args.get(0, "type") or args.get(None, "device") or NONE, args.get(1, "index")
    device = placement.named(run, first)
    if type(first) is Untyped and first.names_device:
        device = untyped.held_still(run, device)
    if index and (kind := devices.kind(device)) in ("cuda", "xpu"):
        device = placement.gpu(run, index, kind)
    placement.note_choice(run, args.node, device)
    is_unindexed = constant(first) == "cuda" and not index
    return DeviceValue(CUDA if is_unindexed else device)  # it names the GPU that is current when it is used


@MODELS.functions("typeddev.cpu", "typeddev.mps", "typeddev.meta", "typeddev.cuda", "typeddev.xpu")
def _own_device(run: Run, name: str, args: Args) -> Value:
    kind = name.rpartition(".")[2]
    device = placement.gpu(run, args.get(0, "index"), kind) if kind in ("cuda", "xpu") else concrete(kind)
    placement.note_choice(run, args.node, device)
    return DeviceValue(device)


@MODELS.functions(
    "torch.cuda.is_available",
    "torch.accelerator.is_available",
    "torch.mps.is_available",
    "torch.backends.mps.is_available",
    "torch.backends.mps.is_built",
)
def _is_available(run: Run, name: str, args: Args) -> Value:
    """Model a test for a GPU. The question is always what happens on a machine that has one kind of GPU."""
    run.become_program()
    run.check.asked_backend = True
    return TRUE if name.split(".")[-2] in ("accelerator", run.check.backend) else FALSE


@MODELS.functions("torch.onnx.is_in_onnx_export", "transformers.utils.is_torch_fx_proxy")
def _is_exporting(run: Run, name: str, args: Args) -> Value:
    """Model a test for being exported or traced. An export or a symbolic trace is usually run on the CPU."""
    return DEVICE_TEST


@MODELS.functions("torch.cuda.current_device")
def _current(run: Run, name: str, args: Args) -> Value:
    return DeviceValue(run.current_gpu)


@MODELS.functions("torch.cuda.set_device", "torch.accelerator.set_device_index")
def _set_current(run: Run, name: str, args: Args) -> Value:
    run.heap.write(run.state, "current", DeviceValue(placement.gpu(run, args.get(0, "device"))))
    return NONE


@MODELS.functions("torch.cuda.device", "torch.cuda.device_of")
def _current_within(run: Run, name: str, args: Args) -> Value:
    switch = Instance(None, "CurrentGpu")
    given = unwrap(args.get(0, "device") or UNKNOWN)
    switch.attrs["current"] = DeviceValue(
        placement.gpu(run, DeviceValue(given.device) if isinstance(given, Tensor) else given)
    )
    return switch


@MODELS.functions("torch.accelerator.current_accelerator", "torch.accelerator.current_device_index")
def _accelerator(run: Run, name: str, args: Args) -> Value:
    run.become_program()
    return DeviceValue(InferredDevice("the accelerator", Evidence.PICKED, holds_tensor=True))


@MODELS.functions("torch.cuda.device_count", "torch.accelerator.device_count", "torch.distributed.get_rank")
def _count(run: Run, name: str, args: Args) -> Value:
    if name == "torch.cuda.device_count":
        run.check.asked_backend = True
        return NUMBER if run.check.backend == "cuda" else Const(0)
    return NUMBER


@MODELS.functions("torch.get_default_device")
def _get_default(run: Run, name: str, args: Args) -> Value:
    return DeviceValue(run.default_device if run.is_program else unknown("is on the default device, which may be any"))


@MODELS.functions("torch.set_default_device")
def _set_default(run: Run, name: str, args: Args) -> Value:
    value = args.get(0, "device") or NONE
    run.heap.write(run.state, "default", DeviceValue(CPU if value is NONE else placement.named(run, value)))
    return NONE


@MODELS.functions("torch.set_default_tensor_type")
def _set_default_type(run: Run, name: str, args: Args) -> Value:
    value = args.get(0, "t") or UNKNOWN
    match = LEGACY_TYPE.fullmatch(value.name if isinstance(value, Ref) else str(constant(value)))
    if match and not match[1]:
        run.heap.write(run.state, "default", DeviceValue(CPU))
    else:  # it moves the legacy constructors too, so nothing is sure
        run.forget_default_device()
    return NONE


@MODELS.functions("torch.Generator", "torch.manual_seed", "torch.random.manual_seed")
def _generator(run: Run, name: str, args: Args) -> Value:
    home = placement.requested(run, args, args.get(0, "device")) if name == "torch.Generator" else None
    home = home or Tensor(CPU, origin=run.origin(args.node, "is a generator made at {place} without a device"))
    return _generator_on(run, name, home)


@MODELS.examples(r"torch\.(_C\.)?Generator")
def _generator_on(run: Run, name: str, home: Tensor) -> Value:
    generator = Instance(None, "Generator")
    generator.attrs.update({"<on>": home, "device": DeviceValue(home.device)})
    return generator


@MODELS.methods("Generator")
def _generator_method(run: Run, generator: Instance, name: str, args: Args) -> Value:
    if name == "get_state":
        return Tensor(CPU, NONSCALAR, run.origin(args.node, "is a generator's state, taken at {place}"))
    if name == "set_state" and (state := as_tensor(args.get(0, "new_state") or UNKNOWN)):
        require.on_cpu(run, args.node, '"set_state"', state)
    return generator if name in ("manual_seed", "set_state", "clone_state", "graphsafe_get_state") else NUMBER
