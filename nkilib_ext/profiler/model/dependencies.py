"""Which earlier instructions each one must wait for, by the lanes and bytes that they touch."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

from ...chips import PSUM_BYTES, Target
from ...prices import Kind
from ...sim.machine.dtypes import SIZE, Array
from ...sim.machine.trace.events import Allocation, Event, MemoryRegion, Region
from .footprints import Runs, Sheet, lanes_of, runs_of
from .graph import Graph, Reason
from .history import History
from .rotation import Stay, add_space_waits


def find_dependencies(events: Sequence[Event], target: Target) -> Graph:
    graph = Graph(len(events))
    by_core: dict[int, list[int]] = defaultdict(list)
    for index, event in enumerate(events):
        by_core[event.program].append(index)
    for indices in by_core.values():
        core = _Core(graph, _sheets([events[index] for index in indices]))
        for index in indices:
            core.add(index, events[index])
        core.allocate(target)
    if _add_meetings(graph, events):
        graph.previous = {later: earlier for indices in by_core.values() for earlier, later in pairwise(indices)}
    return graph


def _written(event: Event) -> tuple[Region, ...]:
    """After a barrier a tensor holds what the other core wrote, just as if the barrier had written all of it."""
    return tuple(map(_whole, event.inputs)) if event.cost.kind is Kind.BARRIER else event.outputs


def _whole(region: Region) -> Region:
    tensor = region.allocation
    size = tensor.lane_bytes
    return region._replace(dtype="uint8", start_byte=tensor.first_byte, shape=(size,), strides=(1,), elements=size)


def _is_all_of_its_tile(region: Region) -> bool:
    tile = region.allocation
    return (region.lanes, region.elements * SIZE[region.dtype]) == (tile.lanes, tile.lane_bytes) and not region.columns


def _sheets(events: Sequence[Event]) -> dict[Allocation, Sheet]:
    """The tensors in HBM that a core both reads and writes. No other can make it wait."""
    read: dict[Allocation, list[Region]] = defaultdict(list)
    written: dict[Allocation, list[Region]] = defaultdict(list)
    for event in events:
        for regions, found in ((event.inputs, read), (_written(event), written)):
            for region in regions:
                if not region.allocation.on_chip:
                    found[region.allocation].append(region)
    return {tensor: Sheet(regions + read[tensor]) for tensor, regions in written.items() if tensor in read}


class _Core:
    """The waits among the instructions of one core."""

    def __init__(self, graph: Graph, sheets: dict[Allocation, Sheet]) -> None:
        self._graph = graph
        self._sheets = sheets
        self._histories: dict[Allocation, History] = {}
        self._placed = {buffer: History(graph) for buffer in (MemoryRegion.sbuf, MemoryRegion.psum)}
        self._stays: dict[Allocation, list[Stay]] = {}  # of the tiles that the compiler is free to place
        self._last_to_sum: dict[str, int] = {}  # by engine
        self._last_in_block: dict[tuple[Hashable, str], int] = {}  # by no_reorder block and engine
        self._last_branch: int | None = None
        self._since_branch: list[int] = []

    def add(self, index: int, event: Event) -> None:
        waits = self._graph.waits[index]
        for region, flow in zip(event.inputs, event.flows, strict=True):
            if (history := self._history(region.allocation, index)) is not None:
                for writer in history.read(index, *self._footprint(region, flow.lanes_read)):
                    waits[writer] = Reason.data
                if stays := self._stays.get(region.allocation):
                    stays[-1].last = index
                    stays[-1].readers.append(index)
        for place, region in enumerate(_written(event)):
            self._write(index, region, None if place else event.written)
        self._keep_sums_in_order(index, event)
        self._keep_between_branches(index, event)
        if event.ordered_block is not None:
            if (earlier_in_block := self._last_in_block.get((event.ordered_block, event.engine))) is not None:
                waits.setdefault(earlier_in_block, Reason.engine)
            self._last_in_block[event.ordered_block, event.engine] = index

    def _write(self, index: int, region: Region, part: Array | None) -> None:
        tile = region.allocation
        if (history := self._history(tile, index)) is None:
            return
        replaced = history.write(index, *self._footprint(region, part))
        stays = self._stays.get(tile)
        if stays and stays[-1].last < index and part is None and _is_all_of_its_tile(region):
            stays.append(Stay(tile, index, index))
            self._graph.rotatable += [(index, earlier) for earlier in replaced]
        else:
            for earlier in replaced:
                self._graph.waits[index].setdefault(earlier, Reason.reuse)
        if stays:
            stays[-1].last = index
            stays[-1].writers.append(index)

    def _keep_between_branches(self, index: int, event: Event) -> None:
        """Every sequencer takes a branch. It has started all that comes before, and can start nothing that follows."""
        waits = self._graph.waits[index]
        if self._last_branch is not None:
            waits.setdefault(self._last_branch, Reason.data)
        if event.cost.branches:
            for earlier in self._since_branch:
                waits.setdefault(earlier, Reason.engine)
            self._last_branch, self._since_branch = index, []
        else:
            self._since_branch.append(index)

    def _keep_sums_in_order(self, index: int, event: Event) -> None:
        """An engine has one set of registers for its sums, so a sum that is not yet read out must not be disturbed."""
        if event.accumulates or len(event.outputs) > 1:
            if (earlier := self._last_to_sum.pop(event.engine, None)) is not None:
                self._graph.waits[index].setdefault(earlier, Reason.reuse)
            if len(event.outputs) == 1:
                self._last_to_sum[event.engine] = index

    def _history(self, tensor: Allocation, index: int) -> History | None:
        history = self._histories.get(tensor)
        if history is None and (tensor.on_chip or tensor in self._sheets):
            history = self._histories[tensor] = self._placed[tensor.buffer] if tensor.placed else History(self._graph)
            if tensor.on_chip and not tensor.placed:
                self._stays[tensor] = [Stay(tensor, index, index)]
        return history

    def _footprint(self, region: Region, chosen_lanes: Array | None) -> tuple[Runs, int]:
        if region.allocation.on_chip:
            return runs_of(region), lanes_of(region, chosen_lanes)
        return self._sheets[region.allocation].footprint(region)

    def allocate(self, target: Target) -> None:
        by_buffer: dict[MemoryRegion, list[Stay]] = defaultdict(list)
        for tile, stays in self._stays.items():
            by_buffer[tile.buffer] += stays
        for buffer, capacity in ((MemoryRegion.sbuf, target.sbuf_bytes), (MemoryRegion.psum, PSUM_BYTES)):
            placed = [tile for tile in self._histories if tile.placed and tile.buffer is buffer]
            add_space_waits(self._graph, by_buffer[buffer], capacity - _bytes_under(placed))


def _bytes_under(tiles: list[Allocation]) -> int:
    total = reached = 0
    for start, end in sorted((tile.first_byte, tile.first_byte + tile.lane_bytes) for tile in tiles):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _add_meetings(graph: Graph, events: Sequence[Event]) -> bool:
    """What waits for one core's part in a meeting also waits for the other cores' parts. Return whether any meet."""
    parties: dict[Hashable, list[int]] = defaultdict(list)
    for index, event in enumerate(events):
        if event.meeting is not None:
            parties[event.meeting].append(index)
    partners = {index: members for members in parties.values() for index in members}
    if partners:
        for waits in graph.waits:
            for awaited in [node for node in waits if node in partners]:
                for partner in partners[awaited]:
                    waits.setdefault(partner, Reason.partner)
    return bool(partners)
