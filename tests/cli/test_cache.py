"""The cache and the worker processes change how long a check takes, and nothing else."""

import os
import shutil

import pytest

from typeddev._checker.cache import log
from typeddev._cli.workspace import batch, cache
from typeddev._config import digests as _digests

HELPER = "import torch\n\ndef mask(x):\n    return torch.ones(3, device=x.device)\n"
BROKEN_HELPER = HELPER.replace(", device=x.device", " " * len(", device=x.device"))
USER = """\
from torch import nn
from masks import mask

class Net(nn.Module):
    def forward(self, x):
        return x + mask(x)
"""


@pytest.fixture
def three_files(project):
    project.write("masks.py", HELPER)
    project.write("net.py", USER)
    project.write("other.py", project.bug)
    return project


def cache_file(project):
    (file,) = (each for each in (project.root / cache.FOLDER).iterdir() if not each.suffix and each.name[0] != ".")
    return file


def test_a_warm_run_checks_nothing_and_says_the_same(three_files, rechecked):
    cold = three_files.json("--coverage", "--select", "device")
    assert rechecked() == ["masks.py", "net.py", "other.py"]
    assert three_files.json("--coverage", "--select", "device") == cold
    assert rechecked() == []


def test_an_edit_rechecks_only_what_depends_on_it(three_files, rechecked):
    assert three_files.check().errors == ["other.py:7"]
    rechecked()
    three_files.write("masks.py", BROKEN_HELPER)
    assert three_files.check().errors == ["net.py:6", "other.py:7"]
    assert rechecked() == ["masks.py", "net.py"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "# A comment, which moves every line\n" + text,
        lambda text: text + "\ndef other(x):\n    return x + 1\n",
        lambda text: "import os\n" + text,
    ],
    ids=["comment", "other-function", "other-import"],
)
def test_an_edit_to_what_an_importer_does_not_use_leaves_it_alone(three_files, rechecked, edit):
    three_files.check()
    rechecked()
    three_files.write("masks.py", edit(HELPER))
    three_files.check("masks.py")  # as pre-commit would
    assert three_files.check().errors == ["other.py:7"]
    assert rechecked() == ["masks.py"]
    three_files.write("masks.py", edit(BROKEN_HELPER))
    assert three_files.check().errors == ["net.py:6", "other.py:7"]


FORWARDING = "from ones import *\n\ndef mask(x):\n    return ones(3)\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (BROKEN_HELPER, "\n" + BROKEN_HELPER),
        (BROKEN_HELPER, BROKEN_HELPER.replace("def ", "@unknown\ndef ")),
        (BROKEN_HELPER, BROKEN_HELPER.replace("import torch", "import torch2 as torch")),
        (BROKEN_HELPER, BROKEN_HELPER + "mask = None\n" + HELPER),
        (BROKEN_HELPER, BROKEN_HELPER + "def (\n"),
        (BROKEN_HELPER, ""),
        (FORWARDING, FORWARDING.replace("import *", "import other")),
        (FORWARDING, FORWARDING + "def ones(n):\n    return n\n"),
    ],
    ids=["moved", "decorator", "alias", "redefined", "unreadable", "gone", "star", "shadowed"],
)
def test_after_an_edit_and_its_undoing_the_cache_says_what_a_cold_run_says(three_files, before, after):
    three_files.write("ones.py", "from torch import ones\n")
    said = []
    for text in (before, after, before):
        three_files.write("masks.py", text)
        said.append(three_files.json("--coverage"))
        assert said[-1] == three_files.json("--coverage", "--no-cache")
    assert said[0]["findings"] != said[1]["findings"]


def test_an_import_that_appears_or_goes_is_noticed(project):
    project.write("net.py", USER)
    assert project.check().errors == []
    helper = project.write("masks.py", BROKEN_HELPER)
    assert project.check().errors == ["net.py:6"]
    helper.unlink()
    assert project.check().errors == []


def test_content_decides_and_not_the_time_of_modification(three_files, rechecked, monkeypatch):
    monkeypatch.setattr(_digests, "_SETTLED_NS", -(10**12))
    three_files.check()
    rechecked()
    os.utime("other.py", (1, 1))
    three_files.check()
    assert rechecked() == []
    before = os.stat("masks.py")
    os.replace(three_files.write("edited", BROKEN_HELPER), "masks.py")
    os.utime("masks.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "net.py:6" in three_files.check().errors


def test_a_run_on_one_file_keeps_the_others_entries(three_files, rechecked):
    three_files.check()
    three_files.write("other.py", three_files.fixed)
    three_files.check("other.py")
    rechecked()
    assert three_files.check().status == 0
    assert rechecked() == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"device-mismatch", b"device-mismatcH"),
        lambda data: data.replace(b"cache 2", b"cache 3"),
        lambda data: b"\x80\x04\xff" * 100,
    ],
    ids=["empty", "cut", "one-letter", "newer", "binary"],
)
def test_a_damaged_cache_is_ignored_and_replaced(three_files, rechecked, damage):
    cold = three_files.check()
    file = cache_file(three_files)
    file.write_bytes(damage(file.read_bytes()))
    rechecked()
    assert three_files.check() == cold
    assert len(rechecked()) == 3
    assert three_files.check() == cold
    assert rechecked() == []


def test_a_change_to_the_rules_discards_the_cache(three_files, rechecked, monkeypatch, tmp_path):
    shutil.copytree(f"{log._PACKAGE}/_rules", tmp_path / "package/_rules")
    monkeypatch.setattr(log, "_PACKAGE", str(tmp_path / "package"))
    three_files.check()
    rechecked()
    (tmp_path / "package/_rules/model.py").write_text("")
    three_files.check()
    assert len(rechecked()) == 3


def test_a_cache_copied_with_its_project_is_not_believed(three_files, rechecked, monkeypatch):
    cold = three_files.check()
    monkeypatch.chdir(shutil.copytree(three_files.root, three_files.root.with_name("copy")))
    rechecked()
    assert three_files.check() == cold
    assert len(rechecked()) == 3


def test_where_the_cache_is_kept(three_files, monkeypatch):
    root = three_files.root
    cold = three_files.check("--no-cache")
    assert three_files.check("--cache-dir", "net.py/cannot-be-made") == cold
    monkeypatch.setenv("TYPEDDEV_CACHE_DIR", "elsewhere")
    three_files.check()
    assert not (root / cache.FOLDER).exists()
    assert (root / "elsewhere/.gitignore").read_text() == "*\n"
    three_files.check("--cache-dir", ".")
    assert not (root / ".gitignore").exists()


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_several_processes_find_what_one_does(three_files, rechecked, monkeypatch, platform):
    three_files.notebook("book.ipynb", three_files.bug)
    three_files.write("bad.py", "def (")
    alone = three_files.check("--no-cache", "--jobs", "1")
    rechecked()
    monkeypatch.setattr(batch, "_BYTES_PER_WORKER", 1)
    monkeypatch.setattr(batch, "_PLATFORM", platform)
    assert three_files.check("--jobs", "2") == alone
    assert rechecked() == []  # in this process
    assert three_files.check("--jobs", "1") == alone
    assert rechecked() == ["bad.py"]


@pytest.mark.parametrize(
    ("module", "appearing"),
    [("space.masks", "space/masks.py"), ("old.space.masks", "old/space/masks.py"), ("masks", "src/masks.py")],
)
def test_a_folder_that_appears_is_noticed(project, module, appearing):
    project.write("old/other.py", "")
    project.write("net.py", f"import torch\nfrom {module} import mask\ntorch.ones(3).cuda() + mask\n")
    assert project.check().errors == []
    project.write(appearing, "import torch\nmask = torch.ones(3)\n")
    assert project.check().errors == ["net.py:3"]


def test_a_stub_that_appears_is_noticed(project):
    project.write("net.py", "import torch\nfrom masks import mask\ntorch.ones(3).cuda() + mask()\n")
    assert project.check().errors == []
    project.write("masks.pyi", "from typeddev import Cpu, Tensor\ndef mask() -> Tensor[Cpu]: ...\n")
    assert project.check().errors == ["net.py:3"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
@pytest.mark.parametrize("kind", ["link", "dangling-link", "pipe", "linked-folder"])
def test_the_cache_touches_nothing_outside_its_folder(project, kind):
    project.write("a.py", project.bug)
    notes = project.write("../outside/notes.txt", "mine")
    cold = project.check()
    for entry in (project.root / cache.FOLDER).iterdir():
        entry.unlink()
        if kind == "pipe":
            os.mkfifo(entry)
        elif kind != "linked-folder":
            entry.symlink_to(notes if kind == "link" else notes.with_name("new.txt"))
    if kind == "linked-folder":
        os.rmdir(cache.FOLDER)
        os.symlink(notes.parent, cache.FOLDER)
    assert project.check() == cold
    assert {each.name: each.read_text() for each in notes.parent.iterdir()} == {"notes.txt": "mine"}
