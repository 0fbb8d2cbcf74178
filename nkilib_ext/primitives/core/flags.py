"""Flags that are known only when the kernel runs, and choosing by them.

A choice is always a predicated copy and never arithmetic, so what is not chosen cannot leak: neither a NaN, nor an
infinity, nor memory that nobody has written.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import nki.isa as nisa
import nki.language as nl

from .copies import copy, fill
from .moves import fill_lanes, straight_across
from .operators import Op
from .prices import copy_ns, fill_ns, vector_ns, wait_ns
from .routes import Route, Run
from .scratch import Scratch, typed
from .staging import Input, Need
from .tiles import Tile, ceil_div, columns

_FLAGS_IN_A_WORD = 4
MOST_FLAGS_TO_REPEAT = 128  # beyond this it pays to work on a lane's one flag, and to widen it afterwards


@dataclass(frozen=True)
class Flags:
    """Bytes whose lowest bit says whether they are zero. They are moved and combined as whole words.

    A lane's only flag fills its word.
    """

    words: Tile
    count: int

    @staticmethod
    def take(count: int, lanes: int, scratch: Scratch) -> "Flags":
        return Flags(scratch.take(ceil_div(count, _FLAGS_IN_A_WORD), nl.int32, lanes), count)

    @staticmethod
    def of_lanes(count: int, lanes: int, left_out: frozenset[int], scratch: Scratch) -> "Flags":
        """Constant flags, which are set in all lanes but those that are left out."""
        column = scratch.constant(
            _flag_lanes, 1, nl.int32, lanes, left_out, scratch.constant(fill, 1, nl.int32, lanes, 0)
        )
        return Flags(scratch.constant(_widen, ceil_div(count, _FLAGS_IN_A_WORD), nl.int32, lanes, column), count)

    def as_bytes(self) -> Tile:
        return typed(self.words, self.count, nl.uint8)

    def set_all(self, value: bool) -> None:
        fill(self.words, -1 if value else 0)

    def set_where(self, given: Tile, comparison: Op) -> None:
        """Flag where ``given`` is ``nl.equal`` or ``nl.not_equal`` to zero, and clear any lanes beyond it."""
        lanes, count = given.shape[0], columns(given)
        if count == 1 and self.count > MOST_FLAGS_TO_REPEAT:
            Flags(self.words[:, 0:1], 1).set_where(given, comparison)
            _widen(self.words[:, 1:], self.words[:, 0:1])
            return
        if count == 1:
            count = _FLAGS_IN_A_WORD * self.words.shape[1]
            given = given.broadcast(1, count)
        if lanes < self.words.shape[0] or count % _FLAGS_IN_A_WORD != 0:
            self.set_all(False)
        flags = typed(self.words, count, nl.uint8)[0:lanes]
        nisa.tensor_scalar(dst=flags, data=given, op0=comparison, operand0=0.0, engine=nisa.engine.vector)

    def intersect(self, other: "Flags") -> None:
        nisa.tensor_tensor(dst=self.words, data1=self.words, data2=other.words, op=nl.bitwise_and)

    def widen(self, column: "Flags") -> None:
        """Give every column the one flag that its lane has in ``column``."""
        _widen(self.words, column.words)

    def choose(self, dst: Tile, src: Tile) -> None:
        """The flagged elements of ``dst`` take ``src``'s, bit for bit. ``src`` must start on lane 0."""
        lanes, count = dst.shape
        nisa.tensor_copy_predicated(dst=dst, src=src[0:lanes], predicate=self.as_bytes()[0:lanes, 0:count])


def _flag_lanes(column: Tile, left_out: frozenset[int], zeros: Tile) -> None:
    fill(column, -1)
    fill_lanes(column, straight_across(column.shape[0], frozenset(range(column.shape[0])) - left_out), 0, zeros)


def _widen(words: Tile, column: Tile) -> None:
    copy(words, column.broadcast(1, words.shape[1]))


def flags_ns(count: int) -> float:
    """The price of one instruction on the words of this many flags."""
    return copy_ns(count, nl.uint8)


def choose_ns(count: int) -> float:
    return vector_ns(count) + wait_ns()


@dataclass(frozen=True)
class Masked:
    """Lets any route take a mask, as one more operand: the masked elements of an input are replaced before it runs."""

    route: Route
    index: int  # of that input
    lanes: int  # which it has, as the caller gave it
    dtype: str  # likewise
    replacement: float
    left_out: frozenset[int] = frozenset()  # the lanes to replace if the mask is None

    def _wanted(self) -> Input:
        wanted = self.route.needs()[self.index]
        assert isinstance(wanted, Input)
        return wanted

    def needs(self) -> Sequence[Need | None]:
        needs = list(self.route.needs())
        needs[self.index] = replace(self._wanted(), on_lane_zero=True, packed=False, in_words=False, private=False)
        # The mask follows its input to whichever lanes the route wants, and lets the route's padding through.
        return *needs, Input(lanes=self._wanted().lanes, pad=1)

    def cost(self, count: int) -> float:
        return self.route.cost(count) + flags_ns(count) + fill_ns(count) + choose_ns(count)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        wanted = self._wanted()
        lanes = self.lanes if wanted.lanes is None else len(wanted.lanes)
        run_route = self.route.prepare(count, scratch)
        flags = (
            Flags.of_lanes(count, lanes, self.left_out, scratch) if self.left_out else Flags.take(count, lanes, scratch)
        )
        kept = scratch.take(count, wanted.dtype or self.dtype, lanes)
        is_ready = False  # a mask of whole lanes is the same for every piece, and so are the elements that it replaces

        def run(*given: Tile) -> None:
            nonlocal is_ready
            *tiles, mask = given
            if not is_ready and not self.left_out:
                flags.set_where(mask, nl.not_equal)
            if not is_ready or wanted.private:
                fill(kept, self.replacement)
            is_ready = bool(self.left_out) or columns(mask) < count
            flags.choose(kept, tiles[self.index])
            tiles[self.index] = kept
            run_route(*tiles)

        return run
