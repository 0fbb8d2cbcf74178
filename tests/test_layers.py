"""What every function of `block` and `ops` promises. All of it follows from the catalogue's examples."""

import importlib
import inspect
import itertools
import json
import math
import random
from dataclasses import replace
from functools import wraps

import numpy as np
import pytest

from nkilib_ext import nisa, nki, nl
from nkilib_ext.catalog.device import given, issue, stored
from nkilib_ext.catalog.examples import KIB, BlockEntry, OpEntry
from nkilib_ext.catalog.expectations import as_arrays
from nkilib_ext.catalog.layers import LAYER_ENTRIES
from nkilib_ext.catalog.selftest import NAMES
from nkilib_ext.cli import main
from nkilib_ext.sim.machine.dtypes import SIZE
from tests import running
from tests.harness import Window, off_chip, on_chip, seen
from tests.running import FREE_BANKS, OWN, TARGETS, Place, assert_same_bits, legal_starts, run

WHOLE = Window((), psum=False)


def every(kind):
    entries = {name: entry for name, entry in LAYER_ENTRIES.items() if isinstance(entry, kind)}
    return pytest.mark.parametrize("entry", entries.values(), ids=list(entries))


def paired(examples, settings):
    """Each example and each setting at least once; with `--thorough`, every pair."""
    if running.thorough:
        return list(itertools.product(examples, settings))
    pairs = zip(itertools.cycle(examples), itertools.cycle(settings))
    return list(itertools.islice(pairs, max(len(examples), len(settings))))


@pytest.mark.parametrize("layer", ["block", "ops"])
def test_every_function_has_an_entry(layer):
    module, twins = (importlib.import_module(f"nkilib_ext.{name}") for name in (layer, f"reference.{layer}"))
    entries = {name: (entry.function, entry.twin) for name, entry in LAYER_ENTRIES.items() if entry.layer == layer}
    assert entries == {f"{layer}.{name}": (getattr(module, name), getattr(twins, name)) for name in module.__all__}


@every((BlockEntry, OpEntry))
def test_a_twin_takes_its_functions_arguments_in_order(entry):
    ours, theirs = entry.signature.parameters, inspect.signature(entry.twin).parameters
    shared = [name for name in ours if name not in ("alloc", "engine", *getattr(entry, "outputs", ()))]
    compared = [name for name in theirs if name in shared or isinstance(entry, OpEntry)]
    assert [(name, theirs[name].default) for name in compared] == [(name, ours[name].default) for name in shared]


@every(OpEntry)
def test_an_op_agrees_with_its_twin_on_every_target_and_on_two_cores(entry):
    settings = [("trn2", 1), ("trn3", 2), ("trn1", 1), *[("trn2", 2), ("trn3", 1)] * running.thorough]
    for example, (target, cores) in paired(entry.examples, settings):
        arguments = example.drawn()
        kernel, passed = entry.launch(arguments)
        results = as_arrays(run(kernel, *passed, target=target, cores=cores))
        assert entry.mismatch(arguments, results) is None, f"{example}, on {cores} of {target}"
        for before, after in zip(entry.launch(arguments)[1], passed, strict=True):
            if isinstance(after, np.ndarray) and not any(np.array_equal(after, each) for each in results):
                assert_same_bits(after, before)  # an input changes only if the op returns it


@nki.jit
def calling(name, a, b=None, c=None, d=None, e=None, f=None):
    entry = LAYER_ENTRIES[name]
    return entry.function(*(a, b, c, d, e, f)[: len(entry.signature.parameters)])


@every(OpEntry)
def test_an_op_can_be_called_inside_another_kernel(entry):
    arguments = entry.examples[-1].drawn(seed=1)
    results = as_arrays(run(calling, entry.name, *entry.launch(arguments)[1], cores=2))
    assert entry.mismatch(arguments, results) is None


def in_hbm(tensor):
    copy = nl.ndarray(tensor.shape, dtype=tensor.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=copy, src=tensor)
    return copy


@nki.jit
def call_in_windows(key, owners, windows, tensors_in_hbm, a, b=None, c=None, d=None):
    """Operand i is ``windows[i]`` of tensor ``owners[i]``. Returns all the tensors, whole, as the call leaves them."""
    parents = [
        in_hbm(tensor) if owner in tensors_in_hbm else on_chip(tensor, windows[owners.index(owner)])
        for owner, tensor in enumerate(given(a, b, c, d))
    ]
    issue(key, [seen(parents[owner], window) for owner, window in zip(owners, windows, strict=True)], None)
    return tuple(each if owner in tensors_in_hbm else off_chip(each) for owner, each in enumerate(parents))


def assert_right_in_places(entry, arguments, places, target, shared=None):
    """The outputs are the twin's, and nothing else has changed. ``shared`` maps an output to the input that it is."""
    tensors, shared = entry.tensors(arguments), shared or {}
    windows = {name: WHOLE if name in entry.in_hbm else places[name].window(tensors[name].shape) for name in tensors}
    before = {name: places[name].parent(tensors[name], seed) for seed, name in enumerate(tensors) if name not in shared}
    owners = tuple(list(before).index(shared.get(name, name)) for name in tensors)
    whole = tuple(list(before).index(name) for name in entry.in_hbm)
    passed = entry.key(arguments), owners, tuple(windows.values()), whole, *before.values()
    after = dict(zip(before, as_arrays(run(call_in_windows, *passed, target=target)), strict=True))
    results = []
    for name in (name for name in tensors if name in entry.outputs):
        owner, window = shared.get(name, name), running.key(windows[name])
        results.append(after[owner][window].copy())
        after[owner][window] = before[owner][window]
    assert entry.mismatch(arguments, results) is None, f"on {target}, in {places}, sharing {shared}"
    for name in before:
        assert_same_bits(after[name], before[name])


def any_places(entry, arguments, rng):
    tensors, places = entry.tensors(arguments), {}
    for name, tensor in tensors.items():
        if name in entry.in_hbm:
            places[name] = OWN
        else:
            place = Place(rng.choice(legal_starts(len(tensor))), 1, rng.choice([1, 1, 2]), psum=rng.random() < 0.2)
            places[name] = place.within(tensor.shape, FREE_BANKS // len(tensors))
    return places


@every(BlockEntry)
def test_a_block_function_agrees_with_its_twin_in_any_view_and_touches_nothing_else(entry):
    rng = random.Random(entry.name)
    for example, target in paired(entry.examples, TARGETS):
        arguments = example.drawn()
        assert_right_in_places(entry, arguments, any_places(entry, arguments, rng), target)


@every(BlockEntry)
def test_an_output_may_be_any_input_of_its_shape_and_dtype(entry):
    rng, tried = random.Random(entry.name), set()
    read_by_twin = inspect.signature(entry.twin).parameters
    for example in entry.examples:
        arguments = example.drawn()
        tiles = {name: tile for name, tile in entry.tensors(arguments).items() if name not in entry.in_hbm}
        outputs = [name for name in tiles if name in entry.outputs and name not in read_by_twin]
        for dst, src in itertools.product(outputs, [name for name in tiles if name not in entry.outputs]):
            is_alike = (tiles[dst].shape, tiles[dst].dtype) == (tiles[src].shape, tiles[src].dtype)
            if is_alike and (running.thorough or (dst, src) not in tried):
                tried.add((dst, src))
                places = any_places(entry, arguments, rng)
                assert_right_in_places(entry, arguments, places | {dst: places[src]}, rng.choice(TARGETS), {dst: src})


@pytest.mark.embedded
@every(BlockEntry)
def test_scratch_comes_from_alloc_within_its_bound(entry):
    real, taken = nl.ndarray, {}

    def alloc(shape, dtype, buffer, /):
        assert shape[0] == 128, "scratch is asked for in tiles of 128 lanes"
        taken[buffer] += math.prod(shape[1:]) * SIZE[dtype]
        return real(shape, dtype, buffer)

    def only_in_hbm(shape, dtype, buffer=nl.sbuf, **options):
        assert not nl.is_on_chip(buffer), "the function allocated for itself"
        return real(shape, dtype, buffer, **options)

    def kernel(key, names, *tensors):
        pairs = zip(names, tensors, strict=True)
        tiles = [in_hbm(tensor) if name in entry.in_hbm else nl.load(tensor) for name, tensor in pairs]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(nl, "ndarray", only_in_hbm)
            outputs = issue(key, tiles, alloc)
        return tuple(map(stored, outputs))

    for example in (*entry.examples, *entry.benchmarks) if running.thorough else entry.examples[:1]:
        arguments = example.drawn()
        tensors = entry.tensors(arguments)
        taken.update({nl.sbuf: 0, nl.psum: 0})
        results = run(kernel, entry.key(arguments), tuple(tensors), *tensors.values())
        assert entry.mismatch(arguments, as_arrays(results)) is None, example
        bound = entry.scratch_bytes(example) if callable(entry.scratch_bytes) else entry.scratch_bytes
        assert taken[nl.sbuf] <= bound, example
        assert taken[nl.psum] <= 4 * KIB, example


def test_the_comparison_notices_a_wrong_element_shape_dtype_or_count():
    entry = LAYER_ENTRIES["block.scan"]
    arguments = entry.examples[0].drawn()
    dst, total = entry.expected(arguments).values()
    assert entry.mismatch(arguments, [dst, total]) is None
    spoilt = dst.copy()
    spoilt[3, 2] += 2 * entry.tolerance * np.abs(dst).max()
    assert entry.mismatch(arguments, [spoilt, total]).startswith("dst[3, 2] is")
    assert entry.mismatch(arguments, [dst, total * np.nan]).startswith("total[0, 0] is nan")
    assert entry.mismatch(arguments, [dst, total[:1]]).startswith("total is (1, 1) float32, expected")
    assert entry.mismatch(arguments, [dst.astype(np.float64), total]).startswith("dst is (100, 37) float64")
    assert entry.mismatch(arguments, [dst]) == "the kernel gave 1 output(s), expected 2"


@pytest.mark.embedded
def test_selftest_runs_both_layers_and_reports_a_wrong_result(monkeypatch, capsys):
    take = LAYER_ENTRIES["ops.take"]
    monkeypatch.setitem(
        LAYER_ENTRIES, take.name, replace(take, twin=wraps(take.twin)(lambda **given: take.twin(**given) + 1))
    )
    assert main(["selftest", "--json", "block.load", "ops.take"]) == 1
    counts = json.loads(capsys.readouterr().out)["primitives"]
    assert (counts["block.load"]["failed"], counts["ops.take"]["failed"]) == (0, len(take.examples))
    assert set(LAYER_ENTRIES) < set(NAMES)
