"""The contract of docs/guide.md, for every primitive, on every engine. All of it follows from the catalogue."""

import itertools
import random

import pytest

from nkilib_ext import nl
from nkilib_ext.catalog.calls import DEFAULT, Call
from nkilib_ext.catalog.device import call_and_store
from nkilib_ext.catalog.entries import ENTRIES, cases_on
from nkilib_ext.catalog.entry import KIB, Case, Form
from nkilib_ext.catalog.expectations import as_arrays, mismatch
from nkilib_ext.catalog.pricing import baselines_for, by_hand
from nkilib_ext.catalog.trials import prepare
from tests.blank_calls import assert_refused, scratch_requests
from tests.running import FREE_BANKS, LANE_COUNTS, TARGETS, Place, assert_same_bits, legal_starts, run, run_in_places

FREE_SHAPES = ((1,), (7,), (130,), (3, 5), (2,), (66,), (2, 3, 24), (259,), (33,), (2, 70), (520,))
every_entry = pytest.mark.parametrize("entry", ENTRIES.values(), ids=list(ENTRIES))
ROUTES = [(entry, engine) for entry in ENTRIES.values() for engine in entry.engine_names if engine != "vector"]
every_route = pytest.mark.parametrize(("entry", "engine"), ROUTES, ids=[f"{a.name}-{b}" for a, b in ROUTES])
embedded = pytest.mark.embedded


def taken_cases(entry, engine, tile):
    cases = (case.on_engine(engine) for case in cases_on(entry, tile))
    return [case for case in cases if case.is_taken]


def dtypes_of(entry, engine):
    dtypes = [dtype for dtype in entry.dtypes if taken_cases(entry, engine, Form((128, 4), dtype))]
    assert dtypes, f"none of the cases of {entry.name} reaches the {engine} engine"
    return dtypes


def varied_cases(entry, engine, lane_counts, rng):
    """A case for each number of lanes. Between them they go round the dtypes, the free shapes and the entry's cases."""
    dtypes, shapes = (itertools.cycle(rng.sample(each, len(each))) for each in (dtypes_of(entry, engine), FREE_SHAPES))
    for turn, lanes in enumerate(lane_counts):
        cases = taken_cases(entry, engine, Form((lanes, *next(shapes)), next(dtypes)))
        yield cases[turn % len(cases)]


def any_place(rng, lanes):
    lane = rng.choice([None, *legal_starts(lanes)])
    return Place(lane, margin=rng.choice([0, 1, 2]), step=rng.choice([1, 1, 2]), psum=rng.random() < 0.2)


def assert_right(trial, places, shared=None, target=None):
    results, as_it_was = run_in_places(trial, places, shared, target)
    problem = mismatch(as_it_was, results)
    assert problem is None, f"{trial.case} on {target}, in {places}, sharing {shared}: {problem}"
    return results


@every_route
def test_any_shape_dtype_view_and_target_with_nothing_else_touched(entry, engine):
    rng = random.Random(f"{entry.name} {engine}")
    for case, target in zip(varied_cases(entry, engine, LANE_COUNTS, rng), itertools.cycle(TARGETS)):
        trial = prepare(case, seed=rng.randrange(1000))
        banks = FREE_BANKS // len(trial.tiles)
        places = {name: any_place(rng, len(tile)).within(tile.shape, banks) for name, tile in trial.tiles.items()}
        assert_right(trial, places, target=target)


@every_route
def test_an_output_may_lie_on_any_input_of_its_columns_and_dtype(entry, engine):
    rng = random.Random(f"{entry.name} {engine}")
    dtypes = dtypes_of(entry, engine)
    # int32 lets an output of lanes or counts meet the data, and one column lets it meet an index or a flag.
    tiles = [
        Form((128, 70), dtypes[0]),
        Form((50, 3), dtypes[0]),
        Form((20, 1), "int32" if "int32" in dtypes else dtypes[0]),
    ]
    for case in (case for tile in tiles for case in taken_cases(entry, engine, tile)):
        trial = prepare(case)
        inputs = list(trial.tiles)[len(entry.outputs) :]
        for output, name in itertools.product((each.name for each in entry.outputs), inputs):
            dst, src = trial.tiles[output], trial.tiles[name]
            if (dst.shape[1:], dst.dtype) == (src.shape[1:], src.dtype):
                places = {each: Place(rng.choice(legal_starts(len(trial.tiles[each]))), 1) for each in (output, name)}
                assert_right(trial, places, {output: name}, rng.choice(TARGETS))


@pytest.mark.parametrize("name", [name for name, entry in ENTRIES.items() if "vector" in entry.engine_names])
def test_the_vector_engine_gives_the_defaults_bits(name):
    for case in varied_cases(ENTRIES[name], DEFAULT, (128, 45), random.Random(name)):
        by_default, by_vector = (assert_right(prepare(each), {}) for each in (case, case.on_engine("vector")))
        for got, wanted in zip(by_vector, by_default, strict=True):
            assert_same_bits(got, wanted)


@embedded
@every_entry
def test_scratch_comes_from_alloc_within_its_bound_and_engines_stay_free(entry):
    for engine in entry.engine_names:
        tile = Form((128, 2, 40), dtypes_of(entry, engine)[0])
        for narrow in taken_cases(entry, engine, tile)[: 1 if engine == "vector" else None]:
            narrow_requests, engines = scratch_requests(narrow, margin=1)
            # Scratch is mostly taken first, so a wide call is followed to its end only if some is still to come.
            case = Case(entry, narrow.call, entry.nearest_tile(tile.but(free=(4, 1030))))
            requests, wide_engines = scratch_requests(case, margin=1, limit=20)
            if len(requests) < len(narrow_requests):
                requests, wide_engines = scratch_requests(case, margin=1)
            engines |= wide_engines
            bound = entry.scratch_bytes(case.tile) if callable(entry.scratch_bytes) else entry.scratch_bytes
            assert len(requests) <= 2, case
            assert sum(size for buffer, size in requests if buffer == nl.sbuf) <= bound, case
            assert sum(size for buffer, size in requests if buffer == nl.psum) <= 4 * KIB * (engine == "tensor"), case
            assert engine == "tensor" or "tensor" not in engines, case
            assert engine != "vector" or "scalar" not in engines, case


def plain_case(entry, dtype=None, **arguments):
    return Case(entry, Call(entry.name, **arguments), entry.nearest_tile(Form((128, 4), dtype or entry.dtypes[0])))


@embedded
@every_entry
def test_a_wrong_operand_is_named_before_anything_is_written(entry):
    cases = [plain_case(entry), *cases_on(entry, Form((128, 4), entry.dtypes[0]))]
    for operand in (*entry.outputs, *entry.inputs):
        case = next((case for case in cases if case.is_tile(operand.name)), None)
        assert case is not None, f"none of the entry's cases passes {operand.name} as a tile"
        wrongs = [lambda form: "a tile"]
        if not (operand.may_be_in_hbm or operand.is_opaque):
            wrongs.append(lambda form: nl.ndarray(*form, buffer=nl.private_hbm))
        if operand in entry.outputs and case.form(operand).shape[1] > 1:
            wrongs.append(lambda form: nl.ndarray((form.lanes, 1), form.dtype).broadcast(1, form.shape[1]))
        if case.form(operand).dtype in ("int32", "uint32"):
            wrongs.append(lambda form: nl.ndarray(form.shape, nl.float32))
        if len(case.operands) > 1 and not operand.is_opaque:
            wrongs.append(lambda form: nl.ndarray((form.lanes, 7), form.dtype))
        for wrong in wrongs:
            assert_refused(
                case, "(predicate|mask)" if operand.name == "predicate" else operand.name, **{operand.name: wrong}
            )


SHARED_MISUSES = (
    ({"width": 0}, "width must be from 1 to 128, got 0"),
    ({"width": 129}, "width must be from 1 to 128, got 129"),
    ({"mask": 0xFF}, "lane_mask"),
    ({"op": nl.subtract}, "op must be"),
    ({"engine": "scalar"}, "engine must be"),
)


@embedded
@every_entry
def test_a_wrong_argument_is_named_before_anything_is_written(entry):
    shared = [(arguments, message) for arguments, message in SHARED_MISUSES if set(arguments) <= set(entry.parameters)]
    for arguments, message in (*shared, *entry.misuses):
        assert_refused(plain_case(entry, **arguments), message)


@embedded
@every_entry
def test_an_engine_refuses_what_the_entry_says_that_it_does_not_take(entry):
    if "engine" in entry.parameters:
        dtypes = [dtype for dtype in ("float32", "int32") if dtype in entry.dtypes]
        cases = [case for dtype in dtypes for case in cases_on(entry, Form((128, 4), dtype))]
        for case, engine in itertools.product(cases, ("tensor", "dma")):
            if not case.on_engine(engine).is_taken:
                assert_refused(case.on_engine(engine), "(?i:engine)")


@embedded
@every_entry
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_the_baselines_do_the_same_work(entry, dtype):
    tile = entry.nearest_tile(Form((128, 600), dtype if dtype in entry.dtypes else entry.dtypes[0]))
    unchecked = {baseline.name for baseline in entry.baselines}
    for job in entry.jobs:
        case = Case(entry, Call(entry.name, **job.arguments), tile)
        for name, baseline in baselines_for(case).items():
            if name in unchecked or dtype == "float32":
                trial = prepare(by_hand(baseline, case))
                results = as_arrays(run(call_and_store, *trial.kernel_arguments(baseline.function)))
                assert mismatch(trial, results) is None, f"{name}, for {case}"
                unchecked.discard(name)
    assert unchecked == set(), "no job of the entry reaches these baselines"
