"""Run `typeddev annotate` on copies of real projects, and measure what it changed.

python benchmarks/annotate.py [--nanoGPT FOLDER] [--gpt-fast FOLDER] [--timm] [--cache FOLDER]

The two folders are clones of karpathy/nanoGPT and pytorch-labs/gpt-fast. timm is downloaded, and needs torchvision.
"""

from __future__ import annotations

import argparse
import ast
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import corpus

PROJECTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MYPY_SETTINGS = "[mypy]\nplugins = typeddev.mypy\nignore_missing_imports = True\n"
# Around a project's program: stand-ins for tokenizers, a digest of `results`, and the functions that got a tensor.
HARNESS = """\
import hashlib, json, os, sys, unittest.mock, torch
for name in ("sentencepiece", "tiktoken", "tiktoken.load"):
    sys.modules[name] = unittest.mock.Mock(__spec__=None)
here, given, results = os.getcwd(), set(), []
def watch(frame, event, argument):
    code = frame.f_code
    if event == "call" and code.co_filename.startswith(here):
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if any(isinstance(frame.f_locals.get(name), torch.Tensor) for name in names):
            given.add((os.path.relpath(code.co_filename, here), code.co_qualname.replace(".<locals>", "")))
torch.manual_seed(0)
{imports}
sys.setprofile(watch)
{program}
sys.setprofile(None)
digest = hashlib.sha256(b"".join(each.detach().float().numpy().tobytes() for each in results)).hexdigest()
print(json.dumps([f"{{len(results)}} tensors, {{digest[:12]}}", sorted(given)]))
"""
Name = tuple[str, str]  # a file, and a function's qualified name


class Copy:
    def __init__(self, name: str, folder: Path, cache: Path) -> None:
        self.project, self.folder, self.cache = PROJECTS[name], folder, cache
        (folder / "mypy.ini").write_text(MYPY_SETTINGS, encoding="utf-8")

    def python(self, *words: str) -> str:
        caches = {"TYPEDDEV_CACHE_DIR": str(self.cache / "typeddev"), "MYPY_CACHE_DIR": str(self.cache / "mypy")}
        command = [sys.executable, *words]
        done = subprocess.run(command, cwd=self.folder, env=os.environ | caches, capture_output=True, text=True)
        if done.returncode > (words[0] == "-m"):
            sys.exit(f"{' '.join(words)[:60]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def run(self) -> tuple[str, set[Name]]:
        numbers, given = json.loads(self.python("-c", HARNESS.format(**self.project)).splitlines()[-1])
        return numbers, {(file, name) for file, name in given}

    def mypy_errors(self) -> Counter[tuple[str, str, str]]:
        """Each by its file, the function around it and its code, which annotating leaves as they are."""
        errors = Counter[tuple[str, str, str]]()
        functions_in = functools.cache(lambda file: list(_functions(ast.parse((self.folder / file).read_bytes()))))
        for words in self.project["mypy"]:
            lines = self.python("-m", "mypy", "--output=json", *words.split()).splitlines()
            for error in (json.loads(line) for line in lines if line.startswith("{")):
                if error["severity"] == "error":
                    functions = functions_in(error["file"])
                    around = [
                        name for name, each in functions if each.lineno <= error["line"] <= (each.end_lineno or 0)
                    ]
                    errors[error["file"], around[-1] if around else "", error["code"]] += 1
        return errors

    def files(self) -> dict[str, bytes]:
        found = (self.folder / self.project["annotate"]).rglob("*.py")
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in found}

    def signatures(self, given: set[Name]) -> list[bool]:
        """For each function that takes a tensor, whether one has a device. This does not ask the command.

        A function takes one if an annotation says so, if it got one in the run, or if it is a `forward`.
        """
        found = []
        for file, content in self.files().items():
            for name, function in _functions(ast.parse(content)):
                parameters = [each for each in ast.iter_child_nodes(function.args) if isinstance(each, ast.arg)]
                written = " ".join(ast.unparse(each.annotation) for each in parameters if each.annotation)
                is_forward = function.name == "forward" and len(parameters) > 1
                if "Tensor" in written or (file, name) in given or is_forward:
                    found.append(re.search(r"(Tensor|Scalar)\[", written) is not None)
        return found

    def gaps(self, path: str) -> int:
        report = self.python("-m", "typeddev", "check", "-j1", "--select=device-unproved", "--format=json", path)
        return sum(finding["code"] == "device-unproved" for finding in json.loads(report)["findings"])


def _functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        is_named = isinstance(child, (ast.FunctionDef, ast.ClassDef))
        yield from _functions(child, f"{prefix}{getattr(child, 'name', '')}." if is_named else prefix)


def measure(copy: Copy) -> bool:
    project = copy.project
    (numbers, given), errors = copy.run(), copy.mypy_errors()
    output = copy.python("-m", "typeddev", "annotate", project["annotate"])
    print(*(f"  > {line}" for line in output.splitlines() if ": note: Left " not in line), sep="\n")
    annotated = copy.files()
    copy.python("-m", "typeddev", "annotate", project["annotate"])
    is_stable, is_same, new_errors = copy.files() == annotated, copy.run()[0] == numbers, copy.mypy_errors() - errors
    signed = copy.signatures(given)
    print(f"  A second run changes nothing: {is_stable}")
    print(f"  The same numbers ({numbers}): {is_same}")
    print(f"  New errors under mypy: {new_errors.total()}, beside {errors.total()} before", *new_errors)
    print(f"  Device signatures: {sum(signed)} of {len(signed)} ({sum(signed) / len(signed):.0%})")
    print(f"  device-unproved errors: {copy.gaps(project['annotate'])}")
    left = copy.gaps(project["proved"]) if "proved" in project else 0
    return is_stable and is_same and not new_errors and not left and sum(signed) >= 0.8 * len(signed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nanoGPT", type=Path)
    parser.add_argument("--gpt-fast", type=Path)
    parser.add_argument("--timm", action="store_true")
    parser.add_argument("--cache", type=Path, help="keep mypy's caches here between runs")
    args = parser.parse_args()
    sources = {"nanoGPT": args.nanoGPT, "gpt-fast": args.gpt_fast, "timm": args.timm and corpus.fetch("timm").parent}
    if not any(sources.values()):
        parser.error("name at least one project")
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in sources.items():
            if source:
                print(name, flush=True)
                folder = shutil.copytree(source, Path(scratch, name).resolve(), ignore=shutil.ignore_patterns(".git"))
                passed &= measure(Copy(name, folder, (args.cache or Path(scratch)).resolve()))
    return not passed


if __name__ == "__main__":
    sys.exit(main())
