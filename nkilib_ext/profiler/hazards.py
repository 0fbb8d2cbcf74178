"""Which earlier instructions each one must wait for, by the lanes and bytes that they touch."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..sim.machine.dtypes import SIZE, Array
from ..sim.machine.events import Event, Region
from ..sim.machine.layout import merged_axes, reach

_MAX_RUNS = 16  # a view of more runs than this counts as everything from its first byte to its last


class Hazards(NamedTuple):
    writers: tuple[int, ...]  # of what the instruction reads
    readers: tuple[int, ...]  # of what it writes


class _Span(NamedTuple):
    """What last happened to a run of bytes. Sets of lanes are bit masks."""

    writers: dict[int, int]  # by lanes
    readers: dict[tuple[int, str], int]  # by lanes and engine


class _History:
    """The spans of one tile, or of one memory that tiles are placed in."""

    def __init__(self) -> None:
        self.starts = [0]
        self.spans = [_Span({}, {})]

    def _split(self, byte: int) -> int:
        at = bisect.bisect_left(self.starts, byte)
        if at == len(self.starts) or self.starts[at] != byte:
            before = self.spans[at - 1]
            self.starts.insert(at, byte)
            self.spans.insert(at, _Span(dict(before.writers), dict(before.readers)))
        return at

    def of(self, region: Region) -> list[_Span]:
        spans = []
        for start, end in _runs(region):
            first = self._split(start)
            last = self._split(end)
            if last - first > 1:
                last = self._rejoin(first, last)
            spans += self.spans[first:last]
        return spans

    def _rejoin(self, first: int, last: int) -> int:
        """Merge neighbours whose histories have become the same, or a tile would splinter for good."""
        kept = [at for at in range(first, last) if at == first or self.spans[at] != self.spans[at - 1]]
        self.starts[first:last] = [self.starts[at] for at in kept]
        self.spans[first:last] = [self.spans[at] for at in kept]
        return first + len(kept)


def extent(region: Region) -> tuple[int, int]:
    low, high = reach(region.shape, region.strides)
    return region.start_byte + low, region.start_byte + high + SIZE[region.dtype]


def _runs(region: Region) -> list[tuple[int, int]]:
    size = SIZE[region.dtype]
    if region.strides == (size,):
        return [(region.start_byte, region.start_byte + size * region.elements)]
    axes = [axis for axis in merged_axes(region.shape, region.strides) if axis[1]]
    length = size * axes.pop()[0] if axes and axes[-1][1] == size else size
    starts = [region.start_byte]
    for count, stride in axes:
        if len(starts) * count > _MAX_RUNS:
            return [extent(region)]
        starts = [start + i * stride for start in starts for i in range(count)]
    return [(start, start + length) for start in starts]


@functools.lru_cache(maxsize=1024)
def _bits(lanes: bytes) -> int:
    return sum(1 << lane for lane in set(np.frombuffer(lanes, np.intp).tolist()))


def _lanes(region: Region, only: Array | None) -> int:
    """The lanes of a region as a bit mask: all of them, or only those in a list."""
    listed = only is not None and only.ndim == 1
    return (_bits(only.tobytes()) if only is not None and listed else (1 << region.lanes) - 1) << region.start_lane


def find_hazards(instructions: Sequence[Event]) -> list[Hazards]:
    """On-chip hazards. Only DMAs touch HBM, and those are ordered by their queue."""
    histories: dict[object, _History] = defaultdict(_History)

    def spans(instruction: Event, region: Region) -> list[_Span]:
        tile = region.allocation
        if not tile.on_chip:
            return []
        return histories[(instruction.program, tile.buffer) if tile.placed else tile].of(region)

    hazards = []
    for index, instruction in enumerate(instructions):
        writers: set[int] = set()
        readers: set[int] = set()
        for region, flow in zip(instruction.inputs, instruction.flows, strict=True):
            lanes = _lanes(region, flow.lanes_read)
            for span in spans(instruction, region):
                span.readers[lanes, instruction.engine] = index
                for theirs, writer in span.writers.items():
                    if theirs & lanes:
                        writers.add(writer)
        for region in instruction.outputs:
            lanes = _lanes(region, instruction.written if region is instruction.outputs[0] else None)
            for span in spans(instruction, region):
                for (theirs, _), reader in span.readers.items():
                    if theirs & lanes and reader != index:
                        readers.add(reader)
                for theirs in tuple(span.writers):
                    writer = span.writers.pop(theirs)
                    if theirs & ~lanes:
                        span.writers[theirs & ~lanes] = writer
                span.writers[lanes] = index
        hazards.append(Hazards(tuple(writers), tuple(readers)))
    return hazards
