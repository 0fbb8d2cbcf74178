"""Moves across lanes that need no scratch, because no lane that is written can be one that is still needed."""

from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from .copies import (
    copy,
    copy_all,
    copy_aside,
    doublings,
    fill,
    in_whole_words,
    repeat,
    repeat_ns,
    scalar_helps,
    shuffle,
    travels_singly,
)
from .planner import Step, plan
from .prices import FEWEST_TO_REPACK, WAIT, copy_ns, is_trn1, scalar_copy_ns, shuffle_ns
from .tiles import MAX_COUNT, columns, flattened, pieces
from .types import KEEP, QUADRANT, Tile, round_up


def move(dst: Tile, src: Tile, lanes: list[int], engine: nisa.engine = nisa.engine.vector) -> None:
    """``dst[i] = src[lanes[i]]``, and ``KEEP`` leaves a lane alone. For tiles that may overlap, see ``router``."""
    count = columns(src)
    dtype = priced_dtype(dst, src)
    engine = copying_engine(dst, src, engine)
    best = DirectMove(plan_move(lanes, src.shape[0]), len(lanes), len(lanes), dtype, engine)
    for period in periods(lanes):
        other = DirectMove(plan_move(lanes[0:period], src.shape[0]), period, len(lanes), dtype, engine)
        if other.cost(count) < best.cost(count):
            best = other
    best.run(dst, src)


def priced_dtype(dst: Tile, src: Tile) -> str:
    """The dtype whose prices hold for a move. On Trn1 an element that travels singly costs as much as a word."""
    dtype: str = nl.int32 if is_trn1() and travels_singly(dst, src) else src.dtype
    return dtype


def copying_engine(dst: Tile, src: Tile, engine: nisa.engine) -> nisa.engine:
    """The caller's choice, or the Vector Engine alone where the Scalar Engine would be too slow to help."""
    return nisa.engine.vector if travels_singly(dst, src) else engine


@dataclass
class DirectMove(nl.NKIObject):
    """Steps that fill the first lanes of dst, and then copies that repeat those lanes down the rest of it.

    Only the Vector Engine can shuffle. So on a wide tile it does the steps for some columns first, and hands those
    over to the Scalar Engine to repeat while it sees to the others:

        Vector  | steps, left | steps, right | repeat, right |
        Scalar                | repeat, left                 |
    """

    steps: list[Step]
    filled: int  # the lanes that the steps cover
    lanes: int
    dtype: str  # a priced_dtype
    engine: nisa.engine

    def cost(self, count: int) -> float:
        left = self._handed_over(count)
        return self._in_turn_ns(count) if left == 0 else self._side_by_side_ns(left, count - left)

    def run(self, dst: Tile, src: Tile) -> None:
        dst = flattened(dst)[0 : self.lanes]
        src = flattened(src)
        left = self._handed_over(columns(src)) if len(dst.shape) == 2 and len(src.shape) == 2 else 0
        if left == 0:
            issue(dst, src, self.steps)
            repeat(dst, self.filled, self.engine)
            return
        issue(dst[:, 0:left], src[:, 0:left], self.steps)
        for filled in doublings(self.lanes, self.filled):
            size = min(filled, self.lanes - filled)
            copy_aside(dst[filled : filled + size, 0:left], dst[0:size, 0:left], self.engine)
        issue(dst[:, left:], src[:, left:], self.steps)
        repeat(dst[:, left:], self.filled)

    def _handed_over(self, count: int) -> int:
        """The columns with which both engines finish together, or 0 if handing any over does not pay."""
        if self.filled == self.lanes or not scalar_helps(self.engine):
            return 0
        # Both times are linear in the columns, so two points tell where they meet.
        lead_with_none = self._vector_ns(count) - self._scalar_ns(0)
        lag_with_all = self._scalar_ns(count) - self._vector_ns(0)
        left = in_whole_words(count * lead_with_none / (lead_with_none + lag_with_all))
        if min(left, count - left) <= FEWEST_TO_REPACK:
            return 0
        return left if self._side_by_side_ns(left, count - left) < self._in_turn_ns(count) else 0

    def _in_turn_ns(self, count: int) -> float:
        repeating = repeat_ns(self.lanes, self.filled, count, self.dtype, self.engine)
        return steps_ns(self.steps, count, self.dtype) + repeating

    def _side_by_side_ns(self, left: int, right: int) -> float:
        return steps_ns(self.steps, left, self.dtype) + max(self._scalar_ns(left), self._vector_ns(right))

    def _scalar_ns(self, left: int) -> float:
        return len(doublings(self.lanes, self.filled)) * (WAIT + scalar_copy_ns(left, self.dtype))

    def _vector_ns(self, right: int) -> float:
        repeating = repeat_ns(self.lanes, self.filled, right, self.dtype, nisa.engine.vector)
        return steps_ns(self.steps, right, self.dtype) + repeating


def plan_move(lanes: list[int], src_lanes: int) -> list[Step]:
    """The steps of such a move, for a route that wants to price them before it issues them."""
    return plan(lanes, src_lanes, merge=True, overpaint=True)


def periods(lanes: list[int]) -> list[int]:
    """If the lanes repeat every 32 or 64, copying within dst can beat shuffling again from src."""
    found = []
    for period in (QUADRANT, 2 * QUADRANT):
        if period < len(lanes) and KEEP not in lanes and lanes[period:] == lanes[0 : len(lanes) - period]:
            found.append(period)
    return found


def steps_ns(steps: list[Step], count: int, dtype: str) -> float:
    total = 0.0
    for step in steps:
        total += copy_ns(count, dtype) if step.mask is None else shuffle_ns(count, dtype)
    return total


def issue(dst: Tile, src: Tile, steps: list[Step]) -> None:
    dst = flattened(dst)
    src = flattened(src)
    for step in steps:
        count = len(step.sources)
        if step.mask is None:
            copy(dst[step.dst : step.dst + count], src[step.src : step.src + count])
        else:
            end = min(step.src + round_up(count, QUADRANT), src.shape[0])
            shuffle(dst[step.dst : step.dst + count], src[step.src : end], step.mask)


def issue_from_scratch(dst: Tile, scratch: Tile, steps: list[Step], engine: nisa.engine) -> None:
    """As ``issue``. Copies out of scratch cannot disturb each other, so the Scalar Engine may take some."""
    dst = flattened(dst)
    dsts = []
    srcs = []
    for step in steps:
        if step.mask is None:
            dsts.append(dst[step.dst : step.dst + len(step.sources)])
            srcs.append(scratch[step.src : step.src + len(step.sources)])
    if len(dsts) == len(steps) and nl.is_sbuf(dst.buffer):
        copy_all(dsts, srcs, engine)
    else:
        issue(dst, scratch, steps)


def straight_across(flags: list[bool]) -> list[int]:
    """The lane list that moves the flagged lanes straight across."""
    lanes = []
    for lane in range(len(flags)):
        lanes.append(lane if flags[lane] else KEEP)
    return lanes


def fill_lanes(dst: Tile, flags: list[bool], value: float, column: Tile) -> None:
    """Write a number into the flagged lanes, by way of ``column``: one element of scratch, in dst's dtype."""
    fill(column, value)
    for piece in pieces([dst], MAX_COUNT):
        target = piece[0]
        move(target, column.broadcast(1, columns(target)), straight_across(flags))
