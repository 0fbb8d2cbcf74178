"""The examples of AWS's documentation, unchanged, on our simulator."""

import runpy

import numpy as np
import pytest

from nkilib_ext import SimulationError, profile, simulate
from tests.running import assert_same_bits, bfloat16, random_values

pytestmark = pytest.mark.embedded


@pytest.fixture
def example(sdk, monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")  # so that it is restored: one example sets it
    return lambda folder, name: simulate(runpy.run_path(sdk / f"nki/examples/{folder}/{folder}_nki_kernels.py")[name])


def test_tensor_addition(example):
    a, b = random_values((256, 1024), np.float32), random_values((256, 1024), np.float32, 1)
    assert_same_bits(example("tensor_addition", "nki_tensor_add")(a, b), a + b)


def test_transpose(example):
    x = random_values((5, 37 * 44), np.int8)
    got = example("transpose2d", "tensor_transpose2D_kernel_")(x, (37, 44))
    assert_same_bits(got, x.reshape(5, 37, 44).transpose(0, 2, 1).reshape(5, -1))


def test_average_pooling(example):
    x = random_values((3, 12, 12), np.float32)
    got = example("average_pool2d", "tensor_avgpool_kernel")(x, 3)
    np.testing.assert_allclose(got, x.reshape(3, 4, 3, 4, 3).mean(axis=(2, 4)), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "k", "m", "n"),
    [
        ("nki_matmul_basic_", 128, 64, 512),
        ("nki_matmul_tiled_", 256, 256, 1024),
        ("nki_matmul_hoist_load_", 256, 256, 1024),
        ("nki_matmul_block_free_dimension_", 256, 256, 1024),
        ("nki_matmul_fully_optimized_", 2048, 2048, 1024),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_matrix_multiplication(example, name, k, m, n, dtype):
    left, right = random_values((k, m), dtype), random_values((k, n), dtype, 1)
    got = example("matrix_multiplication", name)(left, right).astype(np.float32)
    tolerance = 1e-3 if dtype == np.float32 else 1
    np.testing.assert_allclose(got, left.astype(np.float32).T @ right.astype(np.float32), rtol=0.01, atol=tolerance)


@pytest.fixture
def script(sdk):
    return lambda path: runpy.run_path(sdk / "nki/examples" / path)


def test_the_simulators_quick_start_passes_its_own_check(script):
    names = script("simulate/nki_simulate_example.py")
    assert_same_bits(names["result"], names["a"] + names["b"])


def test_strided_indexing_and_max_pooling(script):
    x = random_values((4, 6, 6), np.float32)
    even, odd = simulate(script("index-case-1.py")["tensor_split_kernel_"])(x[0, :, :5])
    assert_same_bits(even, x[0, :, 0:5:2])
    assert_same_bits(odd, x[0, :, 1:5:2])
    pooled = simulate(script("index-case-3.py")["tensor_maxpool_kernel_"])(x, 2)
    assert_same_bits(pooled, x.reshape(4, 3, 2, 3, 2).max(axis=(2, 4)))


def test_the_good_layout_runs_and_the_bad_one_is_refused(script):
    x = random_values((256, 512), np.float32)
    got = simulate(script("layout-pass.py")["tensor_exp_kernel_"])(x[:128])
    np.testing.assert_allclose(got, np.exp(x[:128]), rtol=1e-6)
    with pytest.raises(SimulationError, match="256 lanes"):
        simulate(script("layout-violation.py")["tensor_exp_kernel_"])(x)


@pytest.mark.parametrize("version", ["mamba_v1", "mamba_v2", "mamba_v3"])
def test_mamba(script, version):
    generator = np.random.default_rng(0)
    shapes = (1, 128, 512), (1, 128, 512), (128, 2), (1, 2, 512), (1, 2, 512)
    delta, u, a, b, c = (generator.random(shape, np.float32) for shape in shapes)
    state, wanted = np.zeros((128, 2)), np.zeros((128, 512))
    for t in range(512):
        state = np.exp(delta[0, :, t, None] * -a) * state + np.outer(delta[0, :, t] * u[0, :, t], b[0, :, t])
        wanted[:, t] = state @ c[0, :, t]
    got, _ = profile(script("fused_mamba/mamba_nki_kernels.py")[version])(delta, u, -a, b, c)
    np.testing.assert_allclose(got[0], wanted, rtol=1e-4)
