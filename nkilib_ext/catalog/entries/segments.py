"""Entries for segments and recurrences."""

from ... import linear_scan, segmented_all_reduce, segmented_scan
from .. import baselines
from ..calls import AsTile
from ..entry import FLOAT_DTYPES, KIB, Arguments, Baseline, Case, Engine, Entry, Family, Form, Job
from ..parts import (
    DST,
    PRODUCT_BY_TRANSPOSING,
    SRC,
    accumulated,
    always,
    by_matmul,
    by_transposing,
    flags,
    is_whole_float_tile,
    like_tile,
    one_lane,
    roundings_of_op,
    values,
)

_RESULT = values("dst", accumulated(like_tile))
_WIDE_HEADS = AsTile(wide=True, dtype="bfloat16")
_ENGINES = (
    by_matmul("add"),
    by_transposing("maximum", "minimum"),
    PRODUCT_BY_TRANSPOSING,
)
_JOBS = (Job("add"), Job("maximum", {"op": "maximum"}), Job("add, wide heads", {"heads": _WIDE_HEADS}))


def _is_plain(case: Case) -> bool:
    """Whether the call sums floats, with no option."""
    is_sum = case.arguments.get("op", "add") == "add"
    return is_whole_float_tile(case) and is_sum and set(case.call.arguments) <= {"op"}


def _scan_cases(tile: Form) -> list[Arguments]:
    return [
        {"initial": AsTile()},
        {"op": "maximum", "exclusive": True, "reverse": True, "initial": 1},
        {"heads": _WIDE_HEADS, "exclusive": True, "initial": AsTile()},
        {"op": "multiply" if tile.is_float else "bitwise_xor", "reverse": True},
        {"reverse": True, "exclusive": True, "initial": 2},
    ]


SEGMENTED_SCAN = Entry(
    segmented_scan,
    outputs=(_RESULT,),
    inputs=(SRC, flags("heads"), values("initial", accumulated(one_lane))),
    defaults={"op": "add"},
    cases=_scan_cases,
    scratch_bytes=32 * KIB,
    tolerance=roundings_of_op,
    engines=_ENGINES,
    baselines=(Baseline("ladder of shuffle_up", baselines.segmented_sum, _is_plain),),
    jobs=_JOBS,
    misuses=(({"exclusive": 2}, "exclusive must be True or False"), ({"initial": "0"}, "initial must be a number")),
)
SEGMENTED_ALL_REDUCE = Entry(
    segmented_all_reduce,
    outputs=(_RESULT,),
    inputs=(SRC, flags("heads")),
    defaults={"op": "add"},
    cases=lambda tile: [{}, {"op": "minimum"}, {"heads": _WIDE_HEADS}],
    scratch_bytes=32 * KIB,
    tolerance=roundings_of_op,
    engines=_ENGINES,
    jobs=_JOBS[:2],
)
LINEAR_SCAN = Entry(
    linear_scan,
    outputs=(DST,),
    inputs=(values("b"), values("a"), values("initial", one_lane)),
    dtypes=FLOAT_DTYPES,
    cases=lambda tile: [
        {"initial": AsTile(), "dst_dtype": "float32"},
        {"a": AsTile(wide=False), "initial": 2},
        {"reverse": True, "initial": AsTile(dtype="float32")},
    ],
    scratch_bytes=32 * KIB,
    tolerance=lambda case: 2 * case.tile.lanes,  # a product and a sum for each lane
    engines=(Engine("tensor", always, "it gives the same values"),),
    baselines=(Baseline("ladder of shuffle_up", baselines.recurrence, _is_plain),),
    jobs=(Job(), Job("one column of a", {"a": AsTile(wide=False)})),
    misuses=(({"reverse": 2}, "reverse must be True or False"), ({"initial": 1e39}, "initial must be a number that")),
)

FAMILY = Family("Segments and recurrences", position=45, entries=(SEGMENTED_SCAN, SEGMENTED_ALL_REDUCE, LINEAR_SCAN))
