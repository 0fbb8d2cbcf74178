"""Whole kernels over tensors of any size in HBM, named as in NumPy and torch.

Launch one as it is, or as ``op[2]`` on two cores, or call it inside a kernel of your own. There both cores must make
the same call, on a tensor that is whole for both, and each may read all of the result when the call returns.

A tensor has 1 to 2^31 - 2^24 elements. An op may use all of PSUM, and an input that is a view with gaps may first be
copied within HBM. Trn1's cores cannot exchange data, so there each does the whole job.
"""

from .accumulating import index_add
from .combining import moe_combine
from .counting import bincount, nonzero
from .dispatching import moe_dispatch
from .lookups import take
from .reductions import argmax, argmin, cumsum, logsumexp, max, mean_var, min, sum
from .sampling import sample
from .selection import sort, topk

__all__ = [
    "argmax",
    "argmin",
    "bincount",
    "cumsum",
    "index_add",
    "logsumexp",
    "max",
    "mean_var",
    "min",
    "moe_combine",
    "moe_dispatch",
    "nonzero",
    "sample",
    "sort",
    "sum",
    "take",
    "topk",
]
