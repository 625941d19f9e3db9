"""The abstract values. What can change lives in a `cell` or in `attrs`, and is written only through the heap."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from typeddev._checker.domain import lattice
from typeddev._checker.domain.conditions import Condition, Fact
from typeddev._checker.domain.devices import (
    AbstractDevice,
    ConcreteDevice,
    Extent,
    InferredDevice,
    is_type_variable,
    unknown,
)
from typeddev._checker.domain.dimensions import ANY_RANK, BATCH, PRESUMED, Rank
from typeddev._checker.domain.origins import Origin
from typeddev._checker.source.parsed import ParsedFile
from typeddev._checker.source.syntax import FunctionNode, Located

if TYPE_CHECKING:
    from typeddev._checker.domain.classes import Class


Cell: TypeAlias = dict[Any, Any]


class Clock:
    now = 0  # how many objects were made so far


clock = Clock()


class Contents(dict[Any, Any]):
    """An object's cell. It knows when it was made, since an object from one branch does not exist in the other."""

    __slots__ = ("born",)
    born: int


class Parts(dict[Any, Any]):
    """An untyped value's cell. It exists in every branch, and only a loop asks when it was made."""

    __slots__ = ("made",)

    def __init__(self) -> None:
        self.made = clock.now + 1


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


class Const(Value):
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


class Number(Value):
    """Some number or truth value. A loop's counter, or an index in a variable, has the GPU that it would name."""

    __slots__ = ("gpu",)

    def __init__(self, gpu: AbstractDevice | None = None) -> None:
        self.gpu = gpu


NUMBER = Number()


class Shape(Value):
    """A `torch.Size` with at least `rank` entries."""

    __slots__ = ("rank",)

    def __init__(self, rank: int) -> None:
        self.rank = rank


class DType(Value):
    """The dtypes that something is known to have on some path, each with the conditions of that path."""

    __slots__ = ("names",)

    def __init__(self, names: Mapping[str, frozenset[Condition]]) -> None:
        self.names = names


DTYPE = DType({})  # some dtype


class Array(Value):
    """A NumPy array."""

    __slots__ = ("dtype", "is_flat")

    def __init__(self, dtype: DType = DTYPE, is_flat: bool = False) -> None:
        self.dtype = dtype
        self.is_flat = is_flat  # it is known to have one dimension, so that its items are numbers


ARRAY = Array()


class DeviceTest(Value):
    """A truth value that depends on devices, and what each outcome tells of them."""

    __slots__ = ("if_false", "if_true")

    def __init__(self, if_true: tuple[Fact, ...] = (), if_false: tuple[Fact, ...] = ()) -> None:
        self.if_true = if_true
        self.if_false = if_false


DEVICE_TEST = DeviceTest()  # one whose meaning is not followed


class Tensor(Value):
    """A product of placement, rank and dtype. It never changes: each method gives a copy that differs in one part."""

    __slots__ = ("device", "dtype", "origin", "rank")

    def __init__(
        self, device: AbstractDevice, rank: Rank = ANY_RANK, origin: Origin | None = None, dtype: DType = DTYPE
    ) -> None:
        self.device: Final = device
        self.origin: Final = origin
        self.rank: Final = rank
        self.dtype: Final = dtype

    def at(self, device: AbstractDevice, origin: Origin | None) -> Tensor:
        return Tensor(device, self.rank, origin, self.dtype)

    def beside(self, other: Tensor) -> Tensor:
        return Tensor(other.device, self.rank, other.origin, self.dtype)

    def shaped(self, rank: Rank) -> Tensor:
        return Tensor(self.device, rank, self.origin, self.dtype)

    def ranked(self, least: int, is_presumed: bool = False) -> Tensor:
        return self.shaped(Rank(least, is_presumed, self.rank.is_lone))

    def typed(self, dtype: DType) -> Tensor:
        return self if dtype is self.dtype else Tensor(self.device, self.rank, self.origin, dtype)


class Listed(Tensor):
    """One of the tensors that `Module.parameters()` gives."""

    __slots__ = ("module", "parameters")

    def __init__(self, tensor: Tensor, module: Instance, parameters: Iterable[Parameter] = ()) -> None:
        super().__init__(tensor.device, BATCH, tensor.origin)
        self.module = module
        self.parameters = tuple(parameters)  # those that it stands for, and moves with

    @property
    def tensor(self) -> Tensor:
        """Give what it is now, as its module may have moved since it was listed."""
        homes = {each.tensor.device: each.tensor for each in self.parameters}
        if all(device is self.device for device in homes):
            return self
        return Listed(homes.popitem()[1] if len(homes) == 1 else Tensor(unknown()), self.module, self.parameters)


class Slice(Value):
    __slots__ = ("bounds",)

    def __init__(self, bounds: tuple[Value, Value, Value]) -> None:
        self.bounds = bounds


class Untyped(Value):
    """Something from outside, of unknown type. If it proves to be a tensor or a device, `device` says where."""

    __slots__ = (
        "cls",
        "device",
        "is_dtype",
        "is_module",
        "is_type_tested",
        "name",
        "names_device",
        "origin",
        "owner",
        "parts",
        "used_as_tensor",
    )

    def __init__(self, name: str, device: AbstractDevice | None = None, origin: Origin | None = None) -> None:
        self.name = name  # for messages alone
        self.device: AbstractDevice = device or InferredDevice(f'the device of "{name}"')
        self.origin = origin
        self.cls: Class | None = None  # the class that it is annotated with, whose fields tell which parts are tensors
        self.is_module = False
        self.names_device = False  # it was used as a device
        self.is_dtype = False  # it was passed as `dtype=`
        self.owner: Instance | None = None  # it is an attribute of that object, and may be a method
        self.is_type_tested = False  # the code asks whether it is a tensor, so it may be one only at times
        self.used_as_tensor = False  # it was used as only a tensor can be
        self.parts: Cell = Parts()  # its attributes and items, so that each has one device

    @property
    def is_tensor(self) -> bool:
        device = self.device
        if isinstance(device, InferredDevice):
            return device.holds_tensor and not self.is_module
        return not self.is_module and all(each.holds_tensor for each in lattice.inferred(device))


class Opaque(Untyped):
    """Something whose type says that it holds no tensor, such as a string, a path or parsed options.

    It may still name a device.
    """

    __slots__ = ()

    def __init__(self, name: str, extent: Extent | None = None) -> None:
        super().__init__(name, InferredDevice(f'"{name}"'))
        self.device.extent = extent

    @property
    def is_tensor(self) -> bool:
        return False


class DeviceValue(Value):
    """A `torch.device`, or a string or index that names one."""

    __slots__ = ("device", "is_kind")

    def __init__(self, device: AbstractDevice, is_kind: bool = False) -> None:
        self.device = device
        self.is_kind = is_kind  # only its `.type`


class Maybe(Value):
    """`value`, or None."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


class Either(Maybe):
    """One of several values of different types. Code that does not tell them apart sees `value`, which covers all."""

    __slots__ = ("members",)

    def __init__(self, members: tuple[Value, ...], value: Value) -> None:
        super().__init__(value)
        self.members = members


class Parameter(Value):
    """A tensor that keeps its identity when its module moves."""

    __slots__ = ("cell", "is_buffer", "may_be_plain")

    def __init__(self, tensor: Tensor, is_buffer: bool = False, may_be_plain: bool = False) -> None:
        self.cell = _new({0: tensor})
        self.is_buffer = is_buffer  # an `nn.Buffer` that has not been assigned yet
        self.may_be_plain = may_be_plain  # in some branch it is a plain tensor, which no module would register

    @property
    def tensor(self) -> Tensor:
        held = self.cell[0]
        return held if isinstance(held, Tensor) else Tensor(unknown())


class Items(Value):
    """The contents of a sequence. Unless `exact`, each member stands for any number of items."""

    __slots__ = ("exact", "members")

    def __init__(self, members: tuple[Value, ...], exact: bool) -> None:
        self.members = members
        self.exact = exact
        if not exact:
            _mark_plural(members)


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

    __slots__ = ("has_plain_keys", "known", "rest")

    def __init__(self, known: dict[object, Value], rest: tuple[Value, ...] = (), has_plain_keys: bool = False) -> None:
        self.has_plain_keys = has_plain_keys or not rest  # no key holds a tensor
        self.known = known
        self.rest = rest
        _mark_plural(rest)


class Dict(Value):
    __slots__ = ("cell",)

    def __init__(self, known: dict[object, Value], rest: tuple[Value, ...] = (), has_plain_keys: bool = False) -> None:
        self.cell = _new({0: Entries(known, rest, has_plain_keys)})

    @property
    def entries(self) -> Entries:
        held: Entries = self.cell[0]
        return held


# The checker's own records among an instance's attributes.
MODULE_DEVICE = "<home>"  # a Parameter that stands for a module's own tensors, and for its device
ALL_ON = "<all on>"  # a Tensor on the device that `On` declares for all that an object holds
MEMBERS = "<members>"  # the Seq or Dict inside a container module
DEFERRED_INIT = "<unbuilt>"  # the Partial of a constructor that was put off, or BUILT once it has been followed
BUILT = Marker("built")
STUB = "<stub>"  # the Class in a device stub that describes it; also the kind that its models are listed under
MAY_ALIAS = "<peers>"  # objects that this one may stand for; moving it makes them unknown
JOINED_INTO = "<joins>"  # of a container: a list of those that may stand for it
MAY_BE_SCALAR = "<scalar>"  # of an untyped value that is an item of another
ESCAPED = "<lost>"  # it can be reached by an unknown route, so nothing is known of it any more


class Instance(Value):
    """An object of a class in the checked code, or of a library class that is modelled here, or of both."""

    __slots__ = ("attrs", "cls", "is_declared", "is_module", "kind")

    def __init__(self, cls: Class | None, kind: str = "", is_module: bool = False) -> None:
        self.cls = cls
        self.kind = kind  # the library class: "Linear", "DataLoader"
        self.is_module = is_module
        self.is_declared = False  # it was not seen being made, so it may be of a subclass
        self.attrs = _new({})


class Scope:
    __slots__ = ("file", "is_inner", "names", "outer_names", "parent")

    def __init__(self, file: ParsedFile, parent: Scope | None = None, is_inner: bool = False) -> None:
        self.file = file
        self.parent = parent
        self.is_inner = is_inner  # a comprehension's
        self.names: Cell = {}
        self.outer_names: dict[str, Scope] | None = None  # declared `global` or `nonlocal`

    def date(self) -> None:
        """Make it as new as an object made now, so that a loop around its call does not take it for its own state."""
        self.names = _new(self.names)

    def holder(self, name: str) -> Scope | None:
        """Return the nearest scope that has a variable."""
        found: Scope | None = self
        while found and name not in found.names:
            found = found.parent
        return found


class Function(Value):
    __slots__ = ("defaults", "node", "owner", "scope")

    def __init__(self, node: FunctionNode, scope: Scope, owner: Class | None = None) -> None:
        self.node = node
        self.scope = scope
        self.owner = owner
        self.defaults: dict[str, Value] | None = None  # those of a closure, as they were when it was made

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    def like(self, node: FunctionNode) -> Function:
        """Return the function that another definition in the same place makes."""
        other = Function(node, self.scope, self.owner)
        other.defaults = self.defaults
        return other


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


class Choice(Value):
    """One of several functions or classes, each with the conditions under which it was chosen."""

    __slots__ = ("options",)

    def __init__(self, options: tuple[tuple[Value, tuple[Condition, ...]], ...]) -> None:
        self.options = options


class GlobalVariable(Value):
    """A global name that holds an object. Its value is worked out anew for each file, since evidence gathers on it."""

    __slots__ = ("file", "name")

    def __init__(self, file: ParsedFile, name: str) -> None:
        self.file = file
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

    __slots__ = ("keywords", "mappings", "more", "more_keywords", "node", "values")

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
        self.mappings: tuple[Value, ...] = ()  # what follows `**` in the call itself, where its keys are not known

    def get(self, position: int | None, name: str = "") -> Value | None:
        if position is not None and position < len(self.values):
            return self.values[position]
        return self.keywords.get(name)

    def having(self, values: list[Value]) -> Args:
        changed = Args(self.node, values, self.keywords, self.more, self.more_keywords)
        changed.mappings = self.mappings
        return changed

    def all(self) -> list[Value]:
        return [*self.values, *(self.more or ()), *self.keywords.values()]


class Partial(Value):
    __slots__ = ("args", "function")

    def __init__(self, function: Value, args: Args) -> None:
        self.function = function
        self.args = args


_WRAPPERS = frozenset({Maybe, Either, Parameter, Listed})


def not_none(value: Value) -> Value:
    """Return the value where it is not None."""
    return value.value if isinstance(value, Maybe) else value


def cases(value: Value) -> tuple[Value, ...]:
    """List what a value may be, type by type, with None among them."""
    if isinstance(value, Either):
        return value.members
    return (*cases(value.value), NONE) if isinstance(value, Maybe) else (value,)


def is_plain(value: Value) -> bool:
    """Tell whether a value is a constant, a number, text or the like, and so holds no tensor."""
    return isinstance(value, (Const, Number, Opaque, Shape, DType)) or value in (TEXT, OTHER)


def is_flat(value: Value) -> bool:
    """Tell whether NumPy reads a value as a number, or as one row of numbers."""
    if isinstance(value, Seq):
        return all(isinstance(member, (Const, Number)) for member in value.items.members)
    return isinstance(value, (Const, Number)) or (isinstance(value, Array) and value.is_flat)


def opaque_module(home: Tensor) -> Instance:
    """Return a module of which only the device is known. It takes its input there."""
    module = Instance(None, "Pretrained", is_module=True)
    module.is_declared = True
    module.attrs[MODULE_DEVICE] = Parameter(home)
    return module


def module_device(module: Instance) -> AbstractDevice | None:
    home = module.attrs.get(MODULE_DEVICE)
    return home.tensor.device if isinstance(home, Parameter) else None


def unwrap(value: Value) -> Value:
    """Return the value as an operation sees it: not None, and a parameter's present tensor."""
    if type(value) not in _WRAPPERS:  # the commonest case, in the checker's commonest call
        return value
    if isinstance(value, Maybe):
        value = value.value
    return value.tensor if isinstance(value, (Parameter, Listed)) else value


def as_tensor(value: Value) -> Tensor | None:
    """Return the tensor that a value is, or would be if it proves to be one."""
    value = unwrap(value)
    if isinstance(value, Tensor):
        return value
    if type(value) is Untyped:
        rank = ANY_RANK if MAY_BE_SCALAR in value.parts else BATCH if lattice.is_exact(value.device) else PRESUMED
        if ALL_ON in value.parts and not (value.used_as_tensor or value.is_module):
            rank = rank._replace(may_be_number=True)
        return Tensor(value.device, rank, value.origin)
    return Tensor(unknown()) if value is UNKNOWN else None


def constant(value: Value | None) -> object:
    """Return a constant's value, and `NotImplemented` for anything else."""
    return value.value if isinstance(value, Const) else NotImplemented


def parts_of(value: Value) -> list[Value]:
    """List the values that a container, an object or a callable holds directly, each where it is not None."""
    found: Iterable[Value]
    if isinstance(value, Instance):
        found = value.attrs.values()
    elif isinstance(value, Seq):
        found = value.items.members
    elif isinstance(value, Dict):
        found = (*value.entries.known.values(), *value.entries.rest)
    elif isinstance(value, Parameter):
        found = (value.tensor,)
    elif isinstance(value, Maybe):
        found = value.members if isinstance(value, Either) else (value.value,)
    elif isinstance(value, Bound):
        found = (value.receiver,)
    elif isinstance(value, Partial):
        found = (value.function, *value.args.all())
    else:
        return []
    return [case for each in found for case in (each.members if isinstance(each, Either) else (not_none(each),))]


def _mark_plural(members: Iterable[Value], depth: int = 0) -> None:
    for given in members:
        if isinstance(given, Either):
            _mark_plural(given.members, depth)
        if isinstance(member := unwrap(given), (Tensor, DeviceValue)):
            for device in (member.device, *lattice.members(member.device)):
                # These two sorts are one device wherever they occur, and all checks share them.
                device.is_plural = not (isinstance(device, ConcreteDevice) or is_type_variable(device))
        elif isinstance(member, Seq) and depth < 3:
            _mark_plural(member.items.members, depth + 1)
        elif isinstance(member, Dict) and depth < 3:
            _mark_plural(member.entries.known.values(), depth + 1)
