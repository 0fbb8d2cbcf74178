"""Scans along the rows of a transposed tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import QUADRANT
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
    """A route with the order of ``tree``, for few columns. Each group of each row is scanned where it lies."""

    job: Scan
    height: int

    @property
    def _block(self) -> int:
        return self.job.groups.block(BLOCK_LANES)

    @property
    def _width(self) -> int:
        """Of a group, padded to whole blocks."""
        return round_up(self.job.groups.width, self._block)

    def _transposes(self) -> VectorTransposes:
        return VectorTransposes(self.job.groups.lanes, self.job.operator.dtype, self.job.engine, self.height)

    def needs(self) -> Sequence[Need]:
        job, dtype = self.job, self.job.operator.dtype
        dst = Output() if job.has_initial else Output(flat=True, dtype=dtype)
        return dst, Input(flat=True, dtype=dtype), job.initial_in_every_lane()

    def cost(self, count: int) -> float:
        job, groups, block = self.job, self.job.groups, self._block
        # In reverse, the tree of a short last group starts from its own end.
        if not self.height - QUADRANT < count <= _MOST_COLUMNS or (job.reverse and groups.lanes % groups.width):
            return math.inf
        elements = ceil_div(count, self.height) * groups.count * self._width
        gaps = _powers_below(block) + _powers_below(min(block, self._width // 2))  # on the way up, and down
        total = sum(job.operator.cost(elements // (2 * gap)) for gap in gaps)
        total += len(_powers_below(self._width // block)) * job.operator.cost(elements // (2 * block))
        if job.operator.is_float_sum and block > 1:
            total += job.operator.cost(elements // self._width * (block - 1))
        return total + 2 * self._transposes().cost(count) + (job.finish_ns(count) if job.has_initial else 0)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, operator, width = self.job, self.job.operator, self._width
        lanes, length = job.groups.lanes, job.groups.count * width
        total = ceil_div(count, self.height) * length
        room = scratch.take(total + 1, operator.dtype, min(count, self.height))
        to_rows, from_rows = self._transposes().prepare(count, scratch)
        out = scratch.take(count, operator.dtype, lanes) if job.has_initial else None
        combine = operator.prepare(count, scratch)

        def run(dst: Tile, src: Tile, initial: Tile | None) -> None:
            # The exclusive scan is the same memory, one element further on or back.
            rows, shifted = (room[:, :total], room[:, 1:]) if job.reverse else (room[:, 1:], room[:, :total])
            if lanes < length:
                fill(rows, operator.identity)
            to_rows(split(rows, length)[:, :, 0:lanes], src)
            self._scan(split(rows, width), combine)
            if not job.inclusive:
                fill(shifted[:, width - 1 if job.reverse else 0 :: width], operator.identity)
            from_rows(dst if out is None else out, split(rows if job.inclusive else shifted, length)[:, :, 0:lanes])
            if out is not None:
                finish(dst, out, initial, combine)

        return run

    def _scan(self, groups: Tile, combine: Combine) -> None:
        block, width, reverse = self._block, self._width, self.job.reverse

        def at(tile: Tile, start: int, stop: int, step: int = 1) -> Tile:
            """A slice of the last axis, counted in the order of the scan."""
            axis, last = len(tile.shape) - 1, range(start, stop, step)[-1]
            first, last = (tile.shape[axis] - 1 - last, tile.shape[axis] - 1 - start) if reverse else (start, last)
            return tile.slice(axis, first, last + 1, step)

        def add_earlier(position: int, gap: int) -> None:
            later = at(groups, position, width, 2 * gap)
            combine(later, later, at(groups, position - gap, width - gap, 2 * gap))

        def add_to_second_half(runs: Tile, half: int) -> None:
            later = at(runs, half, runs.shape[-1])
            combine(later, later, at(runs, half - 1, half).broadcast(len(runs.shape) - 1, later.shape[-1]))

        for gap in _powers_below(block):
            add_earlier(2 * gap - 1, gap)
        if self.job.operator.is_float_sum and block > 1:  # the tree's first block starts from +0.0
            first = at(groups, 0, block - 1)
            nisa.tensor_scalar(dst=first, data=first, op0=nl.add, operand0=0.0, engine=nisa.engine.vector)
        totals, blocks = at(groups, block - 1, width, block), width // block
        for half in _powers_below(blocks):
            rest = blocks % (2 * half)
            if rest < blocks:
                add_to_second_half(split(at(totals, 0, blocks - rest), 2 * half), half)
            if rest > half:
                add_to_second_half(at(totals, blocks - rest, blocks), half)
        for gap in reversed(_powers_below(min(block, width // 2))):
            add_earlier(3 * gap - 1, gap)


def _powers_below(limit: int) -> list[int]:
    return [1 << level for level in range((limit - 1).bit_length())]
