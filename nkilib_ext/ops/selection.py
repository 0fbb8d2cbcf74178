"""Sorting along the last axis, and finding the largest elements there."""

import nki
import nki.language as nl

from ..block.checks import check_range, check_switch
from ..block.ordering.best import MAX_K, first_of_rows
from ..block.ordering.sorted_rows import MAX_SORTED, sort_row_together
from ..block.ordering.words import MAX_INDICES
from ..block.ordering.workspace import Workspace
from ..block.scratch import Tile
from .cores import core_count, meet, shares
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
    about ``2 * log2(n) ** 2`` Vector cycles. Rows of at most 16,384 elements of 8 or 16 bits take half of that.
    """
    check_tensor("ops.sort", "x", x)
    length = _check_length("ops.sort", x, MAX_SORTED)
    descending = check_switch("ops.sort", "descending", descending)
    return _first(x, length, descending)


@nki.jit
def topk(x: Tile, k: int) -> tuple[Tile, Tile]:
    """The k largest along the last axis, the largest first.

    The first wins a tie, and a NaN is replaced by -inf. -0.0 and 0.0 are equal, and keep their signs.

    Args:
        x: Floats or integers, of any shape whose last axis is at most 2^24 long.
        k: 1 to 2048, and at most the length of that axis.

    Returns:
        ``values``, and as int32 the ``indices`` that they had along that axis. Both have k in place of its length.

    Example:
        best_logits, best_tokens = ops.topk(logits, 50)

    Cost: for long rows, 2 to 4 Vector cycles for each 128 elements, and from 4 us a row for k = 50 to 40 us for 1000.
    Rows of 32-bit integers take several times as long. Two cores share the rows, so a single row gains nothing. A few
    long rows take a shortcut that is checked on the device. It fails for about one random row in 1000, or one in 200
    at the largest k, and the call then takes 3 to 8 times as long. It can take 12 times as long if zeros are among the
    largest, in rows that hold -0.0.
    """
    check_tensor("ops.topk", "x", x)
    length = _check_length("ops.topk", x, MAX_INDICES)
    return _first(x, check_range("ops.topk", f"k, for shape {tuple(x.shape)},", k, 1, min(length, MAX_K)), True)


def _first(x: Tile, k: int, descending: bool) -> tuple[Tile, Tile]:
    rows, length = x.size // x.shape[-1], x.shape[-1]
    results = output((*x.shape[:-1], k), x.dtype), output((*x.shape[:-1], k), nl.int32)
    values, indices, src = (reshaped(each, (rows, each.shape[-1])) for each in (*results, x))
    if core_count() == 2 and rows == 1 and k == length > _FEWEST_TO_SHARE:
        sort_row_together(values, indices, src, descending, Workspace())
    else:
        first_of_rows(values, indices, src, descending, shares(rows), Workspace())
    meet(*results)
    return results


def _check_length(name: str, x: Tile, longest: int) -> int:
    assert x.shape[-1] <= longest, f"{name}: x's last axis may be at most {longest} long, got shape {tuple(x.shape)}"
    return int(x.shape[-1])
