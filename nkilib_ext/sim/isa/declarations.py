"""How an instruction declares its operands, and the rules that follow from a declaration."""

import math
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto

from ..machine.dtypes import SIZE
from ..machine.errors import Rule, refuse
from ..machine.regions import MemoryRegion
from ..machine.tensors.indirect_operands import IndexedOperand, IndirectOperand
from ..machine.tensors.layout import merged_axes
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import Flow
from . import rules
from .rules import PSUM, SBUF

ON_CHIP = (SBUF, PSUM)
HBM = (MemoryRegion.private_hbm, MemoryRegion.shared_hbm)
SBUF_OR_HBM = (SBUF, *HBM)
_SBUF_ELEMENTS, _PSUM_ELEMENTS, _LONGEST_STRIDE = 65535, 4096, 32767


class Overlap(Enum):
    """How far an input may share bytes with the main result."""

    FREELY = auto()
    SAME_COLUMNS = auto()
    NEVER = auto()


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """The rules of one operand. Other operands are named by their parameters."""

    rank: int | None  # the most axes; None for an operand of a DMA, which is free of the engines' addressing rules
    buffers: Collection[MemoryRegion] = ON_CHIP
    dtypes: Collection[str] | None = None
    dtype_of: str | None = None  # it has the dtype of that operand
    like: str | None = None  # it has the lanes of that operand, and as many elements in each
    lanes_of: str | None = None  # it has the lanes of that operand
    count: int | None = None  # it has just so many elements a lane
    psum_elements: int = _PSUM_ELEMENTS  # the most elements a lane, in PSUM
    optional: bool = False  # None will do
    takes_int64: bool = False
    indexed: bool = False  # it takes a vector_offset, and the instruction's oob_mode settles what is out of range
    indirect_on: tuple[str, ...] = ()  # the engines on which it may be a view from .indirect()

    def check_indirect(self, operand: IndirectOperand) -> None:
        """Any operand may be moved by a single run-time index, within its tensor."""
        if self.indexed:
            return
        if isinstance(operand, IndexedOperand):
            refuse(Rule.LAYOUT, f"{operand} cannot have a vector_offset", "gather or scatter with nisa.dma_copy")
        operand.check_inside()

    def check_alone(self, operand: Operand) -> None:
        if operand.buffer not in self.buffers:
            _refuse_buffer(operand, self.buffers)
        if operand.dtype == "int64" and not self.takes_int64:
            problem = f"{operand.role} is int64, which only scalars and a plain dma_copy take"
            refuse(Rule.DTYPE, problem, "use int32; cast an argument with .astype(np.int32)")
        if self.rank is not None:
            _check_addressable(operand, self.rank, self.psum_elements)
        if self.dtypes is not None:
            rules.dtype_in(operand, self.dtypes)

    def check_among(self, operand: Operand, operands: Mapping[str, Operand]) -> None:
        if self.like is not None and operands[self.like].shape != operand.shape:
            rules.same_lanes(operands[self.like], operand)
            rules.same_count(operands[self.like], operand)
        if self.lanes_of is not None:
            other = operands[self.lanes_of]
            if self.count is None:
                rules.same_lanes(other, operand)
            elif (operand.lanes, operand.count) != (other.lanes, self.count):
                problem = f"{operand} must hold {self.count} element(s) for each lane of {other}"
                refuse(Rule.SIZE, problem, f"pass a ({other.lanes}, {self.count}) tile")
        if self.dtype_of is not None:
            rules.same_dtype(operands[self.dtype_of], operand)


@dataclass(frozen=True, kw_only=True)
class Writes(Declaration):
    """An output. The first that an instruction declares is its main result; the others depend on whole lanes of it."""


@dataclass(frozen=True)
class Reads(Declaration):
    """An input, and how its data flows into the main result.

    ``flow`` is a class where the flow depends on the call, as a shuffle's does on its mask. The instruction then gives
    an instance of that class in its ``Outcome``.
    """

    flow: Flow | type[Flow]
    _: KW_ONLY
    number: bool = False  # a constant will do
    moved: bool = False  # its bits are copied unchanged when the result has its dtype
    must_be_written: bool = False  # an uninitialised element stops the instruction itself, as an index must
    many: bool = False  # it is a list of tensors, each of which keeps these rules
    named_only: bool = False  # the instruction refers to the tensor, but does not look at its elements
    overlap: Overlap | None = None  # by default, an input that is ``like`` another streams through beside the result

    def check_against(self, operand: Operand, result: Operand) -> None:
        """For an input that lies in the main result's memory."""
        overlap = self.overlap or (Overlap.SAME_COLUMNS if self.like else Overlap.FREELY)
        if overlap is Overlap.NEVER:
            rules.no_overlap(result, operand)
        elif overlap is Overlap.SAME_COLUMNS:
            rules.no_shifted_overlap(result, operand)


def _refuse_buffer(operand: Operand, allowed: Collection[MemoryRegion]) -> None:
    if operand.buffer in HBM:
        problem = f"{operand} is in HBM, which this operand cannot be"
        refuse(Rule.BUFFER, problem, "go through SBUF with nisa.dma_copy")
    places = dict.fromkeys("HBM" if each in HBM else each.name.upper() for each in allowed)
    problem = f"{operand} is in {operand.buffer.name.upper()}, but must be in {' or '.join(places)}"
    refuse(Rule.BUFFER, problem, "move between SBUF and PSUM with nisa.tensor_copy, and to HBM with nisa.dma_copy")


def _check_addressable(operand: Operand, rank: int, psum_elements: int) -> None:
    """An engine's operand starts on a legal lane, and is within what an instruction can address."""
    region = operand.region
    if len(operand.shape) > rank:
        rules.rank_within(operand, rank)
    if region.start_lane:
        rules.check_start(operand, operand.lanes)
    if operand.count > _SBUF_ELEMENTS:
        _refuse_count(operand, _SBUF_ELEMENTS)
    if operand.count > psum_elements and operand.buffer is PSUM:
        distinct = math.prod(size for size, stride in zip(region.shape, region.strides, strict=True) if stride)
        if distinct > psum_elements:
            _refuse_count(operand, psum_elements)
    if region.allocation.lane_bytes > _LONGEST_STRIDE:
        for _, stride in merged_axes(region.shape, region.strides):
            if abs(stride) > _LONGEST_STRIDE * SIZE[operand.dtype]:
                problem = f"{operand} has a stride beyond {_LONGEST_STRIDE} elements"
                refuse(Rule.SIZE, problem, "issue one instruction for each index of that axis")


def _refuse_count(operand: Operand, limit: int) -> None:
    refuse(Rule.SIZE, f"{operand} has more than {limit} elements a lane", "split the instruction by columns")
