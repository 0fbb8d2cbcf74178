"""``trap_nan=True``: stop at the first instruction that makes a NaN from inputs that had none."""

from typing import Any

import numpy as np

from ..machine.dtypes import FLOATS, Array
from ..machine.errors import Rule, refuse
from ..machine.operand import Operand


def _nan_in(operand: Operand) -> Array:
    """Only written data counts, so whatever an instruction makes of unwritten lanes is ignored."""
    if operand.dtype not in FLOATS:
        return np.zeros((operand.lanes, operand.count), np.bool_)
    return np.asarray(np.isnan(operand.floats()) & operand.defined())


def takes_nan(inputs: list[Operand], arguments: list[Any]) -> bool:
    constant = any(isinstance(each, float | np.floating) and np.isnan(each) for each in arguments)
    return constant or any(_nan_in(each).any() for each in inputs)


def trap_nan(outputs: list[Operand], written: Array | None, operators: tuple[str, ...]) -> None:
    """``written`` is the part of the first output that the instruction stored."""
    for output in outputs:
        made = _nan_in(output) & output.mask_of(written if output is outputs[0] else None)
        if made.any():
            first = [int(index) for index in np.unravel_index(made.argmax(), output.shape)]
            how = f" by nl.{', nl.'.join(operators)}" if operators else ""
            problem = f"makes NaN in {output}{how}, first at {first}, from inputs that had none"
            refuse(Rule.NAN, problem, "look at its inputs with print(tile) or nkilib_ext.peek(tile)")
