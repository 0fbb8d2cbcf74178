"""What bounds a kernel, in words: the one or two causes that take most of its critical path."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ..chips import QUADRANT
from ..sim.machine.errors import Site
from ..sim.machine.trace.events import Event
from .critical_path import PathEntry
from .model.durations import stride_factor
from .model.graph import Reason
from .model.transfers import Transfer, is_bound_by_descriptors
from .schedule import Schedule
from .wording import ENGINE_NAMES, place, share

_SMALL_ELEMENTS = 64  # below this, an instruction's fixed cost is most of its time
_WORTH_NAMING = 0.15  # of the path, for a second cause

# The name of each cause, which the report's JSON gives; what it is; and what usually helps
_CAUSES = {
    "dma_issue": ("issuing small DMAs", "Use fewer, larger ones."),
    "dma_descriptors": ("DMA descriptors of a few bytes each", "Move longer unbroken runs."),
    "dma_lanes": ("DMAs on few lanes, and so few DMA engines", "Use all 128 lanes."),
    "dma_bandwidth": ("DMA bandwidth", "Move fewer bytes."),
    "dma_latency": ("waiting for DMAs to arrive", "Give the engines other work meanwhile."),
    "small_instructions": ("the fixed cost of small instructions", "Give each more columns."),
    "few_lanes": ("instructions on few lanes, which take as long as on all", "Spread the work over 128 lanes."),
    "wide_strides": ("instructions whose strides of 16 bytes or more halve their speed", "Keep elements adjacent."),
    "warm_up": ("a cold Tensor Engine, at half speed", "It warms up only if it is kept busy."),
    "dependencies": ("instructions waiting for each other's results", "Interleave independent work."),
    "reuse": ("waiting to overwrite a tile that is still in use", "Use a second tile."),
    "space": ("waiting for room in SBUF or PSUM", "Use smaller tiles, so that steps overlap."),
    "table": ("loading function tables", "Keep the calls of each activation function together."),
    "partner": ("waiting for the other core", "Meet less often, or balance the work."),
    "sync": ("registers and synchronisation", ""),
    **{
        engine: (f"the {ENGINE_NAMES[engine]} Engine's throughput", "Give it less to do.")
        for engine in ("tensor", "vector", "scalar", "gpsimd")
    },
}
# When one of these holds an instruction up, the time of the instruction that it waits for is lost to that reason.
_PREVENTS_OVERLAP = (Reason.reuse, Reason.space, Reason.partner)


def find_bounds(steps: Sequence[PathEntry], events: Sequence[Event], schedule: Schedule) -> list[dict[str, Any]]:
    ns_by_cause: dict[str, dict[Site, float]] = defaultdict(lambda: defaultdict(float))
    for step, following in zip_longest(steps, steps[1:]):
        site = events[step.instruction].site
        if following is not None and following.reason in _PREVENTS_OVERLAP:
            ns_by_cause[following.reason.value][events[following.instruction].site] += step.running_ns
        elif step.running_ns:
            ns_by_cause[_why_it_runs(step.instruction, events, schedule)][site] += step.running_ns
        if step.reason not in (Reason.data, Reason.engine):
            ns_by_cause[step.reason.value][site] += step.stalled_ns
        elif step.stalled_ns and isinstance(schedule.work[step.cause], Transfer):
            ns_by_cause["dma_latency"][events[step.cause].site] += step.stalled_ns
        else:
            ns_by_cause["dependencies"][site] += step.stalled_ns
    total = schedule.plain.total
    totals = Counter({cause: sum(by_site.values()) for cause, by_site in ns_by_cause.items()}).most_common(2)
    named = totals[:1] + [(cause, ns) for cause, ns in totals[1:] if ns >= _WORTH_NAMING * total]
    bounds = []
    for opening, (cause, ns) in zip(("Bound by", "Then by"), named, strict=False):
        site, (what, advice) = max(ns_by_cause[cause].items(), key=lambda item: item[1])[0], _CAUSES[cause]
        text = f"{opening} {what}: {share(ns, total)} of the time, most at {place(*site)}. {advice}".rstrip()
        bounds.append({"cause": cause, "ns": ns, **site._asdict(), "text": text})
    return bounds


def _why_it_runs(index: int, events: Sequence[Event], schedule: Schedule) -> str:
    work, duration, table = schedule.work[index], schedule.durations[index], schedule.prices
    if isinstance(work, Transfer):
        if duration.hold > duration.transfer:
            return "dma_issue"
        if is_bound_by_descriptors(work, table):
            return "dma_descriptors"
        return "dma_lanes" if work.busiest_share >= 1 / 8 else "dma_bandwidth"
    if not work.elements or work.engine not in _CAUSES:
        return "sync"
    if work.elements < _SMALL_ELEMENTS:
        return "small_instructions"
    if all(region.lanes < QUADRANT for region in events[index].outputs + events[index].inputs):
        return "few_lanes"
    if stride_factor(work, table).value > 1:
        return "wide_strides"
    return "warm_up" if index in schedule.plain.cold else work.engine
