"""Showing a whole column to every lane, as a row, so that each lane can compare itself with all the others."""

import nki.isa as nisa

from ..core.copies import repeat, repeat_ns, transpose
from ..core.prices import transpose_wait_ns, transposes_ns
from ..core.types import QUADRANT, Tile, ceil_div


def replicate_by_vector(rows: Tile, columns: Tile, engine: nisa.engine) -> None:
    """Every lane of ``rows`` gets all of ``columns``, one column after another. Both consist of whole quadrants."""
    lanes, count = columns.shape
    for lane in range(0, lanes, QUADRANT):
        for column in range(count):
            first = column * lanes + lane
            repeated = columns[lane : lane + QUADRANT, column : column + 1].broadcast(1, QUADRANT)
            transpose(rows[0:QUADRANT, first : first + QUADRANT], repeated)
    repeat(rows, QUADRANT, engine)


def replicate_by_vector_ns(lanes: int, count: int, dtype: str, engine: nisa.engine) -> float:
    """The price for ``count`` columns, where they and the rows have as many lanes."""
    transposes = ceil_div(lanes, QUADRANT) * transposes_ns(count) + transpose_wait_ns(count)
    return transposes + repeat_ns(lanes, QUADRANT, count * lanes, dtype, engine)


def replicate_by_tensor(rows: Tile, column: Tile) -> None:
    """Every lane of ``rows``, in PSUM, gets one column of float32. On Trn1 its values must be finite."""
    nisa.nc_transpose(dst=rows, data=column.broadcast(1, rows.shape[0]), engine=nisa.engine.tensor)
