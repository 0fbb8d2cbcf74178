"""ops.sort."""

import ml_dtypes
import numpy as np
import pytest

from nkilib_ext import ops, reference
from tests.running import FLOATS, INTEGERS, TARGETS, a_share_of, assert_same_bits, bfloat16, random_bits, run

NUMBERS = (*FLOATS, *INTEGERS)


def awkward(shape, dtype, seed=0):
    """Half is any bits. The rest are ties among the values where an order may go wrong."""
    if np.dtype(dtype).kind in "iu":
        info = np.iinfo(dtype)
        edges = [info.min, info.min + 1, 0, 1, info.max - 1, info.max]
    else:
        info = ml_dtypes.finfo(dtype)
        sizes = np.float64([0, info.smallest_subnormal, 1, 1 + float(info.eps), info.max, np.inf, np.nan])
        edges = [*sizes, *-sizes]
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < 0.5, rng.choice(np.array(edges, dtype), shape), random_bits(shape, dtype, seed))


def check(x, descending=False, **launch):
    for pair in zip(run(ops.sort, x, descending, **launch), reference.ops.sort(x, descending), strict=True):
        assert_same_bits(*pair)


def test_the_reference_is_stable_both_ways_and_puts_nan_last():
    x = np.float32([2, np.nan, -0.0, 2, 0, np.inf])
    assert [each.tolist() for each in reference.ops.sort(x)] == [[0, 0, 2, 2, np.inf, np.inf], [2, 4, 0, 3, 1, 5]]
    assert reference.ops.sort(x, descending=True)[1].tolist() == [5, 0, 3, 2, 4, 1]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_dtype_bit_for_bit(dtype):
    case = NUMBERS.index(dtype)
    for i in a_share_of(range(6), case):
        check(awkward((130, 7), dtype, i), descending=i % 2 == 1, target=TARGETS[i % 3])


SHAPES = [(1,), (2,), (5, 1), (3, 2, 33), (257, 64), (3, 513), (129,), (2049,), (3, 5000), (40000, 3)]


@pytest.mark.parametrize("case", range(len(SHAPES)))
def test_any_shape_on_any_target_and_on_two_cores(case):
    for i in a_share_of(range(3), case):
        x = awkward(SHAPES[case], NUMBERS[(case + i) % 4], case)
        check(x, descending=case % 2 == 1, target=TARGETS[i], cores=1 + (case + i) // 2 % 2)


@pytest.mark.parametrize(("length", "dtype"), [(16384, bfloat16), (16385, np.uint16)])
def test_the_longest_row_of_single_words_and_the_shortest_that_two_cores_share(length, dtype):
    check(awkward((length,), dtype), cores=1 + length % 2)


@pytest.mark.parametrize(
    ("x", "descending", "message"),
    [
        (np.zeros(262145, np.int8), False, "x's last axis may be at most 262144 long"),
        (np.zeros(4, bool), False, "x must hold one of float32"),
        (np.zeros(4, np.float32), "yes", "descending must be True or False"),
        (3.0, False, "x must be a tensor"),
    ],
)
def test_misuse(x, descending, message):
    with pytest.raises(AssertionError, match=f"ops.sort: {message}"):
        run(ops.sort, x, descending)
