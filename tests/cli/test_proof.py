"""The proof is on wherever a setting asks for it, and the summary says how far it reaches."""

import pytest

HEAD = "import torch\nfrom typeddev import Dev, Tensor\n"
GAP = HEAD + "def f(x: Tensor[Dev], path: str) -> None:\n    x @ torch.load(path)\n"
ON = "enable_error_code = device-unproved\n"
OFF = "disable_error_code = device-unproved\n"


@pytest.mark.parametrize(
    ("name", "text", "is_on"),
    [
        ("pyproject.toml", '[tool.mypy]\nenable_error_code = ["device-unproved"]\n', True),
        ("pyproject.toml", '[[tool.mypy.overrides]]\nmodule = ["shop.*"]\nenable_error_code = ["device"]\n', True),
        ("mypy.ini", f"[mypy]\n[mypy-other,*.nets]\n{ON}", True),
        ("mypy.ini", f"[mypy]\n[mypy-shop.nets]\n{ON}[mypy-shop.*]\n{OFF}", True),
        ("mypy.ini", f"[mypy]\n[mypy-shop]\n{ON}", False),
        ("mypy.ini", f"[mypy]\n{ON}[mypy-shop.*]\n{OFF}", False),
        ("mypy.ini", f"[mypy]\n{ON}[typeddev]\nignore = device-unproved\n", False),
        ("src/shop/nets.py", GAP + '# mypy: enable-error-code="misc, device-unproved"\n', True),
    ],
)
def test_mypys_options_turn_the_proof_on(project, name, text, is_on):
    project.write("src/shop/__init__.py", "")
    project.write("src/shop/nets.py", GAP)
    project.write(name, text)
    assert project.check().errors == ["src/shop/nets.py:4"] * is_on
    assert project.check("--ignore", "device-unproved").status == 0


def test_an_override_for_the_proof_must_match_a_file_of_the_project(project):
    override = '[[tool.typeddev.overrides]]\npaths = ["top.py", "src/{}/"]\nselect = ["device-unproved"]\n'
    project.write("top.py", "")
    project.write("src/models/a.py", GAP)
    project.write("pyproject.toml", override.format("model"))
    status, _, err = project.check()
    assert status == 2
    assert 'device-unproved for "src/model/", which matches no Python file' in err
    project.write("pyproject.toml", override.format("models"))
    assert (project.check("top.py").status, project.check().status) == (0, 1)


@pytest.mark.parametrize(
    ("comment", "status"),
    [("type: ignore", 1), ("type: ignore[device]", 0), ("typeddev: ignore", 0)],
)
@pytest.mark.parametrize("operand", ["torch.load(path)", "torch.ones(3)"])
def test_a_bare_type_ignore_counts_for_nothing_under_the_proof(project, comment, status, operand):
    project.write("a.py", GAP.replace("torch.load(path)", f"{operand}  # {comment}"))
    assert project.check("--select", "device-unproved").status == status
    assert project.check().status == 0


def test_the_summary_counts_functions_and_silenced_gaps(project):
    others = "def g(x: Tensor[Dev]) -> Tensor[Dev]:\n    return x + 1\ndef h(x):\n    return x.relu()\ndef i(): ...\n"
    project.write("pyproject.toml", '[[tool.typeddev.overrides]]\npaths = ["a.py"]\nselect = ["device-unproved"]\n')
    project.write("a.py", GAP.rstrip() + "  # type: ignore[device-unproved]\n" + others)
    project.write("b.py", GAP)
    for _ in ("cold", "warm"):
        line = (
            "Proved 1 of 2 annotated functions; 2 functions with tensors outside the proof; 1 gap silenced by comments"
        )
        assert line in project.check().out.splitlines()
    assert project.json()["proof"] == {"annotated": 2, "proved": 1, "outside": 2, "silenced": 1}
    assert "proof" not in project.json("b.py")
    assert "Proved" not in project.check("b.py").out
