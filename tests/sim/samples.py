"""One good call of every instruction. The tests of the shared rules, and the random calls, are made from these."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from nkilib_ext import nisa, nki, nl, simulate
from nkilib_ext.sim.isa import sequencer
from nkilib_ext.sim.machine.dtypes import STORAGE
from nkilib_ext.sim.machine.regions import REGISTERS
from nkilib_ext.sim.machine.tensors.scalars import new_cell

LANES = 32
HBM = nl.shared_hbm


@dataclass(frozen=True)
class T:
    """A tensor to be made for one call. A tile is cut from one of 128 lanes, so that its place is known."""

    columns: int | tuple[int, ...] = 8
    dtype: str = nl.float32
    buffer: object = nl.sbuf
    lanes: int = LANES
    start: int = 0
    fill: float | None = 1  # None leaves it unwritten

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def free_shape(self):
        return self.columns if isinstance(self.columns, tuple) else (self.columns,)

    def make(self):
        if self.buffer is REGISTERS:
            return new_cell(self.dtype, self.fill)
        lanes = 128 if nl.is_on_chip(self.buffer) else self.lanes
        whole = nl.ndarray((lanes, *self.free_shape), self.dtype, self.buffer)
        if self.fill is not None:
            fill = int(self.fill) if STORAGE[self.dtype].kind in "iu" else float(self.fill)
            whole[...] = nl.full(whole.shape, fill, self.dtype)
        return whole[self.start : self.start + self.lanes]


@dataclass
class Sample:
    call: Callable
    arguments: dict
    target: str = "trn2"
    cores: int = 1

    def issue(self, **changes):
        """Inside a kernel: make the tensors, call the instruction, and return its arguments."""
        arguments = self.arguments | changes
        made = {name: value.make() if isinstance(value, T) else value for name, value in arguments.items()}
        self.call(**made)
        return made

    def kernel(self, function):
        return nki.jit(function)[self.cores]

    def run(self, function, hostile=False):
        return simulate(self.kernel(function), self.target, hostile)()


def sample(call, target="trn2", cores=1, **arguments):
    return Sample(call, arguments, target, cores)


def _ring(dst, src, second):
    alone = nki.collectives.ReplicaGroup([[0]])
    nki.collectives.collective_permute_implicit_reduce([[src]], [[second]], [[dst]], alone, nl.add)


def _dma_compute(dst, srcs):
    nisa.dma_compute(dst, [srcs, srcs], nl.add)


def _to_the_other_core(exchange):
    return lambda **arguments: exchange(**arguments, **dict.fromkeys(RANKS, 1 - nl.program_id(0)))


RANKS = ("send_to_rank", "recv_from_rank")
OUT, COLUMN, FLAGS = T(fill=None), T(1), T(dtype=nl.uint8)
COLUMN_OUT, INDICES_OUT = T(1, fill=None), T(dtype=nl.uint32, fill=None)
INTEGER = T(1, nl.int32, lanes=1)
REGISTER = INTEGER.but(buffer=REGISTERS)
ADD_TWICE = {"op0": nl.add, "op1": nl.add}
SUMS = {"reduce_res": COLUMN_OUT, "reduce_cmd": nisa.reduce_cmd.reset_reduce}
LOAD = nisa.reduce_cmd.load_reduce
LOADED_SUMS = {"reduce_res": COLUMN_OUT, "reduce_cmd": LOAD, "reduce_init": COLUMN}
PARTLY_OUT = T(16, fill=0)  # for an instruction that leaves some of its output alone

# By the name of the definition. Give every optional tensor, and values that let each input reach the result.
SAMPLES = {
    "tensor_copy": sample(nisa.tensor_copy, dst=OUT, src=T()),
    "memset": sample(nisa.memset, dst=OUT, value=1.0),
    "nc_stream_shuffle": sample(nisa.nc_stream_shuffle, dst=OUT, src=T(), shuffle_mask=[0] * 32),
    "nc_n_gather": sample(nisa.nc_n_gather, dst=OUT, data=T(), indices=T(dtype=nl.uint32)),
    "dma_copy": sample(nisa.dma_copy, dst=OUT, src=T()),
    "dma_transpose": sample(nisa.dma_transpose, dst=OUT.but(columns=LANES), src=T(LANES)),
    "dma_compute": sample(_dma_compute, dst=OUT, srcs=T()),
    "scalar_load": sample(sequencer.scalar_load, dst=REGISTER.but(fill=None), src=INTEGER.but(buffer=nl.private_hbm)),
    "scalar_store": sample(sequencer.scalar_store, dst=INTEGER.but(fill=None), value=REGISTER),
    "scalar_alu": sample(sequencer.scalar_alu, dst=REGISTER.but(fill=None), data1=REGISTER, data2=REGISTER, op="add"),
    "branch": sample(sequencer.branch, condition=REGISTER, bound=REGISTER),
    "tensor_tensor": sample(nisa.tensor_tensor, dst=OUT, data1=T(), data2=T(), op=nl.add),
    "tensor_scalar": sample(nisa.tensor_scalar, dst=OUT, data=T(), operand0=COLUMN, operand1=COLUMN, **ADD_TWICE),
    "scalar_tensor_tensor": sample(
        nisa.scalar_tensor_tensor, dst=OUT, data=T(), operand0=COLUMN, operand1=T(), **ADD_TWICE, **SUMS
    ),
    "tensor_tensor_scan": sample(nisa.tensor_tensor_scan, dst=OUT, data0=T(), data1=T(), initial=COLUMN, **ADD_TWICE),
    "reciprocal": sample(nisa.reciprocal, dst=OUT, data=T()),
    "activation": sample(
        nisa.activation, dst=OUT, op=nl.exp, data=T(), bias=COLUMN, scale=COLUMN, reduce_op=nl.add, **SUMS
    ),
    "tensor_reduce": sample(nisa.tensor_reduce, dst=COLUMN_OUT, op=nl.add, data=T(), axis=1),
    "tensor_partition_reduce": sample(nisa.tensor_partition_reduce, dst=OUT.but(lanes=1), op=nl.add, data=T()),
    "nc_matmul": sample(nisa.nc_matmul, dst=OUT.but(buffer=nl.psum, lanes=8), stationary=T(), moving=T()),
    "nc_transpose": sample(nisa.nc_transpose, dst=OUT.but(columns=LANES, lanes=8), data=T()),
    "tensor_copy_predicated": sample(nisa.tensor_copy_predicated, dst=OUT, src=T(), predicate=FLAGS),
    "select_reduce": sample(nisa.select_reduce, dst=OUT, predicate=FLAGS, on_true=T(), on_false=COLUMN, **SUMS),
    "iota": sample(nisa.iota, dst=OUT, pattern=[[1, 8]], offset=REGISTER.but(fill=0)),
    "affine_select": sample(
        nisa.affine_select,
        dst=OUT,
        pattern=[[1, 8]],
        channel_multiplier=0,
        offset=REGISTER.but(fill=0),
        on_true_tile=T(),
        on_false_value=0.0,
    ),
    "max8": sample(nisa.max8, dst=OUT, src=T()),
    "nc_find_index8": sample(nisa.nc_find_index8, dst=INDICES_OUT, data=T(), vals=T()),
    "nc_match_replace8": sample(nisa.nc_match_replace8, dst=OUT, data=T(), vals=T(), imm=0.0, dst_idx=INDICES_OUT),
    "tensor_scalar_reduce": sample(
        nisa.tensor_scalar_reduce, dst=OUT, data=T(), op0=nl.add, operand0=COLUMN, reduce_op=nl.add, **LOADED_SUMS
    ),
    "tensor_scalar_cumulative": sample(
        nisa.tensor_scalar_cumulative, dst=OUT, src=T(), imm0=COLUMN, imm1=COLUMN, reduce_cmd=LOAD, **ADD_TWICE
    ),
    "exponential": sample(nisa.exponential, "trn3", dst=OUT, src=T(), max_value=COLUMN, **LOADED_SUMS),
    "activate2": sample(
        nisa.activate2,
        "trn3",
        dst=OUT,
        op=nl.prelu,
        data=T(),
        op0=nl.multiply,
        op1=nl.add,
        reduce_op=nl.add,
        **dict.fromkeys(("imm0", "imm1", "relu_param"), COLUMN),
        **SUMS,
    ),
    "range_select": sample(
        nisa.range_select,
        dst=OUT,
        on_true_tile=T(),
        comp_op0=nl.less,
        comp_op1=nl.less,
        bound0=COLUMN,
        bound1=COLUMN,
        **SUMS,
    ),
    "bn_stats": sample(nisa.bn_stats, dst=OUT.but(columns=6), data=T()),
    "bn_aggr": sample(nisa.bn_aggr, dst=OUT.but(columns=2), data=T(6)),
    "local_gather": sample(
        nisa.local_gather, dst=OUT.but(columns=16), src_buffer=T(16), index=T(1, nl.uint16), num_valid_indices=16
    ),
    "topk": sample(
        nisa.topk,
        val_dst=PARTLY_OUT.but(dtype=nl.bfloat16),
        idx_dst=PARTLY_OUT.but(dtype=nl.uint32),
        src=T(16, nl.bfloat16),
        n=200,
    ),
    "nonzero_with_count": sample(nisa.nonzero_with_count, dst=PARTLY_OUT.but(dtype=nl.int32), src=T(15)),
    "sequence_bounds": sample(nisa.sequence_bounds, dst=OUT.but(columns=(2, 8), lanes=1), segment_ids=T(lanes=1)),
    "core_barrier": sample(nki.lnc.core_barrier, cores=2, data=T(buffer=HBM, fill=None)),
    "sendrecv": sample(_to_the_other_core(nki.lnc.sendrecv), cores=2, src=T(), dst=OUT),
    "sendrecv_compute": sample(
        _to_the_other_core(nki.lnc.sendrecv_compute), cores=2, src=T(), dst=OUT, reduce_op=nl.add
    ),
    "collective": sample(_ring, dst=OUT, src=T(), second=T()),
}
SAMPLES["core_barrier"].arguments["cores"] = (0, 1)

# Changes to a sample that an input needs in order to reach the result, by the instruction and the input.
TO_REACH_THE_RESULT = {("select_reduce", "on_false"): {"predicate": FLAGS.but(fill=0)}}
