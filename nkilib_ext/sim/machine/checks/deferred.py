"""What a kernel leaves undone, which can be judged only once it has returned."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..errors import Rule, SimulationError, Site, describe, warn
from ..trace.events import Allocation, ProfilerRegion


@dataclass
class DeferredChecks:
    # Views that are empty or leave their tensor, by the line that made them. Using one would have stopped the run.
    bad_views: dict[Site, str] = field(default_factory=dict)
    # For each program, the profiler regions that are still open, the outermost first.
    open_regions: dict[int, tuple[ProfilerRegion, ...]] = field(default_factory=lambda: defaultdict(tuple))
    # Tensors in HBM that a scalar was loaded from or stored to, and where.
    scalar_homes: dict[Allocation, Site] = field(default_factory=dict)

    def check(self, inputs_and_outputs: Iterable[Allocation]) -> None:
        for tensor in inputs_and_outputs:
            if tensor in self.scalar_homes:
                problem = "a scalar cannot be loaded from, or stored to, an input or an output of the kernel"
                way_out = "go through a (1, 1) tile with nisa.dma_copy"
                raise SimulationError(describe(Rule.BUFFER, problem, way_out, self.scalar_homes[tensor]))
        for regions in self.open_regions.values():
            if regions:
                way_out = "call nl.profiler_region_close() once for each region"
                raise SimulationError(
                    describe(Rule.ARGUMENT, "a profiler region is never closed", way_out, regions[-1].site)
                )
        for site, problem in self.bad_views.items():
            way_out = "make the view only where it is used"
            warn(Rule.RANGE, f"{problem}. No instruction uses the view, but AWS's pages forbid it", way_out, site)
