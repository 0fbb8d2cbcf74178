"""What the timeline's script draws. Facts of the instructions are kept in columns, so that a long trace stays small."""

from collections import defaultdict
from typing import Any

import numpy as np

from ...sim.machine.events import ProfilerRegion
from ..model.prices import Term
from ..summary import Summary
from ..wording import ENGINE_NAMES, WAITS, place, printable


def _rounded(times: list[float]) -> list[int]:
    whole: list[int] = np.rint(times).astype(np.int64).tolist()
    return whole


def timeline_data(summary: Summary) -> dict[str, Any]:
    events, timeline = summary.events, summary.timeline
    calls: dict[tuple[str, str | None, str | None, str, int], int] = {}
    call_of = [calls.setdefault((each.name, each.op, each.primitive, *each.site), len(calls)) for each in events]
    reasons = list(WAITS)
    return {
        "total": timeline.total,
        "calls": [_call_in_words(*call) for call in calls],
        "waits": list(WAITS.values()),
        "call": call_of,
        "start": _rounded(timeline.starts),
        "end": _rounded(timeline.ends),
        "result": _rounded(timeline.results),
        "cause": timeline.causes,
        "reason": [reasons.index(reason.value) for reason in timeline.reasons],
        "critical": sorted(summary.on_path),
        "tracks": [track for core in range(summary.trace.programs) for track in _tracks(summary, core)],
    }


def _call_in_words(name: str, op: str | None, primitive: str | None, file: str, line: int) -> str:
    return printable(name + f" ({op})" * bool(op) + f" in {primitive}" * bool(primitive) + f" at {place(file, line)}")


def _tracks(summary: Summary, core: int) -> list[dict[str, Any]]:
    """A track for each depth of profiler regions, and one for each engine, even an idle one."""
    timeline = summary.timeline
    by_engine: dict[str, list[int]] = {engine: [] for engine in ENGINE_NAMES}
    by_depth: dict[int, dict[ProfilerRegion, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, event in enumerate(summary.events):
        if event.program == core:
            by_engine.setdefault(event.engine, []).append(index)
            for depth, region in enumerate(event.profiler_regions):
                by_depth[depth][region].append(index)
    prefix = f"Core {core} " * (summary.trace.programs > 1)
    tracks: list[dict[str, Any]] = []
    for regions in by_depth.values():
        spans = [_span(region.label, *summary.span(indices), region.color) for region, indices in regions.items()]
        tracks.append({"name": f"{prefix}Regions", "instructions": [], "spans": spans})
    load_ns = summary.schedule.prices.best[Term.TABLE_LOAD]
    for engine, indices in by_engine.items():
        loads = [timeline.table_loads[index] for index in indices if index in timeline.table_loads]
        tracks.append(
            {
                "name": prefix + ENGINE_NAMES.get(engine, engine.capitalize()),
                "instructions": sorted(indices, key=timeline.starts.__getitem__),
                "spans": [_span("function table", start, start + load_ns) for start in loads],
                "isDma": engine == "dma",
            }
        )
    for track in tracks:
        bars = [(timeline.starts[index], timeline.ends[index]) for index in track["instructions"]]
        track["busy_ns"] = _covered(bars + [(span["start"], span["end"]) for span in track["spans"]])
    return tracks


def _span(label: str, start: float, end: float, color: str = "") -> dict[str, Any]:
    return {"label": printable(label), "start": round(start), "end": round(end), "color": color}


def _covered(bars: list[tuple[float, float]]) -> float:
    total = reached = 0.0
    for start, end in sorted(bars):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
