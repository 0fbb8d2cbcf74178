"""Launching, uninitialised data, hostile mode, and the isolation of runs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nkilib_ext
from nkilib_ext import SimulationWarning, nisa, nki, nl, simulate, simulate_kernel
from nkilib_ext.catalog.device import stored
from tests.running import assert_same_bits, bfloat16

pytestmark = pytest.mark.embedded
X = np.arange(512, dtype=np.float32).reshape(128, 4)


@nki.jit
def double(x):
    return stored(nl.multiply(nl.load(x), 2.0))


def test_every_spelling_runs_a_kernel():
    for result in (simulate(double)(X), simulate_kernel(double, x=X), nki.simulate(double)(X)):
        assert_same_bits(result, 2 * X)
    assert_same_bits(nki.simulate_kernel(double, X), 2 * X)


def test_a_direct_call_is_refused_unless_aws_switch_is_set(monkeypatch):
    with pytest.raises(AssertionError, match=r"(?s)as if on a Trainium.*simulate\(double\).*NKI_SIMULATOR=1"):
        double(X)
    monkeypatch.setenv("NKI_SIMULATOR", "1")
    assert_same_bits(double(X), 2 * X)


def test_the_target_is_read_at_each_run(monkeypatch):
    version = simulate(lambda: nisa.get_nc_version())
    assert version() == nisa.nc_version.gen3
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "inf2")
    assert version() == nisa.nc_version.gen2
    assert simulate(lambda: nisa.get_nc_version(), "trn3")() >= nisa.nc_version.gen3
    with pytest.raises(ValueError, match=r"target must be one of.*got 'trn9'"):
        simulate(double, "trn9")


def test_two_programs_share_their_output_and_nothing_else():
    @nki.jit
    def halves(x):
        y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        rows = nl.ds(64 * nl.program_id(0), 64)
        nl.store(y[rows], nl.add(nl.load(x[rows]), nl.num_programs(0) * 10.0 + nl.program_id(0)))
        return y

    assert_same_bits(simulate(halves[2])(X), X + np.repeat(np.float32([[20], [21]]), 64, axis=0))


def test_a_mutated_input_is_written_back_only_if_the_run_succeeds():
    def kernel(x, fail):
        nl.store(x, nl.zeros(x.shape, x.dtype))
        assert not fail, "on purpose"

    x = X.copy()
    with pytest.raises(AssertionError, match="on purpose"):
        simulate(kernel)(x, True)
    assert_same_bits(x, X)
    with pytest.raises(AssertionError, match="no kernel is running"):
        nl.ndarray((1, 1), nl.float32)
    simulate(kernel)(x, False)
    assert not x.any()


def test_a_tile_does_not_outlive_its_run():
    kept = []
    simulate(lambda x: kept.append(nl.load(x)))(X)
    with pytest.raises(AssertionError, match="belongs to another run"):
        simulate(lambda: stored(kept[0]))()


def test_runs_in_two_threads_do_not_interfere():
    barrier = threading.Barrier(2, timeout=30)

    def kernel(value):
        tile = nl.ndarray((128, 4), nl.float32, address=(0, 0))
        nisa.memset(tile, value)
        barrier.wait()  # both have written the same address
        return stored(tile), nisa.get_nc_version().value

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda job: simulate(kernel, job[0])(job[1]), [("trn1", 1.0), ("trn3", 2.0)]))
    assert [(set(tile.flat), version) for tile, version in results] == [({1}, 2), ({2}, 4)]


def test_placed_tiles_share_bytes():
    def kernel():
        nisa.memset(nl.ndarray((128, 4), nl.float32, address=(0, 16)), 1.0)
        return stored(nl.ndarray((32, 2), nl.uint16, address=(64, 20)))

    assert simulate(kernel)()[0].tolist() == [0, 0x3F80]


def test_uninitialised_data_is_named_where_it_was_first_read_even_if_a_maximum_hides_it():
    def kernel(x):
        tile = nl.ndarray(x.shape, x.dtype, name="partly")
        nisa.dma_copy(tile[:, :3], x[:, :3])
        hidden = nl.maximum(tile, 1e30)
        return stored(nl.copy(hidden))

    with pytest.raises(AssertionError, match=r"(?s)128 of the 512.*first at \[0, 3\].*'partly'.*hidden = nl.maximum"):
        simulate(kernel)(X)


def test_an_output_that_nothing_wrote_is_named():
    with pytest.raises(AssertionError, match="no instruction wrote it"):
        simulate(lambda: nl.ndarray((2, 2), nl.int8, nl.shared_hbm))()


def half_written(columns=8):
    tile = nl.ndarray((128, columns), nl.float32)
    nisa.memset(tile[:64], 1.0)
    return tile


def through_matmul():
    weights, sums = nl.zeros((128, 8), nl.float32), nl.ndarray((8, 8), nl.float32, nl.psum)
    nisa.nc_matmul(sums, weights, half_written())
    return nl.copy(sums)


def through_select(flag):
    result = nl.zeros((128, 8), nl.float32)
    nisa.tensor_copy_predicated(result, half_written(), nl.full((128, 8), flag, nl.uint8))
    return result


def through_shuffle(entry):
    result = nl.zeros((128, 8), nl.float32)
    nisa.nc_stream_shuffle(result, half_written(), [entry] * 32)
    return result


@pytest.mark.parametrize(
    "tile",
    [lambda: nl.multiply(half_written(), 0.0), through_matmul, lambda: through_select(1), lambda: through_shuffle(0)],
)
def test_a_zero_factor_does_not_clean_uninitialised_data(tile):
    with pytest.raises(AssertionError, match="uninitialised data reaches"):
        simulate(lambda: stored(tile()))()


@pytest.mark.parametrize("tile", [lambda: through_select(0), lambda: through_shuffle(255)])
def test_a_select_or_a_255_does(tile):
    assert not simulate(lambda: stored(tile()))().any()


@pytest.mark.parametrize(("lanes", "start"), [(32, 96), (64, 64)])
def test_hostile_mode_moves_small_tiles_off_lane_zero(lanes, start):
    def kernel(x):
        return stored(nl.add(nl.load(x)[:lanes], nl.load(x[:lanes])))

    with pytest.warns(SimulationWarning, match="may place apart"):
        assert_same_bits(simulate(kernel)(X), 2 * X[:lanes])
    with pytest.raises(AssertionError, match=f"hostile mode put its tile on lane {start}"):
        simulate(kernel, hostile=True)(X)


def test_hostile_mode_spoils_the_rest_of_a_short_shuffles_quadrant():
    def kernel(x, padding):
        tile = nl.load(x)
        nisa.nc_stream_shuffle(tile[:5], tile[:5], [0] * 5 + [padding] * 27)
        return stored(tile)

    with pytest.warns(SimulationWarning, match="rest of the quadrant"):
        assert_same_bits(simulate(kernel)(X, 0), simulate(kernel, hostile=True)(X, 255))
    with pytest.raises(AssertionError, match=r"108 of the 512.*first at \[5, 0\].*not padded with 255"):
        simulate(kernel, hostile=True)(X, 0)


def test_an_error_inside_a_primitive_points_at_the_users_line():
    def kernel():
        tile = nl.ndarray((128, 200), nl.bfloat16, address=(0, 2))
        nkilib_ext.shuffle_xor(tile, tile, 1)

    with pytest.raises(AssertionError, match=r"(?s)inside shuffle_xor.*misaligned.*nkilib_ext.shuffle_xor\(tile"):
        simulate(kernel)()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_torch_tensors_go_in_and_come_out(dtype):
    torch = pytest.importorskip("torch")
    x = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype)).T
    assert torch.equal(simulate(double)(x), 2 * x)
    simulate(lambda x: nl.store(x, nl.ones(x.shape, x.dtype)))(x)
    assert x.eq(1).all()
    with pytest.raises(AssertionError, match=r"x.to\(torch.float32\)"):
        simulate(double)(x.double())


def test_narrow_arrays_keep_their_dtype():
    assert_same_bits(simulate(double)(X.astype(bfloat16)), (2 * X).astype(bfloat16))
