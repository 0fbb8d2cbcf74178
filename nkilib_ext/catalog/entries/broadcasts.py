"""Entries for the broadcasts."""

import math
from dataclasses import replace

from ... import broadcast, broadcast_column, stream_shuffle_broadcast
from .. import baselines, experts
from ..calls import Call
from ..entry import KIB, Arguments, Baseline, Case, Entry, Family, Form, Job, Picture
from ..parts import (
    SRC,
    always,
    as_many_partitions,
    by_matmul,
    by_transposing,
    is_whole_float_tile,
    is_whole_tile,
    values,
    with_partitions,
)
from .moves import SHUFFLE_PER_PAIR


def _two_sizes_of_dst(tile: Form) -> list[Arguments]:
    """One like src, and one that has many lanes where src has few."""
    return [{}, {"partitions": 129 - tile.lanes}]


def _is_lane_zero_of_floats(case: Case) -> bool:
    return is_whole_float_tile(case) and not case.arguments.get("lane")


_FOUR_SHUFFLES = Baseline(
    "four shuffles", baselines.four_shuffles, is_whole_tile, computes=lambda case: Call("stream_shuffle_broadcast")
)
_ROW_MATMUL = replace(
    _FOUR_SHUFFLES, name="ones matmul", function=experts.row_matmul, applies=_is_lane_zero_of_floats, is_expert=True
)

STREAM_SHUFFLE_BROADCAST = Entry(
    stream_shuffle_broadcast,
    outputs=(values("dst", with_partitions),),
    inputs=(SRC,),
    defaults=as_many_partitions,
    nearest_tile=lambda tile: tile.but(free=(math.prod(tile.shape[1:]),)),
    cases=lambda tile: [{}, {"partitions": 130 - max(2, tile.lanes)}],  # a dst of one lane gets a warning
    scratch_bytes=0,
    baselines=(_FOUR_SHUFFLES, _ROW_MATMUL),
    jobs=(Job("bfloat16", dtype="bfloat16"), Job()),
    picture=Picture("broadcast", "stream_shuffle_broadcast", columns=512),
)
BROADCAST = Entry(
    broadcast,
    outputs=(values("dst", with_partitions),),
    inputs=(replace(SRC, may_be_in_hbm=True),),
    defaults=as_many_partitions,
    cases=lambda tile: [{"lane": max(tile.lanes - 2, 0)}, {"width": 24}],
    scratch_bytes=16 * KIB,
    engines=(by_matmul(),),
    baselines=(_FOUR_SHUFFLES, replace(SHUFFLE_PER_PAIR, applies=lambda case: not is_whole_tile(case)), _ROW_MATMUL),
    jobs=(Job(), Job("lane 77", {"lane": 77}), Job("width 24", {"width": 24})),
    misuses=(({"lane": 128}, "lane must be from 0 to 127, got 128"),),
)
BROADCAST_COLUMN = Entry(
    broadcast_column,
    outputs=(values("dst", lambda case: with_partitions(case).but(free=(case.tile.lanes,))),),
    inputs=(SRC,),
    defaults=as_many_partitions,
    nearest_tile=lambda tile: tile.but(free=(1,)),
    cases=_two_sizes_of_dst,
    scratch_bytes=16 * KIB,
    engines=(by_transposing(),),
    baselines=(Baseline("transposed row", baselines.transposed_row, always),),
)

FAMILY = Family("Broadcasts", position=10, entries=(STREAM_SHUFFLE_BROADCAST, BROADCAST, BROADCAST_COLUMN))
