"""What is worked out for one call is remembered for the next, but never across chips."""

import pytest

import nkilib_ext as nx
from nkilib_ext import all_reduce, argmax, inclusive_scan, nisa, nl, profile, rotate, simulate, topk
from nkilib_ext.primitives.core import prices, routes

pytestmark = pytest.mark.embedded


def calls():
    tile = nl.zeros((128, 777), nl.float32)
    all_reduce(tile, tile, nl.maximum)
    inclusive_scan(tile, tile, nl.add)
    rotate(tile, tile, 45)


def selections():
    tile = nl.zeros((128, 77), nl.float32)
    argmax(tile[0:1], nl.ndarray((1, 77), nl.int32), tile, mask=(1, 2))
    topk(tile[0:9], nl.ndarray((9, 77), nl.int32), tile)


def calls_that_depend_on_data():
    tile, lanes = nl.zeros((128, 77), nl.float32), nl.zeros((128, 1), nl.int32)
    nx.segmented_scan(tile, tile, lanes, nl.add)
    nx.linear_scan(tile, tile, tile, reverse=True)
    nx.scatter(tile, tile, lanes)
    nx.rank_by_key(nl.zeros((128, 1), nl.int32), lanes, lanes)


@pytest.mark.parametrize("calls", [calls, selections, calls_that_depend_on_data])
def test_a_repeated_call_plans_nothing(monkeypatch, calls):
    simulate(calls)()
    monkeypatch.setattr(routes, "plans", lambda *_: pytest.fail("a route was planned again"))
    simulate(calls)()


def test_each_chip_gets_its_own_plan():
    engines = [
        {each["engine"] for each in profile(calls, target=target)()[1].to_dict()["instructions"]}
        for target in ("trn2", "trn1", "trn2")
    ]
    assert engines == [{"vector", "scalar"}, {"vector"}, {"vector", "scalar"}]


def test_an_unknown_chip_is_an_error(monkeypatch):
    monkeypatch.setattr(nisa, "get_nc_version", lambda: nisa.engine.vector)
    with pytest.raises(AssertionError, match=r"does not know the chip vector.*chips\.py"):
        prices.chip()
