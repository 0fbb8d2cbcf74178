"""Each route is right whether or not it would be chosen, and the choice is the one that the profiler would make."""

import numpy as np
import pytest

from nkilib_ext.catalog.calls import AsTile, Call
from nkilib_ext.catalog.pricing import price
from tests import running
from tests.every_route import by_every_route
from tests.running import TARGETS, a_share_of, assert_same_bits, bfloat16, check, random_values

pytestmark = pytest.mark.embedded


CHOICES = [
    (Call("all_reduce"), 128, "float32"),
    (Call("all_reduce", op="maximum"), 128, "bfloat16"),
    (Call("all_reduce", "vector", op="maximum"), 64, "float32"),
    (Call("all_reduce", width=24), 100, "float32"),
    (Call("reduce"), 128, "int32"),
    (Call("inclusive_scan"), 128, "float32"),
    (Call("exclusive_scan", op="maximum", width=32), 96, "bfloat16"),
    (Call("inclusive_scan", width=4), 128, "float32"),
    (Call("reduce", op="multiply"), 128, "float32"),
    (Call("rotate", shift=45), 128, "float32"),
    (Call("broadcast", lane=77), 128, "bfloat16"),
    (Call("linear_scan", initial=AsTile()), 40, "float32"),
    (Call("segmented_scan", op="multiply", reverse=True, initial=AsTile()), 40, "float32"),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", range(len(CHOICES)))
def test_the_chosen_route_is_within_a_few_percent_of_the_profilers_fastest(monkeypatch, case, target):
    call, lanes, dtype = CHOICES[case]
    for columns in a_share_of([1, 32, 64, 129, 300, 1000], case + TARGETS.index(target)):
        arguments = call, (lanes, columns), dtype, target
        times = by_every_route(monkeypatch, lambda arguments=arguments: price(*arguments).timing.in_order.total)
        assert times[0] <= 1.06 * min(times), (columns, times)


SELECTIONS = [
    (Call("argmax"), 32, "float32"),
    (Call("argmin", "tensor", width=16), 64, "bfloat16"),
    (Call("argmax", width=32), 128, "int32"),
    (Call("topk", k=8), 64, "bfloat16"),
    (Call("topk", k=20), 40, "int32"),
    (Call("sort", width=8), 32, "float32"),
]


@pytest.mark.parametrize("case", range(len(SELECTIONS)))
def test_a_selection_takes_a_route_within_a_few_percent_of_the_fastest(monkeypatch, case):
    call, lanes, dtype = SELECTIONS[case]
    sweep = [(columns, target) for target in TARGETS for columns in (1, 32, 128, 300)]
    for columns, target in sweep if running.thorough else sweep[case::6]:
        arguments = call, (lanes, columns), dtype, target
        times = by_every_route(monkeypatch, lambda arguments=arguments: price(*arguments).timing.in_order.total)
        assert times[0] <= 1.06 * min(times), (columns, target, times)


@pytest.mark.parametrize("name", ["gather", "scatter", "compact"])
def test_a_move_by_indices_goes_through_hbm_where_that_is_faster(monkeypatch, name):
    """Where the two routes cross, the estimates are a few hundred nanoseconds out, which is much of a small call."""
    widths = (1, 4, 33, 128, 300) if running.thorough else (1, 4, 16, 33)
    shapes = [(lanes, columns) for lanes in (8, 64, 100, 128) for columns in widths]
    for target in TARGETS:
        for shape in a_share_of(shapes, TARGETS.index(target)):
            times = by_every_route(monkeypatch, lambda s=shape, t=target: price(Call(name), s, "float32", t).in_order)
            assert times[0] <= (1.06 * min(times) if shape[0] == 128 else min(times) + 700), (target, shape, times)


@pytest.mark.parametrize("target", TARGETS)
def test_keys_go_through_hbm_where_that_is_faster(monkeypatch, target):
    for shape in (32, 4), (32, 100), (128, 1), (128, 16):
        times = by_every_route(monkeypatch, lambda s=shape: price(Call("rank_by_key"), s, "int32", target).plain)
        assert times[0] <= 1.06 * min(times), (shape, times)


SHAPES = [(128, None, 131), (100, None, 70), (32, None, 3), (6, None, 64), (120, 24, 70), (126, 12, 33), (70, 32, 140)]
ORDERED = [
    Call("all_reduce"),
    Call("reduce", op="multiply"),
    Call("inclusive_scan"),
    Call("exclusive_scan", initial=0.3),
    Call("inclusive_scan", op="multiply", reverse=True),
    Call("exclusive_scan", "vector", reverse=True),
    Call("inclusive_scan", reverse=True, initial=-0.0),
]


@pytest.mark.parametrize("case", range(len(ORDERED)))
def test_every_route_of_a_float_sum_or_product_gives_the_same_bits(monkeypatch, case):
    compared = 0
    for lanes, width, columns in a_share_of(SHAPES, case):
        src = random_values((lanes, columns), bfloat16 if lanes % 32 else np.float32)
        src[:, 1] = -0.0
        arguments = ORDERED[case].but(width=width), src
        target = TARGETS[(case + lanes) % 3]
        first, *others = by_every_route(monkeypatch, lambda a=arguments, t=target: check(*a, target=t))
        compared += len(others)
        for other in others:
            assert_same_bits(other, first)
    assert compared


ORDER_FREE = [
    (Call("all_reduce", op="maximum"), bfloat16),
    (Call("reduce", op="minimum", mask=(1, 2, 5, 40, 99)), np.float32),
    (Call("all_reduce", op="bitwise_xor"), np.uint8),
    (Call("all_reduce", op="minimum"), np.uint32),
    (Call("inclusive_scan", op="maximum"), np.float32),
    (Call("exclusive_scan", op="minimum", initial=5), np.int16),
    (Call("inclusive_scan", op="maximum", reverse=True, initial=-7), np.int32),
]


@pytest.mark.parametrize("case", range(len(ORDER_FREE)))
def test_every_route_of_another_operator_agrees_with_the_reference(monkeypatch, case):
    call, dtype = ORDER_FREE[case]
    for lanes, width, columns in a_share_of(SHAPES, case):
        arguments = call.but(width=width), random_values((lanes, columns), dtype)
        target = TARGETS[(case + lanes) % 3]
        by_every_route(monkeypatch, lambda a=arguments, t=target: check(*a, target=t))


@pytest.mark.parametrize("name", ["all_reduce", "inclusive_scan"])
def test_the_scalar_engine_copies_only_where_it_is_allowed_and_exact(name):
    def engines(engine, target):
        return {each.engine for each in price(Call(name, engine), (128, 512), "float32", target).instructions}

    assert engines("default", "trn2") == {"vector", "scalar"}
    assert engines("vector", "trn2") == engines("default", "trn1") == {"vector"}
