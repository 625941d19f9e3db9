"""Make a fresh object stand for one at any later time."""

from __future__ import annotations

from collections.abc import Collection

from typeddev._checker.contracts import fields, promises
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import CPU, ConcreteDevice, DeviceVariable, unknown
from typeddev._checker.domain.values import (
    DEFERRED_INIT,
    NONE,
    NUMBER,
    UNKNOWN,
    Array,
    Const,
    DeviceValue,
    Dict,
    Function,
    Instance,
    Number,
    Parameter,
    Partial,
    Seq,
    Tensor,
    Untyped,
    Value,
    constant,
    module_device,
    not_none,
    parts_of,
)
from typeddev._checker.engine.run import Run
from typeddev._checker.interpreter import module_uses
from typeddev._checker.objects import caches, containers, effects, module_tree, untyped
from typeddev._checker.source import syntax


def generalise(run: Run, instance: Instance, initialisers: Collection[str] = ()) -> dict[str, list[tuple[str, Value]]]:
    """Forget what later calls may change. `initialisers` are methods that have run already, as the constructor has.

    An attribute that one method alone assigns still has its first value when that method is first called: the result
    has those, by method.
    """
    cls = instance.cls
    assert cls
    initial: dict[str, list[tuple[str, Value]]] = {}
    for name, value in list(instance.attrs.items()):
        held = not_none(value)
        if not (isinstance(name, str) and name.isidentifier()) or isinstance(held, Parameter):
            continue
        for part in (held, *parts_of(held)):
            promises.bind_to_unknown(run, part)
        if isinstance(held, Untyped):
            held.owner = instance
            if held.name.endswith(")"):
                held.name = f"self.{name}"
        is_left_behind = isinstance(held, Tensor) and instance.is_module and isinstance(held.device, ConcreteDevice)
        is_known = is_left_behind or (getattr(held, "is_module", False) and value is held)
        if cls.is_annotated and not is_known and (declared := promises.field(run, instance, name)):
            if isinstance(declared, Tensor) and isinstance(held, Tensor) and held.rank.is_flat:
                is_fixed = not (_changers(cls, name, held) or cls.storers("*"))
                declared = declared.shaped(held.rank) if is_fixed else declared
            run.heap.write(instance.attrs, name, declared)  # every store is held to it
            continue
        if cls.is_annotated and isinstance(held, Instance) and not held.is_module:
            _generalise_held(run, cls, name, held)
        if isinstance(held, Instance) and held.is_module:
            if not instance.is_module and _may_be_moved(run, cls, name, held):
                effects.escape(run, held)
            continue
        if cls.is_annotated and instance.is_module and getattr(held, "is_module", False):
            continue  # torch lets only a module replace a module, and each store is held to the owner's device
        if module_tree.is_buffer(instance, name) and isinstance(held, Tensor):
            continue
        if cls.is_annotated and value is held and containers.is_numeric(held) and name not in cls.fields:
            run.heap.write(instance.attrs, name, NUMBER)  # as a type checker infers, and every store is held to
            run.heap.write(instance.attrs, ("number", name), NUMBER)
            continue
        if (
            isinstance(held, Array)
            and cls.is_annotated
            and not (cls.is_replaced_later(name) or cls.is_assigned_outside(name))
        ):
            continue  # only its items change
        changers = _changers(cls, name, held).difference(initialisers)
        if changers and (inferred := fields.inferred(run, instance, name)):
            run.heap.write(instance.attrs, name, inferred)
            continue
        is_movable = instance.is_module and not cls.moves_by_itself
        if (
            is_movable
            and len(changers) == 1
            and isinstance(held, Dict)
            and not (held.entries.known or held.entries.rest)
        ):
            cache_value = caches.of_attribute(name)
            cache_value.owner = instance
            if cls.is_annotated and "?" not in changers and not cls.is_replaced_later(name):
                caches.by_device(cache_value)
            run.heap.write(instance.attrs, name, cache_value)
        elif _is_placeholder(held):
            run.heap.write(instance.attrs, name, _vague(run, instance, name))
        elif _names_cpu(held) and not initialisers:  # a setting, which users may change together with the tensors
            setting = DeviceValue(unknown("is on a device that is a setting"))
            run.heap.write(instance.attrs, name, _vague(run, instance, name) if changers else setting)
        elif changers or isinstance(held, Const) or held is UNKNOWN:
            is_number = isinstance(held, Const) and isinstance(held.value, (int, float)) and not changers
            run.heap.write(instance.attrs, name, NUMBER if is_number else _vague(run, instance, name))
            if cls.is_annotated:
                _take_for_tensor(run, instance, name, held)
            if len(changers) == 1 and isinstance(held, Tensor):
                initial.setdefault(changers.pop(), []).append((name, value))
    is_built = not isinstance(instance.attrs.get(DEFERRED_INIT), Partial)  # else it is aged once it is
    for name in cls.attributes if cls.is_annotated and is_built else ():
        if name not in instance.attrs and cls.is_replaced_later(name):  # an earlier call may have assigned it
            run.heap.write(instance.attrs, name, _vague(run, instance, name))
            _take_for_tensor(run, instance, name, NONE)
    return initial


def _generalise_held(run: Run, owner: Class, holder: str, held: Instance) -> None:
    """Forget the attributes of a plain object, such as a cache, that its owner's methods or its own assign later."""
    for name, value in list(held.attrs.items()):
        is_open = held.cls is not None or held.kind == "Namespace"
        if not (is_open and isinstance(name, str)) or getattr(not_none(value), "is_module", False):
            continue
        is_stored = held.cls and held.cls.later_storers(name)
        if is_stored or any(name in method.assigned for method in owner.later_methods(name)):
            later = NUMBER if held.cls and containers.is_numeric(value) else Untyped(f"self.{holder}.{name}")
            run.heap.write(held.attrs, name, promises.field(run, held, name, plain_too=True) or later)


def generalise_parts(run: Run, module: Instance, skip: Instance | None = None) -> None:
    """Generalise the modules inside a module.

    In annotated code, a module on a declared device is as old as any, and so are its submodules.
    """
    if isinstance(module_device(module), DeviceVariable):
        for part in module_tree.descendants(module):
            if part.cls and part is not skip:
                generalise(run, part)


def _vague(run: Run, instance: Instance, name: str) -> Value:
    assert instance.cls
    declared = promises.field(run, instance, name, plain_too=True) if instance.cls.is_annotated else None
    value = declared or Untyped(f"self.{name}")
    if isinstance(value, Untyped):
        value.owner = instance
        untyped.note_keyword(value, name)
    return value


def _take_for_tensor(run: Run, instance: Instance, name: str, first: Value) -> None:
    """Let a test of a cache's device tell where the cache is."""
    assert instance.cls
    is_tested = any(name in each.devices_compared for each in instance.cls.later_methods(name))
    if is_tested and type(later := instance.attrs[name]) is Untyped and (first is NONE or isinstance(first, Tensor)):
        untyped.mark_as_tensor(later)
        later.device.extent = run.check.extent


def forget_constructor_variables(run: Run, instance: Instance) -> None:
    """Make each type variable that the constructor has, and its class lacks, stand for some one device."""
    assert instance.cls
    own = run.symbols.device_variable(instance.cls) if instance.is_module else None
    kept = {*instance.cls.variables, getattr(own, "name", "")}
    init = instance.cls.method("__init__")
    for name in (
        {n for each in run.symbols.info(init).annotations.values() for n in each.variables} - kept if init else ()
    ):
        some = unknown(f'is on the constructor\'s "{name}", which the class is not generic in')
        some.extent = run.check.extent
        effects.rename_variable(run, instance, name, some)


def _is_placeholder(value: Value) -> bool:
    """Tell whether a plain attribute's tensor holds no data, as with `torch.empty(0)`, so that nothing computes with
    it.
    """
    origin = value.origin if isinstance(value, Tensor) else None
    size = getattr(syntax.argument(origin.node, 0), "value", None) if origin else None
    return (
        origin is not None
        and bool(origin.plain_attribute)
        and syntax.last_name(origin.node) == "empty"
        and size in (0, 1)
    )


def _may_be_moved(run: Run, cls: Class, name: str, module: Instance) -> bool:
    """Tell whether a module that a plain object holds is put to any use but being called and trained."""
    if cls.is_annotated:
        uses = module_uses.Uses(run, module)
        members = (
            (each, member) for each in cls.mro for key, member in each.outline.members.items() if key != "__init__"
        )
        methods = (
            Function(member, each.scope, each) for each, member in members if isinstance(member, syntax.FUNCTIONS)
        )
        if any(uses.may_move(method, name) for method in methods):
            return True
    elif any(name in method.handed_on for method in cls.later_methods(name)):
        return True
    if any({"getattr", "vars"} & each.called for word in ("getattr", "vars") for each in cls.later_methods(word)):
        return True
    return bool(cls.storers("*")) or cls.is_assigned_outside(name)


def _names_cpu(value: Value) -> bool:
    return (isinstance(value, DeviceValue) and value.device is CPU) or constant(value) == "cpu"


def _changers(cls: Class, name: str, value: Value) -> set[str]:
    """Return the methods that may change an attribute after construction; "?" for code outside the class."""
    if isinstance(value, Number):
        return {"?"} if cls.later_storers(name) else set()
    changers = {method for method in cls.storers(name) if not cls.only_initialises(method)}
    is_altered = isinstance(value, (Seq, Dict, Instance)) and any(
        name in each.grown for each in cls.later_methods(name)
    )
    if isinstance(value, Seq) and value.kind == "list" and any(isinstance(m, Tensor) for m in value.items.members):
        is_altered = is_altered or name in cls.outline.shared
    if is_altered or cls.is_assigned_outside(name):
        changers.add("?")
    return changers
