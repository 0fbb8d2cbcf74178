"""The modelled speed that the primitives must keep, on 128 lanes.

Times are taken in program order, so that no goal leans on the compiler. ``only`` picks goals by words of their label.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.entries import ENTRIES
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


class Point(NamedTuple):
    """One place in the sweep."""

    columns: int
    dtype: str
    target: str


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
# These goals were set for a warm Tensor Engine with float32 transposes at AWS's rate, and both were measured to be
# slower. Each is missed, and is held to the figure that it does reach.
_KNOWN_MISSES = {
    "`all_reduce` add, Tensor Engine, F = 2048": 7.0,
    "`all_reduce` maximum, Tensor Engine, F = 512": 4.5,
    "`all_reduce` maximum, Tensor Engine, F = 2048": 4.4,
    "`linear_scan`, Tensor Engine, F = 2048": 10.3,
}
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
_LEVEL = 1.02  # the ratio of times up to which one call is not behind another
# A call, another that could do its job, and the most that the first may take as a share of the second
_RIVALS = {
    "`reduce` add over `all_reduce`": (Call("reduce"), Call("all_reduce"), 1),
    "`reduce` maximum over `all_reduce`": (Call("reduce", op="maximum"), Call("all_reduce", op="maximum"), 1),
    "`argmax` over `topk` with k = 1": (Call("argmax"), Call("topk", k=1), _LEVEL),
}
# A float scan keeps its released bits, and so a tree of ten dependent additions against the ladder's seven. Below this
# width it misses its goal, and is held to the ratio that it does reach.
_NARROW_SCAN_COLUMNS, _NARROW_SCAN_RATIO = 400, 1.34


def speed_goals(only: str = "") -> Iterator[Row]:
    for label, call, dtype, goals in _SPEED_UPS:
        for columns, goal in goals.items():
            if matches(only, what := f"{label}, F = {columns}"):
                gain = baseline(call, columns, dtype).in_order / cost(call, columns, dtype).in_order
                is_known_miss = _KNOWN_MISSES.get(what, goal) <= gain < goal
                yield Row(what, f"{goal}x", f"{gain:.2f}x", gain >= goal, is_known_miss)
    for label, call, limits in _TIME_LIMITS:
        for columns, limit in limits.items():
            if matches(only, what := f"{label}, F = {columns}"):
                time = cost(call, columns).in_order
                is_known_miss = limit < time / 1000 <= _KNOWN_MISSES.get(what, limit)
                yield Row(what, f"{limit} us", f"{microseconds(time)} us", time <= 1000 * limit, is_known_miss)
    if matches(only, what := "`copy_lanes` against AWS's `cross_partition_copy`, F = 512"):
        gain = CROSS_PARTITION_COPY_NS / cost(_SIXTY_LANES, 512).in_order
        yield Row(what, "5x", f"{gain:.2f}x", gain >= 5)


def count_goals(step: int, only: str = "") -> Iterator[Row]:
    """The most instructions that the docstrings promise. ``step`` thins the spaces that are searched."""
    shifts = {Call("rotate"): "shift", Call("shuffle_up"): "delta", Call("shuffle_down"): "delta"}
    amounts = [call.but(**{name: amount}) for call, name in shifts.items() for amount in range(2, 128, step)]
    starts = (0, 3, 32, 37, 63, 64, 90)
    copies = [
        Call("copy_lanes", dst_start=dst_start, src_start=src_start, count=count)
        for dst_start, src_start in itertools.product(starts, repeat=2)
        for count in range(128 - max(dst_start, src_start), 0, -16 * step)
    ]
    lane_lists = [SHUFFLED, *map(tuple, np.random.default_rng(0).integers(0, 128, (200 // step, 128)).tolist())]
    for label, limit, calls in (
        ("`shuffle_xor` below 32", 1, [Call("shuffle_xor", offset=offset) for offset in range(32)]),
        ("shifts by one lane", 6, list(shifts)),
        ("shifts by any amount", 9, amounts),
        ("shifts, width dividing 32", 1, [call.but(width=2**i) for call in shifts for i in range(6)]),
        ("`copy_lanes`", 9, copies),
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


def _worst(what: str, limit: float, ratios: dict[Point, float], known_ratio: float = 0) -> Row:
    (columns, dtype, target), ratio = max(ratios.items(), key=lambda item: item[1])
    met = ratio <= limit + 1e-9
    reached = f"{ratio:.3f}" if met else f"{ratio:.3f} at F = {columns}, {dtype}, {target}"
    return Row(what, f"{limit:g}", reached, met, is_known_miss=not met and ratio <= known_ratio)


def sweep_goals(
    sizes: Iterable[int], only: str = "", settings: Sequence[tuple[str, str]] = SWEEP_SETTINGS
) -> Iterator[Row]:
    """The worst ratios of time at these widths, for each dtype and target of ``settings``."""
    tiles = [Point(columns, dtype, target) for columns in sizes for dtype, target in settings]
    for label, call in _NEVER_BEHIND.items():
        if not matches(only, what := f"{label} over its baseline"):
            continue
        ratios = {each: cost(call, *each).in_order / baseline(call, *each).in_order for each in tiles}
        if call.name.endswith("_scan"):
            narrow = {each: ratios.pop(each) for each in tiles if each.columns < _NARROW_SCAN_COLUMNS}
            if narrow:
                yield _worst(f"{what}, F below {_NARROW_SCAN_COLUMNS}", _LEVEL, narrow, _NARROW_SCAN_RATIO)
            what = f"{what}, F from {_NARROW_SCAN_COLUMNS}"
        if ratios:
            yield _worst(what, _LEVEL, ratios)
    for what, (call, rival, limit) in _RIVALS.items():
        if matches(only, what):
            ratios = {each: cost(call, *each).in_order / cost(rival, *each).in_order for each in tiles}
            yield _worst(what, limit, ratios)


def _table(key: str, heading: str, rows: Iterable[Row]) -> Table:
    cells = [[row.what, row.goal, row.reached, verdict(row.met, row.is_known_miss)] for row in rows]
    return Table(key, [heading, "Goal", "Reached", ""], cells)


def goals_table(only: str = "") -> Table:
    return _table("goals", "What", [*speed_goals(only), *count_goals(step=1, only=only)])


def sweep_table(only: str = "", columns: Iterable[int] = SWEEP_COLUMNS) -> Table:
    return _table("sweep", "Worst ratio of times", sweep_goals(columns, only))
