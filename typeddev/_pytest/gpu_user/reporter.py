"""Gather what the tests showed, in the process that has the terminal, and report it as the checker would."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pytest

from typeddev._cli.formats import github, json, lines, sarif
from typeddev._cli.workspace import atomic
from typeddev._cli.workspace.display import count, printable, relative
from typeddev._cli.workspace.outcome import Outcome
from typeddev._config import baseline, settings
from typeddev._pytest.gpu_user import findings
from typeddev._pytest.gpu_user.findings import Sighting, SuiteOutcome
from typeddev._pytest.gpu_user.options import Options
from typeddev._pytest.gpu_user.runner import RESULT, UNKNOWN_PACKAGE


class Reporter:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._options = options
        self._is_verbose = False
        try:
            self._settings = settings.load(config.rootpath)
            file = options.baseline or self._settings.baseline
            is_used = not (options.no_baseline or options.write_baseline)
            self._baselines = [baseline.Baseline(file, self._settings.root)] if file and is_used else []
            if options.write_baseline:  # to refuse another tool's file before the tests run
                baseline.updated(options.write_baseline, self._settings.root, [], [])
        except settings.SettingsError as error:
            raise pytest.UsageError(f"--as-gpu-user: {error}") from None
        self._sightings: list[Sighting] = []
        self._cleared: list[Sighting] = []
        self._classes = defaultdict[str, set[str]](set)  # by how far their replays got
        self._has_results = self._reached_gpu = False
        self._failures: dict[str, str] = {}  # of the tests and files that pass on the CPU alone
        self._tests = self._tests_on_gpu = self._operations = self._on_gpu = 0
        self._errors: list[str] = []
        self._outcome: SuiteOutcome | None = None
        self._unsure: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = getattr(report, RESULT, None)
        if result is not None:
            self._sightings += (Sighting.decode(case, report.nodeid) for case in result["cases"])
            self._cleared += (Sighting.decode(case, report.nodeid) for case in result["cleared"])
            for stage, names in result["classes"].items():
                self._classes[stage].update(names)
            self._has_results = True
            self._reached_gpu |= result["reached_gpu"]
            self._tests += result["ran"]
            self._tests_on_gpu += bool(result["ran"] and result["reached_gpu"])
            self._operations += result["operations"]
            self._on_gpu += result["on_gpu"]
            self._failures |= result["failures"]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        message = getattr(node, "workeroutput", {}).get(UNKNOWN_PACKAGE)
        if message and message not in self._errors:
            self._errors.append(message)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput"):
            return
        self._is_verbose = session.config.get_verbosity() > 0
        if self._has_results and not session.config.getoption("setuponly", False):
            self._outcome = self._conclude()
            if self._options.output:
                text = "".join(f"{line}\n" for line in _render(self._outcome, self._options.format))
                self._write(self._options.output, text)
        if self._errors:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif self._has_failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @property
    def _has_failed(self) -> bool:
        """Whether there is a finding, or nothing was checked."""
        return self._outcome is not None and bool(self._outcome.diagnostics or not self._reached_gpu)

    def _conclude(self) -> SuiteOutcome:
        sightings = findings.settled(findings.distinct(self._sightings), (each.case for each in self._cleared))
        sure = [each for each in sightings if not each.case.doubt]
        causes = {each.case.cause for each in sure}
        doubtful = findings.by_cause([each for each in sightings if each.case.cause not in causes], self._settings)
        self._unsure = list(self._list_unsure(doubtful))
        if self._options.write_baseline:
            outcome = self._write_baseline(self._options.write_baseline, sure)
        else:
            outcome = findings.by_cause(sure, self._settings, self._baselines)
        outcome.on_gpu, outcome.executed = self._on_gpu, self._operations
        if unsure := len(doubtful.diagnostics) + len(self._failures):
            outcome.closing.append(
                f"Unsure of {count(unsure, 'more case')}" + "; -v lists them" * (not self._is_verbose)
            )
        outcome.closing.append(self._coverage())
        if self._classes["called"]:
            outcome.closing.append(self._scenario_coverage())
        return outcome

    def _list_unsure(self, doubtful: Outcome) -> Iterator[str]:
        for place, remarks, finding in doubtful.diagnostics:
            yield f"{place.file_and_line}:{place.column}: unsure: {finding.message}  [{finding.code}]"
            yield from (f"    {remark.message}" for remark in remarks)
        for test, failure in sorted(self._failures.items()):
            yield f"{test}: unsure: It failed as a GPU user, and passed when run again as written"
            yield f"    {failure}"

    def _coverage(self) -> str:
        names = " and ".join(self._options.packages)
        if not self._reached_gpu:
            return self._why_unchecked(names)
        share = 100 * self._on_gpu // max(self._operations, 1)
        return (
            f"{self._tests_on_gpu} of {count(self._tests, 'test')} ran {names} on the GPU, "
            f"with {share}% of {count(self._operations, 'tensor operation')}"
        )

    def _why_unchecked(self, names: str) -> str:
        if not self._tests:
            return "Every test was skipped or failed in its set-up, so nothing was checked, and the run fails"
        if not self._operations:
            return (
                f"No test ran a tensor operation in {names}, so nothing was checked, and the run fails. "
                "Name the package that does the work, and select tests that call it"
            )
        return (
            f"No test reached the GPU, so nothing was checked, and the run fails: {names} ran "
            f"{count(self._operations, 'tensor operation')}, all on the CPU. Only the tensors and modules that the "
            "tests hold are put on the GPU, so have a test pass a tensor, or call a module"
        )

    def _scenario_coverage(self) -> str:
        called, finished = self._classes["called"], self._classes["finished"]
        line = f"{len(finished)} of {len(called)} module class{'es' * (len(called) != 1)} went through the scenarios"
        late = len(self._classes["over_budget"] - finished)
        other = len(called - finished) - late
        line += f"; {late} ran out of time, which --gpu-user-budget=SECONDS sets" * bool(late)
        return line + f"; {other} could not be replayed" * bool(other)

    def _write_baseline(self, file: str, sightings: list[Sighting]) -> SuiteOutcome:
        """It only adds, since a run of some of the tests says nothing about what the others would show."""
        shown, root = findings.filtered((each.finding for each in sightings), self._settings), self._settings.root
        entries = [
            baseline.entry(each.finding, each.place.path, shown.library[each.place.path].lines, root)
            for each in shown.diagnostics
        ]
        text, total = baseline.updated(file, root, entries, [])
        if not self._write(file, text):
            return findings.by_cause(sightings, self._settings)
        outcome = SuiteOutcome(shown.library, baselined=len(entries))
        outcome.closing.append(printable(f"Wrote {count(total, 'finding')} to {relative(file)}"))
        return outcome

    def _write(self, file: str, text: str) -> bool:
        try:
            os.makedirs(os.path.dirname(file), exist_ok=True)
            atomic.write(file, text.encode())
        except OSError as error:
            self._errors.append(f"--as-gpu-user: Cannot write {relative(file)}: {error.strerror}")
            return False
        return True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._outcome is not None:
            terminalreporter.section("as a GPU user", red=self._has_failed)
            for line in self._unsure if self._is_verbose else ():
                terminalreporter.line(printable(line))
            style = "text" if self._options.output else self._options.format
            if style == "text" and terminalreporter.isatty():
                from typeddev._cli.formats import snippets

                snippets.show(self._outcome, color=terminalreporter.hasmarkup)
            else:
                for line in _render(self._outcome, style):
                    terminalreporter.line(line)
        for message in self._errors:
            terminalreporter.line(printable(f"ERROR: {message}"), red=True)


def _render(outcome: Outcome, style: str) -> Iterator[str]:
    if style in ("text", "concise"):
        return lines.render(outcome, notes=style == "text")
    if style == "json":
        return json.render(outcome)
    return sarif.render(outcome) if style == "sarif" else github.render(outcome)
