"""``alloc=`` supplies all scratch, within the bounds that the docstrings state."""

import numpy as np
import pytest

from nkilib_ext import nl
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import call_and_store
from nkilib_ext.catalog.entries import case_of
from nkilib_ext.sim.machine.launching.launch import launch
from nkilib_ext.sim.machine.options import Options
from tests.blank_calls import scratch_requests
from tests.running import trial_of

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
        call.but(engine=engine): 32 * KIB
        for engine in ("default", "tensor")
        for call in [
            Call("all_reduce"),
            Call("reduce", op="maximum"),
            Call("exclusive_scan", initial=1),
            Call("topk", k=100),
        ]
    },
    Call("argmax", width=32): 32 * KIB,
    Call("argmax", "tensor", width=32): 32 * KIB,
}


def requests_of(call, shape, dtype=nl.float32, margin=0, limit=None):
    return scratch_requests(case_of(call, shape, dtype), margin, limit)


@pytest.mark.parametrize(("call", "bound"), BOUNDS.items(), ids=lambda value: getattr(value, "name", None))
def test_scratch_is_bounded_and_asked_for_equally_often_at_any_width(call, bound):
    counts = set()
    for shape, margin in (((128, 2), 0), ((128, 4200), 0), ((128, 3, 1024), 1)):
        requests, engines = requests_of(call, shape, margin=margin, limit=80)
        counts.add(len(requests))
        assert sum(size for buffer, size in requests if buffer == nl.sbuf) <= bound
        assert sum(size for buffer, size in requests if buffer == nl.psum) == 4 * KIB * (call.engine == "tensor")
        assert ("tensor" in engines) == (call.engine == "tensor")
        assert "dma" not in engines
    assert len(counts) == 1


@pytest.mark.parametrize(
    "call", [Call("all_reduce", op="maximum", width=4), Call("topk", k=1), Call("broadcast_column")], ids=repr
)
def test_the_tensor_engine_reads_only_rows_that_start_on_lane_zero(call):
    trial = trial_of(call.but(engine="tensor"), np.zeros((20, 1), np.float32))
    trace = launch(call_and_store, trial.kernel_arguments(), {}, Options(hostile=True, record=True))[1]
    operands = [each.inputs[0] for each in trace.instructions if each.engine == "tensor"]
    assert {(operand.start_lane, len(operand.shape)) for operand in operands} == {(0, 1)}


def test_top_k_of_words_is_bounded_too():
    assert sum(size for _, size in requests_of(Call("topk", k=2), (128, 3000), nl.int32)[0]) <= 32 * KIB


def test_branch_takes_a_tile_for_each_path_that_issues():
    assert requests_of(Call("branch", predicate=(0,)), (128, 5000))[0] == [(nl.sbuf, 2 * 20000)]
    assert requests_of(Call("branch", predicate=()), (128, 5000))[0] == [(nl.sbuf, 20000)]


@pytest.mark.parametrize(
    "call",
    [Call("stream_shuffle_broadcast"), Call("broadcast", lane=77), Call("shuffle_xor", offset=31)]
    + [Call("rotate", width=16), Call("copy_lanes", dst_start=37, src_start=3, count=60)],
    ids=lambda call: call.name,
)
def test_a_move_that_is_safe_in_place_is_not_staged(call):
    assert requests_of(call, (128, 512))[0] == []
