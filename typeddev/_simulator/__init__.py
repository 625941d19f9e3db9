"""The simulated GPU, and the recording and guarding of what runs on a GPU, simulated or real."""

from typeddev._simulator.core.limits import SimulationError, UncheckedWarning
from typeddev._simulator.core.versions import relying_on_torch

with relying_on_torch():
    from typeddev._simulator.session import join_parent, simulate
    from typeddev._simulator.watching.guarding import GuardError, GuardWarning, guard
    from typeddev._simulator.watching.recording import record
    from typeddev._simulator.watching.trace import Trace

__all__ = ["GuardError", "GuardWarning", "SimulationError", "Trace", "UncheckedWarning", "guard", "record", "simulate"]

join_parent()
