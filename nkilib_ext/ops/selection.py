"""Sorting along the last axis, and finding the largest elements there."""

import nki
import nki.language as nl

from ..block.checks import check_switch
from ..block.ordering.sorted_rows import MAX_SORTED, sort_row_together, sort_rows
from ..block.ordering.workspace import Workspace
from ..block.scratch import Tile
from .cores import core_count, meet, share
from .tensors import check_tensor, output, reshaped

_FEWEST_TO_SHARE = 16384  # elements of a single row; below this the number of stages sets the time, not their width


@nki.jit
def sort(x: Tile, descending: bool = False) -> tuple[Tile, Tile]:
    """A stable sort along the last axis.

    A NaN is replaced by the infinity that comes last. -0.0 and 0.0 are equal, and keep their signs.

    Args:
        x: Floats or integers, of any shape whose last axis is at most 262,144 long.
        descending: Whether the largest comes first. Equal elements keep their order either way.

    Returns:
        ``values``, and as int32 the ``indices`` that they had along that axis. Both have ``x``'s shape.

    Example:
        sorted_keys, order = ops.sort(keys)

    Cost: a bitonic network, whatever the values. A row counts as the next power of two, n, and each 128 elements take
    about ``1.8 * log2(n) ** 2`` Vector cycles. Rows of at most 16,384 elements of 8 or 16 bits take under a third.
    """
    check_tensor("ops.sort", "x", x)
    length = _check_length("ops.sort", x, MAX_SORTED)
    descending = check_switch("ops.sort", "descending", descending)
    values, indices = output(x.shape, x.dtype), output(x.shape, nl.int32)
    matrices = [reshaped(each, (x.size // length, length)) for each in (values, indices, x)]
    if core_count() == 2 and x.size == length > _FEWEST_TO_SHARE:
        sort_row_together(matrices[0], matrices[1], matrices[2], descending, Workspace())
    elif own := share(x.size // length):
        a, b, c = (each[own.start : own.stop] for each in matrices)
        sort_rows(a, b, c, descending, Workspace())
    meet(values, indices)
    return values, indices


def _check_length(name: str, x: Tile, longest: int) -> int:
    assert x.shape[-1] <= longest, f"{name}: x's last axis may be at most {longest} long, got shape {tuple(x.shape)}"
    return int(x.shape[-1])
