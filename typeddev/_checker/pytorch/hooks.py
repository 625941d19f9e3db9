"""A module's hooks, which are followed at each of its calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from typeddev._checker.domain import joins
from typeddev._checker.domain.values import (
    FALSE,
    NONE,
    TEXT,
    TRUE,
    UNKNOWN,
    Args,
    Bound,
    Const,
    Dict,
    Function,
    Instance,
    Maybe,
    Number,
    Opaque,
    Partial,
    Seq,
    Value,
    unwrap,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import containers, effects
from typeddev._checker.pytorch import autograd, trees

HOOKS = "<hooks>"  # a Seq of their handles
_BEFORE, _AFTER, _SEEDS = "register_forward_pre_hook", "register_forward_hook", "register_full_backward_pre_hook"
REGISTERING = (_BEFORE, _AFTER, _SEEDS, "register_full_backward_hook", "register_backward_hook")
_TAKES_KEYWORDS, _IS_KEPT, _IS_REPEATED = "<with kwargs>", "<kept>", "<repeated>"


def register(run: Run, module: Instance, method: str, args: Args) -> Value:
    """Give the handle, which holds the hook under the name of the method that registered it."""
    hook, earlier = args.get(0, "hook") or UNKNOWN, containers.members(unwrap(module.attrs.get(HOOKS, Seq(()))))
    for other in map(unwrap, earlier.members):
        if isinstance(other, Instance) and _are_alike(other.attrs.get(method, NONE), hook):
            run.heap.write(other.attrs, _IS_REPEATED, TRUE)  # so that a loop which registers it comes to rest
            return other
    handle = Instance(None, autograd.HANDLE)
    handle.attrs[method] = hook
    handle.attrs[_TAKES_KEYWORDS] = args.keywords.get("with_kwargs", FALSE)
    handle.attrs[_IS_KEPT] = FALSE if args.node is run.dropped else TRUE
    is_first = args.keywords.get("prepend") is TRUE
    handles = (handle, *earlier.members) if is_first else (*earlier.members, handle)
    run.heap.write(module.attrs, HOOKS, Seq(handles, earlier.exact, "tuple"))
    return handle


def _are_alike(a: Value, b: Value, depth: int = 0) -> bool:
    """Tell whether two hooks are the same code, and hold the same objects apart from names and numbers."""
    first: list[Value]
    if a is b:
        return True
    if isinstance(a, Function) and isinstance(b, Function) and a.node is b.node:
        scopes = [{} if a.scope is b.scope else each.scope.names for each in (a, b)]
        first, second = (
            [*names.values(), *(each.defaults or {}).values()] for names, each in zip(scopes, (a, b), strict=True)
        )
    elif isinstance(a, Bound) and isinstance(b, Bound):
        return a.function.node is b.function.node and a.receiver is b.receiver
    elif isinstance(a, Partial) and isinstance(b, Partial):
        first, second = ([each.function, *each.args.all()] for each in (a, b))
    else:
        return depth > 0 and all(isinstance(each, (Const, Number, Opaque)) or each is TEXT for each in (a, b))
    pairs = ((x, y) for x, y in zip(first, second, strict=True) if x is not a)
    return len(first) == len(second) and depth < 3 and all(_are_alike(x, y, depth + 1) for x, y in pairs)


def remove(run: Run, handle: Instance) -> None:
    for method in REGISTERING if _IS_REPEATED not in handle.attrs else ():
        if method in handle.attrs:
            run.heap.write(handle.attrs, method, NONE)


def around(run: Run, module: Instance, args: Args, forward: Callable[[Args], Value]) -> Value:
    """Call a module between its hooks, each of which may replace what it is shown."""
    held = module.attrs[HOOKS]
    listed = containers.members(unwrap(held))
    handles = [each for each in map(unwrap, listed.members) if isinstance(each, Instance)]
    if len(handles) < len(listed.members):
        effects.escape(run, module)
        return run.interpreter.call(run, UNKNOWN, args.having([module, *args.values]))
    is_sure = listed.exact and not isinstance(held, Maybe)

    def hooks(*methods: str) -> Iterator[tuple[Instance, Value]]:
        found = ((handle, handle.attrs.get(method, NONE)) for handle in handles for method in methods)
        return ((handle, hook) for handle, hook in found if hook is not NONE)

    def replace(handle: Instance, hook: Value, shown: list[Value], old: Value, wrap: bool = False) -> Value:
        with autograd.outside_signatures(run):
            new = run.interpreter.call(run, hook, Args(args.node, [module, *shown]))
        if new is NONE:
            return old
        is_replaced = is_sure and handle.attrs.get(_IS_KEPT) is FALSE and not isinstance(new, Maybe)
        new = trees.as_tuple(new) if wrap else unwrap(new)
        return new if is_replaced else joins.join(old, new)

    inputs: Value = Seq((*args.values, *(args.more or ())), args.more is None, "tuple")
    keywords: Value = containers.from_keywords(args)
    for handle, hook in hooks(_BEFORE):
        if handle.attrs.get(_TAKES_KEYWORDS) is FALSE:
            inputs = replace(handle, hook, [inputs], inputs, wrap=True)
        else:
            pair = containers.members(replace(handle, hook, [inputs, keywords], Seq((inputs, keywords), True, "tuple")))
            inputs, keywords = pair.members if pair.exact and len(pair.members) == 2 else (UNKNOWN, UNKNOWN)
        args = spread(args, inputs, keywords)
    result = forward(args)
    for handle, hook in hooks(_AFTER):
        named = [] if handle.attrs.get(_TAKES_KEYWORDS) is FALSE else [keywords]
        result = replace(handle, hook, [inputs, *named, result], result)
    for method in REGISTERING[2:]:
        for handle, hook in hooks(method):
            shown: list[Value] = [trees.as_tuple(result)] if method == _SEEDS else [inputs, trees.as_tuple(result)]
            autograd.check_gradients(run, args.node, "A backward hook", shown[0], replace(handle, hook, shown, NONE))
    return result


def spread(call: Args, values: Value, keywords: Value) -> Args:
    """Make the arguments of `f(*values, **keywords)`."""
    items, keywords = containers.members(unwrap(values)), unwrap(keywords)
    args = Args(call.node, list(items.members)) if items.exact else Args(call.node, [], None, items.members)
    if isinstance(keywords, Dict):
        args.keywords = {str(name): value for name, value in keywords.entries.known.items()}
    if keywords is not NONE and (not isinstance(keywords, Dict) or keywords.entries.rest):
        args.more_keywords, args.mappings = True, (keywords,)
    return args
