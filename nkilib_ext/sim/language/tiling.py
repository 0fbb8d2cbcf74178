"""The functions that view or allocate storage as a grid, and ``empty_like``, which takes a grid too."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from ..machine.errors import Rule, not_modelled, refuse
from ..machine.tensors.allocator import ndarray
from ..machine.tensors.layout import Shape, checked_shape, dense_strides
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.events import MemoryRegion
from .grids import GridAxis, NkiBlockGrid, NkiGrid, NkiTileGrid
from .program import is_on_chip

Address = tuple[int, int] | None
_Like = TypeVar("_Like", NkiTensor, NkiTileGrid, NkiBlockGrid)
_TRANSPOSES = ((1, 0), (2, 1, 0), (3, 1, 2, 0))  # those of nisa.dma_transpose


def _checked_tile_shape(tile_shape: object, least: int, most: int) -> Shape:
    sizes = checked_shape(tile_shape)
    if not max(least, 2) <= len(sizes) <= most:
        problem = f"tile_shape {sizes} does not suit a source of {most} axes"
        refuse(
            Rule.RANK, problem, "give a size for each axis, and two at least; only in HBM may leading ones be left out"
        )
    return sizes


def _axes(shape: Shape, strides: Shape, tile_shape: Shape) -> list[GridAxis]:
    batch = len(shape) - len(tile_shape)
    sizes = (1,) * batch + tile_shape
    axes = [GridAxis.whole(*each) for each in zip(shape, sizes, strides, strict=True)]
    return [replace(axis, is_batch=place < batch) for place, axis in enumerate(axes)]


def tiles(source: NkiTensor | NkiGrid, *, tile_shape: Shape | None = None) -> NkiTileGrid:
    """View a tensor as a grid of tiles, cut a grid into other tiles, or open a block up into its tiles."""
    if isinstance(source, NkiGrid):
        return _retiled(source, tile_shape)
    if not isinstance(source, NkiTensor) or source.is_indirect():
        refuse(Rule.ARGUMENT, "source must be a grid, or a tensor with no run-time index", "tile the whole tensor")
    sizes = _checked_tile_shape(tile_shape, source.ndim if is_on_chip(source.buffer) else 2, source.ndim)
    return NkiTileGrid(source, source.offset, tuple(_axes(source.shape, source.strides, sizes)))


def _retiled(grid: NkiGrid, tile_shape: Shape | None) -> NkiTileGrid:
    if tile_shape is None and isinstance(grid, NkiTileGrid):
        return grid
    rank = len(grid.tile_shape)
    sizes = grid.tile_shape if tile_shape is None else _checked_tile_shape(tile_shape, rank, rank)
    offset, axes = grid._offset, [axis for axis in grid._axes if axis.is_batch]
    for axis, size in zip(grid._tiled, sizes, strict=True):
        if size == axis.tile_size:
            axes.append(replace(axis, block_size=1, is_open=True))
        elif axis.moved_by is not None and axis.moved_by.by_row:
            not_modelled("cutting gathered rows into other tiles", "slice the indices instead")
        elif axis.is_one_run:
            offset += axis.tiles[0] * axis.tile_stride
            axes.append(replace(GridAxis.whole(axis.elements, size, axis.stride), moved_by=axis.moved_by))
        else:
            refuse(Rule.LAYOUT, f"the tiles of {grid} have gaps between them", "index down to one tile, and cut that")
    return NkiTileGrid(grid._storage, offset, tuple(axes))


def blocks(source: NkiTensor | NkiGrid, *, tile_shape: Shape | None = None, block_shape: Shape) -> NkiBlockGrid:
    """View a tensor or a grid as blocks of ``block_shape`` tiles."""
    grid, counts = tiles(source, tile_shape=tile_shape), checked_shape(block_shape)
    if len(counts) != len(grid.tile_shape):
        problem = f"block_shape {counts} and tile_shape {grid.tile_shape} differ in rank"
        refuse(Rule.RANK, problem, "give a number of tiles for each tiled axis")
    grouped = [replace(axis, block_size=count, is_open=True) for axis, count in zip(grid._tiled, counts, strict=True)]
    return NkiBlockGrid(grid._storage, grid._offset, (*(axis for axis in grid._axes if axis.is_batch), *grouped))


def alloc_tiles(
    *,
    tile_shape: Shape,
    element_shape: Shape,
    buffer: MemoryRegion,
    dtype: str,
    address: Address = None,
    name: str = "",
) -> NkiTileGrid:
    """New, unwritten storage as a grid. On chip, every row of tiles lies on the same lanes, one after another."""
    shape = checked_shape(element_shape)
    sizes = _checked_tile_shape(tile_shape, 2, len(shape))
    if not is_on_chip(buffer):
        return tiles(ndarray(shape, dtype, buffer, name, address), tile_shape=sizes)
    batch = len(shape) - len(sizes)
    counts = [-(-extent // size) for extent, size in zip(shape[batch:], sizes, strict=True)]
    # A partial tile after whole ones takes a whole tile's space, which keeps the tiles of PSUM on their banks.
    padded = [
        count * size if count > 1 else extent for count, size, extent in zip(counts, sizes, shape[batch:], strict=True)
    ]
    in_a_lane = (*shape[:batch], counts[0], *padded[1:])
    storage = ndarray((min(sizes[0], shape[batch]), math.prod(in_a_lane)), dtype, buffer, name, address)
    strides = dense_strides(in_a_lane)
    axes = _axes(shape, strides, sizes)
    axes[batch] = replace(axes[batch], stride=storage.shape[1], tile_stride=strides[batch])
    return NkiTileGrid(storage, 0, tuple(axes))


def alloc_blocks(
    *,
    tile_shape: Shape,
    block_shape: Shape,
    element_shape: Shape,
    buffer: MemoryRegion,
    dtype: str,
    address: Address = None,
    name: str = "",
) -> NkiBlockGrid:
    """The storage of ``alloc_tiles``, seen as blocks."""
    grid = alloc_tiles(
        tile_shape=tile_shape, element_shape=element_shape, buffer=buffer, dtype=dtype, address=address, name=name
    )
    return blocks(grid, block_shape=block_shape)


def empty_like(
    x: _Like,
    dtype: str | None = None,
    buffer: MemoryRegion | None = None,
    name: str = "",
    transpose_axes: Sequence[int] | None = None,
    address: Address = None,
) -> _Like:
    """New, unwritten storage like a tensor's or a grid's. With ``transpose_axes`` it suits ``nisa.dma_transpose``."""
    if not isinstance(x, NkiTensor | NkiGrid):
        refuse(Rule.ARGUMENT, f"x must be a tensor or a grid, got {type(x).__name__}", "use nl.ndarray(shape, dtype)")
    dtype, buffer = dtype or x.dtype, buffer or x.buffer
    if isinstance(x, NkiTensor):
        return ndarray(_transposed(x.shape, transpose_axes, buffer), dtype, buffer, name, address)
    if transpose_axes is not None and x._tile_count() > 1:
        not_modelled("transpose_axes for a grid of several tiles", "transpose one tile at a time")
    fresh = alloc_tiles(
        tile_shape=_transposed(x.tile_shape, transpose_axes, buffer),
        element_shape=_transposed(x.element_shape, transpose_axes, buffer),
        buffer=buffer,
        dtype=dtype,
        address=address,
        name=name,
    )
    pairs = zip(fresh._axes, [axis for axis in x._axes if axis.is_open or not axis.is_batch], strict=True)
    axes = tuple(replace(new, block_size=old.block_size, is_open=old.is_open) for new, old in pairs)
    return type(x)(fresh._storage, fresh._offset, axes)


def _transposed(shape: Shape, axes: Sequence[int] | None, buffer: MemoryRegion) -> Shape:
    if axes is None:
        return shape
    if axes not in _TRANSPOSES or len(axes) != len(shape):
        refuse(
            Rule.ARGUMENT, f"transpose_axes is {axes!r} for shape {shape}", f"pass the one of {_TRANSPOSES} that fits"
        )
    if buffer is not MemoryRegion.sbuf:
        refuse(Rule.BUFFER, "a transposing DMA writes only to SBUF", "pass buffer=nl.sbuf")
    return tuple(shape[axis] for axis in axes)
