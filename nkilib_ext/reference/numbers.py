"""Numbers that stand for a tile, such as ``fill`` and ``initial``, as the references read them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def check_number(role: str, given: Any, dtype: DTypeLike) -> None:
    """Refuse a number that the dtype cannot hold. An array or ``None`` passes."""
    if given is not None and not isinstance(given, np.ndarray) and not _is_held(given, np.dtype(dtype)):
        raise ValueError(f"{role} must be a number that {np.dtype(dtype)} holds, got {given!r}")


@np.errstate(all="ignore")
def _is_held(number: float, dtype: np.dtype[Any]) -> bool:
    """An integer must fit exactly. A float may be rounded, but not into an infinity or a NaN."""
    try:
        wanted = float(number)
        # As on the device, a number on its way to a smaller float is first rounded to float32.
        is_small_float = dtype.kind not in "iub" and dtype.itemsize < 4
        held = np.asarray(np.float32(wanted) if is_small_float else number).astype(dtype).item()
    except OverflowError:
        return False
    if dtype.kind in "iub" or math.isinf(wanted):
        return bool(held == number)
    return math.isnan(wanted) or bool(np.isfinite(held))
