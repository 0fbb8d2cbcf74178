"""Exchanges between the two lanes of a pair, from which the Vector Engine's reductions and scans are built."""

import functools

import nki.isa as nisa

from ...chips import QUADRANT
from .copies import copy, copy_aside, scalar_helps, shuffle
from .dtypes import size_of
from .prices import copy_ns, shuffle_ns
from .tiles import KEEP, Lanes, Tile, ceil_div, round_up


@functools.cache
def across_bit(bit: int, takers: int, flip: int) -> Lanes:
    """The shuffle mask by which lanes with ``lane & bit == takers`` take lane ``lane ^ flip``. With no bit, all do."""
    return tuple(lane ^ flip if lane & bit == takers else KEEP for lane in range(QUADRANT))


def swap_partners(dst: Tile, src: Tile, bit: int) -> None:
    """Each lane takes the lane whose number differs from its own in ``bit``."""
    shuffle(dst, src, across_bit(0, 0, bit))


def can_halve(count: int, times: int) -> bool:
    """Whether so many halvings leave enough columns to be worth pricing."""
    return times == 0 or count >= 16 << times


@functools.lru_cache(maxsize=1024)
def halved(count: int, times: int, dtype: str) -> tuple[int, ...]:
    """The columns at first, and after each halving. Both halves start on a word, even of 16-bit floats."""
    if times == 0:
        return (count,)
    return count, *halved(round_up(ceil_div(count, 2), 4 if size_of(dtype) == 1 else 2), times - 1, dtype)


def trade_halves(low: Tile, high: Tile, left: Tile, right: Tile, bit: int, engine: nisa.engine) -> None:
    """In each pair of lanes that differ in ``bit``, the low lane trades its right half for the high lane's left.

    Both lanes of a pair then work, on half the columns each. A second trade undoes the first. ``low`` may be ``left``,
    which saves a copy.

                    left  right        low   high
        low lane     a     b            a     c
        high lane    c     d            b     d
    """
    # The second half of an odd width is narrower. Columns that only one tile of a pair has are never used.
    upper = slice(min(high.shape[1], right.shape[1]))
    copy(high[:, upper], right[:, upper])
    shuffle(high, left[:, 0 : high.shape[1]], across_bit(bit, 0, bit))
    if low is not left:
        copy_aside(low, left, engine)
    shuffle(low[:, 0 : right.shape[1]], right, across_bit(bit, bit, bit))


def trade_ns(half: int, dtype: str, in_place: bool, engine: nisa.engine) -> float:
    copies = 1 if in_place or scalar_helps(engine) else 2
    return copies * copy_ns(half, dtype) + 2 * shuffle_ns(half, dtype)
