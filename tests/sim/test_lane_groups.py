"""GpSimd's gather and searches, against NumPy and the examples on AWS's pages."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, profile, simulate
from nkilib_ext.catalog.device import stored
from tests.running import bfloat16
from tests.sim.on_tiles import new, rand, results, t

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize(("run", "valid"), [(1, 48), (4, 48), (2, 19)])
def test_local_gather_reads_each_group_s_indices_column_by_column(run, valid):
    def body(src, index):
        dst = new(32, valid, run, dtype=nl.int32)
        nisa.local_gather(dst, src, index, run, valid)
        return [dst]

    random = np.random.default_rng(0)
    src, index = random.integers(2**31, size=(32, 10, run), dtype=np.int32), random.integers(10, size=(32, 3))
    (got,) = results(body, src, (index * run).astype(np.uint16))
    for lane in range(32):
        assert got[lane].tolist() == [
            src[lane, index[lane // 16 * 16 + j % 16, j // 16]].tolist() for j in range(valid)
        ]


def test_only_the_valid_indices_and_the_gathered_elements_need_to_be_written():
    def body(valid):
        src, index, dst = new(16, 4), new(16, 2, dtype=nl.uint16), new(16, valid)
        nisa.memset(src[:, 1], 7.0)
        nisa.memset(index[:, 0], 1)
        nisa.local_gather(dst, src, index, num_valid_indices=valid)
        return stored(dst)

    assert (simulate(body)(16) == 7).all()
    with pytest.raises(SimulationError, match=r"index .* is uninitialised at \[0, 1\]"):
        simulate(body)(17)


def test_a_gather_into_a_larger_tile_meets_a_known_issue():
    def body():
        dst = new(16, 20)
        nisa.local_gather(dst, t(16, 4), t(16, 1, dtype=nl.uint16), num_valid_indices=16)
        return [dst]

    with pytest.warns(SimulationWarning, match="ignore num_elem_per_idx"):
        assert results(body)[0][0].tolist() == [0] * 16 + [None] * 4


def top(rows, k, hostile=False, **options):
    """For each group, the values and the places that topk finds in its row. Then the whole tile of values."""
    groups, n = rows.shape
    src = np.full((16 * groups, n // 16 + 1), np.inf, bfloat16)  # what lies past n would win, were it read
    for group, j in np.ndindex(groups, n):
        src[16 * group + j % 16, j // 16] = rows[group, j]

    def body(src):
        values, places = new(16 * groups, k, dtype=nl.bfloat16), new(16 * groups, k, dtype=nl.uint32)
        nisa.topk(values, places, src, n, **options)
        return values, places

    tiles = results(body, src, hostile=hostile)
    assert (np.ma.getmaskarray(tiles[0]) == np.ma.getmaskarray(tiles[1])).all()
    found = [[[tile[16 * group + j % 16, j // 16] for j in range(k)] for group in range(groups)] for tile in tiles]
    return np.array(found[0]), np.array(found[1]), tiles[0]


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize(("n", "k"), [(42, 8), (8, 1), (100, 32), (37, 37)])
def test_topk_finds_the_largest_of_each_group_and_defines_nothing_else(n, k, hostile):
    rows = rand(3, n, dtype=bfloat16).astype(np.float32)
    for in_order in (True, False):
        values, places, tile = top(rows, k, hostile, sorted=in_order)
        assert (values if in_order else -np.sort(-values)).tolist() == (-np.sort(-rows))[:, :k].tolist()
        assert np.take_along_axis(rows, places.astype(int), axis=1).tolist() == values.tolist()
        assert all(len(set(each)) == k for each in places)
        assert tile.count() == 3 * k


def test_a_kernel_can_count_on_neither_order_nor_ties_and_nan_is_refused():
    ramp, level = np.arange(8.0)[None], np.ones((1, 8))
    assert top(ramp, 4)[0].tolist() not in ([[4, 5, 6, 7]], [[7, 6, 5, 4]])
    assert [top(level, 1, hostile)[1].item() for hostile in (False, True)] == [0, 7]
    ramp[0, 2] = np.nan
    with pytest.raises(SimulationError, match="holds NaN"):
        top(ramp, 1)


@pytest.mark.parametrize(("n", "defined"), [(16, 16), (17, 0)])
def test_an_unwritten_element_spoils_its_group_only_if_it_is_among_the_first_n(n, defined):
    def body():
        src, values = new(32, 2, dtype=nl.bfloat16), new(32, 16, dtype=nl.bfloat16)
        nisa.memset(src[:, 0], 1.0)
        nisa.memset(src[:16], 1.0)
        nisa.topk(values, new(32, 16, dtype=nl.uint32), src, n)
        return [values]

    (values,) = results(body)
    assert (values[:16].count(), values[16:].count()) == (16, defined)


def test_topk_is_priced_by_k_and_the_elements_of_one_lane():
    def duration(n, k):
        def kernel():
            nisa.topk(new(16, k, dtype=nl.bfloat16), new(16, k, dtype=nl.uint32), t(16, 512, dtype=nl.bfloat16), n)

        return profile(kernel, "trn2")()[1].to_dict()["instructions"][-1]["duration_ns"]

    assert duration(2000, 64) - duration(1000, 16) == pytest.approx((4 * 1000 / 16 + 48) / 1.2, rel=0.01)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_nonzero_with_count_touches_only_the_first_lane_of_each_group(dtype):
    def body(src):
        dst = new(33, 9, dtype=nl.int32)
        nisa.nonzero_with_count(dst, src, index_offset=16)
        return [dst]

    src = np.ones((33, 8), dtype)
    src[0], src[16] = [0, 1, 1, 0, 0, -3, 0, 0], 0
    (got,) = results(body, src)
    assert got[::16].tolist() == [[17, 18, 21, -1, -1, -1, -1, -1, 3], [-1] * 8 + [0], [*range(16, 24), 8]]
    assert got.count() == 3 * 9


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_sequence_bounds(dtype):
    def body(ids):
        dst = new(1, 2, 9, dtype=ids.dtype)
        nisa.sequence_bounds(dst, ids)
        return [dst]

    (got,) = results(body, np.array([[0, 1, 1, 2, 2, 2, 0, 3, 3]], dtype))
    assert got.tolist() == [[[9, 1, 1, 3, 3, 3, 9, 7, 7], [-1, 3, 3, 6, 6, 6, -1, 9, 9]]]
