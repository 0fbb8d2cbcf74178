"""Segmented scans on the Vector Engine: Sklansky's ladder, carrying a value and a flag.

A lane is *joined* if it lies in one segment with the lane before it, in the direction of the scan. On each rung a
lane stands for a run of lanes that ends with it, and stays joined only while that whole run is. A joined lane combines
with the end of the previous run, and any other keeps its value untouched.

    lane      0 1 2 3          heads on lanes 0 and 2
    joined    0 1 0 1
    rung 1    1 <- 0, 3 <- 2
    joined    0 0 0 0
    rung 2    nothing, since neither 2 nor 3 is joined to lane 1
"""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from ..core.copies import convert
from ..core.flags import MOST_FLAGS_TO_REPEAT, Flags, take_flags
from ..core.groups import groups_of
from ..core.moving import issue, move, plan_move, straight_across
from ..core.operators import Operator
from ..core.planner import Step
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import ON_LANE_ZERO, PRIVATE, Operand, reads, writes
from ..core.types import KEEP, QUADRANT, Tile, lane_range, round_up
from .prefix import neutral

INCLUSIVE = "inclusive"
EXCLUSIVE = "exclusive"
TOTAL = "total"  # every lane gets its whole segment's result


@dataclass
class Segments(nl.NKIObject):
    """Its tiles are ``dst``, ``src``, ``heads`` and ``initial``, which may also be a number or ``None``."""

    lanes: int
    operator: Operator
    result: str  # INCLUSIVE, EXCLUSIVE or TOTAL
    reverse: bool
    heads_are_wide: bool  # otherwise they are one column
    engine: nisa.engine

    def first_lane(self) -> int:
        """Where the scan begins."""
        return self.lanes - 1 if self.reverse else 0


def neighbours(lanes: int, reverse: bool) -> list[int]:
    """For each lane, the one before it in the direction of a scan."""
    return lane_range(1, lanes - 1) + [KEEP] if reverse else [KEEP] + lane_range(0, lanes - 1)


def join_backwards(backwards: Flags, forwards: Flags, lanes: int, last_is_joined: bool) -> None:
    """A lane is joined to the next if that is joined to it. The last lane has no next but ``initial``."""
    backwards.set_all(last_is_joined)
    move(backwards.words[0:lanes], forwards.words, neighbours(lanes, reverse=True))


def to_exclusive(job: Segments, values: Tile, spare: Tile, joined: Flags, initial: Optional[Tile]) -> None:
    """Turn an inclusive scan into the exclusive one. ``joined`` has a flag for each element."""
    lanes = job.lanes
    job.operator.fill_identity(spare)
    move(spare[0:lanes], values, neighbours(lanes, job.reverse))
    if initial is not None:
        move(spare[0:lanes], initial, _only(job.first_lane(), lanes))
    job.operator.fill_identity(values)
    joined.choose(values[0:lanes], spare)


def _only(lane: int, lanes: int) -> list[int]:
    """The lane list that brings a row to one lane."""
    return [KEEP] * lane + [0] + [KEEP] * (lanes - lane - 1)


@dataclass
class Rung(nl.NKIObject):
    fetch: list[Step]  # brings each lane that has a partner what that holds
    takers: list[Step]  # moves those lanes straight across


def _rung(partners: list[int], src_lanes: int) -> Rung:
    has_partner = []
    for partner in partners:
        has_partner.append(partner != KEEP)
    return Rung(plan_move(partners, src_lanes), plan_move(straight_across(has_partner), len(partners)))


def _rungs(lanes: int, padded: int, reverse: bool) -> list[Rung]:
    rungs = []
    distance = 1
    while distance < lanes:
        partners = []
        for lane in range(padded):
            run = lane - lane % distance
            partner = run + distance if reverse else run - 1
            is_later = (lane // distance % 2 == 1) != reverse
            partners.append(partner if is_later and partner < padded else KEEP)
        rungs.append(_rung(partners, padded))
        distance *= 2
    return rungs


def segment_ladder(job: Segments) -> "SegmentLadder":
    padded = job.lanes if job.lanes <= QUADRANT else round_up(job.lanes, QUADRANT)
    way_back = _rungs(job.lanes, padded, reverse=True) if job.result == TOTAL else []
    return SegmentLadder(job, padded, _rungs(job.lanes, padded, job.reverse), way_back)


@dataclass
class Room(nl.NKIObject):
    """The ladder's scratch."""

    partners: Any  # what each lane's partner holds
    operator: Operator
    joined: Flags  # of single lanes, in the direction of the scan
    runs: Flags  # whether the run that a lane stands for is joined
    partner_runs: Flags
    taking: Flags  # the joined lanes that have a partner on this rung
    wide: Flags  # room for a flag in every column

    def for_each_column(self, flags: Flags) -> Flags:
        if flags.count == self.wide.count:
            return flags
        self.wide.widen(flags)
        return self.wide


@dataclass
class SegmentLadder(nl.NKIObject):
    """For totals a second ladder, which only chooses, hands each segment's last lane back to all the others."""

    job: Segments
    padded: int  # lanes, in whole quadrants, so that one shuffle serves them all
    rungs: list[Rung]
    way_back: list[Rung]

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        job = self.job
        dtype = job.operator.dtype
        lanes = groups_of(job.lanes, job.lanes).taking_part(self.padded)
        return [
            writes("dst"),
            reads("src", PRIVATE, dtype, lanes, neutral(job.operator)),
            reads("heads"),
            reads("initial", ON_LANE_ZERO, dtype, [0]),
        ]

    def take(self, count: int, scratch: Scratch) -> Room:
        job = self.job
        flags = count if job.heads_are_wide or count <= MOST_FLAGS_TO_REPEAT else 1
        taking = take_flags(flags, self.padded, scratch)
        return Room(
            partners=scratch.take(count, job.operator.dtype, self.padded),
            operator=job.operator.with_scratch(count, scratch),
            joined=take_flags(flags, self.padded, scratch),
            runs=take_flags(flags, self.padded, scratch),
            partner_runs=take_flags(flags, self.padded, scratch),
            taking=taking,
            wide=taking if flags == count else take_flags(count, self.padded, scratch),
        )

    def run(self, piece: Piece, room: Room) -> None:
        job = self.job
        values = piece.tile("src")
        initial = piece.tile("initial")
        if job.reverse:
            room.runs.set_where(piece.tile("heads"), nl.equal)
            join_backwards(room.joined, room.runs, job.lanes, last_is_joined=True)
        else:
            room.joined.set_where(piece.tile("heads"), nl.equal)
        if initial is not None:
            entry = _rung(_only(job.first_lane(), self.padded), src_lanes=1)
            self._climb(entry, values, initial, room.joined, room)
        convert(room.runs.words, room.joined.words)
        self._scan(self.rungs, values, room, combines=True)
        if job.result == EXCLUSIVE:
            to_exclusive(job, values, room.partners, room.for_each_column(room.joined), initial)
        if job.result == TOTAL:
            join_backwards(room.runs, room.joined, job.lanes, last_is_joined=False)
            self._scan(self.way_back, values, room, combines=False)
        convert(piece.tile("dst"), values[0 : job.lanes])

    def _scan(self, rungs: list[Rung], values: Tile, room: Room, combines: bool) -> None:
        # A lane without a partner meets flags that it has met before, or these, and so stays as it is.
        room.partner_runs.set_all(True)
        for i in range(len(rungs)):
            self._climb(rungs[i], values, values, room.runs, room, combines)
            if i + 1 < len(rungs):
                issue(room.partner_runs.words, room.runs.words, rungs[i].fetch)
                room.runs.intersect(room.partner_runs)

    def _climb(self, rung: Rung, values: Tile, source: Tile, joined: Flags, room: Room, combines: bool = True) -> None:
        """Each joined lane that has a partner in ``source`` combines with it, or else just takes it."""
        room.taking.set_all(False)
        issue(room.partners, source, rung.fetch)
        issue(room.taking.words, joined.words, rung.takers)
        if combines:
            room.operator.combine(room.partners, room.partners, values)
        room.for_each_column(room.taking).choose(values, room.partners)
