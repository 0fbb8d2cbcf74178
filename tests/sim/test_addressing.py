"""Run-time addresses: scalar and vector offsets, run-time indices in views, and ``oob_mode``."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, SimulationWarning, nisa, nki, nl, peek, profile, simulate

pytestmark = pytest.mark.embedded
SKIP = nisa.oob_mode.skip
TABLE = np.arange(60, dtype=np.float32).reshape(10, 6)
CUBE = np.arange(4 * 8 * 6, dtype=np.float32).reshape(4, 8, 6)


def column(*values, dtype=np.int32):
    return np.array(values, dtype).reshape(-1, 1)


def result(tile):
    out = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
    nisa.dma_copy(out, tile)
    return out


def read(view_of, data, indices, on_chip=False, hostile=False, **options):
    """Copy a view of the data into a tile that holds -1."""

    def kernel(data, indices):
        view = view_of(nl.load(data) if on_chip else data, nl.load(indices))
        tile = nl.full(view.shape, -1, view.dtype)
        if on_chip:
            nisa.tensor_copy(tile, view)
        else:
            nisa.dma_copy(tile, view, **options)
        return result(tile)

    return simulate(kernel, hostile=hostile)(data, indices)


def write(view_of, data, indices, values, **options):
    def kernel(data, indices, values):
        nisa.dma_copy(view_of(data, nl.load(indices)), nl.load(values), **options)
        return data

    return simulate(kernel)(data.copy(), indices, values)


def rows(data, at):
    return data.vector_select(0, at)


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_a_gather_takes_the_rows_that_its_indices_name(dtype, hostile):
    at = column(7, 0, 7, 9, dtype=dtype)
    assert np.array_equal(read(rows, TABLE, at, hostile=hostile), TABLE[[7, 0, 7, 9]])


@pytest.mark.parametrize(
    ("view_of", "expected"),
    [
        (lambda t, at: t.ap([[999, 2], [2, 2]], offset=1, vector_offset=at), TABLE[[3, 1], 1:5:2]),
        (lambda t, at: t.ap([[6, 2], [-1, 6]], offset=5, vector_offset=at), TABLE[[3, 1], ::-1]),
        (lambda t, at: t.ap([[1, 2], [6, 2], [1, 6]], vector_offset=at), np.stack([TABLE[3:5], TABLE[1:3]])),
        (lambda t, at: t.reshape((60,)).ap([[1, 2], [1, 3]], vector_offset=at), [[3, 4, 5], [1, 2, 3]]),
        (lambda t, at: t.ap([[6, 1], [1, 6]], vector_offset=at), TABLE[[3]]),
        (lambda t, at: t[2:, 1:].vector_select(0, at)[:, 1:3], TABLE[[5, 3], 2:4]),
        (lambda t, at: t.ap([[12, 2], [1, 12]], vector_offset=at, dtype=nl.int16), TABLE[[3, 1]].view(np.int16)),
    ],
)
def test_a_vector_offset_steps_by_the_stride_of_the_tensor(view_of, expected):
    assert np.array_equal(read(view_of, TABLE, column(3, 1)), expected)


def test_several_columns_of_indices_are_read_column_by_column():
    at = np.random.default_rng(0).integers(0, 10, (128, 3), np.int32)

    def kernel(data, at):
        tile = nl.ndarray((128, 3, 6), data.dtype)
        nisa.dma_copy(tile, data.ap([[6, 384], [1, 6]], vector_offset=nl.load(at)))
        return result(tile)

    assert np.array_equal(simulate(kernel)(TABLE, at), TABLE[at.flatten("F")].reshape(128, 3, 6))


@pytest.mark.parametrize("on_chip", [False, True])
@pytest.mark.parametrize(
    ("view_of", "expected"),
    [
        (lambda t, at: t.select(1, at), CUBE[:, 3]),
        (lambda t, at: t[:3, at, 2:4], CUBE[:3, 3, 2:4]),
        (lambda t, at: t[..., at], CUBE[..., 3]),
        (lambda t, at: t[:, 2, nl.ds(at, 2)], CUBE[:, 2, 3:5]),
        (lambda t, at: t[:, nl.ds(at, 5), 1], CUBE[:, 3:8, 1]),
        (lambda t, at: t[:, at].reshape((4, 2, 3)).permute((0, 2, 1)), CUBE[:, 3].reshape(4, 2, 3).swapaxes(1, 2)),
        (lambda t, at: t.ap([[48, 4], [1, 2]], offset=1, scalar_offset=at, indirect_dim=1), CUBE[:, 3, 1:3]),
    ],
)
def test_one_run_time_index_moves_the_whole_view(view_of, expected, on_chip):
    assert np.array_equal(read(view_of, CUBE, column(3), on_chip), expected)


def test_a_scalar_offset_is_bounded_by_the_tensor_and_an_index_by_its_axis():
    pattern = read(lambda t, at: t.ap([[6, 2], [1, 6]], scalar_offset=at, indirect_dim=1), CUBE, column(17))
    assert np.array_equal(pattern, CUBE[2, 1:3])
    with pytest.raises(SimulationError, match="index holds 17, which is outside 0 to 7"):
        read(lambda t, at: t[:1, at], CUBE, column(17))
    with pytest.raises(SimulationError, match="may not skip it"):
        read(lambda t, at: t[:1, at], CUBE, column(17), oob_mode=SKIP)


def test_an_index_is_read_by_the_instruction_and_not_by_the_view():
    def kernel(data):
        at = nl.ndarray((1, 1), nl.int32)
        view = data[nl.ds(at, 2)]
        assert view.is_indirect()
        assert not data.is_indirect()
        nisa.memset(at, 4)
        return result(nl.load(view))

    assert np.array_equal(simulate(kernel)(TABLE), TABLE[4:6])


def test_a_debugger_and_the_functions_of_nl_take_such_a_view():
    def kernel(data, indices):
        tile, at = nl.load(data), nl.load(indices)
        assert peek(rows(data, at)).tolist() == [TABLE[2].tolist(), [None] * 6]
        assert "[[ 2.0]\n [ 8.0]" in repr(tile[:, at[:1]])
        window = tile[:, nl.ds(at[:1], 3)]
        return result(nl.sum(nl.add(window, nl.zeros_like(window)), 1, keepdims=True))

    assert np.array_equal(simulate(kernel)(TABLE, column(2, 10))[:, 0], TABLE[:, 2:5].sum(axis=1))


def test_a_scatter_and_a_shifted_store_leave_the_rest_alone():
    values, expected = -TABLE[:3], TABLE.copy()
    expected[[8, 2, 5]] = values
    assert np.array_equal(write(rows, TABLE, column(8, 2, 5), values), expected)
    expected = TABLE.copy()
    expected[6:9] = values
    assert np.array_equal(write(lambda t, at: t[nl.ds(at, 3)], TABLE, column(6), values), expected)


@pytest.mark.parametrize("outside", [column(10), column(-1), column(2**32 - 1, dtype=np.uint32), column(-(2**31))])
def test_an_index_out_of_range_is_refused_or_skipped(outside):
    at = np.concatenate([column(2, dtype=outside.dtype), outside])
    with pytest.raises(SimulationError, match=rf"holds {outside.item()} at \[1, 0\].*\n  at .*test_addressing"):
        read(rows, TABLE, at)
    assert read(rows, TABLE, at, oob_mode=SKIP).tolist() == [TABLE[2].tolist(), [-1] * 6]
    expected = TABLE.copy()
    expected[2] = -1
    assert np.array_equal(write(rows, TABLE, at, -np.ones((2, 6), np.float32), oob_mode=SKIP), expected)

    def one_row(data, at):
        return data.ap([[6, 1], [1, 6]], scalar_offset=at)

    with pytest.raises(SimulationError, match=f"scalar_offset holds {outside.item()}"):
        read(one_row, TABLE, outside)
    assert (read(one_row, TABLE, outside, oob_mode=SKIP) == -1).all()
    assert np.array_equal(write(one_row, TABLE, outside, -TABLE[:1], oob_mode=SKIP), TABLE)


def test_a_negative_index_is_skipped_whatever_the_offset():
    found = read(lambda t, at: t.ap([[6, 2], [1, 6]], 30, vector_offset=at), TABLE, column(-1, 1), oob_mode=SKIP)
    assert found.tolist() == [[-1] * 6, TABLE[6].tolist()]


def test_a_view_cannot_be_moved_off_the_end_of_its_lanes():
    with pytest.raises(SimulationError, match="scalar_offset holds 5"):
        read(lambda t, at: t.ap([[6, 2], [1, 2]], scalar_offset=at, indirect_dim=1), TABLE, column(5), on_chip=True)


def through_scratch(to, back, values, written_lanes=None):
    """Scatter into unwritten scratch and gather from it."""

    def kernel(to, back, values):
        scratch, tile = nl.ndarray((10, 6), nl.float32, nl.private_hbm), nl.ndarray(values.shape, nl.float32)
        nisa.dma_copy(tile[:written_lanes], values[:written_lanes])
        nisa.dma_copy(rows(scratch, nl.load(to)), tile)
        out = nl.ndarray((back.shape[0], 6), nl.float32)
        nisa.dma_copy(out, rows(scratch, nl.load(back)), oob_mode=SKIP)
        return result(out)

    return simulate(kernel)(to, back, values)


def test_unwritten_data_is_followed_row_by_row():
    assert np.array_equal(through_scratch(column(4, 7, 1), column(7, 4), TABLE[:3], 2), TABLE[[1, 0]])
    for back in (column(7, 1), column(7, 5), column(7, 10)):  # from an unwritten lane, never written, and skipped
        with pytest.raises(SimulationError, match=r"uninitialised|unwritten"):
            through_scratch(column(4, 7, 1), back, TABLE[:3], 2)


def test_repeated_indices_leave_undefined_only_what_they_disagree_on():
    assert np.array_equal(through_scratch(column(4, 4), column(4), TABLE[[2, 2]]), TABLE[[2]])
    assert np.array_equal(through_scratch(column(9, 4, 9), column(4), TABLE[:3]), TABLE[[1]])
    with pytest.raises(SimulationError, match="repeated indices brought different values"):
        through_scratch(column(9, 4, 9), column(9), TABLE[:3])
    with pytest.raises(SimulationError, match="repeated indices brought different values"):
        write(lambda t, at: t.ap([[6, 2], [1, 12]], vector_offset=at), TABLE, column(1, 2), CUBE.reshape(16, 12)[:2])


def test_an_unwritten_index_stops_the_instruction():
    def kernel(data, lanes):
        at = nl.ndarray((64, 1), nl.int32)
        nisa.memset(at[:32], 1)
        return result(nl.load(data.ap([[6, lanes], [1, 6]], vector_offset=at)))

    assert np.array_equal(simulate(kernel)(TABLE, 32), TABLE[[1] * 32])
    with pytest.raises(SimulationError, match=r"vector_offset \(64, 1\) is uninitialised at \[32, 0\]"):
        simulate(kernel)(TABLE, 33)


def at(lanes=1, columns=1, dtype=nl.int32, buffer=nl.sbuf):
    return nl.zeros((lanes, columns), dtype, buffer)


def tile(*shape):
    return nl.zeros(shape, nl.float32)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t: tile(4, 4).vector_select(0, at(2)), "only a tensor in HBM"),
        (lambda t: t.vector_select(1, at(2)), "only axis 0"),
        (lambda t: rows(t, at(2, dtype=nl.float32)), "use int32 or uint32"),
        (lambda t: rows(t, at(2, buffer=nl.psum)), "must be in SBUF"),
        (lambda t: rows(t, [0, 1]), "pass a tile"),
        (lambda t: rows(t, at(4))[:2], "cannot be changed"),
        (lambda t: rows(t, at(4))[:, at()], "one run-time index"),
        (lambda t: t[at(), at()], "one run-time index"),
        (lambda t: t[at(2)], "vector_select"),
        (lambda t: t[tile(1, 4).view(nl.int32)[:, at()]], "itself has a run-time index"),
        (lambda t: tile(4, 4)[at()], "cannot choose lanes"),
        (lambda t: t.ap([[6, 2], [1, 6]], scalar_offset=at(), vector_offset=at(2)), "both given"),
        (lambda t: t.ap([[6, 3], [1, 6]], vector_offset=at(2)), "one index for each row"),
        (lambda t: t.ap([[1, 6]], scalar_offset=at(), indirect_dim=2), "no axis 2"),
        (lambda t: nl.load(t.ap([[6, 11], [1, 6]], scalar_offset=at())), "leave the tensor"),
        (lambda t: t[at()].ap([[1, 6]]), "cannot be used here"),
        (lambda t: nisa.dma_copy(tile(2, 6), rows(t, at(2)), dge_mode=nisa.dge_mode.hwdge), "cannot follow"),
        (lambda t: nisa.dma_copy(tile(2, 6), rows(t, at(2)), dge_mode=nisa.dge_mode.none), "cannot follow"),
        (lambda t: nisa.dma_copy(rows(t, at(2)), rows(t, at(2))), "both sides"),
        (lambda t: nisa.dma_copy(t[:2], rows(t, at(2))), "overlaps"),
        (lambda t: nisa.dma_copy(rows(t, at(128, 2)), tile(128, 6)), "only a gather"),
        (lambda t: nisa.dma_copy(tile(64, 12), t.ap([[6, 128], [1, 6]], vector_offset=at(64, 2))), "needs 128 lanes"),
        (lambda t: nisa.dma_copy(tile(128, 6), rows(t, at(128, 2))), "holds 256 indices"),
        (lambda t: nisa.dma_copy(tile(128, 6), t.ap([[6, 256], [2, 3]], vector_offset=at(128, 2))), "not contiguous"),
    ],
)
def test_each_rule_of_run_time_addressing(misuse, message):
    with pytest.raises(SimulationError, match=message):
        simulate(misuse)(TABLE.copy())


@pytest.mark.parametrize(
    "doubtful",
    [
        lambda t: nisa.dma_copy(tile(1, 6), t[at()], dge_mode=nisa.dge_mode.none),
        lambda t: rows(t, at(2)).view(nl.int32).shape,
        lambda t: nisa.dma_copy(tile(1, 12), rows(t, at(2))),
    ],
)
def test_what_may_not_compile_is_warned_about(doubtful):
    with pytest.warns(SimulationWarning):
        simulate(doubtful)(TABLE)


def test_the_profiler_follows_rows_through_a_scatter_and_a_gather():
    def kernel(data, to, back):
        scratch = nl.ndarray((10, 6), nl.float32, nl.private_hbm)
        nisa.dma_copy(rows(scratch, nl.load(to)), nl.add(nl.load(data), 1.0))
        return result(nl.load(rows(scratch, nl.load(back))))

    report = profile(kernel)(TABLE[:4], column(5, 6, 7, 8), column(8, 5, 5))[1]
    slots = report.to_dict()["lane_slots"]
    assert (slots["useful"], slots["masked"]) == (2 * 6, 2 * 6)


def on_two_cores(first, second, view_of=rows, second_reads=False):
    """Core 0 stores to the rows that ``first`` names. Core 1 stores to, or reads, those that ``second`` names."""

    def kernel(data, indices):
        core = nl.program_id(0)
        view = view_of(data, nl.load(indices[core]))
        values = nl.full(view.shape, -1 - core, nl.float32)
        nisa.dma_copy(*((values, view) if core and second_reads else (view, values)), oob_mode=SKIP)
        if core and second_reads:
            nl.store(data[9 - values.shape[0] : 9], values)  # a race is an error only if it reaches an output
        return data

    return simulate(nki.jit(kernel)[2])(TABLE.copy(), np.stack([column(*first), column(*second)]))


def test_races_are_found_by_the_rows_that_the_indices_name():
    expected = TABLE.copy()
    expected[0], expected[[3, 4]] = -1, -2
    assert np.array_equal(on_two_cores((0, -1, 0), (3, 4, -1)), expected)
    assert (on_two_cores([0], [10], lambda t, at: t[nl.ds(at, 1)], second_reads=True)[0] == -1).all()
    for second_reads in (False, True):
        with pytest.raises(SimulationError, match="race: core 1"):
            on_two_cores((0, 4), (3, 4), second_reads=second_reads)
