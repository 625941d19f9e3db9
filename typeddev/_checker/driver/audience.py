"""Whose tensors a function is given. One from outside may be on a GPU, unless the code's structure says otherwise."""

from __future__ import annotations

import ast
import itertools
import os
from functools import cached_property

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import CPU, Evidence, InferredDevice
from typeddev._checker.domain.values import (
    NONE,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Seq,
    Tensor,
    Untyped,
    Value,
    module_device,
    unwrap,
)
from typeddev._checker.engine.run import Check
from typeddev._checker.source import outlines, syntax
from typeddev._checker.source.syntax import FUNCTIONS

_DATASETS = (
    "Dataset",
    "IterableDataset",
    "TensorDataset",
    "Sampler",
    "DataLoader",
    "VisionDataset",
    "LightningDataModule",
)
# With these, torch and the frameworks that move a model are told where to run.
_DEVICE_WORDS = frozenset({"device", "to", "cuda", "cpu", "is_cuda", "type_as", "Trainer", "Accelerator", "Fabric"})
_DRAWS = frozenset({"random", "randint", "randrange", "sample", "choice", "uniform"})


class Audience:
    """For one file."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._on_host: set[ast.AST] = set()
        self._offered: dict[ast.AST, tuple[Function, dict[str, list[InferredDevice]]]] = {}

    def offer(
        self, function: Function, parameters: dict[str, list[InferredDevice]], enclosing: Function | None
    ) -> None:
        """Take the parameters of an entry point to come from outside."""
        is_enclosed = enclosing is not None and enclosing.node in self._on_host
        # A module is built on the CPU, and moved afterwards.
        builds_module = function.name == "__init__" and function.owner and function.owner.is_module
        if is_enclosed or self.is_test(function) or self._is_in_data_package or self.loads_data(function):
            self._on_host.add(function.node)
        elif self._check.engine.outside_may_be_gpu and not builds_module:
            self._offered[function.node] = function, parameters
            for device in itertools.chain(*parameters.values()):
                device.evidence = max(device.evidence, Evidence.OUTSIDE)

    def is_test(self, function: Function) -> bool:
        return self._is_test_file or (function.owner is not None and function.owner.derives_from("TestCase"))

    def loads_data(self, function: Function) -> bool:
        """That happens before anything is moved."""
        owner = function.owner
        if owner and owner.derives_from(*_DATASETS):
            return True
        if (
            owner
            and not owner.is_module
            and owner.find("__getitem__")
            and owner.find("__len__")
            and owner.has_unknown_base
        ):
            return True
        if owner and not owner.is_module and function.name == "__call__" and self._is_augmentation(function):
            return True
        return function.name in self._collators or (owner is not None and owner.name in self._collators)

    def _is_augmentation(self, function: Function) -> bool:
        """It changes one sample at random, in a file that never thinks of devices."""
        file = self._check.file
        outline = outlines.of_function(file, function.node)
        is_random = any(syntax.last_name(call) in _DRAWS for call in outline.calls)
        return len(outline.named) == 2 and is_random and not file.follows_devices()

    @cached_property
    def _packages(self) -> list[str]:
        return self._check.engine.symbols.names.imports.packages_around(self._check.file)

    @cached_property
    def _is_in_data_package(self) -> bool:
        """By torchvision's convention, unless the file shows that it thinks of devices."""
        return "datasets" in self._packages and not self._check.file.follows_devices()

    @cached_property
    def _is_test_file(self) -> bool:
        """By pytest's rule. Tests choose their own devices."""
        file = self._check.file
        name, definitions = os.path.basename(file.path), syntax.statements(file.tree.body, deep=True)
        is_collected = (name.startswith("test_") or name.endswith("_test.py")) and any(
            isinstance(each, FUNCTIONS) and each.name.startswith("test") for each in definitions
        )
        return is_collected or name == "conftest.py" or "tests" in self._packages

    @cached_property
    def _collators(self) -> frozenset[str]:
        file = self._check.file
        everything = syntax.nodes(file.tree.body) if file.may_mention("collate_fn") else ()
        given = [node.value for node in everything if isinstance(node, ast.keyword) and node.arg == "collate_fn"]
        outlined = (outlines.of_function(file, node) for node in everything if isinstance(node, FUNCTIONS))
        given += [outline.defaults["collate_fn"] for outline in outlined if "collate_fn" in outline.defaults]
        return frozenset(["collate_fn", *(syntax.last_name(part) for value in given for part in syntax.nodes([value]))])

    @cached_property
    def _is_script(self) -> bool:
        """Whether the file runs its own functions, so that its calls are all the calls that there are."""
        file = self._check.file
        for statement in file.tree.body:
            is_main = (
                isinstance(statement, ast.If)
                and syntax.last_name(getattr(statement.test, "left", statement)) == "__name__"
            )
            called = (
                statement.value.func
                if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
                else None
            )
            is_own = isinstance(called, ast.Name) and any(isinstance(each, FUNCTIONS) for each in file.bound(called.id))
            if is_main or is_own or isinstance(statement, (ast.For, ast.While, ast.With)):
                return True
        return False

    @cached_property
    def is_cpu_program(self) -> bool:
        """Whether the file trains its own models, outside any package, in which nothing names a device or moves."""
        if self._packages or not self._is_script or self._check.file.imports_typeddev:
            return False
        everything = syntax.nodes(self._check.file.tree.body)
        words = {syntax.last_name(node) or getattr(node, "arg", "") for node in everything}
        return "backward" in words and _DEVICE_WORDS.isdisjoint(words)

    def settle(self) -> None:
        """The second pass: once all calls in the file are known, withdraw the offers that they speak against."""
        while [function for function, parameters in self._offered.values() if self._withdraw(function, parameters)]:
            pass

    def _withdraw(self, function: Function, parameters: dict[str, list[InferredDevice]]) -> bool:
        """True if that changes anything."""
        node, name = function.node, function.name
        calls_of = [(by, given) for by, given in self._check.callers.get(node, ()) if not by or by.node is not node]
        is_private = function.scope.parent or (name.startswith("_") and not name.endswith("__"))
        # A private function at the top level may serve other files. An inner one, or a method, is a callback or hook.
        is_internal = is_private and (function.scope.parent or function.owner)
        if not (calls_of or is_internal) or name in ("forward", "__call__"):
            return False
        is_changed = (
            bool(calls_of) and node not in self._on_host and all(by and by.node in self._on_host for by, _ in calls_of)
        )
        self._on_host.update([node] if is_changed else [])
        # A module's helper works on the module's tensors, even where the way that they came is not followed.
        serves_module = calls_of and function.owner and function.owner.is_module and not function.scope.parent
        has_no_other_callers = node in self._on_host or ((is_private or self._is_script) and not serves_module)
        for parameter, own in parameters.items():
            passed = [given.get(parameter, NONE) for _, given in calls_of]
            given_devices = {getattr(unwrap(value), "device", None) for value in passed} - {None}
            is_given_cpu = given_devices == {CPU}
            if (has_no_other_callers or is_given_cpu) and not any(map(_may_be_on_gpu, passed)):
                for device in (each for each in own if each.evidence is Evidence.OUTSIDE):
                    device.evidence, is_changed = Evidence.NONE, True
        return is_changed

    def runs_before_the_move(self, function: Function) -> bool:
        """Whether the file calls a method only from constructors, as one that measures a dummy input is."""
        callers = [by for by, _ in self._check.callers.get(function.node, ()) if not by or by.node is not function.node]
        is_helper = function.owner is not None and function.name not in ("__init__", "forward")
        from_init = [by for by in callers if by and by.name == "__init__"]
        others = [by for by in callers if by not in from_init]
        return is_helper and bool(from_init) and all(by and self._only_built(by) for by in others)

    def _only_built(self, function: Function) -> bool:
        callers = [by for by, _ in self._check.callers.get(function.node, ())]
        return function.name != "forward" and any(by and by.name == "__init__" for by in callers)


def _may_be_on_gpu(value: Value, depth: int = 0) -> bool:
    value = unwrap(value)
    if isinstance(value, (Seq, Dict)) and depth < 3:
        members = (
            value.items.members if isinstance(value, Seq) else (*value.entries.known.values(), *value.entries.rest)
        )
        return any(_may_be_on_gpu(member, depth + 1) for member in members)
    if isinstance(value, Instance):
        return value.is_module and bool(lattice.evidence(module_device(value)))
    return isinstance(value, (Tensor, Untyped, DeviceValue)) and bool(lattice.evidence(value.device))
