"""The manual's pages, their fenced examples, and the project in which those run."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(?: *<!-- ([^\n]*) -->\n+)?( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)
# What the manual calls "your project": correct, and without annotations.
READERS_PROJECT = {
    "mypackage/__init__.py": "import torch\n\n\ndef double(x: torch.Tensor) -> torch.Tensor:\n    return x + x\n",
    "test_double.py": "import torch\nimport mypackage\n\n\ndef test_double():\n    mypackage.double(torch.ones(2))\n",
}


class Block(NamedTuple):
    page: Path
    line: int
    remark: str
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def file(self):
        """The name under which `<!-- file: NAME -->` saves the block for the page's other examples."""
        return self.remark.removeprefix("file: ") if self.remark.startswith("file: ") else None


def blocks(page):
    content = page.read_text(encoding="utf-8")
    for match in FENCE.finditer(content):
        yield Block(page, content.count("\n", 0, match.start(4)), match[1] or "", match[3], textwrap.dedent(match[4]))


BLOCKS = [block for page in PAGES for block in blocks(page)]


def each_block(language, holding=""):
    """Run a test on each block of a language that holds a pattern. The mark tells which blocks have a test."""
    found = [block for block in BLOCKS if re.fullmatch(language, block.language) and re.search(holding, block.text)]
    assert found, f"The manual has no {language} block that holds {holding!r}"
    return pytest.mark.parametrize("block", found, ids=str)


def files_of(page):
    return {block.file: block.text for block in blocks(page) if block.file}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
