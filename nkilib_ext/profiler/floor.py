"""The floor: the least time that a kernel's traffic to HBM and its busiest engine allow, however well they overlap."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..prices import Kind, Table, Term
from ..sim.machine.dtypes import SIZE
from ..sim.machine.regions import SKIPPED, Region
from ..sim.machine.trace.events import Event
from .model.transfers import DMA_ENGINES, TRANSFERS
from .schedule import Schedule


class Traffic(NamedTuple):
    """Bytes to and from HBM."""

    read: int = 0
    written: int = 0

    def least_ns(self, table: Table) -> float:
        """On all of a core's DMA engines, with descriptors for free. A copy within HBM reads and writes each byte."""
        within = 2 * table[Term.HBM_RATE]
        load, store = (DMA_ENGINES * max(table[term], within) for term in (Term.LOAD_RATE, Term.STORE_RATE))
        return self.read / load + self.written / store


def _elements_moved(region: Region) -> int:
    elements = region.lanes * region.elements
    if region.starts is None:
        return elements
    return elements - elements * region.starts.count(SKIPPED) // len(region.starts)


def traffic_by_core(events: Sequence[Event]) -> list[Traffic]:
    """Collectives are left out: they go between chips, at a rate of their own."""
    totals: dict[int, Traffic] = defaultdict(Traffic)
    for event in events:
        if event.cost.kind in TRANSFERS and event.cost.kind is not Kind.COLLECTIVE:
            sources = [region for region, flow in zip(event.inputs, event.flows, strict=True) if not flow.is_control]
            elements = min(map(_elements_moved, (*sources, *event.outputs)))
            read, written = (
                elements * sum(SIZE[region.dtype] for region in side if not region.allocation.on_chip)
                for side in (sources, event.outputs)
            )
            before = totals[event.program]
            totals[event.program] = Traffic(before.read + read, before.written + written)
    return list(totals.values())


def _busiest_engine(events: Sequence[Event], schedule: Schedule) -> tuple[str | None, float]:
    timeline = schedule.plain
    busy: dict[tuple[int, str], float] = defaultdict(float)
    for index, (event, duration) in enumerate(zip(events, schedule.durations, strict=True)):
        if event.cost.kind not in TRANSFERS:
            # An engine may be held beyond its last result, and the kernel does not wait for that.
            end = min(timeline.ends[index], timeline.results[index])
            busy[event.program, duration.unit] += end - timeline.starts[index]
    return max(((engine, ns) for (_, engine), ns in busy.items()), key=lambda each: each[1], default=(None, 0.0))


def floor_facts(events: Sequence[Event], schedule: Schedule) -> dict[str, Any]:
    """Each core has its own engines, for DMA too, so the slower core sets the floor."""
    traffic, total = traffic_by_core(events), schedule.plain.total
    hbm_ns = max((each.least_ns(schedule.prices) for each in traffic), default=0.0)
    engine, engine_ns = _busiest_engine(events, schedule)
    ns = max(hbm_ns, engine_ns)
    return {
        "hbm_bytes": {"read": sum(each.read for each in traffic), "written": sum(each.written for each in traffic)},
        "floor": {
            "ns": ns,
            "hbm_ns": hbm_ns,
            "engine": engine,
            "engine_ns": engine_ns,
            "ratio": total / ns if ns else None,
        },
    }
