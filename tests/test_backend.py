"""The choice of backend, each time in a fresh interpreter."""

import importlib.metadata
import re

import pytest

from tests.standins import ROOT, fresh_python, install, python

pytestmark = [
    pytest.mark.embedded,
    pytest.mark.skipif(any(importlib.metadata.distributions(name="nki")), reason="a real nki hides the stand-ins"),
]
REPORT = "import nkilib_ext, nki.isa, nki.language, nki.typing; print(nkilib_ext.backend_name(), nki.__name__)"
EMBEDDED, SDK = "embedded nkilib_ext.sim.nki", "sdk nki"


@pytest.mark.parametrize(
    ("kind", "version", "forced", "wanted"),
    [
        (None, None, "", EMBEDDED),
        ("placeholder", "0.0.1", "", EMBEDDED),
        ("folder", None, "", EMBEDDED),
        ("sdk", "0.7.0+123.abc", "", SDK),
        ("sdk", "0.10.0b1", "sdk", SDK),
        ("sdk", None, "", SDK),
        ("sdk", "0.6.0", "embedded", EMBEDDED),
        ("broken", "0.6.0", "embedded", EMBEDDED),
    ],
)
def test_the_choice(tmp_path, kind, version, forced, wanted):
    install(tmp_path, kind, version)
    result = python(tmp_path, "-c", REPORT, NKILIB_EXT_BACKEND=forced)
    assert result.stdout.strip() == wanted, result.stderr


@pytest.mark.parametrize(
    ("kind", "version", "forced", "message"),
    [
        ("sdk", "0.6.0", "", "nki 0.6.0 is too old"),
        ("sdk", "0.7.0b1", "", "nki 0.7.0b1 is too old"),
        ("legacy", None, "", "only neuronxcc.nki"),
        ("broken", "0.6.0", "", "fails to import (ModuleNotFoundError"),
        ("placeholder", "0.0.1", "sdk", "AWS's nki is not installed"),
        (None, None, "cpu", "must be sdk or embedded, got 'cpu'"),
    ],
)
def test_no_quiet_fallback(tmp_path, kind, version, forced, message):
    install(tmp_path, kind, version)
    result = python(tmp_path, "-c", REPORT, NKILIB_EXT_BACKEND=forced)
    assert message in result.stderr.splitlines()[-1]


def test_on_the_sdk_the_target_is_passed_on_and_our_extras_say_how_to_switch(tmp_path):
    install(tmp_path, "sdk", "0.7.0")
    script = """
import os, nkilib_ext as nx
version = lambda: nx.nisa.get_nc_version().name
print(nx.simulate(version, "trn3")(), nx.simulate_kernel(version), "NEURON_PLATFORM_TARGET_OVERRIDE" in os.environ)
for attempt in (lambda: nx.profile(version), lambda: nx.simulate(version, hostile=True)):
    try: attempt()
    except RuntimeError as error: print(error)
"""
    targets, *errors = python(tmp_path, "-c", script).stdout.splitlines()
    assert targets == "gen4 gen3 False"
    assert ["NKILIB_EXT_BACKEND=embedded" in error for error in errors] == [True, True]


def test_on_the_sdk_a_run_keeps_its_target_from_other_threads(tmp_path):
    install(tmp_path, "sdk")
    script = """
import threading, nkilib_ext as nx
other = threading.Thread(target=nx.simulate(lambda: print(nx.nisa.get_nc_version().name)))
nx.simulate(lambda: (other.start(), other.join(0.2)), "trn1")()
other.join()
"""
    assert python(tmp_path, "-c", script).stdout == "gen3\n"


@pytest.mark.parametrize(("kind", "unloaded"), [(None, ("profiler", "reference")), ("sdk", ("profiler", "sim"))])
def test_the_import_loads_only_what_a_kernel_needs(tmp_path, kind, unloaded):
    install(tmp_path, kind)
    script = """
import sys, nkilib_ext
print(*sys.modules)
from nkilib_ext import *
print(profile.__name__, peek.__name__, SimulationError.__name__, SimulationWarning.__name__)
print(set(nkilib_ext.__all__) <= set(dir(nkilib_ext)), hasattr(nkilib_ext, "shake"))
"""
    modules, *rest = fresh_python(tmp_path, "-c", script).stdout.splitlines()
    assert "nkilib_ext.primitives" in modules.split()
    assert not {"rich", "torch", "jax", *(f"nkilib_ext.{name}" for name in unloaded)} & set(modules.split())
    assert rest == ["profile peek SimulationError SimulationWarning", "True False"]


def run_pytest(folder, backend, **variables):
    chosen = [ROOT / "tests/test_assumptions.py", ROOT / "tests/primitives/test_misuse.py", ROOT / "tests/kernels"]
    options = ["-q", "-p", "no:cacheprovider", f"--backend={backend}", "-k", "assumptions or misuse or rope"]
    return python(folder, "-m", "pytest", *options, *chosen, **variables)


@pytest.mark.parametrize("backend", ["sdk", "device"])
def test_the_suite_runs_on_another_backend(tmp_path, backend):
    install(tmp_path, "sdk", "0.7.0")
    result = run_pytest(tmp_path, backend, STANDIN_DEVICE="1" * (backend == "device"))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "passed" in result.stdout
    skips = re.findall(r"^Skipped: \d+: (.*)", result.stdout, re.MULTILINE)
    assert skips == (["needs NEURON_LOGICAL_NC_CONFIG=2"] if backend == "device" else [])
    assert ("verifier was run" in result.stdout) == (backend == "sdk")


@pytest.mark.parametrize(
    ("kind", "backend", "variables"),
    [(None, "sdk", {}), (None, "device", {}), ("sdk", "device", {}), ("sdk", "device", {"NKI_SIMULATOR": "1"})],
)
def test_the_suite_fails_if_its_backend_is_missing(tmp_path, kind, backend, variables):
    install(tmp_path, kind)
    result = run_pytest(tmp_path, backend, **variables)
    assert result.returncode != 0
    assert f"--backend={backend} is not available" in result.stderr
