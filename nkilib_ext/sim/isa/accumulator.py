"""The register a lane in which the Scalar Engine sums, and the Vector Engine takes maxima, across instructions."""

from typing import NamedTuple

import numpy as np

from ..machine.dtypes import Array
from ..machine.errors import Rule, refuse
from ..machine.memory import CLEAN, UNWRITTEN
from ..machine.operand import Marks, Operand
from ..machine.targets import LANES
from . import rules
from .enums import reduce_cmd
from .operators import arithmetic, fold

_IDENTITY = {"add": 0.0, "multiply": 1.0, "maximum": -np.inf, "minimum": np.inf}


class Accumulation(NamedTuple):
    """What one instruction does with its engine's registers."""

    engine: str
    operator: str
    command: reduce_cmd
    results: Array  # (lanes, count), in float32
    data: Operand  # whose lanes the registers belong to
    total: Operand | None  # where they are read out to

    @property
    def adds(self) -> bool:
        return self.command in (reduce_cmd.reduce, reduce_cmd.reset_reduce)

    def apply(self, lane_marks: Marks) -> None:
        """Carry out the command, and then read the registers out."""
        core, command = self.data.core, self.command
        if command is reduce_cmd.idle and self.engine == "vector":
            core.accumulators.pop(self.engine, None)  # AWS: an idle instruction may still disturb them
        if command is reduce_cmd.idle and self.total is None:
            return
        if self.engine not in core.accumulators:
            core.accumulators[self.engine] = np.zeros(LANES, np.float32), np.full(LANES, UNWRITTEN, np.uint8)
        lanes = slice(self.data.region.start_lane, self.data.region.start_lane + self.data.lanes)
        values, marks = (each[lanes] for each in core.accumulators[self.engine])
        if command in (reduce_cmd.reset, reduce_cmd.reset_reduce):
            values[:], marks[:] = _IDENTITY[self.operator], CLEAN
        if not marks.all():
            event = f"read from the {self.engine} engine's accumulator before a reset"
            marks[marks == UNWRITTEN] = core.run.origins.mark_for(event)
        if self.adds:
            values[:] = arithmetic(self.operator)(values, fold(self.operator, self.results, axis=1)[:, 0])
            if lane_marks is not None:
                np.minimum(marks, lane_marks[:, 0, 0], out=marks)
        if self.total is not None:
            self.total.write(self.total.cast(values[:, None]), None if marks.min() == CLEAN else marks[:, None, None])


def plain_command(command: object) -> reduce_cmd:
    """The command of an instruction that cannot load the registers."""
    checked = rules.member("reduce_cmd", command, reduce_cmd)
    if checked is reduce_cmd.load_reduce:
        refuse(Rule.ARGUMENT, "this instruction has no load_reduce", "use reset_reduce or reduce")
    return checked
