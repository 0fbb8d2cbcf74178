"""Getting the Tensor Engine's results to their place."""

import nki.isa as nisa
import nki.language as nl

from .dtypes import size_of
from .prices import is_trn1
from .scratch import PSUM_BANK_BYTES
from .tiles import first_row
from .types import Tile


def evict(dst: Tile, psum: Tile, by_scalar: bool = True) -> None:
    """Leave PSUM, by the Scalar Engine where its copy is exact, so that the Vector Engine stays free."""
    engine = nisa.engine.scalar if by_scalar and not is_trn1() else nisa.engine.vector
    nisa.tensor_copy(dst=dst, src=psum, engine=engine)


def lands_in(dst: Tile, dtype: str) -> bool:
    """Whether the Tensor Engine can write results of this dtype straight into dst."""
    if not nl.is_psum(dst.buffer) or dst.dtype != dtype or len(dst.shape) > 2 or dst.is_indirect():
        return False
    start = dst.offset * size_of(dtype) % PSUM_BANK_BYTES
    in_one_bank = start % 4 == 0 and start + dst.shape[1] * size_of(dtype) <= PSUM_BANK_BYTES
    return first_row(dst) == 0 and dst.strides[1] == 1 and in_one_bank
