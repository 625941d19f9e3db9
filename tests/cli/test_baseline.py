import json
import os

import pytest


@pytest.fixture
def accepted(project):
    project.write("pkg/a.py", project.bug)
    project.write("b.py", project.bug)
    assert project.check("--write-baseline", "base.json").status == 0
    project.write("pyproject.toml", '[tool.typeddev]\nbaseline = "base.json"')
    return project


def paths(project):
    return [each["path"] for each in json.loads(project.read("base.json"))["findings"]]


def test_accepted_findings_are_counted_and_not_shown(accepted, monkeypatch):
    status, out, _ = accepted.check()
    assert status == 0
    assert "apart from 2 in the baseline" in out
    assert accepted.check("--no-baseline").errors == ["b.py:7", "pkg/a.py:7"]
    for folder, words in (("pkg", []), ("../..", ["project"])):
        monkeypatch.chdir(folder)
        assert accepted.check(*words).status == 0


def test_moved_and_reformatted_code_stays_accepted(accepted):
    reformatted = accepted.bug.replace("ones(3)", "ones(  # three\n            3,\n        )")
    accepted.write("b.py", f"# A new header\n\n{reformatted}".replace("\n", "\r\n").encode())
    assert accepted.check().status == 0


@pytest.mark.parametrize(
    "new", ["y = x + torch.ones(3)\n        return x + torch.ones(3)", "y = 1\n        return x + torch.ones(4)"]
)
def test_a_second_copy_or_another_expression_is_new(accepted, new):
    accepted.write("b.py", accepted.bug.replace("return x + torch.ones(3)", new))
    assert accepted.check().errors == ["b.py:8"]


def test_a_mended_finding_is_pointed_out(accepted):
    accepted.write("b.py", accepted.fixed)
    assert "No longer seen: 1 finding" in accepted.check().out
    assert "No longer seen" not in accepted.check("pkg").out


def test_rewriting_keeps_what_was_not_checked_and_drops_what_is_gone(accepted):
    accepted.write("b.py", "def (")
    assert accepted.check("--write-baseline", "base.json").status == 2
    assert accepted.check("--write-baseline", "base.json", "pkg").status == 0
    assert paths(accepted) == ["b.py", "pkg/a.py"]
    os.unlink("b.py")
    accepted.check("--write-baseline", "base.json", "pkg")
    assert paths(accepted) == ["pkg/a.py"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows_reads_the_same(accepted, encoding):
    text = accepted.read("base.json").replace("\n", "\r\n").replace("pkg/", "pkg\\\\")
    accepted.write("base.json", text.encode(encoding))
    assert accepted.check().status == 0


@pytest.mark.parametrize(
    ("change", "cause", "rewritable"),
    [
        (lambda text: "", "is empty", True),
        (lambda text: text[:-20], "not valid JSON", True),
        (lambda text: text.replace("[\n", "[\n<<<<<<< HEAD\n"), "merge conflict", True),
        (lambda text: text.replace('"count": 1', '"count": "1"'), "Finding 1", True),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade", False),
        (lambda text: "import torch\n", "not a baseline", False),
        (lambda text: '{"name": "package"}', "not a baseline", False),
    ],
)
def test_a_bad_baseline_is_named_and_only_our_own_is_overwritten(accepted, change, cause, rewritable):
    good = accepted.read("base.json")
    accepted.write("base.json", change(good).encode())
    status, _, err = accepted.check()
    assert status == 2
    assert "base.json" in err
    assert cause in err
    assert accepted.check("--write-baseline", "base.json").status == (0 if rewritable else 2)
    assert accepted.read("base.json") == (good if rewritable else change(good))


def test_writing_a_baseline_that_the_settings_do_not_name_says_how_to_use_it(accepted):
    assert "--baseline" in accepted.check("--write-baseline", "other.json").out
    assert "--baseline" not in accepted.check("--write-baseline", "base.json").out


def test_a_missing_baseline_says_how_to_make_one(accepted):
    assert "--write-baseline other.json" in accepted.check("--baseline", "other.json").err


def test_a_failed_write_leaves_the_old_baseline_and_no_litter(accepted, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    old, listing = accepted.read("base.json"), sorted(os.listdir())
    accepted.write("b.py", accepted.fixed)
    monkeypatch.setattr(os, "fsync", full)
    status, _, err = accepted.check("--write-baseline", "base.json")
    assert status == 2
    assert "No space left" in err
    assert (accepted.read("base.json"), sorted(os.listdir())) == (old, listing)


def test_a_part_of_a_monorepo_keeps_its_baseline_when_the_whole_is_checked(project, monkeypatch):
    project.write("part/pyproject.toml", '[tool.typeddev]\nbaseline = "accepted.json"\n')
    project.write("part/a.py", project.bug)
    project.write("b.py", project.bug)
    monkeypatch.chdir("part")
    project.check("--write-baseline", "accepted.json")
    monkeypatch.chdir("..")
    assert project.check().errors == ["b.py:7"]
    assert project.check("part").status == 0
