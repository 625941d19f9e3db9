"""Which calls are worth following. Every function is checked by itself too."""

from __future__ import annotations

from typeddev._checker.domain import lattice
from typeddev._checker.domain.annotations import ANY
from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.values import (
    DEFERRED_INIT,
    NUMBER,
    Args,
    Array,
    Bound,
    Const,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Partial,
    Seq,
    Tensor,
    Untyped,
    Value,
    is_plain,
    unwrap,
)
from typeddev._checker.engine.run import MAX_CALL_DEPTH, PROGRAM_FUEL, Frame, Run
from typeddev._checker.objects import unseen
from typeddev._checker.pytorch import dtypes
from typeddev._checker.symbols.function_info import FunctionInfo

# In statements. A longer function of another file is followed only with an argument whose device is fixed or declared.
MAX_WITHOUT_TORCH, MAX_INLINED, MAX_SUMMARISED = 6, 25, 60
MAX_RECURSION = 4  # enough for a helper that walks a nested batch


def may_tell_something(run: Run, function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> bool:
    """Tell whether following a call could give a finding.

    Most of a library's calls are plumbing, which neither makes a tensor nor could be at odds with one.
    """
    outline = info.outline
    if function.scope.file.is_installed or outline.is_stub:
        return False
    if run.is_thorough or _is_building(function, receiver):
        return True
    if any(map(_has_fixed_device, args.all())) and any(map(_may_hold_tensors, args.all())):
        return True
    if args.more_keywords and not run.is_program and receiver is None and not any(map(_may_hold_tensors, args.all())):
        return False  # it passes on options, which may choose any device
    is_near = function.scope.file is run.check.file and not run.check.summarising
    if run.is_program and (is_near or run.gpus_named or run.check.asked_backend or receiver):
        return True
    if is_near and (receiver is None or getattr(receiver, "is_module", False)):
        return True
    if is_near and any(isinstance(each, Array) and dtypes.is_wide(each.dtype) for each in args.all()):
        return True  # its result may be of a dtype that a backend lacks
    if info.annotations.get("return", ANY).example is NUMBER and not outline.asks_for_devices:
        return False
    if outline.uses_torch:
        return outline.length <= MAX_SUMMARISED
    has_tensor = any(isinstance(each, Tensor) or getattr(each, "is_tensor", False) for each in map(unwrap, args.all()))
    return outline.length <= (MAX_INLINED if has_tensor else MAX_WITHOUT_TORCH)


def _is_building(function: Function, receiver: Value | None) -> bool:
    return function.name == "__init__" and getattr(receiver, "is_module", False)


def is_worth_it(run: Run, function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> bool:
    """Tell whether to follow, in place, a call that has no summary."""
    frame = run.frame
    if run.fuel <= 0 or frame.depth >= MAX_CALL_DEPTH:
        return False
    if run.fuel <= run.reserve and not _is_needed_for_proof(run, function, info, args, receiver):
        return False
    if frame.is_proved_apart and _is_known_by_signature(function, info, args, receiver):
        return False  # or each function of a model would be followed again from all that lie above it
    is_declared_call = function.name == "forward" and info.annotations.get("return", ANY).is_contract
    if run.is_thorough and is_declared_call and run.fuel < PROGRAM_FUEL // 2:
        return False  # a module's signature says enough, so keep the rest for code that may move the module
    is_descending = run.is_thorough and any(isinstance(each, (Seq, Dict, Tensor, Const)) for each in args.values[:1])
    if _times_entered(frame, function) > (MAX_RECURSION if is_descending else run.is_program):
        return False  # a model's parts may be of one class, so a program gets a second turn
    if run.is_program or function.scope.parent or any(map(_has_fixed_device, args.all())):
        return True
    if function.scope.file is not run.check.file and info.outline.length > MAX_INLINED:
        return _is_building(function, receiver)
    if not isinstance(receiver, Instance):
        return args.node is not run.dropped or bool(info.outline.outer_names)
    if function.scope.file is run.check.file:
        is_used = args.node is not run.dropped or function.name == "__init__"
        return is_used or receiver.is_module or info.outline.uses_torch
    if receiver.cls and receiver.cls.moves_by_itself and args.node is run.dropped:
        return False  # what a base class stores is unknown anyway, once its own `.to()` has run
    return args.node is not run.dropped or function.name == "__init__"


def _is_needed_for_proof(run: Run, function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> bool:
    """Tell whether a call builds a module or a typed object, or runs code that the entry point answers for.

    An annotated entry point also needs a call that would otherwise leave its module or a list on an unknown device.
    """
    if run.is_annotated and (info.outline.moves and getattr(receiver, "is_module", False)):
        return True
    if run.is_annotated and any(isinstance(each, (Seq, Dict)) and _is_on_cpu(each) for each in args.all()):
        return True
    if _is_building(function, receiver) or (function.name == "__init__" and info.has_contract):
        return True
    if run.is_annotated and not run.frame.is_proved_apart and not (info.has_contract and not function.scope.parent):
        return True
    return _is_under_construction(run.frame) and (info.outline.uses_torch or function.scope.file is run.check.file)


def _is_on_cpu(container: Value) -> bool:
    return any(tensor.device is CPU for tensor in unseen.reached([container]))


def _is_under_construction(frame: Frame | None) -> bool:
    while frame and not (frame.function and _is_building(frame.function, frame.receiver)):
        frame = frame.parent
    return frame is not None


def _is_known_by_signature(function: Function, info: FunctionInfo, args: Args, receiver: Value | None) -> bool:
    """Tell whether a callee declares its result, and is given nothing that it could change."""
    result, outline = info.annotations.get("return", ANY), info.outline
    if not result.is_contract or "return" in info.inherited or function.scope.parent or receiver:
        return False
    given = all(isinstance(each, (Tensor, DeviceValue)) or is_plain(each) for each in map(unwrap, args.all()))
    return given and not (outline.changes_arguments or outline.outer_names)


def _may_hold_tensors(value: Value, depth: int = 0) -> bool:
    value = unwrap(value)
    if isinstance(value, (Seq, Dict)) and depth < 4:
        members = value.items.members if isinstance(value, Seq) else value.entries.known.values()
        return any(_may_hold_tensors(member, depth + 1) for member in members)
    if isinstance(value, Untyped):
        return value.is_tensor or value.is_module or value.device is CPU or bool(lattice.evidence(value.device))
    return isinstance(value, (Tensor, DeviceValue, Seq, Dict)) or getattr(value, "is_module", False)


def _times_entered(frame: Frame | None, function: Function) -> int:
    entered = 0
    while frame:
        entered += frame.function is not None and frame.function.node is function.node
        frame = frame.parent
    return entered


def _has_fixed_device(value: Value, depth: int = 0) -> bool:
    """Tell whether an argument holds a fixed or declared device.

    A tensor on a device that is only inferred can clash with nothing but what the callee makes itself.
    """
    value = unwrap(value)
    if isinstance(value, (Tensor, DeviceValue, Untyped)):
        return lattice.is_placed(value.device)
    if isinstance(value, (Seq, Dict)) and depth < 2:
        members = value.items.members if isinstance(value, Seq) else value.entries.known.values()
        return any(_has_fixed_device(member, depth + 1) for member in members)
    if isinstance(value, Instance):
        return value.is_module and not isinstance(value.attrs.get(DEFERRED_INIT), Partial)
    return isinstance(value, Bound) or (isinstance(value, Function) and value.scope.parent is not None)
