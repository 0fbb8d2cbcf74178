"""Exchanges between the two lanes of a pair, from which the Vector Engine's reductions and scans are built."""

import nki.isa as nisa

from .copies import copy, copy_aside, scalar_helps, shuffle
from .prices import copy_ns, shuffle_ns
from .types import KEEP, QUADRANT, Tile, ceil_div, round_up


def across_bit(bit: int, takers: int, flip: int) -> list[int]:
    """The shuffle mask by which lanes with ``lane & bit == takers`` take lane ``lane ^ flip``."""
    mask = []
    for lane in range(QUADRANT):
        mask.append(lane ^ flip if lane & bit == takers else KEEP)
    return mask


def swap_partners(dst: Tile, src: Tile, bit: int) -> None:
    """Each lane takes the lane whose number differs from its own in ``bit``."""
    shuffle(dst, src, across_bit(0, 0, bit))


def half_of(count: int) -> int:
    """Even, so that both halves of a 16-bit tile start on a word."""
    return round_up(ceil_div(count, 2), 2)


def halved(count: int, times: int) -> list[int]:
    """The columns at first, and after each halving."""
    counts = [count]
    for _ in range(times):
        count = half_of(count)
        counts.append(count)
    return counts


def trade_halves(low: Tile, high: Tile, left: Tile, right: Tile, bit: int, engine: nisa.engine) -> None:
    """In each pair of lanes that differ in ``bit``, the low lane trades its right half for the high lane's left.

    Both lanes of a pair then work, on half the columns each. A second trade undoes the first.

                    left  right        low   high
        low lane     a     b            a     c
        high lane    c     d            b     d
    """
    count = min(low.shape[1], left.shape[1])
    copy_aside(low[:, 0:count], left[:, 0:count], engine)
    _trade(low, high, left, right, bit)


def trade_halves_in_place(left: Tile, high: Tile, right: Tile, bit: int) -> None:
    """The same with one copy fewer, where ``low`` can overwrite ``left``."""
    _trade(left, high, left, right, bit)


def _trade(low: Tile, high: Tile, left: Tile, right: Tile, bit: int) -> None:
    # The halves of an odd width differ. Columns that only one of them has are never used.
    count = min(high.shape[1], right.shape[1])
    copy(high[:, 0:count], right[:, 0:count])
    count = min(high.shape[1], left.shape[1])
    shuffle(high[:, 0:count], left[:, 0:count], across_bit(bit, takers=0, flip=bit))
    count = min(low.shape[1], right.shape[1])
    shuffle(low[:, 0:count], right[:, 0:count], across_bit(bit, takers=bit, flip=bit))


def trade_ns(half: int, dtype: str, in_place: bool, engine: nisa.engine) -> float:
    copies = 1 if in_place or scalar_helps(engine) else 2
    return copies * copy_ns(half, dtype) + 2 * shuffle_ns(half, dtype)
