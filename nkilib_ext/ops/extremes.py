"""Maxima and minima along an axis, and where they stand."""

import math

import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS
from ..block.operators import GPSIMD, VECTOR, are_equal, are_nan, operator_for
from ..block.rows import fold
from ..block.scratch import BANK, Scratch, Tile
from ..chips import LANES
from ..primitives.core.copies import convert
from ..primitives.core.dtypes import HALF_FLOATS, size_of
from ..primitives.core.operators import Op
from ..primitives.core.tiles import ceil_div
from .layout import Job, Step
from .passes import Watch, tile
from .reducing import Field, Reduction, Rest
from .sums import RowSums, fold_chunks, for_each_row

# The key of an index is the number of rows less the index, as long as float32 holds that exactly, with halves.
_EXACT = 2**23
# Beyond that, it is the float32 whose bits are this less the index. Such floats are normal, and in the same order.
_FIRST_KEY = 0x7F7FFFFF
_SLABS = 16  # or up to 64, if a bank of PSUM cannot hold so deep a slab


class Extreme(Reduction):
    """AWS does not say what a maximum does with NaN, so a careful pass keeps a flag of where it met one."""

    def __init__(self, x: Tile, watch: Watch | None, op: Op) -> None:
        super().__init__(x, watch)
        self.op, self.flags_nan = op, watch is None and x.dtype in FLOATS
        self.fields = (Field(x.dtype, operator_for(op, x.dtype).identity), *[Field(nl.uint16, 0)] * self.flags_nan)
        size = size_of(x.dtype)
        self.job = Job(size, most_elements=32768 // max(size, 2), merging_ns=1, element_ns=0.35 * size, chunks_from=2)

    def start(self, partial: list[Tile], chunks: list[Tile], step: Step) -> None:
        fold_chunks(partial[0], chunks, self.op)
        if self.flags_nan:
            fold_chunks(partial[1], [are_nan(chunk, Scratch()) for chunk in chunks], nl.maximum)
        elif (
            self.watch and self.dtype in HALF_FLOATS and step.rows * chunks[0].shape[1] * chunks[0].shape[3] > 4 * BANK
        ):
            # The Scalar Engine would fall behind the loads, so it sees only sums. Those keep any NaN.
            sums = RowSums(self.matrices.same_problem(1, self.dtype)[:, 0:1], step.rows)
            for chunk in chunks:
                sums.add(chunk)
            self.watch.look_at(sums.side_by_side)
        elif self.watch:
            for chunk in chunks:
                self.watch.look_at(chunk)

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        for dst, part, op in zip(partial, parts, (self.op, nl.maximum), strict=False):
            fold(dst, part, op, Scratch())

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        convert(results[0], partial[0])
        if self.flags_nan:
            nisa.tensor_copy_predicated(dst=results[0], src=math.nan, predicate=partial[1])


class FirstExtreme(Reduction):
    """A partial result is the extreme, and a positive key that is larger the earlier that first stands."""

    def __init__(self, x: Tile, watch: Watch | None, op: Op) -> None:
        super().__init__(x, watch)
        self.op = op
        self.fields = (Field(x.dtype, operator_for(op, x.dtype).identity), Field(nl.float32, 0))
        most = 16384 if x.dtype in HALF_FLOATS and watch else 8192
        self.job = Job(size_of(x.dtype), most, merging_ns=7, element_ns=1.85, chunks_from=2)

    def start(self, partial: list[Tile], chunks: list[Tile], step: Step) -> Rest:
        """The Tensor Engine adds up the flags of the extremes in slabs of rows, each slab at a quarter of the last."""
        extreme, key = partial
        for chunk in chunks:
            if self.watch:
                self.watch.look_at(chunk)
            elif self.dtype in FLOATS:
                nisa.tensor_copy_predicated(chunk, self.fields[0].of_no_rows, are_nan(chunk, Scratch()))
        fold_chunks(extreme, chunks, self.op)
        lanes, groups, rows, columns = chunks[0].shape
        depth, row = min(BANK // (groups * columns), ceil_div(step.rows, _SLABS), rows), 0
        sums = nl.ndarray((LANES, groups, depth, columns), dtype=nl.float32, buffer=nl.psum)[0:lanes]
        for chunk in chunks:
            flags, first = are_equal(chunk, for_each_row(extreme, chunk), Scratch()), row
            while (left := first + chunk.shape[2] - row) > 0:
                slab, place = divmod(row, depth)
                count, weight = min(left, depth - place), self.matrices.scaled_identity(-2 * slab)
                moving, row = flags[:, :, row - first : row - first + count], row + count
                target = sums[:, :, place : place + count]
                nisa.nc_matmul(target, weight[0 : chunk.shape[0], 0:lanes], moving, accumulate=slab > 0)
        return lambda: self._write_key(key, sums, step)

    def _write_key(self, key: Tile, sums: Tile, step: Step) -> None:
        """The exponent of a sum is 127 less twice its first slab with a flag, so only one slab is left to search."""
        lanes, groups, depth, columns = sums.shape
        scores = tile((lanes, groups * depth * columns), nl.uint32)
        nisa.tensor_scalar(scores, sums.view(nl.uint32), nl.right_shift, 23, engine=VECTOR)
        if depth > 1:
            each, scores, exponents = tile(scores.shape), tile(key.shape), scores
            nisa.iota(dst=each, pattern=[[0, groups], [2, depth], [0, columns]])
            nisa.scalar_tensor_tensor(each, exponents, nl.multiply, float(depth), nl.subtract, each)
            fold(scores, each.reshape(sums.shape), nl.maximum, Scratch())
        # A score is now 127 * depth less twice the row within its split.
        is_long = self.rows > _EXACT
        offset: Tile | float = (0 if is_long else self.rows - step.first_row) - 127 * depth / 2
        if step.splits > 1:
            splits, first, offset = self.matrices.splits(lanes // step.splits)[0:lanes], offset, tile((lanes, 1))
            nisa.tensor_scalar(
                offset, splits, nl.multiply, -float(step.rows), op1=nl.add, operand1=first, engine=VECTOR
            )
        if step.left_over:  # the row after a split's own stands after those of all the splits
            further, moved = tile((lanes, 1)), tile(scores.shape)
            slope, first = 2.0 * (step.rows - 1), -2.0 * (step.splits - 1) * step.rows
            nisa.tensor_scalar(further, splits, nl.multiply, slope, op1=nl.add, operand1=first, engine=VECTOR)
            last = float(127 * depth - 2 * step.rows)
            nisa.tensor_scalar(moved, scores, nl.equal, last, op1=nl.multiply, operand1=further, engine=VECTOR)
            nisa.tensor_tensor(moved, moved, scores, nl.add, engine=VECTOR)
            scores = moved
        written = key.view(nl.int32) if is_long else key
        nisa.tensor_scalar(written, scores, nl.multiply, 0.5, op1=nl.add, operand1=offset, engine=VECTOR)
        if is_long:
            _exactly(written, _FIRST_KEY - step.first_row, nl.add, written)

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        fold(partial[0], parts[0], self.op, Scratch())
        wins, keys = are_equal(parts[0], for_each_row(partial[0], parts[0]), Scratch()), tile(parts[1].shape)
        nisa.tensor_tensor(keys, parts[1], wins, nl.multiply, engine=VECTOR)
        fold(partial[1], keys, nl.maximum, Scratch())

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        if self.rows > _EXACT:
            _exactly(results[0], _FIRST_KEY, nl.subtract, partial[1].view(nl.int32))
        else:
            nisa.tensor_scalar(results[0], partial[1], nl.subtract, float(self.rows), reverse0=True, engine=VECTOR)


def _exactly(dst: Tile, number: int, op: Op, words: Tile) -> None:
    numbers = Scratch().full((dst.shape[0], 1), number, nl.int32).broadcast(1, math.prod(dst.shape[1:]))
    nisa.tensor_tensor(dst=dst, data1=numbers, data2=words, op=op, engine=GPSIMD)
