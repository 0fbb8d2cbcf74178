import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import argmax, argmin, nisa, nki, nl, reference, sort, topk
from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.device import loaded, stored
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
    run,
)

ENGINES = ("default", "tensor")


def hard_keys(lanes, columns, dtype=np.float32):
    """Columns that are all equal, have few distinct keys, or are mostly infinite, NaN or as far out as finite goes."""
    rng = np.random.default_rng(0)
    pools = [[2], [-np.inf], [np.inf], [0, 1, 2], [-np.inf, -np.inf, -np.inf, 5], [np.inf, -np.inf], [-0.0, 0.0]]
    limits = ml_dtypes.finfo(dtype)
    far, tiny = float(limits.max), float(limits.smallest_subnormal)
    pools += [[np.nan], [np.nan, -np.nan, -np.inf], [np.nan, np.inf], [np.nan] * 9 + [1], [np.nan, *range(40)]]
    pools += [[np.nan, -np.inf, -far, far, np.inf], [-tiny, -0.0, 0.0, tiny, np.nan]]
    return np.stack([rng.choice(pools[i % len(pools)], lanes) for i in range(columns)], axis=1).astype(dtype)


def check_bits(call, src, **options):
    """As ``check``. On any engine, a value must also have the bits of the lane that is named, unless that is NaN."""
    values, lanes = check(call, src, **options)
    named = np.take_along_axis(src, lanes, axis=0)
    assert_same_bits(values[named == named], named[named == named])
    return values, lanes


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("engine", ENGINES)
def test_the_lowest_lane_wins_a_tie(lanes, engine):
    for name in ("argmax", "argmin"):
        for columns, width in ((14, None), (140, None), (14, 24)):
            check_bits(Call(name, engine, width=width), hard_keys(lanes, columns))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_lane_can_win_whatever_the_dtype(engine, dtype):
    for columns in (128, 256):
        _, lanes = check(
            Call("argmax", engine, dst_lane=AsTile(dtype="uint32")), np.tile(np.eye(128, dtype=dtype), columns // 128)
        )
        assert lanes[0, -128:].tolist() == list(range(128))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_that_float32_cannot_tell_apart(dtype):
    limits = np.iinfo(dtype)
    ends = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    src = np.random.default_rng(0).choice(ends, (100, 140), p=[0.49, 0.49, 0.01, 0.01])
    src[:, :4] = ends
    check(Call("argmax"), src)
    check(Call("argmin", width=7, mask=tuple(range(0, 100, 2))), src)
    check(Call("topk", k=5), src)
    check(Call("topk", k=11), src[:11, :9])


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("engine", ENGINES)
def test_topk_never_returns_a_lane_twice(lanes, engine):
    for k in {1, min(8, lanes), min(9, lanes), lanes}:
        _, winners = check_bits(Call("topk", engine, k=k), hard_keys(lanes, 14))
        assert all(len(set(column)) == k for column in winners.T)


NAN, INF = np.nan, np.inf
KNOWN = [
    (Call("topk", k=4), [NAN] * 16, [-INF] * 4, [0, 1, 2, 3]),
    (Call("topk", k=4), [0, 1, NAN, *range(3, 16)], [15, 14, 13, 12], [15, 14, 13, 12]),
    (Call("topk", k=3), [1, -INF, 3, 2], [3, 2, 1], [2, 3, 0]),
    (Call("topk", k=10), [NAN, -INF] * 4 + [7, NAN], [7] + [-INF] * 9, [8, 0, 1, 2, 3, 4, 5, 6, 7, 9]),
    (Call("argmax"), [2, NAN, 9, 4], [9], [2]),
    (Call("argmax"), [NAN, -INF], [-INF], [0]),
    (Call("argmax"), [-0.0, 0.0], [0], [0]),
    (Call("argmax", mask=(1, 2)), [5, NAN, -INF], [-INF], [1]),
    (Call("argmin"), [NAN, INF, NAN], [INF], [0]),
    (Call("argmin", width=2), [NAN, 3, NAN, NAN], [3, INF], [1, 2]),
    (Call("argmax", width=2, mask=np.array([[0], [1], [0], [0]], np.uint8)), [9, NAN, 1, 2], [-INF, -INF], [1, 2]),
    (Call("sort"), [NAN, INF, 1, NAN, -INF], [-INF, 1, INF, INF, INF], [4, 2, 0, 1, 3]),
    (Call("sort", descending=True), [1, NAN, 2, 1, -INF], [2, 1, 1, -INF, -INF], [2, 0, 3, 1, 4]),
]


@pytest.mark.parametrize(("call", "column", "values", "lanes"), KNOWN, ids=range(len(KNOWN)))
def test_nan_counts_as_the_worst_value(call, column, values, lanes):
    src = np.tile(np.array(column, np.float32)[:, None], 2)  # hostile mode treats NaN differently in the two
    for engine in ENGINES:
        for target in TARGETS[:2]:
            got_values, got_lanes = check(call.but(engine=engine), src, target=target)
            assert (got_values.T.tolist(), got_lanes.T.tolist()) == ([values] * 2, [lanes] * 2)


@pytest.mark.parametrize("call", [Call("argmax"), Call("topk", k=2), Call("sort", descending=True)], ids=str)
def test_an_infinity_stays_in_its_column_on_trn1(call):
    values, _ = check(call.but(engine="tensor"), np.array([[INF, 1, 2], [0, 3, 4]], np.float32), target="trn1")
    assert values[0].tolist() == [INF, 3, 4]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_dtype_without_infinity_still_ranks_nan_last(engine):
    src = np.array([[NAN], [-448], [NAN], [3]], ml_dtypes.float8_e4m3fn)
    values, lanes = check(Call("topk", engine, k=4, dst_dtype="float32"), src)
    assert (values.ravel().tolist(), lanes.ravel().tolist()) == ([3, -448, -INF, -INF], [3, 1, 0, 2])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_a_sort_is_stable_and_keeps_the_sign_of_each_zero(engine, descending, dtype):
    src = hard_keys(128, 14, dtype)
    for width in (None, 8, 3):
        values, lanes = check(Call("sort", engine, descending=descending, width=width), src)
        taken = np.take_along_axis(src, lanes, axis=0)
        assert_same_bits(values[~np.isnan(taken)], taken[~np.isnan(taken)])
        assert (np.sort(lanes, axis=0) == np.arange(128)[:, None]).all()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_zero_has_the_sign_of_the_lane_that_is_named(engine, dtype):
    src = np.array([[0.0, -0.0, -1], [-0.0, 0.0, -0.0], [-1, -1, 0.0]], dtype)
    values, lanes = check_bits(Call("topk", engine, k=2), src)
    assert (np.signbit(values).tolist(), lanes.tolist()) == ([[0, 1, 1], [1, 0, 0]], [[0, 0, 1], [1, 1, 2]])
    for mask in (None, (1, 2), np.array([[0], [1], [1]], np.uint8)):
        check_bits(Call("argmax", engine, mask=mask), src)
        check_bits(Call("argmin", engine, mask=mask), -src)


@pytest.mark.parametrize("dtype", [bfloat16, np.float16, np.int16, np.uint16])
def test_every_value_of_16_bits_survives_a_sort(dtype):
    src = np.random.default_rng(0).permutation(2**16).astype(np.uint16).view(dtype).reshape(128, 512)
    check_bits(Call("sort", descending=dtype in (bfloat16, np.uint16)), src)


@pytest.mark.parametrize("target", TARGETS[:2])
def test_large_integers_that_differ_in_their_lowest_bit(target):
    src = np.array([[2111571876], [2111571870], [2111571877], [-(2**24) - 1], [-(2**24)], [2111571876]], np.int32)
    for call, wanted in [
        (Call("argmax"), [2]),
        (Call("argmin"), [3]),
        (Call("topk", k=3), [2, 0, 5]),
        (Call("sort"), [3, 4, 1, 0, 5, 2]),
        (Call("sort", descending=True), [2, 0, 5, 1, 4, 3]),
    ]:
        assert check(call, src, target=target)[1].ravel().tolist() == wanted


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32, np.int8])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_a_tile_as_mask_with_no_flag_set_and_with_all(name, dtype):
    src = random_values((100, 3), dtype)
    limits = (-INF, INF) if dtype == np.float32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values, lanes = check(Call(name, width=48, mask=np.zeros((100, 1), np.float32)), src)
    assert (values == limits[name == "argmin"]).all()
    assert lanes[:, 0].tolist() == [0, 48, 96]
    flagged = check(Call(name, width=48, mask=np.full((100, 3), 256, np.int32)), src)
    np.testing.assert_equal(flagged, check(Call(name, width=48), src))


@nki.jit
def best_of_first_five(x_hbm, flags_hbm, engine):
    x = nl.ndarray((128, 3), dtype=nl.float32, buffer=nl.sbuf)
    nisa.dma_copy(dst=x[0:5], src=x_hbm)
    value = nl.ndarray((1, 3), dtype=nl.float32, buffer=nl.sbuf)
    lanes = nl.ndarray((1, 6), dtype=nl.int32, buffer=nl.sbuf)
    argmax(value, lanes[:, 0:3], x, mask=loaded(flags_hbm), engine=engine)
    argmax(value, lanes[:, 3:6], x, mask=(0, 1, 2, 3, 4), engine=engine)
    return stored(lanes)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_masked_lane_need_never_have_been_written(engine):
    chosen = nisa.engine.tensor if engine == "tensor" else nisa.engine.unknown
    src = random_values((5, 3), np.float32)
    flags = (np.arange(128) < 5).astype(np.uint8).reshape(128, 1)
    assert run(best_of_first_five, src, flags, chosen)[0].tolist() == src.argmax(axis=0).tolist() * 2


def test_masked_out_nan_does_not_win():
    src = np.array([[np.nan], [1], [np.nan], [4], [np.inf]], np.float32)
    values, lanes = check(Call("argmax", mask=(1, 3)), src)
    assert (values.item(), lanes.item()) == (4, 3)


@pytest.mark.parametrize(
    ("call", "dtype"),
    [(Call("argmax", width=64), np.float32), (Call("argmin", "tensor", width=64), bfloat16)]
    + [(Call("topk", k=12), np.float32), (Call("topk", "tensor", k=70), bfloat16), (Call("topk", k=2), np.int32)],
)
def test_tiles_of_several_pieces(call, dtype):
    check(call, random_values((128, 1200), dtype), WHOLE, WHOLE, in_place=True)
    check(call, random_values((70, 3, 400), dtype), Place(0, 1), Place(0, 1))


@nki.jit
def argmax_in_allocated_scratch(x_hbm, mask):
    x = loaded(x_hbm)
    values, lanes = (nl.ndarray((1, x.shape[1]), dtype=dtype, buffer=nl.sbuf) for dtype in (x.dtype, nl.int32))
    argmax(values, lanes, x, mask=mask, alloc=lambda shape, dtype, buffer: nl.ndarray(shape, dtype, buffer=buffer))
    return stored(values), stored(lanes)


@pytest.mark.parametrize("mask", [None, tuple(range(1, 70, 3))], ids=["all", "some"])
def test_one_piece_leaves_nothing_in_the_padding_of_the_next(mask):
    src = -np.abs(random_values((70, 4096), bfloat16))
    np.testing.assert_equal(run(argmax_in_allocated_scratch, src, mask), reference.argmax(src, mask=mask))


def hard_integers(shape, dtype, rng):
    """Ties, both ends of the range, and neighbours that differ in one bit of either half."""
    limits = np.iinfo(dtype)
    pool = np.append(random_values((3,), dtype, seed=int(rng.integers(99))), np.array([limits.min, limits.max], dtype))
    flips = np.array([0, 1, 1 << 4 * pool.itemsize - 1, 1 << 4 * pool.itemsize], dtype)
    return rng.choice(pool, shape) ^ rng.choice(flips, shape)


def drawn_keys(data, shape, dtype):
    rng = np.random.default_rng(data.draw(some.seeds))
    if dtype in INTEGERS:
        return hard_integers(shape, dtype, rng)
    columns = np.hstack([hard_keys(shape[0], 14, dtype), random_values((shape[0], 4), dtype)])
    return rng.permuted(rng.choice(columns, shape[1:], axis=1), axis=0)


def drawn_call(data, name, dtype, **arguments):
    engine = "default" if dtype in INTEGERS else data.draw(st.sampled_from(ENGINES))
    dst_dtype = None if dtype in INTEGERS else data.draw(st.sampled_from([None, "float32", "bfloat16"]))
    return Call(name, engine, dst_dtype=dst_dtype, **arguments)


@some.examples(130)
@given(st.data(), some.lane_counts, some.free_shapes, some.widths, st.sampled_from(DTYPES))
def test_any_winner_anywhere(data, lanes, free, width, dtype):
    mask = data.draw(some.masks(lanes) | st.sampled_from([AsTile(), AsTile(wide=True, dtype="bfloat16")]))
    if isinstance(mask, tuple):
        lasts = [min(start + (width or lanes), lanes) - 1 for start in range(0, lanes, width or lanes)]
        mask += tuple(lane for lane in lasts if lane not in mask)
    call = drawn_call(data, data.draw(st.sampled_from(["argmax", "argmin"])), dtype, width=width, mask=mask)
    some.check_anywhere(data, call, drawn_keys(data, (lanes, *free), dtype))


@some.examples(90)
@given(st.data(), some.lane_counts, some.free_shapes, st.sampled_from((np.float32, np.float32, *DTYPES)))
def test_any_ranking_anywhere(data, lanes, free, dtype):
    if data.draw(st.booleans()):
        call = drawn_call(data, "topk", dtype, k=data.draw(st.integers(1, lanes)))
    else:
        call = drawn_call(data, "sort", dtype, descending=data.draw(st.booleans()), width=data.draw(some.widths))
    some.check_anywhere(data, call, drawn_keys(data, (lanes, *free), dtype))


@nki.jit
def select_from_half_written(x_hbm, k, width):
    """On a tile whose later columns nobody has written: ``topk``, or with a width ``argmin``, or ``sort`` for all."""
    lanes, columns = x_hbm.shape
    src = nl.ndarray((lanes, 2 * columns), dtype=x_hbm.dtype, buffer=nl.sbuf)
    values = nl.ndarray((k, 2 * columns), dtype=x_hbm.dtype, buffer=nl.sbuf)
    winners = nl.ndarray((k, 2 * columns), dtype=nl.int32, buffer=nl.sbuf)
    nisa.dma_copy(dst=src[:, 0:columns], src=x_hbm)
    if width is None:
        topk(values, winners, src)
    elif k == lanes:
        sort(values, winners, src, descending=True, width=width)
    else:
        argmin(values, winners, src, width=width)
    return stored(values[:, 0:columns]), stored(winners[:, 0:columns])


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.int32, np.uint32, np.int16])
@pytest.mark.parametrize(("k", "width"), [(2, None), (19, None), (40, None), (1, 40), (10, 4), (40, 40)])
def test_columns_that_were_never_written_do_no_harm(dtype, k, width):
    x = random_values((40, 3), dtype)
    exact = x.astype(np.float64)
    if width is None or k == 40:
        wanted = np.argsort(-exact, axis=0, kind="stable")[:k]
    else:
        wanted = exact.reshape(k, width, 3).argmin(axis=1) + width * np.arange(k)[:, None]
    values, winners = run(select_from_half_written, x, k, width)
    np.testing.assert_array_equal(winners, wanted)
    assert_same_bits(values, np.take_along_axis(x, wanted, axis=0))
