"""Modelled costs are deterministic, so they are held to the benchmark's goals."""

import pytest

from benchmarks.goals import SWEEP_SETTINGS, count_goals, speed_goals, sweep_goals
from benchmarks.primitives import baseline, cost
from nkilib_ext.catalog.calls import Call
from tests.running import a_share_of

pytestmark = pytest.mark.embedded


def missed(rows):
    rows = list(rows)
    assert rows
    return [row for row in rows if not row.met and not row.is_known_miss]


def test_speed():
    assert missed(speed_goals()) == []


def test_instruction_counts():
    assert missed(count_goals(step=3)) == []


@pytest.mark.parametrize("columns", [1, 32, 33, 64, 65, 97, 127, 128, 129, 255, 256, 257, 513, 2049])
def test_never_behind_the_baseline_where_the_route_changes(columns):
    assert missed(sweep_goals([columns], settings=a_share_of(SWEEP_SETTINGS, phase=columns))) == []


def test_the_plain_butterfly_costs_what_its_formula_says():
    shuffle, copy, add = 143 + 1.05 * 512, 154 + 0.53 * 512, 157 + 1.02 * 512
    chain = [shuffle, add] * 5 + [copy, add] * 2 + [copy] * 2
    assert baseline(Call("all_reduce"), 512).plain == pytest.approx(sum(chain) + 35 * (len(chain) - 1))


def test_topk_cost_follows_k():
    small, large = (cost(Call("topk", k=k), 512).plain for k in (8, 64))
    assert small < 16_000
    assert 2.5 * small < large
