"""Turns "lane i takes lane j" into legal steps. Pure trace-time arithmetic: it never sees a tile.

The lanes that one quadrant of dst takes from one quadrant of src are a *part*. One instruction can move any part;
it can move several when they lie in a legal block of quadrants and agree on a mask.
"""

from dataclasses import dataclass
from typing import Optional

import nki.language as nl

from .types import KEEP, LANES, QUADRANT, legal_starts

# (quadrants, first lane in dst, first lane in src) of every block above one quadrant that an instruction can span
_WIDE_BLOCKS = ((4, 0, 0), (3, 0, 0), (2, 0, 0), (2, 64, 64), (2, 0, 64), (2, 64, 0))


@dataclass
class Step(nl.NKIObject):
    """One instruction: lanes of dst from ``dst`` on take ``sources``, which lie in the block of src at ``src``."""

    dst: int
    src: int
    sources: list[int]
    mask: Optional[list[int]]  # None for a plain copy


def plan(lanes: list[int], src_lanes: int, merge: bool, overpaint: bool) -> list[Step]:
    """Steps that give lane i of dst lane ``lanes[i]`` of src.

    With ``overpaint``, a step may spoil a lane that a later step rewrites, so the order is fixed.
    """
    pending = lanes + [KEEP] * (LANES - len(lanes))
    parts = [0] * 16  # how many lanes of each are pending
    for lane in range(len(lanes)):
        if lanes[lane] != KEEP:
            parts[_part(lane, lanes[lane])] += 1
    blocks = list(_WIDE_BLOCKS) if merge else []
    for part in range(16):
        if parts[part] > 0:
            blocks.append((1, part // 4 * QUADRANT, part % 4 * QUADRANT))

    steps = []
    for block in blocks:
        quadrants, dst, src = block
        wanted = min(quadrants, 2)  # a wide step must finish two parts, or it saves nothing
        while _open_parts(parts, quadrants, dst, src) >= wanted:
            step = _copy_step(pending, parts, quadrants, dst, src)
            if step is None:
                step = _shuffle_step(pending, block, len(lanes), src_lanes, overpaint)
            left = parts.copy()
            done = []
            for i in range(len(step.sources)):
                if step.sources[i] != KEEP and step.sources[i] == pending[dst + i]:
                    left[_part(dst + i, step.sources[i])] -= 1
                    done.append(dst + i)
            if _open_parts(parts, quadrants, dst, src) - _open_parts(left, quadrants, dst, src) < wanted:
                break
            for lane in done:
                pending[lane] = KEEP
            parts = left
            steps.append(step)
    return steps


def _part(dst_lane: int, src_lane: int) -> int:
    return dst_lane // QUADRANT * 4 + src_lane // QUADRANT


def _open_parts(parts: list[int], quadrants: int, dst: int, src: int) -> int:
    count = 0
    for offset in range(0, quadrants * QUADRANT, QUADRANT):
        if parts[_part(dst + offset, src + offset)] > 0:
            count += 1
    return count


def _copy_step(pending: list[int], parts: list[int], quadrants: int, dst: int, src: int) -> Optional[Step]:
    """The block as a copy, if its lanes are one unbroken run in which none changes place within its quadrant."""
    run = 0
    while run < quadrants * QUADRANT and pending[dst + run] == src + run:
        run += 1
    last = (quadrants - 1) * QUADRANT
    if run <= last or run - last != parts[_part(dst + last, src + last)]:
        return None
    return Step(dst, src, pending[dst : dst + run], None)


def _shuffle_step(
    pending: list[int], block: tuple[int, int, int], dst_lanes: int, src_lanes: int, overpaint: bool
) -> Step:
    """The block as a shuffle, with every entry of the mask that all of its quadrants can accept."""
    quadrants, dst, src = block
    span = quadrants * QUADRANT
    mask = [KEEP] * QUADRANT
    sources = [KEEP] * span
    for position in range(QUADRANT):
        entry = KEEP
        for offset in range(0, span, QUADRANT):
            if entry == KEEP and 0 <= pending[dst + offset + position] - src - offset < QUADRANT:
                entry = pending[dst + offset + position] - src - offset
        for offset in range(0, span, QUADRANT):
            wanted = pending[dst + offset + position]
            given = src + offset + entry
            if wanted == KEEP or (wanted != given and not (overpaint and given < src_lanes)):
                entry = KEEP
        if entry != KEEP:
            mask[position] = entry
            for offset in range(0, span, QUADRANT):
                sources[offset + position] = src + offset + entry
    return Step(dst, src, sources[0 : min(span, max(0, dst_lanes - dst))], mask)


def lane_offsets(dst_lanes: int, src_lanes: int) -> list[int]:
    """Every number of lanes by which dst may start after src."""
    offsets = []
    for dst_start in legal_starts(dst_lanes):
        for src_start in legal_starts(src_lanes):
            if dst_start - src_start not in offsets:
                offsets.append(dst_start - src_start)
    return offsets


def in_place_order(steps: list[Step], dst_lanes: int, src_lanes: int) -> Optional[list[Step]]:
    """An order, if there is one, in which no step reads what an earlier one changed, wherever dst lies on src."""
    offsets = lane_offsets(dst_lanes, src_lanes)
    ordered = []
    waiting = steps
    while len(waiting) > 0:
        blocked: list[Step] = []
        for i in range(len(waiting)):
            later = waiting[i + 1 :] if i + 1 < len(waiting) else []
            if _spoils(waiting[i], blocked + later, offsets):
                blocked.append(waiting[i])
            else:
                ordered.append(waiting[i])
        if len(blocked) == len(waiting):
            return None
        waiting = blocked
    return ordered


def _spoils(step: Step, readers: list[Step], offsets: list[int]) -> bool:
    needed = []
    for reader in readers:
        needed.extend(reader.sources)
    for offset in offsets:
        for i in range(len(step.sources)):
            place = step.dst + i + offset  # the lane of src that this lane of dst would be
            # A lane that is given its own value stays as it was.
            if step.sources[i] != KEEP and step.sources[i] != place and place in needed:
                return True
    return False
