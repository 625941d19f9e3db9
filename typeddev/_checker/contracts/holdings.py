"""List what an object holds, so that all of it can be held to one device, as `On` demands."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from typeddev._checker.domain.annotations import ANY, Annotation, Form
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


def of(run: Run, value: Value, node: Located, declared: Annotation = ANY) -> list[Tensor | Untyped | Instance]:
    """List the tensors, the modules and the values of unknown type that a value is or holds.

    A field with a device of its own is left out, if those who know the value by its `declared` type can see that.
    """
    return list(_walk(run, value, node, _classes_in(run, declared, set()), set()))


def _classes_in(run: Run, annotation: Annotation, found: set[ast.ClassDef]) -> set[ast.ClassDef]:
    """Collect the classes that a type names, with their bases and those that their fields name."""
    for part in annotation.parts:
        _classes_in(run, part, found)
    if (cls := annotation.cls) and not cls.is_module and cls.node not in found:
        found.update(base.node for base in cls.mro)
        for name in cls.fields:
            _classes_in(run, run.symbols.field(cls, name), found)
    return found


def _walk(
    run: Run, value: Value, node: Located, named: set[ast.ClassDef], seen: set[Value]
) -> Iterator[Tensor | Untyped | Instance]:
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
            inside = _inside(run, held, node, named)
        if inside and held not in seen:
            if len(seen) > unseen.MAX_DEPTH:
                yield Tensor(unknown("is nested too deeply to follow"))
                continue
            for part in inside:
                yield from _walk(run, part, node, named, seen | {held})


def _stored_in(value: Untyped) -> list[Value]:
    """List what the checked code has put into a value of unknown type."""
    if untyped.HAS_UNKNOWN_KEYS in value.parts:
        return [Tensor(unknown("has items that were assigned under unknown keys"))]
    return [part for key, part in value.parts.items() if key != ALL_ON and type(part) is not Untyped]


def _inside(run: Run, value: Value, node: Located, named: set[ast.ClassDef]) -> list[Value]:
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
    cls = value.cls
    if cls is None:
        return parts_of(value)
    apart = [name for name in cls.fields if _has_own_device(run.symbols.field(cls, name))]
    unread = [name for name in cls.attributes if name not in apart and ALL_ON not in value.attrs]
    inside = [run.interpreter.load(run, value, name, node) for name in unread]
    inside += [held for name, held in value.attrs.items() if name not in apart]
    if any(cls.fields[name][0].node not in named for name in apart):
        inside.append(Tensor(unknown("is a field with a device of its own, which the declared type does not show")))
    return inside


def _has_own_device(field: Annotation) -> bool:
    return field.is_contract and field.is_placed and not field.variables and field.form is not Form.DEVICE


def of_module(run: Run, module: Instance) -> list[Tensor]:
    """List a tensor for each device that a module has parameters or buffers on."""
    run.interpreter.finish_init(run, module, force=MODULE_DEVICE not in module.attrs)
    found = module_tree.own_tensors(module)
    for part in module_tree.descendants(module):
        found += [value for _, value in module_tree.registered(part) if isinstance(value, Tensor)]
        found += [Tensor(each.device, NONSCALAR, each.origin) for each in module_tree.unknown_parts(part)]
    return list({tensor.device: tensor for tensor in reversed(found)}.values())
