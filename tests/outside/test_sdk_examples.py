"""The examples of AWS's documentation, unchanged, on our simulator."""

import runpy

import numpy as np
import pytest

from nkilib_ext import simulate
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
