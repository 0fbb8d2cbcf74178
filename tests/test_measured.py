"""The kernels that others timed compute what they should, and their modelled times are put together rightly."""

import dataclasses

import numpy as np
import pytest

from benchmarks.measured.cases import BY_NAME, CASES
from benchmarks.measured.page import PAGE, kernel_table, save_plot, source_table, summary_table
from benchmarks.measured.pricing import Priced, extend, modelled_us, report_at
from nkilib_ext import simulate

pytestmark = pytest.mark.embedded
TOLERANCES = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 1e-2}  # as shares of the largest result


@pytest.mark.parametrize("name", BY_NAME)
def test_a_kernel_agrees_with_numpy(name):
    case, rng = BY_NAME[name], np.random.default_rng(0)
    arguments = case.arguments(case.small, lambda each: rng.uniform(each.low, each.high, each.shape).astype(each.dtype))
    wanted = case.reference(*(each if isinstance(each, int) else each.astype(np.float64) for each in arguments))
    got = simulate(case.kernel, case.target)(*arguments, **case.options)
    assert got.shape == wanted.shape
    tolerance = TOLERANCES[got.dtype.name] * np.abs(wanted).max()
    np.testing.assert_allclose(got.astype(np.float64), wanted, rtol=0, atol=tolerance)


def test_extending_nested_loops_asks_only_for_the_samples():
    asked = []

    def time(sizes):
        asked.append((sizes["outer"], sizes["inner"]))
        return 7 + sizes["outer"] * (5 + sizes["inner"] * sizes["width"] ** 2)

    sizes = {"outer": 32, "inner": 100, "width": 3}
    assert extend(time, {"outer": (1, 2), "inner": (4, 8)}, sizes) == 7 + 32 * (5 + 100 * 9)
    assert sorted(asked) == [(1, 4), (1, 8), (2, 4), (2, 8)]


def test_an_extended_time_is_near_that_of_the_whole_run():
    case = dataclasses.replace(BY_NAME["Add, 25,600 in tiles of 128 x 2"], samples={"n": (5120, 10240)})
    assert modelled_us(case) == pytest.approx(modelled_us(case, in_full=True), rel=0.02)


def test_the_launch_counts_only_where_the_measurement_has_it():
    case = BY_NAME["Add, 25,600 in one tile"]
    without = dataclasses.replace(case, source=dataclasses.replace(case.source, includes_launch=False))
    report = report_at(case, {})
    assert 1000 * modelled_us(without) == pytest.approx(report["modelled_ns"])
    assert 1000 * modelled_us(case) == pytest.approx(report["modelled_ns"] + report["launch_ns"])


def test_a_difference_of_two_runs_is_priced_as_one():
    case = dataclasses.replace(BY_NAME["Matmuls back to back, bfloat16"], sizes={"count": 8}, samples={})
    longer, shorter = (report_at(case, {"count": count})["modelled_ns"] for count in (8, 4))
    difference = modelled_us(dataclasses.replace(case, shorter_run={"count": 4}))
    assert 1000 * difference == pytest.approx(longer - shorter)


def with_ratios(cases, ratios):
    return [Priced(case, case.measured_us * ratio) for case, ratio in zip(cases, ratios, strict=True)]


def test_the_worst_kernel_may_be_one_that_the_model_makes_too_fast():
    results = with_ratios(CASES[:3], [1.05, 0.5, 1.8])
    assert summary_table(results).rows == [["Trn2", "3", "50%", "1", "0.50", CASES[1].name]]


def test_the_plot_is_the_same_every_time(tmp_path):
    for name in ("first.svg", "second.svg"):
        save_plot(with_ratios(CASES, [1.2] * len(CASES)), tmp_path / name)
    assert (tmp_path / "first.svg").read_bytes() == (tmp_path / "second.svg").read_bytes()


def test_the_page_lists_every_measurement_and_credits_its_source():
    results, page = with_ratios(CASES, [1] * len(CASES)), PAGE.read_text()
    assert len(BY_NAME) == len(CASES)
    assert source_table(results).markdown() in page
    assert [row for row in kernel_table(results).rows if f"| {' | '.join(row[:3])} |" not in page] == []
