"""ops.take, and the indices that every op which moves rows must leave out."""

import numpy as np
import pytest

from nkilib_ext import nki, nl, ops, reference
from nkilib_ext.ops.indices import replace_outside
from tests.block.test_counting import keys_for, stored
from tests.ops.test_bincount_and_nonzero import LAUNCHES, check
from tests.running import DTYPES, INTEGERS, TARGETS, a_share_of, assert_same_bits, random_bits, run

CASES = [  # the shapes of the table and of the indices
    ((1,), (1,)),
    ((9, 3), (16,)),
    ((9, 2, 5), (17,)),
    ((300, 1), (3, 43)),
    ((5, 1024), (257,)),
    ((5, 1025), (385,)),
    ((3, 2049), (5,)),
    ((7, 4104), (3,)),
    ((7, 258), (64,)),
    ((7, 258), (65,)),
    ((200,), (2 * 2048 + 131,)),
]


@pytest.mark.parametrize("case", range(len(CASES)))
def test_rows_arrive_bit_for_bit(case):
    table, indices = CASES[case]
    for i in a_share_of(range(6), case):
        arguments = (
            random_bits(table, DTYPES[(3 * case + i) % 11]),
            keys_for(indices, table[0], i, INTEGERS[i - case % 5]),
        )
        check("take", *arguments, launch=LAUNCHES[i])


def test_a_view_of_a_table_gives_nothing_from_beyond_it():
    table, indices = random_bits((9, 6), np.float32), np.int32([-1, 0, 3, 4, 5, 2])
    for view in (np.s_[2:6], np.s_[2:6, 1:4], np.s_[1::2, ::2]):
        got = run(nki.jit(lambda table, indices, view=view: ops.take(table[view], indices)), table, indices)
        assert_same_bits(got, reference.ops.take(table[view], indices))


@nki.jit
def only_within(indices, count):
    tile = nl.load(indices)
    replace_outside(tile, count)
    return stored(tile)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("count", [1, 65536, 2**24 + 1, 2**30 + 65535, 2**31 - 1])
def test_the_end_of_a_table_is_found_exactly_however_long_it_is(count, target):
    near = np.add.outer([0, count, count - 65536, count + 65536, 2**31], np.arange(-2, 3)).astype(np.int32)
    assert_same_bits(run(only_within, near, count, target=target), np.where((near >= 0) & (near < count), near, -1))


@pytest.mark.parametrize(
    ("table", "indices", "message"),
    [
        (np.zeros((4, 3), np.float32), np.zeros(2, np.float32), "indices must hold one of int32"),
        (np.zeros((1, 2**16), np.int8), np.zeros(2**15, np.int8), "the result may have at most"),
    ],
)
def test_misuse(table, indices, message):
    with pytest.raises(AssertionError, match=f"ops.take: {message}"):
        run(ops.take, table, indices)


def test_a_view_at_a_run_time_index_is_refused():
    @nki.jit
    def from_one_layer(tables, layer, ids):
        return ops.take(tables.select(0, nl.load(layer)), ids)

    with pytest.raises(AssertionError, match=r"ops\.take: table must not be a view at a run-time index"):
        run(from_one_layer, np.ones((3, 8, 4), np.float32), np.int32([[1]]), np.int32([2]))
