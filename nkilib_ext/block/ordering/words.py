"""Words: each element and its index as ordinary float32 numbers, which rise with the element's rank.

No two elements have the same words, and none is an infinity, a NaN, a zero or subnormal. So ties need no care, any
engine compares words exactly, and a matmul by a one-hot matrix moves them unchanged. They hold these fields:

    key    the value as an unsigned integer that rises with its rank; both zeros have one key
    index  which settles ties
    sign   of a float, so that -0.0 comes back

A short row of 16-bit values needs one word. Otherwise there are two, and any difference between two high words is far
larger than any between low words. So a comes before b exactly if ``high(a) - high(b) < low(b) - low(a)``.
"""

import math
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...primitives.core.dtypes import WORD_INTEGERS, finite_range, size_of
from ...primitives.core.operators import Op
from ..checks import FLOATS
from ..operators import GPSIMD, are_nan
from ..scratch import Tile
from .workspace import Workspace

Words = list[Tile]  # the high word first
MAX_INDICES = 2**24
AFTER_ALL = 2.0**70  # beyond any word
HIGH_MARK, LOW_MARK = 0x40000000, 0x20000000  # exponents, which put high words above 2 and low words below 2^-31
KEY_BITS_IN_LOW, INDEX_END = 3, 25  # a low word has the last bits of a 32-bit key, above the index and the sign
_SHORT_INDEX_END = 15  # the same place in a single word
_BITS = nl.uint32


def worst(dtype: str, descending: bool) -> float:
    """The value that ranks last."""
    lowest, highest = (-math.inf, math.inf) if dtype in FLOATS else finite_range(dtype)
    return lowest if descending else highest


def replace_nan(values: Tile, descending: bool, work: Workspace) -> None:
    if values.dtype in FLOATS:
        with work.scope():
            nisa.tensor_copy_predicated(values, worst(values.dtype, descending), are_nan(values, work))


def lift_worst(dst: Tile, values: Tile, floor: float, work: Workspace, maxima: Tile | None = None) -> None:
    """Copy floats, with ``floor`` in place of NaN and -inf. Only those give NaN when +inf is added."""
    with work.scope():
        is_worst = work.scalar(values, nl.add, math.inf, nl.not_equal, math.inf, out=nl.uint16)
        command = nisa.reduce_cmd.idle if maxima is None else nisa.reduce_cmd.reset_reduce
        nisa.select_reduce(dst, is_worst, values, floor, reduce_res=maxima, reduce_cmd=command, reverse_pred=True)


@dataclass(frozen=True)
class Format:
    """How values of one dtype become words, and come back."""

    dtype: str
    descending: bool
    count: int = 2  # of words

    @classmethod
    def shortest(cls, dtype: str, descending: bool, length: int) -> "Format":
        return cls(dtype, descending, 1 if size_of(dtype) < 4 and 2 * length <= 1 << _SHORT_INDEX_END else 2)

    @property
    def key_bits(self) -> int:
        return 32 if size_of(self.dtype) == 4 else 16

    def encode(self, words: Words, values: Tile, indices: Tile, work: Workspace) -> None:
        """The values hold no NaN, and the indices are uint32."""
        high, low = words[0].view(_BITS), words[-1].view(_BITS)
        mark = LOW_MARK if self.count == 2 else 0
        with work.scope():
            if self.dtype in FLOATS:
                bits = values.view(_BITS) if self.key_bits == 32 else work.copy(values.view(nl.uint16), _BITS)
                flips = self._ones_where(values, nl.greater_equal if self.descending else nl.less, 0, work)
                work.scalar(bits, nl.right_shift, self.key_bits - 1, nl.bitwise_or, mark, out=low)
                keys = work.fused(bits, nl.bitwise_or, 1 << self.key_bits - 1, nl.bitwise_xor, flips, out=flips)
                work.fused(indices, nl.left_shift, 1, nl.bitwise_or, low, out=low)
            else:
                keys = self._integer_keys(values, work.tile(values.shape, _BITS), work)
                work.scalar(indices, nl.left_shift, 1, nl.bitwise_or, mark, out=low)
            if self.count == 1:
                work.fused(keys, nl.left_shift, _SHORT_INDEX_END, nl.bitwise_or, low, out=low)
                self._to_single(low, keys, work)
            elif self.key_bits == 16:
                work.scalar(keys, nl.bitwise_or, HIGH_MARK, out=high)
            else:
                work.scalar(keys, nl.right_shift, KEY_BITS_IN_LOW, nl.bitwise_or, HIGH_MARK, out=high)
                work.scalar(keys, nl.bitwise_and, 2**KEY_BITS_IN_LOW - 1, nl.left_shift, INDEX_END, out=keys)
                work.pair(low, nl.bitwise_or, keys, out=low)

    def decode(self, words: Words, work: Workspace) -> tuple[Tile, Tile]:
        """The values and the indices. It overwrites the words."""
        keys, low = words[0].view(_BITS), words[-1].view(_BITS)
        if self.count == 1:
            self._from_single(low, work)
            keys = work.scalar(low, nl.right_shift, _SHORT_INDEX_END, out=_BITS)
        elif self.key_bits == 16:
            work.scalar(keys, nl.bitwise_xor, HIGH_MARK, out=keys)
        else:
            last = work.scalar(low, nl.right_shift, INDEX_END, nl.bitwise_and, 2**KEY_BITS_IN_LOW - 1, out=_BITS)
            work.fused(keys, nl.left_shift, KEY_BITS_IN_LOW, nl.bitwise_or, last, out=keys)
        indices = self.indices(low, work)
        if self.dtype not in FLOATS:
            return self._integer_keys(keys, work.tile(keys.shape, self.dtype), work), indices
        sign = 1 << self.key_bits - 1
        flips = self._ones_where(work.scalar(keys, nl.bitwise_and, sign, out=_BITS), nl.equal, 0, work)
        work.pair(keys, nl.bitwise_xor, flips, out=keys)
        work.scalar(low, nl.bitwise_and, 1, nl.left_shift, self.key_bits - 1, out=flips)
        work.fused(keys, nl.bitwise_and, sign - 1, nl.bitwise_or, flips, out=keys)
        return (keys if self.key_bits == 32 else work.copy(keys, nl.uint16)).view(self.dtype), indices

    def indices(self, low: Tile, work: Workspace) -> Tile:
        field = (1 << (INDEX_END if self.count == 2 else _SHORT_INDEX_END)) - 1
        return work.scalar(low.view(_BITS), nl.bitwise_and, field, nl.right_shift, 1, out=_BITS).view(nl.int32)

    def _ones_where(self, data: Tile, op: Op, number: float, work: Workspace, bits: int = 0) -> Tile:
        """A mask as wide as a key, or of so many bits, where the comparison holds."""
        ones = -1.0 if (bits or self.key_bits) == 32 else 65535.0
        return work.scalar(data, op, float(number), nl.multiply, ones, out=nl.int32).view(_BITS)

    def _integer_keys(self, src: Tile, dst: Tile, work: Workspace) -> Tile:
        """From integers to their keys, or back. A key is the distance from the integer that ranks first."""
        first = int(worst(self.dtype, not self.descending))
        if self.dtype in WORD_INTEGERS:
            work.scalar(src.view(_BITS), nl.bitwise_xor, first % 2**32, out=dst.view(_BITS))
        elif self.descending:
            work.scalar(src, nl.multiply, -1.0, nl.add, float(first), out=dst)
        else:
            work.scalar(src, nl.subtract if dst.dtype == _BITS else nl.add, float(first), out=dst)
        return dst

    # 31 bits are more than the positive floats can hold, so the lower half of the keys become negative floats.
    # Then bit 30 is set in every word, and a subtraction brings the exponents into the middle of their range.

    def _to_single(self, word: Tile, keys: Tile, work: Workspace) -> None:
        work.pair(word, nl.bitwise_xor, self._ones_where(keys, nl.less, 2**15, work, 32), out=word)
        self._add(word, -0x30000000, work)

    def _from_single(self, word: Tile, work: Workspace) -> None:
        flips = self._ones_where(word.view(nl.float32), nl.less, 0, work, 32)
        self._add(word, 0x30000000, work)
        work.pair(word, nl.bitwise_xor, flips, out=word)

    def _add(self, word: Tile, number: int, work: Workspace) -> None:
        signed = word.view(nl.int32)
        nisa.tensor_tensor(signed, signed, work.full(word.shape, number, nl.int32), nl.add, engine=GPSIMD)
