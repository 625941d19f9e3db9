"""The table of annotations, as a program for each of its readers."""

import tomllib
from pathlib import Path
from typing import NamedTuple

_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
_GRADUAL = {"TIER": "typeddev", "LAYERS": "torch", "BASES": "nn.Module, Generic[Dev]"}
_STRICT = {"TIER": "typeddev.strict", "LAYERS": "typeddev.strict", "BASES": "nn.Module[Dev]"}
ROWS = _TABLE["rows"]


class Call(NamedTuple):
    annotation: str
    value: str
    fits: bool


def definitions(strict=False):
    """The prelude, and a function `take_N` for row N."""
    source = _TABLE["prelude"]
    for placeholder, text in (_STRICT if strict else _GRADUAL).items():
        source = source.replace(placeholder, text)
    for number, row in enumerate(ROWS):
        source += f"def take_{number}(anchor: Tensor[Dev], value: {row['annotation']}) -> Tensor[Dev]:\n"
        source += "    return anchor + 1\n"
    return source


def program(strict=False):
    """The definitions and a call for each value, and `{line: Call}`."""
    lines, calls = definitions(strict).splitlines(), {}
    for number, row in enumerate(ROWS):
        for value in (*row["fits"], *row["misfits"]):
            lines.append(f"take_{number}(gpu, {value})")
            calls[len(lines)] = Call(row["annotation"], value, value in row["fits"])
    return "\n".join(lines) + "\n", calls
