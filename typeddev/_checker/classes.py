"""Classes in the checked code: their bases, members and fields."""

from __future__ import annotations

import ast
import re
from functools import cached_property
from typing import TYPE_CHECKING

from typeddev._checker import library, outlines, units
from typeddev._checker.devices import Declared
from typeddev._checker.values import Function, Ref, Scope, Value

if TYPE_CHECKING:
    from typeddev._checker.check import Check

MAX_ANCESTORS = 60
_NEUTRAL_BASES = re.compile(r"object|abc\.ABC|typing\.\w+|torch\.utils\.data\..*Dataset|torch\.autograd\.Function")
# Subclasses of nn.Module that add no way of moving plain attributes.
_MODULE_BASES = re.compile(r".*\b(LightningModule|PreTrainedModel|ModelMixin)|torch\.jit\.ScriptModule")
_NEUTRAL_MIXINS = re.compile(r".*\b(PyTorchModelHubMixin|GenerationMixin|ConfigMixin)")
_MOVERS = ("_apply", "to", "cuda", "cpu", "__setattr__", "__getattribute__")


class Class(Value):
    def __init__(self, node: ast.ClassDef, scope: Scope, check: Check) -> None:
        self.node = node
        self.scope = scope
        self.name = node.name
        self.outline = outlines.of_class(scope.unit, node)
        self._check = check
        self._is_resolving = False
        self._initialisers = {"__init__": True}
        self.constants: dict[str, Value] = {}

    @cached_property
    def bases(self) -> list[Value]:
        nodes = (base.value if isinstance(base, ast.Subscript) else base for base in self.node.bases)
        return [self._check.resolve(node, self.scope) for node in nodes]

    @cached_property
    def mro(self) -> list[Class]:
        """Depth first, keeping the last of each repeat, which is Python's order for all but contrived hierarchies."""
        if self._is_resolving:
            return []
        self._is_resolving = True
        inherited = [cls for base in self.bases if isinstance(base, Class) for cls in base.mro if cls is not self]
        self._is_resolving = False
        return [self, *reversed(dict.fromkeys(reversed(inherited)))][:MAX_ANCESTORS]

    @cached_property
    def library_bases(self) -> list[str]:
        """The dotted names of the ancestors whose source is not followed; "?" for one that has no name."""
        bases = (base for cls in self.mro for base in cls.bases if not isinstance(base, Class))
        return [base.name if isinstance(base, Ref) else "?" for base in bases]

    @cached_property
    def layer(self) -> str:
        """The class of `torch.nn` that it derives from, if any."""
        names = [name for base in self.library_bases if (name := library.layer_name(base))]
        if not names and any(_MODULE_BASES.fullmatch(base) for base in self.library_bases):
            return "Module"
        return next((name for name in names if name != "Module"), "Module" if names else "")

    @cached_property
    def has_unknown_base(self) -> bool:
        known = (_NEUTRAL_BASES, _MODULE_BASES, _NEUTRAL_MIXINS)
        return any(
            not library.layer_name(base) and not any(pattern.fullmatch(base) for pattern in known)
            for base in self.library_bases
        )

    @cached_property
    def is_module(self) -> bool:
        return bool(self.layer) or (self.has_unknown_base and self.find("forward") is not None)

    @cached_property
    def moves_by_itself(self) -> bool:
        """Whether `.to()` may move more than what is registered."""
        return self.has_unknown_base or any(self.find(name) for name in _MOVERS)

    @cached_property
    def variables(self) -> list[str]:
        """The names of its type parameters, in order."""
        declared: list[str] = [parameter.name for parameter in getattr(self.node, "type_params", ())]
        generic = [base for base in self.node.bases if isinstance(base, ast.Subscript)]
        listing = [base for base in generic if ast.unparse(base.value).endswith(("Generic", "Protocol"))]
        for base in listing or generic:
            for argument in base.slice.elts if isinstance(base.slice, ast.Tuple) else [base.slice]:
                where = self._check.spec(argument, self.scope).where
                declared += [where.name] if isinstance(where, Declared) else []
        return list(dict.fromkeys(declared))

    def derives_from(self, suffix: str) -> bool:
        return any(base.endswith(suffix) for base in self.library_bases)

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
    def fields(self) -> dict[str, tuple[Class, ast.AnnAssign]]:
        """The annotated attributes, inherited ones first."""
        found: dict[str, tuple[Class, ast.AnnAssign]] = {}
        for cls in reversed(self.mro):
            init = cls.outline.members.get("__init__") if cls.scope.unit.mentions_typeddev else None
            for statement in getattr(init, "body", ()):
                target = statement.target if isinstance(statement, ast.AnnAssign) else None
                if isinstance(target, ast.Attribute) and units.on_self(target):
                    found[target.attr] = cls, statement
            for statement in cls.node.body:
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    found[statement.target.id] = cls, statement
        return found

    @cached_property
    def is_record(self) -> bool:
        """Whether its constructor is generated from its fields."""
        decorators = (d.func if isinstance(d, ast.Call) else d for cls in self.mro for d in cls.node.decorator_list)
        is_dataclass = any(ast.unparse(d).endswith(("dataclass", "define", "frozen")) for d in decorators)
        return (is_dataclass or self.derives_from("NamedTuple")) and self.find("__init__") is None

    @cached_property
    def _stores(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for cls in self.mro:
            for attribute, methods in cls.outline.stores.items():
                found[attribute] = found.get(attribute, set()) | methods
        return found

    def storers(self, attribute: str) -> set[str]:
        """The methods that may assign an attribute of `self`, or an item of it."""
        return {*self._stores.get(attribute, ()), *self._stores.get("*", ())}

    def later_storers(self, attribute: str) -> set[str]:
        return self.storers(attribute) - {"__init__"}

    def only_initialises(self, method: str) -> bool:
        """Whether a method can do nothing that the constructor's own call of it has not shown."""
        if method not in self._initialisers:
            self._initialisers[method] = self._only_initialises(method)
        return self._initialisers[method]

    def _only_initialises(self, method: str) -> bool:
        function, init = self.method(method), self.method("__init__")
        if function is None or init is None or f"self.{method}(" not in init.scope.unit.source(init.node):
            return False
        arguments = function.node.args
        is_called_later = any(f"self.{method}(" in ancestor.outline.text_after_init for ancestor in self.mro)
        has_arguments = len(arguments.args) > 1 or arguments.kwonlyargs or arguments.vararg or arguments.kwarg
        reads_device = "device" in function.scope.unit.source(function.node)
        return not (has_arguments or reads_device) or (method.startswith("_") and not is_called_later)
