"""The kernels' modelled times, held to the benchmark's goals."""

import os

import numpy as np
import pytest

from benchmarks import library_kernels
from benchmarks.floors import floor_ns
from benchmarks.whole_kernels import CASES, KERNELS, figures_of
from nkilib_ext import nisa, profile
from tests.running import a_share_of

pytestmark = pytest.mark.embedded
# These miss their goals, by no more than so much.
MISSES = {
    ("`column_argmax`", "65536 x 1"): 1.45,  # it loads the winner again, for the sign of a zero
    ("`column_argmax`", "65536 x 32"): 1.05,
    ("`router_topk`, k = 8", "128 x 4096"): 1.02,  # it finds NaN by the slower comparison that AWS's kernels use
}


@pytest.mark.parametrize("case", [case for case in CASES if case.goal], ids=lambda case: f"{case.label} {case.shape}")
def test_each_kernel_keeps_its_speed(case):
    figures = figures_of(case, engines=(nisa.engine.tensor,))  # the better one, where there is a choice
    limit_ns = case.goal.limit_ns(figures.floor_ns) * MISSES.get((case.label, case.shape), 1)
    assert figures.floor_ns <= figures.best["modelled_ns"] <= limit_ns


def test_the_floor_is_little_more_than_the_bytes_at_the_rate_of_dma():
    bytes_ns = 2 * 2**24 / (16 * 23)  # sixteen engines, each of 23 bytes a nanosecond
    assert bytes_ns < floor_ns((2**24,), (2**24,)) < 1.04 * bytes_ns


def gain_of_a_second_core(label, shape):
    kernel, arguments, _ = KERNELS[label]
    one, two = (profile(kernel[cores], "trn2")(*arguments(*shape))[1].to_dict()["modelled_ns"] for cores in (1, 2))
    return 1 - two / one


@pytest.mark.parametrize("label", a_share_of(KERNELS, 1))
def test_two_cores_share_the_columns(label):
    usual = KERNELS[label][2]
    assert gain_of_a_second_core(label, usual if usual[0] == 128 else (512, 2048)) > 0.3


@pytest.mark.parametrize("label", a_share_of([label for label, (_, _, shape) in KERNELS.items() if shape[0] > 128], 2))
def test_a_second_core_helps_where_columns_are_few(label):
    assert gain_of_a_second_core(label, (12288, 96)) > 0.1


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
