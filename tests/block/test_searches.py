"""block.argmax, argmin and logsumexp, and what all the block reductions refuse."""

import numpy as np
import pytest

from nkilib_ext import block, nki, nl, reference
from tests.running import FLOATS, INTEGERS, TARGETS, a_share_of, assert_same_bits, random_values, run

SHAPES = [(1, 1), (1, 7), (2, 8), (33, 9), (64, 100), (65, 1023), (128, 1024), (127, 1), (5, 1501)]


def stored(tile):
    result = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
    nl.store(result, tile)
    return result


@nki.jit
def search(x, name, lanes=(128, 128)):
    best, index = nl.ndarray((lanes[0], 1), x.dtype), nl.ndarray((lanes[1], 1), nl.int32)
    getattr(block, name)(best, index, nl.load(x))
    return stored(best), stored(index)


@nki.jit
def logsumexp_of_tiles(tiles, initial=None, lanes=128):
    total = nl.ndarray((lanes, 1), nl.float32)
    for index in range(tiles.shape[0]):
        block.logsumexp(total, nl.load(tiles[index]), total if index else initial)
    return stored(total)


def check_search(x, name, lanes=(128, 128), target=None):
    for got, wanted in zip(run(search, x, name, lanes, target=target), getattr(reference.block, name)(x), strict=True):
        assert_same_bits(got, np.full(got.shape, wanted))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_the_first_of_tied_extremes_wins(dtype):
    phase = (FLOATS + INTEGERS).index(dtype)
    for turn, shape in a_share_of(enumerate(SHAPES), phase):
        few = random_values((max(2, shape[0] * shape[1] // 4),), dtype, turn)
        x = np.random.default_rng(turn).choice(few, shape)
        for name in ("argmax", "argmin"):
            check_search(x, name, [(1, 128), (128, 33), (7, 7)][phase % 3], TARGETS[(turn // 3 + phase // 3) % 3])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("name", "worst"), [("argmax", -np.inf), ("argmin", np.inf)])
def test_nan_counts_as_the_worst_infinity(target, name, worst):
    x = np.full((70, 9), np.nan, np.float32)
    x.view(np.uint32)[::2] = 0xFF800001
    check_search(x, name, target=target)
    for place, value in [((3, 3), worst), ((69, 8), np.sign(worst) * 3.4e38), ((9, 1), 1e-45), ((66, 0), -worst)]:
        x[place] = value
        check_search(x, name, target=target)


@pytest.mark.parametrize(("target", "dtype"), list(zip(TARGETS, FLOATS, strict=True)))
def test_a_zero_has_the_sign_of_the_place_that_won(target, dtype):
    x = np.random.default_rng(0).choice(np.array([0.0, -0.0, -1, -1], dtype), (70, 9))
    x[0:40] = -1
    for each in (x, np.where(x == 0, -x, x)):
        check_search(each, "argmax", target=target)
        check_search(-each, "argmin", target=target)


def test_words_that_float32_cannot_tell_apart():
    x = (2**31 - 61 + np.random.default_rng(0).permutation(60).reshape(6, 10)).astype(np.int32)
    for target in TARGETS:
        check_search(x, "argmax", target=target)
        check_search(~x.view(np.uint32), "argmin", target=target)


@pytest.mark.parametrize("dtype", FLOATS)
def test_logsumexp_is_carried_over_three_tiles(dtype):
    phase = FLOATS.index(dtype)
    for turn, shape in a_share_of(enumerate(SHAPES), phase):
        tiles = np.random.default_rng(turn).normal([0, 1000, -1000][turn // 3], 10, (3, *shape)).astype(dtype)
        initial = (None, float(tiles.max()))[turn % 2]
        got = run(logsumexp_of_tiles, tiles, initial, (128, 1, 40)[phase], target=TARGETS[(turn // 3 + phase) % 3])
        np.testing.assert_allclose(got, reference.block.logsumexp(tiles, initial, np.float32).item(), rtol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("special", [-np.inf, -3.4028235e38, 5.0, 3.4028235e38, np.inf, np.nan])
def test_logsumexp_of_one_value_among_minus_infinity(target, special):
    tiles = np.full((3, 70, 5), -np.inf, np.float32)
    tiles[1, 41, 2] = special
    np.testing.assert_array_equal(run(logsumexp_of_tiles, tiles, target=target), np.float32(special))


def tile(lanes=128, columns=1, dtype=nl.float32):
    return nl.ndarray((lanes, columns), dtype)


MISUSE = {
    "reduce: dst must be a column": lambda x: block.reduce(tile(1, 2), x, nl.add),
    "reduce: op must be": lambda x: block.reduce(tile(), x, nl.subtract),
    "reduce: integers and floats do not mix": lambda x: block.reduce(tile(dtype=nl.int32), x, nl.add),
    "reduce: src must be in SBUF or PSUM": lambda x: block.reduce(tile(), nl.ndarray((4, 4), x.dtype, nl.hbm), nl.add),
    "reduce: src may have at most 16384 columns": lambda x: block.reduce(tile(), tile(128, 16385), nl.add),
    "reduce: initial must be a number": lambda x: block.reduce(tile(dtype=nl.float16), x, nl.add, initial=1e9),
    "reduce: a view of 4 lane": lambda x: block.reduce(tile(), x[5:9], nl.add),
    "scan: dst must have src's shape": lambda x: block.scan(tile(), x, nl.add),
    "scan: src may have at most 8192 columns": lambda x: block.scan(x, tile(128, 8193), nl.add),
    "scan: exclusive must be True or False": lambda x: block.scan(x, x, nl.add, 2),
    "scan: initial must be a column": lambda x: block.scan(x, x, nl.add, initial=tile(1, 8)),
    "scan: dst and total must not overlap": lambda x: block.scan(x, x, nl.add, total=x[:, 0:1]),
    "argmax: dst_index must hold one of int32": lambda x: block.argmax(tile(), tile(), x),
    "argmin: dst and dst_index must not overlap": lambda x: block.argmin(x[:, 0:1], x.view(nl.int32)[:, 0:1], x),
    "logsumexp: src must hold one of float32": lambda x: block.logsumexp(tile(), x.view(nl.int32)),
}


@pytest.mark.embedded
@pytest.mark.parametrize("message", MISUSE)
def test_misuse(message):
    with pytest.raises(AssertionError, match=f"block.{message}"):
        run(lambda: MISUSE[message](tile(128, 8)))
