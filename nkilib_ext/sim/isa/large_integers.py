"""The engines compute in float32, which rounds integers beyond 2**24. A warning says where that changed a result.

To find out, the instruction is computed a second time, with such numbers kept whole.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..machine.dtypes import INTEGERS, Array, keeping_large_numbers
from ..machine.errors import Rule, warn
from ..machine.tensors.operand import Operand
from .operators import COMPARISONS
from .outcome import Outcome

WORDS = ("int32", "uint32")
_AT_MOST_DOUBLE = ("add", "subtract", "maximum", "minimum", *COMPARISONS)
_WAY_OUT = (
    "keep integers within 2**24, or use exact instructions: nisa.tensor_copy within one dtype, bitwise operators, "
    "and nisa.tensor_tensor on 32-bit integers in SBUF, though not its comparisons on Trn1"
)


def at_risk(outputs: Sequence[Operand], inputs: Sequence[Operand], operators: Sequence[str]) -> list[Operand]:
    """Of an instruction with 32-bit integers, the outputs that may have lost bits: integers, or comparisons' answers.

    A float is meant to be rounded, and one that is converted to an integer has no further bits to lose.
    """
    if not any(each.through_float32 for each in (*outputs, *inputs)):
        return []
    if inputs and not any(each.dtype in INTEGERS for each in inputs):
        return []
    compares = any(each in COMPARISONS for each in operators)
    return [each for each in outputs if (compares or each.dtype in INTEGERS) and not each.repeats()]


def stays_small(numbers: Iterable[Array | float], operators: Sequence[str]) -> bool:
    """Whether an elementwise instruction with these inputs and results cannot have reached 2**24 in between."""
    if len(operators) > 1 and operators[0] not in (*_AT_MOST_DOUBLE, "multiply"):
        return False
    bound = 2**12 if len(operators) > 1 and operators[0] == "multiply" else 2**23
    return all(-bound < float(np.min(each)) and float(np.max(each)) < bound for each in numbers)


def exact_results(result: Operand, compute: Callable[[], Outcome]) -> dict[Operand, Array]:
    """What each output would get if no integer were rounded. Call it before anything is stored."""
    with keeping_large_numbers():
        exact = compute()
        assert exact.values is not None
        results = {result: exact.values, **(exact.others or {})}
        if exact.accumulation is not None and exact.accumulation.total is not None:
            results[exact.accumulation.total] = exact.accumulation.totals(exact.accumulation.end())
    return {output: values.reshape(-1, output.count).copy() for output, values in results.items()}


def warn_if_rounded(values: Array, exact: Array, counted: Array) -> None:
    """``counted`` says which elements were computed from written data."""
    differs = (values != exact) & counted & (exact == exact)  # a NaN equals nothing
    if differs.any():
        problem = f"float32 rounds integers beyond 2**24, so a result is {values[differs][0]}, not {exact[differs][0]}"
        warn(Rule.LARGE_INTEGER, problem, _WAY_OUT)
