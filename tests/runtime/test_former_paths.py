"""Pickles name a function or a class by its module, and version 0.1.0 had its modules elsewhere."""

import importlib
import pickle

import pytest

import typeddev as td
from typeddev._runtime.former_paths import _MOVED


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("assertions", "assert_device"),
        ("audit", "audit"),
        ("baked", "baked_devices"),
        ("checked", "checked"),
        ("construction", "init"),
        ("devices", "cuda"),
        ("loading", "load"),
        ("portable", "move_like"),
    ],
)
def test_a_function_pickled_by_the_first_release_loads(module, name):
    assert pickle.loads(f"ctypeddev._runtime.{module}\n{name}\n.".encode()) is getattr(td, name)


@pytest.mark.parametrize(("former", "present"), _MOVED.items())
def test_each_former_path_is_the_present_module(former, present):
    assert importlib.import_module(f"typeddev._runtime.{former}").__name__ == f"typeddev._runtime.{present}"


def test_a_path_that_never_existed_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("typeddev._runtime.absent")
