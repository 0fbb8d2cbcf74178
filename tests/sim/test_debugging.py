"""Seeing values: print, repr, device_print and peek."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, backend, nisa, nl, peek, simulate
from nkilib_ext.sim.machine.launching.launch import as_kernel, launch
from nkilib_ext.sim.machine.options import Options

pytestmark = [pytest.mark.embedded, pytest.mark.filterwarnings("error")]


def half_written(dtype=nl.float32, **where):
    tile = nl.ndarray((2, 3), dtype, **where)
    nisa.iota(tile[:, :2], [[1, 2]], channel_multiplier=10)
    return tile


def test_print_repr_and_device_print_show_values_and_mark_the_unwritten(capsys):
    def kernel():
        tile = half_written()
        print(tile)
        nl.device_print("scores", tile)
        return repr(tile)

    shown = simulate(kernel)()
    values = "[[ 0.0  1.0   --]\n [10.0 11.0   --]]"
    assert shown == f"NkiTensor(shape=(2, 3), dtype=float32, buffer=sbuf)\n{values}"
    assert capsys.readouterr().out == f"{shown}\nscores\n{values}\n"


def test_an_error_that_quotes_a_tile_leaves_its_values_out():
    with pytest.raises(SimulationError, match=r"got NkiTensor\(shape=\(2, 3\), [^\n]*\n  at "):
        simulate(lambda: nl.ndarray(half_written(), nl.int8))()


def test_a_tile_as_a_size_is_called_a_run_time_value():
    with pytest.raises(SimulationError, match=r"must be known at trace time, but is a run-time value\n  at "):
        simulate(lambda: nl.ndarray((2, half_written()), nl.int8))()


def test_a_large_tensor_is_summarised_as_numpy_would():
    x = np.arange(100, 100 + 7 * 6 * 200, dtype=np.int32).reshape(7, 6, 200)
    assert simulate(lambda x: str(x))(x).split("\n", 1)[1] == str(x)


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize("where", [{}, {"address": (32, 64)}])
@pytest.mark.parametrize("dtype", [nl.float32, nl.bfloat16, nl.int16])
def test_peek_masks_what_is_unwritten_or_derived_from_it(dtype, where, hostile):
    def kernel():
        tile = half_written(dtype, **where)
        fresh = nl.ndarray((1, 2), dtype, **({"address": (0, 0)} if where else {}))
        return [peek(each).tolist() for each in (tile, tile[1, ::2], fresh)]

    assert simulate(kernel, hostile=hostile)() == [[[0, 1, None], [10, 11, None]], [[10, None]], [[None, None]]]
    assert simulate(lambda: peek(nl.add(half_written(dtype), 1)).sum())() == 26


def test_peek_refuses_to_copy_a_huge_repeating_view_and_print_shows_it():
    huge = simulate(lambda x: lambda: x.broadcast(1, 2**40))(np.full((2, 1), 7, np.int32))()
    with pytest.raises(SimulationError, match="peek at a slice of it, or print it"):
        peek(huge)
    assert peek(huge[:, :2]).tolist() == [[7, 7], [7, 7]]
    assert "[7 7 7 ... 7 7 7]" in str(huge)


def test_peek_gives_a_copy_and_works_after_the_run():
    kept = []

    def kernel(x):
        kept.append(nl.load(x))
        peek(kept[0])[...] = 0
        return x

    simulate(kernel)(np.array([[True, False]]))
    assert peek(kept[0]).tolist() == [[True, False]]


def test_looking_leaves_no_trace():
    def instructions(look):
        def kernel():
            tile = half_written()
            look(tile)
            nl.copy(tile[:, :2])

        return len(launch(as_kernel(kernel), (), {}, Options(record=True))[1].instructions)

    assert instructions(lambda tile: (peek(tile), repr(tile), nl.device_print("", tile))) == instructions(id) == 2


def test_peek_names_the_backend_that_it_needs(monkeypatch):
    monkeypatch.setattr(backend, "_BACKEND", "sdk")
    with pytest.raises(RuntimeError, match="peek needs the embedded simulator"):
        peek(None)


def test_annotations_change_nothing():
    def kernel():
        nl.profiler_region_open("all", color="red")
        with nl.no_reorder():
            tile = nl.ones((1, 1), nl.int32)
        nl.profiler_region_close()
        return peek(tile).item()

    assert simulate(kernel)() == 1


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda: peek(3), "must be a tensor"),
        (lambda: nl.device_print(half_written(), "x"), "must be a string"),
        (lambda: nl.device_print("x", nl.zeros((1, 1), nl.float32, nl.psum)), "PSUM"),
        (lambda: nl.profiler_region_open("left open"), "never closed"),
        (lambda: nl.profiler_region_open("a,b"), "none of"),
        (lambda: nl.profiler_region_close(), "no profiler region is open"),
    ],
)
def test_misuse_is_refused(kernel, message):
    with pytest.raises(SimulationError, match=message):
        simulate(kernel)()
