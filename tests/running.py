"""Runs kernels on the chosen backend, and checks a primitive's call together with its surroundings."""

import os
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import nkilib_ext
from nkilib_ext.backend import require_device
from nkilib_ext.catalog.calls import WITH_LANES, Call, call_primitive
from nkilib_ext.catalog.expectations import mismatch
from nkilib_ext.catalog.pricing import blank_dst
from tests.harness import Window, call_in_windows

LANE_COUNTS = (1, 2, 5, 31, 32, 33, 64, 65, 96, 100, 127, 128)
TARGETS = ("trn1", "trn2", "trn3")
bfloat16 = ml_dtypes.bfloat16
FLOATS = (np.float32, bfloat16, np.float16)
INTEGERS = (np.int32, np.uint32, np.int16, np.uint16, np.int8, np.uint8)
DTYPES = (*FLOATS, ml_dtypes.float8_e4m3, ml_dtypes.float8_e5m2, *INTEGERS)
_backend = "embedded"


def choose(backend):
    global _backend
    _backend = backend
    if backend == "device":
        require_device()
        call_primitive(np.zeros((1, 1), np.float32), np.zeros((1, 1), np.float32), Call("flip"))


def run(kernel, *args, target=None):
    """On the embedded simulator, always in hostile mode. A device is whatever target it is."""
    if _backend != "device":
        return nkilib_ext.simulate(kernel, target or "trn2", hostile=_backend == "embedded")(*args)
    return kernel(*args)


def needs_trn2_or_later():
    if _backend == "device" and os.environ.get("NEURON_PLATFORM_TARGET_OVERRIDE") in ("trn1", "inf2", "gen2"):
        pytest.skip("this device's Tensor Engine does not take infinities")


def random_bits(shape, dtype, seed=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def random_values(shape, dtype, seed=0):
    """Finite floats near 1 in size, so that products stay in range; integers of the whole range."""
    if np.dtype(dtype).kind in "iu":
        return random_bits(shape, dtype, seed)
    rng = np.random.default_rng(seed)
    return (rng.uniform(0.5, 1.6, shape) * rng.choice([-1, 1], shape)).astype(dtype)


def assert_same_bits(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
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

    def window(self, shape):
        first = self.lane or 0
        free = [(self.margin, self.margin + size, 1) for size in shape[1:-1]]
        last = (self.margin, self.margin + (shape[-1] - 1) * self.step + 1, self.step)
        return Window(((first, first + shape[0], 1), *free, last), self.psum)

    def parent(self, array, seed):
        """The array among random bits, which for floats include NaN and infinities."""
        window = self.window(array.shape)
        lanes = len(array) if self.lane is None else 128
        parent = random_bits((lanes, *(stop + self.margin for _, stop, _ in window.slices[1:])), array.dtype, seed)
        parent[key(window)] = array
        return parent


OWN = Place()
WHOLE = Place(lane=0)


def key(window):
    return tuple(slice(*each) for each in window.slices)


def results_of(call, src, src_at=OWN, dst_at=OWN, in_place=False, target=None, lane_dtype=np.int32):
    """dst and dst_lane, and dst as it was before; having checked that nothing around them changed."""
    blank = blank_dst(call, src)
    src_window, dst_window = src_at.window(src.shape), dst_at.window(blank.shape)
    src_parent = src_at.parent(src, 1)
    dst_parent = src_parent if in_place else dst_at.parent(random_bits(blank.shape, blank.dtype, 2), 3)
    lanes_parent = dst_at.parent(np.zeros(blank.shape, lane_dtype), 4)
    arguments = src_parent, dst_parent.copy(), lanes_parent, call, src_window, dst_window, in_place
    src_after, *afters = run(call_in_windows, *arguments, target=target)
    if not in_place:
        assert_same_bits(src_after, src_parent)
    results = []
    for after, before in zip(afters[: 1 + (call.name in WITH_LANES)], (dst_parent, lanes_parent), strict=False):
        results.append(after[key(dst_window)].copy())
        after[key(dst_window)] = before[key(dst_window)]
        assert_same_bits(after, before)
    return tuple(results), dst_parent[key(dst_window)]


def check(call, src, *places, **options):
    """Run the call, compare it with the reference, and return dst, or dst and dst_lane."""
    results, old_dst = results_of(call, src, *places, **options)
    assert mismatch(call, src, results, old_dst) is None, call
    return results if len(results) > 1 else results[0]


def check_in_place(call, src, **options):
    """At every pair of lanes on which dst and src may start in one tile."""
    for src_lane in legal_starts(len(src)):
        for dst_lane in legal_starts(len(blank_dst(call, src))):
            check(call, src, Place(src_lane, 2), Place(dst_lane, 2), in_place=True, **options)
