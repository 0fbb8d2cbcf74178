"""Entries for the votes."""

from dataclasses import replace

from ... import ballot, vote_all, vote_any
from .. import baselines
from ..calls import AsTile
from ..entry import KIB, Baseline, Entry, Family
from ..parts import DST, always, every_third, flags, is_whole_tile, like_tile, values

_PREDICATE = flags("predicate", like_tile)

VOTE_ANY = Entry(
    vote_any,
    outputs=(DST,),
    inputs=(_PREDICATE, flags("mask")),
    cases=lambda tile: [
        {"width": 4},
        {"mask": every_third(tile), "dst_dtype": "uint8"},
        {"width": 3, "mask": AsTile()},
    ],
    scratch_bytes=32 * KIB,
    baselines=(Baseline("plain butterfly", baselines.any_by_butterfly, is_whole_tile),),
)
VOTE_ALL = replace(
    VOTE_ANY,
    function=vote_all,
    cases=lambda tile: [{"width": 2}, {"width": 4, "mask": AsTile(wide=True)}],
    baselines=(Baseline("plain butterfly", baselines.all_by_butterfly, is_whole_tile),),
)
BALLOT = Entry(
    ballot,
    outputs=(values("dst", lambda case: case.tile.but(dtype="uint32")),),
    inputs=(_PREDICATE,),
    scratch_bytes=32 * KIB,
    baselines=(Baseline("shifted bits", baselines.shifted_bits, always),),
)

FAMILY = Family("Votes", position=60, entries=(VOTE_ANY, VOTE_ALL, BALLOT))
