"""Any primitive's call as plain data, and the device code that makes it. Explain, selftest and benchmarks share it."""

from dataclasses import dataclass
from typing import Any, Optional

import nki
import nki.isa as nisa
import nki.language as nl

from ..primitives.broadcasts import broadcast, broadcast_column, stream_shuffle_broadcast
from ..primitives.core.types import Alloc, Tile
from ..primitives.divergence import branch, where
from ..primitives.moves import copy_lanes, flip, lane_id, permute, rotate, shuffle_down, shuffle_up, shuffle_xor
from ..primitives.reductions import all_reduce, reduce
from ..primitives.scans import exclusive_scan, inclusive_scan
from ..primitives.selection import argmax, argmin, topk
from ..primitives.votes import ballot, vote_all, vote_any

OPS = {
    "add": nl.add,
    "multiply": nl.multiply,
    "maximum": nl.maximum,
    "minimum": nl.minimum,
    "bitwise_and": nl.bitwise_and,
    "bitwise_or": nl.bitwise_or,
    "bitwise_xor": nl.bitwise_xor,
}
WITH_LANES = ("argmax", "argmin", "topk")  # these also write dst_lane


@dataclass(frozen=True)
class Call(nl.NKIObject):
    """A primitive's name and its trace-time arguments. Each reads only the fields that are named as its parameters."""

    name: str
    engine: str = "vector"
    op: str = "add"
    width: Optional[int] = None
    mask: Optional[tuple[int, ...]] = None
    lane: int = 0
    lanes: tuple[int, ...] = ()
    offset: int = 1
    delta: int = 1
    shift: int = 1
    fill: Optional[float] = None
    dst_start: int = 0
    src_start: int = 0
    count: int = 1
    reverse: bool = False
    initial: Optional[float] = None
    # What only dst tells a primitive
    k: int = 1
    partitions: Optional[int] = None
    dst_dtype: Optional[str] = None


def doubled(dst: Tile, src: Tile) -> None:
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.multiply, operand0=2.0)


def incremented(dst: Tile, src: Tile) -> None:
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.add, operand0=1.0)


def issue(call: Call, dst: Tile, dst_lane: Tile, src: Tile, alloc: Optional[Alloc]) -> None:
    """Call the primitive. Where it takes a predicate, src serves as that too."""
    name = call.name
    engine = nisa.engine.tensor if call.engine == "tensor" else nisa.engine.unknown
    op = OPS[call.op]
    if name == "stream_shuffle_broadcast":
        stream_shuffle_broadcast(src=src, dst=dst)
    elif name == "broadcast":
        broadcast(dst, src, lane=call.lane, width=call.width, engine=engine, alloc=alloc)
    elif name == "broadcast_column":
        broadcast_column(dst, src, engine=engine, alloc=alloc)
    elif name == "permute":
        permute(dst, src, lanes=call.lanes, alloc=alloc)
    elif name == "shuffle_xor":
        shuffle_xor(dst, src, offset=call.offset, mask=call.mask, alloc=alloc)
    elif name in ("shuffle_up", "shuffle_down"):
        shifter = shuffle_up if name == "shuffle_up" else shuffle_down
        shifter(dst, src, delta=call.delta, width=call.width, fill=call.fill, alloc=alloc)
    elif name == "rotate":
        rotate(dst, src, shift=call.shift, width=call.width, alloc=alloc)
    elif name == "flip":
        flip(dst, src, width=call.width, alloc=alloc)
    elif name == "copy_lanes":
        copy_lanes(dst, src, dst_start=call.dst_start, src_start=call.src_start, count=call.count, alloc=alloc)
    elif name == "lane_id":
        lane_id(dst, width=call.width, alloc=alloc)
    elif name in ("reduce", "all_reduce"):
        reducer = reduce if name == "reduce" else all_reduce
        reducer(dst, src, op=op, width=call.width, mask=call.mask, engine=engine, alloc=alloc)
    elif name in ("inclusive_scan", "exclusive_scan"):
        scan = inclusive_scan if name == "inclusive_scan" else exclusive_scan
        scan(dst, src, op=op, width=call.width, reverse=call.reverse, initial=call.initial, engine=engine, alloc=alloc)
    elif name in ("argmax", "argmin"):
        finder = argmax if name == "argmax" else argmin
        finder(dst, dst_lane, src, width=call.width, mask=call.mask, engine=engine, alloc=alloc)
    elif name == "topk":
        topk(dst, dst_lane, src, engine=engine, alloc=alloc)
    elif name in ("vote_any", "vote_all"):
        vote = vote_any if name == "vote_any" else vote_all
        vote(dst, predicate=src, width=call.width, mask=call.mask, alloc=alloc)
    elif name == "ballot":
        ballot(dst, predicate=src, alloc=alloc)
    elif name == "where":
        where(dst, predicate=src, on_true=src, on_false=1, alloc=alloc)
    else:
        assert name == "branch", f"{name} is not a primitive"
        predicate = src if call.mask is None else call.mask
        branch(dst, src, predicate=predicate, if_true=doubled, if_false=incremented, alloc=alloc)


def loaded(tensor: Tile) -> Tile:
    tile = nl.ndarray(tensor.shape, dtype=tensor.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=tensor)
    return tile


def stored(tile: Tile) -> Tile:
    tensor = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=tensor, src=tile)
    return tensor


@nki.jit
def call_primitive(src_hbm: Tile, old_dst_hbm: Tile, call: Call) -> Any:
    """Load, make the call, and store."""
    dst = loaded(old_dst_hbm)
    dst_lane = nl.ndarray(dst.shape, dtype=nl.int32, buffer=nl.sbuf) if call.name in WITH_LANES else dst
    issue(call, dst, dst_lane, loaded(src_hbm), None)
    if call.name in WITH_LANES:
        return stored(dst), stored(dst_lane)
    return stored(dst)
