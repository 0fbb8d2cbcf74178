"""What might stop a first run on AWS's SDK, and shows only when the primitives are traced."""

import pytest

from nkilib_ext.catalog.entries import ENTRIES, cases_on
from nkilib_ext.catalog.entry import Form
from nkilib_ext.catalog.pricing import price_case

pytestmark = pytest.mark.embedded


def short_repeating_transposes(instructions):
    """AWS's kernels give the Vector Engine's transpose an input that repeats only as a whole square."""
    inputs = [each.inputs[0] for each in instructions if each.name == "nc_transpose" and each.engine == "vector"]
    return [each for each in inputs if each.elements > 1 and 0 in each.strides and each.lanes * each.elements < 32 * 32]


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=list(ENTRIES))
def test_no_short_column_is_repeated(entry):
    for tile, target in ((Form((45, 3), "float32"), "trn2"), (Form((100, 40), "int32"), "trn1")):
        for case in cases_on(entry, tile):
            if case.is_taken and tile.dtype in entry.dtypes:
                instructions = price_case(case, target).instructions
                assert short_repeating_transposes(instructions) == []
