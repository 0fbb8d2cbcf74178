"""The combine step, exchange and then operate, that carries every reduction and scan on the default engine."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..router import route_apart, straight_across
from .copies import copy, fill, shuffle
from .dtypes import FLOATS, HALF_FLOATS, INTEGERS, SIGNED, WORD_INTEGERS, signed_maximum, size_of
from .scratch import typed
from .tiles import columns
from .types import KEEP, QUADRANT, Op, Tile, ceil_div, round_up

ACCUMULATING = (nl.add, nl.multiply)
EXTREMES = (nl.maximum, nl.minimum)
BITWISE = (nl.bitwise_and, nl.bitwise_or, nl.bitwise_xor)
_HALVING_BYTES = 512  # below this a lane, the extra instructions of a halving cost more than they save


@dataclass
class Operator(nl.NKIObject):
    op: Op
    dtype: str  # of partial results
    identity: float

    def depends_on_order(self) -> bool:
        return self.op in ACCUMULATING and self.dtype in FLOATS

    def fill_identity(self, tile: Tile) -> None:
        # uint32's all-ones is beyond the compiler's integers, so it is written as int32's -1.
        fill(tile.view(nl.int32) if tile.dtype == nl.uint32 else tile, self.identity)

    def combine(self, dst: Tile, left: Tile, right: Tile) -> None:
        """With the engine left open, 32-bit integers go to GpSimd, where they are exact."""
        lanes = dst.shape[0]
        nisa.tensor_tensor(dst=dst, data1=left[0:lanes], data2=right[0:lanes], op=self.op)

    def result_dtype(self, dst: Tile) -> str:
        """Floats are rounded by the instruction that finishes them. Integers must not be converted at all."""
        return dst.dtype if dst.dtype in FLOATS else self.dtype


def make_operator(name: str, op: Any, dst_dtype: str, src_dtype: str) -> Operator:
    assert op in ACCUMULATING + EXTREMES + BITWISE, (
        f"{name}: op must be nl.add, multiply, maximum, minimum, bitwise_and, bitwise_or or bitwise_xor, got {op!r}"
    )
    assert src_dtype in FLOATS + INTEGERS, f"{name}: src must hold floats or integers, got {src_dtype}"
    assert (dst_dtype in FLOATS) == (src_dtype in FLOATS), (
        f"{name}: integers and floats do not mix, got dst {dst_dtype} and src {src_dtype}. "
        f"Convert with nisa.tensor_copy"
    )
    dtype = src_dtype
    if src_dtype in FLOATS:
        assert op not in BITWISE, f"{name}: a bitwise op needs integers, got {src_dtype}. Reinterpret with .view"
        if op in ACCUMULATING or src_dtype not in HALF_FLOATS or dst_dtype != src_dtype:
            dtype = nl.float32
    elif op in ACCUMULATING:
        assert dst_dtype in WORD_INTEGERS, (
            f"{name}: a sum or product of integers needs an int32 or uint32 dst, got {dst_dtype}"
        )
        dtype = src_dtype if src_dtype in WORD_INTEGERS else nl.int32
    else:
        assert dst_dtype == src_dtype, f"{name}: dst must have src's dtype, {src_dtype}, for this op, got {dst_dtype}"
    return operator_in(op, dtype)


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
    if op in (nl.minimum, nl.bitwise_and):  # all ones
        return -1 if dtype in SIGNED + WORD_INTEGERS else 2 * signed_maximum(dtype) + 1
    return 0


def convert(dst: Tile, src: Tile) -> None:
    """A copy into scratch that wraps between int32 and uint32, where the engines would saturate."""
    copy(dst.view(src.dtype) if dst.dtype in WORD_INTEGERS and src.dtype in WORD_INTEGERS else dst, src)


def store(dst: Tile, result: Tile) -> None:
    """The same out of scratch."""
    result = result[0 : dst.shape[0]]
    copy(dst, result.view(dst.dtype) if dst.dtype in WORD_INTEGERS and result.dtype in WORD_INTEGERS else result)


def load(words: Tile, spare: Tile, src: Tile, active: list[bool], needed: int, operator: Operator) -> Tile:
    """src in scratch, as whole quadrants. Of the first ``needed`` lanes, those absent or inactive hold the identity."""
    lanes = src.shape[0]
    values = typed(words, columns(src), operator.dtype)[0 : round_up(needed, QUADRANT)]
    if False in active:
        operator.fill_identity(values)
        if src.dtype != operator.dtype:
            converted = typed(spare, columns(src), operator.dtype)[0:lanes]
            convert(converted, src)
            src = converted
        route_apart(values[0:lanes], src, straight_across(active))
    else:
        if lanes < needed:
            operator.fill_identity(values)
        convert(values[0:lanes], src)
    return values


def combine_with(dst: Tile, values: Tile, partners: list[int], pad: bool, spare: Tile, operator: Operator) -> None:
    """``dst[i] = values[i] op values[partners[i]]``. With ``pad``, a lane whose partner is KEEP keeps its value."""
    theirs = typed(spare, values.shape[1], values.dtype)[0 : len(partners)]
    if pad:
        operator.fill_identity(theirs)
    route_apart(theirs, values, partners)
    operator.combine(dst, values, theirs)


def across_bit(bit: int, takers: int, flip: int) -> list[int]:
    """The shuffle mask by which lanes with ``lane & bit == takers`` take lane ``lane ^ flip``."""
    mask = []
    for lane in range(QUADRANT):
        mask.append(lane ^ flip if lane & bit == takers else KEEP)
    return mask


def xor_partners(lanes: int, bit: int) -> list[int]:
    partners = []
    for lane in range(lanes):
        partners.append(lane ^ bit)
    return partners


def worth_halving(count: int, dtype: str) -> bool:
    return count * size_of(dtype) >= _HALVING_BYTES


def half_of(count: int) -> int:
    """Even, so that both halves of a 16-bit tile start on a word."""
    return round_up(ceil_div(count, 2), 2)


def trade_halves(low: Tile, high: Tile, left: Tile, right: Tile, bit: int, low_is_left: bool) -> None:
    """In each pair of lanes that differ in ``bit``, the low lane trades its right half for the high lane's left.

    Both lanes of a pair then work, on half the columns each. A second trade undoes the first.

                    left  right        low   high
        low lane     a     b            a     c
        high lane    c     d            b     d
    """
    _move(high, right, [])
    _move(high, left, across_bit(bit, 0, bit))
    if not low_is_left:
        _move(low, left, [])
    _move(low, right, across_bit(bit, bit, bit))


def _move(dst: Tile, src: Tile, mask: list[int]) -> None:
    """The halves of an odd width differ; columns that only one of them has are never used."""
    count = min(dst.shape[1], src.shape[1])
    if len(mask) == 0:
        copy(dst[:, 0:count], src[:, 0:count])
    else:
        shuffle(dst[:, 0:count], src[:, 0:count], mask)
