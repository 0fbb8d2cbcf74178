"""A reduction over the blocks of a strip that crosses the lanes once, at the end."""

from dataclasses import dataclass
from typing import Any, Optional

from nkilib_ext import all_reduce, nisa, nl, reduce

from .tiling import TILE_ROWS, Tile, tile

_BANK = 512  # float32 columns that one matmul may write


@dataclass
class Total(nl.NKIObject):
    """Partial results wait in PSUM, where a ``tensor_tensor`` runs at twice its speed in SBUF."""

    op: Any
    engine: nisa.engine
    partial: Optional[Tile] = None
    ones: Optional[Tile] = None

    def add(self, block: Tile) -> None:
        """Take in a block. The first must be the largest."""
        lanes, rows, _ = block.shape
        is_first = self.partial is None
        if self.partial is None:
            self.partial = tile(block.shape, nl.float32, nl.psum)
        partial = self.partial[0:lanes, 0:rows]
        if self.op == nl.add and self.engine == nisa.engine.tensor:
            self._multiply_by_ones(self.partial[:, 0:rows].flatten_dims(1, 2), block.flatten_dims(1, 2), is_first)
        elif is_first:
            nisa.tensor_copy(dst=partial, src=block, engine=nisa.engine.vector)
        else:
            nisa.tensor_tensor(dst=partial, data1=block, data2=partial, op=self.op)

    def _multiply_by_ones(self, sums: Tile, block: Tile, is_first: bool) -> None:
        """The Tensor Engine sums the lanes as it accumulates, and gives every lane the result."""
        if self.ones is None:
            self.ones = tile((TILE_ROWS, sums.shape[0]), block.dtype)
            nisa.memset(dst=self.ones, value=1.0)
        for first in range(0, block.shape[1], _BANK):
            end = min(first + _BANK, block.shape[1])
            nisa.nc_matmul(
                dst=sums[:, first:end],
                stationary=self.ones[0 : block.shape[0]],
                moving=block[:, first:end],
                is_stationary_onezero=True,
                accumulate=not is_first,
            )

    def finish(self, dst: Tile) -> None:
        """Write each column's result to dst: one lane, or as many as the first block had."""
        assert self.partial is not None
        lanes, rows, columns = self.partial.shape
        by_lane = self.partial[:, 0, :]
        if rows > 1:
            by_lane = tile((lanes, columns))
            nisa.tensor_reduce(dst=by_lane, op=self.op, data=self.partial.permute((0, 2, 1)), axis=2)
        if self.ones is not None:
            nisa.tensor_copy(dst=dst, src=by_lane[0 : dst.shape[0]], engine=nisa.engine.vector)
        elif dst.shape[0] == 1:
            reduce(dst, by_lane, self.op, engine=self.engine)
        else:
            all_reduce(dst, by_lane, self.op, engine=self.engine)
