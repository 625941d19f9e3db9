"""Annotate a copy of gpt-fast, plant bugs in it one at a time, and count those that mypy reports with the plugin.

python benchmarks/planted.py PATH/TO/gpt-fast [--command]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

EDITS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
FILES = list(EDITS["annotate"])
SETTINGS = """\
[tool.mypy]
plugins = ["typeddev.mypy"]
follow_imports = "silent"
ignore_missing_imports = true

[tool.typeddev]
select = {select}
"""


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text(encoding="utf-8")
    if old not in text:
        sys.exit(f"{file.name} has no {old!r}; check out revision {EDITS['revision']} of gpt-fast")
    file.write_text(text.replace(old, new), encoding="utf-8")


def errors(folder: Path, tool: list[str]) -> list[str]:
    done = subprocess.run(
        [sys.executable, "-m", *tool, *FILES], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode > 1:
        sys.exit(done.stdout + done.stderr)
    return [line for line in done.stdout.splitlines() if ": error: " in line]


def place(error: str) -> tuple[str, ...]:
    return tuple(error.split(":")[:2])


def measure(folder: Path, tool: list[str]) -> str:
    before = errors(folder, tool)
    print(*before, sep="\n", end="\n" * bool(before))
    places = set(map(place, before))
    reported = 0
    for name, (file, old, new) in EDITS["bugs"].items():
        correct = (folder / file).read_bytes()
        edit(folder / file, old, new + "\n" * (old.count("\n") - new.count("\n")))
        found = [line for line in errors(folder, tool) if "[device-" in line and place(line) not in places]
        (folder / file).write_bytes(correct)
        reported += bool(found)
        print(f"  {name}: {found[0] if found else 'MISSED'}", flush=True)
    return f"{reported} of {len(EDITS['bugs'])} bugs reported, and {len(before)} errors in the correct code"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--command", action="store_true", help="use `typeddev check`, which is quicker, for mypy")
    options = parser.parse_args()
    if not all((options.checkout / file).is_file() for file in FILES):
        parser.error(f"{options.checkout} lacks {' or '.join(FILES)}; give the folder of a clone of gpt-fast")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for source in options.checkout.glob("*.py"):
            shutil.copyfile(source, folder / source.name)
        for file, edits in EDITS["annotate"].items():
            for old, new in edits:
                edit(folder / file, old, new)
        for title, select in (("Without the proof", []), ("With the proof", ["device-unproved"])):
            (folder / "pyproject.toml").write_text(SETTINGS.format(select=select), encoding="utf-8")
            print(f"{title}: {measure(folder, ['typeddev', 'check'] if options.command else ['mypy'])}")


if __name__ == "__main__":
    main()
