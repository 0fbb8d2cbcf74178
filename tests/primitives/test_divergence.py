import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import lane_mask, reference
from nkilib_ext.catalog.calls import Call
from tests import strategies as some
from tests.harness import reciprocal_or_scaled, select
from tests.running import DTYPES, LANE_COUNTS, OWN, Place, assert_same_bits, bfloat16, random_bits, random_values, run


def flags(shape, dtype=np.uint8):
    return (np.random.default_rng(7).integers(0, 2, shape) * 4).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("lanes", [1, 33, 128])
def test_where_keeps_every_bit_and_leaks_none(dtype, lanes):
    shape = (lanes, 70)
    a, b = random_bits(shape, dtype, 1), random_bits(shape, dtype, 2)
    for predicate in (flags(shape, dtype), flags((lanes, 1), np.float32)):
        for sides in ((a, b), (a, 3), (5, b)):
            got = run(select, a.copy(), predicate, *sides, OWN.window(shape), None)
            assert_same_bits(got, reference.where(predicate, *sides))


def test_where_takes_numbers_of_the_tiles_own_kind():
    predicate, window = np.array([[1, 0]], np.int32), OWN.window((1, 2))
    assert run(select, np.zeros((1, 2), bool), predicate, True, 0, window, None).tolist() == [[True, False]]
    assert run(select, np.zeros((1, 2), bfloat16), predicate, bfloat16(3), 0, window, None).tolist() == [[3, 0]]


def test_where_between_integers_that_float32_cannot_hold():
    predicate = np.array([[1, 0]], np.int32)
    got = run(select, np.zeros((1, 2), np.uint32), predicate, 0xFFFFFFFF, 16777217, OWN.window((1, 2)), None)
    assert got.tolist() == [[0xFFFFFFFF, 16777217]]


@pytest.mark.parametrize("alias", ["predicate", "on_true", "on_false"])
@pytest.mark.parametrize(
    ("shape", "place"), [((128, 4200), OWN), ((40, 3, 5), Place(64, 1)), ((128, 20), Place(0, 1, 2, psum=True))]
)
def test_where_onto_any_of_its_inputs(alias, shape, place):
    a, b, predicate = random_bits(shape, np.float32, 1), random_bits(shape, np.float32, 2), flags(shape, np.float32)
    got = run(select, a, predicate, place.parent(a, 3), place.parent(b, 4), place.window(shape), alias)
    assert_same_bits(got, np.where(predicate != 0, a, b))


@pytest.mark.parametrize("lanes", LANE_COUNTS)
def test_an_infinity_on_the_path_not_taken_never_leaks(lanes):
    x = flags((lanes, 2, 3), np.float32)
    np.testing.assert_array_equal(run(reciprocal_or_scaled, x, x.copy(), (True, True)), np.where(x != 0, 0.25, 0))


@pytest.mark.parametrize(
    ("mask", "paths"),
    [
        (lane_mask(0xAAAAAAAA), (True, True)),
        ((3, 99), (True, True)),
        ((), (False, True)),
        (lane_mask(2**32 - 1), (True, False)),
    ],
)
def test_a_mask_picks_lanes_and_an_empty_path_may_be_none(mask, paths):
    x = np.full((100, 4), 4, np.float32)
    got = run(reciprocal_or_scaled, x, mask, paths)
    assert got[:, 0].tolist() == [0.25 if lane in mask else 12 for lane in range(100)]


@some.examples(80)
@given(st.data(), some.lane_counts, some.free_shapes, st.sampled_from(DTYPES[:3]), st.sampled_from(["where", "branch"]))
def test_divergence_anywhere(data, lanes, free, dtype, name):
    src = random_values((lanes, *free), dtype) * flags((lanes, *free), dtype)
    mask = data.draw(some.masks(lanes)) if name == "branch" else None
    some.check_anywhere(data, Call(name, predicate=src if mask is None else mask), src)
