"""How the kernels walk a matrix of any size in bounded SBUF: a strip of columns at a time, in blocks of rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nkilib_ext import broadcast, nisa, nl

from .cores import is_trn1, own_rows, share_start, this_core

Tile = nl.NkiTensor
TILE_ROWS = 128
STRIP = 1024  # columns
LONG_BLOCK = 2048  # elements a lane, for kernels that the Vector Engine bounds: each instruction costs it 75 more
BANK = 512  # float32 columns of PSUM that one matmul may write
_AHEAD = 3  # loads in flight, so that none waits behind the store before it even if the compiler keeps their order


def output(shape: tuple[int, ...], dtype: str) -> Tile:
    return nl.ndarray(shape, dtype=dtype, buffer=nl.shared_hbm)


def tile(shape: tuple[int, ...], dtype: str = nl.float32, buffer: Any = nl.sbuf) -> Tile:
    """Cut from 128 lanes, so that it starts on lane 0 and can meet any other in one instruction."""
    return nl.ndarray((TILE_ROWS, *shape[1:]), dtype=dtype, buffer=buffer)[0 : shape[0]]


def float32_operand(shape: tuple[int, ...]) -> Tile:
    """For one input of many ``tensor_tensor``. Trn1 runs those twice as fast if it is in PSUM; later chips do not."""
    return tile(shape, nl.float32, nl.psum if is_trn1() else nl.sbuf)


def load(view: Tile, dtype: str | None = None) -> Tile:
    loaded = tile(view.shape, view.dtype if dtype is None else dtype)
    nisa.dma_copy(dst=loaded, src=view)
    return loaded


def copy_aside(dst: Tile, src: Tile) -> None:
    """An exact copy, which from Trn2 on leaves the Vector Engine free. ``activation`` would flush subnormals."""
    nisa.tensor_copy(dst=dst, src=src, engine=nisa.engine.vector if is_trn1() else nisa.engine.scalar)


def without_nan(source: Tile, dtype: str) -> Tile:
    """A copy with ``-inf`` for NaN, since AWS does not say what a maximum or a search does with that."""
    is_number, clean = tile(source.shape, nl.uint16), tile(source.shape, dtype)
    nisa.tensor_tensor(dst=is_number, data1=source, data2=source, op=nl.equal)
    nisa.select_reduce(dst=clean, predicate=is_number, on_true=source, on_false=-math.inf)
    return clean


def on_every_lane(row: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """Load a row of HBM into all the lanes, as a ``float32_operand``."""
    rows = float32_operand((TILE_ROWS, row.shape[1]))
    broadcast(rows, row if row.dtype == nl.float32 else load(row, nl.float32), engine=engine)
    return rows


def padded_for_dma(source: Tile, filler: int) -> Tile:
    """For either tile of a DMA by indices. AWS's library says that it takes one lane, or a multiple of 16."""
    lanes, columns = source.shape
    if lanes == 1 or lanes % 16 == 0:
        return source
    result = tile((lanes + 16 - lanes % 16, columns), source.dtype)
    nisa.memset(dst=result, value=filler)
    nisa.tensor_copy(dst=result[0:lanes], src=source, engine=nisa.engine.vector)
    return result


def pieces(view: Tile, axis: int, size: int) -> list[Tile]:
    """The view, cut along an axis into pieces of this size. The last may be shorter."""
    length = view.shape[axis]
    return [view.slice(axis, first, min(first + size, length)) for first in range(0, length, size)]


def own_row_tiles(matrix: Tile) -> list[Tile]:
    """This core's share of the rows, as views with one row in each lane."""
    has_none = share_start(matrix.shape[0], this_core()) == share_start(matrix.shape[0], this_core() + 1)
    return [] if has_none else pieces(own_rows(matrix), 0, TILE_ROWS)


def strips(tensors: list[Tile], by_rows: bool = False, width: int = STRIP) -> list[list[Tile]]:
    """This core's share of the columns, in strips. Each entry holds the same columns of every tensor.

    With ``by_rows`` there is one strip: this core's share of the rows, and the whole of any tensor of one row.
    """
    if by_rows:
        return [[own_rows(tensor) if tensor.shape[0] > 1 else tensor for tensor in tensors]]
    start, end = (share_start(tensors[0].shape[1], core) for core in (this_core(), this_core() + 1))
    return [[tensor[:, first : min(first + width, end)] for tensor in tensors] for first in range(start, end, width)]


def depth_for(strip: Tile, elements: int = STRIP) -> int:
    """The rows that a lane needs to hold for an instruction to be that long."""
    return elements // strip.shape[1]


def blocks(strip: Tile, depth: int) -> list[Tile]:
    """The rows as views of ``(lanes, rows a lane, columns)``. No block is larger than the first on any axis."""
    result = []
    first = 0
    while first < strip.shape[0]:
        left = strip.shape[0] - first
        lanes = min(left, TILE_ROWS)
        rows = min(depth, left // lanes)
        result.append(strip[first : first + lanes * rows].reshape_dim(0, (lanes, rows)))
        first += lanes * rows
    return result


def along_rows(row: Tile, block: Tile) -> Tile:
    """A ``(lanes, columns)`` tile, seen once for each row that a lane of the block holds."""
    return row[0 : block.shape[0]].expand_dim(1).broadcast(1, block.shape[1])


@dataclass
class Loads(nl.NKIObject):
    """Views of HBM, loaded a few ahead of their use."""

    views: list[Tile]
    dtype: str | None
    tiles: list[Tile]

    def get(self, index: int) -> Tile:
        while len(self.tiles) < min(index + 1 + _AHEAD, len(self.views)):
            self.tiles.append(load(self.views[len(self.tiles)], self.dtype))
        return self.tiles[index]

    def __iter__(self) -> Iterator[Tile]:
        return map(self.get, range(len(self.views)))


def prefetch(views: list[Tile], dtype: str | None = None) -> Loads:
    loads = Loads(views, dtype, [])
    if views:
        loads.get(0)
    return loads
