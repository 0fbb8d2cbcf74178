"""Grids: views that address a tensor by the coordinates of its tiles, or of blocks of tiles.

We found no published shape for the ``data`` of several rows of tiles, and assume (rows of a tile, rows of tiles,
columns). We also assume that indexing a leading, untiled axis drops it from ``element_shape``.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from ..machine.dtypes import SIZE
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.tensors.indirect_views import Indirection, IndirectView, row_indices, single_index
from ..machine.tensors.layout import Layout, RunTimeIndex, Shape, whole
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.events import MemoryRegion

_ONE_INDEX = "a grid takes one run-time index", "compute one index for a flattened tensor"


@dataclass(frozen=True, eq=False)
class GridElementOffset:
    """A key for a grid that counts elements, rather than tiles or blocks."""

    offset: int | NkiTensor | RunTimeIndex


def grid_element_offset(offset: int | NkiTensor | RunTimeIndex) -> GridElementOffset:
    """Mark a key for a grid as a number of elements. It should be the start of a tile, or of a block."""
    if not isinstance(offset, NkiTensor | RunTimeIndex) and (isinstance(offset, bool) or whole(offset, "offset") < 0):
        refuse(Rule.ARGUMENT, f"offset is {offset!r}", "pass an integer from 0 up, or a run-time scalar")
    return GridElementOffset(offset)


@dataclass(frozen=True)
class GridAxis:
    """One axis of the source, cut into tiles. Strides are in elements of the storage."""

    extent: int
    tile_size: int
    stride: int  # between neighbouring elements of a tile
    tile_stride: int  # between neighbouring tiles, which on chip may lie side by side in the same lanes
    tiles: tuple[int, ...]  # those that are selected
    block_size: int = 1  # tiles to a coordinate
    is_batch: bool = False  # a leading axis, which tile_shape leaves out
    is_open: bool = True  # until an integer index consumes its coordinate
    moved_by: Indirection | None = None  # a run-time index; the fields above are then as they would be for 0

    @classmethod
    def whole(cls, extent: int, tile_size: int, stride: int) -> "GridAxis":
        return cls(extent, tile_size, stride, tile_size * stride, tuple(range(-(-extent // tile_size))))

    @property
    def coordinates(self) -> int:
        return -(-len(self.tiles) // self.block_size)

    @property
    def elements(self) -> int:
        last = min(self.tile_size, self.extent - self.tiles[-1] * self.tile_size)
        return (len(self.tiles) - 1) * self.tile_size + last

    @property
    def has_remainder(self) -> bool:
        return self.elements % self.tile_size != 0

    @property
    def steps(self) -> set[int]:
        """The distances between the selected tiles."""
        return {(second - first) * self.tile_stride for first, second in pairwise(self.tiles)}

    @property
    def is_one_run(self) -> bool:
        return self.steps <= {self.tile_size * self.stride}

    @property
    def coordinate_step(self) -> int:
        """How many tiles of the source lie between neighbouring coordinates."""
        return self.tiles[self.block_size] - self.tiles[0] if self.coordinates > 1 else self.block_size

    def indexed(self, key: object) -> "GridAxis":
        count = self.coordinates
        if isinstance(key, slice):
            bounds_fit = all(bound is None or isinstance(bound, int) for bound in (key.start, key.stop, key.step))
            chosen = list(range(count)[key]) if bounds_fit and (key.step is None or key.step > 0) else []
        else:
            chosen = [key % count] if key in range(-count, count) else []  # type: ignore[operator]
        if not chosen:
            way_out = f"give an integer below {count}, or a slice of integers with a positive step"
            refuse(Rule.RANGE, f"{key!r} selects none of {count} grid coordinates", way_out)
        size = self.block_size
        tiles = tuple(tile for cell in chosen for tile in self.tiles[int(cell) * size : (int(cell) + 1) * size])
        return replace(self, tiles=tiles, is_open=isinstance(key, slice))


class NkiGrid:
    """A selection of tiles. Indexing gives a smaller grid, and ``data`` gives the operand for an instruction."""

    def __init__(self, storage: NkiTensor, offset: int, axes: tuple[GridAxis, ...]) -> None:
        self._storage, self._offset, self._axes = storage, offset, axes

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, tile_shape={self.tile_shape}, buffer={self.buffer.value})"

    @property
    def _tiled(self) -> list[GridAxis]:
        return [axis for axis in self._axes if not axis.is_batch]

    @property
    def shape(self) -> Shape:
        return tuple(axis.coordinates for axis in self._axes if axis.is_open)

    @property
    def tile_shape(self) -> Shape:
        return tuple(axis.tile_size for axis in self._tiled)

    @property
    def element_shape(self) -> Shape:
        return tuple(axis.elements for axis in self._axes if axis.is_open or not axis.is_batch)

    @property
    def index_step_elements(self) -> Shape:
        return tuple(axis.coordinate_step * axis.tile_size for axis in self._axes if axis.is_open)

    @property
    def dtype(self) -> str:
        return self._storage.dtype

    @property
    def buffer(self) -> MemoryRegion:
        return self._storage.buffer

    @property
    def is_remainder(self) -> bool:
        return any(axis.has_remainder for axis in self._axes)

    def __getitem__(self, key: Any) -> Self:
        keys = list(key) if isinstance(key, tuple) else [key]
        places = [place for place, axis in enumerate(self._axes) if axis.is_open]
        for at, item in enumerate(keys):
            if item is ...:
                keys[at : at + 1] = [slice(None)] * (len(places) - len(keys) + 1)
                break
        if len(keys) > len(places):
            refuse(Rule.RANK, f"{len(keys)} indices for a grid of shape {self.shape}", "slice elements from .data")
        axes, offset = list(self._axes), self._offset
        for place, item in zip(places, keys, strict=False):
            if isinstance(item, NkiTensor) and item.size > 1:
                offset += axes[place].tiles[0] * axes[place].tile_stride
                axes[place] = self._at_rows(axes[place], item)
            else:
                axes[place] = self._at_coordinate(axes[place], item)
        if sum(axis.moved_by is not None for axis in axes) > 1:
            refuse(Rule.LAYOUT, *_ONE_INDEX)
        return type(self)(self._storage, offset, tuple(axes))

    def _at_coordinate(self, axis: GridAxis, key: object) -> GridAxis:
        in_elements = isinstance(key, GridElementOffset)
        index = key.offset if isinstance(key, GridElementOffset) else key
        if isinstance(index, NkiTensor | RunTimeIndex):
            return self._at_run_time(axis, index, in_elements=in_elements)
        if in_elements:
            step = axis.coordinate_step * axis.tile_size
            index, rest = divmod(whole(index, "offset"), step)
            if rest:
                refuse(Rule.ALIGNMENT, "the element offset lies inside a cell", f"pass a multiple of {step}")
        return axis.indexed(index)

    def _at_run_time(self, axis: GridAxis, index: object, *, in_elements: bool) -> GridAxis:
        """Every cell that the index may choose must have the shape of the first, so a partial one is out of range."""
        first = axis.indexed(0)
        if axis.moved_by is not None:
            refuse(Rule.LAYOUT, *_ONE_INDEX)
        if len(axis.steps) > 1 or (in_elements and not axis.is_one_run):
            not_modelled("a run-time index into tiles with such gaps", "index the whole grid")
        if in_elements:
            step, last = axis.stride, axis.elements - first.elements
        else:
            step, last = axis.coordinate_step * axis.tile_stride, axis.elements // first.elements - 1
        across_lanes = axis is self._tiled[0] and axis.tile_stride >= axis.stride
        moved_by = single_index(self._storage, step, index, "index", last, across_lanes=across_lanes)
        return replace(first, moved_by=moved_by)

    def _at_rows(self, axis: GridAxis, indices: NkiTensor) -> GridAxis:
        """One tile, made of the rows that the indices name."""
        if axis.moved_by is not None:
            refuse(Rule.LAYOUT, *_ONE_INDEX)
        if axis is not self._tiled[0] or not axis.is_one_run:
            not_modelled("a vector of indices on this axis of a grid", "index the rows of a grid without gaps")
        moved_by = row_indices(self._storage, 0, indices, last=axis.elements - 1)
        rows = GridAxis.whole(indices.shape[0], indices.shape[0], axis.stride)
        return replace(rows, is_open=False, moved_by=moved_by._replace(step_bytes=axis.stride * SIZE[self.dtype]))

    def __iter__(self) -> Any:
        return (self[index] for index in range(self.shape[0]))

    def _obstacle(self) -> str | None:
        """Why the selection is not one strided pattern, if it is not."""
        rows, *columns = self._tiled
        if any(axis.is_batch and len(axis.tiles) > 1 for axis in self._axes):
            return "it spans several entries of a leading, untiled axis"
        if len(rows.tiles) > 1 and self._storage._layout.on_chip and rows.tile_stride >= rows.stride:
            return "its tiles lie on different lanes"
        for axis in [rows, *(axis for axis in columns if not axis.is_one_run)]:
            if len(axis.steps) > 1 or (axis.steps and axis.has_remainder):
                return "its tiles differ in size or in spacing"
        return None

    @property
    def is_data_representable(self) -> bool:
        return self._obstacle() is None

    @property
    def data(self) -> NkiTensor:
        """The selection as a tensor. Axis 0 is one tile's rows; further rows of tiles go along the next axis."""
        if obstacle := self._obstacle():
            refuse(Rule.LAYOUT, f"{self} is not one tensor: {obstacle}", "index down to one tile before .data")
        rows, *columns = self._tiled
        pattern = [(min(rows.tile_size, rows.elements), rows.stride), *((len(rows.tiles), s) for s in rows.steps)]
        for axis in columns:
            if axis.is_one_run:
                pattern.append((axis.elements, axis.stride))
            else:
                pattern += [(len(axis.tiles), min(axis.steps)), (axis.tile_size, axis.stride)]
        shape, strides = zip(*pattern, strict=True)
        offset = self._offset + sum(axis.tiles[0] * axis.tile_stride for axis in self._axes)
        view = self._storage._seen_as(Layout(shape, strides, offset, self._storage._layout.on_chip))
        return next((IndirectView(view, axis.moved_by) for axis in self._axes if axis.moved_by is not None), view)

    def _tile_count(self) -> int:
        return math.prod(len(axis.tiles) for axis in self._axes)


class NkiTileGrid(NkiGrid):
    """A grid whose coordinates count tiles."""


class NkiBlockGrid(NkiGrid):
    """A grid whose coordinates count blocks of tiles."""

    @property
    def block_shape(self) -> Shape:
        return tuple(axis.block_size for axis in self._tiled)
