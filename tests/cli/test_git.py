"""In a repository, the files that are checked are those that git lists."""

import os
import random
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="needs git")

NAMES = [f"{folder}{name}.py" for folder in ("", "a/", "a/keep/", "a/é b/", "out/", "out/deep/") for name in "xy"]
PATTERNS = [
    "a/**",
    "!a/keep/",
    "!a/keep/*.py",
    "out/**/",
    "out/",
    "/x.py",
    "x.py",
    "!y.py",
    "*.py",
    "!*/",
    "*",
    "deep",
    "a/*/y.py",
    "**/keep",
    "!out",
    "é*",
]


def git(*words):
    return subprocess.run(["git", *words], capture_output=True, check=True).stdout.decode()


def checked(project, *words):
    return {each["path"] for each in project.json("--coverage", *words)["coverage"]}


@pytest.fixture(autouse=True)
def repository(project, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init")
    for name in NAMES:
        project.write(name, "")


def test_random_patterns_and_tracked_files(project):
    choices = random.Random(0)
    for _ in range(40):
        for folder in (".", "a"):
            project.write(f"{folder}/.gitignore", "\n".join(choices.sample(PATTERNS, choices.randrange(4))))
        git("read-tree", "--empty")
        git("add", "--force", "--", *choices.sample(NAMES, choices.randrange(3)))
        listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.py")
        if listed:
            assert checked(project) == set(listed.split("\0")[:-1])
        else:
            assert project.check().status == 2


def test_the_users_own_ignore_file_counts(project):
    git("config", "core.excludesFile", project.write("../ignore", "a/\nout/\ny.py\n"))
    assert checked(project) == {"x.py"}


@pytest.mark.parametrize("folder", ["out", "out/deep"])
def test_an_ignored_folder_is_checked_when_named(project, folder):
    project.write(".gitignore", "out/\n")
    assert checked(project, folder) == {name for name in NAMES if name.startswith(folder)}


def test_a_nested_repository_answers_for_itself_even_in_a_hook(project, monkeypatch):
    git("init", "out")
    project.write(".gitignore", "a/\nx.py\n")
    project.write("out/.gitignore", "y.py\n")
    git("-C", "out", "add", "--force", "y.py")
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.root / ".git/index"))
    assert checked(project) == {"y.py", "out/x.py", "out/y.py", "out/deep/x.py"}


def test_no_program_that_the_repository_names_is_run(project):
    git("add", "x.py")
    git("config", "core.fsmonitor", "touch ran; false")
    assert checked(project) == set(NAMES)
    assert not (project.root / "ran").exists()


def test_without_git_the_patterns_are_read(project, monkeypatch):
    project.write(".gitignore", "a/\nout/\ny.py\n")
    monkeypatch.setenv("PATH", str(project.root / "nowhere"))
    assert checked(project) == {"x.py"}
