"""Filling a tile with copies of its first 32 or 64 lanes, which is cheaper than shuffling into every quadrant."""

from collections.abc import Callable

import nki.isa as nisa

from .copies import copy_all, copy_all_ns, copy_aside, copy_together, copy_together_ns, scalar_helps
from .prices import FEWEST_TO_PACK, per_chip, scalar_copy_ns, shuffle_ns, wait_ns
from .tiles import Tile, columns, spans


def _doublings(lanes: int, filled: int) -> list[int]:
    """The lanes that are filled before each copy, if every copy doubles them."""
    return [first for first in (filled, 2 * filled) if first < lanes]


@per_chip
def _repeating(lanes: int, filled: int, count: int, dtype: str, engine: nisa.engine) -> tuple[float, bool]:
    """The price, and whether to double. Few columns are copied to all quadrants at once, which waits only once."""
    doubling = len(_doublings(lanes, filled)) * (wait_ns() + copy_together_ns(count, dtype, engine))
    if 2 * filled >= lanes:
        return doubling, True
    return min((doubling, True), (wait_ns() + copy_all_ns((lanes - 1) // filled, count, dtype, engine), False))


def repeat_ns(lanes: int, filled: int, count: int, dtype: str, engine: nisa.engine) -> float:
    return _repeating(lanes, filled, count, dtype, engine)[0]


def repeat(tile: Tile, filled: int, engine: nisa.engine = nisa.engine.vector) -> None:
    """Copy the tile's first ``filled`` lanes down the rest of it."""
    lanes = tile.shape[0]
    if filled >= lanes:
        return
    if _repeating(lanes, filled, columns(tile), tile.dtype, engine)[1]:
        for first in _doublings(lanes, filled):
            copy_together(*_doubled(tile, first), engine)
    else:
        copy_all([(tile[span], tile[0 : span.stop - span.start]) for span in spans(lanes, filled)[1:]], engine)


def _doubled(tile: Tile, filled: int) -> tuple[Tile, Tile]:
    size = min(filled, tile.shape[0] - filled)
    return tile[filled : filled + size], tile[0:size]


@per_chip
def shuffle_and_repeat_ns(
    shuffles: int, lanes: int, filled: int, count: int, dtype: str, engine: nisa.engine
) -> tuple[float, int]:
    """The price of ``shuffle_and_repeat``, and the columns that it hands over."""

    def vector_ns(right: int, helper: nisa.engine = nisa.engine.vector) -> float:
        return shuffles * shuffle_ns(right, dtype) + repeat_ns(lanes, filled, right, dtype, helper)

    def scalar_ns(left: int) -> float:
        return len(_doublings(lanes, filled)) * (wait_ns() + scalar_copy_ns(left, dtype))

    in_turn = vector_ns(count, engine), 0
    if filled >= lanes or not scalar_helps(engine):
        return in_turn
    # Both times are linear in the columns, so two points tell where they meet.
    lead, lag = vector_ns(count) - scalar_ns(0), scalar_ns(count) - vector_ns(0)
    left = int(count * lead / (lead + lag)) // 4 * 4 if lead > 0 and lag > 0 else 0
    if min(left, count - left) <= FEWEST_TO_PACK:
        return in_turn
    return min(in_turn, (shuffles * shuffle_ns(left, dtype) + max(scalar_ns(left), vector_ns(count - left)), left))


def shuffle_and_repeat(
    dst: Tile, src: Tile, write: Callable[[Tile, Tile], None], shuffles: int, filled: int, engine: nisa.engine
) -> None:
    """Let ``write(dst, src)`` fill dst's first ``filled`` lanes, by so many shuffles, and repeat those.

    Only the Vector Engine can shuffle. So on a wide tile it does some columns first, and hands those over to the
    Scalar Engine to repeat while it sees to the others:

        Vector  | shuffle, left | shuffle, right | repeat, right |
        Scalar                  | repeat, left                   |
    """
    left = shuffle_and_repeat_ns(shuffles, dst.shape[0], filled, columns(dst), dst.dtype, engine)[1]
    if left > 0 and len(dst.shape) == len(src.shape) == 2:
        write(dst[:, 0:left], src[:, 0:left])
        for first in _doublings(dst.shape[0], filled):
            copy_aside(*_doubled(dst[:, 0:left], first), engine)
        dst, src, engine = dst[:, left:], src[:, left:], nisa.engine.vector
    write(dst, src)
    repeat(dst, filled, engine)
