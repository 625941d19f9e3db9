"""Where Lightning's Fabric moves and makes things, which a signature cannot say. Its stub says the rest."""

from __future__ import annotations

from typeddev._checker.domain.values import NONE, TRUE, UNKNOWN, Args, DeviceValue, Instance, Tensor, Value, unwrap
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import launchers, torch_data

MODELS = Models()
_OPTIONS = {"move_to_device", "use_distributed_sampler"}


def _methods(*names: str) -> list[str]:
    return [f"lightning.Fabric.{name}" for name in names]


def _target(run: Run, args: Args) -> Tensor:
    fabric = args.values[0]
    assert isinstance(fabric, Instance)
    return launchers.target(run, fabric, args, "Fabric")


@MODELS.functions(*_methods("setup", "setup_module", "setup_optimizers", "setup_dataloaders"))
def _setup(run: Run, name: str, args: Args) -> Value | None:
    """Model Fabric's `setup`. The wrapper of a module does not move the module's inputs."""
    given = args.values[1:]
    is_usual = args.keywords.get("move_to_device", TRUE) is TRUE and set(args.keywords) <= _OPTIONS
    if not given or not is_usual or args.more is not None or args.more_keywords:
        return None
    if name.endswith("setup_module") and len(given) > 1:
        return None
    home = _target(run, args)
    return launchers.one_or_several([launchers.placed(run, value, home) for value in given])


@MODELS.functions(*_methods("launch"))
def _launch(run: Run, name: str, args: Args) -> Value | None:
    """Call the function as each process does: with the fabric, and then the other arguments."""
    if len(args.values) < 2:
        return None if args.keywords or args.more is not None or args.more_keywords else NONE
    fabric, function, *others = args.values
    return run.interpreter.call(run, function, args.having([fabric, *others]))


@MODELS.functions(*_methods("to_device"))
def _to_device(run: Run, name: str, args: Args) -> Value:
    given, home = unwrap(args.get(1, "obj") or UNKNOWN), _target(run, args)
    is_module = getattr(given, "is_module", False)
    return launchers.placed(run, given, home) if is_module else torch_data.sent(given, home)


@MODELS.functions(*_methods("init_module", "init_tensor"))
def _init(run: Run, name: str, args: Args) -> Value:
    """Model Fabric's contexts for building, which set the default device as a `torch.device` does."""
    return DeviceValue(_target(run, args).device)
