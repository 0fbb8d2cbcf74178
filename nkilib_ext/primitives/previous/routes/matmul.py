"""Sums, running sums and broadcasts on the Tensor Engine, as a product with a matrix of ones and zeros."""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from ..core.copies import fill
from ..core.dtypes import HALF_FLOATS
from ..core.groups import Groups
from ..core.moving import fill_lanes
from ..core.psum import evict, lands_in
from ..core.running import Limits, Piece
from ..core.scratch import Scratch
from ..core.staging import ON_LANE_ZERO, Operand, reads, writes
from ..core.types import Alloc, Tile

BANK_COLUMNS = 512  # of float32 in a bank of PSUM


def matmul_limits(alloc: Optional[Alloc]) -> Limits:
    """A piece fills a bank. There are two of everything, so that one piece is multiplied while the last one leaves."""
    return Limits(alloc, nisa.engine.tensor, widest=BANK_COLUMNS, turns=2)


def multiplied_dtype(dtype: str) -> str:
    """What to multiply these floats as."""
    return dtype if dtype in HALF_FLOATS else nl.float32


def multiply(dst: Tile, terms: list[list[Tile]], psum: Tile, piece: Piece) -> None:
    """``dst`` gets the sum of ``matrix.T @ values`` over the ``[matrix, values]`` in ``terms``. A matrix is 0/1."""
    first = piece.index % 2 * BANK_COLUMNS
    is_direct = lands_in(dst, nl.float32)
    sums = dst if is_direct else psum[0 : dst.shape[0], first : first + piece.count]
    for i in range(len(terms)):
        matrix, values = terms[i]
        nisa.nc_matmul(dst=sums, stationary=matrix, moving=values, is_stationary_onezero=True, accumulate=i > 0)
    if not is_direct:
        # The engines take turns, unless the Vector Engine has the next piece to stage.
        evict(dst, sums, by_scalar=len(piece.staged) > 0 or piece.remaining % 2 == 0)


@dataclass
class Bound(nl.NKIObject):
    """For result j of a group: the group's lane ``step * j + offset``."""

    step: int
    offset: int


def fixed_lane(lane: int) -> Bound:
    return Bound(step=0, offset=lane)


def _own_lane(offset: int) -> Bound:
    """The result's own lane, moved by ``offset``."""
    return Bound(step=1, offset=offset)


@dataclass
class Band(nl.NKIObject):
    """Each group has ``results``, and each of those sums the group's active lanes from ``first`` to ``last``."""

    groups: Groups
    results: int
    first: Bound
    last: Bound

    def build(self, matrix: Tile, column: Tile) -> None:
        """``column`` is an element of scratch in the matrix's dtype."""
        groups = self.groups
        fill(matrix, 1)
        if groups.count > 1 or self.first.step != 0 or self.first.offset != 0:
            self._zero_beyond(matrix, self.first, side=1)
        if groups.count > 1 or self.last.step != 0 or self.last.offset != groups.width - 1:
            self._zero_beyond(matrix, self.last, side=-1)
        if groups.is_masked():
            inactive = []
            for active in groups.active:
                inactive.append(not active)
            fill_lanes(matrix, inactive, 0, column)

    def _zero_beyond(self, matrix: Tile, bound: Bound, side: int) -> None:
        """Zero the entries where ``side * (lane - bound)`` is negative."""
        nisa.affine_select(
            dst=matrix,
            pattern=[[-side * self.groups.width, self.groups.count], [-side * bound.step, self.results]],
            channel_multiplier=side,
            on_true_tile=matrix,
            on_false_value=0.0,
            cmp_op=nl.greater_equal,
            offset=-side * bound.offset,
        )


def sum_band(groups: Groups, results: int) -> Band:
    """Each of a group's results is the sum of the whole group."""
    return Band(groups, results, first=fixed_lane(0), last=fixed_lane(groups.width - 1))


def scan_band(groups: Groups, inclusive: bool, reverse: bool) -> Band:
    """Each lane gets the sum of its group's lanes up to it or, in reverse, from it on."""
    gap = 0 if inclusive else 1
    if reverse:
        return Band(groups, groups.width, first=_own_lane(gap), last=fixed_lane(groups.width - 1))
    return Band(groups, groups.width, first=fixed_lane(0), last=_own_lane(-gap))


@dataclass
class BandMatmul(nl.NKIObject):
    """``dst = band.T @ src + initial``. Run it within ``matmul_limits``."""

    band: Band
    src_dtype: str
    lanes: Optional[list[int]] = None  # of src that the band sees; by default all

    def applies(self, count: int) -> bool:
        return count <= BANK_COLUMNS

    def operands(self) -> list[Operand]:
        return [
            writes("dst"),
            reads("src", ON_LANE_ZERO, multiplied_dtype(self.src_dtype), self.lanes),
            reads("initial", ON_LANE_ZERO, nl.float32, [0]),
        ]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        groups = self.band.groups
        dtype = multiplied_dtype(self.src_dtype)
        results = groups.count * self.band.results  # a short last group is built at full width
        taken = {
            "band": self.band,
            "matrix": scratch.take(results, dtype, groups.lanes),
            "column": scratch.take(1, dtype),
            "ones": scratch.take(results, nl.float32, 1),
            "psum": scratch.take_psum(nl.float32),
        }
        scratch.once(_build_matrix, taken)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        dst = piece.tile("dst")
        initial = piece.tile("initial")
        matrix = taken["matrix"][:, 0 : dst.shape[0]]
        ones = taken["ones"][:, 0 : dst.shape[0]]
        if piece.is_first and initial is not None:
            fill(ones, 1)
        terms = [[matrix, piece.tile("src")]]
        if initial is not None:
            terms.append([ones, initial])
        multiply(dst, terms, taken["psum"], piece)


def _build_matrix(taken: dict[str, Any]) -> None:
    band = taken["band"]
    band.build(taken["matrix"], taken["column"])
