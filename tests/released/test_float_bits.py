"""A float sum, product or scan on the default engine gives the bits that it gave in release 0.1.0."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.released.float_bits import FUNCTIONS, cases, digest

pytestmark = pytest.mark.embedded
RELEASED = json.loads(Path(__file__).with_name("float_bits.json").read_text())

ROUNDS_TWICE = np.array(1 + 2**-8 + 2**-30).astype(ml_dtypes.bfloat16) == 1  # from float64, by way of float32


@pytest.mark.skipif(bool(ROUNDS_TWICE), reason="this old ml_dtypes makes other inputs from the seeds")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_bits_are_the_released_ones(function):
    assert [str(case) for case in cases(function) if digest(case) != RELEASED[str(case)]] == []
