"""When each instruction runs: in a given order, or as soon as it is ready."""

import heapq
import operator
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from ...prices import Kind, Table, Term
from ...sim.machine.trace.events import Event
from .durations import Duration
from .function_tables import Tables
from .graph import Reason, Waits
from .sharing import PARTS
from .transfers import DMA_ENGINES

NOTHING = -1  # the cause of an instruction that waited for nothing
_COOLS_AFTER_NS = 3000  # idle for this long, the Tensor Engine has to warm up again (enginesmith)
_QUEUED_DMAS = 8  # that may be issued and not yet moving; neuron-neff-doc's profiles show about as many in flight


@dataclass
class Timeline:
    """Nanoseconds from the end of the launch, for each instruction."""

    starts: list[float]
    ends: list[float]  # when its engine is free again
    results: list[float]  # when its result can be read
    causes: list[int]  # the instruction that it waited for last
    reasons: list[Reason]  # why it waited for that one
    table_loads: dict[int, float] = field(default_factory=dict)  # when each began, by the instruction that needed it
    cold: set[int] = field(default_factory=set)  # the instructions that a cold Tensor Engine slowed

    @property
    def total(self) -> float:
        return max(self.results, default=0.0)


@dataclass(slots=True, eq=False)
class _Core:
    """What a core's units share: when each is free, and the last instruction that it served."""

    dma_engines: list[tuple[float, int]] = field(default_factory=lambda: [(0.0, NOTHING)] * DMA_ENGINES)
    parts: list[tuple[float, int]] = field(default_factory=lambda: [(0.0, NOTHING)] * PARTS)


@dataclass(slots=True, eq=False)
class _Unit:
    """An engine, or a queue that issues DMAs. It starts one instruction at a time."""

    core: _Core
    free: float = 0.0
    last: int = NOTHING
    setting: Hashable = None
    warm_at: float = 0.0  # only the Tensor Engine is slower before then
    tables: Tables = frozenset()  # those that hold every function used since the last load
    # When its latest DMAs start to move
    queued: deque[float] = field(default_factory=lambda: deque(maxlen=_QUEUED_DMAS))
    ready: list[int] = field(default_factory=list)  # a heap
    awake: bool = False


class Run:
    """One pass over the graph, in order of time. Call either ``in_order`` or ``ready_order``, once."""

    def __init__(self, events: Sequence[Event], durations: Sequence[Duration], table: Table, graph: Waits) -> None:
        size, nodes = len(events), len(graph.waits)
        self.size, self.durations, self.waits, self.followers = size, durations, graph.waits, graph.followers
        self.unfinished = list(map(len, graph.waits))
        self.order: list[int] = []  # in which the instructions started
        self.least_busy: Sequence[float] = [0.0] * size
        self.handoff, self.table_load = table[Term.HANDOFF], table[Term.TABLE_LOAD]
        self.warm_up = table[Term.WARM_UP]
        self.timeline = Timeline([0.0] * size, [0.0] * size, [0.0] * nodes, [NOTHING] * nodes, [Reason.data] * nodes)
        self.ready_at = [0.0] * nodes
        self.is_matmul = [event.cost.kind is Kind.MATMUL for event in events]
        cores: dict[int, _Core] = defaultdict(_Core)
        places = [(event.program, duration.unit) for event, duration in zip(events, durations, strict=True)]
        units = {(core, name): _Unit(cores[core]) for core, name in dict.fromkeys(places)}
        self.units: list[_Unit | None] = [units[place] for place in places]
        self.units += [None] * (nodes - size)

    def _note_when_ready(self, node: int) -> float:
        """Everything that the node waits for has been given its time. Work out which of them comes last."""
        timeline, units, unit = self.timeline, self.units, self.units[node]
        latest, cause, why = 0.0, NOTHING, Reason.data
        for other, reason in self.waits[node].items():
            if unit is None:
                time = timeline.results[other]
            elif reason is Reason.engine or (units[other] is unit and self._needs_only_order(node, other, reason)):
                time, reason = timeline.starts[other], Reason.engine
            else:
                time = timeline.results[other] + self.handoff
            if time > latest or (time == latest and reason is not Reason.partner):
                latest, cause, why = time, other, reason
        if cause >= self.size:  # a join stands for the last of its members
            why = Reason.partner if timeline.reasons[cause] is Reason.partner else why
            cause = timeline.causes[cause]
        self.ready_at[node], timeline.causes[node], timeline.reasons[node] = latest, cause, why
        if unit is None:
            timeline.results[node] = latest
        return latest

    def _needs_only_order(self, node: int, other: int, reason: Reason) -> bool:
        """A pipeline reads and writes in order, and the Tensor Engine adds to its own result without a pause."""
        if reason is Reason.data:
            return self.is_matmul[node] and self.is_matmul[other]
        return self.durations[other].to_chip == self.durations[node].to_chip  # a load may overtake a store

    def _start(self, node: int, unit: _Unit) -> None:
        duration, timeline = self.durations[node], self.timeline
        start, free, reason = self.ready_at[node], unit.free, Reason.engine
        if duration.tables is not None:
            unit.tables &= duration.tables
            if not unit.tables:  # the load needs no data, so it begins as soon as the engine is free
                timeline.table_loads[node] = free
                unit.tables, free, reason = duration.tables, free + self.table_load, Reason.table
        if free > start:
            start, timeline.causes[node], timeline.reasons[node] = free, unit.last, reason
        parts = unit.core.parts
        for part in duration.parts:
            if parts[part][0] > start:
                (start, timeline.causes[node]), timeline.reasons[node] = parts[part], Reason.engine
        changed = duration.setting is not None and duration.setting != unit.setting
        hold = duration.hold_after_change if changed else duration.hold
        if unit.last == NOTHING or start - unit.free > _COOLS_AFTER_NS:
            unit.warm_at = start + self.warm_up
        if start < unit.warm_at and duration.cold_factor > 1:
            hold *= duration.cold_factor
            timeline.cold.add(node)
        unit.last, unit.setting = node, duration.setting
        self.order.append(node)
        result = duration.result
        if duration.dma_engines is None:
            unit.free = end = start + max(hold * duration.issue_share, self.least_busy[node])
            taken = start + hold, node
            for part in duration.parts:
                parts[part] = taken
        else:
            delay = duration.wake_up if self.ready_at[node] >= unit.free else 0
            unit.free, result = start + delay + hold, delay + result
            start = self._move(node, unit, start + delay, duration.dma_engines) - delay
            end = start + max(delay + hold, delay + duration.transfer, self.least_busy[node])
        timeline.starts[node], timeline.ends[node], timeline.results[node] = start, end, start + result

    def _move(self, node: int, unit: _Unit, issued: float, engines: range) -> float:
        """When the last of a DMA's engines starts on it. Each first finishes its part of earlier ones."""
        own, transfer = slice(engines.start, engines.stop), self.durations[node].transfer
        before = unit.core.dma_engines[own]
        unit.core.dma_engines[own] = [((free if free > issued else issued) + transfer, node) for free, _ in before]
        start, last = max(before)
        if start > issued:
            self.timeline.causes[node], self.timeline.reasons[node] = last, Reason.engine
        start = max(start, issued)
        unit.queued.append(start)
        if len(unit.queued) == _QUEUED_DMAS:
            unit.free = max(unit.free, unit.queued[0])
        return start

    def _finished(self) -> Timeline:
        assert not any(self.unfinished), "instructions wait for each other in a circle"
        timeline = self.timeline
        del timeline.results[self.size :], timeline.causes[self.size :], timeline.reasons[self.size :]
        return timeline

    def in_order(self, order: Iterable[int], no_quicker_than: Timeline | None = None) -> Timeline:
        """Each unit takes its instructions in that order."""
        units, unfinished, followers = self.units, self.unfinished, self.followers
        if no_quicker_than is not None:
            self.least_busy = list(map(operator.sub, no_quicker_than.ends, no_quicker_than.starts))
        successors: list[tuple[int, ...]] = [()] * len(units)
        latest: dict[_Unit, int] = {}
        for node in order:
            if (unit := units[node]) is not None:
                if unit in latest:
                    successors[latest[unit]] = (node,)
                    unfinished[node] += 1
                latest[unit] = node
        agenda = [(0.0, node) for node, count in enumerate(unfinished) if not count]
        while agenda:
            _, node = heapq.heappop(agenda)
            if (unit := units[node]) is not None:
                self._start(node, unit)
            for follower in followers[node] + successors[node]:
                unfinished[follower] -= 1
                if not unfinished[follower]:
                    time, unit = self._note_when_ready(follower), units[follower]
                    heapq.heappush(agenda, (time if unit is None else max(time, unit.free), follower))
        return self._finished()

    def ready_order(self) -> list[int]:
        """The order that results if each unit, when it is free, takes the earliest instruction that is ready."""
        unfinished = self.unfinished
        # At equal times, instructions become ready before a unit chooses among them. Any of its nodes names a unit.
        becomes_ready, unit_chooses = 0, 1
        agenda = [(0.0, becomes_ready, node) for node, count in enumerate(unfinished) if not count]
        while agenda:
            time, what, node = heapq.heappop(agenda)
            if (unit := self.units[node]) is not None:
                if what == becomes_ready:
                    heapq.heappush(unit.ready, node)
                    if not unit.awake:
                        unit.awake = True
                        heapq.heappush(agenda, (max(time, unit.free), unit_chooses, node))
                    continue
                node = heapq.heappop(unit.ready)
                self._start(node, unit)
                unit.awake = bool(unit.ready)
                if unit.awake:
                    heapq.heappush(agenda, (unit.free, unit_chooses, node))
            for follower in self.followers[node]:
                unfinished[follower] -= 1
                if not unfinished[follower]:
                    heapq.heappush(agenda, (self._note_when_ready(follower), becomes_ready, follower))
        return self.order
