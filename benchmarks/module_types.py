"""What `module-types` changes under `mypy --strict` in typed libraries: python benchmarks/module_types.py [PACKAGE ...]

Errors are matched by file, line and code, so one that is only worded differently is neither removed nor new.
"""

from __future__ import annotations

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import corpus
import timing

PINS = {"kornia": corpus.PINS["kornia"], "torchgeo": "torchgeo==0.8.1", "lightly": "lightly==1.6.0"}
CONFIGURATION = """
[mypy]
plugins = typeddev.mypy
strict = True
disable_error_code = device
[typeddev]
module-types = {}
"""


class Error(NamedTuple):
    file: str
    line: int
    code: str
    message: str


KINDS: dict[str, Callable[[Error], bool]] = {
    "all errors": lambda error: True,
    "Returning Any": lambda error: error.code == "no-any-return",
    "Tensor | Module": lambda error: "Tensor | Module" in error.message or '"Tensor" not callable' in error.message,
}


def check(package: str, *, module_types: bool) -> tuple[float, list[Error]]:
    """Return the CPU seconds and the errors of a cold run."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copytree(corpus.install(PINS[package]) / package, folder / package)
        (folder / "mypy.ini").write_text(CONFIGURATION.format(module_types))
        seconds, output = timing.run_module("mypy", "--output=json", package, folder=folder)
    found = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    return seconds, [Error(*(each[key] for key in Error._fields)) for each in found if each["severity"] == "error"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=list(PINS), metavar="PACKAGE", help=", ".join(PINS))
    parser.add_argument("--list", action="store_true", help="print the new errors, and those of each kind that remain")
    args = parser.parse_args()
    for package in args.packages:
        if package not in PINS:
            parser.error(f"{package} is not one of {', '.join(PINS)}")
        (off, before), (on, after) = (check(package, module_types=setting) for setting in (False, True))
        places = {error[:3] for error in before}
        new = [error for error in after if error[:3] not in places]
        print(f"{package}: {off:.1f} CPU seconds off, {on:.1f} on, ratio {on / off:.2f}; {len(new)} new errors")
        for kind, matches in KINDS.items():
            print(f"  {kind:16} {sum(map(matches, before)):5} off {sum(map(matches, after)):5} on")
        if args.list:
            left = [error for error in after if any(matches(error) for matches in list(KINDS.values())[1:])]
            for label, errors in (("new", new), ("left", left)):
                for error in errors:
                    print(f"  {label} {error.file}:{error.line}: {error.message}  [{error.code}]")


if __name__ == "__main__":
    main()
