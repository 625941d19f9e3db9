"""`td.load`: opening any saved tensors or program on a named device."""

from __future__ import annotations

import collections
import contextlib
import os
import pickle
import pickletools
import re
import zipfile
from typing import IO, TYPE_CHECKING, Any

import torch
from torch.serialization import MAGIC_NUMBER

from typeddev._runtime.base.devices import Placement, exact, missing_device, require_present
from typeddev._runtime.serialization.programs import load_exported, load_torchscript

# Before the zip format, torch.save wrote this number, three more pickles and the list of storages, and then the data.
_OLD_FORMAT = tuple(pickle.dumps(MAGIC_NUMBER, protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1))
_OLD_FORMAT_PICKLES = 5


class _ProgramRefusedError(Exception):
    """The file is a program, and only weights were asked for."""


def load(
    f: str | os.PathLike[str] | IO[bytes], *, device: Placement, weights_only: bool = True, mmap: bool | None = None
) -> Any:
    """Open a `torch.save` or safetensors file, a TorchScript module or an exported program, on `device`.

    The kind is told from the contents. `weights_only` and `mmap` are those of `torch.load`.
    A saved program is code, so it needs `weights_only=False`. Open only those that you trust.
    """
    named = isinstance(f, str | os.PathLike)
    if device is None:
        raise missing_device("load", f"{os.fspath(f)!r}, " if isinstance(f, str | os.PathLike) else "file, ")
    if not named and not (hasattr(f, "read") and hasattr(f, "seek")):
        raise TypeError(f'td.load() takes a path or a binary file, not "{type(f).__name__}". Wrap bytes in io.BytesIO')
    weights_only = weights_only is None or weights_only  # as for `torch.load`
    target = exact(device)
    require_present(target)
    name = f'"{f}"' if named else "the file"
    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        start = file.tell()
        head = file.read(512)
        file.seek(start)
        if not isinstance(head, bytes):
            raise TypeError('td.load() needs a binary file. Open it with mode "rb"')
        if cause := _foreign(head):
            raise ValueError(f"Cannot load {name}: {cause}")
        if mmap and not _is_safetensors(head) and not (named and head.startswith(b"PK")):
            needs = "a path" if head.startswith(b"PK") else "the zip format, which torch.save has written since 1.6"
            raise ValueError(f"Cannot load {name} with mmap=True, which needs {needs}. Leave out mmap=")
        try:
            return _open(f, file, head, target, weights_only, mmap)
        except (ImportError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            file.seek(start)
            if weights_only and (refusal := _refusal(error, file, head)):
                advice = "If you trust the file, pass weights_only=False"
                raise pickle.UnpicklingError(f"Cannot load {name}: {refusal}. {advice}") from error
            raise ValueError(f"Cannot load {name}: {_cause(error)}") from error


def _open(f: Any, file: IO[bytes], head: bytes, target: torch.device, weights_only: bool, mmap: bool | None) -> Any:
    if _is_safetensors(head):
        return _load_safetensors(f, target)
    if head.startswith(b"PK"):
        start = file.tell()
        with zipfile.ZipFile(file) as archive:
            members = {name.partition("/")[2] or name for name in archive.namelist()}
            is_script = "constants.pkl" in members
            if is_script or members & {"archive_format", "serialized_exported_program.json"}:
                if weights_only:
                    raise _ProgramRefusedError("a TorchScript module" if is_script else "an exported program")
                return load_torchscript(file, archive, target) if is_script else load_exported(archive, target)
        file.seek(start)
    return torch.load(f if mmap else file, map_location=target, weights_only=weights_only, mmap=bool(mmap))


def _is_safetensors(head: bytes) -> bool:
    return head[8:9] == b"{" and head[4:8] == bytes(4) and not head.startswith(b"PK\x03\x04")


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _load_safetensors(f: Any, target: torch.device) -> dict[str, torch.Tensor]:
    try:
        from safetensors import torch as safetensors
    except ModuleNotFoundError as error:
        message = f'This is a safetensors file, and "{error.name}" is missing: pip install "safetensors[torch]"'
        raise ModuleNotFoundError(message, name=error.name) from None
    tensors = safetensors.load_file(f) if isinstance(f, str | os.PathLike) else safetensors.load(f.read())
    return {name: tensor.to(target) for name, tensor in tensors.items()}


def _foreign(head: bytes) -> str | None:
    """Why the first bytes are not those of any format that we open."""
    if head.startswith((b"PK", *_OLD_FORMAT)) or _is_safetensors(head) or _is_tar(head):
        return None
    if not head:
        return "it is empty"
    if head.startswith(b"version https://git-lfs"):
        return 'it is a Git LFS pointer, not the data. Run "git lfs pull"'
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "it is a web page, as a failed download leaves. Download it again"
    return "it is corrupt, or was not written by torch.save, torch.jit.save, torch.export.save or safetensors"


def _refusal(error: Exception, file: IO[bytes], head: bytes) -> str | None:
    """Why `weights_only` refuses a file that is intact. None if the file is at fault."""
    if isinstance(error, _ProgramRefusedError):
        return f"it is {error}, and opening that could run any code"
    if _is_tar(head) and "weights_only" in str(error):
        return "it is in torch's oldest format, and opening that could run any code"
    if not isinstance(error, pickle.UnpicklingError) or not _pickles_parse(file, head):
        return None
    if "not in the zipfile format" in str(error):
        return f"it is in torch's old format, which torch {torch.__version__} does not read as weights only"
    if held := re.search(r"GLOBAL (\S+)", str(error)):
        return f'it holds "{held[1]}", and opening that could run any code'
    if "Unsupported operand" in str(error):
        return "it was saved with a pickle_protocol, or holds a value, that weights_only=True cannot read"
    return f"weights_only=True refuses what it holds ({_detail(error).rstrip('.')})"


def _pickles_parse(file: IO[bytes], head: bytes) -> bool:
    """Whether the file's pickles are well formed. This runs none of them."""
    try:
        pickles: list[IO[bytes] | bytes] = [file] * _OLD_FORMAT_PICKLES
        if head.startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                pickles = [archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl")]
        for source in pickles:
            collections.deque(pickletools.genops(source), maxlen=0)
    except (ValueError, zipfile.BadZipFile):
        return False
    return True


def _detail(error: Exception) -> str:
    """torch wraps what its restricted unpickler found in a page of advice about trust."""
    found = str(error).rpartition("WeightsUnpickler error:")[2]
    return found.strip().partition("\n")[0].removeprefix("Weights only load failed. ")


def _cause(error: Exception) -> str:
    if isinstance(error, zipfile.BadZipFile | EOFError):
        return "it is truncated or corrupt. Save or download it again"
    detail = f"{type(error).__name__}: {_detail(error)}"
    if isinstance(error, AttributeError):
        return f"it names a class or a function that this program lacks. Import or define that first ({detail})"
    return f"it is corrupt, or needs another version of PyTorch or of your code ({detail})"


if not TYPE_CHECKING:
    # As for `td.init`: required to type checkers, and our own message at run time.
    load.__kwdefaults__["device"] = None
