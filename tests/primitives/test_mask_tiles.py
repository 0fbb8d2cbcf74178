import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nkilib_ext import all_reduce, nisa, nki, nl, reference, vote_all, vote_any
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import loaded, stored
from tests import strategies as some
from tests.running import DTYPES, FLOATS, INTEGERS, assert_same_bits, check, random_bits, random_values, run

CALLS = (
    Call("reduce", width=24),
    Call("all_reduce"),
    Call("all_reduce", op="minimum", width=3),
    Call("all_reduce", "tensor"),
    Call("reduce", "tensor", op="maximum"),
    Call("vote_any", width=4),
    Call("vote_all", width=2),
    Call("shuffle_xor", offset=33),
)


def flags_on(lanes, count=100):
    return np.isin(np.arange(count), lanes).astype(np.uint8)[:, None]


@pytest.mark.parametrize("lanes", [(), tuple(range(100)), (0, 31, 32, 33, 64, 99)], ids=["none", "all", "some"])
@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_a_tile_gives_the_bits_of_the_same_lanes_as_a_tuple(call, lanes):
    src = np.maximum(random_values((100, 5), np.float32), 0)
    assert_same_bits(check(call.but(mask=flags_on(lanes)), src), check(call.but(mask=lanes), src))


@pytest.mark.parametrize("target", ["trn1", "trn2"])
@pytest.mark.parametrize(("engine", "op"), some.FLOAT_ROUTES)
def test_an_infinity_or_nan_in_a_masked_lane_affects_nothing(engine, op, target):
    src, mask = random_values((100, 3), np.float32), flags_on(range(0, 100, 2))
    src[1::2] = [np.inf, -np.inf, np.nan]
    assert np.isfinite(check(Call("all_reduce", engine, op=op, mask=mask), src, target=target)).all()


def test_any_nonzero_flag_is_true():
    powers = 2.0 ** np.arange(5, dtype=np.float32)[:, None]
    assert check(Call("reduce", mask=np.float32([[-0.0], [1e-30], [0], [-np.inf], [0.5]])), powers) == 26
    assert check(Call("reduce", mask=np.int32([[256], [0], [-(2**31)], [65536], [0]])), powers) == 13


@nki.jit
def sum_of_loaded_lanes(src_hbm, mask_hbm, engine):
    src = nl.ndarray((128, src_hbm.shape[1]), dtype=src_hbm.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=src[0 : src_hbm.shape[0]], src=src_hbm)
    all_reduce(src, src, nl.add, mask=loaded(mask_hbm), engine=engine)
    return stored(src)


@pytest.mark.parametrize("engine", [nisa.engine.unknown, nisa.engine.tensor])
def test_masked_lanes_need_never_have_been_written(engine):
    assert (run(sum_of_loaded_lanes, np.ones((37, 2), np.float32), flags_on(range(37), 128), engine) == 37).all()


@nki.jit
def vote_with_masks_by_column(predicate_hbm, mask_hbm, vote):
    mask = loaded(mask_hbm)
    vote(mask, loaded(predicate_hbm), width=4, mask=mask)
    return stored(mask)


@pytest.mark.parametrize("vote", [vote_any, vote_all])
def test_one_column_of_votes_under_a_mask_for_each_column(vote):
    predicate, mask = random_bits((40, 1), np.uint8) > 127, random_bits((40, 2, 3), np.uint8, seed=1) > 127
    wanted = getattr(reference, vote.__name__)(predicate, width=4, mask=mask)
    assert wanted.any()
    assert not wanted.all()
    assert_same_bits(run(vote_with_masks_by_column, predicate, mask, vote), wanted)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("call", [CALLS[1], CALLS[3], CALLS[7].but(offset=1)], ids=repr)
def test_a_tile_of_several_pieces_and_one_more_column(call, wide):
    mask = random_bits((6, 4097 if wide else 1), np.uint8) > 100
    check(call.but(mask=mask), random_values((6, 4097), np.float32))


@settings(max_examples=30)
@given(st.data(), some.lane_counts, some.free_shapes, some.seeds, some.widths)
def test_masks_anywhere(data, lanes, free, seed, width):
    dtype = data.draw(st.sampled_from(FLOATS + INTEGERS))
    shape = data.draw(st.sampled_from([(lanes, 1), (lanes, *free)]))
    mask = (np.random.default_rng(seed).random(shape) < 0.6).astype(data.draw(st.sampled_from(DTYPES)))
    src = random_values((lanes, *free), dtype, seed)
    name = data.draw(st.sampled_from(["reduce", "all_reduce", "vote_any", "vote_all", "shuffle_xor"]))
    if name == "shuffle_xor":
        call, src = Call(name, offset=data.draw(st.integers(0, 127))), random_bits(src.shape, dtype, seed)
    elif name.startswith("vote"):
        call, src = Call(name, width=width), np.maximum(src, src.dtype.type(0))
    else:
        integer_routes = [("default", op) for op in ("add", "multiply", "maximum", "minimum", "bitwise_and")]
        engine, op = data.draw(st.sampled_from(some.FLOAT_ROUTES if dtype in FLOATS else integer_routes))
        call = Call(name, engine, op=op, width=width)
    some.check_anywhere(data, call.but(mask=mask), src)
