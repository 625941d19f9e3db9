"""List what an object holds, so that all of it can be held to one device, as `On` demands."""

from __future__ import annotations

from collections.abc import Iterator

from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    ALL_ON,
    ESCAPED,
    MODULE_DEVICE,
    Dict,
    Instance,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    cases,
    parts_of,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, module_tree, unseen, untyped
from typeddev._checker.source.syntax import Located


def of(run: Run, value: Value, node: Located) -> list[Tensor | Untyped | Instance]:
    """List the tensors, the modules and the values of unknown type that a value is or holds."""
    return list(_walk(run, value, node, set(), 0))


def _walk(run: Run, value: Value, node: Located, seen: set[Value], depth: int) -> Iterator[Tensor | Untyped | Instance]:
    for held in map(unwrap, cases(value)):
        if type(held) is Untyped and not (held.names_device or held.is_dtype):
            yield held
            inside = [] if held.is_module or held.is_tensor else _stored_in(held)
        elif isinstance(held, Untyped):
            continue
        elif tensor := as_tensor(held):
            yield tensor
            continue
        elif isinstance(held, Instance) and held.is_module:
            yield held
            continue
        else:
            inside = _inside(run, held, node)
        if inside and held not in seen:
            if depth > unseen.MAX_DEPTH:
                yield Tensor(unknown("is nested too deeply to follow"))
                continue
            for part in inside:
                yield from _walk(run, part, node, seen | {held}, depth + 1)


def _stored_in(value: Untyped) -> list[Value]:
    """List what the checked code has put into a value of unknown type."""
    if untyped.HAS_UNKNOWN_KEYS in value.parts:
        return [Tensor(unknown("has items that were assigned under unknown keys"))]
    return [part for key, part in value.parts.items() if key != ALL_ON and type(part) is not Untyped]


def _inside(run: Run, value: Value, node: Located) -> list[Value]:
    if isinstance(value, Seq):  # a member that stands for several must meet itself too
        return list(value.items.members) * (1 if value.items.exact else 2)
    if isinstance(value, Dict):
        return [*value.entries.known.values(), *value.entries.rest * 2]
    if not isinstance(value, Instance):
        return []
    if ESCAPED in value.attrs:
        return [Tensor(unknown("was handed to code that is not followed"))]
    if contents := run.models.of_contents.get(value.kind):
        return [*contents(run, value, node), *aliases.peers(value)]
    unread = value.cls.attributes if value.cls and ALL_ON not in value.attrs else ()
    return [*(run.interpreter.load(run, value, name, node) for name in unread), *parts_of(value)]


def of_module(run: Run, module: Instance) -> list[Tensor]:
    """List a tensor for each device that a module has parameters or buffers on."""
    run.interpreter.finish_init(run, module, force=MODULE_DEVICE not in module.attrs)
    found = module_tree.own_tensors(module)
    for part in module_tree.descendants(module):
        found += [value for _, value in module_tree.registered(part) if isinstance(value, Tensor)]
        found += [Tensor(each.device, NONSCALAR, each.origin) for each in module_tree.unknown_parts(part)]
    return list({tensor.device: tensor for tensor in reversed(found)}.values())
