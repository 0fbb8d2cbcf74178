"""Reductions and running sums along any axis. The names are NumPy's, so here they hide Python's own."""

import math
from collections.abc import Callable

import nki
import nki.language as nl

from ..block.checks import FLOATS, NUMBERS
from ..block.scratch import Tile
from .exponentials import LogSumExp
from .extremes import Extreme, FirstExtreme
from .moments import CarefulMoments, Moments
from .passes import Watch
from .reducing import Reduction, reduce_rows
from .running import running_sums
from .tensors import check_axis, check_tensor, drafts, output, reshaped
from .totals import sum_rows


@nki.jit
def sum(x: Tile, axis: int | None = None) -> Tile:
    """The sum along an axis, or of all elements.

    Floats are added in float32 and rounded once, and overflow only if the result does. Integers wrap at 32 bits.

    Args:
        x: Tensor of floats, or of integers of up to 32 bits.
        axis: The axis to reduce, which stays with length 1. By default all of them.

    Returns:
        ``x``'s dtype for floats. For integers int32, or uint32 if they are unsigned.

    Example:
        column_sums = ops.sum(gradients, axis=0)

    Cost: little more than reading ``x``. An infinity or NaN in a result costs a second, slower pass. Scratch: under 128
    KiB a lane.
    """
    rows, shape = _along("ops.sum", x, axis, NUMBERS)
    result = output(shape, _sum_dtype(x))
    with drafts(result) as (draft,):
        sum_rows(_like(draft, rows), rows)
    return result


@nki.jit
def max(x: Tile, axis: int | None = None) -> Tile:
    """The maximum along an axis, or of all elements. As in NumPy, it is NaN if any of them is.

    Args:
        x: Tensor of floats, or of integers of up to 32 bits.
        axis: As for ``sum``.

    Returns:
        ``x``'s dtype.

    Example:
        row_maxima = ops.max(scores, axis=-1)

    Cost: little more than reading ``x``. A NaN costs a second, slower pass. Scratch: under 128 KiB a lane.
    """
    rows, shape = _along("ops.max", x, axis, NUMBERS)
    return _reduced(rows, shape, [x.dtype], lambda watch: Extreme(rows, watch, nl.maximum))[0]


@nki.jit
def min(x: Tile, axis: int | None = None) -> Tile:
    """The minimum along an axis, or of all elements. As in NumPy, it is NaN if any of them is.

    Args:
        x: As for ``max``.
        axis: As for ``sum``.

    Returns:
        ``x``'s dtype.

    Example:
        lowest = ops.min(activations)

    Cost: as for ``max``.
    """
    rows, shape = _along("ops.min", x, axis, NUMBERS)
    return _reduced(rows, shape, [x.dtype], lambda watch: Extreme(rows, watch, nl.minimum))[0]


@nki.jit
def argmax(x: Tile, axis: int | None = None) -> Tile:
    """The index of the first maximum along an axis. NaN counts as ``-inf``, unlike in NumPy.

    Args:
        x: As for ``max``.
        axis: As for ``sum``. Without one, the index counts all elements in row-major order.

    Returns:
        int32.

    Example:
        tokens = ops.argmax(logits, axis=-1)

    Cost: about twice the time to read ``x``. A NaN costs a second, slower pass. Scratch: under 128 KiB a lane.
    """
    rows, shape = _along("ops.argmax", x, axis, NUMBERS)
    return _reduced(rows, shape, [nl.int32], lambda watch: FirstExtreme(rows, watch, nl.maximum))[0]


@nki.jit
def argmin(x: Tile, axis: int | None = None) -> Tile:
    """The index of the first minimum along an axis. NaN counts as ``+inf``, unlike in NumPy.

    Args:
        x: As for ``max``.
        axis: As for ``argmax``.

    Returns:
        int32.

    Example:
        nearest = ops.argmin(distances, axis=1)

    Cost: as for ``argmax``.
    """
    rows, shape = _along("ops.argmin", x, axis, NUMBERS)
    return _reduced(rows, shape, [nl.int32], lambda watch: FirstExtreme(rows, watch, nl.minimum))[0]


@nki.jit
def logsumexp(x: Tile, axis: int | None = None) -> Tile:
    """``log(sum(exp(x)))`` along an axis, or of all elements, without overflow. All ``-inf`` gives ``-inf``.

    Args:
        x: Tensor of floats.
        axis: As for ``sum``.

    Returns:
        ``x``'s dtype.

    Example:
        normalisers = ops.logsumexp(logits, axis=-1)

    Cost: little more than reading ``x`` along a long last axis, and else about twice that. ``+inf`` or NaN costs a
    second, slower pass, and ``-inf`` does not. Scratch: under 128 KiB a lane.
    """
    rows, shape = _along("ops.logsumexp", x, axis, FLOATS)
    if rows.shape[1] == 1:  # then it is that element
        return _reduced(rows, shape, [x.dtype], lambda watch: Extreme(rows, watch, nl.maximum))[0]
    return _reduced(rows, shape, [x.dtype], lambda watch: LogSumExp(rows, watch))[0]


@nki.jit
def mean_var(x: Tile, axis: int | None = None) -> tuple[Tile, Tile]:
    """The mean and the population's variance along an axis, or of all elements.

    The variance is accurate however large the mean is, and exactly 0 for equal elements. With an infinity or NaN among
    them it is NaN.

    Args:
        x: Tensor of floats.
        axis: As for ``sum``.

    Returns:
        Two tensors of float32.

    Example:
        mean, variance = ops.mean_var(activations, axis=0)

    Cost: as for ``logsumexp``. An infinity, a NaN or squares whose sum overflows cost a second, much slower pass.
    Scratch: under 128 KiB a lane.
    """
    rows, shape = _along("ops.mean_var", x, axis, FLOATS)
    mean, variance = _reduced(
        rows,
        shape,
        [nl.float32] * 2,
        lambda watch: (Moments if watch else CarefulMoments)(rows, watch),
        infinities=True,
    )
    return mean, variance


@nki.jit
def cumsum(x: Tile, axis: int | None = None) -> Tile:
    """The running sums along an axis.

    Floats are added in float32 and rounded once. An infinity or NaN reaches no earlier sum. A sum overflows only where
    a loop's would, and later ones may then be NaN. Runs of up to a few thousand terms start from sums that were added
    apart. So where two runs meet, a sum can fall by a run's rounding error, though no term is negative. Integers wrap
    at 32 bits.

    Args:
        x: As for ``sum``.
        axis: The axis to run along. Without one, the sums run over all elements in row-major order, and are flat.

    Returns:
        ``x``'s shape, or one axis, and a dtype as for ``sum``.

    Example:
        ends = ops.cumsum(lengths)

    Cost: little more than reading and writing float32, and about twice that for 16-bit floats. Along a long axis, an
    infinity or NaN costs a second, slower pass, in which terms below 2^-124 may lose two bits. Scratch: under 128 KiB a
    lane.
    """
    rows, _ = _along("ops.cumsum", x, axis, NUMBERS)
    result = output((x.size,) if axis is None else x.shape, _sum_dtype(x))
    with drafts(result) as (draft,):
        running_sums(draft.reshape(rows.shape), rows)
    return result


def _along(name: str, x: Tile, axis: int | None, dtypes: tuple[str, ...]) -> tuple[Tile, tuple[int, ...]]:
    """Check the arguments, and return x as ``(outer, rows, inner)``, and the shape of its reduction."""
    check_tensor(name, "x", x, dtypes)
    if axis is None:
        return reshaped(x, (1, x.size, 1)), (1,) * len(x.shape)
    axis = check_axis(name, axis, x)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    return reshaped(x, (math.prod(before), x.shape[axis], math.prod(after))), (*before, 1, *after)


def _sum_dtype(x: Tile) -> str:
    return x.dtype if x.dtype in FLOATS else nl.int32 if x.dtype in (nl.int32, nl.int16, nl.int8) else nl.uint32


def _like(result: Tile, rows: Tile) -> Tile:
    return result.reshape((rows.shape[0], 1, rows.shape[2]))


def _reduced(
    rows: Tile,
    shape: tuple[int, ...],
    dtypes: list[str],
    reduction: Callable[[Watch | None], Reduction],
    infinities: bool = False,
) -> list[Tile]:
    results = [output(shape, dtype) for dtype in dtypes]
    with drafts(*results) as written:
        reduce_rows([_like(each, rows) for each in written], rows, reduction, infinities)
    return results
