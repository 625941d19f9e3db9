"""Play an editor to a language server. It speaks plain JSON, since pygls cannot read ty's capabilities. Linux only."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any


class Server:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        self._pid, self._input, self._output = process.pid, process.stdin, process.stdout

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self._pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def initialise(self, folder: Path) -> None:
        folders = [{"uri": folder.as_uri(), "name": folder.name}]
        self._send("initialize", {"processId": None, "capabilities": {}, "workspaceFolders": folders}, id=1)
        next(message for message in self._messages() if message.get("id") == 1)
        self._send("initialized", {})

    def open(self, file: Path, text: str) -> None:
        document = {"uri": file.as_uri(), "languageId": "python", "version": 1, "text": text}
        self._send("textDocument/didOpen", {"textDocument": document})
        self._reported_lines(file, 1)

    def change(self, file: Path, version: int, text: str) -> set[int]:
        """Replace a file's text, and wait for the lines that then have diagnostics."""
        document = {"uri": file.as_uri(), "version": version}
        self._send("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})
        return self._reported_lines(file, version)

    def close(self, file: Path) -> None:
        self._send("textDocument/didClose", {"textDocument": {"uri": file.as_uri()}})

    def _reported_lines(self, file: Path, version: int) -> set[int]:
        published = (each["params"] for each in self._messages() if "diagnostics" in each.get("params", ()))
        answer = next(each for each in published if (each["uri"], each.get("version")) == (file.as_uri(), version))
        return {each["range"]["start"]["line"] for each in answer["diagnostics"]}

    def _send(self, method: str, params: object, **fields: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode()
        self._input.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._input.flush()

    def _messages(self) -> Iterator[Any]:
        while header := b"".join(iter(lambda: self._output.readline().lstrip(), b"")):
            yield json.loads(self._output.read(int(BytesHeaderParser().parsebytes(header)["Content-Length"])))
        raise SystemExit("The language server ended before it had answered")


@contextmanager
def started(command: Sequence[str], folder: Path) -> Iterator[Server]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        try:
            server = Server(process)
            server.initialise(folder)
            yield server
        finally:
            process.kill()
