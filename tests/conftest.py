"""Chooses the backend before anything imports nki."""

import os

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


def pytest_configure(config):
    backend = config.getoption("backend")
    os.environ["NKILIB_EXT_BACKEND"] = "embedded" if backend == "embedded" else "sdk"
    try:
        from tests import running

        running.choose(backend)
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
