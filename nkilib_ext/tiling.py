"""How a kernel of your own walks a matrix of any size, in bounded SBUF and on one core or two.

The matrix is taken a *strip* of columns at a time, and each strip in *blocks* of rows. A block is
``(lanes, rows, columns)``: in a narrow strip each lane holds several rows, so that instructions stay long.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import nki.isa as nisa
import nki.language as nl

from .block.checks import FLOATS, check_dtype
from .block.cores import core_count, exchange, this_core
from .block.operators import is_trn1
from .block.transfers import ahead
from .chips import LANES
from .ops.cores import meet
from .ops.tensors import output
from .primitives.core import checks
from .primitives.core.operators import Op
from .primitives.core.tiles import Tile, ceil_div, spans
from .primitives.reduce.total import Total

__all__ = [
    "Strip",
    "Tile",
    "ahead",
    "along_rows",
    "check_engine",
    "check_matrix",
    "core_count",
    "exchange",
    "float32_operand",
    "load",
    "meet",
    "output",
    "pieces",
    "strips",
    "this_core",
    "tile",
]

_AHEAD = 3  # loads in flight, so that none waits behind the store before it even if the compiler keeps their order
_FEW_COLUMNS = 256
_MANY_ROWS = 512
_LONG_COLUMN = 131072  # rows. One core finishes a lone column of fewer sooner than two that must meet.


def check_matrix(
    kernel: str, role: str, tensor: Tile, shape: tuple[int, int] | None = None, dtypes: tuple[str, ...] = FLOATS
) -> None:
    """Raise an ``AssertionError`` that names the kernel and the argument, unless this is such a matrix."""
    assert isinstance(tensor, Tile), f"{kernel}: {role} must be an array, got {tensor!r}"
    assert len(tensor.shape) == 2, f"{kernel}: {role} must have two axes, got shape {tensor.shape}"
    assert shape in (None, tuple(tensor.shape)), f"{kernel}: {role} must have shape {shape}, got {tensor.shape}"
    check_dtype(kernel, role, tensor, dtypes)


def check_engine(kernel: str, engine: nisa.engine) -> None:
    """Raise an ``AssertionError`` that names the kernel, unless reductions and broadcasts take this engine."""
    checks.check_engine(kernel, engine, nisa.engine.tensor)


def tile(shape: tuple[int, ...], dtype: str = nl.float32, buffer: Any = nl.sbuf) -> Tile:
    """A new tile, cut from 128 lanes so that it starts on lane 0 and can meet any other in one instruction."""
    return nl.ndarray((LANES, *shape[1:]), dtype=dtype, buffer=buffer)[0 : shape[0]]


def float32_operand(shape: tuple[int, ...]) -> Tile:
    """A tile for one input of many ``tensor_tensor``. On Trn1 it is in PSUM, where those run twice as fast."""
    return tile(shape, nl.float32, nl.psum if is_trn1() else nl.sbuf)


def load(view: Tile, dtype: str | None = None) -> Tile:
    """A view of HBM, in a new ``tile``."""
    loaded = tile(view.shape, dtype or view.dtype)
    nisa.dma_copy(dst=loaded, src=view)
    return loaded


def pieces(view: Tile, axis: int, size: int) -> list[Tile]:
    """The view, cut along an axis into pieces of this size. The last may be shorter."""
    return [view.slice(axis, span.start, span.stop) for span in spans(view.shape[axis], size)]


def along_rows(row: Tile, block: Tile) -> Tile:
    """A ``(lanes, columns)`` tile, seen once for each row that a lane of the block holds."""
    return row[0 : block.shape[0]].expand_dim(1).broadcast(1, block.shape[1])


@dataclass(frozen=True)
class Strip(nl.NKIObject):
    """The ``rows`` and ``columns`` of a matrix that this core takes in one go, as slices. ``strips`` makes them.

    ``shape`` is that of a tile with a value for each column, in every lane that a block uses.
    """

    rows: slice
    columns: slice
    depth: int  # the most rows that a lane holds in one block
    is_shared: bool  # whether the other core has the same columns, and the other rows

    @property
    def shape(self) -> tuple[int, int]:
        return min(LANES, self.rows.stop - self.rows.start), self.columns.stop - self.columns.start

    def blocks(self, matrix: Tile) -> list[Tile]:
        """The strip's blocks, as views of a matrix with these rows. One of a single column serves every strip."""
        left, views = matrix[self.rows, self.columns if matrix.shape[1] > 1 else slice(1)], []
        first = 0
        while first < left.shape[0]:
            lanes = min(left.shape[0] - first, LANES)
            depth = min(self.depth, (left.shape[0] - first) // lanes)
            views.append(left[first : first + lanes * depth].reshape_dim(0, (lanes, depth)))
            first += lanes * depth
        return views

    def loads(self, matrix: Tile, dtype: str | None = None) -> Iterator[Tile]:
        """The same blocks as tiles. The first few are loaded now, and each other a few turns before its own."""
        return ahead((load(view, dtype) for view in self.blocks(matrix)), _AHEAD)

    def reduce(self, dst: Tile, blocks: Iterable[Tile], op: Op, engine: nisa.engine = nisa.engine.unknown) -> None:
        """Give every lane of ``dst`` each column's ``Total`` over these blocks, and over the other core's."""
        total = Total(op, engine)
        # Short parts leave few rows to combine at the end, and let a sum stay in one bank of PSUM.
        longest = 2048 if op is not nl.add else 512 if engine == nisa.engine.tensor else 1024
        for block in blocks:
            for part in pieces(block, 1, max(1, longest // block.shape[2])):
                total.add(part)
        total.finish(dst)
        if self.is_shared:
            nisa.tensor_tensor(dst=dst, data1=dst, data2=exchange(dst), op=op)


def strips(matrix: Tile, width: int = 1024, block_size: int = 2048, share_rows: bool = True) -> list[Strip]:
    """This core's strips, of up to ``width`` columns, in blocks of up to ``block_size`` elements a lane.

    Two cores split the columns, and get equally many strips unless there is only one column. But half of a short row
    makes a slow DMA, so they split the rows of a tall, narrow matrix, if ``share_rows`` lets them. Trn1's cores can
    neither exchange tiles nor wait for each other, so each gets all the work.
    """
    rows, columns = matrix.shape
    cores, core = core_count(), this_core()
    is_tall = rows >= (_MANY_ROWS if columns > 1 else _LONG_COLUMN) and columns <= min(width, _FEW_COLUMNS)
    if share_rows and is_tall and cores == 2:
        mine = slice(rows * core // 2, rows * (core + 1) // 2)
        return [Strip(mine, slice(0, columns), max(1, block_size // columns), is_shared=True)]
    start, end = columns * core // cores, columns * (core + 1) // cores
    firsts = [min(start + first, end - 1) for first in range(0, ceil_div(columns, cores), width) if start < end]
    return [
        Strip(slice(0, rows), slice(first, stop), max(1, block_size // (stop - first)), is_shared=False)
        for first, stop in pairwise([*firsts, end])
    ]
