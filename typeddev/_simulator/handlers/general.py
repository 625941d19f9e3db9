"""Any operation that needs no handler of its own: ask the rule table, run it on the CPU, and tag the results."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._C import _get_function_stack_at, _is_any_autocast_enabled, _len_torch_function_stack
from torch.utils._device import DeviceContext

from typeddev._rules import judge
from typeddev._rules.judge import Call, Ruling, TensorFacts
from typeddev._rules.model import ResultPlace
from typeddev._simulator.core import limits, sites, tags
from typeddev._simulator.core.machine import machines
from typeddev._simulator.core.mismatches import explain, report
from typeddev._simulator.core.op import Args, Kwargs, Op, named_tensors, tensors_in
from typeddev._simulator.core.tags import (
    CPU,
    GPUS,
    GpuTag,
    History,
    Tag,
    attach_all,
    context,
    inherit,
    is_gpu,
    is_tagged,
    tag_of,
)
from typeddev._simulator.handlers import autocast, lacking, unsupported, widening, wording

__tracebackhide__ = True

_SEQUENCES = (list, tuple)
_PLAIN_VALUES = frozenset({int, float, bool, str, type(None)})  # `isinstance(value, Tensor)` is slow to say no
_NOT_ON_THE_CPU = re.compile(r"not (implemented|supported) on (the )?CPU")


def run(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle an ordinary operation.

    Nearly every call has all its operands on one device. That needs no verdict, and this is its fast path.
    """
    lead: Tag | None = None
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) in _PLAIN_VALUES:
            continue
        if isinstance(value, Tensor):
            tag = tag_of(value)
            if lead is None:
                lead = tag
            elif tag.device != lead.device:
                if kwargs or (lead := _lead_of_mixed(op, args)) is None:
                    return _run_judged(op, args, kwargs)
                break
        elif isinstance(value, _SEQUENCES):
            if _PLAIN_VALUES.issuperset(map(type, value)):  # sizes
                continue
            for member in tensors_in(value):
                tag = tag_of(member)
                if lead is None:
                    lead = tag
                elif tag.device != lead.device:
                    return _run_judged(op, args, kwargs)
    if kwargs and _has_placement(kwargs):
        return _run_judged(op, args, kwargs)
    if lead is None and not _len_torch_function_stack() and not machines[-1].default_type_is_cuda:
        result, history = execute(op, args, kwargs, CPU), tags.born(op.name, sites.HANDLER)
        attach_all(result, CPU, history.birth, history)
        return result
    if lead is None or not op.is_plain:
        return _run_judged(op, args, kwargs)
    result = execute(op, args, kwargs, lead.device)
    if type(result) is Tensor:
        if not is_tagged(result):  # a view is, and so is what was written in place, unless it is sparse
            made = None if args and result is args[0] else sites.here(op.name, sites.HANDLER)
            inherit(result, lead, made)
    elif result is not None:
        attach_all(result, lead.device, sites.here(op.name, sites.HANDLER), lead.history)
    return result


def _lead_of_mixed(op: Op, args: Args) -> Tag | None:
    """Return the tag that the results take after, if a call mixes devices legally, as with a 0-dim CPU tensor."""
    kinds: list[Any] = []
    for value in args:
        if type(value) in _PLAIN_VALUES:
            kinds.append(type(value))
        elif isinstance(value, Tensor):
            kinds.append((tag_of(value).device, value.dim(), value.dtype))
        else:
            return None
    if (key := tuple(kinds)) not in op.leads:
        call = op.rule and not op.is_factory and judge.bind(op.rule, args, {}, describe)
        verdict = judge.judge(call) if call and all(slot.operand.device != "meta" for slot in call.slots) else None
        op.leads[key] = None
        if verdict and not verdict.clash and {*verdict.results} <= {verdict.common, None}:
            on_common = (place for place, kind in enumerate(kinds) if type(kind) is tuple and kind[0] == verdict.common)
            op.leads[key] = next(on_common, None)
    position = op.leads[key]
    return None if position is None else tag_of(args[position])


def run_registered(op: Op, args: Args, kwargs: Kwargs) -> Any:
    """Handle an operation that a program or a library has registered.

    Outside ATen, an operation may take its device by position, and pass it to factories that no mode sees.
    """
    kind = machines[-1].kind
    places = [place for place, value in enumerate(args) if isinstance(value, torch.device) and value.type == kind]
    if not places:
        return run(op, args, kwargs)
    device = machines[-1].resolve(args[places[0]])
    args = tuple(torch.device(CPU) if place in places else value for place, value in enumerate(args))
    result, history = execute(op, args, kwargs, device), tags.born(op.name)
    attach_all(result, device, history.birth, history)
    return result


def _has_placement(kwargs: Kwargs) -> bool:
    get = kwargs.get
    return get("device") is not None or get("generator") is not None or get("out") is not None or "pin_memory" in kwargs


def execute(op: Op, args: Args, kwargs: Kwargs, device: str) -> Any:
    """Compute on the CPU what `device` would."""
    context.running = device
    if not device.startswith(GPUS):
        return op.func(*args, **kwargs)
    machine = machines[-1]
    if machine.forked_after_use:
        machine.gpu()
    try:
        if machine.kind == "cuda":
            result = _compute(op, args, kwargs, device)
        else:
            operands = named_tensors(args, kwargs)
            with unsupported.checking_kernels(op.name, operands):
                result = _compute(op, args, kwargs, device)
            unsupported.check_dtypes(op.name, result, device, operands)
    except RuntimeError as error:
        _correct(error, op, args, kwargs, device)
        raise
    if op.lacking and (dtype := lacking.dtype_of(result)) in op.lacking and machine.kind == "cuda":
        lacking.refuse(op, args, kwargs, result, dtype)
    if op.is_extension:
        limits.warn_unchecked(f'The extension "{op.name}"')
    return result


def _correct(error: RuntimeError, op: Op, args: Args, kwargs: Kwargs, device: str) -> None:
    """Reword an error of torch's that speaks of the CPU, where the program has a GPU."""
    text = str(error)
    if isinstance(error, NotImplementedError) and "from the 'CPU' backend" in text:
        kind = "compiled extension" if op.is_extension else "operation"
        limits.refuse(f'The {kind} "{op.name}", which has no CPU kernel,', "Test it on a real GPU")
    if _NOT_ON_THE_CPU.search(text):
        limits.refuse(f'This use of "{op.name}", which the CPU refuses,', "Test it on a real GPU")
    if "meta" in text and "\n" not in text:  # such as an offloaded weight
        operands = named_tensors(args, kwargs)
        if {tag_of(tensor).device for _, tensor in operands} == {"meta", device}:
            error.args = (explain(re.sub(r"\bcpu\b", device, text), op.name, operands),)


def _compute(op: Op, args: Args, kwargs: Kwargs, device: str) -> Any:
    machine = machines[-1]
    try:
        if machine.has_own_streams and op.is_random and (index := int(device.partition(":")[2])) < machine.gpus:
            with machine.generators[index].drawing():
                return autocast.call(op, args, kwargs)
        if _is_any_autocast_enabled() or machine.kind != "cuda":  # torch leaves MPS out of that "any"
            return autocast.call(op, args, kwargs)
        return op.func(*args, **kwargs)
    except RuntimeError as error:
        dtype = widening.lacked_dtype(op, args, kwargs, error)
        if dtype is None:
            raise
    return widening.call(op.base, lambda *args, **kwargs: _compute(op, args, kwargs, device), args, kwargs, dtype)


def apparent_device(tensor: Tensor) -> str:
    """Return where the program takes a tensor to be. Recording and guarding also ask, with or without a simulation."""
    return tag_of(tensor).device if machines else str(tensor.device)


def describe(value: Any) -> TensorFacts | None:
    if isinstance(value, Tensor):
        return TensorFacts(apparent_device(value), value.dim(), not (value.is_floating_point() or value.is_complex()))
    if isinstance(value, torch._C.Generator):
        return TensorFacts(str(value.device), generator=True)
    return None


def asked_device(op: Op, kwargs: Kwargs) -> str | None:
    """Return the device that a call names, or that a default device names for it."""
    asked = kwargs.get("device")
    if asked is None:
        asked = _default_device(op)
    return None if asked is None else machines[-1].resolve(asked)


def _default_device(op: Op) -> Any:
    """Return what a factory uses in place of a missing `device=`, or None."""
    if op.is_factory:
        for position in reversed(range(_len_torch_function_stack())):
            if isinstance(mode := _get_function_stack_at(position), DeviceContext):
                return mode.device
    return None


def fallback_device() -> str:
    machine = machines[-1]
    return machine.gpu() if machine.default_type_is_cuda else CPU


def _run_judged(op: Op, args: Args, kwargs: Kwargs) -> Any:
    kwargs = dict(kwargs)
    device = asked_device(op, kwargs)
    operands = named_tensors(args, kwargs)
    generator = kwargs.get("generator")
    verdict = None
    if operands or generator is not None:
        call = op.rule and judge.bind(op.rule, args, kwargs, describe)
        verdict = _by_rule(op, call, device) if call else None
    common = verdict.common if verdict else _by_default(op, operands, generator, device)
    if op.is_factory and kwargs.get("out") is None:
        common, verdict = fallback_device(), None  # its tensor arguments are only read as numbers
    target = device or common
    if is_gpu(device or ""):
        kwargs["device"] = CPU
    is_pinned = take_pin_memory(kwargs, target)

    result = execute(op, args, kwargs, target)
    if advance := getattr(generator, "advance", None):  # a simulated CUDA generator counts its draws
        advance()

    lead = next((tag for _, tensor in operands if (tag := tag_of(tensor)).device == target), None)
    history = tags.born(op.name) if lead is None or op.is_factory or device else lead.history
    made = history.birth if lead is None or history is not lead.history else sites.here(op.name)
    if verdict:
        _place(result, verdict, made, history)
    attach_all(result, target, made, history)
    if is_pinned:
        tag_of(result).pinned = True
    for out in tensors_in(kwargs.get("out")):
        rebook(out)
    return result


def take_pin_memory(kwargs: Kwargs, device: str) -> bool:
    if not kwargs.get("pin_memory"):
        return False
    if device != CPU:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    kwargs["pin_memory"] = False
    return True


def rebook(tensor: Tensor) -> None:
    """Bring the memory figures up to date after a storage may have grown."""
    tag = tag_of(tensor)
    if isinstance(tag, GpuTag) and torch._C._has_storage(tensor):
        tag.resized(tensor.untyped_storage().nbytes())


def check(op: Op, args: Args, kwargs: Kwargs) -> str:
    """Judge a call without running it, and say where it would run."""
    call = op.rule and judge.bind(op.rule, args, kwargs, describe)
    verdict = _by_rule(op, call, None) if call else None
    return verdict.common if verdict else _by_default(op, named_tensors(args, kwargs), None, None)


def check_ahead(op: Op, args: Args, kwargs: Kwargs) -> None:
    """Judge a Python function by its own rule, since the private kernels that it is about to call may have none."""
    devices = {tag_of(tensor).device for tensor in tensors_in((*args, *kwargs.values()))}
    # In keep-going mode those kernels would report the same mismatch again.
    if len(devices) > 1 and op.rule and machines[-1].mismatches is None:
        check(op, args, kwargs)


def _by_rule(op: Op, call: Call, device: str | None) -> Ruling | None:
    if not all(slot.operand.device == CPU or is_gpu(slot.operand.device) for slot in call.slots):
        return Ruling(None, _beside_meta(slot.operand.device for slot in call.slots))
    verdict = judge.judge(call, device, fallback_device())
    if verdict.clash and verdict.clash.error == "NotImplementedError" and machines[-1].kind != "cuda":
        return None  # CUDA lacks the kernel, which says nothing of another backend
    if verdict.clash:
        headline = wording.headline(op, call, verdict.clash)
        report(headline, op.name, wording.operands(call), getattr(builtins, verdict.clash.error))
        # The call goes on, and what is always on the CPU stays there.
        return verdict._replace(
            results=tuple(CPU if r.place is ResultPlace.CPU else None for r in call.overload.results)
        )
    return verdict


def _by_default(op: Op, operands: list[tuple[str, Tensor]], generator: Any, device: str | None) -> str:
    """Judge a call that the table lacks: one device, with 0-dim CPU tensors excused, since a false alarm is the worse
    error.
    """
    placed = [(tag_of(tensor).device, tensor.dim()) for _, tensor in operands]
    if not placed or op.is_factory:
        common = fallback_device()
    elif all(where == CPU or is_gpu(where) for where, _ in placed):
        common = next((where for where, _ in placed if where != CPU), CPU)
        stray = next((where for where, rank in placed if where != common and (rank or where != CPU)), None)
        if stray and device is None:
            report(wording.two_devices(common, stray), op.name, operands)
    else:
        return _beside_meta(where for where, _ in placed)
    if isinstance(generator, torch._C.Generator) and generator.device.type != (device or common).partition(":")[0]:
        report(wording.wrong_generator(device or common, generator.device.type), op.name, [("generator", generator)])
    return common


def _beside_meta(devices: Iterable[str]) -> str:
    """Choose the device of a call that involves `meta`.

    The meta device is real, and torch is its judge. A few calls accept it, and give a result beside the others.
    """
    return next(filter(is_gpu, devices), CPU)


def _place(result: Any, verdict: Ruling, made: sites.Site | None, history: History) -> None:
    results = result if len(verdict.results) > 1 and isinstance(result, tuple) else (result,)
    for value, place in zip(results, verdict.results, strict=False):
        if isinstance(place, str):
            attach_all(value, place, made, history)
        elif place is not None and isinstance(value, _SEQUENCES):
            for member, device in zip(value, place, strict=False):
                attach_all(member, device, made, history)
