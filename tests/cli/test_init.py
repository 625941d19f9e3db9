import importlib.util
import os
import subprocess
import sys

import pytest

TOML_SETTINGS = (
    '\n[tool.typeddev]\n# To refuse every unknown device in annotated functions:\n# select = ["device-unproved"]\n'
)
INI_SETTINGS = "\n[typeddev]\n# To refuse every unknown device in annotated functions:\n# select = device-unproved\n"

# Each has a file's name, and its text with what init adds between « and ».
LAYOUTS = {
    "toml": ("pyproject.toml", '# ours\n[tool.mypy]\nstrict=true  # why\n«plugins = ["typeddev.mypy"]\n»\n[tool.x]\n'),
    "toml list": ("pyproject.toml", "[tool.mypy]\nplugins = ['a'«, \"typeddev.mypy\"»]  # why\n"),
    "toml long list": ("pyproject.toml", '[tool.mypy]\nplugins = [\n  "a",  # why\n«  "typeddev.mypy",\n»]\n'),
    "toml string": ("pyproject.toml", '[tool.mypy]\nplugins = "«typeddev.mypy, »a"  # why\n'),
    "toml overrides": (
        "pyproject.toml",
        '[tool.mypy]\n«plugins = ["typeddev.mypy"]\n»\n[tool.x]\n\n[[tool.mypy.overrides]]\nmodule = "a"\n',
    ),
    "toml overrides alone": (
        "pyproject.toml",
        '«[tool.mypy]\nplugins = ["typeddev.mypy"]\n»[[tool.mypy.overrides]]\nmodule = "a"\n',
    ),
    "toml dotted": ("pyproject.toml", '[tool]\nmypy.strict = true\n«mypy.plugins = ["typeddev.mypy"]\n»'),
    "toml without mypy": (
        "pyproject.toml",
        '[project]\nname = "é"«\n\n[tool.mypy]\nplugins = ["typeddev.mypy"]\nignore_missing_imports = true\n'
        "explicit_package_bases = true\n»",
    ),
    "ini": ("mypy.ini", "; ours\n[mypy]\nStrict:True\n«plugins = typeddev.mypy\n»\n# why\n[mypy-a.*]\nx = 100%\n"),
    "ini without a last line end": (".mypy.ini", "[mypy]\nstrict = True«\nplugins = typeddev.mypy\n»"),
    "ini list": ("setup.cfg", "[metadata]\nname=a\n\n[mypy]\nplugins = «typeddev.mypy, »a, b\n"),
    "ini long list": ("setup.cfg", "[mypy]\nplugins =\n«  typeddev.mypy,\n»  # why\n  a,\n  b\nstrict = True\n"),
    "ini hanging list": ("mypy.ini", "[mypy]\nplugins = «typeddev.mypy, »a,\n          b\n"),
    "ini without mypy": ("mypy.ini", "[mypy-a.*]\nignore_errors = True\n«\n[mypy]\nplugins = typeddev.mypy\n»"),
}


def files(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and ".typeddev_cache" not in path.parts)
    return {path.relative_to(project.root).as_posix(): path.read_bytes() for path in paths}


def next_commands(run):
    return [line.partition("#")[0].strip() for line in run.out.splitlines()[-2:]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(("name", "marked"), LAYOUTS.values(), ids=LAYOUTS)
def test_it_only_adds_and_only_once(project, name, marked, line_end):
    parts = marked.replace("\n", line_end).replace("»", "«").split("«")
    project.write("a.py", project.fixed)
    project.write(name, "".join(parts[::2]).encode())
    assert next_commands(project.run("init")) == ["typeddev annotate .", "mypy ."]
    settings = TOML_SETTINGS if name.endswith("toml") else INI_SETTINGS
    assert project.read(name) == "".join(parts) + settings.replace("\n", line_end)
    before = files(project)
    assert "already set up" in project.run("init").out
    assert files(project) == before


def test_a_project_without_configuration_gets_a_gate_under_mypy(project):
    project.write("a.py", project.bug)
    assert project.run("init").status == 0
    assert set(files(project)) == {"a.py", "mypy.ini"}
    done = subprocess.run([sys.executable, "-m", "mypy", "--no-site-packages", "."], capture_output=True, text=True)
    assert done.stdout.count(": error: ") == 1
    assert "[device-mismatch]" in done.stdout


@pytest.mark.parametrize(
    "sources",
    [
        {"util/misc.py": "", "train.py": "import util.misc\n", "one/main.py": "", "two/main.py": ""},
        {"src/shop/__init__.py": "count = 1\n", "tests/test_shop.py": "import shop\nreveal_type(shop.count)\n"},
    ],
    ids=["scripts", "src"],
)
def test_mypy_can_read_the_usual_layouts(project, sources):
    for name, text in sources.items():
        project.write(name, text)
    project.run("init")
    done = subprocess.run([sys.executable, "-m", "mypy", "--no-site-packages", "."], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Any" not in done.stdout


def test_the_plugin_goes_where_mypy_reads_and_settings_stay_where_they_are(project):
    project.write("a.py", project.fixed)
    project.write("mypy.ini", b"\xef\xbb\xbf[mypy]\nfiles = a.py\n")
    project.write("pyproject.toml", kept := "[tool.mypy]\n[tool.ty]\n[tool.typeddev]\n")
    assert next_commands(project.run("init"))[1] == "mypy"
    assert project.read("mypy.ini") == "[mypy]\nfiles = a.py\nplugins = typeddev.mypy\n"
    assert project.read("pyproject.toml") == kept


def test_a_part_of_a_monorepo_does_not_hide_the_configuration_above_it(project, monkeypatch):
    project.write("setup.cfg", "[mypy]\n[typeddev:tests/]\nignore = device\n")
    project.write("part/pyproject.toml", "")
    project.write("part/src/a.py", project.bug)
    monkeypatch.chdir("part/src")
    assert f"Next, in {project.root / 'part'}:" in project.run("init", "--baseline").out
    assert project.read("part/pyproject.toml") == ""
    assert "apart from 1 in the baseline" in project.check().out


def test_outside_a_repository_no_file_above_is_edited(project, monkeypatch):
    os.rmdir(".git")
    project.write(".mypy.ini", "[mypy]\n")
    project.write("work/a.py", project.fixed)
    monkeypatch.chdir("work")
    project.run("init")
    assert project.read(".mypy.ini") == "[mypy]\n"
    assert "typeddev.mypy" in project.read("work/mypy.ini")


@pytest.mark.parametrize(
    ("name", "text"), [("pyproject.toml", "[tool.ty.rules]\n"), ("ty.toml", ""), ("pyrefly.toml", ""), (None, "")]
)
def test_without_mypy_the_command_is_the_gate(project, monkeypatch, name, text):
    project.write("a.py", project.fixed)
    if name:
        project.write(name, text)
    else:
        find = importlib.util.find_spec
        monkeypatch.setattr("importlib.util.find_spec", lambda module: None if module == "mypy" else find(module))
    assert next_commands(project.run("init")) == ["typeddev annotate .", "typeddev check"]
    assert project.read("pyproject.toml") == (text + TOML_SETTINGS).lstrip()
    assert not os.path.exists("mypy.ini")


@pytest.mark.parametrize("name", ["pyproject.toml", "setup.cfg"])
def test_a_baseline_takes_the_findings_of_its_first_run_only(project, name):
    project.write(name, "")
    project.write("a.py", project.bug)
    assert "typeddev init --baseline" in project.run("init").out
    assert project.check().errors == ["a.py:7"]
    project.run("init", "--baseline")
    assert project.check().status == 0
    project.write("b.py", project.bug)
    project.run("init", "--baseline")
    assert project.check().errors == ["b.py:7"]


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1), (b"\x04", 1)])
def test_it_asks_in_a_terminal(project, answer, status):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    project.write("a.py", project.bug)
    os.write(keyboard, answer)
    subprocess.run([sys.executable, "-m", "typeddev", "init"], stdin=terminal, stdout=terminal, timeout=60, check=True)
    os.close(terminal)
    with open(keyboard, "rb") as screen:
        assert any(b"Accept 1 finding for now" in line for line in screen)
    assert project.check().status == status


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pyproject.toml", b"[tool.mypy\n", "syntax first"),
        ("pyproject.toml", b"tool = 1\n", '"tool" must be a table'),
        ("pyproject.toml", b"[[tool.mypy]]\n", '"tool.mypy" must be a table'),
        ("pyproject.toml", b"[tool.mypy]\nplugins = 1\n", "must be a list of strings"),
        ("pyproject.toml", b"tool = {ty = {}}\n", "add the section [tool.typeddev] yourself"),
        ("pyproject.toml", b"[tool.typeddev]\nselekt = []\n", 'Did you mean "select"'),
        ("mypy.ini", b"[mypy]\n[mypy]\n", "already exists"),
        ("mypy.ini", "[mypy]\n".encode("utf-16"), "save it as UTF-8"),
        ("setup.cfg", b"strict = True\n", "no section headers"),
    ],
)
def test_a_bad_file_is_named_and_nothing_changes(project, name, content, message):
    project.write("a.py", project.bug)
    project.write(name, content)
    before = files(project)
    run = project.run("init", "--baseline")
    assert (run.status, name in run.err, message in run.err) == (2, True, True), run.err
    assert files(project) == before


def test_a_read_only_file_stops_it_before_anything_is_written(project):
    project.write("a.py", project.bug)
    project.write("mypy.ini", "[mypy]\n")
    project.write("pyproject.toml", "[tool.typeddev]\n").chmod(0o444)
    before = files(project)
    assert "pyproject.toml: Cannot write the file: The file is read-only" in project.run("init", "--baseline").err
    assert files(project) == before


def test_it_warns_of_a_mypy_hook_that_cannot_import_the_plugin(project):
    project.write("a.py", project.fixed)
    project.write(".pre-commit-config.yaml", "repos:\n- repo: https://github.com/pre-commit/mirrors-mypy\n")
    assert "additional_dependencies" in project.run("init").out
