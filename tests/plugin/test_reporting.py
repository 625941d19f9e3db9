"""Findings are mypy's own errors: its flags, comments and formats apply to them."""

import json

import pytest

MISMATCH, REQUIRED = "device-mismatch", "device-required"
MODEL = """
    import torch
    from torch import nn

    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.proj = nn.Linear(4, 4)
            self.scale = torch.ones(4)

        def forward(self, x):
            return self.proj(x) * self.scale
"""
HEAD = 'import torch\ngpu = torch.ones(3, device="cuda")\ncpu = torch.ones(3, device="cpu")\n'
MIXED = HEAD + "gpu + cpu\n"
PLAIN_FACTORY = "import torch\ntorch.ones(3)\n"


def test_unannotated_code_gets_an_error_with_notes_on_its_own_line(project):
    project.write("nets/model.py", MODEL)
    done = project.mypy("nets", "--show-column-numbers")
    error, *notes, summary = done.stdout.splitlines()
    assert error.startswith("nets/model.py:11:16: error: ") and error.endswith(f"  [{MISMATCH}]")
    assert notes and all(note.startswith("nets/model.py:11:16: note: ") for note in notes)
    assert any(" nets/model.py:8" in note for note in notes)
    assert summary.startswith("Found 1 error")
    assert done.returncode == 1
    assert project.mypy("nets", "--show-column-numbers").stdout == done.stdout


def test_json_holds_the_notes_as_the_hint(project):
    project.write("model.py", MODEL)
    [error] = map(json.loads, project.mypy("model.py", "--output=json").stdout.splitlines())
    assert (error["file"], error["line"], error["column"], error["code"]) == ("model.py", 11, 15, MISMATCH)
    assert "model.py:8" in error["hint"]


@pytest.mark.parametrize("daemon", [False, True])
def test_ignore_comments(project, daemon):
    comments = [
        "gpu + cpu  # type: ignore[device-mismatch]",
        "gpu + cpu  # type: ignore[device]",
        "gpu + cpu  # type: ignore",
        "gpu + cpu  # typeddev: ignore[device-mismatch]",
        "torch.cat([gpu,",
        "           cpu])  # type: ignore[device-mismatch]",
        "gpu + gpu  # type: ignore[device-mismatch]",
        "gpu + cpu  # type: ignore[device-needs-cpu]",
    ]
    project.write("lines.py", HEAD + "\n".join(comments))
    project.write("whole.py", "#!/usr/bin/env python\n# type: ignore\n" + MIXED)
    project.write("inline.py", '# mypy: disable-error-code="device-mismatch"\n' + MIXED)
    project.write("silent.py", "# mypy: ignore-errors\n" + MIXED)
    assert project.errors("--warn-unused-ignores", daemon=daemon) == [
        ("lines.py", 10, "unused-ignore"),
        ("lines.py", 11, MISMATCH),
        ("lines.py", 11, "unused-ignore"),
    ]


def test_codes_are_switched_by_flags(project):
    project.write("mixed.py", MIXED)
    project.write("plain.py", PLAIN_FACTORY)
    assert project.errors() == [("mixed.py", 4, MISMATCH)]
    assert project.errors("--disable-error-code=device") == []
    assert project.errors("--disable-error-code", MISMATCH, "--enable-error-code", REQUIRED) == [
        ("plain.py", 2, REQUIRED)
    ]


def test_per_module_options(project):
    project.configure("""
        [mypy-disabled]
        disable_error_code = device-mismatch
        [mypy-ignored]
        ignore_errors = True
        [mypy-enabled]
        enable_error_code = device-required
    """)
    for name in ("disabled", "ignored", "usual"):
        project.write(f"{name}.py", MIXED)
    for name in ("enabled", "plain"):
        project.write(f"{name}.py", PLAIN_FACTORY)
    assert project.errors() == [("enabled.py", 2, REQUIRED), ("usual.py", 4, MISMATCH)]


@pytest.mark.parametrize("daemon", [False, True])
def test_settings_apply_and_a_change_to_them_is_noticed(project, daemon):
    project.write("mixed.py", MIXED)
    project.write("vendor/mixed_too.py", MIXED)
    project.write("plain.py", PLAIN_FACTORY)
    project.write("pyproject.toml", '[tool.typeddev]\nexclude = ["vendor/"]\n')
    assert project.errors(daemon=daemon) == [("mixed.py", 4, MISMATCH)]
    project.write("pyproject.toml", f'[tool.typeddev]\nselect = ["{REQUIRED}"]\nignore = ["{MISMATCH}"]\n')
    assert project.errors(daemon=daemon) == [("plain.py", 2, REQUIRED)]


@pytest.mark.parametrize("daemon", [False, True])
def test_the_commands_baseline_holds_back_old_findings_only(project, daemon):
    old = HEAD + "gpu + cpu  # type: ignore[device-mismatch]\ngpu + cpu\n"
    project.write("mixed.py", old)
    project.write("pyproject.toml", '[tool.typeddev]\nbaseline = "accepted.json"\n')
    assert "There is no such baseline" in str(project.mypy(".", daemon=daemon))
    accept = ("-m", "typeddev", "check", "--write-baseline", "accepted.json")
    assert project.python(*accept).returncode == 0
    project.write("mixed.py", old + "gpu + cpu\n")
    assert project.errors("--warn-unused-ignores", daemon=daemon) == [("mixed.py", 6, MISMATCH)]
    assert project.python(*accept).returncode == 0
    assert project.errors("--warn-unused-ignores", daemon=daemon) == []


def test_settings_are_read_from_the_named_configuration(project):
    project.write("plain.py", PLAIN_FACTORY)
    configuration = (project.folder / "mypy.ini").read_text()
    project.write("tools/lint.ini", f"{configuration}[typeddev]\nselect = {REQUIRED}\n")
    assert project.errors("--config-file=tools/lint.ini") == [("plain.py", 2, REQUIRED)]


def test_reveal_type_shows_the_device_and_is_no_error(project):
    project.write("show.py", HEAD + "reveal_type(cpu)\n")
    done = project.mypy("show.py")
    assert done.stdout.splitlines()[:2] == [
        'show.py:4: note: Revealed type is "Any"',
        'show.py:4: note: Revealed device type is "Tensor[Cpu]"',
    ]
    assert done.returncode == 0


def test_mypys_own_error_for_an_annotation_gains_the_explanation(project):
    project.write("bad.py", 'from typeddev import Tensor\ndef f(x: Tensor["cuda"]) -> None: ...\n')
    done = project.mypy("bad.py")
    assert done.errors == [("bad.py", 2, "name-defined")]
    assert 'bad.py:2: note: "cuda" is not a device type' in done.stdout


def test_the_text_that_mypy_checks_is_checked_rather_than_the_disk(project):
    project.write("edited.py", HEAD)
    project.write("unsaved.txt", MIXED)
    assert project.errors() == []
    assert project.errors("--shadow-file", "edited.py", "unsaved.txt") == [("edited.py", 4, MISMATCH)]
    assert project.errors() == []
    assert project.mypy("-c", MIXED).errors == [("<string>", 4, MISMATCH)]


def test_beside_pydantics_plugin_in_either_order(project):
    program = """
        import pydantic

        class Options(pydantic.BaseModel, frozen=True):
            width: int

        Options()
    """
    project.write("options.py", program)
    project.write("mixed.py", MIXED)
    skipped = "[mypy-torch.*,numpy.*,rich.*,hypothesis.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
    for plugins in ("pydantic.mypy, typeddev.mypy", "typeddev.mypy, pydantic.mypy"):
        project.configure(skipped, plugins=plugins, base="")
        project.write("loose.py", "import pydantic\nclass Loose(pydantic.BaseModel):\n    width = 3\n")
        assert project.errors() == [
            ("loose.py", 3, "pydantic-field"),
            ("mixed.py", 4, MISMATCH),
            ("options.py", 6, "call-arg"),
        ]
