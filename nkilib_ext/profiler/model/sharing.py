"""The parts of a core that instructions take turns on, even though their engine is free to start them."""

from ...chips import LANES, QUADRANT, Feature, Target
from ...prices import Price
from .demands import Demand

# Each part is a number. The first sixteen are the squares of 32 x 32 that the Tensor Engine's array is tiled from.
_SIDE = LANES // QUADRANT
_SBUF_BUS = _SIDE**2  # between the Vector Engine and GpSimd
_PSUM_BUS = _SBUF_BUS + 1  # between the Vector and the Scalar Engine
PARTS = _PSUM_BUS + 1


def parts_held(demand: Demand, price: Price, target: Target, cautious: bool) -> tuple[int, ...]:
    if demand.engine == "tensor":
        row, column, rows, columns = (each // QUADRANT for each in demand.tile or (0, 0, LANES, LANES))
        return tuple(i * _SIDE + j for i in range(row, row + rows) for j in range(column, column + columns))
    if not demand.elements:
        return ()
    if demand.engine == "gpsimd":
        return (_SBUF_BUS,)
    if not target.has(Feature.PARALLEL_ACCESS):
        return (_SBUF_BUS,) * (demand.engine == "vector") + (_PSUM_BUS,) * demand.in_psum
    # AWS says that the Vector Engine's fast modes borrow the bus. It does not say whether a second input needs it.
    is_fast = demand.sbuf_streams > 0 and price.hold.each * target.gigahertz["vector"] < 0.9
    return (_SBUF_BUS,) * (demand.engine == "vector" and (is_fast or (cautious and demand.sbuf_streams > 1)))
