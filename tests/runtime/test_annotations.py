"""What `@checked` makes of each spelling. Annotations are postponed here; in test_checked.py they are not."""

from __future__ import annotations

import warnings
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar, Union, Unpack

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from jaxtyping import Float
from typing_extensions import TypeAliasType

import typeddev as td
from typeddev import Cpu, Dev, DeviceError, DeviceLike, Meta, Scalar, Tensor

cpu, meta = torch.ones(2), torch.ones(2, device="meta")
T = TypeVar("T")
Other = TypeVar("Other")
Hosted = TypeVar("Hosted", bound=Cpu)
Image = Tensor[Dev]
Tokens = NewType("Tokens", Tensor[Cpu])
Two = TypeAliasType("Two", tuple[Tensor[Other], Tensor[Other]], type_params=(Other,))
Nested = Union[Tensor[Dev], list["Nested"], dict[str, "Nested"]]  # noqa: UP007
Json = Union[int, list["Json"]]  # noqa: UP007


@dataclass
class Batch(Generic[Other]):
    a: Tensor[Other]
    b: Tensor[Other]


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class Node(Generic[Other]):
    value: Tensor[Other]
    next: Node[Other] | None = None


class Pair(NamedTuple):
    label: Tensor[Cpu]


class Record(TypedDict):
    label: Tensor[Cpu]
    extra: NotRequired[Tensor[Meta]]


def ring(first, second):
    node = Node(first, Node(second))
    node.next.next = node
    return node


def taking(annotation):
    def f(anchor, value): ...

    f.__annotations__ = {"anchor": "Tensor[Dev]", "value": annotation}
    return td.checked(f)


# With Dev bound to the CPU: an annotation, a value that fits, one that does not, and the place of its fault.
CASES = [
    ("Image", cpu, meta, "value"),
    ("'Tensor[Dev]'", cpu, meta, "value"),
    ("Tensor['Dev']", cpu, meta, "value"),
    ("td.Tensor[td.Dev] | None", None, meta, "value"),
    ("Tensor[Hosted]", cpu, meta, "value"),
    ("Tensor[Cpu | td.Cuda]", cpu, meta, "value"),
    ("Tensor[td.Cuda] | Tensor[Meta]", meta, cpu, "value"),
    ("Tensor[Dev] | float | Literal['auto']", 1.0, meta, "value"),
    ("Tensor[Dev] | list[Tensor[Meta]]", [meta], [cpu], "value[0]"),
    ("list[Tensor[Cpu]] | list[Tensor[Meta]]", [meta, meta], [cpu, meta], "value[1]"),
    ("Scalar[Dev]", cpu.sum(), cpu, "value"),
    ("Tensor[Dev]", torch.nn.Parameter(cpu), cpu.numpy(), "value"),
    ("DeviceLike[Dev] | None", "cpu", "meta", "value"),
    ("Annotated[Tensor[Dev], 'doc']", cpu, meta, "value"),
    ("Tokens", cpu, meta, "value"),
    ("Float[Tensor[Dev], 'any shape']", cpu, meta, "value"),
    ("list[Float[Tensor[Dev], ' n'] | None]", [None, cpu], [None, meta], "value[1]"),
    ("Sequence[Tensor[Dev]]", (cpu,), deque([cpu, meta]), "value[1]"),
    ("Iterable[Tensor[Dev]]", {"a": cpu}.values(), {meta}, "value[0]"),
    ("tuple[Tensor[Dev], ...]", (), (cpu, cpu, meta), "value[2]"),
    ("tuple[int, Tensor[Meta]]", (1, meta), (1, cpu), "value[1]"),
    ("Mapping[str, list[Tensor[Dev]]]", {"a": [cpu]}, OrderedDict(a=[meta]), "value['a'][0]"),
    ("dict[Tensor[Dev], int]", {cpu: 1}, {meta: 1}, "value.keys()"),
    ("Two[Dev]", (cpu, cpu), (meta, meta), "value[0]"),
    ("Nested", {"a": [cpu, [cpu]]}, {"a": [cpu, [meta]]}, "value['a'][1][0]"),
    ("Batch[Dev]", Batch(cpu, cpu), Batch(meta, meta), "value.a"),
    ("Batch[Meta]", Batch(meta, meta), Batch(meta, cpu), "value.b"),
    ("list[Batch]", [Batch(meta, meta), Batch(cpu, cpu)], [Batch(cpu, meta)], "value[0].b"),
    ("Box[Box[Tensor[Dev]]]", Box(Box(cpu)), Box(Box(meta)), "value.item.item"),
    ("Node[Dev]", ring(cpu, cpu), ring(cpu, meta), "value.next.value"),
    ("Pair", Pair(cpu), Pair(meta), "value.label"),
    ("Record", {"label": cpu}, {"label": cpu, "extra": cpu}, "value['extra']"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("annotation", "right", "wrong", "place"), CASES, ids=[case[0] for case in CASES])
def test_a_spelling(annotation, right, wrong, place):
    f = taking(annotation)
    for _ in range(2):  # the first call and later ones run different code
        f(cpu, right)
        with pytest.raises(DeviceError) as caught:
            f(cpu, wrong)
        assert f'argument "{place}"' in str(caught.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        ("Tensor[Other]", meta),
        ("Tensor[Dev | Meta]", meta),
        ("Tensor[Dev] | torch.Tensor", meta),
        ("Tensor[Dev] | Any", meta),
        ("Tensor[Any]", meta),
        ("Callable[[Tensor[Dev]], Tensor[Dev]]", len),
        ("Json", [[1]]),
    ],
)
def test_what_must_pass(annotation, value):
    assert taking(annotation)(cpu, value) is None


def test_an_iterator_is_not_consumed():
    stream = iter([meta])
    taking("Iterable[Tensor[Dev]]")(cpu, stream)
    assert list(stream) == [meta]


def test_unpacked_keywords():
    @td.checked
    def f(**fields: Unpack[Record]): ...

    f(label=cpu)
    with pytest.raises(DeviceError):
        f(label=meta)


def test_local_names_and_later_definitions():
    Local = TypeVar("Local")

    @td.checked
    class Cache(Generic[Local]):
        keys: Tensor[Local]

        def __init__(self, keys: Tensor[Local]):
            self.keys = keys

        def merge(self, other: Cache[Local]) -> None: ...

    Cache(meta).merge(Cache(meta))
    with pytest.raises(DeviceError, match=r'"other\.keys" is on "cpu", but Local is "meta" because of "self\.keys"'):
        Cache(meta).merge(Cache(cpu))
    with pytest.raises(DeviceError):
        defined_early(DefinedLate(meta))


@td.checked
def defined_early(late: DefinedLate): ...


@dataclass
class DefinedLate:
    x: Tensor[Cpu]


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ("tuple[missing.Thing[int] | None, Tensor[Cpu]]", '"missing" is not defined'),
        ("tuple[Tensor[Missing], Tensor[Cpu]]", '"Missing" is not defined'),
        ("Tensor[int]", '"int" is not a device type'),
        ("not valid (", "SyntaxError"),
    ],
)
def test_an_unresolved_annotation_warns_once_and_the_rest_is_checked(annotation, cause):
    with warnings.catch_warnings(record=True, action="always") as caught:
        f = taking(annotation)
        f(cpu, (cpu, cpu))
        with pytest.raises(DeviceError):
            f("no tensor", (cpu, cpu))
        if annotation.startswith("tuple"):
            with pytest.raises(DeviceError):
                f(cpu, (cpu, meta))
    [message] = [str(warning.message) for warning in caught]
    assert annotation in message and cause in message


SIMPLE = {"Tensor[Dev]": "Dev", "Tensor[Other]": "Other", "Tensor[Cpu]": "cpu", "Tensor[Meta]": "meta"}


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(list(SIMPLE)), st.booleans(), st.integers(0, 2)), min_size=4, max_size=4))
def test_the_fast_path_agrees_with_the_rule(slots):
    def f(a, b, c):
        return values[3]

    values = [(cpu, meta, None)[choice] for _, _, choice in slots]
    texts = [f"{text} | None" if optional else text for text, optional, _ in slots]
    f.__annotations__ = dict(zip(("a", "b", "c", "return"), texts, strict=True))
    bound = {"cpu": "cpu", "meta": "meta"}
    legal = all(
        optional if value is None else bound.setdefault(SIMPLE[text], value.device.type) == value.device.type
        for (text, optional, _), value in zip(slots, values, strict=True)
    )
    f = td.checked(f)
    for _ in range(2):
        try:
            f(*values[:3])
        except DeviceError:
            assert not legal
        else:
            assert legal


# These are named only inside strings.
_USED = (Annotated, Any, Callable, DeviceLike, Float, Iterable, Literal, Mapping, Scalar, Sequence)
