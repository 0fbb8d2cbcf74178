"""Families of dtypes, and the numbers that each can hold."""

import math

import nki.language as nl

HALF_FLOATS = (nl.bfloat16, nl.float16)
BYTE_FLOATS = (nl.float8_e4m3, nl.float8_e4m3fn, nl.float8_e5m2)
FLOATS = (nl.float32, nl.tfloat32, *HALF_FLOATS, *BYTE_FLOATS)
WORD_INTEGERS = (nl.int32, nl.uint32)  # the ones that float32 cannot hold
INTEGERS = (*WORD_INTEGERS, nl.int16, nl.uint16, nl.int8, nl.uint8)
SIGNED = (nl.int32, nl.int16, nl.int8)

_SIZES = dict.fromkeys((nl.float32, nl.tfloat32, *WORD_INTEGERS), 4) | dict.fromkeys(
    (*HALF_FLOATS, nl.int16, nl.uint16), 2
)
# Each float's largest finite number, and the bits of its fraction. A tfloat32 is stored as a float32.
_FLOAT_FORMATS = {
    nl.float32: (3.4028234663852886e38, 23),
    nl.tfloat32: (3.4028234663852886e38, 23),
    nl.bfloat16: (3.3895313892515355e38, 7),
    nl.float16: (65504.0, 10),
    nl.float8_e5m2: (57344.0, 2),
    nl.float8_e4m3: (240.0, 3),
    nl.float8_e4m3fn: (448.0, 3),
}


def size_of(dtype: str) -> int:
    return _SIZES.get(dtype, 1)


def finite_range(dtype: str) -> tuple[float, float]:
    """The lowest and the highest finite number."""
    if dtype in FLOATS:
        return -_FLOAT_FORMATS[dtype][0], _FLOAT_FORMATS[dtype][0]
    values = 1 << 8 * size_of(dtype)
    return (-values // 2, values // 2 - 1) if dtype in SIGNED else (0, values - 1)


def holds_float(dtype: str, value: float) -> bool:
    """Whether the number survives in this float dtype: it may be rounded, but not into an infinity or a NaN."""
    largest, fraction = _FLOAT_FORMATS[dtype]
    limit = largest + 2.0 ** (math.floor(math.log2(largest)) - fraction - 1)  # halfway to the next number
    if dtype == nl.float8_e4m3fn:  # it has no infinity, and this tie rounds down
        return not abs(value) > limit
    if size_of(dtype) < 4:
        limit -= limit / 2**24  # the number becomes a float32 first, which may round it up to the limit
    return not limit <= abs(value) < math.inf


def tensor_engine_dtype(dtype: str) -> str:
    """What the Tensor Engine takes these floats as."""
    return dtype if dtype in HALF_FLOATS else nl.float32
