"""Sorting a tile, and finding its largest elements."""

import nki.language as nl

from ..primitives.core.overlap import check_overlaps
from .checks import check_output, check_same_shape, check_switch, check_tile
from .ordering.sorted_rows import WIDEST, sort_rows
from .ordering.workspace import Workspace, in_hbm
from .relayout import from_hbm, to_hbm
from .scratch import Alloc, Tile


def sort(dst: Tile, dst_index: Tile, src: Tile, descending: bool = False, alloc: Alloc | None = None) -> None:
    """A stable sort of all the elements of a tile.

        src         5 2 | 7 2
        dst         2 2 | 5 7
        dst_index   1 3 | 0 2

    A NaN is replaced by the infinity that comes last. -0.0 and 0.0 are equal, and keep their signs.

    Args:
        dst: ``src``'s shape and dtype.
        dst_index: int32 tile of that shape, which gets where each element came from.
        src: ``(P, F)`` tile of floats or integers, of at most 2048 columns.
        descending: Whether the largest comes first. Equal elements keep their order either way.
        alloc: Source of scratch: at most 32 KiB a lane, and 128 bytes for each column of ``src``.

    Example:
        block.sort(keys, order, keys)

    Cost: that of ``ops.sort``, and 3 us to pass the tiles through ``nl.private_hbm``.
    """
    name = "block.sort"
    check_tile(name, "src", src, widest=WIDEST)
    _check_outputs(name, dst, dst_index, src)
    check_same_shape(name, "dst", dst, "src", src)
    _first(dst, dst_index, src, check_switch(name, "descending", descending), alloc)


def _check_outputs(name: str, dst: Tile, dst_index: Tile, src: Tile) -> None:
    check_output(name, "dst", dst, (src.dtype,))
    check_output(name, "dst_index", dst_index, (nl.int32,))
    check_same_shape(name, "dst_index", dst_index, "dst", dst)
    check_overlaps(name, {"dst": dst, "dst_index": dst_index}, {})


def _first(dst: Tile, dst_index: Tile, src: Tile, descending: bool, alloc: Alloc | None) -> None:
    """Each step wants the sequence in a layout of its own, which only a DMA from HBM can give it."""
    work = Workspace(alloc)
    with work.scope():
        row = to_hbm(src, work).reshape((1, src.size))
    values, indices = in_hbm((1, dst.size), src.dtype), in_hbm((1, dst.size), nl.int32)
    sort_rows(values, indices, row, descending, work)
    from_hbm(dst, values[0], work)
    from_hbm(dst_index, indices[0], work)
