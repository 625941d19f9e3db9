"""Where a TensorDict's entries are. One that has a device moves whatever is stored in it, and any other does not."""

from __future__ import annotations

from typeddev._checker.domain import lattice
from typeddev._checker.domain.classes import Class
from typeddev._checker.domain.devices import unknown
from typeddev._checker.domain.values import (
    NONE,
    UNKNOWN,
    Args,
    DeviceValue,
    Instance,
    Maybe,
    Tensor,
    Value,
)
from typeddev._checker.engine import require
from typeddev._checker.engine.registry import Models
from typeddev._checker.engine.run import Run
from typeddev._checker.libraries import stub_objects
from typeddev._checker.objects import unseen
from typeddev._checker.pytorch import moves, placement

MODELS = Models()


@MODELS.functions("tensordict.TensorDict")
def _construct(run: Run, name: str, args: Args) -> Value | None:
    declaration, device = run.symbols.stubs.find(run.frame.scope.file, name), args.get(2, "device")
    if declaration is None or not isinstance(declaration.value, Class) or isinstance(device, Maybe):
        return None
    if asked := placement.requested(run, args, device):
        return _make(declaration.value, asked, DeviceValue(asked.device))
    entries = list(unseen.reached([*args.values[:1], *(v for key, v in args.keywords.items() if key != "batch_size")]))
    are_together = entries and all(lattice.must_be_same(entries[0].device, each.device) for each in entries)
    home = entries[0] if are_together else Tensor(unknown("is in a TensorDict that has no device"))
    return _make(declaration.value, home, NONE)


def _make(cls: Class, home: Tensor, device: Value) -> Instance:
    made = stub_objects.make(cls, [home])
    made.attrs["device"] = device
    return made


@MODELS.functions(*(f"tensordict.TensorDict.{name}" for name in ("to", "cpu", "cuda", "clone")))
def _copy(run: Run, name: str, args: Args) -> Value:
    source, verb = args.values[0], name.rpartition(".")[2]
    assert isinstance(source, Instance)
    cls, [home] = stub_objects.stub_of(run, source), stub_objects.carried(run, source).values()
    if verb != "clone" and (target := moves.destination(run, home.device, verb, args.having(args.values[1:]))):
        return _make(cls, target, DeviceValue(target.device))
    return _make(cls, home, source.attrs.get("device", UNKNOWN))


@MODELS.functions("tensordict.TensorDict.__setitem__", "tensordict.TensorDict.set")
def _store(run: Run, name: str, args: Args) -> Value:
    holder, index, value = args.values[0], args.get(1, "key") or UNKNOWN, args.get(2, "item") or UNKNOWN
    assert isinstance(holder, Instance)
    [home] = stub_objects.carried(run, holder).values()
    if indices := list(unseen.reached([index])):
        require.presume_together(run, args.node, "A TensorDict on {0} is indexed from {1}", [home, *indices])
    if not isinstance(holder.attrs.get("device"), DeviceValue):
        stub_objects.note_stored(run, holder, value)
    return holder if name.endswith("set") else NONE
