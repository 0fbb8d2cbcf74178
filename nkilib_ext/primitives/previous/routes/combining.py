"""The routes among which a reduction or a scan chooses, by the engine that its caller chose."""

from typing import Any

import nki.isa as nisa

from .butterfly import butterflies
from .jobs import Reduction, Scan
from .prefix import prefixes
from .prefix_by_lane import prefix_by_lane
from .prefix_in_rows import PrefixInRows, ScanInRows
from .quadrants_first import quadrants_first
from .reduce_in_rows import ReduceEachColumn, ReduceInRows
from .transposed_combining import TransposedReduction


def reduction_routes(job: Reduction) -> list[Any]:
    """On the Tensor Engine, ``job.operator`` must be in a ``transposed_dtype``; sums there go by ``matmul``."""
    if job.engine == nisa.engine.tensor:
        return [TransposedReduction(job)]
    return butterflies(job) + [ReduceInRows(job), ReduceEachColumn(job)] + quadrants_first(job)


def scan_routes(job: Scan) -> list[Any]:
    """Those that leave the Tensor Engine alone."""
    return prefixes(job) + prefix_by_lane(job) + [PrefixInRows(job), ScanInRows(job)]
