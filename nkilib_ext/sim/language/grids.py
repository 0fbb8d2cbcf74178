"""Grids: views that address a tensor by the coordinates of its tiles, or of blocks of tiles."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from ..machine.errors import Rule, not_modelled, refuse
from ..machine.events import MemoryRegion
from ..machine.layout import Layout, Shape
from ..machine.tensor import NkiTensor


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

    def indexed(self, key: object) -> "GridAxis":
        count = self.coordinates
        if isinstance(key, slice):
            bounds_fit = all(bound is None or isinstance(bound, int) for bound in (key.start, key.stop, key.step))
            chosen = list(range(count)[key]) if bounds_fit and (key.step is None or key.step > 0) else []
        elif hasattr(key, "dtype") and not hasattr(key, "item"):  # a tile or a device scalar, but no NumPy integer
            not_modelled("a run-time index into a grid", "index the tensor with nl.ds(index * size, size)")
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
        def step(axis: GridAxis) -> int:
            tiles = axis.tiles[axis.block_size] - axis.tiles[0] if axis.coordinates > 1 else axis.block_size
            return tiles * axis.tile_size

        return tuple(step(axis) for axis in self._axes if axis.is_open)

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
        axes = list(self._axes)
        for place, item in zip(places, keys, strict=False):
            axes[place] = axes[place].indexed(item)
        return type(self)(self._storage, self._offset, tuple(axes))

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
        return self._storage._seen_as(Layout(shape, strides, offset, self._storage._layout.on_chip))

    def _tile_count(self) -> int:
        return math.prod(len(axis.tiles) for axis in self._axes)


class NkiTileGrid(NkiGrid):
    """A grid whose coordinates count tiles."""


class NkiBlockGrid(NkiGrid):
    """A grid whose coordinates count blocks of tiles."""

    @property
    def block_shape(self) -> Shape:
        return tuple(axis.block_size for axis in self._tiled)
