"""Findings have the checker's formats, ignore comments, settings and baseline."""

import json

import pytest

from typeddev._cli.main import main

LIBRARY = """
    class Shift(nn.Module):
        def forward(self, x):
            return x + torch.ones(2)
    """
TESTS = "def test(): lib.Shift()(torch.ones(2))"


@pytest.fixture
def as_user(project, pytester):
    project(LIBRARY, TESTS)
    return lambda *arguments: pytester.runpytest("--as-gpu-user=lib", "--gpu-user-budget=60", *arguments)


def test_the_text(as_user):
    result = as_user()
    assert result.ret == 1
    start = result.outlines.index(next(line for line in result.outlines if "as a GPU user" in line))
    assert result.outlines[start + 1 : start + 8] == [
        'lib/__init__.py:9:16: error: "Tensor.add" mixes "cpu" and "cuda:0"  [device-mismatch]',
        "lib/__init__.py:9:16: note: The CPU side is made at lib/__init__.py:9",
        "lib/__init__.py:9:16: note: Shown by tests/test_lib.py::test",
        "lib/__init__.py:9:16: note: Give it the device of the tensor that it meets",
        "Found 1 error in 1 file",
        "1 of 1 test ran lib on the GPU, with 50% of 2 tensor operations",
        "1 of 1 module class went through the scenarios",
    ]


def test_the_other_formats(as_user, pytester):
    as_user("--gpu-user-format=concise").stdout.no_fnmatch_line("*note:*")
    as_user("--gpu-user-format=github").stdout.fnmatch_lines(["::error title=typeddev (device-mismatch),*line=9,*"])
    as_user("--gpu-user-format=sarif", "--gpu-user-output=out/a.sarif").stdout.fnmatch_lines(["Found 1 error*"])
    (result,) = json.loads((pytester.path / "out/a.sarif").read_text())["runs"][0]["results"]
    assert result["ruleId"] == "device-mismatch"


def test_ignoring_one_place_does_not_hide_another(project, run):
    marked = project(
        """
        TABLE = torch.ones(2)

        def first(x):
            return (
                x
                .add(TABLE)  # typeddev: ignore[device-mismatch]
            )

        def second(x):
            return x * TABLE  # error
        """,
        "def test(): lib.first(torch.ones(2)), lib.second(torch.ones(2))",
    )
    assert run().lines == marked


def test_the_settings_apply(as_user, pytester):
    pytester.makefile(".ini", mypy="[typeddev]\nignore = device-mismatch")
    assert as_user().ret == 0


def test_a_baseline_accepts_old_findings_and_a_partial_run_loses_none(as_user, project, pytester):
    assert as_user("--gpu-user-write-baseline=old.json").ret == 0
    project(f"\n\n{LIBRARY}\n    def new(x): return x.numpy()", f"{TESTS}\ndef test_new(): lib.new(torch.ones(2))")
    result = as_user("--gpu-user-baseline=old.json")
    result.stdout.fnmatch_lines(["*device-needs-cpu*", "Found 1 error in 1 file, apart from 1 in the baseline"])
    as_user("--gpu-user-write-baseline=old.json", "-k", "new").stdout.fnmatch_lines(["Wrote 2 findings to old.json"])
    pytester.makefile(".ini", mypy="[typeddev]\nbaseline = old.json")
    assert (as_user().ret, as_user("--gpu-user-no-baseline").ret) == (0, 1)


def test_a_baseline_grows_by_another_copy_of_an_old_finding(as_user, project):
    as_user("--gpu-user-write-baseline=old.json")
    project(LIBRARY.replace("x + torch.ones(2)", "x + torch.ones(2), x + torch.ones(2)"), TESTS)
    as_user("--gpu-user-write-baseline=old.json").stdout.fnmatch_lines(["Wrote 2 findings to old.json"])
    assert as_user("--gpu-user-baseline=old.json").ret == 0


def test_the_checkers_baseline_covers_the_same_bug(as_user):
    assert main(["check", "lib", "--no-cache", "--write-baseline", "old.json"]) == 0
    as_user("--gpu-user-baseline=old.json").stdout.fnmatch_lines(["Found no errors, apart from 1 in the baseline"])


def test_a_library_that_no_test_runs_does_not_pass_for_checked(as_user):
    as_user("--as-gpu-user=json").stdout.fnmatch_lines(["No test ran a tensor operation in json*"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--as-gpu-user=lib,lbi", 'There is no package "lbi"'),
        ("--as-gpu-user=lbi.nn", 'There is no package "lbi.nn"'),
        ("--as-gpu-user=my-lib", "'my-lib' is not a package"),
        ("--as-gpu-user=", "needs the name of a package"),
        ("--as-gpu-user=torch", "Name the library under test"),
        ("--simulated-gpus=0", "must be from 1"),
        ("--gpu-user-baseline=absent.json", "There is no such baseline"),
        ("--gpu-user-write-baseline=tox.ini", "is not a baseline"),
        ("--gpu-user-output=lib", "Cannot write lib"),
    ],
)
def test_bad_options_are_usage_errors(as_user, argument, message):
    result = as_user(argument)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str() + result.stdout.str()


def test_an_option_of_the_mode_needs_the_mode(pytester):
    pytester.runpytest("--gpu-user-format=json").stderr.fnmatch_lines(["*--gpu-user-format needs --as-gpu-user*"])
