from pathlib import Path

import yaml


def test_the_hook_takes_whatever_files_are_committed(project, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT", "1")
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    program, *words = hook["entry"].split()
    project.write("pyproject.toml", '[tool.typeddev]\nexclude = ["vendor/"]\n')
    project.write("vendor/a.py", project.bug)
    project.write("train", "#!/usr/bin/env python\n" + project.bug)
    project.notebook("book.ipynb", project.bug)
    assert program == "typeddev"
    assert project.run(*words, "vendor/a.py", "train", "book.ipynb").errors == ["book.ipynb:cell 1:7", "train:8"]
    assert project.run(*words, "vendor/a.py").status == 0


def test_the_hook_takes_names_that_look_like_options_beside_real_options(project, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT", "1")
    names = ["--exclude=a.py", "-old/b.py", "-x.py", "a.py"]
    for name in names:
        project.write(name, project.bug)
    assert project.check("--format", "concise", *names).errors == [f"{name}:7" for name in names]
    assert project.check("--fix", "-x.py").status == 0
    assert project.read("-x.py") == project.fixed
