"""Exchanges between the two lanes of a pair, from which the Vector Engine's reductions and scans are built."""

import nki.isa as nisa

from .copies import copy, copy_aside, scalar_helps, shuffle
from .dtypes import size_of
from .prices import copy_ns, shuffle_ns
from .types import KEEP, QUADRANT, Tile, ceil_div, round_up


def across_bit(bit: int, takers: int, flip: int) -> list[int]:
    """The shuffle mask by which lanes with ``lane & bit == takers`` take lane ``lane ^ flip``. With no bit, all do."""
    mask = []
    for lane in range(QUADRANT):
        mask.append(lane ^ flip if lane & bit == takers else KEEP)
    return mask


def swap_partners(dst: Tile, src: Tile, bit: int) -> None:
    """Each lane takes the lane whose number differs from its own in ``bit``."""
    shuffle(dst, src, across_bit(bit=0, takers=0, flip=bit))


def can_halve(count: int, times: int) -> bool:
    """Whether so many halvings leave enough columns to be worth pricing."""
    return times == 0 or count >= 16 << times


def halved(count: int, times: int, dtype: str) -> list[int]:
    """The columns at first, and after each halving. Both halves start on a word, even of 16-bit floats."""
    counts = [count]
    for _ in range(times):
        count = round_up(ceil_div(count, 2), 4 if size_of(dtype) == 1 else 2)
        counts.append(count)
    return counts


def trade_halves(low: Tile, high: Tile, left: Tile, right: Tile, bit: int, engine: nisa.engine) -> None:
    """In each pair of lanes that differ in ``bit``, the low lane trades its right half for the high lane's left.

    Both lanes of a pair then work, on half the columns each. A second trade undoes the first.

                    left  right        low   high
        low lane     a     b            a     c
        high lane    c     d            b     d
    """
    _gather_high(high, left, right, bit)
    low_columns, left_columns = _shared_columns(low, left)
    copy_aside(low_columns, left_columns, engine)
    _send_right(low, right, bit)


def trade_halves_in_place(left: Tile, high: Tile, right: Tile, bit: int) -> None:
    """The same with one copy fewer, where ``low`` can overwrite ``left``."""
    _gather_high(high, left, right, bit)
    _send_right(left, right, bit)


def _gather_high(high: Tile, left: Tile, right: Tile, bit: int) -> None:
    dst, src = _shared_columns(high, right)
    copy(dst, src)
    dst, src = _shared_columns(high, left)
    shuffle(dst, src, across_bit(bit, takers=0, flip=bit))


def _send_right(low: Tile, right: Tile, bit: int) -> None:
    dst, src = _shared_columns(low, right)
    shuffle(dst, src, across_bit(bit, takers=bit, flip=bit))


def _shared_columns(dst: Tile, src: Tile) -> tuple[Tile, Tile]:
    """The halves of an odd width differ. Columns that only one of them has are never used."""
    count = min(dst.shape[1], src.shape[1])
    return dst[:, 0:count], src[:, 0:count]


def trade_ns(half: int, dtype: str, in_place: bool, engine: nisa.engine) -> float:
    copies = 1 if in_place or scalar_helps(engine) else 2
    return copies * copy_ns(half, dtype) + 2 * shuffle_ns(half, dtype)
