"""The compiler's Python, the layering, and the public surface."""

import ast
import importlib.util
import sys

import pytest

import nkilib_ext
from tests.device_code import KERNELS, LIBRARY, OTHERS, ROOT, definitions, faults


@pytest.mark.parametrize("path", LIBRARY + KERNELS + OTHERS, ids=lambda path: path.name)
def test_device_code_keeps_to_the_compilers_python(path):
    source = path.read_text()
    assert [fault for definition in definitions(source) for fault in faults(definition)] == []
    assert "from __future__" not in source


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
    + ["def g(): pass", "import os", "return x[::-1]", "return np.sum(x)", "return {1: 2}", "return x.bit_length()"],
)
def test_the_subset_check_can_fail(body):
    assert list(faults(ast.parse(f"def f(x):\n    {body}").body[0]))


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "allowed", "standard"),
    [
        ("nkilib_ext/primitives", ["nki."], {"typing", "dataclasses"}),
        ("nkilib_ext/reference", ["numpy", "ml_dtypes"], {"typing", "collections"}),
        ("nkilib_ext/sim", ["numpy", "ml_dtypes", "torch"], sys.stdlib_module_names),
        ("nkilib_ext/profiler", ["numpy", "rich", "nkilib_ext.sim.", "nkilib_ext.backend."], sys.stdlib_module_names),
        ("kernels", ["numpy", *(f"nkilib_ext.{name}" for name in nkilib_ext.__all__)], sys.stdlib_module_names),
    ],
)
def test_layering(folder, allowed, standard):
    prefixes = (folder.replace("/", ".") + ".", *allowed)
    imported = {name for path in (ROOT / folder).rglob("*.py") for name in imports_of(path)} - {"nkilib_ext"}
    assert [name for name in imported if not name.startswith(prefixes) and name.split(".")[0] not in standard] == []


def test_the_public_surface():
    names = """KEEP SimulationError SimulationWarning all_reduce argmax argmin backend_name ballot branch broadcast
        broadcast_column copy_lanes exclusive_scan flip inclusive_scan lane_id lane_mask nisa nki nl peek permute
        profile reduce reference rotate shuffle_down shuffle_up shuffle_xor simulate simulate_kernel
        stream_shuffle_broadcast topk vote_all vote_any where"""
    assert nkilib_ext.__all__ == names.split()
    assert [name for name in nkilib_ext.__all__ if not hasattr(nkilib_ext, name)] == []
