"""Read an annotation. Only typeddev's types make it a contract; anything else is at most a hint of a value's kind."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from typeddev._checker import devices, library
from typeddev._checker.classes import Class
from typeddev._checker.devices import Declared, Fixed, Where
from typeddev._checker.values import ARRAY, DTYPE, NONE, NUMBER, UNKNOWN, Located, Namespace, Ref, Scope, Shape, Value

if TYPE_CHECKING:
    from typeddev._checker.check import Check
    from typeddev._checker.run import Run

MAX_DEPTH = 30
MAX_PARTS = 500  # aliases can multiply one annotation without end


@dataclass(frozen=True, slots=True)
class Spec:
    # "tensor", "device", "place" (what stands between a tensor's brackets), "seq", "tuple", "dict", "optional",
    # "callable" (the result last), "instance", "module", "simple" or "any"
    kind: str
    parts: tuple[Spec, ...] = ()
    where: Where = None
    rank: int = 1
    cls: Class | None = None
    example: Value | None = None
    is_contract: bool = False


ANY = Spec("any")
_PLAIN_TENSOR = Spec("tensor")
_SIMPLE = {
    **dict.fromkeys(("int", "float", "bool"), Spec("simple", example=NUMBER)),
    "torch.dtype": Spec("simple", example=DTYPE),
    "torch.Size": Spec("simple", example=Shape(1)),
    **dict.fromkeys(("numpy.ndarray", "numpy.typing.NDArray"), Spec("simple", example=ARRAY)),
    **dict.fromkeys(("torch.Tensor", "typeddev.Tensor", "torch.nn.Parameter"), _PLAIN_TENSOR),
    **dict.fromkeys((f"torch.{name}Tensor" for name in ("Float", "Long", "Bool", "Int")), _PLAIN_TENSOR),
    "typeddev.Scalar": Spec("tensor", rank=0),
    **dict.fromkeys(("torch.device", "typeddev.Device", "typeddev.DeviceLike"), Spec("device")),
    "torch.nn.Module": Spec("module"),
}
_NOTHING = Spec("simple", example=NONE)
_PLACES = {f"typeddev.{kind.title()}": devices.fixed(kind) for kind in ("cpu", "cuda", "mps", "xpu", "meta")}
_SEQUENCES = re.compile(
    r"list|set|frozenset|typing\.(List|Set|(Mutable)?Sequence|Collection|(Async)?(Iterable|Iterator|Generator))"
)
_MAPPINGS = re.compile(r"dict|typing\.(Dict|(Mutable)?Mapping|OrderedDict)|collections\.(OrderedDict|defaultdict)")
_WRAPPERS = re.compile(r"typing\.(Annotated|Final|ClassVar|Required|NotRequired|ReadOnly|Awaitable)")
_ADVICE = "use Cpu, Cuda, Cuda[Literal[0]], Mps, Xpu, Meta, a union of those, or a type variable"


def parse(check: Check, node: ast.expr, scope: Scope) -> Spec:
    return _Reader(check, scope, node, itertools.count()).read(node, 0)


def device_argument(run: Run, call: Located) -> Where:
    """The second argument of `assert_device`, which may be a type."""
    if not isinstance(call, ast.Call):
        return None
    nodes = [*call.args[1:], *(keyword.value for keyword in call.keywords if keyword.arg == "device")]
    return parse(run.check, nodes[0], run.frame.scope).where if nodes else None


def variables_of(spec: Spec) -> list[str]:
    own = [spec.where.name] if isinstance(spec.where, Declared) else []
    return list(dict.fromkeys([*own, *(name for part in spec.parts for name in variables_of(part))]))


def _substitute(spec: Spec, given: dict[str, Spec]) -> Spec:
    if isinstance(spec.where, Declared) and spec.where.name in given:
        argument = given[spec.where.name]
        return argument if spec.kind == "place" else replace(spec, where=argument.where)
    return _holding(spec.kind, [_substitute(part, given) for part in spec.parts], spec.cls) if spec.parts else spec


def _holding(kind: str, parts: list[Spec], cls: Class | None = None) -> Spec:
    is_contract = any(
        part.is_contract or (kind == "instance" and isinstance(part.where, (Fixed, Declared))) for part in parts
    )
    return Spec(kind, tuple(parts), cls=cls, is_contract=is_contract)


class _Reader:
    def __init__(self, check: Check, scope: Scope, top: ast.expr, parts: Iterator[int]) -> None:
        self.parts = parts
        self.check = check
        self.scope = scope
        self.top = top  # a string's own nodes have no place in the file

    def read(self, node: ast.expr, depth: int) -> Spec:
        if depth > MAX_DEPTH or next(self.parts) > MAX_PARTS:
            return ANY
        if isinstance(node, (ast.Name, ast.Attribute)):
            return self._named(node, depth)
        if isinstance(node, ast.Subscript):
            return self._subscripted(node, depth + 1)
        if isinstance(node, ast.BinOp):
            return self._union([self.read(node.left, depth + 1), self.read(node.right, depth + 1)])
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                return self.read(ast.parse(node.value.strip(), mode="eval").body, depth + 1)
            except (SyntaxError, ValueError):
                return ANY
        return _NOTHING if isinstance(node, ast.Constant) and node.value is None else ANY

    def _named(self, node: ast.Name | ast.Attribute, depth: int) -> Spec:
        unit = self.scope.unit
        if isinstance(node, ast.Name) and node.id in unit.type_parameters:
            return Spec("place", where=self.check.variable(node.id))
        if alias := self._alias(node, depth):
            return alias[0]
        value = self.check.resolve(node, self.scope)
        if isinstance(value, Class):
            return Spec("instance", cls=value)
        name = value.name if isinstance(value, Ref) else ""
        if name in _PLACES or name == "typeddev.Dev":
            return Spec("place", where=_PLACES.get(name) or self.check.variable("Dev"))
        return _SIMPLE.get(name) or (_SIMPLE["torch.nn.Module"] if library.layer_name(name) else ANY)

    def _alias(self, node: ast.expr, depth: int) -> tuple[Spec, list[str]] | None:
        """What a name that is assigned a type stands for, and its parameters."""
        names = self.check.names
        found = None
        if isinstance(node, ast.Name):
            found = names.definition(self.scope.unit, node.id)
        elif isinstance(node, ast.Attribute) and isinstance(
            owner := self.check.resolve(node.value, self.scope), Namespace
        ):
            home = self.check.imports.unit(owner)
            found = names.definition(home, node.attr) if home else None
        value = getattr(found[1], "value", None) if found else None
        if not found or not isinstance(value, ast.expr):
            return None
        reader = _Reader(self.check, names.scope(found[0]), value, self.parts)
        declared = [parameter.name for parameter in getattr(found[1], "type_params", ())]
        if isinstance(value, ast.Call):
            keywords = {keyword.arg: keyword.value for keyword in value.keywords}
            maker = ast.unparse(value.func).rpartition(".")[2]
            if maker == "TypeVar" and value.args and isinstance(value.args[0], ast.Constant):
                bounds = [reader.read(bound, depth + 1) for bound in (*value.args[1:], keywords.get("bound")) if bound]
                bound = self._union(bounds).where if bounds else None
                variable = self.check.variable(str(value.args[0].value), bound if isinstance(bound, Fixed) else None)
                return Spec("place", where=variable), []
            if maker not in ("TypeAliasType", "NewType") or len(value.args) < 2:
                return ANY, []
            listed = getattr(keywords.get("type_params"), "elts", ())
            declared = [name for parameter in listed for name in variables_of(reader.read(parameter, depth + 1))]
            value = value.args[1]
        spec = reader.read(value, depth + 1)
        return spec, declared or variables_of(spec)

    def _subscripted(self, node: ast.Subscript, depth: int) -> Spec:
        arguments = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if not arguments:
            return ANY
        if (alias := self._alias(node.value, depth)) and alias[1]:
            return _substitute(alias[0], {n: self.read(a, depth) for n, a in zip(alias[1], arguments, strict=False)})
        value = self.check.resolve(node.value, self.scope)
        if isinstance(value, Class):
            return _holding("instance", [self.read(argument, depth) for argument in arguments], value)
        name = value.name if isinstance(value, Ref) else ""
        if name in ("typeddev.Tensor", "typeddev.Scalar", "typeddev.Device", "typeddev.DeviceLike"):
            where = self._place(node, arguments, depth)
            return replace(_SIMPLE[name], where=where, is_contract=where is not None)
        if name in ("typeddev.Cuda", "typeddev.Xpu"):
            return Spec("place", where=self._indexed(name[9:].lower(), node))
        if name.startswith("jaxtyping."):
            inner = self.read(arguments[0], depth)
            shape = arguments[-1].value if isinstance(arguments[-1], ast.Constant) else "..."
            axes = [axis for axis in str(shape).split() if not axis.lstrip("#").startswith(("*", "..."))]
            return replace(inner, rank=len(axes) or int(bool(str(shape).strip()))) if inner.kind == "tensor" else inner
        if name == "typing.Callable":
            parameters = getattr(arguments[0], "elts", ())
            return _holding("callable", [self.read(part, depth) for part in (*parameters, arguments[-1])])
        if name == "typing.Literal":
            return ANY
        parts = [self.read(argument, depth) for argument in arguments[: 1 if _WRAPPERS.fullmatch(name) else None]]
        if name in ("typing.Optional", "typing.Union"):
            return self._union([*parts, _NOTHING] if name.endswith("Optional") else parts)
        if name in ("tuple", "typing.Tuple"):
            is_open = isinstance(arguments[-1], ast.Constant) and arguments[-1].value is Ellipsis
            return _holding("seq", parts[:1]) if is_open else _holding("tuple", parts)
        if _SEQUENCES.fullmatch(name):
            return _holding("seq", parts[:1])
        if _MAPPINGS.fullmatch(name):
            return _holding("dict", parts[-1:])
        if library.layer_name(name) and parts[0].where:
            return Spec("module", where=parts[0].where, is_contract=True)
        if name == "torch.Tensor" and isinstance(parts[0].where, Fixed):
            self._refuse('"torch.Tensor" takes no device; import "Tensor" from typeddev')
        return parts[0] if _WRAPPERS.fullmatch(name) else _SIMPLE.get(name, ANY)

    def _place(self, node: ast.Subscript, arguments: list[ast.expr], depth: int) -> Where:
        if len(arguments) > 1:
            self._refuse(f'"{ast.unparse(node.value)}" takes one device; for either of two, write "Cpu | Cuda"')
            return None
        argument = arguments[0]
        spec = self.read(argument, depth)
        if spec.kind == "place":
            return spec.where
        named = self.check.resolve(argument, self.scope)
        is_literal = isinstance(argument, ast.Subscript) and ast.unparse(argument.value).endswith(("Literal", "Cpu"))
        is_unknown = named is UNKNOWN and not is_literal and not isinstance(argument, (ast.Constant, ast.Call))
        is_unknown = is_unknown or (isinstance(named, Ref) and named.name == "object")
        is_foreign = isinstance(named, Ref) and "." in named.name and not named.name.startswith(("torch.", "typeddev."))
        if next(self.parts) <= MAX_PARTS and (spec is not ANY or not (is_unknown or is_foreign)):
            self._refuse(f'"{ast.unparse(argument).strip(chr(39))}" is not a device type: {_ADVICE}')
        return None

    def _indexed(self, kind: str, node: ast.Subscript) -> Where:
        literal = node.slice
        if isinstance(literal, ast.Subscript) and ast.unparse(literal.value).endswith("Literal"):
            indices = literal.slice.elts if isinstance(literal.slice, ast.Tuple) else [literal.slice]
            numbers = [index.value for index in indices if isinstance(index, ast.Constant) and type(index.value) is int]
            if len(numbers) == len(indices):
                return devices.fixed(*(f"{kind}:{number}" for number in numbers))
        named = self.check.resolve(literal, self.scope)
        is_builtin = isinstance(named, Ref) and "." not in named.name and named.name != "int"
        if is_builtin or isinstance(literal, (ast.Constant, ast.Subscript)):
            self._refuse(f'A GPU\'s index is written as a literal type, such as "{kind.title()}[Literal[0]]"')
        return devices.fixed(kind)

    def _union(self, parts: list[Spec]) -> Spec:
        is_optional = any(part is _NOTHING or part.kind == "optional" for part in parts)
        rest = [part.parts[0] if part.kind == "optional" else part for part in parts if part is not _NOTHING]
        placed = [part for part in rest if part.where is not None]
        if not rest:
            return _NOTHING
        if len(set(rest)) == 1:
            joined = rest[0]
        elif placed and all(part.kind == placed[0].kind for part in placed) and _PLAIN_TENSOR not in rest:
            options = [option for part in placed if isinstance(part.where, Fixed) for option in part.where.options]
            is_fixed = all(isinstance(part.where, Fixed) for part in placed)
            where = devices.fixed(*options) if is_fixed else placed[0].where if len(placed) == 1 else None
            joined = replace(placed[0], where=where, rank=min(part.rank for part in placed))
            if joined.kind == "place" and len(placed) < len(rest):
                joined = next(part for part in rest if part.where is None)
        else:
            joined = ANY
        return _holding("optional", [joined]) if is_optional and joined is not ANY else joined

    def _refuse(self, message: str) -> None:
        self.check.refuse_annotation(self.scope.unit, self.top, message)
