import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import reference
from nkilib_ext.catalog.calls import Call
from tests import strategies as some
from tests.harness import vote_for_all_columns
from tests.running import DTYPES, LANE_COUNTS, check, random_values, run


@pytest.mark.parametrize("lanes", LANE_COUNTS)
def test_one_lane_decides_a_vote(lanes):
    one = np.eye(lanes, dtype=np.int32) * np.int32(-(2**31))
    for width in (None, 3, 32):
        check(Call("vote_any", width=width), one)
        check(Call("vote_all", width=width), (one == 0).astype(np.float32) * 1e-30)
    check(Call("ballot"), one)


def test_an_all_true_ballot_has_every_bit_of_the_lanes_that_exist():
    got = check(Call("ballot"), np.ones((35, 1), np.uint8))
    assert got.ravel().tolist() == [0xFFFFFFFF] * 32 + [0b111] * 3


def test_a_group_without_voters():
    flags = np.array([[1], [0], [1], [0]], np.int8)
    assert check(Call("vote_any", width=2, mask=(2,)), flags).ravel().tolist() == [0, 0, 1, 1]
    assert check(Call("vote_all", width=2, mask=(3,)), flags).ravel().tolist() == [1, 1, 0, 0]


def test_one_column_serves_all():
    flags = (np.arange(40) == 17).astype(np.float16).reshape(-1, 1)
    got = run(vote_for_all_columns, np.full((40, 2, 3), 9, np.int16), flags)
    np.testing.assert_array_equal(got, np.broadcast_to(reference.vote_any(flags, 8)[:, None], got.shape))


@some.examples(120)
@given(st.data(), some.lane_counts, some.free_shapes | st.just((1100,)), some.widths, st.sampled_from(DTYPES))
def test_any_vote_anywhere(data, lanes, free, width, dtype):
    name, density = data.draw(st.sampled_from([("vote_any", 0.03), ("vote_all", 0.97), ("ballot", 0.5)]))
    src = random_values((lanes, *free), dtype)
    src[np.random.default_rng(0).random(src.shape) > density] = 0
    call = Call(name)
    if name != "ballot":
        dst_dtype = data.draw(st.sampled_from([None, "uint8", "float32"]))
        call = call.but(width=width, mask=data.draw(some.masks(lanes)), dst_dtype=dst_dtype)
    some.check_anywhere(data, call, src)
