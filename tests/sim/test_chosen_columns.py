"""Gathering and scattering columns through ``.indirect()``."""

from contextlib import nullcontext

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, profile, simulate
from tests.running import bfloat16
from tests.sim.on_tiles import assert_close, new, rand, results, t

pytestmark = pytest.mark.embedded
COUNT = 20  # offsets in a list: more than one column of the index tile, and less than two


def offsets(lanes=64, group=16):
    """A list of distinct offsets for each group of lanes: as each lane's columns, and as the index tile."""
    generator = np.random.default_rng(0)
    columns, index = np.zeros((lanes, COUNT), int), np.full((lanes, 2), 60000, np.uint16)
    for first in range(0, lanes, group):
        columns[first : first + group] = chosen = generator.permutation(50)[:COUNT]
        for place, offset in enumerate(chosen):
            index[first + place % group, place // group] = offset
    return columns, index


INSTRUCTIONS = {
    "tensor_copy": (nisa.tensor_copy, lambda x: x),
    "predicated": (lambda d, s: nisa.tensor_copy_predicated(d, nl.copy(s), nl.ones(s.shape, nl.uint8)), lambda x: x),
    "tensor_tensor": (
        lambda d, s: nisa.tensor_tensor(d, s, nl.ones((128, COUNT), s.dtype)[0:64], nl.add),
        lambda x: x + 1,
    ),
    "tensor_scalar": (lambda d, s: nisa.tensor_scalar(d, s, nl.multiply, 2.0), lambda x: 2 * x),
    "activation": (lambda d, s: nisa.activation(d, nl.tanh, s), np.tanh),
    "exponential": (nisa.exponential, np.exp),
    "cumulative": (lambda d, s: nisa.tensor_scalar_cumulative(d, s, nl.add, nl.add, 0.0), lambda x: x.cumsum(1)),
}


@pytest.mark.parametrize("name", INSTRUCTIONS)
@pytest.mark.parametrize("hostile", [False, True])
def test_an_instruction_gathers_and_scatters_by_each_groups_own_list(name, hostile):
    (instruction, function), (columns, index), x = INSTRUCTIONS[name], offsets(), rand(64, 50)

    def body(x, index):
        gathered, scattered = new(64, COUNT), new(64, 50)
        instruction(gathered, x.indirect(index, COUNT))
        instruction(scattered.indirect(index, COUNT), x[:, 0:COUNT])
        return gathered, scattered, x.indirect(index, COUNT)

    if hostile and name == "predicated":
        with pytest.raises(SimulationError, match="on lane 64"):  # its new tiles lie on other lanes than the index
            results(body, x, index, hostile=True)
        return
    with pytest.warns(SimulationWarning, match="may place apart") if name == "predicated" else nullcontext():
        gathered, scattered, view = results(body, x, index, hostile=hostile)
    assert_close(view, np.take_along_axis(x, columns, 1))
    assert_close(gathered, function(np.take_along_axis(x, columns, 1)))
    assert_close(np.take_along_axis(scattered, columns, 1), function(x[:, :COUNT]))
    assert scattered.count() == 64 * COUNT


def test_a_matmul_has_one_list_for_32_lanes():
    (columns, index), x = offsets(group=32), rand(64, 50, dtype=bfloat16)

    def body(x, index):
        nisa.nc_matmul(product := new(50, COUNT, buffer=nl.psum), x, x.indirect(index, COUNT))
        return [product]

    wide = x.astype(float)
    assert_close(results(body, x, index)[0], wide.T @ np.take_along_axis(wide, columns, 1))


def test_chosen_columns_may_be_updated_in_place():
    (columns, index), x = offsets(), rand(64, 50)

    def body(x, index):
        nisa.tensor_scalar(x.indirect(index, COUNT), x.indirect(index, COUNT), nl.add, 1.0)
        return [x]

    wanted = x.copy()
    wanted[np.arange(64)[:, None], columns] += 1
    assert_close(results(body, x, index)[0], wanted)


def test_unwritten_data_follows_the_offsets_and_a_collision_is_undefined():
    def body(x, index):
        partly, gathered, scattered = new(128, 4)[0:16], new(16, 3), t(16, 4)
        nisa.memset(partly[:, 0:2], 5.0)
        nisa.tensor_copy(gathered, partly.indirect(index, 3))
        nisa.tensor_copy(scattered.indirect(index, 3), x)
        return gathered, scattered

    gathered, scattered = results(
        body, np.tile(np.float32([1, 2, 3]), (16, 1)), np.uint16([1, 3, 1] + [0] * 13)[:, None]
    )
    assert gathered.tolist() == [[5, None, 5]] * 16
    assert scattered.tolist() == [[0, None, 0, 2]] * 16


def chosen(tile, count=4, offset=0):
    return tile.indirect(nl.full((tile.shape[0], 1), offset, nl.uint16), count)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: nl.copy(chosen(t(), offset=4)), "holds 4, but the tile has 4 elements"),
        (lambda: nl.copy(t().indirect(new(128, 1, dtype=nl.uint16), 4)), "index .* is uninitialised"),
        (lambda: nl.copy(chosen(t(), count=None)), "pass num_elem=16"),
        (lambda: nl.copy(chosen(t(24, 4))), "whole groups of 16"),
        (lambda: nl.copy(t(32, 4).indirect(t(dtype=nl.uint16)[32:64], 4)), "starts on lane 32"),
        (lambda: t().indirect(t(dtype=nl.int32)), "use uint16"),
        (lambda: chosen(t())[:, 0:2], "cannot be used here"),
        (lambda: nisa.dma_copy(t(), chosen(t())), "src cannot come from"),
        (lambda: nisa.tensor_tensor(t(), t(), chosen(t()), nl.add), "data2 cannot come from"),
        (lambda: nisa.tensor_copy(t(), chosen(t()), nisa.engine.gpsimd), "gpsimd engine cannot reach"),
        (lambda: nisa.activation(chosen(t(buffer=nl.psum)), nl.exp, t()), "cannot scatter into PSUM"),
        (lambda: nisa.tensor_copy(tile := t(), chosen(tile)), "overlaps"),
        (lambda: nisa.nc_matmul(new(4, 4, buffer=nl.psum), t(), chosen(t())), "moving is float32"),
    ],
)
def test_misuse_is_refused(action, message):
    with pytest.raises(SimulationError, match=message):
        simulate(action, "trn3")()


def test_it_needs_trn3():
    with pytest.raises(SimulationError, match="exists from Trn3 on"):
        simulate(lambda: nl.copy(chosen(t())), "trn2")()


def test_the_profiler_follows_the_offsets():
    def kernel(x, index):
        index, doubled, spread = nl.load(index), nl.multiply(nl.load(x), 2.0), t(64, 50)
        nisa.tensor_scalar(spread.indirect(index, COUNT), doubled.indirect(index, COUNT), nl.add, 1.0)
        nl.store(out := nl.ndarray(x.shape, x.dtype, nl.shared_hbm), spread)
        return out

    report = profile(kernel, "trn3")(rand(64, 50), offsets()[1])[1].to_dict()
    double, add = [each for each in report["instructions"] if each["name"] == "tensor_scalar"]
    assert double["lane_slots"]["useful"] == add["lane_slots"]["useful"] == 64 * COUNT
    assert add["start_ns"] >= double["start_ns"] + double["duration_ns"]
