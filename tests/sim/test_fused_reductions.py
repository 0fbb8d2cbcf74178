"""Instructions that reduce in an engine's registers, or take statistics, against NumPy."""

import numpy as np
import pytest

from nkilib_ext import SimulationWarning, nisa, nl
from tests.sim.on_tiles import assert_close, new, rand, results

pytestmark = pytest.mark.embedded
GO_ON, LOAD, FRESH = nisa.reduce_cmd.reduce, nisa.reduce_cmd.load_reduce, nisa.reduce_cmd.reset_reduce
X, Y, COLUMN = rand(40, 6), rand(40, 6, seed=1), rand(40, 1, seed=2)
LOWEST = np.finfo(np.float32).min


@pytest.mark.parametrize(
    ("op", "fold"), [(nl.add, np.sum), (nl.multiply, np.prod), (nl.max, np.max), (nl.minimum, np.min)]
)
def test_tensor_scalar_reduce_loads_continues_and_negates(op, fold):
    def body(x, y, column):
        dst, first, negated, both = new(40, 6), new(40, 1), new(40, 1), new(40, 1)
        nisa.tensor_scalar_reduce(dst, x, nl.abs, 0.0, op, first)
        nisa.tensor_scalar_reduce(dst, x, nl.add, 1.0, op, negated, False, LOAD, column, reduce_res_negate=True)
        nisa.tensor_scalar_reduce(dst, y, nl.subtract, column, op, both, reduce_cmd=GO_ON)
        return dst, first, negated, both

    dst, first, negated, both = results(body, X, Y, COLUMN)
    assert_close(dst, Y - COLUMN)
    assert_close(first, fold(abs(X), axis=1, keepdims=True))
    assert_close(negated, -fold(np.hstack([COLUMN, X + 1]), axis=1, keepdims=True))
    assert_close(both, fold(np.hstack([COLUMN, X + 1, Y - COLUMN]), axis=1, keepdims=True))


def test_an_unwritten_first_value_spoils_the_total_but_not_dst():
    def body(x):
        total = new(40, 1)
        nisa.tensor_scalar_reduce(x, x, nl.add, 1.0, nl.add, total, reduce_cmd=LOAD, reduce_init=new(128, 1)[0:40])
        return x, total

    dst, total = results(body, X)
    assert_close(dst, X + 1)
    assert total.mask.all()


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize(
    ("op", "step", "identity"),
    [
        (nl.add, lambda x, state: x + state, 0),
        (nl.subtract, lambda x, state: x - state, 0),
        (nl.multiply, lambda x, state: x * state, 1),
        (nl.maximum, max, -np.inf),
        (nl.minimum, min, np.inf),
    ],
)
def test_a_cumulative_scan_carries_its_state_between_instructions(op, step, identity, hostile):
    def body(x, column):
        fresh, loaded = new(40, 6), new(40, 6)
        nisa.tensor_scalar_cumulative(fresh[:, :2], x[:, :2], nl.multiply, op, 2.0)
        nisa.tensor_scalar_cumulative(fresh[:, 2:], x[:, 2:], nl.multiply, op, 2.0, reduce_cmd=GO_ON)
        nisa.tensor_scalar_cumulative(loaded, x, nl.multiply, op, 2.0, column, LOAD)
        return fresh, loaded

    for got, firsts in zip(results(body, X, COLUMN, hostile=hostile), ([identity] * 40, COLUMN[:, 0]), strict=True):
        wanted = []
        for state, row in zip(firsts, X, strict=True):
            wanted.append([state := step(2 * x, state) for x in row])
        assert_close(got, wanted)


def test_a_scan_is_undefined_from_an_unwritten_element_on_and_without_a_reset():
    def body(x):
        never_reset, partly, gap, next_tile = new(40, 6), new(40, 6), new(40, 6), new(40, 6)
        nisa.tensor_scalar_cumulative(never_reset, x, nl.add, nl.add, 0.0, reduce_cmd=GO_ON)
        nisa.tensor_copy(gap[:, :4], x[:, :4])
        nisa.tensor_scalar_cumulative(partly, gap, nl.add, nl.add, 0.0)
        nisa.tensor_scalar_cumulative(next_tile, x, nl.add, nl.add, 0.0, reduce_cmd=GO_ON)
        return never_reset, partly, next_tile

    never_reset, partly, next_tile = results(body, X)
    assert never_reset.mask.all()
    assert next_tile.mask.all()
    assert partly.mask.tolist() == [[False] * 4 + [True] * 2] * 40


def test_exponential():
    def body(x, column):
        dst, total = new(40, 6), new(40, 1)
        nisa.exponential(dst, x, reduce_cmd=LOAD, reduce_init=3.0)
        nisa.exponential(dst, x, column, total, GO_ON)
        return dst, total

    dst, total = results(body, X, COLUMN)
    assert_close(dst, np.exp(X - COLUMN))
    assert_close(total, 3 + (np.exp(X) + np.exp(X - COLUMN)).sum(axis=1, keepdims=True))


def test_range_select_masks_as_attention_does():
    def body(x, low, high):
        wide, narrow, largest = new(3, 6), new(3, 6, dtype=nl.bfloat16), new(3, 1)
        for dst in (wide, narrow):
            nisa.range_select(dst, x, nl.greater_equal, nl.less, low, high, reduce_res=largest, range_start=10)
        return wide, narrow, largest

    x = np.tile(np.float32([5, 4, 3, 2, 1, 0]), (3, 1))
    wide, narrow, largest = results(body, x, np.float32([[0], [12], [14]]), np.float32([[12], [99], [14]]))
    assert wide.tolist() == [[5, 4, *[LOWEST] * 4], [LOWEST, LOWEST, 3, 2, 1, 0], [LOWEST] * 6]
    assert narrow[0].tolist() == [5, 4, *[-np.inf] * 4]
    assert largest.tolist() == [[5], [3], [LOWEST]]


def test_scalar_tensor_tensor_sums_its_results_across_instructions():
    def body(x, y):
        dst, total = new(40, 6), new(40, 1)
        nisa.scalar_tensor_tensor(dst, x, nl.multiply, 2.0, nl.add, y)
        nisa.scalar_tensor_tensor(dst, x, nl.add, 1.0, nl.multiply, y, reduce_cmd=GO_ON, reduce_res=total)
        return [total]

    assert_close(results(body, X, Y)[0], (2 * X + Y + (X + 1) * Y).sum(axis=1, keepdims=True))


def test_so_it_breaks_the_chain_of_another_instruction():
    def body(x):
        nisa.tensor_scalar_reduce(x, x, nl.add, 0.0, nl.maximum)
        nisa.scalar_tensor_tensor(x, x, nl.add, 1.0, nl.add, x)
        nisa.tensor_scalar_reduce(x, x, nl.add, 0.0, nl.maximum, new(40, 1), reduce_cmd=GO_ON)
        return []

    with pytest.warns(SimulationWarning, match="sums of a scalar_tensor_tensor"):
        results(body, X)


def test_scalar_tensor_tensor_on_bits():
    def body(x, y):
        nisa.scalar_tensor_tensor(x, x, nl.left_shift, 16, nl.bitwise_or, y)
        return [x]

    assert results(body, np.int32([[0x1234, 0x8000]]), np.int32([[0x5679, 1]]))[0].tolist() == [[0x12345679, 1 - 2**31]]


@pytest.mark.parametrize(
    ("op0", "op1", "reverse", "argument"),
    [
        (nl.multiply, nl.add, {}, X * COLUMN + 0.5),
        (nl.multiply, nl.subtract, {"reverse1": True}, 0.5 - X * COLUMN),
        (nl.multiply, nl.bypass, {}, X * COLUMN),
        (nl.add, nl.bypass, {}, X + COLUMN),
        (nl.subtract, nl.bypass, {"reverse0": True}, COLUMN - X),
        (nl.bypass, nl.bypass, {}, X),
    ],
)
def test_activate2_with_each_pair_of_operators(op0, op1, reverse, argument):
    def body(x, column):
        tiles = new(40, 6), new(40, 6), new(40, 6)
        for dst, op in zip(tiles, (nl.tanh, nl.prelu, nl.bypass), strict=True):
            nisa.activate2(dst, op, x, column, 0.5, op0, op1, relu_param=0.25, **reverse)
        return tiles

    tanh, leaky, plain = results(body, X, COLUMN)
    assert_close(tanh, np.tanh(argument))
    assert_close(leaky, np.maximum(argument, argument / 4))
    assert_close(plain, argument)


@pytest.mark.parametrize(
    ("op", "wanted"), [("add", -4), ("maximum", 3), ("minimum", -8), ("abs_max", -8), ("abs_min", -1)]
)
def test_activate2_reduces_in_five_ways(op, wanted):
    def body(x):
        total = new(1, 1)
        for half, command in ((x[:, :2], FRESH), (x[:, 2:], GO_ON)):
            reduction = {"reduce_op": getattr(nl, op), "reduce_res": total, "reduce_cmd": command}
            nisa.activate2(half, nl.copy, half, 0.0, 0.0, nl.bypass, nl.bypass, **reduction)
        return [total]

    assert results(body, np.float32([[2, -8, -1, 3]]))[0].tolist() == [[wanted]]


def test_gpsimd_has_log1p_and_no_limits_on_its_range():
    def body(x):
        root = new(1, 2)
        nisa.activation(root, nl.rsqrt, x, engine=nisa.engine.gpsimd)
        return root, nl.log1p(x)

    root, logarithm = results(body, np.float32([[1e-30, 1e36]]), hostile=True)
    np.testing.assert_allclose(root.data, [[1e15, 1e-18]], rtol=1e-6)
    np.testing.assert_allclose(logarithm.data, [[1e-30, 36 * np.log(10)]], rtol=1e-6)


def test_tensor_reduce_on_gpsimd():
    def body(x):
        total = new(40, 1)
        nisa.tensor_reduce(total, nl.add, x, 1, engine=nisa.engine.gpsimd)
        return [total]

    assert_close(results(body, X)[0], X.sum(axis=1, keepdims=True))


def test_statistics_of_even_and_odd_elements_and_of_several_pieces():
    def body(x):
        triples, moments = new(5, 3, 6), new(5, 2)
        for piece, (start, stop) in enumerate([(0, 512), (512, 519), (519, 520)]):
            nisa.bn_stats(triples[:, piece], x[:, start:stop])
        nisa.bn_aggr(moments, triples)
        return triples, moments

    x = rand(5, 520) + 100
    triples, moments = results(body, x)
    even, odd = x[0, 512:519:2].astype(float), x[0, 513:519:2].astype(float)
    assert_close(triples[0, 1], [4, even.mean(), 4 * even.var(), 3, odd.mean(), 3 * odd.var()])
    assert_close(triples[0, 2], [1, x[0, 519], 0, 0, 0, 0])
    assert_close(moments, np.column_stack([x.mean(axis=1, dtype=float), x.var(axis=1, dtype=float)]))
