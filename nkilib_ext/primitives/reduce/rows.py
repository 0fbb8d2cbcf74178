"""Reductions along the rows of a transposed tile: work for ``core.rows``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa

from ...chips import LANES, QUADRANT
from ...prices import Kind
from ..core.copies import copy
from ..core.prices import copy_ns, transposes_ns, vector_ns, wait_ns
from ..core.routes import Run
from ..core.row_scans import prepare_scan_rows, scan_rows_ns
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output, straight
from ..core.tiles import Tile, split
from ..core.vector_transposes import transpose_square
from .job import Reduction

_MOST_COLUMNS_ONE_BY_ONE = 8


def _needs(job: Reduction, length: int, period: int | None) -> Sequence[Need]:
    on_tensor = job.engine == nisa.engine.tensor  # which takes one dtype for all
    dst = Output(
        dtype=job.operator.dtype if on_tensor else job.result_dtype, lanes=straight(job.dst_lanes), period=period
    )
    dtype = job.operator.dtype if on_tensor else job.input_dtype
    return dst, Input(dtype=dtype, lanes=job.groups.taking_part(length), pad=job.operator.identity)


def _period(job: Reduction, is_repeated: bool = False) -> int | None:
    """The copies of a lone group's result that its transposes need."""
    return min(job.dst_lanes, 1 if is_repeated else QUADRANT) if job.groups.count == 1 else None


@dataclass(frozen=True)
class ReduceRows:
    """By the reduce instruction or, for a product of floats, by a scan of which only the last element counts."""

    job: Reduction
    is_repeated: bool = False  # whether the transposes repeat a lone group's result

    def needs(self) -> Sequence[Need]:
        return _needs(self.job, self.job.groups.lanes, _period(self.job, self.is_repeated))

    def _copies(self) -> int:
        """Of each result."""
        return _period(self.job, self.is_repeated) or (self.job.groups.width if self.job.everywhere else 1)

    def _reduces_again(self, blocks: int) -> bool:
        """Whether it is quicker to reduce a short row once for each copy than to wait and copy its result."""
        elements = blocks * self.job.groups.lanes
        return vector_ns(self._copies() * elements) < vector_ns(elements) + wait_ns() + vector_ns(0)

    def cost(self, count: int) -> float:
        job, elements = self.job, count * self.job.groups.lanes
        copying = copy_ns(count * job.groups.count * self._copies(), job.result_dtype) + wait_ns()
        if job.operator.is_float_product:
            return scan_rows_ns(job.groups, count) + copying
        if self._reduces_again(count):
            return vector_ns(self._copies() * elements) + wait_ns()
        return vector_ns(elements) + wait_ns() + copying

    def prepare(self, count: int, scratch: Scratch) -> Run:
        groups, operator, copies = self.job.groups, self.job.operator, self._copies()
        whole, rest = divmod(groups.lanes, groups.width)
        scan = prepare_scan_rows(groups, operator, True, count, scratch) if operator.is_float_product else None
        length = groups.lanes if scan else groups.count
        room = scratch.take(count * length, operator.dtype)
        is_direct = not scan and self._reduces_again(count)

        def run(results: Tile, rows: Tile) -> None:
            partial = split(room, length)[0 : rows.shape[0], 0 : rows.shape[1]]
            if scan:
                scan(partial, rows, 1.0)
            # The whole groups go together, and then a short last one.
            for first, number, size in [(0, whole, groups.width), (whole, 1, rest)][0 : 1 + (rest > 0)]:
                lanes, repeats = slice(first * groups.width, first * groups.width + number * size), min(copies, size)
                out = split(results[:, :, first * copies : first * copies + number * repeats], repeats)
                if scan:
                    totals = split(partial[:, :, lanes], size)[:, :, :, size - 1]
                elif is_direct:
                    data = split(rows[:, :, lanes], size).expand_dim(3).broadcast(3, repeats)
                    nisa.tensor_reduce(dst=out, op=operator.op, data=data, axis=4)
                    continue
                else:
                    totals = partial[:, :, first : first + number]
                    nisa.tensor_reduce(dst=totals, op=operator.op, data=split(rows[:, :, lanes], size), axis=3)
                copy(out, totals.expand_dim(3).broadcast(3, repeats))

        return run


@dataclass(frozen=True)
class ReduceRowsByTree:
    """For one group. Each row is combined in the order of ``butterfly``'s tree, and so a float sum gets its bits."""

    job: Reduction

    def needs(self) -> Sequence[Need]:
        return _needs(self.job, self.job.groups.block(LANES), _period(self.job))

    def cost(self, count: int) -> float:
        sizes = [1 << level for level in range(1, self.job.groups.block(LANES).bit_length() - 1)]
        return sum(self.job.operator.cost(count * size) for size in (*sizes, _period(self.job) or 1))

    def prepare(self, count: int, scratch: Scratch) -> Run:
        operator, length = self.job.operator, self.job.groups.block(LANES)
        combine = operator.prepare(count * max(length // 2, QUADRANT), scratch)
        levels = scratch.take(count * length, operator.dtype)
        quadrants = length // QUADRANT if operator.is_float_sum else 1

        def run(results: Tile, values: Tile) -> None:
            lanes, blocks, size = values.shape
            while size > 2:  # each level has half the elements of the last, and lies just before it
                sums = split(levels[0:lanes, blocks * size // 2 : blocks * size], size // 2)
                if size > quadrants:
                    combine(sums, values[:, :, 0::2], values[:, :, 1::2])
                else:
                    combine(sums, values[:, :, 0 : size // 2], values[:, :, size // 2 :])
                values, size = sums, size // 2
            copies = results.shape[2]  # doing the last step once for each saves an instruction
            combine(results, values[:, :, 0:1].broadcast(2, copies), values[:, :, 1:2].broadcast(2, copies))

        return run


@dataclass(frozen=True)
class ReduceEachColumn:
    """A route for a few columns of one quadrant. Transposing a column that repeats gives every lane all of it."""

    job: Reduction

    def needs(self) -> Sequence[Need]:
        return self.job.needs(QUADRANT)

    def cost(self, count: int) -> float:
        if count > _MOST_COLUMNS_ONE_BY_ONE or self.job.groups.lanes != QUADRANT:
            return math.inf
        return transposes_ns(count) + wait_ns(Kind.TRANSPOSE) + vector_ns(count * QUADRANT) + wait_ns()

    def prepare(self, count: int, scratch: Scratch) -> Run:
        room = scratch.take(count * QUADRANT, self.job.input_dtype, QUADRANT)

        def run(dst: Tile, src: Tile) -> None:
            rows = split(room, QUADRANT)
            for column in range(count):
                transpose_square(rows[:, column, :], src[:, column : column + 1].broadcast(1, QUADRANT))
            nisa.tensor_reduce(dst=dst, op=self.job.operator.op, data=rows, axis=2)

        return run
