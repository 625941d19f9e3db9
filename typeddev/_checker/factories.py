"""Tensors made from Python data, from files, by legacy constructors, and by typeddev's own functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typeddev import _codes
from typeddev._checker import calls, contracts, devices, faults, library, meeting, opaques, places, ranks, specs
from typeddev._checker.devices import CPU, CUDA
from typeddev._checker.report import Note
from typeddev._checker.tensors import LEGACY_TYPE
from typeddev._checker.values import (
    DTYPE,
    NONE,
    OTHER,
    UNKNOWN,
    Args,
    Const,
    Device,
    Number,
    Opaque,
    Parameter,
    Partial,
    Ref,
    Seq,
    Tensor,
    Value,
    as_tensor,
    plain,
)
from typeddev._rules import table
from typeddev._rules.model import Role

if TYPE_CHECKING:
    from typeddev._checker.run import Run


@library.models("torch.tensor", "torch.as_tensor", "torch.asarray")
def _from_data(run: Run, name: str, args: Args) -> Value:
    data = plain(args.get(0, "data") or args.get(None, "obj") or UNKNOWN)
    shape = ranks.of_data(data)
    home = places.requested(run, args, args.get(2 if name == "torch.as_tensor" else None, "device"))
    if home is None:
        tensor = as_tensor(data)
        # `torch.tensor` of a tensor warns, so there an argument of unknown type is presumably none.
        if (
            isinstance(data, Opaque)
            and name == "torch.tensor"
            and not (data.is_tensor or devices.may_be_gpu(data.where))
        ):
            tensor = None
        if tensor and run.default_device is CPU and not run.device_contexts:
            return tensor if not isinstance(data, Opaque) or data.is_tensor else tensor.at(None, None)
        home = places.by_default(run, args, name) if not tensor or run.default_device is not CPU else Tensor(None)
    return shape.at(home.where, home.origin)


@library.models("torch.from_numpy", "torch.frombuffer")
def _from_numpy(run: Run, name: str, args: Args) -> Value:
    home = places.requested(run, args, args.keywords.get("device"))
    origin = home.origin if home else run.origin(args.node, "comes from NumPy at {place}", is_default=True)
    return Tensor(home.where if home else CPU, 1, origin, loose=True)


@library.models("torch.Tensor")
@library.models_family(LEGACY_TYPE.pattern)
def _legacy(run: Run, name: str, args: Args) -> Value:
    data = plain(args.values[0]) if args.values else NONE
    if name == "torch.Tensor" and (alias := as_tensor(data)) and (not isinstance(data, Opaque) or data.is_tensor):
        return alias
    where = CUDA if ".cuda." in name else CPU
    if args.keywords or (name == "torch.Tensor" and run.state["default"] is not UNKNOWN and not _has_default(run)):
        return Tensor(None, 1)
    rank = len(args.values) if isinstance(data, (Const, Number)) and args.values else ranks.of_data(data).rank
    origin = run.origin(args.node, "is made at {place} by a legacy constructor", is_default=where is CPU)
    made = Tensor(where, max(rank, 1), origin, lone=ranks.of_data(data).lone or ranks.of_sizes(args.values).lone)
    if isinstance(data, Tensor) and data.rank and meeting.clash(run, args.node, f'"{name}"', made, data):
        return UNKNOWN
    return made


def _has_default(run: Run) -> bool:
    default = run.state["default"]
    return isinstance(default, Device) and default.where is not None


@library.models("torch.nn.Transformer.generate_square_subsequent_mask")
def _causal_mask(run: Run, name: str, args: Args) -> Value:
    home = places.requested(run, args, args.get(1, "device")) or places.by_default(run, args, name)
    return home.ranked(2)


@library.models("torch.promote_types", "torch.result_type", "torch.get_default_dtype", "torch.get_autocast_dtype")
def _dtype(run: Run, name: str, args: Args) -> Value:
    return DTYPE


@library.models("torch.nn.Parameter", "torch.nn.Buffer")
def _parameter(run: Run, name: str, args: Args) -> Value:
    tensor = as_tensor(args.get(0, "data") or UNKNOWN) or Tensor(None)
    return Parameter(tensor, is_buffer=name.endswith("Buffer"))


@library.models("torch.autograd.Variable")
def _variable(run: Run, name: str, args: Args) -> Value:
    return as_tensor(args.get(0, "data") or UNKNOWN) or UNKNOWN


@library.models("torch.load", "safetensors.torch.load_file")
def _load(run: Run, name: str, args: Args) -> Value:
    """Without a location, each tensor goes where it was saved from."""
    location = args.get(1, "map_location" if name == "torch.load" else "device")
    if location is None and name == "torch.load":
        if run.is_at_root and not args.more_keywords:
            note = Note('Pass "map_location=", or use typeddev.load')
            faults.report(run, args.node, _codes.REQUIRED, '"torch.load" is called without a device', [note])
        return opaques.fresh(run, args.node, "loaded", 'result of "torch.load"')
    location = plain(location or Const("cpu"))
    where = places.named(location) if isinstance(location, (Const, Device, Opaque)) and location is not NONE else None
    return Opaque("loaded", where, run.origin(args.node, "is loaded at {place}")) if where else UNKNOWN


@library.models("typeddev.load")
def _own_load(run: Run, name: str, args: Args) -> Value:
    if not _has_device(run, name, args):
        return UNKNOWN
    return _load(run, "torch.load", Args(args.node, [OTHER, Device(places.named(args.keywords["device"]))]))


@library.models("typeddev.init")
def _init(run: Run, name: str, args: Args) -> Value:
    where = places.named(args.keywords["device"]) if _has_device(run, name, args) else None
    return Partial(Ref("<build on>"), Args(args.node, [args.get(0, "cls") or UNKNOWN, Device(where)]))


@library.models("<build on>")
def _build_on(run: Run, name: str, args: Args) -> Value:
    cls, device, *rest = args.values
    assert isinstance(device, Device)
    run.device_contexts.append(device)
    try:
        return calls.call(run, cls, args.having(rest))
    finally:
        run.device_contexts.pop()


@library.models("typeddev.move_like")
def _move_like(run: Run, name: str, args: Args) -> Value:
    tensor, reference = as_tensor(args.get(0, "x") or UNKNOWN), as_tensor(args.get(1, "reference") or UNKNOWN)
    if not tensor or not reference:
        return UNKNOWN
    opaques.note_device_read(run, reference.where)
    return tensor.at(reference.where, run.origin(args.node, "is moved there at {place}"))


@library.models("typeddev.assert_device")
def _assert_device(run: Run, name: str, args: Args) -> Value:
    value, wanted = args.get(0, "x") or UNKNOWN, args.get(1, "device") or UNKNOWN
    tensor = as_tensor(value)
    if tensor is None:
        return value
    if isinstance(wanted, Ref) or wanted is UNKNOWN:
        where = specs.device_argument(run, args.node)
    else:
        where = places.named(wanted)
    asserted = Tensor(where, 0, run.origin(args.node, "is asserted at {place}"))
    if devices.differ(tensor.where, where):
        meeting.clash(run, args.node, "", tensor, asserted, "A tensor on {0} is asserted to be on {1}")
    result = tensor.at(where, asserted.origin) if where else tensor
    contracts.narrow_argument(run, args.node, result)
    return result


@library.models("typeddev.assert_same_device")
def _assert_same(run: Run, name: str, args: Args) -> Value:
    values = [plain(value) for value in args.all()]
    flat = [member for value in values for member in (value.items.members if isinstance(value, Seq) else (value,))]
    if operands := [(Role.SAME, tensor) for value in flat if (tensor := as_tensor(value))]:
        meeting.meet(run, args.node, '"assert_same_device"', operands)
    return UNKNOWN


@library.models_family(r"typeddev\.[a-z_0-9]+")
def _own_factory(run: Run, name: str, args: Args) -> Value:
    """Each is torch's of the same name, with a required device. The strict tier also offers torch's other functions."""
    verb = name.partition(".")[2]
    if verb in library.OWN_NAMES:
        return OTHER
    operation = table.operation(f"torch.{verb}")
    takes_device = operation and any(p.role is Role.DEVICE for o in operation.overloads for p in o.params)
    if (takes_device or verb == "from_numpy") and not _has_device(run, name, args):
        return Tensor(None)
    return calls.call(run, library.reference(f"torch.{verb}"), args)


def _has_device(run: Run, name: str, args: Args) -> bool:
    device = args.keywords.get("device")
    if device is NONE or (device is None and not args.more_keywords):
        if not run.frame.depth:
            message = f'"device" is required by "{name.rpartition(".")[2]}"'
            note = Note('Pass a device, such as device="cpu", or a tensor to follow')
            faults.report(run, args.node, _codes.REQUIRED, message, [note], always=True, is_type_error=True)
        return False
    return device is not None
