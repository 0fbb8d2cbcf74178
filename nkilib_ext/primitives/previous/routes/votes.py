"""A vote is a reduction of flags: their maximum, their minimum, or the union of their bits."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, number_lanes
from ..core.running import Piece, run_nested, take_nested
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand, has_form, reads, writes
from ..core.tiles import MAX_COUNT, columns, pieces
from ..core.types import QUADRANT
from .combining import reduction_routes
from .jobs import Reduction


def vote_by_reducing(job: Reduction) -> "Vote":
    return Vote(job, reduction_routes(job))


@dataclass
class Vote(nl.NKIObject):
    """``predicate`` sets the columns. If it has only one, every column of ``dst`` gets that one's result."""

    job: Reduction
    reductions: list[Any]

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [reads("predicate"), writes("dst")]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        lanes = self.job.groups.lanes
        places = scratch.take(1, nl.uint32, lanes)
        votes = scratch.take(count, self.job.operator.dtype, lanes)
        reduction = take_nested(self.reductions, {"dst": votes, "src": votes}, scratch)
        return {"places": places, "votes": votes, "reduction": reduction}

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        dst = piece.tile("dst")
        votes = taken["votes"]
        places = taken["places"]
        is_ballot = self.job.operator.op == nl.bitwise_or
        if is_ballot and piece.is_first:
            number_lanes(places)
        nisa.tensor_scalar(dst=votes, data=piece.tile("predicate"), op0=nl.not_equal, operand0=0.0)
        if is_ballot and piece.is_first:
            nisa.tensor_scalar(dst=places, data=places, op0=nl.bitwise_and, operand0=QUADRANT - 1)
        if is_ballot:
            nisa.tensor_tensor(dst=votes, data1=votes, data2=places.broadcast(1, piece.count), op=nl.left_shift)

        is_shared = columns(dst) > piece.count
        is_direct = not is_shared and dst.dtype == votes.dtype and has_form(dst, FLAT)
        run_nested(taken["reduction"], {"dst": dst if is_direct else votes, "src": votes}, self.job.engine)
        if not is_direct:
            for part in pieces([dst], MAX_COUNT):
                target = part[0]
                copy(target, votes.broadcast(1, columns(target)) if is_shared else votes)
