"""Entries for moves by run-time indices and flags."""

from ... import compact, gather, rank_by_key, scatter
from ..calls import AsTile
from ..entry import INTEGER_DTYPES, KIB, Arguments, Case, Engine, Entry, Family, Form, Job
from ..parts import (
    SRC,
    always,
    as_int32,
    as_many_partitions,
    by_matmul,
    column_of,
    flags,
    indices,
    keys,
    like_tile,
    values,
    with_partitions,
)

_RESULT = values("dst", with_partitions)
_BY_ELEMENT = AsTile(wide=True)
_BY_LANE = (by_matmul(), Engine("tensor", always, "integers move as on the default engine, bit for bit"))


def _other_sizes(tile: Form) -> list[Arguments]:
    """A dst with fewer lanes than src, and one with more."""
    return [{"partitions": (tile.lanes + 2) // 3}, {"partitions": min(2 * tile.lanes + 1, 128)}]


def _gather_cases(tile: Form) -> list[Arguments]:
    fewer, more = _other_sizes(tile)
    unsigned = AsTile(wide=True, dtype="uint32")
    return [{}, {"lanes": _BY_ELEMENT}, fewer, {**more, "lanes": unsigned}, more]


def _is_by_element(case: Case) -> bool:
    return case.form(case.entry.inputs[1]).shape[1:] == case.tile.shape[1:]


GATHER = Entry(
    gather,
    outputs=(_RESULT,),
    inputs=(SRC, indices("lanes", lambda case: with_partitions(case).but(free=(1,), dtype="int32"))),
    defaults=as_many_partitions,
    cases=_gather_cases,
    scratch_bytes=32 * KIB,
    engines=(Engine("tensor", _is_by_element, "its values are exact, though a NaN's bits may change"), *_BY_LANE),
    jobs=(Job(), Job("by element", {"lanes": _BY_ELEMENT})),
    misuses=(({"lanes": (0, 1)}, "lanes must be a tile"), ({"dst_dtype": "float16"}, "dst must have src's dtype")),
)
SCATTER = Entry(
    scatter,
    outputs=(_RESULT,),
    inputs=(SRC, indices("lanes")),
    defaults=as_many_partitions,
    cases=lambda tile: [{}, *_other_sizes(tile), {"lanes": AsTile(dtype="uint32")}],
    scratch_bytes=32 * KIB,
    engines=_BY_LANE,
    misuses=(({"lanes": _BY_ELEMENT}, "lanes must be one column"),),
)
COMPACT = Entry(
    compact,
    outputs=(_RESULT, values("count", column_of("int32"))),
    inputs=(SRC, flags("predicate")),
    defaults=as_many_partitions,
    cases=lambda tile: [{}, *_other_sizes(tile), {"predicate": AsTile(dtype=tile.dtype)}],
    scratch_bytes=32 * KIB,
    engines=_BY_LANE,
    misuses=(({"predicate": _BY_ELEMENT}, "predicate must be one column"),),
)
RANK_BY_KEY = Entry(
    rank_by_key,
    outputs=(values("rank", as_int32(like_tile)), values("count", as_int32(like_tile))),
    inputs=(keys("keys"),),
    dtypes=INTEGER_DTYPES,
    scratch_bytes=32 * KIB,
    engines=(Engine("tensor", always, "it gives the same results"),),
    jobs=(Job(dtype="int32"),),
)

FAMILY = Family("Moves by run-time indices", position=47, entries=(GATHER, SCATTER, COMPACT, RANK_BY_KEY))
