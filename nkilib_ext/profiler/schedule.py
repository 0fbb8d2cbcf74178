"""The modelled time of a trace, in the three ways that are reported."""

from collections.abc import Sequence
from functools import cached_property

from ..chips import Target
from ..prices import Term
from ..sim.machine.trace.events import Event
from .model.dependencies import find_dependencies
from .model.durations import Duration, duration_of, planned_duration, work_of
from .model.scheduler import Run, Timeline
from .model.transfers import surroundings_of
from .model.whole_tiles import cautious_waits


class Schedule:
    """Each timeline is worked out when it is first asked for. None includes the launch."""

    def __init__(self, events: Sequence[Event], target: Target) -> None:
        self._events = events
        self._graph = find_dependencies(events, target)
        self._target = target
        self.prices = target.prices
        surroundings = surroundings_of(events, target)
        self.work = [work_of(event, surroundings) for event in events]
        self.durations: list[Duration] = [duration_of(work, target) for work in self.work]

    @property
    def launch_ns(self) -> float:
        return self.prices[Term.LAUNCH]

    @cached_property
    def in_order(self) -> Timeline:
        """The best prices, with each engine's instructions in the order of the program."""
        return Run(self._events, self.durations, self.prices, self._graph).in_order(self._graph.program_order)

    @cached_property
    def plain(self) -> Timeline:
        """The best estimate. The compiler fixes an order by what it expects, and the device has to keep to that."""
        planned = [planned_duration(work, self._target) for work in self.work]
        order = Run(self._events, planned, self.prices, self._graph).ready_order()
        reordered = Run(self._events, self.durations, self.prices, self._graph).in_order(order)
        # Taking whatever is ready is now and then a mistake, which a compiler need not make.
        return min(reordered, self.in_order, key=lambda timeline: timeline.total)

    @cached_property
    def cautious(self) -> Timeline:
        """In program order, waiting for whole tiles, and with every doubt about a price settled against the kernel."""
        durations = [duration_of(work, self._target, cautious=True) for work in self.work]
        run = Run(self._events, durations, self._target.cautious_prices, cautious_waits(self._graph, self._events))
        # Another order can happen to find the Tensor Engine warmer, or a bus free. That is no ground for hope.
        timeline = run.in_order(self._graph.program_order, no_quicker_than=self.plain)
        return max(timeline, self.plain, key=lambda each: each.total)
