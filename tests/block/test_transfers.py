"""block.load and block.store."""

import numpy as np
import pytest

from nkilib_ext import block, nki, nl, reference
from tests.running import FLOATS, INTEGERS, TARGETS, assert_same_bits, random_bits, run


@nki.jit
def there_and_back(x, shape, fill, dtype=None):
    tile = nl.ndarray(shape, dtype or x.dtype, nl.sbuf)
    block.load(tile, x, fill)
    whole, back = nl.ndarray(shape, tile.dtype, nl.shared_hbm), nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    nl.store(whole, tile)
    block.store(back, tile)
    return whole, back


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (5, 3), (64, 1), (128, 7)])
def test_every_length_comes_back_bit_for_bit(shape):
    size, dtypes = shape[0] * shape[1], FLOATS + INTEGERS
    for turn, length in enumerate(sorted({1, shape[1], size // 2 + 1, size - shape[1] + 1, max(1, size - 1), size})):
        x = random_bits((length,), dtypes[(turn + size) % len(dtypes)], turn)
        whole, back = run(there_and_back, x, shape, 7, target=TARGETS[turn % 3])
        assert_same_bits(whole, reference.block.load(x, shape, 7))
        assert_same_bits(back, reference.block.store(whole, length))


def test_floats_convert_and_contiguous_axes_count_as_one():
    x = np.arange(30, dtype=np.float16).reshape(2, 3, 5)
    whole, back = run(there_and_back, x, (8, 4), -np.inf, nl.float32)
    assert whole.ravel().tolist() == [*range(30), -np.inf, -np.inf]
    assert_same_bits(back, x)


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        (np.zeros(9, np.float32), ((2, 4), 0), "src has 9 elements, but dst, of shape .* holds only 8"),
        (np.zeros(8, np.int32), ((2, 4), 0, nl.float32), "src must have dst's dtype"),
        (np.zeros(8, np.int8), ((2, 4), 300), "fill must be"),
        (np.zeros(8, np.float16), ((2, 4), 1e9), "fill must be"),
        (np.zeros(8, np.float32), ((2, 2, 2), 0), "dst must have 2 axes"),
    ],
)
def test_misuse(x, arguments, message):
    with pytest.raises(AssertionError, match=f"block.load: {message}"):
        run(there_and_back, x, *arguments)
