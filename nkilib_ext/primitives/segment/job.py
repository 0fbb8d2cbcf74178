"""What a segmented scan has to do, apart from its operands: dst, src, ``heads`` and ``initial``.

A lane is *joined* if it lies in one segment with the lane before it, in the direction of the scan. Before the first
lane stands ``initial``, which may be a tile, a number or ``None``.
"""

import functools
from dataclasses import dataclass

import nki.isa as nisa

from ..core.flags import Flags
from ..core.moves import move
from ..core.operators import Operator
from ..core.tiles import KEEP, Lanes


@dataclass(frozen=True)
class Segments:
    lanes: int
    operator: Operator
    engine: nisa.engine
    heads_are_wide: bool  # otherwise they are one column
    exclusive: bool = False
    reverse: bool = False
    to_all: bool = False  # every lane gets the result of its segment's last lane
    initial_is_tile: bool = False


@functools.cache
def lanes_before(lanes: int, reverse: bool) -> Lanes:
    """For each lane, the one before it in the direction of a scan."""
    return (*range(1, lanes), KEEP) if reverse else (KEEP, *range(lanes - 1))


def join_backwards(backwards: Flags, forwards: Flags, lanes: int, last_is_joined: bool) -> None:
    """A lane is joined to the next if the next is joined to it."""
    backwards.set_all(last_is_joined)
    move(backwards.words[0:lanes], forwards.words, lanes_before(lanes, True))
