"""Turns "lane i takes lane j" into legal instructions. It is arithmetic at trace time, and never sees a tile.

The lanes that one quadrant of dst takes from one quadrant of src are a *part*. One instruction can move any part;
it can move several when they lie in a legal block of quadrants and agree on a mask.
"""

import functools
from collections import Counter
from typing import NamedTuple

from ...chips import LANES, QUADRANT
from .tiles import KEEP, Lanes, legal_starts


class Step(NamedTuple):
    """One instruction: lanes of dst from ``dst`` on take ``sources``, which lie in the block of src at ``src``."""

    dst: int
    src: int
    sources: Lanes
    mask: Lanes | None  # None for a plain copy


Steps = tuple[Step, ...]
_Parts = Counter[tuple[int, int]]  # how many lanes are pending, by the first lanes of their quadrants in dst and src


class _Block(NamedTuple):
    """Neighbouring quadrants that one instruction can span, and their first lane in each tile."""

    quadrants: int
    dst: int
    src: int

    def offsets(self) -> range:
        return range(0, self.quadrants * QUADRANT, QUADRANT)

    def open_parts(self, parts: _Parts) -> int:
        return sum(parts[self.dst + offset, self.src + offset] > 0 for offset in self.offsets())


_WIDE_BLOCKS = [_Block(*each) for each in ((4, 0, 0), (3, 0, 0), (2, 0, 0), (2, 64, 64), (2, 0, 64), (2, 64, 0))]


@functools.lru_cache(maxsize=4096)
def plan_steps(lanes: Lanes, src_lanes: int, merge: bool = True, overwrite: bool = True) -> Steps:
    """Steps that give lane i of dst lane ``lanes[i]`` of src.

    With ``merge``, a step may span several quadrants. With ``overwrite``, it may spoil a lane that a later step
    rewrites, so the order is fixed.
    """
    pending = [*lanes, *[KEEP] * (LANES - len(lanes))]
    parts = Counter(_part(lane, source) for lane, source in enumerate(lanes) if source != KEEP)
    steps = []
    for block in (_WIDE_BLOCKS if merge else []) + [_Block(1, *part) for part in sorted(parts)]:
        wanted = min(block.quadrants, 2)  # a wide step must finish two parts, or it saves nothing
        while block.open_parts(parts) >= wanted:
            step = _as_copy(pending, parts, block) or _as_shuffle(pending, block, len(lanes), src_lanes, overwrite)
            served = [lane for lane, source in enumerate(step.sources, step.dst) if KEEP != source == pending[lane]]
            left = parts - Counter(_part(lane, pending[lane]) for lane in served)
            if block.open_parts(parts) - block.open_parts(left) < wanted:
                break
            for lane in served:
                pending[lane] = KEEP
            parts = left
            steps.append(step)
    return tuple(steps)


def _part(dst_lane: int, src_lane: int) -> tuple[int, int]:
    return dst_lane - dst_lane % QUADRANT, src_lane - src_lane % QUADRANT


def _as_copy(pending: list[int], parts: _Parts, block: _Block) -> Step | None:
    """The block as a copy, if its lanes are one unbroken run in which none changes place within its quadrant."""
    span = block.quadrants * QUADRANT
    run = next((lane for lane in range(span) if pending[block.dst + lane] != block.src + lane), span)
    # The run must reach the last quadrant, and leave nothing of that part pending.
    last = span - QUADRANT
    if run <= last or run - last != parts[block.dst + last, block.src + last]:
        return None
    return Step(block.dst, block.src, tuple(pending[block.dst : block.dst + run]), mask=None)


def _as_shuffle(pending: list[int], block: _Block, dst_lanes: int, src_lanes: int, overwrite: bool) -> Step:
    """The block as a shuffle, with every entry of the mask that all of its quadrants can accept."""

    def entry_for(position: int) -> int:
        # The first quadrant that wants a lane of its own part proposes the entry, and any quadrant may refuse it.
        wishes = [(pending[block.dst + offset + position], block.src + offset) for offset in block.offsets()]
        entry = next((wanted - first for wanted, first in wishes if 0 <= wanted - first < QUADRANT), KEEP)
        for wanted, first in wishes:
            if wanted == KEEP or (wanted != first + entry and not (overwrite and first + entry < src_lanes)):
                return KEEP
        return entry

    mask = tuple(map(entry_for, range(QUADRANT)))
    sources = [KEEP if entry == KEEP else block.src + offset + entry for offset in block.offsets() for entry in mask]
    return Step(block.dst, block.src, tuple(sources[0 : max(0, dst_lanes - block.dst)]), mask)


def lane_offsets(dst_lanes: int, src_lanes: int) -> set[int]:
    """Every number of lanes by which dst may start after src."""
    return {dst - src for dst in legal_starts(dst_lanes) for src in legal_starts(src_lanes)}


def in_place_order(steps: Steps, dst_lanes: int, src_lanes: int) -> Steps | None:
    """An order, if there is one, in which no step reads what an earlier one changed, wherever dst lies on src."""
    offsets = lane_offsets(dst_lanes, src_lanes)

    def changed(step: Step) -> set[int]:
        """The lanes of src that it may write. One that is given its own value stays as it was."""
        moves = [(lane, source) for lane, source in enumerate(step.sources, step.dst) if source != KEEP]
        return {lane + offset for lane, source in moves for offset in offsets if source != lane + offset}

    waiting = {step: changed(step) for step in steps}
    ordered = []
    while waiting:
        for step, lanes in waiting.items():
            if all(lanes.isdisjoint(other.sources) for other in waiting if other is not step):
                break
        else:
            return None
        ordered.append(step)
        del waiting[step]
    return tuple(ordered)
