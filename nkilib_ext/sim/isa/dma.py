"""The DMA engines."""

from ...chips import Feature
from ...prices import Kind
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import IN_ORDER
from ..machine.trace.work import Cost
from . import enums, rules
from .copies import copied
from .declarations import SBUF_OR_HBM, Reads, Writes
from .definition import instruction
from .dma_indices import check_indexed_copy, check_run_time_descriptors, in_range
from .outcome import Outcome


@instruction(
    dst=Writes(rank=None, buffers=SBUF_OR_HBM, indexed=True, takes_int64=True),
    src=Reads(IN_ORDER, rank=None, buffers=SBUF_OR_HBM, moved=True, indexed=True, takes_int64=True),
    engine="dma",
    cost=Kind.DMA,
    arithmetic=False,
)
def dma_copy(
    dst: Operand,
    src: Operand,
    priority: int | None = None,
    oob_mode: enums.oob_mode = enums.oob_mode.error,
    dge_mode: enums.dge_mode = enums.dge_mode.unknown,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
    *,
    dma_engines: int | None = None,
) -> Outcome:
    """Copy between HBM and SBUF, in either direction or within one. A DMA may start on any lane."""
    if dma_engines is not None:
        not_modelled("dma_copy's dma_engines", "leave it out")
    descriptors = rules.member("dge_mode", dge_mode, enums.dge_mode)
    check_pair(dst, src)
    moved = in_range(oob_mode, dst, src)
    run_length = check_indexed_copy(dst, src)
    check_run_time_descriptors(descriptors, dst, src)
    if dst.memory is src.memory and not rules.same_elements(dst, src):  # AWS's kernels copy onto itself, as a fence
        rules.no_overlap(dst, src)
    if dst.dtype != src.dtype and "int64" in (dst.dtype, src.dtype):
        not_modelled("a conversion to or from int64", "use int32; cast an argument with .astype(np.int32)")
    check_priority(priority)
    _check_descriptors(descriptors, engine)
    if descriptors is enums.dge_mode.hwdge:
        rules.same_dtype(dst, src)
    cost = Cost(Kind.DMA, descriptors=descriptors.name, trigger=engine.name, run_length=run_length)
    return Outcome(copied(src, dst), cost=cost, written=moved)


def check_pair(dst: Operand, src: Operand) -> None:
    if dst.lanes * dst.count != src.lanes * src.count:
        refuse(Rule.SIZE, f"{dst} and {src} differ in their number of elements", "slice both alike")
    if dst.buffer is rules.SBUF and src.buffer is rules.SBUF:
        rules.same_lanes(dst, src)


def check_priority(priority: object) -> None:
    if priority is not None:
        rules.needs(Feature.DMA_PRIORITY, "leave priority out")
        if rules.number("priority", priority) not in (0, 1, 2, 3):
            refuse(Rule.ARGUMENT, f"priority is {priority!r}", "pass 0 to 3")


def _check_descriptors(mode: enums.dge_mode, engine: object) -> None:
    rules.pick_engine(engine, ("sync", "scalar"))
    if mode is enums.dge_mode.hwdge:
        rules.needs(Feature.HARDWARE_DESCRIPTORS, "leave dge_mode out")
    elif engine is not enums.engine.unknown:
        refuse(Rule.ENGINE, "an engine is chosen only for hardware descriptors", "leave engine out")
