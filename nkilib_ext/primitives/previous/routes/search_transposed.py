"""Selection by way of the Tensor Engine's transposes. ``search_in_rows`` says what a search is.

Lanes travel back in the dtype of the values, in which numbers below 256 are exact.
"""

from dataclasses import dataclass
from typing import Any

import nki.language as nl

from ..core.copies import copy_aside
from ..core.psum import evict
from ..core.rows import as_rows
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand, reads
from ..core.types import LANES, Tile, ceil_div
from .choices import Choice, replace_nan, replace_nan_ns
from .search_in_rows import Rows
from .transposed import Block, take_transposer, transposed_input, transposed_ns, transposed_output

_CLEANED_AT_ONCE = 512  # columns, so that the first transposes need not wait for the whole piece
_SEARCHES_IN_FLIGHT = 4  # blocks whose places GpSimd may not have collected yet
_LEAVING_PSUM_NS = 190.0  # for one block


def _outputs(job: Choice) -> list[Operand]:
    return [transposed_output("dst", job.operator.dtype), transposed_output("dst_lane", job.operator.dtype)]


@dataclass
class SearchInPsum(nl.NKIObject):
    """NaN is replaced first, and each block is then searched where its transpose leaves it."""

    job: Choice
    search: Any

    def applies(self, count: int) -> bool:
        return bool(self.search.only_reads_rows()) and self.job.row_length() == self.job.groups.lanes

    def cost(self, count: int) -> float:
        cleaning = ceil_div(count, _CLEANED_AT_ONCE) * replace_nan_ns(min(count, _CLEANED_AT_ONCE), nl.float32)
        return cleaning + transposed_ns(count, tiles=3, work_ns=self.search.cost(1))

    def operands(self) -> list[Operand]:
        return _outputs(self.job) + [reads("src", FLAT, self.job.operator.dtype)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        dtype = self.job.operator.dtype
        taken: dict[str, Any] = {"route": self, "searches": []}
        for _ in range(min(_SEARCHES_IN_FLIGHT, ceil_div(count, LANES))):
            taken["searches"].append(self.search.take(1, scratch))
        taken["is_number"] = scratch.take(min(count, _CLEANED_AT_ONCE), nl.uint16, self.job.groups.lanes)
        taken["cleaned"] = scratch.take(count, dtype, self.job.groups.lanes)
        taken["transposer"] = take_transposer([dtype], [dtype, dtype], count, scratch)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        src = piece.tile("src")
        cleaned = src if "src" in piece.staged else taken["cleaned"]
        for each in taken["searches"]:
            self.search.prepare(each)
        for first in range(0, piece.count, _CLEANED_AT_ONCE):
            end = min(first + _CLEANED_AT_ONCE, piece.count)
            if "src" not in piece.staged:
                copy_aside(cleaned[:, first:end], src[:, first:end], self.job.engine)
            is_number = taken["is_number"][:, 0 : end - first]
            replace_nan(cleaned[:, first:end], src[:, first:end], self.job.operator.identity, is_number)
        transposer = taken["transposer"]
        transposer.run([cleaned], [piece.tile("dst"), piece.tile("dst_lane")], _search_block, taken)


def _search_block(taken: dict[str, Any], block: Block) -> list[Tile]:
    route = taken["route"]
    values = block.results[0][:, 0 : route.job.results()]
    lanes = block.results[1][:, 0 : route.job.results()]
    searches = taken["searches"]
    route.search.run(values, lanes, block.rows[0], searches[block.first // LANES % len(searches)])
    return [values, lanes]


@dataclass
class SearchByTensor(nl.NKIObject):
    """All of a piece's rows go to SBUF, where several blocks are searched together and hide each other's waits."""

    rows: Rows

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        blocks = self.rows.blocks(count)
        # The first batch has to arrive before the search starts, and the last one's results leave after it ends.
        idle = (3 * self.rows.batch_blocks(count) - 2) * _LEAVING_PSUM_NS
        return idle + transposed_ns(count, tiles=3, work_ns=self.rows.cost(count) / blocks)

    def operands(self) -> list[Operand]:
        return _outputs(self.rows.job) + [transposed_input("src", self.rows.job.operator.dtype)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        dtype = self.rows.job.operator.dtype
        taken = self.rows.take(count, dtype, scratch)
        taken["there"] = take_transposer([dtype], [], count, scratch)
        taken["back"] = take_transposer([], [dtype, dtype], count, scratch)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        there = taken["there"]
        back = taken["back"]
        self.rows.prepare(taken)
        there.run([piece.tile("src")], [], _keep_rows, taken)
        self.rows.run(piece.count, taken)
        back.run([], [piece.tile("dst"), piece.tile("dst_lane")], _results_of, taken)


def _keep_rows(taken: dict[str, Any], block: Block) -> list[Tile]:
    given = block.rows[0]
    count, lanes = given.shape
    job = taken["job"]
    evict(as_rows(taken["rows"], job.row_length())[0:count, block.first // LANES, 0:lanes], given)
    return []


def _results_of(taken: dict[str, Any], block: Block) -> list[Tile]:
    job = taken["job"]
    count = block.results[0].shape[0]
    results = []
    for name in ("values", "lanes"):
        results.append(as_rows(taken[name], job.results())[0:count, block.first // LANES, 0 : job.dst_lanes()])
    return results
