"""Modelled costs are deterministic, so they are held to the benchmark's goals."""

import pytest

from benchmarks.goals import count_goals, speed_goals, sweep_goals
from benchmarks.primitives import baseline, cost
from nkilib_ext.catalog.baselines import call_baseline
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.expectations import PRIMITIVES, mismatch
from nkilib_ext.catalog.pricing import baselines_for, blank_dst, moved_lanes
from tests.running import FLOATS, random_values, run

pytestmark = pytest.mark.embedded


def missed(rows):
    rows = list(rows)
    assert rows
    return [row for row in rows if not row[3]]


def test_speed():
    assert missed(speed_goals()) == []


def test_instruction_counts():
    assert missed(count_goals(step=3)) == []


@pytest.mark.parametrize("columns", [1, 32, 33, 64, 65, 97, 127, 128, 129, 255, 256, 257, 513, 2049])
def test_never_behind_the_baseline_where_the_route_changes(columns):
    assert missed(sweep_goals([columns])) == []


def test_the_plain_butterfly_costs_what_its_formula_says():
    rounds, spread = 7 * (512 + 100 + 1024 + 100), 512 + 100 + 512
    assert baseline(Call("all_reduce"), 512).plain == pytest.approx((rounds + spread) / 0.96)


def test_topk_cost_follows_k():
    small, large = (cost(Call("topk", k=k), 512).plain for k in (8, 64))
    assert small < 10_000
    assert 3 * small < large


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", sorted(set(PRIMITIVES) - {"reduce", "exclusive_scan"}))  # these borrow their twins'
def test_the_baselines_do_the_same_work(name, dtype):
    call = Call(name, lanes=tuple(range(127, -1, -1)), shift=45, k=34, count=128)
    src = random_values((128, 1 if name == "broadcast_column" else 600), dtype)
    if name in ("vote_any", "vote_all", "ballot", "where", "branch"):
        src[::5, ::2], src[:, 1] = 0, 0
    assert baselines_for(call, src.dtype.name)
    for each in baselines_for(call, src.dtype.name):
        lanes = moved_lanes(call, 128) if each == "shuffle per pair" else ()
        results = run(call_baseline, src, blank_dst(call, src), each, call, lanes)
        assert mismatch(call, src, results if isinstance(results, tuple) else (results,)) is None
