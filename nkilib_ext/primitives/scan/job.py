"""What a scan has to do, apart from its operands: dst, src and ``initial``, which may be a number or ``None``."""

from dataclasses import dataclass

import nki.isa as nisa

from ..core.copies import convert
from ..core.dtypes import FLOATS
from ..core.groups import Groups
from ..core.operators import Combine, Operator
from ..core.prices import copy_ns, wait_ns
from ..core.staging import Input
from ..core.tiles import Tile


@dataclass(frozen=True)
class Scan:
    groups: Groups
    operator: Operator
    dst_dtype: str
    inclusive: bool
    reverse: bool
    has_initial: bool
    initial_is_tile: bool
    engine: nisa.engine

    def initial_in_every_lane(self) -> Input:
        return Input(on_lane_zero=True, dtype=self.operator.dtype, lanes=(0,) * self.groups.lanes, engine=self.engine)

    def finish_ns(self, count: int) -> float:
        return self.operator.cost(count) if self.has_initial else copy_ns(count, self.operator.dtype) + wait_ns()


def finish(dst: Tile, prefixes: Tile, initial: Tile | None, combine: Combine) -> None:
    """Fold ``initial`` into prefixes that lie in scratch, and store them."""
    prefixes = prefixes[0 : dst.shape[0]]
    if initial is not None and dst.dtype in FLOATS and len(dst.shape) == 2:
        combine(dst, prefixes, initial)
        return
    if initial is not None:
        combine(prefixes, prefixes, initial)
    convert(dst, prefixes)
