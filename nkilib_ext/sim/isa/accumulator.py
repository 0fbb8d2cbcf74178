"""The register a lane in which the Scalar Engine sums, and the Vector Engine takes maxima, across instructions."""

import numpy as np

from ..machine.dtypes import Array
from ..machine.memory import CLEAN
from ..machine.operand import Marks, Operand
from ..machine.targets import LANES
from .enums import reduce_cmd

_COMBINE = {"scalar": (np.add, 0.0), "vector": (np.maximum, -np.inf)}


def accumulate(
    engine: str, command: reduce_cmd, result: Array, marks: Marks, data: Operand, total: Operand | None
) -> None:
    """Apply ``command`` to the engine's registers, then read them out into ``total``."""
    core = data.core
    if command is reduce_cmd.idle and engine == "vector":
        core.accumulators.pop(engine, None)  # AWS: an idle instruction may still disturb them
    if command is reduce_cmd.idle and total is None:
        return
    values, states = core.accumulators.setdefault(engine, (np.zeros(LANES, np.float32), np.zeros(LANES, np.uint8)))
    lanes = slice(data.region.start_lane, data.region.start_lane + data.lanes)
    values, states = values[lanes], states[lanes]
    combine, identity = _COMBINE[engine]
    if command in (reduce_cmd.reset, reduce_cmd.reset_reduce):
        values[:], states[:] = identity, CLEAN
    if not states.all():
        states[states == 0] = core.run.mark_for(f"read from the {engine} engine's accumulator before a reset")
    if command in (reduce_cmd.reduce, reduce_cmd.reset_reduce):
        combine(values, combine.reduce(result, axis=1), out=values)
        if marks is not None:
            np.minimum(states, marks.min(axis=(1, 2)), out=states)
    if total is not None:
        total.write_cast(values[:, None], None if states.min() == CLEAN else states.reshape(-1, 1, 1))
