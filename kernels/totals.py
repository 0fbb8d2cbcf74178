"""A reduction over the blocks of a strip that crosses the lanes once, at the end."""

from dataclasses import dataclass
from typing import Any

from nkilib_ext import all_reduce, nisa, nl, reduce

from .cores import from_other_core, is_trn1
from .tiling import BANK, STRIP, TILE_ROWS, Tile, copy_aside, float32_operand, pieces, tile


@dataclass
class Total(nl.NKIObject):
    """Blocks are combined element by element into one partial result. The first block must be the largest."""

    op: Any
    engine: nisa.engine
    partial: Tile | None = None
    ones: Tile | None = None
    by_rows: bool = False  # whether the other core has the other half of the rows

    def add(self, block: Tile) -> None:
        if self._keeps_dtype():
            self._combine(block)
            return
        by_matmul = self.op == nl.add and self.engine == nisa.engine.tensor
        step = max(1, (BANK if by_matmul else STRIP) // block.shape[2])  # so that the partial result fits PSUM
        for part in pieces(block, 1, step):
            if by_matmul:
                self._multiply_by_ones(part)
            else:
                self._combine(part)

    def _keeps_dtype(self) -> bool:
        """A maximum or minimum is exact in the blocks' own dtype, and from Trn2 on 16-bit floats go twice as fast."""
        return bool(self.op != nl.add and not is_trn1())

    def _combine(self, block: Tile) -> None:
        if self.partial is None:
            self.partial = tile(block.shape, block.dtype) if self._keeps_dtype() else float32_operand(block.shape)
            copy_aside(self.partial, block)
        else:
            partial = self.partial[0 : block.shape[0], 0 : block.shape[1]]
            nisa.tensor_tensor(dst=partial, data1=block, data2=partial, op=self.op)

    def _multiply_by_ones(self, block: Tile) -> None:
        """The Tensor Engine sums the lanes as it accumulates, and gives every lane the result."""
        is_first = self.partial is None
        if self.partial is None or self.ones is None:
            self.partial = tile(block.shape, nl.float32, nl.psum)
            self.ones = tile((TILE_ROWS, block.shape[0]), block.dtype)
            nisa.memset(dst=self.ones, value=1.0)
        sums = self.partial[:, 0 : block.shape[1]].flatten_dims(1, 2)
        add_by_matmul(sums, self.ones[0 : block.shape[0]], block.flatten_dims(1, 2), is_first)

    def finish(self, dst: Tile) -> None:
        """Write each column's result to dst: one lane, or as many as the first block had."""
        assert self.partial is not None
        by_lane = self.partial[:, 0, :]
        if self.partial.shape[1] > 1 or self.by_rows:
            by_lane = fold_rows(self.partial, self.op)
        if self.by_rows:
            nisa.tensor_tensor(dst=by_lane, data1=by_lane, data2=from_other_core(by_lane), op=self.op)
        if self.ones is not None:
            copy_aside(dst, by_lane[0 : dst.shape[0]])
        elif dst.shape[0] == 1:
            reduce(dst, by_lane, self.op, engine=self.engine)
        else:
            all_reduce(dst, by_lane, self.op, engine=self.engine)


def add_by_matmul(sums: Tile, choice: Tile, terms: Tile, is_first: bool) -> None:
    """Add ``choice.T @ terms`` to sums in PSUM, or start them so. ``choice`` holds only ones and zeros."""
    for bank, part in zip(pieces(sums, 1, BANK), pieces(terms, 1, BANK), strict=True):
        nisa.nc_matmul(dst=bank, stationary=choice, moving=part, is_stationary_onezero=True, accumulate=not is_first)


def fold_rows(block: Tile, op: Any) -> Tile:
    """Combine the rows that each lane holds."""
    lanes, rows, columns = block.shape
    # A reduction has no fast mode for 16-bit floats, so long ones are halved first.
    while block.dtype != nl.float32 and rows % 2 == 0 and rows * columns >= STRIP:
        rows = rows // 2
        halved = tile((lanes, rows, columns), block.dtype)
        nisa.tensor_tensor(dst=halved, data1=block[:, 0:rows], data2=block[:, rows : 2 * rows], op=op)
        block = halved
    if rows == 1 and block.buffer == nl.sbuf:
        return block[:, 0, :]
    by_lane = tile((lanes, columns), block.dtype)
    nisa.tensor_reduce(dst=by_lane, op=op, data=block.permute((0, 2, 1)), axis=2)
    return by_lane
