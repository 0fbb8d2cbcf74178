"""Which earlier instructions each one must wait for, by the lanes and bytes that they touch."""

import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..sim.dtypes import SIZE
from ..sim.layout import merged_axes, reach
from ..sim.trace import Instruction, Region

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

    def of(self, region: Region) -> Iterator[_Span]:
        for start, end in _runs(region):
            first = self._split(start)
            yield from self.spans[first : self._split(end)]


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


def _lanes(instruction: Instruction, region: Region, side: str) -> int:
    if instruction.name != "nc_stream_shuffle":
        return ((1 << region.lanes) - 1) << region.start_lane
    flags = np.zeros(region.lanes, np.uint8)
    flags[instruction.details[side]] = 1
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little") << region.start_lane


def find_hazards(instructions: Sequence[Instruction]) -> list[Hazards]:
    """On-chip hazards. Only DMAs touch HBM, and those are ordered by their queue."""
    histories: dict[object, _History] = {}

    def spans(instruction: Instruction, region: Region) -> Iterator[_Span]:
        tile = region.allocation
        key = (instruction.program, tile.buffer) if tile.placed else tile
        if key not in histories:
            histories[key] = _History()
        return histories[key].of(region)

    hazards = []
    for index, instruction in enumerate(instructions):
        writers: set[int] = set()
        readers: set[int] = set()
        for region in instruction.inputs:
            if region.allocation.on_chip:
                lanes = _lanes(instruction, region, "read")
                for span in spans(instruction, region):
                    writers.update([writer for theirs, writer in span.writers.items() if theirs & lanes])
                    span.readers[lanes, instruction.engine] = index
        for region in instruction.outputs:
            if region.allocation.on_chip:
                lanes = _lanes(instruction, region, "written")
                for span in spans(instruction, region):
                    readers.update([reader for (theirs, _), reader in span.readers.items() if theirs & lanes])
                    kept = {theirs & ~lanes: writer for theirs, writer in span.writers.items() if theirs & ~lanes}
                    span.writers.clear()
                    span.writers.update(kept)
                    span.writers[lanes] = index
        readers.discard(index)
        hazards.append(Hazards(tuple(writers), tuple(readers)))
    return hazards
