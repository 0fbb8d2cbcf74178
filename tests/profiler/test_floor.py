"""The floor: its bytes and times on kernels where they are plain to see, and that nothing comes in under it."""

import numpy as np
import pytest

from benchmarks.whole_kernels import KERNELS
from nkilib_ext import nisa, nki, nl, profile, sdk
from nkilib_ext.catalog.selftest import NAMES, self_tests
from nkilib_ext.chips import find_target
from nkilib_ext.prices import Term
from tests import running
from tests.running import a_share_of
from tests.sim.on_tiles import new

pytestmark = pytest.mark.embedded
TARGETS = ("trn1", "trn2", "trn3")


def facts_of(kernel, *args, target="trn2"):
    """Every kernel here is also held to its floor."""
    facts = profile(kernel, target)(*args)[1].to_dict()
    floor = facts["floor"]
    assert floor["ns"] == max(floor["hbm_ns"], floor["engine_ns"]) > 0
    assert floor["ns"] <= min(facts[key] for key in ("modelled_ns", "in_order_ns", "cautious_ns")) * (1 + 1e-9)
    assert floor["ratio"] == facts["modelled_ns"] / floor["ns"]
    return facts


def copy_through_sbuf(x, y):
    rows = x.shape[0] // nl.num_programs(0)
    for first in range(nl.program_id(0) * rows, (nl.program_id(0) + 1) * rows, 128):
        nl.store(y[first : first + 128], nl.load(x[first : first + 128]))


def copy_within_hbm(x, y):
    nisa.dma_copy(y, x)


def copy_transposed(x, y):
    for first in range(0, x.shape[1], 128):
        tile = new(128, x.shape[0], dtype=x.dtype)
        nisa.dma_transpose(tile, x[:, first : first + 128])
        nl.store(y.reshape(x.shape[::-1])[first : first + 128], tile)


@pytest.mark.parametrize(
    ("kernel", "cores", "target"),
    [
        *((kernel, 1, target) for kernel in (copy_through_sbuf, copy_within_hbm) for target in TARGETS),
        *(
            (kernel, cores, target)
            for kernel, cores in ((copy_through_sbuf, 2), (copy_transposed, 1))
            for target in TARGETS[1:]
        ),
    ],
)
def test_a_copy_is_bound_by_its_bytes(kernel, cores, target):
    x = np.zeros((1024, 2048), np.float16)
    facts = facts_of(nki.jit(kernel)[cores], x, x.copy(), target=target)
    assert facts["hbm_bytes"] == {"read": x.nbytes, "written": x.nbytes}
    rate = 16 * cores * find_target(target).prices[Term.LOAD_RATE]
    assert facts["floor"]["ns"] == pytest.approx(2 * x.nbytes / rate, rel=0.15)


def test_only_the_bytes_that_cross_count_in_the_dtype_that_hbm_holds():
    def kernel(table, rows, total):
        found = nl.zeros((4, 8), nl.float32)
        nisa.dma_copy(found, table.vector_select(0, nl.load(rows)), oob_mode=nisa.oob_mode.skip)
        nisa.dma_copy(new(4, 8), found)
        nisa.dma_compute(total, [total, found], nl.add)

    rows = np.array([[5], [-1], [1], [1]], np.int32)
    facts = facts_of(kernel, np.zeros((100, 8), np.float16), rows, np.zeros((4, 8), np.float32))
    assert facts["hbm_bytes"] == {"read": 4 * 4 + 3 * 8 * 2 + 4 * 8 * 4, "written": 4 * 8 * 4}


@pytest.mark.parametrize("cores", [1, 2])
def test_the_busiest_engine_of_one_core_sets_the_floor_of_arithmetic(cores):
    def kernel():
        for _ in range(20):
            nisa.reciprocal(new(128, 512), new(128, 512))
            nisa.iota(new(128, 8), [[1, 8]])

    facts = facts_of(nki.jit(kernel)[cores])
    assert facts["floor"]["engine"] == "vector"
    assert facts["floor"]["ns"] == pytest.approx(facts["engines"]["vector"]["busy_ns"] / cores)
    assert facts["floor"]["ratio"] < 1.01


def test_an_engine_that_is_held_beyond_its_result_does_not_lift_the_floor_over_the_kernel():
    facts_of(lambda: nisa.nc_stream_shuffle(new(32, 1), new(32, 1), [0] * 32))


def test_the_floor_is_printed_and_on_the_page():
    x = np.zeros((128, 512), np.float32)
    report = profile(copy_through_sbuf)(x, x.copy())[1]
    floor = report.to_dict()["floor"]
    for text in (str(report), report._repr_html_()):
        assert f"Floor: {floor['ns'] / 1000:.2f} us, set by HBM. The kernel takes {floor['ratio']:.2f} times" in text
        assert "HBM: 262,144 bytes read and 262,144 written" in text
    assert profile(lambda: None)()[1].to_dict()["floor"]["ratio"] is None


@pytest.mark.parametrize(("label", "cores"), a_share_of([(label, cores) for label in KERNELS for cores in (1, 2)]))
def test_no_worked_kernel_comes_in_under_its_floor(label, cores):
    kernel, arguments, _ = KERNELS[label]
    facts_of(kernel[cores], *arguments(128, 300))


@pytest.mark.parametrize("name", NAMES)
def test_nothing_in_the_catalogue_comes_in_under_its_floor(name):
    cases = self_tests(name)
    for index, case in enumerate(cases if running.thorough else cases[-1:], NAMES.index(name)):
        kernel, arguments, _ = case.prepare()
        target = TARGETS[index % 3]
        facts_of(sdk.on_cores(kernel, 1 if target == "trn1" else 1 + index % 2), *arguments, target=target)
