"""Scans along the rows of a transposed tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import nki.language as nl

from ...chips import LANES, QUADRANT
from ..core.copies import fill
from ..core.operators import Combine
from ..core.routes import Run
from ..core.row_scans import prepare_scan_rows, scan_rows_ns
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output, straight
from ..core.tiles import Tile, ceil_div, round_up, split
from ..core.vector_transposes import VectorTransposes
from .job import Scan, finish
from .tree import BLOCK_LANES

_MOST_COLUMNS = 256  # beyond this shuffles are always faster


@dataclass(frozen=True)
class ScanRows:
    """Work for ``core.rows``: the scan instruction, which goes forwards in float32, from ``initial`` on."""

    job: Scan

    def needs(self) -> Sequence[Need | None]:
        dtype, lanes = self.job.operator.dtype, straight(self.job.groups.lanes)
        initial = Input(dtype=nl.float32, lanes=(0,)) if self.job.initial_is_tile else None
        return Output(dtype=dtype, lanes=lanes), Input(dtype=dtype, lanes=lanes), initial

    def cost(self, count: int) -> float:
        return scan_rows_ns(self.job.groups, count)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job = self.job
        scan = prepare_scan_rows(job.groups, job.operator, job.inclusive, count, scratch)
        return lambda results, rows, initial: scan(results, rows, job.operator.identity if initial is None else initial)


@dataclass(frozen=True)
class TreeInRows:
    """A route with the order of ``tree``, for few columns. There is one group.

    A *position* counts a group's lanes in the order of the scan. Position -1 holds the identity.
    """

    job: Scan

    @property
    def _length(self) -> int:
        """Of a group, padded to a power of two."""
        return self.job.groups.block(LANES)

    def _transposes(self) -> VectorTransposes:
        return VectorTransposes(self.job.groups.lanes, self.job.operator.dtype, self.job.engine)

    def needs(self) -> Sequence[Need]:
        job, dtype = self.job, self.job.operator.dtype
        dst = Output() if job.has_initial else Output(flat=True, dtype=dtype)
        return dst, Input(flat=True, dtype=dtype), job.initial_in_every_lane()

    def cost(self, count: int) -> float:
        job = self.job
        if count > _MOST_COLUMNS:
            return math.inf
        elements, block = ceil_div(count, QUADRANT) * self._length, job.groups.block(BLOCK_LANES)
        gaps = [1 << level for level in range(self._length.bit_length() - 1)]
        total = sum((1 + (gap < block)) * job.operator.cost(elements // (2 * min(gap, block))) for gap in gaps)
        return total + 2 * self._transposes().cost(count) + (job.finish_ns(count) if job.has_initial else 0)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, operator, length = self.job, self.job.operator, self._length
        lanes, block = job.groups.lanes, job.groups.block(BLOCK_LANES)
        room = scratch.take(ceil_div(count, QUADRANT) * (length + 1), operator.dtype, min(count, QUADRANT))
        to_rows, from_rows = self._transposes().prepare(count, scratch)
        out = scratch.take(count, operator.dtype, lanes) if job.has_initial else None
        combine = operator.prepare(count, scratch)

        def run(dst: Tile, src: Tile, initial: Tile | None) -> None:
            rows = split(room, length + 1)
            before_first = length if job.reverse else 0
            fill(rows if lanes < length else rows[:, :, before_first : before_first + 1], operator.identity)
            first = length - round_up(lanes, block) if job.reverse else 1
            to_rows(rows[:, :, first : first + lanes], src)
            self._scan(rows, block, combine)
            if not job.inclusive:
                first += 1 if job.reverse else -1
            from_rows(dst if out is None else out, rows[:, :, first : first + lanes])
            if out is not None:
                finish(dst, out, initial, combine)

        return run

    def _scan(self, rows: Tile, block: int, combine: Combine) -> None:
        reverse, length = self.job.reverse, self._length

        def every(position: int, step: int) -> Tile:
            first = step - 1 - position if reverse else 1 + position
            return rows[:, :, first : first + length - step + 1 : step]

        def add_earlier(position: int, gap: int) -> None:
            later = every(position, 2 * gap)
            combine(later, later, every(position - gap, 2 * gap))

        gaps = [1 << level for level in range(block.bit_length() - 1)]
        for gap in gaps:
            add_earlier(2 * gap - 1, gap)
        for level in range((length // block).bit_length() - 1):
            distance = 1 << level
            runs = split(every(block - 1, block), 2 * distance)
            later = runs[:, :, :, 0:distance] if reverse else runs[:, :, :, distance:]
            nearest = distance if reverse else distance - 1
            combine(later, later, runs[:, :, :, nearest : nearest + 1].broadcast(3, distance))
        for gap in reversed(gaps):
            add_earlier(gap - 1, gap)
