"""Where transformers and accelerate move their arguments, which a signature cannot say. Their stubs say the rest."""

from __future__ import annotations

from typeddev._checker.domain.devices import Evidence
from typeddev._checker.domain.values import NONE, TRUE, UNKNOWN, Args, Instance, Seq, Tensor, Untyped, Value, unwrap
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_objects, stubbed, torch_data
from typeddev._checker.objects import effects, unseen, untyped

MODELS = Models()


@MODELS.functions("transformers.Trainer", "transformers.Seq2SeqTrainer")
def _trainer(run: Run, name: str, args: Args) -> Value:
    trainer, model = stubbed.call(run, name, args), args.get(0, "model") or UNKNOWN
    if isinstance(trainer, Instance):
        trainer.attrs["model"] = _placed(run, model, _target(run, trainer, args, "the Trainer"))
    return trainer


@MODELS.functions("accelerate.Accelerator")
def _accelerator(run: Run, name: str, args: Args) -> Value:
    accelerator = stubbed.call(run, name, args)
    if isinstance(accelerator, Instance):
        accelerator.attrs["device_placement"] = args.get(0, "device_placement") or TRUE
    return accelerator


@MODELS.functions(*(f"accelerate.Accelerator.prepare{part}" for part in ("", "_model", "_data_loader")))
def _prepare(run: Run, name: str, args: Args) -> Value:
    accelerator, *given = args.values
    assert isinstance(accelerator, Instance)
    is_single = not name.endswith("prepare")
    has_options = args.keywords.get("device_placement", NONE) is not NONE or (is_single and len(args.all()) != 2)
    if accelerator.attrs.get("device_placement", TRUE) is not TRUE or has_options or args.more or not given:
        return unseen.call(run, args.having(given), "prepare")
    target = _target(run, accelerator, args, "accelerate")
    prepared = tuple(_placed(run, value, target) for value in given)
    return prepared[0] if len(prepared) == 1 else Seq(prepared, True, "tuple")


def _target(run: Run, owner: Instance, args: Args, mover: str) -> Tensor:
    run.become_program()
    home = next(iter(stub_objects.carried(run, owner).values()), Tensor(run.default_device))
    untyped.assume_gpu(home.device, Evidence.PICKED)
    return home.at(home.device, run.origin(args.node, f"is moved there by {mover} at {{place}}"))


def _placed(run: Run, value: Value, target: Tensor) -> Value:
    """A module moves in place, and a loader is wrapped. Anything else, such as an optimizer, stays as it is."""
    held = unwrap(value)
    if isinstance(held, Instance) and held.is_module:
        effects.move_by_call(run, held, target)
    elif isinstance(held, Instance) and held.kind == "DataLoader":
        return torch_data.sending_to(held, target)
    elif isinstance(held, Untyped):
        moved = Untyped(held.name, target.device, target.origin) if held.is_module else Untyped(held.name)
        moved.is_module = held.is_module
        return moved
    else:
        effects.escape(run, value)
    return value
