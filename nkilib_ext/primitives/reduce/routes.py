"""The routes among which a reduction chooses, and one that first combines the quadrants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import nki.isa as nisa

from ...chips import QUADRANT
from ...prices import Term
from ..core.copies import copy_all, copy_all_ns
from ..core.dtypes import size_of
from ..core.groups import Groups
from ..core.prices import chip, per_chip, vector_ns, wait_ns
from ..core.repeats import repeat, repeat_ns
from ..core.routes import Plan, Route, Run, cheapest
from ..core.rows import TensorRows, VectorRows
from ..core.scratch import Scratch
from ..core.staging import Need, Operand
from ..core.tiles import Tile, ceil_div, round_up, spans, split
from ..core.vector_transposes import HEIGHTS
from .butterfly import butterflies
from .folded import FoldAndTranspose
from .job import Reduction
from .rows import ReduceEachColumn, ReduceRows, ReduceRowsByTree

_FEWEST_COLUMNS_IN_PARTS = 64
_WIDE_STRIDE_BYTES = 16


@per_chip
def reduction_routes(job: Reduction) -> tuple[Route, ...]:
    """For all but the Tensor Engine's sums, which are matmuls."""
    groups, operator = job.groups, job.operator
    if job.engine == nisa.engine.tensor:
        transposed = [TensorRows(ReduceRows(job, is_repeated=True), batch, in_psum=True) for batch in (1, 2)]
        return *transposed, *([FoldAndTranspose(job)] if FoldAndTranspose.can_do(job) else [])
    if operator.is_float_product:
        return tuple(VectorRows(ReduceRows(job), job.engine, height) for height in HEIGHTS)
    routes: list[Route] = [*butterflies(job)]
    if groups.count == 1 and groups.lanes > 1:
        work = ReduceRows(job) if operator.has_reduce_instruction else ReduceRowsByTree(job)
        routes += [VectorRows(work, job.engine, height) for height in HEIGHTS]
        if operator.has_reduce_instruction and job.dst_lanes >= QUADRANT:  # transposes can repeat what they read
            routes += [VectorRows(ReduceRows(job, is_repeated=True), job.engine, height) for height in HEIGHTS]
            routes += [ReduceEachColumn(job)]
    if groups.count == 1 and groups.lanes > QUADRANT and not operator.is_float_sum:
        routes += [QuadrantsFirst(job, parts=1), QuadrantsFirst(job, parts=4)]
    return tuple(routes)


@dataclass(frozen=True)
class QuadrantsFirst:
    """For one group, and an operator whose order is free. Copies across quadrants are cheaper than shuffles.

    The columns are cut into ``parts``. Quadrant p of a stack gets part p of every quadrant, side by side. Combining
    those leaves a reduction within quadrants.
    """

    job: Reduction
    parts: int

    @property
    def _quadrants(self) -> int:
        return ceil_div(self.job.groups.lanes, QUADRANT)

    def _part_columns(self, count: int) -> int:
        """Several parts each start on a word."""
        return count if self.parts == 1 else round_up(ceil_div(count, self.parts), 4)

    def _rest(self, size: int) -> Plan:
        """With several parts the results stay in scratch, and are collected from each quadrant's first lanes."""
        job, lanes, alone = self.job, self.parts * QUADRANT, self.parts == 1
        rest = replace(
            job,
            groups=Groups(lanes, QUADRANT),
            src_dtype=job.operator.dtype,
            dst_dtype=job.dst_dtype if alone else job.result_dtype,
            everywhere=job.everywhere or not alone,
            may_overwrite=True,
        )
        dst = Operand(rest.dst_lanes, size, rest.dst_dtype)
        return cheapest(reduction_routes(rest), dst, Operand(lanes, size, job.operator.dtype))

    def _folding(self, size: int) -> tuple[float, bool]:
        """The price of combining the quadrants, and whether one reduction does that sooner than two halvings."""
        operator, quadrants = self.job.operator, self._quadrants
        by_halves = operator.cost(size) + (operator.cost((quadrants - 2) * size) if quadrants > 2 else 0)
        is_wide = size * size_of(operator.dtype) >= _WIDE_STRIDE_BYTES
        at_once = vector_ns(quadrants * size * (chip().prices[Term.VECTOR_WIDE_STRIDE_FACTOR] if is_wide else 1))
        return min((by_halves, False), (at_once + wait_ns() if operator.has_reduce_instruction else math.inf, True))

    def needs(self) -> Sequence[Need]:
        return self.job.needs(self._quadrants * QUADRANT)

    def cost(self, count: int) -> float:
        if self.parts > 1 and count < _FEWEST_COLUMNS_IN_PARTS:
            return math.inf
        job, size = self.job, self._part_columns(count)
        total = copy_all_ns(self.parts * self._quadrants, size, job.operator.dtype, job.engine) + wait_ns()
        total += self._folding(size)[0] + self._rest(size).cost()
        if self.parts > 1:
            total += copy_all_ns(self.parts, size, job.dst_dtype, job.engine) + wait_ns()
        return total + repeat_ns(job.dst_lanes, QUADRANT, count, job.dst_dtype, job.engine)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, operator, size, lanes = self.job, self.job.operator, self._part_columns(count), self.parts * QUADRANT
        combine, finish = operator.prepare(2 * size, scratch), self._rest(size).prepare(scratch)
        stack, folded = (
            scratch.take(self._quadrants * size, operator.dtype, lanes),
            scratch.take(size, operator.dtype, lanes),
        )
        results = scratch.take(size, job.result_dtype, lanes) if self.parts > 1 else None
        # For each part: its quadrant of the stack, its columns, and how many those are
        parts = [
            (own, part, part.stop - part.start)
            for own, part in zip(spans(lanes, QUADRANT), spans(count, size), strict=True)
        ]
        at_once = self._folding(size)[1]

        def run(dst: Tile, src: Tile) -> None:
            quadrants, beyond_two = split(stack, size), stack.shape[1] - 2 * size
            copies = [
                (quadrants[own, index, 0:width], src[quadrant, part])
                for own, part, width in parts
                for index, quadrant in enumerate(spans(src.shape[0], QUADRANT))
            ]
            copy_all(copies, job.engine)
            if at_once:
                nisa.tensor_reduce(dst=folded, op=operator.op, data=quadrants.permute((0, 2, 1)), axis=2)
            else:
                if beyond_two > 0:
                    combine(stack[:, 0:beyond_two], stack[:, 0:beyond_two], stack[:, 2 * size :])
                combine(folded, stack[:, 0:size], stack[:, size : 2 * size])
            first = dst[0 : min(QUADRANT, dst.shape[0])]
            finish(first if results is None else results, folded)
            if results is not None:
                whole = results.view(dst.dtype)
                copy_all(
                    [(first[:, part], whole[own][0 : first.shape[0], 0:width]) for own, part, width in parts],
                    job.engine,
                )
            repeat(dst, QUADRANT, job.engine)

        return run
