"""One small test for each assumption in docs/verification.md, in plain NKI with none of the primitives.

On a simulator they only show that it holds the same belief. ``pytest --backend=device`` settles them.
"""

import numpy as np
import pytest

from nkilib_ext import nisa, nki, nl
from nkilib_ext.catalog.device import OPS, loaded, stored
from tests.running import assert_same_bits, bfloat16, needs_trn2_or_later, random_bits, run

LANE = np.arange(128)


@nki.jit
def shuffled_as_words(odd_hbm, x_hbm, mask):
    odd = loaded(odd_hbm)  # three bytes a lane, which would leave the next tile off a word
    x = loaded(x_hbm)
    nisa.nc_stream_shuffle(dst=x.view(nl.int32), src=x.view(nl.int32), shuffle_mask=list(mask))
    return stored(odd), stored(x)


def test_word_alignment():
    odd, x = random_bits((128, 3), np.uint8), random_bits((128, 6), bfloat16)
    odd_after, got = run(shuffled_as_words, odd, x, (0,) * 32)
    assert_same_bits(odd_after, odd)
    assert_same_bits(got, x[LANE // 32 * 32])


def test_shuffle_keeps_bits():
    x = random_bits((128, 512), np.float16)
    assert_same_bits(run(shuffled_as_words, x[:, :1].copy(), x, tuple((LANE[:32] ^ 5).tolist()))[1], x[LANE ^ 5])


@nki.jit
def copied_as_bfloat16(x_hbm):
    x = loaded(x_hbm)
    y = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    nisa.tensor_copy(dst=y.view(nl.bfloat16), src=x.view(nl.bfloat16), engine=nisa.engine.vector)
    return stored(y)


def test_fast_copy_keeps_bits():
    every_pattern = np.arange(65536, dtype=np.uint16).view(np.uint32).reshape(128, 256)
    assert_same_bits(run(copied_as_bfloat16, every_pattern), every_pattern)


@nki.jit
def copied_where(x_hbm, old_hbm, flags_hbm):
    y = loaded(old_hbm)
    nisa.tensor_copy_predicated(dst=y, src=loaded(x_hbm), predicate=loaded(flags_hbm))
    return stored(y)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float16])
def test_select_keeps_bits(dtype):
    x, old, flags = (random_bits((128, 256), each, seed) for seed, each in enumerate((dtype, dtype, np.uint8)))
    assert_same_bits(run(copied_where, x, old, flags & 1), np.where(flags & 1, x, old))


@nki.jit
def shuffled_between(x_hbm, dst_start, src_start, lanes, mask):
    x = loaded(x_hbm)
    dst = x[dst_start : dst_start + lanes]
    nisa.nc_stream_shuffle(dst=dst, src=x[src_start : src_start + lanes], shuffle_mask=list(mask))
    return stored(x)


def test_short_shuffle():
    x = random_bits((128, 4), np.float32)
    got = run(shuffled_between, x, 32, 96, 5, (4,) * 5 + (255,) * 27)
    assert_same_bits(got, x[np.where((LANE >= 32) & (LANE < 37), 100, LANE)])


BY_NAME = {**OPS, "subtract": nl.subtract, "not_equal": nl.not_equal}


@nki.jit
def combined(a_hbm, b_hbm, op):
    a = loaded(a_hbm)
    nisa.tensor_tensor(dst=a, data1=a, data2=loaded(b_hbm), op=BY_NAME[op])
    return stored(a)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_words_wrap(dtype):
    a, b = random_bits((128, 8), dtype, 1), random_bits((128, 8), dtype, 2)
    assert_same_bits(run(combined, a, b, "add"), a + b)
    assert_same_bits(run(combined, a, b, "subtract"), a - b)
    assert_same_bits(run(combined, a, b, "multiply"), a * b)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_words_compare_exactly(dtype):
    needs_trn2_or_later()
    a = random_bits((128, 8), dtype)
    b = a ^ np.array([0, 1, 2, 2**31] * 2, np.uint32).view(dtype)
    for op in ("maximum", "minimum", "not_equal"):
        assert_same_bits(run(combined, a, b, op), getattr(np, op)(a, b).astype(dtype))


def test_float32_is_ieee():
    a, b = (np.nan_to_num(random_bits((128, 64), np.float32, seed)) for seed in (1, 2))
    a[:, 0], b[:, 0], a[:, 1], b[:, 1] = 1e-40, 3e-41, -0.0, -0.0
    with np.errstate(all="ignore"):
        assert_same_bits(run(combined, a, b, "add"), a + b)
        assert_same_bits(run(combined, a, b, "multiply"), a * b)
    assert run(combined, a, np.zeros_like(a), "not_equal")[0, :2].tolist() == [1, 0]


@nki.jit
def filled(x_hbm, value):
    x = loaded(x_hbm)
    nisa.memset(dst=x, value=value)
    return stored(x)


@pytest.mark.parametrize("value", [np.int32(2147483647), np.int32(16777217), np.float32(-0.0), np.float32("-inf")])
def test_memset_is_exact(value):
    assert_same_bits(run(filled, np.ones((128, 2), value.dtype), value.item()), np.full((128, 2), value))


@nki.jit
def repeated_column(x_hbm):
    column = loaded(x_hbm).broadcast(1, 32)
    y = nl.ndarray((128, 3, 32), dtype=column.dtype, buffer=nl.sbuf)
    nisa.tensor_copy(dst=y[:, 0, :], src=column, engine=nisa.engine.vector)
    nisa.nc_stream_shuffle(dst=y[:, 1, :], src=column, shuffle_mask=[1] * 32)
    for first in range(0, 128, 32):
        nisa.nc_transpose(dst=y[first : first + 32, 2, :], data=column[32:64], engine=nisa.engine.vector)
    return stored(y)


@pytest.mark.parametrize("dtype", [np.uint32, bfloat16, np.int8])
def test_repeated_inputs(dtype):
    x = random_bits((128, 1), dtype)
    wanted = np.stack(np.broadcast_arrays(x, x[LANE // 32 * 32 + 1], x[32:64].T), axis=1)
    assert_same_bits(run(repeated_column, x), wanted)


@nki.jit
def added_in_place(x_hbm):
    x = loaded(x_hbm)
    nisa.tensor_tensor(dst=x[:, 1:64:2], data1=x[:, 1:64:2], data2=x[:, 0:64:2], op=nl.add)
    return stored(x)


def test_interleaved_in_place():
    x = np.arange(128 * 64, dtype=np.float32).reshape(128, 32, 2)
    assert_same_bits(run(added_in_place, x.reshape(128, 64)), x.cumsum(axis=2).reshape(128, 64))


@nki.jit
def scanned_in_place(a_hbm, b_hbm):
    b = loaded(b_hbm)
    nisa.tensor_tensor_scan(dst=b, data0=loaded(a_hbm), data1=b, initial=0.0, op0=nl.multiply, op1=nl.add)
    return stored(b)


def test_scan_is_a_loop():
    a, b = np.random.default_rng(0).uniform(0.5, 1.5, (2, 128, 128)).astype(np.float32)
    b[3, 100] = np.inf
    wanted, state = np.empty_like(b), np.zeros(128, np.float32)
    for column in range(128):
        wanted[:, column] = state = a[:, column] * state + b[:, column]
    assert_same_bits(run(scanned_in_place, a, b), wanted)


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


def test_top8_takes_infinities():
    row = np.array([-np.inf] * 7 + [np.inf, 2, 2], np.float32)
    places, struck = run(searched_twice, np.tile(row, (128, 1)))
    assert places[77].tolist() == [7, 8, 9, 0, 1, 2, 3, 4]
    assert np.flatnonzero(struck[77] != np.inf).tolist() == [5, 6]


@nki.jit
def nan_replaced(x_hbm):
    x = loaded(x_hbm)
    is_number = nl.ndarray(x.shape, dtype=nl.uint16, buffer=nl.sbuf)
    nisa.tensor_scalar(dst=is_number, data=x, op0=nl.greater_equal, operand0=float("-inf"))
    nisa.tensor_copy_predicated(dst=x, src=float("-inf"), predicate=is_number, reverse_pred=True)
    return stored(x)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16])
def test_nan_compares_false(dtype):
    x = random_bits((128, 512), dtype)  # with NaN of both signs and many payloads
    x[0, :3] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        wanted = np.where(np.isnan(x), dtype(-np.inf), x)
    assert_same_bits(run(nan_replaced, x), wanted)


@nki.jit
def compared(a_hbm, b_hbm):
    is_greater = nl.ndarray(a_hbm.shape, dtype=nl.uint16, buffer=nl.sbuf)
    nisa.tensor_tensor(dst=is_greater, data1=loaded(a_hbm), data2=loaded(b_hbm), op=nl.greater)
    return stored(is_greater)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16])
def test_nan_is_never_greater(dtype):
    others = np.tile(np.array([-np.inf, -1, 0, np.inf], dtype), (128, 2))
    nans = np.tile(np.array([np.nan] * 4 + [-np.nan] * 4, dtype), (128, 1))
    assert not run(compared, nans, others).any()


@nki.jit
def halves_transposed(x_hbm):
    x = loaded(x_hbm)
    floats = nl.ndarray(x.shape, dtype=nl.float32, buffer=nl.sbuf)
    rows = nl.ndarray(x.shape, dtype=nl.float32, buffer=nl.psum)
    nisa.tensor_copy(dst=floats, src=x, engine=nisa.engine.vector)
    nisa.nc_transpose(dst=rows, data=floats, engine=nisa.engine.tensor)
    nisa.tensor_copy(dst=x, src=rows, engine=nisa.engine.vector)
    return stored(x)


def test_halves_transpose_exactly():
    x = random_bits((128, 128), np.uint16)
    assert_same_bits(run(halves_transposed, x, target="trn1"), x.T)


@nki.jit
def parsed(x_hbm, width):
    x = loaded(x_hbm)
    lanes = [6 ^ 3, 6 & 3, 6 >> 1]
    kinds = isinstance(lanes, list) and isinstance(0.5, float) and not isinstance(1, bool)
    operators = nl.add == nl.add and nl.add != nl.maximum
    nisa.memset(dst=x, value=int(kinds and operators and width is None and lanes == [5, 2, 3]))
    return stored(x)


def test_parser_accepts():
    assert run(parsed, np.zeros((128, 1), np.int32), None).all()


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


@nki.jit
def gathered_from_the_second_half(table, rows_hbm):
    y = nl.ndarray((128, 4), dtype=table.dtype, buffer=nl.sbuf)
    nisa.memset(dst=y, value=-1)
    rows = table.ap(pattern=[[4, 128], [1, 4]], offset=64 * 4, vector_offset=loaded(rows_hbm), indirect_dim=0)
    nisa.dma_copy(dst=y, src=rows, oob_mode=nisa.oob_mode.skip)
    return stored(y)


def test_gather_skips_negative_indices():
    table, rows = np.arange(512, dtype=np.int32).reshape(128, 4), np.int32(LANE - 2)[:, None]
    rows[rows >= 64] += 64
    wanted = np.full((128, 4), -1)
    wanted[2:66] = table[64:]
    assert np.array_equal(run(gathered_from_the_second_half, table, rows), wanted)


@nki.jit
def lanes_by_dma(x_hbm, old_hbm):
    x = loaded(x_hbm)
    y = loaded(old_hbm)
    nisa.dma_copy(dst=y[37:97], src=x[3:63])
    nisa.dma_copy(dst=x[5:6], src=x[126:127])
    return stored(x), stored(y)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.uint8])
def test_dma_moves_any_lanes(dtype):
    x, old = random_bits((128, 301), dtype), random_bits((128, 301), dtype, 1)
    within, between = run(lanes_by_dma, x, old)
    assert_same_bits(between, np.concatenate([old[:37], x[3:63], old[97:]]))
    assert_same_bits(within, x[np.where(LANE == 5, 126, LANE)])


@nki.jit
def bytes_of_a_word(word):
    words = nl.ndarray((128, 1), dtype=nl.int32, buffer=nl.sbuf)
    nisa.memset(dst=words, value=word)
    return stored(words.view(nl.uint8))


def test_low_byte_comes_first():
    assert run(bytes_of_a_word, 0x7F030201).tolist() == [[1, 2, 3, 127]] * 128


@nki.jit
def rows_through_hbm(x_hbm, old_hbm, rows_hbm):
    """The first three columns of x's rows, by the second column of indices."""
    y = loaded(old_hbm)
    parked = nl.ndarray(x_hbm.shape, dtype=x_hbm.dtype, buffer=nl.private_hbm)
    nisa.dma_copy(dst=parked, src=loaded(x_hbm))
    rows = parked.ap(pattern=[[x_hbm.shape[1], 128], [1, 3]], vector_offset=loaded(rows_hbm)[:, 1:2], indirect_dim=0)
    nisa.dma_copy(dst=y, src=rows, oob_mode=nisa.oob_mode.skip)
    return stored(y)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, bfloat16, np.uint8])
def test_gather_skips_the_row_after_the_last(dtype):
    x, old, rows = random_bits((5, 32), dtype), random_bits((128, 3), dtype, 1), random_bits((128, 2), np.uint32) % 6
    wanted = np.where(rows[:, 1:] < 5, x[rows[:, 1] % 5, :3], old)
    assert_same_bits(run(rows_through_hbm, x, old, rows), wanted)


def gathered_again_and_again(x_hbm, rows_hbm, trips_hbm):
    """This needs NKI 0.7 or later, and so does not keep to the older parser's Python."""
    x = loaded(x_hbm)
    rows = loaded(rows_hbm)

    def trip(i):
        parked = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.private_hbm)
        nisa.dma_copy(dst=parked, src=x)
        nisa.dma_copy(dst=x, src=parked.vector_select(0, rows))

    nl.fori_loop(0, nisa.scalar_load(loaded(trips_hbm)), trip)
    return stored(x)


def test_hbm_scratch_in_a_loop():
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
def from_a_repeated_column(x_hbm, column_hbm):
    x = loaded(x_hbm)
    column = loaded(column_hbm).broadcast(1, x.shape[1])
    y = nl.ndarray((128, 3, x.shape[1]), dtype=x.dtype, buffer=nl.sbuf)
    nisa.tensor_scalar(dst=y[:, 0, :], data=column, op0=nl.minimum, operand0=100.0)
    nisa.tensor_tensor(dst=y[:, 1, :], data1=x, data2=column, op=nl.bitwise_xor)
    nisa.scalar_tensor_tensor(dst=y[:, 2, :], data=x, op0=nl.equal, operand0=0.0, op1=nl.multiply, operand1=column)
    return stored(y)


def test_arithmetic_takes_repeated_inputs():
    x, column = random_bits((128, 40), np.uint32) % 3, np.uint32(LANE)[:, None]
    wanted = np.stack(np.broadcast_arrays(np.minimum(column, 100), x ^ column, (x == 0) * column), axis=1)
    assert_same_bits(run(from_a_repeated_column, x, column), wanted)


@nki.jit
def shown_to_every_lane(column_hbm):
    rows = nl.ndarray((128, 128), dtype=nl.float32, buffer=nl.psum)
    y = nl.ndarray((128, 128), dtype=nl.float32, buffer=nl.sbuf)
    nisa.nc_transpose(dst=rows, data=loaded(column_hbm).broadcast(1, 128), engine=nisa.engine.tensor)
    nisa.tensor_copy(dst=y, src=rows, engine=nisa.engine.vector)
    return stored(y)


def test_indices_transpose_safely():
    column = np.float32([0, 2**31, -(2**31), 2**32, *random_bits((124,), np.int16)])
    rows = run(shown_to_every_lane, column[:, None], target="trn1")
    assert_same_bits(np.clip(rows, -65536, 65536), np.tile(np.clip(column, -65536, 65536), (128, 1)))


@nki.jit
def multiplied_by_one_hot(matrix_hbm, x_hbm):
    product = nl.ndarray(x_hbm.shape, dtype=nl.float32, buffer=nl.psum)
    y = nl.ndarray(x_hbm.shape, dtype=x_hbm.dtype, buffer=nl.sbuf)
    matrix = loaded(matrix_hbm)
    nisa.nc_matmul(dst=product, stationary=matrix, moving=loaded(x_hbm), is_stationary_onezero=True, accumulate=False)
    nisa.tensor_copy(dst=y, src=product, engine=nisa.engine.vector)
    return stored(y)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16])
def test_one_hot_matmul_selects(dtype):
    x, sources = np.random.default_rng(0).uniform(1, 1000, (128, 64)).astype(dtype), LANE * LANE % 128
    assert_same_bits(run(multiplied_by_one_hot, np.equal.outer(LANE, sources).astype(dtype), x), x[sources])
