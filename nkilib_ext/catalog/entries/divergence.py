"""Entries for lanes that take different paths."""

import math
from dataclasses import replace
from typing import Any

from ... import branch, reference, where
from ...sim.machine.dtypes import SIZE, Array
from .. import baselines
from ..calls import AsTile, Call
from ..entry import KIB, Baseline, Case, Entry, Family, Form, Job
from ..parts import DST, SRC, equal_numbers, every_third, flags, is_whole_float_tile, like_tile, values

_PREDICATE = flags("predicate", like_tile)
_SELECTING = 18 * KIB


def _doubled_or_incremented(src: Array, predicate: Any) -> Array:
    number = src.dtype.type
    return reference.branch(src, predicate, lambda x: x * number(2), lambda x: x + number(1))


def _a_tile_a_path(tile: Form) -> int:
    return 2 * math.prod(tile.shape[1:]) * SIZE[tile.dtype] + _SELECTING


def _selects_floats(case: Case) -> bool:
    return is_whole_float_tile(case) and case.is_tile("predicate")


WHERE = Entry(
    where,
    outputs=(DST,),
    inputs=(values("on_true"), _PREDICATE, values("on_false")),
    defaults={"on_false": 1},
    cases=lambda tile: [{}, {"predicate": AsTile(wide=False, dtype="uint8"), "on_false": AsTile()}],
    scratch_bytes=_SELECTING,
    baselines=(Baseline("plain select", baselines.plain_select, _selects_floats, computes=lambda case: Call("where")),),
)
BRANCH = Entry(
    branch,
    outputs=(DST,),
    inputs=(replace(SRC, is_opaque=True), _PREDICATE),
    defaults={"if_true": baselines.doubled, "if_false": baselines.incremented},
    dtypes=("float32", "bfloat16", "float16"),
    cases=lambda tile: [{}, {"predicate": every_third(tile)}],
    scratch_bytes=_a_tile_a_path,
    tolerance=equal_numbers,
    baselines=(
        Baseline("plain select", baselines.plain_branch, _selects_floats, computes=lambda case: Call("branch")),
    ),
    jobs=(Job("with one instruction a path"),),
    twin=_doubled_or_incremented,
)

FAMILY = Family("Divergence", position=70, entries=(WHERE, BRANCH))
