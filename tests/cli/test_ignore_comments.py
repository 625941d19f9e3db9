import pytest


@pytest.mark.parametrize(
    ("comment", "silences"),
    [
        ("# type: ignore[device-mismatch]", True),
        ("# typeddev: ignore[device-mismatch]", True),
        ("#type:ignore [operator, device]  # as agreed", True),
        ("# noqa: E501  # typeddev: ignore", True),
        ("# type: ignore", True),
        ("# type: ignore[operator]", False),
        ("# typeddev: ignore[device-needs-cpu]", False),
        ("# typeddev: ignore[device-needs-cpu", False),
        ("# type: ignored", False),
        (', "# type: ignore"', False),
    ],
)
def test_a_comment_on_the_line(project, comment, silences):
    project.write("a.py", project.bug.replace("ones(3)", f"ones(3)  {comment}"))
    assert project.check().status == (0 if silences else 1)


def test_a_comment_counts_on_any_line_of_the_expression_and_on_no_other(project):
    project.write("a.py", project.bug.replace("ones(3)", "ones(\n3\n)  # type: ignore[device]"))
    project.write("b.py", project.bug.replace("(self, x):", "(self, x):  # type: ignore[device]"))
    assert project.check().errors == ["b.py:7"]


@pytest.mark.parametrize(
    ("comment", "silences"),
    [("# typeddev: ignore", True), ("# type: ignore[device]", True), ("# type: ignore", False)],
)
def test_a_comment_above_all_code_covers_the_file(project, comment, silences):
    project.write("a.py", f"#!/usr/bin/env python\n\n{comment}\n{project.bug}")
    assert project.check().status == (0 if silences else 1)
