"""When instructions run: what each waits for, what may be reordered, and what may be rotated."""

import numpy as np
import pytest

from nkilib_ext import nisa, nl, profile
from nkilib_ext.chips import TRN1, TRN2
from nkilib_ext.prices import Kind
from nkilib_ext.profiler.schedule import Schedule
from nkilib_ext.sim.machine.launching.launch import as_kernel, launch
from nkilib_ext.sim.machine.options import Options
from nkilib_ext.sim.machine.trace.work import Cost

pytestmark = pytest.mark.embedded
# On Trn2, for 512 float32 elements: from an instruction's start to its result
COPY, HALF_COPY, SQUARE, SHUFFLE = 425.36, 289.68, 629.96, 680.6
HANDOFF, OVERLAP = 35, 83
COLD_MATMUL = 512 / 1.2  # how long one of bfloat16 holds an engine that is not yet warm
MOVING = 8 * (6 + 2048 / 23)  # a DMA of such a tile
SHARING = 8 * 2048 * (32 / 657 - 1 / 23)  # what it takes longer beside another core
LOAD, STORE = 1300 + MOVING, 1080 + MOVING


def t(dtype=nl.float32, buffer=nl.sbuf, shape=(128, 512), **placement):
    return nl.ndarray(shape, dtype, buffer, **placement)


def hbm(shape=(128, 512)):
    return nl.ndarray(shape, nl.float32, nl.hbm)


def hardware_dma(dst, src):
    nisa.dma_copy(dst, src, dge_mode=nisa.dge_mode.hwdge)
    return dst


def load(src):
    return hardware_dma(t(), src)


def trace(kernel, *args):
    return launch(as_kernel(kernel), args, {}, Options("trn2", record=True))[1].instructions


def schedule(kernel, *args):
    return Schedule(trace(kernel, *args), TRN2)


def independent(a, b):
    nisa.tensor_copy(a[:, :256], b[:, :256])
    nisa.tensor_copy(b[:, 256:], a[:, 256:])


def dependent(a, b):
    nisa.tensor_copy(a[:, :256], b[:, :256])
    nisa.tensor_copy(b[:, 256:], a[:, 255:511])


def other_lanes(a, b):
    nisa.nc_stream_shuffle(a, b, [0] + [255] * 31)
    nisa.nc_stream_shuffle(a, a, [255] + [1] * 31)


def two_engines(a, b):
    nisa.tensor_copy(t(), a)
    nisa.activation(t(), nl.square, a)


def overwritten_input(a, b):
    nisa.tensor_copy(b, a)
    nisa.activation(a, nl.square, t())


def overwritten_result(a, b):
    nisa.tensor_copy(a, b)
    nisa.activation(a, nl.square, t())


def handed_over(a, b):
    nisa.tensor_copy(b, a)
    nisa.activation(t(), nl.square, b)


@pytest.mark.parametrize(
    ("steps", "ns"),
    [
        (independent, 2 * HALF_COPY - OVERLAP),
        (dependent, 2 * HALF_COPY + HANDOFF),
        (other_lanes, 2 * SHUFFLE + 26),
        (two_engines, SQUARE),
        (overwritten_input, COPY + HANDOFF + SQUARE),
        (overwritten_result, COPY + HANDOFF + SQUARE),
        (handed_over, COPY + HANDOFF + SQUARE),
    ],
)
def test_what_an_instruction_waits_for_when_tiles_cannot_move(steps, ns):
    assert schedule(lambda: steps(t(address=(0, 0)), t(address=(0, 2048)))).plain.total == pytest.approx(ns)


def test_a_tile_whose_contents_are_dead_is_rotated_but_not_by_the_cautious_model():
    times = schedule(lambda: overwritten_input(t(), t()))
    assert (times.plain.total, times.cautious.total) == pytest.approx((SQUARE, COPY + HANDOFF + SQUARE))


def test_a_tile_that_still_holds_live_data_is_not_rotated():
    def kernel():
        tile = nl.zeros((128, 1024), nl.float32)
        overwritten_input(tile[:, :512], t())
        nisa.tensor_copy(t(), tile[:, 512:])

    timeline = schedule(kernel).plain
    assert timeline.starts[2] == pytest.approx(timeline.results[1] + HANDOFF)


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize(("columns", "overlapped"), [(20_000, True), (30_000, False)])
def test_a_load_runs_ahead_only_as_far_as_sbuf_has_room(columns, overlapped, fresh):
    def kernel():
        tile = t(shape=(1, columns))
        for _ in range(2):
            tile = t(shape=(1, columns)) if fresh else tile
            nisa.dma_copy(tile, hbm((1, columns)))
            nisa.reciprocal(tile, tile)

    timeline = schedule(kernel).plain
    assert (timeline.starts[2] < timeline.results[1]) == overlapped


def test_matmuls_run_ahead_only_by_the_eight_banks_of_psum():
    def kernel():
        for _ in range(9):
            product = t(buffer=nl.psum)
            nisa.nc_matmul(product, t(nl.bfloat16)[:, :128], t(nl.bfloat16))
            nisa.reciprocal(t(), product)

    timeline = schedule(kernel).plain
    assert timeline.starts[14] == pytest.approx(7 * COLD_MATMUL)
    assert timeline.starts[16] == pytest.approx(timeline.results[1] + HANDOFF)


def test_an_engine_takes_what_is_ready():
    def kernel():
        nisa.tensor_copy(t(), load(hbm()))
        nisa.tensor_copy(t(), t())

    times = schedule(kernel)
    assert times.plain.starts == pytest.approx([0, LOAD + HANDOFF, 0])
    assert times.in_order.starts == pytest.approx([0, LOAD + HANDOFF, LOAD + HANDOFF + COPY - OVERLAP])


def test_matmuls_add_to_one_result_without_a_pause():
    def kernel():
        product = t(buffer=nl.psum)
        for step in range(3):
            nisa.nc_matmul(product, t(nl.bfloat16)[:, :128], t(nl.bfloat16), accumulate=step > 0)

    assert schedule(kernel).plain.total == pytest.approx(203 + 3 * COLD_MATMUL)


def test_a_matmul_waits_for_a_transpose_that_it_adds_to():
    def kernel():
        product = t(buffer=nl.psum)[:, :128]
        nisa.nc_transpose(product, t()[:, :128])
        nisa.nc_matmul(product, t()[:, :128], t()[:, :128], accumulate=True)

    timeline = schedule(kernel).plain
    assert timeline.starts[1] == pytest.approx(timeline.results[0] + HANDOFF)


@pytest.mark.parametrize(("tiles", "last_start"), [(1, 7), (2, 3.25), (4, 1.75)])
def test_matmuls_run_side_by_side_only_on_different_tiles_of_the_array(tiles, last_start):
    (matmul,) = trace(lambda: nisa.nc_matmul(t(buffer=nl.psum)[:32], t(nl.bfloat16)[:, :32], t(nl.bfloat16)))
    tiled = [matmul._replace(cost=Cost(Kind.MATMUL, tile=(0, 32 * (i % tiles), 128, 32))) for i in range(8)]
    starts = Schedule([*tiled, matmul], TRN2).plain.starts
    assert starts[-2:] == pytest.approx([last_start * COLD_MATMUL, (last_start + 1) * COLD_MATMUL])


def fast_copy():
    nisa.tensor_copy(t(), t())


def two_inputs():
    nisa.tensor_tensor(t(), t(), t(), nl.add)


def one_input():
    nisa.tensor_reduce(t()[:, :1], nl.add, t(), 1)


@pytest.mark.parametrize(
    ("step", "waits"), [(fast_copy, [True] * 3), (two_inputs, [False, True, True]), (one_input, [False, False, True])]
)
def test_the_vector_engine_takes_turns_with_gpsimd_when_it_needs_their_bus(step, waits):
    events = trace(lambda: (nisa.iota(t(), [[1, 512]]), step())[1])
    timelines = Schedule(events, TRN2).plain, Schedule(events, TRN2).cautious, Schedule(events, TRN1).plain
    assert [timeline.starts[1] == timeline.ends[0] for timeline in timelines] == waits


def test_on_trn1_the_vector_and_scalar_engines_take_turns_on_psum():
    events = trace(
        lambda: (nisa.tensor_copy(t(), t(buffer=nl.psum)), nisa.activation(t(buffer=nl.psum), nl.copy, t()))[1]
    )
    assert [Schedule(events, chip).plain.starts[1] for chip in (TRN1, TRN2)] == pytest.approx([512 / 1.12, 0])


def test_the_cautious_model_waits_for_a_whole_tile():
    def kernel():
        tile = t(shape=(128, 1536))
        nisa.tensor_copy(tile[:, :512], t())
        nisa.activation(t(), nl.square, tile[:, 512:1024])
        nisa.tensor_copy(tile[:, 1024:], t())

    times = schedule(kernel)
    assert times.plain.starts == pytest.approx([0, 0, COPY - OVERLAP])
    assert times.cautious.starts == pytest.approx([0, COPY + HANDOFF, COPY + SQUARE + 2 * HANDOFF])


def test_no_instruction_is_quicker_in_the_cautious_model():
    def kernel():  # in program order the last matmuls come so late that the engine is warm
        for _ in range(8):
            nisa.nc_matmul(t(buffer=nl.psum), t(nl.bfloat16)[:, :128], nl.load(hbm(), nl.bfloat16))
            nisa.nc_matmul(t(buffer=nl.psum), t(nl.bfloat16)[:, :128], t(nl.bfloat16))
        nisa.nc_matmul(t(buffer=nl.psum), t()[:, :128], t())

    times = schedule(kernel)
    plain, in_order, cautious = (
        np.subtract(each.ends, each.starts) for each in (times.plain, times.in_order, times.cautious)
    )
    assert (in_order < plain - 1).any()
    assert (cautious > plain - 1e-6).all()


@pytest.mark.parametrize(
    ("target", "dtype", "names"),
    [
        ("trn2", None, ["dma_transpose"]),
        ("trn2", nl.bfloat16, ["dma_transpose", "tensor_copy"]),
        ("trn1", nl.bfloat16, ["dma_copy"]),
    ],
)
def test_load_transpose2d_is_a_transposing_dma_where_there_is_one(target, dtype, names):
    def kernel(x, y):
        nl.store(y, nl.load_transpose2d(x, dtype))

    x, y = np.arange(6 * 40, dtype=np.float32).reshape(40, 6), np.zeros((6, 40), np.float32)
    rows = profile(kernel, target)(x, y)[1].to_dict()["instructions"]
    assert [row["name"] for row in rows[:-1]] == names
    assert (y == x.T).all()


@pytest.mark.parametrize(("columns", "hold"), [(256, COLD_MATMUL / 2), (512, COLD_MATMUL)])
def test_the_tensor_engine_cools_if_it_idles_for_three_microseconds(columns, hold):
    def kernel():
        product, pause = t(buffer=nl.psum), t(nl.bfloat16)
        for step in range(20):
            nisa.nc_matmul(product, t(nl.bfloat16)[:, :128], t(nl.bfloat16), accumulate=step > 0)
        nisa.reciprocal(pause[:, :columns], product[:, :columns])  # 1.8 or 3.4 us
        nisa.nc_matmul(t(buffer=nl.psum), pause[:, :128], pause)

    timeline = schedule(kernel).plain
    assert timeline.ends[-1] - timeline.starts[-1] == pytest.approx(hold)


def test_a_vector_transpose_is_quicker_on_the_same_quadrants():
    def kernel():
        for lane in (0, 0, 32, 32, 0):
            nisa.nc_transpose(t()[:32, :32], t()[lane : lane + 32, :32])

    assert np.diff(schedule(kernel).in_order.starts) == pytest.approx([234, 93, 234, 93])


@pytest.mark.parametrize(
    ("functions", "loads"),
    [("exp exp square exp", 1), ("exp log exp", 1), ("tanh exp log", 2), ("exp sqrt exp sqrt", 4), ("relu copy", 0)],
)
def test_function_tables_are_loaded_when_the_function_is_not_in_the_last_one(functions, loads):
    def kernel():
        for name in functions.split():
            nisa.activation(t(), getattr(nl, name), t())

    assert len(schedule(kernel).plain.table_loads) == loads


def test_dmas_take_turns_and_a_load_waits_for_the_store_of_its_bytes():
    def kernel():
        first, _ = load(hbm()), load(hbm())
        spill = hbm()
        hardware_dma(spill, first)
        load(spill)

    assert schedule(kernel).plain.starts == pytest.approx([0, MOVING, LOAD + HANDOFF, LOAD + STORE + 2 * HANDOFF])


def test_dmas_on_other_lanes_use_other_dma_engines():
    def kernel(second_lane):
        for lane in (0, second_lane):
            hardware_dma(t()[lane : lane + 8], hbm()[:8])

    assert [schedule(kernel, lane).plain.starts[1] for lane in (0, 8)] == pytest.approx([MOVING, 600])


@pytest.mark.parametrize(("first_column", "waits"), [(512, False), (511, True)])
def test_blocks_of_columns_in_hbm_are_told_apart(first_column, waits):
    def kernel():
        matrix = hbm((128, 2048))
        hardware_dma(matrix[:, :512], t())
        load(matrix[:, first_column : first_column + 512])

    assert schedule(kernel).plain.starts[1] == pytest.approx(STORE + HANDOFF if waits else MOVING)


@pytest.mark.parametrize("slow_core", [0, 1])
@pytest.mark.parametrize(
    ("meeting", "ns"), [("barrier", STORE + 275 + LOAD + 2 * (HANDOFF + SHARING)), ("exchange", LOAD)]
)
def test_a_core_waits_for_the_other_at_a_meeting(meeting, ns, slow_core):
    def kernel():
        me, shared = nl.program_id(0), nl.ndarray((128, 512), nl.float32, nl.shared_hbm)
        mine, theirs = t(), t()
        if me == slow_core:
            nisa.reciprocal(mine, t())
        if meeting == "exchange":
            nisa.sendrecv(mine, theirs, 1 - me, 1 - me, pipe_id=0)
        else:
            if me == slow_core:
                hardware_dma(shared, mine)
            nisa.core_barrier(shared[:1], (0, 1))
            hardware_dma(theirs, shared)
        if me != slow_core:
            nisa.reciprocal(t(), theirs)

    facts = profile(as_kernel(kernel)[2], "trn2")()[1].to_dict()
    reciprocal = 152 + 6.25 * 512
    assert facts["modelled_ns"] == facts["in_order_ns"] == pytest.approx(2 * (reciprocal + HANDOFF) + ns)
    assert "partner" in [stall["reason"] for line in facts["critical_path"] for stall in line["stalls"]]


def test_the_report_gives_the_launch_apart_and_prices_every_instruction():
    facts = profile(lambda: nisa.tensor_tensor(*[t(nl.int32)] * 3, nl.add), "trn2")()[1].to_dict()
    assert (facts["launch_ns"], facts["unpriced"]) == (9400, 0)
    assert facts["modelled_ns"] == facts["instructions"][0]["duration_ns"] == pytest.approx(1271, abs=1)


def test_no_reorder_keeps_an_engine_in_the_order_written():
    def kernel():
        with nl.no_reorder():
            nisa.tensor_copy(t(), load(hbm()))
            nisa.tensor_copy(t(), t())
        nisa.tensor_copy(t(), t())

    assert schedule(kernel).plain.starts == pytest.approx([0, LOAD + HANDOFF, LOAD + HANDOFF + COPY - OVERLAP, 0])
