"""The check that a kernel's outputs hold only defined data and, with ``trap_nan=True``, no NaN that it made."""

import numpy as np

from ..checks.origins import MADE_NAN, UNINITIALISED
from ..errors import Rule, SimulationError, describe
from ..memory import CLEAN, FIRST_NAN, UNWRITTEN
from ..tensors.operand import Operand


def check_initialised(output: Operand, kernel: str) -> None:
    if output.memory.clean or output.byte_marks().min() == CLEAN:
        return
    marks = output.byte_marks()[0].min(axis=-1)
    faulty = (marks < FIRST_NAN) | ((marks != CLEAN) & np.isnan(output.array[0]))
    if not faulty.any():
        return
    first = tuple(int(i) for i in np.argwhere(faulty)[0])
    origins, allocation, mark = output.core.run.origins, output.region.allocation, int(marks[first])
    origin, store = origins.of(mark), origins.stores.get((allocation, mark), allocation.site)
    fault = origin.fault if origin else UNINITIALISED if mark < FIRST_NAN else MADE_NAN
    problem = (
        f"{kernel}: {fault.name} reaches {np.count_nonzero(faulty)} of the {marks.size} elements "
        f"of an output {output.shape}, first at {list(first)}"
    )
    if mark == UNWRITTEN:
        problem += ": no instruction wrote it"
        raise SimulationError(describe(Rule.UNINITIALISED, problem, "store every element", allocation.site))
    problem += f". It was stored at {store}"
    problem += f", and {origin.event}" if origin else "; too many places gave such data to tell which this was"
    raise SimulationError(describe(fault.rule, problem, fault.way_out, origin.site if origin else store))
