"""The manual is complete, its links hold, and each of its examples has a test."""

import re

import pytest

from tests.docs import test_commands, test_configuration, test_programs
from tests.docs.pages import BLOCKS, FENCE, PAGES, ROOT
from typeddev._cli.main import main
from typeddev._config import settings

OTHER_PAGES = [
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("benchmarks/**/*.md")),
    *sorted(ROOT.glob("conformance/**/*.md")),
]


def test_each_example_has_a_test():
    tests = [test for module in (test_commands, test_configuration, test_programs) for test in vars(module).values()]
    marks = [mark for test in tests for mark in getattr(test, "pytestmark", ()) if mark.name == "parametrize"]
    tested = [block for mark in marks if mark.args[0] == "block" for block in mark.args[1]]
    tested += [
        block for mark in marks if mark.args[0] == "session" for each in mark.args[1] for block in each.values[0]
    ]
    assert [str(block) for block in BLOCKS if block not in tested] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_is_written_in_a_way_that_the_tests_overlook(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    assert re.findall(r"(?m)^ *(?:```|~~~).*|\n\n {4}.*", prose) == []


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    def prose(file):
        return FENCE.sub("", file.read_text(encoding="utf-8"))

    def exists(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not (anchor and target.suffix == ".md" and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
        return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not exists(link)] == []


@pytest.mark.parametrize(
    ("command", "page"),
    [
        ("init", "command"),
        ("check", "command"),
        ("annotate", "annotating"),
        ("run", "simulator"),
        ("lsp", "integrations"),
    ],
)
def test_the_manual_names_every_option(command, page, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+[a-z]", capsys.readouterr().out)) - {"--help"}
    assert {option for option in options if f"`{option}" not in (ROOT / f"docs/{page}.md").read_text()} == set()


def test_the_manual_names_every_setting():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(.*?)`", " ".join(rows))) == set(settings.KEYS)
