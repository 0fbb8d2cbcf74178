"""The operators of reductions and scans: their identities, the dtype of their partial results, and their price."""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from .copies import fill
from .dtypes import FLOATS, SIGNED, WORD_INTEGERS, signed_maximum
from .prices import WAIT, combine_ns, gpsimd_ns, is_trn1, vector_ns
from .scratch import Scratch, typed
from .types import Op, Tile


def accumulates(op: Any) -> bool:
    return bool(op == nl.add or op == nl.multiply)


def is_extreme(op: Any) -> bool:
    return bool(op == nl.maximum or op == nl.minimum)


def is_bitwise(op: Any) -> bool:
    return bool(op == nl.bitwise_and or op == nl.bitwise_or or op == nl.bitwise_xor)


@dataclass
class Operator(nl.NKIObject):
    op: Op
    dtype: str  # of partial results
    identity: float
    work: Optional[list[Tile]] = None  # see ``with_scratch``

    def depends_on_order(self) -> bool:
        return accumulates(self.op) and self.dtype in FLOATS

    def has_reduce_instruction(self) -> bool:
        """``tensor_reduce`` combines in an unknown order, and its arithmetic is float32's."""
        return is_bitwise(self.op) or not (self.depends_on_order() or self.dtype in WORD_INTEGERS)

    def lacks_comparison(self) -> bool:
        """Of exact 32-bit integer arithmetic, Trn1 appears to have only sums, differences and products."""
        return is_extreme(self.op) and self.dtype in WORD_INTEGERS and is_trn1()

    def with_scratch(self, count: int, scratch: Scratch) -> "Operator":
        """For a route's ``take``: this operator, ready to combine up to ``count`` columns."""
        if not self.lacks_comparison():
            return self
        return Operator(self.op, self.dtype, self.identity, [scratch.take_words(count), scratch.take_words(count)])

    def fill_identity(self, tile: Tile) -> None:
        fill(tile, self.identity)

    def combine(self, dst: Tile, left: Tile, right: Tile) -> None:
        """``dst = left op right``, on dst's lanes. The open engine sends 32-bit integers to GpSimd, which is exact."""
        lanes = dst.shape[0]
        if self.lacks_comparison():
            self._extreme_by_subtracting(dst, left[0:lanes], right[0:lanes])
        else:
            nisa.tensor_tensor(dst=dst, data1=left[0:lanes], data2=right[0:lanes], op=self.op)

    def _extreme_by_subtracting(self, dst: Tile, left: Tile, right: Tile) -> None:
        """The sign of ``left - right`` picks the winner, and two inexact differences give that sign exactly.

        The difference in float32 has the right sign, but is zero where both numbers round alike. The difference in
        32 bits is exact there, but may wrap elsewhere. It is never 1024 times as large as a nonzero first one, so
        ``1024 * rounded + wrapped`` has the right sign everywhere.
        """
        assert self.work is not None, "this operator needs with_scratch, which is a fault in nkilib_ext"
        lanes, count = dst.shape
        rounded = typed(self.work[0], count, nl.float32)[0:lanes]
        wrapped = typed(self.work[1], count, self.dtype)[0:lanes]
        left_wins = rounded.view(self.dtype)
        nisa.tensor_tensor(dst=wrapped, data1=left, data2=right, op=nl.subtract)
        nisa.tensor_tensor(dst=rounded, data1=left, data2=right, op=nl.subtract, engine=nisa.engine.vector)
        nisa.scalar_tensor_tensor(
            dst=left_wins,
            data=rounded,
            op0=nl.multiply,
            operand0=-1024.0,
            op1=nl.less if self.op == nl.maximum else nl.greater,
            operand1=wrapped.view(nl.int32),
        )
        nisa.tensor_tensor(dst=wrapped, data1=wrapped, data2=left_wins, op=nl.multiply)
        nisa.tensor_tensor(dst=dst, data1=right, data2=wrapped, op=nl.add)

    def cost(self, count: int) -> float:
        """One ``combine``, until its result can be read."""
        if self.lacks_comparison():
            return 2 * vector_ns(2 * count) + 2 * gpsimd_ns(count) + 4 * WAIT
        if self.dtype in WORD_INTEGERS and not is_bitwise(self.op):
            return gpsimd_ns(count) + WAIT
        return combine_ns(count, self.dtype) + WAIT

    def result_dtype(self, dst_dtype: str) -> str:
        """Floats are rounded by the instruction that finishes them. Integers must not be converted at all."""
        return dst_dtype if dst_dtype in FLOATS else self.dtype


def operator_in(op: Op, dtype: str) -> Operator:
    return Operator(op, dtype, _identity(op, dtype))


def _identity(op: Op, dtype: str) -> float:
    if op == nl.multiply:
        return 1
    if op == nl.maximum:
        if dtype in FLOATS:
            return float("-inf")
        return -signed_maximum(dtype) - 1 if dtype in SIGNED else 0
    if op == nl.minimum and dtype in FLOATS:
        return float("inf")
    if op == nl.minimum and dtype in SIGNED:
        return signed_maximum(dtype)
    if op == nl.minimum or op == nl.bitwise_and:  # all ones
        return -1 if dtype in SIGNED + WORD_INTEGERS else 2 * signed_maximum(dtype) + 1
    return 0
