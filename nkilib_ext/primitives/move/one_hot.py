"""A fixed move on the Tensor Engine, as a product with a matrix that has a single 1 for each lane of dst.

The data travels as whole numbers of at most 16 bits. Zero times those is zero, so every bit arrives, of any dtype.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, fill, number_lanes
from ..core.dtypes import size_of
from ..core.flags import Flags
from ..core.matmul import BANK_COLUMNS, matmul_ns, prepare_multiply
from ..core.routes import Run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tiles import KEEP, Lanes, Tile, ceil_div, split

ONE_HOT_BYTES = (BANK_COLUMNS, 2 * BANK_COLUMNS)  # of a lane that fill a bank: for 8-bit dtypes, and for larger ones
_LANE_BITS = 7
_LANES_IN_A_FILL = 4


@dataclass(frozen=True)
class OneHotMatmul:
    """A ``KEEP`` lane is left out by a predicated copy."""

    lanes: Lanes
    src_lanes: int
    dtype: str

    def _numbers(self, count: int) -> tuple[int, str, str]:
        """How many numbers a lane has, their dtype, and a float dtype that holds them."""
        if size_of(self.dtype) == 1:
            return count, nl.uint8, nl.bfloat16
        return count * size_of(self.dtype) // 2, nl.uint16, nl.float32

    def needs(self) -> Sequence[Need]:
        return Output(packed=True, partly=KEEP in self.lanes), Input(packed=True)

    def cost(self, count: int) -> float:
        numbers, _, floats = self._numbers(count)
        return matmul_ns(numbers, floats)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        numbers, whole, floats = self._numbers(count)
        lanes, kept = len(self.lanes), frozenset(lane for lane, source in enumerate(self.lanes) if source == KEEP)
        own = scratch.constant(number_lanes, 1, nl.float32, self.src_lanes)
        fills = ceil_div(lanes, _LANES_IN_A_FILL)
        packed = scratch.constant(_pack, fills, nl.int32, self.src_lanes, self.lanes)
        sources = scratch.constant(_unpack, fills * _LANES_IN_A_FILL, nl.int32, self.src_lanes, packed)
        matrix = scratch.constant(_compare, lanes, floats, self.src_lanes, sources, own)
        multiply = prepare_multiply(scratch, vector_is_free=False)
        values = scratch.take(numbers, floats, self.src_lanes)
        choice = (Flags.of_lanes(count, lanes, kept, scratch), scratch.take(count, self.dtype, lanes)) if kept else None

        def run(dst: Tile, src: Tile) -> None:
            copy(values, src.view(whole))
            multiply((choice[1] if choice else dst).view(whole), [(matrix, values)])
            if choice:
                choice[0].choose(dst, choice[1])

        return run


def _pack(words: Tile, lanes: Lanes) -> None:
    """Give every lane the list, a few entries to a fill."""
    for word in range(words.shape[1]):
        entries = lanes[word * _LANES_IN_A_FILL : (word + 1) * _LANES_IN_A_FILL]
        value = sum(source << _LANE_BITS * place for place, source in enumerate(entries) if source != KEEP)
        fill(words[:, word : word + 1], value)


def _unpack(sources: Tile, words: Tile) -> None:
    for place in range(_LANES_IN_A_FILL):
        nisa.tensor_scalar(
            dst=split(sources, _LANES_IN_A_FILL)[:, :, place],
            data=words,
            op0=nl.right_shift,
            operand0=_LANE_BITS * place,
            op1=nl.bitwise_and,
            operand1=2**_LANE_BITS - 1,
            engine=nisa.engine.vector,
        )


def _compare(matrix: Tile, sources: Tile, own: Tile) -> None:
    """Every lane compares its own number with the list of sources."""
    data = sources[:, 0 : matrix.shape[1]]
    nisa.tensor_scalar(dst=matrix, data=data, op0=nl.equal, operand0=own, engine=nisa.engine.vector)
