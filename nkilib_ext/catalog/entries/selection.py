"""Entries for the primitives that find the best lanes."""

from dataclasses import replace

from ... import argmax, argmin, sort, topk
from .. import baselines, experts
from ..calls import AsTile
from ..entry import KIB, Baseline, Case, Entry, Family, Form, Job
from ..parts import (
    DST,
    SRC,
    as_int32,
    by_transposing,
    every_third,
    flags,
    is_whole_float_tile,
    keys,
    like_tile,
    one_lane_a_group,
    values,
)


def _k_lanes(case: Case) -> Form:
    return case.tile.but(lanes=case["k"])


_TWO_BUTTERFLIES = Baseline("two butterflies", baselines.largest_by_butterflies, is_whole_float_tile)
_TRANSPOSED = Baseline("transposed", experts.transposed_topk, is_whole_float_tile, is_expert=True)

ARGMAX = Entry(
    argmax,
    outputs=(values("dst", one_lane_a_group), values("dst_lane", as_int32(one_lane_a_group))),
    inputs=(SRC, flags("mask")),
    cases=lambda tile: [{}, {"width": 20, "mask": AsTile()}],
    scratch_bytes=32 * KIB,
    engines=(by_transposing(),),
    baselines=(_TWO_BUTTERFLIES, _TRANSPOSED),
)
ARGMIN = replace(
    ARGMAX,
    function=argmin,
    cases=lambda tile: [{"width": 48, "mask": every_third(tile)}, {"width": 16}, {"mask": AsTile(wide=True)}],
    baselines=(Baseline("two butterflies", baselines.smallest_by_butterflies, is_whole_float_tile),),
    jobs=(Job(), Job("width 32", {"width": 32})),
)
TOPK = Entry(
    topk,
    outputs=(values("dst", _k_lanes), values("dst_lane", as_int32(_k_lanes))),
    inputs=(SRC,),
    defaults=lambda tile, given: {"k": min(8, tile.lanes)},
    cases=lambda tile: [{"k": min(tile.lanes, 10 if tile.is_float else 3)}],
    scratch_bytes=32 * KIB,
    engines=(by_transposing(),),
    # Nobody would run two butterflies for each of several places, so that is no fair baseline beyond k = 1.
    baselines=(
        replace(_TWO_BUTTERFLIES, applies=lambda case: is_whole_float_tile(case) and case["k"] == 1),
        _TRANSPOSED,
    ),
    jobs=(Job("1", {"k": 1}), Job("8", {"k": 8}), Job("32", {"k": 32})),
)
SORT = Entry(
    sort,
    outputs=(DST, values("dst_lane", as_int32(like_tile))),
    inputs=(keys("src"),),
    cases=lambda tile: [{}, {"descending": True, "width": 20}],
    scratch_bytes=32 * KIB,
    engines=(by_transposing(),),
    baselines=(replace(_TRANSPOSED, applies=lambda case: is_whole_float_tile(case) and case["descending"]),),
    jobs=(
        Job("descending", {"descending": True}),
        Job("width 16", {"width": 16}),
        Job("int32", dtype="int32"),
    ),
    misuses=(({"descending": "down"}, "descending must be True or False"),),
)

FAMILY = Family("Selection", position=50, entries=(ARGMAX, ARGMIN, TOPK, SORT))
