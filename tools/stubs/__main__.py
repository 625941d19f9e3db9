"""Write the strict tier's stubs from the rule table and torch's signatures."""

import argparse
import sys

from tools.releases import STUBS, installed_release
from tools.stubs.generate import COMMAND, generate, stale


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a file is out of date")
    check = parser.parse_args(argv).check
    if installed_release() != STUBS:
        print(
            f"The stubs come from torch {STUBS}, but {installed_release()} is installed. Install torch "
            f"{STUBS}, or move the stubs on by changing STUBS in tools/releases.py",
            file=sys.stderr,
        )
        return 2
    files = generate()
    outdated = stale(files)
    for path in outdated:
        if check:
            print(f"{path} is out of date: run {COMMAND}")
        elif path in files:
            path.write_text(files[path], encoding="utf-8")
            print(f"Wrote {path}")
        else:
            print(f"{path} is not one of the generated files: delete it")
    return int(any(check or path not in files for path in outdated))


if __name__ == "__main__":
    sys.exit(main())
