"""The table against the installed torch, and the hand-kept lists against both."""

import re

import pytest

from conformance.probes import read_probes
from tools.releases import MEASURED, installed_release
from tools.rules.catalogue import catalogue, exceptions_file, is_of_another_release, listed, pinned_rules
from tools.rules.surface import public_layers, public_operations
from typeddev._rules import table

OPERATIONS = set(public_operations())
on_a_measured_torch = pytest.mark.skipif(
    installed_release() not in MEASURED, reason="The table describes other releases"
)


def test_every_public_operation_is_in_the_table_or_excluded():
    assert {"torch.add", "Tensor.__imul__", "Tensor.mT", "torch.nn.functional.conv2d", "torch.fft.fft"} <= OPERATIONS
    assert [name for name in sorted(OPERATIONS) if not table.operation(name) and not listed("excluded", name)] == []


def test_every_layer_is_in_the_table():
    assert "Linear" in public_layers()
    assert set(public_layers()) - set(table.layer_names()) == set()


@on_a_measured_torch
def test_the_table_has_torchs_signatures():
    def shape(overload):
        return tuple((p.name, p.takes, p.many, p.variadic) for p in overload.params)

    assert [name for name in table.operation_names() if not is_of_another_release(name)] == list(catalogue())
    for name, derived in catalogue().items():
        assert set(map(shape, derived.overloads)) <= set(map(shape, table.operation(name).overloads)), name


@on_a_measured_torch
def test_every_listed_pattern_has_a_reason_and_matches_something():
    names = {*OPERATIONS, *table.operation_names()}
    for section, entries in exceptions_file().items():
        for entry in entries:
            assert entry["reason"].endswith("."), entry
            if section != "exception":
                assert any(re.fullmatch(entry["names"], name, re.VERBOSE) for name in names), entry


def test_every_exception_is_in_the_table_and_has_probes():
    ids = {probe.id for probe in read_probes()}
    for entry in exceptions_file()["exception"]:
        assert entry["probes"], entry
        assert set(entry["probes"]) <= ids, entry
    assert {name: table.operation(name) for name in pinned_rules()} == pinned_rules()
