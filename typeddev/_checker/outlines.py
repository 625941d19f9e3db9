"""What the source of one definition shows by itself. It depends on no other file, so it is kept with the tree."""

from __future__ import annotations

import ast
import re
from functools import cached_property

from typeddev._checker import units
from typeddev._checker.units import Unit
from typeddev._checker.values import FunctionNode

_PLACES = re.compile(r"torch\.(?!hub)|td\.|nn\.|\.to\(|device|Loader|setattr")
_MOVES = re.compile(r"\.(?:to|cuda|cpu)\(")
_STORES = re.compile(r"setattr|\.data\b|\] *=[^=]|\.\w+ *=[^=]|\.(?:append|extend|update|pop|insert|register_\w+)\(")
_LEAVES_DEVICE = re.compile(r"cpu|cuda\(|\.numpy\(|np\.|pack_padded|Generator\(|[\"']cuda")
_GROWS = re.compile(r"self\.(\w+)(?:\[.*\])?\.(?:append|extend|update|insert|pop|setdefault|add|to|cuda)\(")
_MOVES_MEMBERS = re.compile(r" in [\w(]*\w\.(\w+)\b.*:\s*\n(?:.*\n){0,2}.*\.(?:to|cuda)\(")


class FunctionOutline:
    def __init__(self, unit: Unit, node: FunctionNode) -> None:
        self._unit, self._node = unit, node
        arguments = node.args
        self.positional = [*arguments.posonlyargs, *arguments.args]
        self.named = [*self.positional, *arguments.kwonlyargs]
        self.names = {parameter.arg for parameter in self.named}
        last_first = [parameter.arg for parameter in reversed(self.positional)]
        self.defaults = dict(zip(last_first, reversed(arguments.defaults), strict=False))
        self.defaults.update((a.arg, d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if d)

    @cached_property
    def text(self) -> str:
        """Of the body, without its docstring."""
        body = self._node.body
        if not isinstance(body, list):
            return self._unit.source(body)
        has_docstring = isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Constant)
        return self._unit.source(body[has_docstring], body[-1]) if len(body) > has_docstring else ""

    @cached_property
    def places(self) -> bool:
        """Whether it may make or place a tensor by itself."""
        return bool(_PLACES.search(self.text))

    @cached_property
    def moves(self) -> bool:
        return bool(_MOVES.search(self.text))

    @cached_property
    def changes_arguments(self) -> bool:
        return self.moves or bool(_STORES.search(self.text))

    @cached_property
    def has_outer_names(self) -> bool:
        return "global " in self.text or "nonlocal " in self.text

    @cached_property
    def leaves_device(self) -> bool:
        """Whether it may send a tensor to a device of its own choosing, or need one there."""
        return bool(_LEAVES_DEVICE.search(self.text))

    @cached_property
    def omits_device(self) -> bool:
        return units.omits_device(self.text)

    @cached_property
    def returns(self) -> bool:
        """Whether its result may be other than None."""
        return isinstance(self._node, ast.Lambda) or "return " in self.text

    @cached_property
    def is_generator(self) -> bool:
        return "yield" in self.text and any(isinstance(n, (ast.Yield, ast.YieldFrom)) for n in ast.walk(self._node))

    @cached_property
    def is_stub(self) -> bool:
        """Whether its body says nothing, as that of an abstract method or a protocol."""
        body = self._node.body
        return isinstance(body, list) and all(
            isinstance(s, (ast.Pass, ast.Raise)) or (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
            for s in body
        )


class ClassOutline:
    def __init__(self, unit: Unit, node: ast.ClassDef) -> None:
        self._unit, self._node = unit, node
        self.members: dict[str, ast.stmt] = {}
        for statement in units.statements(node.body):
            if isinstance(statement, ast.FunctionDef) and any(
                isinstance(decorator, ast.Attribute) and decorator.attr in ("setter", "deleter")
                for decorator in statement.decorator_list
            ):
                self.members[f"{statement.name}.setter"] = statement
            else:
                self.members.update((name, statement) for name, _ in units.bound_by(statement))

    @cached_property
    def stores(self) -> dict[str, set[str]]:
        """The methods that assign each attribute of `self`, or an item of it. Those under "*" may assign any."""
        found: dict[str, set[str]] = {}
        for name, member in self.members.items():
            for statement in units.statements(getattr(member, "body", ()), deep=True):
                for target in units.targets(statement):
                    while isinstance(target, ast.Subscript):
                        target = target.value
                    if isinstance(target, ast.Attribute) and units.on_self(target):
                        found.setdefault(target.attr, set()).add(name)
            text = self._unit.source(member) if name != "__init__" else ""
            if "setattr(" in text or "__dict__" in text:
                found.setdefault("*", set()).add(name)
        return found

    @cached_property
    def text_after_init(self) -> str:
        """The source of its members other than the constructor."""
        return "\n".join(self._unit.source(member) for name, member in self.members.items() if name != "__init__")

    @cached_property
    def altered(self) -> frozenset[str]:
        """The attributes that are grown or moved in place after construction, or whose members are."""
        text = self.text_after_init
        return frozenset([*_GROWS.findall(text), *(_MOVES_MEMBERS.findall(text) if _MOVES.search(text) else ())])

    @cached_property
    def shared(self) -> frozenset[str]:
        """The attributes that are handed to the constructor of another class, which may keep and refill them."""
        calls = (
            node for node in ast.walk(self._node) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        )
        built = (call for call in calls if getattr(call.func, "id", "")[:1].isupper())
        arguments = (value for call in built for value in (*call.args, *(keyword.value for keyword in call.keywords)))
        return frozenset(value.attr for value in arguments if isinstance(value, ast.Attribute) and units.on_self(value))


def of_function(unit: Unit, node: FunctionNode) -> FunctionOutline:
    outline = unit.outlines.get(node) or unit.outlines.setdefault(node, FunctionOutline(unit, node))
    assert isinstance(outline, FunctionOutline)
    return outline


def of_class(unit: Unit, node: ast.ClassDef) -> ClassOutline:
    outline = unit.outlines.get(node) or unit.outlines.setdefault(node, ClassOutline(unit, node))
    assert isinstance(outline, ClassOutline)
    return outline
