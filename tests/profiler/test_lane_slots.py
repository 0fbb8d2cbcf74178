import numpy as np
import pytest

from kernels.divergent import divergent, negative_path, positive_path
from nkilib_ext import KEEP, branch, nisa, nl, permute, profile, where
from nkilib_ext.catalog.device import stored
from tests.running import bfloat16

pytestmark = pytest.mark.embedded


def negated(dst, src):
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.multiply, operand0=-1.0)


def diverge(x, predicate, otherwise):
    y = nl.ndarray(x.shape, x.dtype)
    branch(y, nl.load(x), predicate if isinstance(predicate, tuple) else nl.load(predicate), positive_path, otherwise)
    return stored(y)


def slots(kernel, *args, key="lane_slots"):
    totals = profile(kernel)(*args)[1].to_dict()[key]
    return totals["useful"], totals["masked"], totals["unused"]


def column(signs):
    return np.array(signs, np.float32).reshape(-1, 1)


@pytest.mark.parametrize(
    ("signs", "trace_time", "otherwise", "wanted"),
    [
        ([1] * 32, True, negated, (32, 0, 0)),
        ([1] * 32, False, negated, (32, 32, 0)),
        ([1, -1] * 16, False, negated, (32, 32, 0)),
        ([1, -1] * 16, True, negated, (32, 32, 0)),
        ([1, -1] * 16, False, negative_path, (64, 64, 0)),
        ([1] * 31 + [-1], False, negative_path, (34, 94, 0)),
        ([1] * 31 + [-1], True, negative_path, (34, 94, 0)),
        ([1] * 5, True, negated, (5, 0, 27)),
        ([1, -1, 1, -1, 1], False, negated, (5, 5, 54)),
    ],
)
def test_the_worked_table(signs, trace_time, otherwise, wanted):
    x = column(signs)
    predicate = tuple(np.flatnonzero(x > 0).tolist()) if trace_time else (x > 0).astype(np.uint8)
    assert slots(diverge, x, predicate, otherwise) == wanted


def test_preparing_a_predicate_is_not_arithmetic():
    assert slots(divergent, column([1] * 31 + [-1])) == (34, 94, 0)
    assert slots(divergent, column([1] * 31 + [-1]), key="lane_slots_of_128") == (34, 94, 4 * 96)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_slots_follow_the_data_element_by_element(dtype):
    x = np.random.default_rng(0).standard_normal((128, 700)).astype(dtype)
    useful = np.count_nonzero(x > 0) + 3 * np.count_nonzero(x <= 0)
    assert slots(divergent, x) == (useful, 4 * x.size - useful, 0)


@pytest.mark.filterwarnings("ignore:where leaves its scratch")
@pytest.mark.parametrize("address", [None, (0, 64)])
def test_slots_are_traced_through_moves_selects_and_hbm(address):
    def kernel(x, flags):
        squares = nl.ndarray(x.shape, x.dtype, address=address)
        nisa.tensor_tensor(squares, nl.load(x), nl.load(x), nl.multiply)
        y = nl.zeros((4, 200), x.dtype)
        permute(y, nl.load(stored(squares)), (100, 100, KEEP, 7))
        where(y, nl.load(flags), y, 0)
        return stored(y)

    flags = np.zeros((4, 200), np.uint8)
    flags[0, :11], flags[1, 10:21], flags[2], flags[3, 199] = 1, 1, 1, 1
    assert slots(kernel, np.ones((128, 200), bfloat16), flags) == (22, 128 * 200 - 22, 0)


def test_slots_are_traced_through_transposes_and_reductions():
    def kernel(x):
        rows = nl.ndarray((8, 20), x.dtype)
        nisa.nc_transpose(rows, nl.exp(nl.load(x)))
        return stored(nl.sum(rows.reshape((8, 4, 5)), 2)[0:3, 1:2])

    assert slots(kernel, np.ones((20, 8), np.float32)) == (3 * 5 + 3, 160 + 32 - 18, 12 * 8 + 24 * 4)
