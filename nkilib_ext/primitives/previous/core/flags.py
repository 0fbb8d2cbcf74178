"""Flags that are known only when the kernel runs, and choosing by them.

A choice is always a predicated copy and never arithmetic, so what is not chosen cannot leak: neither a NaN, nor an
infinity, nor memory that nobody has written.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from .copies import copy, fill
from .prices import WAIT, copy_ns, vector_ns
from .scratch import Scratch, typed
from .tiles import columns
from .types import Tile, ceil_div

_FLAGS_IN_A_WORD = 4
_ALL_SET = 0x01010101
MOST_FLAGS_TO_REPEAT = 128  # beyond this it pays to work on a lane's one flag, and to widen it afterwards


def take_flags(count: int, lanes: int, scratch: Scratch) -> "Flags":
    """For a route's ``take``: ``count`` flags in each lane. A count of 1 stands for all columns."""
    return Flags(scratch.take(ceil_div(count, _FLAGS_IN_A_WORD), nl.int32, lanes), count)


@dataclass
class Flags(nl.NKIObject):
    """Bytes of 0 or 1. They are moved and combined as whole words, and a lane's only flag fills its word."""

    words: Any
    count: int

    def as_bytes(self) -> Tile:
        return typed(self.words, self.count, nl.uint8)

    def set_all(self, value: bool) -> None:
        fill(self.words, _ALL_SET if value else 0)

    def set_where(self, given: Tile, comparison: Any) -> None:
        """Flag where ``given`` is ``nl.equal`` or ``nl.not_equal`` to zero, and clear any lanes beyond it."""
        lanes = given.shape[0]
        count = columns(given)
        if count == 1 and self.count > MOST_FLAGS_TO_REPEAT:
            first = Flags(self.words[:, 0:1], 1)
            first.set_where(given, comparison)
            copy(self.words[:, 1:], first.words.broadcast(1, self.words.shape[1] - 1))
            return
        if count == 1:
            count = _FLAGS_IN_A_WORD * self.words.shape[1]
            given = given.broadcast(1, count)
        if lanes < self.words.shape[0] or count % _FLAGS_IN_A_WORD != 0:
            self.set_all(False)
        nisa.tensor_scalar(dst=typed(self.words, count, nl.uint8)[0:lanes], data=given, op0=comparison, operand0=0.0)

    def intersect(self, other: "Flags") -> None:
        nisa.tensor_tensor(dst=self.words, data1=self.words, data2=other.words, op=nl.bitwise_and)

    def widen(self, column: "Flags") -> None:
        """Give every column the one flag that its lane has in ``column``."""
        copy(self.words, column.words.broadcast(1, self.words.shape[1]))

    def choose(self, dst: Tile, src: Tile) -> None:
        """The flagged elements of ``dst`` take ``src``'s, bit for bit. ``src`` must start on lane 0."""
        lanes, count = dst.shape
        nisa.tensor_copy_predicated(dst=dst, src=src[0:lanes], predicate=self.as_bytes()[0:lanes, 0:count])


def flags_ns(count: int) -> float:
    """The price of one instruction on the words of this many flags."""
    return copy_ns(count, nl.uint8)


def choose_ns(count: int) -> float:
    return vector_ns(count) + WAIT
