"""AWS's own code, imported from checkouts that the environment points at. None of it is in this repository."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

from tests.outside.survey.stand_ins import library_finders


def _checkout(variable, repository, landmark):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a checkout of github.com/aws-neuron/{repository}")
    path = Path(os.environ[variable])
    assert (path / landmark).is_dir(), f"{variable}={path} has no {landmark}"
    return path


@pytest.fixture
def sdk():
    return _checkout("NEURON_SDK_CHECKOUT", "aws-neuron-sdk", "nki/api/nki")


@pytest.fixture
def library(monkeypatch):
    """Imports a module of the NKI Library by name, from ``core`` unless another part is named."""
    checkout = _checkout("NKI_LIBRARY_CHECKOUT", "nki-library", "src/nkilib_src")
    monkeypatch.syspath_prepend(checkout / "src")
    monkeypatch.setattr(sys, "meta_path", [*library_finders(checkout), *sys.meta_path])
    return lambda name, part="core": importlib.import_module(f"nkilib_src.nkilib.{part}.{name}")


@pytest.fixture
def community(monkeypatch):
    """Imports one file under ``contrib/models`` in NxD Inference, without its package, which needs AWS's SDK."""
    checkout = _checkout("NXD_INFERENCE_CHECKOUT", "neuronx-distributed-inference", "contrib/models")

    def load(path):
        spec = importlib.util.spec_from_file_location(Path(path).stem, checkout / "contrib/models" / path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        return module

    return load
