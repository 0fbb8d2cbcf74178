"""The kernels' modelled times, held to the benchmark's goals."""

import os

import numpy as np
import pytest

from benchmarks import library_kernels
from benchmarks.floors import floor_ns
from benchmarks.whole_kernels import CASES, KERNELS, figures_of
from nkilib_ext import nisa, profile

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize("case", [case for case in CASES if case.goal], ids=lambda case: f"{case.label} {case.shape}")
def test_each_kernel_meets_its_goal(case):
    figures = figures_of(case, engines=(nisa.engine.tensor,))  # the better one, where there is a choice
    assert figures.floor_ns <= figures.best["modelled_ns"] <= case.goal.limit_ns(figures.floor_ns)


def test_the_floor_is_little_more_than_the_bytes_at_the_rate_of_dma():
    bytes_ns = 2 * 2**24 / (16 * 23)  # sixteen engines, each of 23 bytes a nanosecond
    assert bytes_ns < floor_ns((2**24,), (2**24,)) < 1.04 * bytes_ns


@pytest.mark.parametrize("label", [label for label, (_, _, shape) in KERNELS.items() if shape[0] > 128])
def test_a_second_core_helps_where_columns_are_few(label):
    kernel, arguments, _ = KERNELS[label]
    one, two = (profile(kernel[cores], "trn2")(*arguments(16384, 96))[1].to_dict() for cores in (1, 2))
    assert two["modelled_ns"] < 0.9 * one["modelled_ns"]


@pytest.mark.parametrize("rival", library_kernels.LIBRARY_KERNELS, ids=lambda rival: f"{rival.label} {rival.shape}")
def test_the_recorded_times_of_the_library_are_fresh(rival):
    if not os.environ.get("NKI_LIBRARY_CHECKOUT"):
        pytest.skip("set NKI_LIBRARY_CHECKOUT to a checkout of github.com/aws-neuron/nki-library")
    np.testing.assert_allclose(rival.times(), rival.recorded, atol=1)


def test_without_a_checkout_the_recorded_times_stand_in(monkeypatch, tmp_path):
    monkeypatch.delenv("NKI_LIBRARY_CHECKOUT", raising=False)
    assert library_kernels.TOPK.times() == library_kernels.TOPK.recorded
    monkeypatch.setenv("NKI_LIBRARY_CHECKOUT", str(tmp_path))
    with pytest.raises(SystemExit, match="has no src/nkilib_src"):
        library_kernels.TOPK.times()
