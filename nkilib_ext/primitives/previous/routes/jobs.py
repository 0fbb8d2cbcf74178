"""What a reduction or a scan has to do, apart from its tiles. Their routes are built on these."""

from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ..core.dtypes import HALF_FLOATS
from ..core.groups import Groups
from ..core.operators import Operator
from ..core.staging import FLAT, Operand, reads, writes


@dataclass
class Reduction(nl.NKIObject):
    """Its tiles are ``dst`` and ``src``."""

    groups: Groups
    operator: Operator
    src_dtype: str
    dst_dtype: str
    everywhere: bool  # whether every lane gets its group's result; otherwise group g's goes to lane g
    engine: nisa.engine
    may_overwrite: bool = False  # whether src is scratch that nobody needs afterwards

    def dst_lanes(self) -> int:
        return self.groups.lanes if self.everywhere else self.groups.count

    def input_dtype(self) -> str:
        return _input_dtype(self.src_dtype, self.operator)

    def result_dtype(self) -> str:
        return self.operator.result_dtype(self.dst_dtype)

    def operands(self, src_form: str, lanes: int) -> list[Operand]:
        """For a route that wants src padded to this many lanes. Absent and masked lanes hold the identity."""
        src = reads("src", src_form, self.input_dtype(), self.groups.taking_part(lanes), self.operator.identity)
        return [writes("dst", FLAT), src]


@dataclass
class Scan(nl.NKIObject):
    """Its tiles are ``dst``, ``src`` and ``initial``, which may also be a number or ``None``."""

    groups: Groups
    operator: Operator
    src_dtype: str
    dst_dtype: str
    inclusive: bool
    reverse: bool
    has_initial: bool
    engine: nisa.engine

    def input_dtype(self) -> str:
        return _input_dtype(self.src_dtype, self.operator)


def _input_dtype(src_dtype: str, operator: Operator) -> str:
    """A 16-bit float need not be converted first, since the first instruction that combines it does that."""
    return src_dtype if src_dtype in HALF_FLOATS else operator.dtype
