"""What a subclass of `Optimizer` keeps. The state of each parameter is beside it, and each store is held to that."""

from __future__ import annotations

from collections.abc import Sequence

from typeddev._checker.domain.devices import CPU, Evidence, InferredDevice
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import FALSE, UNKNOWN, Dict, Instance, Seq, Tensor, Value, as_tensor
from typeddev._checker.engine import require
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import unseen
from typeddev._checker.pytorch.moves import MAY_BE_STALE
from typeddev._checker.source.syntax import Located

KIND = "OptimizerState"
_OWNER, _PARAMETER = "<optimizer>", "<parameter>"


def parameter_groups() -> Value:
    """Give what it finds in `self.param_groups`."""
    device = InferredDevice("the parameter's device", Evidence.SHOWN, holds_tensor=True)
    device.is_plural = True
    return Seq((Dict({"params": Seq((Tensor(device, BATCH),), False)}, (UNKNOWN,)),), False)


def of_optimizer(optimizer: Instance) -> Instance:
    """Give what it finds in `self.state`."""
    state = Instance(None, KIND)
    state.attrs[_OWNER] = optimizer
    return state


def of_parameter(run: Run, state: Instance, key: Value, node: Located) -> Dict:
    """Give `self.state[key]`, presuming that no module has moved since the optimizer last used its state."""
    optimizer, parameter = state.attrs[_OWNER], as_tensor(key)
    if optimizer.attrs.get(MAY_BE_STALE, FALSE) is not FALSE:
        cure = "Move the parameters before the optimizer makes or loads its state"
        require.presume(run, node, "This optimizer state is from before a module was moved", cure, is_lasting=True)
    run.heap.write(optimizer.attrs, MAY_BE_STALE, FALSE)
    run.optimizers.add(optimizer)
    if parameter is None:
        return Dict({}, (UNKNOWN,))
    beside = Tensor(parameter.device, origin=parameter.origin)
    entries = Dict({}, (beside,), True)
    entries.cell[_PARAMETER] = beside
    return entries


def check_entries(run: Run, entries: Seq | Dict, values: Sequence[Value], node: Located) -> None:
    """Hold what is put into a parameter's state to its device. A count of steps may stay on the CPU."""
    if parameter := entries.cell.get(_PARAMETER):
        stored = (each for each in unseen.reached(values) if not (each.rank.is_scalar and each.device is CPU))
        message = "A parameter on {0} is given state on {1}"
        require.presume_together(run, node, message, (parameter, *stored), is_declared=True)
