"""``alloc=`` supplies all scratch, within the bounds that the docstrings state."""

import numpy as np
import pytest

from nkilib_ext import nl, profile
from nkilib_ext.catalog.calls import Call, call_primitive, issue
from nkilib_ext.catalog.pricing import blank_dst
from nkilib_ext.sim.machine.dtypes import SIZE, STORAGE
from nkilib_ext.sim.machine.launch import launch
from nkilib_ext.sim.machine.options import Options

pytestmark = pytest.mark.embedded
KIB = 1024
BOUNDS = {
    Call("broadcast", width=24): 16 * KIB,
    Call("broadcast", "tensor"): 16 * KIB,
    Call("flip"): 16 * KIB,
    Call("shuffle_up", fill=0): 16 * KIB + 4,
    Call("lane_id", width=3): 8,
    Call("where"): 18 * KIB,
    Call("ballot"): 32 * KIB,
    Call("vote_all"): 32 * KIB,
    Call("all_reduce", mask=(1, 2)): 32 * KIB,
    **{
        Call(name, engine, op, k=100, initial=1): 32 * KIB
        for engine in ("vector", "tensor")
        for name, op in [("all_reduce", "add"), ("reduce", "maximum"), ("exclusive_scan", "add"), ("topk", "add")]
    },
    Call("argmax", width=32): 32 * KIB,
    Call("argmax", "tensor", width=32): 32 * KIB,
}


def requests_of(call, shape, dtype=nl.float32, margin=0):
    """What the call asks its allocator for, and the engines that it uses."""
    requests = []

    def kernel():
        def tile(shape, dtype):
            return nl.ndarray((*shape[:-1], shape[-1] + margin), dtype)[..., : shape[-1]]

        def alloc(shape, dtype, buffer, /):
            requests.append((buffer, shape[1] * SIZE[dtype]))
            return real(shape, dtype, buffer)

        blank = blank_dst(call, np.zeros(shape, STORAGE[dtype]))
        operands = tile(blank.shape, blank.dtype.name), tile(blank.shape, nl.int32), tile(shape, dtype)
        real = nl.ndarray
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(nl, "ndarray", lambda *_, **__: pytest.fail("a primitive allocated for itself"))
            issue(call, *operands, alloc)

    return requests, set(profile(kernel)()[1].to_dict()["engines"])


@pytest.mark.parametrize(("call", "bound"), BOUNDS.items(), ids=lambda value: getattr(value, "name", None))
def test_scratch_is_bounded_and_asked_for_equally_often_at_any_width(call, bound):
    counts = set()
    for shape, margin in (((128, 2), 0), ((128, 4200), 0), ((128, 3, 1024), 1)):
        requests, engines = requests_of(call, shape, margin=margin)
        counts.add(len(requests))
        assert sum(size for buffer, size in requests if buffer == nl.sbuf) <= bound
        assert sum(size for buffer, size in requests if buffer == nl.psum) == 4 * KIB * (call.engine == "tensor")
        assert ("tensor" in engines) == (call.engine == "tensor")
        assert "dma" not in engines
    assert len(counts) == 1


@pytest.mark.parametrize("name", ["all_reduce", "topk", "broadcast_column"])
def test_the_tensor_engine_reads_only_rows_that_start_on_lane_zero(name):
    call, src = Call(name, "tensor", "maximum", width=4), np.zeros((20, 1), np.float32)
    trace = launch(call_primitive, (src, blank_dst(call, src), call), {}, Options(hostile=True, record=True))[1]
    operands = [each.inputs[0] for each in trace.instructions if each.engine == "tensor"]
    assert {(operand.start_lane, len(operand.shape)) for operand in operands} == {(0, 1)}


def test_top_k_of_words_is_bounded_too():
    assert sum(size for _, size in requests_of(Call("topk", k=2), (128, 3000), nl.int32)[0]) <= 32 * KIB


def test_branch_takes_a_tile_for_each_path_that_issues():
    assert requests_of(Call("branch", mask=(0,)), (128, 5000))[0] == [(nl.sbuf, 2 * 20000)]
    assert requests_of(Call("branch", mask=()), (128, 5000))[0] == [(nl.sbuf, 20000)]


@pytest.mark.parametrize(
    "call",
    [Call("stream_shuffle_broadcast"), Call("broadcast", lane=77), Call("shuffle_xor", offset=31)]
    + [Call("rotate", width=16), Call("copy_lanes", dst_start=37, src_start=3, count=60)],
    ids=lambda call: call.name,
)
def test_a_move_that_is_safe_in_place_is_not_staged(call):
    assert requests_of(call, (128, 512))[0] == []
