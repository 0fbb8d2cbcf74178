"""Every price, against the cases in price_cases.py. The last test shows that none is left out."""

from dataclasses import replace

import numpy as np
import pytest

from nkilib_ext import nisa, nl, simulate
from nkilib_ext.chips import TARGETS
from nkilib_ext.prices import Basis, Figure, Kind, Row, Term
from nkilib_ext.profiler.schedule import Schedule
from tests.profiler.price_cases import CASES, F16, F32, NAMES, ONE_A_CYCLE, PSUM, N, copy, of, t, trace, within_sbuf

pytestmark = pytest.mark.embedded


def is_as_expected(case, target):
    events, expected = CASES[case]
    schedule = Schedule(events(), TARGETS[target])
    timeline = schedule.in_order
    figures = timeline.total, timeline.ends[-1] - timeline.starts[-1], schedule.launch_ns
    return figures, figures == pytest.approx((*expected[target], 9400), rel=0.001)


@pytest.mark.parametrize("case", CASES)
def test_a_price(case):
    for target in NAMES:
        figures, right = is_as_expected(case, target)
        assert right, (target, figures, CASES[case][1][target])
        schedule = Schedule(CASES[case][0](), TARGETS[target])
        assert schedule.cautious.total >= schedule.plain.total == schedule.in_order.total


@pytest.mark.parametrize(
    ("case", "hold"),
    [
        ("float32 matmul", 853.3),
        ("onezero matmul", 426.7),
        ("tensor transpose", 53.33),
        ("float32 tensor transpose", 168),
    ],
)
def test_the_hold_of_a_warm_tensor_engine(case, hold):
    timeline = Schedule(CASES[case][0]() * 70, TARGETS["trn2"]).in_order
    assert timeline.ends[-1] - timeline.starts[-1] == pytest.approx(hold, rel=0.001)


@pytest.mark.parametrize(("columns", "ns"), [(64, 291), (256, 691), (1024, 2291), (2048, 4424)])
def test_a_scan_takes_what_was_measured(columns, ns):
    def scan(initial):
        tiles = [t(shape=(128, columns)) for _ in range(3)]
        nisa.tensor_tensor_scan(*tiles, initial, nl.multiply, nl.add)

    for kernel, measured in ((lambda: scan(0.0), ns), (lambda: scan(t()[:, :1]), ns + 60)):
        assert Schedule(trace(kernel), TARGETS["trn2"]).plain.total == pytest.approx(measured, abs=6)


def test_the_price_of_tfloat32_does_not_buy_the_precision_of_float32():
    def kernel(x):
        product = t(F32, PSUM)[:1, :1]
        nisa.nc_matmul(product, nl.ones((1, 1), nl.tfloat32), nl.load(x).view(nl.tfloat32))
        nl.store(x, nl.copy(product))

    x = np.full((1, 1), 1 + 2**-10 + 2**-20, np.float32)
    simulate(kernel)(x)
    assert x[0, 0] == 1 + 2**-10


def test_every_kind_has_a_price_on_every_engine():
    for kind in Kind:
        for engine in ("vector", "scalar", "gpsimd", "tensor", "sync"):
            assert Schedule(of(within_sbuf, kind, engine)(), TARGETS["trn2"]).plain.total > 0


@pytest.mark.parametrize(
    ("events", "basis", "cautious_ns"),
    [
        (of(copy), Basis.MEASURED, 154 + 0.53 * N),
        (of(lambda: nisa.tensor_copy(t(F16)[64:], t(F16)[:64])), Basis.ASSUMED, 156 + 1.05 * N),
        (CASES["16-bit integer copy"][0], Basis.ASSUMED, 156 + 1.05 * N),
        (CASES["onezero matmul"][0], Basis.ASSUMED, 381 + 8 * N / 2.4),
        (CASES["widely strided copy"][0], Basis.ASSUMED, 156 + 1.05 * 2 * N),
        (CASES["int32 sum"][0], Basis.ASSUMED, 2 * 1271),
        (CASES["select"][0], Basis.AWS, ONE_A_CYCLE),
    ],
)
def test_the_cautious_model_settles_each_doubt_against_the_kernel(events, basis, cautious_ns):
    schedule = Schedule(events(), TARGETS["trn2"])
    assert (schedule.durations[0].basis, schedule.cautious.total) == (basis, pytest.approx(cautious_ns, rel=0.001))


def test_a_price_scaled_to_trn3_is_marked_assumed_and_is_cautiously_no_better_than_trn2s():
    schedule = Schedule(of(copy)(), TARGETS["trn3"])
    assert (schedule.durations[0].basis, schedule.cautious.total) == (Basis.ASSUMED, pytest.approx(154 + 0.53 * N))


def mistakes(table):
    """The table with each of its prices in turn made wrong."""
    for row, price in table.rows.items():
        yield row, replace(table, rows=table.rows | {row: price.times(2, price.source)})
    for term, (value, source) in table.terms.items():
        yield term, replace(table, terms=table.terms | {term: Figure(2 * value or 1000, source)})


@pytest.mark.parametrize("target", NAMES)
def test_any_wrong_price_fails_a_case(target, monkeypatch):
    kinds = {case: events()[-1].cost.kind for case, (events, _) in CASES.items()}
    chip, unnoticed = TARGETS[target], []
    for key, table in mistakes(chip.prices):
        monkeypatch.setitem(TARGETS, target, replace(chip, prices=table))
        likely = [case for case in reversed(CASES) if not isinstance(key, Row) or kinds[case] is key.kind]
        if all(is_as_expected(case, target)[1] for case in likely):
            unnoticed.append(key)
    assert unnoticed == []
    assert set(chip.prices.terms) == set(Term)
