"""The kinds of work that instructions do. The profiler has a price for each kind, and knows no instruction by name."""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    COPY = auto()
    SHUFFLE = auto()
    MEMSET = auto()
    IOTA = auto()
    TENSOR_SCALAR = auto()
    TENSOR_TENSOR = auto()
    SCALAR_TENSOR_TENSOR = auto()
    PREDICATED_COPY = auto()
    SELECT = auto()  # by a predicate or a range, on the Vector Engine
    AFFINE_SELECT = auto()
    REDUCE = auto()
    PARTITION_REDUCE = auto()
    SCAN = auto()  # along a lane
    RECIPROCAL = auto()
    ACTIVATION = auto()
    SEARCH = auto()  # for the eight largest elements of a lane, or for their places
    STATISTICS = auto()  # means and variances along a lane
    MERGED_STATISTICS = auto()  # those of several parts of a lane, made into one
    EXPONENTIAL = auto()  # on the Vector Engine
    GATHER = auto()  # by indices, on GpSimd
    NONZERO = auto()  # GpSimd looks along a lane for flagged elements or for boundaries
    TOPK = auto()
    MATMUL = auto()
    TRANSPOSE = auto()
    REGISTER = auto()  # a sequencer loads, stores or computes one integer
    BARRIER = auto()  # between cores; its input is the tensor that they share
    # The DMA engines do the rest. The source is the first input that is not an index.
    DMA = auto()
    DMA_TRANSPOSE = auto()
    DMA_COMPUTE = auto()  # each source is moved once
    EXCHANGE = auto()  # with the other core
    COLLECTIVE = auto()  # with other chips


class Cost(NamedTuple):
    """What an instruction's price depends on, besides its engine, its operators and its operands."""

    kind: Kind
    zero: bool = False  # a memset writes zeros
    onezero: bool = False  # a matmul was told that one side holds only ones and zeros
    branches: bool = False  # every sequencer takes a jump here, so no instruction can move across it
    descriptors: str = "unknown"  # who makes a DMA's descriptors: the name of a member of nisa.dge_mode
    trigger: str = "unknown"  # the engine that asks for them: the name of a member of nisa.engine
    run_length: int | None = None  # for a DMA by indices, the neighbouring elements that each index moves
    searched: int = 0  # the elements of each group that a topk looks at
    tile: tuple[int, int, int, int] | None = None  # of a matmul on part of the array: its row, column, rows and columns
