"""What AWS's shipped kernels do, though AWS's pages do not promise it."""

import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, profile
from tests.sim.on_tiles import assert_close, new, rand, results

pytestmark = pytest.mark.embedded
X = rand(8, 12)


def sum_of_squares(x, dump=None):
    dump, total = new(8, 1) if dump is None else dump, new(8, 1)
    nisa.activation_reduce(dump.broadcast(1, 12), nl.square, x, nl.add, total)
    return total, dump


@pytest.mark.parametrize("hostile", [False, True])
def test_a_reduction_may_throw_its_elements_away_in_one_column(hostile):
    total, dump = results(sum_of_squares, X, hostile=hostile)
    assert_close(total, (X**2).sum(1, keepdims=True))
    assert dump.count() == 0


def test_that_column_may_not_be_an_input():
    with pytest.warns(match="overlaps"), pytest.raises(SimulationError, match="which the instruction also reads"):
        results(lambda x: sum_of_squares(x, x[:, 0:1]), X)


def test_what_is_thrown_away_for_a_total_counts_as_useful():
    def kernel(x):
        nl.store(out := nl.ndarray((8, 1), x.dtype, nl.shared_hbm), sum_of_squares(nl.load(x))[0])
        return out

    assert profile(kernel)(X)[1].to_dict()["instructions"][1]["lane_slots"]["useful"] == X.size


def test_a_pattern_may_take_a_run_of_columns_for_a_whole_tile():
    def body(x):
        return [x[:, 6:12].ap([[6, 5], [2, 2]], offset=2 * 6 + 1)]

    with pytest.warns(SimulationWarning, match="the width of a view, not of its tile"):
        assert_close(results(body, X)[0], X[2:7, 7:11:2])
    with pytest.raises(SimulationError, match="make the first stride 12"):
        results(body, X, hostile=True)


def test_such_a_pattern_may_not_leave_those_columns():
    with pytest.raises(SimulationError, match="steps 6 elements across lanes, in a tile of 12"):
        results(lambda x: [nl.copy(x[:, 0:6].ap([[6, 8], [1, 7]]))], X)
