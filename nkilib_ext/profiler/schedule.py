"""When each instruction runs, in the plain model and in the cautious one."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from ..sim.machine.events import Event, Region
from ..sim.machine.targets import Target
from .costs import cycles, dma_ns
from .hazards import Hazards, extent, find_hazards

DEPENDENCY_CYCLES = 100
CAUTIOUS_CYCLES = 150
DMA_LATENCY_NS = 1300


@dataclass
class Timeline:
    """Nanoseconds, by instruction."""

    starts: list[float]
    ends: list[float]
    total: float


@dataclass
class Schedule:
    plain: Timeline
    cautious: Timeline
    priced: list[bool]

    @property
    def at_least(self) -> bool:
        """Whether the totals leave out instructions that have no published cost."""
        return not all(self.priced)


def schedule(instructions: Sequence[Event], target: Target) -> Schedule:
    hazards = find_hazards(instructions)
    durations = [_duration(instruction, target) for instruction in instructions]
    plain, cautious = (_run(instructions, hazards, durations, target, extra) for extra in (0, CAUTIOUS_CYCLES))
    return Schedule(plain, cautious, [duration is not None for duration in durations])


def _duration(instruction: Event, target: Target) -> float | None:
    if instruction.engine == "dma":
        return dma_ns(instruction, target)
    count = cycles(instruction, target.generation)
    return None if count is None else count / target.gigahertz[instruction.engine]


def _run(
    instructions: Sequence[Event],
    hazards: list[Hazards],
    durations: list[float | None],
    target: Target,
    extra_cycles: int,
) -> Timeline:
    free: dict[tuple[int, str], float] = defaultdict(float)
    in_flight: dict[int, deque[tuple[Region, float]]] = defaultdict(deque)  # stores that have yet to reach HBM
    starts: list[float] = []
    ends: list[float] = []
    landed: list[float] = []
    cycle_ns = {"dma": 0.0, **{engine: 1 / rate for engine, rate in target.gigahertz.items()}}
    for instruction, (writers, readers), duration in zip(instructions, hazards, durations, strict=True):
        engine, cycle = (instruction.program, instruction.engine), cycle_ns[instruction.engine]
        start = free[engine]
        for writer in writers:
            if (ready := landed[writer] + DEPENDENCY_CYCLES * cycle) > start:
                start = ready
        for reader in readers:
            if ends[reader] > start:
                start = ends[reader]
        if instruction.engine == "dma":
            start = _after_stores(instruction, start, in_flight[instruction.program])
        free[engine] = arrival = end = start + (duration or 0) + extra_cycles * cycle
        if instruction.engine == "dma":
            arrival += DMA_LATENCY_NS
            if not instruction.outputs[0].allocation.on_chip:
                in_flight[instruction.program].append((instruction.outputs[0], arrival))
        starts.append(start)
        ends.append(end)
        landed.append(arrival)
    return Timeline(starts, ends, max(landed, default=0.0))


def _after_stores(dma: Event, start: float, stores: deque[tuple[Region, float]]) -> float:
    """A load from HBM waits for the stores to its bytes. Those that have arrived are dropped."""
    while stores and stores[0][1] <= start:
        stores.popleft()
    source = dma.inputs[0]
    if not source.allocation.on_chip:
        for region, arrival in stores:
            if region.allocation is source.allocation and _overlap(extent(region), extent(source)):
                start = arrival
    return start


def _overlap(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return a[0] < b[1] and b[0] < a[1]
