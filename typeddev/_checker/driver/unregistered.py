"""Modules that a constructor keeps in a list or a dict, so that `.to()` passes them by."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from typeddev import _codes
from typeddev._checker.domain.devices import CPU, InferredDevice
from typeddev._checker.domain.origins import Origin
from typeddev._checker.domain.values import MEMBERS, Dict, Function, Instance, Seq, Untyped, Value, unwrap
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Remark
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import module_tree
from typeddev._checker.pytorch import nn_module
from typeddev._checker.report import Note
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


def check_handed_out(run: Run, module: Instance, init: Function) -> None:
    """A method that calls such a module shows the clash itself. One that returns it leaves that to its callers."""
    cls = module.cls
    if not module.is_module or cls is None or cls.moves_by_itself or not isinstance(init.node.body, list):
        return
    if not run.symbols.info(init).outline.called.isdisjoint((*nn_module.REGISTERING, "setattr")):
        return
    registered = set(module_tree.descendants(module))
    for store in syntax.statements(init.node.body):
        for name in (each.attr for each in syntax.targets(store) if isinstance(each, ast.Attribute)):
            if not any(each not in registered and _has_state(each) for each in _kept(module.attrs.get(name, module))):
                continue
            if not any(name in method.grown for method in cls.later_methods(name)):
                notes = (Note("It is made at {place}", init.scope.file.span(store)), Note(_REMEDY))
                message = f'"self.{name}" is a plain container, so ".to()" passes by the module returned here'
                for statement in _returns_of_items(cls.node, name):
                    require.remark(run, statement, message, Remark(_codes.MISMATCH, notes))


def _kept(held: Value) -> list[Instance]:
    """A list that is written out around one module hides it on purpose."""
    members: Sequence[Value] = ()
    if isinstance(held, Dict):
        members = (*held.entries.known.values(), *held.entries.rest)
    elif isinstance(held, Seq) and (len(held.items.members) > 1 or not held.items.exact):
        members = held.items.members
    return [each for each in map(unwrap, members) if isinstance(each, Instance) and each.is_module]


def _has_state(module: Instance) -> bool:
    """A container module whose members are not known presumably has some."""
    tensors = module_tree.own_tensors(module)
    contents = module.attrs.get(MEMBERS)
    is_open = isinstance(contents, Seq) and not contents.items.exact
    return any(tensor.device is CPU for tensor in tensors) if tensors else is_open


def _returns_of_items(cls: ast.ClassDef, attribute: str) -> Iterator[ast.Return]:
    for statement in syntax.statements(cls.body, deep=True):
        result = statement.value if isinstance(statement, ast.Return) else None
        if isinstance(statement, ast.Return) and isinstance(result, ast.Subscript):
            yield from [statement] if syntax.last_name(result.value) == attribute else []


def _given_modules(held: Value) -> list[Untyped]:
    """A list that is written out around a module hides it from `.to()` on purpose, and does not count."""
    is_open_list = isinstance(held, Seq) and not held.items.exact
    members = held.items.members if isinstance(held, Seq) else held.entries.rest if isinstance(held, Dict) else ()
    given = [each for each in members if isinstance(each, Untyped) and each.is_module]
    return given if is_open_list or isinstance(held, Dict) else []


def _is_handed_on(body: list[ast.stmt], store: ast.stmt, names: set[str]) -> bool:
    """Whether the constructor does more with the container than to test it, and so may register what is in it."""
    everything = syntax.nodes(body)
    tests = [n for n in everything if isinstance(n, ast.Compare) or syntax.last_name(n) in ("len", "isinstance")]
    spared = set(map(id, syntax.nodes([store, *tests])))
    read = (node for node in everything if isinstance(getattr(node, "ctx", None), ast.Load) and id(node) not in spared)
    return any(syntax.last_name(node) in names for node in read)
