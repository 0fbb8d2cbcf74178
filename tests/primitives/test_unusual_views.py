"""Views that no slice makes: columns in reverse order, and a tile that is chosen when the kernel runs."""

import pytest

from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.entries import case_of
from nkilib_ext.catalog.expectations import as_arrays, mismatch
from nkilib_ext.catalog.trials import prepare
from tests.harness import VIEWS, call_in_views
from tests.running import run

WIDE = AsTile(wide=True)
CALLS = (
    Call("all_reduce", mask=WIDE),
    Call("segmented_scan", heads=WIDE),
    Call("linear_scan", "tensor", a=WIDE),
    Call("gather"),
    Call("compact", "tensor"),
    Call("sort"),
)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_every_operand_may_be_such_a_view(call, view):
    trial = prepare(case_of(call, (128, 6), "float32"))
    results = as_arrays(run(call_in_views, view, *trial.kernel_arguments()))
    assert mismatch(trial, results[: len(trial.case.entry.outputs)]) is None
