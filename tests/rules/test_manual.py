"""The examples in docs/device-rules.md are true. A table's column says what each call in it must do."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/device-rules.md").read_text()
CLAIMS = {
    "Works": lambda verdict, waited: not verdict.endswith("Error"),
    "Fails": lambda verdict, waited: verdict in ("RuntimeError", "TypeError", "NotImplementedError"),
    "On the CPU": lambda verdict, waited: verdict == "cpu",
    "On `cuda:0`": lambda verdict, waited: verdict == "cuda:0",
    "Waits": lambda verdict, waited: waited,
    "Does not wait": lambda verdict, waited: not waited and not verdict.endswith("Error"),
}
# Each call runs again with every tensor on the CPU, where it must work: then devices are why it failed.
RUNNER = """
import ctypes, json, re, sys
from conformance.probes import Probe, outcome

syncs = ctypes.c_long.in_dll(ctypes.CDLL("libcudart.so.13"), "oracle_syncs")

def run(code):
    before = syncs.value
    return outcome(Probe("example", code, "")), syncs.value - before

_, of_the_prelude = run("None")
for code in json.loads(sys.argv[1]):
    verdict, count = run(code)
    on_cpu = re.sub(r"\\b[gh](?=[v01iInm]?0?\\b)", "c", code).replace(".cuda()", "").replace('"cuda"', '"cpu"')
    print(json.dumps([verdict, count > of_the_prelude, run(on_cpu)[0]]))
"""


def examples():
    for block in re.findall(r"(?:^\|.*\n)+", PAGE, re.MULTILINE):
        header, _, *rows = ([cell.strip() for cell in row.split("|")] for row in block.splitlines())
        for row in rows:
            for column, cell in zip(header, row, strict=True):
                if column in CLAIMS:
                    yield from ((column, code) for code in re.findall(r"`(.*?)`", cell))


def test_the_quoted_rules_are_in_the_table():
    quoted = re.search(r"```text\n(.*?)```", (ROOT / "conformance/rules.md").read_text(), re.DOTALL)[1].splitlines()
    assert set(quoted) <= set((ROOT / "typeddev/_rules/operations.txt").read_text().splitlines())


def test_the_examples_hold(oracle, tmp_path):
    claims = list(examples())
    assert {column for column, _ in claims} == set(CLAIMS)
    (tmp_path / "runner.py").write_text(f"import sys; sys.path.insert(0, {str(ROOT)!r}){RUNNER}")
    # A probe ends with an expression.
    codes = [f"{code}; None" if re.search(r" \+?= ", code) else code for _, code in claims]
    process = oracle(tmp_path / "runner.py", json.dumps(codes))
    assert process.returncode == 0, process.stderr
    outcomes = map(json.loads, process.stdout.splitlines())
    wrong = [
        (column, code, verdict, on_cpu)
        for (column, code), (verdict, waited, on_cpu) in zip(claims, outcomes, strict=True)
        if not CLAIMS[column](verdict, waited) or (column == "Fails" and on_cpu.endswith("Error"))
    ]
    assert not wrong, "\n".join(map(str, wrong))
