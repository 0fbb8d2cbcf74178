"""Right values at the edge of the contract, where the obvious algorithm gives wrong ones."""

import numpy as np
import pytest

import nkilib_ext as nx
from nkilib_ext import SimulationWarning, nisa, nl, simulate
from nkilib_ext.catalog.calls import Call
from tests.running import TARGETS, assert_same_bits, bfloat16, check, random_bits, random_values


@pytest.mark.parametrize("engine", ["default", "tensor"])
@pytest.mark.parametrize("name", ["reduce", "all_reduce", "inclusive_scan", "exclusive_scan"])
@pytest.mark.parametrize(("width", "columns"), [(None, 1), (None, 300), (64, 3), (4, 70)])
def test_a_product_overflows_only_where_a_loop_down_the_lanes_does(name, engine, width, columns):
    src = np.full((128, columns), 5e20 if width == 4 else 5, np.float32)
    src[:: width or 128] = 0
    got = check(Call(name, engine, op="multiply", width=width), src)
    assert np.count_nonzero(got) == (len(src[:: width or 128]) * columns if name == "exclusive_scan" else 0)


@pytest.mark.parametrize("engine", ["default", "tensor"])
def test_a_product_starts_from_initial_and_follows_a_reverse_scan(engine):
    fives = np.full((128, 2), 5, np.float32)
    assert not check(Call("inclusive_scan", engine, op="multiply", initial=0.0), fives).any()
    fives[127] = 0
    assert not check(Call("inclusive_scan", engine, op="multiply", reverse=True), fives).any()


@pytest.mark.parametrize("target", TARGETS)
def test_an_infinity_in_a_lane_that_a_tuple_leaves_out_stays_out_of_a_matmul(target):
    src = np.ones((100, 1100), np.float32)
    src[3], src[70, 600] = np.inf, np.nan
    mask = tuple(lane for lane in range(100) if lane not in (3, 70))
    assert (check(Call("all_reduce", "tensor", mask=mask), src, target=target) == 98).all()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.int32, np.uint8])
def test_the_tensor_engine_permutes_every_bit(dtype, target):
    src, lanes = random_bits((128, 700), dtype), np.random.default_rng(0).integers(0, 128, 100)
    assert_same_bits(check(Call("permute", "tensor", lanes=tuple(lanes.tolist())), src, target=target), src[lanes])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_the_tensor_engine_sums_integers_exactly(dtype, target):
    src = random_bits((128, 1100), dtype)
    src[:, 0] = np.uint32(2**32 - 1).astype(dtype)  # the largest sum of each half
    got = check(Call("inclusive_scan", "tensor", initial=7), src, target=target)
    assert_same_bits(got, src.cumsum(axis=0, dtype=dtype) + dtype(7))


@pytest.mark.parametrize(("name", "op"), [("all_reduce", "maximum"), ("reduce", "minimum")])
def test_a_wide_extreme_on_the_tensor_engine_finds_every_lane(name, op):
    src, columns = random_values((128, 2048), np.float32), np.arange(2048)
    src[columns * 7 % 128, columns] = np.inf if op == "maximum" else -1e6 - columns
    assert (check(Call(name, "tensor", op=op), src) == src[columns * 7 % 128, columns]).all()


def test_swapped_arguments_of_the_broadcast_get_a_warning_that_names_the_order():
    def kernel(swap):
        tile, row = nl.zeros((100, 4), nl.float32), nl.zeros((1, 4), nl.float32)
        nx.stream_shuffle_broadcast(*((tile, row) if swap else (row, tile)))
        nx.stream_shuffle_broadcast(src=tile, dst=tile[0:1])  # in place, the order makes no difference
        out = nl.ndarray((1, 4), nl.float32, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=out, src=row)
        return out

    assert not simulate(kernel)(False).any()
    with pytest.warns(SimulationWarning, match=r"takes \(src, dst\), in that order") as caught:
        simulate(kernel)(True)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("lanes", "options"), [(100, {}), (128, {"width": 64}), (128, {"mask": (3, 77)}), (128, {"op": "multiply"})]
)
def test_a_wide_tile_is_folded_only_for_the_extreme_of_all_128_lanes(lanes, options):
    check(Call("all_reduce", "tensor", **{"op": "maximum", **options}), random_values((lanes, 2048), np.float32))
