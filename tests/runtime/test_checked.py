import asyncio
import contextlib
import functools
import inspect
import warnings
from collections.abc import AsyncGenerator, Generator, Iterator
from dataclasses import InitVar, dataclass, field
from typing import Generic, NamedTuple, TypeVar

import pytest
import torch
from torch import nn

import typeddev as td
from typeddev import Cpu, Cuda, Dev, Device, DeviceError, DeviceLike, Meta, Tensor

cpu, meta = torch.ones(2), torch.ones(2, device="meta")
Other = TypeVar("Other")


def first(q: Tensor[Dev], k: Tensor[Dev], mask: Tensor[Dev] | None = None) -> Tensor[Dev]:
    """Documented."""
    return q


def test_the_error_names_function_argument_devices_and_binder():
    attend = td.checked(first)
    for _ in range(2):  # the first call and later ones run different code
        with pytest.raises(DeviceError) as caught:
            attend(cpu, k=meta)
        assert str(caught.value).startswith(
            'first(): argument "k" is on "meta", but Dev is "cpu" because of argument "q"'
        )
    assert isinstance(caught.value, RuntimeError)


def test_each_call_binds_afresh():
    attend = td.checked(first)
    assert [attend(x, x, x) is x for x in (cpu, meta, cpu)] == [True] * 3
    with pytest.raises(DeviceError, match='"mask"'):
        attend(cpu, cpu, meta)


def test_the_result_is_checked():
    @td.checked
    def ones(like: Tensor[Dev], device: DeviceLike[Other]) -> tuple[Tensor[Dev], Tensor[Other]]:
        return like, torch.ones(1)

    @td.checked
    def fresh(like: Tensor[Dev]) -> Tensor[Dev]:
        return torch.ones(1)

    ones(meta, "cpu:0")
    fresh(cpu)
    with pytest.raises(DeviceError, match=r'"\[1\]" of the result is on "cpu", but Other is "meta" .* "device"'):
        ones(cpu, "meta")
    with pytest.raises(DeviceError, match='the result is on "cpu", but Dev is "meta" because of argument "like"'):
        fresh(meta)


def test_two_gpus_differ_and_an_unnumbered_one_is_the_current():
    @td.checked
    def pair(a: Device[Dev], b: DeviceLike[Dev]) -> None: ...

    pair(td.cuda(0), "cuda")
    with pytest.raises(DeviceError, match='"cuda:1", but Dev is "cuda:0"'):
        pair(td.cuda(0), "cuda:1")


def test_a_failed_check_runs_nothing_and_moves_nothing():
    @td.checked
    def bump(x: Tensor[Meta]) -> None:
        x.add_(1)

    x = torch.zeros(1)
    with pytest.raises(DeviceError, match='is on "cpu", but it must be on "meta"'):
        bump(x)
    assert x.item() == 0


def test_the_wrapper_looks_like_the_function():
    attend = td.checked(first)
    assert (attend.__name__, attend.__doc__, attend.__wrapped__) == ("first", "Documented.", first)
    assert inspect.signature(attend) == inspect.signature(first)
    assert td.checked(attend) is attend
    with pytest.raises(TypeError, match=r"first\(\) missing 1 required positional argument: 'k'"):
        attend(cpu)


def test_a_function_without_device_annotations_is_returned_as_it_is():
    def plain(x: torch.Tensor, y: Tensor, sizes: "list[int]") -> int: ...

    assert td.checked(plain) is plain


def test_every_kind_of_parameter_and_names_that_hide_builtins():
    @td.checked
    def f(type: Tensor[Dev], /, len=1, *rest: Tensor[Dev], isinstance: Tensor[Dev] = None, **more: Tensor[Dev]):
        return len, rest, isinstance, more

    assert f(cpu, 2, cpu, type=cpu) == (2, (cpu,), None, {"type": cpu})
    with pytest.raises(DeviceError, match=r"rest\[1\]"):
        f(cpu, 2, cpu, meta)
    with pytest.raises(DeviceError, match=r"more\['bias'\]"):
        f(cpu, bias=meta)
    with pytest.raises(DeviceError, match='"isinstance"'):
        f(cpu, isinstance=meta)


def test_a_default_device_binds():
    @td.checked
    def make(device: DeviceLike[Dev] = "meta") -> Tensor[Dev]:
        return cpu

    with pytest.raises(DeviceError):
        make()


def test_another_decorators_wrapper_gets_the_call_as_it_came():
    def renaming(function):
        @functools.wraps(function)
        def wrapper(*args, key=None, **kwargs):
            return function(*args, **kwargs) if key is None else function(*args, k=key)

        return wrapper

    attend = td.checked(renaming(torch.no_grad()(first)))
    assert attend(cpu, key=cpu) is cpu
    with pytest.raises(DeviceError):
        attend(cpu, k=meta)

    @td.checked
    @contextlib.contextmanager
    def using(x: Tensor[Cpu]) -> Iterator[Tensor[Cpu]]:
        yield x

    with using(cpu) as got:
        assert got is cpu


def test_async_functions():
    @td.checked
    async def fetch(x: Tensor[Dev]) -> Tensor[Dev]:
        await asyncio.sleep(0)
        return cpu

    assert inspect.iscoroutinefunction(fetch)
    assert asyncio.run(fetch(cpu)) is cpu
    with pytest.raises(DeviceError, match="the result"):
        asyncio.run(fetch(meta))


def test_generators_check_what_they_yield_receive_and_return():
    closed = []

    @td.checked
    def echo(x: Tensor[Dev], out) -> Generator[Tensor[Dev], Tensor[Dev], Tensor[Dev]]:
        try:
            yield (yield x)
        except KeyError:
            yield out
        finally:
            closed.append(True)
        return out

    def started(out):
        stream = echo(cpu, out)
        assert next(stream) is cpu
        return stream

    assert inspect.isgeneratorfunction(echo)
    assert started(cpu).throw(KeyError()) is cpu
    with pytest.raises(DeviceError, match="a sent value"):
        started(cpu).send(meta)
    with pytest.raises(DeviceError, match="a yielded value"):
        started(meta).throw(KeyError())
    stream = started(meta)
    stream.send(cpu)
    with pytest.raises(DeviceError, match="the result"):
        next(stream)
    assert len(closed) == 4


def test_async_generators():
    log = []

    @td.checked
    async def stream(x: Tensor[Dev]) -> AsyncGenerator[Tensor[Dev], None]:
        try:
            yield x
        except KeyError:
            yield cpu
        finally:
            log.append("closed")

    async def use(x):
        assert [item async for item in stream(x)] == [x]
        running = stream(x)
        await anext(running)
        await running.athrow(KeyError())
        await running.aclose()

    assert inspect.isasyncgenfunction(stream)
    asyncio.run(use(cpu))
    with pytest.raises(DeviceError, match="a yielded value"):
        asyncio.run(use(meta))
    assert len(log) == 4


@td.checked
@dataclass(frozen=True, slots=True)
class Batch(Generic[Dev]):
    tokens: Tensor[Dev]
    lengths: "Tensor[Cpu]"
    mask: Tensor[Dev] = field(default_factory=lambda: cpu)

    def plus(self, bias: Tensor[Dev]) -> "Batch[Dev]":
        return self


def test_dataclasses():
    assert Batch(meta, cpu, meta).plus(meta).tokens is meta
    with pytest.raises(DeviceError, match=r'Batch\(\): argument "lengths" is on "meta"'):
        Batch(meta, meta, meta)
    with pytest.raises(DeviceError, match=r'field "self\.mask" is on "cpu", but Dev is "meta"'):
        Batch(meta, cpu)
    with pytest.raises(DeviceError, match=r'"bias" is on "meta", but Dev is "cpu" because of "self\.tokens"'):
        Batch(cpu, cpu).plus(meta)


def test_a_dataclass_that_fixes_its_bases_variable():
    @dataclass
    class Base(Generic[Dev]):
        x: Tensor[Dev]

    @td.checked
    @dataclass
    class OnHost(Base[Cpu]):
        seed: InitVar[Tensor[Meta]]

    OnHost(cpu, meta)
    for wrong in [(meta, meta), (cpu, cpu)]:
        with pytest.raises(DeviceError):
            OnHost(*wrong)


def test_the_wrong_order_of_decorators_is_not_silent():
    with pytest.warns(td.DeviceWarning, match="Put @td.checked above @dataclass"):

        @dataclass
        @td.checked
        class Sample:
            x: Tensor[Cpu]


def test_named_tuples():
    @td.checked
    class Pair(NamedTuple):
        image: Tensor[Meta]
        label: "Tensor[Cpu]" = cpu

    assert Pair(meta).label is cpu
    with pytest.raises(DeviceError, match=r'Pair.*"label"'):
        Pair(meta, meta)


def test_every_kind_of_member_of_a_class():
    @td.checked
    class Store:
        def __init__(self, x: Tensor[Cpu]):
            self.x = meta

        def __eq__(self, other) -> Tensor[Cpu]:
            return NotImplemented

        @staticmethod
        def static(x: Tensor[Cpu]): ...

        @classmethod
        def of(cls, x: Tensor[Cpu]): ...

        @property
        def value(self) -> Tensor[Cpu]:
            return self.x

        @value.setter
        def value(self, x: Tensor[Cpu]): ...

        @functools.cached_property
        def cached(self) -> Tensor[Cpu]:
            return self.x

        class Inner:
            def method(self, x: Tensor[Cpu]): ...

    store = Store(cpu)
    assert store != 1
    for call in (Store, Store.static, Store.of, Store.Inner().method, functools.partial(setattr, store, "value")):
        call(cpu)
        with pytest.raises(DeviceError):
            call(meta)
    for name in ("value", "cached"):
        with pytest.raises(DeviceError):
            getattr(store, name)


class Block(nn.Module, Generic[Dev]):
    @td.checked
    def __init__(self, seed: Tensor[Dev] | None = None, inner=None):
        super().__init__()
        self.inner = nn.Linear(2, 2) if inner is None else inner

    @td.checked
    def forward(self, x: Tensor[Dev], labels: Tensor[Other] | None = None) -> Tensor[Dev]:
        return x


def test_a_generic_modules_variable_is_its_own_device():
    class Child(Block): ...

    for block in (Child(meta), Block()):
        block(cpu, meta)
        with pytest.raises(DeviceError, match='"x" is on "meta", but Dev is "cpu" because of the module itself'):
            block(meta)
        assert block.to("meta")(meta) is meta


def test_a_module_with_only_buffers_has_a_device_and_one_with_nothing_has_none():
    with pytest.raises(DeviceError):
        Block(inner=nn.BatchNorm1d(2, affine=False))(meta)
    empty = Block(inner=nn.ReLU())
    assert empty(meta) is meta and empty(cpu) is cpu


def test_a_module_as_an_argument():
    T = TypeVar("T")

    class Head(nn.Linear, Generic[T, Other]):
        def forward(self, x: Tensor[Other]) -> T: ...

    class Wrapper(nn.Linear, Generic[T]): ...

    @td.checked
    def serve(model: Block[Cuda] | None, head: Head[int, Dev], x: Tensor[Dev], a: Wrapper[T], b: Wrapper[T]): ...

    wrappers = Wrapper(1, 1), Wrapper(1, 1, device="meta")
    serve(None, Head(1, 1), cpu, *wrappers)
    with pytest.raises(DeviceError, match='argument "model" is on "cpu", but it must be on "cuda"'):
        serve(Block(), Head(1, 1), cpu, *wrappers)
    with pytest.raises(DeviceError, match='because of argument "head"'):
        serve(None, Head(1, 1), meta, *wrappers)


@pytest.mark.parametrize("target", [nn.Linear(1, 1), functools.partial(first), 3])
def test_what_cannot_be_checked_is_refused(target):
    with pytest.raises(TypeError, match="takes a function, a method or a class"):
        td.checked(target)


def test_off_returns_the_function_itself_and_silences_assertions(monkeypatch):
    monkeypatch.setenv("TYPEDDEV_CHECKS", "off")
    assert td.checked(first) is first
    assert td.assert_device(cpu, Cuda) is cpu
    td.assert_same_device(cpu, meta)


def test_warn_points_at_the_caller_and_carries_on(monkeypatch):
    monkeypatch.setenv("TYPEDDEV_CHECKS", "warn")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert td.checked(first)(cpu, meta) is cpu
        assert td.assert_device(cpu, Cuda) is cpu
    assert [(warning.category, warning.filename) for warning in caught] == [(td.DeviceWarning, __file__)] * 2


def test_an_unknown_switch_lists_the_known_ones(monkeypatch):
    monkeypatch.setenv("TYPEDDEV_CHECKS", "0")
    with pytest.raises(ValueError, match='must be "off", "warn" or "error", not "0"'):
        td.checked(first)
