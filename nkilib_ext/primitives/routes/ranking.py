"""Top-k by transposing 128 columns at a time, so that ``max8`` can search along the rows."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, fill, transpose
from ..core.prices import WAIT, transposes_ns, vector_ns
from ..core.running import Piece
from ..core.scratch import Scratch, typed
from ..core.staging import FLAT, Operand, reads, writes
from ..core.types import LANES, QUADRANT, Tile, ceil_div, round_up
from .transposed import Block, take_transposer, transposed_input, transposed_ns, transposed_output

_FOUND = 8  # by each search


@dataclass
class Search(nl.NKIObject):
    """The k largest, or smallest, of each row of values that float32 holds."""

    lanes: int
    k: int
    smallest: bool

    def cost(self) -> float:
        passes = 2 + 5 * (ceil_div(self.k, _FOUND) - 1)
        return passes * (vector_ns(self.lanes) + WAIT) + 2 * vector_ns(self.k)

    def take(self, scratch: Scratch) -> dict[str, Any]:
        length = max(self.lanes, _FOUND)
        return {
            "search": self,
            "rows": scratch.take(length, nl.float32),
            "values": scratch.take(round_up(self.k, _FOUND), nl.float32),
            "places": scratch.take(round_up(self.k, _FOUND), nl.uint32),
            "twin": scratch.take(length, nl.float32),
            "twin_places": scratch.take(_FOUND, nl.uint32),
            "is_lowest": scratch.take(_FOUND, nl.uint8),
        }

    def run(self, best: Tile, lanes: Tile, given: Tile, taken: dict[str, Any]) -> None:
        """``given`` holds the rows, in SBUF, and is overwritten."""
        count = given.shape[0]
        sign = -1.0 if self.smallest else 1.0
        rows = given
        if self.lanes < _FOUND or self.smallest:
            rows = taken["rows"][0:count]
            if self.lanes < _FOUND:
                fill(rows, float("-inf"))  # after every lane, so it loses every tie
            _scale(rows[:, 0 : self.lanes], given, sign)
        values = taken["values"][0:count]
        places = taken["places"][0:count]
        self._find(values, places, rows, taken)
        _scale(best, values[:, 0 : self.k], sign)
        # A NaN matches nothing, and its index is then all ones.
        nisa.tensor_scalar(dst=lanes, data=places[:, 0 : self.k], op0=nl.minimum, operand0=float(self.lanes - 1))

    def _find(self, values: Tile, places: Tile, rows: Tile, taken: dict[str, Any]) -> None:
        count = rows.shape[0]
        # Striking out with -inf hides which -inf is real, so those are looked up in a twin struck out with +inf.
        twin = taken["twin"][0:count]
        twin_places = taken["twin_places"][0:count]
        is_lowest = taken["is_lowest"][0:count]
        if self.k > _FOUND:
            copy(twin, rows)
        for first in range(0, self.k, _FOUND):
            eight = values[:, first : first + _FOUND]
            nisa.max8(dst=eight, src=rows)
            nisa.nc_find_index8(dst=places[:, first : first + _FOUND], data=rows, vals=eight)
            if first > 0:
                nisa.nc_find_index8(dst=twin_places, data=twin, vals=eight)
                nisa.tensor_scalar(dst=is_lowest, data=eight, op0=nl.equal, operand0=float("-inf"))
                nisa.tensor_copy_predicated(dst=places[:, first : first + _FOUND], src=twin_places, predicate=is_lowest)
            if first + _FOUND < self.k:
                nisa.nc_match_replace8(dst=rows, data=rows, vals=eight, imm=float("-inf"))
                nisa.nc_match_replace8(dst=twin, data=twin, vals=eight, imm=float("inf"))


def _scale(dst: Tile, src: Tile, factor: float) -> None:
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.multiply, operand0=factor, engine=nisa.engine.vector)


@dataclass
class RankOnVector(nl.NKIObject):
    search: Search

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        quadrants = ceil_div(self.search.lanes, QUADRANT) + 2 * ceil_div(self.search.k, QUADRANT)
        return quadrants * ceil_div(count, QUADRANT) * transposes_ns(1) + ceil_div(count, LANES) * self.search.cost()

    def operands(self) -> list[Operand]:
        return [writes("dst", FLAT), writes("dst_lane", FLAT), reads("src", FLAT, nl.float32)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        taken = self.search.take(scratch)
        taken["transposed"] = scratch.take(self.search.lanes, nl.float32)
        taken["best"] = scratch.take_words(self.search.k)
        taken["lanes"] = scratch.take_words(self.search.k)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        dst = piece.tile("dst")
        dst_lane = piece.tile("dst_lane")
        for first in range(0, piece.count, LANES):
            end = min(first + LANES, piece.count)
            rows = taken["transposed"][0 : end - first]
            best = typed(taken["best"], self.search.k, dst.dtype)[0 : end - first]
            lanes = typed(taken["lanes"], self.search.k, dst_lane.dtype)[0 : end - first]
            transpose(rows, piece.tile("src")[:, first:end])
            self.search.run(best, lanes, rows, taken)
            transpose(dst[:, first:end], best)
            transpose(dst_lane[:, first:end], lanes)


@dataclass
class RankOnTensor(nl.NKIObject):
    search: Search

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        return transposed_ns(count, tiles=3, work_ns=self.search.cost())

    def operands(self) -> list[Operand]:
        outputs = [transposed_output("dst", nl.float32), transposed_output("dst_lane", nl.float32)]
        return outputs + [transposed_input("src", nl.float32)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        taken = self.search.take(scratch)
        taken["transposer"] = take_transposer([nl.float32], [nl.float32, nl.float32], count, scratch, in_psum=0)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        transposer = taken["transposer"]
        transposer.run([piece.tile("src")], [piece.tile("dst"), piece.tile("dst_lane")], _search_block, taken)


def _search_block(taken: dict[str, Any], block: Block) -> list[Tile]:
    search = taken["search"]
    best = block.results[0][:, 0 : search.k]
    lanes = block.results[1][:, 0 : search.k]
    search.run(best, lanes, block.rows[0], taken)
    return [best, lanes]
