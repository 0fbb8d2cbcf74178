"""Results and verdicts that others have published from real devices, or that NKI 0.8's pages give."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, simulate
from nkilib_ext.catalog.device import stored
from tests.sim.on_tiles import new, results, t

pytestmark = pytest.mark.embedded


def floats(*values):
    return np.array([values], np.float32)


@pytest.mark.parametrize("target", ["trn1", "trn2"])
def test_a_matmul_adds_onto_zeros_in_psum_with_a_warning(target):
    def body(x):
        sums = t(1, 1, buffer=nl.psum)
        for _ in range(2):
            nisa.nc_matmul(sums, x, x, accumulate=True)
        return [sums]

    with pytest.warns(SimulationWarning, match="zeros that no matmul wrote"):
        assert results(body, floats(3), target=target)[0].item() == 18
    with pytest.raises(SimulationError, match="zeros that no matmul wrote"):
        results(body, floats(3), target=target, hostile=True)


@pytest.mark.parametrize(
    ("x", "scale", "bias", "wanted"),
    [(1 + 2**-12, 1 + 2**-12, -(1 + 2**-11), 2**-24), (2**-100, 2**-40, 0, 0), (2**-100, 2**-26, 0, 2**-126)],
)
def test_an_activation_rounds_once_and_flushes_a_subnormal_product(x, scale, bias, wanted):
    def body(x, scale, bias):
        nisa.activation(x, nl.copy, x, bias, scale)
        return [x]

    assert results(body, floats(x), floats(scale), floats(bias))[0].item() == wanted


def test_a_reduction_adds_from_left_to_right():
    ones = [1] * 127
    sums = results(lambda *tiles: [nl.sum(tile, 1) for tile in tiles], floats(2**24, *ones), floats(*ones, 2**24))
    assert [each.item() for each in sums] == [2**24, 2**24 + 128]


def test_a_nan_loses_a_maximum_but_survives_a_sine():
    larger, sine = results(lambda x: [nl.maximum(x, 1.0), nl.sin(x)], floats(np.nan))
    assert larger.item() == 1
    assert np.isnan(sine.item())


def test_a_column_of_nl_add_is_judged_as_one_of_tensor_scalar():
    with pytest.raises(SimulationError, match="operand0 is int32"):
        results(lambda: [nl.add(t(dtype=nl.int32), t(128, 1, dtype=nl.int32))])
    with pytest.warns(SimulationWarning, match="operand0 is bfloat16"):
        results(lambda: [nl.add(t(), t(128, 1, dtype=nl.bfloat16))])


@pytest.mark.parametrize(("number", "dtype", "wanted"), [(300, nl.int8, 44), (-1, nl.uint16, 65535)])
def test_a_predicated_copy_keeps_the_low_bits_of_a_number(number, dtype, wanted):
    def body():
        dst = new(1, 1, dtype=dtype)
        nisa.tensor_copy_predicated(dst, number, nl.ones((1, 1), nl.uint8))
        return [dst]

    assert results(body)[0].item() == wanted
    with pytest.raises(SimulationError, match=f"{number} is no {dtype}"):
        results(lambda: [nl.where(t(), number, 0, dtype)])


@pytest.mark.parametrize("side", [16, 48, 112])
def test_a_matmul_takes_the_tile_sizes_of_gdn_cte(side):
    def body(x):
        product = new(side, side, buffer=nl.psum)
        nisa.nc_matmul(product, x, x, tile_position=(0, 0), tile_size=(side, side))
        return [product]

    assert (results(body, np.ones((side, side), np.float32), hostile=True)[0] == side).all()


def test_the_offset_of_a_pattern_adds_to_that_of_its_view():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    got = simulate(lambda x: stored(nl.load(x[1].ap([[4, 2], [1, 4]], offset=4))), hostile=True)(x)
    np.testing.assert_array_equal(got, x[1, 1:])
