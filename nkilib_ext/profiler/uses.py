"""A flag for every byte of every tensor, which says how the rest of the kernel will use it.

Flags are passed around as ``(lanes, elements)`` arrays, in which an axis of size 1 holds for all of it. They are uint8,
one for each element, or as wide as the element, one for each of its bytes.
"""

import numpy as np

from ..chips import LANES, TRN3
from ..sim.machine.dtypes import SIZE, UNSIGNED_OF_SIZE, Array
from ..sim.machine.regions import SKIPPED
from ..sim.machine.tensors.layout import is_dense
from ..sim.machine.trace.events import Region
from ..sim.machine.trace.flows import Gathered

AS_VALUE, AS_PREDICATE = 1, 2
_EVERY_BYTE = {size: dtype.type(int.from_bytes(b"\1" * size)) for size, dtype in UNSIGNED_OF_SIZE.items()}


def by_element(flags: Array) -> Array:
    if flags.itemsize == 8:
        flags = flags | flags >> 32
    if flags.itemsize >= 4:
        flags = flags | flags >> 16
    return flags if flags.itemsize == 1 else (flags | flags >> 8).astype(np.uint8)


def rows_of(region: Region) -> list[tuple[int, Region]]:
    """The rows of an indexed region that are not skipped, each with its place on axis 0."""
    assert region.starts is not None
    row = region._replace(shape=(1, *region.shape[1:]), elements=region.elements // region.shape[0], starts=None)
    return [(place, row._replace(start_byte=start)) for place, start in enumerate(region.starts) if start != SKIPPED]


class Uses:
    """Most tiles are only ever touched a whole lane at a time, and then one flag a lane is enough."""

    def __init__(self) -> None:
        self._flags: dict[object, Array] = {}  # (lanes, 1) or (lanes, bytes)

    def forget(self, region: Region) -> None:
        self._flags.pop(region.allocation, None)

    def view(self, region: Region, program: int, in_detail: bool) -> Array:
        """The region's flags, writable: ``(lanes, 1)`` if that will do, else with the region's own axes."""
        tile, size = region.allocation, SIZE[region.dtype]
        if tile.placed:
            key: object = (program, tile.buffer)
            lanes, pitch, lane = LANES, TRN3.sbuf_bytes, region.start_lane
        else:
            key, lanes, pitch, lane = tile, tile.lanes, tile.lane_bytes, region.start_lane - tile.first_lane
        flags = self._flags.get(key)
        if flags is None:
            flags = self._flags[key] = np.zeros((lanes, 1), np.uint8)
        if flags.shape[1] < pitch:
            if not in_detail and region.elements * size == pitch and is_dense(region.shape, region.strides, size):
                return flags[lane : lane + region.lanes]
            flags = self._flags[key] = np.repeat(flags, pitch, axis=1)
        shape, start = (region.lanes, *region.shape), lane * pitch + region.start_byte
        return np.ndarray(shape, UNSIGNED_OF_SIZE[size], flags, start, (pitch, *region.strides))

    def add(self, region: Region, program: int, flags: Array) -> None:
        if region.columns is not None:
            table, offsets = region.columns.table, region.columns.offsets
            self.add(table, program, Gathered(offsets).backward(flags, table, region))
            return
        if region.starts is not None:
            if flags.shape[1] > 1:
                flags = flags.reshape(len(region.starts), 1, -1)
            for place, row in rows_of(region):
                self.add(row, program, flags[place] if flags.ndim == 3 else flags)
            return
        view = self.view(region, program, flags.shape[1] > 1 or flags.itemsize > 1)
        if flags.itemsize < view.itemsize:
            flags = flags * _EVERY_BYTE[view.itemsize]
        if view.ndim > 2:
            flags = flags.reshape(len(flags), *(view.shape[1:] if flags.shape[1] > 1 else [1] * (view.ndim - 1)))
        if 0 in region.strides:  # a repeated element is used if any of its repeats is
            repeats = tuple(axis for axis in range(1, view.ndim) if view.strides[axis] == 0)
            flags = np.bitwise_or.reduce(flags, axis=repeats, keepdims=True)
            view = view[tuple(slice(1 if axis in repeats else None) for axis in range(view.ndim))]
        view |= flags
