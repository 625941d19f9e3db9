"""The abstract values. What can change lives in a `cell` or in `attrs`, and is written only through the heap."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from typeddev._checker.devices import Symbol, Where

if TYPE_CHECKING:
    from typeddev._checker.classes import Class
    from typeddev._checker.units import Unit

Cell: TypeAlias = dict[Any, Any]
FunctionNode: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Located: TypeAlias = ast.expr | ast.stmt | ast.arg


class Clock:
    now = 0  # how many objects were made so far


clock = Clock()


class Contents(dict[Any, Any]):
    """An object's cell. It knows when it was made, since an object from one branch does not exist in the other."""

    __slots__ = ("born",)
    born: int


def _new(initial: Cell) -> Cell:
    contents = Contents(initial)
    contents.born = clock.now = clock.now + 1
    return contents


class Value:
    __slots__ = ()


class Marker(Value):
    """A value of which only the kind is known."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


UNKNOWN = Marker("unknown")  # nothing may be concluded from it, nor from anything computed from it
OTHER = Marker("other")  # neither a tensor nor a device
TEXT = Marker("text")
DTYPE = Marker("dtype")
ARRAY = Marker("array")  # a NumPy array
DEVICE_TEST = Marker("device test")  # a truth value that tells whether something is on the CPU


class Const(Value):
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


class Number(Value):
    """Some number or truth value. A loop's counter has the GPU that it would name."""

    __slots__ = ("gpu",)

    def __init__(self, gpu: Symbol | None = None) -> None:
        self.gpu = gpu


NUMBER = Number()


class Shape(Value):
    """A `torch.Size` with at least `rank` entries."""

    __slots__ = ("rank",)

    def __init__(self, rank: int) -> None:
        self.rank = rank


class Origin(NamedTuple):
    """Why a tensor is where it is."""

    unit: Unit
    node: Located
    why: str  # a predicate with "{place}" in it: "is made at {place} without a device"
    serial: int  # later origins have greater numbers
    names: Cell | None = None  # the variables in scope, where adding `device=` to `node` would help
    is_default: bool = False  # nothing chose the device
    holder: str = ""  # the plain attribute of a module that it was left behind in
    store: tuple[Unit, ast.stmt] | None = None  # the statement that assigned it to that attribute directly
    doubt: ast.expr | None = None  # it is there only under one outcome of this test

    @property
    def is_omission(self) -> bool:
        """Whether a factory was given neither a device nor a generator, which would tie it to the CPU."""
        keywords = self.node.keywords if isinstance(self.node, ast.Call) else ()
        return self.names is not None and all(keyword.arg != "generator" for keyword in keywords)


class Tensor(Value):
    __slots__ = ("lone", "loose", "origin", "rank", "where")

    def __init__(
        self, where: Where, rank: int = 0, origin: Origin | None = None, loose: bool = False, lone: bool = False
    ) -> None:
        self.where = where
        self.rank = rank  # it has at least this many dimensions
        self.origin = origin
        self.loose = loose  # it came from outside, so it presumably has more dimensions than `rank`
        self.lone = lone  # it may be known to have one element, which index assignment treats as 0-dim

    def at(self, where: Where, origin: Origin | None) -> Tensor:
        return Tensor(where, self.rank, origin, self.loose, self.lone)

    def ranked(self, rank: int, loose: bool = False) -> Tensor:
        return Tensor(self.where, rank, self.origin, loose, self.lone)


class Opaque(Value):
    """Something from outside, of unknown type. If it proves to be a tensor or a device, `where` is its device."""

    __slots__ = ("is_mixed", "is_module", "is_proven", "name", "origin", "owner", "parts", "where")

    def __init__(self, name: str, where: Where = None, origin: Origin | None = None) -> None:
        self.name = name
        self.where: Where = where or Symbol(f'the device of "{name}"')
        self.origin = origin
        self.is_module = False
        self.owner: Instance | None = None  # it is an attribute of that object, and may be a method
        self.is_mixed = False  # the code asks whether it is a tensor, so it may be one only at times
        self.is_proven = False  # it was used as only a tensor can be
        self.parts: Cell = {}  # its attributes and items, so that each is one symbol

    @property
    def is_tensor(self) -> bool:
        return not self.is_module and (not isinstance(self.where, Symbol) or self.where.solid)


class Device(Value):
    """A `torch.device`, or a string or index that names one."""

    __slots__ = ("is_kind", "where")

    def __init__(self, where: Where, is_kind: bool = False) -> None:
        self.where = where
        self.is_kind = is_kind  # only its `.type`


class Maybe(Value):
    """`value`, or None."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


class Parameter(Value):
    """A tensor that keeps its identity when its module moves."""

    __slots__ = ("cell", "is_buffer")

    def __init__(self, tensor: Tensor, is_buffer: bool = False) -> None:
        self.cell = _new({0: tensor})
        self.is_buffer = is_buffer  # an `nn.Buffer` that has not been assigned yet

    @property
    def tensor(self) -> Tensor:
        held = self.cell[0]
        return held if isinstance(held, Tensor) else Tensor(None)


class Items(Value):
    """The contents of a sequence. Unless `exact`, each member stands for any number of items."""

    __slots__ = ("exact", "members")

    def __init__(self, members: tuple[Value, ...], exact: bool) -> None:
        self.members = members
        self.exact = exact


class Seq(Value):
    """A list, tuple, set or iterator."""

    __slots__ = ("cell", "fields", "kind")

    def __init__(
        self, members: tuple[Value, ...], exact: bool = True, kind: str = "list", fields: tuple[str, ...] = ()
    ) -> None:
        cell = {0: Items(members, exact)}
        self.cell: Cell = cell if kind == "tuple" else _new(cell)
        self.kind = kind  # "list", "tuple", or "" if not known
        self.fields = fields

    @property
    def items(self) -> Items:
        held: Items = self.cell[0]
        return held


class Entries(Value):
    """The contents of a dict: values by constant key, and values whose keys are not known."""

    __slots__ = ("known", "rest")

    def __init__(self, known: dict[object, Value], rest: tuple[Value, ...] = ()) -> None:
        self.known = known
        self.rest = rest


class Dict(Value):
    __slots__ = ("cell",)

    def __init__(self, known: dict[object, Value], rest: tuple[Value, ...] = ()) -> None:
        self.cell = _new({0: Entries(known, rest)})

    @property
    def entries(self) -> Entries:
        held: Entries = self.cell[0]
        return held


# The checker's own records among an instance's attributes.
HOME = "<home>"  # a Parameter that stands for a module's own tensors, and for its device
MEMBERS = "<members>"  # the Seq or Dict inside a container module
UNBUILT = "<unbuilt>"  # the Partial of a constructor that was put off, or BUILT once it has been followed
BUILT = Marker("built")
PEERS = "<peers>"  # objects that this one may stand for; moving it makes them unknown
LOST = "<lost>"  # it can be reached by an unknown route, so nothing is known of it any more


class Instance(Value):
    """An object of a class in the checked code, or of a library class that is modelled here, or of both."""

    __slots__ = ("attrs", "cls", "is_module", "kind")

    def __init__(self, cls: Class | None, kind: str = "", is_module: bool = False) -> None:
        self.cls = cls
        self.kind = kind  # the library class: "Linear", "DataLoader"
        self.is_module = is_module
        self.attrs = _new({})


class Scope:
    __slots__ = ("is_inner", "names", "outer_names", "parent", "unit")

    def __init__(self, unit: Unit, parent: Scope | None = None, is_inner: bool = False) -> None:
        self.unit = unit
        self.parent = parent
        self.is_inner = is_inner  # a comprehension's
        self.names: Cell = {}
        self.outer_names: dict[str, Scope] | None = None  # declared `global` or `nonlocal`


class Function(Value):
    __slots__ = ("node", "owner", "scope")

    def __init__(self, node: FunctionNode, scope: Scope, owner: Class | None = None) -> None:
        self.node = node
        self.scope = scope
        self.owner = owner

    @property
    def name(self) -> str:
        return "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name


class Bound(Value):
    __slots__ = ("function", "receiver")

    def __init__(self, function: Function, receiver: Value) -> None:
        self.function = function
        self.receiver = receiver


class Method(Value):
    """A method of a tensor, container or library object."""

    __slots__ = ("name", "receiver")

    def __init__(self, receiver: Value, name: str) -> None:
        self.receiver = receiver
        self.name = name


class Super(Value):
    __slots__ = ("after", "receiver")

    def __init__(self, receiver: Value, after: Class) -> None:
        self.receiver = receiver
        self.after = after


class Ref(Value):
    """Something in a library, by its dotted name."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


class Namespace(Value):
    """A Python module or package whose source can be read."""

    __slots__ = ("dotted", "folder", "is_installed", "path")

    def __init__(self, dotted: str, path: str | None, folder: str | None, is_installed: bool) -> None:
        self.dotted = dotted
        self.path = path
        self.folder = folder
        self.is_installed = is_installed


class Args:
    """The arguments of one call."""

    __slots__ = ("keywords", "more", "more_keywords", "node", "values")

    def __init__(
        self,
        node: Located,
        values: list[Value],
        keywords: dict[str, Value] | None = None,
        more: tuple[Value, ...] | None = None,
        more_keywords: bool = False,
    ) -> None:
        self.node = node
        self.values = values
        self.keywords = keywords or {}
        self.more = more  # what follows `values`, in unknown number
        self.more_keywords = more_keywords

    def get(self, position: int | None, name: str = "") -> Value | None:
        if position is not None and position < len(self.values):
            return self.values[position]
        return self.keywords.get(name)

    def having(self, values: list[Value]) -> Args:
        return Args(self.node, values, self.keywords, self.more, self.more_keywords)

    def all(self) -> list[Value]:
        return [*self.values, *(self.more or ()), *self.keywords.values()]


class Partial(Value):
    __slots__ = ("args", "function")

    def __init__(self, function: Value, args: Args) -> None:
        self.function = function
        self.args = args


def present(value: Value) -> Value:
    """The value where it is not None."""
    return value.value if isinstance(value, Maybe) else value


def home_of(module: Instance) -> Where:
    home = module.attrs.get(HOME)
    return home.tensor.where if isinstance(home, Parameter) else None


def plain(value: Value) -> Value:
    """The value as an operation sees it: not None, and a parameter's present tensor."""
    if isinstance(value, Maybe):
        value = value.value
    return value.tensor if isinstance(value, Parameter) else value


def as_tensor(value: Value) -> Tensor | None:
    """The tensor that a value is, or would be if it proves to be one."""
    value = plain(value)
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Opaque):
        return Tensor(value.where, 0 if isinstance(value.where, Symbol) else 1, value.origin, loose=True)
    return Tensor(None) if value is UNKNOWN else None


def constant(value: Value | None) -> object:
    """A constant's value; for anything else, `NotImplemented`."""
    return value.value if isinstance(value, Const) else NotImplemented
