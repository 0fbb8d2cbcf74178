"""A fixed move on the Tensor Engine, as a product with a matrix that has a single 1 for each lane of dst."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import fill, number_lanes
from ..core.flags import take_flags
from ..core.moving import fill_lanes
from ..core.running import Piece
from ..core.scratch import Scratch, typed
from ..core.staging import ANY_VIEW, FLAT, ON_LANE_ZERO, Operand, reads, writes
from ..core.types import KEEP, Tile, ceil_div
from .matmul import BANK_COLUMNS, multiplied_dtype, multiply

_SOURCES_IN_A_WORD = 4


@dataclass
class PermutingMatmul(nl.NKIObject):
    """``dst[i] = src[lanes[i]]`` for finite floats. Run it within ``matmul_limits``.

    A ``KEEP`` lane is left out by a predicated copy and not by arithmetic, so it keeps its bits whatever src holds.
    """

    lanes: list[int]
    src_lanes: int
    dtype: str

    def applies(self, count: int) -> bool:
        return count <= BANK_COLUMNS

    def operands(self) -> list[Operand]:
        return [
            writes("dst", FLAT if KEEP in self.lanes else ANY_VIEW, partly=KEEP in self.lanes),
            reads("src", ON_LANE_ZERO, multiplied_dtype(self.dtype)),
        ]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        dst_lanes = len(self.lanes)
        taken = {
            "lanes": self.lanes,
            "own_lane": scratch.take(1, nl.float32, self.src_lanes),
            "sources": scratch.take(ceil_div(dst_lanes, _SOURCES_IN_A_WORD), nl.int32, self.src_lanes),
            "matrix": scratch.take(dst_lanes, multiplied_dtype(self.dtype), self.src_lanes),
            "psum": scratch.take_psum(nl.float32),
        }
        scratch.once(_build_one_hot, taken)
        if KEEP in self.lanes:
            taken["zero"] = scratch.take(1, nl.int32)
            taken["written_lanes"] = take_flags(1, dst_lanes, scratch)
            taken["written_elements"] = take_flags(BANK_COLUMNS, dst_lanes, scratch)
            taken["moved"] = scratch.take(2 * count, self.dtype, dst_lanes)
            scratch.once(_flag_written_lanes, taken)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        terms = [[taken["matrix"], piece.tile("src")]]
        if KEEP not in self.lanes:
            multiply(piece.tile("dst"), terms, taken["psum"], piece)
            return
        first = piece.index % 2 * piece.count
        moved = taken["moved"][:, first : first + piece.count]
        multiply(moved, terms, taken["psum"], piece)
        taken["written_elements"].choose(piece.tile("dst"), moved)


def _build_one_hot(taken: dict[str, Any]) -> None:
    """Every lane compares its own number with the list of sources."""
    lanes = taken["lanes"]
    number_lanes(taken["own_lane"])
    _write_as_bytes(taken["sources"], lanes)
    sources = typed(taken["sources"], len(lanes), nl.uint8)
    nisa.tensor_scalar(dst=taken["matrix"], data=sources, op0=nl.equal, operand0=taken["own_lane"])


def _write_as_bytes(words: Tile, lanes: list[int]) -> None:
    """Give every lane the list, four entries to a fill. ``KEEP`` becomes 0, so that a word stays below 2**31."""
    for word in range(words.shape[1]):
        value = 0
        for byte in range(_SOURCES_IN_A_WORD):
            place = word * _SOURCES_IN_A_WORD + byte
            if place < len(lanes) and lanes[place] != KEEP:
                value += lanes[place] * 256**byte
        fill(words[:, word : word + 1], value)


def _flag_written_lanes(taken: dict[str, Any]) -> None:
    kept = []
    for source in taken["lanes"]:
        kept.append(source == KEEP)
    column = taken["written_lanes"]
    column.set_all(True)
    fill_lanes(column.words, kept, 0, taken["zero"])
    taken["written_elements"].widen(column)
