"""Sums on the Tensor Engine, which leave the Vector Engine free for other work.

They multiply by a matrix of ones and zeros, so an infinity or NaN spoils other lanes: they are for quick passes.
"""

from collections.abc import Iterator

import nki.isa as nisa
import nki.language as nl

from ..block.one_hot import identity_matrix
from ..block.operators import GPSIMD, VECTOR, combine, is_trn1
from ..block.rows import fold
from ..block.scratch import BANK, Scratch, Tile
from ..chips import LANES
from ..primitives.core.copies import copy, evict
from ..primitives.core.operators import Op
from ..primitives.core.tiles import ceil_div
from .layout import rows_in_a_run
from .passes import tile

_CHUNK = 2048  # elements a lane
_LONG_ROW = 512
_SHORTEST_MATMUL = 64  # columns; a narrower one takes as long


class Matrices:
    """The stationary operands of one pass, each made when it is first needed."""

    def __init__(self) -> None:
        self._made: dict[tuple[str, int, str], Tile] = {}

    def splits(self, problems: int) -> Tile:
        """A float32 column of ``lane // problems``."""
        key = ("splits", problems, nl.float32)
        if key not in self._made:
            column, whole = self._made.setdefault(key, tile((LANES, 1))), tile((LANES, 1), nl.int32)
            nisa.iota(dst=column, pattern=[[0, 1]], channel_multiplier=2, offset=1 - problems)
            nisa.tensor_scalar(whole, column, nl.multiply, 0.5 / problems, engine=VECTOR)  # rounds to the nearest
            nisa.tensor_copy(dst=column, src=whole, engine=VECTOR)
        return self._made[key]

    def same_problem(self, problems: int, dtype: str) -> Tile:
        """1 where two lanes are a multiple of ``problems`` apart. For 128 that is the identity."""
        key = ("same", problems, dtype)
        if key not in self._made:
            if problems == LANES:
                self._made[key] = identity_matrix(LANES, dtype, Scratch())
            elif problems == 1:
                self._made[key] = Scratch().full((LANES, LANES), 1.0, dtype)
            else:
                matrix = self._made[key] = tile((LANES, LANES), dtype)
                splits = ceil_div(LANES, problems)
                distance, own = tile((LANES, splits * problems)), tile((LANES, 1))
                nisa.iota(dst=distance, pattern=[[0, splits], [-1, problems]], channel_multiplier=1)
                nisa.tensor_scalar(own, self.splits(problems), nl.multiply, float(problems), engine=VECTOR)
                nisa.tensor_scalar(matrix, distance[:, 0:LANES], nl.equal, own, engine=VECTOR)
        return self._made[key]

    def earlier_split(self, problems: int) -> Tile:
        """``same_problem``, but only where the column's lane comes after the row's."""
        key = ("earlier", problems, nl.float32)
        if key not in self._made:
            matrix = self._made[key] = tile((LANES, LANES))
            same = self.same_problem(problems, nl.float32)
            nisa.affine_select(matrix, [[1, LANES]], -1, same, 0.0, nl.greater_equal, offset=-1)
        return self._made[key]

    def scaled_identity(self, exponent: int) -> Tile:
        """The identity times a power of two, in bfloat16."""
        key = ("scaled", exponent, nl.bfloat16)
        if key not in self._made:
            matrix = self._made[key] = tile((LANES, LANES), nl.bfloat16)
            nisa.tensor_scalar(matrix, self.same_problem(LANES, nl.bfloat16), nl.multiply, 2.0**exponent, engine=VECTOR)
        return self._made[key]


class RowSums:
    """Adds up the rows of ``(lanes, groups, rows, columns)`` tiles in a bank of PSUM, several rows side by side.

    Lane j of the result is the sum of the lanes i where ``matrix[i, j]`` is 1. The first tile has the most lanes.
    """

    def __init__(self, matrix: Tile, rows: int) -> None:
        self._matrix, self._rows = matrix, rows
        self._sums: Tile | None = None

    def add(self, terms: Tile) -> None:
        lanes, groups, rows, columns = terms.shape
        is_first = self._sums is None
        if self._sums is None:
            # They are folded afterwards by the Vector Engine, so few rows go side by side where few are enough.
            wanted = max(self._rows // 16, rows_in_a_run(self._rows, columns), _SHORTEST_MATMUL // (groups * columns))
            depth = min(BANK // (groups * columns), rows, wanted)
            self._sums = nl.ndarray((LANES, groups, depth, columns), dtype=nl.float32, buffer=nl.psum)
        depth = self._sums.shape[2]
        for first in range(0, rows, depth):
            count = min(depth, rows - first)
            nisa.nc_matmul(
                dst=self._sums[0 : self._matrix.shape[1], :, 0:count],
                stationary=self._matrix[0:lanes],
                moving=terms[:, :, first : first + count],
                is_stationary_onezero=True,
                accumulate=not (is_first and first == 0),
            )

    @property
    def side_by_side(self) -> Tile:
        """Rows that add up to the sums."""
        assert self._sums is not None
        return self._sums[0 : self._matrix.shape[1]]

    def finish(self, dst: Tile) -> None:
        sums = self.side_by_side[0 : dst.shape[0]]
        if sums.shape[2] == 1:
            evict(dst, sums)
        else:
            nisa.tensor_reduce(dst=dst, op=nl.add, data=sums.permute((0, 1, 3, 2)), axis=3)


class FoldedSums:
    """``RowSums`` by the identity, for a careful pass."""

    def __init__(self) -> None:
        self._sums: Tile | None = None

    def add(self, terms: Tile) -> None:
        sums = tile((terms.shape[0], terms.shape[1], terms.shape[3]))
        fold(sums, terms, nl.add, Scratch())
        if self._sums is None:
            self._sums = sums
        else:
            earlier = self._sums[0 : terms.shape[0]]
            nisa.tensor_tensor(dst=earlier, data1=sums, data2=earlier, op=nl.add, engine=VECTOR)

    def finish(self, dst: Tile) -> None:
        assert self._sums is not None
        evict(dst, self._sums)


def fold_chunks(dst: Tile, chunks: list[Tile], op: Op) -> None:
    """The maxima or minima of a step's rows."""
    first = best = chunks[0]
    if len(chunks) > 1:
        best = tile(first.shape, first.dtype)
        if chunks[1].shape != first.shape:
            copy(best, first)
            first = best
        for index, chunk in enumerate(chunks[1:]):
            some = slice(chunk.shape[0]), slice(None), slice(chunk.shape[2])
            combine(best[some], (best if index else first)[some], chunk, op, Scratch())
    fold(dst, best, op, Scratch())


def differences_in_chunks(chunks: list[Tile], values: Tile) -> Iterator[tuple[Tile, Tile]]:
    """Runs of rows, each with ``less`` of it, short enough for one engine to hand on to the next.

    GpSimd is half as fast as the Vector Engine, so it takes every third. On Trn1 the two would only take turns.
    """
    _, groups, rows, columns = chunks[0].shape
    if len(chunks) == 1 and (elements := groups * rows * columns) > _CHUNK // 2:
        count = min(rows, 3 * ceil_div(elements, 3 * _CHUNK))
        chunks = [chunks[0][:, :, ceil_div(rows * i, count) : ceil_div(rows * (i + 1), count)] for i in range(count)]
    for index, chunk in enumerate(chunks):
        yield chunk, less(chunk, values, GPSIMD if index % 3 == 1 and not is_trn1() else VECTOR)


def for_each_row(values: Tile, like: Tile) -> Tile:
    """``(lanes, groups, columns)``, seen once for each row of ``like``."""
    return values[0 : like.shape[0]].expand_dim(2).broadcast(2, like.shape[2])


def less(terms: Tile, values: Tile, engine: nisa.engine = VECTOR) -> Tile:
    """Each row less ``values``, in float32."""
    differences = tile(terms.shape)
    nisa.tensor_tensor(differences, terms, for_each_row(values, terms), nl.subtract, engine=engine)
    return differences


def long_rows(terms: Tile) -> list[Tile]:
    """Each group as a ``(lanes, rows)`` tile, if it has one column and pays for instructions of its own. Else none.

    Such an instruction takes a number for each lane as an operand, and can sum its results on the way.
    """
    _, groups, rows, columns = terms.shape
    is_worth_it = columns == 1 and (groups == 1 or rows >= _LONG_ROW)
    return [terms[:, group, :, 0] for group in range(groups)] if is_worth_it else []
