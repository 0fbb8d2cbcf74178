"""block.reduce and block.scan, against their twins and on data that would defeat a shortcut."""

import numpy as np
import pytest

from nkilib_ext import block, nki, nl, reference
from tests.running import FLOATS, INTEGERS, TARGETS, a_share_of, assert_same_bits, random_values, run

SHAPES = [(1, 1), (1, 300), (2, 2), (31, 3), (33, 255), (64, 256), (65, 257), (100, 383), (127, 385), (128, 771)]
ARITHMETIC = ("add", "multiply", "maximum", "minimum")
CASES = [(dtype, op) for dtype in FLOATS for op in ARITHMETIC]
CASES += [(dtype, op) for dtype in INTEGERS for op in (*ARITHMETIC, "bitwise_and", "bitwise_or", "bitwise_xor")]
BIG = np.float32(3e38)


def stored(tile):
    result = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
    nl.store(result, tile)
    return result


@nki.jit
def reduce_tiles(tiles, op, dtype, lanes=128, initial=None):
    total = nl.ndarray((lanes, 1), dtype)
    for index in range(tiles.shape[0]):
        block.reduce(total, nl.load(tiles[index]), getattr(nl, op), total if index else initial)
    return stored(total)


@nki.jit
def scan_tiles(tiles, op, dtype, exclusive=False, initial=None, lanes=128):
    results = nl.ndarray(tiles.shape, dtype, nl.shared_hbm)
    carry = nl.ndarray((lanes, 1), dtype if "int" in dtype else nl.float32)
    for index in range(tiles.shape[0]):
        tile = nl.load(tiles[index])
        dst = tile if dtype == tile.dtype else nl.ndarray(tile.shape, dtype)
        block.scan(dst, tile, getattr(nl, op), exclusive, carry if index else initial, carry)
        nl.store(results[index], dst)
    return results, stored(carry)


def three_tiles(case, shape):
    """Data whose float sums and products are exact in any order, so that every result can be compared by its bits."""
    dtype, op = CASES[case]
    rng = np.random.default_rng(case)
    if dtype in INTEGERS:
        tiles = random_values((3, *shape), dtype, case)
        return tiles | 1 if op == "multiply" else tiles
    if op == "multiply":
        return (rng.choice([-1, 1], (3, *shape)) * np.resize([2, 0.5], (3, *shape))).astype(dtype)
    return rng.integers(-99, 100, (3, *shape)).astype(dtype)


def result_dtype(tiles, op, turn):
    if tiles.dtype.kind in "iu":
        return ("int32", "uint32")[turn % 2] if op in ("add", "multiply") else tiles.dtype.name
    return "float32"


@pytest.mark.parametrize("case", range(len(CASES)), ids=[f"{np.dtype(dtype)}-{op}" for dtype, op in CASES])
def test_carried_over_three_tiles(case):
    op = CASES[case][1]
    for turn, shape in a_share_of(enumerate(SHAPES), case):
        tiles, turn = three_tiles(case, shape), turn // 3 + case // 3
        dtype, target = result_dtype(tiles, op, turn), TARGETS[turn % 3]
        initial, lanes, exclusive = (None, 3)[turn // 2 % 2], (128, 1, 33, 70)[turn % 4], turn % 5 < 2
        whole = tiles.reshape(-1, shape[1])
        total = np.repeat(reference.block.reduce(whole, getattr(np, op), initial, dtype), lanes, axis=0)
        np.testing.assert_array_equal(run(reduce_tiles, tiles, op, dtype, lanes, initial, target=target), total)
        results, carry = run(scan_tiles, tiles, op, dtype, exclusive, initial, lanes, target=target)
        wanted, _ = reference.block.scan(whole, getattr(np, op), exclusive, initial, dtype)
        np.testing.assert_array_equal(results.reshape(whole.shape), wanted, strict=True)
        np.testing.assert_array_equal(carry, total, strict=True)


@pytest.mark.parametrize("dtype", FLOATS[1:])
def test_16_bit_floats_are_rounded_once(dtype):
    tiles = np.ones((1, 100, 300), dtype)
    assert (run(reduce_tiles, tiles, "add", tiles.dtype.name) == dtype(30000)).all()
    assert_same_bits(run(scan_tiles, tiles, "add", tiles.dtype.name)[0].ravel(), np.arange(1, 30001).astype(dtype))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("specials", [(np.inf, 0), (-np.inf, np.inf), (np.nan, 0)])
def test_an_infinity_or_nan_reaches_only_later_sums(target, specials):
    tiles = np.ones((2, 128, 5), np.float32)
    tiles[0, 70, 2], tiles[1, 3, 4] = specials
    with np.errstate(invalid="ignore"):
        wanted = tiles.cumsum()
    np.testing.assert_array_equal(run(scan_tiles, tiles, "add", "float32", target=target)[0].ravel(), wanted)
    np.testing.assert_array_equal(run(reduce_tiles, tiles, "add", "float32", 1, target=target)[0], wanted[-1])


def test_sums_overflow_only_where_a_result_does():
    tiles = np.resize([-BIG, 0, BIG, BIG, -BIG, -BIG, BIG, 0], (2, 128, 2)).astype(np.float32)
    assert_same_bits(run(scan_tiles, tiles, "add", "float32")[0].ravel(), tiles.cumsum())
    assert not run(reduce_tiles, np.resize([BIG, -BIG], (1, 128, 512)), "add", "float32").any()


def test_subnormals_are_not_flushed():
    tiles = np.full((1, 128, 256), 2.0**-147, np.float32)
    assert (run(reduce_tiles, tiles, "add", "float32") == 2.0**-132).all()
    assert_same_bits(run(scan_tiles, tiles, "add", "float32")[0].ravel(), tiles.cumsum())


def test_running_sums_never_decrease_and_the_exclusive_ones_are_the_inclusive_ones_shifted():
    tiles = (np.random.default_rng(0).random((3, 128, 9)) ** 40).astype(np.float32)
    inclusive, exclusive = (run(scan_tiles, tiles, "add", "float32", each)[0].ravel() for each in (False, True))
    assert (np.diff(inclusive) >= 0).all()
    assert_same_bits(exclusive[1:], inclusive[:-1])


@pytest.mark.parametrize("columns", [256, 257])
def test_sums_of_small_integers_are_exact_beyond_float32(columns):
    tiles = np.full((1, 3, columns), 65535, np.uint16)
    assert run(reduce_tiles, tiles, "add", "int32", 1) == 3 * columns * 65535


@pytest.mark.parametrize("target", TARGETS)
def test_words_that_float32_cannot_tell_apart(target):
    tiles = (2**31 - 70 + np.random.default_rng(1).permutation(60).reshape(1, 6, 10)).astype(np.int32)
    assert run(reduce_tiles, tiles, "maximum", "int32", 1, target=target) == tiles.max()
    got = run(scan_tiles, tiles, "minimum", "int32", target=target)[0]
    assert_same_bits(got.ravel(), np.minimum.accumulate(tiles.ravel()))
