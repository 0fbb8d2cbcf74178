"""The kernels that others timed compute what they should, and their modelled times are put together rightly."""

import dataclasses

import numpy as np
import pytest

from benchmarks.measured.cases import BY_NAME, CASES, TIMINGS
from benchmarks.measured.page import PAGE, save_plot, summary_table, tables
from benchmarks.measured.pricing import extend, price
from benchmarks.measured.recorded import RECORDED, Result
from nkilib_ext import profile, simulate

# The originals count on the compiler to line short tiles up.
pytestmark = [pytest.mark.embedded, pytest.mark.filterwarnings("ignore:.*tiles of different heights")]
TOLERANCES = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 1e-2}  # as shares of the largest result


def modelled_us(case, in_full=False):
    return price(case, in_full).modelled_us


def report_at(case, sizes):
    arguments = case.arguments(sizes, lambda each: np.ones(each.shape, each.dtype))
    return profile(case.kernel, case.target)(*arguments, **case.options)[1].to_dict()


@pytest.mark.parametrize("name", [case.name for case in CASES])
def test_a_kernel_agrees_with_numpy(name):
    case, rng = BY_NAME[name], np.random.default_rng(0)
    arguments = case.arguments(case.small, lambda each: rng.uniform(each.low, each.high, each.shape).astype(each.dtype))
    wanted = case.reference(*(each if isinstance(each, int) else each.astype(np.float64) for each in arguments))
    got = simulate(case.kernel, case.target)(*arguments, **case.options)
    got = got[0] if isinstance(got, tuple) else got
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
    assert 1000 * modelled_us(without) == pytest.approx(report["modelled_ns"], abs=1)
    assert 1000 * modelled_us(case) == pytest.approx(report["modelled_ns"] + report["launch_ns"], abs=1)


def test_a_difference_of_two_runs_is_priced_as_one():
    case = dataclasses.replace(BY_NAME["Matmuls back to back, bfloat16"], sizes={"count": 8}, samples={})
    longer, shorter = (report_at(case, {"count": count})["modelled_ns"] for count in (8, 4))
    difference = modelled_us(dataclasses.replace(case, shorter_run={"count": 4}))
    assert 1000 * difference == pytest.approx(longer - shorter, abs=1)


def test_held_out_timings_are_summed_up_apart_and_the_worst_may_be_too_fast():
    ratios = {CASES[0].name: 1.05, CASES[1].name: 0.5, CASES[2].name: 1.8}
    results = {name: Result(10, 10 * ratio, held_out=False, has_shuffles=False) for name, ratio in ratios.items()}
    results[CASES[3].name] = Result(10, 11, held_out=True, has_shuffles=False)
    assert summary_table(results).rows == [
        ["Held out, Trn2", "1", "10%", "1", "1.10", CASES[3].name],
        ["Seen, Trn2", "3", "50%", "1", "0.50", CASES[1].name],
    ]


def test_a_third_of_the_timings_are_held_out():
    assert 3 * sum(case.source.held_out for case in TIMINGS) >= len(TIMINGS) - 3


def test_the_plot_is_the_same_every_time(tmp_path):
    for name in ("first.svg", "second.svg"):
        save_plot(RECORDED, tmp_path / name)
    assert (tmp_path / "first.svg").read_bytes() == (tmp_path / "second.svg").read_bytes()


@pytest.mark.parametrize(
    "name", ["Softmax by rows, 17 x 128", "Delta rule decoding, 24 heads, two cores", "Delta rule in chunks, 1 x 128"]
)
def test_the_record_is_of_this_model(name):
    assert price(BY_NAME[name]) == RECORDED[name], "run python -m benchmarks.measured"


def test_the_page_gives_the_record_of_every_timing():
    assert [(case.name, case.measured_us, case.source.held_out) for case in TIMINGS] == [
        (name, each.measured_us, each.held_out) for name, each in RECORDED.items()
    ]
    assert [table.key for table in tables(RECORDED) if table.markdown() not in PAGE.read_text()] == []
