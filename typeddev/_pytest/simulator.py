"""`pytest --simulate-gpu`, the markers `simulate_gpu` and `device_guard`, and the fixture `simulated_gpu`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

import typeddev
from typeddev._pytest.gpu_user import options as gpu_user_options

if TYPE_CHECKING:
    import torch

    from typeddev._simulator.core.mismatches import Mismatches

__tracebackhide__ = True

_MISMATCHES: pytest.StashKey[Mismatches | None] = pytest.StashKey()
_IS_RUNNING = pytest.StashKey[bool]()
_ALLOCATED = pytest.StashKey[int]()
_SIMULATION = pytest.StashKey[contextlib.ExitStack]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("typeddev")
    group.addoption("--simulate-gpu", action="store_true", help="run the whole session on simulated CUDA GPUs")
    group.addoption("--simulated-gpus", type=int, metavar="N", help="how many GPUs to simulate (default: 1)")
    group.addoption(
        "--simulate-keep-going",
        action="store_true",
        help="like --simulate-gpu, but run each test to its end, then fail it with all of its device mismatches",
    )
    gpu_user_options.add_to(group)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # This early, because a conftest.py may ask whether there is a GPU, and libraries remember the answer.
    _start(early_config, vars(early_config.known_args_namespace))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "simulate_gpu(gpus=1): run this test on simulated GPUs")
    config.addinivalue_line("markers", "device_guard(transfers=..., syncs=...): run this test under typeddev.guard")
    _start(config, vars(config.option))  # for a plugin that was loaded late, or an option set by a conftest.py


def _gpus(options: dict[str, object]) -> int:
    asked = options.get("simulated_gpus")
    return asked if isinstance(asked, int) else 1


def _start(config: pytest.Config, options: dict[str, object]) -> None:
    keep_going = bool(options.get("simulate_keep_going"))
    is_asked = bool(options.get("simulate_gpu") or keep_going)
    as_user = gpu_user_options.read(options)
    if _IS_RUNNING in config.stash or not (is_asked or as_user):
        return
    try:
        typeddev.simulate(_gpus(options))  # only to check that torch is there and the number is sound
    except (ImportError, ValueError) as error:
        raise pytest.UsageError(f"{'--as-gpu-user' if as_user else '--simulate-gpu'}: {error}") from None
    from typeddev._simulator import session

    config.stash[_IS_RUNNING] = True
    if as_user:
        from typeddev._pytest.gpu_user.reporter import Reporter
        from typeddev._pytest.gpu_user.runner import Runner

        reporter = Reporter(config, as_user)
        simulate = functools.partial(session.running, _gpus(options), None, is_inherited=False)
        config.pluginmanager.register(Runner(config, as_user.packages, simulate, tests_see_gpus=is_asked))
        config.pluginmanager.register(reporter)
        return
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    config.stash[_MISMATCHES] = mismatches = stack.enter_context(session.collecting(keep_going))
    stack.enter_context(session.running(_gpus(options), mismatches))


def pytest_report_header(config: pytest.Config) -> str | None:
    gpus = _gpus(vars(config.option))
    return f"typeddev: simulating {gpus} GPU{'s' * (gpus != 1)}" if _IS_RUNNING in config.stash else None


def _ever_allocated() -> int:
    from typeddev._simulator.core import memory

    return memory.ever_allocated()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and _ALLOCATED in item.stash:
        # On the report, since that is what an xdist worker sends back.
        vars(report)["used_simulated_gpu"] = _ever_allocated() != item.stash[_ALLOCATED]
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Tests that never ask for a GPU pass too, and that must not look like safety."""
    reports = [report for kind in ("passed", "failed") for report in terminalreporter.stats.get(kind, ())]
    used = [report.used_simulated_gpu for report in reports if hasattr(report, "used_simulated_gpu")]
    if used:
        line = f"typeddev: {sum(used)} of {len(used)} test{'s' * (len(used) != 1)} put a tensor on a simulated GPU"
        hint = "" if any(used) else '. Only code that asks for "cuda" is checked'
        terminalreporter.write_line(line + hint, yellow=not any(used))


@contextlib.contextmanager
def _failing_on_mismatches(config: pytest.Config) -> Iterator[None]:
    mismatches = config.stash.get(_MISMATCHES, None)
    if mismatches is None:
        yield
    else:
        with mismatches.raised_afterwards():
            yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    if _MISMATCHES in item.config.stash:
        item.stash[_ALLOCATED] = _ever_allocated()
    if marker := item.get_closest_marker("simulate_gpu"):
        stack = item.stash[_SIMULATION] = contextlib.ExitStack()
        defaults = {} if marker.args else {"gpus": _gpus(vars(item.config.option))}
        stack.enter_context(typeddev.simulate(*marker.args, **{**defaults, **marker.kwargs}))
    with _failing_on_mismatches(item.config):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    marker = item.get_closest_marker("device_guard")
    guard = typeddev.guard(*marker.args, **marker.kwargs) if marker else contextlib.nullcontext()
    with _failing_on_mismatches(item.config), guard:
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    with item.stash.get(_SIMULATION, None) or contextlib.nullcontext(), _failing_on_mismatches(item.config):
        return (yield)


@pytest.fixture
def simulated_gpu(request: pytest.FixtureRequest) -> Iterator[torch.device]:
    """The device "cuda:0" of a simulation that lasts for this test."""
    is_running = _MISMATCHES in request.config.stash or _SIMULATION in request.node.stash
    with contextlib.nullcontext() if is_running else typeddev.simulate(_gpus(vars(request.config.option))):
        import torch

        yield torch.device("cuda", 0)
