"""The cost model, against figures worked out by hand from its description."""

import numpy as np
import pytest

from nkilib_ext import nisa, nl, profile

pytestmark = pytest.mark.embedded
BF16, F16, F32, PSUM = nl.bfloat16, nl.float16, nl.float32, nl.psum
CLOCKS = {"trn1": (2.8, 1.12, 1.4, 1.4), "trn2": (2.4, 0.96, 1.2, 1.2), "trn3": (2.4, 1.2, 1.2, 1.2)}


def t(dtype=F32, buffer=nl.sbuf, shape=(128, 512)):
    return nl.ndarray(shape, dtype, buffer)


def report_of(kernel, *args, target="trn2"):
    return profile(kernel, target)(*args)[1].to_dict()


@pytest.mark.parametrize(
    ("instruction", "on_trn1", "on_trn2"),
    [
        (lambda: nisa.nc_stream_shuffle(t(BF16), t(BF16), [0] * 32), 512, 512),
        (lambda: nisa.tensor_copy(t()[:, :3], t()[:, :3]), 64, 64),
        (lambda: nisa.tensor_copy(t(), t()), 512, 512),
        (lambda: nisa.tensor_copy(t(BF16), t(F16)), 512, 128),
        (lambda: nisa.tensor_copy(t(nl.int16), t(nl.int16)), 512, 512),
        (lambda: nisa.tensor_copy(t(BF16)[:, ::2], t(BF16)[:, :256]), 256, 128),
        (lambda: nisa.tensor_copy(t(BF16), t(BF16, shape=(128, 2, 300))[:, :, :256]), 512, 128),
        (lambda: nisa.tensor_copy(t(), t(shape=(128, 4096))[:, ::8]), 1024, 512),
        (lambda: nisa.tensor_scalar(t(BF16), t(BF16, PSUM), nl.add, 1.0), 512, 256),
        (lambda: nisa.tensor_tensor(t(), t(), t(), nl.add), 1024, 1024),
        (lambda: nisa.tensor_tensor(t(), t(), t(F32, PSUM), nl.add), 512, 512),
        (lambda: nisa.tensor_tensor(t(BF16), t(BF16), t(BF16), nl.add), 512, 512),
        (lambda: nisa.tensor_tensor(t(F16), t(F16), t(F16), nl.maximum), 1024, 512),
        (lambda: nisa.scalar_tensor_tensor(t(), t(), nl.add, 1.0, nl.add, t()), 1024, 1024),
        (lambda: nisa.tensor_copy_predicated(t(), t(), t(nl.uint8)), 1024, 1024),
        (lambda: nisa.tensor_reduce(t(BF16)[:, :1], nl.maximum, t(BF16), 1), 256, 256),
        (lambda: nisa.memset(t(F16), 0.0), 256, 256),
        (lambda: nisa.reciprocal(t(), t()), 4096, 4096),
        (lambda: nisa.activation_reduce(t(), nl.exp, t(), nl.add, t()[:, :1]), 576, 576),
        (lambda: nisa.iota(t(), [[1, 512]]), 662, 662),
        (lambda: nisa.nc_matmul(t(F32, PSUM), t(BF16)[:, :128], t(BF16)), 512, 512),
        (lambda: nisa.nc_matmul(t(F32, PSUM), t()[:, :128], t()), 2048, 2048),
        (lambda: nisa.nc_matmul(t(F32, PSUM), t()[:, :128], t(), is_stationary_onezero=True), 1024, 1024),
        (lambda: nisa.nc_transpose(t(F32, PSUM)[:, :128], t()[:, :128]), 512, 256),
    ],
)
def test_one_instruction(instruction, on_trn1, on_trn2):
    for target, cycles in (("trn1", on_trn1), ("trn2", on_trn2), ("trn3", on_trn2)):
        report = report_of(instruction, target=target)
        clock = CLOCKS[target][("tensor", "vector", "scalar", "gpsimd").index(*report["engines"])]
        assert (report["modelled_ns"], report["cautious_ns"]) == pytest.approx((cycles / clock, (cycles + 150) / clock))


def independent(a, b):
    nisa.tensor_copy(a[:, :256], b[:, :256])
    nisa.tensor_copy(b[:, 256:], a[:, 256:])


def dependent(a, b):
    nisa.tensor_copy(a[:, :256], b[:, :256])
    nisa.tensor_copy(b[:, 256:], a[:, 255:511])


def other_lanes(a, b):
    nisa.nc_stream_shuffle(a, b, [0] + [255] * 31)
    nisa.nc_stream_shuffle(a, a, [255] + [1] * 31)


def two_engines(a, b):
    nisa.tensor_copy(t(), a)
    nisa.activation(t(), nl.exp, a)


def overwritten_input(a, b):
    nisa.tensor_copy(b, a)
    nisa.activation(a, nl.exp, t())


def handed_over(a, b):
    nisa.tensor_copy(b, a)
    nisa.activation(t(), nl.exp, b)


@pytest.mark.parametrize(
    ("steps", "vector_cycles", "scalar_cycles"),
    [(independent, 512, 0), (dependent, 612, 0), (other_lanes, 1024, 0), (two_engines, 512, 0)]
    + [(overwritten_input, 512, 512), (handed_over, 512, 612)],
)
def test_what_an_instruction_waits_for(steps, vector_cycles, scalar_cycles):
    assert report_of(lambda: steps(t(), t()))["modelled_ns"] == pytest.approx(
        vector_cycles / 0.96 + scalar_cycles / 1.2
    )


def test_dmas_share_a_queue_and_land_later():
    def kernel(x):
        first, _ = nl.load(x), nl.load(x[0:9])
        spill = t(F32, nl.hbm)
        nl.store(spill, first)
        nl.load(spill)

    whole, nine_lanes = 128 * 2048 / (23 * 16), 9 * 2048 / (23 * 2)
    starts = [each["start_ns"] for each in report_of(kernel, np.ones((128, 512), np.float32))["instructions"]]
    assert whole + nine_lanes < whole + 1300
    assert starts == pytest.approx([0, whole, whole + 1300, 2 * (whole + 1300)])


def test_an_instruction_with_no_published_cost_makes_the_total_a_lower_bound():
    _, report = profile(lambda: nisa.tensor_tensor(*[t(nl.int32)] * 3, nl.add))()
    assert (report.to_dict()["unpriced"], report.to_dict()["instructions"][0]["duration_ns"]) == (1, None)
    assert "Modelled time: at least" in str(report)
