"""Chooses the backend before anything imports nki."""

import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and the workers are many
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=("embedded", "sdk", "device"),
        default="embedded",
        help="run kernels on the embedded simulator, on AWS's, or on a device",
    )
    parser.addoption("--thorough", action="store_true", help="run all of each sweep and property test, not a part")


def pytest_configure(config):
    backend = config.getoption("backend")
    os.environ["NKILIB_EXT_BACKEND"] = "embedded" if backend == "embedded" else "sdk"
    os.environ.update(NKI_ENABLE_TRACE_CACHE="0", NKI_DISABLE_COMPILE_CACHE="1")  # either can serve a stale kernel
    if backend == "device":  # NKI assumes one core, and from Trn2 on the compiler and the runtime assume two
        os.environ["NEURON_LOGICAL_NC_CONFIG"] = os.environ.get("NEURON_LOGICAL_NC_CONFIG") or "1"
    # Here rather than in pyproject.toml, where naming the class would import the package before the backend is chosen.
    config.addinivalue_line("filterwarnings", "error::nkilib_ext.SimulationWarning")
    # Many a test's kernel is run only for what it asserts, or for its trace.
    config.addinivalue_line("filterwarnings", "ignore:.*returns nothing and writes no argument")
    try:
        from tests import running

        running.choose(backend, config.getoption("thorough"))
    except Exception as error:
        raise pytest.UsageError(f"--backend={backend} is not available: {error}") from error


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend") != "embedded":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("embedded")])
        items[:] = [item for item in items if not item.get_closest_marker("embedded")]


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch, request):
    monkeypatch.delenv("NKI_SIMULATOR", raising=False)
    if request.config.getoption("backend") != "device":
        monkeypatch.delenv("NEURON_PLATFORM_TARGET_OVERRIDE", raising=False)
        monkeypatch.delenv("NEURON_LOGICAL_NC_CONFIG", raising=False)


def pytest_report_teststatus(report, config):
    """With `-q`, print a letter only for a test that fails."""
    if config.get_verbosity() < 0 and not report.failed and not hasattr(report, "wasxfail"):
        if report.skipped:
            return "skipped", "", "SKIPPED"
        return ("passed", "", "PASSED") if report.when == "call" else None
    return None


def pytest_terminal_summary(terminalreporter, config):
    reasons = Counter(each.longrepr[2].removeprefix("Skipped: ") for each in terminalreporter.stats.get("skipped", []))
    if reasons:
        terminalreporter.line("Skipped: " + "; ".join(f"{count}: {why}" for why, count in reasons.most_common()))
    if config.getoption("backend") == "sdk":
        from nkilib_ext import sdk
        from nkilib_ext.catalog.trials import why_unusable

        reason = why_unusable(sdk.verify)
        terminalreporter.line(f"The compiler's verifier {f'was not run: {reason}' if reason else 'was run'}")
