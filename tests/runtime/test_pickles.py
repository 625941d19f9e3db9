"""A saved model can hold a public name. `released_pickles/` has the pickles that each released commit wrote of them.

Each test starts a new interpreter, as whoever loads a saved model does.
"""

from pathlib import Path

import pytest

WRITE = """
import pickle, typeddev as td
for name in [*td.__all__, "range"]:
    assert pickle.dumps(getattr(td, name), 0).decode().startswith(f"ctypeddev\\n{name}\\n"), name
    print(name)
"""
LOAD = """
import json, pathlib, pickle
pickles = json.loads(pathlib.Path({path!r}).read_text())
loaded = {{expression: pickle.loads(text.encode()) for expression, text in pickles.items()}}
import typeddev as td
public = {{name: getattr(td, name) for name in [*td.__all__, "range"]}}
for expression, value in loaded.items():
    assert value is eval(expression, public), expression
    print(expression)
"""


def test_each_public_name_is_pickled_by_its_public_path(python):
    assert "move_like" in python(WRITE).split()


@pytest.mark.parametrize("commit", ["8b57d59", "4a8af67"])
def test_what_a_release_pickled_loads(python, commit):
    path = Path(__file__).with_name("released_pickles") / f"{commit}.json"
    assert "move_like" in python(LOAD.format(path=str(path))).split()
