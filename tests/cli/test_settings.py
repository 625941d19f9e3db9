import codecs
import re
from dataclasses import replace
from pathlib import Path

import pytest

from typeddev._checker.project import Project
from typeddev._checker.report import Finding, Span
from typeddev._config import settings as _settings
from typeddev._config.settings import Override, Settings, SettingsError

TOML = """\
[tool.typeddev]  # café
select = ["device-required", "device-hard-coded"]
exclude = ["vendor/"]
default-device = "unknown"

[[tool.typeddev.overrides]]
paths = ["tests/", "scripts/"]
ignore = ["device-required"]
"""
INI = """\
[mypy]
strict = True

[typeddev]  # café
select =
    device-required,
    device-hard-coded,
exclude = vendor\\
default_device = Unknown  ; as mypy spells its keys

[typeddev:tests/, scripts/]
ignore = ["device-required"]
"""
SAVED = {
    "plain": str.encode,
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("name", "text"), [("pyproject.toml", TOML), ("mypy.ini", INI)], ids=["toml", "ini"])
def test_every_way_of_saving_gives_the_same_settings(project, name, text, saved):
    file = project.write(name, SAVED[saved](text))
    assert _settings.load(project.root / "deep/below") == Settings(
        root=str(project.root),
        file=str(file),
        select=("device-required", "device-hard-coded"),
        exclude=("vendor/",),
        default_device_known=False,
        overrides=(Override(("tests/", "scripts/"), ignore=("device-required",)),),
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "pyproject.toml",
            "[tool.typeddev]\nselct = []",
            'Did you mean "select"? The keys are: select, ignore, exclude',
        ),
        ("pyproject.toml", '[tool.typeddev]\nignore = ["device-mismach"]', 'Did you mean "device-mismatch"?'),
        ("pyproject.toml", "[tool.typeddev]\nselect = 3", '"select" must be a list of strings'),
        ("pyproject.toml", '[tool.typeddev]\ndefault-device = "cuda"', "must be cpu or unknown"),
        ("pyproject.toml", "[tool.typeddev]\nselect = [", "Not valid TOML"),
        ("pyproject.toml", "[typeddev]\nselect = []", "must be spelled [tool.typeddev]"),
        ("pyproject.toml", "[tool]\ntypeddev = true", "Expected a table"),
        ("pyproject.toml", "[tool.typeddev.overrides]\npaths = []", "double brackets"),
        ("pyproject.toml", "[[tool.typeddev.overrides]]\nignore = []", 'needs "paths"'),
        ("pyproject.toml", '[tool.typeddev]\nsource-roots = ["lib"]', "is not a folder"),
        ("pyproject.toml", "[tool.typeddev]\nexclude = ['^build/']", "is a regular expression"),
        ("pyproject.toml", '[tool.typeddev]\nstub-paths = ["stubs"]', '"stub-paths" names'),
        ("pyproject.toml", '[tool.typeddev]\nbackends = ["MPS"]', 'Did you mean "mps"?'),
        ("pyproject.toml", "[tool.typeddev]\nbackends = []", "at least one of cuda, mps"),
        ("pyproject.toml", "[tool.typeddev]\nfail-under = 101", "percentage from 0 to 100"),
        ("pyproject.toml", "[tool.typeddev]\nfail-under = nan", "percentage from 0 to 100"),
        ("pyproject.toml", "[tool.typeddev]\nfail-under = true", "percentage from 0 to 100"),
        ("pyproject.toml", TOML.encode("utf-16"), "Line 1 is not valid UTF-8; save the file as UTF-8"),
        ("mypy.ini", INI.encode("cp1252"), "Line 4 is not valid UTF-8; save the file as UTF-8"),
        ("mypy.ini", "[typeddev]\nstrict = True", 'Unknown key "strict"'),
        ("mypy.ini", "[typeddev]\nselect", "Not a valid INI file"),
        ("mypy.ini", "[tool.typeddev]\nselect = device", "must be spelled [typeddev]"),
    ],
)
def test_a_bad_setting_stops_the_run_and_names_the_file_and_the_cause(project, name, text, message):
    project.write(name, text)
    project.write("a.py", project.bug)
    status, out, err = project.check()
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert name in err
    assert message in err


def test_two_files_with_settings_are_refused(project):
    project.write("pyproject.toml", TOML)
    project.write("mypy.ini", INI)
    with pytest.raises(SettingsError, match=re.escape("mypy.ini both hold")):
        _settings.load(project.root)


def test_the_search_passes_other_tools_files_and_stops_at_the_repository(project):
    project.write("../pyproject.toml", TOML)
    project.write("pkg/pyproject.toml", "broken [")
    project.write("pkg/setup.cfg", "[metadata]\nauthor = Zoë\n".encode("cp1252"))
    assert _settings.load(project.root / "pkg") == Settings(str(project.root / "pkg"))
    project.write("mypy.ini", INI)
    assert _settings.load(project.root / "pkg").root == str(project.root)


def test_the_last_layer_and_the_more_exact_name_decide(tmp_path):
    def shown(settings, name="a.py"):
        span = Span(str(tmp_path / name), 1, 0, 1, 1)
        findings = [Finding(span, "device-mismatch", ""), Finding(span, "device-required", "", opt_in=True)]
        return [finding.code for finding in findings if settings.shows(finding, span.path)]

    default = Settings(str(tmp_path))
    assert shown(default) == ["device-mismatch"]
    assert shown(replace(default, select=("device",))) == ["device-mismatch", "device-required"]
    assert shown(replace(default, select=("device-required",), ignore=("device",))) == ["device-required"]
    assert shown(replace(default, select=("device",), ignore=("device-mismatch",))) == ["device-required"]
    layered = replace(default, select=("device-required",), overrides=(Override(("tests/",), ignore=("device",)),))
    assert shown(layered) == ["device-mismatch", "device-required"]
    assert shown(layered, "pkg/tests/a.py") == []
    assert shown(replace(default, exclude=("a.*",))) == []


def test_the_command_line_overrules_the_settings(project):
    project.write("a.py", "import torch\nx = torch.ones(3)\n")
    assert project.check().errors == []
    assert project.check("--select", "device-required").errors == ["a.py:2"]
    project.write("pyproject.toml", '[tool.typeddev]\nselect = ["device-required"]')
    assert project.check().errors == ["a.py:2"]
    assert project.check("--ignore", "device-mismatch,device-required").errors == []


def test_a_typeddev_factory_needs_a_device_unless_the_code_is_ignored(project):
    project.write("a.py", "import typeddev as td\nx = td.ones(3)\n")
    assert project.check().errors == ["a.py:2"]
    assert project.check("--ignore", "device-required").errors == []


def test_selecting_a_default_code_explains_that_select_adds(project):
    project.write("a.py", project.bug)
    assert "add --ignore device" in project.check("--select", "device-needs-cpu").err
    assert project.check("--select", "device-needs-cpu", "--ignore", "device")[::2] == (0, "")


def test_an_unknown_default_device_silences_bare_factories_even_with_a_warm_cache(project):
    project.write("a.py", project.bug)
    assert project.check().status == 1
    project.write("pyproject.toml", '[tool.typeddev]\ndefault-device = "unknown"')
    assert project.check().status == 0


def test_outside_tensors_of_unknown_device_leave_only_what_the_code_shows(project):
    def lines(*words):
        return [(each["line"], each["code"]) for each in project.json(*words)["findings"]]

    project.write(
        "a.py",
        "import torch\n"
        "def ranked(s):\n    return s.softmax(-1) * torch.arange(4)\n"
        "def padded(x):\n    return torch.ones(3, device=x.device) + torch.zeros(3)\n",
    )
    assert lines() == [(5, "device-mismatch")]
    assert lines("--select", "device-assumes-cpu") == [(3, "device-assumes-cpu"), (5, "device-mismatch")]
    project.write("pyproject.toml", '[tool.typeddev]\noutside-tensors = "any"')
    assert lines() == [(3, "device-assumes-cpu"), (5, "device-mismatch")]
    assert lines("--ignore", "device-assumes-cpu") == [(5, "device-mismatch")]


def test_backends_and_stub_paths_reach_the_checker_and_key_the_cache(project, monkeypatch):
    def options(*words):
        made.clear()
        project.check(*words)
        return [(each["backends"], [Path(path).name for path in each["stub_paths"]]) for each in made]

    def spy(*arguments, **keywords):
        made.append(keywords)
        return Project(*arguments, **keywords)

    made = []
    monkeypatch.setattr("typeddev._checker.project.Project", spy)
    for name in ("a.py", "ours/library.pyi", "mypys/library.pyi"):
        project.write(name, "")
    assert options() == [(("cuda",), [])]
    assert options("--backend", "cuda") == []
    assert options("--backend", "mps", "--backend", "cuda") == [(("cuda", "mps"), [])]
    project.write("mypy.ini", "[mypy]\nmypy_path = mypys\n[typeddev]\nbackends = mps\nstub_paths = ours\n")
    assert options() == [(("mps",), ["ours", "mypys"])]
    assert options("--backend", "cuda") == [(("cuda",), ["ours", "mypys"])]
    assert 'Unknown backend "tpu" in --backend' in project.check("--backend", "tpu").err
