"""block.histogram, block.rank_by_key and block.compact."""

import numpy as np
import pytest

from nkilib_ext import block, nki, nl, reference
from tests.running import DTYPES, INTEGERS, TARGETS, a_share_of, assert_same_bits, random_bits, run

NO_BIN = [-1, -2, -(2**31), 2**31 - 1, 2**24 + 1, 2**16, 2**16 + 1]


def stored(tile):
    result = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
    nl.store(result, tile)
    return result


@nki.jit
def histogram(counts, tiles, accumulate):
    """Carried over the tiles."""
    counts = nl.load(counts)
    for i in range(tiles.shape[0]):
        block.histogram(counts, nl.load(tiles[i]), accumulate or i > 0)
    return stored(counts)


@nki.jit
def rank_by_key(counts, tiles):
    counts, ranks = nl.load(counts), nl.ndarray(tiles.shape, nl.int32, nl.shared_hbm)
    for i in range(tiles.shape[0]):
        rank = nl.ndarray(tiles.shape[1:], nl.int32, nl.sbuf)
        block.rank_by_key(rank, counts, nl.load(tiles[i]))
        nl.store(ranks[i], rank)
    return ranks, stored(counts)


@nki.jit
def compact(src, predicate, fill):
    dst, count = nl.ndarray(src.shape, src.dtype, nl.sbuf), nl.ndarray((77, 1), nl.int32, nl.sbuf)
    block.compact(dst, count, nl.load(src), nl.load(predicate), fill)
    return stored(dst), stored(count)


def keys_for(shape, bins, seed=0, dtype=np.int32):
    """A third are among a few favourites at either end, and a tenth name no bin."""
    rng = np.random.default_rng(seed)
    keys, chance = rng.integers(0, bins, shape), rng.random(shape)
    keys = np.where(chance < 0.3, rng.choice([0, bins // 2, bins - 1], shape), keys)
    return np.where(chance > 0.9, rng.choice([bins, bins + 1, *NO_BIN], shape), keys).astype(dtype)


def check_histogram(counts, tiles, accumulate=True, target=None):
    got = run(histogram, counts, tiles, accumulate, target=target)
    assert_same_bits(got, reference.block.histogram(counts, tiles, accumulate))


def check_ranks(counts, tiles, target=None):
    results = run(rank_by_key, counts, tiles, target=target)
    for got, wanted in zip(results, reference.block.rank_by_key(counts, tiles), strict=True):
        assert_same_bits(got, wanted)


def check_compact(src, predicate, fill=3, target=None):
    dst, count = run(compact, src, predicate, fill, target=target)
    wanted, flagged = reference.block.compact(src, predicate, fill)
    assert_same_bits(dst, wanted)
    assert (count == flagged).all()


HISTOGRAMS = [  # the keys' tiles, and the counts
    ((1, 1, 1), (1, 1)),
    ((3, 5, 7), (1, 2)),
    ((3, 128, 8), (16, 16)),
    ((1, 33, 65), (1, 257)),
    ((1, 64, 513), (3, 3)),
    ((1, 2, 1025), (128, 2)),
    ((3, 100, 9), (21, 21)),
    ((1, 65, 9), (22, 22)),
    ((1, 127, 13), (33, 32)),
    ((1, 31, 15), (64, 64)),
    ((1, 96, 15), (17, 241)),
    ((3, 128, 7), (128, 128)),
    ((1, 9, 51), (128, 2)),
    ((1, 9, 52), (128, 2)),
    ((1, 5, 20), (1, 256)),
    ((1, 128, 512), (65, 65)),
]


@pytest.mark.parametrize("case", range(len(HISTOGRAMS)))
def test_histograms_start_from_any_counts(case):
    shape, counts = HISTOGRAMS[case][0], random_bits(HISTOGRAMS[case][1], np.int32, case)
    for i in a_share_of(range(3), case):
        keys = keys_for(shape, counts.size, case, INTEGERS[case // 2 % 6])
        check_histogram(counts, keys, accumulate=case % 2 == 0, target=TARGETS[i])


@pytest.mark.parametrize("bins", [(7, 1), (64, 256), (59, 59)])
def test_every_key_finds_its_own_bin(bins):
    size = bins[0] * bins[1]
    keys = np.resize(np.arange(-1, size + 1, dtype=np.int32), (1, 128, size // 128 + 2))
    check_histogram(np.zeros(bins, np.int32), keys)


def test_more_equal_keys_than_a_piece_holds_on_top_of_more_than_float32_counts():
    check_histogram(np.full((2, 2), 2**24 + 1, np.int32), np.full((1, 128, 515), 3, np.uint8))


RANKS = [
    ((1, 1, 1), (1, 1)),
    ((3, 5, 7), (1, 2)),
    ((3, 17, 8), (128, 1)),
    ((1, 16, 9), (1, 129)),
    ((1, 128, 3), (16, 16)),
    ((1, 3, 128), (114, 9)),
    ((3, 3, 129), (5, 1)),
    ((1, 2, 192), (32, 64)),
    ((1, 33, 33), (3, 683)),
    ((1, 65, 1), (128, 2)),
    ((1, 4, 100), (128, 128)),
    ((1, 65, 254), (3, 1)),
]


@pytest.mark.parametrize("case", range(len(RANKS)))
def test_ranks_start_from_any_counts(case):
    shape, counts = RANKS[case][0], random_bits(RANKS[case][1], np.int32, case)
    for i in a_share_of(range(3), case):
        check_ranks(counts, keys_for(shape, counts.size, case, INTEGERS[case // 2 % 6]), TARGETS[i])


@pytest.mark.parametrize("start", [0, 2**24 - 100, 2**31 - 100, -100])
def test_equal_keys_count_up_through_every_carry(start):
    check_ranks(np.full((3, 1), start, np.int32), np.full((1, 19, 128), 2, np.int32))


def test_neighbours_among_many_bins_are_told_apart():
    keys = np.random.default_rng(0).integers(2046, 2052, (1, 3, 40), np.int32)
    check_ranks(np.zeros((128, 16), np.int32), keys)
    check_ranks(np.zeros((128, 17), np.int32), keys)


SHAPES = [(1, 1), (128, 1), (1, 2), (5, 3), (33, 8), (64, 31), (65, 32), (127, 33), (128, 128), (3, 129), (2, 2048)]


@pytest.mark.parametrize("case", range(len(SHAPES)))
def test_compact_moves_every_bit_pattern(case):
    """Each lane has a density of its own, and some are empty or full."""
    shape, rng = SHAPES[case], np.random.default_rng(case)
    for i in a_share_of(range(len(DTYPES)), case):
        flags = rng.random(shape) < rng.uniform(-0.2, 1.2, (shape[0], 1))
        src = random_bits(shape, DTYPES[i], i)
        check_compact(src, flags.astype(DTYPES[i - case]), target=TARGETS[(i // 3 + case) % 3])


@pytest.mark.parametrize("flagged", [slice(0), slice(None), slice(1, None), slice(-1, None), slice(None, None, 2)])
def test_compact_of_none_of_all_and_of_nearly_so(flagged):
    flags = np.zeros(128 * 16, np.uint8)
    flags[flagged] = 1
    check_compact(random_bits((128, 16), np.float32), flags.reshape(128, 16), -np.inf)


def test_a_full_lane_of_the_widest_tile_wraps_round():
    flags = np.ones((3, 2048), np.uint8)
    flags[0, 0] = 0
    check_compact(random_bits(flags.shape, np.uint8), flags, 255)


def test_whatever_is_not_zero_is_a_flag():
    src = np.arange(6, dtype=np.uint32).reshape(2, 3)
    check_compact(src, np.float32([[-0.0, np.nan, 1e-45], [0, -np.inf, -1]]), 2**32 - 1)
    check_compact(src, np.int32([[0, 256, 2**16], [-(2**31), 0, 2**24 + 1]]), 2**24 + 1)


KEYS, COUNTS = np.zeros((1, 4, 4), np.int32), np.zeros((2, 2), np.int32)


@pytest.mark.parametrize(
    ("kernel", "arguments", "message"),
    [
        (histogram, (COUNTS, np.float32(KEYS), False), "histogram: keys must hold one of int32"),
        (histogram, (np.float32(COUNTS), KEYS, False), "histogram: counts must hold one of int32"),
        (histogram, (np.zeros((5, 3277), np.int32), KEYS, False), "histogram: counts may have at most 16384 bins"),
        (histogram, (COUNTS, KEYS, "yes"), "histogram: accumulate must be True or False"),
        (rank_by_key, (COUNTS, np.float32(KEYS)), "rank_by_key: keys must hold one of int32"),
        (rank_by_key, (np.zeros((1, 4097), np.int32), KEYS), "rank_by_key: counts may have at most 4096 columns"),
        (compact, (COUNTS, KEYS[0], 0), "compact: predicate must have src's shape"),
        (compact, (COUNTS, COUNTS, 0.5), "compact: fill must be"),
        (compact, (np.zeros((1, 2049), np.int8),) * 2 + (0,), "compact: src may have at most 2048 columns"),
    ],
)
def test_misuse(kernel, arguments, message):
    with pytest.raises(AssertionError, match=f"block.{message}"):
        run(kernel, *arguments)
