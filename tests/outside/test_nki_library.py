"""AWS's library kernels, unchanged, on our simulator. Not all survive hostile mode, so it is off."""

import numpy as np
import pytest

from nkilib_ext import nki, nl, profile, reference, simulate, stream_shuffle_broadcast
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import issue, loaded, stored
from nkilib_ext.catalog.expectations import mismatch
from nkilib_ext.catalog.pricing import price, price_kernel
from tests.running import LANE_COUNTS, TARGETS, assert_same_bits, bfloat16, random_bits, random_values, trial_of

pytestmark = pytest.mark.embedded


def on_tiles(function, *arguments):
    def kernel(src_hbm, dst_hbm):
        dst = loaded(dst_hbm)
        function(loaded(src_hbm), dst, *arguments)
        return stored(dst)

    return kernel


@pytest.mark.parametrize("lanes", LANE_COUNTS)
@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.int32])
def test_our_broadcast_equals_theirs_byte_for_byte(library, lanes, dtype):
    theirs = library("utils.stream_shuffle_broadcast").stream_shuffle_broadcast
    for columns in (3, 512):
        src, dst = random_bits((1, columns), dtype), random_bits((lanes, columns), dtype, 1)
        got = simulate(on_tiles(theirs))(src, dst)
        assert_same_bits(got, np.repeat(src, lanes, axis=0))
        assert_same_bits(simulate(on_tiles(stream_shuffle_broadcast))(src, dst), got)


@pytest.mark.parametrize(("src_start", "dst_start", "count"), [(3, 37, 60), (0, 64, 64), (5, 9, 10), (32, 1, 96)])
def test_cross_partition_copy(library, src_start, dst_start, count):
    kernel = on_tiles(library("utils.cross_partition_copy").cross_partition_copy, src_start, dst_start, count, 16)
    src, dst = random_bits((128, 16), np.float32), random_bits((128, 16), np.float32, 1)
    assert_same_bits(simulate(kernel)(src, dst), reference.copy_lanes(src, dst_start, src_start, count, dst))


def test_cross_partition_copy_breaks_the_start_lane_rule_for_48_lanes_at_32(library):
    kernel = on_tiles(library("utils.cross_partition_copy").cross_partition_copy, 0, 32, 48, 4)
    with pytest.raises(AssertionError, match=r"(?s)starts on lane 32.*spans 48 lane.*cross_partition_copy.py"):
        simulate(kernel)(np.zeros((128, 4), np.float32), np.zeros((128, 4), np.float32))


def test_copy_lanes_is_several_times_as_fast_as_cross_partition_copy(library):
    kernel = on_tiles(library("utils.cross_partition_copy").cross_partition_copy, 3, 37, 60, 512)
    tile = np.zeros((128, 512), np.float32)
    theirs = price_kernel(nki.jit(kernel), (tile, tile.copy()), "trn2")
    ours = price(Call("copy_lanes", dst_start=37, src_start=3, count=60), tile.shape, "float32", "trn2")
    assert 4 * ours.in_order < theirs.in_order


@pytest.mark.parametrize("target", TARGETS)
def test_tp_broadcast(library, target):
    src, dst = random_values((100, 6), np.float32), np.zeros((48, 100), np.float32)
    got = simulate(on_tiles(library("utils.tp_broadcast").tp_broadcast, 4), target)(src, dst)
    assert_same_bits(got, np.tile(src[:, 4], (48, 1)))


@pytest.mark.parametrize("shape", [(130, 2500), (3, 7, 40)])
def test_cumsum(library, shape):
    x = random_values(shape, np.float32)
    np.testing.assert_allclose(simulate(library("cumsum.cumsum").cumsum)(x), x.astype(float).cumsum(-1), atol=1e-3)


@pytest.mark.parametrize("head", [64, 128])
@pytest.mark.parametrize(("contiguous", "in_sbuf"), [(True, False), (False, False), (False, True)])
@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.filterwarnings("ignore:.*tiles of different heights")  # it counts on the compiler to line them up
def test_rope(library, head, contiguous, in_sbuf, cores):
    x, angles = random_values((head, 2, 3, 8), np.float32), random_values((head // 2, 2, 8), np.float32, 1)
    kernel = library("embeddings.rope").RoPE[cores]
    got = simulate(kernel)(x, np.cos(angles), np.sin(angles), cores == 2, contiguous, in_sbuf)
    first, second = (slice(head // 2), slice(head // 2, None)) if contiguous else (slice(0, None, 2), slice(1, None, 2))
    wanted = (x[first] + 1j * x[second]) * np.exp(1j * angles[:, :, None])
    np.testing.assert_allclose(got[first] + 1j * got[second], wanted, atol=1e-5)


@pytest.mark.parametrize(
    "call",
    [Call("flip"), Call("shuffle_up", fill=1), Call("all_reduce", width=24), Call("inclusive_scan"), Call("argmax")]
    + [Call("topk", k=9), Call("ballot"), Call("where"), Call("branch"), Call("lane_id", width=3)],
    ids=lambda call: call.name,
)
def test_our_primitives_take_scratch_from_their_sbuf_manager(library, call):
    def kernel(key, *tensors):
        manager = library("utils.allocator").SbufManager(0, 128 * 1024)
        manager.open_scope()
        tiles = [manager.alloc_stack(tensor.shape, tensor.dtype) for tensor in tensors]
        manager.alloc_stack((128, 1), nl.uint8)  # leaves the stack off a word
        for tile, tensor in zip(tiles, tensors, strict=True):
            tile[...] = tensor
        outputs = issue(key, tiles, manager.alloc_stack)
        manager.close_scope()
        return tuple(map(stored, outputs))

    trial = trial_of(call, random_values((100, 300), bfloat16))
    assert mismatch(trial, simulate(kernel, hostile=True)(*trial.kernel_arguments())) is None
    assert profile(kernel)(*trial.kernel_arguments())[1].to_dict()["memory"]["sbuf"]["peak_bytes"] < 40 * 1024
