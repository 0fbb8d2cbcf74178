"""Entries for the scans."""

from dataclasses import replace

from ... import exclusive_scan, inclusive_scan
from .. import baselines, experts
from ..calls import AsTile, Call
from ..entry import KIB, Baseline, Case, Entry, Family, Job
from ..parts import (
    INTEGER_SUM_BY_MATMUL,
    PRODUCT_BY_TRANSPOSING,
    SRC,
    accumulated,
    by_matmul,
    by_transposing,
    is_whole_float_tile_with,
    like_tile,
    one_lane,
    roundings_of_op,
    values,
)

_is_float_sum = is_whole_float_tile_with("add")


def _as_running_sum(case: Case) -> Call:
    return Call("inclusive_scan")


INCLUSIVE_SCAN = Entry(
    inclusive_scan,
    outputs=(values("dst", accumulated(like_tile)),),
    inputs=(SRC, values("initial", accumulated(one_lane))),
    defaults={"op": "add"},
    cases=lambda tile: [{"initial": 2}, {"op": "multiply", "width": 24, "initial": AsTile()}],
    scratch_bytes=32 * KIB,
    tolerance=roundings_of_op,
    engines=(by_matmul("add"), INTEGER_SUM_BY_MATMUL, by_transposing("maximum", "minimum"), PRODUCT_BY_TRANSPOSING),
    baselines=(
        Baseline("plain ladder", baselines.plain_ladder, _is_float_sum, computes=_as_running_sum),
        Baseline("triangle matmul", experts.triangle_matmul, _is_float_sum, is_expert=True, computes=_as_running_sum),
    ),
    jobs=(Job("add"), Job("maximum", {"op": "maximum"})),
)
EXCLUSIVE_SCAN = replace(
    INCLUSIVE_SCAN,
    function=exclusive_scan,
    cases=lambda tile: [{"op": "maximum", "width": 32, "reverse": True}, {"initial": AsTile()}],
    jobs=(Job("add"),),
)

FAMILY = Family("Scans", position=40, entries=(INCLUSIVE_SCAN, EXCLUSIVE_SCAN))
