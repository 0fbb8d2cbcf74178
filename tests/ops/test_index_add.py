"""ops.index_add."""

import numpy as np
import pytest

from nkilib_ext import nki, ops, reference
from nkilib_ext.ops import accumulating
from tests.block.test_counting import keys_for
from tests.ops.test_bincount_and_nonzero import LAUNCHES
from tests.running import FLOATS, INTEGERS, a_share_of, assert_same_bits, bfloat16, random_bits, run

CASES = [  # the shapes of the table and of the indices
    ((1,), (1,)),
    ((9, 2, 5), (3, 43)),
    ((3, 1025), (128,)),
    ((2, 2051), (5,)),
    ((70000, 1), (300,)),
    ((700, 33), (1500,)),
]


def whole_numbers(shape, dtype, seed=0):
    """Their sums are exact in float32, so the one rounding is the reference's."""
    return np.random.default_rng(seed).integers(-99, 99, shape).astype(dtype)


def check(table, indices, rows, launch=("trn2", 1)):
    wanted = reference.ops.index_add(table, indices, rows)
    got = run(ops.index_add, table, indices, rows, target=launch[0], cores=launch[1])
    assert got.dtype == wanted.dtype
    np.testing.assert_array_equal(np.float64(got), np.float64(wanted))


@pytest.mark.parametrize("case", range(len(CASES)))
def test_floats_of_any_shape_round_once(case):
    table, indices = CASES[case]
    for i in a_share_of(range(6), case):
        rows = whole_numbers(indices + table[1:], FLOATS[(case + i // 2) % 3], 1)
        check(
            whole_numbers(table, FLOATS[i % 3]),
            keys_for(indices, table[0], i, INTEGERS[i * case % 4]),
            rows,
            LAUNCHES[i],
        )


@pytest.mark.parametrize(("dtype", "launch"), [(np.int32, LAUNCHES[0]), (np.uint32, LAUNCHES[4])])
def test_integers_wrap(dtype, launch):
    check(random_bits((7, 19), dtype), keys_for((300,), 7), random_bits((300, 19), dtype, 1), launch)


def test_one_row_takes_everything_and_no_small_term_is_lost():
    table = np.full((3, 2), 256, bfloat16)
    assert run(ops.index_add, table, np.ones(1024, np.int32), np.full((1024, 2), 2**-8, bfloat16))[1, 0] == 260


@pytest.mark.parametrize("launch", a_share_of(LAUNCHES, 1))
def test_an_infinity_or_nan_reaches_only_its_own_element(launch):
    table, indices, rows = (
        whole_numbers((40, 20), np.float32),
        keys_for((500,), 40),
        whole_numbers((500, 20), np.float32),
    )
    indices[:4] = 21, 30, -1, 39
    rows[range(4), [0, 3, 4, 19]], table[2, 2] = (np.inf, np.nan, np.nan, -np.inf), np.nan
    check(table, indices, rows, launch)


def test_a_sum_that_overflows_spoils_no_later_row():
    rows = np.ones((300, 1), np.float32)
    rows[:2] = 3e38
    check(np.zeros((3, 1), np.float32), np.repeat(np.int32([0, 1, 2]), [128, 100, 72]), rows)


@pytest.mark.embedded
def test_it_works_in_place_and_leaves_other_rows_their_bits():
    table = random_bits((300, 8), np.float16)
    table[5], wanted = 1, table.copy()
    wanted[5] = 3
    run(ops.index_add, table, np.int32([5, 300, -1, 5]), np.ones((4, 8), np.float16))
    assert_same_bits(table, wanted)


@pytest.mark.parametrize("cores", [1, 2])
def test_into_a_view_with_more_indices_than_one_sort_takes(cores, monkeypatch):
    @nki.jit
    def add_and_take(table, indices, rows):
        ops.index_add(table[1:6, 2:37], indices, rows)
        return ops.take(table, indices)

    monkeypatch.setattr(accumulating, "MAX_SORTED", 16)
    table, indices, rows = whole_numbers((7, 40), np.float32), keys_for((20,), 7), whole_numbers((20, 35), np.float32)
    wanted = table.copy()
    wanted[1:6, 2:37] = reference.ops.index_add(table[1:6, 2:37], indices, rows)
    assert_same_bits(run(add_and_take, table, indices, rows, cores=cores), reference.ops.take(wanted, indices))


TABLE, INDICES = np.zeros((4, 3), np.float32), np.zeros(4, np.int32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.int8(TABLE), INDICES, TABLE), "table must hold one of float32"),
        ((TABLE, TABLE[:, 0], TABLE), "indices must hold one of int32"),
        ((TABLE, INDICES, np.int32(TABLE)), "rows must hold one of float32"),
        ((TABLE, INDICES[1:], TABLE), r"rows must have shape \(3, 3\)"),
    ],
)
def test_misuse(arguments, message):
    with pytest.raises(AssertionError, match=f"ops.index_add: {message}"):
        run(ops.index_add, *arguments)


def test_two_cores_read_the_table_before_they_add_to_it():
    @nki.jit
    def step(table, ids, gradients):
        return ops.take(table, ids), ops.index_add(table, ids, gradients)

    taken, table = run(step, np.ones((8, 64), np.float32), np.int32([2, 7]), np.ones((2, 64), np.float32), cores=2)
    assert (taken == 1).all()
    assert table[:, 0].tolist() == [1, 1, 2, 1, 1, 1, 1, 2]
