"""The limits on time and on the profiler's record, which stop a Python loop that never ends."""

import time
import tracemalloc

import pytest

from nkilib_ext import SimulationError, nisa, nki, nl, profile, simulate
from nkilib_ext.sim.machine.run import current

pytestmark = pytest.mark.embedded


def memsets(count):
    for _ in range(count):
        nl.zeros((1, 1), nl.float32)


@pytest.fixture
def slow_instructions(monkeypatch):
    """Each instruction takes a second."""
    monkeypatch.setattr(time, "thread_time", lambda: 1000 + len(current().tiles))


@pytest.mark.usefixtures("slow_instructions")
@pytest.mark.parametrize("cores", [1, 2])
def test_a_chip_has_two_minutes(cores):
    simulate(nki.jit(memsets)[cores])(120 // cores)
    with pytest.raises(SimulationError, match=r"(?s)not ended after 120 s.*nl.zeros.*NKILIB_EXT_MAX_SECONDS"):
        simulate(nki.jit(memsets)[cores])(120 // cores + 32)


@pytest.mark.usefixtures("slow_instructions")
def test_allowing_more_instructions_allows_more_time_unless_that_is_set_too(monkeypatch):
    monkeypatch.setenv("NKILIB_EXT_MAX_INSTRUCTIONS", "20000000")
    simulate(memsets)(200)
    monkeypatch.setenv("NKILIB_EXT_MAX_SECONDS", "150")
    with pytest.raises(SimulationError, match="not ended after 150 s"):
        simulate(memsets)(200)


@pytest.mark.parametrize(
    "step",
    [
        lambda tile, zeros: nl.add(tile[:1, :1], tile[:1, :1]),
        lambda tile, zeros: nisa.tensor_copy_predicated(nl.copy(tile), tile, zeros),
        lambda tile, zeros: nisa.nc_n_gather(nl.copy(tile), tile, zeros),
    ],
)
def test_the_record_stops_near_its_limit_whatever_it_holds(step, monkeypatch):
    def kernel():
        tile, zeros = nl.zeros((128, 16), nl.float32), nl.zeros((128, 16), nl.uint32)
        try:
            for _ in range(10_000):
                step(tile, zeros)
        finally:
            taken.append(tracemalloc.get_traced_memory()[0])

    taken, limit = [], 1_000_000
    monkeypatch.setenv("NKILIB_EXT_MAX_TRACE_BYTES", str(limit))
    profile(memsets)(1)  # so that nothing is imported below
    tracemalloc.start()
    try:
        with pytest.raises(SimulationError, match="NKILIB_EXT_MAX_TRACE_BYTES"):
            profile(kernel)()
    finally:
        tracemalloc.stop()
    assert 0.5 * limit < taken[0] < 1.33 * limit
