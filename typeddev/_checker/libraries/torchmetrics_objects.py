"""What torchmetrics registers, and what it calls, which a signature cannot say."""

from __future__ import annotations

from typeddev._checker.domain.values import MEMBERS, NONE, UNKNOWN, Args, Dict, Instance, Seq, Value, unwrap
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stubbed
from typeddev._checker.objects import module_tree, unseen
from typeddev._checker.pytorch import nn_layers, nn_module

MODELS = Models()


@MODELS.functions("torchmetrics.Metric.add_state")
def _add_state(run: Run, name: str, args: Args) -> Value:
    """A tensor moves as a buffer does, and so does what is put into a list."""
    metric, default = args.values[0], args.get(2, "default") or UNKNOWN
    assert isinstance(metric, Instance)
    state = [args.get(1, "name") or UNKNOWN, UNKNOWN if isinstance(default, Seq) else default]
    nn_module.call_method(run, metric, "register_buffer", Args(args.node, state))
    return NONE


@MODELS.functions("torchmetrics.Metric.forward")
def _forward(run: Run, name: str, args: Args) -> Value:
    metric, inputs = args.values[0], args.having(args.values[1:])
    run.interpreter.call(run, run.interpreter.load(run, metric, "update", args.node), inputs)
    return nn_layers.presumed_result(run, inputs, None)


@MODELS.functions("torchmetrics.MetricCollection")
def _collection(run: Run, name: str, args: Args) -> Value:
    collection, metrics = stubbed.call(run, name, Args(args.node, [])), unwrap(args.get(0, "metrics") or UNKNOWN)
    if not isinstance(collection, Instance) or not isinstance(metrics, (Seq, Dict)):
        return unseen.call(run, args, name)
    collection.attrs[MEMBERS] = Dict({}, metrics.items.members) if isinstance(metrics, Seq) else metrics
    return collection


@MODELS.functions("torchmetrics.MetricCollection.forward", "torchmetrics.MetricCollection.update")
def _update_each(run: Run, name: str, args: Args) -> Value:
    collection, inputs = args.values[0], args.having(args.values[1:])
    assert isinstance(collection, Instance)
    for _, metric in module_tree.registered(collection):
        if isinstance(metric, Instance):
            run.interpreter.call(run, metric, inputs)
    return UNKNOWN


@MODELS.functions("torchmetrics.Metric.clone", "torchmetrics.MetricCollection.clone")
def _clone(run: Run, name: str, args: Args) -> Value | None:
    return run.models.of_functions["copy.deepcopy"](run, "copy.deepcopy", Args(args.node, args.values[:1]))
