"""One small test for each assumption in docs/verification.md, in plain NKI with none of the primitives.

On a simulator they only show that it holds the same belief. ``pytest --backend=device`` settles them.
"""

import numpy as np
import pytest

from nkilib_ext import nisa, nki, nl
from nkilib_ext.catalog.device import OPS, loaded, stored
from tests.running import assert_same_bits, bfloat16, needs_trn2_or_later, random_bits, run

LANE = np.arange(128)


BY_NAME = {**OPS, "subtract": nl.subtract, "not_equal": nl.not_equal}


@nki.jit
def combined(a_hbm, b_hbm, op):
    a = loaded(a_hbm)
    nisa.tensor_tensor(dst=a, data1=a, data2=loaded(b_hbm), op=BY_NAME[op])
    return stored(a)


@nki.jit
def filled(x_hbm, value):
    x = loaded(x_hbm)
    nisa.memset(dst=x, value=value)
    return stored(x)


def test_float32_is_ieee():
    patterns = random_bits((128, 64), np.float32)  # with NaN of both signs and many payloads
    a, b = np.nan_to_num(patterns), np.nan_to_num(random_bits((128, 64), np.float32, 2))
    a[:, 0], b[:, 0], a[:, 1], b[:, 1] = 1e-40, 3e-41, -0.0, -0.0
    with np.errstate(all="ignore"):
        assert_same_bits(run(combined, a, b, "add"), a + b)
        assert_same_bits(run(combined, a, b, "multiply"), a * b)
    assert run(combined, a, np.zeros_like(a), "not_equal")[0, :2].tolist() == [1, 0]
    assert (run(combined, patterns, patterns.copy(), "not_equal") == np.isnan(patterns)).all()
    for value in (-0.0, np.inf):
        assert_same_bits(run(filled, a, value), np.full_like(a, value))


@nki.jit
def repeated_column(x_hbm):
    """Of the second column, which starts on no word if the dtype is narrow."""
    column = loaded(x_hbm)[32:64, 1:2].broadcast(1, 32)
    y = nl.ndarray((128, 32), dtype=column.dtype, buffer=nl.sbuf)
    for first in range(0, 128, 32):
        nisa.nc_transpose(dst=y[first : first + 32], data=column, engine=nisa.engine.vector)
    return stored(y)


@pytest.mark.parametrize("dtype", [np.uint32, bfloat16, np.int8])
def test_transposes_take_any_view(dtype):
    x = random_bits((128, 2), dtype)
    assert_same_bits(run(repeated_column, x), np.tile(x[32:64, 1], (128, 1)))


def test_views_share_storage():
    @nki.jit
    def kernel(x_hbm):
        x, y = loaded(x_hbm), loaded(x_hbm)
        assert x[0:32, 1:]._storage is x.view(nl.int32)._storage
        assert x._storage is not y._storage
        return stored(x)

    run(kernel, np.ones((128, 2), np.float32))


@nki.jit
def copied_where(x_hbm, old_hbm, flags_hbm):
    y = loaded(old_hbm)
    nisa.tensor_copy_predicated(dst=y, src=loaded(x_hbm), predicate=loaded(flags_hbm))
    return stored(y)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float16])
def test_select_keeps_bits(dtype):
    x, old, flags = (random_bits((128, 256), each, seed) for seed, each in enumerate((dtype, dtype, np.uint8)))
    assert_same_bits(run(copied_where, x, old, flags & 1), np.where(flags & 1, x, old))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_words_wrap(dtype):
    a, b = random_bits((128, 8), dtype, 1), random_bits((128, 8), dtype, 2)
    assert_same_bits(run(combined, a, b, "add"), a + b)
    assert_same_bits(run(combined, a, b, "subtract"), a - b)
    assert_same_bits(run(combined, a, b, "multiply"), a * b)
    assert (run(filled, a.view(np.int32), 2**31 - 1) == 2**31 - 1).all()


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_words_compare_exactly(dtype):
    needs_trn2_or_later()
    a = random_bits((128, 8), dtype)
    b = a ^ np.array([0, 1, 2, 2**31] * 2, np.uint32).view(dtype)
    for op in ("maximum", "minimum", "not_equal"):
        assert_same_bits(run(combined, a, b, op), getattr(np, op)(a, b).astype(dtype))


@nki.jit
def added_in_place(x_hbm):
    x = loaded(x_hbm)
    nisa.tensor_tensor(dst=x[:, 1:64:2], data1=x[:, 1:64:2], data2=x[:, 0:64:2], op=nl.add)
    return stored(x)


def test_interleaved_in_place():
    x = np.arange(128 * 64, dtype=np.float32).reshape(128, 32, 2)
    assert_same_bits(run(added_in_place, x.reshape(128, 64)), x.cumsum(axis=2).reshape(128, 64))


@nki.jit
def scanned(a_hbm, b_hbm):
    y = nl.ndarray(b_hbm.shape, dtype=nl.float32, buffer=nl.sbuf)
    nisa.tensor_tensor_scan(y, loaded(a_hbm), loaded(b_hbm), initial=float("-inf"), op0=nl.add, op1=nl.maximum)
    return stored(y)


@nki.jit
def searched_twice(x_hbm):
    x = loaded(x_hbm)
    values = nl.ndarray((128, 8), dtype=nl.float32, buffer=nl.sbuf)
    places = nl.ndarray((128, 8), dtype=nl.uint32, buffer=nl.sbuf)
    nisa.max8(dst=values, src=x)
    nisa.nc_find_index8(dst=places, data=x, vals=values)
    nisa.nc_match_replace8(dst=x, data=x, vals=values, imm=float("inf"))
    unwanted = nl.ndarray((128, 8), dtype=nl.uint32, buffer=nl.sbuf)
    nisa.nc_find_index8(dst=unwanted, data=x, vals=values)  # most are gone by now
    return stored(places), stored(x)


def test_infinities_are_ordinary():
    row = np.array([-np.inf] * 7 + [np.inf, 2, 2], np.float32)
    places, struck = run(searched_twice, np.tile(row, (128, 1)))
    assert places[77].tolist() == [7, 8, 9, 0, 1, 2, 3, 4]
    assert np.flatnonzero(struck[77] != np.inf).tolist() == [5, 6]
    a, b = np.tile(np.float32([[0, 0, -np.inf, 0]]), (128, 1)), np.tile(np.float32([[5, 1, 2, np.inf]]), (128, 1))
    assert run(scanned, a, b)[77].tolist() == [5, 5, 2, np.inf]


@nki.jit
def triangle_times(x_hbm):
    matrix = nl.ndarray((128, 128), dtype=nl.float32, buffer=nl.sbuf)
    nisa.memset(dst=matrix, value=1.0)
    nisa.affine_select(
        dst=matrix,
        pattern=[[32, 4], [1, 32]],
        channel_multiplier=-1,
        on_true_tile=matrix,
        on_false_value=0.0,
        cmp_op=nl.greater_equal,
    )
    x = loaded(x_hbm)
    sums = nl.ndarray(x.shape, dtype=nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=sums, stationary=matrix, moving=x, is_stationary_onezero=True, accumulate=False)
    nisa.tensor_copy(dst=x, src=sums, engine=nisa.engine.vector)
    return stored(x)


def test_ones_matmul_is_accurate():
    x = np.random.default_rng(0).standard_normal((128, 64))
    error = np.abs(run(triangle_times, x.astype(np.float32)) - x.astype(np.float32).astype(np.float64).cumsum(axis=0))
    assert (error <= (LANE[:, None] + 1) * 2.0**-23 * np.abs(x).cumsum(axis=0)).all()
    whole = random_bits((128, 64), np.uint16).astype(np.float32)
    assert_same_bits(run(triangle_times, whole), whole.cumsum(axis=0))


@nki.jit
def two_sums_in_a_bank(ones_hbm):
    ones = loaded(ones_hbm)
    bank = nl.ndarray((128, 256), dtype=nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=bank[:, 0:128], stationary=ones, moving=ones, accumulate=False)
    nisa.nc_matmul(dst=bank[:, 128:256], stationary=ones, moving=ones, accumulate=False)
    nisa.nc_matmul(dst=bank[:, 0:128], stationary=ones, moving=ones, accumulate=True)
    y = nl.ndarray(bank.shape, dtype=nl.float32, buffer=nl.sbuf)
    nisa.tensor_copy(dst=y, src=bank, engine=nisa.engine.vector)
    return stored(y)


def test_matmul_spares_its_bank():
    assert run(two_sums_in_a_bank, np.ones((128, 128), np.float32))[5].tolist() == [256] * 128 + [128] * 128


def gathered_again_and_again(x_hbm, rows_hbm, trips_hbm):
    x = loaded(x_hbm)
    rows = loaded(rows_hbm)

    def trip(i):
        parked = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.private_hbm)
        nisa.dma_copy(dst=parked, src=x)
        nisa.dma_copy(dst=x, src=parked.vector_select(0, rows))

    nl.fori_loop(0, nisa.scalar_load(loaded(trips_hbm)), trip)
    return stored(x)


def test_indexed_dma_waits_for_a_store():
    x, next_lane = random_bits((128, 512), np.int32), np.uint32((LANE + 1) % 128)[:, None]
    assert_same_bits(run(nki.jit(gathered_again_and_again), x, next_lane, np.int32([[5]])), np.roll(x, -5, axis=0))


@nki.jit
def looked_up(x_hbm, places_hbm):
    y = nl.ndarray(places_hbm.shape, dtype=x_hbm.dtype, buffer=nl.sbuf)
    nisa.nc_n_gather(dst=y, data=loaded(x_hbm), indices=loaded(places_hbm))
    return stored(y)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float16, np.uint8])
def test_lookup_keeps_bits(dtype):
    x, places = random_bits((21, 101), dtype), random_bits((21, 127), np.uint32) % 101
    assert_same_bits(run(looked_up, x, places), np.take_along_axis(x, places, axis=1))


@nki.jit
def loaded_and_added(x_hbm):
    row = nl.load(x_hbm[1, :])
    return stored(row + row)


def test_row_load_and_plus():
    assert run(loaded_and_added, np.array([[0, 0, 0], [1, 2, 3]], np.float32)).tolist() == [[2, 4, 6]]


@nki.jit
def transposed_as_bytes(x_hbm):
    places = nl.ndarray((x_hbm.shape[1], x_hbm.shape[0], 2), dtype=x_hbm.dtype, buffer=nl.psum)
    nisa.nc_transpose(dst=places[:, :, 0], data=loaded(x_hbm), engine=nisa.engine.tensor)
    words = nl.ndarray((x_hbm.shape[1], x_hbm.shape[0]), dtype=nl.uint16, buffer=nl.sbuf)
    nisa.tensor_copy(dst=words, src=places.view(nl.uint16))
    return stored(words)


def test_bytes_transpose_into_words():
    needs_trn2_or_later()
    x = random_bits((128, 64), np.uint8)
    assert_same_bits(run(transposed_as_bytes, x), x.T.astype(np.uint16))


@nki.jit
def mean_and_variance(x_hbm):
    triples = nl.ndarray((128, 6), dtype=nl.float32, buffer=nl.sbuf)
    moments = nl.ndarray((128, 2), dtype=nl.float32, buffer=nl.sbuf)
    nisa.bn_stats(dst=triples, data=loaded(x_hbm))
    nisa.bn_aggr(dst=moments, data=triples)
    return stored(moments)


def test_statistics_of_one_element():
    x = LANE.astype(np.float32)[:, None]
    assert run(mean_and_variance, x).tolist() == [[lane, 0] for lane in range(128)]
