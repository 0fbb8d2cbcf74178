import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nkilib_ext.catalog.calls import AsTile, Call
from tests import strategies as some
from tests.running import (
    DTYPES,
    FLOATS,
    INTEGERS,
    LANE_COUNTS,
    WHOLE,
    Place,
    bfloat16,
    check,
    needs_trn2_or_later,
    random_values,
    results_of,
)

ENGINES = ("default", "tensor")


def hard_keys(lanes, columns, dtype=np.float32):
    """Columns that are all equal, have few distinct keys, or are mostly infinite."""
    rng = np.random.default_rng(0)
    pools = [[2], [-np.inf], [np.inf], [0, 1, 2], [-np.inf, -np.inf, -np.inf, 5], [np.inf, -np.inf], [-0.0, 0.0]]
    return np.stack([rng.choice(pools[i % len(pools)], lanes) for i in range(columns)], axis=1).astype(dtype)


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("engine", ENGINES)
def test_the_lowest_lane_wins_a_tie(lanes, engine):
    needs_trn2_or_later()
    for name in ("argmax", "argmin"):
        for columns, width in ((7, None), (140, None), (7, 24)):
            check(Call(name, engine, width=width), hard_keys(lanes, columns))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_lane_can_win_whatever_the_dtype(engine, dtype):
    for columns in (128, 256):
        _, lanes = check(
            Call("argmax", engine, dst_lane=AsTile(dtype="uint32")), np.tile(np.eye(128, dtype=dtype), columns // 128)
        )
        assert lanes[0, -128:].tolist() == list(range(128))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_that_float32_cannot_tell_apart(dtype):
    limits = np.iinfo(dtype)
    ends = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    src = np.random.default_rng(0).choice(ends, (100, 140), p=[0.49, 0.49, 0.01, 0.01])
    src[:, :4] = ends
    check(Call("argmax"), src)
    check(Call("argmin", width=7, mask=tuple(range(0, 100, 2))), src)
    check(Call("topk", k=5), src)
    check(Call("topk", k=11), src[:11, :9])


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("engine", ENGINES)
def test_topk_never_returns_a_lane_twice(lanes, engine):
    needs_trn2_or_later()
    for k in {1, min(8, lanes), min(9, lanes), lanes}:
        _, winners = check(Call("topk", engine, k=k), hard_keys(lanes, 14))
        assert all(len(set(column)) == k for column in winners.T)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("columns", [4, 140])
@pytest.mark.parametrize(
    "call", [Call("argmax"), Call("argmin", width=4), Call("topk", k=5), Call("topk", k=20)], ids=str
)
def test_with_nan_the_lanes_returned_still_exist(call, engine, columns):
    src = random_values((21, columns), np.float32)
    src[:, 0], src[3, 1] = np.nan, np.nan
    (_, winners), _ = results_of(call.but(engine=engine), src)
    assert ((winners >= 0) & (winners < 21)).all()


def test_masked_out_nan_does_not_win():
    src = np.array([[np.nan], [1], [np.nan], [4], [np.inf]], np.float32)
    values, lanes = check(Call("argmax", mask=(1, 3)), src)
    assert (values.item(), lanes.item()) == (4, 3)


@pytest.mark.parametrize(
    ("call", "dtype"),
    [(Call("argmax", width=64), np.float32), (Call("argmin", "tensor", width=64), bfloat16)]
    + [(Call("topk", k=12), np.float32), (Call("topk", "tensor", k=70), bfloat16), (Call("topk", k=2), np.int32)],
)
def test_tiles_of_several_pieces(call, dtype):
    check(call, random_values((128, 1200), dtype), WHOLE, WHOLE, in_place=True)
    check(call, random_values((70, 3, 400), dtype), Place(0, 1), Place(0, 1))


@settings(max_examples=250)
@given(st.data(), some.lane_counts, some.free_shapes, some.widths, st.sampled_from(DTYPES))
def test_any_selection_anywhere(data, lanes, free, width, dtype):
    engine = "default" if dtype in INTEGERS else data.draw(st.sampled_from(ENGINES))
    dst_dtype = None if dtype in INTEGERS else data.draw(st.sampled_from([None, "float32", "bfloat16"]))
    name = data.draw(st.sampled_from(["argmax", "argmin", "topk"]))
    mask = data.draw(some.masks(lanes))
    if mask is not None:
        mask += tuple(min(start + (width or lanes), lanes) - 1 for start in range(0, lanes, width or lanes))
    k = data.draw(st.integers(1, min(lanes, 3) if dtype in INTEGERS[:2] else lanes))
    arguments = {"k": k} if name == "topk" else {"width": width, "mask": mask}
    call = Call(name, engine, dst_dtype=dst_dtype, **arguments)
    some.check_anywhere(data, call, random_values((lanes, *free), dtype))
