"""Two cores: exchanges, deadlocks, branches, and what becomes of the other core when one fails."""

import threading
import traceback

import pytest

from nkilib_ext import SimulationError, nisa, nki, nl, profile, simulate
from tests.running import assert_same_bits
from tests.sim.on_two_cores import BOTH, X, filled, on_two_cores, shared

pytestmark = pytest.mark.embedded


def exchanged(x, exchange):
    me, result, received = nl.program_id(0), shared(), nl.ndarray((4, 4), nl.float32)
    sent = nl.load(x[me])
    exchange(sent, received, 1 - me)
    nisa.memset(sent, -1.0)  # which must not reach the other core
    nl.store(result[me], received)
    return result


@pytest.mark.parametrize(
    ("exchange", "wanted"),
    [
        (lambda src, dst, other: nki.lnc.sendrecv(src, dst, other, other), X[::-1]),
        (lambda src, dst, other: nki.lnc.sendrecv(src, dst, 1 - other, 1 - other), X),
        (lambda src, dst, other: nisa.sendrecv(src, dst, other, other, other, nisa.dma_engine.gpsimd_dma), X[::-1]),
        (lambda src, dst, other: nki.lnc.sendrecv_compute(src, dst, other, other, nl.add), X + X[::-1]),
        (lambda src, dst, other: nisa.sendrecv_compute(src, dst, other, other, nl.minimum), X[[0, 0]]),
    ],
)
def test_an_exchange(exchange, wanted):
    assert_same_bits(on_two_cores(exchanged, X, exchange), wanted)


@pytest.mark.parametrize(
    ("exchange", "message"),
    [
        (lambda src, dst, other: nki.lnc.sendrecv(src[: 2 + other], dst[: 2 + other], other, other), "matching call"),
        (lambda src, dst, other: nki.lnc.sendrecv(src, dst, 0, 0), "deadlock: core 1 receives from core 0"),
        (lambda src, dst, other: nki.lnc.sendrecv(src, dst, 2, other), "send_to_rank is 2"),
        (lambda src, dst, other: nki.lnc.sendrecv(src, dst, other, other, priority=0), "from Trn3 on"),
        (lambda src, dst, other: nki.lnc.sendrecv_compute(src, dst, other, other, nl.multiply), "nl.multiply"),
        (lambda src, dst, other: nki.lnc.sendrecv(dst if other else src, dst, other, other), "uninitialised data"),
        (lambda src, dst, other: nki.lnc.core_barrier(shared(), (1, 2)), r"cores is \(1, 2\)"),
    ],
)
def test_a_bad_exchange(exchange, message):
    with pytest.raises(SimulationError, match=message):
        on_two_cores(exchanged, X, exchange)


def test_gpsimds_dma_takes_256_elements():
    def kernel(count):
        tile, other = nl.zeros((1, count), nl.int8), 1 - nl.program_id(0)
        nki.lnc.sendrecv(tile, nl.ndarray(tile.shape, tile.dtype), other, other, nisa.dma_engine.gpsimd_dma)

    on_two_cores(kernel, 256)
    with pytest.raises(SimulationError, match="256 elements"):
        on_two_cores(kernel, 257)


@pytest.mark.parametrize("waiting", [0, 1])
def test_waiting_for_a_core_that_has_finished_is_a_deadlock(waiting):
    def kernel(x):
        if nl.program_id(0) == waiting:
            nki.lnc.core_barrier(x, BOTH)

    with pytest.raises(SimulationError, match=f"core {waiting} waits for core {1 - waiting}, which has finished"):
        on_two_cores(kernel, X)


def test_waiting_for_a_core_that_waits_elsewhere_names_both_places():
    def kernel(x):
        if nl.program_id(0) == 0:
            nki.lnc.core_barrier(x, BOTH)
        else:
            nki.lnc.sendrecv(filled(1), filled(2), 0, 0)

    with pytest.raises(SimulationError, match=r"(?s)core 0, which waits in core_barrier at \S+:\d+\n.*lnc.sendrecv"):
        on_two_cores(kernel, X)


def test_a_barrier_needs_two_cores_and_a_chip_that_pairs_them():
    with pytest.raises(SimulationError, match="launched on one core"):
        simulate(lambda x: nki.lnc.core_barrier(x, BOTH))(X)
    with pytest.raises(SimulationError, match="from Trn2 on"):
        on_two_cores(lambda x: nki.lnc.core_barrier(x, BOTH), X, target="trn1")


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_in_one_core_stops_the_other_and_keeps_its_own_traceback(failing):
    log, threads = [], threading.active_count()

    def kernel(x):
        try:
            nki.lnc.core_barrier(x, BOTH)
            if nl.program_id(0) == failing:
                raise KeyError("on purpose")
            nki.lnc.core_barrier(x, BOTH)
            log.append("went on")
        finally:
            log.append(nl.program_id(0))

    with pytest.raises(KeyError) as caught:
        on_two_cores(kernel, X)
    assert traceback.extract_tb(caught.tb)[-1].line == 'raise KeyError("on purpose")'
    assert (log, threading.active_count()) == ([failing, 1 - failing], threads)


def test_the_cores_always_take_the_same_turns():
    def kernel(x):
        for step in range(3):
            order.append((nl.program_id(0), step))
            nki.lnc.core_barrier(x, BOTH)

    for _ in range(5):
        order = []
        on_two_cores(kernel, X)
        assert order == [(0, 0), (1, 0), (1, 1), (0, 1), (0, 2), (1, 2)]


def test_in_the_profile_a_core_waits_for_its_slower_partner():
    def kernel(x, slow):
        me, result = nl.program_id(0), shared()
        tile, received = nl.load(x[me]), filled(0)
        for _ in range(50 * (me == slow)):
            tile = nl.add(tile, 1.0)
        nki.lnc.sendrecv(tile, received, 1 - me, 1 - me)
        nl.store(result[me], received)
        return result

    for slow in (0, 1):
        rows = profile(nki.jit(kernel)[2])(X, slow)[1].to_dict()["instructions"]
        last_sum = max(row["start_ns"] for row in rows if row["op"] == "add")
        assert [row for row in rows if row["program"] != slow][-1]["start_ns"] > last_sum


def scalar(value):
    return nisa.scalar_load(nl.full((1, 1), value, nl.int32))


def nothing(*_):
    pass


def older_counted_loop(count):
    for _ in nl.dynamic_range(scalar(count)):
        pass


def older_while_loop(count):
    left, register = nl.full((1, 1), count, nl.int32), nisa.register_alloc(count)
    while register:
        nisa.tensor_scalar(left, left, nl.subtract, 1.0)
        nisa.register_load(register, left)


@pytest.mark.parametrize(
    "control",
    [
        lambda count: nl.if_else(scalar(count) - 1, nothing),
        lambda count: nl.fori_loop(0, scalar(count), nothing),
        lambda count: nl.fori_loop(0, count, nothing),
        lambda count: nl.fori_loop(0, 2, lambda i: nl.if_else(i < count, nothing)),
        lambda count: nl.while_loop(scalar(count), lambda left: left - 1),
        older_counted_loop,
        older_while_loop,
    ],
)
def test_both_cores_must_take_the_same_run_time_branches(control):
    on_two_cores(lambda: control(2))
    with pytest.raises(SimulationError, match=r"core 1 .*, but core 0 .* at \S+test_cores.py:\d+\n  at \S+test_cores"):
        on_two_cores(lambda: control(1 + nl.program_id(0)))
    for alone in BOTH:
        with pytest.raises(SimulationError, match=f"core {1 - alone} has no such loop or branch"):
            on_two_cores(lambda alone: control(1) if nl.program_id(0) == alone else None, alone)


def test_the_cores_may_differ_in_all_that_leaves_the_branches_alike():
    def kernel(x):
        me, result = nl.program_id(0), shared((4, 4, 4))
        nl.fori_loop(0, 1 + me, nothing, unroll=True)
        nl.if_else(me, nothing)
        nl.if_else(scalar(1 + me), lambda: nki.lnc.core_barrier(x, BOTH))
        nl.fori_loop(2 * me, 2 * me + 2, lambda i: nl.store(result[i], nl.load(x[me])))
        return result

    assert_same_bits(on_two_cores(kernel, X, hostile=True), X[[0, 0, 1, 1]])
