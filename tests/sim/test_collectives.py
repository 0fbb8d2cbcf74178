"""Several chips: ``nki.multi_rank_simulate`` and the fixed-size collectives."""

import itertools
import threading

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nki, nl, profile, simulate
from tests.running import assert_same_bits

pytestmark = pytest.mark.embedded
collectives = nki.collectives
Group = collectives.ReplicaGroup


def on_ranks(kernel, arrays, *constants):
    inputs = [((array, *constants), {}) for array in arrays]
    return nki.multi_rank_simulate(kernel, world_size=len(arrays), per_rank_inputs=inputs)


def inputs(ranks):
    return np.random.default_rng(ranks).integers(-99, 99, (ranks, 12, 5)).astype(np.float32)


@nki.jit
def through(x, collective, shape, buffer, group):
    src, dst = nl.ndarray(x.shape, x.dtype, buffer), nl.ndarray(shape, x.dtype, buffer)
    result = nl.ndarray(shape, x.dtype, nl.shared_hbm)
    nisa.dma_copy(src, x)
    collective([src], [dst], group)
    nisa.dma_copy(result, dst)
    return result


# Each collective, and what it gives the i-th rank of a list whose sources are stacked in x.
CASES = {
    "sum": (lambda *a: collectives.all_reduce(*a, nl.add), lambda x, i: x.sum(axis=0)),
    "maximum": (lambda *a: collectives.all_reduce(*a, nl.maximum), lambda x, i: x.max(axis=0)),
    "gather": (lambda *a: collectives.all_gather(*a, 0), lambda x, i: np.vstack(x)),
    "scatter": (lambda *a: collectives.reduce_scatter(*a, 0, nl.minimum), lambda x, i: np.split(x.min(0), len(x))[i]),
    "all_to_all": (lambda *a: collectives.all_to_all(*a, 0), lambda x, i: np.vstack(np.split(x, len(x), 1)[i])),
    "columns": (lambda *a: collectives.all_gather(*a, 1), lambda x, i: np.hstack(x)),
}
PLACES = [(name, nl.private_hbm, 1) for name in CASES if name != "columns"]
PLACES += [(name, nl.shared_hbm, 2) for name in CASES if name != "columns"]
PLACES += [(name, nl.sbuf, cores) for name in CASES if name != "all_to_all" for cores in (1, 2)]


@pytest.mark.parametrize("lists", [[[0]], [[0, 1, 2]], [[0, 2], [3, 1]]], ids=str)
@pytest.mark.parametrize(("name", "buffer", "cores"), PLACES)
def test_a_collective_runs_within_each_list(name, buffer, cores, lists):
    collective, reference = CASES[name]
    x = inputs(sum(map(len, lists)))
    wanted = {rank: reference(x[each], i) for each in lists for i, rank in enumerate(each)}
    results = on_ranks(through[cores], x, collective, wanted[0].shape, buffer, Group(lists))
    for rank, result in enumerate(results):
        assert_same_bits(result, wanted[rank])


def test_a_permute_sends_each_source_to_its_target():
    def permute(srcs, dsts, pairs):
        collectives.collective_permute(srcs, dsts, pairs)

    results = on_ranks(through, inputs(3), permute, (12, 5), nl.private_hbm, [(0, 1), (1, 2), (2, 0)])
    assert_same_bits(np.stack(results), inputs(3)[[2, 0, 1]])
    with pytest.raises(SimulationError, match="exactly once is not modelled"):
        on_ranks(through, inputs(3), permute, (12, 5), nl.private_hbm, [(0, 1)])


def test_two_cores_may_each_fill_half_of_a_shared_source():
    def kernel(x):
        src, dst = (nl.ndarray(x.shape, x.dtype, nl.shared_hbm) for _ in range(2))
        half = nl.ds(6 * nl.program_id(0), 6)
        nisa.dma_copy(src[half], x[half])
        collectives.all_reduce([src], [dst], Group([[0, 1]]), nl.add)
        nl.store(dst[half], nl.negative(nl.load(dst[half])))
        return dst

    assert_same_bits(on_ranks(nki.jit(kernel)[2], inputs(2))[1], -inputs(2).sum(axis=0))


@pytest.mark.parametrize(
    ("op", "operand", "lists"),
    [("div", 2, [[0, 1], [2, 3]]), ("mod", 2, [[0, 2], [1, 3]]), ("bitwise_and", 0, [[0, 1, 2, 3]])],
)
def test_groups_by_partition(op, operand, lists):
    assert Group.from_partition_op(4, collectives.rg_partition_op[op], operand) == Group(lists)


@pytest.mark.parametrize(
    ("name", "shape", "buffer", "lists", "message"),
    [
        ("gather", (12, 5), nl.private_hbm, [[0, 1]], r"make dst \(24, 5\)"),
        ("columns", (12, 10), nl.private_hbm, [[0, 1]], "collective_dim is 1"),
        ("all_to_all", (12, 5), nl.sbuf, [[0, 1]], "not all in HBM"),
        ("sum", (12, 5), nl.private_hbm, [[0, 1, 2]], "world_size=3"),
        ("sum", (12, 5), nl.private_hbm, [[0]], "rank 1 is in no list"),
    ],
)
def test_a_bad_collective(name, shape, buffer, lists, message):
    with pytest.raises(SimulationError, match=message):
        on_ranks(through, inputs(2), CASES[name][0], shape, buffer, Group(lists))


def test_a_rank_that_stays_away_or_does_another_collective_is_named():
    def kernel(x, plans):
        src = nl.load(x)
        op = plans.pop()  # the ranks share this list, so each takes another entry
        if op is not None:
            collectives.all_reduce([src], [nl.ndarray(x.shape, x.dtype)], Group([[0, 1]]), op)

    with pytest.raises(SimulationError, match="core 0 of rank 0 waits for core 0 of rank 1, which has finished"):
        on_ranks(kernel, inputs(2), [None, nl.add])
    with pytest.raises(
        SimulationError, match=r"rank 1 has all_reduce by nl.maximum .* rank 0 has all_reduce by nl.add"
    ):
        on_ranks(kernel, inputs(2), [nl.maximum, nl.add])


@pytest.mark.parametrize(
    ("world_size", "per_rank", "message"),
    [
        (0, [], "world_size is 0"),
        (10**9, [], "from 1 to 1024"),
        (2, {0: ((1,), {}), 2: ((1,), {})}, "just the ranks 0 to 1"),
        (1, [(1,)], "not a tuple and a dict"),
        (2, [((1,), {}), ((), {"x": 2})], "rank 1 passes 2 as x, but rank 0 passes 1"),
        (2, [((np.ones(2, np.int8),), {}), ((np.ones(3, np.int8),), {})], r"a \(3,\) int8 array"),
    ],
)
def test_the_ranks_inputs_are_checked(world_size, per_rank, message):
    with pytest.raises(SimulationError, match=message):
        nki.multi_rank_simulate(lambda x: None, world_size=world_size, per_rank_inputs=per_rank)


def test_one_rank_needs_no_special_launch_and_is_priced():
    arguments = inputs(1)[0], CASES["sum"][0], (12, 5), nl.sbuf, Group([[0]])
    assert_same_bits(simulate(through)(*arguments), arguments[0])
    assert profile(through)(*arguments)[1].to_dict()["instructions"][1]["duration_ns"] > 0


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.private_hbm])
def test_a_ring_brings_every_ranks_data_and_says_whose_it_is(buffer):
    @nki.jit
    def gather(x, group):
        held = [nl.ndarray(x.shape, x.dtype, buffer) for _ in range(2)]
        result = nl.ndarray((2, 6, *x.shape), x.dtype, nl.shared_hbm)
        nl.store(result.reshape((12, x.size)), nl.zeros((12, x.size), x.dtype))
        for each in held:
            nisa.dma_copy(each, x)
        for step in range(3):
            for channel, each in enumerate(held):
                owner = collectives.collective_permute_implicit_current_processing_rank_id(step, group, channel)
                nisa.dma_copy(result[channel][owner], each)
            sent, held = held, [nl.ndarray(x.shape, x.dtype, buffer) for _ in range(2)]
            collectives.collective_permute_implicit([sent[:1], sent[1:]], [held[:1], held[1:]], group, [0, 1])
        return result

    x = inputs(6)
    for rank, got in enumerate(on_ranks(gather, x, Group([[4, 0, 2], [1, 3, 5]]))):
        in_my_list = np.arange(6) % 2 == rank % 2
        np.testing.assert_array_equal(got, [x * in_my_list[:, None, None]] * 2)


def test_a_ring_sends_the_reduction_of_two_sources():
    @nki.jit
    def kernel(x, group):
        mine, received = nl.load(x), nl.ndarray(x.shape, x.dtype)
        collectives.collective_permute_implicit_reduce([[mine]], [[nl.square(mine)]], [[received]], group, nl.add)
        nl.store(result := nl.ndarray(x.shape, x.dtype, nl.shared_hbm), received)
        return result

    x = inputs(3)
    np.testing.assert_array_equal(on_ranks(kernel, x, Group([[0, 1, 2]])), np.roll(x + x**2, 1, axis=0))


@pytest.mark.parametrize(("channels", "message"), [([1], "channel_ids is"), ([0, 1], "does not suit 2 channel")])
def test_a_ring_checks_its_channels(channels, message):
    with pytest.raises(SimulationError, match=message):
        simulate(lambda x: collectives.collective_permute_implicit([[x]], [[x]], Group([[0]]), channels))(inputs(1))


def test_a_thread_that_cannot_start_gives_the_cause(monkeypatch):
    start, threads, group = threading.Thread.start, threading.active_count(), nki.collectives.ReplicaGroup([range(5)])

    def start_only_two(thread):
        if threading.active_count() == threads + 2:
            raise RuntimeError("can't start new thread")
        start(thread)

    def kernel():
        nki.collectives.all_reduce([nl.zeros((1, 1), nl.float32)], [nl.ndarray((1, 1), nl.float32)], group, nl.add)

    monkeypatch.setattr(threading.Thread, "start", start_only_two)
    with pytest.raises(SimulationError, match=r"refused one after 2 \(can't start new thread\)"):
        nki.multi_rank_simulate(kernel, world_size=5, per_rank_inputs=[((), {})] * 5)
    assert threading.active_count() == threads


def test_ten_times_the_ranks_take_ten_times_the_python_calls():
    def calls(ranks):
        def kernel(group):
            src, dst = (nl.ndarray((ranks,), nl.float32, nl.private_hbm) for _ in range(2))
            nki.collectives.all_reduce([src], [dst], group, nl.add)
            nki.collectives.all_to_all([src], [dst], group, 0)
            nki.collectives.collective_permute([src], [dst], pairs)
            nki.collectives.collective_permute_implicit([[src]], [[dst]], group)

        counter, pairs = itertools.count(), [(rank, rank) for rank in range(ranks)]
        inputs = [((nki.collectives.ReplicaGroup([range(ranks)]),), {})] * ranks
        threading.setprofile(lambda *_: next(counter))
        try:
            nki.multi_rank_simulate(kernel, world_size=ranks, per_rank_inputs=inputs)
        finally:
            threading.setprofile(None)
        return next(counter) / (ranks - 1)  # rank 0 has no thread of its own

    assert calls(100) < 1.1 * calls(10)
