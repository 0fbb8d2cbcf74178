"""What a trial should give, by the NumPy references."""

import inspect
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ..sim.machine.dtypes import Array
from .trials import Trial


def _by_reference(trial: Trial, **changes: Any) -> tuple[Array, ...]:
    """The twin gets whatever it names: an operand, an argument, the old ``dst``, or dst's ``dtype``."""
    case, twin = trial.case, trial.case.entry.reference
    known = {**case.arguments, **trial.tiles, "dtype": trial.dst_dtype, **changes}
    if "op" in known:
        known["op"] = getattr(np, known["op"])
    results = twin(**{name: known[name] for name in inspect.signature(twin).parameters if name in known})
    return results if isinstance(results, tuple) else (results,)


def expected(trial: Trial) -> tuple[Array, ...]:
    """An array for each output."""
    dst, *others = _by_reference(trial)
    if "dst_dtype" in trial.case.arguments:
        dst = dst.astype(trial.dst_dtype)
    return dst, *others


def _allowed_error(trial: Trial, wanted: Array, roundings: int) -> Any:
    """How far each element of the first output may be from the reference, which works in float64."""
    case = trial.case
    inputs = {each.name: trial.tiles.get(each.name, case.arguments.get(each.name)) for each in case.entry.inputs}
    magnitudes = {
        name: np.abs(np.asarray(value, np.float32))
        for name, value in inputs.items()
        if isinstance(value, np.ndarray | int | float)
    }
    magnitude = _by_reference(trial, **magnitudes, dtype=np.float32)[0].astype(np.float64)
    return np.nan_to_num(roundings * 2.0**-24 * magnitude + last_place(wanted, wanted.dtype), nan=0, posinf=0)


def last_place(values: Array, dtype: np.dtype[Any]) -> Array:
    """At least the gap from each value to its neighbours in that dtype."""
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return np.abs(values.astype(np.float64)) * float(limits.eps) + float(limits.smallest_subnormal)


@np.errstate(all="ignore")
def outside_of(allowed: ArrayLike, got: Array, wanted: Array) -> Array:
    """Which elements are further than that from what is wanted. One NaN is as good as another."""
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    return np.asarray(~((got == wanted) | (np.abs(got - wanted) <= allowed) | (np.isnan(got) & np.isnan(wanted))))


def first_difference(name: str, got: Array, wanted: Array, wrong: Array) -> str | None:
    if not wrong.any():
        return None
    first = tuple(int(i) for i in np.argwhere(wrong)[0])
    return f"{name}{list(first)} is {got[first]}, expected {wanted[first]} ({wrong.sum()} of {wrong.size} differ)"


@np.errstate(all="ignore")
def _wrong_elements(trial: Trial, got: Array, wanted: Array, is_first: bool) -> Any:
    case = trial.case
    if case.entry.tolerance is None and case.engine != "tensor":
        return got.view(f"u{got.itemsize}") != wanted.view(f"u{got.itemsize}")
    roundings = case.entry.tolerance(case) if case.entry.tolerance and is_first else 0
    return outside_of(_allowed_error(trial, wanted, roundings) if roundings else 0, got, wanted)


def as_arrays(returned: Any) -> tuple[Array, ...]:
    """What a kernel returned, as a tuple. AWS's runtime may give a list, or a lone output by itself."""
    return tuple(map(np.asarray, returned if isinstance(returned, tuple | list) else [returned]))


def mismatch(trial: Trial, results: Sequence[Array]) -> str | None:
    """How the results differ from the reference's, or None if they agree."""
    names, wanted_results = [output.name for output in trial.case.entry.outputs], expected(trial)
    for source, arrays in (("the kernel", results), ("the reference", wanted_results)):
        if len(arrays) != len(names):
            return f"{source} gave {len(arrays)} output(s), expected {len(names)}: {', '.join(names)}"
    for name, got, wanted in zip(names, results, wanted_results, strict=True):
        if got.shape != wanted.shape or got.itemsize != wanted.itemsize:
            return f"{name} is {got.shape} {got.dtype}, expected {wanted.shape} {wanted.dtype}"
        wrong = _wrong_elements(trial, got, wanted, is_first=name == names[0])
        if problem := first_difference(name, got, wanted, wrong):
            return problem
    return None
