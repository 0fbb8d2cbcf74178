import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nkilib_ext import nisa, nki, nl, reference, stream_shuffle_broadcast
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import loaded, stored
from tests import strategies as some
from tests.harness import broadcast_from_hbm
from tests.running import (
    DTYPES,
    FLOATS,
    LANE_COUNTS,
    OWN,
    TARGETS,
    WHOLE,
    Place,
    assert_same_bits,
    bfloat16,
    check,
    check_in_place,
    key,
    needs_trn2_or_later,
    random_bits,
    random_values,
    run,
    run_on_loaded_lanes,
)


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("columns", [1, 3, 512])
def test_row_zero_reaches_every_lane(lanes, columns):
    call = Call("stream_shuffle_broadcast", partitions=lanes)
    for dtype in (np.float32, bfloat16, np.uint8):
        check(call, random_bits((1, columns), dtype))
    check(call, random_bits((1, columns), np.float32), Place(psum=True), WHOLE)
    check_in_place(call, random_bits((1, columns), np.int32))


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("call", [Call("stream_shuffle_broadcast"), Call("broadcast")], ids=lambda call: call.name)
def test_in_place_with_only_lane_zero_written(call, lanes):
    src = random_bits((lanes, 600), np.uint32)
    assert_same_bits(run_on_loaded_lanes(call, src, (0,)), np.repeat(src[:1], lanes, axis=0))


@nki.jit
def positional_from_views(x_hbm):
    x = loaded(x_hbm)
    dst = nl.ndarray((128, 2, 8), dtype=x.dtype, buffer=nl.sbuf)
    stream_shuffle_broadcast(x[:, 1, :], dst[:, 0, :])
    stream_shuffle_broadcast(x.ap([[24, 1], [3, 8]], offset=64 * 24), dst[:, 1, :])
    return stored(dst)


def test_src_comes_first_and_may_be_an_indexed_or_ap_view():
    x = random_bits((128, 3, 8), np.float32)
    row = np.stack([x[0, 1], x[64].ravel()[::3]])
    assert_same_bits(run(positional_from_views, x), np.broadcast_to(row, (128, 2, 8)))


@nki.jit
def add_bias_as_on_aws_page(activation_hbm, bias_hbm):
    result = nl.ndarray(activation_hbm.shape, dtype=activation_hbm.dtype, buffer=nl.shared_hbm)
    bias_sb = nl.ndarray((1, 512), dtype=nl.bfloat16, buffer=nl.sbuf)
    bias_sb[0, :] = nl.load(bias_hbm[0, :])
    bias_broadcast = nl.ndarray((128, 512), dtype=nl.bfloat16, buffer=nl.sbuf)
    stream_shuffle_broadcast(src=bias_sb, dst=bias_broadcast)
    activation_sb = nl.load(activation_hbm)
    nl.store(result, activation_sb + bias_broadcast)
    return result


@pytest.mark.embedded
def test_the_kernel_on_aws_page_works_as_written():
    x, bias = random_values((128, 512), bfloat16), random_values((1, 512), bfloat16, 1)
    assert_same_bits(run(add_bias_as_on_aws_page, x, bias), x + bias)


@pytest.mark.embedded
def test_its_lane_by_lane_alternative_is_refused():
    def kernel(bias_hbm):
        bias, tile = nl.load(bias_hbm), nl.ndarray((128, 512), dtype=nl.bfloat16)
        for lane in range(128):
            tile[lane, :] = bias[0, :]

    with pytest.raises(AssertionError, match=r"(?s)starts on lane 1,.*tile\[lane, :\] = .*nkilib_ext.copy_lanes"):
        run(kernel, np.zeros((1, 512), bfloat16))


def test_every_source_lane_in_place():
    src = random_bits((128, 300), np.float32)
    for lane in range(128):
        check(Call("broadcast", lane=lane), src, WHOLE, WHOLE, in_place=True)


@some.examples(200)
@given(st.data(), some.lane_counts, some.free_shapes, some.widths, st.sampled_from(["default", "tensor"]))
def test_any_lane_of_any_group_anywhere(data, lanes, free, width, engine):
    shortest = lanes if width is None else (lanes - 1) % width + 1
    partitions = data.draw(some.lane_counts) if width is None else None
    call = Call("broadcast", engine, lane=data.draw(st.integers(0, shortest - 1)), width=width, partitions=partitions)
    if engine == "tensor":
        src = random_values((lanes, *free), data.draw(st.sampled_from(DTYPES[:5])))
    else:
        src = random_bits((lanes, *free), data.draw(st.sampled_from(DTYPES)))
    some.check_anywhere(data, call, src)


def test_the_tensor_engine_reads_only_the_lane_that_it_broadcasts():
    src = random_values((128, 20), np.float32)
    for lane in (0, 77):
        got = run_on_loaded_lanes(Call("broadcast", "tensor", lane=lane), src, (lane,))
        assert_same_bits(got, np.repeat(src[[lane]], 128, axis=0))


@pytest.mark.parametrize("place", [OWN, Place(0, 1, 2), Place(0, psum=True)])
@pytest.mark.parametrize(
    ("src_shape", "lanes", "lane", "width"),
    [((1, 70), 128, 0, None), ((300, 2, 5), 45, 299, None), ((100, 9), 100, 3, 24), ((7,), 3, 0, None)],
)
def test_a_row_in_hbm(src_shape, lanes, lane, width, place):
    src = random_bits(src_shape, np.int32)
    wanted = reference.broadcast(np.atleast_2d(src), lane, width, lanes)
    parent, window = place.parent(np.zeros_like(wanted), 5), place.window(wanted.shape)
    got = run(broadcast_from_hbm, src, parent, window, lane, width)
    parent[key(window)] = wanted
    assert_same_bits(got, parent)


@pytest.mark.parametrize("size", LANE_COUNTS)
@pytest.mark.parametrize("lanes", [1, 33, 100, 128])
def test_a_column_becomes_every_row(size, lanes):
    for dtype in (np.uint32, bfloat16, np.int8):
        check(Call("broadcast_column", partitions=lanes), random_bits((size, 1), dtype))
    for target, dtype in zip(TARGETS, FLOATS[::-1], strict=True):
        check(Call("broadcast_column", "tensor", partitions=lanes), random_values((size, 1), dtype), target=target)


@some.examples(60)
@given(
    st.data(), some.lane_counts, some.lane_counts, st.sampled_from(["default", "tensor"]), st.sampled_from(DTYPES[:5])
)
def test_a_column_anywhere(data, size, lanes, engine, dtype):
    some.check_anywhere(data, Call("broadcast_column", engine, partitions=lanes), random_values((size, 1), dtype))


def test_transposing_a_column_keeps_infinities():
    needs_trn2_or_later()
    src = np.array([[1], [-np.inf], [np.inf]], np.float32)
    assert check(Call("broadcast_column", "tensor", partitions=2), src).tolist() == [[1, -np.inf, np.inf]] * 2


@nki.jit
def add_bias_to_a_tail(x_hbm, bias_hbm):
    rows = x_hbm.shape[0]
    x = nl.ndarray((128, x_hbm.shape[1]), dtype=x_hbm.dtype, buffer=nl.sbuf)
    bias = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=x[0:rows], src=x_hbm)
    stream_shuffle_broadcast(src=loaded(bias_hbm), dst=bias)
    nisa.tensor_tensor(dst=x, data1=x, data2=bias, op=nl.add)
    return stored(x[0:rows])


def test_a_tail_tile_may_compute_on_lanes_that_it_never_loaded():
    x, bias = random_values((45, 8), np.float32), random_values((1, 8), np.float32, 1)
    assert_same_bits(run(add_bias_to_a_tail, x, bias), x + bias)


@pytest.mark.parametrize("lanes", [40, 96, 100, 128])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_a_tile_so_wide_that_the_scalar_engine_takes_over_some_columns(lanes, dtype):
    row = random_bits((1, 4100), dtype)
    check_in_place(Call("stream_shuffle_broadcast", partitions=lanes), row)
    check(Call("broadcast", lane=lanes - 3), random_bits((lanes, 4100), dtype), WHOLE, WHOLE, in_place=True)
