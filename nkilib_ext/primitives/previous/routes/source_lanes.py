"""The first step of a move of whole lanes: finding, for each lane of dst, the lane of src that it takes.

A *finder* reads the operand ``steering``, which is one column, and its ``sources`` returns a column of uint32. Any
number beyond src's last lane means that the lane of dst takes nothing. Its ``finish`` runs after the last piece.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import convert, copy, fill, number_lanes
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import Operand, reads, writes
from ..core.tiles import can_view
from ..core.types import QUADRANT, Tile, round_up
from .matmul import BANK_COLUMNS
from .replicas import replicate_by_tensor, replicate_by_vector

Finder = Any
_SURVEY_NS = 1100.0  # the least that a finder with a survey takes


def unsigned(indices: Tile) -> Tile:
    """Indices as uint32, if that is free. A negative one is then too large, so one comparison finds all bad ones."""
    return indices.view(nl.uint32) if indices.dtype != nl.uint32 and can_view(indices, nl.uint32) else indices


@dataclass
class GivenSources(nl.NKIObject):
    """For ``gather``, whose caller names the lanes."""

    dst_lanes: int

    def cost(self) -> float:
        return 0.0

    def operands(self) -> list[Operand]:
        return [reads("steering")]

    def take(self, scratch: Scratch) -> dict[str, Any]:
        return {"sources": scratch.take(1, nl.uint32, self.dst_lanes)}

    def sources(self, piece: Piece, taken: dict[str, Any]) -> Tile:
        given: Tile = unsigned(piece.tile("steering"))
        if given.dtype == nl.uint32:
            return given
        convert(taken["sources"], given)
        sources: Tile = taken["sources"]
        return sources

    def finish(self, piece: Piece, taken: dict[str, Any]) -> None:
        return


@dataclass
class Survey(nl.NKIObject):
    """Shows a column of float32, with an element for each lane of src, to every lane that needs to see it all."""

    src_lanes: int
    viewers: int
    engine: nisa.engine

    def take(self, scratch: Scratch) -> dict[str, Any]:
        padded = round_up(self.src_lanes, QUADRANT)
        taken = {
            "column": scratch.take(1, nl.float32, padded),
            "own_lane": scratch.take(1, nl.float32, self.viewers),
            "work": scratch.take(self.src_lanes, nl.float32, self.viewers),
            "sources": scratch.take(1, nl.uint32, self.viewers),
        }
        if self.engine == nisa.engine.tensor:
            taken["psum"] = scratch.take_psum(nl.float32)
        else:
            taken["rows"] = scratch.take(padded, nl.float32, round_up(self.viewers, QUADRANT))
        return taken

    def show(self, taken: dict[str, Any]) -> Tile:
        """The column as a row in every lane, perhaps in PSUM. This also numbers the lanes, in ``own_lane``."""
        number_lanes(taken["own_lane"])
        if self.engine == nisa.engine.tensor:
            bank: Tile = taken["psum"][0 : self.viewers, BANK_COLUMNS : BANK_COLUMNS + self.src_lanes]
            replicate_by_tensor(bank, taken["column"][0 : self.src_lanes])
            return bank
        replicate_by_vector(taken["rows"], taken["column"], self.engine)
        rows: Tile = taken["rows"][0 : self.viewers, 0 : self.src_lanes]
        return rows


@dataclass
class HighestSender(nl.NKIObject):
    """For ``scatter``: each lane of dst looks for the highest lane whose index names it."""

    survey: Survey

    def cost(self) -> float:
        return _SURVEY_NS

    def operands(self) -> list[Operand]:
        return [reads("steering")]

    def take(self, scratch: Scratch) -> dict[str, Any]:
        taken = self.survey.take(scratch)
        taken["senders"] = scratch.take(self.survey.src_lanes, nl.float32, self.survey.viewers)
        taken["highest"] = scratch.take(1, nl.float32, self.survey.viewers)
        return taken

    def sources(self, piece: Piece, taken: dict[str, Any]) -> Tile:
        lanes = self.survey.src_lanes
        copy(taken["column"][0:lanes], piece.tile("steering"))  # an index that float32 rounds names no lane anyway
        targets = self.survey.show(taken)

        # Senders are numbered from 1, so that 0 stands for none, and becomes -1 in the end.
        nisa.iota(dst=taken["senders"], pattern=[[1, lanes]], offset=1)
        nisa.scalar_tensor_tensor(
            dst=taken["work"],
            data=targets,
            op0=nl.equal,
            operand0=taken["own_lane"],
            op1=nl.multiply,
            operand1=taken["senders"],
        )
        nisa.tensor_reduce(dst=taken["highest"], op=nl.maximum, data=taken["work"], axis=(1,), keepdims=True)
        sources: Tile = taken["sources"]
        nisa.tensor_scalar(dst=sources.view(nl.int32), data=taken["highest"], op0=nl.add, operand0=-1.0)
        return sources

    def finish(self, piece: Piece, taken: dict[str, Any]) -> None:
        return


@dataclass
class FlaggedInOrder(nl.NKIObject):
    """For ``compact``: lane i takes the first lane up to which more than i are flagged. It also writes ``count``."""

    survey: Survey
    dst_lanes: int

    def cost(self) -> float:
        return _SURVEY_NS

    def operands(self) -> list[Operand]:
        return [reads("steering"), writes("count")]

    def take(self, scratch: Scratch) -> dict[str, Any]:
        taken = self.survey.take(scratch)
        taken["running"] = scratch.take(self.survey.src_lanes, nl.float32, self.survey.viewers)
        return taken

    def sources(self, piece: Piece, taken: dict[str, Any]) -> Tile:
        running = taken["running"]
        work = taken["work"]
        column = taken["column"][0 : self.survey.src_lanes]
        nisa.tensor_scalar(dst=column, data=piece.tile("steering"), op0=nl.not_equal, operand0=0.0)
        fill(work, 0)
        flags = self.survey.show(taken)
        nisa.tensor_tensor_scan(dst=running, data0=flags, data1=work, initial=0.0, op0=nl.add, op1=nl.add)

        # The lanes before that first one are those up to which at most i are flagged. If there is none, all are.
        nisa.tensor_scalar(dst=work, data=running, op0=nl.less_equal, operand0=taken["own_lane"])
        nisa.tensor_reduce(dst=taken["sources"], op=nl.add, data=work, axis=(1,), keepdims=True)
        sources: Tile = taken["sources"][0 : self.dst_lanes]
        return sources

    def finish(self, piece: Piece, taken: dict[str, Any]) -> None:
        """``count`` is written last, because it may lie on src."""
        count = piece.tile("count")
        copy(count, taken["running"][0 : count.shape[0], self.survey.src_lanes - 1 :])
