"""A scan of few columns by shuffles, in which each lane adds up its own prefix. It keeps to the tree of ``prefix``.

That tree gives a lane the prefix of its block, plus at most one run of 4 lanes, one of 2 and one of 1, in that order.
The way up hands each lane those *terms*, so the way down needs no shuffles. A lane that lacks a term gets a neutral
one. In each block one lane, the *carrier*, works out the block's inclusive prefix, and the others its exclusive one.

A *position* counts a group's lanes in the order of the scan.
"""

from dataclasses import dataclass
from typing import Any

import nki.language as nl

from ..core.copies import copy_aside, fill, scalar_helps
from ..core.exchanges import swap_partners
from ..core.moving import fill_lanes, issue, move, plan_move, steps_ns
from ..core.planner import Step
from ..core.prices import WAIT, fill_ns, hidden_fill_ns, shuffle_ns, shuffle_wait_ns
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import FLAT, ON_LANE_ZERO, Operand, reads, writes
from ..core.types import KEEP, Tile, round_up
from .jobs import Scan
from .prefix import BLOCK_LANES, initial_operand, neutral

_MOST_COLUMNS_BY_LANE = 384  # beyond this, sharing out the columns is always faster


@dataclass
class Positions(nl.NKIObject):
    """Says which lane takes which, as lane lists."""

    job: Scan
    block: int
    lanes: int  # padded to whole blocks

    def of(self, lane: int) -> int:
        width = round_up(self.job.groups.width, self.block)
        start = lane - lane % width
        return min(start + width, self.lanes) - 1 - lane if self.job.reverse else lane - start

    def lane_at(self, position: int, lane: int) -> int:
        """The lane that has this position in the group of ``lane``."""
        ahead = position - self.of(lane)
        return lane - ahead if self.job.reverse else lane + ahead

    def carrier(self) -> int:
        """The carrier's place in a block: last in an inclusive scan, since that lane wants the carrier's prefix."""
        return self.block - 1 if self.job.inclusive else 0

    def is_carrier(self, lane: int) -> bool:
        return self.of(lane) % self.block == self.carrier()

    def holder(self, start: int, size: int) -> int:
        """The position that gets a run's total on the way up: the last one that has the run's first half as a term."""
        return start + size - (2 if self.job.inclusive and size > 1 else 1)

    def terms(self, size: int) -> list[int]:
        """A prefix has a run of this size among its terms if that bit of its length is set."""
        sources = []
        for lane in range(self.lanes):
            length = self.of(lane) + (1 if self.job.inclusive else 0)
            start = length - length % (2 * size)
            sources.append(self.lane_at(self.holder(start, size), lane) if length & size else KEEP)
        return sources

    def block_totals(self) -> list[int]:
        sources = []
        for lane in range(self.lanes):
            holder = self.holder(self.of(lane) - self.carrier(), self.block)
            sources.append(self.lane_at(holder, lane) if self.is_carrier(lane) else KEEP)
        return sources

    def earlier_runs(self, size: int) -> list[int]:
        """One step of Sklansky's scan: every second run of this size takes the total of the run before it."""
        sources = []
        for lane in range(self.lanes):
            position = self.of(lane)
            block_before = position - position % size - self.block
            sources.append(self.lane_at(block_before + self.carrier(), lane) if position & size else KEEP)
        return sources

    def beside_carriers(self) -> list[int]:
        """In an exclusive scan, each carrier finally takes its block's exclusive prefix from the next lane."""
        sources = []
        for lane in range(self.lanes):
            sources.append(self.lane_at(self.of(lane) + 1, lane) if self.is_carrier(lane) else KEEP)
        return sources

    def in_first_block(self) -> list[bool]:
        flags = []
        for lane in range(self.lanes):
            flags.append(self.of(lane) < self.block)
        return flags


def prefix_by_lane(job: Scan) -> list[Any]:
    """The route, for the scans that it serves. Any other operator is free to take a shallower tree."""
    block = job.groups.block(BLOCK_LANES)
    if block == 1 or not job.operator.depends_on_order():
        return []
    positions = Positions(job, block, round_up(job.groups.lanes, block))
    route = PrefixByLane(job, positions, [], plan_move(positions.block_totals(), positions.lanes), [])
    size = 1
    while size < block:
        route.terms.append(plan_move(positions.terms(size), positions.lanes))
        size *= 2
    while size < job.groups.width:
        route.rungs.append(plan_move(positions.earlier_runs(size), positions.lanes))
        size *= 2
    return [route]


@dataclass
class PrefixByLane(nl.NKIObject):
    job: Scan
    positions: Positions
    terms: list[list[Step]]  # the moves that hand out the runs of 1, 2 and 4 lanes
    totals: list[Step]  # the move that gives each carrier its block's total
    rungs: list[list[Step]]  # the moves of Sklansky's scan

    def applies(self, count: int) -> bool:
        return count <= _MOST_COLUMNS_BY_LANE

    def _scalar_fills(self, count: int) -> bool:
        """A short fill takes no time, since it is issued where the Vector Engine would only be waiting."""
        return scalar_helps(self.job.engine) and fill_ns(count) > WAIT

    def cost(self, count: int) -> float:
        operator = self.job.operator
        additions = 2 * len(self.terms) + len(self.rungs) + (1 if self.job.has_initial else 0)
        total = additions * (operator.cost(count) + shuffle_wait_ns()) + shuffle_ns(count, operator.dtype)
        for steps in self.terms + [self.totals] + self.rungs:
            total += steps_ns(steps, count, operator.dtype)
            total += 0.0 if self._scalar_fills(count) else hidden_fill_ns(count)
        if not self.job.inclusive:
            total += WAIT + fill_ns(count)
        if self.job.groups.count > 1 or self.job.reverse:
            total += shuffle_ns(count, operator.dtype)
        return total

    def operands(self) -> list[Operand]:
        job = self.job
        lanes = job.groups.taking_part(self.positions.lanes)
        src = reads("src", ON_LANE_ZERO, job.input_dtype(), lanes, job.operator.identity)
        return [writes("dst", FLAT), src, initial_operand(job)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        dtype = self.job.operator.dtype
        lanes = self.positions.lanes
        terms = [scratch.take(count, self.job.input_dtype(), lanes)]
        for _ in range(1, len(self.terms)):
            terms.append(scratch.take(count, dtype, lanes))
        rungs = []
        for _ in self.rungs:
            rungs.append(scratch.take(count, dtype, lanes))
        return {
            "terms": terms,
            "rungs": rungs,
            "sums": scratch.take(count, dtype, lanes),
            "prefixes": scratch.take(count, dtype, lanes),
            "neutral": scratch.take(1, dtype, lanes),
            "identity": scratch.take(1, dtype),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        operator = job.operator
        terms = taken["terms"]
        prefixes = taken["prefixes"]
        if self._scalar_fills(piece.count):
            fill(taken["neutral"], neutral(operator))
        self._up(piece.tile("src"), taken)
        self._scan_blocks(taken)

        if not job.inclusive:
            move(prefixes, prefixes, self.positions.beside_carriers())
        for level in range(len(terms) - 1, 0, -1):
            operator.combine(prefixes, prefixes, terms[level])
        if job.inclusive:  # the way up did not need these terms, and here their move fills a wait
            issue(terms[0], piece.tile("src"), self.terms[0])
        if job.has_initial:
            operator.combine(prefixes, prefixes, terms[0])
        operator.combine(piece.tile("dst"), prefixes, piece.tile("initial") if job.has_initial else terms[0])

    def _up(self, src: Tile, taken: dict[str, Any]) -> None:
        operator = self.job.operator
        terms = taken["terms"]
        sums = taken["sums"]
        if self.job.inclusive:
            swap_partners(terms[0], src, bit=1)
        else:
            fill(terms[0], neutral(operator))
            issue(terms[0], src, self.terms[0])
        operator.combine(sums, src, terms[0])
        for level in range(1, len(terms)):
            self._neutralise(terms[level], taken)
            issue(terms[level], sums, self.terms[level])
            operator.combine(sums, sums, terms[level])

    def _scan_blocks(self, taken: dict[str, Any]) -> None:
        operator = self.job.operator
        prefixes = taken["prefixes"]
        self._neutralise(prefixes, taken)
        if operator.op == nl.add:  # a group's first block starts from +0.0, which is not the neutral term
            if self.job.groups.count == 1 and not self.job.reverse:
                operator.fill_identity(prefixes[0 : self.positions.block])
            else:
                fill_lanes(prefixes, self.positions.in_first_block(), operator.identity, taken["identity"])
        issue(prefixes, taken["sums"], self.totals)
        for index in range(len(self.rungs)):
            earlier = taken["rungs"][index]
            self._neutralise(earlier, taken)
            issue(earlier, prefixes, self.rungs[index])
            operator.combine(prefixes, prefixes, earlier)
        if self.job.inclusive:
            self._neutralise(taken["terms"][0], taken)

    def _neutralise(self, tile: Tile, taken: dict[str, Any]) -> None:
        count = tile.shape[1]
        column = taken["neutral"]
        if self._scalar_fills(count) and tile.dtype == column.dtype:
            copy_aside(tile, column.broadcast(1, count), self.job.engine)
        else:
            fill(tile, neutral(self.job.operator))
