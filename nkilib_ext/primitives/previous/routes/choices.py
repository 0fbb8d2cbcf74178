"""What a selection has to do, apart from its tiles, and the rule for NaN that all of its routes share."""

from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ..core.groups import Groups
from ..core.operators import Operator
from ..core.prices import WAIT, copy_ns, vector_ns
from ..core.types import Tile


@dataclass
class Choice(nl.NKIObject):
    """The ``k`` best lanes of each group, in order. Its tiles are ``dst``, ``dst_lane``, ``src`` and ``mask``."""

    groups: Groups
    k: int
    operator: Operator  # a maximum or a minimum, in the dtype to compare in; its identity is the worst value
    engine: nisa.engine
    is_sort: bool = False  # only then may a route use ``eights.look_up``

    def wants_smallest(self) -> bool:
        return bool(self.operator.op == nl.minimum)

    def row_length(self) -> int:
        """The lanes, with a short last group padded to the full width."""
        return self.groups.count * self.groups.width

    def results(self) -> int:
        """How many results such a row has."""
        return self.groups.count * self.k

    def dst_lanes(self) -> int:
        """The results without those of the padding."""
        return min(self.results(), self.groups.lanes)


def replace_nan(values: Tile, original: Tile, worst: float, is_number: Tile) -> None:
    """``values`` is ``original`` or a copy of it, and gets ``worst`` for each NaN. ``is_number`` is uint16 scratch.

    AWS does not say what a maximum, a search or a match does with NaN, so none of them is ever shown one.
    """
    nisa.tensor_scalar(dst=is_number, data=original, op0=nl.greater_equal, operand0=float("-inf"))
    nisa.tensor_copy_predicated(dst=values, src=worst, predicate=is_number, reverse_pred=True)


def replace_nan_ns(count: int, dtype: str) -> float:
    return copy_ns(count, dtype) + vector_ns(count) + 2 * WAIT
