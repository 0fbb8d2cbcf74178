"""The numerics of each instruction, against values from AWS's descriptions."""

import math

import numpy as np
import pytest

from nkilib_ext import SimulationWarning, nisa, nl, simulate
from nkilib_ext.catalog.device import loaded
from nkilib_ext.sim.isa.operators import ACTIVATIONS
from tests.harness import moved_to, off_chip
from tests.running import bfloat16
from tests.sim.on_tiles import results

pytestmark = pytest.mark.embedded
INF, NAN = math.inf, math.nan


def f(*rows):
    return np.array(rows, np.float32, ndmin=2)


def ints(dtype, *rows):
    return np.array(rows, dtype, ndmin=2)


def apply(instruction, dst, *args, target=None, hostile=False, into=nl.sbuf, **options):
    """What the instruction leaves in dst, which starts as the array given. Array arguments become tiles."""

    def kernel(dst, *args, **options):
        def tile(each):
            return loaded(each) if isinstance(each, nl.NkiTensor) else each

        dst = moved_to(into, loaded(dst))
        instruction(dst, *map(tile, args), **{name: tile(each) for name, each in options.items()})
        return off_chip(dst)

    return simulate(kernel, target, hostile)(dst, *args, **options).tolist()


def test_255_keeps_a_lane_and_one_mask_serves_every_quadrant():
    src = np.arange(64, dtype=np.float32).reshape(-1, 1)
    got = apply(nisa.nc_stream_shuffle, np.full_like(src, 7), src, [16] + [255] * 31)
    assert got == [[16]] + [[7]] * 31 + [[48]] + [[7]] * 31


def test_casts_round_to_even_and_saturate():
    copy = nisa.tensor_copy
    assert apply(copy, ints("i1", 0, 0, 0, 0, 0), f(0.5, 1.5, -2.5, 300, -INF)) == [[0, 2, -2, 127, -128]]
    assert apply(copy, ints("u4", 0, 0), ints("i4", -1, 7)) == [[0, 7]]
    assert apply(copy, ints("i4", 0), ints("i4", 16777217)) == [[16777217]]
    assert apply(copy, ints(bfloat16, 0, 0), f(257, 259)) == [[256, 260]]
    assert apply(nisa.dma_copy, ints("i2", 0), f(2.5)) == [[2]]


def test_words_are_exact_only_on_gpsimd():
    a, b = ints("i4", 16777216, 2**31 - 1), ints("i4", 1, 1)
    assert apply(nisa.tensor_tensor, a, a, b, nl.add) == [[16777217, -(2**31)]]
    rounded = [[16777216, 2**31 - 1]]
    with pytest.warns(SimulationWarning, match="rounds integers"):
        assert apply(nisa.tensor_tensor, a, a, b, nl.add, nisa.vector_engine) == rounded
    with pytest.warns(SimulationWarning, match="rounds integers"):
        assert apply(nisa.tensor_tensor, a, a, b, nl.add, into=nl.psum) == rounded


@pytest.mark.parametrize(
    ("op", "wanted"),
    [("add", [1, 4, -1]), ("subtract", [-1, 0, -5]), ("multiply", [0, 4, -6]), ("power", [0, 4, 9])]
    + [("maximum", [1, 2, 2]), ("minimum", [0, 2, -3]), ("abs_max", [1, 2, -3]), ("abs_min", [0, 2, 2])]
    + [("equal", [0, 1, 0]), ("not_equal", [1, 0, 1]), ("less", [1, 0, 1]), ("less_equal", [1, 1, 1])]
    + [("greater", [0, 0, 0]), ("greater_equal", [0, 1, 0])]
    + [("logical_and", [0, 1, 1]), ("logical_or", [1, 1, 1]), ("logical_xor", [1, 0, 0])],
)
def test_arithmetic_operators(op, wanted):
    assert apply(nisa.tensor_tensor, f(9, 9, 9), f(0, 2, -3), f(1, 2, 2), getattr(nl, op), target="trn3") == [wanted]


def test_bitwise_operators_work_on_raw_bits():
    x = ints("i4", -16, 16777217)
    assert apply(nisa.tensor_scalar, x, x, nl.right_shift, 4) == [[0x0FFFFFFF, 0x100000]]
    assert apply(nisa.tensor_scalar, x, x, nl.bitwise_and, 0xFF, op1=nl.left_shift, operand1=1) == [[0x1E0, 2]]
    assert apply(nisa.tensor_scalar, x, x, nl.invert, None) == [[15, -16777218]]
    assert apply(nisa.tensor_tensor, x, x, ints("i4", -1, 1), nl.bitwise_xor) == [[15, 16777216]]


def test_scalar_operands_may_be_columns_and_reversed():
    x = f([1, 2], [3, 4])
    assert apply(nisa.tensor_scalar, x, x, nl.subtract, f([10], [20]), True, nl.multiply, 2.0) == [[18, 16], [34, 32]]
    assert apply(nisa.scalar_tensor_tensor, x, x, nl.multiply, 3.0, nl.subtract, x, reverse1=True) == [
        [-2, -4],
        [-6, -8],
    ]
    assert apply(nisa.reciprocal, f(0, 0), f(4, 0)) == [[0.25, INF]]


def test_a_scan_runs_along_the_lane():
    got = apply(nisa.tensor_tensor_scan, f(0, 0, 0), f(2, 2, 3), f(1, 0, 1), 1.0, nl.multiply, nl.add)
    assert got == [[3, 6, 19]]


def test_reductions():
    x = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    assert apply(nisa.tensor_reduce, f([0, 0], [0, 0]), nl.add, x, 2, negate=True) == [[-3, -12], [-21, -30]]
    assert apply(nisa.tensor_reduce, f([0], [0]), nl.maximum, x, (1, 2)) == [[5], [11]]
    assert apply(nisa.tensor_reduce, ints("i4", 0), nl.bitwise_or, ints("i4", 2**30, 1), 1) == [[2**30 + 1]]
    assert apply(nisa.tensor_partition_reduce, f(0, 0, 0), nl.average, x[:, 0]) == [[3, 4, 5]]
    assert apply(nisa.tensor_partition_reduce, f(0, 0, 0), nl.maximum, x[:, 0]) == [[6, 7, 8]]


def test_selects():
    flags = ints("u1", 0, 2, 0)
    assert apply(nisa.tensor_copy_predicated, f(7, 7, 7), f(NAN, 1, INF), flags) == [[7, 1, 7]]
    assert apply(nisa.tensor_copy_predicated, f(7, 7, 7), 0.5, flags, True) == [[0.5, 7, 0.5]]
    assert apply(nisa.select_reduce, f(7, 7, 7), flags, f(1, 2, 3), f(-1), reverse_pred=True) == [[1, -1, 3]]
    x = f([1, 2, 3], [4, 5, 6])
    assert apply(nisa.affine_select, x, [[-1, 3]], 1, x, -INF, nl.greater_equal) == [[1, -INF, -INF], [4, 5, -INF]]
    assert apply(nisa.iota, np.zeros((2, 4), "i4"), [[10, 2], [1, 2]], 5, 100) == [[5, 6, 15, 16], [105, 106, 115, 116]]


def test_the_engines_accumulate_across_instructions():
    def sums(total, x):
        nisa.activation(x, nl.copy, x, reduce_op=nl.add, reduce_cmd=nisa.reduce_cmd.reset_reduce)
        nisa.activation(x, nl.square, x, None, 2.0, nl.add, total[:, 0:1], nisa.reduce_cmd.reduce)
        nisa.activation_reduce(x, nl.copy, x, nl.add, total[:, 1:2], bias=1.0)
        nisa.select_reduce(x, nl.less(x, 10.0, nl.uint8), x, 0.0, total[:, 2:3], nisa.reduce_cmd.reset_reduce)

    assert apply(sums, f(0, 0, 0), f(1, 2)) == [[3 + 20, 22, 5]]


def test_an_accumulator_that_was_never_reset_is_uninitialised():
    with pytest.raises(AssertionError, match="accumulator before a reset"):
        apply(
            lambda total, x: nisa.activation(x, nl.copy, x, None, 1.0, nl.add, total, nisa.reduce_cmd.reduce),
            f(0),
            f(1),
        )


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


FUNCTIONS = {
    **{name: getattr(math, name) for name in ("exp", "log", "sqrt", "sin", "tanh", "erf")},
    **{"copy": float, "abs": abs, "relu": abs, "sign": lambda x: 1, "arctan": math.atan, "sigmoid": sigmoid},
    **{"square": lambda x: x * x, "rsqrt": lambda x: x**-0.5, "reciprocal": lambda x: 1 / x},
    "softplus": lambda x: math.log1p(math.exp(x)),
    "mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * math.erfc(-x / 2**0.5) / 2,
    "gelu_apprx_sigmoid": lambda x: x * sigmoid(1.702 * x),
    "gelu_apprx_tanh": lambda x: x * sigmoid(1.5957691216 * (x + 0.044715 * x**3)),
}


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "log1p"])  # only GpSimd has it
def test_activation_functions_and_their_slopes(name):
    function, step = FUNCTIONS[name.removesuffix("_dx")], 1e-5
    wanted = (function(0.75 + step) - function(0.75 - step)) / (2 * step) if name.endswith("_dx") else function(0.75)
    assert apply(nisa.activation, f(0), getattr(nl, name), f(0.25), f(0.25), 2.0)[0] == [pytest.approx(wanted, 1e-5)]


def test_an_activation_outside_its_valid_range():
    simulate(lambda: nl.log(nl.ndarray((1, 1), nl.float32)) is None)()  # unwritten data does not count
    with pytest.warns(SimulationWarning, match="valid only from"):
        assert apply(nisa.activation, f(0), nl.reciprocal, f(2**50)) == [[2**-50]]
    assert math.isnan(apply(nisa.activation, f(0), nl.reciprocal, f(2**50), hostile=True)[0][0])


def test_overlapping_matmuls_overwrite_only_what_is_new():
    def convolve(dst, a, b):
        sums = nl.ndarray(dst.shape, nl.float32, nl.psum)
        nisa.nc_matmul(sums[:, 0:2], a, b)
        nisa.nc_matmul(sums[:, 1:3], a, b)
        nisa.tensor_copy(dst, sums)

    assert apply(convolve, f(9, 9, 9), f(2), f(1, 10)) == [[2, 22, 20]]


def test_a_matmul_contracts_the_lanes_and_spreads_an_infinity():
    def twice(dst, a, b):
        nisa.nc_matmul(dst, a, b, accumulate=False)
        nisa.nc_matmul(dst, a, b)

    assert apply(twice, f([9, 9]), f([1], [2]), f([3, 4], [5, 6]), into=nl.psum) == [[26, 32]]
    got = apply(nisa.nc_matmul, f([0], [0]), f([1, 0], [0, 1]), f([INF], [1]), into=nl.psum)
    np.testing.assert_equal(got, [[INF], [NAN]])


@pytest.mark.parametrize(("target", "neighbour"), [("trn1", NAN), ("trn2", 3)])
def test_the_tensor_engines_transpose_is_exact_from_trn2(target, neighbour):
    x = f([INF, 2], [3, 4])
    np.testing.assert_equal(apply(nisa.nc_transpose, x, x, target=target, into=nl.psum), [[INF, neighbour], [2, 4]])
    assert apply(nisa.nc_transpose, x, x, target=target) == [[INF, 3], [2, 4]]


def test_top8_ties_are_as_aws_documents():
    data, wanted, places = f(1, 2, 3, 4, *[8] * 7), f(3, *[8] * 7), np.zeros((1, 8), np.uint32)
    assert apply(nisa.max8, wanted, data) == [[8] * 7 + [4]]
    assert apply(nisa.nc_find_index8, places, data, wanted) == [[2, 4, 5, 6, 7, 8, 9, 10]]
    assert apply(nisa.nc_find_index8, places.astype(np.uint16), data, wanted + 100) == [[0xFFFF] * 8]
    assert apply(nisa.nc_match_replace8, data, data, wanted, -1.0) == [[1, 2, -1, 4] + [-1] * 7]
    replace = lambda places, data, wanted: nisa.nc_match_replace8(data, data, wanted, 0.0, places)  # noqa: E731
    assert apply(replace, places, data, wanted) == [[2, 10, 9, 8, 7, 6, 5, 4]]


def test_tfloat32_rounds_a_tie_to_even():
    ties = np.float32([[1 + 2**-11, 1 + 3 * 2**-11]])
    assert results(lambda x: [nl.copy(x, nl.tfloat32)], ties)[0].tolist() == [[1, 1 + 2**-9]]


@pytest.mark.parametrize("shift", [nl.left_shift, nl.right_shift])
def test_a_shift_by_the_whole_width_leaves_nothing(shift):
    assert results(lambda x, by: [shift(x, by)], np.uint8([[255, 255]]), np.uint8([[8, 9]]))[0].tolist() == [[0, 0]]


def test_a_number_reaches_a_repeated_element_if_any_of_its_flags_is_set():
    def body(x, flags):
        nisa.tensor_copy_predicated(x.broadcast(1, 3), 7.0, flags)
        return [x]

    with pytest.warns(SimulationWarning, match="repeats elements"):
        assert results(body, np.float32([[1], [1]]), np.uint8([[0, 1, 0], [0, 0, 0]]))[0].tolist() == [[7], [1]]
