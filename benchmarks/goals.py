"""The modelled speed that the primitives must keep, on 128 lanes.

Times are taken in program order, so that no goal leans on the compiler. ``only`` picks goals by words of their label.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.entries import ENTRIES, case_of
from nkilib_ext.catalog.entries.moves import SHUFFLED

from .primitives import TARGETS, baseline, cost
from .tables import Table, matches, microseconds, verdict

# AWS's cross_partition_copy for 60 lanes of 512 float32, from 3 to 37. Its code is not here; tests/outside prices it.
CROSS_PARTITION_COPY_NS, CROSS_PARTITION_COPY_CAUTIOUS_NS = 16_500, 18_900
# Both sides of each width at which an instruction, a bank of PSUM or a route's piece runs out, and some between.
_EDGES = [edge + beyond for edge in (32, 64, 96, 128, 192, 256, 512, 1024, 2048) for beyond in (0, 1)]
SWEEP_COLUMNS = sorted([*_EDGES, 1, 2, 3, 4, 8, 12, 16, 24, 31, 48, 63, 127, 160, 255, 320, 384, 511, 768, 1537, 4097])
# Each dtype on each target, in an order in which every third pair still meets all the dtypes and targets.
_DTYPES = ("float32", "bfloat16", "float16")
SWEEP_SETTINGS = [(dtype, TARGETS[(i + turn) % 3]) for i, dtype in enumerate(_DTYPES) for turn in range(3)]


class Row(NamedTuple):
    what: str
    goal: str
    reached: str
    met: bool
    is_known_miss: bool = False


_SIXTY_LANES = Call("copy_lanes", dst_start=37, src_start=3, count=60)
# On Trn2: the least speed-up over the plain baseline, by F
_SPEED_UPS: tuple[tuple[str, Call, str, dict[int, float]], ...] = (
    (
        "`stream_shuffle_broadcast`, bfloat16",
        Call("stream_shuffle_broadcast"),
        "bfloat16",
        {1: 1.3, 512: 2.6, 2048: 4.1},
    ),
    ("`stream_shuffle_broadcast`", Call("stream_shuffle_broadcast"), "float32", {1: 1.3, 512: 1.9, 2048: 2.4}),
    ("`all_reduce` add", Call("all_reduce"), "float32", {1: 0.98, 512: 1.4, 2048: 2.05}),
    ("`all_reduce` maximum", Call("all_reduce", op="maximum"), "float32", {1: 2.0, 512: 1.45, 2048: 2.15}),
    ("`all_reduce` add, Tensor Engine", Call("all_reduce", "tensor"), "float32", {512: 5.0, 2048: 9.5}),
    (
        "`all_reduce` maximum, Tensor Engine",
        Call("all_reduce", "tensor", op="maximum"),
        "float32",
        {512: 4.9, 2048: 6.8},
    ),
)
# On Trn2, in float32: the most microseconds, by F
_TIME_LIMITS: tuple[tuple[str, Call, dict[int, float]], ...] = (
    ("`all_reduce` multiply, Tensor Engine", Call("all_reduce", "tensor", op="multiply"), {2048: 9.5}),
    ("`inclusive_scan` add", Call("inclusive_scan"), {512: 15, 2048: 58}),
    *(
        (f"`inclusive_scan` {op}, Tensor Engine", Call("inclusive_scan", "tensor", op=op), {2048: 9.5})
        for op in ("maximum", "minimum", "multiply")
    ),
    ("`copy_lanes` 60 from 3 to 37, DMA", _SIXTY_LANES.but(engine="dma"), {2048: 5.5}),
    ("`linear_scan`", Call("linear_scan", a=AsTile(wide=True)), {512: 30, 2048: 100}),
    ("`linear_scan`, Tensor Engine", Call("linear_scan", "tensor", a=AsTile(wide=True)), {512: 4.5, 2048: 9.5}),
    ("`segmented_scan` add", Call("segmented_scan", op="add"), {512: 25, 2048: 72}),
    ("`segmented_scan` add, Tensor Engine", Call("segmented_scan", "tensor", op="add"), {512: 5, 2048: 6.5}),
    ("`gather`", Call("gather"), {512: 5, 2048: 9.5}),
    ("`gather`, Tensor Engine", Call("gather", "tensor"), {512: 4, 2048: 6}),
)
_NEVER_BEHIND = {
    "`stream_shuffle_broadcast`": Call("stream_shuffle_broadcast"),
    "`broadcast`": Call("broadcast"),
    "`reduce` add": Call("reduce"),
    "`reduce` maximum": Call("reduce", op="maximum"),
    "`all_reduce` add": Call("all_reduce"),
    "`all_reduce` maximum": Call("all_reduce", op="maximum"),
    "`inclusive_scan` add": Call("inclusive_scan"),
    "`exclusive_scan` add": Call("exclusive_scan"),
}
# A float scan keeps its released bits, and so a tree of ten dependent additions against the ladder's seven. Below this
# width it misses its goal, and is held to the ratio that it does reach.
_NARROW_SCAN_COLUMNS, _NARROW_SCAN_RATIO = 400, 1.34


def _has_route(call: Call) -> bool:
    entry = ENTRIES.get(call.name)
    return entry is not None and call.engine in entry.engine_names and case_of(call, (128, 1), "float32").is_taken


def speed_goals(only: str = "") -> Iterator[Row]:
    for label, call, dtype, goals in _SPEED_UPS:
        for columns, goal in goals.items():
            if matches(only, what := f"{label}, F = {columns}"):
                gain = baseline(call, columns, dtype).in_order / cost(call, columns, dtype).in_order
                yield Row(what, f"{goal}x", f"{gain:.2f}x", gain >= goal)
    for label, call, limits in _TIME_LIMITS:
        for columns, limit in limits.items():
            if not matches(only, what := f"{label}, F = {columns}"):
                continue
            if _has_route(call):
                time = cost(call, columns).in_order
                yield Row(what, f"{limit} us", f"{microseconds(time)} us", time <= 1000 * limit)
            else:
                yield Row(what, f"{limit} us", "no such route", met=False)
    if matches(only, what := "`copy_lanes` against AWS's `cross_partition_copy`, F = 512"):
        gain = CROSS_PARTITION_COPY_NS / cost(_SIXTY_LANES, 512).in_order
        yield Row(what, "5x", f"{gain:.2f}x", gain >= 5)


def count_goals(step: int, only: str = "") -> Iterator[Row]:
    """The most instructions that the docstrings promise. ``step`` thins the spaces that are searched."""
    shifts = {Call("rotate"): "shift", Call("shuffle_up"): "delta", Call("shuffle_down"): "delta"}
    amounts = [call.but(**{name: amount}) for call, name in shifts.items() for amount in range(2, 128, step)]
    starts = (0, 3, 32, 37, 63, 64, 90)
    ranges = [(a, b, count) for a in starts for b in starts for count in range(128 - max(a, b), 0, -16 * step)]
    lane_lists = [SHUFFLED, *map(tuple, np.random.default_rng(0).integers(0, 128, (200 // step, 128)).tolist())]
    for label, limit, calls in (
        ("`shuffle_xor` below 32", 1, [Call("shuffle_xor", offset=offset) for offset in range(32)]),
        ("shifts by one lane", 6, list(shifts)),
        ("shifts by any amount", 9, amounts),
        ("shifts, width dividing 32", 1, [call.but(width=2**i) for call in shifts for i in range(6)]),
        ("`copy_lanes`", 9, [Call("copy_lanes", dst_start=a, src_start=b, count=count) for a, b, count in ranges]),
        ("`permute` at random", 17, [Call("permute", lanes=lanes) for lanes in lane_lists]),
    ):
        if matches(only, what := f"Instructions: {label}"):
            most = max(cost(_on_one_engine(call), 512).instructions for call in calls)
            yield Row(what, str(limit), str(most), most <= limit)
    if matches(only, what := "`broadcast`: dearest lane less cheapest, in shuffles"):
        times = [cost(Call("broadcast", lane=lane), 512).in_order for lane in range(0, 128, step)]
        shuffles = (max(times) - min(times)) / cost(Call("shuffle_xor"), 512).in_order
        yield Row(what, "1", f"{shuffles:.2f}", shuffles <= 1)


def _on_one_engine(call: Call) -> Call:
    """The default may split a copy between two engines, which makes two instructions of one."""
    return call.but(engine="vector") if "vector" in ENTRIES[call.name].engine_names else call


def _worst(what: str, limit: float, ratios: dict[tuple[int, str, str], float], known_ratio: float = 0) -> Row:
    (columns, dtype, target), ratio = max(ratios.items(), key=lambda item: item[1])
    met = ratio <= limit + 1e-9
    reached = f"{ratio:.3f}" if met else f"{ratio:.3f} at F = {columns}, {dtype}, {target}"
    return Row(what, f"{limit:g}", reached, met, is_known_miss=not met and ratio <= known_ratio)


def sweep_goals(
    sizes: Iterable[int], only: str = "", settings: Sequence[tuple[str, str]] = SWEEP_SETTINGS
) -> Iterator[Row]:
    """The worst ratios of time at these widths, for each dtype and target of ``settings``."""
    tiles = [(columns, dtype, target) for columns in sizes for dtype, target in settings]
    for label, call in _NEVER_BEHIND.items():
        if not matches(only, what := f"{label} over its baseline"):
            continue
        ratios = {each: cost(call, *each).in_order / baseline(call, *each).in_order for each in tiles}
        if call.name.endswith("_scan"):
            narrow = {each: ratios.pop(each) for each in tiles if each[0] < _NARROW_SCAN_COLUMNS}
            if narrow:
                yield _worst(f"{what}, F below {_NARROW_SCAN_COLUMNS}", 1.02, narrow, _NARROW_SCAN_RATIO)
            what = f"{what}, F from {_NARROW_SCAN_COLUMNS}"
        if ratios:
            yield _worst(what, 1.02, ratios)
    for what, call, rival in (
        ("`reduce` add over `all_reduce`", Call("reduce"), Call("all_reduce")),
        ("`reduce` maximum over `all_reduce`", Call("reduce", op="maximum"), Call("all_reduce", op="maximum")),
        ("`argmax` over `topk` with k = 1", Call("argmax"), Call("topk", k=1)),
    ):
        if matches(only, what):
            limit = 1.02 if call.name == "argmax" else 1
            yield _worst(
                what, limit, {each: cost(call, *each).in_order / cost(rival, *each).in_order for each in tiles}
            )


def _table(key: str, heading: str, rows: Iterable[Row]) -> Table:
    return Table(
        key, [heading, "Goal", "Reached", ""], [[*row[:3], verdict(row.met, row.is_known_miss)] for row in rows]
    )


def goals_table(only: str = "") -> Table:
    return _table("goals", "What", [*speed_goals(only), *count_goals(1, only)])


def sweep_table(only: str = "", columns: Iterable[int] = SWEEP_COLUMNS) -> Table:
    return _table("sweep", "Worst ratio of times", sweep_goals(columns, only))
