"""NumPy twins of the primitives, under the same names: the obvious way to get each result, not the same algorithm.

Each takes arrays with the lanes on axis 0, and returns what the primitive would write. It has the primitive's
arguments without the destinations, ``engine`` and ``alloc``, plus whatever only the destination told. ``op`` is a NumPy
ufunc or the ``nl`` operator of the same name.
"""

from .combining import (
    all_reduce,
    argmax,
    argmin,
    ballot,
    exclusive_scan,
    inclusive_scan,
    reduce,
    topk,
    vote_all,
    vote_any,
)
from .divergence import branch, where
from .moves import (
    KEEP,
    broadcast,
    broadcast_column,
    copy_lanes,
    flip,
    lane_id,
    permute,
    rotate,
    shuffle_down,
    shuffle_up,
    shuffle_xor,
    stream_shuffle_broadcast,
)

__all__ = [
    "KEEP",
    "all_reduce",
    "argmax",
    "argmin",
    "ballot",
    "branch",
    "broadcast",
    "broadcast_column",
    "copy_lanes",
    "exclusive_scan",
    "flip",
    "inclusive_scan",
    "lane_id",
    "permute",
    "reduce",
    "rotate",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "stream_shuffle_broadcast",
    "topk",
    "vote_all",
    "vote_any",
    "where",
]
