"""When each instruction runs, in the plain model and in the cautious one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..sim.targets import Target
from ..sim.trace import Instruction, Region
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


def schedule(instructions: Sequence[Instruction], target: Target) -> Schedule:
    hazards = find_hazards(instructions)
    durations = [_duration(instruction, target) for instruction in instructions]
    plain, cautious = (_run(instructions, hazards, durations, target, extra) for extra in (0, CAUTIOUS_CYCLES))
    return Schedule(plain, cautious, [duration is not None for duration in durations])


def _duration(instruction: Instruction, target: Target) -> float | None:
    if instruction.engine == "dma":
        return dma_ns(instruction.details["bytes"], instruction.details["lanes"], target)
    count = cycles(instruction, target.generation)
    return None if count is None else count / target.gigahertz[instruction.engine]


def _run(
    instructions: Sequence[Instruction],
    hazards: list[Hazards],
    durations: list[float | None],
    target: Target,
    extra_cycles: int,
) -> Timeline:
    free: dict[tuple[int, str], float] = defaultdict(float)
    in_flight: dict[int, list[tuple[Region, float]]] = defaultdict(list)  # stores that have yet to reach HBM
    starts: list[float] = []
    ends: list[float] = []
    landed: list[float] = []
    for instruction, waits, duration in zip(instructions, hazards, durations, strict=True):
        engine = instruction.program, instruction.engine
        is_dma = instruction.engine == "dma"
        cycle = 0 if is_dma else 1 / target.gigahertz[instruction.engine]
        start = free[engine]
        for writer in waits.writers:
            start = max(start, landed[writer] + DEPENDENCY_CYCLES * cycle)
        for reader in waits.readers:
            start = max(start, ends[reader])
        if is_dma:
            stores = in_flight[instruction.program]
            stores[:] = [store for store in stores if store[1] > start]
            start = max([start, *(time for region, time in stores if _overlap(region, instruction.inputs[0]))])
        free[engine] = end = start + (duration or 0) + extra_cycles * cycle
        starts.append(start)
        ends.append(end)
        landed.append(end + DMA_LATENCY_NS * is_dma)
        if is_dma and not instruction.outputs[0].allocation.on_chip:
            in_flight[instruction.program].append((instruction.outputs[0], landed[-1]))
    return Timeline(starts, ends, max(landed, default=0.0))


def _overlap(a: Region, b: Region) -> bool:
    return a.allocation is b.allocation and extent(a)[0] < extent(b)[1] and extent(b)[0] < extent(a)[1]
