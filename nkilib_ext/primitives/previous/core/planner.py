"""Turns "lane i takes lane j" into legal steps. Pure trace-time arithmetic: it never sees a tile.

The lanes that one quadrant of dst takes from one quadrant of src are a *part*. One instruction can move any part;
it can move several when they lie in a legal block of quadrants and agree on a mask.
"""

from dataclasses import dataclass
from typing import Optional

import nki.language as nl

from .types import KEEP, LANES, QUADRANT, legal_starts

_QUADRANTS = 4
_PARTS = 16  # one for each quadrant of dst and each of src


@dataclass
class Block(nl.NKIObject):
    """Neighbouring quadrants that one instruction can span, and their first lane in each tile."""

    quadrants: int
    dst: int
    src: int

    def offsets(self) -> list[int]:
        """From the block's first lane to that of each of its quadrants."""
        return [0, 32, 64, 96][0 : self.quadrants]


@dataclass
class Step(nl.NKIObject):
    """One instruction: lanes of dst from ``dst`` on take ``sources``, which lie in the block of src at ``src``."""

    dst: int
    src: int
    sources: list[int]
    mask: Optional[list[int]]  # None for a plain copy


def plan(lanes: list[int], src_lanes: int, merge: bool, overpaint: bool) -> list[Step]:
    """Steps that give lane i of dst lane ``lanes[i]`` of src.

    With ``merge``, a step may span several quadrants. With ``overpaint``, it may spoil a lane that a later step
    rewrites, so the order is fixed.
    """
    pending = lanes + [KEEP] * (LANES - len(lanes))
    parts = [0] * _PARTS  # how many lanes of each are pending
    for lane in range(len(lanes)):
        if lanes[lane] != KEEP:
            parts[_part(lane, lanes[lane])] += 1
    blocks = _wide_blocks() if merge else []
    for part in range(_PARTS):
        if parts[part] > 0:
            blocks.append(Block(1, dst=part // _QUADRANTS * QUADRANT, src=part % _QUADRANTS * QUADRANT))

    steps = []
    for block in blocks:
        wanted = min(block.quadrants, 2)  # a wide step must finish two parts, or it saves nothing
        while _open_parts(parts, block) >= wanted:
            step = _copy_step(pending, parts, block)
            if step is None:
                step = _shuffle_step(pending, block, len(lanes), src_lanes, overpaint)
            served = _served_lanes(step, pending)
            left = parts.copy()
            for lane in served:
                left[_part(lane, pending[lane])] -= 1
            if _open_parts(parts, block) - _open_parts(left, block) < wanted:
                break
            for lane in served:
                pending[lane] = KEEP
            parts = left
            steps.append(step)
    return steps


def _wide_blocks() -> list[Block]:
    """Every block of more than one quadrant, the widest first."""
    blocks = [Block(4, dst=0, src=0), Block(3, dst=0, src=0)]
    blocks.extend([Block(2, dst=0, src=0), Block(2, dst=64, src=64), Block(2, dst=0, src=64), Block(2, dst=64, src=0)])
    return blocks


def _part(dst_lane: int, src_lane: int) -> int:
    return dst_lane // QUADRANT * _QUADRANTS + src_lane // QUADRANT


def _open_parts(parts: list[int], block: Block) -> int:
    count = 0
    for offset in block.offsets():
        if parts[_part(block.dst + offset, block.src + offset)] > 0:
            count += 1
    return count


def _served_lanes(step: Step, pending: list[int]) -> list[int]:
    """The lanes of dst to which the step gives what they are waiting for."""
    served = []
    for i in range(len(step.sources)):
        if step.sources[i] != KEEP and step.sources[i] == pending[step.dst + i]:
            served.append(step.dst + i)
    return served


def _copy_step(pending: list[int], parts: list[int], block: Block) -> Optional[Step]:
    """The block as a copy, if its lanes are one unbroken run in which none changes place within its quadrant."""
    run = 0
    while run < block.quadrants * QUADRANT and pending[block.dst + run] == block.src + run:
        run += 1
    # The run must reach the last quadrant, and leave nothing of that part pending.
    last = (block.quadrants - 1) * QUADRANT
    if run <= last or run - last != parts[_part(block.dst + last, block.src + last)]:
        return None
    return Step(block.dst, block.src, pending[block.dst : block.dst + run], mask=None)


def _shuffle_step(pending: list[int], block: Block, dst_lanes: int, src_lanes: int, overpaint: bool) -> Step:
    """The block as a shuffle, with every entry of the mask that all of its quadrants can accept."""
    offsets = block.offsets()
    mask = [KEEP] * QUADRANT
    sources = [KEEP] * (block.quadrants * QUADRANT)
    for position in range(QUADRANT):
        # The first quadrant that wants a lane of its own part proposes the entry, and any quadrant may refuse it.
        entry = KEEP
        for offset in offsets:
            place = pending[block.dst + offset + position] - block.src - offset
            if entry == KEEP and 0 <= place < QUADRANT:
                entry = place
        for offset in offsets:
            wanted = pending[block.dst + offset + position]
            given = block.src + offset + entry
            if wanted == KEEP or (wanted != given and not (overpaint and given < src_lanes)):
                entry = KEEP
        if entry != KEEP:
            mask[position] = entry
            for offset in offsets:
                sources[offset + position] = block.src + offset + entry
    return Step(block.dst, block.src, sources[0 : min(len(sources), max(0, dst_lanes - block.dst))], mask)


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
    """Whether the step can change a lane that the readers need, with dst at any of these offsets from src."""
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
