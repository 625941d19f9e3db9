"""Where transformers and accelerate move their arguments, which a signature cannot say. Their stubs say the rest."""

from __future__ import annotations

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import AbstractDevice
from typeddev._checker.domain.values import NONE, TRUE, UNKNOWN, Args, Instance, Tensor, Value, unwrap
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import launchers, stub_objects, stubbed
from typeddev._checker.objects import unseen

MODELS = Models()


@MODELS.functions("transformers.Trainer", "transformers.Seq2SeqTrainer")
def _trainer(run: Run, name: str, args: Args) -> Value:
    trainer, model = stubbed.call(run, name, args), args.get(0, "model") or UNKNOWN
    if isinstance(trainer, Instance):
        trainer.attrs["model"] = launchers.placed(run, model, launchers.target(run, trainer, args, "the Trainer"))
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
    home = launchers.target(run, accelerator, args, "accelerate")
    return launchers.one_or_several([launchers.placed(run, value, home) for value in given])


@MODELS.functions("transformers.Model.generate")
def _generate(run: Run, name: str, args: Args) -> Value:
    """Model a Hugging Face model's `generate`.

    A mask may be beside the model or beside the prompt, so it surely fails only where those two are together.
    """
    model, given = args.values[0], args.having(args.values[1:])
    assert isinstance(model, Instance)
    [home] = stub_objects.carried(run, model).values()
    prompt, mask = (unwrap(each or NONE) for each in (given.get(0, "input_ids"), given.get(None, "attention_mask")))
    # An encoder is given the prompt as it is.
    require.presume_together(run, args.node, '"generate" mixes {0} and {1}', [home, *unseen.reached([prompt])])
    if isinstance(prompt, Tensor) and isinstance(mask, Tensor) and _are_alike(home.device, prompt.device):
        message = '"generate" gets a prompt on {0} and a mask on {1}'
        if not require.same_device(run, args.node, message, prompt, mask):
            return FAILED
    return stubbed.call_declared(run, model, "generate", given)


def _are_alike(a: AbstractDevice, b: AbstractDevice) -> bool:
    is_one_kind = devices.kind(a) is not None and devices.kind(a) == devices.kind(b)
    return lattice.must_be_same(a, b) or (is_one_kind and not lattice.must_differ(a, b))
