"""pygls' language client drives `typeddev lsp` in a process of its own."""

import asyncio
import collections
import sys

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

EVERYWHERE = types.Range(types.Position(0, 0), types.Position(999, 0))
HELPER = "import torch\n\ndef mask(x):\n    return torch.ones(3)\n"
MENDED_HELPER = HELPER.replace("(3)", "(3, device=x.device)")
USER = "import torch\nfrom masks import mask\n\nx = torch.ones(3, device='cuda')\ny = x + mask(x)\n"


class Editor:
    def __init__(self, **capabilities):
        self._loop = asyncio.new_event_loop()
        self._published = collections.defaultdict(asyncio.Queue)
        self._version = 0
        self.messages = []
        self.client = LanguageClient("tests", "1")
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: self._published[p.uri].put_nowait(p))
        self.client.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: self.messages.append(params.message))
        self.wait(self.client.start_io(sys.executable, "-m", "typeddev", "lsp"))
        offered = types.ClientCapabilities(**capabilities)
        started = self.wait(self.client.initialize_async(types.InitializeParams(offered)))
        self.capabilities = started.capabilities
        self.client.initialized(types.InitializedParams())

    def wait(self, awaitable):
        return self._loop.run_until_complete(asyncio.wait_for(awaitable, 60))

    def stop(self):
        self.wait(self.client.shutdown_async(None))
        self.client.exit(None)
        self.wait(self.client.stop())
        self._loop.close()

    def diagnostics(self, uri, version=None):
        while True:
            published = self.wait(self._published[uri].get())
            if version in (None, published.version):
                return list(published.diagnostics)

    def open(self, uri, text):
        self._version += 1
        item = types.TextDocumentItem(uri, "python", self._version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return self.diagnostics(uri, self._version)

    def type(self, uri, *texts):
        for text in texts:
            self._version += 1
            document = types.VersionedTextDocumentIdentifier(self._version, uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        return self.diagnostics(uri, self._version)

    def close(self, uri):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))
        return self.diagnostics(uri)

    def hover(self, uri, line, character):
        params = types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(line, character))
        return self.wait(self.client.text_document_hover_async(params))

    def inlay_hints(self, uri):
        params = types.InlayHintParams(types.TextDocumentIdentifier(uri), EVERYWHERE)
        return self.wait(self.client.text_document_inlay_hint_async(params))

    def actions(self, uri, where=EVERYWHERE, only=None):
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), where, types.CodeActionContext([], only))
        return list(self.wait(self.client.text_document_code_action_async(params)))


@pytest.fixture(scope="module")
def editor():
    running = Editor()
    yield running
    running.stop()


@pytest.fixture
def uri(project):
    return (project.root / "é net.py").as_uri()


def errors(diagnostics):
    return [each.range.start.line + 1 for each in diagnostics if each.severity == types.DiagnosticSeverity.Error]


def applied(text, edits):
    lines = text.split("\n")
    for edit in edits:
        line = lines[edit.range.start.line]
        lines[edit.range.start.line] = (
            line[: edit.range.start.character] + edit.new_text + line[edit.range.end.character :]
        )
    return "\n".join(lines)


def test_it_leaves_the_rest_to_a_type_checker(editor):
    assert not (editor.capabilities.completion_provider or editor.capabilities.definition_provider)


def test_diagnostics_follow_the_buffer(editor, project, uri):
    (found,) = editor.open(uri, project.bug.replace("return x", "return '😀', x").replace("\n", "\r\n"))
    assert (found.code, found.source) == ("device-mismatch", "typeddev")
    assert found.range == types.Range(types.Position(6, 21), types.Position(6, 38))  # in UTF-16 units
    assert {each.location.uri for each in found.related_information} == {uri}
    assert editor.type(uri, project.fixed) == []
    assert errors(editor.type(uri, project.bug)) == [7]
    assert editor.close(uri) == []


def test_a_note_is_in_the_message_only_if_the_editor_cannot_link_it(editor, project, uri):
    published = types.PublishDiagnosticsClientCapabilities(related_information=True)
    linking = Editor(text_document=types.TextDocumentClientCapabilities(publish_diagnostics=published))
    try:
        (linked,) = linking.open(uri, project.bug)
    finally:
        linking.stop()
    (plain,) = editor.open(uri, project.bug)
    assert [each.related_information[0].message in each.message for each in (plain, linked)] == [True, False]
    *_, made, advice = linked.related_information
    assert (advice.message, advice.location) == (plain.message.splitlines()[-1], made.location)


def test_a_buffer_that_is_no_file_is_checked(editor, project):
    assert errors(editor.open("untitled:Untitled-1", project.bug)) == [7]


def test_a_half_typed_file_keeps_its_findings_and_never_kills_the_server(editor, project, uri):
    editor.open(uri, project.bug)
    broken = editor.type(uri, f"def f(\n\n{project.bug}")
    assert errors(broken) == [9]
    assert any("not checked" in each.message for each in broken)
    assert errors(editor.type(uri, project.bug.replace("ones(3)", "ones(3, dev"))) == []
    for text in [*(project.bug[:end] for end in range(0, len(project.bug), 7)), "\0", "(" * 5000]:
        editor.type(uri, text)
        assert editor.actions(uri) == []
        editor.hover(uri, 6, 15)
        editor.inlay_hints(uri)
    assert errors(editor.type(uri, *(project.bug[:end] for end in range(len(project.bug) + 1)))) == [7]
    assert editor.hover((project.root / "never-opened.py").as_uri(), 0, 0) is None
    assert editor.messages == []


def test_hover_and_inlay_hints_show_devices(editor, uri):
    editor.open(uri, "import torch\nhost = torch.ones(3)\ngpu = host.cuda()\nn = 3\n")
    assert "Tensor[Cpu]" in editor.hover(uri, 2, 7).contents.value
    assert "Tensor[Cuda" in editor.hover(uri, 2, 12).contents.value
    assert editor.hover(uri, 3, 0) is None
    first, second = editor.inlay_hints(uri)
    assert (first.position, first.label, second.position) == (
        types.Position(1, 4),
        ": Tensor[Cpu]",
        types.Position(2, 3),
    )


def test_fixes_are_code_actions(editor, project, uri):
    more = "y = torch.ones(3, device='cuda').numpy()\n"
    editor.open(uri, project.bug + more)
    on_line_7 = types.Range(types.Position(6, 20), types.Position(6, 20))
    (fix,) = editor.actions(uri, on_line_7, ["quickfix"])
    assert fix.title == "Add device=x.device"
    assert applied(project.bug + more, fix.edit.changes[uri]) == project.fixed + more
    (fix_all,) = editor.actions(uri, on_line_7, ["source.fixAll"])
    assert applied(project.bug + more, fix_all.edit.changes[uri]) == project.fixed + more.replace(".n", ".cpu().n")
    assert errors(editor.type(uri, project.bug + more)) == [7, 8]


def test_an_unsafe_fix_is_labelled_and_left_out_of_fix_all(editor, project, uri):
    more = "y = torch.ones(3)\ny.to('cuda')\n"
    editor.open(uri, project.bug + more)
    safe, unsafe, fix_all = editor.actions(uri)
    assert safe.is_preferred and "unsafe" not in safe.title
    assert (unsafe.title, unsafe.is_preferred) == ('Assign the result to "y" (unsafe)', False)
    assert applied(project.bug + more, unsafe.edit.changes[uri]) == project.bug + more.replace("y.to", "y = y.to")
    assert applied(project.bug + more, fix_all.edit.changes[uri]) == project.fixed + more


def test_an_unsaved_edit_reaches_the_open_files_that_import_it(editor, project, uri):
    helper = project.write("masks.py", HELPER).as_uri()
    assert errors(editor.open(uri, USER)) == [5]
    editor.open(helper, MENDED_HELPER)
    assert editor.diagnostics(uri) == []
    editor.close(helper)
    assert errors(editor.diagnostics(uri)) == [5]


def test_a_change_on_disk_is_seen_with_or_without_a_watcher(editor, project, uri):
    assert editor.open(uri, USER) == []
    project.write("masks.py", HELPER)
    assert errors(editor.type(uri, USER + "\n")) == [5]
    event = types.FileEvent(project.write("masks.py", MENDED_HELPER).as_uri(), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    assert editor.diagnostics(uri) == []


def test_settings_and_the_baseline_hold_and_a_bad_setting_is_told_once(editor, project, uri):
    project.write("é net.py", project.bug)
    project.check("--write-baseline", "base.json")
    project.write("pyproject.toml", '[tool.typeddev]\nbaseline = "base.json"')
    assert editor.open(uri, project.bug) == []
    project.write("pyproject.toml", "[tool.typeddev]\nbaselin = 1")
    for _ in range(3):
        assert errors(editor.type(uri, project.bug)) == [7]
    assert 'Unknown key "baselin"' in editor.messages.pop()
    assert editor.messages == []


def test_a_device_stub_counts_and_a_broken_one_is_an_error(editor, project, uri):
    project.write("pyproject.toml", '[tool.typeddev]\nstub-paths = ["described"]')
    stub = "from typeddev import Cpu, Tensor\n\ndef mask(x) -> Tensor[Cpu]: ...\n"
    project.write("described/masks.pyi", stub)
    assert errors(editor.open(uri, USER)) == [5]
    project.write("described/masks.pyi", stub + "def broken(\n")
    (found,) = editor.type(uri, USER + "\n")
    assert errors([found]) == [1]
    assert "masks.pyi is not used. Line 4: " in found.message


def test_without_pygls_it_names_the_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    status, _, err = project.run("lsp")
    assert status == 2
    assert '".[lsp]"' in err
