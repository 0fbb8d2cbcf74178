"""The modelled speed that the primitives must keep. Goals are for the plain model on trn2 unless they say otherwise."""

from collections.abc import Iterable, Iterator

import numpy as np

from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.pricing import price, price_baseline

from .primitives import SHUFFLED, TARGETS, baseline, cost, ratios
from .tables import Table, verdict

# AWS's cross_partition_copy for 60 lanes from 3 to 37. Its code is not here; tests/outside prices it.
CROSS_PARTITION_COPY_NS, CROSS_PARTITION_COPY_CAUTIOUS_NS = 18_700, 23_900
Row = tuple[str, str, str, bool]

_RATIOS = (
    ("`stream_shuffle_broadcast`, bfloat16", Call("stream_shuffle_broadcast"), "bfloat16", {1: 1, 512: 2.8, 2048: 3.5}),
    ("`stream_shuffle_broadcast`", Call("stream_shuffle_broadcast"), "float32", {1: 1, 512: 1.6, 2048: 1.85}),
    ("`all_reduce` add", Call("all_reduce"), "float32", {1: 1, 512: 2.3, 2048: 3.1}),
    ("`all_reduce` maximum", Call("all_reduce", op="maximum"), "float32", {1: 2.5, 512: 2.3, 2048: 3.1}),
    ("`all_reduce` add, Tensor Engine", Call("all_reduce", "tensor"), "float32", {512: 10, 2048: 15}),
    ("`all_reduce` maximum, Tensor Engine", Call("all_reduce", "tensor", op="maximum"), "float32", {512: 8, 2048: 8}),
)
_MICROSECONDS = (
    ("`inclusive_scan` add", Call("inclusive_scan"), {512: 15, 2048: 58}),
    ("`inclusive_scan` add, Tensor Engine", Call("inclusive_scan", "tensor"), {512: 1.8, 2048: 3.6}),
)


def speed_goals() -> Iterator[Row]:
    for label, call, dtype, goals in _RATIOS:
        for columns, goal in goals.items():
            ours, theirs = cost(call, columns, dtype), baseline(call, columns, dtype)
            assert theirs is not None
            yield f"{label}, F = {columns}", f"{goal}x", ratios(ours, theirs), theirs.plain / ours.plain >= goal - 1e-9
    for label, call, limits in _MICROSECONDS:
        for columns, limit in limits.items():
            ours = cost(call, columns)
            reached = f"{ours.plain / 1000:.2f} / {ours.cautious / 1000:.2f} us"
            yield f"{label}, F = {columns}", f"{limit} us", reached, ours.plain <= 1000 * limit
    ours = cost(Call("copy_lanes", dst_start=37, src_start=3, count=60), 512)
    reached = f"{CROSS_PARTITION_COPY_NS / ours.plain:.2f}x / {CROSS_PARTITION_COPY_CAUTIOUS_NS / ours.cautious:.2f}x"
    yield "`copy_lanes` against `cross_partition_copy`", "5x", reached, 5 * ours.plain <= CROSS_PARTITION_COPY_NS


def _most(label: str, limit: int, calls: Iterable[Call]) -> Row:
    most = max(len(price(call, (128, 512), "float32", "trn2").instructions) for call in calls)
    return f"Instructions: {label}", str(limit), str(most), most <= limit


def count_goals(step: int) -> Iterator[Row]:
    """``step`` thins the spaces that are searched."""
    shifts = [Call(name) for name in ("rotate", "shuffle_up", "shuffle_down")]
    amounts = [
        call.but(**{"shift" if call.name == "rotate" else "delta": amount})
        for call in shifts
        for amount in range(2, 128, step)
    ]
    starts = (0, 3, 32, 37, 63, 64, 90)
    ranges = [(a, b, count) for a in starts for b in starts for count in range(128 - max(a, b), 0, -16 * step)]
    yield _most("`shuffle_xor` below 32", 1, (Call("shuffle_xor", offset=offset) for offset in range(32)))
    yield _most("shifts by one lane", 6, shifts)
    yield _most("shifts by any amount", 9, amounts)
    yield _most("shifts, width dividing 32", 1, (call.but(width=2**i) for call in shifts for i in range(6)))
    yield _most(
        "`copy_lanes`", 9, (Call("copy_lanes", dst_start=a, src_start=b, count=count) for a, b, count in ranges)
    )
    lane_lists = [SHUFFLED, *map(tuple, np.random.default_rng(0).integers(0, 128, (200 // step, 128)).tolist())]
    yield _most("`permute` at random", 17, (Call("permute", lanes=lanes) for lanes in lane_lists))
    times = [cost(Call("broadcast", lane=lane), 512).plain for lane in range(0, 128, step)]
    shuffles = (max(times) - min(times)) / cost(Call("shuffle_xor"), 512).plain
    yield "`broadcast`: dearest lane less cheapest", "1 shuffle", f"{shuffles:.0f}", shuffles <= 1


def sweep_goals(sizes: Iterable[int]) -> Iterator[Row]:
    """On every target, in both models, for float32, bfloat16 and float16."""
    against_baseline = against_all_reduce = 0.0
    tiles = [
        ((128, F), dtype, target) for F in sizes for dtype in ("float32", "bfloat16", "float16") for target in TARGETS
    ]
    for tile in tiles:
        for call in (Call("stream_shuffle_broadcast"), Call("all_reduce"), Call("all_reduce", op="maximum")):
            ours = price(call, *tile)
            theirs = price_baseline("plain butterfly" if call.name == "all_reduce" else "four shuffles", call, *tile)
            against_baseline = max(against_baseline, ours.plain / theirs.plain, ours.cautious / theirs.cautious)
            if call.name == "all_reduce":
                one = price(call.but(name="reduce"), *tile)
                against_all_reduce = max(against_all_reduce, one.plain / ours.plain, one.cautious / ours.cautious)
    yield "Worst time over the baseline's, in the sweep", "1.02", f"{against_baseline:.3f}", against_baseline <= 1.02
    yield "Worst `reduce` over `all_reduce`, in the sweep", "1", f"{against_all_reduce:.3f}", against_all_reduce <= 1


def goals_table() -> Table:
    sizes = [*range(1, 270), *range(270, 1100, 59), 511, 512, 513, 1025, 2047, 2048, 2049, 2113, 4097]
    rows = [*speed_goals(), *count_goals(1), *sweep_goals(sizes)]
    return Table("goals", ["What", "Goal", "Reached", ""], [[*row[:3], verdict(row[3])] for row in rows])
