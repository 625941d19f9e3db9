"""False alarms and mutants on code that the checker was not tuned on.

    python benchmarks/unseen.py [--clones FOLDER] [--mutants]

Releases are downloaded. FOLDER holds a clone of each repository of `unseen.toml`, at its commit and under its own name;
without it, those are left out. The labels are those of the first run. Rules were changed for what it showed, so a new
figure needs a fresh list.
"""

from __future__ import annotations

import argparse
import tomllib
from collections import Counter
from pathlib import Path

import corpus
import mutants

SOURCES = Path(__file__).with_name("unseen.toml")


def places(folder: Path) -> set[str]:
    findings = corpus.findings(folder, ".", statuses=(0, 1, 2))  # some notebooks have cells that do not parse
    return {":".join(str(each[key]) for key in ("path", "cell", "line") if each.get(key)) for each in findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clones", type=Path)
    parser.add_argument("--mutants", action="store_true")
    options = parser.parse_args()
    first, counts = Counter[str](), Counter[str]()
    for source in tomllib.loads(SOURCES.read_text(encoding="utf-8"))["sources"]:
        if "release" in source:
            folder = corpus.install(source["release"])
        elif options.clones:
            folder = options.clones / source["repository"].partition("/")[2]
        else:
            continue
        kind = "libraries" if "release" in source else "scripts"
        first.update({f"{label} in {kind}": len(source.get(label, ())) for label in ("real", "false")})
        for place in sorted(places(folder)):
            label = next((each for each in ("real", "false") if place in source.get(each, ())), "unlabelled")
            counts[f"{label} in {kind}"] += 1
            print(f"{label:10} {folder.name}/{place}", flush=True)
        for marker in folder.glob("*/__init__.py") if options.mutants and "release" in source else ():
            reported, made = mutants.score(marker.parent)
            counts.update({"mutants reported": reported, "mutants": made})
    for title, counted in (("First run", first), ("Now", counts)):
        print(f"{title}: " + ", ".join(f"{count} {label}" for label, count in counted.items()))


if __name__ == "__main__":
    main()
