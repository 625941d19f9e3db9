"""What stubs tell of an entry point's parameters: by its annotations, and by the method that it overrides."""

from __future__ import annotations

from typeddev._checker.domain.annotations import ANY, Form
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import Evidence
from typeddev._checker.domain.dimensions import BATCH
from typeddev._checker.domain.values import Function, Instance, Ref, Tensor, Value
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_objects
from typeddev._checker.libraries.stub_objects import Binding
from typeddev._checker.objects import untyped


def of(run: Run, function: Function, receiver: Value | None) -> dict[str, Value]:
    """Describe the parameters that have no typeddev annotation of their own."""
    found = _annotated(run, function) | (_overriding(run, function, receiver) if isinstance(receiver, Instance) else {})
    written = run.symbols.info(function).annotations
    return {name: value for name, value in found.items() if not written.get(name, ANY).is_contract}


def _annotated(run: Run, function: Function) -> dict[str, Value]:
    """Give the parameters that are annotated with a stub's class.

    A module is left out, as the code's users supply it like any other.
    """
    found: dict[str, Value] = {}
    outline = run.symbols.info(function).outline
    for parameter in outline.named:
        named = run.symbols.names.resolve(parameter.annotation, function.scope) if parameter.annotation else None
        declaration = run.symbols.stubs.find(function.scope.file, named.name) if isinstance(named, Ref) else None
        cls = declaration.value if declaration and not declaration.attributes else None
        is_described = isinstance(cls, Class) and not cls.is_module and stub_objects.tells_more(cls)
        if isinstance(cls, Class) and is_described and parameter.arg not in outline.defaults:
            homes = [Tensor(stub_objects.some_device(run, cls), BATCH) for _ in cls.variables]
            found[parameter.arg] = stub_objects.make(cls, homes)
    return found


def _overriding(run: Run, function: Function, receiver: Instance) -> dict[str, Value]:
    """Give the parameters of a method that overrides a stub's, since the library calls it with what its own signature
    takes.
    """
    base = run.symbols.stubs.base(receiver.cls)
    overridden = base.method(function.name) if base and function.name != "__init__" else None
    if overridden is None:
        return {}
    own, info = run.symbols.info(function).outline, run.symbols.info(overridden)
    names = {theirs.arg: ours.arg for theirs, ours in zip(info.outline.positional, own.positional, strict=False)}
    names |= {each.arg: each.arg for each in overridden.node.args.kwonlyargs if each.arg in own.names}
    declared = {ours: each for theirs, ours in names.items() if (each := info.annotations.get(theirs, ANY)).is_contract}
    origin = run.origin(function.node, f'is what the library passes to "{function.name}" at {{place}}')
    homes = stub_objects.carried(run, receiver, overridden.owner)
    for home in homes.values() if declared else ():
        untyped.assume_gpu(home.device, Evidence.PICKED)
    binding = Binding({name: home.at(home.device, origin) for name, home in homes.items()}, {}, origin)
    plain = {name: each for name, each in declared.items() if each.form not in (Form.UNION, Form.OPTIONAL)}
    return {name: stub_objects.described(run, each, binding, name) for name, each in plain.items()}
