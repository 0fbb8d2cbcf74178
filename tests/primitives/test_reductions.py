import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import lane_mask, reference
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import OPS
from tests import strategies as some
from tests.running import (
    DTYPES,
    FLOATS,
    INTEGERS,
    LANE_COUNTS,
    TARGETS,
    WHOLE,
    Place,
    assert_same_bits,
    bfloat16,
    check,
    random_values,
    results_of,
    run_on_loaded_lanes,
)

ENGINES = ("default", "tensor")
WIDTHS = (None, 1, 2, 3, 8, 24, 32, 48, 64, 96)


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("engine", ENGINES)
def test_one_hot_columns_show_that_each_lane_counts_once_in_its_own_group(lanes, engine):
    for width in WIDTHS:
        group = np.arange(lanes) // (width or lanes)
        got = check(Call("all_reduce", engine, width=width), np.eye(lanes, dtype=np.float32))
        np.testing.assert_array_equal(got, group[:, None] == group)
        check(Call("reduce", engine, op="maximum", width=width), np.eye(lanes, dtype=np.float32))


@pytest.mark.parametrize("lanes", [1, 33, 45, 96, 127])
@pytest.mark.parametrize("columns", [1, 200])
@pytest.mark.parametrize("engine", ENGINES)
def test_absent_lanes_are_neither_zero_nor_winners(lanes, columns, engine):
    for op, value, wanted in (("add", 1, lanes), ("maximum", -20000, -20000), ("minimum", 3, 3)):
        src = np.full((lanes, columns), value, np.float32)
        assert (check(Call("all_reduce", engine, op=op), src, WHOLE) == wanted).all()


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("op", OPS)
def test_integers_at_the_ends_of_their_range_are_exact(dtype, op):
    limits = np.iinfo(dtype)
    ends = np.array([limits.min, limits.min + 1, limits.max - 2, limits.max - 1, limits.max], dtype)
    for lanes, columns, width in ((128, 140, None), (45, 9, None), (100, 9, 3)):
        src = np.random.default_rng(0).choice(ends, (lanes, columns))
        src[:, :5] = ends
        check(Call("all_reduce", op=op, width=width), src)
    check(Call("reduce", op=op, width=8, mask=(1, 2, 20)), src)


def test_an_int32_sum_is_not_rounded():
    assert check(Call("reduce"), np.array([[16777216], [1]], np.int32)).item() == 16777217


@pytest.mark.parametrize(("src_dtype", "dst_dtype"), [("int8", "uint32"), ("int32", "uint32"), ("uint32", "int32")])
@pytest.mark.parametrize("shape", [(1, 3), (128, 3), (128, 200)])
def test_a_sum_wraps_into_either_signedness_even_in_psum(src_dtype, dst_dtype, shape):
    check(Call("all_reduce", dst_dtype=dst_dtype), random_values(shape, src_dtype), WHOLE, Place(psum=True))


def test_narrow_floats_accumulate_in_float32_and_round_once():
    src = np.array([256] + [1] * 127, bfloat16).reshape(-1, 1)
    assert check(Call("reduce", dst_dtype="float32"), src).item() == 383
    assert check(Call("reduce"), src).item() == 384


@pytest.mark.parametrize("columns", [2, 300])
def test_infinities_are_ordinary_and_nan_stays_in_its_group(columns):
    src = random_values((128, columns), np.float32)
    src[3, 0], src[40, 0], src[41, 0], src[127, 1] = np.inf, np.inf, -np.inf, np.nan
    sums = check(Call("reduce", width=32), src)
    assert sums[0, 0] == np.inf
    assert np.argwhere(np.isnan(sums)).tolist() == [[1, 0], [3, 1]]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("target", ["trn1", "trn2"])
def test_the_tensor_engines_extremes_take_infinities(dtype, target):
    src = random_values((100, 130), dtype)
    src[:50, 0], src[70, 1] = -np.inf, np.inf
    for op in ("maximum", "minimum"):
        check(Call("all_reduce", "tensor", op=op, width=48, mask=lane_mask(0x7FFFFFFE)), src, target=target)


@pytest.mark.parametrize("op", ["maximum", "multiply"])
def test_on_trn1_an_infinity_or_nan_spoils_no_other_column(op):
    largest = np.finfo(np.float32).max
    src = np.array([[np.inf, 1, 2, -largest, np.nan], [1, 3, 4, -np.inf, np.nan]], np.float32)
    got = results_of(Call("reduce", "tensor", op=op), src, target="trn1")[0][0]
    np.testing.assert_array_equal(
        got[0], [np.inf, 3, 4, -largest, np.nan] if op == "maximum" else [np.inf, 3, 8, np.inf, np.nan]
    )


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@pytest.mark.parametrize("op", ["maximum", "minimum"])
def test_trn1_finds_the_extremes_of_32_bit_integers_without_comparing_them(dtype, op):
    """Every pair of these: some round to one float32, some to neighbours, and some differences wrap."""
    near = np.array([0, 2**24, 2111571870, 2**31, 2**31 + 2**30])[:, None] + [-129, -128, -1, 0, 1, 6, 127, 128]
    numbers = near.ravel().astype(dtype)
    check(Call("reduce", op=op), np.array(np.meshgrid(numbers, numbers)).reshape(2, -1), target="trn1")
    check(Call("inclusive_scan", op=op), np.random.default_rng(0).choice(numbers, (128, 70)), target="trn1")


@pytest.mark.parametrize("op", ["add", "multiply", "maximum", "minimum"])
@pytest.mark.parametrize("columns", [3, 260])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_masked_out_lanes_may_hold_nan_or_nothing(op, columns, dtype):
    mask = (0, 5, 6, 31, 32, 70, 99)
    src = np.full((100, columns), np.nan, dtype)
    src[list(mask)] = random_values((len(mask), columns), dtype)
    for width in (None, 8, 24):
        call = Call("all_reduce", op=op, width=width, mask=mask)
        got = check(call, src)
        assert not np.isnan(got).any()
        assert_same_bits(run_on_loaded_lanes(call, src, mask), got)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("op", "identity"), [("add", 0), ("maximum", -np.inf), ("minimum", np.inf)])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_group_with_no_lanes_gives_the_identity(engine, op, identity, target):
    got = check(Call("reduce", engine, op=op, width=4, mask=(5,)), np.full((8, 1), 9, np.float32), target=target)
    assert_same_bits(got, np.array([[identity], [9]], np.float32))


@pytest.mark.parametrize("op", ["add", "multiply"])
@pytest.mark.parametrize(
    ("lanes", "width", "mask"),
    [(128, None, None), (96, None, None), (100, None, None), (20, None, None), (128, 24, None), (127, 32, None)]
    + [(128, None, lane_mask(0xF0F0F0F1))],
)
def test_a_columns_bits_depend_on_nothing_else(op, lanes, width, mask):
    call = Call("all_reduce", op=op, width=width, mask=mask)
    src = random_values((lanes, 2100), np.float32)
    src[:, 1] = -0.0
    wide = check(call, src)
    for columns, target in ((2, "trn1"), (33, "trn3"), (65, "trn2"), (129, "trn1"), (515, "trn3")):
        assert_same_bits(check(call, src[:, :columns], target=target), wide[:, :columns])
    assert_same_bits(check(call, src[:, :-8:-1], Place(0, 1, 2, psum=True)), wide[:, :-8:-1])
    firsts = wide[:: width or lanes]
    assert_same_bits(wide, np.repeat(firsts, width or lanes, axis=0)[:lanes])
    for columns in (2, 300):
        assert_same_bits(check(call.but(name="reduce"), src[:, :columns]), firsts[:, :columns])


def test_a_float_sum_is_within_seven_roundings_of_float64():
    src = (np.random.default_rng(0).standard_normal((128, 500)) * 10.0 ** np.arange(-8, 8, 0.125)[:, None]).astype("f4")
    error = np.abs(check(Call("reduce"), src) - reference.reduce(src, np.add, dtype=np.float64))
    assert (error <= 7.001 * 2.0**-24 * np.abs(src.astype(np.float64)).sum(axis=0)).all()


@pytest.mark.parametrize(("engine", "op"), [("default", "add"), ("tensor", "add"), ("tensor", "minimum")])
@pytest.mark.parametrize(
    ("shape", "place"), [((128, 4099), WHOLE), ((50, 5, 900), Place(64, 1)), ((128, 1100), Place(0, 3, psum=True))]
)
def test_tiles_of_several_pieces(engine, op, shape, place):
    check(Call("all_reduce", engine, op=op), random_values(shape, np.float32), place, place, in_place=True)


@some.examples(400)
@given(st.data(), some.lane_counts, some.free_shapes, some.widths, st.sampled_from(DTYPES))
def test_any_reduction_anywhere(data, lanes, free, width, dtype):
    name, mask = data.draw(st.sampled_from(["reduce", "all_reduce"])), data.draw(some.masks(lanes))
    if dtype in INTEGERS:
        call = Call(name, op=data.draw(st.sampled_from(list(OPS))), width=width, mask=mask)
    else:
        engine, op = data.draw(st.sampled_from(some.FLOAT_ROUTES))
        dst_dtype = data.draw(st.sampled_from([None, "float32", "bfloat16"] if dtype in FLOATS else ["float32"]))
        call = Call(name, engine, op=op, width=width, mask=mask, dst_dtype=dst_dtype)
    some.check_anywhere(data, call, random_values((lanes, *free), dtype))
