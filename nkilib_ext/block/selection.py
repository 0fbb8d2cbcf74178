"""Sorting a tile, and finding its largest elements."""

import nki.language as nl

from ..primitives.core.overlap import check_overlaps
from .checks import check_output, check_range, check_same_shape, check_switch, check_tile
from .ordering.best import MAX_K, first_of_rows
from .ordering.sorted_rows import WIDEST
from .ordering.workspace import Workspace
from .relayout import from_hbm, to_hbm
from .scratch import Alloc, Tile, private

_WIDEST_SEARCHED = 8192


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
        alloc: Source of scratch: at most 56 KiB a lane, or 100 KiB if ``src`` has over 1024 columns.

    Example:
        block.sort(keys, order, keys)

    Cost: that of ``ops.sort``, and 4 us to pass the tiles through ``nl.private_hbm``.
    """
    name = "block.sort"
    check_tile(name, "src", src, widest=WIDEST)
    _check_outputs(name, dst, dst_index, src)
    check_same_shape(name, "dst", dst, "src", src)
    _first(dst, dst_index, src, check_switch(name, "descending", descending), alloc)


def topk(dst: Tile, dst_index: Tile, src: Tile, alloc: Alloc | None = None) -> None:
    """The largest elements of a tile, the largest first. k is the number of elements in ``dst``.

        src         5 2 | 7 5      into one lane of 3
        dst         7 5 5
        dst_index   2 0 3

    The first wins a tie, and a NaN is replaced by -inf. -0.0 and 0.0 are equal, and keep their signs.
    It may branch at run time, which two cores must do together. So both make the call, with the same shapes.

    Args:
        dst: Tile with ``src``'s dtype, of any shape with at most 2048 elements, and no more than ``src`` has.
        dst_index: int32 tile of that shape, which gets where each element came from.
        src: ``(P, F)`` tile of floats or integers, of at most 8192 columns.
        alloc: Source of scratch: at most 72 KiB a lane, and 32 bytes for each element of ``dst``.

    Example:
        block.topk(best_logits, best_tokens, logits)

    Cost: that of ``ops.topk``, and 4 us to pass the tiles through ``nl.private_hbm``.
    """
    name = "block.topk"
    check_tile(name, "src", src, widest=_WIDEST_SEARCHED)
    _check_outputs(name, dst, dst_index, src)
    check_range(name, "k, the number of elements in dst,", dst.size, 1, min(src.size, MAX_K))
    _first(dst, dst_index, src, True, alloc)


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
    values, indices = private((1, dst.size), src.dtype), private((1, dst.size), nl.int32)
    first_of_rows(values, indices, row, descending, [range(1)] * 2, work)
    from_hbm(dst, values[0], work)
    from_hbm(dst_index, indices[0], work)
