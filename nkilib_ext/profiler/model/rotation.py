"""How the compiler reuses memory: a tile may move once its contents are dead, but only to bytes that are free."""

import math
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from ...chips import PSUM_BANK_BYTES
from ...sim.machine.trace.events import Allocation, MemoryRegion
from .graph import Graph, Reason


@dataclass(slots=True, eq=False)
class Stay:
    """A stretch of the trace during which a tile holds live data, and so must keep its place."""

    tile: Allocation
    first: int
    written_bytes: int = 0
    writers: list[int] = field(default_factory=list)
    readers: list[int] = field(default_factory=list)
    overwrites: list[tuple[int, int]] = field(default_factory=list)  # pairs of a writer and a node that it waits for

    @property
    def last(self) -> int:
        return max(self.writers[-1:] + self.readers[-1:])

    @property
    def size(self) -> int:
        size = min(self.tile.lane_bytes, self.written_bytes)
        if self.tile.buffer is MemoryRegion.psum:
            return math.ceil(size / PSUM_BANK_BYTES) * PSUM_BANK_BYTES
        return size


class Stays:
    """The stays of one tile. Every write begins one, until a read shows that older data was still live."""

    __slots__ = ("_tile", "all")

    def __init__(self, tile: Allocation) -> None:
        self._tile = tile
        self.all: list[Stay] = []

    def read(self, index: int, oldest_writer: int) -> None:
        stays = self.all
        if not stays:
            stays.append(Stay(self._tile, index))
        keep = len(stays) - 1
        while keep and stays[keep].first > oldest_writer:
            keep -= 1
        stay = stays[keep]
        if keep < len(stays) - 1:
            for later in stays[keep + 1 :]:
                stay.written_bytes += later.written_bytes
                stay.writers += later.writers
                stay.readers += later.readers
                stay.overwrites += later.overwrites
            del stays[keep + 1 :]
        stay.readers.append(index)

    def write(self, index: int, size: int, replaced: Iterable[int]) -> None:
        if not self.all or self.all[-1].last < index:
            self.all.append(Stay(self._tile, index))
        stay = self.all[-1]
        stay.written_bytes += size
        stay.writers.append(index)
        stay.overwrites += [(index, earlier) for earlier in replaced]


def add_reuse_waits(graph: Graph, stay: Stay) -> None:
    """A write waits for what it replaces. If that belongs to an earlier stay, a new place would spare it the wait."""
    for writer, earlier in stay.overwrites:
        if graph.latest[earlier] < stay.first:
            graph.rotatable.append((writer, earlier))
        else:
            graph.waits[writer].setdefault(earlier, Reason.reuse)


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
