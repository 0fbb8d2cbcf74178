"""A scan by shuffles: Brent and Kung's tree within blocks of up to 8 lanes, and Sklansky's across them.

A float sum or product keeps to this tree on every route. On the way up, pairs of lanes are combined; on the way down,
each pair splits its prefix again. Both the inclusive and the exclusive prefix travel down, so that the one is the
other shifted by a lane, bit for bit.
"""

from dataclasses import dataclass
from typing import Any, Optional

import nki.language as nl

from ..core.copies import convert, fill, shuffle
from ..core.dtypes import FLOATS
from ..core.exchanges import across_bit, can_halve, halved, swap_partners, trade_halves, trade_ns
from ..core.moving import issue, plan_move, steps_ns
from ..core.operators import Operator
from ..core.planner import Step
from ..core.prices import WAIT, copy_ns, hidden_fill_ns, shuffle_ns, shuffle_wait_ns
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import ANY_VIEW, FLAT, IN_WORDS, ON_LANE_ZERO, PRIVATE, Operand, reads, writes
from ..core.types import KEEP, QUADRANT, Tile, round_up
from .jobs import Scan

BLOCK_LANES = 8


def initial_operand(job: Scan) -> Operand:
    return reads("initial", ON_LANE_ZERO, job.operator.dtype, [0] * job.groups.lanes)


def finish(dst: Tile, prefixes: Tile, initial: Optional[Tile], operator: Operator) -> None:
    """Fold ``initial`` into prefixes that lie in scratch, and store them."""
    prefixes = prefixes[0 : dst.shape[0]]
    if initial is not None and dst.dtype in FLOATS and len(dst.shape) == 2:
        operator.combine(dst, prefixes, initial)
        return
    if initial is not None:
        operator.combine(prefixes, prefixes, initial)
    convert(dst, prefixes)


def finish_ns(job: Scan, count: int) -> float:
    return job.operator.cost(count) if job.has_initial else copy_ns(count, job.operator.dtype) + WAIT


def neutral(operator: Operator) -> float:
    """What a lane without a partner combines with. Adding +0.0, the identity of a sum, would change a -0.0."""
    return -0.0 if operator.op == nl.add and operator.depends_on_order() else operator.identity


def earlier_blocks(job: Scan, block: int, distance: int) -> list[int]:
    """For each lane, its twin in the last block of the previous run of ``distance``; for 0, in the previous block."""
    lanes = round_up(job.groups.lanes, block)
    width = round_up(job.groups.width, block)
    partners = []
    for lane in range(lanes):
        start = lane - lane % width
        place = (lane - start) // block
        if job.reverse:
            place = min(width, lanes - start) // block - 1 - place
        back = place % distance + 1 if distance > 0 else 1
        paired = place // distance % 2 == 1 if distance > 0 else place > 0
        partners.append(lane + (back if job.reverse else -back) * block if paired else KEEP)
    return partners


@dataclass
class Ladder(nl.NKIObject):
    """Sklansky's scan over blocks, in which each lane of a block has a problem of its own."""

    job: Scan
    block: int
    lanes: int  # padded to whole blocks
    rungs: list[list[Step]]  # the moves that bring each lane its partner
    shift: list[Step]  # the move from inclusive prefixes to exclusive ones
    is_planned: bool = False

    def plan(self) -> None:
        """Planning takes long enough to be left until a route with this ladder turns out to apply."""
        if self.is_planned:
            return
        self.is_planned = True
        if self.block > 1 or not self.job.inclusive:
            self.shift = plan_move(earlier_blocks(self.job, self.block, distance=0), self.lanes)
        distance = 1
        while distance * self.block < self.job.groups.width:
            self.rungs.append(plan_move(earlier_blocks(self.job, self.block, distance), self.lanes))
            distance *= 2


def _make_ladder(job: Scan, block: int) -> Ladder:
    return Ladder(job, block, round_up(job.groups.lanes, block), rungs=[], shift=[])


def prefixes(job: Scan) -> list[Any]:
    """The route with each number of halvings. Where the order is free, the blocks are only as large as those need."""
    largest = job.groups.block(BLOCK_LANES)
    ladder = _make_ladder(job, largest if job.operator.depends_on_order() else 1)
    routes = [Prefix(job, ladder, 0)]
    while 1 << len(routes) <= largest:
        if not job.operator.depends_on_order():
            ladder = _make_ladder(job, 1 << len(routes))
        routes.append(Prefix(job, ladder, len(routes)))
    return routes


@dataclass
class Level(nl.NKIObject):
    """The scratch of one level of pairs."""

    bit: int  # in which the lanes of a pair differ
    sums: Tile  # of the pairs, and later their inclusive prefixes
    low: Tile  # what the lane's partner holds or, after a halving, the pair's low lane
    high: Optional[Tile] = None  # after a halving, what the pair's high lane holds
    exclusive: Optional[Tile] = None  # after a halving, room for the exclusive prefixes of the lanes


@dataclass
class Prefixes(nl.NKIObject):
    inclusive: Tile
    exclusive: Tile


@dataclass
class Prefix(nl.NKIObject):
    """In the first ``halvings`` levels the two lanes of a pair share out the columns, so later ones cost half."""

    job: Scan
    ladder: Ladder
    halvings: int

    def applies(self, count: int) -> bool:
        return can_halve(count, self.halvings)

    def _levels(self) -> int:
        levels = 0
        while 2 << levels <= self.ladder.block:
            levels += 1
        return levels

    def _needs_shift(self) -> bool:
        return self.ladder.block > 1 or not self.job.inclusive

    def _writes_dst_itself(self) -> bool:
        """Whether the tree's last step can go straight to dst."""
        job = self.job
        if job.has_initial:
            return False
        if self.halvings > 0:  # a shuffle cannot convert, and may spill over the last lane of a short quadrant
            return job.dst_dtype == job.operator.dtype and job.groups.lanes % QUADRANT == 0
        return not self._needs_shift() and job.groups.width > 1 and job.dst_dtype in FLOATS

    def _counts(self, count: int) -> list[int]:
        return halved(count, self.halvings, self.job.operator.dtype)

    def cost(self, count: int) -> float:
        self.ladder.plan()
        job = self.job
        dtype = job.operator.dtype
        total = 0.0 if self._writes_dst_itself() else finish_ns(job, count)
        counts = self._counts(count)
        for level in range(self._levels()):
            count = counts[min(level + 1, self.halvings)]
            moves = 2 if level == 0 else 3  # one on the way up, and one down for each kind of prefix
            move_ns = shuffle_ns(count, dtype)
            if level < self.halvings:
                move_ns = trade_ns(count, dtype, in_place=False, engine=job.engine)
            total += moves * move_ns + 2 * (job.operator.cost(count) + shuffle_wait_ns())
        for steps in self.ladder.rungs:
            total += hidden_fill_ns(count) + steps_ns(steps, count, dtype) + job.operator.cost(count)
        if self._needs_shift():
            total += hidden_fill_ns(count) + steps_ns(self.ladder.shift, count, dtype)
        return total

    def operands(self) -> list[Operand]:
        job = self.job
        form = IN_WORDS if self.ladder.block == 1 else ON_LANE_ZERO  # a rung may take several shuffles
        if job.groups.width == 1:
            form = PRIVATE  # there is nothing to scan, and ``initial`` is folded in where src lies
        src = reads("src", form, job.operator.dtype, job.groups.taking_part(self.ladder.lanes), job.operator.identity)
        return [writes("dst", FLAT if self._writes_dst_itself() else ANY_VIEW), src, initial_operand(job)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        dtype = self.job.operator.dtype
        lanes = self.ladder.lanes
        counts = self._counts(count)
        levels = []
        for index in range(self._levels()):
            size = counts[min(index + 1, self.halvings)]
            level = Level(bit=1 << index, sums=scratch.take(size, dtype, lanes), low=scratch.take(size, dtype, lanes))
            if index < self.halvings:
                level.high = scratch.take(size, dtype, lanes)
            if 0 < index < self.halvings:
                level.exclusive = scratch.take(counts[index], dtype, lanes)
            levels.append(level)
        taken = {"levels": levels, "spare": scratch.take(counts[self.halvings], dtype, lanes), "out": None}
        if self.halvings > 0 and not self._writes_dst_itself():
            taken["out"] = scratch.take(count, dtype, lanes)
        if len(levels) > 0:
            last = levels[len(levels) - 1]
            taken["totals"] = last.sums
        else:
            taken["totals"] = scratch.take(count, dtype, lanes)
        widest = count if self.job.has_initial else counts[min(1, self.halvings)]
        taken["operator"] = self.job.operator.with_scratch(widest, scratch)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        operator = taken["operator"]
        levels = taken["levels"]
        values = [piece.tile("src")]  # going into each level, and out of the last
        for level in levels:
            self._up(level, values[len(values) - 1], operator)
            values.append(level.sums)
        both = self._scan_blocks(values[len(levels)], piece.tile("dst"), taken)

        for index in range(len(levels) - 1, 0, -1):
            level = levels[index]
            middle = self._middle(level, values[index], both, operator)
            both = Prefixes(
                inclusive=self._split(level, values[index], middle, both.inclusive, new_is_earlier=True),
                exclusive=self._split(level, level.exclusive, middle, both.exclusive, new_is_earlier=False),
            )
        # The last level needs only the kind of prefix that was asked for.
        wanted = both.inclusive if job.inclusive else both.exclusive
        if len(levels) > 0:
            middle = self._middle(levels[0], values[0], both, operator)
            out = piece.tile("dst") if self._writes_dst_itself() else taken["out"]
            wanted = self._split(levels[0], out, middle, wanted, new_is_earlier=job.inclusive)
        if not self._writes_dst_itself():
            finish(piece.tile("dst"), wanted, piece.tile("initial"), operator)

    def _up(self, level: Level, values: Tile, operator: Operator) -> None:
        if level.high is None:
            swap_partners(level.low, values, level.bit)
            operator.combine(level.sums, values, level.low)
        else:
            half = level.sums.shape[1]
            trade_halves(level.low, level.high, values[:, 0:half], values[:, half:], level.bit, self.job.engine)
            operator.combine(level.sums, level.low, level.high)

    def _scan_blocks(self, totals: Tile, dst: Tile, taken: dict[str, Any]) -> Prefixes:
        """From the totals of the blocks to their prefixes."""
        operator = taken["operator"]
        spare = taken["spare"]
        self.ladder.plan()
        rungs = self.ladder.rungs
        for index in range(len(rungs)):
            is_result = index == len(rungs) - 1 and self.halvings == 0 and self._writes_dst_itself()
            fill(spare, neutral(operator))
            issue(spare, totals, rungs[index])
            operator.combine(dst if is_result else taken["totals"], totals, spare)
            totals = taken["totals"]
        if self._needs_shift():
            operator.fill_identity(spare)
            issue(spare, totals, self.ladder.shift)
        return Prefixes(totals, spare)

    def _middle(self, level: Level, values: Tile, of_pairs: Prefixes, operator: Operator) -> Tile:
        """The inclusive prefix of each pair's earlier lane, which is also the exclusive prefix of its later one."""
        earlier = values
        if level.high is not None:
            earlier = level.high if self.job.reverse else level.low
        operator.combine(level.low, of_pairs.exclusive, earlier)
        return level.low

    def _split(self, level: Level, output: Any, middle: Tile, of_pairs: Tile, new_is_earlier: bool) -> Tile:
        """From one kind of prefix of pairs to that of lanes: one lane keeps its pair's, and one takes ``middle``."""
        new_is_low = new_is_earlier != self.job.reverse
        if level.high is None:
            # Only the earlier lane holds the middle.
            mask = across_bit(level.bit, takers=0 if new_is_low else level.bit, flip=0 if new_is_earlier else level.bit)
            shuffle(of_pairs, middle, mask)
            return of_pairs
        half = middle.shape[1]
        low = middle if new_is_low else of_pairs
        high = of_pairs if new_is_low else middle
        trade_halves(output[:, 0:half], output[:, half:], low, high, level.bit, self.job.engine)
        result: Tile = output
        return result
