"""The parts of Python's standard library that carry tensors around."""

from __future__ import annotations

import ast
import itertools

from typeddev._checker.contracts import records, stores
from typeddev._checker.domain import joins
from typeddev._checker.domain.values import (
    NONE,
    NUMBER,
    OTHER,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Function,
    Instance,
    Items,
    Opaque,
    Partial,
    Ref,
    Seq,
    Tensor,
    Value,
    constant,
    is_plain,
    unwrap,
)
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import calls, contexts, iteration, operators, subscripts
from typeddev._checker.objects import containers, unseen

MODELS = Models()
_OPERATORS = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "truediv": ast.Div,
    "floordiv": ast.FloorDiv,
    "mod": ast.Mod,
    "matmul": ast.MatMult,
    "pow": ast.Pow,
    "and_": ast.BitAnd,
    "or_": ast.BitOr,
    "xor": ast.BitXor,
    "eq": ast.Eq,
    "ne": ast.NotEq,
    "lt": ast.Lt,
    "le": ast.LtE,
    "gt": ast.Gt,
    "ge": ast.GtE,
}


def _any_item(run: Run, args: Args, iterable: Value | None) -> Value:
    return containers.any_member(iteration.iterate(run, iterable or UNKNOWN, args.node).members)


def _stream(*members: Value) -> Seq:
    return Seq(members, False, "")


@MODELS.functions("collections.defaultdict")
def _defaultdict(run: Run, name: str, args: Args) -> Value:
    factory = args.get(0)
    made = factory.name if isinstance(factory, Ref) else ""
    if isinstance(factory, Function) and isinstance(body := factory.node.body, ast.List) and not body.elts:
        made = "list"  # `lambda: []`
    if run.is_thorough and len(args.all()) == 1 and made in ("int", "float", "list", "collections.deque"):
        mapping = Dict({}, (NUMBER,) if made in ("int", "float") else (), True)
        mapping.cell[containers.MAKES_LISTS] = NONE
        return mapping
    if run.is_thorough and len(args.all()) == 1 and isinstance(factory, Function):
        default = run.perhaps(lambda: calls.call(run, factory, Args(args.node, [])))
        return Dict({}, (default if isinstance(default, Tensor) or is_plain(default) else UNKNOWN,), True)
    unseen.call_back(run, args)
    return Dict({}, (Seq((UNKNOWN,), False) if made == "list" and not run.is_program else UNKNOWN,))


@MODELS.functions("dict.fromkeys")
def _from_keys(run: Run, name: str, args: Args) -> Value:
    return Dict({}, (args.get(1) or NONE,), is_plain(_any_item(run, args, args.get(0))))


@MODELS.functions("collections.namedtuple")
def _named_tuple(run: Run, name: str, args: Args) -> Value | None:
    listed = args.get(1) or UNKNOWN
    given = listed.items.members if isinstance(listed, Seq) and listed.items.exact else (listed,)
    if args.keywords or not all(isinstance(constant(each), str) for each in given):
        return None
    fields = " ".join(str(constant(each)) for each in given).replace(",", " ")
    return Partial(Ref(f"{name}.__call__"), Args(args.node, [Const(fields)]))


@MODELS.functions("collections.namedtuple.__call__")
def _row(run: Run, name: str, args: Args) -> Value | None:
    fields = tuple(str(constant(args.get(0))).split())
    given = [value for position, field in enumerate(fields, 1) if (value := args.get(position, field))]
    return Seq(tuple(given), True, "tuple", fields) if len(given) == len(fields) else None


@MODELS.functions("collections.Counter")
def _counter(run: Run, name: str, args: Args) -> Value | None:
    if not args.all() or (
        not args.keywords and not isinstance(args.get(0), Dict) and is_plain(_any_item(run, args, args.get(0)))
    ):
        return Opaque("Counter()")
    return None


@MODELS.functions("itertools.chain")
def _chain(run: Run, name: str, args: Args) -> Value:
    members = [member for value in args.all() for member in iteration.iterate(run, value, args.node).members]
    return Seq(joins.union(members), False, "")


@MODELS.functions("itertools.chain.from_iterable")
def _flatten(run: Run, name: str, args: Args) -> Value:
    return _chain(run, name, Args(args.node, list(iteration.iterate(run, args.get(0) or UNKNOWN, args.node).members)))


@MODELS.functions("itertools.repeat", "itertools.count")
def _repeat(run: Run, name: str, args: Args) -> Value | None:
    if name == "itertools.count":
        return _stream(NUMBER) if all(map(is_plain, args.all())) else None
    return _stream(args.get(0, "object") or UNKNOWN)


@MODELS.functions("itertools.product", "itertools.zip_longest")
def _product(run: Run, name: str, args: Args) -> Value:
    row = [_any_item(run, args, each) for each in (*args.values, *(args.more or ()))]
    if name == "itertools.zip_longest":
        row = [joins.join(each, args.keywords.get("fillvalue", NONE)) for each in row]
    return _stream(Seq(tuple(row), args.more is None and "repeat" not in args.keywords, "tuple"))


@MODELS.functions("itertools.pairwise", "itertools.combinations", "itertools.permutations", "itertools.batched")
def _groups(run: Run, name: str, args: Args) -> Value:
    return _stream(Seq((_any_item(run, args, args.get(0)),), False, "tuple"))


@MODELS.functions("itertools.compress", "itertools.tee")
def _copies(run: Run, name: str, args: Args) -> Value:
    items = _stream(_any_item(run, args, args.get(0, "data")))
    return Seq((items,), False, "tuple") if name == "itertools.tee" else items


@MODELS.functions("itertools.groupby")
def _group_by(run: Run, name: str, args: Args) -> Value:
    item, function = _any_item(run, args, args.get(0, "iterable")), args.get(1, "key") or NONE
    key = item if function is NONE else run.perhaps(lambda: calls.call(run, function, Args(args.node, [item])))
    containers.compare(run, args.node, '"groupby"', [key, key])
    return _stream(Seq((key, _stream(item)), True, "tuple"))


@MODELS.functions("itertools.starmap")
def _starmap(run: Run, name: str, args: Args) -> Value | None:
    row = iteration.iterate(run, _any_item(run, args, args.get(1)), args.node)
    given = Args(args.node, list(row.members)) if row.exact else Args(args.node, [], None, row.members)
    return _stream(run.perhaps(lambda: calls.call(run, args.get(0) or UNKNOWN, given)))


@MODELS.functions("itertools.accumulate")
def _accumulate(run: Run, name: str, args: Args) -> Value:
    function, initial = args.get(1, "func") or Ref("operator.add"), filter(None, [args.keywords.get("initial")])
    return _stream(
        _reduce(run, name, Args(args.node, [function, _stream(_any_item(run, args, args.get(0))), *initial]))
    )


@MODELS.functions("random.choice", "random.sample", "random.choices", "random.shuffle")
def _draw(run: Run, name: str, args: Args) -> Value | None:
    population = unwrap(args.get(0, "population") or UNKNOWN)
    if not isinstance(population, Seq):
        return None
    member = containers.any_member(population.items.members)
    if name == "random.shuffle":
        return containers.sequence_method(run, population, "reverse", Args(args.node, []))
    return member if name == "random.choice" else Seq((member,), False)


@MODELS.functions("heapq.heappush", "heapq.heappop", "heapq.heappushpop", "heapq.heapreplace", "heapq.heapify")
def _heap(run: Run, name: str, args: Args) -> Value | None:
    heap = unwrap(args.get(0) or UNKNOWN)
    if not isinstance(heap, Seq):
        return None
    added = [stores.check_item(run, heap, OTHER, each, args.node) for each in args.values[1:]]
    members = joins.union([*heap.items.members, *added])
    containers.write(run, heap, Items(members, False))
    columns = [each.items.members if isinstance(each, Seq) else (each,) for each in members]
    for column in itertools.zip_longest(*columns, fillvalue=NONE):  # tuples are compared part by part
        containers.compare(run, args.node, f'"{name}"', column * 2)
    return containers.any_member(members)


@MODELS.functions("heapq.nsmallest", "heapq.nlargest")
def _best(run: Run, name: str, args: Args) -> Value:
    key = {"key": args.get(2, "key") or NONE}
    ranked = calls.call(run, Ref("sorted"), Args(args.node, [args.get(1, "iterable") or UNKNOWN], key))
    return Seq(containers.members(ranked).members, False)


@MODELS.functions("contextlib.ExitStack", "contextlib.AsyncExitStack")
def _exit_stack(run: Run, name: str, args: Args) -> Value:
    return Instance(None, "ExitStack")


@MODELS.methods("ExitStack")
def _enter_context(run: Run, stack: Instance, name: str, args: Args) -> Value | None:
    return contexts.enter_until_later(run, args) if name in ("enter_context", "enter_async_context") else None


@MODELS.functions("functools.partial")
def _partial(run: Run, name: str, args: Args) -> Value:
    return Partial(args.values[0], args.having(args.values[1:])) if args.values else UNKNOWN


@MODELS.functions("functools.reduce")
def _reduce(run: Run, name: str, args: Args) -> Value:
    items = iteration.iterate(run, args.get(1) or UNKNOWN, args.node)
    total, *rest = [*args.values[2:], *items.members * (1 if items.exact else 3)] or [UNKNOWN]
    for member in rest:
        step = calls.call(run, args.get(0) or UNKNOWN, Args(args.node, [total, member]))
        total = step if items.exact else joins.join(total, step)
    return total


@MODELS.functions("dataclasses.replace", "copy.replace", "attrs.evolve", "attr.evolve")
def _replace(run: Run, name: str, args: Args) -> Value:
    record = unwrap(args.get(0) or UNKNOWN)
    if isinstance(record, Instance) and record.cls and record.cls.is_record:
        return records.replaced(run, record, args)
    return unseen.call(run, args, name)


@MODELS.family(rf"operator\.({'|'.join(_OPERATORS)})|pow")
def _operator(run: Run, name: str, args: Args) -> Value:
    kind = _OPERATORS[name.removeprefix("operator.")]
    return operators.binary(run, args.node, kind(), args.get(0) or UNKNOWN, args.get(1) or UNKNOWN)


@MODELS.functions("operator.itemgetter", "operator.attrgetter")
def _getter(run: Run, name: str, args: Args) -> Value | None:
    is_simple = all(isinstance(key, Const) and "." not in str(key.value) for key in args.all())
    return Partial(Ref(f"{name}.__call__"), args) if is_simple and args.values else None


@MODELS.functions("operator.itemgetter.__call__", "operator.attrgetter.__call__")
def _get(run: Run, name: str, args: Args) -> Value:
    *keys, owner = args.values
    node = ast.copy_location(ast.Subscript(ast.Constant(None), ast.Constant(None), ast.Load()), args.node)
    found = [
        subscripts.load(run, node, owner, key)
        if "itemgetter" in name
        else run.interpreter.load(run, owner, str(constant(key)), node)
        for key in keys
    ]
    return found[0] if len(found) == 1 else Seq(tuple(found), True, "tuple")


@MODELS.functions("dataclasses.asdict", "dataclasses.astuple", "dataclasses.fields")
def _fields(run: Run, name: str, args: Args) -> Value | None:
    record = unwrap(args.get(0) or UNKNOWN)
    if not (isinstance(record, Instance) and record.cls and record.cls.is_record) or args.keywords:
        return None
    if name == "dataclasses.fields":
        described = [Instance(None, "Namespace") for _ in record.cls.fields]
        for field, own_name in zip(described, record.cls.fields, strict=True):
            field.attrs["name"] = Const(own_name)
        return Seq(tuple(described), True, "tuple")
    held: dict[object, Value] = {each: run.interpreter.load(run, record, each, args.node) for each in record.cls.fields}
    if any(isinstance(unwrap(each), Instance) for each in held.values()):  # a record inside is converted too
        return None
    return Dict(held) if name == "dataclasses.asdict" else Seq(tuple(held.values()), True, "tuple")


@MODELS.functions("asyncio.gather")
def _gather(run: Run, name: str, args: Args) -> Value:
    """Model `asyncio.gather`. A coroutine is followed when it is made, so it already stands for its result."""
    return Seq((*args.values, *(args.more or ())), args.more is None)


@MODELS.functions("asyncio.run", "asyncio.create_task", "asyncio.wait_for", "concurrent.futures.as_completed")
def _awaited(run: Run, name: str, args: Args) -> Value | None:
    return _stream(_any_item(run, args, args.get(0))) if name.endswith("as_completed") else args.get(0)


@MODELS.functions("concurrent.futures.ThreadPoolExecutor")
def _executor(run: Run, name: str, args: Args) -> Value | None:
    return Instance(None, "Executor") if all(map(is_plain, args.all())) else None


@MODELS.methods("Executor", "Future")
def _submit(run: Run, receiver: Instance, name: str, args: Args) -> Value | None:
    if name == "submit" and args.values:
        future = Instance(None, "Future")
        future.attrs["<result>"] = run.perhaps(lambda: calls.call(run, args.values[0], args.having(args.values[1:])))
        return future
    if name == "map":
        return calls.call(run, Ref("map"), args)
    return NONE if name == "shutdown" else receiver.attrs.get("<result>") if name == "result" else None
