"""Python's built-in functions, and the few of its standard library that carry tensors around."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import (
    attributes,
    calls,
    containers,
    contracts,
    joins,
    library,
    loops,
    modules,
    operators,
    placement,
)
from typeddev._checker.classes import Class
from typeddev._checker.devices import Symbol
from typeddev._checker.values import (
    ARRAY,
    LOST,
    NONE,
    NUMBER,
    PEERS,
    TEXT,
    UNKNOWN,
    Args,
    Const,
    Device,
    Dict,
    Instance,
    Items,
    Maybe,
    Number,
    Opaque,
    Parameter,
    Partial,
    Ref,
    Seq,
    Shape,
    Super,
    Tensor,
    Value,
    constant,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

MAX_RANGE = 4
_ARRAY_TYPES = ("torch.Tensor", "numpy.ndarray")
_SIMPLE_TYPES = {
    "int",
    "float",
    "bool",
    "str",
    "bytes",
    "list",
    "tuple",
    "dict",
    "set",
    "torch.Tensor",
    "numpy.ndarray",
}


def _first(run: Run, args: Args) -> Items:
    return containers.iterate(run, args.values[0], args.node) if args.values else Items(args.more or (), not args.more)


@library.models("int", "float", "bool", "round", "divmod", "hash", "id", "callable", "issubclass", "any", "all")
@library.models_family(r"math\.\w+|random\.(random|randint|uniform)")
def _number(run: Run, name: str, args: Args) -> Value:
    first = args.get(0)
    return first if name == "int" and isinstance(first, Number) else NUMBER


@library.models("str", "repr", "format")
def _text(run: Run, name: str, args: Args) -> Value:
    first = plain(args.get(0) or NONE)
    if isinstance(first, Const) and name == "str":
        return Const(str(first.value))
    return first if isinstance(first, Device) or (isinstance(first, Number) and first.gpu) else TEXT


@library.models("len")
def _len(run: Run, name: str, args: Args) -> Value:
    first = plain(args.get(0) or NONE)
    return Const(len(first.items.members)) if isinstance(first, Seq) and first.items.exact else NUMBER


@library.models("range", "tqdm.trange")
def _range(run: Run, name: str, args: Args) -> Value:
    bounds = [bound for value in args.values if type(bound := constant(value)) is int]
    if bounds and len(bounds) == len(args.values) <= 3 and bounds[2:] != [0] and args.more is None:
        numbers = range(*bounds)[: MAX_RANGE + 1]
        if len(numbers) <= MAX_RANGE:
            return Seq(tuple(map(Const, numbers)), True, "")
    return Seq((_counter(),), False, "")


def _counter() -> Number:
    return Number(Symbol("the GPU of this turn of the loop", hot=True, solid=True))


@library.models("list", "tuple", "set", "sorted", "reversed", "iter", "collections.deque", "itertools.cycle")
@library.models_family(r"tqdm(\.\w+)*\.tqdm|itertools\.islice|rich\.progress\.track|torch\.Size")
def _sequence(run: Run, name: str, args: Args) -> Value:
    first = plain(args.get(0) or NONE)
    if isinstance(first, Shape) or (isinstance(first, Instance) and first.kind == "DataLoader" and name != "list"):
        return first
    if first is NONE and "tqdm" in name:
        return UNKNOWN
    items, kind = _first(run, args), "tuple" if name in ("tuple", "torch.Size") else "list" if name == "list" else ""
    if items.exact and (name in ("list", "tuple", "iter", "reversed", "torch.Size") or "tqdm" in name):
        return Seq(items.members[:: -1 if name == "reversed" else 1], name != "iter" or len(items.members) < 2, kind)
    return Seq(joins.union(items.members), False, kind)


@library.models("next")
def _next(run: Run, name: str, args: Args) -> Value:
    members = _first(run, args).members
    is_parameters = members and isinstance(members[0], placement.Listed)
    return members[0] if is_parameters else joins.either(members)


@library.models("enumerate")
def _enumerate(run: Run, name: str, args: Args) -> Value:
    items, start = _first(run, args), constant(args.get(1, "start") or Const(0))
    if items.exact and isinstance(start, int) and len(items.members) <= loops.MAX_UNROLLED:
        return Seq(tuple(Seq((Const(i), m), True, "tuple") for i, m in enumerate(items.members, start)), True, "")
    counter = _counter()
    return Seq(tuple(Seq((counter, member), True, "tuple") for member in joins.union(items.members)), False, "")


@library.models("zip")
def _zip(run: Run, name: str, args: Args) -> Value:
    if args.more is not None:  # a transposition
        rows = [containers.iterate(run, row, args.node) for row in args.all()]
        if len(rows) == 1 and rows[0].exact:
            return Seq(tuple(Seq((member,), False, "tuple") for member in rows[0].members), True, "")
        return UNKNOWN
    columns = [containers.iterate(run, value, args.node) for value in args.values]
    if all(column.exact for column in columns):
        return Seq(tuple(Seq(row, True, "tuple") for row in zip(*(c.members for c in columns), strict=False)), True, "")
    return Seq((Seq(tuple(containers.any_member(column.members) for column in columns), True, "tuple"),), False, "")


@library.models("itertools.chain")
def _chain(run: Run, name: str, args: Args) -> Value:
    members = [member for value in args.all() for member in containers.iterate(run, value, args.node).members]
    return Seq(joins.union(members), False, "")


@library.models("map")
def _map(run: Run, name: str, args: Args) -> Value:
    if len(args.values) != 2:
        return placement.unknown_call(run, args, name)
    items = containers.iterate(run, args.values[1], args.node)
    results = tuple(calls.call(run, args.values[0], Args(args.node, [member])) for member in items.members)
    return Seq(results, items.exact, "")


@library.models("filter")
def _filter(run: Run, name: str, args: Args) -> Value:
    members = containers.iterate(run, args.get(1) or UNKNOWN, args.node).members
    return Seq((joins.either(members),), False, "")


@library.models("sum")
def _sum(run: Run, name: str, args: Args) -> Value:
    total = args.get(1, "start") or NUMBER
    for member in _first(run, args).members:
        total = operators.binary(run, args.node, ast.Add(), total, member)
    return total


@library.models("min", "max", "abs")
def _extreme(run: Run, name: str, args: Args) -> Value:
    choices = args.values if len(args.values) > 1 or name == "abs" else _first(run, args).members
    if name == "abs" and choices and not containers.is_numeric(choices[0]):
        return choices[0]
    return NUMBER if any(containers.is_numeric(choice) for choice in choices) else UNKNOWN


@library.models("dict", "collections.OrderedDict")
def _dict(run: Run, name: str, args: Args) -> Value:
    return containers.as_dict(run, args)


@library.models("collections.defaultdict")
def _defaultdict(run: Run, name: str, args: Args) -> Value:
    factory = args.get(0)
    is_list = isinstance(factory, Ref) and factory.name == "list"
    return Dict({}, (Seq((UNKNOWN,), False) if is_list and not run.deep else UNKNOWN,))


@library.models("types.SimpleNamespace", "argparse.Namespace")
def _namespace(run: Run, name: str, args: Args) -> Value:
    namespace = Instance(None, "Namespace")
    namespace.attrs.update(args.keywords)
    return namespace


@library.models("functools.partial")
def _partial(run: Run, name: str, args: Args) -> Value:
    return Partial(args.values[0], args.having(args.values[1:])) if args.values else UNKNOWN


@library.models("typing.cast")
def _cast(run: Run, name: str, args: Args) -> Value:
    value, call = args.get(1) or UNKNOWN, args.node
    spec = run.check.spec(call.args[0], run.frame.scope) if isinstance(call, ast.Call) and call.args else None
    return (
        contracts.assume(run, spec, "cast", call, {} if run.frame.depth else None)
        if spec and spec.is_contract
        else value
    )


@library.models("reveal_type", "typing.reveal_type")
def _reveal(run: Run, name: str, args: Args) -> Value:
    value = args.get(0) or UNKNOWN
    run.check.reveal(run, args.node, value)
    return value


@library.models("super")
def _super(run: Run, name: str, args: Args) -> Value:
    frame = run.frame
    owner = args.get(0) or (frame.function.owner if frame.function else None)
    receiver = args.get(1) or frame.receiver
    return Super(receiver, owner) if receiver and isinstance(owner, Class) else UNKNOWN


@library.models("type")
def _type(run: Run, name: str, args: Args) -> Value:
    first = args.get(0)
    return first.cls if isinstance(first, Instance) and first.cls and len(args.values) == 1 else UNKNOWN


@library.models("exec", "globals", "locals", "vars")
def _reflection(run: Run, name: str, args: Args) -> Value:
    """Any variable may be overridden, as by a script that reads its settings so."""
    if name == "vars":
        return placement.unknown_call(run, args, name)
    names = run.frame.scope.names
    for variable, value in list(names.items()):
        if isinstance(value, Const):
            run.heap.write(names, variable, NUMBER if containers.is_numeric(value) else Opaque(variable))
    return UNKNOWN


@library.models("getattr")
def _getattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute, default = plain(args.get(0) or UNKNOWN), constant(args.get(1)), args.get(2)
    if not isinstance(attribute, str) or not attribute.isidentifier():
        if isinstance(owner, Instance) and not isinstance(modules.home_of(owner), Symbol):
            placement.escape(run, owner)
        return Opaque("attribute()")
    value = attributes.load(run, owner, attribute, args.node)
    return joins.join(value, default) if default and isinstance(value, Opaque) else value


@library.models("setattr", "object.__setattr__")
def _setattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute, value = plain(args.get(0) or UNKNOWN), constant(args.get(1)), args.get(2) or UNKNOWN
    if isinstance(attribute, str):
        attributes.store(run, owner, attribute, value, args.node)
    elif isinstance(owner, Instance) and owner.is_module:
        modules.store_unnamed(run, owner, value)
    else:
        placement.unknown_call(run, args, name)
    return NONE


@library.models("hasattr")
def _hasattr(run: Run, name: str, args: Args) -> Value:
    owner, attribute = plain(args.get(0) or UNKNOWN), constant(args.get(1))
    if isinstance(owner, Tensor) and attribute in ("to", "cuda", "cpu", "detach", "device", "numpy"):
        return Const(True)
    return NUMBER


@library.models("isinstance", "torch.is_tensor")
def _isinstance(run: Run, name: str, args: Args) -> Value:
    value = args.get(0) or UNKNOWN
    kinds = Ref("torch.Tensor") if name == "torch.is_tensor" else args.get(1) or UNKNOWN
    if isinstance(value, Maybe) or (isinstance(value, Tensor) and value.where is None):
        return NUMBER
    choices = kinds.items.members if isinstance(kinds, Seq) else (kinds,)
    if isinstance(value, Opaque) and any(getattr(kind, "name", "") in _ARRAY_TYPES for kind in choices):
        value.is_mixed |= not value.is_proven and not run.frame.depth
    answers = [_is_a(value, kind) for kind in choices]
    return Const(True) if True in answers else NUMBER if None in answers or not answers else Const(False)


def _is_a(value: Value, kind: Value) -> bool | None:
    name = kind.name if isinstance(kind, Ref) else ""
    name = "torch.Tensor" if name == "typeddev.Tensor" else name
    layer = library.layer_name(name)
    is_closed = name in _SIMPLE_TYPES or bool(layer)
    if isinstance(value, (Tensor, Parameter)):
        return name == "torch.Tensor" if is_closed or name.startswith("typing.") else None
    if isinstance(value, Instance) and LOST not in value.attrs and PEERS not in value.attrs:
        if isinstance(kind, Class):
            return any(cls.node is kind.node for cls in value.cls.mro) if value.cls else False
        if value.cls and value.cls.has_unknown_base:
            return None
        if layer and value.is_module and value.kind != "Pretrained":
            return (
                True if layer in ("Module", value.kind) else None if layer[0] == "_" or layer in value.kind else False
            )
        return False if name in ("torch.Tensor", "numpy.ndarray", "str", "int", "float") else None
    if isinstance(value, Seq) and value.kind and is_closed:
        return name == value.kind
    if isinstance(value, Dict) and is_closed:
        return name == "dict"
    if value is ARRAY and is_closed:
        return name == "numpy.ndarray"
    if isinstance(value, Const) and is_closed:
        return name == type(value.value).__name__ or (name == "int" and isinstance(value.value, bool))
    return False if isinstance(value, (Number, Seq, Device)) and name in _ARRAY_TYPES else None
