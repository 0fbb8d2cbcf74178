"""Functions that take a whole tile as one sequence, to be called inside a kernel.

A ``(P, F)`` tile is read in row-major order, so element ``i`` lies in lane ``i // F``. A *column* is a ``(P', 1)`` tile
of any number of lanes, which all get the value. Each function uses whichever engines are fastest, and at most two banks
of PSUM.
"""

from .compaction import compact
from .exponentials import logsumexp
from .extremes import argmax, argmin
from .histograms import histogram
from .ranks import rank_by_key
from .reductions import reduce
from .scans import scan
from .selection import sort, topk
from .transfers import load, store

__all__ = [
    "argmax",
    "argmin",
    "compact",
    "histogram",
    "load",
    "logsumexp",
    "rank_by_key",
    "reduce",
    "scan",
    "sort",
    "store",
    "topk",
]
