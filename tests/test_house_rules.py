"""The compiler's Python, and the public surface. `make lint` checks the layers."""

import ast
from collections import Counter

import pytest

import nkilib_ext
from nkilib_ext.catalog.entries import PRIMITIVES
from tests.device_code import (
    ALL_KERNELS,
    KERNELS,
    LIBRARY,
    OTHERS,
    ROOT,
    constants,
    definitions,
    faults,
    tuples_of_operators,
)


@pytest.mark.parametrize("path", LIBRARY + KERNELS + OTHERS, ids=lambda path: path.name)
def test_device_code_keeps_to_the_compilers_python(path):
    source = path.read_text()
    assert [fault for definition in definitions(source) for fault in faults(definition)] == []
    assert "from __future__" not in source
    assert tuples_of_operators(source) == []


def test_every_copy_in_the_library_and_the_kernels_names_its_engine():
    """Left to itself, the compiler may copy on the Scalar Engine, which on Trn1 does not keep every bit."""
    nodes = [(path.name, node) for path in LIBRARY + ALL_KERNELS for node in ast.walk(ast.parse(path.read_text()))]
    copies = [(name, node) for name, node in nodes if is_copy(node)]
    assert copies
    assert [f"{name}:{node.lineno}" for name, node in copies if "engine=" not in ast.unparse(node)] == []


def is_copy(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in ("nisa.tensor_copy", "nl.copy")


def test_no_two_modules_of_device_code_have_a_constant_of_one_name():
    names = Counter(name for path in LIBRARY + KERNELS for name in constants(path.read_text()))
    # The kernels keep two names of 0.1.0 for their users. No kernel may read them.
    kept = {"FLOATS", "LANES"}
    assert {name for name, modules in names.items() if modules > 1} == kept
    assert [names[name] for name in kept] == [2, 2]
    nodes = [node for path in ALL_KERNELS for node in ast.walk(ast.parse(path.read_text()))]
    assert not kept & {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def test_so_do_the_kernels_of_the_demo_and_of_the_portable_tests():
    paths = [ROOT / "benchmarks/demo.py", ROOT / "tests/test_assumptions.py", *ROOT.glob("tests/primitives/*.py")]
    kernels = [kernel for path in paths for kernel in definitions(path.read_text(), only_kernels=True)]
    assert len(kernels) > 10
    assert [fault for kernel in kernels for fault in faults(kernel)] == []


@pytest.mark.parametrize(
    "body",
    ["return [i for i in x]", "return lambda: 1", "raise x", "for a, b in x: pass", "return sum(x)", "return x is x"]
    + [
        "return 0xAAAAAAAA",
        "x.sort()",
        "return list(range(3))",
        "return isinstance(x, (int, float))",
        "f(*x)",
        "f(**x)",
    ]
    + ["for i in x[0].shape: pass", "while x[0].size: pass", "return 0 if x else x[0].size", "x in (nl.add, x)"]
    + ["def g(): pass", "import os", "return x[::-1]", "return np.sum(x)", "return {1: 2}", "return x.bit_length()"],
)
def test_the_subset_check_can_fail(body):
    assert list(faults(ast.parse(f"def f(x):\n    {body}").body[0]))


def test_the_public_surface():
    """Every public name is a primitive with an entry and a twin, or one of a few others."""
    others = "KEEP SimulationError SimulationWarning backend_name lane_mask nisa nki nl peek profile reference"
    assert set(nkilib_ext.__all__) - {*others.split(), "simulate", "simulate_kernel"} == set(PRIMITIVES)
    assert nkilib_ext.reference.__all__ == ["KEEP", *PRIMITIVES]
    assert [name for name in nkilib_ext.__all__ if not hasattr(nkilib_ext, name)] == []
