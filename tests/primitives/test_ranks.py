"""``rank_by_key``, beyond what test_contract.py asks of every primitive."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import nki, nl, rank_by_key
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import loaded, stored
from nkilib_ext.catalog.pricing import price
from tests import strategies as some
from tests.primitives.test_indexing import (
    ENGINES,
    LANE,
    check_in_drawn_places,
    column,
    every_engine,
    every_nisa_engine,
    every_target,
)
from tests.running import (
    INTEGERS,
    check,
    random_bits,
    run,
)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@every_target
@every_engine
def test_keys_above_2_to_the_24_that_differ_in_their_lowest_bit(engine, target, dtype):
    # As float32, the last two are NaN and -0.0, which would equal nothing and zero.
    evens = np.int64([2**24, 2**30, 0, 0x7FC00000, 2**31])
    keys = (evens + LANE % 2).astype(dtype)
    keys[64:, 2] = keys[64:, 4]
    rank, count = check(Call("rank_by_key", engine), keys, target=target)
    assert (rank[:, :2] == LANE // 2).all()
    assert count.tolist() == [[64, 64, 32, 64, 64]] * 128


@every_engine
def test_keys_that_are_all_equal_and_all_different(engine):
    rank, count = check(Call("rank_by_key", engine), np.hstack([0 * LANE - 7, LANE - 64]).astype(np.int8))
    assert rank.tolist() == [[lane, 0] for lane in range(128)]
    assert count.tolist() == [[128, 1]] * 128


@nki.jit
def unsigned_ranks(keys_hbm, engine):
    keys = loaded(keys_hbm)
    rank = nl.ndarray(keys.shape, dtype=nl.uint32, buffer=nl.sbuf)
    rank_by_key(rank, keys, keys, engine)
    return stored(rank), stored(keys)


@every_nisa_engine
def test_rank_and_count_may_be_unsigned_and_replace_the_keys(engine):
    rank, count = run(unsigned_ranks, column(7, 2, 7, 7, 2, 9, dtype=np.uint32), engine)
    assert (rank.ravel().tolist(), count.ravel().tolist()) == ([0, 0, 1, 2, 1, 0], [3, 2, 3, 3, 2, 1])


@pytest.mark.embedded
def test_the_vector_engine_ranks_without_dma():
    def uses_dma(engine):
        return "dma" in {each.engine for each in price(Call("rank_by_key", engine), (128, 16), "int32").instructions}

    assert uses_dma("default")
    assert not uses_dma("vector")


@pytest.mark.embedded
def test_many_columns_of_keys_hide_the_wait_for_hbm():
    by_default, by_vector = (price(Call("rank_by_key", engine), (64, 128), "int32") for engine in ("default", "vector"))
    assert by_default.in_order < 0.7 * by_vector.in_order


@some.examples(60)
@given(st.data(), some.lane_counts, some.seeds, st.sampled_from(INTEGERS), st.sampled_from([*ENGINES, "vector"]))
def test_ranks_anywhere(data, lanes, seed, dtype, engine):
    shape = (lanes, *data.draw(st.sampled_from([(1,), (2,), (7,), (17,), (3, 5), (2, 2, 9)])))
    pool = random_bits((data.draw(st.sampled_from([1, 3, 40])),), dtype, seed)
    keys = np.random.default_rng(seed).choice(np.concatenate([pool, pool ^ 1]), shape)
    check_in_drawn_places(data, Call("rank_by_key", engine), keys)
