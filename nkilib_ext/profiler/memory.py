"""Peak use of SBUF and PSUM. A tile lives from the first instruction that touches it to the last."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..sim.machine.events import Allocation, Event, MemoryRegion

Lifetimes = dict[Allocation, tuple[int, int]]


def lifetimes(instructions: Sequence[Event]) -> Lifetimes:
    first: dict[Allocation, int] = {}
    last: dict[Allocation, int] = {}
    for index, instruction in enumerate(instructions):
        for region in instruction.outputs + instruction.inputs:
            first.setdefault(region.allocation, index)
            last[region.allocation] = index
    return {tile: (first[tile], last[tile]) for tile in first}


def peak_bytes(lives: Lifetimes, buffer: MemoryRegion, capacity: int) -> int:
    """The most bytes of a lane in use at once. Tiles placed on the same bytes count once."""
    events: dict[int, list[tuple[Allocation, int]]] = defaultdict(list)
    for tile, (first, last) in lives.items():
        if tile.buffer is buffer:
            events[first].append((tile, 1))
            events[last + 1].append((tile, -1))
    tenants = np.zeros(capacity, np.int32)
    used = peak = 0
    for index in sorted(events):
        for tile, change in events[index]:
            if tile.placed:
                place = tenants[tile.first_byte : tile.first_byte + tile.lane_bytes]
                used -= int(np.count_nonzero(place))
                place += change
                used += int(np.count_nonzero(place))
            else:
                used += change * tile.lane_bytes
        peak = max(peak, used)
    return peak
