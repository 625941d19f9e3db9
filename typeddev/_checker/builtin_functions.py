"""Python's built-in functions, and the few of its standard library that carry tensors around."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from typeddev._checker import (
    calls,
    containers,
    contracts,
    joins,
    library,
    loops,
    operators,
    placement,
)
from typeddev._checker.devices import Symbol
from typeddev._checker.values import (
    NONE,
    NUMBER,
    TEXT,
    UNKNOWN,
    Args,
    Const,
    Device,
    Dict,
    Instance,
    Items,
    Number,
    Partial,
    Ref,
    Seq,
    Shape,
    Value,
    constant,
    plain,
)

if TYPE_CHECKING:
    from typeddev._checker.run import Run

MAX_RANGE = 4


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
