"""What accelerate, Fabric and a Trainer have in common: each picks a device, and moves what it is handed there."""

from __future__ import annotations

from typeddev._checker.domain.devices import Evidence
from typeddev._checker.domain.values import Args, Instance, Seq, Tensor, Untyped, Value, unwrap
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_objects, torch_data
from typeddev._checker.objects import effects, untyped


def target(run: Run, launcher: Instance, args: Args, mover: str) -> Tensor:
    """Give a tensor on a launcher's device. `mover` stands for the launcher in messages."""
    run.become_program()
    home = next(iter(stub_objects.carried(run, launcher).values()), Tensor(run.default_device))
    untyped.assume_gpu(home.device, Evidence.PICKED)
    return home.at(home.device, run.origin(args.node, f"is moved there by {mover} at {{place}}"))


def placed(run: Run, value: Value, home: Tensor) -> Value:
    """Move a module in place, or wrap a loader. Anything else, such as an optimizer, stays as it is."""
    held = unwrap(value)
    if isinstance(held, Instance) and held.is_module:
        effects.move_by_call(run, held, home)
    elif isinstance(held, Instance) and held.kind == "DataLoader":
        return torch_data.sending_to(held, home)
    elif isinstance(held, Untyped):
        moved = Untyped(held.name, home.device, home.origin) if held.is_module else Untyped(held.name)
        moved.is_module = held.is_module
        return moved
    elif isinstance(held, Instance) and held.cls and held.cls.has_unknown_base:
        effects.escape(run, held)  # it may be a module
    return value


def one_or_several(values: list[Value]) -> Value:
    return values[0] if len(values) == 1 else Seq(tuple(values), True, "tuple")
