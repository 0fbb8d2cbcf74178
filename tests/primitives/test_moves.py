from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import KEEP, lane_mask
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.pricing import price
from tests import strategies as some
from tests.running import (
    DTYPES,
    INTEGERS,
    LANE_COUNTS,
    TARGETS,
    WHOLE,
    Place,
    a_share_of,
    assert_same_bits,
    bfloat16,
    check,
    check_in_place,
    random_bits,
    random_values,
    results_of,
    run_on_loaded_lanes,
)


def numbered(lanes, dtype=np.float32):
    return np.arange(lanes, dtype=dtype).reshape(-1, 1)


@pytest.mark.parametrize("lanes", LANE_COUNTS)
def test_every_xor_offset_in_place(lanes):
    src = random_bits((lanes, 3), np.float32)
    for offset in range(128) if lanes in (100, 128) else a_share_of(range(128), phase=lanes):
        check(Call("shuffle_xor", offset=offset), src, WHOLE, WHOLE, in_place=True)


@pytest.mark.parametrize("bits", [0, 0xAAAAAAAA, 0x0000FFFF, 0x80000001, 0xFFFFFFFF])
@pytest.mark.parametrize("offset", [1, 2, 31, 34, 64])
def test_xor_exchanges_only_where_both_lanes_take_part(bits, offset):
    check(Call("shuffle_xor", offset=offset, mask=lane_mask(bits)), random_bits((100, 2), np.int16))


def test_xor_by_hand():
    got = check(Call("shuffle_xor", offset=2, mask=(0, 1, 2, 4, 5, 200)), numbered(6))
    assert got.ravel().tolist() == [2, 1, 0, 3, 4, 5]


def test_lane_mask_repeats_its_bits_in_every_quadrant():
    assert lane_mask(0xAAAAAAAA) == tuple(range(1, 128, 2))
    assert lane_mask(0x80000001) == (0, 31, 32, 63, 64, 95, 96, 127)
    assert lane_mask(0) == ()


@pytest.mark.parametrize("lanes", [33, 100, 128])
@pytest.mark.parametrize(
    ("name", "parameter"), [("shuffle_up", "delta"), ("shuffle_down", "delta"), ("rotate", "shift")]
)
def test_every_shift_in_place(name, parameter, lanes):
    src = random_bits((lanes, 2), np.uint32)
    for amount in range(lanes + 2) if lanes == 128 else a_share_of(range(lanes + 2), phase=len(name)):
        check(Call(name, **{parameter: amount}), src, WHOLE, WHOLE, in_place=True)


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("width", [None, 1, 3, 8, 24, 32, 48, 64])
def test_moves_within_groups(lanes, width):
    src = random_bits((lanes, 2), bfloat16)
    check(Call("flip", width=width), src)
    check(Call("rotate", shift=-5, width=width), src)
    check(Call("shuffle_up", delta=2, width=width, fill=float("-inf")), src)
    check(Call("shuffle_down", delta=1, width=width), src)
    check(Call("lane_id", width=width), src)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, *INTEGERS])
def test_lane_id_fills_every_column(dtype):
    check(Call("lane_id", width=100), random_bits((128, 2, 3), dtype), WHOLE, Place(0, 1))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_fill_takes_both_ends_of_an_integer_range(dtype):
    for fill in (np.iinfo(dtype).min, np.iinfo(dtype).max):
        assert check(Call("shuffle_down", delta=3, fill=fill), random_bits((40, 70), dtype))[-1, -1] == fill


@pytest.mark.parametrize("count", [0, 1, 8, 32, 48, 60, 97])
def test_copy_lanes_between_any_starts(count):
    src = random_bits((128, 2), np.float32)
    starts = [start for start in (0, 3, 31, 32, 37, 48, 64, 96, 127) if start + count <= 128]
    for src_start in starts:
        for dst_start in starts:
            call = Call("copy_lanes", dst_start=dst_start, src_start=src_start, count=count)
            check(call, src, WHOLE, WHOLE, in_place=True)


def test_copy_lanes_between_tiles_of_different_sizes():
    check_in_place(
        Call("copy_lanes", partitions=20, dst_start=5, src_start=27, count=12), random_bits((50, 4), np.int8)
    )
    check_in_place(
        Call("copy_lanes", partitions=128, dst_start=37, src_start=3, count=60), random_bits((64, 4), bfloat16)
    )


@pytest.mark.parametrize("head", [64, 128])
def test_both_rotary_layouts_on_four_axes(head):
    src = random_bits((head, 2, 3, 40), bfloat16)
    check_in_place(Call("rotate", shift=head // 2), src)
    check_in_place(Call("shuffle_xor", offset=1), src)


def test_keep_leaves_a_lane_alone():
    lanes = (16, *[KEEP] * 31, 48, *[KEEP] * 31)
    got = check(Call("permute", lanes=lanes), numbered(64), WHOLE, WHOLE, in_place=True)
    assert got.ravel().tolist() == [16, *range(1, 32), 48, *range(33, 64)]


@pytest.mark.parametrize(("value", "dtype"), [(16777217, np.int32), (0xFFFFFFFF, np.uint32)])
def test_integers_beyond_float32_are_moved_whole(value, dtype):
    assert (check(Call("rotate", shift=37), np.full((128, 70), value, dtype)) == value).all()


def test_an_infinity_moves_without_spreading():
    src = np.array([[1], [-np.inf], [3], [4]], np.float32)
    assert check(Call("rotate"), src).ravel().tolist() == [4, 1, -np.inf, 3]


def test_numpy_integers_are_taken_as_lanes():
    order = tuple(np.random.default_rng(0).permutation(128))
    assert_same_bits(check(Call("permute", lanes=order), numbered(128, np.int32)).ravel(), np.array(order, np.int32))


@pytest.mark.parametrize(
    ("shape", "dtype", "margin"),
    [
        ((128, 9001), np.float32, 0),
        ((65, 70001), np.uint8, 1),
        ((40, 2, 33001), np.int8, 1),
        ((128, 33000), np.int32, 0),
    ],
)
def test_tiles_too_wide_for_one_instruction_or_for_scratch(shape, dtype, margin):
    place = Place(0, margin)
    check(Call("rotate", shift=33), random_bits(shape, dtype), place, place, in_place=True)


def test_a_psum_tile_too_wide_for_one_instruction():
    psum, src = Place(psum=True), random_bits((128, 6000), bfloat16)  # PSUM has room for one such tile
    check(Call("flip"), src, psum, WHOLE)
    check(Call("flip"), src, WHOLE, psum)
    check(Call("flip"), src, psum, psum, in_place=True)


@st.composite
def lane_lists(draw, src_lanes):
    """Random lists rarely merge, so most are a pattern that quadrants share, with a few lanes changed."""
    count, rng = draw(some.lane_counts), np.random.default_rng(draw(some.seeds))
    lanes = np.arange(count)
    kind = draw(st.sampled_from(["random", "shared", "straight", "periodic"]))
    if kind == "random":
        lanes = rng.integers(0, src_lanes, count)
    elif kind == "periodic":
        lanes = np.resize(rng.integers(0, src_lanes, rng.choice([32, 64])), count)
    else:
        places = rng.integers(0, 32, 32) if kind == "shared" else np.arange(32)
        lanes = ((lanes // 32 ^ rng.integers(4)) * 32 + places[lanes % 32]) % src_lanes
    for value in (KEEP, rng.integers(src_lanes)):
        lanes[rng.random(count) < draw(st.sampled_from([0, 0, 0.02, 0.5]))] = value
    return tuple(lanes.tolist())


@some.examples(400)
@given(st.data(), some.lane_counts, some.free_shapes, st.sampled_from(DTYPES))
def test_the_router_on_any_lane_list(data, lanes, free, dtype):
    some.check_anywhere(data, Call("permute", lanes=data.draw(lane_lists(lanes))), random_bits((lanes, *free), dtype))


@some.examples(100)
@given(st.data(), some.lane_counts, some.free_shapes, some.widths, st.sampled_from(DTYPES), st.integers(0, 130))
def test_shifts_anywhere(data, lanes, free, width, dtype, delta):
    name, fill = data.draw(st.sampled_from(["shuffle_up", "shuffle_down"])), data.draw(st.sampled_from([None, 0, 7]))
    some.check_anywhere(data, Call(name, delta=delta, width=width, fill=fill), random_bits((lanes, *free), dtype))


@some.examples(150)
@given(st.data(), some.lane_counts, some.free_shapes, some.widths, st.sampled_from(DTYPES), st.integers(0, 130))
def test_shifts_by_dma_anywhere(data, lanes, free, width, dtype, amount):
    fill = data.draw(st.sampled_from([None, 7]))
    shifts = [Call(name, "dma", delta=amount, fill=fill) for name in ("shuffle_up", "shuffle_down")]
    call = data.draw(st.sampled_from([*shifts, Call("rotate", "dma", shift=amount)]))
    some.check_anywhere(data, call.but(width=width), random_bits((lanes, *free), dtype))


@some.examples(150)
@given(st.data(), some.lane_counts, some.lane_counts, some.free_shapes, st.sampled_from(DTYPES))
def test_copy_lanes_by_dma_anywhere(data, lanes, partitions, free, dtype):
    count = data.draw(st.integers(0, min(lanes, partitions)))
    dst_start, src_start = (data.draw(st.integers(0, size - count)) for size in (partitions, lanes))
    call = Call("copy_lanes", "dma", partitions=partitions, dst_start=dst_start, src_start=src_start, count=count)
    some.check_anywhere(data, call, random_bits((lanes, *free), dtype))


def test_ranges_that_overlap_only_at_some_offsets_of_the_tiles():
    call = Call("copy_lanes", "dma", partitions=20, dst_start=5, src_start=36, count=12)
    check_in_place(call, random_bits((50, 4), np.int8))


@pytest.mark.parametrize("call", [Call("rotate", shift=45), Call("copy_lanes", dst_start=37, src_start=3, count=60)])
def test_a_move_by_dma_in_place_and_in_several_pieces(call):
    check(call.but(engine="dma"), random_bits((128, 5001), np.float32), WHOLE, WHOLE, in_place=True)


@pytest.mark.embedded
@pytest.mark.parametrize(("dst_start", "names"), [(63, ["dma_copy"]), (62, ["tensor_copy", "dma_copy"])])
def test_a_dma_goes_through_scratch_only_if_its_ranges_can_meet(dst_start, names):
    call = Call("copy_lanes", "dma", dst_start=dst_start, src_start=3, count=60)
    assert [each.name for each in price(call, (128, 512), "float32").instructions] == names


@pytest.mark.parametrize("engine", ["default", "dma"])
def test_a_move_reads_nothing_into_its_result_from_lanes_that_were_never_written(engine):
    src = random_bits((128, 9), np.float32)
    call = Call("shuffle_down", engine, delta=127, fill=0)
    got = run_on_loaded_lanes(call, src, (127,))
    assert_same_bits(got, np.concatenate([src[127:], np.zeros_like(src[1:])]))


@some.examples(150)
@given(st.data(), some.lane_counts, some.free_shapes, st.sampled_from(DTYPES[:5]))
def test_permute_by_matmul_on_any_lane_list(data, lanes, free, dtype):
    call = Call("permute", "tensor", lanes=data.draw(lane_lists(lanes)))
    some.check_anywhere(data, call, random_values((lanes, *free), dtype))


@pytest.mark.parametrize("target", TARGETS)
def test_an_infinity_in_the_matmul_spares_other_columns_and_kept_lanes(target):
    lanes = np.array([KEEP if lane % 3 == 0 else 127 - lane for lane in range(128)])
    src = random_values((128, 1100), np.float32)
    src[9, 600] = np.inf
    call = Call("permute", "tensor", lanes=tuple(lanes.tolist()))
    (got,), _ = results_of(call, src, WHOLE, WHOLE, in_place=True, target=target)
    wanted = src[np.where(lanes == KEEP, np.arange(128), lanes)]
    assert_same_bits(np.delete(got, 600, axis=1), np.delete(wanted, 600, axis=1))
    assert_same_bits(got[::3], src[::3])


@pytest.mark.embedded
@pytest.mark.parametrize("call", [Call("broadcast"), Call("rotate", shift=64), Call("permute")], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_the_scalar_engines_help_never_slows_a_move(call, dtype):
    for columns in (1, 200, 513, 2048, 2049):
        shared, alone = (price(each, (128, columns), dtype).in_order for each in (call, call.but(engine="vector")))
        assert shared <= alone, columns


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("call", "columns", "counts"),
    [
        (Call("flip"), 4096, {"nc_stream_shuffle": 1, "tensor_copy": 4}),
        (Call("shuffle_xor", offset=101), 4096, {"nc_stream_shuffle": 1, "tensor_copy": 4}),
        (Call("rotate", "dma", width=64), 4096, {"tensor_copy": 2, "dma_copy": 8}),
        (Call("copy_lanes", "dma", dst_start=37, src_start=3, count=60), 4096, {"tensor_copy": 4, "dma_copy": 4}),
        (
            Call("permute", "tensor"),
            1024,
            {"iota": 1, "memset": 32, "tensor_scalar": 5, "nc_matmul": 4, "tensor_copy": 8},
        ),
    ],
)
def test_a_move_issues_what_its_docstring_says(call, columns, counts):
    assert Counter(each.name for each in price(call, (128, columns), "float32").instructions) == counts
