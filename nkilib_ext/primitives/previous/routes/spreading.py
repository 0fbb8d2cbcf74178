"""The broadcasts that are no plain move: of a row in HBM, and of a column."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, repeat, transpose
from ..core.moving import move
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import Operand, reads, writes
from ..core.types import QUADRANT, Tile, lane_range
from .transposed import Block, Transposer, take_transposer, transposed_input, transposed_output


@dataclass
class LoadAndMove(nl.NKIObject):
    """``dst[i] = src[lanes[i]]`` for a src in HBM. A DMA cannot reach PSUM, nor repeat one row for each group."""

    lanes: list[int]
    dtype: str

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [writes("dst"), reads("src")]

    def take(self, count: int, scratch: Scratch) -> Any:
        return scratch.take(count, self.dtype, len(self.lanes))

    def run(self, piece: Piece, rows: Tile) -> None:
        nisa.dma_copy(dst=rows, src=piece.tile("src"))
        if self.lanes == lane_range(0, len(self.lanes)):
            copy(piece.tile("dst"), rows)
        else:
            move(piece.tile("dst"), rows, self.lanes)


def column_to_rows(dst: Tile, column: Tile, engine: nisa.engine) -> None:
    """Give every lane of dst the column as its row, on the Vector Engine and without scratch.

    Transposing a column that repeats also broadcasts it, but only in whole blocks of 32 x 32. What is left over is
    transposed into lane 0, and shuffled from there.
    """
    lanes, count = dst.shape
    first_quadrant = dst[0 : min(lanes, QUADRANT)]
    whole = count - count % QUADRANT if lanes >= QUADRANT else 0
    for first in range(0, count, QUADRANT):
        end = min(first + QUADRANT, count)
        if first < whole:
            transpose(first_quadrant[:, first:end], column[first:end].broadcast(1, QUADRANT))
        else:
            transpose(dst[0:1, first:end], column[first:end])
    if whole < count and lanes > 1:
        move(first_quadrant[:, whole:], dst[0:1, whole:], [0] * first_quadrant.shape[0])
    repeat(dst, QUADRANT, engine)


@dataclass
class TransposedColumn(nl.NKIObject):
    """The same by one transpose on the Tensor Engine."""

    dtype: str  # a transposed_dtype

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [transposed_output("dst", self.dtype), transposed_input("src", self.dtype)]

    def take(self, count: int, scratch: Scratch) -> Transposer:
        return take_transposer([], [self.dtype], count, scratch)

    def run(self, piece: Piece, transposer: Transposer) -> None:
        transposer.run([], [piece.tile("dst")], _column_as_rows, piece.tile("src"))


def _column_as_rows(column: Tile, block: Block) -> list[Tile]:
    return [column]
