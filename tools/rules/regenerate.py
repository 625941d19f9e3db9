"""Regenerate the rule table: conformance/oracle/python -m tools.rules.regenerate [--check] [NAME...]"""

import difflib
import sys
from pathlib import Path

import torch

from tools.releases import MEASURED
from tools.rules.catalogue import catalogue, is_of_another_release, listed, pinned_rules
from tools.rules.harvest import harvested
from tools.rules.layers import measure_layer
from tools.rules.session import choose, command_line, prepare
from tools.rules.surface import caller, public_layers
from tools.rules.sweep import measure
from tools.rules.trial import Subject
from tools.rules.workers import map_in_children
from typeddev._rules import table
from typeddev._rules.notation import format_layer, format_overload

HEADER = [
    table.FORMAT,
    f"# Do not edit: tools/rules/regenerate.py makes this from torch {MEASURED[0]} to {MEASURED[-1]}.",
    "# notation.py describes the syntax.",
]


def operation_lines(name: str) -> list[str]:
    torch.manual_seed(0)
    rule = catalogue()[name]
    if name not in pinned_rules() and not listed("unswept", name):
        rule = measure(Subject(rule, caller(name)), harvested(name))
    return [format_overload(name, overload, rule.is_property) for overload in rule.overloads]


def layer_lines(name: str) -> list[str]:
    return [format_layer(measure_layer(name))]


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if anything would change")
    options = parser.parse_args()
    prepare()
    files = {"operations.txt": (list(catalogue()), operation_lines), "layers.txt": (list(public_layers()), layer_lines)}
    known = [name for names, _ in files.values() for name in names]
    chosen = set(choose(parser, options, known))
    changed = False
    for filename, (names, lines_of) in files.items():
        path = Path(table.__file__).with_name(filename)
        due = [name for name in names if name in chosen]
        entries = table.read_entries(str(path)) | dict(zip(due, map_in_children(lines_of, due), strict=True))
        kept = sorted({*names, *filter(is_of_another_release, entries)})
        old, new = path.read_text().splitlines(), HEADER + [line for name in kept for line in entries.get(name, ())]
        changed |= old != new
        if options.check:
            for line in difflib.unified_diff(old, new, filename, "regenerated", n=0, lineterm=""):
                print(line)
        else:
            path.write_text("\n".join([*new, ""]))
    print(f"Regenerated {len(chosen)} of {len(known)} entries: {'the table differs' if changed else 'no change'}")
    return int(changed and options.check)


if __name__ == "__main__":
    sys.exit(main())
