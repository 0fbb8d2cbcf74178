"""What a reduction has to do, apart from its tiles, which are dst and src."""

from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa

from ..core.groups import Groups
from ..core.operators import Operator
from ..core.staging import Input, Need, Output


@dataclass(frozen=True)
class Reduction:
    groups: Groups
    operator: Operator
    src_dtype: str
    dst_dtype: str
    everywhere: bool  # whether every lane gets its group's result; otherwise group g's goes to lane g
    engine: nisa.engine
    may_overwrite: bool = False  # whether src is scratch that nobody needs afterwards

    @property
    def dst_lanes(self) -> int:
        return self.groups.lanes if self.everywhere else self.groups.count

    @property
    def input_dtype(self) -> str:
        return self.operator.input_dtype(self.src_dtype)

    @property
    def result_dtype(self) -> str:
        return self.operator.result_dtype(self.dst_dtype)

    def needs(self, lanes: int, on_lane_zero: bool = False) -> Sequence[Need]:
        """For a route that wants src padded to this many lanes. Absent and masked lanes hold the identity."""
        lane_list, pad = self.groups.taking_part(lanes), self.operator.identity
        src = Input(dtype=self.input_dtype, flat=True, on_lane_zero=on_lane_zero, lanes=lane_list, pad=pad)
        return Output(flat=True), src
