"""Choosing between two tiles, element by element."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import ON_LANE_ZERO, PRIVATE, Operand, reads, writes
from ..core.tiles import widened
from ..core.types import Tile, lane_range


@dataclass
class PredicatedCopy(nl.NKIObject):
    """The choice is made in scratch, since dst may be any of the inputs."""

    lanes: int
    dtype: str

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        lanes = lane_range(0, self.lanes)
        return [
            writes("dst"),
            reads("predicate"),
            reads("on_true", ON_LANE_ZERO, self.dtype, lanes),
            reads("on_false", PRIVATE, self.dtype, lanes),
        ]

    def take(self, count: int, scratch: Scratch) -> Any:
        return scratch.take(count, nl.uint8, self.lanes)

    def run(self, piece: Piece, flags: Tile) -> None:
        predicate = widened(piece.tile("predicate"), piece.count)
        nisa.tensor_scalar(dst=flags, data=predicate, op0=nl.not_equal, operand0=0.0)
        chosen = piece.tile("on_false")
        nisa.tensor_copy_predicated(dst=chosen, src=piece.tile("on_true"), predicate=flags)
        copy(piece.tile("dst"), chosen)
