"""A number that stands for a tile must fit the tile's dtype, in every primitive and in its reference."""

import ml_dtypes
import numpy as np
import pytest

from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import ENTRIES
from nkilib_ext.catalog.expectations import expected
from tests.blank_calls import assert_refused
from tests.running import bfloat16, case_for, check, trial_of

fp8 = ml_dtypes.float8_e4m3fn
TAKERS = [
    (Call("shuffle_up"), "fill"),
    (Call("shuffle_down"), "fill"),
    (Call("where"), "on_false"),
    (Call("inclusive_scan", op="maximum"), "initial"),
    (Call("exclusive_scan", op="maximum"), "initial"),
    (Call("segmented_scan", op="maximum"), "initial"),
]
every_taker = pytest.mark.parametrize(("call", "role"), TAKERS, ids=[call.name for call, _ in TAKERS])


def assert_both_refuse(call, role, number, dtype):
    call, src = call.but(**{role: number}), np.ones((4, 2), dtype)
    assert_refused(case_for(call, src), f"{role} must be .* holds")
    with pytest.raises(ValueError, match=f"^{role} must be a number that .* holds"):
        expected(trial_of(call, src))


def test_no_primitive_that_takes_a_number_is_left_out():
    takers = {
        name
        for name, entry in ENTRIES.items()
        if any("float" in str(parameter.annotation) for parameter in entry.parameters.values())
    }
    assert takers == {"branch", "linear_scan", *(call.name for call, _ in TAKERS)}


@pytest.mark.embedded
@every_taker
@pytest.mark.parametrize(
    ("number", "dtype"),
    [
        (-np.inf, fp8),
        (465, fp8),
        (-1e9, fp8),
        (-1e9, np.float16),  # as -inf, this mask would make NaN of a softmax with nothing visible
        (np.finfo(np.float32).min, bfloat16),
        (65519.9999, np.float16),  # as a float32 it is 65520, which rounds to infinity
        (np.float32(1e5), np.float16),
        (1e39, np.float32),
        pytest.param(10**400, bfloat16, id="400 digits"),
        (-1, np.uint8),
        (np.uint8(200), np.int8),
        (2**31, np.int32),
        (10**30, np.int32),
        (0.5, np.int32),
        (np.nan, np.int32),
    ],
)
def test_a_number_that_the_dtype_cannot_hold_is_refused(call, role, number, dtype):
    assert_both_refuse(call, role, number, dtype)


@pytest.mark.embedded
def test_a_recurrence_starts_from_a_float32():
    assert_both_refuse(Call("linear_scan"), "initial", 1e39, np.float16)
    check(Call("linear_scan", initial=1e5, dst_dtype="float32"), np.ones((4, 2), np.float16))


@every_taker
@pytest.mark.parametrize(
    ("number", "dtype"),
    [
        (448, fp8),
        (65519.0, np.float16),
        (-65504, np.float16),
        (-np.inf, ml_dtypes.float8_e5m2),
        (fp8(3), np.float32),
        (np.float16(3), bfloat16),
        (np.int8(-128), np.int8),
        (np.uint32(2**32 - 1), np.uint32),
    ],
)
def test_a_number_that_fits_is_taken_whatever_its_own_type(call, role, number, dtype):
    check(call.but(**{role: number}), np.ones((4, 2), dtype))
