"""Broadcasts, shuffles, reductions, scans, gathers and sorts across the 128 lanes of a NeuronCore, in NKI."""

import importlib
from typing import TYPE_CHECKING

# First, because without AWS's SDK it is what makes `nki` importable.
from .backend import backend_name, simulate, simulate_kernel

# isort: split
import nki
import nki.isa as nisa
import nki.language as nl

from .primitives.core.groups import lane_mask
from .primitives.core.tiles import KEEP
from .primitives.index.indexing import compact, gather, rank_by_key, scatter
from .primitives.move.broadcasts import broadcast, broadcast_column, stream_shuffle_broadcast
from .primitives.move.shuffles import copy_lanes, flip, lane_id, permute, rotate, shuffle_down, shuffle_up, shuffle_xor
from .primitives.move.transposes import transpose
from .primitives.reduce.reductions import all_reduce, reduce
from .primitives.reduce.total import Total
from .primitives.scan.scans import exclusive_scan, inclusive_scan
from .primitives.segment.recurrence import linear_scan
from .primitives.segment.segments import segmented_all_reduce, segmented_scan
from .primitives.select.selections import argmax, argmin, sort, topk
from .primitives.vote.divergence import branch, where
from .primitives.vote.votes import ballot, vote_all, vote_any
from .warning import SimulationWarning

# Loaded on first use: a kernel on a device needs neither our simulator nor the profiler.
_LAZY = {
    "SimulationError": ".sim.machine.errors",
    "peek": ".debugging",
    "profile": ".profiler",
}
_MODULES = ("block", "ops", "reference", "tiling")  # likewise, since a kernel may need only the primitives

if TYPE_CHECKING:
    from . import block, ops, reference, tiling
    from .debugging import peek
    from .profiler import profile
    from .sim.machine.errors import SimulationError
else:

    def __getattr__(name):
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name], __name__), name)

    def __dir__():
        return [*globals(), *_LAZY, *_MODULES]


__version__ = "0.3.0"

__all__ = [
    "KEEP",
    "SimulationError",
    "SimulationWarning",
    "Total",
    "all_reduce",
    "argmax",
    "argmin",
    "backend_name",
    "ballot",
    "block",
    "branch",
    "broadcast",
    "broadcast_column",
    "compact",
    "copy_lanes",
    "exclusive_scan",
    "flip",
    "gather",
    "inclusive_scan",
    "lane_id",
    "lane_mask",
    "linear_scan",
    "nisa",
    "nki",
    "nl",
    "ops",
    "peek",
    "permute",
    "profile",
    "rank_by_key",
    "reduce",
    "reference",
    "rotate",
    "scatter",
    "segmented_all_reduce",
    "segmented_scan",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "simulate",
    "simulate_kernel",
    "sort",
    "stream_shuffle_broadcast",
    "tiling",
    "topk",
    "transpose",
    "vote_all",
    "vote_any",
    "where",
]
