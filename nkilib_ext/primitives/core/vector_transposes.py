"""Turning a tile's columns into rows on the Vector Engine, 32 x 32 at a time, and back. It keeps every bit.

*Rows* are a ``(height, blocks, n)`` tile: column ``height * b + i`` of a tile of n lanes lies in ``rows[i, b]``.
From Trn2 on, a transpose follows the last one sooner if both join the same two quadrants. So low rows are quicker to
make, and tall ones to work on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import nki.isa as nisa

from ...chips import LANES, QUADRANT
from ...prices import Kind
from .copies import copy_aside, scalar_helps
from .moves import move, move_ns
from .prices import copy_ns, quadrant_change_ns, scalar_copy_ns, transposes_ns, wait_ns
from .repeats import repeat, repeat_ns
from .scratch import Scratch
from .tiles import Tile, ceil_div, first_lane, spans

HEIGHTS = (QUADRANT, 2 * QUADRANT, LANES)
_MOST_TO_STACK = 512  # columns, for tall rows; beyond this the changes of quadrant matter less than the scratch


def transpose_square(dst: Tile, src: Tile) -> None:
    """A src that repeats its elements must be a whole square of 32 x 32."""
    nisa.nc_transpose(dst=dst, data=src, engine=nisa.engine.vector)


@dataclass(frozen=True)
class VectorTransposes:
    """For tiles of so many lanes."""

    lanes: int
    dtype: str
    engine: nisa.engine
    height: int = QUADRANT
    only_to_rows: bool = False  # if so, stacks can pay for tall rows too

    def stacks(self, count: int) -> bool:
        """Whether the tile's later quadrants are copied side by side into the first, so that all transposes join it."""
        if self.height > QUADRANT:
            may = self.only_to_rows and scalar_helps(self.engine) and count <= _MOST_TO_STACK
            return may and self._stall_ns(count) < self._changes_ns(count) - self._changes_ns(count, QUADRANT)
        copying = 0 if scalar_helps(self.engine) else copy_ns(count, self.dtype)
        return self.lanes > 2 * QUADRANT and copying < quadrant_change_ns()

    def _changes_ns(self, count: int, lanes: int | None = None) -> float:
        pairs = ceil_div(lanes or self.lanes, QUADRANT) * ceil_div(min(count, self.height), QUADRANT)
        return (pairs - 1) * quadrant_change_ns()

    def _stall_ns(self, count: int) -> float:
        """How long the transposes into the first quadrant of tall rows wait for the last stack."""
        stacks = ceil_div(self.lanes, QUADRANT) - 1
        ready = stacks * scalar_copy_ns(count, self.dtype) + wait_ns()
        return max(0, ready - transposes_ns(stacks * ceil_div(count, self.height)))

    def cost(self, count: int) -> float:
        """One way, until the result can be read."""
        quadrants = ceil_div(self.lanes, QUADRANT)
        squares = quadrants * ceil_div(count, QUADRANT)
        changes = self._changes_ns(count)
        if self.stacks(count) and self.height > QUADRANT:
            changes = self._changes_ns(count, QUADRANT) + self._stall_ns(count)
        elif self.stacks(count):
            changes = 0 if scalar_helps(self.engine) else (quadrants - 1) * copy_ns(count, self.dtype)
        return transposes_ns(squares) + changes + wait_ns(Kind.TRANSPOSE)

    def prepare(
        self, count: int, scratch: Scratch
    ) -> tuple[Callable[[Tile, Tile], None], Callable[[Tile, Tile], None]]:
        """The functions ``to_rows(rows, src)`` and ``from_rows(dst, rows)``."""
        quadrants = spans(self.lanes, QUADRANT)
        stacked = range(1, len(quadrants) if self.stacks(count) else 1)
        stacks = {index: scratch.take(count, self.dtype, len(range(self.lanes)[quadrants[index]])) for index in stacked}

        def to_rows(rows: Tile, src: Tile) -> None:
            for index, stack in stacks.items():
                copy_aside(stack, src[quadrants[index]], self.engine)
            squares = [
                square
                for index, lanes in enumerate(quadrants)
                for square in self._squares(stacks[index] if index in stacks else src[lanes], rows, lanes)
            ]
            if stacks and self.height > QUADRANT:
                squares.sort(key=lambda square: first_lane(square[1]))
            for in_tile, in_rows in squares:
                transpose_square(in_rows, in_tile)

        def from_rows(dst: Tile, rows: Tile) -> None:
            # The first quadrant comes last, because it needs no copy.
            for index, lanes in reversed(list(enumerate(quadrants))):
                for in_tile, in_rows in self._squares(stacks[index] if index in stacks else dst[lanes], rows, lanes):
                    transpose_square(in_tile, in_rows)
            # The Vector Engine has no transposes left by the last copy, so it takes that one itself.
            for index, stack in reversed(stacks.items()):
                copy_aside(dst[quadrants[index]], stack, self.engine if index > 1 else nisa.engine.vector)

        return to_rows, from_rows

    def from_rows_together(self, pairs: Sequence[tuple[Tile, Tile]]) -> None:
        """For pairs ``(dst, rows)`` of one shape, without stacks. They share each change of quadrants."""
        for lanes in spans(self.lanes, QUADRANT):
            for squares in zip(*[self._squares(dst[lanes], rows, lanes) for dst, rows in pairs], strict=True):
                for in_tile, in_rows in squares:
                    transpose_square(in_tile, in_rows)

    def _squares(self, quadrant: Tile, rows: Tile, lanes: slice) -> list[tuple[Tile, Tile]]:
        """Each square of one quadrant, and its place in the rows. Those that join the same quadrants come together."""
        count, height = quadrant.shape[1], self.height
        return [
            (quadrant[:, first:end], rows[top : top + end - first, first // height, lanes])
            for top in range(0, min(count, height), QUADRANT)
            for first in range(top, count, height)
            for end in [min(first + QUADRANT, count)]
        ]


def replicate_column(dst: Tile, column: Tile, engine: nisa.engine, may_repeat: bool = True) -> None:
    """Give every lane of dst the column as its row, without scratch.

    Transposing a column that repeats also broadcasts it, but only in whole squares. What is left over is transposed
    into lane 0, and shuffled from there. Without ``may_repeat`` all of it is, which rests on no assumption.
    """
    lanes, count = dst.shape
    first_quadrant = dst[0 : min(lanes, QUADRANT)]
    whole = _in_whole_squares(lanes, count) if may_repeat else 0
    for span in spans(count, QUADRANT):
        if span.start < whole:
            transpose_square(first_quadrant[:, span], column[span].broadcast(1, QUADRANT))
        else:
            transpose_square(dst[0:1, span], column[span])
    if whole < count and lanes > 1:
        move(first_quadrant[:, whole:], dst[0:1, whole:], (0,) * first_quadrant.shape[0])
    repeat(dst, QUADRANT, engine)


def _in_whole_squares(lanes: int, count: int) -> int:
    return count - count % QUADRANT if lanes >= QUADRANT else 0


def replicate_column_ns(lanes: int, count: int, dtype: str, engine: nisa.engine) -> float:
    """Without ``may_repeat``."""
    shuffling = move_ns((0,) * min(lanes, QUADRANT), 1, count, dtype)
    return ceil_div(count, QUADRANT) * transposes_ns(1) + shuffling + repeat_ns(lanes, QUADRANT, count, dtype, engine)
