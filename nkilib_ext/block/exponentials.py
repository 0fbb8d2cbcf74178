"""The logarithm of the sum of a tile's exponentials."""

import itertools
import math

import nki.isa as nisa
import nki.language as nl

from ..primitives.core.copies import fill
from ..primitives.core.dtypes import finite_range
from .checks import FLOATS, check_column, check_tile
from .lanes import reduce_lanes
from .operators import VECTOR, are_nan, check_initial, write_initial
from .reductions import WIDEST
from .scratch import Alloc, Scratch, Tile

LARGEST = finite_range(nl.float32)[1]
LEAST_SUM = 2.0**-60  # that is given to the logarithm, which takes 2^-64 to 2^64


def logsumexp(dst: Tile, src: Tile, initial: Tile | float | None = None, alloc: Alloc | None = None) -> None:
    """``log(sum(exp(src)))`` over all the elements of a tile, without overflow.

    All ``-inf`` gives ``-inf``, so that is the value to pad a tile with.

    Args:
        dst: Column of floats.
        src: ``(P, F)`` tile of floats, of up to 16,384 columns.
        initial: A number or a column that counts as one more element. Pass ``dst`` to carry a result from tile to tile.
        alloc: Source of scratch: at most 4 KiB a lane, and 6 bytes for each column of ``src``.

    Example:
        block.logsumexp(normaliser, logits)

    Cost: about 4 us, and for each column a cycle on both the Vector and the Scalar Engine, which overlap.
    """
    check_column("block.logsumexp", "dst", dst, FLOATS)
    check_tile("block.logsumexp", "src", src, FLOATS, WIDEST)
    check_initial("block.logsumexp", initial, dst)
    scratch, (lanes, columns) = Scratch(alloc), src.shape
    src = scratch.on_lane_zero(src)

    # Each piece of each lane has a maximum of its own, so that one engine can exponentiate while the other searches.
    edges = [0, columns * 7 // 16, columns] if columns >= 1024 else [0, columns]
    shape = (lanes, len(edges) - 1 + (initial is not None))
    negated_maxima, sums = scratch.tile(shape), scratch.tile(shape)
    if initial is not None:
        last = shape[1] - 1
        fill(negated_maxima[:, last:], math.inf)
        fill(sums[:, last:], 1.0)
        write_initial(negated_maxima[0:1, last:], initial)
        nisa.tensor_scalar(negated_maxima[0:1, last:], negated_maxima[0:1, last:], nl.multiply, -1.0, engine=VECTOR)
    for piece, (first, end) in enumerate(itertools.pairwise(edges)):
        terms, negated, bias = src[:, first:end], negated_maxima[:, piece : piece + 1], scratch.tile((lanes, 1))
        nisa.tensor_reduce(dst=negated, op=nl.maximum, data=terms, axis=1, negate=True)
        clamp(bias, negated)
        unused = scratch.tile(terms.shape, nl.bfloat16)
        nisa.activation_reduce(unused, nl.exp, terms, nl.add, sums[:, piece : piece + 1], bias=bias)

    everywhere = (max(lanes, dst.shape[0]), 1)
    by_lane, maximum, bias, total = scratch.tile((lanes, 1)), *(scratch.tile(everywhere) for _ in range(3))
    nisa.tensor_reduce(dst=by_lane, op=nl.minimum, data=negated_maxima, axis=1, negate=True)
    reduce_lanes(maximum, by_lane, nl.maximum, scratch)
    nisa.tensor_scalar(bias, maximum, nl.multiply, -1.0, engine=VECTOR)
    clamp(bias, bias)
    factors = scratch.tile(shape)
    nisa.activation(dst=factors, op=nl.exp, data=negated_maxima, scale=-1.0, bias=bias[0:lanes])
    nisa.scalar_tensor_tensor(factors, factors, nl.multiply, 1.0, nl.multiply, sums, reduce_res=by_lane)
    reduce_lanes(total, by_lane, nl.add, scratch)
    maximum, total = maximum[0 : dst.shape[0]], total[0 : dst.shape[0]]
    add_logarithm(dst, maximum, total, scratch)


def clamp(dst: Tile, maxima: Tile, highest: float = LARGEST) -> None:
    """Make maxima finite, so that an infinity less one of them is that infinity, and not NaN."""
    nisa.tensor_scalar(dst, maxima, nl.maximum, -LARGEST, op1=nl.minimum, operand1=highest, engine=VECTOR)


def add_logarithm(dst: Tile, maxima: Tile, sums: Tile, scratch: Scratch) -> None:
    """``maxima + log(sums)``, which may overwrite ``maxima``.

    The Scalar Engine has no logarithm of 0 or infinity. But a sum is one of those only where its maximum is infinite,
    and there any finite logarithm will do.
    """
    logarithms = scratch.tile(sums.shape)
    nisa.tensor_scalar(logarithms, sums, nl.maximum, LEAST_SUM, op1=nl.minimum, operand1=1 / LEAST_SUM, engine=VECTOR)
    nisa.activation(dst=logarithms, op=nl.log, data=logarithms)
    nisa.tensor_copy_predicated(dst=maxima, src=math.nan, predicate=are_nan(sums, scratch))
    nisa.tensor_tensor(dst=dst, data1=logarithms, data2=maxima, op=nl.add, engine=VECTOR)
