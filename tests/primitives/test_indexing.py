"""``gather``, ``scatter`` and ``compact``, beyond what test_contract.py asks of every primitive."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nkilib_ext
from nkilib_ext import compact, gather, nisa, nki, nl, rank_by_key, reference, scatter
from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.device import loaded, stored
from nkilib_ext.catalog.expectations import mismatch
from nkilib_ext.catalog.pricing import price
from tests import strategies as some
from tests.every_route import by_every_route
from tests.running import (
    DTYPES,
    FREE_BANKS,
    TARGETS,
    Place,
    a_share_of,
    assert_same_bits,
    bfloat16,
    check,
    random_bits,
    random_values,
    results_of,
    run,
    run_in_places,
    trial_of,
)

ENGINES = ("default", "tensor")
NISA_ENGINES = (nisa.engine.unknown, nisa.engine.tensor)
LANE = np.arange(128, dtype=np.int32)[:, None]
every_engine = pytest.mark.parametrize("engine", ENGINES)
every_nisa_engine = pytest.mark.parametrize("engine", NISA_ENGINES)
every_target = pytest.mark.parametrize("target", TARGETS)
# By default, a few columns are transposed on the chip, and many go through HBM.
both_default_routes = pytest.mark.parametrize("shape", [(20, 3), (100, 200), (128, 200)], ids=str)


def column(*numbers, dtype=np.int32):
    return np.array(numbers, np.int64).astype(dtype)[:, None]


def new_and_old_dst(call, src, **options):
    results, trial = results_of(call, src, **options)
    return results[0], trial.tiles["dst"]


def names_no_lane(lanes, dtype):
    """-1, P and 2^31 in turn, with the numbers that are a lane in their low bits or as a row's address in bytes."""
    return np.resize(column(-1, lanes, 2**31, 2**31 - 1, 256, 65537, 2**24 + 1, 2**30, dtype=dtype), (lanes, 1))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@both_default_routes
@every_engine
def test_indices_of_minus_one_p_and_two_to_the_31_move_nothing(engine, shape, dtype):
    src, lanes = random_values(shape, np.float32), names_no_lane(shape[0], dtype)
    calls = Call("gather", lanes=lanes), Call("gather", lanes=np.tile(lanes, shape[1])), Call("scatter", lanes=lanes)
    for call, target in zip(calls, np.roll(TARGETS, shape[0]).tolist(), strict=True):
        assert_same_bits(*new_and_old_dst(call.but(engine=engine), src, target=target))


@every_engine
def test_p_is_the_lanes_of_src_for_a_gather_and_of_dst_for_a_scatter(engine):
    src = np.float32([[10, 11], [20, 21], [30, 31]])
    new, old = new_and_old_dst(Call("gather", engine, lanes=column(2, 3, 4, 0, 2), partitions=5), src)
    assert_same_bits(new, np.stack([src[2], old[1], old[2], src[0], src[2]]))
    new, old = new_and_old_dst(Call("scatter", engine, lanes=column(4, 5, 3), partitions=5), src)
    assert_same_bits(new, np.stack([*old[:3], src[2], src[0]]))


@both_default_routes
@every_engine
def test_repeated_indices(engine, shape):
    src, last = random_values(shape, np.float32), shape[0] - 1
    assert (check(Call("gather", engine, lanes=np.full((shape[0], 1), last, np.int32)), src) == src[last]).all()
    new, old = new_and_old_dst(Call("scatter", engine, lanes=LANE[: shape[0]] % 2), src)
    assert_same_bits(new, np.concatenate([src[-2:], old[2:]]))  # the highest lanes have won


@both_default_routes
@every_engine
def test_no_flag_set_and_all(engine, shape):
    src, none = random_values(shape, np.float32), np.zeros((shape[0], 1), np.uint8)
    (new, count), trial = results_of(Call("compact", engine, predicate=none), src)
    assert_same_bits(new, trial.tiles["dst"])
    assert (count == 0).all()
    new, count = check(Call("compact", engine, predicate=none + 1), src)
    assert_same_bits(new, src)
    assert (count == shape[0]).all()


@every_engine
def test_flags_at_the_edges_of_quadrants_count_even_if_they_do_not_fit(engine):
    call = Call("compact", engine, predicate=np.isin(LANE, [0, 31, 32, 127]))
    src = LANE.astype(np.float32)
    assert check(call, src)[0][:4].ravel().tolist() == [0, 31, 32, 127]
    kept, count = check(call.but(partitions=3), src)
    assert kept.ravel().tolist() == [0, 31, 32]
    assert (count == 4).all()


@pytest.mark.parametrize(
    "flags", [np.float32([-0.0, 1e-30, 0, -np.inf, 0.5]), np.int32([0, 256, 0, -(2**31), 65536])], ids=["float", "int"]
)
def test_any_nonzero_flag_is_true(flags):
    kept, count = check(Call("compact", predicate=flags[:, None]), LANE[:5])
    assert (kept[:3].ravel().tolist(), count[0, 0]) == ([1, 3, 4], 3)


def taking_even_lanes(lanes, columns):
    """A call of each kind that fills a dst of half the lanes from the even ones."""
    lane = LANE[:lanes]
    even, half = lane[::2].copy(), lanes // 2
    return (
        Call("gather", lanes=even, partitions=half),
        Call("gather", lanes=np.tile(even, columns), partitions=half),
        Call("gather", "tensor", lanes=np.tile(even, columns), partitions=half),
        Call("scatter", lanes=np.where(lane % 2, -1, lane // 2), partitions=half),
        Call("compact", predicate=1 - lane % 2, partitions=half),
    )


@pytest.mark.parametrize("shape", [(20, 3), (128, 200)], ids=str)
@every_target
def test_an_infinity_or_nan_in_an_unchosen_lane_affects_nothing(target, shape):
    src = random_values(shape, np.float32)
    src[1::2] = np.resize([np.inf, -np.inf, np.nan], shape[1])
    for call in taking_even_lanes(*shape):
        assert_same_bits(new_and_old_dst(call, src, target=target)[0], src[::2].copy())


@pytest.mark.embedded
@pytest.mark.parametrize("name", ["gather", "scatter", "compact"])
def test_in_a_multiplying_route_they_stay_in_their_column_and_the_simulator_stops_there(name):
    def kernel(x_hbm, column):
        x, steering = loaded(x_hbm), nl.zeros((128, 1), nl.int32)
        nisa.memset(steering[0:64], 1)  # no call takes lane 100
        count = [nl.ndarray((1, 1), nl.int32)] * (name == "compact")
        getattr(nkilib_ext, name)(x, *count, x, steering, nisa.engine.tensor)
        return stored(x[0:64, column : column + 1])

    src = np.ones((128, 3), np.float32)
    src[100, :2] = np.inf, np.nan
    assert (run(kernel, src, 2) == 1).all()
    for spoiled in (0, 1):
        with pytest.raises(nkilib_ext.SimulationError, match=f"made by {name} on the Tensor Engine"):
            run(kernel, src, spoiled)


@nki.jit
def gathered_from_loaded_lanes(src_hbm, lanes_hbm, engine=nisa.engine.unknown):
    src = nl.ndarray((128, src_hbm.shape[1]), dtype=src_hbm.dtype, buffer=nl.sbuf)
    dst = nl.ndarray((lanes_hbm.shape[0], src_hbm.shape[1]), dtype=src_hbm.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=src[0 : src_hbm.shape[0]], src=src_hbm)
    if engine == nisa.engine.tensor:  # its test has indices that name no lane
        nisa.memset(dst, 0)
    gather(dst, src, loaded(lanes_hbm), engine)
    return stored(dst)


@pytest.mark.parametrize("shape", [(128, 1), (7, 1), (7, 40)], ids=str)
def test_neither_dst_nor_an_unchosen_lane_need_have_been_written(shape):
    src, lanes = random_bits((5, 40), np.float32), random_bits(shape, np.uint32) % 5
    assert_same_bits(run(gathered_from_loaded_lanes, src, lanes), reference.gather(src, lanes))


@pytest.mark.parametrize(("dtype", "columns"), [(np.float32, 140), (bfloat16, 3), (np.int8, 3), (np.float32, 1)])
@every_target
def test_nor_need_it_on_the_tensor_engine_with_an_index_for_each_element(target, dtype, columns):
    src = random_bits((5, columns), dtype)
    lanes = np.random.default_rng(0).integers(-1, 5, (7, columns), np.int32)
    got = run(gathered_from_loaded_lanes, src, lanes, nisa.engine.tensor, target=target)
    assert_same_bits(got, reference.gather(src, lanes))


@pytest.mark.embedded
@pytest.mark.parametrize("dtype", [np.float32, np.uint32, bfloat16, np.int8])
def test_every_default_route_keeps_every_bit(monkeypatch, dtype):
    for lanes, partitions, columns in a_share_of(
        [(128, 128, 1), (33, 100, 7), (100, 32, 70)], np.dtype(dtype).itemsize
    ):
        for name, target in zip(("gather", "scatter", "compact"), TARGETS, strict=True):
            arguments = Call(name, partitions=partitions), random_bits((lanes, columns), dtype)
            assert len(by_every_route(monkeypatch, lambda a=arguments, t=target: check(*a, target=t))) == 2


@pytest.mark.parametrize("step", [1, 2])
@every_target
def test_the_tensor_engine_gathers_whole_words_by_element(target, step):
    call = Call("gather", "tensor", lanes=AsTile(wide=True))
    check(call, random_bits((96, 5), np.int32), Place(step=step), target=target)


@pytest.mark.parametrize(
    ("call", "shape", "dtype"),
    [
        (Call("gather"), (5, 2049), np.float32),
        (Call("gather", lanes=AsTile(wide=True)), (3, 2049), np.int16),
        (Call("scatter", partitions=80), (5, 2049), np.float32),
        (Call("compact", partitions=3), (5, 4097), bfloat16),
        (Call("rank_by_key"), (70, 33), np.int16),
    ],
    ids=lambda value: repr(value) if isinstance(value, Call) else "",
)
@every_engine
def test_a_tile_of_several_pieces_and_one_more_column(engine, call, shape, dtype):
    src = random_values(shape, dtype)
    check(call.but(engine=engine), src % 5 if call.name == "rank_by_key" else src)


@nki.jit
def steered_by_its_first_column(x_hbm, name, engine, is_copied=True):
    x = loaded(x_hbm)
    first = loaded(x_hbm[:, 0:1]) if is_copied else x[:, 0:1]
    count = nl.ndarray((1, 1), dtype=nl.uint32, buffer=nl.sbuf)
    if name == "compact":
        compact(x, count, x, first, engine)
    elif name == "scatter":
        scatter(x, x, first, engine)
    else:
        gather(x, x, x if name == "gather by element" else first, engine)
    return stored(x)


@pytest.mark.parametrize("shape", [(20, 3), (96, 1030)], ids=str)
@every_nisa_engine
def test_dst_may_be_src_and_hold_an_index_for_each_element_too(engine, shape):
    x = np.random.default_rng(0).integers(-1, shape[0] + 1, shape, np.int32)
    x[::3, 0] = 0
    assert_same_bits(run(steered_by_its_first_column, x, "gather", engine), reference.gather(x, x[:, :1], x))
    assert_same_bits(run(steered_by_its_first_column, x, "scatter", engine), reference.scatter(x, x[:, :1], x))
    assert_same_bits(run(steered_by_its_first_column, x, "compact", engine), reference.compact(x, x[:, :1], x)[0])
    x = x[:, :140].copy()
    assert_same_bits(run(steered_by_its_first_column, x, "gather by element", engine), reference.gather(x, x, x))


@pytest.mark.embedded
@pytest.mark.parametrize("name", ["gather", "scatter", "compact"])
def test_dst_may_hold_the_one_column_that_steers_it_only_if_it_has_no_other(name):
    x = column(2, 0, -1, 1, 0)
    wanted = getattr(reference, name)(x, x, x)
    got = run(steered_by_its_first_column, x, name, nisa.engine.unknown, False)
    assert_same_bits(got, wanted[0] if name == "compact" else wanted)
    with pytest.raises(AssertionError, match=r"dst may overlap (lanes|predicate) only with the same columns"):
        run(steered_by_its_first_column, np.tile(x, 2), name, nisa.engine.unknown, False)


@nki.jit
def counted_over_src(x_hbm):
    x, dst = loaded(x_hbm), nl.zeros(x_hbm.shape, dtype=nl.int32)
    compact(dst, x, x, x)
    return stored(dst), stored(x)


def test_count_may_replace_src():
    kept, count = run(counted_over_src, column(0, 7, 0, 9))
    assert (kept.ravel().tolist(), count.ravel().tolist()) == ([7, 9, 0, 0], [2] * 4)


@pytest.mark.embedded
@every_engine
def test_only_a_gather_by_element_takes_nc_n_gather(engine):
    def takes_it(call, shape):
        return "nc_n_gather" in {each.name for each in price(call.but(engine=engine), shape, "int32").instructions}

    assert takes_it(Call("gather", lanes=AsTile(wide=True)), (8, 2))
    for name in ("gather", "scatter", "compact", "rank_by_key"):
        assert not any(takes_it(Call(name), shape) for shape in ((8, 1), (8, 40)))


@nki.jit
def gathered_and_ranked_on_each_core(x_hbm, lanes_hbm):
    core = nl.program_id(0)
    y = nl.ndarray((2, 2) + tuple(x_hbm.shape[1:]), dtype=x_hbm.dtype, buffer=nl.shared_hbm)
    x = loaded(x_hbm[core])
    rank = nl.ndarray(x.shape, dtype=nl.int32, buffer=nl.sbuf)
    count = nl.ndarray(x.shape, dtype=nl.int32, buffer=nl.sbuf)
    gather(x, x, loaded(lanes_hbm))
    rank_by_key(rank, count, x)
    nisa.dma_copy(dst=y[core, 0], src=x)
    nisa.dma_copy(dst=y[core, 1], src=rank)
    return y


def test_two_cores_do_not_share_their_scratch_in_hbm():
    x = np.random.default_rng(0).integers(0, 9, (2, 128, 16), np.int32)
    y = run(gathered_and_ranked_on_each_core, x, 127 - LANE, cores=2)
    for core in (0, 1):
        assert_same_bits(y[core], np.stack([x[core, ::-1], reference.rank_by_key(x[core, ::-1])[0]]))


def steps_in_a_run_time_loop(x_hbm, steps_hbm, trips_hbm, engine):
    """Each trip takes its indices from a column of ``steps`` that the loop's counter selects.

    This needs NKI 0.7 or later, and so does not keep to the older parser's Python.
    """
    x, steps = loaded(x_hbm), loaded(steps_hbm)
    lanes = x.shape[0]
    count = nl.ndarray((lanes, 1), dtype=nl.int32, buffer=nl.sbuf)
    rank = nl.ndarray((lanes, 1), dtype=nl.int32, buffer=nl.sbuf)

    def trip(i):
        step = steps[:, nl.ds(i, 1)]
        gather(x, x, step, engine)
        rank_by_key(rank, count, step, engine)
        scatter(x, x, step, engine)
        compact(x, count, x, rank, engine)

    nl.fori_loop(0, nisa.scalar_load(loaded(trips_hbm)), trip)
    return stored(x)


@pytest.mark.parametrize("lanes", [20, 128])
@every_nisa_engine
def test_in_a_run_time_loop(engine, lanes):
    x = random_values((lanes, 200), np.float32)
    steps = np.random.default_rng(0).integers(-1, lanes, (lanes, 4), np.int32)
    wanted = x
    for step in np.hsplit(steps[:, :3], 3):
        wanted = reference.gather(wanted, step, wanted)
        wanted = reference.scatter(wanted, step, wanted)
        wanted = reference.compact(wanted, reference.rank_by_key(step)[0], wanted)[0]
    assert_same_bits(run(nki.jit(steps_in_a_run_time_loop), x, steps, np.int32([[3]]), engine), wanted)


@pytest.mark.embedded
def test_its_indices_lie_in_a_tile_that_was_allocated_for_integers(monkeypatch):
    ndarray, ap, tiles, offsets = nl.ndarray, nl.NkiTensor.ap, [], []

    def allocate(*args, **options):
        tiles.append(ndarray(*args, **options))
        return tiles[-1]

    def address(tensor, *args, **options):
        offsets.append(options["vector_offset"])
        return ap(tensor, *args, **options)

    monkeypatch.setattr(nl, "ndarray", allocate)
    monkeypatch.setattr(nl.NkiTensor, "ap", address)
    price(Call("scatter"), (40, 64), "float32")
    assert [tile.dtype for tile in tiles for each in offsets if tile._storage is each._storage] == [nl.uint32]


def check_in_drawn_places(data, call, src):
    """Each operand has a place of its own, and an output may lie in the tile of an input of its columns and dtype."""
    trial = trial_of(call, src)
    tiles, entry = trial.tiles, trial.case.entry
    banks = FREE_BANKS // len(tiles)
    places = {name: data.draw(some.places(len(tile))).within(tile.shape, banks) for name, tile in tiles.items()}
    output, other = (data.draw(st.sampled_from([each.name for each in side])) for side in (entry.outputs, entry.inputs))
    shared = {}
    if (tiles[output].shape[1:], tiles[output].dtype) == (tiles[other].shape[1:], tiles[other].dtype):
        shared = data.draw(st.sampled_from([{}, {output: other}]))
    if shared:
        places[other] = replace(places[other], lane=places[other].lane or 0)
        places[output] = replace(places[other], lane=places[output].lane or 0)
    results, as_it_was = run_in_places(trial, places, shared, data.draw(some.targets))
    assert mismatch(as_it_was, results) is None


def drawn_indices(data, shape, lanes, seed):
    """Lanes, with a share of words that may hold anything."""
    rng = np.random.default_rng(seed)
    dtype = data.draw(st.sampled_from([np.int32, np.uint32]))
    is_wild = rng.random(shape) < data.draw(st.sampled_from([0, 0.2, 0.9]))
    return np.where(is_wild, random_bits(shape, dtype, seed), rng.integers(-1, lanes + 1, shape).astype(dtype))


@some.examples(150)
@given(st.data(), some.lane_counts, some.lane_counts, some.free_shapes, some.seeds, st.sampled_from(DTYPES))
def test_moves_anywhere(data, lanes, partitions, free, seed, dtype):
    name = data.draw(st.sampled_from(["gather", "gather", "scatter", "compact"]))
    call = Call(name, data.draw(st.sampled_from([*ENGINES, "vector"])), partitions=partitions)
    if name == "gather":
        shape = data.draw(st.sampled_from([(partitions, 1), (partitions, *free)]))
        call = call.but(lanes=drawn_indices(data, shape, lanes, seed))
    elif name == "scatter":
        call = call.but(lanes=drawn_indices(data, (lanes, 1), partitions, seed))
    else:
        is_flagged = np.random.default_rng(seed).random((lanes, 1)) < data.draw(st.sampled_from([0.05, 0.5, 0.95]))
        call = call.but(predicate=(is_flagged * 2).astype(data.draw(st.sampled_from(DTYPES))))
    make = random_values if call.engine == "tensor" else random_bits
    check_in_drawn_places(data, call, make((lanes, *free), dtype, seed))
