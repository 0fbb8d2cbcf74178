"""The modelled time of a trace, in the three ways that are reported."""

from collections.abc import Sequence
from functools import cached_property

from ..chips import Target
from ..prices import Term
from ..sim.machine.trace.events import Event
from .model.dependencies import find_dependencies
from .model.durations import Duration, duration_of, work_of
from .model.scheduler import Timeline, in_program_order, in_ready_order


class Schedule:
    """Each timeline is worked out when it is first asked for. None includes the launch."""

    def __init__(self, events: Sequence[Event], target: Target) -> None:
        self._events = events
        self._graph = find_dependencies(events, target)
        self._target = target
        self.prices = target.prices
        self.work = [work_of(event) for event in events]
        self.durations: list[Duration] = [duration_of(work, self.prices) for work in self.work]

    @property
    def launch_ns(self) -> float:
        return self.prices[Term.LAUNCH]

    @cached_property
    def in_order(self) -> Timeline:
        """The best prices, with each engine's instructions in the order of the program."""
        return in_program_order(self._events, self.durations, self.prices, self._graph)

    @cached_property
    def plain(self) -> Timeline:
        """The best estimate. Taking whatever is ready is now and then a mistake, which a compiler need not make."""
        reordered = in_ready_order(self._events, self.durations, self.prices, self._graph)
        return min(reordered, self.in_order, key=lambda timeline: timeline.total)

    @cached_property
    def cautious(self) -> Timeline:
        """In program order, with no tile rotated and every doubt about a price settled against the kernel."""
        table = self._target.cautious_prices
        return in_program_order(self._events, [duration_of(work, table) for work in self.work], table, self._graph)
