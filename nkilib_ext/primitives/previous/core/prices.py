"""The few prices that routes are chosen by, in nanoseconds. They round off the profiler's, which has the sources.

An instruction's price is the time for which it holds its engine, given the elements in each lane. An instruction
that reads the result of the one before it pays ``WAIT`` as well.
"""

import nki.isa as nisa

from .dtypes import size_of
from .types import QUADRANT

WAIT = 118.0
SHORTEST_QUICK_STORE = 32  # bytes a lane; shorter stores to HBM take turns
_TRN1_CYCLE = 0.857  # of Trn2's, on the Vector Engine and on GpSimd
FEWEST_TO_REPACK = 64  # columns; fewer gain too little from travelling as another dtype


def is_trn1() -> bool:
    return nisa.get_nc_version() == nisa.nc_version.gen2


def _clock() -> float:
    """The Vector Engine's cycle, as a share of that on Trn2, where the prices were measured."""
    version = nisa.get_nc_version()
    if version == nisa.nc_version.gen3:
        return 1.0
    return _TRN1_CYCLE if version == nisa.nc_version.gen2 else 0.8


def _gpsimd_clock() -> float:
    return _TRN1_CYCLE if is_trn1() else 1.0


def vector_ns(count: float) -> float:
    """A Vector instruction that takes one element a cycle, such as a reduction or a copy out of PSUM."""
    return _clock() * (1.04 * max(64, count) if is_trn1() else 72 + 1.04 * count)


def strided_ns(count: int, stride_bytes: int) -> float:
    """The same for elements that lie apart. Trn1 streams them at half its rate if the stride is 16 bytes or more."""
    return vector_ns(2 * count if is_trn1() and stride_bytes >= 16 else count)


def copy_ns(count: int, dtype: str) -> float:
    """A Vector copy within SBUF. It moves two words a cycle, or one on Trn1."""
    words = count * size_of(dtype) / 4
    return vector_ns(words if is_trn1() else words / 2)


def scalar_copy_ns(count: int, dtype: str) -> float:
    """A Scalar copy within SBUF. It moves one word a cycle."""
    return 106 + 0.84 * count * size_of(dtype) / 4


def shuffle_ns(count: int, dtype: str) -> float:
    """A shuffle. From Trn2 on it holds the engine until its result is ready, so its reader pays no ``WAIT``."""
    is_repacked = count > FEWEST_TO_REPACK and count * size_of(dtype) % 4 == 0
    words = count * size_of(dtype) / 4 if is_repacked else count
    return vector_ns(words) + (0.0 if is_trn1() else 98 * _clock())


def shuffle_wait_ns() -> float:
    """What a round of shuffling and combining waits on Trn1, beyond its one ``WAIT``."""
    return 60.0 if is_trn1() else 0.0


def combine_ns(count: int, dtype: str) -> float:
    """A ``tensor_tensor`` on the Vector Engine, within SBUF."""
    if is_trn1():
        return vector_ns(2 * count)
    return vector_ns(count / 2 if size_of(dtype) == 2 else count)


def gpsimd_ns(count: int) -> float:
    """A ``tensor_tensor`` of 32-bit integers, which only GpSimd computes exactly."""
    return _gpsimd_clock() * (95 + 2.14 * count)


def lookup_ns(count: int) -> float:
    """An ``nc_n_gather`` of this many elements, on GpSimd."""
    return _gpsimd_clock() * (177 + 3.33 * count)


def hbm_round_trip_ns(lanes: int, stored_bytes: int, loaded_bytes: int) -> float:
    """A DMA to HBM and one back, until the data can be read. The bytes are those of one lane."""
    waits = 2560.0
    bytes_per_ns = 17.0 if is_trn1() else 23.0
    if nisa.get_nc_version() == nisa.nc_version.gen4:
        waits = 1260.0
        bytes_per_ns = 38.0
    share = min(lanes, 8)  # the lanes of one DMA engine
    store = share * stored_bytes / bytes_per_ns
    if stored_bytes < SHORTEST_QUICK_STORE:
        store = lanes * (26.0 if stored_bytes < 4 else 11.0)
    return waits + store + share * loaded_bytes / bytes_per_ns


def fill_ns(count: int) -> float:
    return vector_ns(count) if is_trn1() else _clock() * (57 + 0.83 * count)


def hidden_fill_ns(count: int) -> float:
    """A fill that is issued while the engine waits for a result anyway."""
    return fill_ns(count) if is_trn1() else max(0.0, fill_ns(count) - WAIT)


def transposes_ns(count: int) -> float:
    """A run of Vector transposes between the same two quadrants. From Trn2 on, the first holds the engine longer."""
    if is_trn1():
        return count * vector_ns(QUADRANT)
    return _clock() * (141 + count * (60 + 1.04 * QUADRANT))


def transpose_wait_ns(count: int) -> float:
    """From the end of such a run until its last result can be read."""
    if is_trn1():
        return 89.0
    return 35.0 if count == 1 else 35 + 140 * _clock()
