"""A rule for device code, and the public surface. `make lint` checks the layers."""

import ast

import nkilib_ext
from nkilib_ext.catalog.entries import PRIMITIVES
from tests.standins import ROOT

FOLDERS = ("nkilib_ext/primitives", "nkilib_ext/block", "nkilib_ext/ops", "kernels")
DEVICE_CODE = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]


def test_every_copy_in_the_library_and_the_kernels_names_its_engine():
    """Left to itself, the compiler may copy on the Scalar Engine, which on Trn1 does not keep every bit."""
    nodes = [(path.name, node) for path in DEVICE_CODE for node in ast.walk(ast.parse(path.read_text()))]
    copies = [(name, node) for name, node in nodes if is_copy(node)]
    assert copies
    assert [f"{name}:{node.lineno}" for name, node in copies if "engine=" not in ast.unparse(node)] == []


def is_copy(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in ("nisa.tensor_copy", "nl.copy")


def test_the_public_surface():
    """Every public name is a primitive with an entry and a twin, or one of a few others."""
    others = (
        "KEEP SimulationError SimulationWarning backend_name block lane_mask nisa nki nl ops peek profile reference"
    )
    assert set(nkilib_ext.__all__) - {*others.split(), "simulate", "simulate_kernel", "tiling"} == {
        "Total",
        *PRIMITIVES,
    }
    assert nkilib_ext.reference.__all__ == ["KEEP", "Total", *PRIMITIVES]
    assert [name for name in nkilib_ext.__all__ if not hasattr(nkilib_ext, name)] == []
