"""Write what MPS lacks in the oracle's release of torch: conformance/oracle/python -m tools.backends [--check]"""

import argparse
import difflib
import json
import sys
from pathlib import Path

from tools.backends import transcribed
from tools.backends.autocast import autocast_policies
from tools.backends.kernels import missing_operators
from tools.backends.tracing import lacked_by
from tools.releases import installed_release
from tools.rules.session import prepare
from tools.rules.surface import public_layers, public_operations
from tools.rules.workers import map_in_children
from typeddev._rules import backends


def facts() -> dict[str, object]:
    operators = missing_operators()  # before the children are forked, so that they share it
    names = [*sorted(public_operations()), *public_layers()]
    lacked = {name: need for name, need in zip(names, map_in_children(lacked_by, names), strict=True) if need}
    return {
        "note": "Do not edit: tools/backends makes this from torch's wheel and source.",
        "has_one_device": transcribed.HAS_ONE_DEVICE,
        "pools_only_evenly": installed_release() in transcribed.POOLS_ONLY_EVENLY,
        "missing_dtypes": transcribed.MISSING_DTYPES,
        "messages": transcribed.MESSAGES,
        "fallback_operators": transcribed.FALLBACK_OPERATORS[installed_release()],
        "dtypes_lacked": {name: need for name, need in lacked.items() if need not in operators},
        "kernels_lacked": {name: need for name, need in lacked.items() if need in operators},
        "missing_operators": operators,
        "autocast": autocast_policies(),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if anything would change")
    options = parser.parse_args()
    prepare()
    path = Path(backends.__file__).with_name("mps") / f"{installed_release()}.json"
    old, new = path.read_text() if path.exists() else "", json.dumps(facts(), indent=1) + "\n"
    if options.check:
        sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True), path.name, "new", n=0))
    else:
        path.write_text(new)
    print(f"{path.name}: {'no change' if old == new else 'it differs'}")
    return int(old != new and options.check)


if __name__ == "__main__":
    sys.exit(main())
