"""Run each test as a GPU user, in whichever process runs tests, and attach what it showed to its report."""

from __future__ import annotations

import contextlib
import importlib.util
import random
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any

import pytest
import torch
from _pytest.runner import runtestprotocol

from typeddev._simulator.gpu_user.ownership import Ownership
from typeddev._simulator.gpu_user.supervisor import GpuUser

__tracebackhide__ = True

RESULT = "typeddev_gpu_user"  # an attribute of a test's last report, which is what an xdist worker sends back
UNKNOWN_PACKAGE = "typeddev_unknown_package"  # a key of a worker's output


class Runner:
    def __init__(
        self,
        config: pytest.Config,
        packages: tuple[str, ...],
        simulate: Callable[[], AbstractContextManager[object]],
        *,
        tests_see_gpus: bool,
    ) -> None:
        self._packages, self._simulate = packages, simulate
        self._ownership = Ownership(packages, config.getini("python_files"))
        self._user = GpuUser(self._ownership, tests_see_gpus=tests_see_gpus)
        self._tests_see_gpus = tests_see_gpus
        self._failures: list[str] = []  # of the present attempt at a test
        self._is_last_attempt = True
        self._simulation = contextlib.ExitStack()
        config.add_cleanup(self._simulation.close)
        self._start()

    def _start(self, *, placing: bool = True) -> None:
        self._simulation.enter_context(self._simulate())
        self._simulation.enter_context(self._user.supervising(placing=placing))

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self._ownership.collected(str(collector.path))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """Not sooner, because collecting a test may be what puts the library on the path."""
        missing = next((name for name in self._packages if not _is_importable(name)), None)
        if missing is None:
            return
        message = f'--as-gpu-user: There is no package "{missing}". Give the name that follows "import" in the tests'
        if not hasattr(config, "workeroutput"):
            raise pytest.UsageError(message)
        config.workeroutput[UNKNOWN_PACKAGE] = message
        items.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """A test may fail only because it was written for the CPU, so the CPU has the last word on its outcome."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        rewind = _checkpoint(item)
        reports = self._attempt(item, nextitem, is_last=False)
        tally, failure = self._user.take(), next(iter(self._failures), "")
        # Code that has seen a GPU may ask for it again, and then needs the simulator.
        needs_gpu = self._user.library_sought_gpu or self._tests_see_gpus
        for is_simulated in (False, True) if needs_gpu else (False,):
            if self._failures:
                if reports[0].failed:  # a fixture of any scope remembers its error until it is torn down
                    with contextlib.suppress(Exception):
                        item.session._setupstate.teardown_exact(None)
                with self._as_written(is_simulated):
                    rewind()
                    reports = self._attempt(item, nextitem, is_last=is_simulated == needs_gpu)
        result = {
            "ran": any(report.when == "call" and not report.skipped for report in reports),
            "operations": tally.operations,
            "on_gpu": tally.on_gpu,
            "cases": [[list(part) if isinstance(part, tuple) else part for part in case] for case in tally.cases],
            "failure": "" if self._failures else failure,
        }
        setattr(reports[-1], RESULT, result)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @contextlib.contextmanager
    def _as_written(self, is_simulated: bool) -> Iterator[None]:
        self._simulation.close()
        try:
            if is_simulated:
                self._start(placing=False)
            yield
        finally:
            self._simulation.close()
            self._start()

    def _attempt(self, item: pytest.Item, nextitem: pytest.Item | None, *, is_last: bool) -> list[pytest.TestReport]:
        self._failures, self._is_last_attempt = [], is_last
        return runtestprotocol(item, log=False, nextitem=nextitem)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Generator[None, Any, pytest.TestReport]:
        report: pytest.TestReport = yield
        if report.failed:
            self._failures.append(_first_line(call, report))
            # A subtest's report is logged at once, and `--pdb` would stop here.
            if call.when == "call" and not self._is_last_attempt:
                report.outcome, call.excinfo = "passed", None
        return report


def _checkpoint(item: pytest.Item) -> Callable[[], None]:
    """What undoes a test's random draws, and refills a doctest's namespace, so that it can run again."""
    numpy, doctest = sys.modules.get("numpy.random"), getattr(item, "dtest", None)
    with torch._C.DisableTorchFunction():
        states = random.getstate(), torch.default_generator.get_state(), numpy and numpy.get_state()
    names = dict(doctest.globs) if doctest else {}

    def rewind() -> None:
        random.setstate(states[0])
        torch.default_generator.set_state(states[1])
        if numpy:
            numpy.set_state(states[2])
        if doctest:
            doctest.globs = dict(names)

    return rewind


def _first_line(call: pytest.CallInfo[Any], report: pytest.TestReport) -> str:
    text = call.excinfo.exconly() if call.excinfo else report.longreprtext
    return text.strip().partition("\n")[0][:200] or "It failed"


def _is_importable(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except ImportError:  # of its parent
        return False
