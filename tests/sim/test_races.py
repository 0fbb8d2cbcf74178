"""Races between two cores, and the barriers that prevent them."""

import tracemalloc

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nki, nl, simulate
from tests.running import assert_same_bits
from tests.sim.on_two_cores import BOTH, X, filled, on_two_cores, shared

pytestmark = pytest.mark.embedded


def swap_through_hbm(x, barrier):
    me, halfway, result = nl.program_id(0), shared(), shared()
    nl.store(halfway[me], nl.load(x[me]))  # the write
    barrier(halfway, result)
    nl.store(result[me], nl.load(halfway[1 - me]))  # the read
    return result


@pytest.mark.parametrize("module", [nki.lnc, nisa])
def test_after_a_barrier_each_core_sees_what_the_other_wrote(module):
    swapped = on_two_cores(swap_through_hbm, X, lambda tensor, _: module.core_barrier(tensor, BOTH), hostile=True)
    assert_same_bits(swapped, X[::-1])


def test_without_it_the_race_names_both_lines():
    with pytest.raises(
        SimulationError, match=r"(?s)race: core 1 writes .* that core 0 reads at (\S+):(\d+)\n.*# the write"
    ):
        on_two_cores(swap_through_hbm, X, lambda *_: None)


def test_a_barrier_on_another_tensor_is_a_warning_and_in_hostile_mode_an_error():
    def elsewhere(_, other):
        nki.lnc.core_barrier(other, BOTH)

    with pytest.warns(SimulationWarning, match="met between, but not on it"):
        assert_same_bits(on_two_cores(swap_through_hbm, X, elsewhere), X[::-1])
    with pytest.raises(SimulationError, match="race"):
        on_two_cores(swap_through_hbm, X, elsewhere, hostile=True)


def test_a_race_across_a_meeting_does_not_hide_one_without():
    def kernel():
        result = shared()
        nl.store(result[1], filled(nl.program_id(0)))
        for turn in BOTH:
            if nl.program_id(0) == turn:
                nl.store(result[0], filled(turn))
            nki.lnc.core_barrier(shared(), BOTH)
        return result

    with pytest.raises(SimulationError, match=r"race: .*\n.*\n.*result\[1\]"):
        on_two_cores(kernel)


def test_adding_one_in_place_on_both_cores_is_a_race_and_leaves_the_argument_alone():
    x = np.ones((4, 4), np.float32)
    with pytest.raises(SimulationError, match=r"race: core 1 reads bytes of the tensor 'x' .* that core 0 writes"):
        on_two_cores(lambda x: nl.store(x, nl.add(nl.load(x), 1.0)), x)
    assert (x == 1).all()


def run_steps(x, steps):
    """Each core's steps are a string. A digit stores that value in x[0], and u undefined zeros; r reads x[0] into an
    output, and d reads and discards it; | is a barrier on x, and / one on another tensor."""
    me, seen = nl.program_id(0), shared((2, 8, 4, 4))
    nl.store(seen[me], nl.zeros((8, 4, 4), nl.float32))
    for number, step in enumerate(steps[me]):
        if step == "r":
            nl.store(seen[me, number], nl.load(x[0]))
        elif step == "d":
            nl.load(x[0])
        elif step in "|/":
            nki.lnc.core_barrier(x if step == "|" else shared(), BOTH)
        else:
            nl.store(x[0], nl.ndarray((4, 4), nl.float32) if step == "u" else filled(step))
    return seen


@pytest.mark.parametrize(
    "steps",
    ["1 1", "1r 1r", "r r", "0 r", "r 0", "1| |r", "r| |1", "1|2 |", "1|| |2|r", "12r ", "12 12", "12 2", "2 12"],
)
def test_what_cannot_depend_on_the_order_of_the_cores_is_no_race(steps):
    steps = steps.split(" ")
    last = ([0] + [int(step) for step in max(steps, key=len) + "".join(steps) if step.isdigit()])[-1]
    x = np.zeros_like(X)
    on_two_cores(run_steps, x, steps)
    assert (x[0] == last).all()


@pytest.mark.parametrize(
    "steps",
    [
        "1 2",
        "0 1",
        "1 0",
        "1 r",
        "r 1",
        "12 21",
        "12 1",
        "12r 12",
        "12 2r",
        "2 1r2",
        "1| 2|",
        "1 r1",
        "|1 |r",
        "1|2 |r",
        "10 r",
        "r 10",
        "u 0",
        "r u0",
        "d|r d1|2",
    ],
)
def test_what_can_is_one(steps):
    with pytest.raises(SimulationError, match="race"):
        on_two_cores(run_steps, np.zeros_like(X), steps.split(" "))


@pytest.mark.parametrize("steps", ["1 d", "d 1", "12 d", "d|r 1|r", "1|3 2|"])
def test_a_race_whose_data_reaches_no_output_is_no_error(steps):
    x = np.zeros_like(X)
    on_two_cores(run_steps, x, steps.split(" "), hostile=True)
    assert (x[0] == max(int(step) for step in steps if step.isdigit())).all()


@pytest.mark.filterwarnings("ignore::nkilib_ext.SimulationWarning")
def test_a_race_across_a_barrier_on_an_output_does_not_hide_a_later_one():
    def kernel(x):
        me, result = nl.program_id(0), shared((4, 4))
        if me == 0:
            nl.store(x[0], filled(-1))
        nki.lnc.core_barrier(result, BOTH)
        if me == 1:
            nl.store(x[1], filled(-1))
            nl.load(x[0])  # only a warning, since the cores have met
        else:
            nl.store(result, nl.load(x[1]))  # this one
        return result

    with pytest.raises(SimulationError, match="# this one"):
        on_two_cores(kernel, X.copy())


@pytest.mark.parametrize("reader", BOTH)
def test_storing_zeros_in_an_unwritten_tensor_changes_it(reader):
    def kernel():
        halfway, result = shared((4, 4)), shared((4, 4))
        if nl.program_id(0) == reader:
            nl.store(result, nl.load(halfway))
        else:
            nl.store(halfway, filled(0))  # the bits that the simulator's unwritten memory has
        return result

    with pytest.raises(SimulationError, match="race: core 1"):
        on_two_cores(kernel)


def read_while_updated(cache, reader, use, load=nl.load, value=50.0):
    result = shared((4, 4))
    if nl.program_id(0) == reader:
        nl.store(result, use(load(cache)))
    else:
        nl.store(cache[3:4], nl.full((1, 4), value, nl.float32))  # the update
    return result


def column(*values, dtype=np.float32):
    return nl.load(nl.shared_constant(np.array(values, dtype)[:, None]))


def by_predicate(rows, last):
    kept = filled(0)
    nisa.tensor_copy_predicated(kept, rows, nl.load(nl.shared_constant(np.uint8([[1] * 4] * 3 + [[last] * 4]))))
    return kept


def by_weight(rows, last):
    weights = nl.load(nl.shared_constant(np.diag(np.float32([1, 1, 1, last]))))
    return nl.copy(nl.matmul(weights, rows, transpose_x=True))


def by_bias(rows, last):
    return nl.exp(nl.add(rows, column(0, 0, 0, 0 if last else -1e9)))


def gathered(cache):
    rows = filled(0)
    nisa.dma_copy(rows, cache.vector_select(0, column(2, -1, 0, 3, dtype=np.int32)), oob_mode=nisa.oob_mode.skip)
    return rows


@pytest.mark.parametrize("load", [nl.load, gathered])
@pytest.mark.parametrize("mask", [by_predicate, by_weight, by_bias])
@pytest.mark.parametrize("reader", BOTH)
def test_a_core_may_read_rows_that_the_other_writes_if_it_masks_them_away(reader, mask, load):
    cache, use = X[0].copy(), lambda rows: mask(rows, 0)
    result = on_two_cores(read_while_updated, cache, reader, use, load, hostile=True)
    assert_same_bits(result, simulate(read_while_updated)(X[0].copy(), 0, use, load))
    assert (cache[3] == 50).all()
    with pytest.raises(SimulationError, match=r"race: core 1 .* 'cache' .* core 0 .* at \S+test_races.py:\d+\n  at "):
        on_two_cores(read_while_updated, X[0].copy(), reader, lambda rows: mask(rows, 1), load)


@pytest.mark.parametrize("reader", BOTH)
def test_a_weight_of_zero_does_not_mask_an_old_infinity(reader):
    cache = X[0].copy()
    cache[3] = np.inf
    with pytest.raises(SimulationError, match="race"):
        on_two_cores(read_while_updated, cache, reader, lambda rows: by_weight(rows, 0))


def test_two_reads_of_a_race_need_not_agree():
    with pytest.raises(SimulationError, match="race"):
        on_two_cores(read_while_updated, X[0].copy(), 0, lambda x: nl.subtract(nl.load(x), nl.load(x)), lambda x: x)


def test_the_error_names_the_race_that_does_harm():
    def kernel(x):
        result = shared((4, 4))
        if nl.program_id(0) == 0:
            nl.store(x[0], filled(-1))
            nl.store(x[1], filled(-1))
        else:
            nl.load(x[0])
            nl.store(result, nl.load(x[1]))  # this one
            nl.load(x[0])
        return result

    with pytest.raises(SimulationError, match="# this one"):
        on_two_cores(kernel, X.copy())


def test_a_harmless_race_is_not_blamed_for_another_error():
    with pytest.raises(SimulationError, match="uninitialised data reaches"):
        on_two_cores(read_while_updated, X[0].copy(), 1, lambda rows: nl.ndarray(rows.shape, rows.dtype))


def test_a_barrier_takes_no_memory_in_proportion_to_its_tensor():
    def kernel():
        large, tile = shared((1024, 4, 1024)), filled(1)
        for step in range(4):
            nl.store(large[2 * step + nl.program_id(0), :, :4], tile)
            nki.lnc.core_barrier(large, BOTH)
            if (step, nl.program_id(0)) == (1, 0):
                tracemalloc.start()

    try:
        on_two_cores(kernel)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_races_are_found_byte_by_byte():
    def kernel(x, byte):
        if nl.program_id(0) == 0:
            nl.store(x[0:1, 0:1], nl.full((1, 1), 1.1, nl.float32))
        else:
            nl.store(x.view(nl.uint8)[0:1, byte : byte + 1], nl.full((1, 1), 7, nl.uint8))

    on_two_cores(kernel, np.zeros((2, 2), np.float32), 4)
    with pytest.raises(SimulationError, match="different values to the same bytes"):
        on_two_cores(kernel, np.zeros((2, 2), np.float32), 3)


def test_a_weight_of_zero_does_not_mask_a_row_that_was_unwritten_before_the_other_core_wrote_it():
    def kernel():
        cache = shared((4, 4))
        nl.store(cache.reshape((1, 16))[:, :13], nl.full((1, 13), 1.1, nl.float32))  # and the last row's first element
        return read_while_updated(cache, 1, lambda rows: by_weight(rows, 0), value=1.1)  # no byte of it is 0

    with pytest.raises(SimulationError, match="race: core 1 reads"):
        on_two_cores(kernel)
