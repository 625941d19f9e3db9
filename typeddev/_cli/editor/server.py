"""The language server: diagnostics, hovers, inlay hints and fixes. It leaves all else to the editor's type checker."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import logging
import os
import sys
from typing import Any

from lsprotocol import types
from pygls import uris
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from typeddev import __version__
from typeddev._checker import source
from typeddev._cli.editor.protocol import Translator
from typeddev._cli.editor.session import Session
from typeddev._cli.workspace.outcome import Diagnostic
from typeddev._config import settings as _settings

_FIX_ALL = "source.fixAll.typeddev"
# Keystrokes that are already waiting are taken in before a check. Importers of the edited file wait for a pause.
_TYPING_SECONDS = 0.005
_PAUSE_SECONDS = 0.3
_TITLES = {
    "add-device": "Add device={}",
    "keep-result": 'Assign the result to "{}"',
    "cpu-first": "Call .cpu() first",
    "move": "Move it with .to({})",
}


def serve(python: str | None) -> int:
    # Full collections would scan every kept syntax tree, in the middle of a keystroke.
    gc.set_threshold(50_000, 20, 100)
    logging.getLogger("pygls").setLevel(logging.ERROR)
    editor = _Editor(Session(python))
    # pygls closes the stream that it is given.
    with contextlib.suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
        editor.server.start_io(stdout=output)
    return 0 if editor.is_shut_down else 1  # as the protocol asks


class _Protocol(LanguageServerProtocol):
    def handle_message(self, message: Any) -> None:
        """Refuse a request that follows `shutdown`. pygls would drop it, and leave the client waiting."""
        if self._shutdown and hasattr(message, "id") and hasattr(message, "method"):
            error = types.ResponseError(types.ErrorCodes.InvalidRequest, "The server has been shut down")
            self._send_response(message.id, error=error)
        else:
            super().handle_message(message)


class _Editor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._uris: dict[str, str] = {}  # by path, as the client spells them
        self._unpublished: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._trouble: str | None = None
        self.is_shut_down = False
        self.server = LanguageServer("typeddev", __version__, types.TextDocumentSyncKind.Full, protocol_cls=_Protocol)
        actions = types.CodeActionOptions([types.CodeActionKind.QuickFix, _FIX_ALL])
        self._on(types.INITIALIZED, self._watch_files)
        self._on(types.SHUTDOWN, self._shut_down)
        self._on(types.TEXT_DOCUMENT_DID_OPEN, self._edited)
        self._on(types.TEXT_DOCUMENT_DID_CHANGE, self._edited)
        self._on(types.TEXT_DOCUMENT_DID_CLOSE, self._closed)
        self._on(types.TEXT_DOCUMENT_DID_SAVE, self._disk_changed)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._disk_changed)
        self._on(types.TEXT_DOCUMENT_HOVER, self._hover)
        self._on(types.TEXT_DOCUMENT_INLAY_HINT, self._inlay_hints)
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, self._code_actions, actions)

    def _on(self, method: str, handler: Any, options: object = None) -> None:
        # pygls sets attributes on a handler, which a bound method does not allow.
        self.server.feature(method, options)(lambda params: handler(params))

    @property
    def _translator(self) -> Translator:
        def uri(path: str) -> str:
            return self._uris.get(path) or uris.from_fs_path(path) or path

        documents = self.server.client_capabilities.text_document
        published = documents and documents.publish_diagnostics
        return Translator(self.server.workspace.position_codec, uri, bool(published and published.related_information))

    def _path(self, uri: str) -> str:
        """A buffer that is no file is given a name in the workspace that no import can reach."""
        if uri.startswith("file:") and (path := uris.to_fs_path(uri)):
            return os.path.abspath(path)
        name = f"unsaved-{source.digest(uri.encode(errors='replace'))}.py"
        return os.path.join(self.server.workspace.root_path or os.getcwd(), name)

    def _watch_files(self, _: object) -> None:
        workspace = self.server.client_capabilities.workspace
        if workspace and (watching := workspace.did_change_watched_files) and watching.dynamic_registration:
            patterns = ("*.py", "*.pyi", "*baseline*", *_settings.FILE_NAMES)
            watchers = [types.FileSystemWatcher(f"**/{pattern}") for pattern in patterns]
            options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
            registration = types.Registration("typeddev-files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self.server.client_register_capability(types.RegistrationParams([registration]))

    def _shut_down(self, _: object) -> None:
        self.is_shut_down = True
        self._unpublished.clear()

    def _edited(self, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        path = self._path(uri)
        self._uris[path] = uri
        self._session.edit(path, self.server.workspace.get_text_document(uri).source)
        self._schedule(path)

    def _closed(self, params: types.DidCloseTextDocumentParams) -> None:
        path = self._path(params.text_document.uri)
        self._session.edit(path, None)
        self._uris.pop(path, None)
        self._unpublished.discard(path)
        self.server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))
        self._schedule(None)

    def _disk_changed(self, _: object) -> None:
        self._session.refresh()
        self._schedule(None)

    def _schedule(self, urgent: str | None, delay: float = _TYPING_SECONDS) -> None:
        self._unpublished |= self._session.stale
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(delay, self._publish_next, urgent)

    def _publish_next(self, urgent: str | None) -> None:
        """One file at a time, so that a keystroke never waits behind all the open files."""
        if not self._unpublished:
            return
        path = urgent if urgent in self._unpublished else min(self._unpublished)
        self._unpublished.discard(path)
        try:
            self._publish(path)
        finally:
            self._session.stale.discard(path)
            self._schedule(None, _PAUSE_SECONDS if urgent else _TYPING_SECONDS)

    def _publish(self, path: str) -> None:
        translator, uri = self._translator, self._uris[path]
        diagnostics = [translator.diagnostic(*each) for each in self._session.diagnostics(path)]
        result = self._session.result(path)
        diagnostics += translator.notices(result)
        version = self.server.workspace.get_text_document(uri).version
        self.server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))
        if result.trouble and result.trouble != self._trouble:
            self._trouble = result.trouble
            message = f"typeddev goes on without it: {result.trouble}"
            self.server.window_show_message(types.ShowMessageParams(types.MessageType.Error, message))

    def _hover(self, params: types.HoverParams) -> types.Hover | None:
        path = self._path(params.text_document.uri)
        if not self._session.is_open(path):
            return None
        return self._translator.hover(self._session.result(path), params.position)

    def _inlay_hints(self, params: types.InlayHintParams) -> list[types.InlayHint]:
        path = self._path(params.text_document.uri)
        if not self._session.is_open(path):
            return []
        return self._translator.inlay_hints(self._session.result(path), params.range)

    def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        path = self._path(params.text_document.uri)
        if not self._session.is_open(path):
            return []
        translator, result, only = self._translator, self._session.result(path), params.context.only
        first, last = params.range.start.line + 1, params.range.end.line + 1

        def is_in_range(diagnostic: Diagnostic) -> bool:
            return diagnostic.place.line <= last and first <= diagnostic.place.end_line

        # Editors ask at every move of the cursor, so fixes are worked out only where there is a finding.
        wants_all = any(f"{_FIX_ALL}.".startswith(f"{kind}.") for kind in _names(only))
        if not any(wants_all or is_in_range(each) for each in result.outcome.diagnostics):
            return []
        fixable, actions = self._session.fixable(path), []
        if not only or types.CodeActionKind.QuickFix in only:
            for each in filter(is_in_range, fixable):
                actions += self._quick_fix(path, each)
        if wants_all or (not only and actions and fixable[1:]):
            drafts = self._session.repair(path, [each.finding for each in fixable], elsewhere=False, unsafe=False)
            if drafts:
                edit = translator.edit(drafts, self._line_end)
                actions.append(types.CodeAction("Fix all device errors that have a safe fix", _FIX_ALL, edit=edit))
        return actions

    def _quick_fix(self, path: str, diagnostic: Diagnostic) -> list[types.CodeAction]:
        """A safe fix counts as unsafe if it uncovers a finding that has only an unsafe one."""
        finding, translator = diagnostic.finding, self._translator
        for unsafe in (False, True):
            if finding.fix and (drafts := self._session.repair(path, [finding], elsewhere=True, unsafe=unsafe)):
                title = _TITLES[finding.fix.kind].format(finding.fix.argument) + " (unsafe)" * unsafe
                action = types.CodeAction(title, types.CodeActionKind.QuickFix, is_preferred=not unsafe)
                action.diagnostics = [translator.diagnostic(diagnostic, self._session.result(path))]
                action.edit = translator.edit(drafts, self._line_end)
                return [action]
        return []

    def _line_end(self, path: str) -> str:
        if path in self._uris:
            return "\r\n" if "\r\n" in self.server.workspace.get_text_document(self._uris[path]).source else "\n"
        with contextlib.suppress(source.UnreadableError):
            return "\r\n" if b"\r\n" in source.read(path) else "\n"
        return "\n"


def _names(kinds: Any) -> list[str]:
    return [getattr(kind, "value", kind) for kind in kinds or ()]
