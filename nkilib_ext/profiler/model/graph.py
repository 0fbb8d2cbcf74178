"""What each instruction waits for."""

from collections.abc import Collection
from enum import Enum
from functools import cached_property

_FEW = 4  # more nodes than this are waited for through one join


class Reason(Enum):
    """Why an instruction could not start sooner. The values appear in the report's JSON."""

    data = "data"  # it reads an earlier result
    reuse = "reuse"  # it overwrites what an earlier instruction reads or writes
    space = "space"  # SBUF or PSUM was full
    engine = "engine"  # its engine, or the DMA queue, was busy
    table = "table"  # the Scalar Engine was loading a function table
    partner = "partner"  # the other core had not reached a meeting


class Waits:
    """For each node, the nodes that it waits for and why."""

    def __init__(self, waits: list[dict[int, Reason]]) -> None:
        self.waits = waits

    @cached_property
    def followers(self) -> list[tuple[int, ...]]:
        """For each node, the nodes that wait for it."""
        followers: list[list[int]] = [[] for _ in self.waits]
        for node, waits in enumerate(self.waits):
            for other in waits:
                followers[other].append(node)
        return list(map(tuple, followers))


class Graph(Waits):
    """The first ``size`` nodes are the instructions. The others are *joins*, which take no time.

    A join is finished when all of its members are. If a thousand instructions each wait for the same thousand others,
    they do so through a join, and the graph stays linear in the length of the trace.
    """

    def __init__(self, size: int) -> None:
        super().__init__([{} for _ in range(size)])
        self.size = size
        self.previous: dict[int, int] = {}  # the instruction before each on its core, if the cores ever meet
        self.latest = list(range(size))  # for each node, the last instruction that it stands for
        # Waits that vanish if the compiler gives a reused tile a new place, as pairs of (later, earlier) nodes
        self.rotatable: list[tuple[int, int]] = []

    def join(self, members: Collection[int]) -> int:
        """One node that stands for all of ``members``."""
        if len(members) == 1:
            return next(iter(members))
        self.waits.append(dict.fromkeys(members, Reason.data))
        self.latest.append(max(self.latest[member] for member in members))
        return len(self.waits) - 1

    def few(self, members: Collection[int]) -> Collection[int]:
        """``members`` if they are few, and otherwise their join."""
        return members if len(members) <= _FEW else (self.join(members),)

    @cached_property
    def program_order(self) -> list[int]:
        """All nodes, each core's in the order of its program, and none before a node that it waits for."""
        order = sorted(range(len(self.waits)), key=self.latest.__getitem__)
        if not self.previous:
            return order
        # The trace may show a core going on from a meeting before it shows the other core's part in that meeting.
        placed: set[int] = set()
        result = []
        for node in order:
            pending = [node]
            while pending:
                earlier = [self.previous[pending[-1]]] if pending[-1] in self.previous else []
                missing = [other for other in (*earlier, *self.waits[pending[-1]]) if other not in placed]
                if missing:
                    pending += missing
                elif (ready := pending.pop()) not in placed:
                    placed.add(ready)
                    result.append(ready)
        return result
