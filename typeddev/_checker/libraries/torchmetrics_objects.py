"""What torchmetrics registers, and what it calls, which a signature cannot say."""

from __future__ import annotations

from typeddev._checker.domain.values import (
    MEMBERS,
    NONE,
    STUB,
    UNKNOWN,
    Args,
    Dict,
    Instance,
    Parameter,
    Seq,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_objects, stubbed
from typeddev._checker.objects import module_tree, unseen
from typeddev._checker.pytorch import nn_layers, nn_module
from typeddev._rules.model import Role

MODELS = Models()


@MODELS.functions("torchmetrics.Metric.add_state")
def _add_state(run: Run, name: str, args: Args) -> Value:
    """Model a metric's `add_state`. A tensor moves as a buffer does, and so does what is put into a list."""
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


@MODELS.functions("torchmetrics.Summing.forward", "torchmetrics.Summing.update")
def _add_up(run: Run, name: str, args: Args) -> Value:
    """Model a metric's update.

    The inputs must share a device. Only with some options may it be the CPU while the metric is on a GPU.
    """
    metric, inputs = args.values[0], args.having(args.values[1:])
    assert isinstance(metric, Instance)
    what = f'"{stub_objects.stub_of(run, metric).name}"'
    operands = [Operand(Role.SAME, tensor) for value in inputs.all() if (tensor := as_tensor(value))]
    if operands and require.common_device(run, args.node, what, operands) is FAILED:
        return FAILED
    require.presume_together(run, args.node, what + " mixes {0} and {1}", unseen.reached(args.all()))
    return stubbed.call_declared(run, metric, name.rpartition(".")[2], inputs)


@MODELS.family(r"torchmetrics\.classification\.Multiclass\w+")
def _multiclass(run: Run, name: str, args: Args) -> Value:
    """Model the constructor of a multiclass metric.

    With an average over all samples it has no count for each class, and is like a binary metric.
    """
    metric = stubbed.call(run, name, args)
    average = constant(args.keywords.get("average", NONE))
    is_per_class = average not in ("micro", NotImplemented) and len(args.values) < 2 and not args.more_keywords
    summing = run.symbols.stubs.find(run.frame.scope.file, "torchmetrics._metrics.Summing")
    if isinstance(metric, Instance) and summing and not is_per_class:
        metric.attrs[STUB] = summing.value
    return metric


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
        if not isinstance(metric, Parameter):
            run.interpreter.call(run, metric, inputs)
    return UNKNOWN


@MODELS.functions("torchmetrics.Metric.clone", "torchmetrics.MetricCollection.clone")
def _clone(run: Run, name: str, args: Args) -> Value | None:
    return run.models.of_functions["copy.deepcopy"](run, "copy.deepcopy", Args(args.node, args.values[:1]))
