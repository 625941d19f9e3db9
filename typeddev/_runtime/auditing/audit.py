"""`td.audit`: what `Module.to` will leave behind."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, Literal

import torch
from torch import nn
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode

from typeddev._runtime.auditing.captures import captured
from typeddev._runtime.base.contents import ELSEWHERE, MAPPINGS, REGISTRIES, contents, spelled
from typeddev._runtime.checking.whole import is_plain_data

Kind = Literal["tensor", "layer", "distribution", "closure", "split"]


@dataclass(frozen=True)
class LeftBehind:
    """One finding of `td.audit`."""

    path: str
    """From the audited module, such as `encoder.0.scale` or `heads['tags']`."""
    kind: Kind
    problem: str
    fix: str

    def __str__(self) -> str:
        return f'"{self.path}" {self.problem}. {self.fix}'


def audit(module: nn.Module) -> list[LeftBehind]:
    """List what `module.to(device)` will leave behind, or has. The module is not changed, and not run."""
    if not isinstance(module, nn.Module):
        built = "Build it first" if isinstance(module, type) else "Pass the module itself"
        raise TypeError(f'td.audit() takes an nn.Module object, not "{type(module).__name__}". {built}')
    return [*_split(module), *(suspect.finding for suspect in _not_moved_by_overrides(module, _suspects(module)))]


@dataclass
class _Suspect:
    finding: LeftBehind
    tensors: list[torch.Tensor]  # the finding is void if all of these turn out to be moved


def _suspects(root: nn.Module) -> list[_Suspect]:
    walk = _Walk(root)
    for prefix, module in root.named_modules():
        walk.attributes(module, f"{prefix}." if prefix else "")
    return walk.found


class _Walk:
    def __init__(self, root: nn.Module) -> None:
        self.found: list[_Suspect] = []
        self._root = root
        self._modules = {id(module) for module in root.modules()}
        # `.to()` changes a parameter in place, so other references to it follow. It replaces a buffer.
        self._parameters = {id(parameter) for parameter in root.parameters()}
        self._parameters |= {id(vars(module).get(name)) for module in root.modules() for name in _recomputed(module)}
        self._parameters.discard(id(None))
        self._buffers = {id(buffer): name for name, buffer in root.named_buffers()}
        self._seen: dict[int, object] = {}

    def attributes(self, module: nn.Module, prefix: str) -> None:
        copied = _copied_attributes(module)
        for name, value in list(vars(module).items()):
            if name in REGISTRIES or (callable(value) and name not in copied):
                continue
            if isinstance(value, torch.Tensor):
                fix = f'Use self.register_buffer("{name}", ..., persistent=False)'
                self._tensor(value, f"{prefix}{name}", fix + _buffer_hazards([value]))
            else:
                self.visit(value, f"{prefix}{name}", "nn.ModuleList", 1)

    def visit(self, value: Any, path: str, registry: str, hops: int) -> None:
        """`hops` is how many objects of unknown classes may still be entered: a trainer leads everywhere."""
        if isinstance(value, torch.Tensor):
            holder = registry.replace("Module", "Parameter")
            loose = "Register it with self.register_buffer(), and read it from the module at each use"
            loose += _buffer_hazards([value])
            self._tensor(value, path, f"Keep it in an {holder}" if isinstance(value, nn.Parameter) else loose)
        elif isinstance(value, nn.Module):
            self._layer(value, path, registry)
        elif isinstance(value, Distribution):
            self._distribution(value, path)
        elif isinstance(value, FunctionType):
            self._closure(value, path)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            unknown = not (is_plain_data(value) or isinstance(value, SimpleNamespace | functools.partial | MethodType))
            registry = "nn.ModuleDict" if isinstance(value, MAPPINGS) else "nn.ModuleList"
            for step, item in _contents(value) if hops >= unknown else ():
                self.visit(item, f"{path}{step}", registry, hops - unknown)

    def _tensor(self, tensor: torch.Tensor, path: str, fix: str) -> None:
        if id(tensor) in self._buffers:
            name = self._buffers[id(tensor)]
            problem = f'is a second reference to the buffer "{name}", so it keeps the old tensor after ".to()"'
            self._report(path, "tensor", problem, "Read the buffer from its module at each use", [])
        elif id(tensor) not in self._parameters:
            self._report(path, "tensor", f"is not a registered parameter or buffer, {_stays([tensor])}", fix, [tensor])

    def _layer(self, layer: nn.Module, path: str, registry: str) -> None:
        if left := self._unregistered(layer):
            problem = f"is an unregistered {type(layer).__name__}, {_stays(left)}"
            self._report(path, "layer", problem, f"Keep it in an {registry}, or as an attribute of the module", left)

    def _distribution(self, distribution: Distribution, path: str) -> None:
        if left := [tensor for tensor in _tensors_in(distribution, set()) if id(tensor) not in self._parameters]:
            problem = f"is a {type(distribution).__name__} distribution, {_stays(left)}"
            fix = f"Register its tensors as buffers, and build it in a property{_buffer_hazards(left)}"
            self._report(path, "distribution", problem, fix, left)

    def _closure(self, function: FunctionType, path: str) -> None:
        fix = "Use a method or functools.partial instead, which deepcopy rebinds"
        for expression, value in captured(function):
            if isinstance(value, nn.Module) and (left := self._unregistered(value)):
                problem = f'calls "{expression}", a {type(value).__name__} outside this module, {_stays(left)}'
                return self._report(path, "closure", problem, f"If that is the original of a copy: {fix}", left)
            weights = _weights(value) if isinstance(value, nn.Module) else [value]
            if any(id(weight) in self._parameters or id(weight) in self._buffers for weight in weights):
                problem = f'closes over "{expression}", so after deepcopy the copy still uses the original\'s weights'
                return self._report(path, "closure", problem, fix, [])
            if isinstance(value, torch.Tensor):
                problem = f'closes over the tensor "{expression}", {_stays([value])}'
                fix = f"Register it as a buffer, and use a method{_buffer_hazards([value])}"
                return self._report(path, "closure", problem, fix, [value])
        return None

    def _unregistered(self, layer: nn.Module) -> list[torch.Tensor]:
        if id(layer) in self._modules or any(module is self._root for module in layer.modules()):
            return []  # one of ours, or a reference back to a parent
        return [
            tensor for tensor in _weights(layer) if id(tensor) not in self._parameters and not self._owns(tensor, layer)
        ]

    def _owns(self, tensor: torch.Tensor, layer: nn.Module) -> bool:
        """Whether this is a buffer of a registered module that an unregistered wrapper holds."""
        return any(id(m) in self._modules and any(b is tensor for b in m.buffers(False)) for m in layer.modules())

    def _report(self, path: str, kind: Kind, problem: str, fix: str, tensors: list[torch.Tensor]) -> None:
        self.found.append(_Suspect(LeftBehind(path, kind, problem, fix), tensors))


def _stays(tensors: list[torch.Tensor]) -> str:
    return f'so ".to()" leaves it on "{tensors[0].device}"'


def _buffer_hazards(tensors: list[torch.Tensor]) -> str:
    """What follows each suggestion of a buffer: it can change a program's numbers."""
    hazards = "from_pretrained in transformers 5 leaves a non-persistent buffer uninitialised"
    if any(tensor.is_floating_point() or tensor.is_complex() for tensor in tensors):
        hazards = f'".half()" and ".to(dtype)" round a buffer, and {hazards}'
    return f". Beware that {hazards}. Moving it with .to(x.device) where it is used has no such hazard"


def _weights(module: nn.Module) -> list[torch.Tensor]:
    return [*module.parameters(), *module.buffers()]


def _contents(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, MethodType):
        return [(".__self__", value.__self__)]
    held = [] if isinstance(value, ELSEWHERE) else contents(value)
    return [(spelled(step), item) for step, item in held]


def _tensors_in(value: Any, seen: set[int]) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif id(value) not in seen and not isinstance(value, nn.Module):
        seen.add(id(value))
        for _, item in _contents(value):
            yield from _tensors_in(item, seen)


def _recomputed(module: nn.Module) -> Iterator[str]:
    """Legacy weight and spectral norm, and pruning, set a plain attribute afresh before each call."""
    for hook in module._forward_pre_hooks.values():
        if any(cls.__module__.startswith("torch.nn.utils") for cls in type(hook).__mro__):
            yield getattr(hook, "name", None) or getattr(hook, "_tensor_name", "")


def _copied_attributes(module: nn.Module) -> set[str]:
    """A compiled module, for one, drops its closures when copied, and makes new ones."""
    try:
        return set(module.__getstate__())  # type: ignore[no-untyped-call]
    except Exception:
        return set(vars(module))


def _split(module: nn.Module) -> Iterator[LeftBehind]:
    tensors = [*module.named_parameters(), *module.named_buffers()]
    sizes: Counter[torch.device] = Counter()
    for _, tensor in tensors:
        sizes[tensor.device] += 0 if nn.parameter.is_lazy(tensor) else tensor.numel()
    home = max(sizes, key=sizes.__getitem__, default=None)
    for name, tensor in tensors:
        if tensor.device != home:
            problem = f'is on "{tensor.device}", but most of the module is on "{home}"'
            yield LeftBehind(
                name, "split", problem, "Unless that is meant, make it with device=, or call .to() after it"
            )


class _Moves(TorchFunctionMode):
    """Notes which tensors are asked to move. That shows even when they are on the target already."""

    def __init__(self) -> None:
        super().__init__()
        self.asked: list[torch.Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.to:
            self.asked.append(args[0])
        return func(*args, **(kwargs or {}))


def _not_moved_by_overrides(root: nn.Module, suspects: list[_Suspect]) -> list[_Suspect]:
    """A class may move its plain attributes itself, or make them anew. Find out by moving a copy to meta."""
    overriding = [name for name, module in root.named_modules() if type(module)._apply is not nn.Module._apply]
    overriding += [""] if type(root).to is not nn.Module.to else []
    suspected = [tensor for suspect in suspects for tensor in suspect.tensors]
    if not (overriding and suspected):
        return suspects
    attributes = [value for module in root.modules() for value in vars(module).values() if torch.is_tensor(value)]
    try:
        aliases = {id(tensor): _alias(tensor) for tensor in (*_weights(root), *suspected, *attributes)}
        twin = copy.deepcopy(root, dict(aliases))
        with warnings.catch_warnings(action="ignore"), _Moves() as moves:
            twin.to("meta")
    except Exception:  # what those classes move is unknown, and a false finding costs more than a miss
        inside = tuple(f"{name}." if name else "" for name in overriding)
        return [suspect for suspect in suspects if not (suspect.tensors and suspect.finding.path.startswith(inside))]
    left = {id(tensor) for suspect in _suspects(twin) for tensor in suspect.tensors} - set(map(id, moves.asked))
    # A closure is not copied, so it holds the tensor itself.
    return [s for s in suspects if not s.tensors or any({id(t), id(aliases[id(t)])} & left for t in s.tensors)]


def _alias(tensor: torch.Tensor) -> torch.Tensor:
    """Another object for the same memory, so that the copy costs nothing and moving it leaves the original alone."""
    if nn.parameter.is_lazy(tensor):
        return copy.deepcopy(tensor)
    return nn.Parameter(tensor.detach(), tensor.requires_grad) if isinstance(tensor, nn.Parameter) else tensor.detach()
