"""The top-8 instructions take -0.0 and 0.0 for equal, and may return either. This notices where that could matter."""

import nki.isa as nisa
import nki.language as nl

from ...primitives.core.dtypes import size_of
from ..scratch import Tile
from .workspace import Workspace

_BEYOND = float(2**21)


def _count_negative_zeros(searched: Tile, work: Workspace) -> Tile:
    """In each lane, by the Scalar Engine. Seen as an integer, -0.0 is the lowest. A tiny subnormal may count too."""
    bits, counts = 8 * size_of(searched.dtype), work.tile((searched.shape[0], 1))
    with work.scope():
        whole, unused = searched.view(nl.int32 if bits == 32 else nl.int16), work.tile(searched.shape, nl.bfloat16)
        bias = work.tile(counts.shape)
        nisa.memset(dst=bias, value=1 - _BEYOND, engine=nisa.engine.gpsimd)
        nisa.activation_reduce(unused, nl.relu, whole, nl.add, counts, bias=bias, scale=-_BEYOND / 2 ** (bits - 1))
    return counts


def doubt_zeros(failed: Tile, searched: Tile, found: Tile, work: Workspace) -> None:
    """Set the ``(1, 1)`` flag if a lane of floats held -0.0 and gave a zero. Then another route must do the job."""
    with work.scope():
        counts, total = _count_negative_zeros(searched, work), work.tile((1, 1))
        doubts = work.dot(found, nl.equal, 0.0, counts.broadcast(1, found.shape[1]))
        nisa.tensor_partition_reduce(dst=total, op=nl.add, data=doubts)
        work.fused(total, nl.greater, 0.0, nl.maximum, failed, out=failed)
