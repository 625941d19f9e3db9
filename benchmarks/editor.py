"""How soon the language server answers an edit in timm, beside a cold check of timm.

Both are CPU time, so that other load matters little; the wait that the client sees is printed too. Linux only.
"""

from __future__ import annotations

import asyncio
import statistics
import sys
import time
from pathlib import Path

import corpus
import timing
from lsprotocol import types
from pygls.lsp.client import LanguageClient

BUG = """

import torch

class Planted{n}(torch.nn.Module):
    def forward(self, x):
        return x + torch.ones({n})
"""
EDITS = 7
TARGET = 20


def cold_check(package: Path) -> float:
    return timing.run_module("typeddev", "check", "--no-cache", "--jobs", "1", str(package))[0]


def cpu_seconds(pid: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


async def edit_times(files: list[Path]) -> dict[Path, tuple[float, float]]:
    """For each file, the median CPU time and wait from a change to the diagnostics that show its new bug."""
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "typeddev", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    assert client._server is not None
    pid, medians = client._server.pid, {}
    for file in files:
        uri, text = file.as_uri(), file.read_text(encoding="utf-8")
        client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, text)))
        await published.get()
        cpu, waits = [], []
        for n in range(1, EDITS + 1):
            edited = text + BUG.format(n=n)
            change = types.TextDocumentContentChangeWholeDocument(edited)
            params = types.DidChangeTextDocumentParams(types.VersionedTextDocumentIdentifier(n, uri), [change])
            used, start = cpu_seconds(pid), time.perf_counter()
            client.text_document_did_change(params)
            answer = await published.get()
            waits.append(time.perf_counter() - start)
            cpu.append(cpu_seconds(pid) - used)
            if answer.version != n or edited.count("\n") - 1 not in {d.range.start.line for d in answer.diagnostics}:
                raise SystemExit(f"The bug planted in {file} was not reported")
        medians[file] = statistics.median(cpu), statistics.median(waits)
        client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))
        await published.get()
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]
    return medians


def main() -> int:
    package = corpus.fetch("timm")
    by_size = sorted(package.rglob("*.py"), key=lambda file: (file.stat().st_size, file))
    sample = by_size[::-1][::10]  # every tenth file, from the largest down
    before = cold_check(package)
    times = asyncio.run(edit_times(sample))
    cold = min(before, cold_check(package))
    print(f"cold check of timm: {cold:.2f} s")
    ranked = sorted(times, key=times.__getitem__)
    for label, file in (("median", ranked[len(ranked) // 2]), ("slowest", ranked[-1])):
        cpu, wait = times[file]
        print(
            f"edit, {label} of {len(ranked)} files ({file.relative_to(package)}): "
            f"{cpu * 1000:.0f} ms, 1/{cold / cpu:.0f} of the cold check; the client waited {wait * 1000:.0f} ms"
        )
    return int(times[ranked[-1]][0] > cold / TARGET)


if __name__ == "__main__":
    sys.exit(main())
