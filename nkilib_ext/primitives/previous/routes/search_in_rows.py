"""Selection by turning a piece's columns into rows, searching along those, and turning the results back.

A *block* is as many columns as the rows fill lanes. A *search*, such as those of ``ranking``, has

    cost(blocks), take(blocks, scratch)    as a route has, for a batch of so many blocks
    only_reads_rows()                      whether the Vector Engine alone reads the rows, and nothing writes them
    prepare(taken)                         to write its constants
    run(values, lanes, rows, taken)        to fill in each stretch's best values, and their places in the row
"""

from dataclasses import dataclass
from typing import Any

import nki.language as nl

from ..core.copies import fill, transpose
from ..core.dtypes import FLOATS
from ..core.prices import transposes_ns
from ..core.rows import Square, as_rows
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand, reads, writes
from ..core.types import LANES, QUADRANT, Tile, ceil_div
from .choices import Choice, replace_nan, replace_nan_ns

_BATCH_ELEMENTS = 512  # of rows in a lane: enough to hide the waits between a search's instructions
_MOST_ELEMENTS_IN_FEW_LANES = 1024  # beyond this, rows that leave lanes idle never pay


@dataclass
class Rows(nl.NKIObject):
    """The work between the transposes. Column ``height * b + i`` of a piece is row b of lane i."""

    job: Choice
    search: Any
    height: int

    def blocks(self, count: int) -> int:
        return ceil_div(count, self.height)

    def _batches(self, count: int) -> list[int]:
        """The columns in each batch. A partial block goes alone, so that no search meets an unwritten lane."""
        most = max(1, _BATCH_ELEMENTS // self.job.row_length()) * self.height
        whole = count - count % self.height
        sizes = []
        for first in range(0, whole, most):
            sizes.append(min(most, whole - first))
        return sizes + [count - whole] if whole < count else sizes

    def batch_blocks(self, count: int) -> int:
        """The blocks in the largest batch."""
        return self.blocks(self._batches(count)[0])

    def cost(self, count: int) -> float:
        dtype = self.job.operator.dtype
        total = 0.0
        for size in self._batches(count):
            total += self.search.cost(self.blocks(size))
            if dtype in FLOATS:
                total += replace_nan_ns(self.blocks(size) * self.job.row_length(), dtype)
        return total

    def take(self, count: int, lane_dtype: str, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        blocks = self.blocks(count)
        batch = self.batch_blocks(count)
        return {
            "job": job,
            "search": self.search.take(batch, scratch),
            "is_number": scratch.take(batch * job.row_length(), nl.uint16),
            "rows": scratch.take(blocks * job.row_length(), job.operator.dtype),
            "values": scratch.take(blocks * job.results(), job.operator.dtype),
            "lanes": scratch.take(blocks * job.results(), lane_dtype),
        }

    def prepare(self, taken: dict[str, Any]) -> None:
        job = self.job
        self.search.prepare(taken["search"])
        if job.groups.lanes < job.row_length():  # the padding comes last and has the worst value, so it never wins
            fill(as_rows(taken["rows"], job.row_length())[:, :, job.groups.lanes :], job.operator.identity)

    def run(self, count: int, taken: dict[str, Any]) -> None:
        job = self.job
        first = 0
        for size in self._batches(count):
            lanes = min(size, self.height)
            end = first + self.blocks(size)
            rows = taken["rows"][0:lanes, first * job.row_length() : end * job.row_length()]
            if rows.dtype in FLOATS:
                replace_nan(rows, rows, job.operator.identity, taken["is_number"][0:lanes, 0 : rows.shape[1]])
            values = taken["values"][0:lanes, first * job.results() : end * job.results()]
            places = taken["lanes"][0:lanes, first * job.results() : end * job.results()]
            self.search.run(values, places, rows, taken["search"])
            first = end


def _squares(tile: Tile, rows: Tile, height: int, column: int, lane: int) -> list[Square]:
    """The squares between one quadrant of the tile and one of the rows. They are quickest when issued together."""
    lanes, count = tile.shape
    end = min(lane + QUADRANT, lanes)
    squares = []
    for first in range(column, count, height):
        size = min(QUADRANT, count - first)
        in_rows = rows[column : column + size, first // height, lane:end]
        squares.append(Square(tile[lane:end, first : first + size], in_rows))
    return squares


@dataclass
class SearchByVector(nl.NKIObject):
    """The Vector Engine transposes the columns into rows that fill ``rows.height`` lanes.

    Fewer lanes need more searches, but their transposes change quadrants less often.
    """

    rows: Rows

    def applies(self, count: int) -> bool:
        elements = self.rows.blocks(count) * self.rows.job.row_length()
        return self.rows.height == LANES or elements <= _MOST_ELEMENTS_IN_FEW_LANES

    def cost(self, count: int) -> float:
        job = self.rows.job
        result_quadrants = ceil_div(job.dst_lanes(), QUADRANT)
        total = self.rows.cost(count)
        for column in range(0, min(count, self.rows.height), QUADRANT):
            squares = self.rows.blocks(count - column)
            total += ceil_div(job.groups.lanes, QUADRANT) * transposes_ns(squares)
            total += result_quadrants * transposes_ns(2 * squares)
        return total

    def operands(self) -> list[Operand]:
        dtype = self.rows.job.operator.dtype
        return [writes("dst", FLAT, dtype), writes("dst_lane", FLAT), reads("src", FLAT, dtype)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        return self.rows.take(count, nl.int32, scratch)

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.rows.job
        height = self.rows.height
        dst = piece.tile("dst")
        dst_lane = piece.tile("dst_lane")
        rows = as_rows(taken["rows"], job.row_length())
        values = as_rows(taken["values"], job.results())
        lanes = as_rows(taken["lanes"].view(dst_lane.dtype), job.results())
        self.rows.prepare(taken)
        for column in range(0, min(piece.count, height), QUADRANT):
            for lane in range(0, job.groups.lanes, QUADRANT):
                for square in _squares(piece.tile("src"), rows, height, column, lane):
                    transpose(square.in_rows, square.in_tile)
        self.rows.run(piece.count, taken)
        for column in range(0, min(piece.count, height), QUADRANT):
            for lane in range(0, dst.shape[0], QUADRANT):
                squares = _squares(dst, values, height, column, lane) + _squares(dst_lane, lanes, height, column, lane)
                for square in squares:
                    transpose(square.in_tile, square.in_rows)
