"""Runs kernels on the chosen backend, and checks a primitive's call together with its surroundings."""

import math
import os
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
import pytest

import nkilib_ext
from nkilib_ext import sdk
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import call_and_store
from nkilib_ext.catalog.entries import case_of
from nkilib_ext.catalog.expectations import as_arrays, mismatch
from nkilib_ext.catalog.trials import Trial, invocation, prepare, why_unusable
from tests.harness import Window, call_in_place_on_loaded_lanes, call_in_windows

LANE_COUNTS = (1, 2, 5, 31, 32, 33, 64, 65, 96, 100, 127, 128)
TARGETS = ("trn1", "trn2", "trn3")
FREE_BANKS = 6  # of PSUM, beside the scratch of a route on the Tensor Engine
bfloat16 = ml_dtypes.bfloat16
FLOATS = (np.float32, bfloat16, np.float16)
INTEGERS = (np.int32, np.uint32, np.int16, np.uint16, np.int8, np.uint8)
DTYPES = (*FLOATS, ml_dtypes.float8_e4m3, ml_dtypes.float8_e5m2, *INTEGERS)
_backend = "embedded"
thorough = False


def choose(backend, is_thorough):
    global _backend, thorough
    _backend, thorough = backend, is_thorough
    if backend == "device":
        smallest = trial_of(Call("flip"), np.zeros((1, 1), np.float32))
        run(call_and_store, *smallest.kernel_arguments(), cores=sdk.cores())


def run(kernel, *args, target=None, cores=1):
    """Pass ``cores`` rather than ``kernel[2]``: a device takes only the number that it is configured for.

    The embedded simulator is always in hostile mode. On AWS's, the kernel also goes through the compiler's verifier.
    A device is whatever target it is.
    """
    if _backend == "device":
        if cores != sdk.cores():
            pytest.skip(f"needs NEURON_LOGICAL_NC_CONFIG={cores}")
        return sdk.on_device(sdk.on_cores(kernel, cores))(*args)
    target = target or "trn2"
    if _backend == "sdk" and why_unusable(sdk.verify) is None and (cores == 1 or target != "trn1"):
        sdk.verify(kernel, args, target, cores)
    return nkilib_ext.simulate(sdk.on_cores(kernel, cores), target, hostile=_backend == "embedded")(*args)


def a_share_of(values, phase=0):
    """Every third value of a long sweep, starting where ``phase`` says; with `--thorough`, all of them."""
    return list(values) if thorough else list(values)[phase % 3 :: 3]


def needs_trn2_or_later():
    if _backend == "device" and os.environ.get("NEURON_PLATFORM_TARGET_OVERRIDE") in ("trn1", "inf2", "gen2"):
        pytest.skip("this device is a Trn1 or an Inf2")


def random_bits(shape, dtype, seed=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    words = np.random.PCG64(seed).random_raw(-(-size // 8))
    return words.view(np.uint8)[:size].view(dtype).reshape(shape)


def random_values(shape, dtype, seed=0):
    """Finite floats near 1 in size, so that products stay in range; integers of the whole range."""
    if np.dtype(dtype).kind in "iu":
        return random_bits(shape, dtype, seed)
    rng = np.random.default_rng(seed)
    return (rng.uniform(0.5, 1.6, shape) * rng.choice([-1, 1], shape)).astype(dtype)


def assert_same_bits(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    if got.tobytes() != wanted.tobytes():  # far quicker than NumPy's assertion, which is here for its message
        np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), wanted.view(f"u{got.itemsize}"))


def legal_starts(lanes):
    return (0, 32, 64, 96) if lanes <= 32 else (0, 64) if lanes <= 64 else (0,)


@dataclass(frozen=True)
class Place:
    """A view of a larger tile. By default the operand is a tile of its own, which hostile mode moves off lane 0."""

    lane: int | None = None
    margin: int = 0  # elements before and after it, on every free axis
    step: int = 1  # along the last axis
    psum: bool = False

    def within(self, shape, banks):
        """This place, but in SBUF if a tile of words would take more banks of PSUM than that."""
        size = 4 * math.prod(stop + self.margin for _, stop, _ in self.window(shape).slices[1:])
        return replace(self, psum=self.psum and size <= banks * 2048)

    def window(self, shape):
        first = self.lane or 0
        free = [(self.margin, self.margin + size, 1) for size in shape[1:-1]]
        last = (self.margin, self.margin + (shape[-1] - 1) * self.step + 1, self.step)
        return Window(((first, first + shape[0], 1), *free, last), self.psum)

    def parent(self, array, seed):
        """The array among random bits, which for floats include NaN and infinities."""
        if self.lane is None and (self.margin, self.step) == (0, 1):
            return array.copy()
        window = self.window(array.shape)
        lanes = len(array) if self.lane is None else 128
        parent = random_bits((lanes, *(stop + self.margin for _, stop, _ in window.slices[1:])), array.dtype, seed)
        parent[key(window)] = array
        return parent


OWN = Place()
WHOLE = Place(lane=0)


def key(window):
    return tuple(slice(*each) for each in window.slices)


def case_for(call, src):
    return case_of(call, src.shape, src.dtype.name)


def trial_of(call, src):
    """The call with ``src`` as its main input."""
    return prepare(case_for(call, src), src)


def dst_form(call, src):
    case = case_for(call, src)
    return case.form(case.entry.outputs[0])


def run_in_places(trial, places, shared=None, target=None):
    """Run a trial with its operands in these places, and check that nothing but its outputs changed.

    ``shared`` maps an output to the input in whose tile it lies. Returns the outputs, and the trial with its outputs'
    tiles as they were before the call.
    """
    outputs, shared = [output.name for output in trial.case.entry.outputs], shared or {}
    places = {name: places.get(name, OWN) for name in trial.tiles}
    windows = {name: places[name].window(tile.shape) for name, tile in trial.tiles.items()}
    before = {}
    for seed, (name, tile) in enumerate(trial.tiles.items()):
        if name not in shared:
            content = random_bits(tile.shape, tile.dtype, seed + 50) if name in outputs else tile
            before[name] = places[name].parent(content, seed)
    owner = {name: shared.get(name, name) for name in trial.tiles}
    owners = tuple(list(before).index(name) for name in owner.values())
    arguments = invocation(trial.case), owners, tuple(windows.values()), *before.values()
    after = dict(zip(before, as_arrays(run(call_in_windows, *arguments, target=target)), strict=True))
    results, old = [], {}
    for name in outputs:
        results.append(after[owner[name]][key(windows[name])].copy())
        old[name] = after[owner[name]][key(windows[name])] = before[owner[name]][key(windows[name])]
    for name in before:
        assert_same_bits(after[name], before[name])
    return tuple(results), Trial(trial.case, {**trial.tiles, **old})


def results_of(call, src, src_at=OWN, dst_at=OWN, in_place=False, target=None, others_at=OWN):
    """As ``run_in_places``, with ``src`` as the main input. In place, the first output lies in src's tile."""
    trial = trial_of(call, src)
    inputs, outputs = trial.case.entry.inputs, trial.case.entry.outputs
    places = dict.fromkeys(trial.tiles, others_at)
    places |= {main.name: src_at for main in inputs[:1]} | {output.name: dst_at for output in outputs}
    return run_in_places(trial, places, {outputs[0].name: inputs[0].name} if in_place else None, target)


def check(call, src, *places, **options):
    """Run the call, compare it with the reference, and return its output, or a tuple of several."""
    results, trial = results_of(call, src, *places, **options)
    problem = mismatch(trial, results)
    assert problem is None, f"{trial.case}: {problem}"
    return results if len(results) > 1 else results[0]


def check_in_place(call, src, **options):
    """At every pair of lanes on which dst and src may start in one tile."""
    for src_lane in legal_starts(len(src)):
        for dst_lane in legal_starts(dst_form(call, src).lanes):
            check(call, src, Place(src_lane, 2), Place(dst_lane, 2), in_place=True, **options)


def run_on_loaded_lanes(call, src, lanes):
    """In place, on a tile of which only these lanes were ever written."""
    return run(call_in_place_on_loaded_lanes, src, invocation(case_for(call, src)), lanes)
