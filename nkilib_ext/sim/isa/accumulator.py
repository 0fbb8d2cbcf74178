"""The register a lane in which the Scalar Engine, or the Vector Engine, reduces its results across instructions.

It takes the float32 results, before the cast to ``dst``. It is uninitialised until it is reset or loaded.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ...chips import LANES
from ..machine.dtypes import Array, to_float32
from ..machine.errors import Rule, refuse
from ..machine.memory import CLEAN, UNWRITTEN
from ..machine.run import warn_or_refuse
from ..machine.tensors.operand import Marks, Operand, by_element
from . import rules
from .enums import reduce_cmd
from .nan_trap import NanTrap
from .operators import arithmetic, fold

_IDENTITY = {
    **dict.fromkeys(("add", "subtract", "abs_max"), 0.0),
    **dict.fromkeys(("minimum", "abs_min"), np.inf),
    "multiply": 1.0,
    "maximum": -np.inf,
}
WITHOUT_LOAD = (reduce_cmd.idle, reduce_cmd.reset, reduce_cmd.reduce, reduce_cmd.reset_reduce)
REDUCING = (reduce_cmd.reduce, reduce_cmd.reset_reduce, reduce_cmd.load_reduce)


class Registers(NamedTuple):
    """One entry for each lane."""

    values: Array
    marks: Array
    incidental: Array  # whether it holds a result that the kernel may not have meant to keep


def _registers(engine: str, data: Operand) -> Registers:
    """Writable views of an engine's registers, for the lanes of ``data``."""
    by_engine, first = data.core.accumulators, data.region.start_lane
    if engine not in by_engine:
        by_engine[engine] = np.zeros(LANES, np.float32), np.full(LANES, UNWRITTEN, np.uint8), np.zeros(LANES, np.bool_)
    return Registers(*[each[first : first + data.lanes] for each in by_engine[engine]])


class Accumulation(NamedTuple):
    """What one instruction does with its engine's registers."""

    engine: str
    operator: str
    command: reduce_cmd
    results: Array  # (lanes, count), in float32
    data: Operand  # whose lanes the registers belong to
    total: Operand | None = None  # where they are read out to
    initial: Operand | float | None = None  # what load_reduce loads
    negate: bool = False  # the total is negated, but the registers are not
    scanned_into: Operand | None = None  # the results are the registers' values after each element, and go here
    by_default: bool = False  # the instruction reduces even if it is not asked to

    @property
    def adds(self) -> bool:
        """Whether the kernel asked for the results to go into the registers."""
        return self.command in REDUCING and not self._is_incidental()

    def _is_incidental(self) -> bool:
        return self.by_default and self.command is reduce_cmd.reset_reduce and self.total is None

    def start(self) -> Array:
        """What each lane's register holds before the first result reaches it."""
        if isinstance(self.initial, Operand):
            return self.initial.floats()[:, 0].copy()
        if self.command in (reduce_cmd.idle, reduce_cmd.reduce):
            return _registers(self.engine, self.data).values.copy()
        first = _IDENTITY[self.operator] if self.initial is None else self.initial
        return to_float32(np.full(self.data.lanes, first, np.float64))

    def end(self) -> Array:
        """What each lane's register holds after the last result."""
        if self.scanned_into is not None:
            return self.results[:, -1]
        if self.command not in REDUCING:
            return self.start()
        return np.asarray(arithmetic(self.operator)(self.start(), fold(self.operator, self.results, axis=1)[:, 0]))

    def totals(self, registers: Array) -> Array:
        assert self.total is not None
        return self.total.cast((-registers if self.negate else registers)[:, None])

    def apply(self, lane_marks: Marks, trap: NanTrap | None) -> None:
        """Carry out the command, and then read the registers out."""
        if self.command is reduce_cmd.idle and self.engine == "vector":
            self.data.core.accumulators.pop(self.engine, None)  # AWS: an idle instruction may still disturb them
        if self.command is reduce_cmd.idle and self.total is None:
            return
        values, marks, _ = registers = _registers(self.engine, self.data)
        self._prepare(registers)
        values[:] = self.end()
        if self.scanned_into is not None and marks.min() != CLEAN:
            self.scanned_into.taint(marks[:, None, None])
        if self.command in REDUCING and lane_marks is not None:
            np.minimum(marks, lane_marks[:, 0, 0], out=marks)
        if self.total is not None:
            totals, inherited = self.totals(values), None if marks.min() == CLEAN else marks[:, None, None]
            self.total.write(totals, inherited if trap is None else trap.marks_of(self.total, totals, inherited))

    def _prepare(self, registers: Registers) -> None:
        """Reset, load or keep the marks of the registers."""
        _, marks, incidental = registers
        if self.command not in (reduce_cmd.idle, reduce_cmd.reduce):
            loaded = self.initial.marks() if isinstance(self.initial, Operand) else None
            marks[:] = CLEAN if loaded is None else by_element(loaded)[:, 0, 0]
        elif not marks.all():
            event = f"read from the {self.engine} engine's accumulator before a reset"
            marks[marks == UNWRITTEN] = self.data.core.run.origins.mark_for(event)
        elif incidental.any() and not self.by_default:
            problem = "continues from the sums of a scalar_tensor_tensor, which resets the accumulator"
            warn_or_refuse(Rule.DIFFERS_ON_DEVICE, problem, "move that instruction out of the chain of reductions")
        incidental[:] = self._is_incidental()


def checked_command(command: object, allowed: Collection[reduce_cmd]) -> reduce_cmd:
    checked = rules.member("reduce_cmd", command, reduce_cmd)
    if checked not in allowed:
        way_out = f"use one of {', '.join(each.name for each in allowed)}"
        refuse(Rule.ARGUMENT, f"this instruction has no reduce_cmd.{checked.name}", way_out)
    return checked


def check_initial(role: str, initial: Operand | float | None, command: reduce_cmd) -> None:
    """A first value for the registers goes with ``load_reduce``, and with no other command."""
    if initial is None and command is reduce_cmd.load_reduce:
        refuse(Rule.ARGUMENT, f"load_reduce has no {role} to load", "pass one, or use reset_reduce")
    if initial is not None and command is not reduce_cmd.load_reduce:
        refuse(Rule.ARGUMENT, f"{role} is given with {command.name}", "pass reduce_cmd=nisa.reduce_cmd.load_reduce")
