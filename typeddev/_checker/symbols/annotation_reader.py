"""Read an annotation."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from typeddev._checker.domain import devices, lattice, qualnames
from typeddev._checker.domain.annotations import ANY, PLAIN, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import AbstractDevice, DeviceVariable
from typeddev._checker.domain.dimensions import SCALAR, Rank
from typeddev._checker.domain.values import (
    ARRAY,
    DTYPE,
    NONE,
    NUMBER,
    UNKNOWN,
    GlobalVariable,
    Ref,
    Scope,
    Shape,
    Slice,
    Value,
)
from typeddev._checker.source import syntax
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import Imported
from typeddev._checker.symbols import ordinary_types
from typeddev._checker.symbols.imports import LIBRARIES
from typeddev._checker.symbols.names import Names

MAX_DEPTH = 30
MAX_PARTS = 500  # aliases can multiply one annotation without end

_PLAIN_TENSOR = Annotation(Form.TENSOR)
_ITSELF = Annotation(Form.PLAIN, kind="itself")  # an alias, in its own definition
_NOTHING = Annotation(Form.SIMPLE, example=NONE)
_SIMPLE = {
    **dict.fromkeys(("int", "float", "bool"), Annotation(Form.SIMPLE, example=NUMBER)),
    "torch.dtype": Annotation(Form.SIMPLE, example=DTYPE),
    "slice": Annotation(Form.SIMPLE, example=Slice((UNKNOWN, UNKNOWN, UNKNOWN))),
    **dict.fromkeys(
        ("numpy.random.Generator", "numpy.random.RandomState"), Annotation(Form.SIMPLE, model="RandomState")
    ),
    "torch.Size": Annotation(Form.SIMPLE, example=Shape(1)),
    **dict.fromkeys(("numpy.ndarray", "numpy.typing.NDArray"), Annotation(Form.SIMPLE, example=ARRAY)),
    **dict.fromkeys(("torch.Tensor", "typeddev.Tensor", "torch.nn.Parameter"), _PLAIN_TENSOR),
    **dict.fromkeys((f"torch.{name}Tensor" for name in ("Float", "Long", "Bool", "Int")), _PLAIN_TENSOR),
    "typeddev.Scalar": Annotation(Form.TENSOR, rank=SCALAR),
    **dict.fromkeys(("torch.device", "typeddev.Device", "typeddev.DeviceLike"), Annotation(Form.DEVICE)),
    "torch.nn.Module": Annotation(Form.MODULE),
}
_DATA = (Form.TENSOR, Form.SEQUENCE, Form.TUPLE, Form.MAPPING)
_PLACED = ("typeddev.Tensor", "typeddev.Scalar", "typeddev.Device", "typeddev.DeviceLike")
_PLACES = {f"typeddev.{kind.title()}": devices.some(kind) for kind in ("cpu", "cuda", "mps", "xpu", "meta")}
_SEQUENCES = re.compile(
    r"list|set|frozenset|typing\.(List|Set|(Mutable)?Sequence|Collection|(Async)?(Iterable|Iterator|Generator))"
    r"|collections\.deque|typing\.Deque|torch\.utils\.data\.(DataLoader|Dataset|IterableDataset)"
)
_MAPPINGS = re.compile(
    r"dict|typing\.(Dict|(Mutable)?Mapping|OrderedDict|DefaultDict)|collections\.(OrderedDict|defaultdict)"
)
_WRAPPERS = re.compile(r"typing\.(Annotated|Final|ClassVar|Required|NotRequired|ReadOnly|Awaitable|Unpack)")
_DEVICE_WORDS = re.compile(r"\b((Tensor|Scalar|Device|DeviceLike|On)\[|(Dev|Cpu|Cuda|Mps|Xpu)\b)")
_ADVICE = "use Cpu, Cuda, Cuda[Literal[0]], Mps, Xpu, Meta, a union of those, or a type variable"


class Context(NamedTuple):
    names: Names
    variable: Callable[[str, frozenset[str] | None], DeviceVariable]
    places: Callable[[Class], frozenset[str]]  # the type parameters of a class that stand for devices
    refuse: Callable[[ParsedFile, ast.expr, str], None]  # is told of an annotation that is wrong
    skip: Callable[[ParsedFile, ast.expr, str], None]  # is told of one that may hold a device type, and is not read


def read(node: ast.expr, scope: Scope, context: Context) -> Annotation:
    return _Reader(context, scope, node, itertools.count(), (scope.file, node)).read(node, 0)


def substitute(annotation: Annotation, given: dict[str, Annotation]) -> Annotation:
    parts = [substitute(part, given) for part in annotation.parts]
    if isinstance(annotation.device, DeviceVariable) and annotation.device.name in given:
        argument = given[annotation.device.name]
        if annotation.form is Form.PLACE:
            return argument
        return replace(annotation, parts=tuple(parts), device=argument.device, is_contract=argument.device is not None)
    if annotation.device:
        return replace(annotation, parts=tuple(parts))
    return _holding(annotation.form, parts, annotation.cls, annotation.kind) if parts else annotation


def _holding(form: Form, parts: list[Annotation], cls: Class | None = None, kind: str = "") -> Annotation:
    is_contract = any(part.is_contract or (form is Form.INSTANCE and part.device is not None) for part in parts)
    return Annotation(form, tuple(parts), cls=cls, is_contract=is_contract, kind=kind)


def _union(given: list[Annotation], is_checked: bool = False, is_stub: bool = True) -> Annotation:
    is_optional = any(part is _NOTHING or part.form is Form.OPTIONAL for part in given)
    present = (part.parts[0] if part.form is Form.OPTIONAL else part for part in given if part is not _NOTHING)
    parts = list(
        dict.fromkeys(each for part in present for each in (part.parts if part.form is Form.UNION else [part]))
    )
    if not parts:
        return _NOTHING
    placed = [part for part in parts if part.device is not None]
    if len(parts) == 1:
        joined = parts[0]
    elif placed and placed[0].form is Form.PLACE:
        others = [part for part in parts if part.device is None]
        joined = others[0] if others else Annotation(Form.PLACE, device=_any_of(placed))
    elif any(part.is_contract for part in parts) and _PLAIN_TENSOR not in parts:
        is_alike = len(placed) == len(parts) and len({replace(part, device=None) for part in parts}) == 1
        is_fixed = is_alike and not any(part.variables for part in parts)
        joined = replace(placed[0], device=_any_of(placed)) if is_fixed else _holding(Form.UNION, parts)
    elif all(part.is_plain for part in parts):
        joined = ANY if is_stub else PLAIN
    else:
        is_data = all(part.is_plain or part.example or (part.form in _DATA and not part.is_contract) for part in parts)
        joined = _holding(Form.UNION, parts) if is_checked and is_data else ANY
    return _holding(Form.OPTIONAL, [joined]) if is_optional and joined is not ANY else joined


def _closed(alias: Annotation) -> Annotation:
    """Put in the place of an alias's mentions of itself what is known of them: that they hold what the rest does."""
    if alias.is_plain:
        return alias
    named = alias.devices
    inner = ANY.on(named.pop()) if len(named) == 1 and alias.is_placed else ANY

    def close(part: Annotation) -> Annotation:
        parts = tuple(map(close, part.parts))
        if part is _ITSELF or parts == part.parts:
            return inner if part is _ITSELF else part
        return replace(part, parts=parts, is_contract=part.is_contract or any(each.is_contract for each in parts))

    return close(alias)


def _library_type(name: str) -> Annotation | None:
    """Give what `On` needs to know of a library's class, beyond what an ordinary annotation says."""
    if layer := qualnames.layer_name(name):
        return Annotation(Form.MODULE, kind=layer)
    if _SEQUENCES.fullmatch(name) or name in ("tuple", "typing.Tuple"):
        return Annotation(Form.SEQUENCE, (ANY,), kind=name if name in ("list", "tuple") else "")
    if _MAPPINGS.fullmatch(name):
        return Annotation(Form.MAPPING, (ANY,))
    is_other = "." in name and name not in _SIMPLE and not name.startswith("typing.")
    return Annotation(Form.HOLDER, model=name) if is_other else None


def _any_of(parts: list[Annotation]) -> AbstractDevice:
    given = [part.device for part in parts if part.device]
    if any(part.variables for part in parts):
        return reduce(lattice.join, given)
    return devices.some(*{name for device in given for name in devices.options(device) or ()})


class _Reader:
    def __init__(
        self, context: Context, scope: Scope, top: ast.expr, parts: Iterator[int], use: tuple[ParsedFile, ast.expr]
    ) -> None:
        self.use = use  # the annotation that led here, perhaps through aliases
        self.parts = parts
        self.aliases: tuple[ast.stmt, ...] = ()  # those whose definitions led here
        self.is_placing = False  # it is inside `On`, which needs to know more of a library's classes
        self.context = context
        self.scope = scope
        self.top = top  # a string's own nodes have no place in the file
        self.is_stub = scope.file.path.endswith(".pyi")
        self.is_checked = scope.file.imports_typeddev and not self.is_stub  # it may hold proofs

    def read(self, node: ast.expr, depth: int) -> Annotation:
        if depth > MAX_DEPTH or next(self.parts) > MAX_PARTS:
            return ANY
        if isinstance(node, (ast.Name, ast.Attribute)):
            return self._named(node, depth)
        if isinstance(node, ast.Subscript):
            return self._subscripted(node, depth + 1)
        if isinstance(node, ast.BinOp):
            return _union(
                [self.read(node.left, depth + 1), self.read(node.right, depth + 1)], self.is_checked, self.is_stub
            )
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                return self.read(ast.parse(node.value.strip(), mode="eval").body, depth + 1)
            except (SyntaxError, ValueError):
                if self.is_checked and _DEVICE_WORDS.search(node.value):
                    self.context.skip(*self.use, f'"{node.value}" is not a valid expression')
                return ANY
        return _NOTHING if syntax.is_none(node) else ANY

    def _resolve(self, node: ast.expr) -> Value:
        names, file = self.context.names, self.scope.file
        local = names.nesting.binding(file, self.top.lineno, node.id) if isinstance(node, ast.Name) else None
        return names.imported(file, local) if isinstance(local, Imported) else names.resolve(node, self.scope)

    def _library_name(self, node: ast.expr) -> str:
        value = self._resolve(node)
        return value.name if isinstance(value, Ref) else ""

    def _named(self, node: ast.Name | ast.Attribute, depth: int) -> Annotation:
        if isinstance(node, ast.Name) and node.id in self.scope.file.type_parameters:
            return Annotation(Form.PLACE, device=self.context.variable(node.id, None))
        value = self._resolve(node)
        if alias := self._alias(node, value, depth):
            return alias[0]
        if not self.is_stub and ordinary_types.is_plain(value):
            return PLAIN
        if isinstance(value, Class):
            is_structural = value.is_annotated and value.derives_from("TypedDict", "Protocol")
            return Annotation(Form.INSTANCE, cls=value, is_contract=is_structural)
        name = value.name if isinstance(value, Ref) else ""
        if name in _PLACES or name == "typeddev.Dev":
            return Annotation(Form.PLACE, device=_PLACES.get(name) or self.context.variable("Dev", None))
        if self.is_placing and (placed := _library_type(name)):
            return placed
        if self.is_checked and ordinary_types.is_installed_plain(self.context.names.imports, self.scope.file, name):
            return PLAIN
        if self.is_checked and (kind := qualnames.object_kind(name)):
            return Annotation(Form.SIMPLE, model=kind)
        return _SIMPLE.get(name) or (_SIMPLE["torch.nn.Module"] if qualnames.layer_name(name) else ANY)

    def _alias(self, node: ast.expr, resolved: Value, depth: int) -> tuple[Annotation, list[str]] | None:
        """Return what a name that is assigned a type stands for, and its parameters."""
        names, file, local = self.context.names, self.scope.file, None
        if isinstance(node, ast.Name):
            local = names.nesting.binding(file, self.top.lineno, node.id)
        elif isinstance(node, ast.Attribute) and isinstance(owner := self._resolve(node.value), Class):
            holders = (each for each in owner.mro if names.nesting.member(each.node, node.attr))
            if holder := next(holders, None):
                file, local = holder.scope.file, names.nesting.member(holder.node, node.attr)
        # Most names that a class or a function assigns are no types, so only a device type counts there.
        alias = self._assigned(file, local, depth) if isinstance(local, ast.stmt) else None
        if alias and (alias[0].is_contract or alias[0].form is Form.PLACE):
            return alias
        variable = None if isinstance(resolved, (Ref, Class)) else names.resolve(node, names.scope(self.scope.file))
        if not isinstance(variable, GlobalVariable):
            return None
        assignments = (each for each in names.bindings(variable.file, variable.name) if isinstance(each, ast.stmt))
        return self._assigned(variable.file, next(assignments), depth)

    def _assigned(self, file: ParsedFile, statement: ast.stmt, depth: int) -> tuple[Annotation, list[str]] | None:
        value = getattr(statement, "value", None)
        if not isinstance(value, ast.expr):
            return None
        if statement in self.aliases:
            return _ITSELF, []
        reader = _Reader(self.context, self.context.names.scope(file), value, self.parts, self.use)
        reader.is_placing, reader.aliases = self.is_placing, (*self.aliases, statement)
        declared = [parameter.name for parameter in getattr(statement, "type_params", ())]
        if isinstance(value, ast.Call):
            keywords = {keyword.arg: keyword.value for keyword in value.keywords}
            maker = reader._library_name(value.func)
            if maker == "typing.TypeVar" and value.args and isinstance(value.args[0], ast.Constant):
                bounds = [reader.read(bound, depth + 1) for bound in (*value.args[1:], keywords.get("bound")) if bound]
                bound = _union(bounds).device if bounds else None
                device = self.context.variable(str(value.args[0].value), devices.options(bound) if bound else None)
                return Annotation(Form.PLACE, device=device), []
            if maker not in ("typing.TypeAliasType", "typing.NewType") or len(value.args) < 2:
                return ANY, []
            listed = getattr(keywords.get("type_params"), "elts", ())
            declared = [name for parameter in listed for name in reader.read(parameter, depth + 1).variables]
            value = value.args[1]
        annotation = _closed(reader.read(value, depth + 1))
        return annotation, declared or annotation.variables

    def _subscripted(self, node: ast.Subscript, depth: int) -> Annotation:
        arguments = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if not arguments:
            return ANY
        value = self._resolve(node.value)
        if (alias := self._alias(node.value, value, depth)) and alias[0] is _ITSELF:
            return _ITSELF
        if alias and alias[1]:
            return substitute(alias[0], {n: self.read(a, depth) for n, a in zip(alias[1], arguments, strict=False)})
        if isinstance(value, Class):
            return self._instance(value, [self.read(argument, depth) for argument in arguments])
        name = value.name if isinstance(value, Ref) else ""
        if name == "typeddev.On":
            return self._on(node, arguments, depth)
        if name in _PLACED:
            device = self._place(node, arguments, depth)
            return replace(_SIMPLE[name], device=device, is_contract=device is not None)
        if name in ("typeddev.Cuda", "typeddev.Xpu"):
            return Annotation(Form.PLACE, device=self._indexed(name.removeprefix("typeddev.").lower(), node))
        if name.startswith("jaxtyping."):
            inner = self.read(arguments[0], depth)
            shape = str(arguments[-1].value if isinstance(arguments[-1], ast.Constant) else "...").split()
            axes = [axis for axis in shape if not axis.lstrip("#").startswith(("*", "..."))]
            rank = Rank(max(len(axes), 1), is_presumed=True) if shape else SCALAR
            return replace(inner, rank=rank) if inner.form is Form.TENSOR else inner
        if name == "typing.Callable":
            parameters = getattr(arguments[0], "elts", ())
            kind = "" if isinstance(arguments[0], ast.List) else "open"
            return _holding(Form.CALLABLE, [self.read(part, depth) for part in (*parameters, arguments[-1])], kind=kind)
        if name == "typing.Literal":
            return ANY if self.is_stub else PLAIN
        parts = [self.read(argument, depth) for argument in arguments[: 1 if _WRAPPERS.fullmatch(name) else None]]
        if name in ("typing.Optional", "typing.Union"):
            return _union([*parts, _NOTHING] if name == "typing.Optional" else parts, self.is_checked, self.is_stub)
        if name in ("tuple", "typing.Tuple"):
            is_open = isinstance(arguments[-1], ast.Constant) and arguments[-1].value is Ellipsis
            return (
                _holding(Form.SEQUENCE, parts[:1], kind=self._kind("tuple")) if is_open else _holding(Form.TUPLE, parts)
            )
        if _SEQUENCES.fullmatch(name) and (parts[0].is_contract or self.is_placing or not name.startswith("torch.")):
            kind = self._kind("list" if name in ("list", "typing.List") else "")
            return _holding(Form.SEQUENCE, parts if name.endswith("Generator") else parts[:1], kind=kind)
        if _MAPPINGS.fullmatch(name):
            return _holding(Form.MAPPING, parts[-1:], kind="" if parts[0].is_plain else "keyed")
        if qualnames.layer_name(name) and parts[0].device:
            return Annotation(Form.MODULE, device=parts[0].device, is_contract=True)
        if _WRAPPERS.fullmatch(name):
            return parts[0]
        is_device = parts[0].device and (self.is_checked or parts[0].variables in ([], ["Dev"]))
        if name in ("type", "typing.Type") and parts[0].form is Form.MODULE and not self.is_stub:
            return Annotation(Form.CALLABLE, (_SIMPLE["torch.nn.Module"],))
        if name == "torch.Tensor" and is_device:
            self._refuse('"torch.Tensor" takes no device; import "Tensor" from typeddev')
        elif name not in ("type", "typing.Type"):
            self._note_if_unread(node, name, parts)
        return _SIMPLE.get(name, ANY)

    def _instance(self, cls: Class, given: list[Annotation]) -> Annotation:
        """Read a generic class's arguments. A type variable is a device only where the class takes one."""
        for position, (name, part) in enumerate(zip(cls.variables, given, strict=False)):
            is_free = part.form is Form.PLACE and part.variables not in ([], ["Dev"])
            if is_free and not cls.scope.file.path.endswith(".pyi") and name not in self.context.places(cls):
                given[position] = ANY
        return _holding(Form.INSTANCE, given, cls)

    def _on(self, node: ast.Subscript, arguments: list[ast.expr], depth: int) -> Annotation:
        if len(arguments) != 2:
            self._refuse('"On" takes a type and a device, as in "On[nn.Module, Dev]"')
            return ANY
        device, was_placing = self._place(node, arguments[1:], depth), self.is_placing
        self.is_placing = was_placing or device is not None
        held = self.read(arguments[0], depth)
        self.is_placing = was_placing
        if held.form is Form.PLACE and held.variables in ([], ["Dev"]):
            self._refuse('"On" takes the type first and the device second, as in "On[nn.Module, Dev]"')
            return ANY
        return held.on(device) if device else held

    def _kind(self, kind: str) -> str:
        """Give the kind of sequence that an annotation promises.

        Code without device annotations often passes a tuple for a list, and tests for either.
        """
        return kind if self.is_checked else ""

    def _note_if_unread(self, node: ast.Subscript, name: str, parts: list[Annotation]) -> None:
        """Tell of a subscripted name whose meaning is not known, if a device type is or may be in it."""
        is_library = name.partition(".")[0] in LIBRARIES
        spelled = ast.unparse(node.slice if is_library else node)
        is_placed = any(part.is_contract or (part.device and part.variables in ([], ["Dev"])) for part in parts)
        if is_placed or (ANY in parts and _DEVICE_WORDS.search(spelled)):
            head = ast.unparse(node.value)
            self.context.skip(*self.use, f'typeddev does not know what "{head}" is, or what it holds')

    def _place(self, node: ast.Subscript, arguments: list[ast.expr], depth: int) -> AbstractDevice | None:
        if len(arguments) > 1:
            self._refuse(f'"{ast.unparse(node.value)}" takes one device; for either of two, write "Cpu | Cuda"')
            return None
        argument = arguments[0]
        annotation = self.read(argument, depth)
        if annotation.form is Form.PLACE:
            return annotation.device
        named = self._resolve(argument)
        head = self._library_name(argument.value) if isinstance(argument, ast.Subscript) else ""
        is_literal = head in ("typing.Literal", "typeddev.Cpu") or isinstance(argument, (ast.Constant, ast.Call))
        name = named.name if isinstance(named, Ref) else ""
        is_unknown = (named is UNKNOWN and not is_literal) or name == "object"
        is_foreign = "." in name and not name.startswith(("torch.", "typeddev."))
        if next(self.parts) <= MAX_PARTS and (annotation is not ANY or not (is_unknown or is_foreign)):
            self._refuse(f'"{ast.unparse(argument).strip(chr(39))}" is not a device type: {_ADVICE}')
        elif name not in ("object", "typing.Any"):
            self.context.skip(*self.use, f'typeddev cannot find the definition of "{ast.unparse(argument)}"')
        return None

    def _indexed(self, kind: str, node: ast.Subscript) -> AbstractDevice:
        literal = node.slice
        if isinstance(literal, ast.Subscript) and self._library_name(literal.value) == "typing.Literal":
            indices = literal.slice.elts if isinstance(literal.slice, ast.Tuple) else [literal.slice]
            numbers = [index.value for index in indices if isinstance(index, ast.Constant) and type(index.value) is int]
            if len(numbers) == len(indices):
                return devices.some(*(f"{kind}:{number}" for number in numbers))
        name = self._library_name(literal)
        if (name and "." not in name and name != "int") or isinstance(literal, (ast.Constant, ast.Subscript)):
            self._refuse(f'A GPU\'s index is written as a literal type, such as "{kind.title()}[Literal[0]]"')
        return devices.some(kind)

    def _refuse(self, message: str) -> None:
        """Report at an alias only in the file that uses it, since no report may depend on which files were checked."""
        file, annotation = self.use
        self.context.refuse(file, self.top if file is self.scope.file else annotation, message)
