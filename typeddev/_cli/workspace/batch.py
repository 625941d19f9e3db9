"""Check many files: from the cache where it holds, and in several processes where that pays."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from typeddev._checker.cache.log import Log, version
from typeddev._checker.cache.reports import Cache
from typeddev._checker.report import FileReport
from typeddev._cli.workspace import document, notebook
from typeddev._cli.workspace.cache import make_folder
from typeddev._cli.workspace.errors import CommandError
from typeddev._cli.workspace.scope import ProjectKey, check_file

if TYPE_CHECKING:
    from typeddev._checker.project import Project

# Each worker parses the shared imports again, which only this much source of its own repays.
_BYTES_PER_WORKER = 300_000
_SHARES_PER_WORKER = 8
_PLATFORM = sys.platform


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 8)


def check(scope: ProjectKey, paths: Sequence[str], *, jobs: int, cache_folder: str | None) -> Iterator[FileReport]:
    """A report for each path, in any order. Neighbours in `paths` should share imports."""
    checker = _Checker(scope, is_cached=cache_folder is not None)
    if cache_folder is None:
        yield from _check_afresh(checker, paths, jobs)
        return
    with contextlib.suppress(OSError):  # a cache that cannot be written is no error
        make_folder(cache_folder)
    cache = Cache(Log(cache_folder, tuple(scope), version("_cli/workspace")), read=document.read)
    try:
        reports = {path: cache.get(path) for path in paths}
        yield from filter(None, reports.values())
        for report in _check_afresh(checker, [path for path in paths if reports[path] is None], jobs):
            cache.put(report)
            yield report
    finally:  # an interrupted run keeps what it did
        cache.save()


class _Checker:
    def __init__(self, scope: ProjectKey, is_cached: bool) -> None:
        self.scope = scope
        self.is_cached = is_cached

    @cached_property
    def _project(self) -> Project:
        gc.set_threshold(700, 10, 1000)  # a full collection scans every tree, and each check counts towards one
        atexit.register(gc.freeze)  # or Python would take every tree apart before it exits
        return self.scope.project(remembers=False)

    def check(self, path: str) -> FileReport:
        return check_file(self._project, path, self.is_cached)


def _size(path: str) -> int:
    try:
        size = os.path.getsize(path)
    except OSError:
        return 0
    return min(size, 50_000) if notebook.is_notebook(path) else size  # a large notebook is mostly outputs


def _check_afresh(alone: _Checker, paths: Sequence[str], jobs: int) -> Iterator[FileReport]:
    sizes = list(map(_size, paths))
    workers = min(jobs, len(paths), sum(sizes) // _BYTES_PER_WORKER)
    if workers < 2:
        return map(alone.check, paths)
    shares: list[list[str]] = [[]]
    filled, share = 0, sum(sizes) / (workers * _SHARES_PER_WORKER)
    for path, size in zip(paths, sizes, strict=True):
        if filled >= share:
            shares.append([])
            filled = 0
        shares[-1].append(path)
        filled += size
    return _check_in_parallel(alone, shares, workers)


def _check_in_parallel(alone: _Checker, shares: list[list[str]], workers: int) -> Iterator[FileReport]:
    import multiprocessing
    import threading
    from concurrent import futures

    # A forked worker starts with the checker imported, but forking is safe only on Linux and without threads.
    may_fork = _PLATFORM == "linux" and threading.active_count() == 1
    options = alone.scope, alone.is_cached
    try:
        context = multiprocessing.get_context("fork" if may_fork else "spawn")
        with _safe_path():
            pool = futures.ProcessPoolExecutor(workers, context, initializer=_start_worker, initargs=options)
            pending = [pool.submit(_check_share, share) for share in shares]
    except (OSError, NotImplementedError):  # some sandboxes have no semaphores or no processes to spare
        yield from (alone.check(path) for share in shares for path in share)
        return
    try:
        for done in futures.as_completed(pending):
            yield from done.result()
    except futures.BrokenExecutor:
        raise CommandError("A worker process died, perhaps for lack of memory; try again with --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _safe_path() -> Iterator[None]:
    """A spawned Python would import from the working directory first, and so could run the checked code."""
    was_set = bool(os.environ.get("PYTHONSAFEPATH"))
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if not was_set:
            del os.environ["PYTHONSAFEPATH"]


_worker: _Checker


def _start_worker(scope: ProjectKey, is_cached: bool) -> None:
    import threading

    global _worker
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, with no traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _worker = _Checker(scope, is_cached)


def _end_with_parent() -> None:
    """However the command ends, even by SIGKILL, it leaves no worker behind."""
    import multiprocessing

    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def _check_share(paths: list[str]) -> list[FileReport]:
    return list(map(_worker.check, paths))
