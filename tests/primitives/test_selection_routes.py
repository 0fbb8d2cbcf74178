"""Every route of a selection gives the right result, and the cheapest is chosen."""

import numpy as np
import pytest

from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.pricing import price
from tests.every_route import by_every_route
from tests.primitives.test_selection import check_bits, hard_integers, hard_keys
from tests.running import TARGETS, bfloat16

pytestmark = pytest.mark.embedded


def time_of(call, columns, dtype="float32", target="trn2"):
    return price(call, (128, columns), dtype, target).timing.in_order.total


@pytest.mark.parametrize(
    ("call", "lanes", "dtype"),
    [
        (Call("argmax"), 70, np.float32),
        (Call("argmin", "tensor", width=16), 48, bfloat16),
        (Call("argmax", "tensor", width=5), 33, np.float16),
        (Call("argmin", width=6), 20, np.int32),
        (Call("topk", "tensor", k=19), 40, np.float32),
        (Call("topk", k=3), 7, np.int8),
        (Call("sort", width=11), 30, np.float32),
        (Call("sort", "tensor", descending=True, width=2), 9, bfloat16),
    ],
    ids=str,
)
def test_every_route_is_right(monkeypatch, call, lanes, dtype):
    columns = 165  # more than one block, and the last one partial
    is_whole = np.dtype(dtype).kind == "i"
    rng = np.random.default_rng(0)
    src = hard_integers((lanes, columns), dtype, rng) if is_whole else hard_keys(lanes, columns, dtype)
    assert len(by_every_route(monkeypatch, lambda: check_bits(call, src))) > 1


@pytest.mark.parametrize("columns", [1, 128, 640])
@pytest.mark.parametrize("call", [Call("argmax"), Call("topk", "tensor", k=12)], ids=str)
def test_the_route_chosen_is_about_the_fastest(monkeypatch, call, columns):
    fastest = min(by_every_route(monkeypatch, lambda: time_of(call, columns)))
    assert time_of(call, columns) <= 1.05 * fastest


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("engine", ["default", "tensor"])
def test_argmax_is_never_behind_topk(engine, target):
    for columns in (1, 130, 512):
        top_one = time_of(Call("topk", engine, k=1), columns, target=target)
        assert time_of(Call("argmax", engine), columns, target=target) <= top_one
