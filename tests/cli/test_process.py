"""The command as a process: its streams, its workers, and what it imports."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "typeddev"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and a shell")


def run(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, check=False, timeout=120, **options)


def in_workers(platform, prelude=""):
    """A command that starts two workers, however little there is to check."""
    program = (
        "import sys; from typeddev._cli.main import main; from typeddev._cli.workspace import batch\n"
        f"batch._BYTES_PER_WORKER, batch._PLATFORM = 1, {platform!r}\n{prelude}\n"
        "sys.exit(main(['check', '--jobs=2', '--no-cache']))"
    )
    return [sys.executable, "-c", f"import sys; del sys.path[0]\n{program}"]


@pytest.mark.parametrize("command", [[*COMMAND, "check"], in_workers("darwin")], ids=["python-m", "spawned-workers"])
def test_none_of_the_checked_code_is_run(project, command):
    for name in ("argparse", "typing", "re", "json", "signal", "multiprocessing", "pickle", "ast", "pathspec"):
        project.write(f"{name}.py", "open('ran', 'w').close()\n")
    project.write("a.py", project.bug)
    done = run(*command)
    assert not (project.root / "ran").exists()
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_the_workers_end_with_the_command(project, name):
    project.write("a.py", "x = 1")
    project.write("b.py", "x = 1")
    stall = "import os, signal; batch.check_file = lambda *_: (os.write(1, b'.'), signal.pause())"
    with subprocess.Popen(in_workers("linux", stall), stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert process.stdout.read(2) == b".."
            process.send_signal(getattr(signal, name))
            assert select.select([process.stdout], [], [], 60)[0], "a worker still holds the pipe"
            assert process.stdout.read() == b""
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@posix_only
@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("check >&-", 2, "Standard output is closed"),
        ("lsp <&-", 2, "Standard input is closed"),
        ("check 2>&-", 1, ""),
        ("check missing.py 2>&-", 2, ""),
        ("check missing.py 2</dev/null", 2, ""),
        ("check 1</dev/null", 2, "Bad file descriptor"),
    ],
)
def test_a_closed_or_unwritable_stream_gives_no_traceback(project, line, status, message):
    project.write("a.py", project.bug)
    done = run("sh", "-c", f'"$@" {line}', "sh", *COMMAND)
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stdout + done.stderr


def serve(*messages):
    start = {"id": 1, "method": "initialize", "params": {"processId": None, "rootUri": None, "capabilities": {}}}
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in (start, *messages)]
    return run(*COMMAND, "lsp", input="".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies))


@pytest.mark.parametrize(("ending", "status"), [(["shutdown", "exit"], 0), (["shutdown"], 0), (["exit"], 1), ([], 1)])
def test_the_language_server_fails_only_if_it_was_not_shut_down(project, ending, status):
    known = {"shutdown": {"id": 2, "method": "shutdown"}, "exit": {"method": "exit"}}
    done = serve(*map(known.get, ending))
    assert "capabilities" in done.stdout
    assert (done.returncode, done.stderr) == (status, "")


def test_the_language_server_refuses_each_request_after_shutdown(project):
    place = {"textDocument": {"uri": "file:///a.py"}, "position": {"line": 0, "character": 0}}
    done = serve(
        {"id": 2, "method": "shutdown"},
        {"id": 3, "method": "textDocument/hover", "params": place},
        {"method": "initialized", "params": {}},
        {"id": 4, "method": "shutdown"},
        {"id": "five", "method": "no/such", "params": {}},
        {"method": "exit"},
    )
    replies = map(json.loads, re.findall(r"\n(\{.*?\})(?=Content-Length|$)", done.stdout))
    codes = {reply["id"]: reply.get("error", {}).get("code") for reply in replies}
    assert codes == {1: None, 2: None, 3: -32600, 4: -32600, "five": -32600}
    assert (done.returncode, done.stderr) == (0, "")
