"""Maxima, minima and products on the Tensor Engine, reduced or scanned along transposed rows.

``scan_rows`` and ``flip_groups`` also serve the routes whose rows come from the Vector Engine.
"""

from dataclasses import dataclass
from typing import Any, Optional, Union

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, copy_all, fill, shuffle
from ..core.groups import Groups
from ..core.moving import move
from ..core.prices import WAIT, shuffle_ns, vector_ns
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand, reads, writes
from ..core.types import LANES, QUADRANT, Tile
from .jobs import Reduction, Scan
from .transposed import Block, take_transposer, transposed_input, transposed_ns, transposed_output


@dataclass
class TransposedReduction(nl.NKIObject):
    job: Reduction

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        return transposed_ns(count, 2, vector_ns(self.job.groups.lanes))

    def operands(self) -> list[Operand]:
        groups = self.job.groups
        operator = self.job.operator
        src = transposed_input("src", operator.dtype, groups.taking_part(groups.lanes), operator.identity)
        return [transposed_output("dst", operator.dtype), src]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        dtype = self.job.operator.dtype
        return {
            "job": self.job,
            "transposer": take_transposer([dtype], [dtype], count, scratch),
            "totals": scratch.take(self.job.groups.count, dtype),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        transposer = taken["transposer"]
        transposer.run([piece.tile("src")], [piece.tile("dst")], _reduce_block, taken)


def _reduce_block(taken: dict[str, Any], block: Block) -> list[Tile]:
    job = taken["job"]
    groups = job.groups
    rows = block.rows[0]
    results = block.results[0]
    must_repeat = job.everywhere and groups.count > 1
    totals = taken["totals"][0 : rows.shape[0]] if must_repeat else results[:, 0 : groups.count]
    whole = groups.lanes // groups.width  # groups; a short one may follow
    split = whole * groups.width
    data = rows[:, 0:split].reshape_dim(1, (whole, groups.width))
    nisa.tensor_reduce(dst=totals[:, 0:whole], op=job.operator.op, data=data, axis=2)
    if whole < groups.count:
        nisa.tensor_reduce(dst=totals[:, whole:], op=job.operator.op, data=rows[:, split:], axis=1)
    if not must_repeat:
        return [totals]
    # AWS's kernels give a transpose only one free axis, so each total is first written out for its lanes.
    copy(results[:, 0:split], totals[:, 0:whole].expand_dim(2).broadcast(2, groups.width))
    if whole < groups.count:
        copy(results[:, split : groups.lanes], totals[:, whole:].broadcast(1, groups.lanes - split))
    return [results[:, 0 : groups.lanes]]


@dataclass
class TransposedScan(nl.NKIObject):
    """The scan instruction runs only forwards, so a reverse scan flips each group before and after."""

    job: Scan
    start: Optional[float]  # ``initial`` if that is a number, the identity if there is none, and None for a tile

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        dtype = self.job.operator.dtype
        initial = transposed_input("initial", dtype)
        if self.job.reverse:
            return [writes("dst", FLAT, dtype), reads("src", FLAT, dtype), initial]
        return [transposed_output("dst", dtype), transposed_input("src", dtype), initial]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        dtype = self.job.operator.dtype
        inputs = [dtype, dtype] if self.start is None else [dtype]
        taken = {"route": self, "identities": scratch.take(LANES, dtype)}
        taken["transposer"] = take_transposer(inputs, [dtype], count, scratch)
        if self.job.reverse:
            taken["flipped"] = scratch.take(count, dtype, self.job.groups.lanes)
            taken["spare"] = scratch.take(count, dtype, self.job.groups.lanes)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        if piece.is_first:
            job.operator.fill_identity(taken["identities"])
        dst = piece.tile("dst")
        src = piece.tile("src")
        if job.reverse:
            flip_groups(taken["flipped"], src, job.groups, taken["spare"], job.engine)
            dst = taken["flipped"]
            src = taken["flipped"]
        transposer = taken["transposer"]
        transposer.run([src, piece.tile("initial")] if self.start is None else [src], [dst], _scan_block, taken)
        if job.reverse:
            flip_groups(piece.tile("dst"), dst, job.groups, taken["spare"], job.engine)


def flip_groups(dst: Tile, src: Tile, groups: Groups, spare: Tile, engine: nisa.engine) -> None:
    """Reverse the lanes of each group. All three tiles have one shape, and none overlaps another."""
    lanes = groups.flipped()
    if groups.count > 1 or groups.lanes < LANES or shuffle_ns(src.shape[1], src.dtype) < 3 * WAIT:
        move(dst, src, lanes)
        return
    # On a wide tile of 128 lanes, one shuffle flips every quadrant, and copies put them in the opposite order.
    shuffle(spare, src, lanes[LANES - QUADRANT :])
    dsts = []
    srcs = []
    for first in range(0, LANES, QUADRANT):
        dsts.append(dst[first : first + QUADRANT])
        srcs.append(spare[LANES - QUADRANT - first : LANES - first])
    copy_all(dsts, srcs, engine)


def _by_group_ns(groups: Groups) -> float:
    return groups.count * vector_ns(2 * groups.width)


def _by_position_ns(groups: Groups) -> float:
    return groups.width * (vector_ns(groups.count) + WAIT)


def scan_rows_ns(groups: Groups) -> float:
    return min(_by_group_ns(groups), _by_position_ns(groups))


def _scan_block(taken: dict[str, Any], block: Block) -> list[Tile]:
    route = taken["route"]
    job = route.job
    rows = block.rows[0]
    results = block.results[0][:, 0 : job.groups.lanes]
    start = block.rows[1] if route.start is None else route.start
    scan_rows(results, rows, start, job, taken["identities"])
    return [results]


def scan_rows(results: Tile, rows: Tile, start: Union[Tile, float], job: Scan, identities: Tile) -> None:
    """Scan each group's part of the rows forwards, from ``start``: a number, or a float32 for each row."""
    groups = job.groups
    op = job.operator.op
    count, length = rows.shape
    shift = 0 if job.inclusive else 1
    heads = results[:, 0 : length : groups.width]
    if not job.inclusive:
        if isinstance(start, nl.NkiTensor):
            copy(heads, start.broadcast(1, groups.count))
        else:
            fill(heads, start)

    if _by_group_ns(groups) <= _by_position_ns(groups):
        for first in range(0, length, groups.width):
            size = groups.size(first) - shift
            if size > 0:
                nisa.tensor_tensor_scan(
                    dst=results[:, first + shift : first + shift + size],
                    data0=rows[:, first : first + size],
                    data1=identities[0:count, 0:size],
                    initial=start,
                    op0=op,
                    op1=op,
                )
        return
    # With many short groups it is quicker to take one position of all of them at a time.
    if job.inclusive:
        nisa.tensor_scalar(dst=heads, data=rows[:, 0 : length : groups.width], op0=op, operand0=start)
    for position in range(1, groups.width):
        before = results[:, position - 1 : length - 1 : groups.width]
        values = rows[:, position - shift : length - shift : groups.width]
        nisa.tensor_tensor(dst=results[:, position : length : groups.width], data1=before, data2=values, op=op)
