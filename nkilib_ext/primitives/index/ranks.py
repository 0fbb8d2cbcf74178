"""The route of ``rank_by_key``: every lane sees its whole column, and adds up the keys that equal its own.

Keys are compared by their bits, which is exact on every target. One sum gives both results: a match counts 1, and
256 more if it lies in a lower lane.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...prices import Term
from ..core.copies import copy_aside, fill
from ..core.dtypes import size_of
from ..core.prices import chip, vector_ns, wait_ns
from ..core.routes import Run, once
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tiles import Tile, split
from .replicas import Replicas

_WIDE_STRIDE_BYTES = 16
_COUNT_BITS = 8
_LOWER_MATCH = 1 << _COUNT_BITS


@dataclass(frozen=True)
class KeyRanks:
    """Its operands are rank, count and the keys."""

    replicas: Replicas
    pieces: int  # how many of full width the call has, and at least 1

    def needs(self) -> Sequence[Need]:
        return Output(), Output(), Input(flat=True, packed=self.replicas.by == nisa.engine.dma)

    def cost(self, count: int) -> float:
        replicating, elements = self.replicas.cost(count), count * self.replicas.lanes
        if self.replicas.by != nisa.engine.dma:
            return replicating + 3 * (vector_ns(elements) + wait_ns())
        if count * size_of(self.replicas.dtype) >= _WIDE_STRIDE_BYTES:  # the keys arrive lane by lane
            elements *= int(chip().prices[Term.VECTOR_WIDE_STRIDE_FACTOR])
        comparing = 3 * (vector_ns(elements) + wait_ns())
        # Only the first piece waits for its whole trip. The others travel two at a time, during the comparisons.
        return (replicating + comparing + (self.pieces - 1) * max(comparing, replicating / 2)) / self.pieces

    def prepare(self, count: int, scratch: Scratch) -> Run:
        lanes, vector = self.replicas.lanes, nisa.engine.vector
        replicate, sums = self.replicas.prepare(count, scratch), scratch.take(count, nl.int32, lanes)
        own_keys = scratch.take(count, self.replicas.dtype, lanes)  # on lane 0, where they can meet the rows
        take = functools.partial(scratch.take, dtype=nl.float32, lanes=lanes)
        weights, room, write_weights = scratch.shared(
            KeyRanks, lambda: (take(lanes), take(count * lanes), once(_write_weights))
        )

        def run(rank: Tile, total: Tile, keys: Tile) -> None:
            # The axes are the lane that asks, the column, and the lane that it compares itself with.
            copy_aside(own_keys, keys, self.replicas.engine)
            others, own = replicate(keys), own_keys.expand_dim(2).broadcast(2, lanes)
            write_weights(weights)  # only now, since GpSimd would hold up the copies
            matches, worth = split(room, lanes)[:, 0:count], weights.expand_dim(1).broadcast(1, count)
            nisa.tensor_tensor(dst=others, data1=others, data2=own, op=nl.bitwise_xor, engine=vector)
            nisa.scalar_tensor_tensor(
                dst=matches, data=others, op0=nl.equal, operand0=0.0, op1=nl.multiply, operand1=worth
            )
            nisa.tensor_reduce(dst=sums, op=nl.add, data=matches, axis=(2,))
            for dst, op, operand in (rank, nl.right_shift, _COUNT_BITS), (total, nl.bitwise_and, _LOWER_MATCH - 1):
                nisa.tensor_scalar(dst=dst, data=sums.view(dst.dtype), op0=op, operand0=operand, engine=vector)

        return run


def _write_weights(weights: Tile) -> None:
    """What lane i counts for a match in lane k, in ``weights[i, k]``."""
    fill(weights, _LOWER_MATCH + 1)
    nisa.affine_select(
        dst=weights,
        pattern=[[-1, weights.shape[1]]],
        channel_multiplier=1,
        on_true_tile=weights,
        on_false_value=1.0,
        cmp_op=nl.greater_equal,
        offset=-1,
    )
