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
    SELECT = auto()
    AFFINE_SELECT = auto()
    REDUCE = auto()
    PARTITION_REDUCE = auto()
    SCAN = auto()
    RECIPROCAL = auto()
    ACTIVATION = auto()
    SEARCH = auto()  # for the eight largest elements of a lane, or for their places
    GATHER = auto()
    MATMUL = auto()
    TRANSPOSE = auto()
    DMA = auto()


class Cost(NamedTuple):
    """What an instruction's price depends on, besides its engine, its operators and its operands."""

    kind: Kind
    zero: bool = False  # a memset writes zeros
    onezero: bool = False  # a matmul was told that one side holds only ones and zeros
    descriptors: str = "unknown"  # who makes a DMA's descriptors: the name of a member of nisa.dge_mode
