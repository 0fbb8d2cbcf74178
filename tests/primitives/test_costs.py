"""Modelled costs are deterministic, so the counts of instructions that the docstrings promise are tested."""

import itertools

import numpy as np
import pytest

from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import ENTRIES
from nkilib_ext.catalog.pricing import price, price_baseline
from tests.running import a_share_of

pytestmark = pytest.mark.embedded
SHIFTS = {Call("rotate"): "shift", Call("shuffle_up"): "delta", Call("shuffle_down"): "delta"}
COPIES = [
    Call("copy_lanes", dst_start=dst_start, src_start=src_start, count=count)
    for dst_start, src_start in itertools.product((0, 3, 32, 37, 63, 64, 90), repeat=2)
    for count in range(128 - max(dst_start, src_start), 0, -16)
]
LANE_LISTS = np.random.default_rng(0).integers(0, 128, (100, 128)).tolist()


def cost(call, columns=512):
    return price(call, (128, columns), "float32", "trn2")


def on_one_engine(call):
    """The default may split a copy between two engines, which makes two instructions of one."""
    return call.but(engine="vector") if "vector" in ENTRIES[call.name].engine_names else call


@pytest.mark.parametrize(
    ("most", "calls"),
    [
        (1, [Call("shuffle_xor", offset=offset) for offset in range(32)]),
        (6, list(SHIFTS)),
        (9, a_share_of(call.but(**{name: amount}) for call, name in SHIFTS.items() for amount in range(2, 128))),
        (1, [call.but(width=2**i) for call in SHIFTS for i in range(6)]),
        (9, a_share_of(COPIES)),
        (17, a_share_of(Call("permute", lanes=tuple(lanes)) for lanes in LANE_LISTS)),
    ],
    ids=["xor below 32", "shifts by one", "any shift", "width dividing 32", "copy_lanes", "permute"],
)
def test_instruction_counts(most, calls):
    assert max(len(cost(on_one_engine(call)).instructions) for call in calls) <= most


def test_a_broadcast_from_any_lane_costs_at_most_one_shuffle_more():
    times = [cost(Call("broadcast", lane=lane)).in_order for lane in a_share_of(range(128))]
    assert max(times) - min(times) <= cost(Call("shuffle_xor")).in_order


def test_the_plain_butterfly_costs_what_its_formula_says():
    shuffle, copy, add = 143 + 1.05 * 512, 154 + 0.53 * 512, 157 + 1.02 * 512
    chain = [shuffle, add] * 5 + [copy, add] * 2 + [copy] * 2
    butterfly = price_baseline("plain butterfly", Call("all_reduce"), (128, 512), "float32", "trn2")
    assert butterfly.plain == pytest.approx(sum(chain) + 35 * (len(chain) - 1))


def test_topk_cost_follows_k():
    small, large = (cost(Call("topk", k=k), 512).plain for k in (8, 64))
    assert small < 16_000
    assert 2.5 * small < large
