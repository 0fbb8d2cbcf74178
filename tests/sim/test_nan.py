"""A NaN stops a run only if it reaches the caller: under ``trap_nan``, or when a primitive's zeros spread it."""

import ml_dtypes
import numpy as np
import pytest

import nkilib_ext
from kernels.decode_attention import decode_attention
from kernels.gated_recurrence import gated_recurrence
from nkilib_ext import SimulationError, nisa, nki, nl, peek, simulate
from nkilib_ext.catalog.device import stored
from tests.sim.on_tiles import new, rand

pytestmark = pytest.mark.embedded
TENSOR, INF = nisa.engine.tensor, np.inf


def difference(x, then, dtype=nl.float32):
    tile = nl.load(x)
    nl.multiply(new(*x.shape), INF)  # of unwritten data, so it does not count
    made = nl.subtract(tile, tile, dtype)
    return stored(then(made))


def with_an_infinity(*shape):
    x = np.ones(shape, np.float32)
    x[1, 2] = INF
    return x


def turned(tile):
    nkilib_ext.all_reduce(tile, tile, nl.multiply, engine=TENSOR)
    return tile


@pytest.mark.parametrize("target", ["trn1", "trn2"])
@pytest.mark.parametrize("dtype", [nl.float32, nl.bfloat16])
@pytest.mark.parametrize("then", [nl.exp, lambda tile: nl.sum(tile, 1), lambda tile: nl.copy(tile, nl.float16), turned])
def test_trap_nan_names_the_instruction_that_made_a_nan_in_the_output(then, dtype, target):
    x = with_an_infinity(4, 4)
    assert np.isnan(simulate(difference, target)(x, then, dtype)).any()
    with pytest.raises(SimulationError, match=r"(?s)a NaN reaches .* made by subtract .* by nl.subtract.*made = "):
        simulate(difference, target, trap_nan=True)(x, then, dtype)
    x[1, 2] = np.nan
    assert np.isnan(simulate(difference, target, trap_nan=True)(x, then, dtype)).any()


@pytest.mark.parametrize(
    "discard",
    [
        lambda tile: tile[:, 0:2],
        lambda tile: nl.where(nl.equal(tile, tile), tile, 0.0),
        lambda tile: nl.maximum(tile, 0.0),
        lambda tile: nl.gather_flattened(nl.zeros(tile.shape, tile.dtype), nl.equal(tile, tile, nl.uint32)),
    ],
)
def test_trap_nan_lets_a_discarded_nan_go(discard):
    assert not simulate(difference, trap_nan=True)(with_an_infinity(4, 4), discard).any()


def test_trap_nan_passes_a_constant_and_lets_peek_see_the_nan():
    assert np.isnan(simulate(lambda: stored(nl.add(nl.zeros((1, 1), nl.float32), np.nan)), trap_nan=True)()).all()
    seen = simulate(lambda x: [peek(nl.multiply(nl.load(x), 0.0))], trap_nan=True)(with_an_infinity(2, 3))[0]
    assert np.isnan(seen.filled(0)[1, 2])


def test_trap_nan_follows_an_accumulator_and_an_exchange():
    def summed(x):
        total = new(2, 1)
        nisa.activation_reduce(new(2, 2), nl.copy, nl.load(x), nl.add, total)
        return stored(total)

    @nki.jit
    def exchanged(x):
        other, total = 1 - nl.program_id(0), new(2, 1)
        nki.lnc.sendrecv_compute(nl.load(x[:, other : other + 1]), total, other, other, nl.add)
        return stored(total)

    for kernel, name in ((summed, "activation_reduce"), (exchanged[2], "sendrecv_compute")):
        with pytest.raises(SimulationError, match=f"made by {name}"):
            simulate(kernel, trap_nan=True)(np.array([[1, 2], [INF, -INF]], np.float32))
        assert np.isnan(simulate(kernel, trap_nan=True)(np.array([[1, 2], [np.nan, 1]], np.float32))[1, 0])


def test_trap_nan_passes_what_the_primitives_and_the_kernels_discard():
    def scan(x, heads):
        tile = nl.load(x)
        nkilib_ext.segmented_scan(tile, tile, nl.load(heads), nl.add)
        return stored(tile)

    x, heads = np.ones((128, 4), np.float32), np.zeros((128, 1), np.int32)
    x[3], x[4], heads[4] = INF, -INF, 1
    cache = rand(1, 256, 64, dtype=ml_dtypes.bfloat16)
    cache[:, 100:] = INF
    attention = rand(2, 64, dtype=ml_dtypes.bfloat16), cache, cache, np.full((1, 1), 100, np.int32)
    for kernel, args in (
        (scan, (x, heads)),
        (gated_recurrence, (np.ones_like(x), x, heads)),
        (decode_attention, attention),
    ):
        got = simulate(kernel, trap_nan=True)(*args)
        assert not np.isnan(got).any()
        np.testing.assert_array_equal(got, simulate(kernel)(*args))


def scanned(x, then=lambda tile: tile):
    tile = nl.load(x)
    nkilib_ext.inclusive_scan(tile, tile, nl.add, engine=TENSOR)  # the call
    return stored(then(tile))


@pytest.mark.parametrize("then", [lambda tile: tile, lambda tile: nl.maximum(tile, 0.0)])
@pytest.mark.parametrize("special", [INF, np.nan])
def test_a_nan_that_a_primitive_spreads_by_its_zeros_stops_the_run_at_the_call(special, then):
    x = np.ones((128, 4), np.float32)
    x[5, 2] = special
    with pytest.raises(SimulationError, match=r"(?s)reaches 5 of .* made by inclusive_scan .*# the call.*engine="):
        simulate(scanned)(x, then)


def test_it_does_not_where_the_result_depends_on_the_infinity_or_is_discarded():
    def summed(x):
        tile = nl.load(x)
        nkilib_ext.all_reduce(tile, tile, nl.add, engine=TENSOR)
        return stored(tile)

    x = np.ones((128, 4), np.float32)
    x[0, 1:], x[9, 2], x[0, 3] = INF, -INF, np.nan
    np.testing.assert_array_equal(simulate(summed)(x)[0], [128, INF, np.nan, np.nan])
    np.testing.assert_array_equal(simulate(scanned)(x, lambda tile: tile[:, 0:2])[-1], [128, INF])


def test_a_kernels_own_matmul_gives_the_devices_nan():
    def kernel(x):
        product = new(4, 4, buffer=nl.psum)
        nisa.nc_matmul(product, nl.shared_identity_matrix(4, nl.float32), nl.load(x), is_stationary_onezero=True)
        return stored(nl.copy(product))

    np.testing.assert_array_equal(simulate(kernel)(with_an_infinity(4, 4))[:, 2], [np.nan, INF, np.nan, np.nan])
