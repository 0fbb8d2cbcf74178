"""Reductions of one group and few columns, by Vector transposes: each column is then reduced within one lane."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, repeat, repeat_ns, transpose
from ..core.operators import Operator
from ..core.prices import WAIT, copy_ns, transpose_wait_ns, transposes_ns, vector_ns
from ..core.rows import as_rows, blocks_in, from_rows, rows_ns, stacked_rows_ns, take_rows, take_stack, to_rows
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand
from ..core.types import LANES, QUADRANT, Tile
from .jobs import Reduction

_MOST_COLUMNS_IN_ROWS = 512  # beyond this the rows would outgrow the scratch, and shuffles are faster anyway
_MOST_COLUMNS_ONE_BY_ONE = 8


@dataclass
class ReduceInRows(nl.NKIObject):
    """Where the order matters, each row is combined in the order of ``butterfly``'s tree, and so gets its bits."""

    job: Reduction

    def applies(self, count: int) -> bool:
        return self.job.groups.count == 1 and self.job.groups.lanes > 1 and count <= _MOST_COLUMNS_IN_ROWS

    def _length(self) -> int:
        """The length of a row. The tree needs a power of two."""
        groups = self.job.groups
        return groups.lanes if self.job.operator.has_reduce_instruction() else groups.block(LANES)

    def _copies(self) -> int:
        """The lanes of dst that the transposes fill."""
        return min(self.job.dst_lanes(), QUADRANT)

    def _must_write_out(self, count: int) -> bool:
        """Whether the results are repeated in scratch, because a transpose repeats only whole squares itself."""
        return self._copies() > 1 and (self._copies() < QUADRANT or count % QUADRANT != 0)

    def _repeats_last_step(self, count: int) -> bool:
        """Whether to write them out by doing the last step once for each copy, which saves an instruction."""
        operator = self.job.operator
        if not self._must_write_out(count) or operator.lacks_comparison():
            return False
        return not operator.has_reduce_instruction() or self._is_quicker_to_reduce_again(count)

    def _is_quicker_to_reduce_again(self, count: int) -> bool:
        elements = blocks_in(count) * self._length()
        return vector_ns(self._copies() * elements) < vector_ns(elements) + WAIT + vector_ns(0)

    def _transposes_each_quadrant(self, count: int) -> bool:
        """Whether to transpose the results into every quadrant of dst, rather than into the first and copy that."""
        job = self.job
        further = rows_ns(job.dst_lanes(), count) - rows_ns(1, count)
        is_whole = job.dst_lanes() % QUADRANT == 0
        return is_whole and further < repeat_ns(job.dst_lanes(), QUADRANT, count, job.dst_dtype, job.engine)

    def cost(self, count: int) -> float:
        job = self.job
        blocks = blocks_in(count)
        last_steps = self._copies() if self._repeats_last_step(count) else 1
        total = stacked_rows_ns(self._length(), count, job.input_dtype(), job.engine)
        if job.operator.has_reduce_instruction():
            total += vector_ns(blocks * last_steps * self._length()) + WAIT
        else:
            size = self._length() // 2
            while size > 0:
                total += job.operator.cost(blocks * (size if size > 1 else last_steps))
                size //= 2
        if self._must_write_out(count) and last_steps == 1:
            total += copy_ns(blocks * self._copies(), job.result_dtype()) + WAIT
        if self._transposes_each_quadrant(count):
            return total + rows_ns(job.dst_lanes(), count)
        return total + rows_ns(1, count) + repeat_ns(job.dst_lanes(), QUADRANT, count, job.dst_dtype, job.engine)

    def operands(self) -> list[Operand]:
        return self.job.operands(FLAT, lanes=self._length())

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        return {
            "operator": job.operator.with_scratch(blocks_in(count) * self._length() // 2, scratch),
            "rows": take_rows(count, self._length(), job.input_dtype(), scratch),
            "stack": take_stack(self._length(), count, job.input_dtype(), scratch),
            "levels": take_rows(count, self._length(), job.operator.dtype, scratch),
            "results": take_rows(count, 1, job.result_dtype(), scratch),
            "repeated": take_rows(count, self._copies(), job.result_dtype(), scratch),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        operator = taken["operator"]
        dst = piece.tile("dst")
        rows = as_rows(taken["rows"], self._length())
        to_rows(rows, piece.tile("src"), taken["stack"], self.job.engine)
        copies = self._copies() if self._repeats_last_step(piece.count) else 1
        results = taken["results"] if copies == 1 else taken["repeated"]
        if not operator.has_reduce_instruction():
            self._by_tree(results, taken["rows"], taken["levels"], operator)
        elif copies == 1:
            nisa.tensor_reduce(dst=results, op=operator.op, data=rows, axis=2)
        else:
            data = rows.expand_dim(2).broadcast(2, copies)
            nisa.tensor_reduce(dst=as_rows(results, copies), op=operator.op, data=data, axis=3)

        results = as_rows(results.view(dst.dtype), copies)
        if copies == 1:
            results = results.broadcast(2, self._copies())
        if copies == 1 and self._must_write_out(piece.count):
            repeated = as_rows(taken["repeated"].view(dst.dtype), self._copies())
            copy(repeated, results)
            results = repeated
        if self._transposes_each_quadrant(piece.count):
            for first in range(0, dst.shape[0], QUADRANT):
                from_rows(dst[first : first + QUADRANT], results)
        else:
            from_rows(dst[0 : self._copies()], results)
            repeat(dst, QUADRANT, self.job.engine)

    def _by_tree(self, results: Tile, values: Tile, levels: Tile, operator: Operator) -> None:
        """Each level has half the elements of the last, and lies in ``levels`` just before it."""
        size = self._length()
        quadrants = max(1, size // QUADRANT) if operator.depends_on_order() else 1
        while size > 2:
            total = values.shape[1]
            sums = levels[:, total // 2 : total]
            if size > quadrants:
                operator.combine(sums, values[:, 0:total:2], values[:, 1:total:2])
            else:
                rows = as_rows(values, size)
                operator.combine(as_rows(sums, size // 2), rows[:, :, 0 : size // 2], rows[:, :, size // 2 :])
            values = sums
            size //= 2
        total = values.shape[1]
        left = values[:, 0:total:2]
        right = values[:, 1:total:2]
        copies = results.shape[1] // left.shape[1]
        if copies > 1:
            results = as_rows(results, copies)
            left = left.expand_dim(2).broadcast(2, copies)
            right = right.expand_dim(2).broadcast(2, copies)
        operator.combine(results, left, right)


@dataclass
class ReduceEachColumn(nl.NKIObject):
    """For a few columns of one quadrant. Transposing a column that repeats gives every lane all of it to reduce."""

    job: Reduction

    def applies(self, count: int) -> bool:
        job = self.job
        is_quadrant = job.groups.count == 1 and job.groups.lanes == QUADRANT
        return (
            is_quadrant
            and count <= _MOST_COLUMNS_ONE_BY_ONE
            and job.everywhere
            and job.operator.has_reduce_instruction()
        )

    def cost(self, count: int) -> float:
        return transposes_ns(count) + transpose_wait_ns(count) + vector_ns(count * QUADRANT) + WAIT

    def operands(self) -> list[Operand]:
        return self.job.operands(FLAT, lanes=QUADRANT)

    def take(self, count: int, scratch: Scratch) -> Any:
        return scratch.take(count * QUADRANT, self.job.input_dtype(), QUADRANT)

    def run(self, piece: Piece, taken: Tile) -> None:
        src = piece.tile("src")
        rows = as_rows(taken, QUADRANT)
        for column in range(piece.count):
            transpose(rows[:, column, :], src[:, column : column + 1].broadcast(1, QUADRANT))
        nisa.tensor_reduce(dst=piece.tile("dst"), op=self.job.operator.op, data=rows, axis=2)
