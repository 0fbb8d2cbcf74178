import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import reference
from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.device import OPS
from nkilib_ext.catalog.trials import invocation
from nkilib_ext.primitives.core.dtypes import holds_float
from tests import strategies as some
from tests.harness import scan_with_tile
from tests.running import (
    DTYPES,
    FLOATS,
    INTEGERS,
    LANE_COUNTS,
    WHOLE,
    Place,
    a_share_of,
    assert_same_bits,
    bfloat16,
    case_for,
    check,
    random_values,
    run,
)

SCANS = ("inclusive_scan", "exclusive_scan")
ENGINES = ("default", "tensor")


@pytest.mark.parametrize("engine", ENGINES)
def test_ones_count_the_lanes(engine):
    ones = np.ones((128, 1), np.float32)
    assert check(Call("inclusive_scan", engine), ones).ravel().tolist() == list(range(1, 129))
    assert check(Call("exclusive_scan", engine, reverse=True), ones).ravel().tolist() == list(range(127, -1, -1))


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("reverse", [False, True])
def test_one_hot_columns_show_which_lanes_reach_each_prefix(lanes, engine, reverse):
    lane = np.arange(lanes)
    for width in (None, *a_share_of((2, 3, 24, 32, 48), phase=lanes + reverse)):
        same_group = (lane // (width or lanes))[:, None] == lane // (width or lanes)
        before = lane[:, None] < lane if reverse else lane[:, None] > lane
        for name, own in zip(SCANS, (np.eye(lanes), 0), strict=True):
            got = check(Call(name, engine, width=width, reverse=reverse), np.eye(lanes, dtype=np.float32))
            np.testing.assert_array_equal(got, (same_group & before) + own)


@pytest.mark.parametrize("columns", [1, 200])
def test_an_infinity_reaches_only_later_lanes(columns):
    src = np.tile(np.array([[1], [2], [np.inf]], np.float32), columns)
    assert check(Call("inclusive_scan"), src)[:, -1].tolist() == [1, 3, np.inf]
    assert check(Call("exclusive_scan"), src)[:, -1].tolist() == [0, 1, 3]


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("op", OPS)
def test_integers_are_exact(dtype, op):
    check(Call("inclusive_scan", op=op), random_values((128, 520), dtype) | 1)
    check(Call("exclusive_scan", op=op, width=24, reverse=True), random_values((100, 3), dtype))
    check(Call("exclusive_scan", op=op, initial=np.iinfo(dtype).max - 2), random_values((5, 3), dtype))


@pytest.mark.parametrize("op", ["add", "multiply"])
@pytest.mark.parametrize(("lanes", "width"), [(128, None), (100, None), (20, None), (3, None), (128, 24), (127, 6)])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_columns_bits_depend_on_nothing_else(op, lanes, width, reverse):
    call = Call("inclusive_scan", op=op, width=width, reverse=reverse)
    src = random_values((lanes, 1160), np.float32)
    src[:, 1] = -0.0
    wide = check(call, src)
    for columns, target in ((2, "trn1"), (33, "trn2"), (65, "trn2"), (130, "trn3"), (259, "trn2")):
        assert_same_bits(check(call, src[:, :columns], target=target), wide[:, :columns])
    shift = reference.shuffle_down if reverse else reference.shuffle_up
    shifted = shift(wide, 1, width, fill=float(op == "multiply"))
    for columns in (2, 1160):
        assert_same_bits(check(call.but(name="exclusive_scan"), src[:, :columns]), shifted[:, :columns])


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize("initial_is_dst", [False, True])
@pytest.mark.parametrize(
    ("engine", "src_dtype", "dtype"),
    [("default", bfloat16, np.float32), ("tensor", bfloat16, np.float32), ("default", np.int8, np.uint32)],
)
def test_a_tile_as_initial_is_folded_into_every_group(name, engine, src_dtype, dtype, initial_is_dst):
    rng = np.random.default_rng(0)
    src, dst = rng.integers(-9, 9, (70, 1100)).astype(src_dtype), rng.integers(0, 2**20, (70, 1100)).astype(dtype)
    case = case_for(Call(name, engine, width=48, initial=AsTile()), src)
    got = run(scan_with_tile, src, dst[:1].copy(), dst, invocation(case), initial_is_dst)
    assert_same_bits(got, getattr(reference, name)(src, np.add, 48, initial=dst[:1], dtype=dtype))


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize("target", ["trn1", "trn2"])
@pytest.mark.parametrize(("lanes", "width", "reverse"), [(128, None, True), (100, 24, False), (127, 3, True)])
def test_the_tensor_engine_scans_by_maximum_exactly_whatever_the_data(name, target, lanes, width, reverse):
    src = random_values((lanes, 1160 if width is None else 130), np.float32)
    src[:50, 0], src[70, 1] = -np.inf, np.inf
    for initial in (None, AsTile()):
        check(Call(name, "tensor", op="maximum", width=width, reverse=reverse, initial=initial), src, target=target)


def test_a_running_maximum_mends_a_float_sum_that_falls():
    """The remedy that the docstring gives."""
    src = np.random.default_rng(0).random((128, 64), np.float32) * (np.arange(128) % 3 == 0)[:, None]
    sums = check(Call("inclusive_scan"), src)
    assert (np.diff(sums, axis=0) < 0).any()
    assert (np.diff(check(Call("inclusive_scan", op="maximum"), sums), axis=0) >= 0).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float8_e4m3", "float8_e4m3fn", "float8_e5m2"])
def test_a_number_is_refused_just_where_it_would_become_an_infinity_or_nan(dtype):
    info = ml_dtypes.finfo(dtype)
    spacing = 2.0 ** (np.floor(np.log2(float(info.max))) - info.nmant)
    for value in (float(info.max) + share * spacing for share in (0, 0.49, 0.5, 0.51)):
        with np.errstate(over="ignore"):
            stays_finite = np.isfinite(np.float32(value).astype(dtype))
        assert holds_float(dtype, value) == holds_float(dtype, -value) == stays_finite
    assert holds_float(dtype, -np.inf) == (dtype != "float8_e4m3fn")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("shape", "place"), [((128, 2051), WHOLE), ((50, 3, 600), Place(64, 1, psum=True))])
def test_tiles_of_several_pieces(engine, shape, place):
    check(Call("inclusive_scan", engine, initial=2.5), random_values(shape, np.float32), place, place, in_place=True)


@some.examples(300)
@given(st.data(), some.lane_counts, some.free_shapes, some.widths, st.sampled_from(DTYPES), st.booleans())
def test_any_scan_anywhere(data, lanes, free, width, dtype, reverse):
    name, initial = data.draw(st.sampled_from(SCANS)), data.draw(st.sampled_from([None, 3]))
    call = Call(name, width=width, reverse=reverse, initial=initial)
    if dtype in INTEGERS:
        call = call.but(op=data.draw(st.sampled_from(list(OPS))))
    else:
        engine, op = data.draw(st.sampled_from(some.FLOAT_ROUTES))
        dst_dtype = data.draw(st.sampled_from([None, "float32", "bfloat16"] if dtype in FLOATS else ["float32"]))
        call = call.but(engine=engine, op=op, dst_dtype=dst_dtype)
    some.check_anywhere(data, call, random_values((lanes, *free), dtype))
