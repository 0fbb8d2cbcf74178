"""The waits of a compiler that tracks each tile as a whole, and never gives one a new place."""

from collections import defaultdict
from collections.abc import Sequence

from ...sim.machine.trace.events import Allocation, Event
from .graph import Graph, Reason, Waits


def cautious_waits(graph: Graph, events: Sequence[Event]) -> Waits:
    """Besides the graph's own waits, any use of a tile follows its last write, and a write also its reads since."""
    waits = list(map(dict, graph.waits))
    for later, earlier in graph.rotatable:
        waits[later].setdefault(earlier, Reason.reuse)
    writers: dict[Allocation, int] = {}
    readers: dict[Allocation, list[int]] = defaultdict(list)
    for index, (event, own) in enumerate(zip(events, waits, strict=False)):
        for region in event.inputs:
            if (tile := region.allocation).on_chip:
                if tile in writers:
                    own[writers[tile]] = Reason.data
                readers[tile].append(index)
        for region in event.outputs:
            if (tile := region.allocation).on_chip:
                for earlier in (writers.get(tile, index), *readers.pop(tile, ())):
                    if earlier != index:
                        own.setdefault(earlier, Reason.reuse)
                writers[tile] = index
    return Waits(waits)
