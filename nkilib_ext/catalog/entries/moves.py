"""Entries for the moves whose pattern is known at trace time."""

import math
from dataclasses import replace

import numpy as np

from ... import (
    KEEP,
    copy_lanes,
    flip,
    lane_id,
    lane_mask,
    nl,
    permute,
    reference,
    rotate,
    shuffle_down,
    shuffle_up,
    shuffle_xor,
    transpose,
)
from ...chips import LANES
from ...sim.machine.dtypes import STORAGE, Array
from .. import baselines, experts
from ..calls import AsTile, Call
from ..device import Tile
from ..entry import INTEGER_DTYPES, KIB, Arguments, Baseline, Case, Engine, Entry, Family, Form, Job, Picture
from ..expectations import expected
from ..parts import BY_DMA, DST, SRC, always, flags, is_whole_float_tile, is_whole_tile, values, with_partitions
from ..trials import prepare

SHUFFLED = tuple(np.random.default_rng(0).permutation(LANES).tolist())
_STAGING = 16 * KIB


def _as_permute(case: Case) -> Call:
    """A fixed move as its list of source lanes, found by moving the lanes' own numbers, and padded to a whole tile."""
    numbering = Case(case.entry, case.call.but(fill=None), Form((case.tile.lanes, 1), "int32"))
    trial = prepare(numbering, np.arange(case.tile.lanes, dtype=np.int32).reshape(-1, 1))
    trial.tiles["dst"][...] = KEEP
    sources = expected(trial)[0][:, 0].tolist()
    return Call("permute", lanes=(*sources, *[KEEP] * (LANES - len(sources))))


def _has_few_runs(case: Case) -> bool:
    return len(experts.runs_of(_as_permute(case).arguments["lanes"])) <= 4


SHUFFLE_PER_PAIR = Baseline(
    "shuffle per pair",
    baselines.shuffle_per_pair,
    applies=lambda case: len(case.operands) == 2,  # no mask that is a tile
    computes=_as_permute,
)
DMA_PER_RUN = replace(
    SHUFFLE_PER_PAIR, name="DMA per run", function=experts.dma_per_run, applies=_has_few_runs, is_expert=True
)


def _by_a_matrix_from_the_host(dst: Tile, src: Tile, lanes: tuple[int, ...]) -> None:
    matrix = np.equal.outer(np.arange(LANES), lanes).astype(STORAGE[src.dtype])
    experts.one_hot_matmul(dst, src, nl.shared_constant(matrix))


_ONE_HOT_MATMUL = replace(
    SHUFFLE_PER_PAIR,
    name="one-hot matmul",
    function=_by_a_matrix_from_the_host,
    applies=lambda case: is_whole_float_tile(case) and len(case["lanes"]) == LANES and KEEP not in case["lanes"],
    is_expert=True,
)


def _whole_range(tile: Form, given: Arguments) -> Arguments:
    """Copy as many lanes as both tiles have room for."""
    room_in_dst = int(given.get("partitions", tile.lanes)) - int(given.get("dst_start", 0))
    room_in_src = tile.lanes - int(given.get("src_start", 0))
    return {"partitions": tile.lanes, "dst_start": 0, "src_start": 0, "count": max(min(room_in_dst, room_in_src), 1)}


def _lane_id_in_every_column(dst: Array, width: int | None) -> Array:
    column = reference.lane_id(len(dst), width).reshape(-1, *[1] * (dst.ndim - 1))
    return np.broadcast_to(column, dst.shape).astype(dst.dtype)


def _in_blocks(tile: Form) -> Form:
    """The same tile if ``transpose`` takes it, or else about as many columns, in blocks of at most 128."""
    if len(tile.shape) <= 3 and tile.shape[-1] <= LANES:
        return tile
    columns = math.prod(tile.shape[1:])
    blocks = math.ceil(columns / LANES)
    return tile.but(free=(blocks, columns // blocks))


PERMUTE = Entry(
    permute,
    outputs=(values("dst", lambda case: case.tile.but(lanes=len(case["lanes"]))),),
    inputs=(SRC,),
    defaults=lambda tile, given: {"lanes": tuple(reversed(range(tile.lanes)))},
    cases=lambda tile: [
        {"lanes": tuple(lane * 37 % tile.lanes for lane in range(tile.lanes))},
        {"lanes": tuple(KEEP if lane % 5 == 1 else lane * lane % tile.lanes for lane in range(70))},
    ],
    scratch_bytes=_STAGING,
    engines=(replace(BY_DMA, name="tensor"),),
    baselines=(SHUFFLE_PER_PAIR, _ONE_HOT_MATMUL),
    jobs=(Job("at random", {"lanes": SHUFFLED}),),
    misuses=(({"lanes": (0, 128)}, "KEEP or one of src's 128 lanes, got 128"),),
)
SHUFFLE_XOR = Entry(
    shuffle_xor,
    outputs=(DST,),
    inputs=(SRC, flags("mask")),
    defaults={"offset": 1},
    cases=lambda tile: [
        {"offset": 5, "mask": tuple(range(1, tile.lanes))},
        {"offset": 64},
        {"offset": 37, "mask": AsTile(wide=True)},
    ],
    scratch_bytes=_STAGING,
    baselines=(SHUFFLE_PER_PAIR,),
    jobs=(Job("5", {"offset": 5}), Job("64", {"offset": 64})),
    misuses=(({"offset": -1}, "from 0 to 127, got -1"),),
)
SHUFFLE_UP = Entry(
    shuffle_up,
    outputs=(DST,),
    inputs=(SRC,),
    defaults={"delta": 1},
    cases=lambda tile: [{"delta": 3, "fill": 9}, {"delta": 2, "width": 24}],
    scratch_bytes=_STAGING + 4,
    engines=(BY_DMA,),
    baselines=(SHUFFLE_PER_PAIR, DMA_PER_RUN),
    jobs=(Job("1"),),
    misuses=(({"delta": -1}, "0 or more, got -1"),),
)
SHUFFLE_DOWN = Entry(
    shuffle_down,
    outputs=(DST,),
    inputs=(SRC,),
    defaults={"delta": 1},
    cases=lambda tile: [{"width": 8}, {"delta": 45, "fill": 0}],
    scratch_bytes=_STAGING + 4,
    engines=(BY_DMA,),
    baselines=(SHUFFLE_PER_PAIR, DMA_PER_RUN),
    jobs=(Job("45", {"delta": 45}),),
    misuses=(({"delta": -1}, "0 or more, got -1"),),
)
ROTATE = Entry(
    rotate,
    outputs=(DST,),
    inputs=(SRC,),
    defaults={"shift": 1},
    cases=lambda tile: [{"shift": -33}, {"shift": 3, "width": 48}],
    scratch_bytes=_STAGING,
    engines=(BY_DMA,),
    baselines=(SHUFFLE_PER_PAIR, DMA_PER_RUN),
    jobs=(Job("1"), Job("45", {"shift": 45}), Job("3, width 8", {"shift": 3, "width": 8})),
    picture=Picture("rotate", "rotate by one lane", columns=512),
)
FLIP = Entry(
    flip,
    outputs=(DST,),
    inputs=(SRC,),
    scratch_bytes=_STAGING,
    baselines=(SHUFFLE_PER_PAIR,),
)
COPY_LANES = Entry(
    copy_lanes,
    outputs=(values("dst", with_partitions),),
    inputs=(SRC,),
    defaults=_whole_range,
    cases=lambda tile: [{"dst_start": tile.lanes // 3, "src_start": min(1, tile.lanes - 1), "count": tile.lanes // 2}],
    scratch_bytes=_STAGING,
    engines=(BY_DMA,),
    baselines=(SHUFFLE_PER_PAIR, DMA_PER_RUN),
    jobs=(Job("60 from 3 to 37", {"dst_start": 37, "src_start": 3, "count": 60}),),
    misuses=(({"dst_start": 100, "count": 29}, "from 0 to 99, got 100"),),
)
TRANSPOSE = Entry(
    transpose,
    outputs=(values("dst", lambda case: Form(case.tile.shape[::-1], case.tile.dtype)),),
    inputs=(SRC,),
    nearest_tile=_in_blocks,
    scratch_bytes=10 * KIB,
    engines=(Engine("tensor", always, "it is bit-exact"),),
    jobs=(Job("in blocks of up to 128"),),
)
LANE_ID = Entry(
    lane_id,
    outputs=(DST,),
    inputs=(),
    dtypes=("float32", "bfloat16", "float16", *INTEGER_DTYPES),
    cases=lambda tile: [{}, {"width": 5}],
    scratch_bytes=8,
    baselines=(Baseline("iota", baselines.lane_numbers, is_whole_tile),),
    twin=_lane_id_in_every_column,
)

FAMILY = Family(
    "Moves",
    position=20,
    entries=(PERMUTE, SHUFFLE_XOR, SHUFFLE_UP, SHUFFLE_DOWN, ROTATE, FLIP, COPY_LANES, TRANSPOSE, LANE_ID),
    helpers=(lane_mask,),
)
