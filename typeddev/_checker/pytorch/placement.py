"""Devices as values: what names one, what `device=` asks for, the default, and tests of them."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection

from typeddev import _codes
from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.conditions import Fact
from typeddev._checker.domain.devices import (
    CPU,
    CUDA,
    AbstractDevice,
    DeviceVariable,
    InferredDevice,
    UnknownDevice,
    concrete,
    unknown,
)
from typeddev._checker.domain.values import (
    DEVICE_TEST,
    FALSE,
    NONE,
    TRUE,
    Args,
    Const,
    DeviceTest,
    DeviceValue,
    Instance,
    Maybe,
    Number,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Remark, Rule
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import untyped
from typeddev._checker.report import Note
from typeddev._checker.source import outlines, syntax
from typeddev._checker.source.syntax import DEFINITIONS, Located
from typeddev._rules.model import Role

KIND_TESTS = {f"is_{kind}": kind for kind in ("cpu", "cuda", "mps", "xpu", "meta")}
_GPU_PREFIX = re.compile(r"(cuda|xpu):(%[dsi]|\{\w*\})?")
_GUARDS = frozenset({"is_available", "is_cuda", "device_count"})


def named(run: Run, value: Value) -> AbstractDevice:
    """Return the device that a value names, when it is used as one."""
    if isinstance(value, Maybe):
        given = named(run, value.value)
        is_default = given is run.default_device or (given in run.optional_devices and not run.device_contexts)
        return given if is_default else lattice.join(given, unknown("is placed by a value that may be None"))
    value = unwrap(value)
    if isinstance(value, DeviceValue):
        if run.current_gpu is not CUDA and CUDA in lattice.members(value.device):
            return unknown("is on a GPU without an index, and the current GPU has changed")
        return _of_kind(run, value.device) if value.is_kind else value.device
    if isinstance(value, Tensor):
        return value.device
    if isinstance(value, Const) and isinstance(value.value, str):
        device = devices.parse(value.value)
        return run.current_gpu if device is CUDA else device or unknown("is on a kind of device that has no rules")
    if isinstance(value, (Const, Number)):
        return gpu(run, value)
    if isinstance(value, Untyped):
        if untyped.may_be_no_tensor(value):
            return unknown(f'is placed by "{value.name}", and "On" says where tensors are, not what a device names')
        if isinstance(value.device, InferredDevice) and not value.device.holds_tensor:
            value.names_device, value.device.name = True, f'"{value.name}"'
            untyped.note_device_named(run, value.device, by_callee=bool(run.frame.depth))
        return value.device
    return unknown("is placed by a value that the checker does not follow")


def _of_kind(run: Run, device: AbstractDevice) -> AbstractDevice:
    """Return what a device's `.type` names: for a GPU the current one, which need not be the same."""
    kind = devices.kind(device)
    if kind or not lattice.is_exact(device):
        return run.current_gpu if kind == "cuda" else concrete(kind) if kind else device
    follower = InferredDevice(f"the current device of the type of {lattice.describe(device)}", holds_tensor=True)
    follower.parent = device
    return follower


def gpu(run: Run, index: Value | None, kind: str = "cuda") -> AbstractDevice:
    """Return the GPU with this index. None means the current one."""
    index = unwrap(index) if index else NONE
    if index is NONE:
        return run.current_gpu if kind == "cuda" else concrete(kind)
    if isinstance(index, Const) and type(index.value) is int:
        return concrete(f"{kind}:{index.value}") if index.value >= 0 else unknown("has a negative device index")
    if isinstance(index, Number) and index.gpu and devices.kind(index.gpu) in (None, kind):
        return index.gpu
    if isinstance(index, DeviceValue) or isinstance(constant(index), str):
        device = named(run, index)
        if isinstance(device, DeviceVariable) or devices.kind(device) == kind:
            return device
    return devices.some(kind)


def gpu_name(run: Run, template: Value, index: Value) -> Value | None:
    """Return the device that "cuda:" and an index make, however they are put together."""
    match = _GPU_PREFIX.fullmatch(str(template.value)) if isinstance(template, Const) else None
    return DeviceValue(gpu(run, index, match[1])) if match else None


def requested(run: Run, args: Args, device: Value | None) -> Tensor | None:
    """Return a tensor on the device that a call asks for; None if it asks for none."""
    if device is None:
        return Tensor(unknown("may be placed by keyword arguments that are not known")) if args.more_keywords else None
    if device is NONE:
        return None
    target = named(run, device)
    note_choice(run, args.node, target)
    return Tensor(target, origin=run.origin(args.node, "is made at {place}"))


def by_default(run: Run, args: Args, name: str, curable: bool = True) -> Tensor:
    if curable and run.is_at_root and not run.device_contexts:
        note = Note('Pass "device=", or use the factory of the same name in typeddev')
        require.remark(run, args.node, f'"{name}" is called without a device', Remark(_codes.REQUIRED, (note,)))
    device = run.default_device
    why = "is made at {place} without a device" if device is CPU else "is made at {place} on the default device"
    return Tensor(device, origin=run.origin(args.node, why, True, curable and "device" not in args.keywords))


def note_choice(run: Run, call: Located, device: AbstractDevice) -> None:
    """Note that the code places something. If that is on a GPU, it is a program, and the GPU may be hard-coded."""
    kind = devices.kind(device)
    if kind in (None, "cpu", "meta") or devices.is_type_variable(device) or not isinstance(call, ast.Call):
        return
    run.become_program()
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    is_literal = any(isinstance(each, ast.Constant) and devices.parse(str(each.value)) for each in arguments)
    if not is_literal and syntax.last_name(call) != kind:
        return
    run.gpus_named += 1
    frame = run.frame
    is_asked_for = syntax.last_name(call) == "device" or (frame.function and frame.function.name == "cuda")
    if kind == "cuda" and frame.condition is None and not is_asked_for and not run.caught:
        operands = [Operand(Role.SAME, Tensor(device))]
        require.record(run, Rule.SUPPORTED, call, "This needs CUDA, which a Mac lacks", operands, lacks="device")
    if run.is_at_root and not _asks_for_gpus(run):
        note = Note('Take the device as an argument, or follow a tensor\'s ".device"')
        require.remark(run, call, f"{lattice.describe(device)} is hard-coded", Remark(_codes.HARD_CODED, (note,)))


def _asks_for_gpus(run: Run) -> bool:
    file, function = run.frame.scope.file, run.frame.function
    if function:
        return not _GUARDS.isdisjoint(outlines.of_function(file, function.node).attributes)
    if _GUARDS not in run.check.constants:
        top_level = (statement for statement in file.tree.body if not isinstance(statement, DEFINITIONS))
        asks = any(getattr(node, "attr", "") in _GUARDS for node in syntax.nodes(top_level))
        run.check.constants[_GUARDS] = TRUE if asks else FALSE
    return run.check.constants[_GUARDS] is TRUE


def is_of_kind(run: Run, device: AbstractDevice, kinds: Collection[str]) -> Value:
    """Return the value of a test such as `x.is_cuda`."""
    if isinstance(device, UnknownDevice):
        return DEVICE_TEST
    own = [devices.options(each) for each in lattice.members(device)]
    answers = {devices.kind_of(name) in kinds for among in own for name in among or ()}
    if len(answers) == 1 and None not in own:
        return TRUE if answers.pop() else FALSE
    if not lattice.is_one_device(device):
        return DEVICE_TEST
    fact = Fact(device, frozenset(kinds))
    return DeviceTest((fact,), (fact.negated(),))


def check_generator(run: Run, node: Located, what: str, generator: Value, made: Tensor) -> None:
    """Hold a generator to the result's device type, whatever its index."""
    message = what + " runs on {0} with a generator on {1}"
    if not isinstance(generator, Instance):
        named = generator.parts.get("device") if isinstance(generator, Untyped) else None
        held = Tensor(named.device) if isinstance(named, DeviceValue) else as_tensor(generator)
        if held and not (named and held.device is made.device):
            cure = 'Draw it on the generator\'s ".device" and then move it, or assert that the two devices are equal'
            for device in lattice.inferred(held.device):
                device.holds_tensor = True
            require.same_device(run, node, message, made, held, is_unseen=True, cure=cure)
        return
    home = generator.attrs.get("<on>")
    kind = devices.kind(home.device) if isinstance(home, Tensor) else None
    if isinstance(home, Tensor) and (kind is None or kind != devices.kind(made.device)):
        require.same_device(run, node, message, made, home)
