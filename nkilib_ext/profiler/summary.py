"""The facts of a report, as the plain data of ``Report.to_dict``. The tables and the page are drawn from these."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from .. import __version__
from ..chips import PSUM_BYTES
from ..prices import Basis
from ..sim.machine.checks.lifetimes import peak_bytes
from ..sim.machine.dtypes import Array
from ..sim.machine.trace.events import MemoryRegion, Trace
from .bounds import find_bounds
from .critical_path import critical_path, path_by_line
from .floor import floor_facts
from .lane_slots import Slots, lane_slots
from .model.scheduler import NOTHING
from .model.transfers import Transfer, bytes_ns, is_bound_by_descriptors
from .schedule import Schedule

_VERSION = 1
Key = TypeVar("Key", bound=Hashable)


def _grouped(keys: Iterable[tuple[Key, int]]) -> dict[Key, list[int]]:
    groups = defaultdict(list)
    for key, index in keys:
        groups[key].append(index)
    return groups


def _slot_totals(slots: Array, *, of_all_lanes: bool = False) -> dict[str, int]:
    total = Slots(*slots.sum(axis=0).tolist())
    return {"useful": total.useful, "masked": total.masked, "unused": total.unused + of_all_lanes * total.idle}


class Summary:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.events = trace, trace.instructions
        self.schedule = Schedule(trace.instructions, trace.target)
        self.timeline = self.schedule.plain
        self.path = critical_path(self.timeline)
        self.on_path = {step.instruction for step in self.path}
        self._slots = lane_slots(trace)

    def facts(self) -> dict[str, Any]:
        """Everything but the row of each instruction."""
        trace, schedule, events = self.trace, self.schedule, self.events
        primitives = self._totals_by((event.primitive, index) for index, event in enumerate(events) if event.primitive)
        lines = self._totals_by((event.site, index) for index, event in enumerate(events))
        return {
            "version": _VERSION,
            "release": __version__,
            "kernel": trace.kernel,
            "target": trace.target.name,
            "programs": trace.programs,
            "instruction_count": len(events),
            "modelled_ns": self.timeline.total,
            "in_order_ns": schedule.in_order.total,
            "cautious_ns": schedule.cautious.total,
            "launch_ns": schedule.launch_ns,
            **floor_facts(events, schedule),
            "unpriced": 0,  # every instruction has a price, though it may be an assumed one
            "assumed": sum(duration.basis is Basis.ASSUMED for duration in schedule.durations),
            "engines": self._totals_by((event.engine, index) for index, event in enumerate(events)),
            "primitives": primitives,
            "regions": self._regions(),
            "lines": [{**site._asdict(), **totals} for site, totals in lines.items()],
            "critical_path": path_by_line(self.path, events),
            "descriptor_bound": self._descriptor_bound(),
            "bounds": find_bounds(self.path, events, schedule),
            "memory": {
                MemoryRegion.sbuf.value: self._memory(MemoryRegion.sbuf, trace.target.sbuf_bytes),
                MemoryRegion.psum.value: self._memory(MemoryRegion.psum, PSUM_BYTES),
            },
            "lane_slots": _slot_totals(self._slot_counts),
            "lane_slots_of_128": _slot_totals(self._slot_counts, of_all_lanes=True),
        }

    def instruction(self, index: int) -> dict[str, Any]:
        event, timeline, slots = self.events[index], self.timeline, self._slots[index]
        shape, dtype = [], None
        for region in (event.outputs or event.inputs)[:1]:
            shape, dtype = [*[region.lanes] * region.allocation.on_chip, *region.shape], region.dtype
        cause, waited = timeline.causes[index], timeline.starts[index] > 0
        wait = {"reason": timeline.reasons[index].value, "instruction": None if cause == NOTHING else cause}
        return {
            "name": event.name,
            "op": event.op,
            "engine": event.engine,
            "program": event.program,
            "file": event.site.file,
            "line": event.site.line,
            "primitive": event.primitive,
            "regions": [region.label for region in event.profiler_regions],
            "shape": shape,
            "dtype": dtype,
            "start_ns": timeline.starts[index],
            "duration_ns": timeline.ends[index] - timeline.starts[index],
            "result_ns": timeline.results[index],
            "basis": self.schedule.durations[index].basis.value,
            "critical": index in self.on_path,
            "waited_for": wait if waited else None,
            "lane_slots": slots and {"useful": slots.useful, "masked": slots.masked, "unused": slots.unused},
        }

    def span(self, indices: list[int]) -> tuple[float, float]:
        """From the first start among those instructions to their last result."""
        starts, results = self.timeline.starts, self.timeline.results
        return min(starts[index] for index in indices), max(results[index] for index in indices)

    @cached_property
    def _busy_ns(self) -> Array:
        """A row for each instruction: its time in the best estimate and in the cautious model."""
        timelines = self.timeline, self.schedule.cautious
        return np.column_stack([np.subtract(timeline.ends, timeline.starts) for timeline in timelines])

    @cached_property
    def _slot_counts(self) -> Array:
        counts = np.fromiter(chain.from_iterable(each or Slots() for each in self._slots), np.int64)
        return counts.reshape(-1, len(Slots._fields))

    def _totals_by(self, keys: Iterable[tuple[Key, int]]) -> dict[Key, dict[str, Any]]:
        """The busiest first."""
        totals = {key: self._totals(indices) for key, indices in _grouped(keys).items()}
        return dict(sorted(totals.items(), key=lambda item: -item[1]["busy_ns"]))

    def _totals(self, indices: list[int]) -> dict[str, Any]:
        rows = np.array(indices)
        busy, cautious = self._busy_ns[rows].sum(axis=0).tolist()
        return {
            "instructions": len(indices),
            "unpriced": 0,
            "busy_ns": busy,
            "cautious_busy_ns": cautious,
            "lane_slots": _slot_totals(self._slot_counts[rows]),
        }

    def _regions(self) -> dict[str, dict[str, Any]]:
        """By label, in the order in which they were first opened."""
        labels = (
            (label, index)
            for index, event in enumerate(self.events)
            if event.profiler_regions
            for label in dict.fromkeys(region.label for region in event.profiler_regions)
        )
        regions = {}
        for label, indices in _grouped(labels).items():
            start, end = self.span(indices)
            regions[label] = {**self._totals(indices), "start_ns": start, "end_ns": end}
        return regions

    def _descriptor_bound(self) -> list[dict[str, Any]]:
        """The lines whose transfers spend more on descriptors than on bytes, the slowest first."""
        table = self.schedule.prices
        transfers = {index: work for index, work in enumerate(self.schedule.work) if isinstance(work, Transfer)}
        bound = {work for work in set(transfers.values()) if is_bound_by_descriptors(work, table)}
        by_site = _grouped((self.events[index].site, index) for index, work in transfers.items() if work in bound)
        lines = [
            {
                **site._asdict(),
                "instructions": len(indices),
                "descriptors": sum(transfers[index].descriptors for index in indices),
                "bytes": sum(transfers[index].bytes for index in indices),
                "busy_ns": sum(self.schedule.durations[index].transfer for index in indices),
                "bytes_ns": sum(bytes_ns(transfers[index], table) for index in indices),
            }
            for site, indices in by_site.items()
        ]
        return sorted(lines, key=lambda line: -line["busy_ns"])

    def _memory(self, buffer: MemoryRegion, capacity: int) -> dict[str, int]:
        peak = max((peak_bytes(tiles, buffer, capacity) for tiles in self.trace.tiles), default=0)
        return {"peak_bytes": peak, "capacity_bytes": capacity}
