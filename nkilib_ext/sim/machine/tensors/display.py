"""A tensor's values for people to look at. Looking is no instruction: it leaves no mark, event or race behind."""

from typing import Any, NamedTuple

import numpy as np

from ..dtypes import FLOATS, SIZE, STORAGE, Array
from ..memory import CLEAN, FIRST_NAN, UNWRITTEN, Memory
from ..trace.events import Allocation
from .layout import Layout

UNDEFINED = "--"  # as NumPy shows a masked element


class Contents(NamedTuple):
    """Views of a tensor's storage, so that even a huge one costs nothing until it is cut down."""

    values: Array
    marks: Array  # with one more axis, for the bytes of an element

    def undefined(self) -> Array:
        return np.asarray(self.marks.min(axis=-1) < FIRST_NAN)


def contents(layout: Layout, dtype: str, allocation: Allocation, memory: Memory) -> Contents:
    size = SIZE[dtype]
    lane, byte = divmod(layout.offset * size, allocation.lane_bytes)
    start = (lane + (allocation.first_lane if allocation.placed else 0)) * memory.pitch + allocation.first_byte + byte
    strides = [stride * size for stride in layout.strides]
    if layout.on_chip:
        strides[0] = memory.pitch
    values: Array = np.ndarray(layout.shape, STORAGE[dtype], memory.data, start, strides)
    if memory.marks is None:
        return Contents(values, np.broadcast_to(np.uint8(CLEAN if memory.clean else UNWRITTEN), (*layout.shape, 1)))
    return Contents(values, np.ndarray((*layout.shape, size), np.uint8, memory.marks, start, (*strides, 1)))


def masked(seen: Contents, dtype: str) -> np.ma.MaskedArray[Any, Any]:
    """A copy of the values, in which those that are unwritten, or computed from unwritten ones, are masked."""
    values = seen.values
    if dtype == "bool":
        values = values != 0
    elif dtype in FLOATS and dtype != "float16":
        values = values.astype(np.float32)  # NumPy's masked arrays cannot fill or reduce the narrow floats
    return np.ma.MaskedArray(values, seen.undefined(), copy=True)


def as_text(seen: Contents, dtype: str) -> str:
    """The values as NumPy would print them, under its print options."""
    options = np.get_printoptions()
    edge, too_many = options["edgeitems"], seen.values.size > options["threshold"]
    if too_many:
        # One element between the two edges is kept, for NumPy to replace with its dots.
        kept = [np.r_[: edge + 1, n - edge : n] if n > 2 * edge else np.arange(n) for n in seen.values.shape]
        seen = Contents(seen.values[np.ix_(*kept)], seen.marks[np.ix_(*kept)])
    shown = masked(seen, dtype)
    words = [UNDEFINED if value is np.ma.masked else _word(value, options["precision"]) for value in shown.flat]
    width = max(map(len, words))
    grid = np.array([word.rjust(width) for word in words]).reshape(shown.shape)
    return np.array2string(grid, formatter={"all": str}, threshold=0 if too_many else grid.size)


def _word(value: Any, precision: int) -> str:
    """At NumPy's default precision of 8, the shortest text that tells this value from its neighbours."""
    if isinstance(value, np.floating) and precision < 8:
        return f"{value:.{precision}g}"
    return str(value)
