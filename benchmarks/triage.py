"""Run before any change to inference lands: `triage.py [PACKAGE...]`.

It checks pinned real packages, prints each finding that came or went against the model-labelled `triage.toml`, and
prints the mutation score. Its status is 1 if a finding changed.
"""

from __future__ import annotations

import sys
import tomllib
from pathlib import Path

import corpus
import mutants

from typeddev._checker.project import Project

LABELS = Path(__file__).with_name("triage.toml")
MUTATED = ("timm", "kornia", "torchmetrics", "gpytorch")
PARTS = {"transformers": "models"}


def findings(package: str) -> tuple[dict[str, str], int]:
    """Each default finding by its place, and the number of lines checked."""
    folder, project = corpus.fetch(package), Project()
    found: dict[str, str] = {}
    lines = 0
    for file in sorted((folder / PARTS.get(package, "")).rglob("*.py")):
        report, name = project.check(str(file)), file.relative_to(folder).as_posix()
        lines += file.read_bytes().count(b"\n")
        found |= {f"{name}:{fault.line}": fault.message for fault in report.internal_errors}
        found |= {f"{name}:{each.span.line}": each.message for each in report.findings if not each.opt_in}
    return found, lines


def main(*packages: str) -> int:
    labels = tomllib.loads(LABELS.read_text(encoding="utf-8"))
    if unknown := sorted(set(packages) - corpus.PINS.keys()):
        raise SystemExit(f"No pin for {', '.join(unknown)}; choose from {', '.join(corpus.PINS)}")
    changed = reported = total = 0
    for package in packages or corpus.PINS:
        (found, lines), known = findings(package), labels.get(package, {})
        for place in sorted(found.keys() - known.keys()):
            print(f"NEW  {package}/{place}: {found[place]}")
        for place in sorted(known.keys() - found.keys()):
            print(f"GONE {package}/{place}: was {known[place]}")
        changed += len(found.keys() ^ known.keys())
        false = sum(known[place].startswith("false") for place in found.keys() & known.keys())
        print(f"{package}: {len(found)} findings in {lines:,} lines, {false} labelled false", flush=True)
        if package in MUTATED:
            caught, made = mutants.score(corpus.fetch(package))
            reported, total = reported + caught, total + made
            print(f"{package}: {caught} of {made} mutants reported", flush=True)
    if total:
        print(f"mutation score: {reported} of {total}, {reported / total:.0%}")
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
