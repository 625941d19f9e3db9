import json
import textwrap
from typing import NamedTuple

import pytest

HEADER = "import functools\nimport numpy as np\nimport pytest\nimport torch\nfrom torch import nn\n"


class Run(NamedTuple):
    result: pytest.RunResult
    findings: list[dict]

    @property
    def lines(self):
        return sorted(finding["line"] for finding in self.findings)


@pytest.fixture
def project(pytester):
    """Write the package "lib" and its tests, and give the numbers of the lines that end in "# error"."""
    pytester.makeini("[pytest]\npythonpath = .\naddopts = -p no:cacheprovider -p no:hypothesispytest")
    pytester.mkdir(".git")  # the project's root, whatever lies above it

    def write(library, tests=""):
        source = HEADER + textwrap.dedent(library)
        pytester.makepyfile(
            **{"lib/__init__": source, "tests/test_lib": f"{HEADER}import lib\n{textwrap.dedent(tests)}"}
        )
        return [number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# error")]

    return write


@pytest.fixture
def run(pytester):
    def run(*arguments, packages="lib"):
        output = pytester.path / "findings.json"
        options = [f"--as-gpu-user={packages}", "--gpu-user-format=json", f"--gpu-user-output={output}"]
        options.append("--gpu-user-budget=60")  # the default would make results depend on the machine's speed
        result = pytester.runpytest(*options, *arguments)
        return Run(result, json.loads(output.read_text())["findings"] if output.exists() else [])

    return run
