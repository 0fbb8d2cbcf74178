"""Families of dtypes."""

import nki.language as nl

HALF_FLOATS = (nl.bfloat16, nl.float16)
BYTE_FLOATS = (nl.float8_e4m3, nl.float8_e4m3fn, nl.float8_e5m2)
FLOATS = (nl.float32, nl.tfloat32) + HALF_FLOATS + BYTE_FLOATS
WORD_INTEGERS = (nl.int32, nl.uint32)  # the ones that float32 cannot hold
INTEGERS = WORD_INTEGERS + (nl.int16, nl.uint16, nl.int8, nl.uint8)
SIGNED = (nl.int32, nl.int16, nl.int8)


def size_of(dtype: str) -> int:
    if dtype in (nl.float32, nl.tfloat32, nl.int32, nl.uint32):
        return 4
    return 2 if dtype in (nl.bfloat16, nl.float16, nl.int16, nl.uint16) else 1


def signed_maximum(dtype: str) -> int:
    """The largest signed integer of this size. The compiler's own integers go no higher than int32's."""
    size = size_of(dtype)
    if size == 4:
        return 2147483647
    return 32767 if size == 2 else 127


def holds_float(dtype: str, value: float) -> bool:
    """Whether the number survives in this float dtype: it may be rounded, but not into +inf or a NaN.

    A negative float32 may round to -inf, because masks such as -1e9 in float16 mean just that.
    """
    if value != value:
        return True
    if dtype == nl.float8_e4m3fn:  # it has no infinity
        return -464.0 <= value <= 464.0  # this tie rounds down
    if value == float("inf") or value == float("-inf"):
        return True
    # Each limit lies halfway between the largest finite number and the next power of its spacing.
    limit = 3.4028235677973366e38
    if value < 0:
        return -limit < value
    if dtype == nl.bfloat16:
        limit = 3.39617752923046e38
    elif dtype == nl.float16:
        limit = 65520.0
    elif dtype == nl.float8_e5m2:
        limit = 61440.0
    elif dtype == nl.float8_e4m3:
        limit = 248.0
    if size_of(dtype) < 4:
        limit -= limit / 16777216  # the number becomes a float32 first, which may round it up to the limit
    return value < limit
