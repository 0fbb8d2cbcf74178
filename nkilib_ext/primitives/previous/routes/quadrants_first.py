"""A reduction of one group that first combines its quadrants, by copies, which are cheaper than shuffles.

That is another tree than ``butterfly``'s, so it serves only operators whose result does not depend on the order.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy_all, copy_all_ns, repeat, repeat_ns
from ..core.dtypes import size_of
from ..core.groups import groups_of
from ..core.operators import Operator
from ..core.prices import WAIT, strided_ns
from ..core.rows import as_rows
from ..core.running import Piece, nested_ns, run_nested, take_nested
from ..core.scratch import Scratch
from ..core.staging import FLAT, Operand
from ..core.types import QUADRANT, Tile, ceil_div, round_up
from .butterfly import butterflies
from .jobs import Reduction
from .reduce_in_rows import ReduceEachColumn, ReduceInRows

_FEWEST_COLUMNS_IN_PARTS = 64


def quadrants_first(job: Reduction) -> list[Any]:
    groups = job.groups
    if groups.count > 1 or groups.lanes <= QUADRANT or job.operator.depends_on_order():
        return []
    routes = []
    for parts in (1, 4):
        # With several parts the results stay in scratch, and are collected from each quadrant's first lanes.
        rest = Reduction(
            groups_of(parts * QUADRANT, QUADRANT),
            job.operator,
            src_dtype=job.operator.dtype,
            dst_dtype=job.dst_dtype if parts == 1 else job.result_dtype(),
            everywhere=job.everywhere or parts > 1,
            engine=job.engine,
            may_overwrite=True,
        )
        routes.append(QuadrantsFirst(job, parts, butterflies(rest) + [ReduceInRows(rest), ReduceEachColumn(rest)]))
    return routes


@dataclass
class QuadrantsFirst(nl.NKIObject):
    """The columns are cut into ``parts``. Quadrant p of a *stack* gets part p of every quadrant, side by side.

    Combining those leaves a reduction within quadrants, for which ``rest`` holds the routes.
    """

    job: Reduction
    parts: int
    rest: list[Any]

    def applies(self, count: int) -> bool:
        return self.parts == 1 or count >= _FEWEST_COLUMNS_IN_PARTS

    def _quadrants(self) -> int:
        return ceil_div(self.job.groups.lanes, QUADRANT)

    def _part_columns(self, count: int) -> int:
        """Several parts each start on a word."""
        return count if self.parts == 1 else round_up(ceil_div(count, self.parts), 4)

    def _by_instruction_ns(self, size: int) -> float:
        return strided_ns(self._quadrants() * size, size * size_of(self.job.operator.dtype)) + WAIT

    def _by_halves_ns(self, size: int) -> float:
        operator = self.job.operator
        return operator.cost(size) + (operator.cost((self._quadrants() - 2) * size) if self._quadrants() > 2 else 0.0)

    def _folds_by_instruction(self, size: int) -> bool:
        return self.job.operator.has_reduce_instruction() and self._by_instruction_ns(size) < self._by_halves_ns(size)

    def cost(self, count: int) -> float:
        job = self.job
        size = self._part_columns(count)
        total = copy_all_ns(self.parts * self._quadrants(), size, job.operator.dtype, job.engine) + WAIT
        total += self._by_instruction_ns(size) if self._folds_by_instruction(size) else self._by_halves_ns(size)
        total += nested_ns(self.rest, size)
        if self.parts > 1:
            total += copy_all_ns(self.parts, size, job.dst_dtype, job.engine) + WAIT
        return total + repeat_ns(job.dst_lanes(), QUADRANT, count, job.dst_dtype, job.engine)

    def operands(self) -> list[Operand]:
        return self.job.operands(FLAT, lanes=self._quadrants() * QUADRANT)

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        size = self._part_columns(count)
        lanes = self.parts * QUADRANT
        taken = {
            "folded": scratch.take(size, job.operator.dtype, lanes),
            "results": scratch.take(size, job.result_dtype(), lanes),
        }
        # The stack is dead once it is folded, so the rest of the work lies on it.
        shared = scratch.overlay()
        taken["operator"] = job.operator.with_scratch(2 * size, scratch)
        taken["stack"] = scratch.take(self._quadrants() * size, job.operator.dtype, lanes)
        shared.next_set()
        taken["rest"] = take_nested(self.rest, {"dst": taken["results"], "src": taken["folded"]}, scratch)
        shared.close()
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        dst = piece.tile("dst")
        first_quadrant = dst[0 : min(QUADRANT, dst.shape[0])]
        self._stack(taken["stack"], piece.tile("src"))
        self._fold(taken["folded"], taken["stack"], taken["operator"])
        results = first_quadrant if self.parts == 1 else taken["results"]
        run_nested(taken["rest"], {"dst": results, "src": taken["folded"]}, job.engine)
        if self.parts > 1:
            self._collect(first_quadrant, results.view(dst.dtype))
        repeat(dst, QUADRANT, job.engine)

    def _stack(self, stack: Tile, src: Tile) -> None:
        size = self._part_columns(src.shape[1])
        dsts = []
        srcs = []
        for part in range(self.parts):
            count = min(size, src.shape[1] - part * size)
            for quadrant in range(self._quadrants()):
                dsts.append(_quadrant(stack, part)[:, quadrant * size : quadrant * size + count])
                srcs.append(_quadrant(src, quadrant)[:, part * size : part * size + count])
        copy_all(dsts, srcs, self.job.engine)

    def _fold(self, folded: Tile, stack: Tile, operator: Operator) -> None:
        size = folded.shape[1]
        if self._folds_by_instruction(size):
            nisa.tensor_reduce(dst=folded, op=operator.op, data=as_rows(stack, size).permute((0, 2, 1)), axis=2)
            return
        beyond_two = stack.shape[1] - 2 * size
        if beyond_two > 0:
            operator.combine(stack[:, 0:beyond_two], stack[:, 0:beyond_two], stack[:, 2 * size :])
        operator.combine(folded, stack[:, 0:size], stack[:, size : 2 * size])

    def _collect(self, dst: Tile, results: Tile) -> None:
        lanes, total = dst.shape
        size = results.shape[1]
        dsts = []
        srcs = []
        for part in range(self.parts):
            count = min(size, total - part * size)
            dsts.append(dst[:, part * size : part * size + count])
            srcs.append(_quadrant(results, part)[0:lanes, 0:count])
        copy_all(dsts, srcs, self.job.engine)


def _quadrant(tile: Tile, index: int) -> Tile:
    return tile[index * QUADRANT : (index + 1) * QUADRANT]
