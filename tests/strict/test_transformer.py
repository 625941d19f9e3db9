import ast
import re

from tests.strict.sources import EXAMPLE


def test_it_uses_no_escape_hatch():
    source = EXAMPLE.read_text()
    assert not re.search(r"\b(cast|Any|ignore|assert_device)\b", source)
    attributes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    assert {node.attr for node in attributes if ast.unparse(node.value) == "torch"} == {"cuda"}


def test_it_trains_on_cuda(oracle):
    done = oracle(str(EXAMPLE), values=True)
    assert done.returncode == 0, done.stderr
    *_, last_report, continued = done.stdout.splitlines()
    assert "on cuda" in last_report
    assert int(re.search(r"accuracy (\d+)%", last_report)[1]) >= 95
    assert re.findall(r"\d+", continued) == [str((1 + 3 * place) % 16) for place in range(12)]
