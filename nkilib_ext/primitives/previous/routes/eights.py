"""The steps that searches along rows share. Each row holds one column of the caller's tile.

A search works on a *batch*: ``(n, blocks * length)``, with a few rows side by side in each lane. A *stretch* is one
group's part of a row. The Vector Engine finds the eight largest keys of a stretch in one instruction, and a *round*
finds eight and strikes them out.
"""

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, fill
from ..core.dtypes import FLOATS
from ..core.prices import WAIT, vector_ns
from ..core.rows import as_rows
from ..core.types import Tile
from .choices import Choice

EIGHT = 8


def for_stretches(tile: Tile, like: Tile, size: int) -> Tile:
    """Scratch, as ``size`` elements for each stretch of ``like``."""
    return as_rows(tile[0 : like.shape[0], 0 : like.shape[1] * size], size)


def number_from_row_start(lanes: Tile, places: Tile, starts: Tile) -> None:
    """Turn places within stretches into places within rows. ``starts`` has each group's first lane."""
    count, stretches, k = places.shape
    groups = starts.shape[1]
    if groups == 1 and lanes.dtype in FLOATS:
        # These are bound for the Tensor Engine, whose routes keep both the Vector and the Scalar Engine busy.
        nisa.tensor_copy(dst=as_rows(lanes, k), src=places, engine=nisa.engine.gpsimd)
        return
    if groups == 1:
        copy(as_rows(lanes, k), places)
        return
    shape = (stretches // groups, groups)
    repeated = starts[0:count].expand_dim(1).broadcast(1, shape[0]).expand_dim(3).broadcast(3, k)
    nisa.tensor_tensor(
        dst=as_rows(lanes, k).reshape_dim(1, shape),
        data1=places.reshape_dim(1, shape),
        data2=repeated,
        op=nl.add,
        engine=nisa.engine.vector,
    )


def numbering_ns(job: Choice, stretches: int) -> float:
    """The Vector Engine's time in ``number_from_row_start``."""
    is_aside = job.groups.count == 1 and job.engine == nisa.engine.tensor
    return 0.0 if is_aside else vector_ns(stretches * job.k) + WAIT


def write_starts(starts: Tile, job: Choice) -> None:
    if job.groups.count > 1:
        nisa.iota(dst=starts, pattern=[[job.groups.width, job.groups.count]])


def look_up(dst: Tile, rows: Tile, places: Tile, blocks: int) -> None:
    """Take elements of each row by their places, bit for bit.

    An index must not come from unwritten memory, so every row must have been written. ``sort`` asks that of its
    caller. ``topk``, ``argmax`` and ``argmin`` do not, so they work their values out from the keys instead.
    """
    dst = as_rows(dst, dst.shape[1] // blocks)
    rows = as_rows(rows, rows.shape[1] // blocks)
    places = as_rows(places, places.shape[1] // blocks)
    for block in range(blocks):
        nisa.nc_n_gather(dst=dst[:, block, :], data=rows[:, block, :], indices=places[:, block, :])


def look_up_ns(blocks: int, count: int) -> float:
    return blocks * (177 + 3.33 * count)


def padded_keys(tile: Tile, stretches: Tile) -> Tile:
    """Room for a key for each element. A search needs eight, so shorter stretches end in keys that lose every tie."""
    keys = for_stretches(tile, stretches, max(stretches.shape[2], EIGHT))
    if stretches.shape[2] < EIGHT:
        fill(keys, float("-inf"))
    return keys


def find_eights(found: Tile, keys: Tile) -> None:
    for stretch in range(keys.shape[1]):
        nisa.max8(dst=found[:, stretch, :], src=keys[:, stretch, :])


def strike_out(dst: Tile, keys: Tile, found: Tile) -> None:
    for stretch in range(keys.shape[1]):
        nisa.nc_match_replace8(
            dst=dst[:, stretch, :], data=keys[:, stretch, :], vals=found[:, stretch, :], imm=float("-inf")
        )


def locate(places: Tile, keys: Tile, wanted: Tile) -> None:
    """Equal keys get their places in ascending order."""
    for stretch in range(keys.shape[1]):
        nisa.nc_find_index8(dst=places[:, stretch, :], data=keys[:, stretch, :], vals=wanted[:, stretch, :])
