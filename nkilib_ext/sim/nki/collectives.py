"""``nki.collectives``: the fixed-size collectives between chips."""

from typing import TYPE_CHECKING

from ..isa.collectives import (
    ReplicaGroup,
    all_gather,
    all_reduce,
    all_to_all,
    collective_permute,
    reduce_scatter,
    rg_partition_op,
)
from ..language.rings import (
    collective_permute_implicit,
    collective_permute_implicit_current_processing_rank_id,
    collective_permute_implicit_reduce,
)
from ..language.scalars import rank_id
from ..machine.names import module_getattr

__all__ = [
    "ReplicaGroup",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "collective_permute",
    "collective_permute_implicit",
    "collective_permute_implicit_current_processing_rank_id",
    "collective_permute_implicit_reduce",
    "rank_id",
    "reduce_scatter",
    "rg_partition_op",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr("nki.collectives", globals())
