"""Run each test as a GPU user, in whichever process runs tests, and attach what it showed to its report."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any

import pytest
from _pytest import runner

from typeddev._devicecheck.replays import Replays
from typeddev._pytest.gpu_user.options import Options
from typeddev._simulator.core import randomness
from typeddev._simulator.gpu_user.blame import Case
from typeddev._simulator.gpu_user.holdings import attributes
from typeddev._simulator.gpu_user.ownership import Ownership
from typeddev._simulator.gpu_user.supervisor import GpuUser

__tracebackhide__ = True

RESULT = "typeddev_gpu_user"  # an attribute of a test's last report, which is what an xdist worker sends back
UNKNOWN_PACKAGE = "typeddev_unknown_package"  # a key of a worker's output


class Runner:
    def __init__(
        self,
        config: pytest.Config,
        options: Options,
        simulate: Callable[[], AbstractContextManager[object]],
        backend: str,
        *,
        tests_see_gpus: bool,
    ) -> None:
        self._packages, self._simulate = options.packages, simulate
        self._ownership = Ownership(options.packages, config.getini("python_files"))
        self._replays = Replays(self._ownership, backend, options.budget)
        self._user = GpuUser(self._ownership, self._replays.offer, tests_see_gpus=tests_see_gpus)
        self._tests_see_gpus = tests_see_gpus
        self._failures: list[str] = []  # of the present attempt at a test
        self._is_last_attempt = True
        self._failure_before = ""  # with which the test failed as a GPU user
        self._cpu_only: dict[str, str] = {}  # why each test or file failed as a GPU user, until a report takes it
        self._simulation = contextlib.ExitStack()
        config.add_cleanup(self._simulation.close)
        self._start()

    def _start(self, *, placing: bool = True) -> None:
        self._simulation.enter_context(self._simulate())
        self._simulation.enter_context(self._user.supervising(placing=placing))

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self._ownership.collected(str(collector.path))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, pytest.CollectReport]:
        """A file that fails as it is imported would stop the whole run, so there too the CPU has the last word."""
        report: pytest.CollectReport = yield
        if report.failed and isinstance(collector, pytest.Module):
            failure = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E ").strip()
            for is_simulated in self._fallbacks:
                _forget_module(str(collector.path))
                with self._as_written(is_simulated):
                    report = runner.pytest_make_collect_report(collector)
                if not report.failed:
                    self._cpu_only[collector.nodeid] = failure
                    break
        return report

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
        fallbacks = self._fallbacks
        for is_simulated in fallbacks:
            if self._failures and not self._is_last_attempt:
                if reports[0].failed:  # a fixture of any scope remembers its error until it is torn down
                    with contextlib.suppress(Exception):
                        item.session._setupstate.teardown_exact(None)
                with self._as_written(is_simulated):
                    rewind()
                    reports = self._attempt(item, nextitem, is_last=is_simulated == fallbacks[-1], before=failure)
        if failure and not self._failures:
            self._cpu_only[item.nodeid] = failure
        replayed = self._replays.take()
        result = {
            "ran": any(report.when == "call" and not report.skipped for report in reports),
            "operations": tally.operations,
            "on_gpu": tally.on_gpu,
            "reached_gpu": bool(tally.on_gpu or tally.saw_gpu),
            "cases": _encoded([*tally.cases, *replayed.cases]),
            "cleared": _encoded(replayed.cleared),
            "classes": {"called": replayed.called, "finished": replayed.finished, "over_budget": replayed.over_budget},
            "failures": self._cpu_only,
        }
        self._cpu_only = {}
        setattr(reports[-1], RESULT, result)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """Replay the test's calls while its fixtures still stand, and its output is captured."""
        try:
            return (yield)
        finally:
            if not isinstance(sys.exception(), KeyboardInterrupt):
                self._replays.run()

    @property
    def _fallbacks(self) -> tuple[bool, ...]:
        """Whether each further attempt is simulated. Code that has seen a GPU may ask for it again."""
        return (False, True) if self._user.library_sought_gpu or self._tests_see_gpus else (False,)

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

    def _attempt(
        self, item: pytest.Item, nextitem: pytest.Item | None, *, is_last: bool, before: str = ""
    ) -> list[pytest.TestReport]:
        self._failures, self._is_last_attempt, self._failure_before = [], is_last, before
        return runner.runtestprotocol(item, log=False, nextitem=nextitem)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Generator[None, Any, pytest.TestReport]:
        report: pytest.TestReport = yield
        if report.failed:
            self._failures.append(_first_line(call, report))
            # What fails in the same words with a GPU and without one does not fail for want of one.
            self._is_last_attempt |= self._failures[0] == self._failure_before
            # A subtest's report is logged at once, and `--pdb` would stop here.
            if call.when == "call" and not self._is_last_attempt:
                report.outcome, call.excinfo = "passed", None
        return report


def _encoded(cases: list[Case]) -> list[list[Any]]:
    return [[list(part) if isinstance(part, tuple) else part for part in case] for case in cases]


def _checkpoint(item: pytest.Item) -> Callable[[], None]:
    """What undoes a test's random draws, and refills a doctest's namespace, so that it can run again."""
    rewind_draws, doctest = randomness.checkpoint(), getattr(item, "dtest", None)
    names = dict(doctest.globs) if doctest else {}
    # Hypothesis refuses to run a method on a second instance, and pytest makes a new `TestCase` for each attempt.
    is_property = isinstance(item, pytest.Function) and hasattr(item.obj, "is_hypothesis_test")
    instance = getattr(item, "instance", None) if is_property else None

    def rewind() -> None:
        rewind_draws()
        if doctest:
            doctest.globs = dict(names)
        if instance is not None:
            vars(item)["_instance"] = instance

    return rewind


def _forget_module(path: str) -> None:
    """Under `--import-mode=importlib`, a failed import leaves its half-made module behind."""
    for name, module in list(sys.modules.items()):
        if attributes(module).get("__file__") == path:
            del sys.modules[name]


def _first_line(call: pytest.CallInfo[Any], report: pytest.TestReport) -> str:
    text = call.excinfo.exconly() if call.excinfo else report.longreprtext
    return text.strip().partition("\n")[0][:200] or "It failed"


def _is_importable(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except ImportError:  # of its parent
        return False
