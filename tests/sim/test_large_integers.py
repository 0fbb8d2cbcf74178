"""Integers beyond 2**24 get the device's value, and a warning wherever that is not the exact one."""

import numpy as np
import pytest

from nkilib_ext import SimulationWarning, nisa, nki, nl, peek, simulate
from nkilib_ext.catalog.device import stored

pytestmark = pytest.mark.embedded
EDGE = 2**24


def words(value, columns=1, dtype=nl.int32):
    return nl.full((1, columns), value, dtype)


def into(instruction, *args, dtype=nl.int32, columns=1):
    dst = nl.ndarray((1, columns), dtype)
    instruction(dst, *args)
    return dst


def fused_sum(n):
    total = words(0)
    nisa.tensor_scalar_reduce(words(0, 3), words(n // 3, 3), nl.add, 0, nl.add, total)
    return total


def first_of(make, n, target="trn2"):
    return simulate(lambda: [peek(make(n))[0, 0]], target)()[0]


# Each gives n if it is exact, for an n that is a multiple of 3.
CASES = {
    "copy": lambda n: nl.copy(words(n)),
    "conversion": lambda n: into(nisa.tensor_copy, words(n), dtype=nl.uint32),
    "dma": lambda n: into(nisa.dma_copy, words(n), dtype=nl.uint32),
    "dma_compute": lambda n: into(nisa.dma_compute, [words(n - 1), words(1)], nl.add),
    "add": lambda n: nl.add(words(n - 3), 3),
    "constant": lambda n: nl.add(words(0), n),
    "product of small ones": lambda n: nl.multiply(words(3, dtype=nl.int8), n // 3, nl.int32),
    "sum": lambda n: nl.sum(words(n // 3, 3), 1),
    "fused sum": fused_sum,
    "max": lambda n: nl.max(words(n, 3), 1),
    "max8": lambda n: into(nisa.max8, words(n, 8), columns=8),
    "scan": lambda n: into(nisa.tensor_tensor_scan, words(1), words(n), 0, nl.multiply, nl.add),
    "iota": lambda n: into(nisa.iota, [[1, 1]], n, dtype=nl.uint32),
}


@pytest.mark.parametrize("name", CASES)
def test_a_result_that_loses_bits_warns_and_one_that_loses_none_does_not(name):
    for n in (EDGE - 1, 3 * EDGE):
        assert first_of(CASES[name], n) == n
    with pytest.warns(SimulationWarning, match=f"a result is {EDGE + 4}, not {EDGE + 5}"):
        assert first_of(CASES[name], EDGE + 5) == EDGE + 4


def test_a_comparison_warns_only_if_rounding_changes_its_answer():
    assert first_of(lambda n: nl.equal(words(EDGE + 1), n, nl.float32), 0) == 0
    with pytest.warns(SimulationWarning, match="a result is 1.0, not 0.0"):
        assert first_of(lambda n: nl.equal(words(EDGE + 1), n, nl.float32), EDGE) == 1


def test_trn1_compares_words_in_float32():
    assert first_of(lambda n: nl.maximum(words(n), words(1)), EDGE + 1) == EDGE + 1
    with pytest.warns(SimulationWarning, match="rounds integers"):
        assert first_of(lambda n: nl.maximum(words(n), words(1)), EDGE + 1, "trn1") == EDGE


def test_moves_conversions_to_floats_and_unwritten_data_do_not_warn():
    assert first_of(lambda n: nl.broadcast_to(words(n), (1, 4)), EDGE + 1) == EDGE + 1
    assert first_of(lambda n: nl.copy(words(n), nl.float32), EDGE + 1) == EDGE
    assert first_of(lambda n: nl.add(nl.ndarray((1, 1), nl.int32), n), EDGE + 1) is np.ma.masked


def between_cores(x):
    @nki.jit
    def kernel(x):
        other, result = 1 - nl.program_id(0), words(0)
        nki.lnc.sendrecv_compute(nl.load(x), result, other, other, nl.maximum)
        return stored(result)

    return simulate(kernel[2])(x)


def between_chips(x):
    @nki.jit
    def kernel(x):
        result = words(0)
        nki.collectives.all_reduce([nl.load(x)], [result], nki.collectives.ReplicaGroup([[0, 1]]), nl.maximum)
        return stored(result)

    return nki.multi_rank_simulate(kernel, world_size=2, per_rank_inputs=[((x,), {})] * 2)[0]


@pytest.mark.parametrize("maximum", [between_cores, between_chips])
def test_so_does_a_reduction_between_cores_or_chips(maximum):
    assert maximum(np.full((1, 1), EDGE + 2, np.int32)).item() == EDGE + 2
    with pytest.warns(SimulationWarning, match="rounds integers"):
        assert maximum(np.full((1, 1), EDGE + 1, np.int32)).item() == EDGE


def test_a_small_result_of_small_inputs_may_be_rounded_on_its_way():
    def squared(n):
        return into(nisa.scalar_tensor_tensor, words(n), nl.multiply, n, nl.subtract, words(EDGE))

    def shifted(n):
        return into(nisa.tensor_scalar, words(n), nl.add, EDGE, False, nl.subtract, EDGE)

    for make, n, message in ((squared, 4097, "8192, not 8193"), (shifted, 1, "0, not 1")):
        with pytest.warns(SimulationWarning, match=message):
            first_of(make, n)
