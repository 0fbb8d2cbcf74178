"""Groups of lanes, and which of their lanes take part."""

from dataclasses import dataclass

import nki.language as nl

from .types import KEEP, ceil_div


@dataclass
class Groups(nl.NKIObject):
    lanes: int
    width: int  # at most ``lanes``; the last group may be shorter
    count: int
    active: list[bool]  # by lane

    def start(self, lane: int) -> int:
        """The first lane of this lane's group."""
        return lane - lane % self.width

    def size(self, lane: int) -> int:
        return min(self.width, self.lanes - self.start(lane))

    def is_empty(self, group: int) -> bool:
        return True not in self.active[group * self.width : min((group + 1) * self.width, self.lanes)]

    def is_masked(self) -> bool:
        return False in self.active

    def block(self, largest: int) -> int:
        """The largest power of two, up to a limit, such that aligned runs of that many lanes never span two groups."""
        size = 1
        while size < largest and (size < self.lanes if self.count == 1 else self.width % (2 * size) == 0):
            size *= 2
        return size

    def flipped(self) -> list[int]:
        """The lane list that reverses each group."""
        sources = []
        for lane in range(self.lanes):
            sources.append(2 * self.start(lane) + self.size(lane) - 1 - lane)
        return sources

    def taking_part(self, lanes: int) -> list[int]:
        """The lane list that stages a tile padded to this many lanes, with ``KEEP`` for absent and masked ones."""
        sources = []
        for lane in range(lanes):
            sources.append(lane if lane < self.lanes and self.active[lane] else KEEP)
        return sources


def groups_of(lanes: int, width: int) -> Groups:
    """Groups in which every lane takes part."""
    return Groups(lanes, min(width, lanes), ceil_div(lanes, width), [True] * lanes)
