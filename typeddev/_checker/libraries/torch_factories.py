"""Tensors made from Python data, from files, and by legacy constructors."""

from __future__ import annotations

from typeddev import _codes
from typeddev._checker.domain import lattice, qualnames
from typeddev._checker.domain.devices import CPU, UnknownDevice, unknown
from typeddev._checker.domain.dimensions import BATCH, NONSCALAR, Rank
from typeddev._checker.domain.lattice import Alternative
from typeddev._checker.domain.origins import LOADED
from typeddev._checker.domain.values import (
    DTYPE,
    NONE,
    NUMBER,
    UNKNOWN,
    Args,
    Array,
    Const,
    DeviceValue,
    Number,
    Parameter,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Remark
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects, unseen, untyped
from typeddev._checker.pytorch import dtypes, placement, ranks
from typeddev._checker.pytorch.moves import LEGACY_TYPE
from typeddev._checker.report import Note
from typeddev._rules.model import Role

MODELS = Models()
_MAY_BE_TENSOR = "is made from data that may or may not be a tensor"


@MODELS.functions("torch.tensor", "torch.as_tensor", "torch.asarray")
def _from_data(run: Run, name: str, args: Args) -> Value:
    data = unwrap(args.get(0, "data") or args.get(None, "obj") or UNKNOWN)
    home = placement.requested(run, args, args.get(2 if name == "torch.as_tensor" else None, "device"))
    if home is None:
        tensor = as_tensor(data)
        # `torch.tensor` of a tensor warns, so there an argument of unknown type is presumably none.
        if (
            name == "torch.tensor"
            and isinstance(data, Untyped)
            and not (data.is_tensor or lattice.may_be_gpu(data.device))
        ):
            home = placement.by_default(run, args, name)
            options = (*lattice.alternatives(home.device, home.origin), Alternative(unknown(_MAY_BE_TENSOR)))
            home = Tensor(lattice.union(options))
        elif tensor and run.default_device is CPU and not run.device_contexts:
            is_tensor = not isinstance(data, Untyped) or data.is_tensor
            home = tensor if is_tensor else Tensor(unknown(_MAY_BE_TENSOR))
            if untyped.may_be_no_tensor(data) and home.device is not CPU:
                home = effects.perhaps_moved(home, _MAY_BE_TENSOR)
        else:
            home = (
                placement.by_default(run, args, name)
                if not tensor or run.default_device is not CPU
                else Tensor(unknown())
            )
    asked = dtypes.of_argument(args.get(1 if name == "torch.as_tensor" else None, "dtype"))
    dtype = asked or (data.dtype if isinstance(data, (Array, Tensor)) and not args.more_keywords else DTYPE)
    rank = home.rank if isinstance(data, Untyped) and home.device is data.device else ranks.of_data(data)
    made = Tensor(home.device, rank._replace(may_be_number=False), home.origin, dtype)
    if asked or getattr(data, "device", None) is not made.device:
        dtypes.check(run, args.node, f'"{name}"', made)
    return made


@MODELS.functions("torch.from_numpy", "torch.frombuffer")
def _from_numpy(run: Run, name: str, args: Args) -> Value:
    home = placement.requested(run, args, args.keywords.get("device"))
    origin = home.origin if home else run.origin(args.node, "comes from NumPy at {place}", is_default=True)
    data = unwrap(args.get(0) or UNKNOWN)
    rank, dtype = (ranks.of_data(data), data.dtype) if isinstance(data, Array) else (BATCH, DTYPE)
    return Tensor(home.device if home else CPU, rank, origin, dtype)


@MODELS.functions("torch.Tensor")
@MODELS.family(LEGACY_TYPE.pattern)
def _legacy(run: Run, name: str, args: Args) -> Value:
    data = unwrap(args.values[0]) if args.values else NONE
    if name == "torch.Tensor" and (alias := as_tensor(data)) and (not isinstance(data, Untyped) or data.is_tensor):
        return alias
    default = run.state["default"]
    if (asked := args.keywords.get("device")) and ".cuda." not in name and ".sparse." not in name:
        message = f'"{name}" makes tensors on {{1}} alone, and is given {{0}}'
        fixed = run.origin(args.node, "is made at {place} by a legacy constructor", is_default=True)
        fixed = fixed._replace(remedy='Use "torch.tensor" or "torch.empty", which take any device')
        require.same_device(run, args.node, message, Tensor(placement.named(run, asked)), Tensor(CPU, origin=fixed))
    if (
        args.keywords
        or ".sparse." in name
        or (name == "torch.Tensor" and isinstance(getattr(default, "device", unknown()), UnknownDevice))
    ):
        return Tensor(unknown("is made by a legacy constructor whose device is not known"), NONSCALAR)
    device = run.current_gpu if ".cuda." in name else CPU
    run.gpus_named += device is not CPU
    rank = ranks.of_sizes(args.values) if isinstance(data, (Const, Number)) and args.values else ranks.of_data(data)
    origin = run.origin(args.node, "is made at {place} by a legacy constructor", is_default=device is CPU)
    dtype = qualnames.dtype("float64") if name.endswith(".DoubleTensor") else DTYPE
    made = Tensor(device, Rank(max(rank.least, 1), is_lone=rank.is_lone), origin, dtype)
    if isinstance(data, Tensor) and data.rank.least:
        return made if require.same_device(run, args.node, f'"{name}" mixes {{0}} and {{1}}', made, data) else FAILED
    return made


@MODELS.functions(*(f"torch.sparse_{layout}_tensor" for layout in ("coo", "csr", "csc", "bsr", "bsc", "compressed")))
def _sparse(run: Run, name: str, args: Args) -> Value | None:
    """Model a sparse tensor's constructor.

    Without a device it is beside its values, and indices that are tensors must be there too.
    """
    if home := placement.requested(run, args, args.keywords.get("device")):
        return home.shaped(BATCH)
    count = 1 if name.endswith("coo_tensor") else 2
    if (values := args.get(count, "values")) is None:
        return None
    home = as_tensor(values) or placement.by_default(run, args, name)
    indices = [*args.values[:count], *(value for key, value in args.keywords.items() if key.endswith("indices"))]
    operands = [Operand(Role.SAME, each) for each in (home, *filter(None, map(as_tensor, indices)))]
    return require.common_device(run, args.node, f'"{name}"', operands).shaped(BATCH)


@MODELS.functions("torch.nn.Transformer.generate_square_subsequent_mask")
def _causal_mask(run: Run, name: str, args: Args) -> Value:
    home = placement.requested(run, args, args.get(1, "device")) or placement.by_default(run, args, name)
    return home.ranked(2)


@MODELS.functions("torch.promote_types", "torch.result_type", "torch.get_default_dtype", "torch.get_autocast_dtype")
def _dtype(run: Run, name: str, args: Args) -> Value:
    return DTYPE


@MODELS.functions("torch.nn.Parameter", "torch.nn.Buffer")
def _parameter(run: Run, name: str, args: Args) -> Value:
    tensor = as_tensor(args.get(0, "data") or UNKNOWN) or Tensor(unknown())
    tensor = tensor.shaped(tensor.rank._replace(is_flat=tensor.rank.is_scalar))  # its `.data` may be replaced
    return Parameter(tensor, is_buffer=name.endswith("Buffer"))


@MODELS.functions("torch.autograd.Variable")
def _variable(run: Run, name: str, args: Args) -> Value:
    return as_tensor(args.get(0, "data") or UNKNOWN) or UNKNOWN


@MODELS.functions("torch.load", "safetensors.torch.load_file")
def load(run: Run, name: str, args: Args) -> Value:
    """Model the loading of a checkpoint. Without a location, each tensor goes where it was saved from."""
    location = args.get(1, "map_location" if name == "torch.load" else "device")
    if location is None and name == "torch.load":
        if run.is_at_root and not args.more_keywords:
            note = Note('Pass "map_location=", or use typeddev.load')
            require.remark(run, args.node, '"torch.load" is called without a device', Remark(_codes.REQUIRED, (note,)))
        loaded = untyped.fresh(run, args.node, "loaded", 'result of "torch.load"')
        for each in lattice.inferred(loaded.device):
            each.is_saved = not args.more_keywords
        return loaded
    location = unwrap(location or Const("cpu"))
    if not isinstance(location, (Const, DeviceValue, Untyped)) or location is NONE:
        unseen.call_back(run, args)
        return UNKNOWN
    device = placement.named(run, location)
    return UNKNOWN if isinstance(device, UnknownDevice) else Untyped("loaded", device, run.origin(args.node, LOADED))


@MODELS.functions("torch.finfo", "torch.iinfo")
def _limits(run: Run, name: str, args: Args) -> Value:
    """Model `finfo` and `iinfo`, each of whose attributes is a number."""
    return NUMBER
