"""torch's functions and objects that hold no tensor: flags, counts, streams, random states and logs."""

from __future__ import annotations

from typeddev._checker.domain.devices import CPU
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.qualnames import TRAINING_OBJECTS
from typeddev._checker.domain.values import NONE, NUMBER, UNKNOWN, Args, Instance, Opaque, Seq, Tensor, Value, as_tensor
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.pytorch import hooks, trees

MODELS = Models()
_BACKEND = r"torch\.(cuda|xpu|mps|accelerator)"


@MODELS.family(
    r"torch\.((cuda|xpu|jit|compiler|distributed|_dynamo|backends\.\w+)\.)?(is|are|has)_(?!available|built)\w+"
    r"|torch\.(distributed|backends\.(cudnn|mkl|mkldnn))\.is_available|torch\.distributed\.get_world_size"
    r"|torch\.((random|cuda)\.)?(initial_)?seed|torch\.get_num_(interop_)?threads"
    rf"|{_BACKEND}\.((max_)?memory_(allocated|reserved)|(current|driver)_allocated_memory|utilization)"
)
def _number(run: Run, name: str, args: Args) -> Value:
    return NUMBER


@MODELS.family(
    rf"{_BACKEND}\.(Stream|Event|CUDAGraph|(current|default)_stream|get_device_(name|capability|properties))"
    rf"|{_BACKEND}\.(mem_get_info|memory_(stats|summary))|torch\.(Stream|Event|get_float32_matmul_precision)"
)
def _plain_object(run: Run, name: str, args: Args) -> Value:
    return Opaque(f"{name.rpartition('.')[2]}()")


@MODELS.family(rf"({_BACKEND}|torch\.random)\.[gs]et_rng_state(_all)?")
def _random_state(run: Run, name: str, args: Args) -> Value:
    """Model the reading of a random state. The state of a GPU's generator is on the CPU too."""
    if ".get_" in name:
        state = Tensor(CPU, NONSCALAR, run.origin(args.node, "is a generator's state, taken at {place}"))
        return Seq((state,), False) if name.endswith("all") else state
    given = args.get(0, "new_state") or args.get(None, "new_states") or UNKNOWN
    for each in run.interpreter.iterate(run, given, args.node).members if name.endswith("all") else [given]:
        if tensor := as_tensor(each):
            require.on_cpu(run, args.node, f'"{name}"', tensor)
    return NONE


@MODELS.family(TRAINING_OBJECTS["SummaryWriter"])
def _writer(run: Run, name: str, args: Args) -> Value:
    return Instance(None, "SummaryWriter")


@MODELS.methods("SummaryWriter")
def _write(run: Run, writer: Instance, name: str, args: Args) -> Value:
    """Model a summary writer's method, which copies each tensor to the CPU by itself."""
    if name == "add_graph":
        inputs = trees.as_tuple(args.get(1, "input_to_model") or Seq(()))
        run.interpreter.call(run, args.get(0, "model") or UNKNOWN, hooks.spread(args, inputs, NONE))
    return Opaque(f"{name}()")
