"""Matmuls on part of the array and on two rows a lane, and transposes of 8-bit elements."""

import ml_dtypes
import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, profile
from nkilib_ext.catalog.device import stored
from tests.sim.on_tiles import assert_close, new, rand, results, t

pytestmark = pytest.mark.embedded
DOUBLE_ROW = nisa.matmul_perf_mode.double_row


def test_each_tile_of_the_array_multiplies_its_own_lanes():
    def body(a, b):
        by_column, by_row = new(128, 5, buffer=nl.psum), new(32, 5, buffer=nl.psum)
        for start in (0, 64):
            half = nl.ds(start, 64)
            nisa.nc_matmul(by_column[half], a[:, half], b, tile_position=(0, start), tile_size=(128, 64))
            nisa.nc_matmul(by_row, a[half, :32], b[half], tile_position=(start, 0), tile_size=(64, 128))
        return by_column, by_row

    a, b = rand(128, 128), rand(128, 5)
    by_column, by_row = results(body, a, b, hostile=True)
    assert_close(by_column, a.T @ b, 1e-4)
    assert_close(by_row, a[:, :32].T @ b, 1e-4)


def test_the_result_belongs_on_the_lanes_of_its_tile():
    def body():
        dst = new(128, 4, buffer=nl.psum)[0:4]
        nisa.nc_matmul(dst, t(), t(), tile_position=(0, 64), tile_size=(128, 64))
        return [dst]

    with pytest.warns(SimulationWarning, match="tile_position puts it on 64"):
        assert_close(results(body)[0], np.zeros((4, 4)))
    with pytest.raises(SimulationError, match="starts on lane 0, but tile_position puts it on 64"):
        results(body, hostile=True)


@pytest.mark.parametrize("mode", [DOUBLE_ROW, "double_row"])
def test_double_row_contracts_over_lanes_and_rows(mode):
    def body(a, b):
        dst = new(128, 512, buffer=nl.psum)
        nisa.nc_matmul(dst, a, b, perf_mode=mode)
        return [dst]

    a, b = rand(96, 2, 128, dtype=ml_dtypes.float8_e4m3), rand(96, 2, 512, dtype=ml_dtypes.float8_e5m2)
    assert_close(results(body, a, b, target="trn2")[0], np.einsum("krm,krn->mn", a.astype(float), b.astype(float)))


def test_an_unwritten_element_of_either_row_spoils_its_lane_or_column():
    def body():
        a, b = new(8, 2, 3, dtype=nl.float8_e5m2), new(8, 2, 4, dtype=nl.float8_e5m2)
        for written in (a[:, 0], a[:, 1, :2], b[:, 0, 1:], b[:, 1]):
            nisa.memset(written, 1.0)
        dst = new(3, 4, buffer=nl.psum)
        nisa.nc_matmul(dst, a, b, perf_mode=DOUBLE_ROW)
        return [dst]

    assert results(body)[0].tolist() == [[None, 16, 16, 16]] * 2 + [[None] * 4]


def test_the_profiler_follows_a_used_column_back_into_both_rows():
    def kernel():
        a, b = t(32, 2, 32, dtype=nl.float8_e5m2), t(32, 2, 4, dtype=nl.float8_e5m2)
        nisa.tensor_scalar(b, b, nl.add, 1.0)
        dst = new(32, 4, buffer=nl.psum)
        nisa.nc_matmul(dst, a, b, perf_mode=DOUBLE_ROW)
        return stored(nl.copy(dst[:, 0]))

    added = next(each for each in profile(kernel)()[1].to_dict()["instructions"] if each["name"] == "tensor_scalar")
    assert added["lane_slots"]["useful"] == 32 * 2


def test_8_bit_elements_are_transposed_into_16_bit_places():
    def body(x):
        places = new(3, 40, 2, dtype=x.dtype, buffer=nl.psum)
        nisa.nc_transpose(places[:, :, 0], x)
        return [places.view(nl.uint16)]

    x = rand(40, 3, dtype=ml_dtypes.float8_e4m3)
    assert results(body, x, target="trn2")[0][:, :, 0].tolist() == x.view(np.uint8).T.tolist()
