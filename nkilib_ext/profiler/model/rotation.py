"""How the compiler reuses memory: a tile may move when all of it is overwritten, but only to bytes that are free."""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from ...chips import PSUM_BANK_BYTES
from ...sim.machine.trace.events import Allocation, MemoryRegion
from .graph import Graph, Reason


@dataclass(slots=True, eq=False)
class Stay:
    """A stretch of the trace during which a tile keeps its place."""

    tile: Allocation
    first: int
    last: int
    writers: list[int] = field(default_factory=list)
    readers: list[int] = field(default_factory=list)

    @property
    def size(self) -> int:
        if self.tile.buffer is MemoryRegion.psum:
            return math.ceil(self.tile.lane_bytes / PSUM_BANK_BYTES) * PSUM_BANK_BYTES
        return self.tile.lane_bytes


def add_space_waits(graph: Graph, stays: list[Stay], capacity: int) -> None:
    """Give the stays in one memory their bytes in program order, always those that have been free for longest.

    If live tiles do not fit at all, the compiler would spill some to HBM. That is not modelled: they overdraw.
    """
    if sum(stay.size for stay in stays) <= capacity:
        return
    free: deque[tuple[int, Collection[int]]] = deque([(capacity, ())])  # bytes, and the nodes that last used them
    ending = deque(sorted(stays, key=lambda stay: stay.last))
    held: dict[Stay, int] = {}
    for stay in sorted(stays, key=lambda stay: stay.first):
        while ending[0].last < stay.first:
            ended = ending.popleft()
            free.append((held.pop(ended), graph.few({*ended.writers, *ended.readers})))
        needed, tenants = stay.size, set[int]()
        while needed and free:
            size, users = free.popleft()
            if size:
                tenants.update(users)
            if size > needed:
                free.appendleft((size - needed, users))
            needed -= min(size, needed)
        held[stay] = stay.size - needed
        for tenant in graph.few(tenants):
            for writer in stay.writers:
                graph.waits[writer].setdefault(tenant, Reason.space)
