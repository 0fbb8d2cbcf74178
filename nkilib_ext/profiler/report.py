"""The profiler's report, and its JSON and Chrome trace forms."""

import functools
import io
import json
import os
from collections import defaultdict
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console, RenderableType

from ..sim.machine.dtypes import Array
from ..sim.machine.events import MemoryRegion, Trace
from ..sim.machine.lifetimes import peak_bytes
from ..sim.machine.targets import PSUM_BYTES
from .lane_slots import Slots, lane_slots
from .schedule import schedule
from .tables import report_tables

_VERSION = 1
_ENGINES = ("dma", "tensor", "vector", "scalar", "gpsimd")


def _slot_totals(slots: Array, all_lanes: bool = False) -> dict[str, int]:
    total = Slots(*slots.sum(axis=0).tolist())
    return {"useful": total.useful, "masked": total.masked, "unused": total.unused + all_lanes * total.idle}


class Report:
    """What ``profile`` returns beside the result. Printing it gives one screen of tables."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._schedule = schedule(trace.instructions, trace.target)
        self._slots = lane_slots(trace)
        capacities = {MemoryRegion.sbuf: trace.target.sbuf_bytes, MemoryRegion.psum: PSUM_BYTES}
        self._memory = {
            buffer.value: (max(peak_bytes(tiles, buffer, size) for tiles in trace.tiles), size)
            for buffer, size in capacities.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """The whole report, every instruction included, ready for ``json.dump``."""
        return {**self._summary(), "instructions": [self._instruction(i) for i in range(len(self._slots))]}

    def show(self, instructions: bool = False) -> None:
        """Print the tables; with ``instructions``, a row for every instruction too."""
        Console().print(report_tables(self.to_dict() if instructions else self._summary()))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the plain model's timeline as a Chrome trace, which Perfetto opens: a track for each engine."""
        events: list[dict[str, Any]] = []
        for program, engine in dict.fromkeys((each.program, each.engine) for each in self._trace.instructions):
            track = {"ph": "M", "pid": program, "tid": _ENGINES.index(engine) + 1}
            title = f"{self._trace.kernel} on {self._trace.target.name}, core {program} (modelled time)"
            events.append({**track, "name": "process_name", "args": {"name": title}})
            events.append({**track, "name": "thread_name", "args": {"name": engine}})
        for row in map(self._instruction, range(len(self._slots))):
            track = {"ph": "X", "pid": row["program"], "tid": _ENGINES.index(row["engine"]) + 1}
            timing = {"ts": row["start_ns"] / 1000, "dur": (row["duration_ns"] or 0) / 1000}
            events.append({**track, **timing, "name": row["name"], "cat": row["engine"], "args": row})
        Path(path).write_text(json.dumps({"displayTimeUnit": "ns", "traceEvents": events}), encoding="utf-8")

    def __rich__(self) -> RenderableType:
        return report_tables(self._summary())

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=100, color_system=None).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    @functools.cached_property
    def _figures(self) -> tuple[Array, Array]:
        """A row for each instruction: its time in both models and whether it is unpriced; and its slots."""
        plain, cautious = self._schedule.plain, self._schedule.cautious
        busy = (np.subtract(timeline.ends, timeline.starts) for timeline in (plain, cautious))
        slots = np.fromiter(chain.from_iterable(each or (0, 0, 0, 0) for each in self._slots), np.int64)
        return np.column_stack([*busy, np.logical_not(self._schedule.priced)]), slots.reshape(-1, len(Slots._fields))

    def _summary(self) -> dict[str, Any]:
        trace, timing = self._trace, self._schedule
        memory = {name: {"peak_bytes": peak, "capacity_bytes": size} for name, (peak, size) in self._memory.items()}
        return {
            "version": _VERSION,
            "kernel": trace.kernel,
            "target": trace.target.name,
            "programs": trace.programs,
            "instruction_count": len(trace.instructions),
            "modelled_ns": timing.plain.total,
            "cautious_ns": timing.cautious.total,
            "in_order_ns": timing.in_order.total,
            "launch_ns": timing.launch_ns,
            "unpriced": timing.priced.count(False),
            "engines": self._totals_by("engine"),
            "primitives": {name: totals for name, totals in self._totals_by("primitive").items() if name is not None},
            "lines": [{**site._asdict(), **totals} for site, totals in self._totals_by("site").items()],
            "memory": memory,
            "lane_slots": _slot_totals(self._figures[1]),
            "lane_slots_of_128": _slot_totals(self._figures[1], all_lanes=True),
        }

    def _totals_by(self, field: str) -> dict[Any, dict[str, Any]]:
        """The busiest first."""
        groups = defaultdict(list)
        for index, name in enumerate(map(attrgetter(field), self._trace.instructions)):
            groups[name].append(index)
        totals = {name: self._totals(np.array(indices)) for name, indices in groups.items()}
        return dict(sorted(totals.items(), key=lambda item: -item[1]["busy_ns"]))

    def _totals(self, indices: Array) -> dict[str, Any]:
        times, slots = self._figures
        busy, cautious, unpriced = times[indices].sum(axis=0).tolist()
        return {
            "instructions": len(indices),
            "unpriced": int(unpriced),
            "busy_ns": busy,
            "cautious_busy_ns": cautious,
            "lane_slots": _slot_totals(slots[indices]),
        }

    def _instruction(self, index: int) -> dict[str, Any]:
        instruction, plain, slots = self._trace.instructions[index], self._schedule.plain, self._slots[index]
        out = instruction.outputs[0]
        return {
            "name": instruction.name,
            "op": instruction.op,
            "engine": instruction.engine,
            "program": instruction.program,
            "file": instruction.site.file,
            "line": instruction.site.line,
            "primitive": instruction.primitive,
            "shape": [out.lanes, *out.shape] if out.allocation.on_chip else list(out.shape),
            "dtype": out.dtype,
            "start_ns": plain.starts[index],
            "duration_ns": plain.ends[index] - plain.starts[index] if self._schedule.priced[index] else None,
            "lane_slots": slots and {"useful": slots.useful, "masked": slots.masked, "unused": slots.unused},
        }
