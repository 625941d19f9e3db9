"""Make copies that share no state with their originals, and move a call's arguments as a user would."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Iterable, Iterator
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from typeddev._runtime.base.contents import ELSEWHERE, attributes, contents, is_a
from typeddev._simulator.core.tags import CPU, PLAIN, tag_of
from typeddev._simulator.gpu_user import origins

__tracebackhide__ = True

_T = TypeVar("_T")
Memo = dict[int, Any]  # as `copy.deepcopy` keeps it: each copy, by the identity of its original
_STATE = (Tensor, nn.Module)
_SHARED = (*ELSEWHERE, logging.Logger)


def parts(value: Any, *, skip: tuple[type, ...] = (), seen: Memo | None = None) -> Iterator[Any]:
    """Yield a value and all that it holds, in closures too. What is of a type in `skip` is yielded but not entered."""
    seen = {} if seen is None else seen
    pending = [value]
    while pending:
        part = pending.pop()
        if id(part) in seen:
            continue
        seen[id(part)] = part
        yield part
        if is_a(part, (Tensor, *_SHARED, *skip)):
            continue
        if is_a(part, FunctionType):
            pending += (*_cells(part).values(), part.__defaults__, part.__kwdefaults__)
        elif is_a(part, MethodType):
            pending.append(part.__self__)
        else:
            held = [*(member for _, member in contents(part)), *attributes(part).values()]
            pending += (member for member in reversed(held) if not is_a(member, (dict, set)) or len(member))


def tensors(value: Any) -> list[Tensor]:
    """List the tensors in some arguments or a result, but for those of modules and closures."""
    return [part for part in parts(value, skip=(nn.Module, FunctionType, MethodType)) if is_a(part, Tensor)]


def twin(value: _T, memo: Memo | None = None) -> _T:
    """Copy a value to the CPU, as if it had been built a second time there.

    Unlike `copy.deepcopy`, it gives the copy its own closures, and shares what cannot be copied, such as a lock.
    """
    memo = {} if memo is None else memo
    with torch._C.DisableTorchFunction():
        held = [part for part in parts(value) if id(part) not in memo]
        closures = [part for part in held if is_a(part, FunctionType) and _holds_state(part)]
        memo |= {id(function): _hollow(function) for function in closures}
        # Such a method may share state with the original, or leave some out.
        customised = [part for part in held if is_a(part, nn.Module) and _has_own_deepcopy(type(part))]
        memo |= {id(module): object.__new__(type(module)) for module in customised}
        memo |= _unpicklable(held)
        originals = [part for part in held if is_a(part, Tensor)]
        memo |= {id(each): _on_host(each) for each in originals if not each.is_leaf or _is_on_real_gpu(each)}
        result = copy.deepcopy(value, memo)
        for function in closures:
            _fill(memo[id(function)], function, memo)
        for module in customised:
            attributes(memo[id(module)]).update(copy.deepcopy(attributes(module), memo))
        for original in originals:
            if type(memo.get(id(original))) in PLAIN:
                origins.assign(tag_of(memo[id(original)]), _origin_of_copy(original))
    return result


def _origin_of_copy(original: Tensor) -> origins.Provenance:
    """Count what a user has already put on a GPU as theirs, since they would put it there again.

    What a constructor made beside its arguments would be on the CPU, had they been.
    """
    if tag_of(original).device == CPU or origins.of(original).is_borrowed:
        return origins.of(original)
    return origins.UNKNOWN if isinstance(original, nn.Parameter) else origins.TESTS


def moved(arguments: _T, device: str) -> _T:
    """Copy some arguments, with their tensors, modules, generators and devices on another device."""
    memo: Memo = {}
    for part in parts(arguments, skip=(nn.Module, FunctionType, MethodType)):
        if is_a(part, torch.device):
            memo[id(part)] = torch.device(device)
        elif is_a(part, torch._C.Generator):
            memo[id(part)] = torch.Generator(device).manual_seed(part.initial_seed())
        elif is_a(part, Tensor):
            memo[id(part)] = _like(part, part.detach().to(device, copy=True))
        elif callable(getattr(type(part), "to", None)):  # it knows best which of its tensors move
            own = twin(part)
            result = own.to(torch.device(device))
            memo[id(part)] = own if result is None else result
    return twin(arguments, memo)


def _like(original: Tensor, values: Tensor) -> Tensor:
    if type(original) is nn.Parameter:
        return nn.Parameter(values, original.requires_grad)
    return values.requires_grad_() if original.requires_grad else values


def _on_host(tensor: Tensor) -> Tensor:
    return _like(tensor, tensor.detach().to(CPU, copy=True))


def _is_on_real_gpu(tensor: Tensor) -> bool:
    return not (tensor.is_cpu or tensor.is_meta)


def _cells(function: FunctionType) -> dict[int, Any]:
    """Give the contents of a closure's cells that are not empty, by position."""
    found = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            found[position] = cell.cell_contents
    return found


def _has_own_deepcopy(kind: type) -> bool:
    method = getattr(kind, "__deepcopy__", None)
    return method is not None and str(method.__module__).partition(".")[0] != "torch"


def _holds_state(value: Any) -> bool:
    return any(is_a(part, _STATE) for part in parts(value))


def _hollow(function: FunctionType) -> FunctionType:
    """Make a function like this one with empty cells, since what they are to hold may hold the function."""
    cells = tuple(CellType() for _ in function.__closure__ or ())
    return FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)


def _fill(hollow: FunctionType, function: FunctionType, memo: Memo) -> None:
    for position, content in _cells(function).items():
        (hollow.__closure__ or ())[position].cell_contents = copy.deepcopy(content, memo)
    for name in ("__defaults__", "__kwdefaults__"):
        setattr(hollow, name, copy.deepcopy(getattr(function, name), memo))
    for name in ("__qualname__", "__annotations__", "__dict__"):
        setattr(hollow, name, copy.copy(getattr(function, name)))


def _unpicklable(values: Iterable[Any]) -> Memo:
    """Find what a copy shares with its original: data sets, imported modules, and objects that refuse to be copied."""
    shared: Memo = {}
    for value in values:
        if is_a(value, _SHARED):
            shared[id(value)] = value
        elif not is_a(value, (*_STATE, list, tuple, dict, FunctionType)) and not hasattr(type(value), "__deepcopy__"):
            try:
                value.__reduce_ex__(4)
            except Exception:
                shared[id(value)] = value
    return shared
