"""Modules that a constructor keeps in a list or a dict, so that `.to()` passes them by."""

from __future__ import annotations

import ast

from typeddev._checker.domain.devices import InferredDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import Dict, Function, Instance, Seq, Untyped, Value, unwrap
from typeddev._checker.engine.run import Run
from typeddev._checker.source import syntax

_WHY = 'is kept in a plain container at {place}, which ".to()" passes by'
_REMEDY = "Keep the modules in nn.ModuleList or nn.ModuleDict"


def mark(run: Run, module: Instance, init: Function) -> None:
    if not module.is_module or module.cls is None or module.cls.moves_by_itself or not isinstance(init.node.body, list):
        return
    parameters = run.symbols.info(init).outline.names
    for statement in syntax.statements(init.node.body):
        for target in syntax.targets(statement):
            if not (isinstance(target, ast.Attribute) and syntax.on_self(target)):
                continue
            given = _given_modules(unwrap(module.attrs.get(target.attr, module)))
            if not given:
                continue
            sources = {syntax.last_name(node) for node in syntax.nodes([statement])} & parameters - {"self"}
            if _is_handed_on(init.node.body, statement, {target.attr, *sources}):
                continue
            for each in given:
                if isinstance(device := each.device, InferredDevice):
                    each.owner, device.holds_tensor = module, True
                    device.name = f'the device that "self.{target.attr}" was given on'
                    device.stays_behind = Origin(init.scope.file, statement, _WHY, run.serial, remedy=_REMEDY)


def _given_modules(held: Value) -> list[Untyped]:
    """List the modules from outside that an attribute holds.

    A list that is written out around a module hides it from `.to()` on purpose, and does not count.
    """
    is_open_list = isinstance(held, Seq) and not held.items.exact
    members = held.items.members if isinstance(held, Seq) else held.entries.rest if isinstance(held, Dict) else ()
    given = [each for each in members if isinstance(each, Untyped) and each.is_module]
    return given if is_open_list or isinstance(held, Dict) else []


def _is_handed_on(body: list[ast.stmt], store: ast.stmt, names: set[str]) -> bool:
    """Tell whether the constructor does more with the container than to test it, and so may register what is in it."""
    everything = syntax.nodes(body)
    tests = [n for n in everything if isinstance(n, ast.Compare) or syntax.last_name(n) in ("len", "isinstance")]
    spared = set(map(id, syntax.nodes([store, *tests])))
    read = (node for node in everything if isinstance(getattr(node, "ctx", None), ast.Load) and id(node) not in spared)
    return any(syntax.last_name(node) in names for node in read)
