"""Classes in the checked code: their bases, members and fields."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from typeddev._checker.domain import qualnames
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable
from typeddev._checker.domain.values import Function, Ref, Scope, Value
from typeddev._checker.source import outlines, syntax
from typeddev._checker.source.outlines import FunctionOutline
from typeddev._checker.source.syntax import FUNCTIONS

MAX_ANCESTORS = 60
# By resolved name. Library classes that hold no tensors of their own, and move none.
_NEUTRAL_BASES = re.compile(
    r"object|abc\.ABC|typing\.\w+|torch\.utils\.data\.\w*Dataset|torch\.autograd\.Function"
    r"|.*\.(PyTorchModelHubMixin|GenerationMixin|ConfigMixin)|transformers\.(Seq2Seq)?Trainer(Callback)?"
)
# Subclasses of nn.Module that add no way of moving plain attributes.
_MODULE_BASES = re.compile(
    r".*\.(LightningModule|PreTrainedModel|ModelMixin)|torch\.jit\.ScriptModule|torchmetrics(\.metric)?\.Metric"
)
_MOVERS = ("_apply", "to", "cuda", "cpu", "__setattr__", "__getattribute__")
_RECORD_MAKERS = ("dataclasses.dataclass", "attr.define", "attrs.define", "attr.frozen", "attrs.frozen")


class Base(NamedTuple):
    value: Value
    arguments: tuple[AbstractDevice | None, ...] = ()  # what stands in its square brackets


class Class(Value):
    """A class of the checked code. It is shared by all checks, so it holds nothing that one of them may change."""

    def __init__(self, node: ast.ClassDef, scope: Scope, bases: Sequence[Base], decorators: Sequence[str]) -> None:
        self.node = node
        self.scope = scope
        self.name = node.name
        self.bases = bases
        self.outline = outlines.of_class(scope.file, node)
        self._decorators = decorators
        inherited = [cls for base in bases if isinstance(base.value, Class) for cls in base.value.mro]
        # Depth first, keeping the last of each repeat, which is Python's order for all but contrived hierarchies.
        self.mro: list[Class] = [self, *reversed(dict.fromkeys(reversed(inherited)))][:MAX_ANCESTORS]

    @cached_property
    def library_bases(self) -> list[str]:
        """The dotted names of the ancestors whose source is not followed; "?" for one that has no name."""
        bases = (base.value for cls in self.mro for base in cls.bases if not isinstance(base.value, Class))
        return [base.name if isinstance(base, Ref) else "?" for base in bases]

    def derives_from(self, *names: str) -> bool:
        """Tell whether it derives from a library class with one of these last names."""
        return any(base.rpartition(".")[2] in names for base in self.library_bases)

    @cached_property
    def layer(self) -> str:
        """The class of `torch.nn` that it derives from, if any."""
        names = [name for base in self.library_bases if (name := qualnames.layer_name(base))]
        if not names and any(_MODULE_BASES.fullmatch(base) for base in self.library_bases):
            return "Module"
        return next((name for name in names if name != "Module"), "Module" if names else "")

    @cached_property
    def has_unknown_base(self) -> bool:
        return not all(
            qualnames.layer_name(base) or _NEUTRAL_BASES.fullmatch(base) or _MODULE_BASES.fullmatch(base)
            for base in self.library_bases
        )

    @cached_property
    def is_module(self) -> bool:
        return bool(self.layer) or (self.has_unknown_base and self.find("forward") is not None)

    @cached_property
    def is_plain_module(self) -> bool:
        """Tell whether no library class but those of `torch.nn` gives it state or a device."""
        return not self.has_unknown_base and not any(map(_MODULE_BASES.fullmatch, self.library_bases))

    @cached_property
    def is_annotated(self) -> bool:
        """Tell whether it may have device annotations."""
        return any(cls.scope.file.imports_typeddev for cls in self.mro)

    @cached_property
    def moves_by_itself(self) -> bool:
        """Tell whether `.to()` may move more than what is registered."""
        own = ((cls, cls.outline.members.get(name)) for cls in self.mro for name in _MOVERS)
        return self.has_unknown_base or any(
            not (isinstance(member, FUNCTIONS) and outlines.of_function(cls.scope.file, member).only_calls_super)
            for cls, member in own
            if member
        )

    @cached_property
    def variables(self) -> list[str]:
        """The names of its type parameters, in order."""
        declared: list[str] = [parameter.name for parameter in getattr(self.node, "type_params", ())]
        listing = [b for b in self.bases if getattr(b.value, "name", "") in ("typing.Generic", "typing.Protocol")]
        given = (argument for base in listing or self.bases for argument in base.arguments)
        declared += [each.name for each in given if isinstance(each, DeviceVariable) and each.name]
        return list(dict.fromkeys(declared))

    def find(self, name: str, after: Class | None = None) -> tuple[Class, ast.stmt] | None:
        order = self.mro
        if after is not None:
            order = order[order.index(after) + 1 :] if after in order else []
        for cls in order:
            if name in cls.outline.members:
                return cls, cls.outline.members[name]
        return None

    def method(self, name: str, after: Class | None = None) -> Function | None:
        found = self.find(name, after)
        if found and isinstance(found[1], (ast.FunctionDef, ast.AsyncFunctionDef)):
            return Function(found[1], found[0].scope, found[0])
        return None

    @cached_property
    def _stores(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for cls in self.mro:
            for attribute, methods in cls.outline.stores.items():
                found[attribute] = found.get(attribute, set()) | methods
        return found

    @cached_property
    def attributes(self) -> list[str]:
        """The names of the attributes that it declares or assigns."""
        return [name for name in {**self.fields, **self._stores} if name != "*" and not self.method(name)]

    def storers(self, attribute: str) -> set[str]:
        """Return the methods that may assign an attribute of `self`, or an item of it."""
        return {*self._stores.get(attribute, ()), *self._stores.get("*", ())}

    def later_storers(self, attribute: str) -> set[str]:
        return self.storers(attribute) - {"__init__"}

    def is_replaced_later(self, attribute: str) -> bool:
        """Tell whether a method assigns the attribute itself, and not only its items."""
        return any(attribute in method.assigned for method in self.later_methods(attribute))

    def parameter_stored_in(self, attribute: str) -> tuple[Class, ast.expr] | None:
        """Find the annotation of the constructor's parameter that an attribute is filled from, as mypy does."""
        found = ((cls, cls.outline.stored_parameters.get(attribute)) for cls in reversed(self.mro))
        return next(((cls, annotation) for cls, annotation in found if annotation), None)

    def is_assigned_outside(self, attribute: str) -> bool:
        """Tell whether code that names the class, in the class's file, assigns or moves an attribute from outside."""
        return attribute in self.scope.file.outside_stores.get(self.name, ())

    @cached_property
    def fields(self) -> dict[str, tuple[Class, ast.AnnAssign]]:
        """The annotated attributes, inherited ones first."""
        found: dict[str, tuple[Class, ast.AnnAssign]] = {}
        for cls in reversed(self.mro):
            for statement in syntax.statements(cls.node.body, deep=True) if cls.is_annotated else ():
                target = statement.target if isinstance(statement, ast.AnnAssign) else None
                if (
                    isinstance(statement, ast.AnnAssign)
                    and isinstance(target, ast.Attribute)
                    and syntax.on_self(target)
                ):
                    found[target.attr] = cls, statement
            for statement in cls.node.body:
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    found[statement.target.id] = cls, statement
        return found

    @cached_property
    def is_record(self) -> bool:
        """Tell whether its constructor is generated from its fields."""
        is_dataclass = any(name in _RECORD_MAKERS for cls in self.mro for name in cls._decorators)
        return (is_dataclass or self.derives_from("NamedTuple")) and self.find("__init__") is None

    def later_methods(self, mentioning: str) -> list[FunctionOutline]:
        return [method for cls in self.mro for method in cls.outline.later_methods(mentioning)]

    def only_initialises(self, method: str) -> bool:
        """Tell whether a method can do nothing that the constructor's own call of it has not shown."""
        function, init = self.method(method), self.method("__init__")
        if method == "__init__" or function is None or init is None:
            return method == "__init__"
        if method not in outlines.of_function(init.scope.file, init.node).called:
            return False
        outline, arguments = outlines.of_function(function.scope.file, function.node), function.node.args
        has_arguments = len(outline.named) > 1 or arguments.vararg or arguments.kwarg
        if not has_arguments and "device" not in outline.attributes:
            return True
        return method.startswith("_") and not any(method in other.called for other in self.later_methods(method))

    def is_part_of_construction(self, method: str) -> bool:
        """Tell whether the class calls a method from its constructor alone, where a module has not been moved yet."""
        return method != "forward" and method in self._called_by_constructor and method in self._construction

    def _own_calls(self, method: str) -> set[str]:
        """Collect the methods of `self` that any definition of a method calls."""
        members = ((cls.scope.file, cls.outline.members.get(method)) for cls in self.mro)
        bodies = (outlines.of_function(file, member) for file, member in members if isinstance(member, FUNCTIONS))
        return {called for body in bodies for called in body.own_calls}

    @cached_property
    def _called_by_constructor(self) -> list[str]:
        found = ["__init__"]
        for method in found:
            found += self._own_calls(method).difference(found)
        return found

    @cached_property
    def _construction(self) -> set[str]:
        callers: dict[str, set[str]] = {}
        for name in {name for cls in self.mro for name in cls.outline.members}:
            for called in self._own_calls(name) - {name}:
                callers.setdefault(called, set()).add(name)
        found = {"__init__"}
        while more := {name for name, each in callers.items() if each <= found} - found:
            found |= more
        return found
