"""Run the tests of releases that shipped a device bug under `pytest --as-gpu-user`, and count the bugs that are shown.

    python benchmarks/gpu_user_bugs.py [RELEASE ...]
    python benchmarks/gpu_user_bugs.py --eligible [RELEASE ...]    check that each belongs in gpu_user_bugs.toml

A bug is shown if a finding, or one of its notes, points at one of its lines in releases/bugs.tsv. Unsure cases do not
count. A bug is eligible if `typeddev check` misses it, and the tests run one of its lines on the CPU.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib

import corpus
import releases
from gpu_user import HERE, Suite, fetch, run_as_user, run_tests
from releases import Bug


def read_bugs() -> dict[str, tuple[Bug, Suite]]:
    table = {(bug.spec, bug.file): bug for bug in releases.read_table(releases.TABLES / "bugs.tsv")}
    suites = tomllib.loads((HERE / "gpu_user_bugs.toml").read_text(encoding="utf-8"))
    return {
        spec: (table[spec, suite["file"]], {**suite, "needs": [spec, *suite.get("needs", ())]})
        for spec, suite in suites.items()
    }


def is_shown(bug: Bug, suite: Suite, *, verbose: bool) -> bool:
    _, lines, findings = run_as_user(suite, bug.file.partition("/")[0], *["-vv"] * verbose)
    if verbose:
        print(*lines, sep="\n")
    folder, path = fetch(suite)[0], releases.source(bug.spec, bug.file)
    places = findings + [note["place"] for finding in findings for note in finding["notes"] if note["place"]]
    return any(place["line"] in bug.lines and (folder / place["path"]).resolve() == path for place in places)


def is_eligible(bug: Bug, suite: Suite) -> bool:
    suite = {**suite, "needs": [*suite["needs"], "coverage"]}
    with tempfile.TemporaryDirectory() as scratch:
        options = [f"--data-file={scratch}/data", f"--include={corpus.install(bug.spec) / bug.file}"]
        run_tests(suite, launcher=["-m", "coverage", "run", *options])
        command = [sys.executable, "-m", "coverage", "json", *options, "-o", "-"]
        report = subprocess.run(command, env=fetch(suite)[1], capture_output=True, check=True).stdout
    reached = {line for file in json.loads(report)["files"].values() for line in file["executed_lines"]}
    return bool(bug.lines & reached) and not bug.lines & releases.reported_lines(bug.spec, bug.file, ())


def main() -> int:
    bugs = read_bugs()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("specs", nargs="*", metavar="RELEASE", help=f"of {', '.join(bugs)} (default: all)")
    parser.add_argument("--eligible", action="store_true")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each report, with its unsure cases")
    args = parser.parse_args()
    if unknown := [spec for spec in args.specs if spec not in bugs]:
        parser.error(f"gpu_user_bugs.toml has no release {unknown[0]}")
    chosen, word, hits = args.specs or list(bugs), "eligible" if args.eligible else "shown", 0
    for bug, suite in map(bugs.__getitem__, chosen):
        is_hit = is_eligible(bug, suite) if args.eligible else is_shown(bug, suite, verbose=args.verbose)
        hits += is_hit
        print(f"{word if is_hit else f'NOT {word}'} {bug}", flush=True)
    print(f"{hits} of {len(chosen)} bugs are {word}")
    return int(args.eligible and hits < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
