"""`pytest --simulate-gpu`, the markers `simulate_gpu` and `device_guard`, and the fixture `simulated_gpu`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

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
    group.addoption("--simulate-gpu", action="store_true", help="run the whole session on simulated GPUs")
    group.addoption("--simulated-gpus", type=int, metavar="N", help="how many GPUs to simulate (default: 1)")
    group.addoption(
        "--simulated-backend",
        metavar="NAME",
        help='simulate this kind of GPU for the whole session: "cuda", or "mps" for a Mac\'s',
    )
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
    config.addinivalue_line("markers", "simulate_gpu(gpus=1, backend=...): run this test on simulated GPUs")
    config.addinivalue_line("markers", "device_guard(transfers=..., syncs=...): run this test under typeddev.guard")
    _start(config, vars(config.option))  # for a plugin that was loaded late, or an option set by a conftest.py


def _gpus(options: dict[str, object]) -> int:
    asked = options.get("simulated_gpus")
    return asked if isinstance(asked, int) else 1


def _backend(options: dict[str, object]) -> str:
    asked = options.get("simulated_backend")
    return asked if isinstance(asked, str) else "cuda"


def _start(config: pytest.Config, options: dict[str, object]) -> None:
    keep_going = bool(options.get("simulate_keep_going"))
    is_asked = bool(options.get("simulate_gpu") or keep_going)
    as_user = gpu_user_options.read(options)
    if _IS_RUNNING in config.stash or not (is_asked or as_user or options.get("simulated_backend") is not None):
        return
    gpus, backend = _gpus(options), _backend(options)
    try:
        typeddev.simulate(gpus, backend=backend)  # only to check that torch is there and the machine is sound
    except (ImportError, ValueError) as error:
        option = "--as-gpu-user" if as_user else "--simulate-gpu" if is_asked else "--simulated-backend"
        raise pytest.UsageError(f"{option}: {error}") from None
    from typeddev._simulator import session

    config.stash[_IS_RUNNING] = True
    if as_user:
        from typeddev._pytest.gpu_user.reporter import Reporter
        from typeddev._pytest.gpu_user.runner import Runner

        reporter = Reporter(config, as_user)
        simulate = functools.partial(session.running, gpus, None, backend=backend, is_inherited=False)
        config.pluginmanager.register(Runner(config, as_user, simulate, backend, tests_see_gpus=is_asked))
        config.pluginmanager.register(reporter)
        return
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    config.stash[_MISMATCHES] = mismatches = stack.enter_context(session.collecting(keep_going))
    stack.enter_context(session.running(gpus, mismatches, backend=backend))


def pytest_report_header(config: pytest.Config) -> str | None:
    if _IS_RUNNING not in config.stash:
        return None
    gpus, backend = _gpus(vars(config.option)), _backend(vars(config.option))
    return f"typeddev: simulating {gpus} GPU{'s' * (gpus != 1)}" + f" ({backend})" * (backend != "cuda")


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
        backend = _backend(vars(terminalreporter.config.option))
        hint = "" if any(used) else f'. Only code that asks for "{backend}" is checked; see --as-gpu-user'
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
        options = vars(item.config.option)
        defaults: dict[str, Any] = {"backend": _backend(options)}
        if not marker.args and marker.kwargs.get("backend", defaults["backend"]) == defaults["backend"]:
            defaults["gpus"] = _gpus(options)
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
    """The first GPU of a simulation that lasts for this test: "cuda:0", or "mps:0"."""
    is_running = _MISMATCHES in request.config.stash or _SIMULATION in request.node.stash
    options = vars(request.config.option)
    with contextlib.nullcontext() if is_running else typeddev.simulate(_gpus(options), backend=_backend(options)):
        import torch

        from typeddev._simulator.core.machine import machines

        yield torch.device(machines[-1].kind, 0)
