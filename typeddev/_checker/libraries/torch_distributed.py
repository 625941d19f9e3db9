"""Process groups. One whose backend is NCCL refuses CPU tensors, which a collective's signature cannot say."""

from __future__ import annotations

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.devices import CPU, unknown
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    Function,
    Instance,
    Ref,
    Tensor,
    Value,
    as_tensor,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.require import FAILED
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_calls, stubbed
from typeddev._checker.objects import containers, unseen
from typeddev._rules.model import Role

MODELS = Models()
_BACKEND = "<backend>"  # in the state of a run, that of the default group
_SERVE_THE_CPU = frozenset({"gloo", "mpi", "ucc", "cpu"})
_NOT_DATA = ["src", "dst", "group_src", "group_dst", "op", "async_op", "tag", "input_split_sizes", "output_split_sizes"]
_REMEDY = 'Put the tensor on the GPU, or pass a group from new_group(backend="gloo")'


@MODELS.functions("torch.distributed.init_process_group")
def _init(run: Run, name: str, args: Args) -> Value:
    backend = _named(args.get(0, "backend"))
    run.heap.write(run.state, _BACKEND, Const("nccl") if backend is NONE and not args.more_keywords else backend)
    return NONE


@MODELS.functions("torch.distributed.new_group")
def _new_group(run: Run, name: str, args: Args) -> Value:
    group = Instance(None, "ProcessGroup")
    group.attrs[_BACKEND] = UNKNOWN if args.more_keywords else _named(args.get(2, "backend"))
    return group


@MODELS.functions("torch.distributed.get_backend", "torch.distributed.get_backend_config")
def _get_backend(run: Run, name: str, args: Args) -> Value:
    """Model `get_backend`. A test of the backend is a test of the devices that the group takes."""
    return DeviceValue(unknown("is named by a backend"), is_kind=True)


def _named(backend: Value | None) -> Value:
    if isinstance(backend, Ref) and backend.name.startswith("torch.distributed.Backend."):
        return Const(backend.name.rpartition(".")[2])
    return backend or NONE


@MODELS.family(r"torch\.distributed\.[a-z_]+")
def _collective(run: Run, name: str, args: Args) -> Value:
    declaration = run.symbols.stubs.find(run.frame.scope.file, name)
    if declaration and isinstance(declaration.value, Function) and not args.more_keywords and args.more is None:
        given = stub_calls.by_parameter(run, declaration.value, args)
        backend = _backend_of(run, given.pop("group", NONE))
        data = [as_tensor(value) or value for key, value in given.items() if key not in _NOT_DATA]
        tensors, what = containers.tensors_in(data), f'"{name.rpartition(".")[2]}"'
        if backend is NONE or (isinstance(backend, Const) and not _serves_cpu(str(backend.value))):
            operands = [Operand(Role.SAME, tensor) for tensor in tensors]
            if len(operands) > 1 and require.common_device(run, args.node, what, operands) is FAILED:
                return UNKNOWN
            for tensor in tensors:
                _require_gpu(run, args, name, tensor, is_unseen=backend is NONE)
        require.presume_together(run, args.node, what + " mixes {0} and {1}", unseen.reached(data))
    return stubbed.call(run, name, args)


def _backend_of(run: Run, group: Value) -> Value:
    """Give a group's backend, or NONE for that of the default group if the flow has not shown it."""
    if isinstance(held := unwrap(group), Instance):
        backend: Value = held.attrs.get(_BACKEND, UNKNOWN)
    else:
        is_default = group is NONE or (isinstance(group, Ref) and group.name.endswith(".WORLD"))
        backend = NONE if is_default else UNKNOWN
    return run.state.get(_BACKEND, NONE) if backend is NONE else backend


def _serves_cpu(backend: str) -> bool:
    """Tell whether a backend takes CPU tensors. It is a name, or a list such as "cpu:gloo,cuda:nccl"."""
    return any(part.partition(":")[0].strip() in _SERVE_THE_CPU for part in backend.lower().split(","))


def _require_gpu(run: Run, args: Args, name: str, tensor: Tensor, is_unseen: bool) -> None:
    """Require a collective's tensor to be on a GPU.

    Where the flow has not shown the backend, it is presumed to be NCCL, which torch picks where there is a GPU.
    """
    if CPU in lattice.members(tensor.device):
        given = Tensor(tensor.device, NONSCALAR, tensor.origin and tensor.origin._replace(remedy=_REMEDY))
        gpu = Tensor(devices.some("cuda"), NONSCALAR)
        message = f'"{name.rpartition(".")[2]}" gets a tensor on {{0}}, but its process group needs {{1}}'
        operands = [Operand(Role.SAME, given), Operand(Role.SAME, gpu)]
        require.record(run, Rule.MEET, args.node, message, operands, is_unseen=is_unseen)
