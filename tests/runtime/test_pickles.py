"""A saved model can hold a public name. `released_pickles/` has the pickles that each released commit wrote of them."""

import json
import pickle
from pathlib import Path

import pytest

import typeddev as td


def public_names():
    """Looked up late, since IPython's `%reload_ext` in another test makes `load_ipython_extension` anew."""
    return {name: getattr(td, name) for name in [*td.__all__, "range"]}


def test_each_public_name_is_pickled_by_its_public_path():
    pickles = {name: pickle.dumps(value, 0).decode() for name, value in public_names().items()}
    assert [name for name, text in pickles.items() if not text.startswith(f"ctypeddev\n{name}\n")] == []


@pytest.mark.parametrize("commit", ["8b57d59", "4a8af67"])
def test_what_a_release_pickled_loads(commit):
    pickles = json.loads((Path(__file__).with_name("released_pickles") / f"{commit}.json").read_text())
    assert "move_like" in pickles
    for expression, text in pickles.items():
        assert pickle.loads(text.encode()) is eval(expression, public_names()), expression
