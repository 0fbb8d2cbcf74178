"""Segmented scans and totals on the Tensor Engine. Both routes keep segments apart by arithmetic, not by choosing."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, fill
from ..core.flags import Flags, take_flags
from ..core.groups import groups_of
from ..core.running import Piece, Route, run_nested, take_nested
from ..core.scratch import Blank, Scratch
from ..core.staging import FLAT, ON_LANE_ZERO, PACKED, Operand, reads, writes
from ..core.types import Tile
from .matmul import BANK_COLUMNS, Band, multiplied_dtype, multiply, scan_band, sum_band
from .recurrence import Recurrence, recurrence_routes
from .segment_ladder import EXCLUSIVE, INCLUSIVE, TOTAL, Segments, join_backwards, to_exclusive
from .transposed import transposed_input


@dataclass
class SegmentMatmul(nl.NKIObject):
    """Sums, where all columns share their heads. Run it within ``matmul_limits``.

    The matrix is that of a plain scan, less the pairs of lanes that have a head between them. Those heads are
    counted by a matmul too.
    """

    job: Segments
    src_dtype: str

    def applies(self, count: int) -> bool:
        return count <= BANK_COLUMNS

    def operands(self) -> list[Operand]:
        return [
            writes("dst"),
            reads("src", ON_LANE_ZERO, multiplied_dtype(self.src_dtype)),
            reads("heads"),
            reads("initial", ON_LANE_ZERO, nl.float32, [0]),
        ]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        lanes = self.job.lanes
        return {
            "matrix": scratch.take(lanes, multiplied_dtype(self.src_dtype), lanes),
            "entered": scratch.take(lanes, nl.float32, 1),  # the lanes that ``initial`` enters
            "heads": scratch.take(1, nl.float32, lanes),
            "up_to": scratch.take(lanes, nl.bfloat16, lanes),  # [k, i]: whether k <= i
            "heads_after": scratch.take(lanes, nl.bfloat16, lanes),  # [k, i]: whether k is a head, and k > i
            "heads_up_to": scratch.take(lanes, nl.bfloat16, lanes),
            "ones": scratch.take(1, nl.bfloat16, lanes),
            "psum": scratch.take_psum(nl.float32),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        initial = piece.tile("initial")
        if piece.is_first:
            self._build_matrix(piece.tile("heads"), taken)
        if piece.is_first and initial is not None:
            self._find_entered(taken)
        terms = [[taken["matrix"], piece.tile("src")]]
        if initial is not None:
            terms.append([taken["entered"], initial])
        multiply(piece.tile("dst"), terms, taken["psum"], piece)

    def _band(self, result: str, reverse: bool) -> Band:
        """The lanes that each lane would sum, if there were no heads."""
        whole = groups_of(self.job.lanes, self.job.lanes)
        return sum_band(whole, whole.lanes) if result == TOTAL else scan_band(whole, result == INCLUSIVE, reverse)

    def _build_matrix(self, heads: Tile, taken: dict[str, Any]) -> None:
        job = self.job
        matrix = taken["matrix"]
        up_to = taken["up_to"]
        after = taken["heads_after"]
        self._band(INCLUSIVE, reverse=False).build(up_to, taken["ones"])
        nisa.tensor_scalar(dst=taken["heads"], data=heads, op0=nl.not_equal, operand0=0.0)
        self._band(job.result, job.reverse).build(matrix, taken["ones"])
        nisa.tensor_scalar(dst=after, data=up_to, op0=nl.less, operand0=taken["heads"])

        # Entry [j, i] of the first product counts the heads k with j < k <= i, and the second is its transpose.
        products = [] if job.reverse else [[after, up_to]]
        if job.reverse or job.result == TOTAL:
            products.append([up_to, after])
        between = taken["psum"][0 : job.lanes, BANK_COLUMNS : BANK_COLUMNS + job.lanes]
        for i in range(len(products)):
            nisa.nc_matmul(dst=between, stationary=products[i][0], moving=products[i][1], accumulate=i > 0)
        nisa.scalar_tensor_tensor(
            dst=matrix, data=between, op0=nl.equal, operand0=0.0, op1=nl.multiply, operand1=matrix
        )

    def _find_entered(self, taken: dict[str, Any]) -> None:
        """``initial`` enters the lanes with no head up to them or, in reverse, with none after them."""
        lanes = self.job.lanes
        in_the_way = taken["heads_after"]
        if not self.job.reverse:
            in_the_way = taken["heads_up_to"]
            nisa.tensor_scalar(dst=in_the_way, data=taken["up_to"], op0=nl.multiply, operand0=taken["heads"])
        fill(taken["ones"], 1)
        counts = taken["psum"][0:1, BANK_COLUMNS + lanes : BANK_COLUMNS + 2 * lanes]
        nisa.nc_matmul(dst=counts, stationary=taken["ones"], moving=in_the_way, accumulate=False)
        nisa.tensor_scalar(dst=taken["entered"], data=counts, op0=nl.equal, operand0=0.0)


def gated_segments(job: Segments, has_initial: bool) -> "GatedSegments":
    there = _gated(job, job.reverse, has_initial)
    return GatedSegments(job, has_initial, there, _gated(job, reverse=True, has_initial=False))


def _gated(job: Segments, reverse: bool, has_initial: bool) -> list[Route]:
    op = job.operator.op
    gate = nl.multiply
    if op != nl.add:
        gate = nl.minimum if op == nl.maximum else nl.maximum
    start = None if has_initial else float(job.operator.identity)
    return recurrence_routes(Recurrence(job.lanes, job.heads_are_wide, start, reverse, job.engine, gate, op))


@dataclass
class GatedSegments(nl.NKIObject):
    """Sums, maxima and minima of float32 as a recurrence, whose ``a`` is a gate that shuts at each head.

    A running sum is multiplied by 1 or 0. A running maximum is capped at +inf or -inf, and a minimum likewise.
    """

    job: Segments
    has_initial: bool
    there: list[Route]  # the routes of the scan itself
    back: list[Route]  # for totals, which a reverse scan hands from each segment's last lane to the others

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [
            writes("dst", PACKED, nl.float32),
            transposed_input("src", nl.float32),
            reads("heads"),
            reads("initial", FLAT, nl.float32, [0]),
        ]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        flags = count if job.heads_are_wide else 1
        taken: dict[str, Any] = {
            "forwards": take_flags(flags, job.lanes, scratch),
            "backwards": take_flags(flags, job.lanes, scratch),
            "gate": scratch.take(flags, nl.float32, job.lanes),
        }
        if job.result != INCLUSIVE:
            taken["scanned"] = scratch.take(count, nl.float32, job.lanes)
        # The steps follow one another, so their scratch is the same.
        shared = scratch.overlay()
        if job.result == EXCLUSIVE:
            taken["spare"] = scratch.take(count, nl.float32, job.lanes)
            taken["wide"] = take_flags(count, job.lanes, scratch)
        values = Blank((job.lanes, count), nl.float32)
        initial = Blank((1, count), nl.float32) if self.has_initial else None
        tiles = {"dst": values, "b": values, "a": taken["gate"], "initial": initial}
        shared.next_set()
        taken["there"] = take_nested(self.there, tiles, scratch)
        if job.result == TOTAL:
            shared.next_set()
            taken["back"] = take_nested(self.back, tiles, scratch)
        shared.close()
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        dst = piece.tile("dst")
        initial = piece.tile("initial")
        scanned = dst if job.result == INCLUSIVE else taken["scanned"]
        gate = taken["gate"]
        taken["forwards"].set_where(piece.tile("heads"), nl.equal)
        if job.reverse or job.result == TOTAL:
            join_backwards(taken["backwards"], taken["forwards"], job.lanes, last_is_joined=job.reverse)
        joined = taken["backwards"] if job.reverse else taken["forwards"]
        self._set_gate(gate, joined)
        run_nested(taken["there"], {"dst": scanned, "b": piece.tile("src"), "a": gate, "initial": initial}, job.engine)

        if job.result == EXCLUSIVE:
            if not job.heads_are_wide:
                taken["wide"].widen(joined)
                joined = taken["wide"]
            to_exclusive(job, scanned, taken["spare"], joined, initial)
            copy(dst, scanned)
        if job.result == TOTAL:
            self._set_gate(gate, taken["backwards"])
            if job.operator.op == nl.add:  # only a segment's last lane may count, and there the gate is shut
                nisa.scalar_tensor_tensor(
                    dst=scanned, data=gate, op0=nl.equal, operand0=0.0, op1=nl.multiply, operand1=scanned
                )
            run_nested(taken["back"], {"dst": dst, "b": scanned, "a": gate, "initial": None}, job.engine)

    def _set_gate(self, gate: Tile, joined: Flags) -> None:
        operator = self.job.operator
        if operator.op == nl.add:
            copy(gate, joined.as_bytes())
        else:  # the identity where the flag is 0, and the other infinity where it is 1
            nisa.tensor_scalar(
                dst=gate,
                data=joined.as_bytes(),
                op0=nl.add,
                operand0=-0.5,
                op1=nl.multiply,
                operand1=-operator.identity,
            )
