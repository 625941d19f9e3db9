"""Calls of code that has no model and no signature, and is not followed. They fail closed, here and nowhere else."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from functools import partial

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    ALL_ON,
    ESCAPED,
    NONE,
    UNKNOWN,
    Args,
    Bound,
    Choice,
    Const,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Maybe,
    Method,
    Opaque,
    Partial,
    Ref,
    Seq,
    Tensor,
    Untyped,
    Value,
    as_tensor,
    cases,
    is_plain,
    module_device,
    parts_of,
    unwrap,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.obligations import Operand, Rule
from typeddev._checker.engine.run import Run
from typeddev._checker.objects import effects, module_tree, untyped
from typeddev._checker.source import syntax
from typeddev._checker.symbols import ordinary_types
from typeddev._rules.model import Role

MAX_DEPTH = 6
MODULE_CLASS = Ref("<class of modules>")  # anything that makes a module when it is called
_GIVES_NO_TENSOR = re.compile(
    r"(time|os|re|json|datetime|pathlib|statistics|argparse|logging)\..*|random\.(?!choice|sample|shuffle)[a-z]+"
    r"|ord|chr|input"
)
# Library code that only looks at its arguments, each by itself.
_ONLY_LOOKS = re.compile(
    r"\w+|(logging|warnings|os|json|time|re|pprint|pickle|wandb|tqdm|typing)\..*"
    r"|torch\.(save|is_.*|numel|(cuda|amp|backends)\..*)"
)
# Library code that may compute with its arguments, but moves none.
_MOVES_NOTHING = re.compile(
    r"(math|numpy|itertools|functools)\..*|torch\.(onnx|autograd|optim|testing|nn\.init|nn\.utils\.clip\w*)\..*"
)
_LOGS = frozenset({"debug", "info", "warning", "error", "format"})  # methods that only print their arguments
_STUB_IT = 'Give "{}" a device signature, in a stub if it is a library\'s, or put all that it is given on one device'


def call(run: Run, args: Args, name: str, receiver: Value = NONE) -> Untyped:
    """Allow for whatever unseen code may do with what it is given, and give its unknown result.

    It may compute with all the tensors that it can reach, call the functions, and move the modules.
    """
    _compute(run, args, name, receiver)
    for value in args.all():
        effects.escape(run, value)
    name = name.rpartition(".")[2]
    return untyped.fresh(run, args.node, f"{name}()", f'result of "{name}"')


def _compute(run: Run, args: Args, name: str, receiver: Value = NONE) -> None:
    given = reached([receiver, *args.all(), *args.mappings])
    require.presume_together(run, args.node, f'"{name}" mixes {{0}} and {{1}}', given, _STUB_IT.format(name))
    call_back(run, args)


def reached(values: Iterable[Value], depth: int = 0) -> Iterator[Tensor]:
    """Yield a tensor for each device that code which is given these values can reach."""
    for value in (unwrap(case) for each in values for case in cases(each)):
        if isinstance(value, Untyped) and (value.names_device or value.is_dtype):
            continue
        if tensor := as_tensor(value if depth < MAX_DEPTH else UNKNOWN):
            yield tensor
        elif isinstance(value, Instance) and value.is_module:
            yield from module_tree.own_tensors(value)
            yield from module_tree.homes_apart(value).values()
        elif isinstance(value, Method):
            yield from reached([value.receiver], depth + 1)
        else:
            is_open = (isinstance(value, Seq) and not value.items.exact) or (
                isinstance(value, Dict) and value.entries.rest
            )
            # A member that stands for several must meet itself too.
            yield from reached(dict.fromkeys(parts_of(value)), depth + 1)
            yield from reached(parts_of(value) if is_open and not depth else (), depth + 1)


def call_back(run: Run, args: Args) -> None:
    """Follow the checked code's functions among some arguments, as unseen code may call them with anything."""
    for value in args.all():
        if type(value) in (Untyped, Tensor, Const):  # the commonest arguments
            continue
        for callee in (value, *(parts_of(value) if isinstance(value, (Seq, Dict)) else ())):
            function = unwrap(callee)
            while isinstance(function, Partial):
                function = function.function
            if isinstance(function, (Choice, Function, Bound)):
                run.perhaps(partial(run.interpreter.call, run, callee, Args(args.node, [], None, (UNKNOWN,))))


def library_call(run: Run, name: str, args: Args) -> Value:
    """Call a library's function that has no model, no rule and no stub."""
    result: Untyped
    if name == MODULE_CLASS.name:
        return _new_module(run, args)
    spelled = f"{name.rpartition('.')[2]}()"
    if run.is_thorough and _gives_no_tensor(run, name, args):
        return Opaque(spelled)
    if _ONLY_LOOKS.fullmatch(name) or _GIVES_NO_TENSOR.fullmatch(name):
        call_back(run, args)
    elif _MOVES_NOTHING.fullmatch(name):
        _compute(run, args, name)
    else:
        result = call(run, args, name)
        untyped.follow(result, args)
        imports, file = run.symbols.names.imports, run.frame.scope.file
        result.is_module = file.imports_typeddev and ordinary_types.is_installed_module(imports, file, name)
        return result
    return (
        Opaque(spelled)
        if _GIVES_NO_TENSOR.fullmatch(name)
        else untyped.fresh(run, args.node, spelled, f'result of "{name}"')
    )


def _new_module(run: Run, args: Args) -> Untyped:
    """Make a module of unknown class, on the device that it is asked for, as torch's layers are."""
    name, asked = syntax.last_name(args.node), args.keywords.get("device")
    module = untyped.fresh(run, args.node, f"{name}()", f'result of "{name}"')
    module.is_module = True
    if isinstance(asked, DeviceValue) and not asked.is_kind:
        module.device = asked.device
    return module


def _gives_no_tensor(run: Run, name: str, args: Args) -> bool:
    """Tell whether the standard library is given nothing to hand back, or an installed package declares as much."""
    is_given_none = all(map(_is_plain_throughout, (*args.all(), *args.mappings)))
    if ordinary_types.gives_only_what_it_gets(name):
        return is_given_none
    if not ordinary_types.is_installed_plain(run.symbols.names.imports, run.frame.scope.file, name):
        return False
    call(run, args, name)
    return is_given_none or name.rpartition(".")[2].islower()  # an object may keep what it is given


def _is_plain_throughout(value: Value, depth: int = 0) -> bool:
    if isinstance(value, (Seq, Dict, Maybe)):
        return depth < MAX_DEPTH and all(_is_plain_throughout(part, depth + 1) for part in parts_of(value))
    return is_plain(value) or (isinstance(value, Ref) and ordinary_types.gives_only_what_it_gets(value.name))


def call_opaque(run: Run, receiver: Untyped, args: Args, name: str) -> Value:
    """Call something that holds no tensor, or its method. It can give back only what it is given."""
    is_untouched = untyped.HAS_UNKNOWN_KEYS not in receiver.parts
    if name in _LOGS or (is_untouched and next(reached([*args.all(), *args.mappings]), None) is None):
        call_back(run, args)
        return Opaque(f"{name}()")
    run.heap.write(receiver.parts, untyped.HAS_UNKNOWN_KEYS, UNKNOWN)
    return call(run, args, name)


def call_untyped(run: Run, callee: Untyped, args: Args, receiver: Value | None = None) -> Value:
    """Call a module or a function that the code's users supply, or a method of an untyped `receiver`."""
    if type(callee) is Opaque:
        return call_opaque(run, callee, args, callee.name)
    owner = callee.owner
    if (whole := module_tree.whole_of(callee)) and not callee.is_module:
        receiver = whole  # it is a layer or a method of a library's model
    has_signature = callee.is_module or (ALL_ON in callee.parts and untyped.IS_ATTRIBUTE not in callee.parts)
    result = _call_module(run, callee, args) if has_signature else call(run, args, callee.name, receiver or callee)
    if whole and not args.all():  # it may give one of the model's layers
        result.parts[untyped.WHOLE_MODULE] = whole
    if owner and owner.cls and owner.cls.has_unknown_base:
        effects.escape(run, owner)
    is_placed = lattice.is_placed(callee.device) or (
        lattice.may_be_gpu(callee.device) and (callee.is_tensor or callee.is_module)
    )
    is_module = callee.is_module or is_placed or (owner is not None and owner.is_module)
    if result.device is not callee.device:
        untyped.follow(result, args, callee.device if is_placed else None, by_module=is_module)
    if is_module:
        _check_inputs(run, callee, args, is_placed)
    return result


def _call_module(run: Run, module: Untyped, args: Args) -> Untyped:
    """Call a module by the default signature: it takes tensors on its own device, and returns tensors there."""
    home = Tensor(module.device, BATCH, module.origin)
    if ESCAPED in module.parts:
        home = Tensor(unknown("belongs to a module that was handed to code which may move it"), BATCH)
    message = f'"{module.name}" is on {{0}}, and its input on {{1}}'
    require.presume_together(run, args.node, message, itertools.chain([home], reached([*args.all(), *args.mappings])))
    call_back(run, args)
    name = module.name.rpartition(".")[2]
    if lattice.must_be_same(home.device, home.device):
        origin = run.origin(args.node, f'is the result of "{name}" at {{place}}')
        return untyped.all_on(f"{name}()", home.at(home.device, origin))
    return untyped.fresh(run, args.node, f"{name}()", f'result of "{name}"')


def _check_inputs(run: Run, callee: Untyped, args: Args, is_placed: bool) -> None:
    """Hold the tensors that a module is given to its device. That is shown only if the code itself moved the module."""
    home = module_device(callee.owner) if callee.owner else None
    if home and getattr(callee.device, "stays_behind", None):
        message = "A module on {0} is called by one on {1}"
        require.same_device(run, args.node, message, Tensor(callee.device, BATCH), Tensor(home, BATCH), is_unseen=True)
    if is_placed or not home:
        home = callee.device
    for device in lattice.inferred(home):
        device.holds_tensor = True
    is_moved = is_placed and callee.origin is not None and not callee.used_as_tensor
    for position, value in enumerate(args.all()):
        if isinstance(tensor := unwrap(value), Tensor) and tensor.device is not home:
            operands = [Operand(Role.SAME, Tensor(home, BATCH)), Operand(Role.CPU_SCALAR, tensor)]
            message = f'"{callee.name}" is on {{0}}, and its input on {{1}}'
            require.record(run, Rule.MEET, args.node, message, operands, is_unseen=bool(position) or not is_moved)
