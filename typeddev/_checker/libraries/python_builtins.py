"""Python's built-in functions, and the library functions that behave like them."""

from __future__ import annotations

import ast

from typeddev._checker.contracts import promises
from typeddev._checker.domain import joins
from typeddev._checker.domain.devices import Evidence, InferredDevice
from typeddev._checker.domain.values import (
    NONE,
    NUMBER,
    TEXT,
    UNKNOWN,
    Args,
    Const,
    DeviceValue,
    Instance,
    Items,
    Listed,
    Number,
    Opaque,
    Seq,
    Shape,
    Slice,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import calls, iteration, loops, operators
from typeddev._checker.objects import containers, hints, unseen, untyped
from typeddev._checker.source.syntax import Located
from typeddev._rules.model import Role

MODELS = Models()
MAX_RANGE = 4


def _first(run: Run, args: Args) -> Items:
    return iteration.iterate(run, args.values[0], args.node) if args.values else Items(args.more or (), not args.more)


@MODELS.functions("int", "float", "bool", "round", "divmod", "hash", "id", "callable", "issubclass", "any", "all")
@MODELS.family(r"math\.\w+|random\.(random|randint|uniform)")
def _number(run: Run, name: str, args: Args) -> Value:
    first = args.get(0)
    if name == "math.prod" and containers.tensors_in(args.all()):
        return _fold(run, args, ast.Mult())
    if name == "divmod" and containers.tensors_in(args.all()):
        return unseen.call(run, args, name)
    return first if name == "int" and isinstance(first, Number) else NUMBER


@MODELS.functions("str", "repr", "format")
def _text(run: Run, name: str, args: Args) -> Value:
    first = unwrap(args.get(0) or NONE)
    if isinstance(first, Const) and name == "str":
        return Const(str(first.value))
    if isinstance(first, Untyped) and first.names_device:
        return DeviceValue(first.device)
    return first if isinstance(first, DeviceValue) or (isinstance(first, Number) and first.gpu) else TEXT


@MODELS.functions("len")
def _len(run: Run, name: str, args: Args) -> Value:
    first = unwrap(args.get(0) or NONE)
    return Const(len(first.items.members)) if isinstance(first, Seq) and first.items.exact else NUMBER


@MODELS.functions("slice")
def _slice(run: Run, name: str, args: Args) -> Value:
    return Slice((UNKNOWN, UNKNOWN, UNKNOWN))


@MODELS.functions("range", "tqdm.trange")
def _range(run: Run, name: str, args: Args) -> Value:
    bounds = [bound for value in args.values if type(bound := constant(value)) is int]
    if bounds and len(bounds) == len(args.values) <= 3 and bounds[2:] != [0] and args.more is None:
        numbers = range(*bounds)[: MAX_RANGE + 1]
        if len(numbers) <= MAX_RANGE:
            return Seq(tuple(map(Const, numbers)), True, "")
    return Seq((_counter(),), False, "")


def _counter() -> Number:
    return Number(InferredDevice("the GPU of this turn of the loop", Evidence.PICKED, holds_tensor=True))


@MODELS.functions(
    "list", "tuple", "set", "frozenset", "sorted", "reversed", "iter", "collections.deque", "itertools.cycle"
)
@MODELS.family(r"tqdm(\.\w+)*\.tqdm|itertools\.islice|rich\.progress\.track|torch\.Size")
def _sequence(run: Run, name: str, args: Args) -> Value:
    first = unwrap(args.get(0) or NONE)
    if isinstance(first, Shape) or (isinstance(first, Instance) and first.kind == "DataLoader" and name != "list"):
        return first
    if first is NONE and "tqdm" in name:
        return UNKNOWN if "iterable" in args.keywords else Opaque("tqdm()")
    items, kind = _first(run, args), "tuple" if name in ("tuple", "torch.Size") else "list" if name == "list" else ""
    keys = _applied(run, args.keywords.get("key"), items, args.node) or items.members
    if name == "sorted":
        containers.compare(run, args.node, '"sorted"', keys * (1 if items.exact else 2))
    if items.exact and (name in ("list", "tuple", "iter", "reversed", "torch.Size") or "tqdm" in name):
        return Seq(items.members[:: -1 if name == "reversed" else 1], name != "iter" or len(items.members) < 2, kind)
    if name == "itertools.islice" and any(isinstance(member, Instance) for member in items.members):
        return Seq((containers.any_member(items.members),), False, kind)  # a loop over it does not reach them all
    return Seq(joins.union(items.members), False, kind)


@MODELS.functions("next")
def _next(run: Run, name: str, args: Args) -> Value:
    members = _first(run, args).members
    is_parameters = members and isinstance(members[0], Listed)
    default = [each for each in args.values[1:] if each is not NONE or run.is_thorough]
    return members[0] if is_parameters else joins.join_all([*members, *default])


@MODELS.functions("enumerate")
def _enumerate(run: Run, name: str, args: Args) -> Value:
    items, start = _first(run, args), constant(args.get(1, "start") or Const(0))
    if items.exact and isinstance(start, int) and len(items.members) <= loops.MAX_UNROLLED:
        return Seq(tuple(Seq((Const(i), m), True, "tuple") for i, m in enumerate(items.members, start)), True, "")
    counter = _counter()
    return Seq(tuple(Seq((counter, member), True, "tuple") for member in joins.union(items.members)), False, "")


@MODELS.functions("zip")
def _zip(run: Run, name: str, args: Args) -> Value:
    if args.more is not None:  # a transposition
        rows = [iteration.iterate(run, row, args.node) for row in args.all()]
        if len(rows) == 1 and rows[0].exact:
            return Seq(tuple(Seq((member,), False, "tuple") for member in rows[0].members), True, "")
        members = [member for row in rows for member in row.members]
        is_followed = run.is_thorough and all(isinstance(unwrap(member), Tensor) for member in members)
        return Seq((Seq((joins.join_all(members),), False, "tuple"),), False, "") if is_followed else UNKNOWN
    columns = [iteration.iterate(run, value, args.node) for value in args.values]
    if all(column.exact for column in columns):
        return Seq(tuple(Seq(row, True, "tuple") for row in zip(*(c.members for c in columns), strict=False)), True, "")
    return Seq((Seq(tuple(containers.any_member(column.members) for column in columns), True, "tuple"),), False, "")


@MODELS.functions("map")
def _map(run: Run, name: str, args: Args) -> Value:
    if len(args.values) < 2 or args.more is not None:
        return unseen.call(run, args, name)
    if len(args.values) == 2:
        items = iteration.iterate(run, args.values[1], args.node)
        return Seq(_applied(run, args.values[0], items, args.node), items.exact, "")
    rows, results = containers.members(_zip(run, name, args.having(args.values[1:]))), list[Value]()

    def apply(row: Value) -> None:
        results.append(calls.call(run, args.values[0], Args(args.node, list(containers.members(row).members))))

    loops.for_each(run, args.node, rows, apply)
    return Seq(tuple(results), rows.exact, "")


def _applied(run: Run, function: Value | None, items: Items, node: Located) -> tuple[Value, ...]:
    results: list[Value] = []
    if function and function is not NONE:
        loops.for_each(run, node, items, lambda member: results.append(calls.call(run, function, Args(node, [member]))))
    return tuple(results)


@MODELS.functions("filter", "itertools.filterfalse", "itertools.takewhile", "itertools.dropwhile")
def _filter(run: Run, name: str, args: Args) -> Value:
    items = iteration.iterate(run, args.get(1) or UNKNOWN, args.node)
    _applied(run, args.get(0), items, args.node)
    return Seq((containers.any_member(items.members),), False, "")


@MODELS.functions("sum")
def _sum(run: Run, name: str, args: Args) -> Value:
    return _fold(run, args, ast.Add())


def _fold(run: Run, args: Args, operator: ast.operator) -> Value:
    total = start = args.get(1, "start") or NUMBER
    items = _first(run, args)
    for member in containers.pairwise(items):
        total = operators.binary(run, args.node, operator, total, member)
    if (
        isinstance(total, Tensor)
        and not items.exact
        and (containers.is_numeric(start) or untyped.may_be_no_tensor(start))
    ):
        return total.shaped(total.rank._replace(may_be_number=True))  # there may be no items
    return total


@MODELS.functions("min", "max", "abs")
def _extreme(run: Run, name: str, args: Args) -> Value:
    items = Items(tuple(args.values), True) if len(args.values) > 1 or name == "abs" else _first(run, args)
    choices = items.members
    keys = _applied(run, args.keywords.get("key"), Items(choices, True), args.node) or choices
    choices += tuple(filter(None, [args.keywords.get("default")]))
    compared = [Operand(Role.CPU_SCALAR, held) for held in map(unwrap, keys) if isinstance(held, Tensor)]
    if len(compared) > 1:
        require.common_device(run, args.node, f'"{name}"', compared)
    if len(compared) < len(keys) or not items.exact:
        containers.compare(run, args.node, f'"{name}"', keys * (1 if items.exact else 2))
    if choices and all(isinstance(unwrap(choice), Tensor) for choice in choices):
        return joins.join_all(choices)
    if name == "abs" and choices and not containers.is_numeric(choices[0]):
        return choices[0]
    if any(map(as_tensor, choices)) or (run.is_thorough and not any(map(containers.is_numeric, choices))):
        return joins.join_all(choices)
    return NUMBER if any(containers.is_numeric(choice) for choice in choices) else UNKNOWN


@MODELS.functions("dict", "collections.OrderedDict")
def _dict(run: Run, name: str, args: Args) -> Value:
    return containers.as_dict(run, args)


@MODELS.functions("types.SimpleNamespace", "argparse.Namespace")
def _namespace(run: Run, name: str, args: Args) -> Value:
    namespace = Instance(None, "Namespace")
    namespace.attrs.update(args.keywords)
    return namespace


@MODELS.functions("typing.cast")
def _cast(run: Run, name: str, args: Args) -> Value:
    value, call = args.get(1) or UNKNOWN, args.node
    annotation = (
        run.symbols.annotation(call.args[0], run.frame.scope) if isinstance(call, ast.Call) and call.args else None
    )
    return (
        promises.assume(run, annotation, "cast", call, {} if run.frame.depth else None)
        if annotation and annotation.is_contract
        else value
    )


@MODELS.functions("reveal_type", "typing.reveal_type")
def _reveal(run: Run, name: str, args: Args) -> Value:
    value = args.get(0) or UNKNOWN
    hints.reveal(run, args.node, value)
    return value
