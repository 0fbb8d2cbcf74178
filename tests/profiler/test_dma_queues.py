"""The queues that issue DMAs: what keeps its order in them, and how far they run ahead of the transfers."""

import pytest

from nkilib_ext import nisa
from tests.profiler.test_time import HANDOFF, LOAD, MOVING, STORE, hardware_dma, hbm, schedule, t

pytestmark = pytest.mark.embedded
ISSUE = 600


def load(tile):
    hardware_dma(tile, hbm(tile.shape))


def store(tile):
    hardware_dma(hbm(tile.shape), tile)


@pytest.mark.parametrize(("first", "start"), [(load, MOVING), (store, STORE + HANDOFF)])
def test_a_load_overwrites_a_tile_right_behind_another_load_but_waits_for_a_store_to_end(first, start):
    def kernel():
        tile = t(address=(0, 0))
        first(tile)
        load(tile)

    assert schedule(kernel).plain.starts == pytest.approx([0, start])


def test_a_dma_waits_for_the_busiest_of_its_engines():
    assert schedule(lambda: (load(t()[:8]), load(t()))[1]).plain.starts == pytest.approx([0, MOVING])


def test_a_queue_issues_only_eight_dmas_that_cannot_move_yet():
    """All but the last need the DMA engine that the first keeps for long. The last could start once it is issued."""

    def last_start(blocked):
        def kernel():
            load(t(shape=(128, 20_000))[:8])
            for _ in range(blocked):
                load(t()[:8])
            load(t()[8:16])

        return schedule(kernel).in_order.starts[-1]

    assert last_start(7) == pytest.approx(8 * ISSUE)
    assert last_start(8) == pytest.approx(8 * (6 + 80_000 / 23))


@pytest.mark.parametrize(("is_idle", "ns"), [(True, 550 + LOAD), (False, 125 + 512 / 1.2 + LOAD)])
def test_gpsimd_is_slow_to_start_on_descriptors_only_if_it_was_idle(is_idle, ns):
    def kernel():
        if not is_idle:
            nisa.iota(t(), [[1, 512]])
        nisa.dma_copy(t(), hbm(), dge_mode=nisa.dge_mode.swdge)

    assert schedule(kernel).in_order.total == pytest.approx(ns, abs=1)
