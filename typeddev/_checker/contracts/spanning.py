"""Modules that span devices. A part that is declared to be elsewhere is no share of the module's own device."""

from __future__ import annotations

from typeddev._checker.contracts import promises
from typeddev._checker.contracts.conformance import Demand
from typeddev._checker.domain.annotations import ANY
from typeddev._checker.domain.devices import META
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import Args, Instance, Parameter, Tensor, Value, not_none
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects, module_tree
from typeddev._checker.pytorch import nn_module
from typeddev._checker.pytorch.moves import MOVES
from typeddev._checker.source.syntax import Located


def check_store(run: Run, module: Instance, name: str, value: Value, node: Located) -> bool:
    """Hold a new part to the device that is declared for it, and tell whether there is one."""
    device = run.symbols.parts_apart(module.cls).get(name) if module.cls and module.is_module else None
    held = not_none(value)
    if device is None or not module.cls or not (isinstance(held, Parameter) or getattr(held, "is_module", False)):
        return False
    run.heap.write(module.attrs, (module_tree.APART, name), Tensor(device))
    if not run.frame.is_proved_apart:
        bindings = promises.class_bindings(run, module, module.cls) if run.frame.receiver is not module else None
        Demand(run, node, f'"self.{name}"', bindings).holds(value, ANY.on(device))
    return True


def settle(run: Run, module: Instance) -> None:
    """Put the parts of a module that is known only by an annotation where its class declares them."""
    for part in module_tree.descendants(module):
        declared = run.symbols.parts_apart(part.cls) if part.cls else {}
        for name, device in declared.items():
            assert part.cls
            home = Tensor(promises.resolved(device, promises.class_bindings(run, part, part.cls)), BATCH)
            if isinstance(held := not_none(part.attrs.get(name, home)), Instance):
                effects.move(run, held, home)
            elif isinstance(held, Parameter):
                run.heap.write(held.cell, 0, home)


def call_method(run: Run, module: Instance, name: str, args: Args) -> Value:
    """Call one of torch's methods of a module, which must leave the parts that it keeps apart where they are."""
    if name not in (*MOVES, "to_empty"):
        return nn_module.call_method(run, module, name, args)
    if module.cls and run.symbols.parts_apart(module.cls):
        run.interpreter.finish_init(run, module, force=True)
    before = module_tree.homes_apart(module)
    result = nn_module.call_method(run, module, name, args)
    for part, home in module_tree.homes_apart(module).items() if before else ():
        if part in before and home.device is not before[part].device and before[part].device is not META:
            message = f'"{part}" is moved to {{0}} with its module, but is declared to be on {{1}}'
            require.same_device(run, args.node, message, home, before[part], is_declared=True)
    return result
