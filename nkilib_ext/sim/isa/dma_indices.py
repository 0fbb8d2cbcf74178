"""The rules of a DMA whose addresses are known only when the kernel runs."""

import numpy as np

from ...chips import LANES
from ..machine.dtypes import SIZE, Array
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.run import warn_or_refuse
from ..machine.tensors.indirect_operands import IndexedOperand, IndirectOperand
from ..machine.tensors.layout import is_dense
from ..machine.tensors.operand import Operand
from . import enums, rules


def in_range(oob_mode: object, dst: Operand, *sources: Operand) -> Array | None:
    """Apply ``oob_mode``. Returns None if all is moved, else a mask of the elements that are, in dst's lanes."""
    skips = rules.member("oob_mode", oob_mode, enums.oob_mode) is enums.oob_mode.skip
    moved = None
    for operand in (dst, *sources):
        if isinstance(operand, IndirectOperand) and not operand.inside.all():
            if not skips:
                operand.check_inside("keep every index in range, or pass oob_mode=nisa.oob_mode.skip")
            operand.check_skippable()
            inside = np.repeat(operand.inside, dst.lanes * dst.count // len(operand.inside)).reshape(dst.lanes, -1)
            moved = inside if moved is None else moved & inside
    return moved


def check_run_time_descriptors(mode: enums.dge_mode, *operands: Operand) -> None:
    for operand in operands:
        if isinstance(operand, IndexedOperand) and mode not in (enums.dge_mode.unknown, enums.dge_mode.swdge):
            problem = f"{operand} has a vector_offset, which dge_mode.{mode.name} cannot follow"
            refuse(Rule.ENGINE, problem, "pass nisa.dge_mode.swdge, or leave dge_mode out")
        if isinstance(operand, IndirectOperand) and mode is enums.dge_mode.none:  # AWS's page says both
            problem = f"{operand} has a run-time address, but dge_mode.none makes its descriptors before the run"
            warn_or_refuse(Rule.ENGINE, problem, "leave dge_mode out")


def check_indexed_copy(dst: Operand, src: Operand) -> int | None:
    """The rules of a gather or a scatter. Returns how many elements each index moves, or None if it is neither."""
    if isinstance(dst, IndexedOperand):
        if isinstance(src, IndexedOperand):
            not_modelled("a vector_offset on both sides of a DMA", "gather into a tile, and scatter from that")
        if dst.index.count > 1:
            problem = f"{dst.index} has several columns, which only a gather can take"
            refuse(Rule.SIZE, problem, "scatter with one column of indices at a time")
        indexed, other = dst, src
    elif isinstance(src, IndexedOperand):
        indexed, other = src, dst
    else:
        return None
    rows = len(indexed.indices)
    if indexed.index.count > 1:
        _check_batch(dst, indexed)
    elif other.buffer is rules.SBUF and other.lanes != rows:
        problem = f"{indexed} has {rows} indices, one for each lane, but {other} has {other.lanes} lane(s)"
        warn_or_refuse(Rule.SIZE, problem, "give the tile one lane for each index")
    return indexed.count // rows


def _check_batch(dst: Operand, src: IndexedOperand) -> None:
    """A gather by several columns of indices, which are read column by column."""
    index = src.index
    if index.lanes != LANES:
        refuse(Rule.SIZE, f"{index} has several columns, and so needs {LANES} lanes", "pad it, or pass one column")
    if len(src.indices) != index.lanes * index.count:
        problem = f"{src} has {len(src.indices)} rows, but {index} holds {index.lanes * index.count} indices"
        refuse(Rule.SIZE, problem, "give the pattern one row for each index, or pass one column")
    rules.same_dtype(dst, src)
    for operand, first_axis in ((dst, 0), (src, 1)):
        shape, strides = operand.region.shape[first_axis:], operand.region.strides[first_axis:]
        if not is_dense(shape, strides, SIZE[operand.dtype]):
            problem = f"{operand} is not contiguous, as a gather by several columns of indices needs"
            refuse(Rule.LAYOUT, problem, "gather by one column at a time")
