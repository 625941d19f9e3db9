"""Process groups. One whose backend is NCCL refuses CPU tensors, which a collective's signature cannot say."""

from __future__ import annotations

import ast

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, Evidence, InferredDevice
from typeddev._checker.domain.dimensions import NONSCALAR
from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    Args,
    Const,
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
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_calls, stubbed
from typeddev._checker.objects import containers
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._rules.model import Role

MODELS = Models()
_BACKEND = "<backend>"  # in the state of a run, that of the default group
_SERVE_THE_CPU = frozenset({"gloo", "mpi", "ucc", "cpu"})
_PRESUMED = 'A group is taken to use NCCL, unless the file names "gloo" or asks for the backend. '
_REMEDY = 'Put the tensor on the GPU, or pass a group from new_group(backend="gloo")'


@MODELS.functions("torch.distributed.init_process_group")
def _init(run: Run, name: str, args: Args) -> Value:
    backend = _named(args.get(0, "backend"))
    if isinstance(backend, Const) and backend is not NONE:
        run.heap.write(run.state, _BACKEND, backend)
    return NONE


@MODELS.functions("torch.distributed.new_group")
def _new_group(run: Run, name: str, args: Args) -> Value:
    group = Instance(None, "ProcessGroup")
    group.attrs[_BACKEND] = UNKNOWN if args.more_keywords else _named(args.get(2, "backend"))
    return group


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
        if _is_for_gpus_only(run, backend):
            data = (as_tensor(value) or value for key, value in given.items() if key not in ("src", "dst"))
            for tensor in containers.tensors_in(data):
                _require_gpu(run, args, name, tensor, is_presumed=backend is NONE)
    return stubbed.call(run, name, args)


def _backend_of(run: Run, group: Value) -> Value:
    """NONE for that of the default group, if the flow has not shown it."""
    if isinstance(held := unwrap(group), Instance):
        backend: Value = held.attrs.get(_BACKEND, UNKNOWN)
    else:
        is_default = group is NONE or (isinstance(group, Ref) and group.name.endswith(".WORLD"))
        backend = NONE if is_default else UNKNOWN
    return run.state.get(_BACKEND, NONE) if backend is NONE else backend


def _is_for_gpus_only(run: Run, backend: Value) -> bool:
    files = {run.frame.scope.file, *(call.file for call in run.frame.calls)}
    if any(_asks_for_backend(file) for file in files):
        return False
    if backend is NONE:  # where there is a GPU, torch picks NCCL too
        return not any(_names_cpu_backend(file) for file in files)
    return isinstance(backend, Const) and not _serves_cpu(str(backend.value))


def _serves_cpu(backend: str) -> bool:
    """It is a name, or a list such as "cpu:gloo,cuda:nccl"."""
    return any(part.partition(":")[0].strip() in _SERVE_THE_CPU for part in backend.lower().split(","))


def _asks_for_backend(file: ParsedFile) -> bool:
    everything = syntax.nodes(file.tree.body) if file.may_mention("get_backend") else ()
    return any(isinstance(node, ast.Call) and syntax.last_name(node).startswith("get_backend") for node in everything)


def _names_cpu_backend(file: ParsedFile) -> bool:
    everything = syntax.nodes(file.tree.body) if any(map(file.may_mention, ("gloo", "GLOO", "mpi", "MPI"))) else ()
    words = (node.value if isinstance(node, ast.Constant) else getattr(node, "attr", None) for node in everything)
    return any(isinstance(word, str) and word.lower() != "cpu" and _serves_cpu(word) for word in words)


def _require_gpu(run: Run, args: Args, name: str, tensor: Tensor, is_presumed: bool) -> None:
    origin = tensor.origin
    is_chosen = not (origin and origin.is_default)  # by code that presumably knows its group
    if (is_presumed and is_chosen) or CPU not in lattice.members(tensor.device):
        return
    remedy = _PRESUMED + _REMEDY if is_presumed else _REMEDY
    operands = [
        Operand(Role.SAME, Tensor(tensor.device, NONSCALAR, origin and origin._replace(remedy=remedy))),
        Operand(Role.SAME, Tensor(InferredDevice("a GPU", Evidence.SHOWN, holds_tensor=True), NONSCALAR)),
    ]
    message = f'"{name.rpartition(".")[2]}" gets a tensor on {{0}}, but its process group needs {{1}}'
    require.record(run, Rule.BESIDE, args.node, message, operands)
