"""Each test makes a common mistake, checks what the error advises, and then follows the advice."""

import numpy as np
import pytest

import nkilib_ext
from nkilib_ext import SimulationError, SimulationWarning, nisa, nki, nl, simulate
from tests.sim.on_tiles import new, rand

pytestmark = pytest.mark.embedded
X, TWO = rand(8, 6), np.array([[2]], np.int32)


def run(body, *arrays, cores=1):
    """Call ``body`` with the arrays in HBM, and return the tile or tensor that it gives."""

    def kernel(*tensors):
        result = body(*tensors)
        nisa.dma_copy(out := nl.ndarray(result.shape, result.dtype, nl.shared_hbm), result)
        return out

    return simulate(nki.jit(kernel)[cores])(*[each.copy() for each in arrays])


def advice(body, *arrays, cores=1):
    with pytest.raises((SimulationError, SimulationWarning)) as caught:
        run(body, *arrays, cores=cores)
    return str(caught.value).rpartition("way out: ")[2]


@pytest.mark.parametrize("limit", [-100.0, 100.0])
def test_branching_on_a_tile(limit):
    for mistake in (lambda x: nl.load(x)[0:1, 0:1] > limit, lambda x: bool(nl.load(x))):
        assert "a (1, 1) int32 tile, and use nl.if_else(nisa.scalar_load(flag), ...)" in advice(mistake, X)

    def mended(x):
        tile = nl.load(x)
        flag = nl.copy(nl.greater(tile[0:1, 0:1], limit), nl.int32)
        nl.if_else(nisa.scalar_load(flag), lambda: nisa.memset(tile, 0.0))
        return tile

    np.testing.assert_array_equal(run(mended, X), X * (X[0, 0] <= limit))


def test_a_count_that_is_an_argument():
    """Three mistakes in a row, each made by following the advice for the one before too literally."""
    assert "nisa.scalar_load(tile)" in advice(lambda n: range(n), TWO)
    assert "nl.fori_loop" in advice(lambda n: range(nisa.scalar_load(nl.load(n))), TWO)

    def count(n, load):
        total = nl.zeros((1, 1), nl.float32)
        nl.fori_loop(0, nisa.scalar_load(load(n)), lambda i: nisa.tensor_scalar(total, total, nl.add, 1.0))
        return total

    assert "a (1, 1) tile with nisa.dma_copy" in advice(lambda n: count(n, lambda same: same), TWO)
    assert run(lambda n: count(n, nl.load), TWO) == 2


def test_branching_on_a_scalar_and_guarding_a_division():
    assert "nl.if_else(condition, ...)" in advice(lambda n: bool(nisa.scalar_load(nl.load(n)) > 1), TWO)
    assert "nisa.scalar_alu(a, b, op=nl.divide)" in advice(lambda n: 7 // nisa.scalar_load(nl.load(n)), TWO)
    assert "guard it with nl.if_else" in advice(
        lambda n: nisa.scalar_alu(7, nisa.scalar_load(nl.load(n)), nl.divide), 0 * TWO
    )

    def mended(n):
        tile = nl.load(n)
        divisor = nisa.scalar_load(tile)
        nl.if_else(divisor != 0, lambda: nisa.scalar_store(tile, nisa.scalar_alu(7, divisor, op=nl.divide)))
        return tile

    assert [run(mended, each).item() for each in (TWO, 0 * TWO)] == [3, 0]


@pytest.mark.parametrize("as_index", [nl.load, lambda n: nisa.scalar_load(nl.load(n))], ids=["tile", "scalar"])
def test_a_slice_that_starts_at_run_time(as_index):
    def mistake(x, n):
        start = as_index(n)
        return x[start : start + 3]

    way_out = advice(mistake, X, TWO)
    assert "nl.ds(start, size), or pass scalar_offset= to .ap()" in way_out
    np.testing.assert_array_equal(run(lambda x, n: x[nl.ds(as_index(n), 3)], X, TWO), X[2:5])
    np.testing.assert_array_equal(run(lambda x, n: x.ap([[6, 3], [1, 6]], scalar_offset=as_index(n)), X, TWO), X[2:5])


def test_the_removed_dynamic_copy():
    assert ".ap(..., scalar_offset=index, indirect_dim=1)" in advice(lambda: nisa.tensor_copy_dynamic_src())

    def mended(x, n):
        nisa.tensor_copy(part := new(8, 3), nl.load(x).ap([[6, 8], [1, 3]], scalar_offset=nl.load(n), indirect_dim=1))
        return part

    np.testing.assert_array_equal(run(mended, X, TWO), X[:, 2:5])


def test_the_removed_atomic_addition():
    assert "nisa.dma_compute(rows, [rows, tile], nl.add), where rows = x.vector_select(0, index)" in advice(
        lambda: nl.atomic_rmw()
    )

    def mended(x, index):
        rows = x.vector_select(0, nl.load(index))
        nisa.dma_compute(rows, [rows, nl.ones((2, 6), x.dtype)], nl.add)
        return x

    np.testing.assert_array_equal(run(mended, X, np.int32([[5], [1]])), X + np.isin(np.arange(8), [1, 5])[:, None])


def test_an_index_out_of_range():
    def gather(x, index, **options):
        nisa.dma_copy(rows := nl.zeros((2, 6), x.dtype), x.vector_select(0, nl.load(index)), **options)
        return rows

    index = np.int32([[8], [1]])
    assert "pass oob_mode=nisa.oob_mode.skip" in advice(gather, X, index)
    got = run(lambda *tensors: gather(*tensors, oob_mode=nisa.oob_mode.skip), X, index)
    np.testing.assert_array_equal(got, [0 * X[0], X[1]])


def test_choosing_lanes_at_run_time():
    index = np.int32([[5], [1]])
    assert "nkilib_ext.gather" in advice(lambda x, n: nl.load(x)[nl.load(n)], X, TWO)
    assert "nkilib_ext.gather" in advice(lambda x, index: nl.load(x).vector_select(0, nl.load(index)), X, index)

    def mended(x, index):
        nkilib_ext.gather(rows := new(2, 6), nl.load(x), nl.load(index))
        return rows

    np.testing.assert_array_equal(run(mended, X, index), X[[5, 1]])


def test_dividing_whole_numbers():
    """In float32, 41 times the reciprocal of 41 is just below 1."""
    multiples = np.arange(0, 41 * 64, 41, dtype=np.float32).reshape(8, 8)
    for mistake in (lambda x: nl.load(x) // 41, lambda x: nl.load(x) % 41):
        assert "add 0.5 to x inside nl.floor" in advice(mistake, multiples)
    got = run(lambda x: nl.floor(nl.multiply(nl.add(nl.load(x), 0.5), 1 / 41)), multiples)
    np.testing.assert_array_equal(got, multiples // 41)


def test_a_race():
    def swap_halves(x, barrier):
        me, shared = nl.program_id(0), nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        nisa.dma_copy(shared[nl.ds(4 * me, 4)], x[nl.ds(4 - 4 * me, 4)])
        barrier(shared, (0, 1))
        return shared

    assert "nki.lnc.core_barrier(tensor, (0, 1))" in advice(lambda x: swap_halves(x, lambda *_: None), X, cores=2)
    np.testing.assert_array_equal(run(lambda x: swap_halves(x, nki.lnc.core_barrier), X, cores=2), np.roll(X, 4, 0))


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda x: nl.load(x, mask=True), "clip the slice"),
        (lambda x: nl.add(nl.load(x), 1.0, mask=True), "clip the slice"),
        (lambda x: nisa.dma_copy(dst=nl.load(x), src=x, mask=True), "clip the slice"),
        (lambda x: nisa.tensor_copy(nl.load(x), dtype=nl.float16), "allocate dst with that dtype"),
        (lambda x: nisa.memset((4, 4), 0.0, dtype=nl.float16), "allocate dst with that dtype"),
        (lambda x: nisa.tensor_copy(src=nl.load(x)), "pass that as dst"),
        (lambda x: nisa.tensor_tensor(nl.load(x), nl.load(x), nl.add), "pass that as dst"),
        (lambda x: nisa.activation(op=nl.exp, data=nl.load(x)), "pass that as dst"),
    ],
)
def test_a_call_in_the_style_of_the_first_releases(call, way_out):
    with pytest.raises(SimulationError, match=f"(?s)at {__file__}.*lambda x.*way out: .*{way_out}"):
        run(call, X)


def test_a_function_of_the_kernels_own_keeps_its_type_error():
    with pytest.raises(TypeError, match="mask"):
        run(lambda x: run(x, mask=True), X)


def test_the_advice_for_the_removed_mask_works():
    np.testing.assert_array_equal(run(lambda x: nl.load(x[4 : min(4 + 128, 8)]), X), X[4:])


def test_results_in_a_generator():
    with pytest.raises(SimulationError, match=r"(?s)returns a generator.*return a tuple or a list"):
        simulate(lambda x: (x for _ in range(2)))(X)
    np.testing.assert_array_equal(simulate(lambda x: [x for _ in range(2)])(X), [X, X])
