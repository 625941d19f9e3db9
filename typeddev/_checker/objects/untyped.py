"""Values of unknown type, such as unannotated parameters, and the evidence that their use gives."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, AbstractDevice, Evidence, InferredDevice, some
from typeddev._checker.domain.dimensions import PRESUMED
from typeddev._checker.domain.lattice import OneOf
from typeddev._checker.domain.values import (
    ALL_ON,
    MAY_BE_SCALAR,
    TRUE,
    UNKNOWN,
    Args,
    DeviceValue,
    Dict,
    Instance,
    Listed,
    Number,
    Opaque,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.source.syntax import Located

ANY_ITEM = "<item>"
ANY_KEY = "<entry>"
HAS_UNKNOWN_KEYS = "<unknown keys>"  # its items were assigned under unknown keys
WHOLE_MODULE = "<whole>"  # the library's module that it is a part of, which a move of the part splits
DECLARED_ANY = "<any>"  # a parameter annotated `Any`, whose own methods are trusted as a library's functions are
IS_ATTRIBUTE = "<attribute>"  # of something under `On`, so it may be a method, which keeps to no signature
SINGLE = "<single>"  # of an object that stands for no other
MAX_NAME = 60


def fresh(run: Run, node: Located, name: str, subject: str) -> Untyped:
    """Make an untyped value on a device of its own.

    `subject` names it in messages, as something that an annotation would clear up.
    """
    device = InferredDevice(f'the device of "{name}"')
    device.annotation_site = (run.frame.scope.file.span(node), subject)
    return Untyped(name, device)


def all_on(name: str, home: Tensor) -> Untyped:
    """Make a value of unknown type whose items and attributes are all on one device."""
    value = Untyped(name, home.device, home.origin)
    value.parts[ALL_ON] = home
    return value


def may_be_no_tensor(value: Value) -> bool:
    """Tell whether a value that is placed as a tensor would be may be a number, a device or text instead."""
    tensor = as_tensor(value) if isinstance(value, (Tensor, Untyped)) else None
    return tensor is not None and tensor.rank.may_be_number


def rename(value: Untyped, name: str) -> None:
    """Call a function's result after the variable that it is assigned to."""
    if isinstance(value.device, InferredDevice) and value.device.name == f'the device of "{value.name}"':
        value.device.name = f'the device of "{name}"'
    value.name = name


def singled_out(run: Run, value: Value, name: str) -> Value:
    """Give a value that a variable now holds an identity of its own, where it stood for several or for any."""
    if run.is_annotated and isinstance(value, (Tensor, Untyped)) and _may_be_any_tensor(value):
        value.device.extent = run.extent  # so that it meets itself
    if isinstance(value, (Tensor, DeviceValue)):
        device = lattice.singled_out(_one_of_several(run, value.device), run.extent)
        if device is not value.device and type(value) is not Listed:
            return value.at(device, value.origin) if isinstance(value, Tensor) else DeviceValue(device, value.is_kind)
    elif isinstance(value, Number) and isinstance(value.gpu, InferredDevice) and not value.gpu.extent:
        gpu = InferredDevice(value.gpu.name, value.gpu.evidence, holds_tensor=True)
        gpu.extent, gpu.varies_by_iteration = run.extent, run.extent is not run.check.extent
        return Number(gpu)
    elif isinstance(value, Number) and not value.gpu and run.is_thorough and (function := run.frame.function):
        if name in run.symbols.info(function).outline.used_as_devices:
            indexed = some("cuda")
            indexed.extent = run.extent
            return Number(indexed)
    elif type(value) is Untyped and value.names_device:
        if (device := _one_of_several(run, value.device)) is not value.device:
            value = copy.copy(value)
            value.device = device
    elif type(value) is Opaque and not (value.device.extent or value.parts):
        return Opaque(name, run.extent)
    return value


def _may_be_any_tensor(value: Tensor | Untyped) -> bool:
    """Tell whether a value from outside has a device of its own, which no variable holds yet."""
    device = value.device
    if type(value) in (Listed, Opaque) or (isinstance(value, Untyped) and (value.is_module or value.names_device)):
        return False
    is_outside = isinstance(device, InferredDevice) and bool(device.annotation_site or device.is_saved or device.parent)
    return is_outside and not (device.is_plural or device.extent)


def _one_of_several(run: Run, device: AbstractDevice) -> AbstractDevice:
    """Make the device of one item out of the inferred one that stands for all of a container's."""
    return held_still(run, device) if device.is_plural and run.is_thorough else device


def held_still(run: Run, device: AbstractDevice) -> AbstractDevice:
    """Give an inferred device, as it is now, an identity that a proof can rest on."""
    function = run.frame.function
    is_proved = run.is_thorough or (function and function.owner and function.owner.is_annotated)
    if not (is_proved and isinstance(device, InferredDevice) and not device.extent):
        return device
    single = copy.copy(device)
    single.is_plural, single.extent, single.parent = False, run.extent, device
    return single


def mark_as_single(run: Run, value: Value) -> None:
    """Note that a parameter, or a field of one, is one object. A device that its text names is then one device."""
    held = unwrap(value)
    if isinstance(held, Instance) and held.cls and not held.is_module:
        held.attrs[SINGLE] = TRUE
    elif type(held) is Opaque:
        held.device.extent = held.device.extent or run.check.extent


def mark_as_tensor(value: Untyped) -> None:
    if not value.is_type_tested and type(value) is not Opaque:
        value.used_as_tensor = not value.is_module
        for device in lattice.inferred(value.device):
            device.holds_tensor = True


def mark_as_array(value: Untyped) -> None:
    """Note that a value is used as only a tensor or a NumPy array can be."""
    if lattice.may_be_gpu(value.device):
        mark_as_tensor(value)
    elif not value.is_type_tested:
        for device in lattice.inferred(value.device):
            device.holds_array = True


def assume_gpu(device: AbstractDevice, evidence: Evidence = Evidence.SHOWN) -> None:
    """Take note that a device holds tensors, and that the code expects it to be a GPU at times."""
    for each in lattice.inferred(device):
        each.evidence, each.holds_tensor = max(each.evidence, evidence), True


def note_device_named(run: Run, device: AbstractDevice, by_callee: bool) -> None:
    """Take a value that is used as a device to be a GPU at times.

    That a callee takes a device shows nothing of a value that its caller got from a global or from unseen code.
    """
    is_shown = not by_callee or lattice.evidence(device)
    assume_gpu(device, Evidence.PICKED if run.is_program else Evidence.SHOWN if is_shown else Evidence.NONE)


def note_device_read(run: Run, device: AbstractDevice) -> None:
    """Take a function that reads a tensor's device, whichever branch it takes, to expect more than the CPU."""
    if not run.frame.depth:
        assume_gpu(device, Evidence.NONE if run.open_branches else Evidence.SHOWN)


def part(value: Untyped, key: object, name: str, is_attribute: bool = False) -> Value:
    if HAS_UNKNOWN_KEYS in value.parts:
        return UNKNOWN
    known: Value | None = value.parts.get(key)
    if known is not None:
        return known
    whole, name = value.device, name[:MAX_NAME]
    child: Untyped
    if type(value) is Opaque:
        child = Opaque(name, None if key in (ANY_ITEM, ANY_KEY) else whole.extent)
    elif ALL_ON in value.parts:
        child = all_on(name, value.parts[ALL_ON])
        if is_attribute or IS_ATTRIBUTE in value.parts:
            child.parts[IS_ATTRIBUTE] = TRUE
    elif lattice.is_exact(whole) and not is_attribute and not value.is_module:
        child = Untyped(name, whole, value.origin)
        if key == ANY_ITEM and whole is not CPU:  # it was moved, so it is a tensor, which may have only one dimension
            child.parts[MAY_BE_SCALAR] = TRUE
    else:
        device = InferredDevice(f'the device of "{name}"')
        device.annotation_site = whole.annotation_site if isinstance(whole, InferredDevice) else None
        _tie(device, None if value.is_module else whole)
        # The result of a call has a site of its own, so this tells a batch's part from one of what was made of it.
        is_direct = getattr(device.parent, "annotation_site", None) == device.annotation_site
        device.is_unpacked = isinstance(key, int) and is_direct
        device.is_plural = whole.is_plural or key in (ANY_ITEM, ANY_KEY)
        child = Untyped(name, device)
    if WHOLE_MODULE in value.parts:
        child.parts[WHOLE_MODULE] = value.parts[WHOLE_MODULE]
    value.parts[key] = child
    return child


def item(value: Untyped) -> Value:
    """Give any one of an untyped value's items."""
    if value.used_as_tensor:
        return Tensor(value.device, PRESUMED, value.origin)
    return part(value, ANY_ITEM, f"{value.name}[...]")


def entry(value: Untyped, key: object = None) -> Value:
    """Give an untyped value's item under a key that is no number."""
    if isinstance(key, str):
        return part(value, ("key", key), f"{value.name}[{key!r}]")
    return item(value) if value.used_as_tensor else part(value, ANY_KEY, f"{value.name}[...]")


def spread_keywords(args: Args) -> list[Value]:
    """List what a call may pass under the keywords that it does not spell out."""
    found: list[Value] = [UNKNOWN] * (args.more_keywords and not args.mappings)
    for mapping in args.mappings:
        if isinstance(mapping, Dict):
            found += mapping.entries.rest
        else:
            found.append(entry(mapping) if isinstance(mapping, Untyped) and ALL_ON in mapping.parts else UNKNOWN)
    return found


def one_of_many(value: Value, key: object) -> Value:
    """Give one entry of a dict from outside.

    `value` stands for all the entries of a dict from outside. What is learned of one says nothing of the others.
    """
    if not isinstance(value, Untyped) or value.is_tensor or value.is_module or not isinstance(key, str):
        return value
    if not isinstance(value.device, InferredDevice) or not value.device.annotation_site:
        return value
    return part(value, f"<{key}>", f"{value.name.removesuffix('[...]')}[{key!r}]")


def note_move(source: AbstractDevice, target: AbstractDevice) -> None:
    """Note that a part of a batch is moved.

    Code that sends one part of a batch to a device of its own expects the whole batch to be elsewhere.
    """
    batch = source.parent if isinstance(source, InferredDevice) and not source.is_loosely_tied else None
    if isinstance(batch, InferredDevice) and lattice.may_be_gpu(target) and getattr(target, "parent", None) is None:
        batch.parts_moved_to = None if lattice.may_be_gpu(batch) else target


def follow(result: Untyped, args: Args, home: AbstractDevice | None = None, by_module: bool = False) -> None:
    """Tie the device of an unseen call's result to its inputs.

    The result of a call that is not followed is presumably beside the module that made it, or beside its input.
    """
    device = result.device
    assert isinstance(device, InferredDevice)
    passed = [unwrap(value) for value in args.all()]
    given = [held for held in passed if isinstance(held, (Tensor, Untyped))]
    given = given or [each for held in passed for each in _members(held) if isinstance(each, Tensor)]
    likeliest = max(given, key=_likelihood).device if given else home
    source = home if lattice.may_be_gpu(home) else likeliest
    _tie(device, source)
    device.is_loosely_tied |= not by_module
    device.holds_array |= by_module and bool(given)


def _members(value: Value) -> Sequence[Value]:
    if isinstance(value, Dict):
        return (*value.entries.known.values(), *value.entries.rest)
    return value.items.members if isinstance(value, Seq) else ()


def _likelihood(value: Tensor | Untyped) -> tuple[bool, bool]:
    """Rank an argument by how likely it is to be the input that a result follows."""
    is_tensor = isinstance(value, Tensor) or value.is_tensor
    return bool(lattice.evidence(value.device)) or value.device is CPU, is_tensor


def _tie(device: InferredDevice, source: AbstractDevice | None) -> None:
    """Pass over a source that takes all its evidence from another, so that chains stay short."""
    if isinstance(source, OneOf) and not lattice.is_placed(source):
        source = max((each.device for each in source.alternatives), key=lattice.evidence)
    if isinstance(source, InferredDevice) and source.evidence is Evidence.NONE and source.parent:
        device.is_loosely_tied, source = source.is_loosely_tied, source.parent
    device.parent = source


def note_keyword(value: Untyped, keyword: str) -> None:
    """Note what a keyword shows of its argument.

    A parameter that bears the name of torch's own `device` or `dtype` takes what they take.
    """
    value.names_device |= keyword == "device"
    value.is_dtype |= keyword == "dtype"
