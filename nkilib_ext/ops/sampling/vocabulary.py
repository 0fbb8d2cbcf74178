"""Works on whole rows of logits: sums their weights, and draws from them without sorting.

Each cut keeps a prefix of the ranking, and so does the draw. Such a prefix is all the logits above a threshold, and the
first few that equal it. The threshold is found one bit at a time.
"""

import math
from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from ...block.lanes import on_every_lane
from ...block.operators import GPSIMD
from ...block.ordering.words import lift_worst
from ...block.ordering.workspace import Workspace
from ...block.scratch import Tile
from ...block.transfers import dma
from ...chips import LANES
from ...primitives.core.copies import fill
from ...primitives.core.dtypes import finite_range
from ...primitives.core.operators import Op
from ...primitives.core.tiles import ceil_div, split
from .settings import SMALLEST, Settings, weights_of

LONGEST = LANES * 8192
_USUAL = 2048  # columns of a tile
_LOWEST_BIT = {nl.float32: 0, nl.float16: 13, nl.bfloat16: 16}  # that such a logit can have set, as a float32


class Layout(NamedTuple):
    """A row is cut into parts. A tile has the first part of each of its rows down the lanes, then the second..."""

    rows: int
    parts: int
    columns: int

    @classmethod
    def of(cls, batch: int, vocabulary: int) -> "Layout":
        rows = ceil_div(batch, ceil_div(batch, max(1, LANES // ceil_div(vocabulary, _USUAL))))
        columns = ceil_div(vocabulary, LANES // rows)
        return cls(rows, ceil_div(vocabulary, columns), columns)

    def load(self, logits: Tile, work: Workspace) -> Tile:
        rows, (whole, rest) = logits.shape[0], divmod(logits.shape[1], self.columns)
        tile = work.tile((self.parts * rows, self.columns), logits.dtype)
        if rest:
            fill(tile[:, rest:], -math.inf, GPSIMD)
            dma(tile[whole * rows :, 0:rest], logits[:, whole * self.columns :])
        dma(tile[0 : whole * rows], split(logits[:, 0 : whole * self.columns], self.columns).permute((1, 0, 2)))
        return tile


def sum_parts(dst: Tile, loaded: Tile, scale: Tile, work: Workspace) -> None:
    """``(rows, parts, 2)`` in HBM gets each part's largest logit, and the sum of its weights relative to that."""
    results = work.tile((loaded.shape[0], 2))
    lift_worst(loaded, loaded, -math.inf, work, results[:, 0:1])
    weights_of(loaded, results[:, 0:1], scale, work, sums=results[:, 1:2])
    dma(dst.permute((1, 0, 2)), results)


def drawing_ns(batch: int, settings: Settings, dtype: str) -> float:
    """Roughly how long ``draw_from_all`` takes on Trn2."""
    if settings.vocabulary > LONGEST:
        return math.inf
    layout, searches = Layout.of(batch, settings.vocabulary), 1 + settings.may_cut_by_count + settings.may_cut_by_share
    passes = 5 + searches * (41 - _LOWEST_BIT[dtype])
    return passes * ceil_div(batch, layout.rows) * (1100 + 1.04 * layout.columns)


def draw_from_all(logits: Tile, rows: slice, settings: Settings, layout: Layout, work: Workspace) -> Tile:
    """The tokens of these rows, as a column."""
    columns, count = settings.columns(rows, work, layout.parts), rows.stop - rows.start
    ranking = _Ranking(layout.load(logits[rows], work), count, work)
    weights = weights_of(ranking.logits, ranking.row_maxima(ranking.lane_maxima), columns.scale, work)
    # With +inf in a row nothing finite has weight, so the search need not tell them apart.
    work.scalar(ranking.logits, nl.minimum, finite_range(logits.dtype)[1], out=ranking.logits)
    if settings.may_cut_by_count:
        ones = work.scalar(weights, nl.greater, 0.0, out=nl.bfloat16)
        ranking.cut(weights, ones, work.pair(ranking.total(ones), nl.minimum, columns.limit))
    if settings.may_cut_by_share:
        ranking.cut(weights, weights, work.pair(ranking.total(weights), nl.multiply, columns.top_p))
    work.fused(weights, nl.greater_equal, columns.floor, nl.multiply, weights, out=weights)

    # To exceed a number is to reach the next one.
    total = ranking.total(weights)
    bound = work.scalar(total, nl.multiply, columns.uniform, nl.multiply, 1 + 2.0**-23)
    _, last_ties = ranking.prefix(weights, work.scalar(bound, nl.maximum, SMALLEST, nl.minimum, total))
    places = work.pair(last_ties, nl.multiply, work.iota(weights.shape, (0, 1), 1), out=weights)
    last = work.reduce(places, nl.maximum)  # counted from 1, or 0 in a lane that has none
    part = work.quotients(work.iota(last.shape, (1, 0)), count)
    tokens = work.fused(part, nl.multiply, float(layout.columns), nl.add, last)
    tokens = ranking.row_maxima(work.fused(last, nl.greater, 0.0, nl.multiply, tokens))
    return work.scalar(tokens[0:count], nl.subtract, 1.0, nl.maximum, 0.0, out=nl.int32)


class _Ranking:
    """Finds prefixes of the ranking of a tile's rows. Its columns give a row's result to all of that row's lanes."""

    def __init__(self, loaded: Tile, rows: int, work: Workspace) -> None:
        lanes = loaded.shape[0]
        self._work, self._lowest_bit = work, _LOWEST_BIT[loaded.dtype]
        self.logits, self.lane_maxima = loaded, work.tile((lanes, 1))
        lift_worst(loaded, loaded, -math.inf, work, self.lane_maxima)
        distances = work.iota((lanes, lanes), (-1, 1))
        self._same_row = work.fused(work.quotients(distances, rows), nl.multiply, float(rows), nl.equal, distances)
        self._earlier = work.fused(distances, nl.greater, 0.0, nl.multiply, self._same_row)

    def row_maxima(self, column: Tile) -> Tile:
        work, lanes = self._work, column.shape[0]
        everyone, maxima = on_every_lane(column, lanes, work, 0), work.tile((lanes, 1))
        is_same, reset = work.copy(self._same_row, nl.uint16), nisa.reduce_cmd.reset_reduce
        nisa.select_reduce(work.tile((lanes, lanes)), is_same, everyone, -math.inf, maxima, reset)
        return maxima

    def _across(self, matrix: Tile, column: Tile) -> Tile:
        sums = self._work.next_bank()[0 : column.shape[0], 0:1]
        nisa.nc_matmul(dst=sums, stationary=matrix, moving=column, is_stationary_onezero=True, accumulate=False)
        return sums

    def _mass(self, masses: Tile, op: Op, threshold: Tile | float) -> Tile:
        """In PSUM. Equal sets of logits give equal sums, on which the search relies."""
        return self._across(self._same_row, self._work.dot(self.logits, op, threshold, masses))

    def total(self, masses: Tile) -> Tile:
        return self._work.copy(self._mass(masses, nl.greater_equal, -math.inf))

    def _threshold(self, masses: Tile, target: Tile) -> Tile:
        """The largest number such that the logits from it upwards reach the target, which is at most their total."""
        work = self._work
        is_negative = work.pair(self._mass(masses, nl.greater_equal, 0.0), nl.less, target)
        # A negative number starts with every bit set. So with either sign, to change a bit is to raise the number.
        bits = work.scalar(is_negative, nl.multiply, -float(1 << self._lowest_bit), out=nl.int32).view(nl.uint32)
        for bit in reversed(range(self._lowest_bit, 31)):
            raised = work.scalar(bits, nl.bitwise_xor, 1 << bit, out=nl.uint32)
            mass = self._mass(masses, nl.greater_equal, raised.view(nl.float32))
            nisa.tensor_copy_predicated(bits, raised, work.pair(mass, nl.greater_equal, target, nl.uint16))
        return bits.view(nl.float32)

    def prefix(self, masses: Tile, target: Tile) -> tuple[Tile, Tile]:
        """The shortest that reaches the target: its threshold, and flags for the tokens with mass that equal that."""
        work, threshold = self._work, self._threshold(masses, target)
        ties, in_lane = work.tile(masses.shape), work.tile(target.shape)
        nisa.scalar_tensor_tensor(ties, self.logits, nl.equal, threshold, nl.multiply, masses, reduce_res=in_lane)
        before = work.tile((masses.shape[0], masses.shape[1] + 1))
        above = work.copy(self._mass(masses, nl.greater, threshold))
        nisa.memset(dst=before[:, 0:1], value=0.0)
        work.running_sums(ties, 0.0, out=before[:, 1:])
        lacking = work.pair(work.pair(target, nl.subtract, above), nl.subtract, self._across(self._earlier, in_lane))
        work.fused(before[:, 0:-1], nl.less, lacking, nl.multiply, ties, out=ties)
        return threshold, work.scalar(ties, nl.greater, 0.0, out=ties)

    def cut(self, weights: Tile, masses: Tile, target: Tile) -> None:
        """Zero the weights after that prefix."""
        threshold, flags = self.prefix(masses, target)
        self._work.fused(self.logits, nl.greater, threshold, nl.maximum, flags, out=flags)
        self._work.pair(weights, nl.multiply, flags, out=weights)
