"""Modelled costs are deterministic, so they are held to the benchmark's goals."""

import pytest

from benchmarks.goals import count_goals, speed_goals, sweep_goals
from benchmarks.primitives import baseline, cost
from nkilib_ext.catalog.calls import Call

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
