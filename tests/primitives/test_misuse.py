"""Misuse stops before the first instruction, and says who was called, what the rule is, and what was received."""

import numpy as np
import pytest

import nkilib_ext as nx
from nkilib_ext import nisa, nl

pytestmark = pytest.mark.embedded
TENSOR = nisa.engine.tensor


def t(lanes=128, *free, dtype=nl.float32, buffer=nl.sbuf):
    return nl.ndarray((lanes, *(free or (4,))), dtype, buffer)


def i(lanes=128, dtype=nl.int32):
    return t(lanes, dtype=dtype)


def path(dst, src):
    nisa.memset(dst, 0.0)


MISUSES = [
    ("sort", lambda: (t(), i(), t(), t(1)), "descending must be True or False"),
    ("inclusive_scan", lambda: (t(), t(), nl.add, None, t(1)), "reverse must be True or False"),
    ("exclusive_scan", lambda: (t(), t(), nl.add, None, np.ones(2)), "reverse must be True or False"),
    ("stream_shuffle_broadcast", lambda: (t(1, 3), t()), r"same free shape, got \(128, 4\) and \(1, 3\)"),
    ("stream_shuffle_broadcast", lambda: (t(1, 2, 2), t(128, 2, 2)), "must be 2-D.*Use broadcast"),
    ("stream_shuffle_broadcast", lambda: (i(1), t()), "src's dtype, int32, got float32"),
    ("stream_shuffle_broadcast", lambda: (t(1, buffer=nl.hbm), t()), "src must be in SBUF or PSUM.*dma_copy"),
    ("stream_shuffle_broadcast", lambda: (t()[5:6], t()), "got src on lane 5.*broadcast"),
    ("broadcast", lambda: (t(), t(8), 8), "lane must be from 0 to 7, got 8"),
    ("broadcast", lambda: (t(100), t(100), 4, 32), "every group must have, must be from 0 to 3, got 4"),
    ("broadcast", lambda: (t(), t(64), 0, 32), "src must have 128 lane"),
    ("broadcast", lambda: (t(), t(), 1.0), "must be an integer.*got 1.0"),
    ("broadcast", lambda: (i(), i(), 0, None, TENSOR), "floats only, got int32"),
    ("broadcast", lambda: (t(), t(), 0, None, nisa.engine.scalar), "engine must be.*scalar"),
    ("broadcast", lambda: (t(), np.zeros((1, 4))), "src must be a tile"),
    ("broadcast_column", lambda: (t(8, 5), t(4, 1)), r"got src \(4, 1\) and dst \(8, 5\)"),
    ("permute", lambda: (t(2), t(), (0,)), "each of dst's 2 lanes, got 1"),
    ("permute", lambda: (t(2), t(8), (0, 8)), "KEEP or one of src's 8 lanes, got 8"),
    ("permute", lambda: (t(2), t(8), (0, -1)), "got -1"),
    ("permute", lambda: (t(2), t(8), i(2)), "known at trace time"),
    ("permute", lambda: (t(2, 1, 1, 1, 4), t(2, 1, 1, 1, 4), (0, 1)), "2 to 4 axes"),
    ("shuffle_xor", lambda: (t(), t(), 128), "from 0 to 127, got 128"),
    ("shuffle_xor", lambda: (t(), t(), True), "got True"),
    ("shuffle_xor", lambda: (t(), t(), 1, 0xAAAAAAAA), "got the integer 2863311530.*lane_mask"),
    ("shuffle_xor", lambda: (t(), t(), 1, (True, False)), "each lane in mask must be an integer"),
    ("all_reduce", lambda: (t(4), t(4), nl.add, None, (1, 0, 1, 1)), "each lane once.*not a flag"),
    ("inclusive_scan", lambda: (t(), t(), nl.add, None, np.array(True)), "reverse must be True or False"),
    ("shuffle_xor", lambda: (t(64), t(), 1), r"dst must have 128 lane\(s\), as src has, got shape \(64, 4\)"),
    ("shuffle_up", lambda: (t(), t(), -1), "0 or more, got -1"),
    ("shuffle_down", lambda: (i(), i(), 1, None, 0.5), "an integer that int32 holds, got 0.5"),
    ("shuffle_down", lambda: (i(dtype=nl.uint8), i(dtype=nl.uint8), 1, None, 256), "uint8 holds, got 256"),
    ("rotate", lambda: (t(), t(), 1, 0), "width must be from 1 to 128, got 0"),
    ("flip", lambda: (t(), t(), 129), "got 129"),
    ("flip", lambda: (t()[32:80], t(48)), r"48 lane\(s\) must start on one of lanes \[0, 64\], got dst on lane 32"),
    ("copy_lanes", lambda: (t(), t(), 100, 0, 29), "dst_start.*from 0 to 99, got 100"),
    ("copy_lanes", lambda: (t(), t(8), 0, 0, 9), "count must be from 0 to 8, got 9"),
    ("lane_id", lambda: (i(dtype=nl.float8_e5m2),), "holds every lane number, got float8_e5m2"),
    ("reduce", lambda: (t(4), t(100), nl.add, 24), r"5 lane\(s\), one for each group"),
    ("reduce", lambda: (t(1), t(), nl.subtract), "op must be.*subtract"),
    ("reduce", lambda: (t(1), t(), np.add), "op must be nl.add.*ufunc"),
    ("reduce", lambda: (t(1), t(), nl.add, None, (-1,)), "0 or more, got -1"),
    ("all_reduce", lambda: (t(), t(), nl.bitwise_or), "needs integers, got float32"),
    ("all_reduce", lambda: (t(), i(), nl.add), "do not mix, got dst float32 and src int32"),
    ("all_reduce", lambda: (i(dtype=nl.int8), i(dtype=nl.int8), nl.add), "int32 or uint32 dst, got int8"),
    ("all_reduce", lambda: (i(), i(dtype=nl.int8), nl.maximum), "src's dtype, int8, for this op, got int32"),
    ("all_reduce", lambda: (i(), i(), nl.bitwise_or, None, None, TENSOR), "Tensor Engine, int32 can only be summed"),
    ("inclusive_scan", lambda: (t(), t(), nl.add, None, False, t(2)), "initial must have 1 lane"),
    ("exclusive_scan", lambda: (t(), t(), nl.add, None, False, i(1)), "initial must hold floats.*got int32"),
    ("exclusive_scan", lambda: (i(), i(), nl.add, None, False, 1.5), "got 1.5"),
    ("inclusive_scan", lambda: (i(), i(), nl.maximum, None, False, None, TENSOR), "int32 can only be summed"),
    ("inclusive_scan", lambda: (i(dtype=nl.float16), t(), nl.add, None, False, 65520), "float16 holds, got 65520"),
    ("shuffle_up", lambda: (*[i(dtype=nl.float8_e4m3fn)] * 2, 1, None, -np.inf), "float8_e4m3fn holds, got -inf"),
    ("argmax", lambda: (t(1), t(1), t()), "dst_lane must be int32 or uint32, got float32"),
    ("argmin", lambda: (t(2), i(2), t(), 64, (3,)), "got none in group 1"),
    ("topk", lambda: (t(9), i(9), t(8)), "at most src's 8, got 9"),
    ("topk", lambda: (t(2), i(3), t()), "dst_lane must have dst's shape"),
    ("vote_any", lambda: (t(), t(128, 2)), r"or \(128, 1\), got \(128, 2\)"),
    ("vote_all", lambda: (t(), t(), None, 3), "lane_mask"),
    ("ballot", lambda: (i(), t()), "must be uint32, got int32"),
    ("where", lambda: (t(), t(), i(), 0), "on_true must have dst's dtype"),
    ("where", lambda: (t(), t(), 0, t(1)), "on_false must have dst's shape"),
    ("where", lambda: (t(), t(), None, 0), "a tile or a number, got None"),
    ("branch", lambda: (t(), t(), t(), path, None), "if_false must be a function.*got None"),
    ("branch", lambda: (t(), t(), (1,), None, path), "if_true must be a function"),
    ("branch", lambda: (t(), t(), (1,), path, (1, 2)), r"if_false must be a function.*got \(1, 2\)"),
    ("flip", lambda: (t(128, 1).broadcast(1, 4), t()), "dst must not repeat its elements"),
    ("branch", lambda: (t(), t(), 0xFF, path, path), "lane_mask"),
    ("branch", lambda: (t(), (t(), "x"), t(), path, path), "tiles and numbers, got 'x'"),
]


@pytest.mark.parametrize(("name", "arguments", "message"), MISUSES)
def test_misuse_is_named_before_anything_is_written(name, arguments, message):
    def kernel():
        with pytest.raises(AssertionError, match=f"(?s)^{name}: .*{message}"):
            getattr(nx, name)(*arguments())

    assert nx.profile(kernel)()[1].to_dict()["instructions"] == []


@pytest.mark.parametrize("bits", [-1, 2**32, 1.0, (1, 2)])
def test_lane_mask_takes_32_bits(bits):
    with pytest.raises(AssertionError, match=r"^lane_mask: bits must be"):
        nx.lane_mask(bits)


def test_an_allocator_that_returns_the_wrong_tile_is_named():
    with pytest.raises(AssertionError, match="alloc must return a"):
        nx.simulate_kernel(lambda: nx.all_reduce(t(), t(), nl.add, alloc=lambda shape, dtype, buffer: t()))


def test_an_engine_in_the_place_of_alloc_is_named():
    """The fixed moves take ``alloc`` before ``engine``, unlike the other primitives."""
    with pytest.raises(AssertionError, match=r"alloc must be a function.*dma"):
        nx.simulate_kernel(lambda: nx.rotate(t(), t(), 45, None, nisa.engine.dma))
