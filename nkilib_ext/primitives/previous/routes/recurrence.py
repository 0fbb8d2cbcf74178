"""``dst[i] = (a[i] * dst[i - 1]) + b[i]`` down the lanes, by the scan instruction along transposed rows.

The lanes are taken one after another, as a loop would take them. A tree of pairs would cost about as much for a
wide ``a``, but it multiplies long runs of ``a`` together, and those products can overflow where no ``dst`` does.
"""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy_together, transpose
from ..core.groups import groups_of
from ..core.moving import move
from ..core.prices import WAIT, copy_ns, shuffle_ns, vector_ns
from ..core.psum import evict
from ..core.rows import Square, rows_ns
from ..core.running import Piece, Route
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand, reads, writes
from ..core.types import LANES, QUADRANT, Op, Tile, ceil_div
from .transposed import Block, take_transposer, transposed_input, transposed_output
from .transposed_combining import flip_groups


@dataclass
class Recurrence(nl.NKIObject):
    """Its tiles are ``dst``, ``a``, ``b`` and ``initial``. All arithmetic is float32's."""

    lanes: int
    a_is_wide: bool  # otherwise it is one column
    start: Optional[float]  # what the first lane continues from; None if the tile ``initial`` holds that
    reverse: bool
    engine: nisa.engine
    times: Op  # between ``a`` and the previous result
    plus: Op  # between that and ``b``

    def scan(self, dst: Tile, a: Tile, b: Tile, initial: Optional[Tile]) -> None:
        """On rows. ``initial`` has an element for each."""
        start = initial if self.start is None else self.start
        nisa.tensor_tensor_scan(dst=dst, data0=a, data1=b, initial=start, op0=self.times, op1=self.plus)

    def scan_ns(self) -> float:
        return vector_ns(2 * self.lanes)

    def wide_inputs(self) -> list[str]:
        return ["b", "a"] if self.a_is_wide else ["b"]


def recurrence_routes(job: Recurrence) -> list[Route]:
    forwards: list[Route] = [VectorRecurrence(job, 1), VectorRecurrence(job, 2), VectorRecurrence(job, 4)]
    if job.engine == nisa.engine.tensor:
        forwards = [TransposedRecurrence(job)]
    routes = []
    for route in forwards:
        routes.append(Backwards(job, route) if job.reverse else route)
    return routes


def _flat_operands() -> list[Operand]:
    inputs = [reads("b", FLAT, nl.float32), reads("a", FLAT, nl.float32), reads("initial", FLAT, nl.float32)]
    return [writes("dst", FLAT, nl.float32)] + inputs


def _take_shared_row(job: Recurrence, scratch: Scratch) -> list[Any]:
    """Room for a single column of ``a`` as a row: once, and then in every lane."""
    if job.a_is_wide:
        return []
    return [scratch.take(job.lanes, nl.float32, 1), scratch.take(job.lanes, nl.float32)]


def _share_row(taken: list[Any], column: Tile, lanes: int) -> None:
    transpose(taken[0], column)
    move(taken[1][0:lanes], taken[0], [0] * lanes)


@dataclass
class VectorRecurrence(nl.NKIObject):
    """The Vector Engine transposes the columns into rows that fill so many ``quadrants``.

    More quadrants need fewer scan instructions, but each further one slows some transposes.
    """

    job: Recurrence
    quadrants: int

    def applies(self, count: int) -> bool:
        return self.quadrants <= ceil_div(count, QUADRANT)

    def _blocks(self, count: int) -> int:
        """How many rows lie side by side in a lane."""
        return ceil_div(count, self.quadrants * QUADRANT)

    def cost(self, count: int) -> float:
        job = self.job
        blocks = self._blocks(count)
        journeys = len(job.wide_inputs()) + 1
        return journeys * self.quadrants * rows_ns(job.lanes, blocks * QUADRANT) + blocks * job.scan_ns()

    def operands(self) -> list[Operand]:
        return _flat_operands()

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        blocks = self._blocks(count)
        taken: dict[str, Any] = {"shared": _take_shared_row(job, scratch)}
        for name in job.wide_inputs():
            taken[name] = scratch.take(blocks * job.lanes, nl.float32)
        taken["initial"] = scratch.take(blocks, nl.float32)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        lanes = min(piece.count, self.quadrants * QUADRANT)
        if piece.is_first and not job.a_is_wide:
            _share_row(taken["shared"], piece.tile("a"), lanes)
        for name in job.wide_inputs() + (["initial"] if job.start is None else []):
            for square in self._squares(piece.tile(name), taken[name]):
                transpose(square.in_rows, square.in_tile)
        for block in range(self._blocks(piece.count)):
            first = block * job.lanes
            rows = taken["b"][0:lanes, first : first + job.lanes]
            a = taken["a"][0:lanes, first : first + job.lanes] if job.a_is_wide else taken["shared"][1][0:lanes]
            job.scan(rows, a, rows, taken["initial"][0:lanes, block : block + 1])
        for square in self._squares(piece.tile("dst"), taken["b"]):
            transpose(square.in_tile, square.in_rows)

    def _squares(self, tile: Tile, rows: Tile) -> list[Square]:
        """All squares of the tile. Those that join the same two quadrants come together, which is quickest."""
        lanes, count = tile.shape
        share = self._blocks(count) * QUADRANT
        squares = []
        for lane in range(0, lanes, QUADRANT):
            end = min(lane + QUADRANT, lanes)
            for first in range(0, count, QUADRANT):
                size = min(QUADRANT, count - first)
                row = first // share * QUADRANT
                start = first % share // QUADRANT * lanes
                in_rows = rows[row : row + size, start + lane : start + end]
                squares.append(Square(in_tile=tile[lane:end, first : first + size], in_rows=in_rows))
        return squares


@dataclass
class TransposedRecurrence(nl.NKIObject):
    """The Tensor Engine transposes the columns into rows, 128 at a time."""

    job: Recurrence

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [
            transposed_output("dst", nl.float32),
            transposed_input("b", nl.float32),
            transposed_input("a", nl.float32) if self.job.a_is_wide else reads("a", FLAT, nl.float32),
            reads("initial", FLAT, nl.float32),
        ]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        return {
            "job": job,
            "shared": _take_shared_row(job, scratch),
            "row": scratch.take(count, nl.float32, 1) if job.start is None else None,
            "initial": scratch.take(ceil_div(count, LANES), nl.float32),
            "transposer": take_transposer([nl.float32] * len(job.wide_inputs()), [nl.float32], count, scratch),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        transposer = taken["transposer"]
        if piece.is_first and not job.a_is_wide:
            _share_row(taken["shared"], piece.tile("a"), min(piece.count, LANES))
        if job.start is None:
            copy_together(taken["row"], piece.tile("initial"), job.engine)  # a transpose must start on lane 0
            _row_to_columns(taken["initial"], taken["row"], transposer.psum)
        inputs = []
        for name in job.wide_inputs():
            inputs.append(piece.tile(name))
        transposer.run(inputs, [piece.tile("dst")], _scan_block, taken)


def _row_to_columns(dst: Tile, row: Tile, psum: Tile) -> None:
    """Make each 128 elements of a row a column of ``dst``."""
    count = row.shape[1]
    place = psum[:, psum.shape[1] - dst.shape[1] :]
    for first in range(0, count, LANES):
        size = min(LANES, count - first)
        column = place[0:size, first // LANES : first // LANES + 1]
        nisa.nc_transpose(dst=column, data=row[:, first : first + size], engine=nisa.engine.tensor)
    evict(dst, place)


def _scan_block(taken: dict[str, Any], block: Block) -> list[Tile]:
    job = taken["job"]
    b = block.rows[0]
    count = b.shape[0]
    index = block.first // LANES
    results = block.results[0][:, 0 : job.lanes]
    a = block.rows[1] if job.a_is_wide else taken["shared"][1][0:count]
    job.scan(results, a, b, taken["initial"][0:count, index : index + 1])
    return [results]


@dataclass
class Backwards(nl.NKIObject):
    """The scan instruction runs only forwards, so the lanes are flipped before and after."""

    job: Recurrence
    forwards: Route

    def applies(self, count: int) -> bool:
        return bool(self.forwards.applies(count))

    def cost(self, count: int) -> float:
        flip_ns = shuffle_ns(count, nl.float32) + 2 * copy_ns(count, nl.float32) + WAIT
        return float(self.forwards.cost(count)) + (len(self.job.wide_inputs()) + 1) * flip_ns

    def operands(self) -> list[Operand]:
        return _flat_operands()

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        return {
            "forwards": self.forwards.take(count, scratch),
            "a": scratch.take(count if job.a_is_wide else 1, nl.float32, job.lanes),
            "b": scratch.take(count, nl.float32, job.lanes),
            "spare": scratch.take(count, nl.float32, job.lanes),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        whole = groups_of(job.lanes, job.lanes)
        dst = piece.tile("dst")
        for name in ["a", "b"] if piece.is_first else job.wide_inputs():
            flipped = taken[name]
            flip_groups(flipped, piece.tile(name), whole, taken["spare"][:, 0 : flipped.shape[1]], job.engine)
            piece.tiles[name] = flipped
        piece.tiles["dst"] = taken["b"]
        self.forwards.run(piece, taken["forwards"])
        flip_groups(dst, taken["b"], whole, taken["spare"], job.engine)
