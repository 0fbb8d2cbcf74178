"""``trap_nan=True``: a NaN carries a mark that names the instruction which made it, until it is discarded.

The marks travel by the same flows as those of uninitialised data, and the run stops if one arrives in an output.
"""

from collections.abc import Iterable

import numpy as np

from ..machine.dtypes import FLOATS, Array
from ..machine.memory import CLEAN, FIRST_NAN, READ_NAN
from ..machine.tensors.operand import Marks, Operand, by_element


class NanTrap:
    """Gives the results of one instruction their marks. Make it before the instruction writes anything."""

    def __init__(self, inputs: Iterable[Operand], arguments: Iterable[object], operators: tuple[str, ...]) -> None:
        self._reads_nan = any(each.dtype in FLOATS and np.isnan(each.floats()).any() for each in inputs)
        self._has_constant_nan = any(isinstance(each, float | np.floating) and np.isnan(each) for each in arguments)
        self._operators = operators

    def marks_of(self, output: Operand, values: Array, inherited: Marks) -> Marks:
        """The marks to store with these values, given those that the inputs passed on."""
        is_nan = np.isnan(values).reshape(-1, output.count if values.size > 1 else 1, 1)
        if inherited is None and not is_nan.any():
            return None
        marks = np.full((1, 1, 1), CLEAN, np.uint8) if inherited is None else inherited
        made = is_nan & (by_element(marks) == CLEAN)
        # An instruction that reads no NaN may still be moving the bytes of one, so there the marks go on.
        ended = (marks == READ_NAN) | ((marks >= FIRST_NAN) & ~is_nan & self._reads_nan)
        marks = np.where(ended, np.uint8(CLEAN), marks)
        if made.any() and not self._has_constant_nan:
            how = f" by nl.{', nl.'.join(self._operators)}" if self._operators else ""
            marks = np.where(made, np.uint8(output.core.run.origins.mark_for_nan(f"{output}{how}")), marks)
        return None if marks.min() == CLEAN else marks
