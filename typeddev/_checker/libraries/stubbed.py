"""Libraries that have no model here, but a device stub. docs/stubs.md says what a stub means."""

from __future__ import annotations

from typeddev._checker.domain.annotations import ANY, Annotation, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import Evidence, unknown
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import (
    ESCAPED,
    FALSE,
    MAY_ALIAS,
    MEMBERS,
    NONE,
    STUB,
    TEXT,
    UNKNOWN,
    Args,
    DeviceValue,
    Function,
    Instance,
    Items,
    Method,
    Ref,
    Seq,
    Tensor,
    Value,
    module_device,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_calls, stub_objects
from typeddev._checker.libraries.stub_objects import Binding
from typeddev._checker.objects import containers, effects, unseen, untyped
from typeddev._checker.pytorch import moves, nn_layers, nn_module
from typeddev._checker.source.syntax import Located
from typeddev._checker.symbols import stubs
from typeddev._checker.symbols.stubs import Variable

MODELS = Models()


@MODELS.examples(".+")
def _object_on(run: Run, name: str, home: Tensor) -> Value | None:
    declaration = run.symbols.stubs.find(run.frame.scope.file, name)
    cls = declaration.value if declaration and not declaration.attributes else None
    return stub_objects.make(cls, [home] * len(cls.variables)) if isinstance(cls, Class) and cls.variables else None


@MODELS.family(r".*")
def call(run: Run, name: str, args: Args) -> Value:
    declaration = run.symbols.stubs.find(run.frame.scope.file, name)
    if declaration and (usual := stubs.usual_name(name)) != name:
        return run.interpreter.call(run, Ref(usual), args)
    if declaration is None:
        return unseen.library_call(run, name, args)
    declared, attributes = declaration
    short = name.replace("numpy.", "np.") if name.startswith("numpy.") else name.rpartition(".")[2]
    if isinstance(declared, Variable):
        callee = stub_objects.described(run, declared.annotation, Binding({}, {}), short)
        if isinstance(callee, Instance) and not attributes:
            return _method(run, callee, "__call__", args, short)
        for attribute in attributes:
            callee = run.interpreter.load(run, callee, attribute, args.node)
        return run.interpreter.call(run, callee, args)
    if not attributes:
        if isinstance(declared, Class):
            return _construct(run, declared, args)
        return stub_calls.call(run, declared, args, None, short)
    method = declared.method(attributes[0]) if isinstance(declared, Class) and len(attributes) == 1 else None
    if method and run.symbols.info(method).binding in ("class", "static"):
        return stub_calls.call(run, method, args, None, short)
    return unseen.library_call(run, name, args)


def _construct(run: Run, cls: Class, args: Args) -> Value:
    init = cls.method("__init__")
    outcome = stub_calls.check(run, init, args, None, cls.name) if init else None
    if outcome is None:
        unseen.call(run, args, cls.name)
    bound = outcome[1].devices if outcome else {}
    origin = run.origin(args.node, "is made at {place}")
    receiver = run.symbols.info(outcome[0]).annotations.get("self", ANY) if outcome else ANY
    for variable, part in zip(cls.variables, receiver.parts, strict=False):
        bound[variable] = stub_objects.placed(part.device, Binding(bound, {}, origin))
    for variable in cls.variables:
        is_open = args.more_keywords or "device" in args.keywords
        default = unknown("may be placed by its constructor's arguments") if is_open else run.default_device
        bound.setdefault(
            variable, Tensor(default if cls.is_module else stub_objects.some_device(run, cls), BATCH, origin)
        )
    parts = tuple(Annotation(Form.PLACE, device=run.symbols.variable(name)) for name in cls.variables)
    return stub_objects.described(run, Annotation(Form.INSTANCE, parts, cls=cls), Binding(bound, {}), f"{cls.name}()")


@MODELS.methods(STUB)
def _method(run: Run, instance: Instance, name: str, args: Args, shown: str = "") -> Value:
    cls = stub_objects.stub_of(run, instance)
    is_call = name in ("forward", "__call__")
    method = (cls.method("__call__") or cls.method("forward")) if is_call and instance.is_module else cls.method(name)
    if ESCAPED in instance.attrs:
        effects.escape(run, instance)
    if method is None:
        return _undeclared_method(run, instance, name, args)
    if model := run.models.of_functions.get(run.symbols.stubs.full_name(method)):
        return model(run, run.symbols.stubs.full_name(method), args.having([instance, *args.values])) or unseen.call(
            run, args, name, instance
        )
    if name == "to" and len(cls.variables) == 1 and not instance.is_module and _returns_own_class(run, method):
        return _move(run, instance, args)
    return stub_calls.call(run, method, args, instance, shown or (cls.name.lstrip("_") if is_call else name))


def call_declared(run: Run, instance: Instance, name: str, args: Args) -> Value:
    """Hold a call to the signature of a method that has a model too."""
    cls = stub_objects.stub_of(run, instance)
    method = cls.method(name)
    assert method
    return stub_calls.call(run, method, args, instance, cls.name if name == "forward" else name)


def _undeclared_method(run: Run, instance: Instance, name: str, args: Args) -> Value:
    if instance.is_module and name in ("forward", "__call__"):
        require.unfollowed(run, args.node, f'"{stub_objects.stub_of(run, instance).name}"')
        return nn_layers.presumed_result(run, args, None)
    if MEMBERS in instance.attrs and name == "__getitem__":
        return containers.lookup(instance.attrs[MEMBERS], args.values[0])
    if name == "__setitem__":
        stub_objects.note_stored(run, instance, args.values[1])
        return NONE
    if instance.is_module and name.removeprefix("named_") in ("children", "modules") and MEMBERS not in instance.attrs:
        layer = stub_objects.undeclared_part(run, instance, "layer")
        return Seq((Seq((TEXT, layer), True, "tuple") if name.startswith("named_") else layer,), False, "")
    if instance.is_module and (name in nn_module.METHODS or MEMBERS in instance.attrs):
        return nn_module.call_method(run, instance, name, args)
    if name == "__getitem__":
        return stub_objects.undeclared_part(run, instance, "item")
    return unseen.call(run, args, name, instance)


def _returns_own_class(run: Run, method: Function) -> bool:
    return run.symbols.info(method).annotations.get("return", ANY).cls is method.owner


def _move(run: Run, instance: Instance, args: Args) -> Value:
    [(variable, home)] = stub_objects.carried(run, instance).items()
    if target := moves.destination(run, home.device, "to", args):
        peers = instance.attrs.get(MAY_ALIAS)
        for peer in peers.members if isinstance(peers, Items) else ():
            effects.escape(run, peer)
        run.heap.write(instance.attrs, ("variable", variable), home.beside(target))
        run.heap.write(instance.attrs, stub_objects.IS_MIXED, FALSE)
    return instance


@MODELS.attributes(STUB)
def _attribute(run: Run, instance: Instance, name: str) -> Value:
    cls = stub_objects.stub_of(run, instance)
    method = cls.method(name)
    if method and run.symbols.info(method).binding != "property":
        return Method(instance, name)
    if instance.is_module and name in nn_module.METHODS:
        return Method(instance, name)
    if name in cls.fields:
        owner, annotation = cls.fields[name][0], run.symbols.field(cls, name)
    elif (getter := method or cls.method("__getattr__")) and getter.owner:
        owner, annotation = getter.owner, run.symbols.info(getter).annotations.get("return", ANY)
    else:
        return _undeclared_attribute(run, instance, name)
    value = stub_objects.described(run, annotation, Binding(stub_objects.carried(run, instance, owner), {}), name)
    if isinstance(value, DeviceValue):
        untyped.assume_gpu(value.device, Evidence.PICKED)
    elif isinstance(value, Instance) and (home := module_device(value)):
        untyped.assume_gpu(home)
        run.heap.write(instance.attrs, name, value)  # so that a move of it lasts
    return value


def _undeclared_attribute(run: Run, instance: Instance, name: str) -> Value:
    if not instance.is_module and stub_objects.stub_of(run, instance).find("to"):
        effects.escape(run, instance)  # it may be a method that changes what the object holds
    known = nn_module.attribute(run, instance, name)
    return known if known and known is not UNKNOWN else stub_objects.undeclared_part(run, instance, name)


@MODELS.iteration(STUB)
def _members(run: Run, instance: Instance, node: Located) -> Items:
    if stub_objects.stub_of(run, instance).method("__iter__"):
        return run.interpreter.iterate(run, _method(run, instance, "__iter__", Args(node, [])), node)
    return Items((stub_objects.undeclared_part(run, instance, "item"),), False)
