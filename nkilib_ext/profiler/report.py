"""The profiler's report, and the forms that it can take."""

import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console, RenderableType

from ..sim.machine.trace.events import ProfilerRegion, Trace
from . import page
from .summary import Summary
from .tables import report_tables

_TRACKS = ("dma", "tensor", "vector", "scalar", "gpsimd", "sync", "regions")


class Report:
    """What ``profile`` returns beside the result. Printed, it is one screen; in a notebook, a page with a timeline."""

    def __init__(self, trace: Trace) -> None:
        self._summary = Summary(trace)

    def to_dict(self) -> dict[str, Any]:
        """The whole report, every instruction included, ready for ``json.dump``."""
        summary = self._summary
        return {**summary.facts(), "instructions": list(map(summary.instruction, range(len(summary.events))))}

    def show(self, instructions: bool = False) -> None:
        """Print the tables; with ``instructions``, a row for every instruction too."""
        Console().print(report_tables(self.to_dict() if instructions else self._summary.facts()))

    def export_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one web page that needs no other file, with a timeline of every engine."""
        write_page([self], path)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the modelled timeline as a Chrome trace, which Perfetto opens: a track for each engine."""
        trace = {"displayTimeUnit": "ns", "traceEvents": _chrome_events(self._summary)}
        Path(path).write_text(json.dumps(trace), encoding="utf-8")

    def __rich__(self) -> RenderableType:
        return report_tables(self._summary.facts())

    def _repr_html_(self) -> str:
        return page.fragment([self._summary])

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=100, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def write_page(reports: Iterable[Report], path: str | os.PathLike[str]) -> None:
    """One web page with all of these reports."""
    Path(path).write_text(page.document([report._summary for report in reports]), encoding="utf-8")


def _chrome_events(summary: Summary) -> list[dict[str, Any]]:
    slices: list[dict[str, Any]] = []
    regions: dict[tuple[int, ProfilerRegion], list[int]] = defaultdict(list)
    for index, event in enumerate(summary.events):
        row = summary.instruction(index)
        timing = {"ts": row["start_ns"] / 1000, "dur": row["duration_ns"] / 1000}
        slices.append({"name": event.name, "cat": event.engine, "pid": event.program, **timing, "args": row})
        for region in event.profiler_regions:
            regions[event.program, region].append(index)
    for (program, region), indices in regions.items():
        start, end = summary.span(indices)
        timing = {"ts": start / 1000, "dur": (end - start) / 1000}
        slices.append({"name": region.label, "cat": "regions", "pid": program, **timing})
    thread_of = {name: number for number, name in enumerate(dict.fromkeys([*_TRACKS, *(s["cat"] for s in slices)]), 1)}
    names: list[dict[str, Any]] = []
    for program, track in dict.fromkeys((each["pid"], each["cat"]) for each in slices):
        title = f"{summary.trace.kernel} on {summary.trace.target.name}, core {program} (modelled time)"
        for what, name in (("process_name", title), ("thread_name", track)):
            names.append({"ph": "M", "pid": program, "tid": thread_of[track], "name": what, "args": {"name": name}})
    return names + [{"ph": "X", "tid": thread_of[each["cat"]], **each} for each in slices]
