"""The check that a kernel's outputs hold only data that was written."""

import numpy as np

from .errors import Rule, SimulationError, describe
from .memory import CLEAN, UNWRITTEN
from .operand import Operand


def check_initialised(output: Operand, kernel: str) -> None:
    if output.memory.clean or output.byte_marks().min() == CLEAN:
        return
    marks = output.byte_marks()[0].min(axis=-1)
    first = tuple(int(i) for i in np.argwhere(marks != CLEAN)[0])
    origins, allocation, mark = output.core.run.origins, output.region.allocation, int(marks[first])
    problem = (
        f"{kernel}: uninitialised data reaches {np.count_nonzero(marks != CLEAN)} of the {marks.size} elements "
        f"of an output {output.shape}, first at {list(first)}"
    )
    if mark == UNWRITTEN:
        problem += ": no instruction wrote it"
        raise SimulationError(describe(Rule.UNINITIALISED, problem, "store every element", allocation.site))
    origin, store = origins.of(mark), origins.stores.get((allocation, mark), allocation.site)
    problem += f". It was stored at {store}"
    problem += f", and {origin.event}" if origin else "; too many places read unwritten data to tell which this was"
    way_out = "write those lanes and columns first (nisa.memset), or leave them out of the call and the store"
    raise SimulationError(describe(Rule.UNINITIALISED, problem, way_out, origin.site if origin else store))
