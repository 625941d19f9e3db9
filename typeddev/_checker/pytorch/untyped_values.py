"""The attributes and methods of a value that may be a tensor, a module, or anything else."""

from __future__ import annotations

from typeddev._checker.domain import lattice
from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU, Evidence, InferredDevice
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    ALL_ON,
    DTYPE,
    ESCAPED,
    FALSE,
    NONE,
    NUMBER,
    TEXT,
    UNKNOWN,
    Args,
    DeviceValue,
    Instance,
    Opaque,
    Parameter,
    Seq,
    Shape,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    not_none,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import caches, effects, module_tree, unseen, untyped
from typeddev._checker.objects.untyped import HAS_UNKNOWN_KEYS
from typeddev._checker.pytorch import moves, placement, tensors
from typeddev._checker.source.syntax import Located
from typeddev._rules import table
from typeddev._rules.model import Role

# Tensor methods that other common objects have too, so that calling one proves nothing.
_PYTHON = """add split values indices copy get index count pop sort format update
select apply new mode resize dequantize map filter"""
_NUMPY = """all any argmax argmin argsort clip conj cumprod cumsum diagonal dot flatten item max mean min nonzero prod
ravel repeat reshape round squeeze std sum swapaxes take tolist trace transpose var view abs median sub mul div pow
clone log exp sqrt norm rename unique diff eq ne lt gt le ge quantile normalize T real imag"""
_MODULE = "to cuda cpu xpu float double half bfloat16 type requires_grad_ share_memory_ register_hook backward"
_SHARED_WITH_PYTHON = frozenset(_PYTHON.split())
_SHARED_WITH_NUMPY = frozenset(_NUMPY.split())
_SHARED_WITH_MODULES = frozenset(_MODULE.split())
_MODULES_OWN = "parameters named_parameters buffers named_buffers eval train state_dict zero_grad load_state_dict"
_OF_MODULES = frozenset(_MODULES_OWN.split())


def attribute(run: Run, value: Untyped, name: str) -> Value:
    if name in value.parts:
        return untyped.part(value, name, name)
    device = value.device
    if name == "device":
        # A configuration has a `.device` too, and is no tensor.
        if value.is_tensor or value.is_module or device is CPU:
            return tensors.device_of(run, device)
        own = InferredDevice(f'"{value.name}.device"', holds_tensor=True)
        own.parent = device
        is_given = lattice.evidence(device) is Evidence.OUTSIDE and not getattr(device, "parent", None)
        own.extent = (
            None if device.is_plural else device.extent or (run.check.extent if is_given or value.owner else None)
        )
        if isinstance(device, InferredDevice):
            own.annotation_site = device.annotation_site
        untyped.note_device_read(run, own)
        if isinstance(device, InferredDevice):
            device.evidence = max(device.evidence, own.evidence)
        if run.is_program and (not run.frame.depth or type(value) is Opaque or lattice.evidence(device)):
            own.evidence = Evidence.PICKED
        value.parts[name] = named = DeviceValue(own)
        return named
    if type(value) is Opaque and name != "dtype":
        return untyped.part(value, name, f"{value.name}.{name}", True)
    if name in ("shape", "ndim"):
        untyped.mark_as_array(value)
        return Shape(1) if name == "shape" else NUMBER
    if name in placement.KIND_TESTS:
        untyped.mark_as_tensor(value)
        untyped.note_device_read(run, device)
        return placement.is_of_kind(run, device, {placement.KIND_TESTS[name]})
    if name in ("data", "T", "mT", "real", "imag", "grad") and value.is_tensor:
        return value
    if name == "dtype":
        return DTYPE
    if value.is_module and name in ("weight", "bias") and lattice.is_exact(device) and ESCAPED not in value.parts:
        return Tensor(device, NONSCALAR, value.origin)
    part = untyped.part(value, name, f"{value.name}.{name}", True)
    if value.cls and isinstance(part, Untyped):
        _apply_annotation(part, _annotation_of(run, value.cls, name))
    if value.is_module and name == "weight" and isinstance(part, Untyped):  # in torch's layers, it moves with them
        untyped.mark_as_tensor(part)
        for own in lattice.inferred(part.device):
            own.parent = device
    return part


def store(run: Run, holder: Untyped, name: str, value: Value, node: Located) -> None:
    """Hold a new part to a module of unknown class, whose default signature holds only while it is on one device."""
    held = not_none(value)
    if holder.is_module and (isinstance(held, Parameter) or getattr(held, "is_module", False)):
        message = f'"{holder.name}" is on {{0}}, and its new "{name}" on {{1}}'
        operands = (Operand(Role.SAME, each) for each in unseen.reached([Tensor(holder.device, NONSCALAR), held]))
        require.presume(run, node, message, "Move the new part to the module's device", operands, is_lasting=True)
    if isinstance(held, Instance):
        effects.escape(run, value)


def _state_of(module: Untyped) -> Tensor:
    """Give any one of an untyped module's parameters."""
    for device in lattice.inferred(module.device):
        device.holds_tensor = True
    return Tensor(module.device, NONSCALAR, module.origin)


def _annotation_of(run: Run, cls: Class, name: str) -> Annotation:
    """Return the annotation of a field, or of a property's result."""
    info = run.symbols.info(method) if (method := cls.method(name)) else None
    if info and info.binding == "property":
        return info.annotations.get("return", ANY)
    return run.symbols.field(cls, name) if name in cls.fields else ANY


def _apply_annotation(field: Untyped, annotation: Annotation) -> None:
    annotation = annotation.parts[0] if annotation.form is Form.OPTIONAL else annotation
    if annotation.form is Form.TENSOR:
        untyped.mark_as_tensor(field)
    elif annotation.form is Form.INSTANCE:
        field.cls = annotation.cls


def call_method(run: Run, value: Untyped, name: str, args: Args) -> Value:
    if type(value) is Opaque:
        return unseen.call_opaque(run, value, args, name)
    if name in _SHARED_WITH_MODULES and not value.used_as_tensor:
        return moves.of_untyped(run, value, name, args)
    if name in _OF_MODULES:
        value.is_module = True
        if name.removeprefix("named_") in ("parameters", "buffers"):
            state = _state_of(value)
            return Seq((Seq((TEXT, state), True, "tuple") if name.startswith("named_") else state,), False, "")
        if name == "load_state_dict" and (args.more_keywords or (args.get(2, "assign") or FALSE) is not FALSE):
            effects.escape(run, value)
        return value if name in ("eval", "train") else UNKNOWN
    is_declared = ALL_ON in value.parts and HAS_UNKNOWN_KEYS not in value.parts
    if is_declared and name == "keys" and not args.all():
        return Seq((Opaque("key"),), False, "")
    if name not in _SHARED_WITH_PYTHON or value.used_as_tensor or (is_declared and name == "split"):
        if table.operation(f"Tensor.{name}") and not value.is_module:
            return _as_tensor_method(run, value, name, args)
    elif name == "values" and not args.values:
        return Seq((untyped.entry(value),), False, "")
    if name == "items" and not args.values:
        return Seq(
            (Seq(((Opaque if is_declared else Untyped)("key"), untyped.entry(value)), True, "tuple"),), False, ""
        )
    if name in ("get", "pop") and args.values:
        return caches.read(value, args.values[0]) or untyped.entry(value, constant(args.values[0]))
    if name in ("update", "append", "extend", "insert", "setdefault"):
        run.heap.write(value.parts, HAS_UNKNOWN_KEYS, UNKNOWN)
    if name == "register_parameter" and (whole := module_tree.whole_of(value)):
        effects.escape(run, whole)  # it may replace any of that module's parameters
    callee = attribute(run, value, name)
    if not isinstance(callee, Untyped):
        return unseen.call(run, args, name, value)
    if name == "forward" or (value.is_module and name == "generate"):
        callee.is_module = True
    is_trusted = untyped.DECLARED_ANY in value.parts and not (value.is_module or table.operation(f"Tensor.{name}"))
    called = value if name == "forward" and value.is_module else callee
    result = unseen.call_untyped(run, called, args, NONE if is_trusted else value)
    if isinstance(result, Untyped) and isinstance(result.device, InferredDevice) and not result.device.parent:
        untyped.follow(result, Args(args.node, [value]))
    return result


def _as_tensor_method(run: Run, value: Untyped, name: str, args: Args) -> Value:
    takes_dim = "dim" in args.keywords or "keepdim" in args.keywords
    is_shared = name in _SHARED_WITH_NUMPY and not takes_dim and not value.is_tensor
    is_shared = is_shared and not lattice.may_be_gpu(value.device)
    (untyped.mark_as_array if is_shared else untyped.mark_as_tensor)(value)
    tensor = as_tensor(value)
    assert tensor
    result = tensors.call_method(run, tensor, name, args)
    return (
        Untyped(value.name, result.device, result.origin)
        if is_shared and isinstance(result, Tensor) and result.device is value.device
        else result
    )
