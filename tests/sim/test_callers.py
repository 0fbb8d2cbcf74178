"""Errors and the profiler name the user's line, and the outermost library function that it called."""

import traceback
from pathlib import Path

import numpy as np
import pytest

import nkilib_ext
from nkilib_ext import SimulationError, nisa, nl, profile, simulate
from nkilib_ext.catalog.device import stored
from tests.sim.on_tiles import new

pytestmark = pytest.mark.embedded

BLOCK = """
def scan(tile):
    nkilib_ext.inclusive_scan(tile, tile, nl.add, engine=nisa.engine.tensor)
def clear(tile):
    nl.fori_loop(0, 1, lambda _: nisa.memset(tile, 0.0))
"""
OPS = """
def helper(tile, lane):
    clear(tile[lane:])
@nkilib_ext.nki.jit
def cleared(x, lane):
    tile = nl.load(x)
    helper(tile, lane)
    nl.store(x, tile)
"""
LIBRARY = {"nkilib_ext": nkilib_ext, "nl": nl, "nisa": nisa}
FILES = {layer: str(Path(nkilib_ext.__file__).parent / layer / "example.py") for layer in ("block", "ops")}
exec(compile(BLOCK, FILES["block"], "exec"), LIBRARY)
exec(compile(OPS, FILES["ops"], "exec"), LIBRARY)


def calls_an_op(x, lane):
    LIBRARY["cleared"](x, lane)


@pytest.mark.parametrize(
    ("kernel", "function", "site"),
    [
        (calls_an_op, "ops.cleared", (__file__, calls_an_op.__code__.co_firstlineno + 1)),
        (LIBRARY["cleared"], "block.clear", (FILES["ops"], 3)),
    ],
)
def test_the_line_is_the_users_or_else_the_launched_ops(kernel, function, site):
    x = np.ones((64, 1), np.float32)
    with pytest.raises(SimulationError) as caught:
        simulate(kernel)(x, 5)
    assert f"memset (inside {function})" in str(caught.value)
    assert "at {}:{}\n".format(*site) in str(caught.value)
    assert traceback.extract_tb(caught.tb)[-1][:2] == site
    [memset] = [each for each in profile(kernel)(x, 32)[1].to_dict()["instructions"] if each["name"] == "memset"]
    assert (memset["primitive"], memset["file"], memset["line"]) == (function, *site)


def test_an_op_beside_placed_tiles_is_not_told_to_take_an_allocator():
    def kernel(x):
        nl.ndarray((1, 1), nl.float32, address=(0, 0))
        LIBRARY["cleared"](x, 0)

    with pytest.warns(nkilib_ext.SimulationWarning, match="leave address= out in a kernel that calls ops.cleared"):
        simulate(kernel)(np.ones((1, 1), np.float32))


def test_the_upper_layers_may_repair_a_nan_that_their_zeros_spread():
    def kernel(x, repairs):
        tile = nl.load(x)
        LIBRARY["scan"](tile)
        return stored(nl.where(nl.equal(tile, tile), tile, 0.0) if repairs else tile)

    x = np.array([[1], [np.inf]], np.float32)
    assert simulate(kernel, trap_nan=True)(x, True).tolist() == [[0], [np.inf]]
    with pytest.raises(SimulationError, match=r"made by nc_matmul \(inside block.scan\)"):
        simulate(kernel, trap_nan=True)(x, False)


def test_the_views_of_a_tensor_share_their_storage():
    def kernel():
        tile = new(4, 4)
        for view in (tile[1:, ::2], tile.view(nl.uint8), tile.ap([[4, 4], [1, 2]]), tile.reshape((4, 2, 2))):
            assert view._storage is tile._storage
        assert new(4, 4)._storage is not tile._storage

    simulate(kernel)()
