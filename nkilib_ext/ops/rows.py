"""How the ops that move rows walk a matrix in bounded SBUF."""

from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ..block.operators import VECTOR
from ..block.scratch import Scratch, Tile
from ..chips import LANES
from ..primitives.core.tiles import ceil_div
from .indices import SKIP, dma_lanes, load_indices

_MOST_ROWS_A_LANE = 16
_NARROW = 256  # elements of a row, which take less time to move than their DMA takes to issue


def pieces(span: range, size: int) -> list[range]:
    """The span in pieces of this size. The last may be shorter."""
    return [span[first : first + size] for first in range(0, len(span), size)]


def strips(span: range, widest: int) -> list[slice]:
    """The span in as few pieces as will do, of nearly equal sizes, since a narrow DMA costs as much as a wide one."""
    count = max(1, ceil_div(len(span), widest))
    return [slice(each.start, each.stop) for each in pieces(span, max(1, ceil_div(len(span), count)))]


def cuts_for(rows: range, *matrices: Tile) -> int:
    """Into how many parts to cut each row of these matrices, so that a few wide rows still keep many lanes busy."""
    cuts, width = 1, matrices[0].shape[1]
    if all(matrix.is_contiguous() for matrix in matrices):
        while 2 * cuts * len(rows) <= LANES and width % (2 * cuts) == 0 and width // cuts > _NARROW:
            cuts *= 2
    return cuts


def cut(matrix: Tile, cuts: int) -> Tile:
    """The matrix with a row for each part of a row."""
    return matrix if cuts == 1 else matrix.reshape((matrix.shape[0] * cuts, matrix.shape[1] // cuts))


@dataclass(frozen=True)
class RowTile:
    """Neighbouring rows of a matrix, as a tile holds them: ``depth`` to a lane, or else each cut over several lanes."""

    rows: range
    cuts: int

    @property
    def span(self) -> range:
        """Its rows of the cut matrix."""
        return range(self.rows.start * self.cuts, self.rows.stop * self.cuts)

    @property
    def depth(self) -> int:
        return ceil_div(len(self.span), LANES)

    @property
    def lanes(self) -> int:
        return dma_lanes(ceil_div(len(self.span), self.depth))

    def entries(self, flat: Tile, a_row: int) -> Tile:
        """Its part of a tensor that has ``a_row`` entries for each row, repeated for each part of a row."""
        own = flat[self.rows.start * a_row : self.rows.stop * a_row]
        return own if self.cuts == 1 else own.reshape_dim(0, (len(self.rows), 1, a_row)).broadcast(1, self.cuts)

    def indices(self, flat: Tile, a_row: int) -> Tile:
        return load_indices(self.entries(flat, a_row), (self.lanes, self.depth * a_row))

    def follow_cuts(self, indices: Tile) -> None:
        """Turn indices of whole rows, or -1, into those of each lane's part."""
        if self.cuts > 1:
            part, is_skipped = Scratch().tile((self.lanes, 1), nl.int32), Scratch().tile(indices.shape, nl.uint16)
            nisa.iota(dst=part, pattern=[[0, 1]], channel_multiplier=1)
            nisa.tensor_scalar(part, part, nl.bitwise_and, self.cuts - 1, engine=VECTOR)
            nisa.tensor_scalar(is_skipped, indices, nl.less, 0.0, engine=VECTOR)
            bits = self.cuts.bit_length() - 1
            nisa.tensor_scalar(indices, indices, nl.left_shift, bits, op1=nl.bitwise_or, operand1=part, engine=VECTOR)
            nisa.tensor_copy_predicated(dst=indices, src=SKIP, predicate=is_skipped)

    def parts(self, tile: Tile, matrix: Tile) -> list[tuple[Tile, Tile]]:
        """The full lanes of a ``(lanes, depth, columns)`` tile and the short one, with their rows of the cut matrix."""
        lanes, rest = divmod(len(self.span), self.depth)
        first, middle, end = self.span.start, self.span.stop - rest, self.span.stop
        parts = [(tile[0:lanes], matrix[first:middle].reshape_dim(0, (lanes, self.depth)))]
        if rest:
            parts.append((tile[lanes : lanes + 1, 0:rest], matrix[middle:end].reshape_dim(0, (1, rest))))
        return parts


def row_tiles(rows: range, depth: int, cuts: int) -> list[RowTile]:
    """With about this many rows to a lane, so that narrow ones are loaded and stored in long runs."""
    return [RowTile(each, cuts) for each in pieces(rows, LANES * min(max(1, depth), _MOST_ROWS_A_LANE))]
