"""The cycles that the docstrings state for a wide tile are those of the cost model."""

import re

import pytest

import nkilib_ext
from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.pricing import price

pytestmark = pytest.mark.embedded
COLUMNS = 2048
TRN2_VECTOR_GHZ = 0.96
NARROW, WIDE = AsTile(wide=False), AsTile(wide=True)


@pytest.mark.parametrize(
    "calls",
    [
        [Call("reduce"), Call("reduce", mask=WIDE)],
        [Call("all_reduce"), Call("all_reduce", mask=WIDE)],
        [Call("inclusive_scan")],
        [Call("exclusive_scan")],
        [Call("segmented_scan", heads=NARROW), Call("segmented_scan", heads=WIDE)],
        [Call("segmented_all_reduce", heads=NARROW), Call("segmented_all_reduce", heads=WIDE)],
        [Call("linear_scan", a=WIDE), Call("linear_scan", a=NARROW)],
    ],
    ids=lambda calls: calls[0].name,
)
def test_a_docstring_states_the_modelled_cycles(calls):
    """``calls`` are those that the Cost line speaks of, in its order."""
    cost_line = getattr(nkilib_ext, calls[0].name).__doc__.partition("Cost:")[2]
    stated = [int(cycles) for cycles in re.findall(r"(?:about|or) (\d+)", cost_line)]
    times = [price(call, (128, COLUMNS), "float32", "trn2").timing.in_order.total for call in calls]
    assert stated == pytest.approx([ns * TRN2_VECTOR_GHZ / COLUMNS for ns in times], rel=0.12)
