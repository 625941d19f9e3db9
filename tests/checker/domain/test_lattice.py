"""The laws of the device lattice."""

from hypothesis import given, settings
from hypothesis import strategies as st

from typeddev._checker.domain import devices, lattice
from typeddev._checker.domain.conditions import Fact
from typeddev._checker.domain.dimensions import Rank
from typeddev._checker.domain.lattice import is_subset, join, members, must_be_same, must_differ

ATOMS = [
    *map(devices.concrete, ("cpu", "cuda", "cuda:0", "cuda:1", "mps", "meta")),
    devices.DeviceVariable("Dev"),
    devices.DeviceVariable("Gpu", frozenset({"cuda", "mps"})),
    devices.some("cuda"),
    devices.some("cpu", "cuda:1"),
    devices.InferredDevice("x"),
    devices.InferredDevice("y"),
    devices.unknown(),
]
any_device = st.lists(st.sampled_from(ATOMS), max_size=9).map(
    lambda some: lattice.union(map(lattice.Alternative, some))
)
reached = any_device.filter(lambda device: device is not devices.UNREACHED)
ranks = st.builds(Rank, st.integers(0, 3), st.booleans(), st.booleans(), st.booleans())
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@seeded
@given(any_device, any_device, any_device)
def test_join_is_a_semilattice_with_a_bottom(a, b, c):
    assert members(join(a, b)) == members(join(b, a))
    assert members(join(join(a, b), c)) == members(join(a, join(b, c)))
    assert members(join(a, a)) == members(join(a, devices.UNREACHED)) == members(a)


@seeded
@given(any_device, any_device, any_device)
def test_join_is_the_least_upper_bound(a, b, c):
    assert is_subset(a, join(a, b)) and is_subset(b, join(a, b))
    assert is_subset(join(a, b), c) == (is_subset(a, c) and is_subset(b, c))


@seeded
@given(any_device, any_device, any_device)
def test_subset_is_a_preorder(a, b, c):
    assert is_subset(a, a)
    assert is_subset(a, c) or not (is_subset(a, b) and is_subset(b, c))


@seeded
@given(reached, reached, reached)
def test_the_three_relations_are_consistent(a, b, c):
    assert must_differ(a, b) == must_differ(b, a)
    assert must_be_same(a, b) == must_be_same(b, a)
    assert not (must_differ(a, b) and (must_be_same(a, b) or is_subset(a, b)))
    assert must_differ(join(a, b), c) == (must_differ(a, c) and must_differ(b, c))


@seeded
@given(reached)
def test_widening_bounds_the_height_and_admits_what_it_drops(device):
    wide = lattice.widened(device)
    assert len(members(wide)) <= lattice.MAX_ALTERNATIVES
    assert members(wide) == members(device) or not lattice.is_exact(wide)
    assert members(lattice.widened(wide)) == members(wide)


@seeded
@given(reached, st.frozensets(st.sampled_from(["cpu", "cuda", "mps"]), min_size=1))
def test_the_two_outcomes_of_a_test_cover_a_device(device, kinds):
    fact = Fact(device, kinds)
    sides = [lattice.union(lattice.narrowed(device, None, [each])) for each in (fact, fact.negated())]
    assert members(join(*sides)) == members(device)
    assert all(devices.kind(each) in (None, *kinds) for each in members(sides[0]))
    assert all(devices.kind(each) not in kinds for each in members(sides[1]))


@seeded
@given(ranks, ranks, ranks)
def test_ranks_form_a_semilattice(a, b, c):
    assert a.join(b) == b.join(a)
    assert a.join(b).join(c) == a.join(b.join(c))
    assert a.join(a) == a
