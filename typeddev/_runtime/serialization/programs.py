"""Opening TorchScript and exported programs on another device than they were saved from.

The devices in a program's graph move with its weights. A program saved from a GPU keeps its host-side steps on the
host. In one saved from the host nothing tells those steps apart, so all of it moves but 0-dim constants.
"""

from __future__ import annotations

import contextlib
import io
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import torch

from typeddev._runtime.base.versions import relying_on_torch
from typeddev._runtime.serialization.script_pickles import ScriptPickle
from typeddev._runtime.tracing.graphs import TRACED_FRAME, script_nodes

_SCRIPT_PICKLES = r"[^/]+/(data|constants)\.pkl"
_NAMES_A_GPU = re.compile(rb'torch\.device\("(cuda|xpu|mps)')


@relying_on_torch("Loading TorchScript")
def load_torchscript(file: IO[bytes], archive: zipfile.ZipFile, target: torch.device) -> Any:
    """`map_location` would move host tensors too, down to the numbers from which a trace works out its sizes."""
    jit: Any = getattr(torch, "jit", None)
    if not hasattr(jit, "load"):
        raise ImportError(
            f"This is a TorchScript file, and torch {torch.__version__} has no torch.jit.load. Open it with torch 2.15 "
            "or earlier, or save the model again with torch.export"
        )
    names = archive.namelist()
    pickles = {name: ScriptPickle(archive.read(name)) for name in names if re.fullmatch(_SCRIPT_PICKLES, name)}
    stored_on_gpu = any(pickled.devices() - {"cpu", "meta"} for pickled in pickles.values())
    from_gpu = stored_on_gpu or any(_NAMES_A_GPU.search(archive.read(name)) for name in names if name.endswith(".py"))

    def edit(name: str) -> bytes | None:
        if name.endswith("/constants.pkl") and name in pickles:
            return pickles[name].moved(str(target), lambda old: old.device == "cpu" and (from_gpu or old.scalar))
        if name in pickles:
            return pickles[name].moved(str(target), lambda old: old.device == "cpu" and stored_on_gpu)
        return None

    if target.type == "cpu":
        file.seek(0)
        program = jit.load(file, map_location=target)
    else:
        with _edited(archive, edit) as path:
            program = jit.load(path)
    for node in _traced_devices(program):
        if not (from_gpu and node.s("value") == "cpu"):
            node.s_("value", str(target))
    return program


@contextlib.contextmanager
def _edited(archive: zipfile.ZipFile, edit: Callable[[str], bytes | None]) -> Iterator[Path]:
    """A temporary copy. `edit` gives a member's new contents, or None to keep them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.pt2")
        with zipfile.ZipFile(path, "w") as edited:
            for name in (name for name in archive.namelist() if not name.endswith("/")):
                contents = edit(name)
                with archive.open(name) as source, edited.open(name, "w", force_zip64=True) as sink:
                    shutil.copyfileobj(source if contents is None else io.BytesIO(contents), sink)
        yield path


def _traced_devices(program: Any) -> Iterator[Any]:
    """Only those that a tracer wrote: in a scripted function, the author chose them."""
    for module in program.modules():
        for name in module._c._method_names():
            for node in script_nodes(module._c._get_method(name).graph):
                is_device = node.kind() == "prim::Constant" and node.output().type().kind() == "DeviceObjType"
                if is_device and any(TRACED_FRAME.search(use.user.sourceRange()) for use in node.output().uses()):
                    yield node


@relying_on_torch("Loading an exported program")
def load_exported(archive: zipfile.ZipFile, target: torch.device) -> Any:
    """`torch.export.load` has no `map_location`, and fails if the saved device is absent, so it gets an edited copy."""
    names = [name for name in archive.namelist() if not name.endswith("/")]
    documents = {name: json.loads(archive.read(name)) for name in names if _describes_tensors(name)}
    devices = [device for document in documents.values() for device in _devices_in(document)]
    moving = [device for device in devices if device["type"] not in ("cpu", "meta")] or devices
    locations = {_name_of(device): str(target) for device in moving}
    for device in moving:
        device.update(type=target.type, index=target.index)
    pickled = {
        entry["path_name"]
        for document in documents.values()
        for entry in document.get("config", {}).values()
        if entry["use_pickle"] and entry["path_name"].startswith(("weight_", "tensor_"))
    }

    def edit(name: str) -> bytes | None:
        if name in documents:
            return json.dumps(documents[name]).encode()
        if not _is_extra(name) and (name.endswith(".pt") or name.rpartition("/")[2] in pickled):
            return _relocated(archive.read(name), locations)
        return None

    with _edited(archive, edit) as path:
        return torch.export.load(path)


def _name_of(device: dict[str, Any]) -> str:
    return str(device["type"]) if device.get("index") is None else f"{device['type']}:{device['index']}"


def _is_extra(name: str) -> bool:
    return name.startswith("extra_files/") or name.partition("/")[2].startswith("extra/")


def _describes_tensors(name: str) -> bool:
    return name.endswith(".json") and not _is_extra(name) and "/aotinductor/" not in name


def _devices_in(document: Any) -> Iterator[dict[str, Any]]:
    if isinstance(document, dict):
        for key, value in document.items():
            if key in ("device", "as_device") and isinstance(value, dict) and isinstance(value.get("type"), str):
                yield value
            else:
                yield from _devices_in(value)
    elif isinstance(document, list):
        for item in document:
            yield from _devices_in(item)


def _relocated(saved: bytes, locations: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    if saved:
        torch.save(torch.load(io.BytesIO(saved), map_location=locations, weights_only=False), buffer)
    return buffer.getvalue()
