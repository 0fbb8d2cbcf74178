"""No wait between instructions is missed, and there are no more than the trace needs."""

import numpy as np
import pytest

from nkilib_ext import nisa, nl
from nkilib_ext.chips import TRN2
from nkilib_ext.profiler.model.dependencies import find_dependencies
from nkilib_ext.profiler.model.whole_tiles import cautious_waits
from nkilib_ext.profiler.schedule import Schedule
from tests.profiler.test_time import HANDOFF, hbm, schedule, t, trace

pytestmark = pytest.mark.embedded


def test_writes_that_interleave_are_both_waited_for():
    def kernel():
        tile = t()
        nisa.activation(tile[:, ::2], nl.exp, t()[:, :256])
        nisa.tensor_copy(tile[:, 1::2], t()[:, :256])
        nl.store(hbm(), tile)

    timeline = schedule(kernel).plain
    assert timeline.starts[2] > max(timeline.results[:2])


def columns_between_whole_reads(count):
    tile = t(shape=(1, count))
    for column in range(count):
        nisa.memset(tile[:, column : column + 1], 0.0)
        nisa.tensor_reduce(t(shape=(1, 1)), nl.add, tile, 1)


def whole_reads_then_columns(count):
    tile = nl.zeros((1, count), nl.float32)
    for _ in range(count):
        nisa.tensor_reduce(t(shape=(1, 1)), nl.add, tile, 1)
    for column in range(count):
        nisa.memset(tile[:, column : column + 1], 0.0)


def columns_in_hbm(count):
    matrix, tile = hbm((2, count)), t(shape=(2, count))
    for column in range(count):
        nl.store(matrix[:, column : column + 1], tile[:, :1])
        nisa.dma_copy(tile, matrix)


@pytest.mark.parametrize("kernel", [columns_between_whole_reads, whole_reads_then_columns, columns_in_hbm])
def test_the_waits_grow_no_faster_than_the_trace(kernel):
    def waits(count):
        events = trace(kernel, count)
        return sum(map(len, cautious_waits(find_dependencies(events, TRN2), events).waits))

    assert waits(600) < 2.6 * waits(300)


@pytest.mark.parametrize("seed", range(2))
def test_no_instruction_passes_one_that_touches_its_bytes(seed):
    """Against a comparison of every pair, on a trace splintered enough for its histories to be summarised."""
    rng = np.random.default_rng(seed)

    def view(tiles, lanes, width):
        lane, column = rng.choice(range(0, 128, lanes)), rng.integers(200 - width + 1)
        return tiles[rng.integers(2)][lane : lane + lanes, column : column + width]

    def kernel():
        tiles = [t(shape=(128, 200), address=(0, 800 * place)) for place in range(2)]
        for _ in range(250):
            lanes, width = rng.choice([32, 64, 128]), rng.choice([1, 1, 1, 3, 150])
            engine = rng.choice([nisa.engine.vector, nisa.engine.scalar, nisa.engine.gpsimd])
            pair = view(tiles, lanes, width), t(shape=(lanes, width))
            nisa.tensor_copy(*pair[:: 1 if rng.random() < 0.3 else -1], engine=engine)

    def overlap(a, b):
        lanes = a.start_lane < b.start_lane + b.lanes and b.start_lane < a.start_lane + a.lanes
        columns = a.start_byte < b.start_byte + 4 * b.elements and b.start_byte < a.start_byte + 4 * a.elements
        return a.allocation is b.allocation and lanes and columns

    events = trace(kernel)
    times = Schedule(events, TRN2)
    pairs = [
        (earlier, later)
        for later, second in enumerate(events)
        for earlier, first in enumerate(events[:later])
        if overlap(*first.outputs, *second.inputs)
        or overlap(*first.inputs, *second.outputs)
        or overlap(*first.outputs, *second.outputs)
    ]
    assert len(pairs) > 200
    for timeline in (times.plain, times.in_order, times.cautious):
        assert all(timeline.ends[earlier] <= timeline.starts[later] for earlier, later in pairs)


def test_reading_part_of_a_splintered_tile_while_writing_it_all_is_no_wait_for_oneself():
    def kernel():
        tile = t(shape=(128, 100))
        for column in range(100):
            nisa.memset(tile[:, column : column + 1], 1.0)
        nisa.tensor_copy(t()[:, :1], tile[:, 1:2])
        nisa.activation(tile, nl.square, t(shape=tile.shape), bias=tile[:, :1])

    times = schedule(kernel)
    for timeline in (times.plain, times.in_order):
        assert timeline.starts[101] == pytest.approx(max(timeline.results[:101]) + HANDOFF)
