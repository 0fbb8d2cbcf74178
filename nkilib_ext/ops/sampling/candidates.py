"""Draws from each row's best tokens, which lie in order along one lane."""

import nki.language as nl

from ...block.ordering.workspace import Workspace
from ...block.scratch import Tile
from .settings import SMALLEST, Columns, weights_of


class Candidates:
    """``sums`` are the running sums of their weights, and ``kept`` is the total that the cuts leave."""

    def __init__(self, logits: Tile, tokens: Tile, columns: Columns, work: Workspace) -> None:
        self._logits, self._tokens, self._columns, self._work = logits, tokens, columns, work
        lanes, count = logits.shape
        weights = weights_of(logits, logits[:, 0:1], columns.scale, work)
        self._weights = work.fused(
            work.iota((lanes, count), (0, 1), 1), nl.less_equal, columns.limit, nl.multiply, weights
        )
        running = work.full((lanes, count + 1), 0.0)
        self._before, self._sums = running[:, 0:count], running[:, 1:]
        work.running_sums(self._weights, 0.0, out=self._sums)  # in order, so a sum rises only at a weight above 0

    def draw(self) -> Tile:
        """For rows whose top k are all here."""
        return self._first_beyond(self._kept(self._work.pair(self._sums[:, -1:], nl.multiply, self._columns.top_p)))

    def try_to_draw(self, part_maxima: Tile, part_sums: Tile, vocabulary: int) -> tuple[Tile, Tile]:
        """The tokens, and flags for the rows in which tokens that are not here could change the draw.

        Each part of the vocabulary comes with its largest logit, and with the sum of its weights relative to that.
        """
        work, columns, count = self._work, self._columns, self._sums.shape[1]
        last_weight, last_sum = self._weights[:, -1:], self._sums[:, -1:]
        factors = weights_of(part_maxima, self._logits[:, 0:1], columns.scale, work)
        has_more = work.fused(last_weight, nl.greater, 0.0, nl.multiply, work.scalar(columns.limit, nl.greater, count))
        whole = work.fused(work.dot(factors, nl.multiply, 1.0, part_sums), nl.multiply, has_more, nl.maximum, last_sum)
        target = work.pair(whole, nl.multiply, columns.top_p)
        kept = self._kept(target)

        # Where the cuts come later, the total that top_p keeps is known to within one weight, which usually decides.
        goes_on = work.fused(
            last_weight, nl.greater_equal, columns.floor, nl.multiply, work.pair(last_sum, nl.less, target)
        )
        least = work.fused(target, nl.multiply, goes_on, nl.maximum, kept)
        most = work.fused(
            work.fused(last_weight, nl.multiply, goes_on, nl.add, least), nl.minimum, whole, nl.maximum, least
        )
        tokens = self._first_beyond(least)
        doubts = work.pair(tokens, nl.not_equal, self._first_beyond(most))
        is_beyond = work.scalar(most, nl.multiply, columns.uniform, nl.greater_equal, last_sum)
        is_unknown = work.fused(columns.floor, nl.greater, SMALLEST, nl.maximum, is_beyond)
        doubts = work.fused(is_unknown, nl.multiply, goes_on, nl.maximum, doubts)
        is_limited = work.scalar(columns.limit, nl.less, float(vocabulary))
        return tokens, work.fused(is_limited, nl.multiply, has_more, nl.maximum, doubts, out=nl.uint32)

    def _kept(self, target: Tile) -> Tile:
        """The total of the shortest prefix that reaches the target, less the weights below the floor."""
        work = self._work
        likely = work.fused(self._weights, nl.greater_equal, self._columns.floor, nl.multiply, self._sums)
        return work.reduce(work.fused(self._before, nl.less, target, nl.multiply, likely), nl.maximum)

    def _first_beyond(self, total: Tile) -> Tile:
        """The first token whose running sum exceeds ``uniform`` times the total, or 0 if there is none."""
        work = self._work
        bound = work.pair(total, nl.multiply, self._columns.uniform)
        later = work.fused(self._sums, nl.greater, bound, nl.multiply, self._tokens)
        return work.dot(self._before, nl.less_equal, bound, later, out=nl.int32)
