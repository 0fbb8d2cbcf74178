"""How much of SBUF and PSUM is in use at once. A tile lives from the first instruction that touches it to the last."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ....chips import LANES, PSUM_BANK_BYTES, PSUM_BANKS, Target
from ..errors import Rule, warn
from ..regions import Allocation, MemoryRegion


def _changes(tiles: Sequence[Allocation]) -> Iterator[tuple[int, int, Allocation]]:
    """In order of time: the instruction, 1 for a tile that comes to life there or -1 for one now dead, and the tile."""
    changes = []
    for tile in tiles:
        if tile.first_use is not None:
            changes += [(tile.first_use, 1, tile), (tile.last_use + 1, -1, tile)]
    return iter(sorted(changes, key=lambda change: change[:2]))


def peak_bytes(tiles: Sequence[Allocation], buffer: MemoryRegion, capacity: int) -> int:
    """The most bytes of a lane that one core's tiles use at once. Tiles placed on the same bytes count once."""
    tenants = np.zeros(capacity, np.int32)
    used = peak = 0
    for _, change, tile in _changes([tile for tile in tiles if tile.buffer is buffer]):
        if tile.placed:
            place = tenants[tile.first_byte : tile.first_byte + tile.lane_bytes]
            used -= int(np.count_nonzero(place))
            place += change
            used += int(np.count_nonzero(place))
        else:
            used += change * tile.lane_bytes
        peak = max(peak, used)
    return peak


def check_memory(tiles: Sequence[Allocation], target: Target) -> None:
    """Warn about what the compiler's allocator could not do with the tiles of one core."""
    for buffer, capacity, unit, size_of in (
        (MemoryRegion.sbuf, target.sbuf_bytes, "bytes a lane", lambda tile: tile.lane_bytes),
        (MemoryRegion.psum, PSUM_BANKS, "banks", lambda tile: math.ceil(tile.lane_bytes / PSUM_BANK_BYTES)),
    ):
        automatic = [tile for tile in tiles if tile.buffer is buffer and not tile.placed]
        _check_fit(automatic, size_of, capacity, unit)
        placed = next((tile for tile in tiles if tile.buffer is buffer and tile.placed), None)
        if placed is not None:
            _check_not_mixed(automatic, placed)


def _share_of_lanes(tile: Allocation) -> float:
    """Two tiles of 64 lanes, or four of 32, can lie on the same bytes of different lanes."""
    return 1 if tile.lanes > LANES // 2 else 1 / 2 if tile.lanes > LANES // 4 else 1 / 4


def _check_fit(tiles: list[Allocation], size_of: Callable[[Allocation], int], capacity: int, unit: str) -> None:
    if sum(map(size_of, tiles)) <= capacity:
        return
    used, peak, worst_time, newest = 0.0, 0.0, 0, tiles[0]
    for time, change, tile in _changes(tiles):
        used += change * size_of(tile) * _share_of_lanes(tile)
        if used > peak:
            peak, worst_time, newest = used, time, tile
    if peak > capacity:
        live = [tile for tile in tiles if tile.first_use is not None and tile.first_use <= worst_time <= tile.last_use]
        largest = sorted(live, key=lambda tile: -tile.lane_bytes)[:3]
        memory = newest.buffer.name.upper()
        problem = (
            f"{len(live)} tiles that are live together need {math.ceil(peak):,} {unit} of {memory}, "
            f"which has {capacity:,}. The largest: {'; '.join(f'{tile} ({size_of(tile):,})' for tile in largest)}"
        )
        warn(Rule.CAPACITY, problem, "use smaller tiles, or finish with some before the next are written", newest.site)


def _check_not_mixed(automatic: list[Allocation], placed: Allocation) -> None:
    for tile in automatic:
        if tile.scratch_of is not None:
            problem = f"{tile.scratch_of} leaves its scratch for the compiler to place, but {placed} has an address"
            way_out = f"pass alloc= to {tile.scratch_of}, and place its scratch there"
            if tile.scratch_of.startswith("ops."):  # which takes no alloc
                way_out = f"leave address= out in a kernel that calls {tile.scratch_of}"
            warn(Rule.PLACEMENT, problem, way_out, tile.site)
