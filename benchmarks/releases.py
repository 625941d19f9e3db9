"""Check unmodified releases that shipped a device bug, and count the bugs that are reported.

    python benchmarks/releases.py [TABLE] [--backend NAME] [--select CODE]

A reported bug is checked again in the release with its fix. The status is 1 if one is still reported there.
`releases/README.md` describes the tables.
"""

from __future__ import annotations

import argparse
import csv
import difflib
import functools
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import corpus

TABLES = Path(__file__).with_name("releases")


@dataclass(frozen=True)
class Bug:
    spec: str
    file: str
    lines: frozenset[int]
    kind: str
    fixed: str

    def __str__(self) -> str:
        return f"{self.spec} {self.file}:{min(self.lines)} ({self.kind})"


def line_numbers(text: str) -> frozenset[int]:
    """The lines in a list such as "3,7-9"."""
    spans = [[int(end) for end in span.split("-")] for span in text.split(",")]
    return frozenset(line for span in spans for line in range(span[0], span[-1] + 1))


def read_table(table: Path) -> list[Bug]:
    rows = csv.DictReader(
        table.read_text(encoding="utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE, restval=""
    )
    return [
        Bug(row["spec"], row["file"], line_numbers(row["lines"]), row["kind"], row.get("fixed", "")) for row in rows
    ]


def source(spec: str, file: str) -> Path:
    path = corpus.install(spec) / file
    if not path.is_file():
        raise SystemExit(f"{spec} has no file {file}; correct its row in the table")
    return path.resolve()


@functools.cache
def reported_lines(spec: str, file: str, options: tuple[str, ...]) -> frozenset[int]:
    """The lines of a file that its findings, or their notes, point at."""
    path, root = source(spec, file), corpus.install(spec)
    findings = corpus.findings(root, *options, file)
    places = findings + [note["place"] for finding in findings for note in finding["notes"] if note["place"]]
    return frozenset(place["line"] for place in places if (root / place["path"]).resolve() == path)


def corresponding_lines(lines: frozenset[int], before: list[bytes], after: list[bytes]) -> frozenset[int]:
    """Where lines are after an edit. A rewritten line corresponds to all the lines that replaced its block."""
    found: set[int] = set()
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        inside = [line for line in lines if start < line <= end]
        if tag == "equal":
            found.update(line - start + new_start for line in inside)
        elif inside:
            found.update(range(new_start + 1, new_end + 1))
    return frozenset(found)


def is_reported_after_fix(bug: Bug, options: tuple[str, ...]) -> bool:
    before, after = (source(spec, bug.file).read_bytes().splitlines() for spec in (bug.spec, bug.fixed))
    return bool(corresponding_lines(bug.lines, before, after) & reported_lines(bug.fixed, bug.file, options))


def score(bugs: list[Bug], options: tuple[str, ...]) -> int:
    hits: Counter[str] = Counter()
    rechecked = remaining = 0
    for bug in bugs:
        if not bug.lines & reported_lines(bug.spec, bug.file, options):
            print(f"missed {bug}", flush=True)
            continue
        hits[bug.kind] += 1
        remains = bool(bug.fixed) and is_reported_after_fix(bug, options)
        rechecked, remaining = rechecked + bool(bug.fixed), remaining + remains
        print(f"found  {bug}" + (f", STILL REPORTED in {bug.fixed}" if remains else ""), flush=True)
    kinds = Counter(bug.kind for bug in bugs)
    print(", ".join(f"{kind} {hits[kind]}/{count}" for kind, count in kinds.most_common()))
    print(f"{hits.total()} of {len(bugs)} bugs found")
    print(f"{remaining} of the {rechecked} found that have a release with the fix are still reported there")
    return int(remaining > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description="Count the shipped device bugs that `typeddev check` reports.")
    parser.add_argument("table", nargs="?", type=Path, default=TABLES / "bugs.tsv", help="default: releases/bugs.tsv")
    parser.add_argument("--backend", action="append", default=[], help="passed to `typeddev check`; may repeat")
    parser.add_argument("--select", action="append", default=[], help="likewise")
    arguments = parser.parse_args()
    try:
        bugs = read_table(arguments.table)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the table {arguments.table}: {error}")
    except KeyError as column:
        parser.error(f"{arguments.table} has no column {column}; see {TABLES / 'README.md'}")
    try:
        options = [f"--{name}={value}" for name in ("backend", "select") for value in getattr(arguments, name)]
        return score(bugs, tuple(options))
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"pip could not install {error.cmd[-1]}; its reason is above") from None


if __name__ == "__main__":
    sys.exit(main())
