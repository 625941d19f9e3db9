"""The small programs in `cases/*.txt`.

A file starts with settings in TOML, and then has a program under each "== name" line. Comments mark its lines:

    # error               a finding is reported here, and on no unmarked line
    # assumes-cpu         device-assumes-cpu is reported here; if a program has this mark, on no other line
    # raises TypeError    the run ends here, with this exception
    # fix: CODE           with CODE in place of each such line, the program is correct

Marks on one line are joined by "; ", in that order. The settings, all optional:

    imports = "..."       put before each program
    opt-in = ["..."]      codes to switch on
    backends = ["..."]
    runs = true           on PyTorch's CUDA build, a program with an error fails and any other passes

Run as a script on that build, this prints how each program that runs ends.
"""

import json
import os
import re
import runpy
import tempfile
import tomllib
import traceback
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Case(NamedTuple):
    name: str
    text: str
    errors: list
    assumptions: list
    raises: tuple  # the exception's name and line, if they are marked
    settings: dict


def _marked(name, text, settings):
    lines = list(enumerate(text.split("\n"), 1))
    errors = [number for number, line in lines if "  # error" in line]
    raises = [(found[1], number) for number, line in lines if (found := re.search(r"[#;] raises (\w+)", line))]
    assumptions = [number for number, line in lines if "  # assumes-cpu" in line]
    plain = re.sub(r"  # (error|assumes-cpu|fix|raises).*", "", text)
    return Case(name, plain, errors, assumptions, raises[0] if raises else (), settings)


def load():
    for file in sorted(HERE.glob("cases/*.txt")):
        head, *sections = re.split(r"^== ", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
        settings = tomllib.loads(head)
        for section in sections:
            name, _, body = section.partition("\n")
            text = settings.get("imports", "") + body
            yield _marked(f"{file.stem}: {name}", text, settings)
            cured, count = re.subn(r"^( *).*  # (?:.*; )?fix: (.*)$", r"\1\2", text, flags=re.MULTILINE)
            if count:
                yield _marked(f"{file.stem}: {name}, cured", cured, settings)._replace(
                    errors=[], assumptions=[], raises=()
                )


def ending(case, folder):
    """None, or the exception's name, its line and its message."""
    import torch

    file = Path(folder, "case.py")
    file.write_text(case.text, encoding="utf-8")
    try:
        runpy.run_path(str(file), run_name="__main__")
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        return type(error).__name__, lines[-1], str(error)
    finally:
        torch.set_default_device(None)
    return None


def ends_as_marked(case, ending):
    if not ending:
        return not (case.errors or case.assumptions)
    if case.raises:
        return tuple(ending[:2]) == case.raises
    return (case.errors or case.assumptions) and re.search("device|cuda|CPU|cpu", ending[2])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        print(json.dumps({case.name: ending(case, scratch) for case in load() if case.settings.get("runs")}))
