import textwrap

import pytest

from typeddev._checker.project import Project


@pytest.fixture
def report(tmp_path):
    """Check `main.py`, beside other files that are given by module name."""

    def check(source, installed=(), default_device_known=True, backends=("cuda",), finds_waits=False, **others):
        for name, text in {"main": source, **others}.items():
            file = tmp_path / f"{name.replace('__', '/', 1)}.py"
            file.parent.mkdir(exist_ok=True)
            file.write_text(textwrap.dedent(text))
        folders = [str(path) for path in installed]
        project = Project(
            installed=folders, default_device_known=default_device_known, backends=backends, finds_waits=finds_waits
        )
        result = project.check(str(tmp_path / "main.py"))
        assert not result.internal_errors
        return result

    return check


@pytest.fixture
def expect(report):
    """The default findings are on the lines that say "# error", and nowhere else."""

    def check(source, **options):
        result = report(source, **options)
        assert result.unreadable is None
        findings = [finding for finding in result.findings if not finding.opt_in]
        marked = [number for number, line in enumerate(source.split("\n"), 1) if "# error" in line]
        assert [finding.span.line for finding in findings] == marked, findings
        return findings

    return check
