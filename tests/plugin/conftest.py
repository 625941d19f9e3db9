"""Run mypy on small projects.

TYPEDDEV_OTHER_MYPY lists folders, divided as in PATH, that each hold another mypy (`pip install --target`). Tests that
use the `project` fixture then run under each of those too.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

OTHER_MYPY = [
    Path(folder).resolve() for folder in os.environ.get("TYPEDDEV_OTHER_MYPY", "").split(os.pathsep) if folder
]
ERROR = re.compile(r"^(.+?):(\d+):(?:\d+:)* error: .*?(?:  \[([\w-]+)\])?$", re.MULTILINE)
# The checker needs nothing from torch's own types, and mypy takes many seconds to read them.
WITHOUT_TORCH = "no_site_packages = True\nignore_missing_imports = True\n"


class Project:
    def __init__(self, folder, mypy_folder):
        self.folder = folder
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("MYPY")}
        if mypy_folder is not None:
            self.environment["PYTHONPATH"] = str(mypy_folder)
        self.uses_daemon = False
        self.configure()

    def configure(self, text="", *, plugins="typeddev.mypy", base=WITHOUT_TORCH):
        self.write("mypy.ini", f"[mypy]\nplugins = {plugins}\n{base}{textwrap.dedent(text)}")

    def write(self, name, text):
        path = self.folder / name
        before = path.stat().st_mtime if path.exists() else 0
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        # mypy compares whole seconds, and would miss an edit that keeps the size.
        later = max(path.stat().st_mtime, before + 2)
        os.utime(path, (later, later))

    def python(self, *args):
        command = [sys.executable, *args]
        return subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)

    def mypy(self, *args, daemon=False):
        self.uses_daemon |= daemon
        done = self.python("-m", *(["mypy.dmypy", "run", "--timeout=300", "--"] if daemon else ["mypy"]), *args)
        assert "Traceback" not in done.stdout + done.stderr
        assert "INTERNAL ERROR" not in done.stdout + done.stderr
        done.errors = sorted((file, int(line), code) for file, line, code in ERROR.findall(done.stdout))
        return done

    def errors(self, *args, daemon=False):
        """Each error in the whole project, as (file, line, code)."""
        done = self.mypy(".", *args, daemon=daemon)
        assert done.returncode == bool(done.errors), done.stdout + done.stderr
        return done.errors

    def close(self):
        if self.uses_daemon:
            self.python("-m", "mypy.dmypy", "stop")


@pytest.fixture(scope="session", params=[None, *OTHER_MYPY], ids=lambda folder: folder.name if folder else "mypy")
def mypy_folder(request):
    if request.param is not None:
        assert (request.param / "mypy").is_dir(), f"TYPEDDEV_OTHER_MYPY names {request.param}, which holds no mypy"
    return request.param


@pytest.fixture(scope="session")
def new_project(mypy_folder, tmp_path_factory):
    return lambda: Project(tmp_path_factory.mktemp("project"), mypy_folder)


@pytest.fixture(scope="session")
def mypy_release(new_project):
    return tuple(map(int, re.findall(r"\d+", new_project().mypy("--version").stdout)[:2]))


@pytest.fixture
def project(new_project):
    project = new_project()
    yield project
    project.close()
