"""``nki.isa``: the instructions that the embedded simulator models."""

from typing import TYPE_CHECKING

from ..isa import enums
from ..isa.activations import activate2, activation, activation_reduce
from ..isa.arithmetic import reciprocal, scalar_tensor_tensor, tensor_scalar, tensor_tensor, tensor_tensor_scan
from ..isa.copies import memset, nc_n_gather, nc_stream_shuffle, tensor_copy
from ..isa.dma import dma_copy
from ..isa.dma_transforms import dma_compute, dma_transpose
from ..isa.enums import dge_mode, dma_engine, engine, matmul_perf_mode, nc_version, oob_mode, reduce_cmd
from ..isa.fused_reductions import exponential, tensor_scalar_cumulative, tensor_scalar_reduce
from ..isa.lane_groups import local_gather, nonzero_with_count, sequence_bounds, topk
from ..isa.matmul import nc_matmul, nc_transpose
from ..isa.reductions import tensor_partition_reduce, tensor_reduce
from ..isa.selects import affine_select, iota, range_select, select_reduce, tensor_copy_predicated
from ..isa.statistics import bn_aggr, bn_stats
from ..isa.top8 import max8, nc_find_index8, nc_match_replace8
from ..isa.two_cores import core_barrier, sendrecv_compute
from ..isa.two_cores import sendrecv_with_pipe_id as sendrecv
from ..language.program import get_nc_sub_version, get_nc_version
from ..language.scalars import (
    register_alloc,
    register_load,
    register_move,
    register_store,
    scalar_alu,
    scalar_load,
    scalar_store,
)
from ..machine.names import module_getattr
from ..machine.tensors.scalars import NkiScalar, VirtualRegister

constants = enums  # where AWS's library imports the enumerations from
tensor_engine, vector_engine, scalar_engine = engine.tensor, engine.vector, engine.scalar
gpsimd_engine, unknown_engine = engine.gpsimd, engine.unknown

# fmt: off
__all__ = [
    "activate2", "activation", "activation_reduce", "affine_select", "bn_aggr", "bn_stats", "dge_mode", "dma_copy",
    "engine", "exponential", "get_nc_version", "gpsimd_engine", "iota", "local_gather", "matmul_perf_mode", "max8",
    "memset", "nc_find_index8", "nc_match_replace8", "nc_matmul", "nc_n_gather", "nc_stream_shuffle", "nc_transpose",
    "nc_version", "nonzero_with_count", "oob_mode", "range_select", "reciprocal", "reduce_cmd", "scalar_engine",
    "scalar_tensor_tensor", "select_reduce", "sequence_bounds", "tensor_copy", "tensor_copy_predicated",
    "tensor_engine", "tensor_partition_reduce", "tensor_reduce", "tensor_scalar", "tensor_scalar_cumulative",
    "tensor_scalar_reduce", "tensor_tensor", "tensor_tensor_scan", "topk", "unknown_engine", "vector_engine",
]
# fmt: on
__all__ += ["core_barrier", "dma_engine", "sendrecv", "sendrecv_compute"]
__all__ += ["dma_compute", "dma_transpose", "get_nc_sub_version"]
__all__ += ["NkiScalar", "scalar_alu", "scalar_load", "scalar_store"]
__all__ += ["VirtualRegister", "register_alloc", "register_load", "register_move", "register_store"]


if not TYPE_CHECKING:
    __getattr__ = module_getattr("nki.isa", globals())
