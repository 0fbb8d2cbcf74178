"""A reduction by shuffles: a butterfly within blocks of lanes, and folds across them.

Each shape of groups has one tree, and a float sum or product keeps to it on every route. Neighbours pair up, then
pairs, up to aligned blocks of at most 32 lanes. Then the second half of a group's blocks is folded onto the first,
until one block is left.
"""

from dataclasses import dataclass
from typing import Any

import nki.language as nl

from ..core.copies import copy, repeat, repeat_ns
from ..core.dtypes import FLOATS
from ..core.exchanges import can_halve, halved, swap_partners, trade_halves, trade_halves_in_place, trade_ns
from ..core.groups import Groups
from ..core.moving import issue, move, plan_move, steps_ns
from ..core.operators import Operator
from ..core.planner import Step
from ..core.prices import WAIT, fill_ns, shuffle_ns, shuffle_wait_ns
from ..core.running import Piece
from ..core.scratch import Scratch, typed
from ..core.staging import ON_LANE_ZERO, Operand
from ..core.types import KEEP, LANES, QUADRANT, Tile, ceil_div, round_up
from .jobs import Reduction


@dataclass
class Fold(nl.NKIObject):
    lanes: int  # that are still needed afterwards
    steps: list[Step]  # that bring each of them its partner
    needs_identity: bool  # whether one of them has no partner


@dataclass
class Tree(nl.NKIObject):
    lanes: int  # padded with the identity: to whole blocks, and a lone group to a power of two
    width: int  # of a group, padded likewise
    block: int
    bits: list[int]  # for each round of the butterfly, the bit in which partners differ
    folds: list[Fold]


def make_tree(groups: Groups) -> Tree:
    block = groups.block(QUADRANT)
    lanes = groups.block(LANES) if groups.count == 1 else round_up(groups.lanes, block)
    tree = Tree(lanes, lanes if groups.count == 1 else groups.width, block, [], [])
    bit = 1
    while bit < block:
        tree.bits.append(bit)
        bit *= 2
    size = tree.width
    last_start = (groups.count - 1) * tree.width
    while size > block:
        kept = ceil_div(size // block, 2) * block
        partners = []
        needs_identity = False
        for lane in range(min(last_start + kept, lanes)):
            place = lane % tree.width
            paired = place + kept < size and lane + kept < lanes
            partners.append(lane + kept if paired else KEEP)
            needs_identity = needs_identity or (place < kept and not paired)
        tree.folds.append(Fold(len(partners), plan_move(partners, lanes), needs_identity))
        size = kept
    return tree


def butterflies(job: Reduction) -> list[Any]:
    """The route with each number of halvings that the tree allows."""
    tree = make_tree(job.groups)
    lanes = _holders(job, tree, parts=1, part=0)
    if job.everywhere:
        lanes = _first_blocks(tree, job.groups.lanes)
    delivery = plan_move(lanes, tree.lanes)
    routes = []
    for halvings in range(len(tree.bits) + 1):
        routes.append(Butterfly(job, tree, halvings, delivery))
    return routes


@dataclass
class Butterfly(nl.NKIObject):
    """In the first ``halvings`` rounds the two lanes of a pair share out the columns, so each later one costs half.

    The price is paid at the end, where every halving doubles the moves that put the columns together again.
    """

    job: Reduction
    tree: Tree
    halvings: int
    delivery: list[Step]  # for its price: a move of the results to where dst wants them

    def applies(self, count: int) -> bool:
        return can_halve(count, self.halvings)

    def _counts(self, count: int) -> list[int]:
        return halved(count, self.halvings, self.job.operator.dtype)

    def cost(self, count: int) -> float:
        job = self.job
        operator = job.operator
        counts = self._counts(count)
        total = (len(self.tree.bits) + len(self.tree.folds)) * shuffle_wait_ns()
        for level in range(len(self.tree.bits)):
            dtype = job.input_dtype() if level == 0 else operator.dtype
            if level < self.halvings:
                count = counts[level + 1]
                total += trade_ns(count, dtype, level > 0 or job.may_overwrite, job.engine) + operator.cost(count)
            else:
                total += shuffle_ns(count, dtype) + operator.cost(count)
        for fold in self.tree.folds:
            total += steps_ns(fold.steps, count, operator.dtype) + WAIT + operator.cost(count)
            total += fill_ns(count) if fold.needs_identity else 0.0
        return total + self._delivery_ns(count)

    def _delivery_ns(self, count: int) -> float:
        """From each group's first block to dst, given the columns that are left after the halvings."""
        job = self.job
        dtype = job.result_dtype()
        parts = 1 << self.halvings
        if not job.everywhere:
            first_part = 0.0 if parts == 1 and job.groups.count == 1 else steps_ns(self.delivery, count, dtype)
            return first_part + (parts - 1) * len(self.delivery) * shuffle_ns(count, dtype)
        lanes = job.groups.lanes
        total = steps_ns(self.delivery, count, dtype)
        if job.groups.count == 1:
            total = repeat_ns(lanes if parts == 1 else self.tree.lanes, QUADRANT, count, dtype, job.engine)
        if parts > 1:
            shuffles = 2 if lanes > QUADRANT and lanes % QUADRANT != 0 else 1  # a short quadrant takes its own
            total += parts * shuffles * shuffle_ns(count, dtype)
        return total

    def operands(self) -> list[Operand]:
        return self.job.operands(ON_LANE_ZERO, lanes=self.tree.lanes)

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        counts = self._counts(count)
        widest = counts[min(1, self.halvings)]
        taken = {
            "operator": job.operator.with_scratch(widest, scratch),
            "sums": scratch.take(widest, job.operator.dtype, self.tree.lanes),
            "spare": scratch.take_words(2 * widest if self.halvings > 0 else widest),
        }
        taken["result"] = taken["sums"]
        if job.result_dtype() != job.operator.dtype:
            taken["result"] = scratch.take(counts[self.halvings], job.result_dtype(), self.tree.lanes)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        dst = piece.tile("dst")
        counts = self._counts(piece.count)
        # An integer result in PSUM, or of the other signedness, would be computed in float32.
        is_exact = dst.dtype in FLOATS or (dst.dtype == job.operator.dtype and nl.is_sbuf(dst.buffer))
        is_in_place = self.halvings == 0 and (job.everywhere or job.groups.count == 1)
        result = dst if is_exact and is_in_place else taken["result"][:, 0 : counts[self.halvings]]
        self._combine_all(result, piece, taken)
        if job.everywhere:
            self._spread(result)
        if not (is_exact and is_in_place):
            self._deliver(dst, result.view(dst.dtype), counts)

    def _combine_all(self, result: Tile, piece: Piece, taken: dict[str, Any]) -> None:
        """Leave each group's result in its first block."""
        tree = self.tree
        operator: Operator = taken["operator"]
        counts = self._counts(piece.count)
        values = piece.tile("src")
        rounds = len(tree.bits) + len(tree.folds)
        if rounds == 0:
            copy(result, values)
        for level in range(rounds):
            count = counts[min(level + 1, self.halvings)]
            lanes = tree.lanes
            theirs = typed(taken["spare"], count, values.dtype)[0:lanes]
            if level < self.halvings:
                is_ours = level > 0 or self.job.may_overwrite or "src" in piece.staged
                values = self._halve(values, theirs, tree.bits[level], is_ours, taken["spare"])
            elif level < len(tree.bits):
                swap_partners(theirs, values, tree.bits[level])
            else:
                fold = tree.folds[level - len(tree.bits)]
                lanes = fold.lanes
                if fold.needs_identity:
                    operator.fill_identity(theirs)
                issue(theirs, values, fold.steps)
            sums = taken["sums"][:, 0:count]
            out = result if level == rounds - 1 else sums
            operator.combine(out[0 : min(lanes, out.shape[0])], values, theirs)
            values = sums

    def _halve(self, values: Tile, theirs: Tile, bit: int, is_ours: bool, spare: Tile) -> Tile:
        """Trade halves, into ``theirs`` and the tile that is returned."""
        lanes, half = theirs.shape
        left = values[:, 0:half]
        if is_ours:
            trade_halves_in_place(left, theirs, values[:, half:], bit)
            return left
        mine = typed(spare, 2 * half, values.dtype)[0:lanes, half:]
        trade_halves(mine, theirs, left, values[:, half:], bit, self.job.engine)
        return mine

    def _spread(self, result: Tile) -> None:
        """Copy each group's first block over its others."""
        if self.job.groups.count == 1:
            repeat(result, QUADRANT, self.job.engine)
        else:
            move(result, result, _first_blocks(self.tree, result.shape[0]))

    def _deliver(self, dst: Tile, result: Tile, counts: list[int]) -> None:
        """After the halvings, the low bits of a lane's number say which columns it holds."""
        starts = [0]
        ends = [counts[0]]
        for level in range(1, len(counts)):
            for part in range(len(starts)):
                middle = min(starts[part] + counts[level], ends[part])
                starts.append(middle)
                ends.append(ends[part])
                ends[part] = middle
        for part in range(len(starts)):
            if starts[part] < ends[part]:
                holders = _holders(self.job, self.tree, len(starts), part)
                move(dst[:, starts[part] : ends[part]], result[:, 0 : ends[part] - starts[part]], holders)


def _holders(job: Reduction, tree: Tree, parts: int, part: int) -> list[int]:
    """For each lane of dst, a lane that holds this part of its columns."""
    holders = []
    for lane in range(job.dst_lanes()):
        holders.append((lane - lane % parts if job.everywhere else lane * tree.width) + part)
    return holders


def _first_blocks(tree: Tree, lanes: int) -> list[int]:
    """For each lane beyond its group's first block, its twin in that block."""
    twins = []
    for lane in range(lanes):
        place = lane % tree.width
        twins.append(KEEP if place < tree.block else lane - place + place % tree.block)
    return twins
