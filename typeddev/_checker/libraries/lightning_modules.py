"""What a `LightningModule` inherits: its hyperparameters, its counters and its logging."""

from __future__ import annotations

from typeddev._checker.domain.values import (
    NONE,
    NUMBER,
    UNKNOWN,
    Args,
    Dict,
    Instance,
    Opaque,
    Partial,
    Ref,
    Value,
    constant,
    parts_of,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Frame, Run
from typeddev._checker.objects import unseen

MODELS = Models()
_COUNTERS = ("current_epoch", "global_rank", "global_step", "local_rank")
_METHODS = ("log", "log_dict", "print", "save_hyperparameters")
_CLASS = "lightning.LightningModule"


@MODELS.inherited("LightningModule")
def _attribute(run: Run, module: Instance, name: str) -> Value | None:
    if name in _METHODS:
        assert module.cls
        return Partial(Ref(f"{_CLASS}.{name}"), Args(module.cls.node, [module]))
    return NUMBER if name in _COUNTERS else Opaque(name) if name in ("logger", "loggers") else None


@MODELS.functions(f"{_CLASS}.log", f"{_CLASS}.log_dict")
def _log(run: Run, name: str, args: Args) -> Value:
    """Presume that what is logged is beside the module, as it is summed over the steps and the processes."""
    given = unseen.reached([*args.all(), *args.mappings])
    cure = 'Log a number from ".item()", or a tensor on the module\'s device'
    require.presume_together(run, args.node, "A module on {0} logs a value on {1}", given, cure)
    unseen.call_back(run, args)
    return NONE


@MODELS.functions(f"{_CLASS}.print")
def _print(run: Run, name: str, args: Args) -> Value:
    return NONE


@MODELS.functions(f"{_CLASS}.save_hyperparameters")
def _save(run: Run, name: str, args: Args) -> Value:
    """Keep the arguments of the running constructors in `hparams`, where a subclass's replace its base's."""
    module, *wanted = args.values
    assert isinstance(module, Instance)
    ignored = args.keywords.get("ignore", NONE)
    saved: dict[object, Value] = {}
    frame: Frame | None = run.frame
    while frame and frame.function and frame.function.name == "__init__" and frame.receiver is module:
        arguments, variables = frame.function.node.args, frame.scope.names
        named = run.symbols.info(frame.function).outline.named[1:]
        saved.update((each.arg, variables[each.arg]) for each in named if each.arg in variables)
        if arguments.kwarg and isinstance(more := variables.get(arguments.kwarg.arg), Dict):
            saved.update(more.entries.known)
        frame = frame.parent
    if wanted:  # anything but names is itself the hyperparameters, of which nothing is known
        saved = {key: value for key, value in saved.items() if key in map(constant, wanted)}
    left_out = [constant(each) for each in (ignored, *parts_of(ignored))]
    if saved and args.more is None and "frame" not in args.keywords:
        hparams = Instance(None, "Namespace")
        hparams.attrs.update((key, value) for key, value in saved.items() if key not in left_out)
        run.heap.write(module.attrs, "hparams", hparams)
    elif "hparams" in module.attrs:
        run.heap.write(module.attrs, "hparams", UNKNOWN)
    return NONE
