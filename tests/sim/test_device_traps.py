"""What would run quietly on a lenient simulator, and then fail or differ on a device."""

import re
import traceback
import tracemalloc
import warnings

import numpy as np
import pytest

import nkilib_ext
from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, peek, profile, simulate
from nkilib_ext.catalog.device import stored
from tests.running import assert_same_bits

pytestmark = pytest.mark.embedded
F32, GPSIMD = nl.float32, nisa.engine.gpsimd


def ones(*shape, dtype=F32, buffer=nl.sbuf):
    return nl.ones(shape, dtype, buffer)


def in_psum(columns=4, address=None, dtype=F32):
    return nl.ndarray((4, columns), dtype, nl.psum, address=address)


def product_into(tile, accumulate):
    """Writes, or adds, 8 in every element."""
    nisa.nc_matmul(tile, ones(8, tile.shape[0]), ones(8, tile.shape[1]), accumulate=accumulate)


def test_psum_remembers_by_address_what_wrote_it():
    def kernel(between, accumulate):
        sums, alias = in_psum(address=(0, 2048)), in_psum(address=(0, 2048))
        product_into(sums, False)
        between(alias)
        product_into(sums, accumulate)
        return peek(sums)[0, 0]

    for accumulate in (True, None):
        assert simulate(kernel)(lambda alias: product_into(alias, True), accumulate) == 24
        with pytest.raises(SimulationError, match="not last written by a matmul"):
            simulate(kernel)(lambda alias: nisa.memset(alias, 1.0), accumulate)


def test_a_new_tile_on_an_old_address_starts_a_new_sum():
    def kernel():
        product_into(in_psum(address=(0, 0)), None)
        second = in_psum(address=(0, 0))
        product_into(second, None)
        product_into(second, None)
        return peek(second)[0, 0]

    assert simulate(kernel)() == 16


def test_uninitialised_data_does_not_pass_for_zeros_in_a_check():
    def onto_a_copy():
        sums = in_psum()
        nisa.tensor_copy(sums, nl.ndarray((4, 4), F32))
        product_into(sums, None)

    def by_half_an_identity():
        identity = nl.ndarray((2, 2), F32)
        nisa.memset(identity[0:1, 0:1], 1.0)
        nisa.dma_copy(identity[1:2, 1:2], identity[0:1, 0:1])
        nisa.nc_matmul(in_psum(2), ones(2, 4), identity, is_transpose=True)

    with pytest.raises(SimulationError, match="not last written by a matmul"):
        simulate(onto_a_copy)()
    with pytest.raises(SimulationError, match=r"moving \(2, 2\) is uninitialised at \[0, 1\]"):
        simulate(by_half_an_identity)()


@pytest.mark.parametrize("pattern", [[[0, 2], [1, 4]], [[3, 2], [1, 4]]], ids=["stride 0", "overlapping rows"])
@pytest.mark.parametrize("on_chip", [False, True])
def test_a_destination_may_not_repeat(pattern, on_chip):
    def kernel(x):
        if on_chip:
            nisa.tensor_copy(ones(1, 8).ap([[8, 1], *pattern]), nl.load(x.reshape((1, 8))))
        else:
            nisa.dma_copy(nl.ndarray((8,), F32, nl.shared_hbm).ap(pattern), nl.load(x))

    with pytest.raises(SimulationError, match="repeats elements, which would receive different values"):
        simulate(kernel)(np.arange(8, dtype=np.float32).reshape(2, 4))
    with pytest.warns(SimulationWarning, match="repeats elements"):
        simulate(kernel)(np.ones((2, 4), np.float32))


def test_a_destination_that_repeats_may_not_be_read_back():
    """Four columns added into one would give 8 + 4 * 8 if each saw the last, and 16 if none did."""

    def by_matmul():
        sums = in_psum(1)
        product_into(sums, False)
        product_into(sums.broadcast(1, 4), True)

    def in_place():
        sums = ones(4, 1).broadcast(1, 4)
        nisa.tensor_tensor(sums, sums, ones(4, 4), nl.add)

    for kernel in (by_matmul, in_place):
        with pytest.raises(SimulationError, match="repeats elements, which the instruction also reads"):
            simulate(kernel)()


def test_a_huge_view_of_a_small_tensor_is_refused_at_once():
    def huge():
        return nl.zeros((1, 1), F32, nl.shared_hbm).broadcast(1, 10**12)

    for kernel in (huge, lambda: nisa.dma_copy(huge(), huge())):
        with pytest.raises(SimulationError, match=r"(?s)4,000,000,000,000 bytes.*NKILIB_EXT_MAX_HBM_BYTES"):
            simulate(kernel)()


@pytest.mark.parametrize("columns", [8, 600])
@pytest.mark.parametrize("engine", [nisa.engine.unknown, nisa.engine.tensor])
def test_an_uninitialised_lane_is_traced_to_the_primitive_the_tile_and_the_lane(columns, engine):
    def kernel(x):
        tile, sums = nl.ndarray((128, columns), F32, name="scores"), nl.ndarray((128, columns), F32)
        nisa.dma_copy(tile[:127], x)
        nkilib_ext.all_reduce(sums, tile, nl.add, engine=engine)
        return stored(sums)

    with pytest.raises(SimulationError, match=r"first read by all_reduce, from .* lane 127 of the tile 'scores'"):
        simulate(kernel)(np.ones((127, columns), np.float32))


def test_so_is_an_uninitialised_index():
    def kernel():
        tile, lanes = ones(128, 8), nl.ndarray((128, 1), nl.int32, name="choices")
        nisa.memset(lanes[:127], 0)
        nkilib_ext.gather(tile, tile, lanes)
        return stored(tile)

    with pytest.raises(SimulationError, match=r"first read by gather, from .* lane 127 of the tile 'choices'"):
        simulate(kernel)()


def advice_for(kernel):
    with pytest.raises(SimulationError) as caught:
        simulate(kernel)()
    return str(caught.value).rpartition("way out: ")[2]


@pytest.mark.parametrize(("whole", "part"), [((4, 3, 5), (4, 3, 1)), ((4, 3, 5), (4, 1, 1)), ((4, 3, 5), (4, 1))])
def test_the_advice_to_repeat_an_operand_works(whole, part):
    def add(repeat):
        nisa.tensor_tensor(ones(*whole), ones(*whole), repeat(ones(*part)), nl.add)

    calls = advice_for(lambda: add(lambda tile: tile)).partition("repeat data2 with ")[2]
    assert calls
    simulate(lambda: add(lambda tile: eval(f"tile{calls}")))()


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.psum])
def test_the_advice_for_an_address_past_the_end_works(buffer):
    def place(byte):
        nisa.memset(nl.ndarray((128, 5), F32, buffer, address=(0, byte)), 0.0)

    last = re.fullmatch(r"place it at byte ([\d,]+) or below", advice_for(lambda: place(2048 * 150)))[1]
    simulate(place)(int(last.replace(",", "")))


def test_the_advice_for_a_start_lane_and_for_inputs_that_start_apart_works():
    def kernel(x, follow):
        tile, moved = nl.load(x), nl.ndarray(x.shape, F32)
        if follow:
            nkilib_ext.copy_lanes(moved, tile, src_start=40, dst_start=0, count=8)
        return stored(nl.add(tile[0:8], moved[0:8] if follow else tile[40:48]))

    x = np.arange(128, dtype=np.float32).reshape(128, 1)
    with pytest.raises(SimulationError, match=r"nkilib_ext\.copy_lanes"):
        simulate(kernel)(x, False)
    assert_same_bits(simulate(kernel, hostile=True)(x, True), x[0:8] + x[40:48])


def onto_itself(instruction, *more):
    tile = ones(32, 8)
    instruction(tile[:, 1:5], tile[:, 0:4], *more)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda: nisa.dma_copy(ones(4, 4), ones(4, 4), dge_mode=3),
        lambda: nisa.memset(ones(4, 4, dtype=nl.uint32), 0.0),
        lambda: nisa.tensor_scalar(ones(4, 4), ones(4, 4), nl.add, ones(4, 1, dtype=nl.bfloat16)),
        lambda: nisa.tensor_scalar(ones(4, 4), ones(4, 4), nl.power, 2.0),
        lambda: nisa.tensor_scalar(ones(4, 4), ones(4, 4), nl.multiply, 2.0, False, nl.add, 1.0, engine=GPSIMD),
        lambda: nisa.local_gather(ones(16, 16), ones(16, 4), ones(16, 1, dtype=nl.uint16)),
        lambda: nisa.nc_stream_shuffle(ones(32, 4), ones(64, 4), [0] * 32),
        lambda: onto_itself(nisa.tensor_copy),
        lambda: onto_itself(nisa.nc_stream_shuffle, [0] * 32),
    ],
)
def test_what_breaks_a_rule_or_may_fail_on_a_device_is_a_warning_and_in_hostile_mode_an_error(kernel):
    with pytest.warns(SimulationWarning):
        simulate(kernel)()
    with pytest.raises(SimulationError):
        simulate(kernel, hostile=True)()


def test_what_aws_does_and_no_page_forbids_runs():
    def kernel(x):
        nisa.dma_copy(x, x)
        transposed = nl.ndarray((128, 1, 128), F32, nl.psum)
        nisa.nc_transpose(transposed, nl.load(x))
        repeated = nl.ndarray((128, 40, 128), F32)
        nisa.tensor_copy(repeated, transposed.broadcast(1, 40))
        return stored(repeated[:, 39])

    x = np.arange(128 * 128, dtype=np.float32).reshape(128, 128)
    assert_same_bits(simulate(kernel, hostile=True)(x.copy()), x.T.copy())


def test_a_line_warns_once_however_often_it_runs():
    def kernel():
        for columns in range(1, 9):
            nisa.memset(ones(4, columns, dtype=nl.uint32), 0.0)

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        simulate(kernel)()
    assert [(each.filename, each.lineno) for each in seen] == [(__file__, kernel.__code__.co_firstlineno + 2)]


def live_together(shapes, buffer, together=True):
    tiles = [nl.ndarray(shape, F32, buffer, name=f"tile{index}") for index, shape in enumerate(shapes)]
    for tile in tiles * (1 + together):
        nisa.memset(tile, 0.0)


@pytest.mark.parametrize(
    ("buffer", "fitting", "extra", "message"),
    [
        (nl.sbuf, [(128, 20000), (128, 33246)], (128, 1), r"212,988 bytes a lane of SBUF.*largest: the tile 'tile1'"),
        (nl.sbuf, [(64, 50000), (32, 50000), (32, 50000)], (1, 50000), "250,000 bytes"),
        (nl.psum, [(128, 1)] * 6 + [(128, 513)], (128, 1), r"9 banks of PSUM, which has 8.*largest: the tile 'tile6'"),
    ],
)
def test_tiles_that_are_live_together_must_fit(buffer, fitting, extra, message):
    simulate(live_together)(fitting, buffer)
    simulate(live_together)([*fitting, extra], buffer, together=False)
    with pytest.warns(SimulationWarning, match=message):
        simulate(live_together)([*fitting, extra], buffer)


def test_automatic_scratch_beside_placed_tiles_points_to_alloc_which_mends_it():
    def kernel(follow):
        ends = [1024]

        def alloc(shape, dtype, buffer):
            ends.append(ends[-1] + 4 * int(np.prod(shape[1:])))
            return nl.ndarray(shape, dtype, buffer, address=(0, ends[-2]))

        tile = nl.ndarray((128, 64), F32, address=(0, 0))
        nisa.memset(tile, 1.0)
        nkilib_ext.inclusive_scan(tile, tile, nl.add, alloc=alloc if follow else None)
        return peek(tile)[127, 0]

    with pytest.warns(SimulationWarning, match="pass alloc= to inclusive_scan"):
        assert simulate(kernel)(False) == 128
    assert simulate(kernel)(True) == 128


def test_dead_psum_tiles_are_freed():
    def kernel():
        weights, data = ones(128, 128), ones(128, 512)
        for _ in range(60):
            nisa.nc_matmul(nl.ndarray((128, 512), F32, nl.psum), weights, data)

    tracemalloc.start()
    simulate(kernel)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 128 * 512 * 4


@pytest.mark.parametrize(
    "maximum",
    [
        lambda tile: nl.maximum(tile[:, 0:1], 5.0),
        lambda tile: nl.maximum(tile[:, 1:2], tile[:, 0:1]),
        lambda tile: nl.max(tile, 1),
    ],
)
def test_in_hostile_mode_a_nan_wins_a_maximum_in_some_lanes_and_loses_in_others(maximum):
    x = np.full((4, 8), 5, np.float32)
    x[:, 0] = np.nan
    kind, unkind = (simulate(lambda x: stored(maximum(nl.load(x))), hostile=each)(x) for each in (False, True))
    assert (kind == 5).all()
    assert np.array_equal(unkind.ravel(), [5, np.nan, 5, np.nan], equal_nan=True)


def test_a_nan_in_max8_is_a_warning_and_in_hostile_mode_ranks_first_or_last():
    def kernel(x):
        tile = nl.load(x)
        nisa.max8(tile, nl.copy(tile))
        return stored(tile[:, 0:1])

    x = np.array([[np.nan] + [5] * 7] * 2, np.float32)
    with pytest.warns(SimulationWarning, match="holds NaN"):
        simulate(kernel)(x)
    assert np.array_equal(simulate(kernel, hostile=True)(x).ravel(), [5, np.nan], equal_nan=True)


def test_a_matmul_belongs_inside_one_bank_and_on_whole_words():
    def across_banks(first):
        product_into(in_psum(1024)[:, first : first + 8], False)

    def inside_a_word(first):
        nisa.nc_transpose(in_psum(16, dtype=nl.bfloat16)[:, first : first + 8], ones(8, 4, dtype=nl.bfloat16))

    for kernel, good, bad, message in ((across_banks, 504, 505, "crosses a PSUM bank"), (inside_a_word, 2, 1, "word")):
        simulate(kernel, hostile=True)(good)
        with pytest.warns(SimulationWarning, match=message):
            simulate(kernel)(bad)
        with pytest.raises(SimulationError, match=message):
            simulate(kernel, hostile=True)(bad)


@pytest.mark.parametrize(
    "mistake", [lambda: nisa.memset(ones(128, 1)[5:6], 0.0), lambda: nkilib_ext.rotate(ones(4, 1), ones(5, 1), 1)]
)
def test_a_failure_shows_the_users_frames_and_none_of_the_instructions_or_primitives(mistake):
    with pytest.raises(AssertionError) as caught:
        simulate(mistake)()
    assert traceback.extract_tb(caught.tb)[-1].filename == __file__
    assert {str(entry.path) for entry in caught.traceback.filter(caught)} == {__file__}


def test_a_launch_has_limits_which_can_be_raised(monkeypatch):
    def instructions(count):
        for _ in range(count):
            ones(1, 1)

    def hbm(size):
        nl.ndarray((size,), nl.uint8, nl.private_hbm)

    with pytest.raises(SimulationError, match=r"(?s)1,000,000,000,000 bytes of HBM.*NKILIB_EXT_MAX_HBM_BYTES"):
        simulate(hbm)(10**12)
    for kernel, variable in ((instructions, "NKILIB_EXT_MAX_INSTRUCTIONS"), (hbm, "NKILIB_EXT_MAX_HBM_BYTES")):
        monkeypatch.setenv(variable, "10")
        simulate(kernel)(10)
        with pytest.raises(SimulationError, match=variable):
            simulate(kernel)(11)
        monkeypatch.setenv(variable, "many")
        with pytest.raises(ValueError, match=f"{variable} must be a positive whole number"):
            simulate(kernel)(1)
        monkeypatch.delenv(variable)


def test_a_gather_moves_bits_and_makes_only_the_gathered_work_useful():
    def kernel(x, indices):
        result = nl.ndarray(indices.shape, F32)
        nisa.nc_n_gather(result, nl.multiply(nl.load(x), 2.0), nl.load(indices))
        return stored(result)

    x = np.arange(256, dtype=np.float32).reshape(32, 8)
    indices = (np.arange(32, dtype=np.uint32) % 8).reshape(32, 1)
    result, report = profile(kernel)(x, indices)
    assert result.ravel().tolist() == [2 * x[lane, lane % 8] for lane in range(32)]
    assert report.to_dict()["lane_slots"] == {"useful": 32, "masked": 224, "unused": 0}


@pytest.mark.parametrize("launcher", [simulate, profile])
def test_a_bad_argument_of_a_launch_is_blamed_on_the_users_line(launcher):
    with pytest.raises(SimulationError, match=r"(?s)x is float64.*launcher\(lambda x"):
        launcher(lambda x: None)(np.ones(2))
