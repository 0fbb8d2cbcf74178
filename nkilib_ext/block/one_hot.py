"""Keys as pairs of one-hot digits, which is how the Tensor Engine can count them.

With the bins laid out as a tile, a key's high digit is its bin's lane, and its low digit the column. The outer product
of the two one-hot vectors is 1 in that bin alone. So a matmul counts keys, and the Vector Engine compares each with
only ``lanes + columns`` numbers, rather than with every bin.
"""

import nki.isa as nisa
import nki.language as nl

from .operators import VECTOR
from .scratch import Scratch, Tile

MAX_BINS = 16384


class Digits:
    """Splits tiles of keys, of at most this shape, for bins that lie ``columns`` to a lane."""

    def __init__(self, shape: tuple[int, int], bins: int, columns: int, scratch: Scratch) -> None:
        self._bins, self._columns = bins, columns
        self.clipped = scratch.tile(shape)
        self._rounded = scratch.tile(shape, nl.int16)
        self.high, self.low = scratch.tile(shape, nl.float16), scratch.tile(shape, nl.float16)

    def split(self, keys: Tile) -> None:
        """A key that names no bin is clipped to -1 or to the number of bins. Rounding cannot carry one past those."""
        part, columns = (slice(keys.shape[0]), slice(keys.shape[1])), self._columns
        clipped, rounded, high = self.clipped[part], self._rounded[part], self.high[part]
        nisa.tensor_scalar(clipped, keys, nl.maximum, -1.0, op1=nl.minimum, operand1=float(self._bins), engine=VECTOR)
        # A conversion rounds to the nearest integer, which after this shift is the quotient.
        shift = 0.5 / columns - 0.5
        nisa.tensor_scalar(rounded, clipped, nl.multiply, 1 / columns, op1=nl.add, operand1=shift, engine=VECTOR)
        nisa.tensor_copy(dst=high, src=rounded, engine=VECTOR)
        nisa.scalar_tensor_tensor(self.low[part], rounded, nl.multiply, -float(columns), nl.add, clipped)


def digit_values(lanes: int, count: int, group: int, scratch: Scratch) -> Tile:
    """0 to ``count - 1`` in every lane, each ``group`` times over."""
    values = scratch.tile((lanes, count, group), nl.float16)
    nisa.iota(dst=values, pattern=[[1, count], [0, group]])
    return values


def one_hot(dst: Tile, digits: Tile, values: Tile) -> None:
    """``dst[p, i, v, j] = (digits[p, i * group + j] == v)``, where dst is ``(lanes, groups, count, group)``.

    The digits of a group stay neighbours, since the Vector Engine's fast mode needs a last axis without repeats.
    """
    lanes, groups, count, group = dst.shape
    each_digit = digits.reshape_dim(1, (groups, 1, group)).broadcast(2, count)
    each_value = values[0:lanes, 0:count].expand_dim(1).broadcast(1, groups)
    nisa.tensor_tensor(dst=dst, data1=each_digit, data2=each_value, op=nl.equal, engine=VECTOR)


def identity_matrix(size: int, dtype: str, scratch: Scratch) -> Tile:
    matrix = scratch.full((size, size), 1.0, dtype)
    nisa.affine_select(matrix, [[1, size]], -1, matrix, 0.0, nl.equal)
    return matrix
