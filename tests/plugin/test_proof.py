"""Under mypy too, the proof is on wherever a setting asks for it, and only a comment with a code closes a gap."""

import pytest

HEAD = "import torch\nfrom typeddev import Dev, Tensor\n"
GAP = HEAD + "def f(x: Tensor[Dev], path: str) -> None:\n    x @ torch.load(path)"
PROOF = '[tool.typeddev]\nselect = ["device-unproved"]\n'


@pytest.mark.parametrize("daemon", [False, True])
def test_nested_settings_turn_the_proof_on(project, daemon):
    project.write("top.py", GAP)
    project.write("part/inner.py", GAP)
    assert project.errors(daemon=daemon) == []
    project.write("part/pyproject.toml", PROOF)
    if daemon:  # it looks again only once a source has changed
        project.write("top.py", GAP + "\n")
    assert project.errors(daemon=daemon) == [("part/inner.py", 4, "device-unproved")]


def test_a_bare_ignore_closes_no_gap(project):
    project.write("pyproject.toml", PROOF)
    project.write("bare.py", GAP + "  # type: ignore\n")
    project.write("whole.py", f"# type: ignore\n{GAP}\n")
    project.write("coded.py", GAP + "  # type: ignore[device-unproved]\n")
    project.write("off.py", f"# mypy: disable-error-code=device-unproved\n{GAP}  # type: ignore\n")
    assert project.errors() == [("bare.py", 4, "device-unproved"), ("whole.py", 5, "device-unproved")]


def test_an_override_for_the_proof_must_match_a_file(project):
    project.write("a.py", GAP)
    project.configure("[typeddev:b.py]\nselect = device-unproved\n")
    done = project.mypy(".")
    assert done.returncode == 2
    assert "matches no Python file" in done.stdout + done.stderr


def test_an_ignore_counts_in_code_that_mypy_takes_to_be_unreachable(project):
    mixed = "    torch.ones(3).cuda() + torch.ones(3)"
    start = 'import sys, torch\nif sys.platform == "other":\n'
    project.write("ignored.py", f"{start}{mixed}  # type: ignore[device-mismatch]\n")
    project.write("shown.py", f"{start}{mixed}\n")
    assert project.errors() == [("shown.py", 3, "device-mismatch")]
