"""What the timeline's script draws. Facts of the instructions are kept in columns, so that a long trace stays small."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...prices import Term
from ...sim.machine.trace.events import ProfilerRegion
from ..summary import Summary
from ..wording import ENGINE_NAMES, WAITS, place, printable

_MOST_REGION_TRACKS = 10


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
    own = [index for index, event in enumerate(summary.events) if event.program == core]
    timeline, tracks = summary.timeline, _region_tracks(summary, own) + _engine_tracks(summary, own)
    for track in tracks:
        bars = [(timeline.starts[index], timeline.ends[index]) for index in track["instructions"]]
        bars += [(span["start"], span["end"]) for span in track["spans"]]
        track["busy_ns"] = sum(end - start for start, end in _merged(bars))
        if summary.trace.programs > 1:
            track["name"] = f"Core {core}: {track['name']}"
    return tracks


def _region_tracks(summary: Summary, indices: list[int]) -> list[dict[str, Any]]:
    """Reordering makes regions overlap, so each label has a track, and passes that overlap are drawn as one."""
    passes: dict[str, dict[ProfilerRegion, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in indices:
        for region in summary.events[index].profiler_regions:
            passes[region.label][region].append(index)
    tracks: list[dict[str, Any]] = []
    for label, members in passes.items():
        color = next(iter(members)).color
        spans = [_span(label, start, end, color) for start, end in _merged(map(summary.span, members.values()))]
        if len(tracks) < _MOST_REGION_TRACKS:
            tracks.append({"name": printable(label), "instructions": [], "spans": spans})
        else:
            tracks[-1]["name"] = "Other regions"
            tracks[-1]["spans"] += spans
    return tracks


def _engine_tracks(summary: Summary, indices: list[int]) -> list[dict[str, Any]]:
    """One for each engine, even an idle one."""
    timeline, load_ns = summary.timeline, summary.schedule.prices[Term.TABLE_LOAD]
    by_engine: dict[str, list[int]] = {engine: [] for engine in ENGINE_NAMES}
    for index in sorted(indices, key=timeline.starts.__getitem__):
        by_engine.setdefault(summary.events[index].engine, []).append(index)
    tracks = []
    for engine, own in by_engine.items():
        loads = [timeline.table_loads[index] for index in own if index in timeline.table_loads]
        spans = [_span("function table", start, start + load_ns) for start in loads]
        name = ENGINE_NAMES.get(engine, engine.capitalize())
        tracks.append({"name": name, "instructions": own, "spans": spans, "isDma": engine == "dma"})
    return tracks


def _span(label: str, start: float, end: float, color: str = "") -> dict[str, Any]:
    return {"label": printable(label), "start": round(start), "end": round(end), "color": color}


def _merged(bars: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(bars):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
