"""Entries for the reductions."""

from dataclasses import replace

from ... import Total, all_reduce, reduce
from .. import baselines, experts
from ..calls import AsTile, Call
from ..entry import KIB, Arguments, Baseline, Case, Entry, Family, Form, Job, Picture
from ..parts import (
    INTEGER_SUM_BY_MATMUL,
    PRODUCT_BY_TRANSPOSING,
    SRC,
    accumulated,
    by_matmul,
    by_transposing,
    every_third,
    flags,
    is_whole_float_tile_with,
    is_whole_tile,
    like_tile,
    one_lane_a_group,
    roundings_of_op,
    values,
)


def _as_all_reduce(case: Case) -> Call:
    return Call("all_reduce", op=case["op"])


def _all_reduce_cases(tile: Form) -> list[Arguments]:
    return [
        {"op": "add"},
        {"op": "maximum"},
        {"op": "multiply" if tile.is_float else "bitwise_xor"},
        {"mask": AsTile()},
    ]


ALL_REDUCE = Entry(
    all_reduce,
    outputs=(values("dst", accumulated(like_tile)),),
    inputs=(SRC, flags("mask")),
    defaults={"op": "add"},
    cases=_all_reduce_cases,
    scratch_bytes=32 * KIB,
    tolerance=roundings_of_op,
    engines=(by_matmul("add"), INTEGER_SUM_BY_MATMUL, by_transposing("maximum", "minimum"), PRODUCT_BY_TRANSPOSING),
    baselines=(
        Baseline("plain butterfly", baselines.plain_butterfly, is_whole_tile, computes=_as_all_reduce),
        Baseline("ones matmul", experts.ones_matmul, is_whole_float_tile_with("add"), is_expert=True),
        Baseline(
            "transposed", experts.transposed_extreme, is_whole_float_tile_with("maximum", "minimum"), is_expert=True
        ),
        Baseline(
            "tensor_partition_reduce",
            experts.partition_reduce,
            is_whole_float_tile_with("add", "maximum"),
            is_expert=True,
        ),
    ),
    jobs=(
        Job("add"),
        Job("maximum", {"op": "maximum"}),
        Job("add, bfloat16", dtype="bfloat16"),
        Job("maximum, bfloat16", {"op": "maximum"}, "bfloat16"),
        Job("add, int32", dtype="int32"),
        Job("add, width 24", {"width": 24}),
        Job("add, width 3", {"width": 3}),
    ),
    picture=Picture("all_reduce", "all_reduce", columns=128),
)
REDUCE = replace(
    ALL_REDUCE,
    function=reduce,
    outputs=(values("dst", accumulated(one_lane_a_group)),),
    cases=lambda tile: [
        {"op": "minimum", "width": 24, "mask": every_third(tile)},
        {"op": "add"},
        {"op": "maximum", "width": 5, "mask": AsTile(wide=True, dtype="float32")},
    ],
    jobs=(Job("add"), Job("maximum", {"op": "maximum"})),
    picture=None,
)

FAMILY = Family("Reductions", position=30, entries=(REDUCE, ALL_REDUCE), helpers=(Total,))
