"""The DMA engines."""

import numpy as np

from ..machine.dtypes import SIZE, cast
from ..machine.errors import Rule, find_caller, refuse
from ..machine.memory import CLEAN
from ..machine.operand import Operand, record
from ..machine.tensor import NkiTensor
from . import enums, rules


def dma_copy(
    dst: NkiTensor,
    src: NkiTensor,
    priority: int | None = None,
    oob_mode: enums.oob_mode = enums.oob_mode.error,
    dge_mode: enums.dge_mode = enums.dge_mode.unknown,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> None:
    """Copy between HBM and SBUF, in either direction or within one. A DMA may start on any lane."""
    out, source = Operand("dst", dst), Operand("src", src)
    rules.member("oob_mode", oob_mode, enums.oob_mode)
    rules.member("dge_mode", dge_mode, enums.dge_mode)
    _check_operands(out, source)
    _check_options(out, source, priority, dge_mode, engine)
    if out.dtype == source.dtype:
        values, marks = source.array, source.marks()
    else:
        values, marks = cast(source.array, out.dtype), source.element_marks()
    if marks is not None:
        marks = marks.reshape(out.lanes, out.count, -1)
        if not out.region.allocation.on_chip:
            for mark in np.flatnonzero(np.bincount(marks.ravel())[:CLEAN]):
                out.core.run.stores.setdefault((out.region.allocation, int(mark)), find_caller().site)
    out.write(values, marks)
    lanes = out.lanes if out.buffer is rules.SBUF else source.lanes if source.buffer is rules.SBUF else None
    record("dma_copy", "dma", [out], [source], lanes=lanes, bytes=dst.size * max(SIZE[dst.dtype], SIZE[src.dtype]))


def _check_operands(out: Operand, source: Operand) -> None:
    for operand in (out, source):
        if operand.buffer is rules.PSUM:
            refuse(Rule.BUFFER, f"{operand} is in PSUM, which a DMA cannot reach", "go through SBUF with tensor_copy")
    if out.lanes * out.count != source.lanes * source.count:
        refuse(Rule.SIZE, f"{out} and {source} differ in their number of elements", "slice both alike")
    if out.buffer is rules.SBUF and source.buffer is rules.SBUF:
        rules.same_lanes(out, source)
    if out.memory is source.memory and np.shares_memory(out.array, source.array):
        refuse(Rule.OVERLAP, f"{out} overlaps {source}, which AWS leaves undefined for a DMA", "use a separate tensor")


def _check_options(out: Operand, source: Operand, priority: int | None, mode: enums.dge_mode, engine: object) -> None:
    generation = out.core.run.target.generation
    rules.pick_engine(engine, ("sync", "scalar"), [out])
    if priority is not None and generation < 4:
        refuse(Rule.ENGINE, "DMA priorities exist from Trn3 on", "leave priority out")
    if priority not in (None, 0, 1, 2, 3):
        refuse(Rule.ARGUMENT, f"priority is {priority!r}", "pass 0 to 3")
    if engine is not enums.engine.unknown and mode is not enums.dge_mode.hwdge:
        refuse(Rule.ENGINE, "an engine is chosen only for hardware descriptors", "pass dge_mode=nisa.dge_mode.hwdge")
    if mode is enums.dge_mode.hwdge:
        if generation < 3:
            refuse(Rule.ENGINE, "hardware descriptor generation exists from Trn2 on", "leave dge_mode out")
        rules.same_dtype(out, source)
