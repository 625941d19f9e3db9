"""`torch.autograd`, `torch.func`, and torch's other functions over trees of tensors."""

from __future__ import annotations

from typeddev._checker.contracts import promises
from typeddev._checker.domain import lattice
from typeddev._checker.domain.annotations import ANY
from typeddev._checker.domain.devices import DeviceVariable, unknown
from typeddev._checker.domain.dimensions import ANY_RANK, BATCH
from typeddev._checker.domain.values import (
    FALSE,
    NONE,
    NUMBER,
    OTHER,
    TRUE,
    UNKNOWN,
    Args,
    Const,
    Dict,
    Function,
    Instance,
    Maybe,
    Method,
    Partial,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    constant,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import aliases, containers, effects, unseen
from typeddev._checker.pytorch import autograd, hooks, nn_layers, trees

MODELS = Models()
_OF_CONTEXTS = (
    "save_for_backward",
    "save_for_forward",
    "mark_dirty",
    "mark_non_differentiable",
    "set_materialize_grads",
)
_DERIVATIVES = ("grad", "grad_and_value", "jacrev", "jacfwd", "hessian")


@MODELS.functions("torch.autograd.graph.saved_tensors_hooks")
def _saving_hooks(run: Run, name: str, args: Args) -> Value | None:
    """Model hooks that pack what the backward pass needs. Each tensor must be unpacked onto its own device."""
    if not run.is_thorough:
        return None
    saved = Tensor(DeviceVariable("the saved tensor's device"), BATCH)
    restored: Value = saved
    for hook in (args.get(0, "pack_hook"), args.get(1, "unpack_hook")):
        restored = run.interpreter.call(run, hook or UNKNOWN, Args(args.node, [restored]))
    pair = (saved, as_tensor(restored) or Tensor(unknown()))
    require.presume_together(run, args.node, "A tensor that is saved on {0} is unpacked on {1}", pair)
    return OTHER


@MODELS.functions("torch.autograd.grad", "torch.autograd.backward")
def _gradients(run: Run, name: str, args: Args) -> Value | None:
    """Model `autograd.grad` and `backward`.

    Each gradient is beside its input, and each seed must be beside its output.
    """
    if args.more is not None or args.more_keywords:
        return None
    if name.endswith("backward"):
        seeds = args.get(1, "grad_tensors") or NONE
        autograd.check_gradients(run, args.node, f'"{name}"', args.get(0, "tensors") or NONE, seeds)
        return NONE
    outputs, inputs, seeds = (args.get(*each) or NONE for each in enumerate(("outputs", "inputs", "grad_outputs")))
    autograd.check_gradients(run, args.node, f'"{name}"', outputs, seeds)
    items = trees.as_tuple(inputs).items
    members: list[Value] = [each if isinstance(each, Tensor) else UNKNOWN for each in map(unwrap, items.members)]
    if (args.get(6, "allow_unused") or FALSE) is not FALSE:
        members = [Maybe(each) for each in members]
    return Seq(tuple(members), items.exact, "tuple") if isinstance(unwrap(inputs), (Tensor, Seq)) else UNKNOWN


def context_parameter(run: Run, function: Function, given: dict[str, Value]) -> dict[str, Value]:
    """Give the `ctx` of an annotated `autograd.Function`: a new one, or for `backward` what `forward` leaves."""
    cls = function.owner
    if not (cls and given and run.is_thorough and cls.derives_from("Function")):
        return {}
    if function.name == ("setup_context" if cls.find("setup_context") else "forward"):
        return {next(iter(given)): Instance(None, autograd.CONTEXT)}
    if function.name != "backward":
        return {}
    if (forward := cls.method("forward")) is None or not (info := run.symbols.info(forward)).has_contract:
        return {}
    parameters = info.outline.positional[not cls.find("setup_context") :]
    inputs = [promises.assume(run, info.annotations.get(each.arg, ANY), each.arg, each, None) for each in parameters]
    with run.muting():
        context, outputs = autograd.forward(run, cls, forward, Args(function.node, inputs))
    name, *seeds = given
    for output, seed in zip(trees.as_tuple(outputs).items.members, seeds, strict=False):
        if isinstance(unwrap(given[seed]), Tensor):
            message = f'"forward" returns a tensor on {{0}}, and its gradient "{seed}" is declared on {{1}}'
            require.presume_together(run, function.node, message, unseen.reached([output, given[seed]]))
    return {name: context}


@MODELS.methods(autograd.CONTEXT)
def _context_method(run: Run, context: Instance, name: str, args: Args) -> Value:
    if name.startswith("save_for"):
        saved = Seq((*args.values, *(args.more or ())), args.more is None, "tuple")
        run.heap.write(context.attrs, "saved_tensors", saved)
    return NONE


@MODELS.attributes(autograd.CONTEXT)
def _context_attribute(run: Run, context: Instance, name: str) -> Value:
    if name == "needs_input_grad":
        return Seq((NUMBER,), False, "tuple")
    return Method(context, name) if name in _OF_CONTEXTS else UNKNOWN


@MODELS.methods(autograd.HANDLE)
def _handle_method(run: Run, handle: Instance, name: str, args: Args) -> Value:
    if name == "remove" and not aliases.peers(handle):
        hooks.remove(run, handle)
    return NONE


@MODELS.functions("torch.vmap", "torch.func.vmap", *(f"torch.func.{name}" for name in _DERIVATIVES))
def _transform(run: Run, name: str, args: Args) -> Value | None:
    if not args.values or args.more is not None or args.more_keywords:
        return None
    verb = name.rpartition(".")[2]
    options = [] if verb == "vmap" else [args.get(1, "argnums") or Const(0), args.get(2, "has_aux") or FALSE]
    return Partial(Ref(f"<{verb}>"), Args(args.node, [args.values[0], *options]))


@MODELS.functions("<vmap>")
def _vectorised(run: Run, name: str, args: Args) -> Value:
    """Call a function under `vmap`.

    What looks 0-dim inside has a batch dimension, so it is never excused as a CPU scalar.
    """
    function, *values = args.values
    rows = [trees.map_tensors(each, lambda t: t if t.rank.is_scalar else t.shaped(ANY_RANK)) for each in values]
    return trees.map_tensors(run.interpreter.call(run, function, args.having(rows)), lambda t: t.shaped(BATCH))


@MODELS.functions(*(f"<{name}>" for name in _DERIVATIVES))
def _derivative(run: Run, name: str, args: Args) -> Value:
    function, argnums, has_aux, *values = args.values
    result = run.interpreter.call(run, function, args.having(values))

    def chosen(position: Value) -> Value:
        index = constant(position)
        return values[index] if isinstance(index, int) and 0 <= index < len(values) else UNKNOWN

    inputs = trees.map_tensors(trees.map_leaves(argnums, chosen), lambda t: t.shaped(t.rank))
    pair = trees.as_tuple(result).items
    if has_aux is not FALSE and not (has_aux is TRUE and pair.exact and len(pair.members) == 2):
        return UNKNOWN
    if name == "<grad_and_value>":
        return Seq((inputs, result), True, "tuple")
    output = pair.members[0] if has_aux is TRUE else result
    derivative = inputs if name == "<grad>" else _beside_all(run, args, f'"{name.strip("<>")}"', [inputs, output])
    return Seq((derivative, pair.members[1]), True, "tuple") if has_aux is TRUE else derivative


@MODELS.family(r"torch\.(autograd\.functional\.(jacobian|hessian|vjp|jvp|vhp|hvp)|func\.jvp)")
def _derivative_at(run: Run, name: str, args: Args) -> Value | None:
    function, inputs = args.get(0, "func"), args.get(1, "inputs") or args.get(None, "primals")
    if not function or not inputs:
        return None
    result = run.interpreter.call(run, function, hooks.spread(args, trees.as_tuple(inputs), NONE))
    return _beside_all(run, args, f'"{name}"', [result, *(each for each in args.all() if each is not function)])


@MODELS.functions("torch.func.vjp")
def _pull_back(run: Run, name: str, args: Args) -> Value | None:
    """Give the result, and the function that takes its seed to the gradients of the inputs."""
    if not args.values or args.keywords or args.more is not None or args.more_keywords:
        return None
    function, *inputs = args.values
    result = run.interpreter.call(run, function, Args(args.node, inputs))
    return Seq(
        (result, Partial(Ref("<vjp>"), Args(args.node, [result, Seq(tuple(inputs), True, "tuple")]))), True, "tuple"
    )


@MODELS.functions("<vjp>")
def _pulled_back(run: Run, name: str, args: Args) -> Value:
    result, inputs = args.values[:2]
    autograd.check_gradients(run, args.node, '"vjp"', result, args.get(2, "cotangents") or UNKNOWN)
    return trees.map_tensors(inputs, lambda t: t.shaped(t.rank))


def _beside_all(run: Run, args: Args, what: str, values: list[Value]) -> Value:
    """Give a tensor, or a tree of them, on the one device that some values are presumed to share."""
    tensors = list(unseen.reached(values))
    require.presume_together(run, args.node, what + " mixes {0} and {1}", tensors)
    home = _common(tensors)
    return Untyped("derivative", home.device, home.origin) if lattice.is_exact(home.device) else UNKNOWN


def _common(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len({tensor.device for tensor in tensors}) == 1 else Tensor(unknown())


@MODELS.functions("torch.func.functional_call", "torch.nn.utils.stateless.functional_call")
def _functional_call(run: Run, name: str, args: Args) -> Value | None:
    """Model `torch.func.functional_call`.

    The module runs where the given state is, and what that state lacks stays where it was.
    """
    module, state, inputs = unwrap(args.get(0, "module") or UNKNOWN), args.get(1), args.get(2, "args") or Seq(())
    if not state or not isinstance(module, Instance):
        return None
    run.interpreter.finish_init(run, module, force=run.is_thorough)
    tensors = list(unseen.reached([state, module]))
    require.presume_together(run, args.node, '"functional_call" mixes state on {0} and {1}', tensors)
    if len({tensor.device for tensor in tensors}) > 1:
        module = nn_layers.copy_of(run, module, args.node)
        if isinstance(module, Instance):
            effects.move(run, module, _common(list(unseen.reached([state]))))
    is_spread = isinstance(inputs, Seq) and inputs.kind != "list"
    given = hooks.spread(
        args, inputs if is_spread or not args.get(2, "args") else Seq((inputs,)), args.get(3, "kwargs") or NONE
    )
    return run.interpreter.call(run, module, given)


@MODELS.family(r"torch\.utils\._(cxx_)?pytree\.tree_map(_only)?")
def _tree_map(run: Run, name: str, args: Args) -> Value | None:
    kinds = args.values[:1] if name.endswith("only") else []
    if len(args.all()) != len(args.values) or len(args.values) != 2 + len(kinds):
        return None
    if kinds and getattr(kinds[0], "name", "") not in ("torch.Tensor", "typeddev.Tensor"):
        return None
    function, tree = args.values[-2:]

    def change(leaf: Value) -> Value:
        if isinstance(leaf, Instance) and not leaf.is_module:  # it may be a named tuple, or a registered container
            return unseen.call(run, args.having([function, leaf]), name)
        return leaf if kinds and not as_tensor(leaf) else run.interpreter.call(run, function, Args(args.node, [leaf]))

    return trees.map_leaves(tree, change)


@MODELS.family(r"torch\._foreach_\w+")
def _for_each(run: Run, name: str, args: Args) -> Value | None:
    """Model a `_foreach` operation, which works on its lists position by position."""
    lists = [each.items for each in map(unwrap, args.all()) if isinstance(each, Seq)]
    if not args.values or not isinstance(first := unwrap(args.values[0]), Seq) or args.more_keywords:
        return None
    others = [each for each in args.all() if not isinstance(unwrap(each), Seq)]
    is_aligned = all(each.exact for each in lists)
    rows = (
        zip(*(each.members for each in lists), strict=False) if is_aligned else [[m for e in lists for m in e.members]]
    )
    for row in rows if name != "torch._foreach_copy_" else ():
        require.presume_together(run, args.node, f'"{name}" mixes {{0}} and {{1}}', unseen.reached([*row, *others]))
    made = (Tensor(each.device, origin=each.origin) if (each := as_tensor(m)) else UNKNOWN for m in first.items.members)
    return Seq(tuple(made), first.items.exact, "tuple")


@MODELS.functions("torch.testing.assert_close")
def _assert_close(run: Run, name: str, args: Args) -> Value | None:
    return NONE if args.keywords.get("check_device") is FALSE else None


@MODELS.functions("torch.func.stack_module_state")
def _stacked_state(run: Run, name: str, args: Args) -> Value:
    tensors = list(unseen.reached(containers.pairwise(run.interpreter.iterate(run, args.get(0) or UNKNOWN, args.node))))
    require.presume_together(run, args.node, f'"{name}" mixes {{0}} and {{1}}', tensors)
    return Seq(tuple(Dict({}, (_common(tensors).shaped(BATCH),)) for _ in range(2)), True, "tuple")
