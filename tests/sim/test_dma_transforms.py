"""``dma_transpose`` and ``dma_compute``."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nl, profile, simulate
from nkilib_ext.catalog.device import stored
from tests.running import bfloat16

pytestmark = pytest.mark.embedded
SKIP, MODE = nisa.oob_mode.skip, nisa.dge_mode


def numbered(*shape, dtype=np.uint16):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


@pytest.mark.parametrize("on_chip", [False, True])
@pytest.mark.parametrize(
    ("shape", "axes"), [((5, 7), (1, 0)), ((3, 4, 5), (2, 1, 0)), ((2, 3, 4, 5), (3, 1, 2, 0)), ((16, 128), (1, 0))]
)
def test_a_transpose_swaps_the_first_and_last_axes(shape, axes, on_chip):
    data = numbered(*shape, dtype=np.int32) + 2**30

    def kernel(data):
        tile = nl.ndarray([shape[axis] for axis in axes], data.dtype)
        nisa.dma_transpose(tile, nl.load(data) if on_chip else data, axes)
        return stored(tile)

    assert np.array_equal(simulate(kernel)(data), data.transpose(axes))


@pytest.mark.parametrize(("lanes", "columns", "rows"), [(16, 1, 16), (128, 2, 144)])
def test_a_gathering_transpose_reads_its_indices_by_columns_and_skips(lanes, columns, rows):
    data, at = numbered(40, 2, 8), np.random.default_rng(0).integers(0, 50, (lanes, columns), np.uint32)

    def kernel(data, at):
        tile = nl.full((8, 2, rows), 9999, nl.uint16)
        nisa.dma_transpose(tile, data.ap([[16, rows], [8, 2], [1, 8]], vector_offset=nl.load(at)), oob_mode=SKIP)
        return stored(tile)

    padded = np.concatenate([data, np.full((10, 2, 8), 9999)])
    assert np.array_equal(profile(kernel)(data, at)[0], padded[at.flatten("F")[:rows]].T)


def test_marks_and_lane_slots_follow_a_transpose():
    def kernel(data, columns):
        source, tile = nl.ndarray((64, 4), nl.float32), nl.ndarray((4, 64), nl.float32)
        nisa.tensor_scalar(source[:32], nl.load(data), nl.add, 1.0)
        nisa.dma_transpose(tile, source)
        return stored(tile[:3, :columns])

    data = numbered(32, 4, dtype=np.float32)
    assert profile(kernel)(data, 10)[1].to_dict()["lane_slots"]["useful"] == 30
    with pytest.raises(SimulationError, match=r"uninitialised data reaches 3 of .* first at \[0, 32\]"):
        simulate(kernel)(data, 33)


def test_a_sum_is_taken_in_float32_and_rounded_once():
    def kernel(a, b):
        out = nl.ndarray((2, 2), nl.bfloat16, nl.shared_hbm)
        nisa.dma_compute(out, [a, nl.load(b), b], nl.add, scales=[1.0, 1.0, 1.0])
        return out

    found = profile(kernel)(np.full((2, 2), 256, bfloat16), np.array([[1, 2, 3, 4]], np.int8))[0]
    assert found.tolist() == [[258, 260], [262, 264]]


def test_rows_are_added_to_or_from_where_their_indices_say():
    table, values = numbered(6, 4, dtype=np.float32), 100 + numbered(3, 4, dtype=np.float32)

    def kernel(table, values, at):
        tile, rows = nl.load(values), table.vector_select(0, nl.load(at))
        nisa.dma_compute(tile, [rows, tile], nl.add, oob_mode=SKIP)
        nisa.dma_compute(rows, [rows, nl.load(values)], nl.add, oob_mode=SKIP)
        return stored(tile), table

    (gathered, scattered), _ = profile(kernel)(table.copy(), values, np.array([[5], [6], [0]], np.int32))
    assert np.array_equal(gathered, values + np.stack([table[5], np.zeros(4), table[0]]))
    table[[5, 0]] += values[[0, 2]]
    assert np.array_equal(scattered, table)


def tile(*shape, dtype=nl.bfloat16, buffer=nl.sbuf):
    return nl.zeros(shape, dtype, buffer)


def hbm(*shape, dtype=nl.bfloat16):
    return nl.ndarray(shape, dtype, nl.private_hbm)


def rows(count=16, index=(16, 1), index_dtype=nl.uint32, row=(8,), dtype=nl.bfloat16):
    table = hbm(4, *row, dtype=dtype)
    pattern = [[1, count], *table.get_pattern()[1:]]
    return table.ap(pattern, vector_offset=tile(*index, dtype=index_dtype))


def transposed(src, **options):
    nisa.dma_transpose(tile(src.shape[-1], *src.shape[1:-1], src.shape[0], dtype=src.dtype), src, **options)


def add(dst, *others, **options):
    nisa.dma_compute(dst, [dst, *others], options.pop("op", nl.add), **options)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: nisa.dma_transpose(hbm(4, 4), tile(4, 4)), "in HBM"),
        (lambda: nisa.dma_transpose(tile(4, 8), hbm(4, 8)), r"the shape \(8, 4\)"),
        (lambda: nisa.dma_transpose(tile(4, 4), hbm(4, 4, dtype=nl.float16)), "one dtype"),
        (lambda: nisa.dma_transpose(*[tile(4, 4)] * 2), "overlaps"),
        (lambda: transposed(hbm(4)), "2, 3 or 4 axes"),
        (lambda: transposed(hbm(4, 4, 4), axes=(1, 0, 2)), "can only be transposed by"),
        (lambda: transposed(hbm(4, 4), oob_mode=SKIP), "needs a run-time index"),
        (lambda: transposed(hbm(4, 4), dge_mode=MODE.swdge), "direct transpose cannot"),
        (lambda: transposed(hbm(4, 4), priority=0), "Trn3"),
        (lambda: transposed(hbm(8, 4), dge_mode=MODE.hwdge), "axis 0 must be 16"),
        (lambda: transposed(hbm(4, 3, 4), dge_mode=MODE.hwdge), "axis 0 must be 16"),
        (lambda: transposed(hbm(16, 4, dtype=nl.float32), dge_mode=MODE.hwdge), "2-byte"),
        (lambda: transposed(rows(), dge_mode=MODE.hwdge), "cannot follow"),
        (lambda: transposed(rows(dtype=nl.float32)), "2-byte"),
        (lambda: transposed(rows(index_dtype=nl.int32)), "use uint32"),
        (lambda: transposed(rows(8)), "multiple of 16"),
        (lambda: transposed(rows(index=(24, 1))), "multiple of 16"),
        (lambda: transposed(rows(index=(16, 1, 1))), "two axes"),
        (lambda: transposed(rows(32, index=(16, 2))), "needs 128 lanes"),
        (lambda: transposed(rows(row=(2, 2, 8))), "size 1 on axis 1 or axis 2"),
        (lambda: nisa.dma_compute(tile(4, 4), tile(4, 4), nl.add), "list of tensors"),
        (lambda: nisa.dma_compute(tile(4, 4), [], nl.add), "pass 1 to 16"),
        (lambda: add(tile(4, 4), *[tile(4, 4)] * 16), "pass 1 to 16"),
        (lambda: add(tile(4, 4), tile(4, 4), op=nl.maximum), "use one of nl.add"),
        (lambda: add(tile(4, 4), tile(4, 4), scales=[1.0, 2.0]), "only be 1.0"),
        (lambda: add(tile(4, 4), tile(4, 5)), "number of elements"),
        (lambda: add(tile(4, 4), tile(4, 4, dtype=nl.float32, buffer=nl.psum)), "in PSUM"),
        (lambda: add((both := hbm(5, 4))[1:], both[:4]), "overlaps"),
        (lambda: add(tile(4, 4), tile(4, 4), oob_mode=SKIP), "needs a run-time index"),
        (lambda: add(tile(1, 4), hbm(4, 4)[tile(1, 1, dtype=nl.int32)]), "scalar_offset"),
        (lambda: add(tile(16, 8), rows(), rows()), "dst and one other"),
        (lambda: add(hbm(16, 8), rows()), "must be in SBUF"),
        (lambda: add(tile(16, 8), rows(), unique_indices=False), "not supported"),
        (lambda: add(rows(), tile(16, 8)), "same elements twice"),
    ],
)
def test_each_rule_of_the_transforming_dmas(misuse, message):
    with pytest.raises(SimulationError, match=message):
        simulate(misuse)()


def test_what_the_rules_allow():
    simulate(lambda: transposed(hbm(16, 128), dge_mode=MODE.hwdge))()
    simulate(lambda: transposed(hbm(4, 1, 4, 8), dge_mode=MODE.hwdge))()
    with pytest.raises(SimulationError, match="from Trn2 on"):
        simulate(lambda: transposed(rows()), "trn1")()


@pytest.mark.parametrize(
    ("doubtful", "target"),
    [
        (lambda: transposed(hbm(4, 4)), "trn1"),
        (lambda: transposed(hbm(4, 4, dtype=nl.uint8)), "trn2"),
        (lambda: transposed(hbm(4, 4), dge_mode=MODE.none), "trn2"),
        (lambda: nisa.dma_transpose(tile(8, 4), hbm(4, 1, 1, 8)), "trn2"),
    ],
)
def test_what_aws_leaves_in_doubt_is_a_warning_or_in_hostile_mode_an_error(doubtful, target):
    with pytest.warns(SimulationWarning):
        simulate(doubtful, target)()
    with pytest.raises(SimulationError):
        simulate(doubtful, target, hostile=True)()
