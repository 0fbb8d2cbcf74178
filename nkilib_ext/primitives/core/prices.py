"""The few prices that routes are chosen by, in nanoseconds. They round off the profiler's, which has the sources.

An instruction's price is the time for which it holds its engine, given the elements in each lane. An instruction
that reads the result of the one before it pays ``WAIT`` as well.
"""

import nki.isa as nisa
import nki.language as nl

from .dtypes import size_of

WAIT = 118.0


def is_trn1() -> bool:
    return nisa.get_nc_version() == nisa.nc_version.gen2


def _cycle_ns() -> float:
    """One cycle of the Vector Engine."""
    if is_trn1():
        return 0.89
    return 1.04 if nisa.get_nc_version() == nisa.nc_version.gen3 else 0.83


def vector_ns(count: float) -> float:
    """A Vector instruction that takes one element a cycle, such as a reduction or a copy out of PSUM."""
    return 72 + count * _cycle_ns()


def copy_ns(count: int, dtype: str) -> float:
    """A Vector copy within SBUF. It moves two words a cycle, or one on Trn1."""
    words = count * size_of(dtype) / 4
    return vector_ns(words if is_trn1() else words / 2)


def scalar_copy_ns(count: int, dtype: str) -> float:
    """A Scalar copy within SBUF. It moves one word a cycle."""
    return 106 + 0.84 * count * size_of(dtype) / 4


def shuffle_ns(count: int, dtype: str) -> float:
    """A shuffle. It holds the engine until its result is ready, so its reader pays no ``WAIT``."""
    return 100 + vector_ns(count * size_of(dtype) / 4)


def combine_ns(count: int, dtype: str) -> float:
    """A ``tensor_tensor`` on the Vector Engine, within SBUF."""
    cycles = 2.0 if is_trn1() else 1.0
    if dtype == nl.bfloat16 or (size_of(dtype) == 2 and not is_trn1()):
        cycles /= 2
    return vector_ns(count * cycles)


def gpsimd_ns(count: int) -> float:
    """A ``tensor_tensor`` of 32-bit integers, which only GpSimd computes exactly."""
    return 95 + 2.14 * count


def fill_ns(count: int) -> float:
    return 57 + 0.8 * count * _cycle_ns()


def transposes_ns(count: int) -> float:
    """A run of Vector transposes of up to 32 x 32 between the same two quadrants, until the last one's result."""
    return 234.0 + 93.0 * (count - 1)
