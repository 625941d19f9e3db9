"""Find the parts of a module that are declared to be elsewhere than on its own device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from typeddev._checker.domain.annotations import Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import AbstractDevice
from typeddev._checker.source import syntax
from typeddev._checker.symbols import overrides

if TYPE_CHECKING:
    from typeddev._checker.symbols.resolver import Resolver


def parts_apart(symbols: Resolver, cls: Class) -> dict[str, AbstractDevice]:
    """Map each such attribute to its device. Every store in one is held to that."""
    own = symbols.device_variable(cls)
    found = dict(_placed_by_constructors(symbols, cls)) if len(cls.variables) > 1 else {}
    for name, (owner, _) in cls.fields.items():
        if device := _module_device(symbols, overrides.seen_from(cls, owner, symbols.field(cls, name))):
            found[name] = device
    return {name: device for name, device in found.items() if device is not own}


def _module_device(symbols: Resolver, annotation: Annotation) -> AbstractDevice | None:
    annotation = annotation.parts[0] if annotation.form is Form.OPTIONAL else annotation
    cls = annotation.cls
    if cls is None or not cls.is_module:
        return annotation.device if annotation.form is Form.MODULE else None
    given = dict(zip(cls.variables, annotation.parts, strict=False)).get(
        getattr(symbols.device_variable(cls), "name", "")
    )
    return given.device if given else annotation.device


def _placed_by_constructors(symbols: Resolver, cls: Class) -> Iterator[tuple[str, AbstractDevice]]:
    """Yield the attributes that are built with just one of a constructor's devices, if the class is generic in it."""
    for owner in reversed(cls.mro):
        init = owner.method("__init__")
        if init is None or init.owner is not owner or isinstance(init.node, ast.Lambda):
            continue
        written = {name: overrides.seen_from(cls, owner, each) for name, each in symbols.info(init).annotations.items()}
        placing = {
            name: device
            for name, each in written.items()
            if (device := each.device if each.form is Form.DEVICE else _module_device(symbols, each))
        }
        for statement in syntax.statements(init.node.body):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else None
            if isinstance(statement, ast.Assign) and isinstance(target, ast.Attribute) and syntax.on_self(target):
                names = (node.id for node in syntax.nodes([statement.value]) if isinstance(node, ast.Name))
                named = {placing[name] for name in names if name in placing}
                if len(named) == 1 and getattr(only := named.pop(), "name", "") in cls.variables:
                    yield target.attr, only
