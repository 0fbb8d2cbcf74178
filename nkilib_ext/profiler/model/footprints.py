"""The bytes that an operand touches, as runs of bytes within a set of lanes."""

import functools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...sim.machine.dtypes import SIZE, Array
from ...sim.machine.tensors.layout import merged_axes, reach
from ...sim.machine.trace.events import Region
from .history import ALL_LANES

_MOST_RUNS = 16  # a view of more runs than this counts as everything from its first byte to its last
_MOST_COLUMN_GROUPS = 1024

Runs = list[tuple[int, int]]  # the first byte of each, and the byte after its last


def extent(region: Region) -> tuple[int, int]:
    if region.starts is not None:  # the compiler cannot know which rows the indices will choose
        return 0, region.allocation.lane_bytes
    low, high = reach(region.shape, region.strides)
    return region.start_byte + low, region.start_byte + high + SIZE[region.dtype]


def runs_of(region: Region) -> Runs:
    if region.columns is not None:  # the compiler cannot know which columns the offsets will choose
        return runs_of(region.columns.table)
    size = SIZE[region.dtype]
    if region.strides == (size,):
        return [(region.start_byte, region.start_byte + size * region.elements)]
    axes = [axis for axis in merged_axes(region.shape, region.strides) if axis[1]]
    length = size * axes.pop()[0] if axes and axes[-1][1] == size else size
    starts = [region.start_byte]
    for count, stride in axes:
        if len(starts) * count > _MOST_RUNS:
            return [extent(region)]
        starts = [start + i * stride for start in starts for i in range(count)]
    return [(start, start + length) for start in starts]


@functools.lru_cache(maxsize=1024)
def _bits(lanes: bytes) -> int:
    return sum(1 << lane for lane in set(np.frombuffer(lanes, np.intp).tolist()))


def lanes_of(region: Region, chosen: Array | None) -> int:
    """The region's lanes as a bit mask. ``chosen`` narrows them if it is a list of lanes, as a shuffle's are."""
    if chosen is not None and chosen.ndim == 1 and chosen.dtype == np.intp:
        return _bits(chosen.tobytes()) << region.start_lane
    return ((1 << region.lanes) - 1) << region.start_lane


class Sheet:
    """A tensor in HBM seen as rows and columns, so that two blocks of columns are not taken to overlap.

    The rows play the part of a tile's bytes, and groups of columns the part of its lanes.
    """

    def __init__(self, regions: Sequence[Region]) -> None:
        strides = Counter(map(_row_stride, regions))
        del strides[0]
        self._row_bytes = strides.most_common(1)[0][0] if strides else 1
        edges = (edge for region in regions for edge in self._columns(region))
        finest = math.ceil(self._row_bytes / _MOST_COLUMN_GROUPS)
        self._group_bytes = max(math.gcd(self._row_bytes, *edges), finest)

    def footprint(self, region: Region) -> tuple[Runs, int]:
        first, end = extent(region)
        rows = [(first // self._row_bytes, math.ceil(end / self._row_bytes))]
        left, right = self._columns(region)
        if right - left == self._row_bytes:
            return rows, ALL_LANES
        return rows, (1 << math.ceil(right / self._group_bytes)) - (1 << left // self._group_bytes)

    def _columns(self, region: Region) -> tuple[int, int]:
        if region.starts is not None:
            return 0, self._row_bytes
        within_a_row = tuple(stride if stride % self._row_bytes else 0 for stride in region.strides)
        low, high = reach(region.shape, within_a_row)
        left = region.start_byte % self._row_bytes + low
        right = left - low + high + SIZE[region.dtype]
        return (left, right) if left >= 0 and right <= self._row_bytes else (0, self._row_bytes)


def _row_stride(region: Region) -> int:
    """The stride of the longest axis that leaves gaps, or 0 if none does."""
    gapped = [axis for axis in merged_axes(region.shape, region.strides) if abs(axis[1]) > SIZE[region.dtype]]
    return abs(max(gapped)[1]) if gapped else 0
