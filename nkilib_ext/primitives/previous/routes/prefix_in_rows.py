"""Scans of few columns, by Vector transposes: each column is then scanned within one lane."""

from dataclasses import dataclass
from typing import Any

import nki.language as nl

from ..core.dtypes import WORD_INTEGERS
from ..core.operators import is_extreme
from ..core.prices import WAIT
from ..core.rows import as_rows, blocks_in, from_rows, stacked_rows_ns, take_rows, take_stack, to_rows
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand, reads, writes
from ..core.types import LANES, Tile, round_up
from .jobs import Scan
from .prefix import BLOCK_LANES, finish, finish_ns, initial_operand
from .transposed_combining import scan_rows, scan_rows_ns

_MOST_COLUMNS_TO_SCAN = 256  # beyond this shuffles are always faster


@dataclass
class PrefixInRows(nl.NKIObject):
    """The tree of ``prefix``, for one group.

    A *position* counts lanes in the order of the scan. A row has one more element, at position -1, for the identity.
    """

    job: Scan

    def applies(self, count: int) -> bool:
        groups = self.job.groups
        is_one_group = groups.count == 1 and groups.lanes > 1
        return is_one_group and count <= _MOST_COLUMNS_TO_SCAN and not self.job.operator.lacks_comparison()

    def _length(self) -> int:
        return self.job.groups.block(LANES)

    def cost(self, count: int) -> float:
        job = self.job
        elements = blocks_in(count) * self._length()
        block = job.groups.block(BLOCK_LANES)
        total = 2 * stacked_rows_ns(job.groups.lanes, count, job.operator.dtype, job.engine) + (
            finish_ns(job, count) if job.has_initial else 0.0
        )
        gap = 1
        while gap < self._length():
            if gap < block:
                total += 2 * job.operator.cost(elements // (2 * gap))
            else:
                total += job.operator.cost(elements // (2 * block))
            gap *= 2
        return total

    def operands(self) -> list[Operand]:
        return _operands(self.job)

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        return {
            "rows": take_rows(count, self._length() + 1, job.operator.dtype, scratch),
            "stack": take_stack(job.groups.lanes, count, job.operator.dtype, scratch),
            "out": _take_out(job, count, scratch),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        lanes = job.groups.lanes
        length = self._length()
        block = job.groups.block(BLOCK_LANES)
        rows = as_rows(taken["rows"], length + 1)
        before_first = length if job.reverse else 0
        job.operator.fill_identity(rows if lanes < length else rows[:, :, before_first : before_first + 1])
        first = length - round_up(lanes, block) if job.reverse else 1
        to_rows(rows[:, :, first : first + lanes], piece.tile("src"), taken["stack"], job.engine)

        gap = 1
        while gap < block:
            self._add_earlier(rows, position=2 * gap - 1, gap=gap)
            gap *= 2
        self._scan_blocks(self._every(rows, position=block - 1, step=block))
        while gap > 1:
            gap //= 2
            self._add_earlier(rows, position=gap - 1, gap=gap)

        if not job.inclusive:
            first += 1 if job.reverse else -1
        _deliver(rows[:, :, first : first + lanes], piece, taken, job)

    def _every(self, rows: Tile, position: int, step: int) -> Tile:
        """One position of each run of ``step``."""
        first = step - 1 - position if self.job.reverse else 1 + position
        return rows[:, :, first : first + self._length() - step + 1 : step]

    def _add_earlier(self, rows: Tile, position: int, gap: int) -> None:
        later = self._every(rows, position, 2 * gap)
        self.job.operator.combine(later, later, self._every(rows, position - gap, 2 * gap))

    def _scan_blocks(self, totals: Tile) -> None:
        distance = 1
        while distance < totals.shape[2]:
            runs = totals.reshape_dim(2, (totals.shape[2] // (2 * distance), 2 * distance))
            later = runs[:, :, :, 0:distance] if self.job.reverse else runs[:, :, :, distance:]
            nearest = distance if self.job.reverse else distance - 1
            self.job.operator.combine(later, later, runs[:, :, :, nearest : nearest + 1].broadcast(3, distance))
            distance *= 2


@dataclass
class ScanInRows(nl.NKIObject):
    """Running maxima and minima need no tree, so the scan instruction does each row, in any groups."""

    job: Scan

    def applies(self, count: int) -> bool:
        operator = self.job.operator
        fits_float32 = is_extreme(operator.op) and operator.dtype not in WORD_INTEGERS
        return fits_float32 and not self.job.reverse and count <= _MOST_COLUMNS_TO_SCAN

    def cost(self, count: int) -> float:
        job = self.job
        total = (
            2 * stacked_rows_ns(job.groups.lanes, count, job.operator.dtype, job.engine)
            + blocks_in(count) * scan_rows_ns(job.groups)
            + WAIT
        )
        return total + (finish_ns(job, count) if job.has_initial else 0.0)

    def operands(self) -> list[Operand]:
        return _operands(self.job)

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        return {
            "identities": scratch.take(job.groups.width, job.operator.dtype),
            "rows": take_rows(count, job.groups.lanes, job.operator.dtype, scratch),
            "results": take_rows(count, job.groups.lanes, job.operator.dtype, scratch),
            "stack": take_stack(job.groups.lanes, count, job.operator.dtype, scratch),
            "out": _take_out(job, count, scratch),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        rows = as_rows(taken["rows"], job.groups.lanes)
        results = as_rows(taken["results"], job.groups.lanes)
        to_rows(rows, piece.tile("src"), taken["stack"], job.engine)
        job.operator.fill_identity(taken["identities"])
        for block in range(rows.shape[1]):
            scan_rows(results[:, block, :], rows[:, block, :], job.operator.identity, job, taken["identities"])
        _deliver(results, piece, taken, job)


def _operands(job: Scan) -> list[Operand]:
    dst = writes("dst") if job.has_initial else writes("dst", FLAT, job.operator.dtype)
    return [dst, reads("src", FLAT, job.operator.dtype), initial_operand(job)]


def _take_out(job: Scan, count: int, scratch: Scratch) -> Any:
    """The results meet ``initial`` in scratch."""
    return scratch.take(count, job.operator.dtype, job.groups.lanes) if job.has_initial else None


def _deliver(rows: Tile, piece: Piece, taken: dict[str, Any], job: Scan) -> None:
    out = taken["out"]
    from_rows(out if job.has_initial else piece.tile("dst"), rows, taken["stack"], job.engine)
    if job.has_initial:
        finish(piece.tile("dst"), out, piece.tile("initial"), job.operator)
