"""Run pytest for gpu_user.py, with what a suite's table asks for beyond pytest's own options.

python -P benchmarks/run_suite.py SUITE_AS_JSON [PYTEST_OPTION ...]
"""

from __future__ import annotations

import json
import sys
import zlib

import pytest


class Sample:
    """Keep about one test in `one_in`, by a checksum of its name, so that every run takes the same ones."""

    def __init__(self, one_in: int) -> None:
        self._one_in = one_in

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % self._one_in == 0]


if __name__ == "__main__":
    suite = json.loads(sys.argv[1])
    exec(suite.get("prelude", ""), {})
    sys.exit(pytest.main(sys.argv[2:], plugins=[Sample(suite.get("one_in", 1))]))
