"""The chain of instructions that sets a kernel's time: each one is what the next waited for last."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..sim.machine.errors import Site
from ..sim.machine.trace.events import Event
from .model.graph import Reason
from .model.scheduler import NOTHING, Timeline


class PathEntry(NamedTuple):
    """One instruction's share of the path. The shares add up to the modelled time."""

    instruction: int
    running_ns: float
    stalled_ns: float  # before it, while nothing on the path ran
    reason: Reason
    cause: int  # the instruction that it waited for, or NOTHING


def critical_path(timeline: Timeline) -> list[PathEntry]:
    """The steps in order of time. In the very last, the last instruction waits for its own result."""
    if not timeline.results:
        return []
    index = timeline.results.index(timeline.total)
    end = min(timeline.ends[index], timeline.total)
    steps = [PathEntry(index, running_ns=0.0, stalled_ns=timeline.total - end, reason=Reason.data, cause=index)]
    while index != NOTHING:
        start, cause = min(timeline.starts[index], end), timeline.causes[index]
        cause_end = 0.0 if cause == NOTHING else min(timeline.ends[cause], start)
        steps.append(PathEntry(index, end - start, start - cause_end, timeline.reasons[index], cause))
        index, end = cause, cause_end
    return steps[::-1]


def path_by_line(steps: Sequence[PathEntry], events: Sequence[Event]) -> list[dict[str, Any]]:
    """For the report: each source line's share of the path, the largest first, and what its stalls waited for."""
    by_site: dict[Site, list[PathEntry]] = defaultdict(list)
    for step in steps:
        by_site[events[step.instruction].site].append(step)
    lines = [
        {
            **site._asdict(),
            "instructions": len({step.instruction for step in own}),
            "ns": sum(step.running_ns + step.stalled_ns for step in own),
            "running_ns": sum(step.running_ns for step in own),
            "stalls": _stalls(own, events),
        }
        for site, own in by_site.items()
    ]
    return sorted(lines, key=lambda line: -line["ns"])


def _stalls(steps: list[PathEntry], events: Sequence[Event]) -> list[dict[str, Any]]:
    waits: dict[tuple[Reason, str | None, Site | None], float] = defaultdict(float)
    for step in steps:
        if step.stalled_ns and (step.cause == NOTHING or step.reason is Reason.table):
            waits[step.reason, None, None] += step.stalled_ns
        elif step.stalled_ns:
            waits[step.reason, events[step.cause].name, events[step.cause].site] += step.stalled_ns
    return [
        {"ns": ns, "reason": reason.value, "name": name, "file": site and site.file, "line": site and site.line}
        for (reason, name, site), ns in Counter(waits).most_common()
    ]
